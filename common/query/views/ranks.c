#include "query/views/ranks.h"

static int compare_texts(const struct profile *profile, uint32_t left, uint32_t right) {
    return left == right ? 0 : strcmp(profile_text(profile, left), profile_text(profile, right));
}

static int compare_source_lines(const struct profile *profile, uint32_t one, uint32_t other) {
    const struct source_line *left = profile_source_line(profile, one),
                             *right = profile_source_line(profile, other);
    if (!left || !right)
        return COMPARE(!left, !right);
    return COMPARE(left->line, right->line) ?: compare_texts(profile, left->file, right->file);
}

static int compare_locations(const void *a, const void *b, void *profile) {
    const struct code_location *left = profile_location(profile, *(const uint32_t *)a);
    const struct code_location *right = profile_location(profile, *(const uint32_t *)b);
    struct place here = profile_place(profile, left), there = profile_place(profile, right);
    int order =
        compare_texts(profile, left->dso, right->dso) ?: COMPARE(!left->place, !right->place);
    if (order == 0 && left->place)
        order = compare_texts(profile, here.build_id, there.build_id)
                    ?: COMPARE(here.offset, there.offset) ?: compare_source_lines(profile, here.source_line, there.source_line);
    return order ?: compare_texts(profile, left->sym, right->sym) ?: COMPARE(left->first_line, right->first_line) ?: COMPARE(left->language, right->language);
}

uint32_t *rank_locations(const struct profile *profile) {
    AUTO(vec_free) VEC(uint32_t) order = {};
    for (uint32_t id = 0; id < profile->locations.len; id++)
        vec_push(&order, id);
    vec_sort(&order, compare_locations, (void *)profile);
    uint32_t *ranks = xnew(uint32_t, order.len), rank = 0;
    vec_foreach(id, &order) {
        rank += id > order.items && compare_locations(id - 1, id, (void *)profile) != 0;
        ranks[*id] = rank;
    }
    return ranks;
}

/* A path's rank is its parent's, plus one, plus the sizes of the trees of its earlier siblings. */
uint32_t *rank_paths(const struct profile *profile, const uint32_t *location_ranks) {
    uint32_t count = (uint32_t)profile->paths.len, *ranks = xnew(uint32_t, count);
    AUTO_FREE uint32_t *sizes = xnew(uint32_t, count), *next = xnew(uint32_t, count);
    AUTO_FREE uint32_t *first_of_rank = xnew(uint32_t, profile->locations.len);
    for (uint32_t id = count; id-- > PATH_ROOT + 1;) {
        const struct path *path = profile_path(profile, id);
        sizes[path->parent] += ++sizes[id];
        next[id] = TAKE(first_of_rank[location_ranks[path->location]], id);
    }
    AUTO_FREE uint32_t *taken = xnew(uint32_t, count);
    for (uint32_t rank = 0; rank < profile->locations.len; rank++) {
        for (uint32_t id = first_of_rank[rank]; id; id = next[id]) {
            uint32_t parent = profile_path(profile, id)->parent;
            ranks[id] = taken[parent] + 1;
            taken[parent] += sizes[id];
        }
    }
    for (uint32_t id = PATH_ROOT + 1; id < count; id++)
        ranks[id] += ranks[profile_path(profile, id)->parent];
    return ranks;
}
