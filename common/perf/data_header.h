/* What a perf.data file says about itself: its events, the machine, and the builds of its files.
 * The file form has all this in sections; the pipe form sends it as records among the others. */
#pragma once

#include "base/error.h"
#include "base/intern.h"
#include "perf/record.h"

#define DATA_MAX_EVENTS 65535
#define DATA_FILE_HEADER_BYTES 104
#define DATA_PIPE_HEADER_BYTES 16
#define DATA_BUILD_ID_BYTES 20

/* The records that perf adds to the kernel's. Those that have no name here are stepped over. */
enum data_record {
    DATA_RECORD_ATTR = 64,
    DATA_RECORD_TRACING_DATA = 66,
    DATA_RECORD_BUILD_ID = 67,
    DATA_RECORD_FINISHED_ROUND = 68,
    DATA_RECORD_AUXTRACE = 71,
    DATA_RECORD_EVENT_UPDATE = 78,
    DATA_RECORD_FEATURE = 80,
    DATA_RECORD_COMPRESSED = 81,
    DATA_RECORD_COMPRESSED2 = 83,
    DATA_RECORD_FIRST = DATA_RECORD_ATTR,
    DATA_RECORD_LAST = 84,
};

enum data_feature {
    DATA_FEATURE_BUILD_ID = 2,
    DATA_FEATURE_HOSTNAME = 3,
    DATA_FEATURE_RELEASE = 4,
    DATA_FEATURE_ARCH = 6,
    DATA_FEATURE_EVENT_DESC = 12,
    DATA_FEATURE_GROUP_DESC = 17,
    DATA_FEATURE_AUXTRACE = 18,
    DATA_FEATURE_DIRECTORY = 24,
    DATA_FEATURE_COMPRESSED = 27,
    DATA_FEATURE_CLOCK_DATA = 29,
};

#define DATA_NO_ROW UINT32_MAX

struct data_event {
    struct record_layout layout;
    const char *name;
    uint32_t row;    /* its place among the events that are shown; DATA_NO_ROW for the dummy */
    uint32_t leader; /* of its group; its own index if it is in none */
    unsigned max_chain;
    uint8_t time_offset; /* within a sample; 0 if there is no time */
    bool is_clock, inherited;
};

struct data_build {
    uint32_t key; /* the path's id in `paths` */
    uint8_t id[DATA_BUILD_ID_BYTES];
    bool disputed; /* the path is listed with several ids */
};

/* All zeroes is empty. */
struct data_header {
    VEC(struct data_event) events;
    TABLE(struct {
        uint64_t key;
        uint32_t event;
    })
    ids;
    uint32_t rows;
    /* Where a record names its event: bytes from a sample's start, and from another's end. */
    uint8_t sample_id_offset, trailer_id_offset;
    bool samples_untimed, changes_untimed, has_readings, samples_kernel;

    struct strings text, paths;
    TABLE(struct data_build) builds;
    const char *hostname, *release, *arch; /* NULL if the recording does not say */
    bool has_wall_clock;
    int64_t wall_offset_ns; /* to add to a record's time */

    /* The file form only. */
    uint64_t features; /* the first 64, as bits */
    uint64_t data_offset, data_bytes;
    bool unfinished; /* perf did not get to write the data's size, or anything after the data */
    bool features_lost;
};

static inline bool data_header_has(const struct data_header *header, enum data_feature feature) {
    return header->features >> feature & 1;
}

/* Reads the sections of the file form. `name` is for messages. */
int data_header_read(struct data_header *header, int fd, uint64_t file_bytes, const char *name,
                     struct error *err);

/* Takes in one of perf's own records, if it is part of a header. False if it is malformed. */
bool data_header_absorb(struct data_header *header, const void *record);

void data_header_free(struct data_header *header);

/* DATA_BUILD_ID_BYTES bytes, padded with zeroes; NULL if no one id is listed for `path`. */
const uint8_t *data_header_build_id(const struct data_header *header, const char *path);

/* NULL if no event has that id. */
static inline const struct data_event *data_event_by_id(const struct data_header *header,
                                                        uint64_t id) {
    if (header->events.len == 1)
        return header->events.items;
    __auto_type entry = table_find(&header->ids, &id);
    /* What perf writes in the kernel's stead has the id 0, and the first event's layout. */
    return entry ? &header->events.items[entry->event] : id ? NULL : header->events.items;
}

/* The event that one of the kernel's records belongs to, or NULL. */
static inline const struct data_event *data_event_of(const struct data_header *header,
                                                     const uint8_t *record,
                                                     struct perf_event_header head) {
    bool is_sample = head.type == PERF_RECORD_SAMPLE;
    size_t offset = is_sample ? header->sample_id_offset : header->trailer_id_offset;
    if (header->events.len <= 1 || offset == 0)
        return header->events.items;
    if (offset + 8 > head.size)
        return NULL;
    return data_event_by_id(header,
                            load_u64(record + (is_sample ? offset : head.size - offset), 0));
}

/* How many bytes follow a record without being counted in its size. */
uint64_t data_payload_bytes(const void *record);

/* data_event_name.c. Appends the name that perf gives an event whose own name was not recorded. */
struct buffer;
void data_event_name(const struct perf_event_attr *attr, struct buffer *out);
