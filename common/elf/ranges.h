/* Runs of code addresses: the form that symbols, unwind entries and finished functions all take. */
#pragma once

#include "base/vec.h"

/* Also the stored form of a function. */
struct range {
    uint64_t address;
    uint32_t size_bytes;
    uint32_t lead_bytes; /* how far before `address` it began, if another range cut it */
    uint32_t name;       /* 0 for none */
    uint32_t tag;        /* each list says what it keeps here */
};

typedef VEC(struct range) range_list;

static inline uint64_t range_end(const struct range *range) {
    return range->address + range->size_bytes;
}

/* Stable, by address, and in linear time. */
void ranges_sort(range_list *list);

/* The index of the first sorted range that starts above `address`. */
size_t ranges_after(const struct range *ranges, size_t count, uint64_t address);

/* The one of the sorted, disjoint ranges that holds `address`, or NULL. */
const struct range *ranges_find(const struct range *ranges, size_t count, uint64_t address);

/* Takes a search most of its way in one step. All zeroes is one that knows nothing. */
struct range_guide {
    uint64_t base;
    unsigned shift;
    VEC(uint32_t) before; /* how many ranges start below each `1 << shift` bytes from `base` */
};

struct range_guide ranges_guide(const range_list *list);

/* As ranges_find(), for the list that the guide was made from. */
const struct range *ranges_find_guided(const struct range_guide *guide, const struct range *ranges,
                                       size_t count, uint64_t address);

/* Makes a sorted list disjoint: where ranges overlap, the one that starts later wins. */
void ranges_flatten(range_list *list);

/* Adds the parts of `below` that `list` leaves uncovered. Both are sorted and disjoint. */
void ranges_underlay(range_list *list, const range_list *below);
