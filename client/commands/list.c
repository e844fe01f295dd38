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

/* Of a session that has totals, or will have. */
static void show_history(struct screen *out, const json_object *session, int width) {
    const json_object *levels = json_get(session, "history");
    bool is_live = streq(json_get_text(session, "state", ""), "recording");
    AUTO(buffer_free) struct buffer now = {}, later = {};
    bool has_totals = false;
    for (size_t i = 0; i < json_length(levels); i++) {
        const json_object *level = json_at(levels, i);
        int64_t resolution_ns = json_get_int(level, "resolution_ns", 0);
        int64_t since_usec = json_get_int(level, "since_usec", 0);
        int64_t reach_ns = json_get_int(level, "reach_ns", 0);
        const char *name = !resolution_ns                          ? "single samples"
                           : resolution_ns < usec_to_ns(HOUR_USEC) ? "minutes"
                                                                   : "hours";
        has_totals |= resolution_ns && (since_usec || is_live);
        if (since_usec)
            buffer_printf(&now, "%s%s since %s", now.len ? ", " : "", name,
                          human_instant(since_usec).text);
        if (reach_ns && is_live)
            buffer_printf(&later, "%s%s for %s", later.len ? ", " : " At this rate it will keep ",
                          name, human_duration(reach_ns).text);
    }
    if (has_totals && now.len)
        screen_field(out, json_get_text(session, "name", ""), width, STYLE_PLAIN, "has %s.%s%s",
                     buffer_text(&now), buffer_text(&later), later.len ? "." : "");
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
        show_history(&invocation->out, session,
                     (int)strlen(json_get_text(session, "name", "")) + 1);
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
