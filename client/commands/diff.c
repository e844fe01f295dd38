#include "cli/invocation.h"
#include "export/formats/formats.h"
#include "lib/ask.h"
#include "lib/diff_sides.h"
#include "query/views/keys.h"
#include "show/changes.h"

#define DEFAULT_ROWS 20
#define MAX_PERCENT 1000000

static const char *const bases[] = {"auto", "rate", "total", NULL};

static const struct option_row rows[] = {
    {"around", 0, OPTION_TEXT, "TIME",
     .help = "compare before a mark or a time with after it, each for as long as --for says"},
    {"against", 0, OPTION_TEXT, "TIME", .help = "start the earlier window at TIME"},
    {"against-for", 0, OPTION_DURATION, "DURATION", .help = "its length (that of the later one)"},
    {"basis", 0, OPTION_WORD, "BASIS", "basis",
     "rate, for each second recorded, or total; the default is total for two runs of a job that "
     "has ended, and else rate",
     bases},
    {"sort", 's', OPTION_WORDS, "KEYS", "sort", "what makes a row (sym)", .name_at = sort_key_name},
    {"children", 0, OPTION_FLAG, NULL, "children", "also count the time of what a function calls"},
    {"inline", 0, OPTION_FLAG, NULL, "inline", "show inlined calls as frames of their own"},
    HOLDING_OPTION_ROWS,
    {"wall", 0, OPTION_FLAG, NULL, "wall", "count waiting too, in sessions with --off-cpu"},
    {"wakers", 0, OPTION_FLAG, NULL, "wakers",
     "as --wall, and tell waits apart by what ended them"},
    {"limit", 'n', OPTION_NUMBER, "N", "limit", "at most N rows (20); 0 gives all",
     .max = INT32_MAX},
    {"min-change", 0, OPTION_PERCENT, "N", "min_change_percent",
     "take a change of under N% for noise (5)", .max = MAX_PERCENT},
    {"fail-above", 0, OPTION_PERCENT, "N", "fail_above_percent",
     "exit with 1 if the whole, or one row, adds over N% of the earlier whole, beyond noise",
     .max = MAX_PERCENT},
    {"output", 'o', OPTION_TEXT, "FILE", .help = "also write a differential flame graph (.html)"},
    {},
};

static const struct option_group options = {
    "Comparison", rows,
    "BEFORE and AFTER are sessions or files, and -i may name either. A window applies to both. "
    "With one recording, it is compared with the window before it."};

static int run(struct invocation *invocation, struct error *err) {
    const char *path = json_get_text(invocation->settings, "output", NULL);
    const struct export_format *format = path ? export_format_of_path(path) : NULL;
    if (path && !(format && format->draw == flame_write_html))
        return error_set(err, ERROR_INVALID,
                         "a differential flame graph is a page; end its name in .html");
    if (path)
        json_set_text(invocation->parameters, "format", "html");
    if (!json_get(invocation->parameters, "limit"))
        json_set_int(invocation->parameters, "limit", DEFAULT_ROWS);
    int r = path ? ask_export(invocation, path, err) : ask_query(invocation, err);
    if (r >= 0 && json_get(invocation->reply, "regression")) {
        changes_print_regression(&invocation->diagnostics, invocation->reply,
                                 invocation->parameters);
        invocation->program_status = EXIT_FAILED;
    }
    return r;
}

static void show(struct invocation *invocation, const json_object *reply) {
    changes_print(&invocation->out, reply, invocation->parameters);
}

const struct command diff_command = {
    .name = "diff",
    .alias = "compare",
    .operands = "[BEFORE [AFTER]]",
    .summary = "Compare two windows, sessions or files",
    .groups = {&options, QUERY_GROUPS},
    .examples =
        {
            {"web --around deploy --for 10m", "See what a deployment changed."},
            {"web --last 5m --against '1h ago'", "Compare now with an hour ago."},
            {"old.perfd new.perfd --fail-above 10%", "Stop a pipeline if a build is slower."},
            {"-i good.perfd web -o diff.html", "Draw how a session differs from a file."},
        },
    .max_operands = 2,
    .method = "Diff",
    .ask = sides_ask,
    .run = run,
    .show = show,
};
