#include "export/formats/formats.h"
#include "lib/ask.h"
#include "lib/destination.h"
#include "query/views/keys.h"
#include "show/quality.h"

static const struct option_row rows[] = {
    {"format", 'f', OPTION_WORD, "FORMAT", "format",
     "what to write (by the extension of -o, or else folded)", .name_at = export_format_name},
    {"labels", 0, OPTION_WORDS, "KEYS", "labels",
     "for pprof and otlp: what labels the samples (comm,pid,tid)", .name_at = sort_task_key_name},
    {"no-lines", 0, OPTION_FLAG, .help = "for pprof and otlp: read no lines from debug files"},
    {"attribute", 0, OPTION_TEXTS, "KEY=VALUE", "attributes",
     "for otlp: add or replace an attribute of the resources"},
    HOLDING_OPTION_ROWS,
    {"wall", 0, OPTION_FLAG, NULL, "wall", "count waiting too, in a session with --off-cpu"},
    {"wakers", 0, OPTION_FLAG, NULL, "wakers",
     "as --wall, and continue each wait with the stack that ended it"},
    {"titles", 0, OPTION_FLAG, NULL, "titles",
     "include the titles of processes, which can hold secrets"},
    {"inline", 0, OPTION_FLAG, NULL, "inline", "show inlined calls as frames of their own"},
    {"output", 'o', OPTION_TEXT, "FILE",
     .help = "write FILE, whole or not at all, instead of standard output"},
    {},
};

static const struct option_group options = {"Export", rows};

static int choose_format(json_object *parameters, const char *path,
                         const struct export_format **ret, struct error *err) {
    const struct export_format *implied = export_format_of_path(path);
    const char *extension = strrchr(basename(path), '.') ?: "";
    if (!json_get(parameters, "format")) {
        if (strcasecmp(extension, SNAPSHOT_ENDING) == 0) {
            error_set(err, ERROR_INVALID,
                      "%s is for a snapshot file; use 'perfctl snapshot' with this -o", extension);
            return -EINVAL;
        }
        if (!implied && destination_foreign_ending(path)) {
            error_set(err, ERROR_INVALID, "%s does not tell the format; add --format", extension);
            return -EINVAL;
        }
        json_set_text(parameters, "format", implied ? implied->name : "folded");
    }
    return export_format_find(json_get_text(parameters, "format", ""), ret, err);
}

static int run(struct invocation *invocation, struct error *err) {
    const char *path = json_get_text(invocation->settings, "output", "-");
    const struct export_format *format = NULL;
    int r = choose_format(invocation->parameters, path, &format, err);
    if (r < 0)
        return r;
    if (json_get(invocation->settings, "no-lines"))
        json_set_bool(invocation->parameters, "lines", false);
    bool goes_in_reply = json_get(invocation->settings, "json") && streq(path, "-");
    invocation->writes_binary = !format->is_text;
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
            {"web --last 1h -o web.pb.gz", "Save the last hour for go tool pprof."},
            {"web --format script -o web.txt", "For speedscope or the Firefox Profiler."},
            {"web --format jsonl --last 1s | jq .", "Look at single samples."},
            {"-i perf.data | flamegraph.pl > cpu.svg", "Draw a file that perf recorded."},
        },
    .max_operands = 1,
    .method = "Export",
    .run = run,
    .show = show,
};
