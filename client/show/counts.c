#include "show/counts.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/human.h"
#include "base/intern.h"
#include "show/quality.h"

#define RATE_ENDING "_per_second"
#define ESTIMATED "estimated from samples; a session started with --count has exact figures"

static const struct {
    const char *key, *title;
} keys[] = {
    {"pid", "PID"},       {"tid", "TID"},   {"comm", "Command"},
    {"socket", "Socket"}, {"core", "Core"}, {"cpu", "CPU"},
};

/* A figure that is not here goes by its name in the reply. */
static const struct {
    const char *name, *title;
} figures[] = {
    {"cpus_used", "CPUs used"},
    {"ghz", "GHz"},
    {"instructions_per_cycle", "insn/cycle"},
    {"branch_miss_percent", "% branch misses"},
    {"cache_miss_percent", "% cache misses"},
    {"l1d_miss_percent", "% L1d misses"},
    {"l1i_miss_percent", "% L1i misses"},
    {"llc_miss_percent", "% LLC misses"},
    {"dtlb_miss_percent", "% dTLB misses"},
    {"itlb_miss_percent", "% iTLB misses"},
    {"frontend_stall_percent", "% frontend stalls"},
    {"backend_stall_percent", "% backend stalls"},
};

static char *figure_title(const char *name) {
    for (size_t i = 0; i < ARRAY_LEN(figures); i++) {
        const char *modifiers = after_prefix(name, figures[i].name);
        if (modifiers)
            return xasprintf("%s%s", figures[i].title, modifiers);
    }
    return xstrdup(name);
}

bool figure_is_rate(const char *name) {
    size_t length = strlen(name), ending = strlen(RATE_ENDING);
    return length > ending && streq(name + length - ending, RATE_ENDING);
}

json_object *count_rate(const json_object *row, const char *name) {
    AUTO_FREE char *key = xasprintf("%s" RATE_ENDING, name);
    return json_get(json_get(row, "derived"), key);
}

double count_measured_percent(const json_object *count) {
    int64_t enabled = json_get_int(count, "enabled", 0),
            running = json_get_int(count, "running", 0);
    /* Rounding must not turn most into all. */
    return running < enabled ? MIN(100.0 * (double)running / (double)enabled, 99.9) : 100;
}

static void add_count(struct grid *grid, const json_object *counter, const json_object *count,
                      bool with_share) {
    const char *missing = json_get_text(count, "missing", NULL);
    if (!count || missing) {
        grid_add(grid, STYLE_DIM,
                 !count                            ? ""
                 : streq(missing, "not_supported") ? "not supported"
                                                   : "not counted");
        return;
    }
    const char *unit = json_get_text(counter, "unit", "");
    double scale = json_object_get_double(json_get(counter, "scale"));
    int64_t value = json_get_int(count, "value", 0);
    AUTO(buffer_free) struct buffer text = {};
    if (scale != 1)
        buffer_printf(&text, "%.2f", (double)value * scale);
    else
        buffer_put_text(&text, human_amount(value, unit).text);
    if (*unit && !streq(unit, "events") && (scale != 1 || !streq(unit, "ns")))
        buffer_printf(&text, " %s", unit);
    if (with_share && count_measured_percent(count) < 100)
        buffer_printf(&text, " (%.1f%%)", count_measured_percent(count));
    grid_add(grid, STYLE_PLAIN, buffer_text(&text));
}

static void add_figure(struct grid *grid, json_object *figure) {
    AUTO_FREE char *text = xasprintf("%.3f", json_object_get_double(figure));
    grid_add(grid, STYLE_PLAIN, figure ? text : "");
}

static void add_rate(struct grid *grid, json_object *rate) {
    double value = json_object_get_double(rate);
    AUTO_FREE char *text = value < 1000 || value > 1e18
                               ? xasprintf("%.2f/s", value)
                               : xasprintf("%s/s", human_count((int64_t)(value + 0.5)).text);
    grid_add(grid, STYLE_PLAIN, rate ? text : "");
}

/* The names of a row's figures other than rates. */
static void gather_figures(struct strings *names, const json_object *row) {
    json_object *derived = json_get(row, "derived");
    if (!json_object_is_type(derived, json_type_object))
        return;
    json_object_object_foreach(derived, name, value) {
        if (value && !figure_is_rate(name))
            strings_intern(names, name);
    }
}

void counts_print_list(struct screen *screen, const json_object *counters, const json_object *row) {
    AUTO(grid_free) struct grid grid = {};
    grid_number_column(&grid, "Count");
    grid_text_column(&grid, "Event", shorten_end);
    grid_number_column(&grid, "Rate");
    grid_text_column(&grid, "", NULL);
    for (size_t i = 0; i < json_length(counters); i++) {
        const char *name = json_get_text(json_at(counters, i), "name", "");
        const json_object *count = json_get(json_get(row, "counts"), name);
        double percent = count_measured_percent(count);
        AUTO_FREE char *share = xasprintf("scaled: %.1f%% was measured", percent);
        add_count(&grid, json_at(counters, i), count, false);
        grid_add(&grid, STYLE_PLAIN, name);
        add_rate(&grid, count_rate(row, name));
        grid_add(&grid, STYLE_WARNING, percent < 100 ? share : "");
    }
    AUTO(strings_free) struct strings names = {};
    gather_figures(&names, row);
    vec_foreach(name, &names.all) {
        AUTO_FREE char *title = figure_title(name->text);
        add_figure(&grid, json_get(json_get(row, "derived"), name->text));
        grid_add(&grid, STYLE_BOLD, title);
        grid_add(&grid, STYLE_PLAIN, "");
        grid_add(&grid, STYLE_PLAIN, "");
    }
    grid_print(&grid, screen);
}

static bool any_has(const json_object *rows, const char *key) {
    for (size_t i = 0; i < json_length(rows); i++)
        if (json_get(json_at(rows, i), key))
            return true;
    return false;
}

static void add_window(struct grid *grid, const json_object *row) {
    int64_t since_usec = json_get_int(row, "since_usec", 0);
    int64_t length_usec = json_get_int(row, "until_usec", 0) - since_usec;
    struct human instant = human_instant(since_usec);
    const char *space = strchr(instant.text, ' ');
    AUTO_FREE char *start = xasprintf("%s.%03d", space ? space + 1 : instant.text,
                                      (int)(since_usec % USEC_PER_SEC / 1000));
    grid_add(grid, STYLE_PLAIN, start);
    grid_add(grid, STYLE_PLAIN, human_duration(usec_to_ns(length_usec)).text);
}

static void add_key(struct grid *grid, const json_object *row, const char *key) {
    json_object *value = json_get(row, key);
    if (!value)
        grid_add(grid, STYLE_DIM, streq(key, "comm") ? "[machine]" : "");
    else
        grid_add(grid, STYLE_PLAIN,
                 json_get_int(row, key, 0) < 0 ? "?" : json_object_get_string(value));
}

static void print_table(struct screen *screen, const json_object *counters, const json_object *rows,
                        struct grid_run *run) {
    AUTO(grid_free) struct grid grid = {};
    AUTO(strings_free) struct strings names = {};
    bool has_window = any_has(rows, "since_usec"), has_key[ARRAY_LEN(keys)];
    if (has_window) {
        grid_text_column(&grid, "From", NULL);
        grid_number_column(&grid, "For");
    }
    for (size_t k = 0; k < ARRAY_LEN(keys); k++) {
        has_key[k] = any_has(rows, keys[k].key);
        if (has_key[k] && streq(keys[k].key, "comm"))
            grid_text_column(&grid, keys[k].title, NULL);
        else if (has_key[k])
            grid_number_column(&grid, keys[k].title);
    }
    grid.key_columns = grid.columns.len;
    for (size_t k = 0; k < json_length(counters); k++)
        grid_number_column(&grid, json_get_text(json_at(counters, k), "name", ""));
    for (size_t i = 0; i < json_length(rows); i++)
        gather_figures(&names, json_at(rows, i));
    vec_foreach(name, &names.all) {
        AUTO_FREE char *title = figure_title(name->text);
        grid_number_column(&grid, arena_copy_text(&grid.arena, title, strlen(title)));
    }

    for (size_t i = 0; i < json_length(rows); i++) {
        const json_object *row = json_at(rows, i);
        if (has_window)
            add_window(&grid, row);
        for (size_t k = 0; k < ARRAY_LEN(keys); k++)
            if (has_key[k])
                add_key(&grid, row, keys[k].key);
        for (size_t k = 0; k < json_length(counters); k++) {
            const char *name = json_get_text(json_at(counters, k), "name", "");
            add_count(&grid, json_at(counters, k), json_get(json_get(row, "counts"), name), true);
        }
        vec_foreach(name, &names.all)
            add_figure(&grid, json_get(json_get(row, "derived"), name->text));
    }
    grid_print_more(&grid, screen, run);
}

void counts_print(struct screen *screen, const json_object *reply, struct grid_run *run) {
    const json_object *counters = json_get(reply, "counters"), *rows = json_get(reply, "rows");
    bool is_total = json_length(rows) == 1 && !any_has(rows, "since_usec");
    for (size_t k = 0; k < ARRAY_LEN(keys); k++)
        is_total = is_total && !any_has(rows, keys[k].key);
    if (is_total)
        counts_print_list(screen, counters, json_at(rows, 0));
    else if (json_length(rows))
        print_table(screen, counters, rows, run);
    else if (!run)
        screen_field(screen, "", 0, STYLE_PLAIN, "Nothing was counted%s.",
                     quality_is_complete(json_get(reply, "quality")) ? ": the target was idle"
                                                                     : "");
    int64_t more = json_get_int(reply, "row_count", 0) - (int64_t)json_length(rows);
    if (more > 0 && !run)
        screen_line(screen, STYLE_DIM, "%s; --limit 0 shows all",
                    human_counted(more, "more row").text);
}

static bool is_any_scaled(const json_object *reply) {
    const json_object *counters = json_get(reply, "counters"), *rows = json_get(reply, "rows");
    for (size_t i = 0; i < json_length(rows); i++)
        for (size_t k = 0; k < json_length(counters); k++) {
            const char *name = json_get_text(json_at(counters, k), "name", "");
            if (count_measured_percent(json_get(json_get(json_at(rows, i), "counts"), name)) < 100)
                return true;
        }
    return false;
}

/* Stacks and the names of functions have no bearing on counts. */
static json_object *quality_of_counts(const json_object *reply) {
    static const char *const beside_the_point[] = {
        "truncated_stacks", "unnamed_samples", "unnamed_files",        "invalid_chains",
        "losses",           "missing_frames",  "missing_frame_samples"};
    json_object *quality = NULL;
    json_object_deep_copy(json_get(reply, "quality"), &quality, NULL);
    if (!json_object_is_type(quality, json_type_object))
        return quality;
    for (size_t i = 0; i < ARRAY_LEN(beside_the_point); i++)
        json_object_object_del(quality, beside_the_point[i]);
    if (!json_get_bool(reply, "estimated", false)) {
        json_object_object_del(quality, "lost_samples");
        json_object_object_del(quality, "throttled");
    }
    return quality;
}

void counts_print_quality(struct screen *screen, const json_object *reply, size_t indent) {
    AUTO_JSON json_object *quality = quality_of_counts(reply);
    bool is_estimated = json_get_bool(reply, "estimated", false);
    if (is_estimated)
        screen_field(screen, "Counts", indent, STYLE_WARNING, ESTIMATED);
    if (is_any_scaled(reply))
        screen_field(screen, "Counts", indent, STYLE_WARNING,
                     "events took turns, so those with a share are scaled up from that part of "
                     "the time");
    if (is_estimated || !quality_is_complete(quality))
        quality_print(screen, quality, indent);
    else
        screen_field(screen, "Quality", indent, STYLE_GOOD, "complete: no reading was lost");
}

void counts_warn(struct screen *screen, const json_object *reply) {
    AUTO_JSON json_object *quality = quality_of_counts(reply);
    if (json_get_bool(reply, "estimated", false) && json_get(quality, "warnings"))
        json_set_text(json_get(quality, "warnings"), NULL, "the counts are " ESTIMATED);
    quality_warn(screen, quality);
}
