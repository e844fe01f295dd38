#include "perfdata/index.h"

struct tour {
    struct data_index *index;
    const struct data_walk *walk;
    struct data_chunk chunk;
    TABLE(struct { struct data_counter_key key; }) counters_met;
    VEC(uint64_t) cookies; /* of its samples */
    data_cookies delivered;
};

void data_index_free(struct data_index *index) {
    vec_foreach(chunk, &index->chunks)
        vec_free(&chunk->counters);
    vec_free(&index->chunks);
    vec_free(&index->sidebands);
    strings_free(&index->text);
    table_free(&index->counters);
    table_free(&index->awaited);
    *index = (struct data_index){};
}

/* What perf writes in the kernel's stead has the time 0. */
static inline void note_time(struct data_chunk *chunk, int64_t time_ns) {
    if (likely(time_ns)) {
        chunk->first_ns = MIN(chunk->first_ns, time_ns);
        chunk->last_ns = MAX(chunk->last_ns, time_ns);
    }
}

static void note_readings(struct tour *tour, const struct data_event *event, const void *record) {
    struct sample sample;
    if (!sample_parse(&event->layout, record, &sample))
        return;
    struct readings readings = readings_open(event->layout.read_format, sample.readings);
    for (struct reading reading; readings_next(&readings, &reading);) {
        struct data_counter_key key = data_counter_key(event, &sample, reading.id);
        struct data_counter *counter = table_put(&tour->index->counters, &key, NULL);
        bool added;
        table_put(&tour->counters_met, &key, &added);
        if (added)
            vec_push(&tour->chunk.counters, *counter);
        counter->value = reading.value;
    }
}

static void note_cookie(struct tour *tour, const struct data_event *event, const void *record) {
    struct sample sample;
    if (sample_parse(&event->layout, record, &sample) && sample_cookie(&sample))
        vec_push(&tour->cookies, sample_cookie(&sample));
}

/* Each of these returns false for a record that cannot be understood. */

static inline bool note_sample(struct tour *tour, const struct data_header *header,
                               const uint8_t *record, struct perf_event_header head) {
    const struct data_event *event = data_event_of(header, record, head);
    if (unlikely(!event || event->time_offset + 8 > head.size))
        return false;
    tour->chunk.samples++;
    if (event->time_offset)
        note_time(&tour->chunk, (int64_t)(load_u64(record + event->time_offset, 0) & INT64_MAX));
    if (unlikely(event->layout.sample_type & PERF_SAMPLE_READ))
        note_readings(tour, event, record);
    if (unlikely(event->defers_chains))
        note_cookie(tour, event, record);
    return true;
}

static bool note_deferred_chain(struct tour *tour, const uint8_t *record) {
    struct deferred_chain chain;
    if (!deferred_chain_parse(record, &chain))
        return false;
    table_put(&tour->delivered, &chain.cookie, NULL);
    tour->chunk.has_deferred_chains = true;
    return true;
}

static bool note_change(struct tour *tour, const uint8_t *record, struct perf_event_header head) {
    const struct data_walk *walk = tour->walk;
    const struct data_event *event =
        data_event_of(walk->header, record, head) ?: walk->header->events.items;
    struct sideband_record sideband;
    if (!event || !sideband_parse(&event->layout, record, &sideband) ||
        sideband.kind == SIDEBAND_UNKNOWN)
        return false;
    note_time(&tour->chunk, sideband.time_ns);
    if (head.type == RECORD_CALLCHAIN_DEFERRED)
        return note_deferred_chain(tour, record);
    if (sideband.kind == SIDEBAND_OTHER || sideband.kind == SIDEBAND_SWITCH ||
        (sideband.kind == SIDEBAND_MAP && !sideband.map.executable))
        return true;
    uint32_t text = strings_intern(&tour->index->text, sideband.text);
    sideband.text = strings_text(&tour->index->text, text);
    sideband.time_ns = data_order(walk->header, sideband.time_ns,
                                  walk->position + (uint64_t)(record - walk->bytes));
    vec_push(&tour->index->sidebands, sideband);
    return true;
}

static bool note_own(struct tour *tour, const uint8_t *record, struct perf_event_header head) {
    struct data_index *index = tour->index;
    /* In a round perf empties every ring once. So whatever happened before the latest record of
     * one round has been written by the end of the next. */
    if (head.type == DATA_RECORD_FINISHED_ROUND) {
        index->settled_ns = index->round_ns;
        index->round_ns = MAX(index->last_ns, tour->chunk.last_ns);
    }
    if (head.type > DATA_RECORD_LAST || head.type == DATA_RECORD_COMPRESSED ||
        head.type == DATA_RECORD_COMPRESSED2)
        return false;
    return !tour->walk->absorbs || data_header_absorb(tour->walk->header, record);
}

static void add_chunk(struct data_index *index, struct data_chunk chunk) {
    if (chunk.last_ns) {
        index->first_ns = index->last_ns ? MIN(index->first_ns, chunk.first_ns) : chunk.first_ns;
        index->last_ns = MAX(index->last_ns, chunk.last_ns);
    } else {
        chunk.first_ns = 0;
    }
    vec_push(&index->chunks, chunk);
}

unsigned data_index_walk(struct data_index *index, struct data_walk *walk, uint64_t stop) {
    struct tour tour = {index,
                        walk,
                        {walk->part, walk->bytes + walk->at, .position = walk->position + walk->at,
                         .first_ns = INT64_MAX}};
    const struct data_header *header = walk->header;
    const uint8_t *at = walk->bytes + walk->at, *end = walk->bytes + walk->end;
    uint64_t payload_bytes = 0;
    unsigned flaw = 0;
    for (const uint8_t *last = walk->bytes + stop; at < last && !payload_bytes;) {
        struct perf_event_header head = {.size = UINT16_MAX};
        if (likely((size_t)(end - at) >= sizeof(head)))
            head = record_header(at);
        if (unlikely(head.size < sizeof(head) || head.size > end - at)) {
            flaw = head.size < sizeof(head) ? DATA_DAMAGED : DATA_CUT_SHORT;
            break;
        }
        data_prefetch(at, head.size);
        bool understood;
        if (likely(head.type == PERF_RECORD_SAMPLE)) {
            understood = note_sample(&tour, header, at, head);
        } else if (head.type < DATA_RECORD_FIRST) {
            understood = note_change(&tour, at, head);
        } else {
            understood = note_own(&tour, at, head);
            payload_bytes = data_payload_bytes(at);
        }
        if (unlikely(!understood) && walk->guessed) {
            flaw = DATA_DAMAGED;
            break;
        }
        index->unknown_records += !understood;
        at += head.size;
    }
    tour.chunk.size_bytes = (size_t)(at - tour.chunk.bytes);
    add_chunk(index, tour.chunk);
    vec_foreach(cookie, &tour.cookies) {
        if (!table_find(&tour.delivered, cookie))
            table_put(&index->awaited, cookie, NULL);
    }
    table_free(&tour.counters_met);
    vec_free(&tour.cookies);
    table_free(&tour.delivered);

    walk->at = (uint64_t)(at - walk->bytes);
    if (payload_bytes > walk->end - walk->at)
        return DATA_CUT_SHORT;
    walk->at += payload_bytes;
    return flaw;
}
