#include "query/histogram.h"

void histogram_build(struct histogram *histogram, const struct profile *profile,
                     const struct sort_keys *keys, bool children) {
    *histogram = (struct histogram){};
    struct grouping *grouping = &histogram->grouping;
    grouping_init(grouping, profile, keys);

    vec_foreach(cell, &profile->cells) {
        uint32_t stamp = (uint32_t)(cell - profile->cells.items) + 1;
        struct row_key key = {cell->key.event, grouping_of_cell(grouping, cell)};
        for (uint32_t id = cell->key.stack; id != PATH_ROOT;) {
            const struct path *path = profile_path(profile, id);
            if (path->parent == PATH_ROOT && profile_site(profile, path->site)->flags & SITE_MARKER)
                break;
            key.site_group = grouping->of_site[path->site];
            struct row *row = table_put(&histogram->rows, &key, NULL);
            if (id == cell->key.stack) {
                row->samples += cell->samples;
                row->self += cell->period;
            }
            if (row->last_cell != stamp)
                row->children += cell->period;
            row->last_cell = stamp;
            id = children && grouping->has_site_keys ? path->parent : PATH_ROOT;
        }
    }
}

void histogram_free(struct histogram *histogram) {
    grouping_free(&histogram->grouping);
    table_free(&histogram->rows);
}

static int compare_by_self(const void *a, const void *b, void *context) {
    const struct row *left = *(const struct row *const *)a, *right = *(const struct row *const *)b;
    if (left->self != right->self)
        return COMPARE(right->self, left->self);
    return grouping_compare(context, left->key.task_group, left->key.site_group,
                            right->key.task_group, right->key.site_group);
}

static int compare_by_children(const void *a, const void *b, void *context) {
    const struct row *left = *(const struct row *const *)a, *right = *(const struct row *const *)b;
    return COMPARE(right->children, left->children) ?: compare_by_self(a, b, context);
}

struct ranked_rows histogram_rank(const struct histogram *histogram, uint32_t event,
                                  bool by_children) {
    struct ranked_rows ranked = {};
    vec_foreach(row, &histogram->rows) {
        if (row->key.event == event && (by_children || row->samples))
            vec_push(&ranked.all, row);
    }
    vec_sort(&ranked.all, by_children ? compare_by_children : compare_by_self,
             (void *)&histogram->grouping);
    return ranked;
}
