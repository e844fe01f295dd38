#include "ask.h"
#include "show/quality.h"

static const struct option_row rows[] = {
    {"format", 'f', OPTION_WORD, "FORMAT", "format",
     "folded (the default): a stack and its samples on each line, for flame graphs"},
    {"inline", 0, OPTION_FLAG, NULL, "inline", "show inlined calls as frames of their own"},
    {"output", 'o', OPTION_TEXT, "FILE",
     .help = "write FILE, whole or not at all, instead of standard output"},
    {},
};

static const struct option_group options = {"Export", rows};

static int run(struct invocation *invocation, struct error *err) {
    const char *path = json_get_text(invocation->settings, "output", "-");
    if (!json_get(invocation->parameters, "format"))
        json_set_text(invocation->parameters, "format", "folded");
    bool goes_in_reply = json_get(invocation->settings, "json") && streq(path, "-");
    return ask_export(invocation, goes_in_reply ? NULL : path, err);
}

static void show(struct invocation *invocation, const json_object *reply) {
    quality_warn(&invocation->diagnostics, json_get(reply, "quality"));
}

const struct command export_command = {
    .name = "export",
    .operands = "[SESSION]",
    .summary = "Write the samples in another tool's format",
    .groups = {&options, QUERY_GROUPS},
    .examples =
        {
            {"web --format folded --last 1h -o web.folded", "Save the stacks of the last hour."},
            {"-i perf.data | flamegraph.pl > cpu.svg", "Draw a file that perf recorded."},
        },
    .max_operands = 1,
    .method = "Export",
    .run = run,
    .show = show,
};
