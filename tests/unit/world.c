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
    unsigned cpu = (unsigned)(test_random(&world->placement) % world->pipeline.tasks->lanes.len);
    return cpu - (cpu % 3 == 2);
}

static bool is_heard(struct world *world, enum teller teller) {
    return world->tellers & teller && below(world, 100) >= world->loss_percent;
}

static void tell(struct world *world, unsigned tellers, struct change change) {
    bool notice = tellers & BY_CONNECTOR && is_heard(world, BY_CONNECTOR);
    if (notice && change.kind == CHANGE_FORK)
        pipeline_notice(&world->pipeline, change);
    if (tellers & BY_RING && is_heard(world, BY_RING))
        pipeline_change(&world->pipeline, any_cpu(world), &change);
    if (notice && change.kind != CHANGE_FORK)
        pipeline_notice(&world->pipeline, change);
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
    tell(world, BY_RING | BY_CONNECTOR,
         (struct change){CHANGE_FORK, child->pid, tid, .fork = {parent, creator}});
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
    tell(world, tellers, (struct change){CHANGE_EXIT, pid, tid});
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
    end_thread(world, tid, BY_RING | BY_CONNECTOR);
}

static struct change mapping(int32_t pid, int32_t tid, unsigned place, const char *path) {
    return (struct change){CHANGE_MAP, pid, tid, .text = path,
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

static void name_thread(struct world *world, int32_t tid, enum change_kind kind) {
    struct label_text name = spell("name", task(world, tid)->name = below(world, NAMES));
    tell(world, BY_RING, (struct change){kind, task(world, tid)->pid, tid, .text = name.text});
}

static void rename_thread(struct world *world, int32_t tid) {
    name_thread(world, tid, CHANGE_RENAME);
}

/* The caller takes the process's id, and nobody is told that its own has gone. */
static void exec(struct world *world, int32_t caller) {
    int32_t pid = task(world, caller)->pid;
    for (int32_t tid = FIRST_ID; tid < END_ID; tid++) {
        if (task(world, tid)->pid == pid)
            end_thread(world, tid, tid == caller ? 0 : BY_RING | BY_CONNECTOR);
    }
    task(world, pid)->pid = pid;
    task(world, pid)->threads = 1;
    name_thread(world, pid, CHANGE_EXEC);
    for (unsigned place = 0; place < WORLD_PLACES; place++)
        map_at(world, pid, place);
    tell(world, BY_CONNECTOR, (struct change){CHANGE_EXEC, pid, pid});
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

static const struct census_seed *true_seed(struct world *world, const struct census *census,
                                           int32_t pid) {
    const struct census_seed *seed = table_find(&census->seeds, &pid);
    return seed && task(world, pid)->born_ns <= seed->known_ns ? seed : NULL;
}

static void list_processes(struct world *world, struct census *census) {
    for (int32_t pid = FIRST_ID; pid < END_ID; pid++) {
        if (!task(world, pid)->threads)
            continue;
        const struct census_seed *seed = true_seed(world, census, pid);
        struct census_process *found = table_put(&census->processes, &pid, NULL);
        found->reused = !seed && table_find(&census->seeds, &pid);
        found->described = !seed || !seed->described;
        for (int32_t at = pid; at; at = task(world, at)->parent_pid) {
            seed = true_seed(world, census, at);
            found->sessions |= seed ? seed->sessions : 0;
        }
    }
}

static void add_found(struct census *census, struct change change) {
    change.text = arena_copy_text(&census->text, change.text, strlen(change.text));
    vec_push(&census->changes, change);
}

static void describe(struct world *world, struct census *census, int32_t pid, bool with_files) {
    for (int32_t tid = FIRST_ID; tid < END_ID; tid++) {
        struct label_text name = spell("name", task(world, tid)->name);
        if (task(world, tid)->pid == pid)
            add_found(census, (struct change){CHANGE_RENAME, pid, tid, .text = name.text});
    }
    for (unsigned place = 0; with_files && task(world, pid)->threads && place < WORLD_PLACES;
         place++) {
        struct label_text path = spell("/missing/file", task(world, pid)->files[place]);
        add_found(census, mapping(pid, pid, place, path.text));
    }
}

void world_census(struct world *world, int32_t pid, session_mask newcomer, unsigned steps) {
    struct pipeline *pipeline = &world->pipeline;
    AUTO(census_free) struct census census = {};
    pipeline_drain(pipeline);
    tracker_begin_census(&pipeline->tracker, &census, pipeline->now_ns);
    if (newcomer) {
        bool added;
        struct census_seed *seed = table_put(&census.seeds, &pid, &added);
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
    list_processes(world, &census);
    world->keeps_parents = before.keeps_parents;
    world_live(world, steps);
    vec_foreach(found, &census.processes) {
        found->first_change = census.changes.len;
        if (found->sessions && (found->described || census.threads_of_all))
            describe(world, &census, found->key, found->described);
        found->end_change = census.changes.len;
    }
    world_live(world, steps);
    world->reuse_before_ns = before.reuse_before_ns;

    pipeline->now_ns += NS_PER_USEC;
    pipeline_drain(pipeline);
    tracker_end_census(&pipeline->tracker, &census, ~(session_mask)0, pipeline->now_ns);
    if (pipeline->tracker.wanted && steps)
        world_census(world, 0, 0, 0);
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

/* The connector tells of no names. */
static void add_thread(const struct world *world, struct lines *lines, int32_t pid, int32_t tid,
                       session_mask sessions, const char *comm) {
    vec_push(&lines->all, xasprintf("%d %d in %" PRIx64 " %s", pid, tid, sessions,
                                    world->tellers & BY_RING ? comm : ""));
}

void world_check_map(struct world *world) {
    const struct thread_map *map = &world->pipeline.tracker.map;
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
    vec_foreach(process, &map->processes) {
        mask_foreach(slot, process->sessions)
            population[slot]++;
    }
    assert_memory_equal(population, map->population, sizeof(population));
}

static const char *file_of(const struct profile *profile, const struct path *path) {
    return basename(profile_text(profile, profile_site(profile, path->site)->dso));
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
