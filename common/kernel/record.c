#include "kernel/record.h"

#include <sys/mman.h>

/* Newer than the oldest kernel headers that we build with. */
#define BRANCH_COUNTERS (UINT64_C(1) << 19)

/* How perf marks its count of the samples that its own --filter left out. */
#define MISC_FILTERED (1U << 15)

#define ORIGIN_FIELDS                                                                              \
    (PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID |                 \
     PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER)

static const struct record_origin no_origin = {
    .pid = RECORD_NO_TASK, .tid = RECORD_NO_TASK, .cpu = RECORD_NO_CPU};

struct record_layout record_layout_of(const struct perf_event_attr *attr) {
    return (struct record_layout){
        .sample_type = attr->sample_type,
        .read_format = attr->read_format,
        .branch_sample_type = attr->branch_sample_type,
        .user_register_mask = attr->sample_regs_user,
        .interrupt_register_mask = attr->sample_regs_intr,
        .fixed_period = attr->freq || !attr->sample_period ? 1 : attr->sample_period,
        .sample_id_all = attr->sample_id_all,
    };
}

static inline uint64_t bits_set(uint64_t mask) {
    return (uint64_t)__builtin_popcountll(mask);
}

static inline uint64_t optional_u64(struct cursor *cursor, uint64_t present) {
    return present ? cursor_u64(cursor) : 0;
}

static inline struct cursor body_of(const void *record) {
    struct cursor cursor = cursor_over(record, record_header(record).size);
    cursor_take(&cursor, sizeof(struct perf_event_header));
    return cursor;
}

/* A sample's head and another record's trailer agree on these fields, but for the address. */
static inline void read_origin(struct cursor *cursor, uint64_t type, struct record_origin *origin) {
    if (type & PERF_SAMPLE_TID) {
        origin->pid = (int32_t)cursor_u32(cursor);
        origin->tid = (int32_t)cursor_u32(cursor);
    }
    origin->time_ns = (int64_t)(optional_u64(cursor, type & PERF_SAMPLE_TIME) & INT64_MAX);
    optional_u64(cursor, type & PERF_SAMPLE_ADDR);
    if (type & PERF_SAMPLE_ID)
        origin->id = cursor_u64(cursor);
    optional_u64(cursor, type & PERF_SAMPLE_STREAM_ID);
    if (type & PERF_SAMPLE_CPU)
        origin->cpu = (uint32_t)cursor_u64(cursor);
}

static inline uint64_t read_head(struct cursor *cursor, uint64_t type,
                                 struct record_origin *origin) {
    *origin = no_origin;
    origin->id = optional_u64(cursor, type & PERF_SAMPLE_IDENTIFIER);
    uint64_t ip = optional_u64(cursor, type & PERF_SAMPLE_IP);
    read_origin(cursor, type, origin);
    return ip;
}

bool sample_parse_origin(const struct record_layout *layout, const void *record,
                         struct record_origin *ret) {
    struct cursor cursor = body_of(record);
    read_head(&cursor, layout->sample_type, ret);
    return !cursor.failed;
}

static struct cursor split_readings(struct cursor *cursor, uint64_t format) {
    struct cursor whole = *cursor;
    uint64_t count = format & PERF_FORMAT_GROUP ? cursor_u64(cursor) : 1;
    cursor_take_array(
        cursor,
        bits_set(format & (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING)), 8);
    cursor_take_array(cursor, count,
                      8 * (1 + bits_set(format & (PERF_FORMAT_ID | PERF_FORMAT_LOST))));
    return cursor_split(&whole, whole.left - cursor->left);
}

static void read_branches(struct cursor *cursor, uint64_t type, struct sample *sample) {
    sample->branch_count = cursor_u64(cursor);
    optional_u64(cursor, type & PERF_SAMPLE_BRANCH_HW_INDEX);
    sample->branches =
        cursor_take_array(cursor, sample->branch_count, sizeof(struct perf_branch_entry));
    cursor_take_array(cursor, sample->branch_count, type & BRANCH_COUNTERS ? 8 : 0);
}

static uint64_t read_cgroup(struct cursor *cursor, const struct record_layout *layout) {
    uint64_t type = layout->sample_type;
    optional_u64(cursor, type & PERF_SAMPLE_WEIGHT_TYPE);
    optional_u64(cursor, type & PERF_SAMPLE_DATA_SRC);
    optional_u64(cursor, type & PERF_SAMPLE_TRANSACTION);
    if (optional_u64(cursor, type & PERF_SAMPLE_REGS_INTR))
        cursor_take_array(cursor, bits_set(layout->interrupt_register_mask), 8);
    optional_u64(cursor, type & PERF_SAMPLE_PHYS_ADDR);
    return cursor_u64(cursor);
}

bool sample_parse(const struct record_layout *layout, const void *record, struct sample *ret) {
    uint64_t type = layout->sample_type;
    struct cursor cursor = body_of(record);

    ret->mode = record_header(record).misc & PERF_RECORD_MISC_CPUMODE_MASK;
    ret->below_bytes = 0;
    ret->ip = read_head(&cursor, type, &ret->origin);
    ret->period = type & PERF_SAMPLE_PERIOD ? cursor_u64(&cursor) : layout->fixed_period;
    ret->readings =
        type & PERF_SAMPLE_READ ? split_readings(&cursor, layout->read_format) : (struct cursor){};
    ret->chain_length = optional_u64(&cursor, type & PERF_SAMPLE_CALLCHAIN);
    ret->chain = cursor_take_array(&cursor, ret->chain_length, 8);
    if (type & PERF_SAMPLE_RAW)
        cursor_take(&cursor, cursor_u32(&cursor));
    ret->branch_count = 0;
    if (type & PERF_SAMPLE_BRANCH_STACK)
        read_branches(&cursor, layout->branch_sample_type, ret);

    ret->register_abi = optional_u64(&cursor, type & PERF_SAMPLE_REGS_USER);
    ret->registers = ret->register_abi
                         ? cursor_take_array(&cursor, bits_set(layout->user_register_mask), 8)
                         : NULL;
    uint64_t reserved_bytes = optional_u64(&cursor, type & PERF_SAMPLE_STACK_USER);
    const void *stack = cursor_take(&cursor, reserved_bytes);
    ret->stack = type & PERF_SAMPLE_STACK_USER ? stack : NULL;
    ret->stack_bytes = optional_u64(&cursor, reserved_bytes);
    ret->cgroup = type & PERF_SAMPLE_CGROUP ? read_cgroup(&cursor, layout) : 0;
    return !cursor.failed && ret->stack_bytes <= reserved_bytes;
}

bool deferred_chain_parse(const void *record, struct deferred_chain *ret) {
    struct cursor cursor = body_of(record);
    ret->cookie = cursor_u64(&cursor);
    ret->length = cursor_u64(&cursor);
    ret->addresses = cursor_take_array(&cursor, ret->length, 8);
    return !cursor.failed;
}

struct readings readings_open(uint64_t read_format, struct cursor cursor) {
    struct readings readings = {.cursor = cursor, .format = read_format, .left = 1};
    if (read_format & PERF_FORMAT_GROUP) {
        readings.left = cursor_u64(&readings.cursor);
        readings.enabled_ns =
            optional_u64(&readings.cursor, read_format & PERF_FORMAT_TOTAL_TIME_ENABLED);
        readings.running_ns =
            optional_u64(&readings.cursor, read_format & PERF_FORMAT_TOTAL_TIME_RUNNING);
    }
    return readings;
}

bool readings_next(struct readings *readings, struct reading *ret) {
    struct cursor *cursor = &readings->cursor;
    uint64_t format = readings->format;
    if (readings->left == 0)
        return false;
    readings->left--;
    ret->value = cursor_u64(cursor);
    if (!(format & PERF_FORMAT_GROUP)) {
        readings->enabled_ns = optional_u64(cursor, format & PERF_FORMAT_TOTAL_TIME_ENABLED);
        readings->running_ns = optional_u64(cursor, format & PERF_FORMAT_TOTAL_TIME_RUNNING);
    }
    ret->id = optional_u64(cursor, format & PERF_FORMAT_ID);
    ret->lost = optional_u64(cursor, format & PERF_FORMAT_LOST);
    return !cursor->failed;
}

static void read_task(struct cursor *body, struct sideband_record *sideband) {
    sideband->pid = (int32_t)cursor_u32(body);
    sideband->tid = (int32_t)cursor_u32(body);
}

static void read_fork_or_exit(struct cursor *body, uint16_t misc,
                              struct sideband_record *sideband) {
    sideband->pid = (int32_t)cursor_u32(body);
    sideband->fork.parent_pid = (int32_t)cursor_u32(body);
    sideband->tid = (int32_t)cursor_u32(body);
    sideband->fork.parent_tid = (int32_t)cursor_u32(body);
    sideband->fork.described = misc & PERF_RECORD_MISC_FORK_EXEC;
}

static void read_map(struct cursor *body, struct perf_event_header header,
                     struct sideband_record *sideband) {
    struct sideband_map *map = &sideband->map;
    read_task(body, sideband);
    map->start = cursor_u64(body);
    map->length = cursor_u64(body);
    map->offset = cursor_u64(body);
    map->mode = header.misc & PERF_RECORD_MISC_CPUMODE_MASK;
    map->executable = !(header.misc & PERF_RECORD_MISC_MMAP_DATA);
    if (header.type == PERF_RECORD_MMAP2) {
        if (header.misc & PERF_RECORD_MISC_MMAP_BUILD_ID) {
            uint8_t size_bytes = (uint8_t)cursor_u32(body);
            map->build_id_bytes = MIN(size_bytes, (uint8_t)sizeof(map->build_id));
            cursor_read(body, map->build_id, sizeof(map->build_id));
        } else {
            map->major = cursor_u32(body);
            map->minor = cursor_u32(body);
            map->inode = cursor_u64(body);
            cursor_u64(body); /* the inode's generation */
        }
        uint32_t protection = cursor_u32(body);
        map->executable |= (protection & PROT_EXEC) != 0;
        map->writable = (protection & PROT_WRITE) != 0;
        map->shared = (cursor_u32(body) & MAP_SHARED) != 0;
    }
    sideband->text = cursor_string(body);
}

static enum sideband_kind read_change(struct cursor *body, struct perf_event_header header,
                                      struct sideband_record *sideband) {
    switch (header.type) {
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
        read_fork_or_exit(body, header.misc, sideband);
        return header.type == PERF_RECORD_FORK ? SIDEBAND_FORK : SIDEBAND_EXIT;
    case PERF_RECORD_COMM:
        read_task(body, sideband);
        sideband->text = cursor_string(body);
        return header.misc & PERF_RECORD_MISC_COMM_EXEC ? SIDEBAND_EXEC : SIDEBAND_RENAME;
    case PERF_RECORD_MMAP:
    case PERF_RECORD_MMAP2:
        read_map(body, header, sideband);
        return SIDEBAND_MAP;
    case PERF_RECORD_KSYMBOL:
        sideband->symbol.start = cursor_u64(body);
        sideband->symbol.length = cursor_u32(body);
        cursor_u16(body); /* its type */
        sideband->symbol.removed = cursor_u16(body) & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER;
        sideband->text = cursor_string(body);
        return SIDEBAND_KERNEL_SYMBOL;
    case PERF_RECORD_CGROUP:
        sideband->cgroup_id = cursor_u64(body);
        sideband->text = cursor_string(body);
        return SIDEBAND_CGROUP;
    case PERF_RECORD_SWITCH_CPU_WIDE:
        sideband->switched.out = header.misc & PERF_RECORD_MISC_SWITCH_OUT;
        sideband->switched.preempted = header.misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT;
        sideband->switched.other_pid = (int32_t)cursor_u32(body);
        sideband->switched.other_tid = (int32_t)cursor_u32(body);
        return SIDEBAND_SWITCH;
    case PERF_RECORD_LOST:
        cursor_u64(body); /* the event's id */
        sideband->lost = cursor_u64(body);
        return SIDEBAND_LOST;
    case PERF_RECORD_LOST_SAMPLES:
        sideband->lost = cursor_u64(body);
        return header.misc & MISC_FILTERED ? SIDEBAND_OTHER : SIDEBAND_LOST_SAMPLES;
    case PERF_RECORD_THROTTLE:
        return SIDEBAND_THROTTLE;
    default:
        return header.type >= 1 && header.type <= RECORD_CALLCHAIN_DEFERRED ? SIDEBAND_OTHER
                                                                            : SIDEBAND_UNKNOWN;
    }
}

bool sideband_parse(const struct record_layout *layout, const void *record,
                    struct sideband_record *ret) {
    struct cursor rest = body_of(record);
    uint64_t type = layout->sample_id_all ? layout->sample_type & ORIGIN_FIELDS : 0;
    struct cursor body = cursor_split(&rest, rest.left - 8 * bits_set(type));
    struct record_origin origin = no_origin;
    read_origin(&rest, type, &origin);

    *ret = (struct sideband_record){
        .pid = origin.pid,
        .tid = origin.tid,
        .cpu = origin.cpu,
        .time_ns = origin.time_ns,
        .text = "",
    };
    ret->kind = read_change(&body, record_header(record), ret);
    return !body.failed || ret->kind == SIDEBAND_UNKNOWN;
}
