#include "capture/merge.h"

static bool is_before(const struct merge_head *a, const struct merge_head *b) {
    return a->time_ns != b->time_ns ? a->time_ns < b->time_ns : a->rank < b->rank;
}

static void sift_down(struct merge *merge, size_t at) {
    struct merge_head *heap = merge->heap.items, moving = heap[at];
    for (size_t child; (child = 2 * at + 1) < merge->heap.len; at = child) {
        child += child + 1 < merge->heap.len && is_before(&heap[child + 1], &heap[child]);
        if (!is_before(&heap[child], &moving))
            break;
        heap[at] = heap[child];
    }
    heap[at] = moving;
}

void merge_run(struct merge *merge) {
    for (size_t i = merge->heap.len / 2; i-- > 0;)
        sift_down(merge, i);
    while (merge->heap.len) {
        struct merge_head *first = merge->heap.items;
        if (first->cursor->take(first->cursor, merge->horizon_ns))
            first->time_ns = first->cursor->time_ns;
        else
            *first = merge->heap.items[--merge->heap.len];
        sift_down(merge, 0);
    }
    merge->last_horizon_ns = merge->horizon_ns;
}
