#include "elf/ranges.h"

#include "base/radix_sort.h"

#define GUIDE_MAX_HALVES UINT64_C(4)

static uint64_t address_of(const void *range) {
    return ((const struct range *)range)->address;
}

static void radix_sort(range_list *list) {
    vec_radix_sort(list, address_of);
}

/* The kernel's list, among others, is in order but for its end. */
void ranges_sort(range_list *list) {
    size_t sorted = 1;
    while (sorted < list->len && list->items[sorted].address >= list->items[sorted - 1].address)
        sorted++;
    if (sorted >= list->len)
        return;
    if (sorted < list->len / 2) {
        radix_sort(list);
        return;
    }
    size_t left = list->len - sorted;
    AUTO(vec_free)
    range_list rest = {xmemdup(list->items + sorted, left * sizeof(struct range)), left, left};
    radix_sort(&rest);
    while (left) {
        struct range *place = &list->items[sorted + left - 1];
        *place = sorted && list->items[sorted - 1].address > rest.items[left - 1].address
                     ? list->items[--sorted]
                     : rest.items[--left];
    }
}

size_t ranges_after(const struct range *ranges, size_t count, uint64_t address) {
    /* Without a branch to mispredict, and with both of the next candidates on their way. */
    size_t low = 0;
    while (count > 1) {
        size_t half = count / 2;
        count -= half;
        __builtin_prefetch(&ranges[low + count / 2]);
        __builtin_prefetch(&ranges[low + half + count / 2]);
        low += ranges[low + half].address <= address ? half : 0;
    }
    return low + (count && ranges[low].address <= address);
}

const struct range *ranges_find(const struct range *ranges, size_t count, uint64_t address) {
    size_t after = ranges_after(ranges, count, address);
    if (after == 0 || address - ranges[after - 1].address >= ranges[after - 1].size_bytes)
        return NULL;
    return &ranges[after - 1];
}

struct range_guide ranges_guide(const range_list *list) {
    if (list->len < 2)
        return (struct range_guide){};
    /* The kernel's modules lie so far above it that all of it would fall into a few steps. So the
     * guide reaches only a few times as far as the middle range. */
    struct range_guide guide = {list->items[0].address};
    uint64_t width = vec_last(list)->address - guide.base;
    uint64_t half_width = list->items[list->len / 2].address - guide.base;
    if (half_width < width / (2 * GUIDE_MAX_HALVES))
        width = half_width * GUIDE_MAX_HALVES;
    while (width >> guide.shift >= list->len)
        guide.shift++;
    vec_resize(&guide.before, (width >> guide.shift) + 2);
    vec_foreach(range, list) {
        uint64_t step = (range->address - guide.base) >> guide.shift;
        if (step < guide.before.len - 1)
            guide.before.items[step + 1]++;
    }
    for (size_t i = 1; i < guide.before.len; i++)
        guide.before.items[i] += guide.before.items[i - 1];
    return guide;
}

const struct range *ranges_find_guided(const struct range_guide *guide, const struct range *ranges,
                                       size_t count, uint64_t address) {
    uint64_t step = (address - guide->base) >> guide->shift;
    if (guide->before.len == 0 || address < guide->base || step >= guide->before.len - 1)
        return ranges_find(ranges, count, address);
    size_t first = MAX(guide->before.items[step], 1) - 1;
    return ranges_find(ranges + first, guide->before.items[step + 1] - first, address);
}

/* Appends the part of `range` that lies between `from` and `to`, if there is one. */
static void push_part(range_list *out, const struct range *range, uint64_t from, uint64_t to) {
    from = MAX(from, range->address);
    to = MIN(to, range_end(range));
    if (from >= to)
        return;
    struct range *part = vec_push(out, *range);
    part->lead_bytes += (uint32_t)(from - range->address);
    part->address = from;
    part->size_bytes = (uint32_t)(to - from);
}

void ranges_flatten(range_list *list) {
    bool disjoint = true;
    for (size_t i = 1; i < list->len; i++)
        disjoint &= list->items[i].address >= range_end(&list->items[i - 1]);
    if (disjoint)
        return;

    range_list out = {};
    AUTO(vec_free) VEC(size_t) unfinished = {};
    vec_reserve(&out, list->len);
    for (size_t i = 0; i < list->len; i++) {
        uint64_t done = list->items[i].address;
        uint64_t next = i + 1 < list->len ? list->items[i + 1].address : UINT64_MAX;
        vec_push(&unfinished, i);
        for (; unfinished.len; unfinished.len--) {
            const struct range *inner = &list->items[*vec_last(&unfinished)];
            push_part(&out, inner, done, next);
            if (range_end(inner) > next)
                break;
            done = MAX(done, range_end(inner));
        }
    }
    vec_free(list);
    *list = out;
}

void ranges_underlay(range_list *list, const range_list *below) {
    if (below->len == 0)
        return;
    range_list out = {};
    vec_reserve(&out, MAX(list->len, below->len));
    uint64_t done = 0;
    for (size_t i = 0, j = 0; i <= list->len; i++) {
        uint64_t next = i < list->len ? list->items[i].address : UINT64_MAX;
        for (; j < below->len; j++) {
            push_part(&out, &below->items[j], done, next);
            if (range_end(&below->items[j]) > next)
                break;
        }
        if (i < list->len)
            done = range_end(vec_push(&out, list->items[i]));
    }
    vec_free(list);
    *list = out;
}
