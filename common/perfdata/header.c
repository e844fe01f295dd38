#include "perfdata/header.h"

#include "base/file.h"
#include "base/text.h"

#define SECTION_MAX_BYTES (256 * MIB)
#define USUAL_MAX_CHAIN 127 /* the default of kernel.perf_event_max_stack */
#define BUILD_ID_HAS_SIZE (1U << 15)
#define UPDATE_NAME 2

/* Newer than the oldest kernel headers that we build with. The flags follow `read_format`. */
#define ATTR_DEFER_CALLCHAIN (UINT64_C(1) << 38)

struct section {
    uint64_t offset, size_bytes;
};

static uint8_t bytes_of_fields(uint64_t sample_type, uint64_t fields) {
    return (uint8_t)(8 * __builtin_popcountll(sample_type & fields));
}

/* perf requires all events to agree on this, so the first one speaks for them. */
static void locate_ids(struct data_header *header, const struct record_layout *layout) {
    uint64_t type = layout->sample_type;
    if (type & PERF_SAMPLE_IDENTIFIER) {
        header->sample_id_offset = header->trailer_id_offset = 8;
    } else if (type & PERF_SAMPLE_ID) {
        header->sample_id_offset =
            8 + bytes_of_fields(type, PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
                                          PERF_SAMPLE_ADDR);
        header->trailer_id_offset =
            8 + bytes_of_fields(type, PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU);
    }
    if (!layout->sample_id_all)
        header->trailer_id_offset = 0;
}

static enum data_stacks stacks_of(const struct perf_event_attr *attr) {
    uint64_t type = attr->sample_type, branches = attr->branch_sample_type;
    if (type & PERF_SAMPLE_REGS_USER && type & PERF_SAMPLE_STACK_USER)
        return DATA_STACKS_COPY;
    if (type & PERF_SAMPLE_BRANCH_STACK && branches & PERF_SAMPLE_BRANCH_CALL_STACK &&
        (branches & PERF_SAMPLE_BRANCH_USER || !(branches & PERF_SAMPLE_BRANCH_KERNEL)))
        return DATA_STACKS_LBR;
    if (!(type & PERF_SAMPLE_CALLCHAIN))
        return DATA_STACKS_NONE;
    return attr->exclude_callchain_user ? DATA_STACKS_KERNEL_ONLY : DATA_STACKS_CHAIN;
}

/* A generic event may name its PMU in the upper half of its number. If not, it is the CPU's. */
static uint32_t pmu_of(const struct perf_event_attr *attr) {
    if (attr->type != PERF_TYPE_HARDWARE && attr->type != PERF_TYPE_HW_CACHE)
        return attr->type;
    return (uint32_t)(attr->config >> PERF_PMU_TYPE_SHIFT) ?: PERF_TYPE_RAW;
}

/* An attribute of any size: fields that it lacks are zero, and those that we lack are ignored. */
static bool add_event(struct data_header *header, struct cursor bytes, struct cursor ids) {
    if (bytes.left < PERF_ATTR_SIZE_VER0 || header->events.len == DATA_MAX_EVENTS)
        return false;
    struct perf_event_attr attr = {};
    cursor_read(&bytes, &attr, MIN(bytes.left, sizeof(attr)));
    uint64_t flags = load_u64(&attr, offsetof(struct perf_event_attr, read_format) / 8 + 1);

    bool software = attr.type == PERF_TYPE_SOFTWARE, timed = attr.sample_type & PERF_SAMPLE_TIME;
    bool dummy = software && attr.config == PERF_COUNT_SW_DUMMY;
    uint32_t index = (uint32_t)header->events.len;
    struct data_event event = {
        .layout = record_layout_of(&attr),
        .row = dummy ? DATA_NO_ROW : header->rows++,
        .pmu = pmu_of(&attr),
        .stacks = stacks_of(&attr),
        .max_chain = attr.sample_max_stack ?: USUAL_MAX_CHAIN,
        .is_clock = software && attr.config <= PERF_COUNT_SW_TASK_CLOCK,
        .inherited = attr.inherit,
        .defers_chains = flags & ATTR_DEFER_CALLCHAIN,
        .lacks_kernel_chains =
            attr.exclude_callchain_kernel || !(attr.sample_type & PERF_SAMPLE_CALLCHAIN),
        .attr = attr,
    };
    if (timed)
        event.time_offset =
            8 + bytes_of_fields(attr.sample_type,
                                PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID);
    if (index == 0)
        locate_ids(header, &event.layout);
    vec_push(&header->events, event);
    header->samples_untimed |= !timed && !dummy;
    header->changes_untimed |= !timed || !attr.sample_id_all;
    header->has_readings |= (attr.sample_type & PERF_SAMPLE_READ) != 0;
    header->samples_kernel |= !attr.exclude_kernel && !dummy;
    while (ids.left >= 8) {
        uint64_t id = cursor_u64(&ids);
        table_put(&header->ids, &id, NULL)->event = index;
    }
    return true;
}

/* A length, and then that many bytes which hold the text and its padding. NULL if it is empty. */
static const char *read_text(struct data_header *header, struct cursor *cursor) {
    struct cursor field = cursor_split(cursor, cursor_u32(cursor));
    const char *text = cursor_string(&field);
    return text[0] ? strings_keep(&header->text, text) : NULL;
}

static void read_build_ids(struct data_header *header, struct cursor *cursor) {
    while (cursor->left) {
        struct perf_event_header head;
        cursor_read(cursor, &head, sizeof(head));
        struct cursor body = cursor_split(cursor, head.size - sizeof(head));
        uint8_t id[DATA_BUILD_ID_BYTES];
        cursor_u32(&body); /* the machine */
        cursor_read(&body, id, sizeof(id));
        size_t size_bytes = (uint8_t)cursor_u32(&body);
        if (head.misc & BUILD_ID_HAS_SIZE && size_bytes < sizeof(id))
            memset(id + size_bytes, 0, sizeof(id) - size_bytes);
        const char *path = cursor_string(&body);
        if (body.failed || (head.misc & PERF_RECORD_MISC_CPUMODE_MASK) > PERF_RECORD_MISC_USER)
            continue;

        /* perf lists the kernel under the path of its vmlinux, if it found one. */
        if ((head.misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL &&
            strstr(path, "vmlinux") && !strstr(path, ".ko"))
            path = "[kernel.kallsyms]";
        bool added;
        uint32_t key = strings_intern(&header->paths, path);
        struct data_build *build = table_put(&header->builds, &key, &added);
        build->disputed |= !added && memcmp(build->id, id, sizeof(id)) != 0;
        memcpy(build->id, id, sizeof(id));
    }
}

static void read_hostname(struct data_header *header, struct cursor *cursor) {
    header->hostname = read_text(header, cursor);
}

static void read_release(struct data_header *header, struct cursor *cursor) {
    header->release = read_text(header, cursor);
}

static void read_arch(struct data_header *header, struct cursor *cursor) {
    header->arch = read_text(header, cursor);
}

static struct data_description *description_at(struct data_header *header, size_t index) {
    vec_resize(&header->descriptions, MAX(header->descriptions.len, index + 1));
    return &header->descriptions.items[index];
}

static void read_event_names(struct data_header *header, struct cursor *cursor) {
    uint32_t count = cursor_u32(cursor), attr_bytes = cursor_u32(cursor);
    for (uint32_t i = 0; i < MIN(count, DATA_MAX_EVENTS) && !cursor->failed; i++) {
        cursor_take(cursor, attr_bytes);
        uint32_t id_count = cursor_u32(cursor);
        description_at(header, i)->name = read_text(header, cursor);
        cursor_take_array(cursor, id_count, 8);
    }
}

static void read_groups(struct data_header *header, struct cursor *cursor) {
    size_t next = 0; /* groups come in the order of the events, and do not overlap */
    for (uint32_t left = cursor_u32(cursor); left && !cursor->failed; left--) {
        read_text(header, cursor);
        size_t leader = cursor_u32(cursor), end = leader + cursor_u32(cursor);
        if (leader < next || end > DATA_MAX_EVENTS)
            return;
        for (next = leader; next < end; next++)
            description_at(header, next)->after_leader = (uint32_t)(next - leader);
    }
}

static void read_pmus(struct data_header *header, struct cursor *cursor) {
    for (uint32_t left = cursor_u32(cursor); left && !cursor->failed; left--) {
        uint32_t type = cursor_u32(cursor);
        const char *name = read_text(header, cursor);
        if (name)
            table_put(&header->pmus, &type, NULL)->name = name;
    }
}

/* Of a PMU's capabilities, which are pairs of texts. 0 if that is not among them. */
static unsigned read_lbr_depth(struct data_header *header, struct cursor *cursor) {
    uint64_t entries = 0;
    for (uint32_t left = cursor_u32(cursor); left && !cursor->failed; left--) {
        const char *name = read_text(header, cursor), *value = read_text(header, cursor);
        if (name && value && streq(name, "branches"))
            text_to_u64(value, 10, UINT16_MAX, &entries);
    }
    return (unsigned)entries;
}

static void read_cpu_capabilities(struct data_header *header, struct cursor *cursor) {
    const char *name = strings_keep(&header->text, "cpu");
    table_put(&header->lbr_depths, &name, NULL)->entries = read_lbr_depth(header, cursor);
}

static void read_pmu_capabilities(struct data_header *header, struct cursor *cursor) {
    for (uint32_t left = cursor_u32(cursor); left && !cursor->failed; left--) {
        unsigned entries = read_lbr_depth(header, cursor);
        const char *name = read_text(header, cursor);
        if (name)
            table_put(&header->lbr_depths, &name, NULL)->entries = entries;
    }
}

static void read_clock(struct data_header *header, struct cursor *cursor) {
    uint32_t version = cursor_u32(cursor);
    cursor_u32(cursor); /* which clock the records use */
    uint64_t wall_ns = cursor_u64(cursor), own_ns = cursor_u64(cursor);
    if (cursor->failed || version != 1 || wall_ns > INT64_MAX || own_ns > INT64_MAX)
        return;
    header->has_wall_clock = true;
    header->wall_offset_ns = (int64_t)wall_ns - (int64_t)own_ns;
}

static void (*const feature_readers[])(struct data_header *, struct cursor *) = {
    [DATA_FEATURE_BUILD_ID] = read_build_ids,
    [DATA_FEATURE_HOSTNAME] = read_hostname,
    [DATA_FEATURE_RELEASE] = read_release,
    [DATA_FEATURE_ARCH] = read_arch,
    [DATA_FEATURE_EVENT_DESC] = read_event_names,
    [DATA_FEATURE_GROUP_DESC] = read_groups,
    [DATA_FEATURE_CLOCK_DATA] = read_clock,
    [DATA_FEATURE_PMU_MAPPINGS] = read_pmus,
    [DATA_FEATURE_CPU_PMU_CAPS] = read_cpu_capabilities,
    [DATA_FEATURE_PMU_CAPS] = read_pmu_capabilities,
    [DATA_FEATURE_TRACING_DATA] = data_read_tracing,
};

bool data_header_absorb(struct data_header *header, const void *record) {
    struct perf_event_header head = record_header(record);
    struct cursor whole = cursor_over(record, head.size), body = whole;
    cursor_take(&body, sizeof(head));
    if (head.type == DATA_RECORD_ATTR) {
        struct cursor peek = body;
        uint32_t attr_bytes = (uint32_t)(cursor_u64(&peek) >> 32);
        struct cursor attr = cursor_split(&body, attr_bytes ?: PERF_ATTR_SIZE_VER0);
        return add_event(header, attr, body);
    }
    if (head.type == DATA_RECORD_BUILD_ID) {
        read_build_ids(header, &whole);
    } else if (head.type == DATA_RECORD_EVENT_TYPE) {
        data_read_event_types(header, &body);
    } else if (head.type == DATA_RECORD_FEATURE) {
        uint64_t feature = cursor_u64(&body);
        if (feature < ARRAY_LEN(feature_readers) && feature_readers[feature] && body.left)
            feature_readers[feature](header, &body);
    } else if (head.type == DATA_RECORD_EVENT_UPDATE && cursor_u64(&body) == UPDATE_NAME) {
        const struct data_event *event = data_event_by_id(header, cursor_u64(&body));
        const char *name = cursor_string(&body);
        if (event && name[0])
            header->events.items[event - header->events.items].name =
                strings_keep(&header->text, name);
    }
    return !body.failed;
}

struct section_reader {
    int fd;
    uint64_t file_bytes;
    uint64_t allowance_bytes; /* sections may overlap, so it is their sum that is limited */
};

static struct section take_section(struct cursor *cursor) {
    struct section section;
    cursor_read(cursor, &section, sizeof(section));
    return section;
}

/* A failed cursor if the section is not all there. */
static struct cursor load(struct section_reader *reader, struct section section,
                          struct buffer *room) {
    if (section.offset > reader->file_bytes ||
        section.size_bytes > MIN(reader->file_bytes - section.offset, reader->allowance_bytes))
        return (struct cursor){.failed = true};
    reader->allowance_bytes -= section.size_bytes;
    uint8_t *bytes = buffer_room(room, section.size_bytes);
    return file_read_at(reader->fd, bytes, section.size_bytes, section.offset) < 0
               ? (struct cursor){.failed = true}
               : cursor_over(bytes, section.size_bytes);
}

static bool read_events(struct data_header *header, struct section_reader *reader,
                        struct section section, uint64_t entry_bytes) {
    AUTO(buffer_free) struct buffer entries_room = {}, ids_room = {};
    struct cursor entries = load(reader, section, &entries_room);
    if (entries.left == 0 || entry_bytes < sizeof(struct section))
        return false;
    while (entries.left) {
        struct cursor attr = cursor_split(&entries, entry_bytes - sizeof(struct section));
        struct cursor ids = load(reader, take_section(&entries), &ids_room);
        if (entries.failed || ids.failed || !add_event(header, attr, ids))
            return false;
    }
    return true;
}

/* After the data stands one section for each feature that is present, in their order. */
static void read_features(struct data_header *header, struct section_reader *reader) {
    AUTO(buffer_free) struct buffer list_room = {}, room = {};
    struct section where = {header->data_offset + header->data_bytes,
                            sizeof(where) * (size_t)__builtin_popcountll(header->features)};
    struct cursor list = load(reader, where, &list_room);
    for (unsigned feature = 0; feature < 64; feature++) {
        if (!data_header_has(header, feature))
            continue;
        struct section section = take_section(&list);
        header->features_lost |= list.failed || section.offset > reader->file_bytes ||
                                 section.size_bytes > reader->file_bytes - section.offset;
        if (feature == DATA_FEATURE_TRACING_DATA)
            section.size_bytes = MIN(section.size_bytes, DATA_TRACING_MAX_BYTES);
        if (feature < ARRAY_LEN(feature_readers) && feature_readers[feature] &&
            section.size_bytes) {
            struct cursor body = load(reader, section, &room);
            feature_readers[feature](header, &body);
            header->features_lost |= body.failed;
        }
    }
}

int data_header_read(struct data_header *header, int fd, uint64_t file_bytes, const char *name,
                     struct error *err) {
    struct section_reader reader = {fd, file_bytes, SECTION_MAX_BYTES};
    AUTO(buffer_free) struct buffer room = {};
    struct cursor cursor = load(&reader, (struct section){0, DATA_FILE_HEADER_BYTES}, &room);
    cursor_take(&cursor, DATA_PIPE_HEADER_BYTES);
    uint64_t entry_bytes = cursor_u64(&cursor);
    struct section events = take_section(&cursor), data = take_section(&cursor);
    struct section event_types = take_section(&cursor);
    header->features = cursor_u64(&cursor);
    if (cursor.failed)
        return error_set(err, ERROR_FAILED, "%s is cut short within its header", name);
    if (!read_events(header, &reader, events, entry_bytes))
        return error_set(err, ERROR_FAILED,
                         "%s is cut short or damaged: its list of events cannot be read", name);
    if (data.offset < DATA_FILE_HEADER_BYTES || data.offset > INT64_MAX ||
        data.size_bytes > INT64_MAX)
        return error_set(err, ERROR_FAILED, "%s is damaged: its header misplaces the data", name);

    cursor = load(&reader, event_types, &room);
    data_read_event_types(header, &cursor);
    header->data_offset = data.offset;
    header->data_bytes = data.size_bytes;
    header->unfinished = data.size_bytes == 0;
    if (!header->unfinished)
        read_features(header, &reader);
    return 0;
}

void data_header_free(struct data_header *header) {
    vec_free(&header->events);
    table_free(&header->ids);
    vec_free(&header->descriptions);
    table_free(&header->pmus);
    table_free(&header->lbr_depths);
    table_free(&header->tracepoints);
    strings_free(&header->text);
    strings_free(&header->paths);
    table_free(&header->builds);
}

const uint8_t *data_header_build_id(const struct data_header *header, const char *path) {
    uint32_t key = strings_find(&header->paths, path);
    const struct data_build *build = table_find(&header->builds, &key);
    return build && !build->disputed ? build->id : NULL;
}

unsigned data_event_lbr_depth(const struct data_header *header, const struct data_event *event) {
    const struct data_pmu *pmu = table_find(&header->pmus, &event->pmu);
    __auto_type depth = pmu ? table_find(&header->lbr_depths, &pmu->name) : NULL;
    return depth ? depth->entries : 0;
}

uint64_t data_payload_bytes(const void *record) {
    struct perf_event_header head = record_header(record);
    struct cursor body = cursor_over(record, head.size);
    cursor_take(&body, sizeof(head));
    return head.type == DATA_RECORD_AUXTRACE       ? cursor_u64(&body)
           : head.type == DATA_RECORD_TRACING_DATA ? cursor_u32(&body)
                                                   : 0;
}
