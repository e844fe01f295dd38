#include "base/human.h"
#include "export/formats/formats.h"
#include "lib/ask.h"
#include "show/quality.h"

static const char *const formats[] = {"html", "svg", NULL};

static const struct option_row rows[] = {
    {"output", 'o', OPTION_TEXT, "FILE",
     .help = "a page to explore (.html) or a still picture (.svg); - is standard output"},
    {"format", 'f', OPTION_WORD, "FORMAT", "format", "html or svg, whatever FILE ends in", formats},
    {"title", 0, OPTION_TEXT, "TEXT", "title", "the heading (the session's or the file's name)"},
    HOLDING_OPTION_ROWS,
    {"wall", 0, OPTION_FLAG, NULL, "wall", "count waiting too, in a session with --off-cpu"},
    {"wakers", 0, OPTION_FLAG, NULL, "wakers",
     "as --wall, and continue each wait with the stack that ended it"},
    {"titles", 0, OPTION_FLAG, NULL, "titles",
     "include the titles of processes, which can hold secrets"},
    {"inline", 0, OPTION_FLAG, NULL, "inline", "show inlined calls as frames of their own"},
    {},
};

static const struct option_group options = {"Flame graph", rows};

static int choose_format(const char *path, json_object *parameters, struct error *err) {
    if (json_get(parameters, "format"))
        return 0;
    const struct export_format *format = export_format_of_path(path);
    const char *extension = strrchr(basename(path), '.');
    if (extension && !(format && format->draw))
        return error_set(err, ERROR_INVALID,
                         "a flame graph is .html or .svg, not %s; rename it, or add --format",
                         extension);
    json_set_text(parameters, "format", format ? format->name : "html");
    return 0;
}

static int run(struct invocation *invocation, struct error *err) {
    const char *path = json_get_text(invocation->settings, "output", NULL);
    const char *input = json_get_text(invocation->settings, "input", NULL);
    bool as_json = json_get(invocation->settings, "json");
    if (!path && !as_json && isatty(STDOUT_FILENO))
        return error_set(err, ERROR_INVALID, "say where the graph goes, as in -o cpu.html");
    path = path ?: "-";
    int r = choose_format(path, invocation->parameters, err);
    if (r < 0)
        return r;
    bool is_merged = json_length(json_get(invocation->settings, "inputs")) > 1;
    if (input && !json_get(invocation->parameters, "title"))
        json_set_text(invocation->parameters, "title",
                      is_merged           ? "Merged recordings"
                      : streq(input, "-") ? "standard input"
                                          : input);
    return ask_export(invocation, as_json && streq(path, "-") ? NULL : path, err);
}

/* The graph is of the first event that has any. */
static int64_t samples_drawn(const json_object *events) {
    int64_t samples = 0;
    for (size_t i = 0; !samples && i < json_length(events); i++)
        samples = json_get_int(json_at(events, i), "samples", 0);
    return samples;
}

static void show(struct invocation *invocation, const json_object *reply) {
    const char *path = json_get_text(invocation->settings, "output", "-");
    const json_object *quality = json_get(reply, "quality");
    quality_warn(&invocation->diagnostics, quality);
    if (!streq(path, "-"))
        screen_line(&invocation->diagnostics, STYLE_PLAIN, "Wrote %s: %s in %s recorded.", path,
                    human_counted(samples_drawn(json_get(reply, "events")), "sample").text,
                    human_duration(json_get_int(reply, "recorded_ns", 0)).text);
}

const struct command flame_command = {
    .name = "flame",
    .alias = "flamegraph",
    .operands = "[SESSION]",
    .summary = "Draw a flame graph, as one HTML or SVG file",
    .groups = {&options, QUERY_GROUPS},
    .examples =
        {
            {"web --last 1h -o web.html", "Explore the last hour in a browser."},
            {"web --at 03:12 --for 30s -o spike.svg", "Make a picture for a ticket."},
            {"-i perf.data -o cpu.html", "Draw a file that perf recorded."},
        },
    .max_operands = 1,
    .method = "Export",
    .run = run,
    .show = show,
};
