#include "store/catalog.h"

#include <math.h>

#include "base/clock.h"
#include "store/layout.h"
#include "store/packed_stacks.h"

struct loader {
    struct catalog *catalog;
    uint64_t offset; /* of the block that is being read */
    VEC(struct unwind_frame) frames;
    VEC(const char *) cgroups; /* of readings; NULL where damage has taken one */
};

static const struct stack_node lost_node = {0, UNWIND_NO_MODULE, STACK_TRUNCATED};

static const char *read_text(struct loader *loader, struct cursor *record) {
    const char *text = cursor_string(record);
    return text[0] ? arena_copy_text(&loader->catalog->text, text, strlen(text)) : "";
}

static int32_t read_id(struct cursor *record) {
    return (int32_t)cursor_zigzag(record);
}

/* Instants are kept well inside their type, so that sums and differences of them cannot overflow.
 */
static int64_t read_instant(struct cursor *record) {
    int64_t usec = cursor_zigzag(record);
    return CLAMP(usec, -INT64_MAX / 4, INT64_MAX / 4);
}

/* Reads the head of a record of definitions, which must not repeat any of the `known` ones. */
static size_t read_range(struct cursor *record, size_t known, size_t *ret_end) {
    uint64_t first = cursor_varint(record), count = cursor_varint(record);
    if (first < known || first > CATALOG_MAX_IDS || count > record->left ||
        first + count > CATALOG_MAX_IDS) {
        cursor_fail(record);
        return *ret_end = known;
    }
    *ret_end = first + count;
    return first;
}

static void read_start(struct loader *loader, struct cursor *record) {
    read_instant(record);
    cursor_zigzag(record); /* the clock's offset */
    cursor_string(record); /* the boot id */
    loader->catalog->gap_cause = read_text(loader, record);
    loader->catalog->continues = record->left && cursor_varint(record);
}

static void read_covered(struct loader *loader, struct cursor *record) {
    int64_t usec = read_instant(record);
    loader->catalog->covered_usec = MAX(loader->catalog->covered_usec, usec);
    loader->catalog->complete_usec = usec - (record->left ? read_instant(record) : 0);
    loader->catalog->covered_offset = loader->offset;
}

static void read_gap(struct loader *loader, struct cursor *record) {
    struct catalog_gap gap = {.since_usec = read_instant(record)};
    gap.until_usec = read_instant(record);
    gap.partial = cursor_varint(record);
    gap.cause = read_text(loader, record);
    if (!record->failed && gap.since_usec < gap.until_usec)
        vec_push(&loader->catalog->gaps, gap);
}

static void read_events(struct loader *loader, struct cursor *record) {
    size_t end, id = read_range(record, loader->catalog->events.len, &end);
    for (vec_resize(&loader->catalog->events, end); id < end; id++) {
        struct catalog_event *event = &loader->catalog->events.items[id];
        event->name = read_text(loader, record);
        event->unit = read_text(loader, record);
    }
}

static void read_counters(struct loader *loader, struct cursor *record) {
    size_t end, id = read_range(record, loader->catalog->counters.len, &end);
    for (vec_resize(&loader->catalog->counters, end); id < end; id++) {
        struct counter *counter = &loader->catalog->counters.items[id];
        counter->name = read_text(loader, record);
        counter->unit = read_text(loader, record);
        cursor_read(record, &counter->scale, sizeof(counter->scale));
        counter->flags = (unsigned)cursor_varint(record);
        if (!isfinite(counter->scale))
            cursor_fail(record);
        if (record->failed)
            *counter = (struct counter){};
    }
}

static void read_places(struct loader *loader, struct cursor *record) {
    for (uint64_t left = cursor_varint(record); left && !record->failed; left--) {
        struct cpu_place place = {.cpu = (uint32_t)cursor_varint(record)};
        place.core = read_id(record);
        place.socket = read_id(record);
        if (!record->failed && place.cpu < STORE_MAX_CPUS)
            vec_push(&loader->catalog->places, place);
    }
}

static void read_wall(struct loader *loader, struct cursor *record) {
    loader->catalog->has_wall_time = true;
    loader->catalog->has_wakers |= record->left && cursor_varint(record) & WALL_HAS_WAKERS;
}

static void read_wakeup(struct loader *loader, struct cursor *record) {
    struct catalog_wakeup wakeup = {.woken_usec = read_instant(record)};
    wakeup.began_usec = wakeup.woken_usec - read_instant(record);
    wakeup.tid = read_id(record);
    wakeup.waker.kind = waker_kind_of(cursor_varint(record));
    wakeup.waker.task = (uint32_t)cursor_varint(record);
    wakeup.waker.stack = (uint32_t)cursor_varint(record);
    if (!record->failed)
        vec_push(&loader->catalog->wakeups, wakeup);
}

static void read_damage(struct loader *loader, struct cursor *record) {
    uint64_t blocks = cursor_varint(record);
    loader->catalog->damaged_blocks += (unsigned)MIN(blocks, CATALOG_MAX_IDS);
}

static void read_interval(struct loader *loader, struct cursor *record) {
    int64_t since_usec = read_instant(record), length_usec = read_instant(record);
    if (!record->failed && length_usec >= 0)
        vec_push(&loader->catalog->intervals, {since_usec, since_usec + length_usec});
}

static void read_vacant(struct loader *loader, struct cursor *record) {
    int64_t since_usec = read_instant(record), length_usec = read_instant(record);
    if (!record->failed && length_usec >= 0)
        vec_push(&loader->catalog->vacancies, {since_usec, since_usec + length_usec});
}

static void read_modules(struct loader *loader, struct cursor *record) {
    size_t end, id = read_range(record, loader->catalog->modules.len, &end);
    for (vec_resize(&loader->catalog->modules, end); id < end; id++) {
        struct module *module = &loader->catalog->modules.items[id];
        uint64_t kind = cursor_varint(record);
        module->is_own = kind & MODULE_IS_OWN;
        kind &= ~(uint64_t)MODULE_IS_OWN;
        module->kind = kind <= MODULE_LANGUAGE ? (enum module_kind)kind : MODULE_UNKNOWN;
        module->path = read_text(loader, record);
        module->key = read_text(loader, record);
        module->failure = read_text(loader, record);
        module->epoch_ns = kind == MODULE_ANONYMOUS ? cursor_zigzag(record) : 0;
        uint64_t language = kind == MODULE_LANGUAGE ? cursor_varint(record) : 0;
        module->language = language < LANGUAGES ? (enum language)language : LANGUAGE_NATIVE;
        module->first_line = kind == MODULE_LANGUAGE ? (uint32_t)cursor_varint(record) : 0;
    }
}

static void read_tasks(struct loader *loader, struct cursor *record) {
    size_t end, id = read_range(record, loader->catalog->tasks.len, &end);
    for (vec_resize(&loader->catalog->tasks, end); id < end; id++) {
        struct task *task = &loader->catalog->tasks.items[id];
        task->pid = read_id(record);
        task->tid = read_id(record);
        task->since_usec = read_instant(record);
        task->comm = read_text(loader, record);
        task->cgroup = read_text(loader, record);
    }
}

static void read_titles(struct loader *loader, struct cursor *record) {
    struct catalog *catalog = loader->catalog;
    size_t end, id = read_range(record, 0, &end);
    for (; id < MIN(end, catalog->tasks.len); id++) {
        const char *title = cursor_string(record);
        catalog->tasks.items[id].title =
            arena_copy_text(&catalog->text, title, strnlen(title, TITLE_MAX_BYTES));
        catalog->has_titles |= title[0] != 0;
    }
}

static void read_owners(struct loader *loader, struct cursor *record) {
    size_t end, id = read_range(record, 0, &end);
    for (; id < MIN(end, loader->catalog->tasks.len); id++) {
        struct task_owner *owner = &loader->catalog->tasks.items[id].owner;
        uint64_t uid = cursor_varint(record);
        *owner = (struct task_owner){uid != 0, (uint32_t)(uid - (uid != 0))};
        owner->container = read_text(loader, record);
        owner->pod = read_text(loader, record);
    }
}

static void read_frames(struct loader *loader, struct cursor *record) {
    if (loader->catalog->skips_stacks)
        return;
    size_t end, id = read_range(record, loader->frames.len, &end);
    while (loader->frames.len < id)
        vec_push(&loader->frames, {0, UNWIND_NO_MODULE});
    for (; id < end; id++) {
        uint64_t module = cursor_varint(record), offset = cursor_varint(record);
        bool known =
            module < loader->catalog->modules.len && loader->catalog->modules.items[module].path;
        vec_push(&loader->frames, {offset, known ? (uint32_t)module : UNWIND_NO_MODULE});
    }
}

static void read_stacks(struct loader *loader, struct cursor *record) {
    struct catalog *catalog = loader->catalog;
    if (catalog->skips_stacks)
        return;
    size_t end, id = read_range(record, catalog->nodes.len, &end);
    while (catalog->nodes.len < id)
        vec_push(&catalog->nodes, lost_node);
    for (uint64_t frame = 0; id < end; id++) {
        struct stack_node node = lost_node;
        uint64_t distance = cursor_varint(record);
        frame += (uint64_t)cursor_zigzag(record);
        if (distance >= 1 && distance <= id)
            node.parent = (uint32_t)(id - distance);
        if (frame < loader->frames.len) {
            node.offset = loader->frames.items[frame].offset;
            node.module = loader->frames.items[frame].module;
        }
        vec_push(&catalog->nodes, node);
    }
}

static void read_exit(struct loader *loader, struct cursor *record) {
    struct catalog_exit exit = {.time_usec = read_instant(record)};
    exit.pid = read_id(record);
    exit.tid = read_id(record);
    vec_push(&loader->catalog->exits, exit);
}

static void read_loss(struct loader *loader, struct cursor *record) {
    struct catalog_loss loss = {.time_usec = read_instant(record)};
    uint64_t kind = cursor_varint(record);
    loss.kind = kind < LOSS_KINDS ? (enum loss_kind)kind : LOSS_RECORDS;
    loss.count = cursor_varint(record);
    loss.cause = read_text(loader, record);
    vec_push(&loader->catalog->losses, loss);
}

static void read_mark(struct loader *loader, struct cursor *record) {
    struct catalog_mark mark = {.time_usec = read_instant(record)};
    mark.name = read_text(loader, record);
    vec_push(&loader->catalog->marks, mark);
}

static void read_cgroups(struct loader *loader, struct cursor *record) {
    if (loader->catalog->skips_context)
        return;
    size_t end, id = read_range(record, loader->cgroups.len, &end);
    for (vec_resize(&loader->cgroups, end); id < end; id++)
        loader->cgroups.items[id] = read_text(loader, record);
}

static void read_reading(struct loader *loader, struct cursor *record) {
    if (loader->catalog->skips_context)
        return;
    struct context_reading reading = {.until_usec = read_instant(record)};
    reading.since_usec = reading.until_usec - read_instant(record);
    uint64_t cgroup = cursor_varint(record);
    reading.cgroup = cgroup < loader->cgroups.len ? loader->cgroups.items[cgroup] : NULL;
    reading.throttled_ns = cursor_varint(record) * NS_PER_USEC;
    reading.steal_ns = cursor_varint(record) * NS_PER_USEC;
    reading.cpu_pressure_ns = cursor_varint(record) * NS_PER_USEC;
    reading.io_pressure_ns = cursor_varint(record) * NS_PER_USEC;
    reading.memory_pressure_ns = cursor_varint(record) * NS_PER_USEC;
    reading.oom_kills = cursor_varint(record);
    reading.memory_bytes = cursor_varint(record) * KIB;
    reading.memory_limit_bytes = cursor_varint(record) * KIB;
    if (!record->failed && reading.cgroup && reading.since_usec < reading.until_usec)
        vec_push(&loader->catalog->readings, reading);
}

/* The first thread of a process, as a record holds it in place of an id. */
static struct task read_process(struct loader *loader, struct cursor *record) {
    struct task task = {};
    task.pid = task.tid = read_id(record);
    task.since_usec = read_instant(record);
    task.comm = read_text(loader, record);
    task.cgroup = read_text(loader, record);
    task.title = read_text(loader, record);
    uint64_t uid = cursor_varint(record);
    task.owner = (struct task_owner){uid != 0, (uint32_t)(uid - (uid != 0))};
    task.owner.container = read_text(loader, record);
    task.owner.pod = read_text(loader, record);
    return task;
}

static void read_death(struct loader *loader, struct cursor *record) {
    if (loader->catalog->skips_context)
        return;
    struct death death = {.time_usec = read_instant(record)};
    death.signal = (uint8_t)cursor_varint(record);
    death.exit_code = (uint8_t)cursor_varint(record);
    death.is_oom_kill = cursor_varint(record) & DEATH_IS_OOM_KILL;
    death.task = read_process(loader, record);
    if (!record->failed)
        vec_push(&loader->catalog->deaths, death);
}

static void read_processes(struct loader *loader, struct cursor *record) {
    if (loader->catalog->skips_context)
        return;
    size_t end, id = read_range(record, loader->catalog->processes.len, &end);
    for (vec_resize(&loader->catalog->processes, end); id < end; id++)
        loader->catalog->processes.items[id] = read_process(loader, record);
}

/* Small enough for sums over all of a host's processes. */
static uint64_t read_kib(struct cursor *record) {
    uint64_t kib = cursor_varint(record);
    return MIN(kib, UINT64_C(1) << 38) * KIB;
}

static void read_size(struct loader *loader, struct cursor *record) {
    struct catalog *catalog = loader->catalog;
    if (catalog->skips_context)
        return;
    struct process_size size = {.time_usec = read_instant(record)};
    size.process = (uint32_t)cursor_varint(record);
    size.has_ended = cursor_varint(record) & SIZE_HAS_ENDED;
    size.anonymous_bytes = read_kib(record);
    size.file_bytes = read_kib(record);
    size.swapped_bytes = read_kib(record);
    size.inherited_bytes = read_kib(record);
    size.peak_bytes = size_resident_bytes(&size) + read_kib(record);
    if (!record->failed && size.process < catalog->processes.len &&
        catalog->processes.items[size.process].comm)
        vec_push(&catalog->sizes, size);
}

static void read_held(struct loader *loader, struct cursor *record) {
    loader->catalog->held_events |= cursor_varint(record) & ((1U << HOLDING_EVENTS) - 1);
}

static void read_holding_gap(struct loader *loader, struct cursor *record) {
    uint64_t event = cursor_varint(record);
    struct holding_gap gap = {(enum holding_event)event, read_instant(record)};
    gap.until_usec = read_instant(record);
    gap.cause = read_text(loader, record);
    if (!record->failed && event < HOLDING_EVENTS)
        vec_push(&loader->catalog->holding_gaps, gap);
}

static void (*const readers[])(struct loader *, struct cursor *) = {
    [RECORD_START] = read_start,
    [RECORD_COVERED] = read_covered,
    [RECORD_EVENTS] = read_events,
    [RECORD_MODULES] = read_modules,
    [RECORD_TASKS] = read_tasks,
    [RECORD_FRAMES] = read_frames,
    [RECORD_STACKS] = read_stacks,
    [RECORD_EXIT] = read_exit,
    [RECORD_LOSS] = read_loss,
    [RECORD_MARK] = read_mark,
    [RECORD_COUNTERS] = read_counters,
    [RECORD_PLACES] = read_places,
    [RECORD_INTERVAL] = read_interval,
    [RECORD_WALL] = read_wall,
    [RECORD_VACANT] = read_vacant,
    [RECORD_DAMAGE] = read_damage,
    [RECORD_GAP] = read_gap,
    [RECORD_TITLES] = read_titles,
    [RECORD_WAKEUP] = read_wakeup,
    [RECORD_OWNERS] = read_owners,
    [RECORD_CGROUPS] = read_cgroups,
    [RECORD_READING] = read_reading,
    [RECORD_DEATH] = read_death,
    [RECORD_HELD] = read_held,
    [RECORD_HOLDING_GAP] = read_holding_gap,
    [RECORD_PROCESSES] = read_processes,
    [RECORD_SIZE] = read_size,
};

static bool read_block(struct loader *loader, struct cursor block) {
    bool whole = true;
    while (block.left) {
        uint64_t type = cursor_varint(&block);
        struct cursor record = cursor_split(&block, cursor_varint(&block));
        if (type < ARRAY_LEN(readers) && readers[type] && !record.failed)
            readers[type](loader, &record);
        whole &= !record.failed;
    }
    return whole && !block.failed;
}

void catalog_read_blocks(struct catalog *catalog, struct cursor file,
                         const struct block_index *index, struct block_reader *reader) {
    struct loader loader = {.catalog = catalog};
    while (catalog->nodes.len < STACK_FIRST)
        vec_push(&catalog->nodes, lost_node);
    vec_foreach(entry, &index->blocks) {
        int64_t complete_usec = catalog->complete_usec;
        loader.offset = entry->offset;
        bool unreadable = false;
        if (entry->kind == BLOCK_RECORDS ||
            (entry->kind == BLOCK_CONTEXT && !catalog->skips_context))
            unreadable = !read_block(&loader, block_file_read(file, entry, reader));
        else if (entry->kind == BLOCK_STACKS || entry->kind == BLOCK_LEAVES)
            unreadable = !stacks_unpack(block_file_read(file, entry, reader), catalog);
        catalog->damaged_blocks += unreadable;
        if ((unreadable || entry->kind == BLOCK_DAMAGED) && !catalog->damage_offset) {
            catalog->damage_offset = entry->offset;
            catalog->intact_usec = complete_usec;
        }
    }
    vec_free(&loader.frames);
    vec_free(&loader.cgroups);
    catalog_sort_wakeups(catalog);
}

uint32_t catalog_copy_stack(struct stack_copier *copier, const struct catalog *from,
                            uint32_t *copies, uint32_t id) {
    if (id >= from->nodes.len)
        return STACK_TRUNCATED;
    for (; id >= STACK_FIRST && !copies[id]; id = from->nodes.items[id].parent)
        vec_push(&copier->lineage, id);
    uint32_t stack = id < STACK_FIRST ? id : copies[id];
    while (copier->lineage.len) {
        id = copier->lineage.items[--copier->lineage.len];
        stack = copies[id] = copier->add(copier->context, from, stack, &from->nodes.items[id]);
    }
    return stack;
}

static int compare_wakeups(const void *a, const void *b, void *context) {
    const struct catalog_wakeup *left = a, *right = b;
    return COMPARE(left->tid, right->tid) ?: COMPARE(left->woken_usec, right->woken_usec);
}

void catalog_sort_wakeups(struct catalog *catalog) {
    vec_sort(&catalog->wakeups, compare_wakeups, NULL);
}

const struct catalog_wakeup *catalog_next_wakeup(const struct catalog *catalog, int32_t tid,
                                                 int64_t time_usec) {
    const struct catalog_wakeup *all = catalog->wakeups.items;
    struct catalog_wakeup wanted = {.woken_usec = time_usec, .tid = tid};
    size_t low = 0, high = catalog->wakeups.len;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (compare_wakeups(&all[middle], &wanted, NULL) <= 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low < catalog->wakeups.len && all[low].tid == tid ? &all[low] : NULL;
}

int catalog_read(struct catalog *catalog, struct cursor file, struct block_reader *reader,
                 struct error *err) {
    struct block_index index;
    int r = block_file_list(file, reader, &index, err);
    if (r < 0)
        return r;
    catalog->damaged_blocks = index.damaged;
    catalog_read_blocks(catalog, file, &index, reader);
    vec_free(&index.blocks);
    return 0;
}

void catalog_free(struct catalog *catalog) {
    vec_free(&catalog->events);
    vec_free(&catalog->counters);
    vec_free(&catalog->places);
    vec_free(&catalog->intervals);
    vec_free(&catalog->vacancies);
    vec_free(&catalog->gaps);
    vec_free(&catalog->modules);
    vec_free(&catalog->tasks);
    vec_free(&catalog->nodes);
    vec_free(&catalog->exits);
    vec_free(&catalog->losses);
    vec_free(&catalog->marks);
    vec_free(&catalog->wakeups);
    vec_free(&catalog->readings);
    vec_free(&catalog->deaths);
    vec_free(&catalog->processes);
    vec_free(&catalog->sizes);
    vec_free(&catalog->holding_gaps);
    arena_free(&catalog->text);
    *catalog = (struct catalog){};
}
