/* A line for each count and for each derived figure, so that the columns never depend on the
 * events. */
#include "protocol/request.h"
#include "show/counts.h"

static const struct {
    const char *name;
    unsigned by;
} keys[] = {
    {"pid", BY_TASK},      {"tid", BY_THREAD}, {"comm", BY_TASK},
    {"socket", BY_SOCKET}, {"core", BY_CORE},  {"cpu", BY_CPU},
};

/* A spreadsheet would run text that begins like a formula, unless an apostrophe comes first. */
static void print_text(struct screen *screen, const char *text) {
    char first = text[strspn(text, " ")];
    bool is_formula = first && strchr("=+-@", first);
    const char *quote = is_formula || strpbrk(text, ",;\" ") ? "\"" : "";
    AUTO(buffer_free) struct buffer doubled = {};
    for (const char *at = text; *at; at++)
        buffer_put(&doubled, *at == '"' ? "\"\"" : at, *at == '"' ? 2 : 1);
    screen_print(screen, STYLE_PLAIN, "%s%s%s%s,", quote, is_formula ? "'" : "",
                 buffer_text(&doubled), quote);
}

static void print_keys(struct screen *screen, const json_object *reply, const json_object *row,
                       unsigned by) {
    const json_object *window = json_get(row, "since_usec") ? row : json_get(reply, "window");
    screen_print(screen, STYLE_PLAIN, "%" PRId64 ",%" PRId64 ",",
                 json_get_int(window, "since_usec", 0), json_get_int(window, "until_usec", 0));
    for (size_t k = 0; k < ARRAY_LEN(keys); k++) {
        if (!(by & keys[k].by))
            continue;
        if (json_object_is_type(json_get(row, keys[k].name), json_type_int))
            screen_print(screen, STYLE_PLAIN, "%" PRId64 ",", json_get_int(row, keys[k].name, 0));
        else
            print_text(screen, json_get_text(row, keys[k].name, ""));
    }
}

static void print_count(struct screen *screen, const json_object *counter, const json_object *row,
                        bool is_estimated) {
    const char *name = json_get_text(counter, "name", "");
    const json_object *count = json_get(json_get(row, "counts"), name);
    const char *missing = json_get_text(count, "missing", NULL);
    double scale = json_object_get_double(json_get(counter, "scale"));
    double percent = count_measured_percent(count);
    int64_t value = json_get_int(count, "value", 0);
    print_text(screen, name);
    if (missing)
        screen_print(screen, STYLE_PLAIN, ",");
    else if (scale != 1)
        screen_print(screen, STYLE_PLAIN, "%.9g,", (double)value * scale);
    else
        screen_print(screen, STYLE_PLAIN, "%" PRId64 ",", value);
    print_text(screen, json_get_text(counter, "unit", ""));
    print_text(screen, missing
                           ?: is_estimated ? "estimated"
                          : percent < 100  ? "scaled"
                                           : "counted");
    if (!missing && !is_estimated)
        screen_print(screen, STYLE_PLAIN, "%.1f", percent);
    screen_print(screen, STYLE_PLAIN, ",");
    if (count_rate(row, name))
        screen_print(screen, STYLE_PLAIN, "%.3f", json_object_get_double(count_rate(row, name)));
    screen_newline(screen);
}

static void print_row(struct screen *screen, const json_object *reply, const json_object *row,
                      unsigned by) {
    const json_object *counters = json_get(reply, "counters");
    for (size_t i = 0; i < json_length(counters); i++) {
        if (!json_get(json_get(row, "counts"), json_get_text(json_at(counters, i), "name", "")))
            continue;
        print_keys(screen, reply, row, by);
        print_count(screen, json_at(counters, i), row, json_get_bool(reply, "estimated", false));
    }
    json_object *derived = json_get(row, "derived");
    if (!json_object_is_type(derived, json_type_object))
        return;
    json_object_object_foreach(derived, name, value) {
        if (figure_is_rate(name))
            continue;
        print_keys(screen, reply, row, by);
        print_text(screen, name);
        screen_line(screen, STYLE_PLAIN, "%.6f,,derived,,", json_object_get_double(value));
    }
}

void counts_print_csv(struct screen *screen, const json_object *reply,
                      const json_object *parameters, bool with_titles) {
    struct stat_options options = {};
    request_stat_options((json_object *)parameters, &options, NULL);
    if (with_titles) {
        screen_print(screen, STYLE_PLAIN, "since_usec,until_usec,");
        for (size_t k = 0; k < ARRAY_LEN(keys); k++)
            if (options.by & keys[k].by)
                print_text(screen, keys[k].name);
        screen_line(screen, STYLE_PLAIN, "event,value,unit,status,measured_percent,per_second");
    }
    const json_object *rows = json_get(reply, "rows");
    for (size_t i = 0; i < json_length(rows); i++)
        print_row(screen, reply, json_at(rows, i), options.by);
}
