#include "capture/bpf/bpf_source.h"

#define BATCH_CELLS 1024

/* Its place in the first bank, or TASK_COUNTERS if it needs a perf event. */
static enum task_counter task_counter_of(const struct event *event) {
    static const struct {
        uint64_t config;
        enum task_counter counter;
    } rows[] = {
        {PERF_COUNT_SW_TASK_CLOCK, TASK_CLOCK},
        {PERF_COUNT_SW_CPU_CLOCK, TASK_CLOCK},
        {PERF_COUNT_SW_CONTEXT_SWITCHES, TASK_SWITCHES},
        {PERF_COUNT_SW_CPU_MIGRATIONS, TASK_MIGRATIONS},
        {PERF_COUNT_SW_PAGE_FAULTS, TASK_FAULTS},
        {PERF_COUNT_SW_PAGE_FAULTS_MIN, TASK_MINOR_FAULTS},
        {PERF_COUNT_SW_PAGE_FAULTS_MAJ, TASK_MAJOR_FAULTS},
    };
    bool is_plain = event->variants[0].type == PERF_TYPE_SOFTWARE && !event->exclude_user &&
                    !event->exclude_kernel;
    for (size_t i = 0; is_plain && i < ARRAY_LEN(rows); i++)
        if (rows[i].config == event->variants[0].config)
            return rows[i].counter;
    return TASK_COUNTERS;
}

/* A group of hardware events must be one bank, and any other may be several. If there is no room
 * for it, the group is left to the perf source. */
static int open_group(struct bpf_source *bpf, const struct capture_request *request, size_t number,
                      session_mask session, struct error *err) {
    const struct count_group *group = &request->plan->groups.items[number];
    AUTO(vec_free) struct events opened = {};
    struct recording_counter found[GROUP_MAX_EVENTS] = {};
    for (size_t i = 0; i < group->events.all.len; i++) {
        found[i] = (struct recording_counter){
            .stream = TASKS_STREAM, .index = task_counter_of(&group->events.all.items[i])};
        if (found[i].index == TASK_COUNTERS) {
            found[i] = (struct recording_counter){.index = (uint32_t)opened.all.len};
            vec_push(&opened.all, group->events.all.items[i]);
        }
    }
    size_t banks = (opened.all.len + BANK_COUNTERS - 1) / BANK_COUNTERS;
    if (!count_group_is_plain(group) || !outputs_have_free_banks(bpf, banks) ||
        (banks > 1 && opened.all.items[0].class != EVENT_SOFTWARE))
        return 0;

    int streams[MAX_BANKS] = {};
    struct stream_spec spec = stream_program_counters_spec();
    spec.program = &bpf->program;
    for (size_t i = 0; i < banks; i++) {
        streams[i] =
            perf_use_stream(bpf->perf, spec, opened.all.items + i * BANK_COUNTERS,
                            MIN(opened.all.len - i * BANK_COUNTERS, BANK_COUNTERS), session, err);
        if (streams[i] < 0)
            return streams[i];
    }
    vec_foreach(place, &request->plan->places) {
        if (!place->supported || place->group != number)
            continue;
        struct recording_counter *counter = &request->counters[place - request->plan->places.items];
        const struct recording_counter *own = &found[place->index];
        counter->stream = own->stream ?: (uint32_t)streams[own->index / BANK_COUNTERS];
        counter->index = own->index % BANK_COUNTERS;
        bpf->counting |= session;
        bpf->counting_tasks |= own->stream ? session : 0;
    }
    return 0;
}

int counts_open(struct bpf_source *bpf, const struct capture_request *request, session_mask session,
                struct error *err) {
    int r = 0;
    for (size_t i = 0; r >= 0 && i < request->plan->groups.len; i++)
        r = open_group(bpf, request, i, session, err);
    return r;
}

static session_mask users_of(const struct bpf_source *bpf, size_t bank) {
    const struct stream *stream = bpf->banks[bank];
    return bank == 0 ? bpf->counting_tasks : stream ? stream->users & bpf->counting : 0;
}

void counts_update(struct bpf_source *bpf) {
    struct program_settings *settings = bpf->settings;
    uint32_t count = 0;
    for (uint32_t i = 0; i < MAX_BANKS; i++) {
        const struct stream *stream = bpf->banks[i];
        settings->banks[i] = (struct bank){lanes_of(users_of(bpf, i)),
                                           (uint8_t)(stream ? stream->events.all.len : 0)};
        count = settings->banks[i].lanes ? i + 1 : count;
    }
    settings->bank_count = count;
    settings->counting = lanes_of(bpf->counting);
    bpf->source.context->tasks->map.remembering = bpf->counting;
}

static uint32_t end_interval_on(const struct bpf_source *bpf, uint32_t cpu, bool may_keep_cells) {
    int fd = bpf_program__fd(bpf->programs->progs.end_interval);
    uint64_t arguments[] = {cpu, may_keep_cells};
    LIBBPF_OPTS(bpf_test_run_opts, options, .ctx_in = arguments, .ctx_size_in = sizeof(arguments),
                .flags = BPF_F_TEST_RUN_ON_CPU, .cpu = cpu);
    if (bpf_prog_test_run_opts(fd, &options) == -ENXIO) { /* it has just gone offline */
        options.flags = options.cpu = 0;
        bpf_prog_test_run_opts(fd, &options);
    }
    return options.retval;
}

static void end_interval(struct bpf_source *bpf) {
    const int max_runs = 8;
    __atomic_add_fetch(&bpf->settings->count_epoch, 1, __ATOMIC_SEQ_CST);
    bpf->unattributed.len = 0;
    vec_foreach(cpu, &bpf->perf->cpus.all) {
        uint32_t result = INTERVAL_UNFINISHED;
        for (int run = 1; run <= max_runs && result == INTERVAL_UNFINISHED; run++)
            result = end_interval_on(bpf, *cpu, run < max_runs);
        vec_push(&bpf->unattributed, result);
    }
}

/* While a session starts, a thread that was already running may add a turn that began before its
 * counters were first read. One more interval takes that away from the session's first. */
void counts_end_interval(struct bpf_source *bpf) {
    if (bpf->counting & ~bpf->source.context->live) {
        end_interval(bpf);
        counts_send(bpf);
    }
    end_interval(bpf);
}

static uint32_t stream_of(const struct bpf_source *bpf, size_t bank) {
    return bank == 0 ? TASKS_STREAM : bpf->banks[bank]->id;
}

/* The kernel has said in which lanes the thread was as it ran. The task table says which of their
 * sessions it has been in during the interval, and which may know of it. */
static session_mask identify(struct source_context *context, const struct count_key *key,
                             const struct count_cell *cell, struct thread_state *ret) {
    struct task_table *tasks = context->tasks;
    if (context->samples_cgroups)
        task_table_place(tasks, key->tid, cell->cgroup);
    const struct former_thread *former = table_find(&tasks->map.former, &key->tid);
    const struct former_thread *leader = table_find(&tasks->map.former, &key->pid);
    const struct map_thread *thread = thread_map_thread(&tasks->map, key->tid);
    session_mask sessions = former ? former->sessions : 0;
    if (thread && thread->pid == key->pid) {
        int64_t time_ns = thread->dead ? thread->heard_ns : (int64_t)cell->time_ns;
        sessions |=
            task_table_sessions(tasks, &(struct record_origin){time_ns, 0, key->pid, key->tid});
        sessions &= ~thread_map_process(&tasks->map, key->pid)->barred;
        ret->since_ns = thread->named_ns;
        memcpy(ret->comm, thread->traits.comm, COMM_BYTES);
    } else if (former) {
        *ret = former->state;
    }
    if (leader && (int64_t)cell->time_ns < leader->exec_ns)
        sessions &= ~leader->dormant;
    return sessions & sessions_of_lanes(key->lanes) & context->live;
}

static void send_cell(struct bpf_source *bpf, const struct count_key *key,
                      const struct count_cell *cell) {
    struct source_context *context = bpf->source.context;
    struct counts_message counts = {.cpu = key->cpu, .pid = key->pid, .tid = key->tid};
    size_t bank = key->bank % MAX_BANKS;
    session_mask sessions = users_of(bpf, bank) & identify(context, key, cell, &counts.thread);
    if (!sessions)
        return;
    counts.stream = stream_of(bpf, bank);
    task_table_annotate_counts(context->tasks, &counts);
    struct group_reading sum = {cell->sum.enabled_ns, cell->sum.running_ns};
    memcpy(sum.values, cell->sum.values, sizeof(cell->sum.values));
    record_queue_counts(context->tasks->map.queue, sessions, &counts, &sum, BANK_COUNTERS);
}

/* Which bank has lost it is not known, so each session is told under its last. */
static void send_unattributed(struct bpf_source *bpf, uint32_t cpu, uint32_t result) {
    const struct source_context *context = bpf->source.context;
    session_mask left = sessions_of_lanes((lane_mask)result) & context->live;
    struct group_reading sum = {.enabled_ns = (uint64_t)(result >> LANES) * NS_PER_USEC};
    sum.running_ns = sum.enabled_ns;
    for (size_t bank = MAX_BANKS; bank-- > 0;) {
        session_mask sessions = left & users_of(bpf, bank);
        left &= ~sessions;
        if (sessions)
            record_queue_counts(context->tasks->map.queue, sessions,
                                &(struct counts_message){stream_of(bpf, bank), cpu, OWNER_NOBODY},
                                &sum, BANK_COUNTERS);
    }
}

void counts_send(struct bpf_source *bpf) {
    __auto_type maps = &bpf->programs->maps;
    int fd = bpf_map__fd(bpf->settings->count_epoch % 2 ? maps->even_counts : maps->odd_counts);
    AUTO_FREE struct count_key *keys = xreallocarray(NULL, BATCH_CELLS, sizeof(*keys));
    AUTO_FREE struct count_cell *cells = xreallocarray(NULL, BATCH_CELLS, sizeof(*cells));
    uint32_t position = 0;
    for (int r = 0; r >= 0;) {
        uint32_t count = BATCH_CELLS;
        r = bpf_map_lookup_and_delete_batch(fd, &position, &position, keys, cells, &count, NULL);
        for (uint32_t i = 0; (r >= 0 || r == -ENOENT) && i < count; i++)
            send_cell(bpf, &keys[i], &cells[i]);
    }
    for (size_t i = 0; i < MIN(bpf->unattributed.len, bpf->perf->cpus.all.len); i++)
        send_unattributed(bpf, bpf->perf->cpus.all.items[i], bpf->unattributed.items[i]);
    table_clear(&bpf->source.context->tasks->map.former);
}
