#include "query/engine/frame_filter.h"

#include "symbolize/symbolize.h"

struct frame_filter frame_filter_make(const struct query *query, const struct profile *profile) {
    struct frame_filter filter = {query, profile};
    vec_foreach(site, &profile->sites) {
        const char *dso = profile_text(profile, site->key.dso), *slash = strrchr(dso, '/');
        uint32_t sym = site->key.sym;
        uint8_t match = site_is_truncation(&site->key) ? MATCH_TRUNCATED : 0;
        if (pattern_filter_passes(&query->dsos, dso) ||
            (slash && pattern_filter_passes(&query->dsos, slash + 1)))
            match |= MATCH_DSO | (title_passes(profile, sym, &query->syms) ? MATCH_SYM : 0);
        if (title_passes(profile, sym, &query->under))
            match |= MATCH_UNDER;
        vec_push(&filter.of_site, match);
    }
    return filter;
}

void frame_filter_free(struct frame_filter *filter) {
    vec_free(&filter->of_site);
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
        const struct site *site = profile_site(profile, paths[id].site);
        if (looks_at_callers || site->flags & SITE_MARKER)
            samples[paths[id].parent] += samples[id];
        if (!samples[id] || site->flags & SITE_MARKER ||
            (kind == FILTER_SYMS && !(filter->of_site.items[paths[id].site] & MATCH_DSO)))
            continue;
        misses_add_text(misses, kind,
                        profile_text(profile, kind == FILTER_DSOS ? site->dso : site->sym),
                        samples[id]);
        misses->has_unnamed_code |= kind != FILTER_DSOS && site->flags & SITE_UNNAMED;
    }
}
