#include "query/sources/perf_deferred.h"

/* NULL beyond the limit, at which the query fails. */
static const uint8_t *copy_record(struct perf_deferred *deferred, const uint8_t *record) {
    size_t size_bytes = record_header(record).size;
    *deferred->total_bytes += size_bytes + sizeof(struct parked_sample);
    if (*deferred->total_bytes > PERF_PARKED_MAX_BYTES)
        return NULL;
    /* A mapped file may change meanwhile, and the copy must not claim more than it holds. */
    uint8_t *copy =
        arena_alloc(&deferred->copies, MAX(size_bytes, sizeof(struct perf_event_header)));
    memcpy(copy, record, size_bytes);
    memcpy(copy + offsetof(struct perf_event_header, size), &(uint16_t){(uint16_t)size_bytes}, 2);
    return copy;
}

void perf_deferred_enter(struct perf_deferred *deferred, const struct data_chunk *chunk,
                         const data_cookies *awaited) {
    if (deferred->present.len)
        table_clear(&deferred->present);
    for (size_t at = 0; chunk->has_deferred_chains && at < chunk->size_bytes;) {
        const uint8_t *record = chunk->bytes + at;
        struct perf_event_header head = record_header(record);
        if (head.size < sizeof(head))
            break;
        at += head.size;
        struct deferred_chain chain;
        if (head.type != RECORD_CALLCHAIN_DEFERRED || !deferred_chain_parse(record, &chain))
            continue;
        table_put(&deferred->present, &chain.cookie, NULL)->record = record;
        if (table_find(awaited, &chain.cookie))
            table_put(&deferred->kept, &chain.cookie, NULL)->record = copy_record(deferred, record);
    }
}

bool perf_deferred_find(const struct perf_deferred *deferred, uint64_t cookie,
                        struct deferred_chain *ret) {
    __auto_type chain = table_find(&deferred->present, &cookie);
    return chain && deferred_chain_parse(chain->record, ret);
}

void perf_deferred_park(struct perf_deferred *deferred, struct parked_sample sample) {
    sample.record = copy_record(deferred, sample.record);
    if (sample.record)
        vec_push(&deferred->parked, sample);
}

void perf_deferred_adopt(struct perf_deferred *deferred, const struct perf_deferred *other) {
    vec_foreach(chain, &other->kept)
        table_put(&deferred->present, &chain->key, NULL)->record = chain->record;
}

void perf_deferred_free(struct perf_deferred *deferred) {
    table_free(&deferred->present);
    table_free(&deferred->kept);
    vec_free(&deferred->parked);
    arena_free(&deferred->copies);
}
