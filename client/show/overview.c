#include "show/overview.h"

#include "base/human.h"
#include "show/profile.h"

/* The wakers of this many waits are shown, if each has a hundredth of the time. */
#define LEADING_WAITS 5
#define LEADING_DIVISOR 100
/* After the first, a waker needs a twentieth of its wait. */
#define SHOWN_WAKERS 4
#define WAKER_DIVISOR 20

/* Small enough that a few can be added, whatever a file claims. */
static int64_t time_of(const json_object *object, const char *key) {
    return MIN(json_get_int(object, key, 0), INT64_MAX / 8);
}

static bool is_in(const json_object *activity, const char *group) {
    return streq(json_get_text(activity, "group", ""), group);
}

static int64_t sum_of(const json_object *overview, const char *group, const char *key) {
    return time_of(json_get(json_get(overview, "groups"), group), key);
}

static void put_state(struct buffer *line, const char *lead, int64_t time_ns, const char *words) {
    if (time_ns)
        buffer_printf(line, "%s%s %s", line->len ? lead : "", human_duration(time_ns).text, words);
}

static void print_states(struct screen *screen, const json_object *overview) {
    int64_t all_ns =
        time_of(overview, "running") + time_of(overview, "runnable") + time_of(overview, "blocked");
    int64_t idle_ns = time_of(overview, "idle"), disk_ns = time_of(overview, "disk");
    int64_t throttled_ns = time_of(overview, "throttled");
    AUTO(buffer_free) struct buffer line = {};
    put_state(&line, ", ", time_of(overview, "running"), "running");
    put_state(&line, ", ", time_of(overview, "runnable") - throttled_ns, "runnable");
    put_state(&line, ", ", throttled_ns, "throttled");
    put_state(&line, ", ", time_of(overview, "blocked") - disk_ns - idle_ns, "blocked");
    put_state(&line, ", ", disk_ns, "disk");
    put_state(&line, ", ", idle_ns, "idle");
    screen_field(screen, "Wall", LABEL_COLUMNS, STYLE_PLAIN, "%s%s%s", human_duration(all_ns).text,
                 line.len ? ": " : "", buffer_text(&line));
}

static const char *caller_at(const json_object *activity, size_t index) {
    const json_object *callers = json_get(activity, "callers");
    return index < json_length(callers) ? json_object_get_string(json_at(callers, index)) : NULL;
}

/* On a terminal each name is shortened by itself, and the outer caller goes first. */
static void shorten_callers(struct buffer *text, size_t columns) {
    char *second = strstr(buffer_text(text), " < ");
    if (second && screen_width(buffer_text(text)) > columns)
        text->len = (size_t)(second - buffer_text(text));
    shorten_symbol(text, columns);
}

static void add_activity(struct grid *grid, const json_object *activity) {
    int64_t time_ns = time_of(activity, "total");
    grid_add(grid, STYLE_PLAIN, human_duration(time_ns).text);
    grid_add(grid, STYLE_PLAIN, json_get_text(activity, "state", ""));
    grid_add_int(grid, json_get_int(activity, "threads", 0));
    AUTO_FREE char *comm = xasprintf("%s%s", json_get_text(activity, "comm", ""),
                                     json_get_int(activity, "comm_count", 0) > 1 ? " +" : "");
    grid_add(grid, STYLE_PLAIN, comm);
    bool wants_cpu = !json_get(activity, "call") && !json_get(activity, "dso");
    grid_add(grid, STYLE_PLAIN,
             json_get_text(activity, "call", wants_cpu ? "[waiting for a CPU]" : ""));
    AUTO(buffer_free) struct buffer callers = {};
    for (size_t i = 0; caller_at(activity, i); i++)
        buffer_printf(&callers, "%s%s", i ? " < " : "", caller_at(activity, i));
    grid_add(grid, STYLE_PLAIN, buffer_text(&callers));
}

/* Only the group without a `heading` has shares, which are of its own time. */
static void print_group(struct screen *screen, const json_object *overview, const char *group,
                        const char *heading) {
    const json_object *activities = json_get(overview, "activities");
    int64_t more = sum_of(overview, group, "count");
    AUTO(grid_free) struct grid grid = {};
    if (!heading)
        grid_number_column(&grid, "Share");
    grid_number_column(&grid, "Time");
    grid_text_column(&grid, "State", NULL);
    grid_number_column(&grid, "Threads");
    grid_text_column(&grid, "Command", shorten_end);
    grid_text_column(&grid, "In", shorten_symbol);
    grid_text_column(&grid, "Called from", shorten_callers);
    for (size_t i = 0; i < json_length(activities); i++) {
        const json_object *activity = json_at(activities, i);
        if (!is_in(activity, group))
            continue;
        if (!heading)
            profile_add_share(&grid, time_of(activity, "total"), sum_of(overview, group, "total"));
        add_activity(&grid, activity);
        more--;
    }
    if (grid.cells.len == 0)
        return;
    screen_newline(screen);
    if (heading)
        screen_field(screen, "", 0, STYLE_PLAIN, "%s:", heading);
    grid_print(&grid, screen);
    if (more > 0)
        screen_line(screen, STYLE_DIM, "%s; --limit 0 shows all",
                    human_counted(more, "more row").text);
}

static void print_wakers_of(struct screen *screen, const json_object *activity) {
    const json_object *wakers = json_get(activity, "wakers");
    int64_t time_ns = time_of(activity, "total"), left_ns = time_ns;
    const char *caller = caller_at(activity, 0);
    screen_newline(screen);
    screen_field(screen, "", 0, STYLE_BOLD, "%s%s%s (%s) was ended by",
                 json_get_text(activity, "call", ""), caller ? " in " : "", caller ?: "",
                 human_duration(time_ns).text);
    size_t shown = 0;
    for (; shown < MIN(json_length(wakers), SHOWN_WAKERS); shown++) {
        const json_object *waker = json_at(wakers, shown);
        if (shown && shown + 1 < json_length(wakers) &&
            time_of(waker, "total") < time_ns / WAKER_DIVISOR)
            break;
        left_ns -= time_of(waker, "total");
        AUTO(buffer_free) struct buffer line = {};
        const char *call = json_get_text(waker, "waker_call", NULL);
        const char *sym = json_get_text(waker, "waker_sym", NULL);
        buffer_put_text(&line, json_get_text(waker, "waker", ""));
        if (json_get(waker, "waker_title"))
            buffer_printf(&line, " \"%s\"", json_get_text(waker, "waker_title", ""));
        if (call || sym)
            buffer_printf(&line, ", with %s%s%s", call ?: "", sym ? " in " : "", sym ?: "");
        if (streq(json_get_text(waker, "waker_kind", ""), "outside"))
            buffer_put_text(&line, ", outside the session");
        AUTO_FREE char *share =
            xasprintf("%6s", human_percent(time_of(waker, "total"), time_ns).text);
        screen_field(screen, share, LABEL_COLUMNS, STYLE_PLAIN, "%s", buffer_text(&line));
    }
    int64_t others = json_get_int(activity, "waker_count", 0) - (int64_t)shown;
    AUTO_FREE char *share = xasprintf("%6s", human_percent(left_ns, time_ns).text);
    if (others > 0)
        screen_field(screen, share, LABEL_COLUMNS, STYLE_DIM, "%s",
                     human_counted(others, "other").text);
}

/* That a timer ends a sleep goes without saying. */
static bool is_plain_sleep(const json_object *activity) {
    const json_object *wakers = json_get(activity, "wakers");
    for (size_t i = 0; i < json_length(wakers); i++) {
        const char *kind = json_get_text(json_at(wakers, i), "waker_kind", "");
        if (!streq(kind, "timer") && !streq(kind, "pending"))
            return false;
    }
    return strstr(json_get_text(activity, "call", ""), "sleep");
}

static void print_wakers(struct screen *screen, const json_object *overview, const char *group) {
    const json_object *activities = json_get(overview, "activities");
    int64_t least_ns = sum_of(overview, group, "total") / LEADING_DIVISOR;
    for (size_t i = 0, shown = 0; i < json_length(activities) && shown < LEADING_WAITS; i++) {
        const json_object *activity = json_at(activities, i);
        if (!json_get(activity, "wakers") || !is_in(activity, group) || is_plain_sleep(activity) ||
            time_of(activity, "total") < least_ns)
            continue;
        print_wakers_of(screen, activity);
        shown++;
    }
}

static void print_idle_line(struct screen *screen, const json_object *overview) {
    const json_object *activities = json_get(overview, "activities"), *longest = NULL;
    for (size_t i = 0; !longest && i < json_length(activities); i++)
        longest = is_in(json_at(activities, i), "idle") ? json_at(activities, i) : NULL;
    screen_field(screen, "Idle", LABEL_COLUMNS, STYLE_PLAIN,
                 "%s waited for work for %s, %sin %s; --idle lists that",
                 human_counted(json_get_int(overview, "idle_threads", 0), "thread").text,
                 human_duration(time_of(overview, "idle")).text,
                 sum_of(overview, "idle", "count") > 1 ? "longest " : "",
                 caller_at(longest, 0) ?: json_get_text(longest, "call", ""));
}

void overview_print(struct screen *screen, const json_object *overview, bool lists_idle) {
    print_states(screen, overview);
    if (time_of(overview, "idle") && !lists_idle)
        print_idle_line(screen, overview);
    print_group(screen, overview, "busy", NULL);
    print_wakers(screen, overview, "busy");
    print_group(screen, overview, "unsure",
                "Idle or stuck: these lasted the whole window, or their callers are missing");
    if (lists_idle)
        print_group(screen, overview, "idle", "Waiting for work");
    if (json_get_bool(overview, "has_wakers", true))
        return;
    screen_newline(screen);
    screen_field(screen, "", 0, STYLE_DIM,
                 "Who ended each wait is recorded only by the BPF source; see 'perfctl status'.");
}
