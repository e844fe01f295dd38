#include "query/views/histogram.h"

static void add_wall_time(struct histogram *histogram, const struct row *row,
                          const struct cell *cell, const struct wall_times *times) {
    uint32_t id = (uint32_t)(row - histogram->rows.items);
    vec_resize(&histogram->times, histogram->rows.len);
    wall_times_add(&histogram->times.items[id], times);
    if (sort_keys_needs(&histogram->grouping.keys) & NEED_WAKER &&
        (histogram->sites.profile->needs & WAKER_DETAIL_NEEDS) == WAKER_DETAIL_NEEDS)
        waker_sums_add(&histogram->wakers, &histogram->sites, id, cell);
}

/* `stamp` is the cell's own among cells, and not 0. A waker's frames count for no row. */
static void add_cell(struct histogram *histogram, const struct cell *cell, uint32_t task_group,
                     uint32_t stamp, bool with_callers) {
    const struct profile *profile = histogram->grouping.profile;
    struct row_key key = {cell->key.event, task_group};
    struct stack_state state = profile_state(profile, cell->key.stack);
    struct wall_times times = wall_times_of(&histogram->sites, state, cell->period);
    uint32_t leaf = state.code;
    for (uint32_t id = leaf; id != PATH_ROOT;) {
        const struct path *path = profile_path(profile, id);
        if (path->parent == PATH_ROOT &&
            profile_location(profile, path->location)->flags & LOCATION_MARKER)
            break;
        key.location_group = histogram->grouping.of_location[path->location];
        struct row *row = table_put(&histogram->rows, &key, NULL);
        if (id == leaf) {
            row->samples += cell->samples;
            row->self += cell->period;
        }
        if (row->last_cell != stamp) {
            row->children += cell->period;
            if (profile->needs & NEED_WALL)
                add_wall_time(histogram, row, cell, &times);
        }
        row->last_cell = stamp;
        id = with_callers ? path->parent : PATH_ROOT;
    }
}

void histogram_build(struct histogram *histogram, const struct profile *profile,
                     const struct sort_keys *keys, bool children) {
    *histogram = (struct histogram){.sites = wait_sites_make(profile)};
    struct grouping *grouping = &histogram->grouping;
    grouping_init(grouping, profile, keys);

    /* Without task keys, all threads' cells are summed first, and each stack is walked once. */
    AUTO(table_free) cell_table summed = {};
    struct cell_queue queue = {&summed};
    bool with_callers = children && grouping->has_location_keys;
    uint32_t stamp = 0;
    vec_foreach(cell, &profile->cells) {
        struct cell_key key = {grouping_of_cell(grouping, cell), cell->key.stack, cell->key.event};
        if (with_callers && !grouping->has_task_keys)
            cell_queue_add(&queue, key, cell->samples, cell->period);
        else
            add_cell(histogram, cell, key.label, ++stamp, with_callers);
    }
    cell_queue_flush(&queue);
    vec_foreach(cell, &summed)
        add_cell(histogram, cell, cell->key.label, ++stamp, with_callers);
    waker_sums_finish(&histogram->wakers, &histogram->sites);
}

void histogram_free(struct histogram *histogram) {
    grouping_free(&histogram->grouping);
    table_free(&histogram->rows);
    wait_sites_free(&histogram->sites);
    vec_free(&histogram->times);
    table_free(&histogram->wakers.all);
}

static int compare_by_self(const void *a, const void *b, void *context) {
    const struct row *left = *(const struct row *const *)a, *right = *(const struct row *const *)b;
    if (left->self != right->self)
        return COMPARE(right->self, left->self);
    return grouping_compare(context, left->key.task_group, left->key.location_group,
                            right->key.task_group, right->key.location_group);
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
