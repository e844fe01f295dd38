#include "show/changes.h"

#include <math.h>
#include <stdio.h>

#include "base/human.h"
#include "export/problems.h"
#include "protocol/replies/diff.h"
#include "show/profile.h"
#include "show/services.h"

/* Below this, the two bases say much the same. */
#define LENGTHS_DIFFER_SHARE 0.02

struct comparison {
    const json_object *reply, *parameters;
    const char *unit;
    const char *basis, *other_basis; /* also the keys of a side's values */
    bool lengths_differ;
};

static struct comparison comparison_of(const json_object *reply, const json_object *parameters) {
    const char *basis = json_get_text(reply, "basis", "");
    double before = (double)json_get_int(json_get(reply, "before"), "recorded_ns", 0);
    double after = (double)json_get_int(json_get(reply, "after"), "recorded_ns", 0);
    return (struct comparison){
        .reply = reply,
        .parameters = parameters,
        .unit = json_get_text(reply, "unit", ""),
        .basis = basis,
        .other_basis = streq(basis, "rate") ? "total" : "rate",
        .lengths_differ = fabs(after - before) > LENGTHS_DIFFER_SHARE * before,
    };
}

static double value_of(const json_object *row, enum diff_side side, const char *basis) {
    return json_object_get_double(json_get(json_get(row, diff_side_names[side]), basis));
}

static double growth_of(const json_object *row, const char *basis) {
    return value_of(row, DIFF_AFTER, basis) - value_of(row, DIFF_BEFORE, basis);
}

static struct human amount_text(const struct comparison *comparison, const char *sign, double value,
                                const char *basis) {
    struct human made;
    bool is_small_count = value < 10 && !streq(comparison->unit, "ns");
    const char *per = streq(basis, "rate") ? "/s" : "";
    if (value <= 0)
        snprintf(made.text, sizeof(made.text), "0");
    else if (is_small_count && *per)
        snprintf(made.text, sizeof(made.text), "%s%.2f%s", sign, value, per);
    else
        snprintf(made.text, sizeof(made.text), "%s%.80s%s", sign,
                 human_amount(llround(MIN(value, 9e18)), comparison->unit).text, per);
    return made;
}

static struct human change_text(const json_object *row, const char *basis) {
    double before = value_of(row, DIFF_BEFORE, basis), after = value_of(row, DIFF_AFTER, basis);
    struct human made;
    if ((before > 0) == (after > 0))
        snprintf(made.text, sizeof(made.text), "%+.1f%%",
                 before > 0 ? 100 * (after / before - 1) : 0);
    else
        snprintf(made.text, sizeof(made.text), "%s", after > 0 ? "new" : "gone");
    return made;
}

static enum style style_of(const struct comparison *comparison, const json_object *row) {
    if (!json_get_bool(row, "changed", false))
        return STYLE_DIM;
    return growth_of(row, comparison->basis) > 0 ? STYLE_HOT : STYLE_GOOD;
}

static void print_side(struct screen *screen, const struct comparison *comparison,
                       enum diff_side side) {
    const json_object *own = json_get(comparison->reply, diff_side_names[side]);
    const json_object *asked = json_get(comparison->parameters, diff_side_names[side])
                                   ?: json_get(comparison->parameters, "after");
    const json_object *window = json_get(own, "window");
    AUTO_FREE char *services = services_describe(own);
    screen_field(
        screen, side == DIFF_BEFORE ? "Before" : "After", LABEL_COLUMNS, STYLE_PLAIN,
        "%s%s%s, %s (%s, %s)", json_get_text(asked, "title", json_get_text(own, "session", "")),
        services ? ", " : "", services ?: "",
        human_span(json_get_int(window, "since_usec", 0), json_get_int(window, "until_usec", 0))
            .text,
        human_duration(json_get_int(own, "recorded_ns", 0)).text,
        human_counted(json_get_int(json_get(own, "quality"), "samples", 0), "sample").text);
}

static void print_whole(struct screen *screen, const struct comparison *comparison,
                        const char *basis) {
    const json_object *whole = json_get(comparison->reply, "whole");
    bool is_chosen = basis == comparison->basis,
         has_changed = json_get_bool(whole, "changed", false);
    screen_field(screen, streq(basis, "rate") ? "Rate" : "Total", LABEL_COLUMNS,
                 is_chosen && has_changed ? style_of(comparison, whole) : STYLE_PLAIN,
                 "%s: %s to %s of %s%s", change_text(whole, basis).text,
                 amount_text(comparison, "", value_of(whole, DIFF_BEFORE, basis), basis).text,
                 amount_text(comparison, "", value_of(whole, DIFF_AFTER, basis), basis).text,
                 json_get_text(comparison->reply, "event", ""),
                 is_chosen && !has_changed ? ", within noise" : "");
}

static bool has_window(const struct comparison *comparison) {
    const json_object *after = json_get(comparison->parameters, "after");
    return json_get(after, "since_usec") || json_get(after, "until_usec") ||
           json_get(after, "last_ns");
}

static void print_basis(struct screen *screen, const struct comparison *comparison) {
    bool is_rate = streq(comparison->basis, "rate");
    const char *advice = "";
    if (streq(json_get_text(comparison->parameters, "basis", "auto"), "auto")) {
        if (!is_rate)
            advice = ", as for two runs of one job; for a service, use --basis rate";
        else if (comparison->lengths_differ && !has_window(comparison))
            advice = "; if these are two runs of one job, use --basis total";
    }
    screen_field(screen, "Basis", LABEL_COLUMNS, STYLE_PLAIN, "%s%s",
                 is_rate ? "the rate for each second recorded" : "the total", advice);
}

static void add_figures(struct grid *grid, const struct comparison *comparison,
                        const json_object *row) {
    const char *basis = comparison->basis;
    double growth = growth_of(row, basis);
    enum style style = style_of(comparison, row), plain = style == STYLE_DIM ? style : STYLE_PLAIN;
    grid_add(grid, style, change_text(row, basis).text);
    grid_add(grid, style,
             amount_text(comparison, growth < 0 ? "-" : "+", fabs(growth), basis).text);
    for (enum diff_side side = 0; side < DIFF_SIDES; side++)
        grid_add(grid, plain, amount_text(comparison, "", value_of(row, side, basis), basis).text);
    if (comparison->lengths_differ)
        grid_add(grid, plain, change_text(row, comparison->other_basis).text);
}

static void print_rows(struct screen *screen, const struct comparison *comparison, size_t first,
                       size_t end, struct grid_run *run) {
    const json_object *rows = json_get(comparison->reply, "rows");
    AUTO(grid_free) struct grid grid = {};
    static const char *const titles[] = {"Change", "By", "Before", "After"};
    for (size_t i = 0; i < ARRAY_LEN(titles); i++)
        grid_number_column(&grid, titles[i]);
    if (comparison->lengths_differ)
        grid_number_column(&grid, streq(comparison->other_basis, "rate") ? "Rate" : "Total");
    struct sort_keys keys =
        profile_add_key_columns(&grid, rows, json_get(comparison->parameters, "sort"));
    for (size_t i = first; i < end; i++) {
        add_figures(&grid, comparison, json_at(rows, i));
        profile_add_keys(&grid, screen, &keys, json_at(rows, i));
    }
    if (first < end)
        grid_print_more(&grid, screen, run);
}

static void print_table(struct screen *screen, const struct comparison *comparison) {
    size_t shown = json_length(json_get(comparison->reply, "rows"));
    int64_t all = json_get_int(comparison->reply, "row_count", 0);
    int64_t changed = json_get_int(comparison->reply, "changed_count", 0);
    size_t first_unchanged = MIN((size_t)changed, shown);
    AUTO(vec_free) struct grid_run run = {};
    if (all == 0)
        screen_line(screen, STYLE_WARNING, "Neither side has any samples to compare.");
    else if (changed == 0)
        screen_line(screen, STYLE_GOOD, "No row changed by more than noise could explain.");
    print_rows(screen, comparison, 0, first_unchanged, &run);
    if (first_unchanged < shown) {
        screen_newline(screen);
        screen_line(screen, STYLE_DIM, "Within noise:");
    }
    print_rows(screen, comparison, first_unchanged, shown, &run);
    profile_print_callers_note(screen, json_get(comparison->reply, "rows"));
    if (all > (int64_t)shown)
        screen_line(screen, STYLE_DIM, "%s, %s changed; --limit 0 shows all",
                    human_counted(all - (int64_t)shown, "more row").text,
                    human_count(changed - (int64_t)first_unchanged).text);
}

static void print_quality(struct screen *screen, const json_object *reply) {
    const char *label = "Quality";
    for (enum diff_side side = 0; side < DIFF_SIDES; side++) {
        AUTO(problems_free)
        struct problems problems =
            problems_find(json_get(json_get(reply, diff_side_names[side]), "quality"));
        vec_foreach(line, &problems.lines)
            screen_field(screen, TAKE(label, ""), LABEL_COLUMNS, STYLE_WARNING, "%s: %s",
                         diff_side_names[side], *line);
    }
    if (*label)
        screen_field(screen, label, LABEL_COLUMNS, STYLE_GOOD,
                     "complete: nothing lost, truncated or unnamed on either side");
}

void changes_print(struct screen *screen, const json_object *reply, const json_object *parameters) {
    struct comparison comparison = comparison_of(reply, parameters);
    for (enum diff_side side = 0; side < DIFF_SIDES; side++)
        print_side(screen, &comparison, side);
    print_whole(screen, &comparison, comparison.basis);
    print_whole(screen, &comparison, comparison.other_basis);
    print_basis(screen, &comparison);
    screen_newline(screen);
    print_table(screen, &comparison);
    screen_newline(screen);
    print_quality(screen, reply);
}

void changes_print_regression(struct screen *screen, const json_object *reply,
                              const json_object *parameters) {
    struct comparison comparison = comparison_of(reply, parameters);
    json_object *row = json_get(reply, "regression"), *whole = json_get(reply, "whole");
    const char *culprit =
        json_object_equal(row, whole) ? "the whole" : json_get_text(row, "sym", "the first row");
    screen_print(screen, STYLE_HOT, "perfctl: ");
    screen_line(
        screen, STYLE_PLAIN, "%s grew by %s, which is over %g%% of the earlier whole, %s", culprit,
        amount_text(&comparison, "", growth_of(row, comparison.basis), comparison.basis).text,
        json_object_get_double(json_get(parameters, "fail_above_percent")),
        amount_text(&comparison, "", value_of(whole, DIFF_BEFORE, comparison.basis),
                    comparison.basis)
            .text);
}
