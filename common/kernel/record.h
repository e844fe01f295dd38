/* The kernel's perf records, as perf_event_open(2) lays them out, whether they come from a ring or
 * a file. Parsing copies nothing: results point into the record, which may have any alignment. */
#pragma once

#include <linux/perf_event.h>

#include "base/cursor.h"

#define RECORD_NO_CPU UINT32_MAX
#define RECORD_NO_TASK (-1)

/* Newer than the oldest kernel headers that we build with. */
#define RECORD_CALLCHAIN_DEFERRED 22
#define CONTEXT_USER_DEFERRED ((uint64_t)-640)

/* The part of an event's attributes that decides what its records hold. */
struct record_layout {
    uint64_t sample_type, read_format, branch_sample_type;
    uint64_t user_register_mask, interrupt_register_mask;
    uint64_t fixed_period; /* for samples that carry none */
    bool sample_id_all;
};

struct record_layout record_layout_of(const struct perf_event_attr *attr);

static inline struct perf_event_header record_header(const void *record) {
    struct perf_event_header header;
    memcpy(&header, record, sizeof(header));
    return header;
}

/* Whose record it is, and from when. A field that the layout lacks is 0 or RECORD_NO_*. */
struct record_origin {
    int64_t time_ns;
    uint64_t id;
    int32_t pid, tid;
    uint32_t cpu;
};

struct sample {
    struct record_origin origin;
    uint16_t mode; /* PERF_RECORD_MISC_KERNEL, _USER and so on */
    uint64_t ip, period, cgroup;
    struct cursor readings; /* for readings_open() */
    const void *chain;      /* 64-bit words */
    uint64_t chain_length;
    const void *branches; /* each is a struct perf_branch_entry, the latest first */
    uint64_t branch_count;
    uint64_t register_abi; /* PERF_SAMPLE_REGS_ABI_NONE if there are no user registers */
    const void *registers;
    const void *stack;    /* NULL unless the event copies stacks */
    uint64_t stack_bytes; /* those that the kernel really copied */
    uint32_t below_bytes; /* how many of those lie below the stack pointer */
};

/* A sample's origin lies within this many bytes of its start. */
#define SAMPLE_HEAD_BYTES 72

/* Reads no further than the fixed fields at the head of a sample. False if it is too short. */
bool sample_parse_origin(const struct record_layout *layout, const void *record,
                         struct record_origin *ret);

/* False if the record is shorter than its fields claim; the origin may still be good. */
bool sample_parse(const struct record_layout *layout, const void *record, struct sample *ret);

/* The kernel may put off a sample's user call chain until the thread returns to user space. The
 * sample's chain then ends in a marker and a cookie, and a later record has the same cookie.
 * Returns the cookie, or 0 if there is none. */
static inline uint64_t sample_cookie(const struct sample *sample) {
    size_t length = sample->chain_length;
    return length >= 2 && load_u64(sample->chain, length - 2) == CONTEXT_USER_DEFERRED
               ? load_u64(sample->chain, length - 1)
               : 0;
}

struct deferred_chain {
    uint64_t cookie, length;
    const void *addresses; /* 64-bit words, the leaf first */
};

/* Reads a RECORD_CALLCHAIN_DEFERRED. False if it is malformed. */
bool deferred_chain_parse(const void *record, struct deferred_chain *ret);

/* The counter values of PERF_SAMPLE_READ or read(2): one, or one for each member of a group. */
struct readings {
    struct cursor cursor;
    uint64_t format, left;
    uint64_t enabled_ns, running_ns;
};

struct reading {
    uint64_t value, id, lost;
};

struct readings readings_open(uint64_t read_format, struct cursor cursor);
bool readings_next(struct readings *readings, struct reading *ret);

enum sideband_kind {
    SIDEBAND_OTHER,   /* a record that we know, and have no use for */
    SIDEBAND_UNKNOWN, /* a type from a later kernel */
    SIDEBAND_FORK,
    SIDEBAND_EXIT,
    SIDEBAND_RENAME,
    SIDEBAND_EXEC,
    SIDEBAND_MAP,
    SIDEBAND_KERNEL_SYMBOL,
    SIDEBAND_CGROUP,
    SIDEBAND_SWITCH,
    SIDEBAND_USER,         /* from netlink: the kernel has no such record */
    SIDEBAND_LOST,         /* the ring was full */
    SIDEBAND_LOST_SAMPLES, /* the hardware dropped them */
    SIDEBAND_THROTTLE,
};

/* Any record but a sample. The daemon makes the same from /proc, so both travel one road. */
struct sideband_record {
    enum sideband_kind kind;
    int32_t pid, tid;
    uint32_t cpu;
    int64_t time_ns;
    const char *text; /* the task's name, the mapped path, the symbol or the cgroup; never NULL */
    union {
        struct {
            int32_t parent_pid, parent_tid;
            bool described; /* not a birth: the task was there, and its mappings follow */
        } fork;
        struct sideband_map {
            uint64_t start, length, offset, inode;
            uint32_t major, minor;
            uint16_t mode;
            bool executable;
            uint8_t build_id_bytes;
            uint8_t build_id[20];
            bool shared, writable;
        } map;
        struct {
            uint64_t start, length;
            bool removed;
        } symbol;
        struct {
            bool out;       /* the record's task is leaving the CPU, and the other is coming in */
            bool preempted; /* and could have gone on */
            int32_t other_pid, other_tid;
        } switched;
        struct {
            uint32_t uid, effective_uid;
        } user;
        int32_t exit_status; /* as from wait(2), in netlink's notice only */
        uint64_t cgroup_id;
        uint64_t lost;
    };
};

/* False if the record is malformed. */
bool sideband_parse(const struct record_layout *layout, const void *record,
                    struct sideband_record *ret);
