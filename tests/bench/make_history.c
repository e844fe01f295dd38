/* Makes a stored day from the stacks of a real session, through the real writer and compactor.
 *
 *     make_history day CORPUS SESSION CPUS STACKS   a day of that many busy CPUs, with that many
 *                                                   distinct stacks or a few more
 *     make_history weeks SESSION WEEKS              its hours again for each of 14 days
 *     make_history compact SESSION [minutes]        compacts all of any session
 *
 * Each service runs a build of its own of the corpus's programs, so they share no stack. A sample
 * is drawn from the corpus's, so even a stack that was seen once there comes back in most hours. */
#include <err.h>
#include <stdio.h>

#include "../unit/synthetic.h"
#include "base/file.h"
#include "compaction/compact.h"

#define FREQUENCY_HZ 19
#define PROCESSES 2 /* of each service */
#define THREADS 8
#define DAY_START_USEC (round_up_usec(SYNTHETIC_START_USEC, DAY_USEC) + 17 * USEC_PER_SEC)

/* The day is asked about while it goes on, so its end is not compacted. */
#define MINUTES (24 * 60 + 25)

static const struct history_policy policy = {400 * DAY_USEC * NS_PER_USEC};

struct corpus {
    struct catalog catalog;
    struct stacks stacks;
    struct strings modules;
    VEC(uint32_t) samples;
    size_t distinct;
};

static struct tree *open_session(const char *path) {
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        err(1, "cannot open %s", path);
    return tree_from_directory(fd);
}

static void must(int result, const struct error *failure) {
    if (result < 0)
        errx(1, "%s", failure ? failure->message : strerror(-result));
}

static uint32_t add_to_corpus(void *context, const struct catalog *from, uint32_t parent,
                              const struct stack_node *node) {
    struct corpus *corpus = context;
    if (node->module == UNWIND_NO_MODULE)
        return stacks_child(&corpus->stacks, parent, UNWIND_NO_MODULE, 0);
    AUTO(buffer_free) struct buffer key = {};
    module_put_identity(&key, &from->modules.items[node->module]);
    uint32_t id = strings_intern_bytes(&corpus->modules, key.data, key.len);
    if (id == corpus->catalog.modules.len)
        vec_push(&corpus->catalog.modules, from->modules.items[node->module]);
    return stacks_child(&corpus->stacks, parent, id, node->offset);
}

/* Its slices stay open, since the modules point into them. */
static void read_corpus(struct corpus *corpus, struct tree *tree) {
    struct slice_names names;
    struct block_reader reader = {};
    struct stack_copier copier = {add_to_corpus, corpus};
    struct stored_sample *samples = xnew(struct stored_sample, COLUMNS_MAX_ROWS);
    struct error failure;
    stacks_init(&corpus->stacks);
    must(slice_list(tree, &names, &failure), &failure);
    vec_foreach(name, &names.all) {
        struct slice slice = {*name};
        must(slice_open(&slice, tree, INT64_MIN, INT64_MAX, &reader, &failure), &failure);
        AUTO_FREE uint32_t *copies = xnew(uint32_t, slice.catalog.nodes.len);
        vec_foreach(entry, &slice.files.items->index.blocks) {
            int count = samples_decode(
                block_file_read(slice.files.items->contents.bytes, entry, &reader), 0, samples);
            for (int i = 0; i < count; i++)
                vec_push(&corpus->samples,
                         catalog_copy_stack(&copier, &slice.catalog, copies, samples[i].stack));
        }
    }
    free(samples);
    AUTO_FREE bool *is_seen = xnew(bool, corpus->stacks.nodes.len);
    vec_foreach(stack, &corpus->samples)
        corpus->distinct += !TAKE(is_seen[*stack], true);
    vec_foreach(node, &corpus->stacks.nodes)
        vec_push(&corpus->catalog.nodes, node->key);
}

static void settle(struct tree *tree, struct history_policy own, int64_t now_usec) {
    for (;;) {
        AUTO(vec_free) struct slice_levels levels = {};
        AUTO(compaction_job_free) struct compaction_job job = {};
        struct error failure;
        must(levels_list(tree, &levels, &failure), &failure);
        vec_foreach(slice, &levels.all) {
            char path[SLICE_PATH_BYTES];
            slice_file_path(slice->name, path);
            if (slice->is_superseded)
                unlinkat(tree_directory_fd(tree), path, 0);
        }
        if (schedule_compaction(&levels, &own, now_usec, &job) > now_usec)
            return;
        must(compact_in_place(tree, &job, &failure), &failure);
    }
}

static void store(struct tree *tree, struct slice_name name, const struct buffer *file) {
    char path[SLICE_PATH_BYTES];
    slice_file_path(name, path);
    close(file_make_dir(tree_directory_fd(tree), SLICES_DIR));
    AUTO_CLOSE int fd = openat(tree_directory_fd(tree), path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    must(fd < 0 ? -errno : file_write_all(fd, file->data, file->len), NULL);
}

struct workload {
    struct slice_writer *writer;
    unsigned number;
    uint32_t *stacks, *modules, tasks[PROCESSES * THREADS];
};

static uint32_t add_to_slice(void *context, const struct catalog *from, uint32_t parent,
                             const struct stack_node *node) {
    struct workload *service = context;
    struct unwind_frame frame = {node->offset, UNWIND_NO_MODULE};
    if (node->module != UNWIND_NO_MODULE && !service->modules[node->module]) {
        struct module module = from->modules.items[node->module];
        AUTO_FREE char *path = xasprintf("/srv/%u%s", service->number, module.path);
        module.path = module.kind == MODULE_FILE && !strstr(path, "/libc.") ? path : module.path;
        service->modules[node->module] = slice_writer_module(service->writer, &module) + 1;
    }
    frame.module =
        node->module == UNWIND_NO_MODULE ? frame.module : service->modules[node->module] - 1;
    return slice_writer_call(service->writer, parent, frame);
}

static void begin_service(struct workload *service, const struct corpus *corpus) {
    service->stacks = xnew(uint32_t, corpus->catalog.nodes.len);
    service->modules = xnew(uint32_t, corpus->catalog.modules.len);
    AUTO_FREE char *comm = xasprintf("service%u", service->number);
    AUTO_FREE char *cgroup = xasprintf("/system.slice/%s.service", comm);
    for (unsigned i = 0; i < PROCESSES * THREADS; i++) {
        int32_t tid = (int32_t)(1000 + service->number * PROCESSES * THREADS + i);
        service->tasks[i] = slice_writer_task(
            service->writer, &(struct task){tid - (int32_t)(i % THREADS), tid, 1, comm, cgroup});
    }
}

static void record_minute(struct tree *tree, const struct corpus *corpus, unsigned cpus,
                          unsigned service_count, struct slice_name name) {
    struct slice_writer *writer =
        slice_writer_new(&(struct slice_start){name, 0, "boot", "", true});
    uint32_t event = slice_writer_event(writer, "cpu-clock", "ns");
    AUTO_FREE struct workload *services = xnew(struct workload, service_count);
    struct stack_copier copier = {add_to_slice};
    AUTO(buffer_free) struct buffer file = {};
    for (unsigned i = 0; i < service_count; i++) {
        services[i] = (struct workload){writer, i};
        begin_service(&services[i], corpus);
    }
    for (int64_t tick = 0; tick < 60 * FREQUENCY_HZ; tick++) {
        int64_t tick_usec = name.start_usec + tick * USEC_PER_SEC / FREQUENCY_HZ;
        for (unsigned cpu = 0; cpu < cpus; cpu++) {
            uint64_t random = hash_mix(hash_mix((uint64_t)tick_usec, cpu), 0);
            struct workload *service = copier.context = &services[cpu % service_count];
            uint32_t stack = corpus->samples.items[(random >> 24) % corpus->samples.len];
            struct stored_sample sample = {
                tick_usec + (int64_t)(random % 1024), NS_PER_SEC / FREQUENCY_HZ, event,
                service->tasks[(random >> 10) % (PROCESSES * THREADS)],
                catalog_copy_stack(&copier, &corpus->catalog, service->stacks, stack)};
            slice_writer_sample(writer, cpu, &sample);
        }
        if (tick % FREQUENCY_HZ == 0)
            slice_writer_encode(writer, tick_usec, tick_usec, &file);
    }
    slice_writer_finish_file(writer, name.start_usec + MINUTE_USEC, INT64_MAX, &file);
    store(tree, name, &file);
    slice_writer_free(writer);
    vec_free(&copier.lineage);
    for (unsigned i = 0; i < service_count; i++) {
        free(services[i].stacks);
        free(services[i].modules);
    }
}

static void make_day(struct tree *source, struct tree *tree, unsigned cpus, size_t stacks) {
    struct corpus corpus = {};
    read_corpus(&corpus, source);
    unsigned services = (unsigned)CLAMP((stacks + corpus.distinct - 1) / corpus.distinct, 1, cpus);
    struct history_policy live = policy;
    live.is_recording = true;
    int64_t compacting_ns = 0;
    for (uint64_t minute = 0; minute < MINUTES; minute++) {
        int64_t start_usec = DAY_START_USEC + (int64_t)minute * MINUTE_USEC;
        record_minute(tree, &corpus, cpus, services, (struct slice_name){minute + 1, start_usec});
        compacting_ns -= clock_ns(CLOCK_PROCESS_CPUTIME_ID);
        settle(tree, live, start_usec);
        compacting_ns += clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    }
    printf("{\"samples\": %u, \"stacks\": %zu, \"services\": %u, \"compacting_ns\": %" PRId64 "}\n",
           MINUTES * 60 * FREQUENCY_HZ * cpus, corpus.distinct * services, services, compacting_ns);
}

/* Writes the tables of a slice of hours again, some days earlier. */
static void repeat_hours(struct tree *source, struct tree *tree, struct slice_name name, int days) {
    static const enum block_kind tables[] = {BLOCK_STACK_TOTALS, BLOCK_LEAF_TOTALS};
    struct slice_name moved = name;
    moved.start_usec -= days * DAY_USEC;
    moved.sequence += (uint64_t)(14 - days) * MINUTES;
    struct slice_writer *writer = slice_writer_new(&(struct slice_start){moved, 0, "", "", true});
    AUTO(block_reader_free) struct block_reader reader = {};
    AUTO(buffer_free) struct buffer file = {};
    AUTO(vec_free) struct stored_totals totals = {};
    for (size_t i = 0; i < ARRAY_LEN(tables); i++) {
        AUTO(slice_free) struct slice slice = {name, tables[i]};
        must(slice_open(&slice, source, INT64_MIN, INT64_MAX, &reader, NULL), NULL);
        slice_writer_event(writer, "cpu-clock", "ns");
        vec_foreach(module, &slice.catalog.modules)
            slice_writer_module(writer, module);
        vec_foreach(task, &slice.catalog.tasks)
            slice_writer_task(writer, task);
        struct stacks stacks = {{(void *)slice.catalog.nodes.items, slice.catalog.nodes.len}};
        free(slice_writer_pack_stacks(writer, i ? BLOCK_LEAVES : BLOCK_STACKS, &stacks, &file));
        vec_foreach(entry, &slice.files.items->index.blocks) {
            must(totals_decode(block_file_read(slice.files.items->contents.bytes, entry, &reader),
                               false, &totals),
                 NULL);
            slice_writer_totals(writer, tables[i], entry->first_usec - days * DAY_USEC, &totals,
                                &file);
        }
    }
    slice_writer_finish_file(writer, slice_until_usec(&moved), INT64_MAX, &file);
    store(tree, moved, &file);
    slice_writer_free(writer);
}

static void make_weeks(struct tree *source, struct tree *tree) {
    AUTO(vec_free) struct slice_names names = {};
    must(slice_list(source, &names, NULL), NULL);
    vec_foreach(name, &names.all) {
        for (int days = 0; days < 15 && name->level == LEVEL_HOURS; days++)
            if (name->start_usec < DAY_START_USEC + DAY_USEC)
                repeat_hours(source, tree, *name, days);
    }
}

int main(int argc, char **argv) {
    struct history_policy coarse = policy;
    coarse.keep_samples_ns = argc > 3 ? NS_PER_SEC : 0;
    if (argc == 6 && streq(argv[1], "day"))
        make_day(open_session(argv[2]), open_session(argv[3]), (unsigned)strtoul(argv[4], NULL, 10),
                 strtoul(argv[5], NULL, 10));
    else if (argc == 4 && streq(argv[1], "weeks"))
        make_weeks(open_session(argv[2]), open_session(argv[3]));
    else if (argc >= 3 && streq(argv[1], "compact"))
        settle(open_session(argv[2]), coarse, MAX(realtime_usec(), DAY_START_USEC) + 3 * DAY_USEC);
    else
        errx(2, "see the top of make_history.c for its usage");
    return 0;
}
