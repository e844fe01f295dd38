#include "show/memory.h"

#include "show/chart.h"
#include "show/grid.h"

static struct human size_of(const json_object *object, const char *key) {
    return human_size(json_get_int(object, key, 0));
}

void memory_print_sums(struct screen *out, const json_object *reply, size_t label_columns) {
    const json_object *memory = json_get(reply, "memory");
    if (json_get_int(memory, "resident_bytes", 0))
        screen_field(out, "Memory", label_columns, STYLE_PLAIN,
                     "%s resident at the end: %s anonymous, %s of files; %s swapped",
                     size_of(memory, "resident_bytes").text,
                     size_of(memory, "anonymous_bytes").text, size_of(memory, "file_bytes").text,
                     size_of(memory, "swapped_bytes").text);
}

static void add_growth(struct grid *grid, int64_t bytes) {
    AUTO_FREE char *text = xasprintf("%s%s",
                                     bytes < 0 ? "-"
                                     : bytes   ? "+"
                                               : "",
                                     human_size(llabs(MAX(bytes, -INT64_MAX))).text);
    grid_add(grid, STYLE_PLAIN, text);
}

void memory_print_processes(struct screen *out, const json_object *reply, size_t most) {
    static const struct {
        const char *title, *key;
    } columns[] = {{"Peak", "peak_bytes"},
                   {"Anonymous", "anonymous_bytes"},
                   {"Files", "file_bytes"},
                   {"Swapped", "swapped_bytes"}};
    const json_object *memory = json_get(reply, "memory"), *all = json_get(memory, "processes");
    size_t shown = MIN(json_length(all), most);
    if (!shown)
        return;
    screen_newline(out);
    screen_print(out, STYLE_BOLD, "Largest processes");
    if (json_get_int(memory, "process_count", 0) > (int64_t)shown)
        screen_print(out, STYLE_PLAIN, " (%zu of %s)", shown,
                     human_count(json_get_int(memory, "process_count", 0)).text);
    screen_newline(out);

    AUTO(grid_free) struct grid grid = {.key_columns = 1};
    bool has_growth = json_get(json_at(all, 0), "grown_bytes");
    for (size_t k = 0; k < ARRAY_LEN(columns); k++)
        grid_number_column(&grid, columns[k].title);
    if (has_growth)
        grid_number_column(&grid, "Grown");
    grid_number_column(&grid, "PID");
    grid_text_column(&grid, "Command", shorten_end);
    grid_text_column(&grid, "", NULL);
    for (size_t i = 0; i < shown; i++) {
        const json_object *process = json_at(all, i);
        for (size_t k = 0; k < ARRAY_LEN(columns); k++)
            grid_add(&grid, STYLE_PLAIN, size_of(process, columns[k].key).text);
        if (has_growth)
            add_growth(&grid, json_get_int(process, "grown_bytes", 0));
        grid_add_int(&grid, json_get_int(process, "pid", 0));
        grid_add(&grid, STYLE_PLAIN, json_get_text(process, "comm", ""));
        grid_add(&grid, STYLE_DIM, json_get_bool(process, "exited", false) ? "exited" : "");
    }
    grid_print(&grid, out);
}

/* A chart is drawn from a timeline's columns, so the sizes are put in that form. */
void memory_print_chart(struct screen *out, const json_object *reply) {
    static const char *const shared[] = {"interval_ns", "marks", "quality"};
    const json_object *sizes = json_get(reply, "sizes");
    int64_t peak_bytes = 0;
    for (size_t i = 0; i < json_length(sizes); i++)
        peak_bytes = MAX(peak_bytes, json_get_int(json_at(sizes, i), "peak_bytes", 0));
    if (!peak_bytes) {
        screen_newline(out);
        screen_field(out, "", 0, STYLE_PLAIN, "No process's size was recorded in this window.");
        return;
    }
    bool is_large = peak_bytes > 800 * (int64_t)MIB;
    double unit_bytes = is_large ? GIB : MIB;
    AUTO_JSON json_object *chart = json_object_new_object();
    for (size_t i = 0; i < ARRAY_LEN(shared); i++)
        json_set(chart, shared[i], json_object_get(json_get(reply, shared[i])));
    json_object *columns = json_set_array(chart, "columns");
    for (size_t i = 0; i < json_length(sizes); i++) {
        const json_object *size = json_at(sizes, i);
        json_object *column = json_set_object(columns, NULL);
        json_set_int(column, "since_usec", json_get_int(size, "since_usec", 0));
        json_set_double(column, "average",
                        (double)json_get_int(size, "anonymous_bytes", 0) / unit_bytes);
        json_set_double(column, "highest",
                        (double)json_get_int(size, "peak_bytes", 0) / unit_bytes);
    }
    chart_print(out, chart);
    screen_field(
        out, "", 7, STYLE_DIM, "%s over %s   █ anonymous   ░ resident, at the most%s",
        is_large ? "GiB" : "MiB", human_duration(json_get_int(reply, "interval_ns", 0)).text,
        json_length(json_get(json_get(reply, "quality"), "gaps")) ? "   x not recorded" : "");
}

void memory_print_balance(struct screen *out, const json_object *reply, size_t label_columns) {
    const json_object *balance = json_get(json_get(reply, "quality"), "balance");
    if (!balance)
        return;
    int64_t traced_bytes = json_get_int(balance, "anonymous_bytes", 0) -
                           json_get_int(balance, "earlier_bytes", 0) -
                           json_get_int(balance, "unexplained_bytes", 0);
    screen_field(
        out, "Memory", label_columns, STYLE_PLAIN,
        "%s anonymous at the end: %s in these rows, %s from before, %s unexplained; and %s "
        "of files",
        size_of(balance, "anonymous_bytes").text, human_size(traced_bytes).text,
        size_of(balance, "earlier_bytes").text, size_of(balance, "unexplained_bytes").text,
        size_of(balance, "file_bytes").text);
}
