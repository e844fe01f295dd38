#include "world.h"

#include <stdio.h>

#include "query/profile.h"

#define PLACE_BYTES UINT64_C(0x100000)
#define NAMES 12
#define FILES 9
#define END_ID (FIRST_ID + WORLD_IDS)

struct label_text {
    char text[32];
};

static struct label_text spell(const char *prefix, unsigned number) {
    struct label_text label;
    snprintf(label.text, sizeof(label.text), "%s%u", prefix, number);
    return label;
}

static struct world_task *task(struct world *world, int32_t id) {
    return &world->tasks[id - FIRST_ID];
}

static unsigned below(struct world *world, unsigned limit) {
    return (unsigned)(test_random(&world->random) % limit);
}

static void lines_free(struct lines *lines) {
    vec_foreach(line, &lines->all)
        free(*line);
    vec_free(&lines->all);
}

void world_init(struct world *world, uint64_t seed, unsigned cpus, unsigned tellers) {
    *world = (struct world){.random = seed, .tellers = tellers, .reuse_before_ns = INT64_MAX};
    pipeline_init(&world->pipeline, cpus);
    for (int32_t pid = WORLD_TARGET; pid <= WORLD_BYSTANDER; pid++)
        *task(world, pid) = (struct world_task){.pid = pid, .threads = 1};
}

void world_free(struct world *world) {
    pipeline_free(&world->pipeline);
    lines_free(&world->sampled);
}

/* Every third stays empty. */
static unsigned any_cpu(struct world *world) {
    unsigned cpu =
        (unsigned)(test_random(&world->placement) % world->pipeline.task_records->cpu_events.len);
    return cpu - (cpu % 3 == 2);
}

static bool is_heard(struct world *world, enum teller teller) {
    return world->tellers & teller && below(world, 100) >= world->loss_percent;
}

static void tell(struct world *world, unsigned tellers, struct sideband_record sideband) {
    bool notice = tellers & BY_NETLINK && is_heard(world, BY_NETLINK);
    if (notice && sideband.kind == SIDEBAND_FORK)
        pipeline_notice(&world->pipeline, sideband);
    if (tellers & BY_RING && is_heard(world, BY_RING))
        pipeline_sideband(&world->pipeline, any_cpu(world), &sideband);
    if (notice && sideband.kind != SIDEBAND_FORK)
        pipeline_notice(&world->pipeline, sideband);
}

static int32_t any_thread(struct world *world) {
    for (;;) {
        int32_t tid = FIRST_ID + (int32_t)below(world, WORLD_IDS);
        if (task(world, tid)->pid)
            return tid;
    }
}

static void spawn(struct world *world, int32_t creator, bool is_process) {
    int32_t tid = FIRST_ID + (int32_t)below(world, WORLD_IDS), parent = task(world, creator)->pid;
    struct world_task *child = task(world, tid);
    if (child->pid || child->threads || child->freed_ns >= world->reuse_before_ns)
        return;
    if (is_process) {
        *child = *task(world, parent);
        child->threads = 0;
        child->parent_pid = parent;
        child->born_ns = world->pipeline.now_ns;
    }
    child->pid = is_process ? tid : parent;
    child->name = task(world, creator)->name;
    task(world, child->pid)->threads++;
    tell(world, BY_RING | BY_NETLINK,
         (struct sideband_record){SIDEBAND_FORK, child->pid, tid, .fork = {parent, creator}});
}

static void fork_process(struct world *world, int32_t tid) {
    spawn(world, tid, true);
}

static void create_thread(struct world *world, int32_t tid) {
    spawn(world, tid, false);
}

static void end_thread(struct world *world, int32_t tid, unsigned tellers) {
    int32_t pid = TAKE(task(world, tid)->pid, 0);
    task(world, pid)->threads--;
    task(world, pid)->freed_ns = task(world, tid)->freed_ns = world->pipeline.now_ns;
    tell(world, tellers, (struct sideband_record){SIDEBAND_EXIT, pid, tid});
}

static void exit_thread(struct world *world, int32_t tid) {
    int32_t pid = task(world, tid)->pid;
    if (task(world, pid)->threads == 1) {
        if (pid <= WORLD_BYSTANDER)
            return;
        for (int32_t id = FIRST_ID; id < END_ID; id++) {
            if (!task(world, id)->threads || task(world, id)->parent_pid != pid)
                continue;
            if (world->keeps_parents)
                return;
            task(world, id)->parent_pid = 0;
        }
    }
    end_thread(world, tid, BY_RING | BY_NETLINK);
}

static struct sideband_record mapping(int32_t pid, int32_t tid, unsigned place, const char *path) {
    return (struct sideband_record){
        SIDEBAND_MAP, pid, tid, .text = path,
        .map = {.start = (place + 1) * PLACE_BYTES, .length = PLACE_BYTES}};
}

static void map_at(struct world *world, int32_t tid, unsigned place) {
    int32_t pid = task(world, tid)->pid;
    struct label_text path =
        spell("/missing/file", task(world, pid)->files[place] = below(world, FILES));
    tell(world, BY_RING, mapping(pid, tid, place, path.text));
}

static void remap(struct world *world, int32_t tid) {
    map_at(world, tid, below(world, WORLD_PLACES));
}

static void name_thread(struct world *world, int32_t tid, enum sideband_kind kind) {
    struct label_text name = spell("name", task(world, tid)->name = below(world, NAMES));
    tell(world, BY_RING,
         (struct sideband_record){kind, task(world, tid)->pid, tid, .text = name.text});
}

static void rename_thread(struct world *world, int32_t tid) {
    name_thread(world, tid, SIDEBAND_RENAME);
}

/* The caller takes the process's id, and nobody is told that its own has gone. */
static void exec(struct world *world, int32_t caller) {
    int32_t pid = task(world, caller)->pid;
    for (int32_t tid = FIRST_ID; tid < END_ID; tid++) {
        if (task(world, tid)->pid == pid)
            end_thread(world, tid, tid == caller ? 0 : BY_RING | BY_NETLINK);
    }
    task(world, pid)->pid = pid;
    task(world, pid)->threads = 1;
    name_thread(world, pid, SIDEBAND_EXEC);
    for (unsigned place = 0; place < WORLD_PLACES; place++)
        map_at(world, pid, place);
    tell(world, BY_NETLINK, (struct sideband_record){SIDEBAND_EXEC, pid, pid});
}

void world_live(struct world *world, unsigned steps) {
    static void (*const deeds[])(struct world *, int32_t) = {
        fork_process, fork_process, create_thread, create_thread, create_thread, create_thread,
        exit_thread,  exit_thread,  exec,          rename_thread, remap};
    while (steps--) {
        world->pipeline.now_ns += (1 + below(world, 20)) * NS_PER_MSEC;
        int32_t tid = any_thread(world);
        deeds[below(world, ARRAY_LEN(deeds))](world, tid);
    }
}

void world_sample(struct world *world, unsigned count) {
    while (count--) {
        int32_t tid = any_thread(world), pid = task(world, tid)->pid;
        const struct world_task *process = task(world, pid);
        unsigned leaf = below(world, WORLD_PLACES), caller = below(world, WORLD_PLACES);
        pipeline_sample(&world->pipeline, any_cpu(world), pid, tid, (leaf + 1) * PLACE_BYTES + 64,
                        (caller + 1) * PLACE_BYTES + 64);
        if (process->sessions & RECORDED)
            vec_push(&world->sampled.all,
                     xasprintf("%d %d name%u file%u file%u", pid, tid, task(world, tid)->name,
                               process->files[leaf], process->files[caller]));
    }
}

static const struct scan_seed *true_seed(struct world *world, const struct proc_scan *scan,
                                         int32_t pid) {
    const struct scan_seed *seed = table_find(&scan->seeds, &pid);
    return seed && task(world, pid)->born_ns <= seed->known_ns ? seed : NULL;
}

static void list_processes(struct world *world, struct proc_scan *scan) {
    for (int32_t pid = FIRST_ID; pid < END_ID; pid++) {
        if (!task(world, pid)->threads)
            continue;
        const struct scan_seed *seed = true_seed(world, scan, pid);
        struct scanned_process *found = table_put(&scan->processes, &pid, NULL);
        found->reused = !seed && table_find(&scan->seeds, &pid);
        found->described = !seed || !seed->described;
        for (int32_t at = pid; at; at = task(world, at)->parent_pid) {
            seed = true_seed(world, scan, at);
            found->sessions |= seed ? seed->sessions : 0;
        }
    }
}

static void add_found(struct proc_scan *scan, struct sideband_record sideband) {
    sideband.text = arena_copy_text(&scan->text, sideband.text, strlen(sideband.text));
    vec_push(&scan->sidebands, sideband);
}

static void describe(struct world *world, struct proc_scan *scan, int32_t pid, bool with_files) {
    for (int32_t tid = FIRST_ID; tid < END_ID; tid++) {
        struct label_text name = spell("name", task(world, tid)->name);
        if (task(world, tid)->pid == pid)
            add_found(scan, (struct sideband_record){SIDEBAND_RENAME, pid, tid, .text = name.text});
    }
    for (unsigned place = 0; with_files && task(world, pid)->threads && place < WORLD_PLACES;
         place++) {
        struct label_text path = spell("/missing/file", task(world, pid)->files[place]);
        add_found(scan, mapping(pid, pid, place, path.text));
    }
}

void world_scan(struct world *world, int32_t pid, session_mask newcomer, unsigned steps) {
    struct pipeline *pipeline = &world->pipeline;
    AUTO(proc_scan_free) struct proc_scan scan = {};
    pipeline_drain(pipeline);
    task_table_begin_scan(&pipeline->tasks, &scan, pipeline->now_ns);
    if (newcomer) {
        bool added;
        struct scan_seed *seed = table_put(&scan.seeds, &pid, &added);
        seed->sessions |= newcomer;
        seed->known_ns = added ? pipeline->now_ns : seed->known_ns;
    }

    /* /proc cannot show whose an orphan was, nor that an id meant another task a moment ago. */
    struct world before = *world;
    world->keeps_parents = true;
    world->reuse_before_ns = MIN(world->reuse_before_ns, pipeline->now_ns);
    for (int32_t id = FIRST_ID; id < END_ID; id++) {
        for (int32_t at = id; task(world, id)->threads && at; at = task(world, at)->parent_pid)
            task(world, id)->sessions |= at == pid ? newcomer : 0;
    }
    world_live(world, steps);
    list_processes(world, &scan);
    world->keeps_parents = before.keeps_parents;
    world_live(world, steps);
    vec_foreach(found, &scan.processes) {
        found->first_sideband = scan.sidebands.len;
        if (found->sessions && (found->described || scan.threads_of_all))
            describe(world, &scan, found->key, found->described);
        found->end_sideband = scan.sidebands.len;
    }
    world_live(world, steps);
    world->reuse_before_ns = before.reuse_before_ns;

    pipeline->now_ns += NS_PER_USEC;
    pipeline_drain(pipeline);
    task_table_end_scan(&pipeline->tasks, &scan, ~(session_mask)0, pipeline->now_ns);
    if (pipeline->tasks.wanted && steps)
        world_scan(world, 0, 0, 0);
}

static int compare_lines(const void *a, const void *b, void *context) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static void assert_same_lines(struct lines *found, struct lines *expected) {
    vec_sort(&found->all, compare_lines, NULL);
    vec_sort(&expected->all, compare_lines, NULL);
    for (size_t i = 0; i < MAX(found->all.len, expected->all.len); i++)
        assert_string_equal(i < found->all.len ? found->all.items[i] : "",
                            i < expected->all.len ? expected->all.items[i] : "");
}

/* Netlink tells of no names. */
static void add_thread(const struct world *world, struct lines *lines, int32_t pid, int32_t tid,
                       session_mask sessions, const char *comm) {
    vec_push(&lines->all, xasprintf("%d %d in %" PRIx64 " %s", pid, tid, sessions,
                                    world->tellers & BY_RING ? comm : ""));
}

void world_check_map(struct world *world) {
    const struct thread_map *map = &world->pipeline.tasks.map;
    AUTO(lines_free) struct lines found = {}, expected = {};
    pipeline_drain(&world->pipeline);
    vec_foreach(thread, &map->threads) {
        if (!thread->dead)
            add_thread(world, &found, thread->pid, thread->key,
                       thread_map_process(map, thread->pid)->sessions, thread->traits.comm);
    }
    for (int32_t tid = FIRST_ID; tid < END_ID; tid++) {
        const struct world_task *thread = task(world, tid);
        struct label_text name = spell("name", thread->name);
        if (thread->pid && task(world, thread->pid)->sessions)
            add_thread(world, &expected, thread->pid, tid, task(world, thread->pid)->sessions,
                       name.text);
    }
    assert_same_lines(&found, &expected);

    size_t population[MAX_LIVE_SESSIONS] = {};
    process_foreach(process, map) {
        mask_foreach(slot, process->sessions)
            population[slot]++;
    }
    assert_memory_equal(population, map->population, sizeof(population));
}

static const char *file_of(const struct profile *profile, const struct path *path) {
    return basename(profile_text(profile, profile_location(profile, path->location)->dso));
}

void world_check_samples(struct world *world, unsigned workers) {
    AUTO(source_freep)
    struct source *source = synthetic_source(synthetic_tree(&world->pipeline.store));
    AUTO(profile_freep) struct profile *profile = NULL;
    AUTO(lines_free) struct lines found = {};
    struct query query = QUERY_EVERYTHING;
    query.needs = NEED_PID | NEED_TID | NEED_COMM | NEED_CALLERS;
    struct error err;
    if (profile_build_with(source, &query, workers, &profile, &err) < 0)
        fail_msg("%s", err.message);
    vec_foreach(cell, &profile->cells) {
        const struct label *label = profile_label(profile, cell->key.label);
        const struct path *leaf = profile_path(profile, cell->key.stack);
        for (uint64_t i = 0; i < cell->samples; i++)
            vec_push(&found.all,
                     xasprintf("%d %d %s %s %s", label->pid, label->tid,
                               profile_text(profile, label->comm), file_of(profile, leaf),
                               file_of(profile, profile_path(profile, leaf->parent))));
    }
    assert_true(world->sampled.all.len > 0);
    assert_same_lines(&found, &world->sampled);
}
