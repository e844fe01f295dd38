/* A first look at a recording's records. It cuts them into chunks whose samples can be read in any
 * order, and gathers the other records, which must be applied in order of time. */
#pragma once

#include "perfdata/file.h"

/* A counter's reading. With inherited events each thread has its own; otherwise `tid` is 0. */
struct data_counter {
    struct data_counter_key {
        uint64_t id;
        int64_t tid;
    } key;
    uint64_t value;
};

typedef TABLE(struct data_counter) data_counters;

typedef TABLE(struct { uint64_t key; }) data_cookies;

/* Whole records, with nothing between them. */
struct data_chunk {
    struct data_part *part; /* NULL if the bytes were decoded */
    const uint8_t *bytes;
    size_t size_bytes;
    uint64_t position; /* in the recording; it stands in for time where records have none */
    uint64_t samples;
    bool has_deferred_chains;
    int64_t first_ns, last_ns;         /* of its records that have a time; else both 0 */
    VEC(struct data_counter) counters; /* those that its samples read, as they stood before it */
};

/* All zeroes is empty. */
struct data_index {
    VEC(struct data_chunk) chunks;
    VEC(struct sideband_record) sidebands; /* in the order of the file */
    struct strings text;                   /* of the changes */
    data_cookies awaited; /* of the samples whose deferred call chain is not in their own chunk */
    int64_t first_ns, last_ns;
    int64_t settled_ns; /* no record that is still to come is earlier than this */
    uint64_t unknown_records;
    unsigned flaws;

    int64_t round_ns; /* `last_ns` at the end of the previous round */
    data_counters counters;
};

void data_index_free(struct data_index *index);

/* The time that orders a record among the others. */
static inline int64_t data_order(const struct data_header *header, int64_t time_ns,
                                 uint64_t position) {
    return header->changes_untimed ? (int64_t)position : time_ns;
}

static inline struct data_counter_key data_counter_key(const struct data_event *event,
                                                       const struct sample *sample, uint64_t id) {
    return (struct data_counter_key){id, event->inherited ? sample->origin.tid : 0};
}

/* Asks for the memory of records to come, on the guess that they are as long as this one. */
static inline void data_prefetch(const uint8_t *record, size_t size_bytes) {
    __builtin_prefetch(record + (size_bytes > 512 ? 4 * size_bytes : 2048));
}

/* A place in a run of records. */
struct data_walk {
    struct data_header *header;
    bool absorbs; /* header records are taken into `header` */
    bool guessed; /* `at` may not be the start of a record, so anything unusual is damage */
    struct data_part *part;
    const uint8_t *bytes;
    uint64_t at, end, position; /* `position` is that of `bytes` */
};

/* Adds one chunk, of the records that start before `stop`; fewer, if one of them has a payload to
 * step over. Returns 0, or the flaw at which it stopped. */
unsigned data_index_walk(struct data_index *index, struct data_walk *walk, uint64_t stop);

/* data_regions.c. Indexes a recording that is not streamed, on `workers` threads. */
struct data_indexing {
    unsigned workers;
    void *context;
    int (*advance)(void *context, uint64_t done_bytes, struct error *err);
};

int data_index_build(struct data_index *index, struct data *data, const struct data_indexing *how,
                     struct error *err);
