#include "top/page.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/human.h"
#include "base/text.h"
#include "export/problems.h"
#include "show/chart.h"
#include "show/profile.h"
#include "show/services.h"

/* Below this width the columns that matter least are left out. */
#define WIDE_COLUMNS 60
#define DATED_COLUMNS 72
#define KEY_COLUMNS 14

static bool is_wide(const struct screen *screen) {
    return !screen->columns || screen->columns >= WIDE_COLUMNS;
}

static bool is_time(const struct top *top) {
    return streq(json_get_text(top_event(top), "unit", ""), "ns");
}

static bool is_memory(const struct top *top) {
    return streq(json_get_text(top_event(top), "unit", ""), "bytes");
}

/* Cores keep their decimal points in line. */
static struct human rate(const struct top *top, int64_t amount) {
    if (is_memory(top))
        return human_size(amount);
    double per_ns = (double)amount / (double)MAX(json_get_int(top->reply, "recorded_ns", 0), 1);
    if (!is_time(top))
        return chart_rate(per_ns * NS_PER_SEC, "events");
    struct human made;
    snprintf(made.text, sizeof(made.text), "%.3f", per_ns);
    return made;
}

static void print_window(struct screen *screen, const struct top *top) {
    const json_object *window = json_get(top->reply, "window");
    int64_t until_usec =
        json_get_int(window, "until_usec", top->end_usec ?: top->extent.until_usec);
    int64_t since_usec = top->length_usec ? until_usec - top->length_usec : top->extent.since_usec;
    since_usec = json_get_int(window, "since_usec", since_usec);
    const char *state = top->problem.kind == ERROR_NO_DAEMON ? "no daemon"
                        : !top->extent.is_live               ? "not live"
                        : top->end_usec                      ? "paused"
                                                             : "live";
    int64_t length_ns = usec_to_ns(until_usec - since_usec);
    AUTO(buffer_free) struct buffer line = {};
    text_append_printable(&line, basename(top->source_name));
    struct human span = human_span(since_usec, until_usec);
    /* The clock times matter more than the day. */
    bool has_day = !screen->columns || screen->columns >= DATED_COLUMNS || !strchr(span.text, ' ');
    buffer_printf(&line, "  [%s]  %s (%s)", state, has_day ? span.text : strchr(span.text, ' ') + 1,
                  human_duration(length_ns).text);
    shorten_end(&line, screen->columns ?: SIZE_MAX);
    screen_line(screen, STYLE_BOLD, "%s", buffer_text(&line));
}

static void print_subject(struct screen *screen, const struct top *top) {
    struct view *view = top_view(top);
    if (view->kind == VIEW_CALLS)
        screen_print(screen, STYLE_PLAIN, "Callers and callees of %s", view->sym);
    else
        screen_print(screen, STYLE_PLAIN, "%s",
                     human_counted((int64_t)top->entries.len,
                                   view->kind == VIEW_THREADS ? "thread" : "function")
                         .text);
    if (view->comm)
        screen_print(screen, STYLE_PLAIN, " in thread %" PRId64 " (%s)", view->tid, view->comm);
    if (view->filter.len)
        screen_print(screen, STYLE_PLAIN, " with '%s'", buffer_text(&view->filter));
    const char *frames = json_get_text(top->parameters, "frames", "mixed");
    if (!streq(frames, "mixed"))
        screen_print(screen, STYLE_PLAIN, ", %s frames", frames);
    AUTO_FREE char *services = services_describe(top->reply);
    screen_line(screen, STYLE_PLAIN, ", by %s%s%s", order_names[top->order], services ? "; " : "",
                services ?: "");
}

void page_print_heading(struct screen *screen, const struct top *top) {
    const json_object *event = top_event(top);
    print_window(screen, top);
    if (event)
        screen_print(screen, STYLE_PLAIN, "%s %s of %s, in %s",
                     rate(top, json_get_int(event, "total", 0)).text,
                     is_time(top)     ? "cores"
                     : is_memory(top) ? "still held"
                                      : "a second",
                     json_get_text(event, "name", ""),
                     human_counted(json_get_int(event, "samples", 0), "sample").text);
    int64_t others = -json_get_int(event, "samples", 0);
    const json_object *events = json_get(top->reply, "events");
    for (size_t i = 0; i < json_length(events); i++)
        others += json_get_int(json_at(events, i), "samples", 0);
    if (others > 0)
        screen_print(screen, STYLE_WARNING, "; %s more are of other events (--event)",
                     human_count(others).text);
    screen_newline(screen);
    print_subject(screen, top);
}

static void add_columns(struct grid *grid, const struct top *top, bool wide) {
    enum view_kind kind = top_view(top)->kind;
    grid_number_column(grid, kind == VIEW_THREADS ? "Share" : "Self");
    if (kind != VIEW_THREADS)
        grid_number_column(grid, "Children");
    if (wide)
        grid_number_column(grid, is_time(top) ? "Cores" : is_memory(top) ? "Held" : "Rate");
    if (kind == VIEW_THREADS && wide)
        grid_number_column(grid, "PID");
    if (kind == VIEW_THREADS) {
        grid_number_column(grid, "TID");
        grid_text_column(grid, "Command", shorten_end);
        return;
    }
    grid_text_column(grid, "Function", shorten_symbol);
    if (wide)
        grid_text_column(grid, "File", shorten_end);
}

static void add_entry(struct grid *grid, const struct screen *screen, const struct top *top,
                      const struct entry *entry) {
    static const char *const leads[] = {
        [ROLE_CALLER] = "from   ", [ROLE_ITSELF] = "", [ROLE_CALLEE] = "calls  "};
    enum view_kind kind = top_view(top)->kind;
    int64_t total = json_get_int(top_event(top), "total", 0);
    bool of_children = kind == VIEW_CALLS || top->order == ORDER_CHILDREN;
    profile_add_share(grid, entry->self, total);
    if (kind != VIEW_THREADS)
        profile_add_share(grid, entry->children, total);
    if (is_wide(screen))
        grid_add(grid, STYLE_PLAIN, rate(top, of_children ? entry->children : entry->self).text);
    if (kind == VIEW_THREADS && is_wide(screen))
        grid_add_int(grid, entry->pid);
    if (kind == VIEW_THREADS)
        grid_add_int(grid, entry->tid);
    profile_add_function(grid, STYLE_PLAIN, entry->name, entry->row);
    if (kind == VIEW_CALLS)
        grid_lead(grid, leads[entry->role]);
    if (kind != VIEW_THREADS && is_wide(screen))
        grid_add(grid, STYLE_PLAIN, profile_file_name(screen, entry->dso));
}

void page_print_table(struct screen *screen, const struct top *top, size_t first, size_t count) {
    if (top->entries.len == 0)
        return;
    AUTO(grid_free) struct grid grid = {};
    add_columns(&grid, top, is_wide(screen));
    for (size_t i = first; i < top->entries.len && i - first < count; i++)
        add_entry(&grid, screen, top, &top->entries.items[i]);
    grid_print(&grid, screen);
}

bool page_print_problem(struct screen *screen, const struct top *top) {
    AUTO(problems_free) struct problems problems = problems_find(json_get(top->reply, "quality"));
    if (top->problem.kind == ERROR_NO_DAEMON)
        screen_line(screen, STYLE_WARNING, "The daemon has gone; trying again");
    else if (top->problem.message[0])
        screen_line(screen, STYLE_WARNING, "%s", top->problem.message);
    else if (problems.lines.len > 1)
        screen_line(screen, STYLE_WARNING, "(1 of %zu; report lists all) %s", problems.lines.len,
                    problems.lines.items[0]);
    else if (problems.lines.len)
        screen_line(screen, STYLE_WARNING, "%s", problems.lines.items[0]);
    return top->problem.message[0] || problems.lines.len;
}

void page_print_help(struct screen *screen) {
    static const char *const keys[][2] = {
        {"Up Down, k j", "choose a row; also PgUp, PgDn, Home and End"},
        {"Enter", "open a function's callers and callees, or a thread's functions"},
        {"Esc", "drop the filter, or go back; also Backspace"},
        {"t, Tab", "switch between functions and threads"},
        {"s", "sort by self, children or name"},
        {"f", "show mixed, all or native frames"},
        {"/", "show only the rows that have some text"},
        {"p, Space", "pause, or go on"},
        {"Left Right", "step back or forward in time; also [ and ]"},
        {"- +", "make the window shorter or longer"},
        {"n", "return to now"},
        {"q", "quit"},
    };
    screen_line(screen, STYLE_BOLD, "Keys (press any to return)");
    for (size_t i = 0; i < ARRAY_LEN(keys); i++)
        screen_field(screen, keys[i][0], KEY_COLUMNS, STYLE_PLAIN, "%s", keys[i][1]);
    screen_newline(screen);
    screen_field(screen, "", 0, STYLE_PLAIN,
                 "Self is time in the function itself, and Children adds what it calls. A 'from' "
                 "row has the function's time when called from there, and a 'calls' row the "
                 "callee's time when called from the function.");
}
