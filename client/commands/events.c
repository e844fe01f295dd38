#include "lib/ask.h"
#include "show/grid.h"

static int run(struct invocation *invocation, struct error *err) {
    static const struct option_row pattern = {.name = "pattern", .type = OPTION_WORD};
    if (invocation->operands.len && *invocation->operands.items[0]) {
        int r = option_store(&pattern, invocation->operands.items[0], invocation->parameters, err);
        if (r < 0)
            return r;
    }
    return ask_daemon(invocation, err);
}

static void add_phrase(struct buffer *list, const char *phrase) {
    if (phrase)
        buffer_printf(list, "%s%s", list->len ? ", " : "", phrase);
}

static void add_event(struct grid *grid, const json_object *event) {
    const json_object *names = json_get(event, "aliases");
    const char *problem = json_get_text(event, "problem", NULL);
    AUTO(buffer_free) struct buffer aliases = {};
    for (size_t i = 0; i < json_length(names); i++)
        add_phrase(&aliases, json_object_get_string(json_at(names, i)));
    AUTO(buffer_free) struct buffer remarks = {};
    add_phrase(&remarks, json_get_bool(event, "per_package", false) ? "per package" : NULL);
    add_phrase(&remarks, json_get_bool(event, "gauge", false) ? "gauge" : NULL);
    add_phrase(&remarks, problem);

    grid_add(grid, STYLE_PLAIN, json_get_text(event, "name", ""));
    grid_add(grid, STYLE_PLAIN, json_get_text(event, "kind", ""));
    grid_add(grid, STYLE_PLAIN, json_get_text(event, "unit", ""));
    grid_add(grid, STYLE_PLAIN, buffer_text(&aliases));
    grid_add(grid, problem ? STYLE_WARNING : STYLE_PLAIN, buffer_text(&remarks));
}

static void show_events(struct screen *out, const json_object *events) {
    if (json_length(events) == 0) {
        screen_line(out, STYLE_PLAIN, "No event matches. See them all: perfctl events");
        return;
    }
    AUTO(grid_free) struct grid grid = {};
    grid_text_column(&grid, "Event", NULL);
    grid_text_column(&grid, "Kind", NULL);
    grid_text_column(&grid, "Unit", NULL);
    grid_text_column(&grid, "Also called", NULL);
    grid_text_column(&grid, "Remarks", shorten_end);
    for (size_t i = 0; i < json_length(events); i++)
        add_event(&grid, json_at(events, i));
    grid_print(&grid, out);
}

static void show_subsystems(struct screen *out, const json_object *subsystems) {
    if (json_length(subsystems) == 0)
        return;
    AUTO(buffer_free) struct buffer list = {};
    for (size_t i = 0; i < json_length(subsystems); i++) {
        const json_object *subsystem = json_at(subsystems, i);
        add_phrase(&list, json_get_text(subsystem, "name", ""));
        buffer_printf(&list, " (%" PRId64 ")", json_get_int(subsystem, "tracepoints", 0));
    }
    screen_newline(out);
    screen_line(out, STYLE_BOLD, "Tracepoints, by subsystem. List one's: perfctl events sched:");
    screen_field(out, "", 0, STYLE_PLAIN, "%s", buffer_text(&list));
}

static void show(struct invocation *invocation, const json_object *reply) {
    struct screen *out = &invocation->out;
    show_events(out, json_get(reply, "events"));
    show_subsystems(out, json_get(reply, "subsystems"));
    const json_object *notes = json_get(reply, "notes");
    if (json_length(notes))
        screen_newline(out);
    for (size_t i = 0; i < json_length(notes); i++)
        screen_field(out, "Note:", 6, STYLE_PLAIN, "%s", json_object_get_string(json_at(notes, i)));
}

const struct command events_command = {
    .name = "events",
    .operands = "[PATTERN]",
    .summary = "List the events that this host can count and sample",
    .examples = {{"", "See what there is, with tracepoints summed up by subsystem."},
                 {"cache", "See the events with cache in their name or as their kind."},
                 {"'syscalls:sys_enter_open*'", "See the tracepoints that match a shell pattern."}},
    .max_operands = 1,
    .method = "Events",
    .run = run,
    .show = show,
};
