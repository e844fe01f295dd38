#include "lib/ask.h"
#include "show/grid.h"

static void show(struct invocation *invocation, const json_object *reply) {
    const json_object *threads = json_get(reply, "threads");
    if (json_length(threads) == 0) {
        const char *vacancy = json_get_text(json_get(reply, "unmatched"), "message", NULL);
        if (vacancy)
            screen_field(&invocation->out, "", 0, STYLE_WARNING, "%s", vacancy);
        else
            screen_line(&invocation->out, STYLE_PLAIN, "No thread is being recorded in %s now: %s.",
                        json_get_text(reply, "session", ""),
                        json_get_text(reply, "reason", "it has none"));
        return;
    }
    AUTO(grid_free) struct grid grid = {};
    grid_number_column(&grid, "PID");
    grid_number_column(&grid, "TID");
    grid_text_column(&grid, "Command", shorten_end);
    for (size_t i = 0; i < json_length(threads); i++) {
        const json_object *thread = json_at(threads, i);
        grid_add_int(&grid, json_get_int(thread, "pid", 0));
        grid_add_int(&grid, json_get_int(thread, "tid", 0));
        grid_add(&grid, STYLE_PLAIN, json_get_text(thread, "comm", ""));
    }
    grid_print(&grid, &invocation->out);
}

const struct command threads_command = {
    .name = "threads",
    .operands = "[SESSION]",
    .summary = "List the threads that are alive in a session",
    .examples = {{"web", "See which threads the session web covers now."}},
    .max_operands = 1,
    .method = "Threads",
    .run = ask_session,
    .show = show,
};
