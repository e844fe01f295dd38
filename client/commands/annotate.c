#include "cli/invocation.h"
#include "lib/ask.h"
#include "lib/source_text.h"
#include "show/annotation.h"
#include "show/profile.h"
#include "show/quality.h"

static const char *const parts[] = {"source", "code", NULL};

static const struct option_row rows[] = {
    {"children", 0, OPTION_FLAG, NULL, "children", "also count, at each call, what it calls"},
    {"wall", 0, OPTION_FLAG, NULL, "wall", "count waiting too, in a session with --off-cpu"},
    HOLDING_OPTION_ROWS,
    {"only", 0, OPTION_WORD, "PART", NULL, "show only the source, or only the code", parts},
    {"whole", 0, OPTION_FLAG, .help = "show all of a long function, and not only its busy parts"},
    {"build", 0, OPTION_WORD, "ID", "build", "of several builds, the one whose id starts so"},
    {"start", 0, OPTION_NUMBER, "N", "start", "of several in one file, the one that starts there",
     .max = INT64_MAX},
    {},
};

static const struct option_group options = {
    "Annotate", rows,
    "FUNCTION is a name as report shows it, or a pattern; a scope may be left out. If it means no "
    "function, or several, the candidates are listed and the exit status is 1."};

static int run(struct invocation *invocation, struct error *err) {
    __auto_type operands = &invocation->operands;
    if (operands->len == 0 || !operands->items[0][0])
        return error_set(err, ERROR_INVALID, "a function is needed; 'perfctl report' lists them");
    json_set_text(invocation->parameters, "function", operands->items[0]);
    operands->items[0] = operands->items[--operands->len];
    int r = source_text_check(invocation->settings, err);
    if (r >= 0)
        r = ask_query(invocation, err);
    if (r < 0)
        return r;
    source_text_add(invocation->reply, invocation->settings);
    if (!json_get(invocation->reply, "function"))
        invocation->program_status = EXIT_FAILED;
    return 0;
}

static void show(struct invocation *invocation, const json_object *reply) {
    const json_object *settings = invocation->settings;
    const char *only = json_get_text(settings, "only", "");
    profile_print_heading(&invocation->out, reply, json_get_text(settings, "input", NULL));
    annotation_print(&invocation->out, reply,
                     (struct annotation_layout){!streq(only, "code"), !streq(only, "source"),
                                                json_get(settings, "whole")});
    screen_newline(&invocation->out);
    /* Why other code has no names would only hide what is missing of this function. */
    json_object *quality = json_get(reply, "quality");
    if (json_get(reply, "function") && json_get(quality, "unnamed_files"))
        json_set_array(quality, "unnamed_files");
    quality_print(&invocation->out, quality, LABEL_COLUMNS);
}

const struct command annotate_command = {
    .name = "annotate",
    .operands = "FUNCTION [SESSION]",
    .summary = "Show a function's lines and instructions, with the share of each",
    .groups = {&options, &source_text_options, QUERY_GROUPS},
    .examples =
        {
            {"checkout web --at 03:12", "Find the line of checkout that was busy at 03:12."},
            {"main web --children", "See what each call in main costs."},
            {"take_order db --wall", "See at which lines a function waits."},
            {"parse -i perf.data --source-dir ~/app", "Read a file, with the sources in ~/app."},
        },
    .max_operands = 2,
    .method = "Annotate",
    .run = run,
    .show = show,
};
