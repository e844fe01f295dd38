#include "base/human.h"
#include "lib/ask.h"
#include "query/views/keys.h"
#include "show/memory.h"
#include "show/overview.h"
#include "show/profile.h"
#include "show/quality.h"

#define DEFAULT_ROWS 30
/* So that the wakers below them are on the same screen. */
#define OVERVIEW_ROWS 12

static const char *const directions[] = {"callees", "callers", NULL};

static const struct option_row rows[] = {
    {"sort", 's', OPTION_WORDS, "KEYS", "sort", "what makes a row (comm,dso,sym)",
     .name_at = sort_key_name},
    {"children", 0, OPTION_FLAG, NULL, "children", "also count the time of what a function calls"},
    HOLDING_OPTION_ROWS,
    {"wall", 0, OPTION_FLAG, NULL, "wall", "count waiting too, in a session with --off-cpu"},
    {"idle", 0, OPTION_FLAG, .help = "as --wall, and list the waits for work too"},
    {"wakers", 0, OPTION_FLAG, NULL, "wakers",
     "as --wall, and tell waits apart by what ended them; -g shows its stack"},
    {"inline", 0, OPTION_FLAG, NULL, "inline", "show inlined calls as frames of their own"},
    {"call-graph", 'g', OPTION_WORD, "WAY", "call_graph",
     "add a tree from the roots down to their callees (the default), or from the leaves up to "
     "their callers",
     directions, "callees"},
    {"min-percent", 0, OPTION_PERCENT, "N", "min_percent",
     "leave out of the tree what is under N% (0.5)"},
    {"limit", 'n', OPTION_NUMBER, "N", "limit", "at most N rows (30); 0 gives all",
     .max = INT32_MAX},
    {},
};

static const struct option_group options = {"Report", rows};

static int run(struct invocation *invocation, struct error *err) {
    json_object *parameters = invocation->parameters;
    if (json_get(parameters, "min_percent") && !json_get(parameters, "call_graph"))
        return error_set(err, ERROR_INVALID, "--min-percent prunes the call tree; add -g");
    bool lists_idle = json_get(invocation->settings, "idle");
    bool has_form = json_get(parameters, "sort") || json_get(parameters, "children") ||
                    json_get(parameters, "call_graph");
    if (lists_idle && has_form)
        return error_set(
            err, ERROR_INVALID,
            "with --sort, --children or -g, waits for work are listed anyway; leave out --idle");
    if (!has_form && (lists_idle || json_get(parameters, "wall") || json_get(parameters, "wakers")))
        json_set_bool(parameters, "overview", true);
    if (!json_get(parameters, "limit"))
        json_set_int(parameters, "limit",
                     json_get(parameters, "overview") && !json_get(invocation->settings, "json")
                         ? OVERVIEW_ROWS
                         : DEFAULT_ROWS);
    return ask_query(invocation, err);
}

/* Whether a leader's table has the event beside its own, and had rows to show it in. */
static bool is_shown_in_group(const json_object *events, const json_object *event) {
    for (size_t i = 0; i < json_length(events); i++) {
        const json_object *leader = json_at(events, i), *group = json_get(leader, "group");
        if (leader == event || json_length(json_get(leader, "rows")) == 0)
            continue;
        for (size_t k = 1; k < json_length(group); k++)
            if (json_object_equal(json_at(group, k), json_get(event, "name")))
                return true;
    }
    return false;
}

static void print_event(struct invocation *invocation, const json_object *events,
                        const json_object *event) {
    struct screen *out = &invocation->out;
    const char *unit = json_get_text(event, "unit", "");
    screen_newline(out);
    screen_print(out, STYLE_BOLD, "%s", json_get_text(event, "name", ""));
    screen_print(out, STYLE_PLAIN, ": %s%s in %s",
                 human_amount(json_get_int(event, "total", 0), unit).text,
                 streq(unit, "events") ? " events" : "",
                 human_counted(json_get_int(event, "samples", 0), "sample").text);
    bool is_beside_leader = is_shown_in_group(events, event);
    bool is_resident = streq(json_get_text(event, "name", ""), "resident");
    screen_line(out, STYLE_PLAIN, "%s",
                is_beside_leader ? ", shown with its group"
                : is_resident    ? ", by first touch"
                                 : "");

    if (!is_beside_leader) {
        const json_object *shown = json_get(event, "rows");
        profile_print_rows(out, shown, event, events, json_get(invocation->parameters, "sort"));
        int64_t more = json_get_int(event, "row_count", 0) - (int64_t)json_length(shown);
        if (more > 0)
            screen_line(out, STYLE_DIM, "%s; --limit 0 shows all",
                        human_counted(more, "more row").text);
    }
    if (json_length(json_get(event, "tree"))) {
        screen_newline(out);
        profile_print_tree(
            out, event, streq(json_get_text(invocation->parameters, "call_graph", ""), "callers"));
    }
}

static void show(struct invocation *invocation, const json_object *reply) {
    const json_object *events = json_get(reply, "events");
    profile_print_heading(&invocation->out, reply,
                          json_get_text(invocation->settings, "input", NULL));
    memory_print_balance(&invocation->out, reply, LABEL_COLUMNS);
    const json_object *overview = json_get(reply, "overview");
    if (overview)
        overview_print(&invocation->out, overview, json_get(invocation->settings, "idle"));
    for (size_t i = 0; !overview && i < json_length(events); i++)
        print_event(invocation, events, json_at(events, i));
    screen_newline(&invocation->out);
    quality_print(&invocation->out, json_get(reply, "quality"), LABEL_COLUMNS);
}

const struct command report_command = {
    .name = "report",
    .operands = "[SESSION]",
    .summary = "Show where the time went",
    .groups = {&options, QUERY_GROUPS},
    .examples =
        {
            {"web --at 03:12 --for 30s", "Find out what the session web was doing at 03:12."},
            {"web --under checkout --sort tid,sym",
             "Split all that checkout calls by thread and function."},
            {"web --sym 'malloc*' -g callers", "Find out who calls a function."},
            {"db --wall", "See what threads waited for, and who ended each wait."},
            {"-i perf.data --children", "Read a file that perf recorded."},
        },
    .max_operands = 1,
    .method = "Report",
    .run = run,
    .show = show,
};
