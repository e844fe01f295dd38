#include "query/annotate/choice.h"

#include "base/suggest.h"
#include "query/engine/namesakes.h"
#include "symbolize/symbolize.h"

#define MIN_PART_BYTES 3

/* The best first. */
enum fit {
    FIT_EXACT,
    FIT_PATTERN,
    FIT_SHORTENED,
    FIT_NONE,
};

/* "total" for "Cart::total", "Cart.total" or "Cart#total", and for "total.isra.0". */
static bool is_shortened(const char *typed, const char *name) {
    size_t length = strlen(typed);
    for (const char *at = name; (at = strstr(at, typed)); at++) {
        const char *rest = at + length;
        bool has_suffix = at == name && rest[0] == '.' && !after_prefix(rest, ".cold") &&
                          strchr("0123456789", rest[strlen(rest) - 1]);
        if (has_suffix || (at > name && strchr(":.#\\/", at[-1]) && (!*rest || *rest == '<')))
            return true;
    }
    return false;
}

static enum fit fit_of_name(const char *typed, const char *name) {
    struct pattern_filter pattern = {{&typed, 1}};
    return streq(typed, name)                      ? FIT_EXACT
           : pattern_filter_passes(&pattern, name) ? FIT_PATTERN
           : is_shortened(typed, name)             ? FIT_SHORTENED
                                                   : FIT_NONE;
}

static enum fit fit_of(const struct profile *profile, const struct sampled_function *function,
                       const char *typed) {
    enum fit best = FIT_NONE;
    for (const char *name = profile_text(profile, function->key.sym); name;
         name = title_next_name(profile, function->key.sym, name)) {
        enum fit fit = fit_of_name(typed, name);
        best = MIN(best, fit);
    }
    const struct code_location *location = profile_location(profile, function->location);
    AUTO_FREE char *title = location->first_line ? namesake_title(profile, location) : NULL;
    return title && streq(title, typed) ? FIT_EXACT : best;
}

/* With callers, the filter on files lets every frame of a matching stack through. */
static bool is_allowed(const struct profile *profile, const struct query *query,
                       const struct function_wish *wish, const struct sampled_function *function) {
    const char *dso = profile_text(profile, function->key.dso);
    return function->shares.children + function->shares.samples > 0 &&
           (pattern_filter_passes(&query->dsos, dso) ||
            pattern_filter_passes(&query->dsos, basename(dso))) &&
           (!wish->dso || streq(wish->dso, dso)) &&
           (!wish->build ||
            after_prefix(profile_text(profile, function->key.build), wish->build)) &&
           (wish->start < 0 || (uint64_t)wish->start == function->key.start);
}

static int compare_functions(const void *a, const void *b, void *context) {
    const struct sampled_functions *functions = context;
    const struct sampled_function *left = &functions->all.items[*(const uint32_t *)a],
                                  *right = &functions->all.items[*(const uint32_t *)b];
    return COMPARE(right->shares.children, left->shares.children)
               ?: profile_compare_locations(functions->profile, left->location, right->location)
               ?: strcmp(sampled_functions_text(functions, left->key.build),
                         sampled_functions_text(functions, right->key.build))
               ?: COMPARE(left->key.start, right->key.start);
}

void function_choice_sort(const struct sampled_functions *functions,
                          struct function_choice *choice) {
    vec_sort(&choice->ids, compare_functions, (void *)functions);
}

void function_choice_match(const struct sampled_functions *functions, const struct query *query,
                           const struct function_wish *wish, struct function_choice *ret) {
    enum fit best = FIT_SHORTENED;
    ret->ids.len = 0;
    vec_foreach(function, &functions->all) {
        enum fit fit = fit_of(functions->profile, function, wish->name);
        if (fit > best || !is_allowed(functions->profile, query, wish, function))
            continue;
        if (TAKE(best, fit) != fit)
            ret->ids.len = 0;
        vec_push(&ret->ids, (uint32_t)(function - functions->all.items));
    }
    function_choice_sort(functions, ret);
}

static bool is_near(const char *typed, const char *name) {
    struct suggestion suggestion = {typed};
    suggestion_offer(&suggestion, name);
    return suggestion.best || (strlen(typed) >= MIN_PART_BYTES && strcasestr(name, typed));
}

bool function_choice_suggest(const struct sampled_functions *functions, const char *name,
                             struct function_choice *ret) {
    bool any_near = false;
    ret->ids.len = 0;
    vec_foreach(function, &functions->all) {
        if (function->shares.children + function->shares.samples == 0)
            continue;
        bool near = is_near(name, sampled_functions_text(functions, function->key.sym));
        if (near && !TAKE(any_near, true))
            ret->ids.len = 0;
        if (near == any_near)
            vec_push(&ret->ids, (uint32_t)(function - functions->all.items));
    }
    function_choice_sort(functions, ret);
    return any_near;
}
