#include <stdio.h>

#include "base/clock.h"
#include "lib/ask.h"
#include "lib/zoom.h"
#include "query/explain/timeline.h"
#include "show/chart.h"
#include "show/findings.h"
#include "show/memory.h"
#include "show/profile.h"
#include "show/quality.h"

/* A closer look shows this many of the peak's lengths on either side. */
#define ZOOM_MARGINS 2
#define MEMORY_ROWS 5

static const struct option_row rows[] = {
    {"interval", 'I', OPTION_DURATION, "DURATION", "interval_ns",
     "the length of a column (a round one that fits the width)"},
    {"limit", 'n', OPTION_NUMBER, "N", "peaks", "name at most N peaks (5)",
     .max = TIMELINE_MAX_PEAKS},
    {"wall", 0, OPTION_FLAG, NULL, "wall", "chart waiting too, in a session with --off-cpu"},
    {"idle", 0, OPTION_FLAG, NULL, "idle", "as --wall, and count the waits for work too"},
    {"memory", 0, OPTION_FLAG, NULL, "memory", "chart the sizes of the processes instead"},
    {},
};

static const struct option_group options = {"Timeline", rows};

static int run(struct invocation *invocation, struct error *err) {
    if (json_get(invocation->parameters, "idle"))
        json_set_bool(invocation->parameters, "wall", true);
    if (!json_get(invocation->settings, "json") && !json_get(invocation->parameters, "interval_ns"))
        json_set_int(invocation->parameters, "columns", chart_columns(&invocation->out));
    int r = ask_query(invocation, err);
    if (r >= 0)
        zoom_complete_evidence(invocation);
    return r;
}

static struct human rate_of(const json_object *reply, const json_object *span, const char *key) {
    return chart_rate(json_object_get_double(json_get(span, key)),
                      json_get_text(reply, "unit", ""));
}

static bool is_time(const json_object *reply) {
    return streq(json_get_text(reply, "unit", ""), "ns");
}

static bool is_wall(const json_object *reply) {
    return streq(json_get_text(reply, "event", ""), WALL_EVENT);
}

/* The caller frees the result. */
static char *leader_name(const json_object *leader) {
    const char *call = json_get_text(leader, "call", ""), *sym = json_get_text(leader, "sym", "");
    return xasprintf("%s%s%s", call, *call && *sym ? " in " : "", sym);
}

static void print_threads(struct screen *out, const json_object *reply) {
    enum {
        RUNNING,
        RUNNABLE,
        BLOCKED,
        IDLE,
        STATES
    };
    static const char *const names[STATES] = {"running", "runnable", "blocked", "idle"};
    const json_object *columns = json_get(reply, "columns");
    double rates[STATES] = {}, recorded_ns = (double)MAX(json_get_int(reply, "recorded_ns", 0), 1);
    for (size_t i = 0; i < json_length(columns); i++)
        for (size_t k = 0; k < STATES; k++)
            rates[k] +=
                (double)json_get_int(json_at(columns, i), names[k], 0) * NS_PER_SEC / recorded_ns;
    rates[BLOCKED] = MAX(rates[BLOCKED] - rates[IDLE], 0);
    AUTO(buffer_free) struct buffer line = {};
    for (size_t k = 0; k < STATES; k++)
        buffer_printf(&line, "%s%s %s", k ? ", " : "", chart_rate(rates[k], "ns").text, names[k]);
    screen_field(out, "Threads", LABEL_COLUMNS, STYLE_PLAIN, "%s on average", buffer_text(&line));
}

static void print_overall(struct screen *out, const json_object *reply) {
    const json_object *columns = json_get(reply, "columns");
    const json_object *leader = json_get(reply, "functions");
    int64_t total = 0, recorded_ns = json_get_int(reply, "recorded_ns", 0);
    for (size_t i = 0; i < json_length(columns); i++)
        total += json_get_int(json_at(columns, i), "total", 0);
    AUTO(buffer_free) struct buffer line = {};
    buffer_printf(&line, "%s %s of %s on average",
                  chart_rate((double)total * NS_PER_SEC / (double)MAX(recorded_ns, 1),
                             json_get_text(reply, "unit", ""))
                      .text,
                  is_time(reply) ? "cores" : "a second", json_get_text(reply, "event", ""));
    if (json_length(leader))
        buffer_printf(&line, ", %s in %s",
                      human_percent(json_get_int(json_at(leader, 0), "self", 0), total).text,
                      json_get_text(json_at(leader, 0), "sym", ""));
    screen_field(out, is_time(reply) ? "CPU" : "Event", LABEL_COLUMNS, STYLE_PLAIN, "%s",
                 buffer_text(&line));
}

static void print_legend(struct screen *out, const json_object *reply) {
    int64_t interval_ns = json_get_int(reply, "interval_ns", 0);
    int64_t step_ns = json_get_int(reply, "step_ns", 0);
    AUTO(buffer_free) struct buffer line = {};
    if (is_wall(reply))
        buffer_printf(&line, "threads over %s   █ blocked   ▒ runnable   ░ running",
                      human_duration(interval_ns).text);
    else
        buffer_printf(&line, "█ %s over %s", is_time(reply) ? "cores" : "events a second",
                      human_duration(interval_ns).text);
    if (step_ns < interval_ns)
        buffer_printf(&line, "   %s %s",
                      is_wall(reply) ? "· waiting in the worst" : "░ in the busiest",
                      human_duration(step_ns).text);
    if (json_length(json_get(json_get(reply, "quality"), "gaps")))
        buffer_put_text(&line, "   x not recorded");
    screen_field(out, "", 7, STYLE_DIM, "%s", buffer_text(&line));
}

/* With its day only if the window has several. */
static struct human short_instant(const json_object *reply, int64_t usec) {
    const json_object *window = json_get(reply, "window");
    struct human first = human_instant(json_get_int(window, "since_usec", 0));
    struct human last = human_instant(json_get_int(window, "until_usec", 0) - 1);
    struct human made = human_instant(usec);
    size_t day_bytes = strcspn(made.text, " ") + 1;
    if (made.text[day_bytes - 1] && strncmp(first.text, last.text, day_bytes) == 0)
        memmove(made.text, made.text + day_bytes, strlen(made.text + day_bytes) + 1);
    return made;
}

static int64_t length_usec(const json_object *span) {
    return json_get_int(span, "until_usec", 0) - json_get_int(span, "since_usec", 0);
}

static void add_leader(struct grid *grid, const json_object *peak) {
    const json_object *functions = json_get(peak, "functions");
    const json_object *leader = json_length(functions) ? json_at(functions, 0) : NULL;
    /* Where others gave way, one function's rise is more than the whole's. */
    int64_t rise = json_get_int(peak, "rise", 0);
    grid_add(grid, STYLE_PLAIN,
             human_percent(MIN(json_get_int(leader, "rise", 0), rise), rise).text);
    AUTO_FREE char *name = leader_name(leader);
    profile_add_function(grid, STYLE_BOLD, name, leader);
}

static void print_peaks(struct screen *out, const json_object *reply) {
    const json_object *peaks = json_get(reply, "peaks");
    AUTO(grid_free) struct grid grid = {.key_columns = 1};
    grid_number_column(&grid, "Peak");
    grid_text_column(&grid, "At", NULL);
    grid_number_column(&grid, "For");
    grid_number_column(&grid, is_wall(reply) ? "Waiting" : is_time(reply) ? "Cores" : "Rate");
    grid_number_column(&grid, "Usual");
    grid_number_column(&grid, "Of rise");
    grid_text_column(&grid, is_wall(reply) ? "Wait" : "Function", shorten_symbol);
    for (size_t i = 0; i < json_length(peaks); i++) {
        const json_object *peak = json_at(peaks, i);
        grid_add_int(&grid, (int64_t)i + 1);
        grid_add(&grid, STYLE_PLAIN,
                 short_instant(reply, json_get_int(peak, "since_usec", 0)).text);
        grid_add(&grid, STYLE_PLAIN, human_duration(usec_to_ns(length_usec(peak))).text);
        grid_add(&grid, STYLE_HOT, rate_of(reply, peak, "average").text);
        grid_add(&grid, STYLE_PLAIN, rate_of(reply, peak, "usual").text);
        add_leader(&grid, peak);
    }
    if (json_length(peaks))
        grid_print(&grid, out);
    if (json_get_bool(reply, "more_peaks", false))
        screen_field(out, "", 0, STYLE_DIM, "There are more peaks; --limit names up to %d.",
                     TIMELINE_MAX_PEAKS);
    else if (json_length(peaks) == 0)
        screen_field(out, "", 0, STYLE_PLAIN, "No peak stands out from the time around it.");
}

/* Each has the number of its peak, if it has one. */
static void print_findings(struct screen *out, const json_object *reply, size_t most) {
    const json_object *peaks = json_get(reply, "peaks");
    size_t unusual = json_length(json_get(reply, "findings")), printed = 0;
    for (size_t i = 0; finding_at(reply, i); i++) {
        char label[24] = "";
        for (size_t k = 0; k < json_length(peaks); k++)
            if (json_get_int(json_at(peaks, k), "finding", -1) == (int64_t)i)
                snprintf(label, sizeof(label), "%zu", k + 1);
        if (!*label && i >= MIN(most, unusual))
            continue;
        if (printed++ == 0)
            screen_newline(out);
        finding_print(out, label, finding_at(reply, i), i < unusual ? STYLE_PLAIN : STYLE_DIM);
    }
}

static void print_marks(struct screen *out, const json_object *reply) {
    const json_object *marks = json_get(reply, "marks");
    size_t count = json_length(marks), first = count - MIN(count, CHART_LETTERED_MARKS);
    if (json_get_bool(reply, "marks_damaged", false))
        screen_field(out, "", 0, STYLE_WARNING, "The file of marks is damaged.");
    if (count == 0)
        return;
    AUTO(grid_free) struct grid grid = {};
    grid_number_column(&grid, "Mark");
    grid_text_column(&grid, "At", NULL);
    grid_text_column(&grid, "Name", shorten_end);
    for (size_t i = first; i < count; i++) {
        const json_object *mark = json_at(marks, i);
        grid_add(&grid, STYLE_GOOD, (const char[]){chart_mark_letter(i, count), '\0'});
        grid_add(&grid, STYLE_PLAIN, short_instant(reply, json_get_int(mark, "time_usec", 0)).text);
        grid_add(&grid, STYLE_PLAIN, json_get_text(mark, "name", ""));
    }
    screen_newline(out);
    grid_print(&grid, out);
    if (first)
        screen_field(out, "", 0, STYLE_DIM, "%s; 'perfctl marks' lists all.",
                     human_counted((int64_t)first, "earlier mark").text);
}

/* Commands are never wrapped, so that they can be copied. */
static void print_zoom(struct invocation *invocation, const json_object *peaks) {
    size_t best = 0;
    for (size_t i = 1; i < json_length(peaks); i++)
        if (json_get_int(json_at(peaks, i), "finding", 0) <
            json_get_int(json_at(peaks, best), "finding", 0))
            best = i;
    const json_object *peak = json_at(peaks, best);
    int64_t margin_usec = ZOOM_MARGINS * length_usec(peak);
    AUTO_FREE char *exact = zoom_arguments(invocation, peak, 0);
    AUTO_FREE char *around = zoom_arguments(invocation, peak, margin_usec);
    screen_newline(&invocation->out);
    screen_line(&invocation->out, STYLE_BOLD, "To look into peak %zu:", best + 1);
    screen_line(&invocation->out, STYLE_PLAIN, "  perfctl report %s", exact);
    if (4 * margin_usec < length_usec(json_get(invocation->reply, "window")))
        screen_line(&invocation->out, STYLE_PLAIN, "  perfctl timeline %s", around);
}

static void show(struct invocation *invocation, const json_object *reply) {
    struct screen *out = &invocation->out;
    profile_print_heading(out, reply, json_get_text(invocation->settings, "input", NULL));
    if (json_get(reply, "sizes")) {
        memory_print_sums(out, reply, LABEL_COLUMNS);
        memory_print_chart(out, reply);
        memory_print_processes(out, reply, MEMORY_ROWS);
    } else {
        (is_wall(reply) ? print_threads : print_overall)(out, reply);
        chart_print(out, reply);
        print_legend(out, reply);
        screen_newline(out);
        print_peaks(out, reply);
    }
    print_findings(out, reply,
                   (size_t)json_get_int(invocation->parameters, "peaks", TIMELINE_DEFAULT_PEAKS));
    print_marks(out, reply);
    if (json_length(json_get(reply, "peaks")))
        print_zoom(invocation, json_get(reply, "peaks"));
    screen_newline(out);
    quality_print(out, json_get(reply, "quality"), LABEL_COLUMNS);
}

const struct command timeline_command = {
    .name = "timeline",
    .operands = "[SESSION]",
    .summary = "Chart CPU use over time, and name what caused each peak",
    .groups = {&options, QUERY_GROUPS},
    .examples =
        {
            {"web --since 02:45 --until 03:15", "Find out when it was slow, and why."},
            {"web --last 1d --sym 'gc_*'", "See when some functions ran."},
            {"db --wall --last 1h", "See when threads were held up, and by what."},
            {"web --memory --last 1d", "See how its memory has grown."},
            {"-i perf.data --interval 1s --json", "Get a figure for each second."},
        },
    .max_operands = 1,
    .method = "Timeline",
    .run = run,
    .show = show,
};
