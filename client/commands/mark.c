#include "base/clock.h"
#include "base/human.h"
#include "lib/ask.h"
#include "parse/instant.h"
#include "show/quality.h"
#include "show/session.h"

static const struct option_row rows[] = {
    {"at", 0, OPTION_TEXT, "TIME", .help = "mark this time of the recording, and not now"},
    {},
};

static const struct option_group options = {
    "Mark", rows,
    "NAME then stands for a TIME in any query. Given again, it means the latest mark, and NAME~1 "
    "the one before."};

static int run(struct invocation *invocation, struct error *err) {
    if (invocation->operands.len == 0)
        return error_set(err, ERROR_INVALID,
                         "a mark needs a name, as in 'perfctl mark deploy'; 'perfctl marks' lists "
                         "those there are");
    const char *name = invocation->operands.items[0];
    const char *session = invocation->operands.len > 1 ? invocation->operands.items[1] : NULL;
    struct instant instant;
    if (instant_parse(name, realtime_usec(), &instant, err) >= 0)
        return error_set(err, ERROR_INVALID,
                         "'%s' reads as a time, so no query could find a mark of that name; choose "
                         "another, and give a time with --at",
                         name);

    json_set_text(invocation->parameters, "name", name);
    if (session)
        json_set_text(invocation->parameters, "session", session);
    const char *at = json_get_text(invocation->settings, "at", NULL);
    int64_t time_usec = 0;
    int r = at ? ask_instant(invocation, invocation->parameters, "at", at, &time_usec, err) : 0;
    if (r < 0)
        return r;
    if (at)
        json_set_int(invocation->parameters, "time_usec", time_usec);
    return ask_daemon(invocation, err);
}

static void show(struct invocation *invocation, const json_object *reply) {
    const json_object *mark = json_get(reply, "mark");
    AUTO_FREE char *name = shell_quoted(json_get_text(mark, "name", ""));
    screen_line(&invocation->out, STYLE_PLAIN, "Marked %s in %s as %s.",
                human_instant(json_get_int(mark, "time_usec", 0)).text,
                json_get_text(reply, "session", ""), name);
    warnings_print(&invocation->diagnostics, json_get(reply, "warnings"));
}

const struct command mark_command = {
    .name = "mark",
    .operands = "NAME [SESSION]",
    .summary = "Give a name to this moment of a recording",
    .groups = {&options},
    .examples = {{"deploy web", "Mark a deployment; later, perfctl report web --since deploy."},
                 {"'first alert' web --at 03:12", "Mark a time that has passed."}},
    .max_operands = 2,
    .method = "Mark",
    .run = run,
    .show = show,
};
