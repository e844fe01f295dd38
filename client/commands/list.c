#include "base/clock.h"
#include "base/human.h"
#include "lib/ask.h"
#include "show/grid.h"

static void add_session(struct grid *grid, const json_object *session) {
    const char *state = json_get_text(session, "state", "");
    int64_t since_usec = json_get_int(session, "since_usec", 0);
    int64_t length_usec = json_get_int(session, "until_usec", 0) - since_usec;
    enum style style = streq(state, "failed") ? STYLE_HOT : STYLE_PLAIN;
    grid_add(grid, STYLE_PLAIN, json_get_text(session, "name", ""));
    grid_add(grid, streq(state, "recording") ? STYLE_GOOD : style, state);
    grid_add(grid, STYLE_PLAIN, human_instant(since_usec).text);
    grid_add(grid, STYLE_PLAIN, human_duration(length_usec * NS_PER_USEC).text);
    grid_add(grid, STYLE_PLAIN, human_count(json_get_int(session, "samples", 0)).text);
    grid_add(grid, STYLE_PLAIN, human_size(json_get_int(session, "size_bytes", 0)).text);
    grid_add(grid, STYLE_PLAIN, json_get_text(session, "target", ""));
}

static void show(struct invocation *invocation, const json_object *reply) {
    const json_object *sessions = json_get(reply, "sessions");
    if (json_length(sessions) == 0) {
        screen_line(&invocation->out, STYLE_PLAIN, "No sessions. Start one: perfctl attach PID");
        return;
    }
    AUTO(grid_free) struct grid grid = {.key_columns = 1};
    grid_text_column(&grid, "Session", NULL);
    grid_text_column(&grid, "State", NULL);
    grid_text_column(&grid, "Since", NULL);
    grid_number_column(&grid, "Length");
    grid_number_column(&grid, "Samples");
    grid_number_column(&grid, "Size");
    grid_text_column(&grid, "Target", shorten_end);
    for (size_t i = 0; i < json_length(sessions); i++)
        add_session(&grid, json_at(sessions, i));
    grid_print(&grid, &invocation->out);

    for (size_t i = 0; i < json_length(sessions); i++) {
        const json_object *session = json_at(sessions, i);
        if (streq(json_get_text(session, "state", ""), "failed"))
            screen_field(&invocation->out, "", 0, STYLE_WARNING, "%s failed: %s",
                         json_get_text(session, "name", ""), json_get_text(session, "reason", ""));
    }
}

const struct command list_command = {
    .name = "list",
    .alias = "ls",
    .summary = "List the sessions",
    .examples = {{"", "See what is being recorded, and what has been."},
                 {"--json | jq -r '.sessions[].name'", "Get the names, for a script."}},
    .method = "List",
    .run = ask_daemon,
    .show = show,
};
