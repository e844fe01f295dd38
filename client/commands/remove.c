#include "lib/ask.h"
#include "show/quality.h"

static int run(struct invocation *invocation, struct error *err) {
    if (invocation->operands.len == 0)
        return error_set(err, ERROR_INVALID,
                         "remove deletes data, so it needs the session's name; see 'perfctl list'");
    return ask_session(invocation, err);
}

static void show(struct invocation *invocation, const json_object *reply) {
    screen_line(&invocation->out, STYLE_PLAIN, "Removed %s and its data.",
                json_get_text(json_get(reply, "session"), "name", ""));
    warnings_print(&invocation->diagnostics, json_get(reply, "warnings"));
}

const struct command remove_command = {
    .name = "remove",
    .alias = "rm",
    .operands = "SESSION...",
    .summary = "Stop a session, and delete its data",
    .examples = {{"web", "Delete the session called web."}, {"web db", "Delete two sessions."}},
    .max_operands = SIZE_MAX,
    .repeats = true,
    .method = "Remove",
    .run = run,
    .show = show,
};
