#include <ctype.h>

#include "base/human.h"
#include "base/intern.h"
#include "lib/ask.h"
#include "show/grid.h"

/* For each mark, how many later ones have its name. To be freed. */
static size_t *count_later(const json_object *marks) {
    AUTO(strings_free) struct strings names = {};
    AUTO_FREE size_t *seen = xnew(size_t, json_length(marks));
    size_t *later = xnew(size_t, json_length(marks));
    for (size_t i = json_length(marks); i-- > 0;) {
        AUTO_FREE char *name = xstrdup(json_get_text(json_at(marks, i), "name", ""));
        for (char *at = name; *at; at++)
            *at = (char)tolower((unsigned char)*at);
        later[i] = seen[strings_intern(&names, name)]++;
    }
    return later;
}

static void show(struct invocation *invocation, const json_object *reply) {
    const json_object *marks = json_get(reply, "marks");
    if (json_get_bool(reply, "marks_damaged", false))
        screen_line(&invocation->out, STYLE_WARNING, "The file of marks is damaged.");
    if (json_length(marks) == 0) {
        screen_line(&invocation->out, STYLE_PLAIN, "There are no marks.");
        return;
    }
    AUTO_FREE size_t *later = count_later(marks);
    AUTO(grid_free) struct grid grid = {};
    grid_text_column(&grid, "Time", NULL);
    grid_text_column(&grid, "Mark", shorten_end);
    for (size_t i = 0; i < json_length(marks); i++) {
        const json_object *mark = json_at(marks, i);
        const char *name = json_get_text(mark, "name", "");
        AUTO_FREE char *typed = later[i] ? xasprintf("%s~%zu", name, later[i]) : xstrdup(name);
        grid_add(&grid, STYLE_PLAIN, human_instant(json_get_int(mark, "time_usec", 0)).text);
        grid_add(&grid, STYLE_PLAIN, typed);
    }
    grid_print(&grid, &invocation->out);
}

const struct command marks_command = {
    .name = "marks",
    .operands = "[SESSION]",
    .summary = "List a recording's marks",
    .groups = {&source_options, &window_options},
    .examples = {{"web --last 1d", "See what was marked in the last day."},
                 {"-i incident.perfd", "See the marks that came with a snapshot file."}},
    .max_operands = 1,
    .method = "Marks",
    .run = ask_query,
    .show = show,
};
