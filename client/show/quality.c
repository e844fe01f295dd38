#include "show/quality.h"

#include "base/human.h"
#include "export/problems.h"

bool quality_is_complete(const json_object *quality) {
    AUTO(problems_free) struct problems problems = problems_find(quality);
    return problems.lines.len == 0;
}

void quality_print(struct screen *screen, const json_object *quality, size_t indent) {
    AUTO(problems_free) struct problems problems = problems_find(quality);
    if (problems.lines.len == 0)
        screen_field(screen, "Quality", indent, STYLE_GOOD,
                     "complete: nothing lost, truncated or unnamed in %s",
                     human_counted(json_get_int(quality, "samples", 0), "sample").text);
    for (size_t i = 0; i < problems.lines.len; i++)
        screen_field(screen, i ? "" : "Quality", indent, STYLE_WARNING, "%s",
                     problems.lines.items[i]);
}

static void warn(struct screen *screen, const char *text) {
    screen_print(screen, STYLE_WARNING, "perfctl: warning: ");
    screen_line(screen, STYLE_PLAIN, "%s", text);
}

void quality_warn(struct screen *screen, const json_object *quality) {
    AUTO(problems_free) struct problems problems = problems_find(quality);
    vec_foreach(line, &problems.lines)
        warn(screen, *line);
}

void warnings_print(struct screen *screen, const json_object *warnings) {
    for (size_t i = 0; i < json_length(warnings); i++)
        warn(screen, json_object_get_string(json_at(warnings, i)) ?: "");
}

void quality_warn_of_hidden_sessions(struct screen *screen, const json_object *status,
                                     const json_object *sessions) {
    if (geteuid() != 0 && json_get_int(status, "sessions", 0) > (int64_t)json_length(sessions))
        warn(screen, "other users' sessions are left out; the read-group and the admin-group of "
                     "perfd.conf see them");
}
