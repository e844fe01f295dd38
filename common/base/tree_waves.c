#include "base/tree_waves.h"

static void sort_window(struct tree_waves *waves) {
    size_t first = waves->next, count = MIN(waves->end - first, WAVES_WINDOW);
    uint16_t depths[WAVES_WINDOW], starts[WAVES_WINDOW + 1];
    memset(starts, 0, (count + 1) * sizeof(*starts));
    for (size_t i = 0; i < count; i++) {
        size_t parent = waves->parents[(first + i) * waves->stride_bytes / sizeof(uint32_t)];
        depths[i] = parent - first < i ? depths[parent - first] + 1 : 0;
        starts[depths[i] + 1]++;
    }
    for (size_t i = 1; i < count; i++)
        starts[i] += starts[i - 1];
    for (size_t i = 0; i < count; i++) {
        size_t place = starts[depths[i]]++;
        waves->order[place] = (uint32_t)(first + i);
        waves->waves[place] = depths[i];
    }
    waves->next += count;
    waves->count = count;
    waves->done = 0;
}

size_t tree_waves_next(struct tree_waves *waves, const uint32_t **ret_ids) {
    if (waves->done == waves->count && waves->next < waves->end)
        sort_window(waves);
    size_t first = waves->done, end = MIN(first + WAVES_MAX_BATCH, waves->count);
    while (waves->done < end && waves->waves[waves->done] == waves->waves[first])
        waves->done++;
    *ret_ids = waves->order + first;
    return waves->done - first;
}
