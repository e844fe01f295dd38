#include "show/profile.h"

#include "base/clock.h"
#include "base/human.h"
#include "show/services.h"

#define HOT_SHARE 0.2
#define WARM_SHARE 0.05

static void print_source(struct screen *screen, const json_object *reply, const char *file) {
    const json_object *hosts = json_get(json_get(reply, "quality"), "hosts");
    int64_t inputs = 0;
    for (size_t i = 0; i < json_length(hosts); i++)
        inputs += json_get_int(json_at(hosts, i), "inputs", 0);
    if (inputs) {
        screen_field(screen, "Files", LABEL_COLUMNS, STYLE_PLAIN, "%s from %s",
                     human_counted(inputs, "recording").text,
                     human_counted((int64_t)json_length(hosts), "host").text);
        return;
    }
    const char *name = file ?: json_get_text(reply, "session", "");
    screen_field(screen, file ? "File" : "Session", LABEL_COLUMNS, STYLE_PLAIN, "%s",
                 file && streq(file, "-") ? "standard input" : name);
}

void profile_print_heading(struct screen *screen, const json_object *reply, const char *file) {
    print_source(screen, reply, file);
    AUTO_FREE char *services = services_describe(reply);
    if (services)
        screen_field(screen, "Service", LABEL_COLUMNS, STYLE_PLAIN, "%s", services);
    const json_object *window = json_get(reply, "window");
    if (!window)
        return;
    int64_t since_usec = json_get_int(window, "since_usec", 0);
    int64_t until_usec = json_get_int(window, "until_usec", 0);
    int64_t length_ns = usec_to_ns(until_usec - since_usec);
    struct human length = human_duration(length_ns);
    struct human recorded = human_duration(json_get_int(reply, "recorded_ns", length_ns));
    bool is_whole = streq(length.text, recorded.text);
    screen_field(screen, "Window", LABEL_COLUMNS, STYLE_PLAIN, "%s (%s%s%s)",
                 human_span(since_usec, until_usec).text, is_whole ? "" : recorded.text,
                 is_whole ? "" : " recorded of ", length.text);
    if (!json_get_bool(json_get(reply, "window"), "wall_clock", true))
        screen_field(screen, "Clock", LABEL_COLUMNS, STYLE_PLAIN, "%s",
                     "not the time of day, which perf record stores only with -k");
}

void profile_add_share(struct grid *grid, int64_t part, int64_t whole) {
    double share = whole > 0 ? (double)part / (double)whole : 0;
    enum style style = share >= WARM_SHARE ? STYLE_WARNING : STYLE_PLAIN;
    grid_add(grid, share >= HOT_SHARE ? STYLE_HOT : style, human_percent(part, whole).text);
}

const char *profile_amount_title(const json_object *event) {
    const char *unit = json_get_text(event, "unit", "");
    return streq(unit, "ns") ? "Time" : streq(unit, "bytes") ? "Held" : "Count";
}

const char *profile_file_name(const struct screen *screen, const char *path) {
    const char *name = basename(path);
    return screen->has_full_names || path[0] != '/' || path[1] == '/' || !*name ? path : name;
}

/* The keys that the rows all have: those of `sort` in its order, then any others. */
static struct sort_keys choose_keys(const json_object *rows, const json_object *sort) {
    struct sort_keys ordered = {}, shown = {};
    for (size_t i = 0; i < json_length(sort); i++)
        sort_keys_add(&ordered, json_object_get_string(json_at(sort, i)), NULL);
    for (size_t k = 0; sort_key_name(k); k++)
        sort_keys_add(&ordered, sort_key_name(k), NULL);
    for (size_t k = 0; json_length(rows) && k < ordered.count; k++)
        if (json_get(json_at(rows, 0), ordered.all[k]->name))
            shown.all[shown.count++] = ordered.all[k];
    return shown;
}

struct sort_keys profile_add_key_columns(struct grid *grid, const json_object *rows,
                                         const json_object *sort) {
    struct sort_keys shown = choose_keys(rows, sort);
    for (size_t k = 0; k < shown.count; k++) {
        const struct sort_key *key = shown.all[k];
        if (key->is_text)
            grid_text_column(grid, key->title, key->is_symbol ? shorten_symbol : shorten_end);
        else
            grid_number_column(grid, key->title);
    }
    return shown;
}

void profile_add_function(struct grid *grid, enum style style, const char *name,
                          const json_object *row) {
    const json_object *caller = json_get(row, "named_caller");
    if (!caller) {
        grid_add(grid, style, name);
        return;
    }
    int64_t percent = json_get_int(caller, "percent", 0);
    AUTO(buffer_free) struct buffer lead = {};
    buffer_put_text(&lead, name);
    if (percent < 100)
        buffer_printf(&lead, ", %" PRId64 "%%", percent);
    buffer_put_text(&lead, " in ");
    grid_add(grid, style, json_get_text(caller, "sym", ""));
    grid_lead(grid, buffer_text(&lead));
}

void profile_print_callers_note(struct screen *screen, const json_object *rows) {
    int64_t samples = 0;
    for (size_t i = 0; i < json_length(rows); i++)
        samples += json_get_int(json_get(json_at(rows, i), "named_caller"), "from_samples", 0);
    if (samples)
        screen_line(screen, STYLE_DIM, "The callers after 'in' are from %s; --children reads all",
                    human_counted(samples, "sample").text);
}

void profile_add_keys(struct grid *grid, const struct screen *screen, const struct sort_keys *shown,
                      const json_object *row) {
    for (size_t k = 0; k < shown->count; k++) {
        const char *text = json_object_get_string(json_get(row, shown->all[k]->name)) ?: "";
        if (shown->all[k]->is_symbol)
            profile_add_function(grid, STYLE_PLAIN, text, row);
        else
            grid_add(grid, STYLE_PLAIN,
                     shown->all[k]->is_path ? profile_file_name(screen, text) : text);
    }
}

static int64_t event_total(const json_object *events, const char *name) {
    for (size_t i = 0; i < json_length(events); i++)
        if (streq(json_get_text(json_at(events, i), "name", ""), name))
            return json_get_int(json_at(events, i), "total", 0);
    return -1;
}

/* The other events of a group: as shares, or as sums where the answer has no total for them. */
static void add_group(struct grid *grid, const json_object *row, const json_object *group,
                      const json_object *events) {
    const json_object *sums = json_get(row, "group_self");
    for (size_t i = 1; i < json_length(group); i++) {
        int64_t sum = i < json_length(sums) ? json_object_get_int64(json_at(sums, i)) : 0;
        int64_t total = event_total(events, json_object_get_string(json_at(group, i)) ?: "");
        if (total < 0)
            grid_add(grid, STYLE_PLAIN, human_count(sum).text);
        else
            profile_add_share(grid, sum, total);
    }
}

/* Each but the first three has a column only if some row has it. */
static const struct wall_column {
    const char *name, *title;
} wall_times[] = {{"running", "Running"},     {"runnable", "Runnable"}, {"blocked", "Blocked"},
                  {"throttled", "Throttled"}, {"disk", "Disk"},         {"idle", "Idle"}},
  waker_details[] = {{"waker_sym", "Waker's function"}, {"waker_title", "Waker's title"}};

/* A bit for each column in which some row has a text, or a time that is not 0. */
static unsigned find_used(const json_object *rows, const struct wall_column *columns,
                          size_t count) {
    unsigned used = 0;
    if (!json_get(json_at(rows, 0), "blocked"))
        return 0; /* only wall time has them */
    for (size_t i = 0; i < json_length(rows); i++)
        for (size_t k = 0; k < count; k++)
            if (json_get_int(json_at(rows, i), columns[k].name, 0) ||
                json_get_text(json_at(rows, i), columns[k].name, NULL))
                used |= 1U << k;
    return used;
}

static void add_states(struct grid *grid, const json_object *row, unsigned used) {
    for (size_t i = 0; i < ARRAY_LEN(wall_times); i++) {
        int64_t time_ns = json_get_int(row, wall_times[i].name, 0);
        if (used & 1U << i)
            grid_add(grid, time_ns ? STYLE_PLAIN : STYLE_DIM,
                     time_ns ? human_duration(time_ns).text : "-");
    }
}

void profile_print_rows(struct screen *screen, const json_object *rows, const json_object *event,
                        const json_object *events, const json_object *sort) {
    if (json_length(rows) == 0)
        return;
    const json_object *group =
        json_get(json_at(rows, 0), "group_self") ? json_get(event, "group") : NULL;
    bool has_children = json_get(json_at(rows, 0), "children");
    int64_t total = json_get_int(event, "total", 0);

    AUTO(grid_free) struct grid grid = {};
    if (has_children)
        grid_number_column(&grid, "Children");
    grid_number_column(&grid, group ? json_get_text(event, "name", "") : "Self");
    for (size_t i = 1; i < json_length(group); i++)
        grid_number_column(&grid, json_object_get_string(json_at(group, i)) ?: "");
    bool is_wall = json_get(json_at(rows, 0), "blocked");
    unsigned states =
        find_used(rows, wall_times, ARRAY_LEN(wall_times)) | ((1U << WALL_STATES) - 1);
    for (size_t i = 0; is_wall && i < ARRAY_LEN(wall_times); i++)
        if (states & 1U << i)
            grid_number_column(&grid, wall_times[i].title);
    if (!is_wall) {
        grid_number_column(&grid, profile_amount_title(event));
        grid_number_column(&grid, "Samples");
    }
    struct sort_keys shown = profile_add_key_columns(&grid, rows, sort);
    unsigned details = find_used(rows, waker_details, ARRAY_LEN(waker_details));
    for (size_t k = 0; k < ARRAY_LEN(waker_details); k++)
        if (details & 1U << k)
            grid_text_column(&grid, waker_details[k].title, k ? shorten_end : shorten_symbol);

    for (size_t i = 0; i < json_length(rows); i++) {
        const json_object *row = json_at(rows, i);
        int64_t self = json_get_int(row, "self", 0);
        if (has_children)
            profile_add_share(&grid, json_get_int(row, "children", 0), total);
        profile_add_share(&grid, self, total);
        add_group(&grid, row, group, events);
        if (is_wall) {
            add_states(&grid, row, states);
        } else {
            grid_add(&grid, STYLE_PLAIN, human_amount(self, json_get_text(event, "unit", "")).text);
            grid_add(&grid, STYLE_PLAIN, human_count(json_get_int(row, "samples", 0)).text);
        }
        profile_add_keys(&grid, screen, &shown, row);
        for (size_t k = 0; k < ARRAY_LEN(waker_details); k++)
            if (details & 1U << k)
                grid_add(&grid, STYLE_PLAIN, json_get_text(row, waker_details[k].name, ""));
    }
    grid_print(&grid, screen);
    profile_print_callers_note(screen, rows);
}
