/* Sums blocked time by waker, for each of a view's rows. A waker goes by the title and the place in
 * its code that account for the most of that time. The profile has WAKER_DETAIL_NEEDS. */
#pragma once

#include "query/views/wait_sites.h"

#define WAKER_DETAIL_NEEDS (NEED_WAKER | NEED_WAKER_IDS | NEED_WAKER_TITLE | NEED_WAKER_STACKS)

struct waker_sum {
    struct waker_sum_key {
        uint32_t row, padding;
        struct label_waker waker;
        struct site_name site;
    } key;
    uint64_t time_ns;
};

/* All zeroes is empty. */
struct waker_sums {
    TABLE(struct waker_sum) all;
};

void waker_sums_add(struct waker_sums *sums, struct wait_sites *sites, uint32_t row,
                    const struct cell *cell);

/* Leaves one sum for each row and waker: by row, and then the largest first. */
void waker_sums_finish(struct waker_sums *sums, const struct wait_sites *sites);

/* After that: the row's first sum, and their number. */
const struct waker_sum *waker_sums_of(const struct waker_sums *sums, uint32_t row,
                                      size_t *ret_count);
