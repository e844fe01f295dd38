#include "base/human.h"
#include "lib/ask.h"
#include "lib/destination.h"
#include "show/counts.h"
#include "show/memory.h"
#include "show/profile.h"
#include "show/quality.h"

/* With the functions' ten rows, this keeps the whole to one screen. */
#define DEFAULT_TASK_ROWS 5
#define DEFAULT_MEMORY_ROWS 3

static const struct option_row rows[] = {
    {"limit", 'n', OPTION_NUMBER, "N", "limit", "at most N rows in each table; 0 gives all",
     .max = INT32_MAX},
    {"output", 'o', OPTION_TEXT, "FILE",
     .help = "also save the window in FILE, which -i reads on any machine"},
    {"titles", 0, OPTION_FLAG, NULL, "titles",
     "keep in FILE the titles of processes, which can hold secrets"},
    {"no-code", 0, OPTION_FLAG, .help = "leave out of FILE the machine code that annotate shows"},
    {},
};

static const struct option_group options = {"Snapshot", rows};

static int run(struct invocation *invocation, struct error *err) {
    const char *path = json_get_text(invocation->settings, "output", NULL);
    if (json_get(invocation->settings, "no-code") && !path)
        return error_set(err, ERROR_INVALID, "--no-code applies only to a snapshot file; add -o");
    if (json_get(invocation->settings, "no-code"))
        json_set_text(invocation->parameters, "code", "none");
    if (!path)
        return ask_query(invocation, err);
    if (streq(path, "-"))
        return error_set(err, ERROR_INVALID,
                         "-o needs a file, since the summary goes to standard output");
    int r = destination_check_snapshot_name(path, err);
    if (r < 0)
        return r;
    json_set_bool(invocation->parameters, "file", true);
    invocation->writes_binary = true;
    return ask_export(invocation, path, err);
}

static void print_usage(struct screen *out, const json_object *reply, const json_object *event,
                        bool is_shown) {
    const char *name = json_get_text(event, "name", ""), *unit = json_get_text(event, "unit", "");
    int64_t total = json_get_int(event, "total", 0);
    int64_t recorded_ns = json_get_int(reply, "recorded_ns", 0);
    bool is_time = streq(unit, "ns");
    AUTO(buffer_free) struct buffer line = {};
    buffer_printf(&line, "%s of %s", human_amount(total, unit).text, name);
    if (is_time && recorded_ns > 0) {
        double cores = (double)total / (double)recorded_ns;
        buffer_printf(&line, ", %.*f cores on average", cores > 0 && cores < 0.1 ? 3 : 2, cores);
    }
    if (is_shown && total > 0)
        buffer_printf(&line, ", %s in the kernel",
                      human_percent(json_get_int(reply, "kernel", 0), total).text);
    screen_field(out, is_time ? "CPU" : "Event", LABEL_COLUMNS, STYLE_PLAIN, "%s",
                 buffer_text(&line));
}

static void print_title(struct screen *out, const char *title, size_t shown, int64_t count) {
    screen_newline(out);
    screen_print(out, STYLE_BOLD, "%s", title);
    if (count > (int64_t)shown)
        screen_print(out, STYLE_PLAIN, " (%zu of %s)", shown, human_count(count).text);
    screen_newline(out);
}

static void print_tasks(struct screen *out, const json_object *tasks, size_t shown,
                        const json_object *event, bool are_threads) {
    AUTO(grid_free) struct grid grid = {};
    grid_number_column(&grid, "Share");
    grid_number_column(&grid, profile_amount_title(event));
    bool has_hosts = shown && json_get(json_at(tasks, 0), "host");
    if (has_hosts)
        grid_text_column(&grid, "Host", shorten_end);
    grid_number_column(&grid, "PID");
    if (are_threads)
        grid_number_column(&grid, "TID");
    grid_text_column(&grid, "Command", shorten_end);
    grid_text_column(&grid, "", NULL);
    for (size_t i = 0; i < shown; i++) {
        const json_object *task = json_at(tasks, i);
        int64_t self = json_get_int(task, "self", 0);
        profile_add_share(&grid, self, json_get_int(event, "total", 0));
        grid_add(&grid, STYLE_PLAIN, human_amount(self, json_get_text(event, "unit", "")).text);
        if (has_hosts)
            grid_add(&grid, STYLE_PLAIN, json_get_text(task, "host", ""));
        grid_add_int(&grid, json_get_int(task, "pid", 0));
        if (are_threads)
            grid_add_int(&grid, json_get_int(task, "tid", 0));
        grid_add(&grid, STYLE_PLAIN, json_get_text(task, "comm", ""));
        grid_add(&grid, STYLE_DIM, json_get_bool(task, "exited", false) ? "exited" : "");
    }
    grid_print(&grid, out);
}

static void print_tables(struct invocation *invocation, const json_object *reply,
                         const json_object *event) {
    static const struct {
        const char *title, *key, *count_key;
        bool are_threads;
    } tables[] = {
        {"Busiest processes", "processes", "process_count", false},
        {"Busiest threads", "threads", "thread_count", true},
    };
    struct screen *out = &invocation->out;
    size_t most = json_get(invocation->parameters, "limit") ? SIZE_MAX : DEFAULT_TASK_ROWS;
    for (size_t i = 0; i < ARRAY_LEN(tables); i++) {
        const json_object *tasks = json_get(reply, tables[i].key);
        size_t shown = MIN(json_length(tasks), most);
        print_title(out, tables[i].title, shown, json_get_int(reply, tables[i].count_key, 0));
        print_tasks(out, tasks, shown, event, tables[i].are_threads);
    }
    print_title(out, "Top functions", 0, 0);
    profile_print_rows(out, json_get(reply, "functions"), event, json_get(reply, "events"), NULL);
}

static void show(struct invocation *invocation, const json_object *reply) {
    struct screen *out = &invocation->out;
    const json_object *events = json_get(reply, "events");
    const json_object *shown = NULL; /* the first that has samples, else the first */
    for (size_t i = 0; i < json_length(events); i++)
        if (!shown || (json_get_int(shown, "samples", 0) == 0 &&
                       json_get_int(json_at(events, i), "samples", 0) > 0))
            shown = json_at(events, i);
    profile_print_heading(out, reply, json_get_text(invocation->settings, "input", NULL));
    for (size_t i = 0; i < json_length(events); i++)
        print_usage(out, reply, json_at(events, i), json_at(events, i) == shown);
    memory_print_sums(out, reply, LABEL_COLUMNS);
    if (json_get_int(shown, "samples", 0) > 0) {
        print_tables(invocation, reply, shown);
    } else {
        screen_newline(out);
        screen_field(out, "", 0, STYLE_PLAIN, "No samples of %s%s.",
                     json_get_text(shown, "name", "any event"),
                     quality_is_complete(json_get(reply, "quality"))
                         ? ": its tasks were idle, or caused none"
                         : "");
    }
    memory_print_processes(
        out, reply, json_get(invocation->parameters, "limit") ? SIZE_MAX : DEFAULT_MEMORY_ROWS);
    if (json_get(reply, "totals")) {
        print_title(out, "Counters", 0, 0);
        counts_print_list(out, json_get(reply, "counters"), json_get(reply, "totals"));
    }
    screen_newline(out);
    quality_print(out, json_get(reply, "quality"), LABEL_COLUMNS);
}

const struct command snapshot_command = {
    .name = "snapshot",
    .operands = "[SESSION]",
    .summary = "Sum up a recording on one screen, without stopping it",
    .groups = {&options, QUERY_GROUPS},
    .examples =
        {
            {"", "See the busiest processes, threads and functions so far."},
            {"web --last 5m", "Look at the last five minutes of the session web."},
            {"web --last 15m -o incident.perfd", "Save them, to be read anywhere with -i."},
            {"-i perf.data", "Sum up a file that perf recorded."},
        },
    .max_operands = 1,
    .method = "Snapshot",
    .run = run,
    .show = show,
};
