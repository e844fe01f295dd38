/* What a perf.data file says about itself: its events, the machine, and the builds of its files.
 * The file form has all this in sections; the pipe form sends it as records among the others. */
#pragma once

#include "base/error.h"
#include "base/intern.h"
#include "kernel/record.h"

#define DATA_MAX_EVENTS 65535
#define DATA_FILE_HEADER_BYTES 104
#define DATA_PIPE_HEADER_BYTES 16
#define DATA_BUILD_ID_BYTES 20

/* The records that perf adds to the kernel's. Those that have no name here are stepped over. */
enum data_record {
    DATA_RECORD_ATTR = 64,
    DATA_RECORD_EVENT_TYPE = 65,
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
    DATA_FEATURE_TRACING_DATA = 1,
    DATA_FEATURE_BUILD_ID = 2,
    DATA_FEATURE_HOSTNAME = 3,
    DATA_FEATURE_RELEASE = 4,
    DATA_FEATURE_ARCH = 6,
    DATA_FEATURE_EVENT_DESC = 12,
    DATA_FEATURE_PMU_MAPPINGS = 16,
    DATA_FEATURE_GROUP_DESC = 17,
    DATA_FEATURE_AUXTRACE = 18,
    DATA_FEATURE_DIRECTORY = 24,
    DATA_FEATURE_COMPRESSED = 27,
    DATA_FEATURE_CPU_PMU_CAPS = 28,
    DATA_FEATURE_CLOCK_DATA = 29,
    DATA_FEATURE_PMU_CAPS = 31,
};

#define DATA_NO_ROW UINT32_MAX

/* The tracepoints' formats come first in the tracing data. Only so much of it is looked at. */
#define DATA_TRACING_MAX_BYTES (32 * MIB)

/* Where an event's samples have their callers in user space. */
enum data_stacks {
    DATA_STACKS_NONE, /* nor any in the kernel */
    DATA_STACKS_KERNEL_ONLY,
    DATA_STACKS_CHAIN, /* in the call chain, or in a deferred one */
    DATA_STACKS_COPY,
    DATA_STACKS_LBR,
};

struct data_event {
    struct record_layout layout;
    uint32_t row; /* its place among the events that are shown; DATA_NO_ROW for the dummy */
    uint32_t pmu; /* the type of the PMU that counted it */
    unsigned max_chain;
    enum data_stacks stacks;
    uint8_t time_offset; /* within a sample; 0 if there is no time */
    bool is_clock, inherited;
    bool defers_chains, lacks_kernel_chains;
    const char *name; /* from a record that names this event; NULL if there was none */
    struct perf_event_attr attr;
};

/* What the features say of the event at one position. A stream may send them before the events. */
struct data_description {
    const char *name;      /* may be NULL */
    uint32_t after_leader; /* how many places it comes after its group's leader */
};

struct data_pmu {
    uint32_t key; /* its type */
    const char *name;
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
    VEC(struct data_description) descriptions;
    TABLE(struct data_pmu) pmus;
    TABLE(struct {
        const char *key; /* a PMU's name, in `text` */
        unsigned entries;
    }) lbr_depths;
    TABLE(struct {
        uint64_t key;
        const char *name;
    }) tracepoints;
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

/* The position of the leader of an event's group; its own if it is in none. */
static inline size_t data_event_leader(const struct data_header *header, size_t index) {
    return index -
           (index < header->descriptions.len ? header->descriptions.items[index].after_leader : 0);
}

/* How many entries the LBR of the event's PMU holds; 0 if the recording does not say. */
unsigned data_event_lbr_depth(const struct data_header *header, const struct data_event *event);

/* The rest is in data_event_name.c. */

/* Whether a PMU of that name is that of one type of core. */
bool data_is_core_pmu(const char *name);

/* Each takes the names of tracepoints: from the kernel's formats, or from perf's list before 3.12.
 */
void data_read_tracing(struct data_header *header, struct cursor *cursor);
void data_read_event_types(struct data_header *header, struct cursor *cursor);

/* The name of each event, once the whole header has been seen. The caller frees the array. */
const char **data_event_names(struct data_header *header);
