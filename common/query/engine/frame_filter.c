#include "query/engine/frame_filter.h"

#include "query/engine/namesakes.h"
#include "symbolize/symbolize.h"

static bool name_passes(const struct profile *profile, const struct code_location *location,
                        const struct pattern_filter *filter) {
    if (title_passes(profile, location->sym, filter))
        return true;
    AUTO_FREE char *title = location->first_line ? namesake_title(profile, location) : NULL;
    return title && pattern_filter_passes(filter, title);
}

struct frame_filter frame_filter_make(const struct query *query, const struct profile *profile) {
    struct frame_filter filter = {query, profile};
    vec_foreach(location, &profile->locations) {
        const char *dso = profile_text(profile, location->key.dso), *slash = strrchr(dso, '/');
        uint8_t match = location_is_truncation(&location->key) ? MATCH_TRUNCATED : 0;
        if (pattern_filter_passes(&query->dsos, dso) ||
            (slash && pattern_filter_passes(&query->dsos, slash + 1)))
            match |=
                MATCH_DSO | (name_passes(profile, &location->key, &query->syms) ? MATCH_SYM : 0);
        if (name_passes(profile, &location->key, &query->under))
            match |= MATCH_UNDER;
        vec_push(&filter.of_location, match);
    }
    return filter;
}

void frame_filter_free(struct frame_filter *filter) {
    vec_free(&filter->of_location);
}

void frame_filter_weigh(const struct frame_filter *filter, struct stack_match stack,
                        const struct cell *cell, struct left_out *of_event) {
    bool leaf_fails = !filter->query->filter_callers && !(stack.leaf & MATCH_SYM);
    struct amount amount = {cell->samples, cell->period};
    if (leaf_fails && stack.anywhere & MATCH_SYM && stack.anywhere & MATCH_UNDER)
        amount_add(&of_event->in_callees, amount);
    if (!leaf_fails && stack.anywhere & MATCH_TRUNCATED)
        amount_add(&of_event->undecided, amount);
}

void frame_filter_add_misses(const struct frame_filter *filter, enum filter_kind kind,
                             const struct path *paths, uint64_t *samples, size_t count,
                             struct misses *misses) {
    const struct profile *profile = filter->profile;
    bool looks_at_callers = kind == FILTER_UNDER || filter->query->filter_callers;
    for (size_t id = count - 1; id > PATH_ROOT; id--) {
        const struct code_location *location = profile_location(profile, paths[id].location);
        if (looks_at_callers || location->flags & LOCATION_MARKER)
            samples[paths[id].parent] += samples[id];
        if (!samples[id] || location->flags & LOCATION_MARKER ||
            (kind == FILTER_SYMS && !(filter->of_location.items[paths[id].location] & MATCH_DSO)))
            continue;
        misses_add_text(misses, kind,
                        profile_text(profile, kind == FILTER_DSOS ? location->dso : location->sym),
                        samples[id]);
        misses->has_unnamed_code |= kind != FILTER_DSOS && location->flags & LOCATION_UNNAMED;
    }
}
