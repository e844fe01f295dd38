#include "query/views/wakers.h"

void waker_sums_add(struct waker_sums *sums, struct wait_sites *sites, uint32_t row,
                    const struct cell *cell) {
    struct waker_sum_key key = {row,
                                .waker = profile_label(sites->profile, cell->key.label)->waker};
    if (key.waker.kind == WAKER_THREAD)
        key.site = wait_sites_find(sites, cell->key.stack).name;
    table_put(&sums->all, &key, NULL)->time_ns += cell->period;
}

static int compare_texts(const struct wait_sites *sites, uint32_t left, uint32_t right) {
    return strcmp(profile_text(sites->profile, left), profile_text(sites->profile, right));
}

static int compare_wakers(const struct waker_sum *left, const struct waker_sum *right,
                          const struct wait_sites *sites) {
    return COMPARE(left->key.row, right->key.row)
               ?: compare_texts(sites, left->key.waker.name, right->key.waker.name)
               ?: COMPARE(left->key.waker.kind, right->key.waker.kind);
}

static int compare_within_wakers(const void *a, const void *b, void *sites) {
    const struct waker_sum *left = a, *right = b;
    return compare_wakers(left, right, sites) ?: COMPARE(right->time_ns, left->time_ns)
               ?: compare_texts(sites, left->key.waker.title, right->key.waker.title)
               ?: site_names_compare(sites, &left->key.site, &right->key.site);
}

static int compare_within_rows(const void *a, const void *b, void *sites) {
    const struct waker_sum *left = a, *right = b;
    return COMPARE(left->key.row, right->key.row) ?: COMPARE(right->time_ns, left->time_ns)
               ?: compare_wakers(left, right, sites);
}

void waker_sums_finish(struct waker_sums *sums, const struct wait_sites *sites) {
    vec_sort(&sums->all, compare_within_wakers, (void *)sites);
    struct waker_sum *all = sums->all.items;
    size_t kept = 0;
    for (size_t i = 0; i < sums->all.len; i++) {
        if (kept && compare_wakers(&all[kept - 1], &all[i], sites) == 0)
            all[kept - 1].time_ns += all[i].time_ns;
        else
            all[kept++] = all[i];
    }
    sums->all.len = kept;
    vec_sort(&sums->all, compare_within_rows, (void *)sites);
}

const struct waker_sum *waker_sums_of(const struct waker_sums *sums, uint32_t row,
                                      size_t *ret_count) {
    size_t low = 0, high = sums->all.len;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (sums->all.items[middle].key.row < row)
            low = middle + 1;
        else
            high = middle;
    }
    while (high < sums->all.len && sums->all.items[high].key.row == row)
        high++;
    *ret_count = high - low;
    return high > low ? &sums->all.items[low] : NULL;
}
