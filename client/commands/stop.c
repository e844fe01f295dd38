#include "base/human.h"
#include "lib/ask.h"
#include "show/quality.h"
#include "show/session.h"

static void show(struct invocation *invocation, const json_object *reply) {
    const json_object *session = json_get(reply, "session");
    AUTO_FREE char *name = session_quoted_name(session);
    screen_line(&invocation->out, STYLE_PLAIN, "Stopped %s: %s, %s on disk.", name,
                human_counted(json_get_int(session, "samples", 0), "sample").text,
                human_size(json_get_int(session, "size_bytes", 0)).text);
    if (streq(json_get_text(session, "state", ""), "failed"))
        screen_field(&invocation->out, "", 0, STYLE_WARNING, "It had failed: %s",
                     json_get_text(session, "reason", ""));
    screen_line(&invocation->out, STYLE_PLAIN, "Its data stays for %s, or until: perfctl remove %s",
                human_duration(json_get_int(session, "keep_ns", 0)).text, name);
    warnings_print(&invocation->diagnostics, json_get(reply, "warnings"));
}

const struct command stop_command = {
    .name = "stop",
    .operands = "[SESSION]...",
    .summary = "End a recording, and keep its data",
    .examples = {{"web", "Stop the session called web."},
                 {"web db", "Stop two sessions."},
                 {"", "Stop the session that you started last."}},
    .max_operands = SIZE_MAX,
    .repeats = true,
    .method = "Stop",
    .run = ask_session,
    .show = show,
};
