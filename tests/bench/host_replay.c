#include "host_replay.h"

#include <err.h>
#include <sys/eventfd.h>

/* Above any real id, so that nothing looks at a real process. */
#define FIRST_ID 5000000

/* These have one thread, and live for a second. The others share the remaining threads. */
#define BRIEF_PROCESSES HOST_FORKS_PER_SEC
#define THREADS_EACH ((HOST_THREADS - BRIEF_PROCESSES) / (HOST_PROCESSES - BRIEF_PROCESSES))

/* Where a sample has its ids and time: after the header and the address. */
#define IDS_OFFSET 16

struct ids {
    int32_t pid, tid;
};

struct trailer {
    struct ids ids;
    int64_t time_ns;
};

struct slot {
    uint32_t size_bytes;
    uint32_t thread; /* of the corpus */
};

struct replay_cpu {
    struct ring *samples, *tasks;
    VEC(struct slot) slots; /* one lap of the ring, but for a record that fills the rest */
    size_t next;
};

typedef VEC(struct ids) thread_list;

struct replay {
    struct event_source source; /* it passes the notices to `netlink` */
    struct event_source *sources[4];
    struct netlink_source *netlink;
    struct perf_source *perf;
    int wake_fd;
    pthread_mutex_t lock; /* of `notices` */
    VEC(struct sideband_record) notices;

    const struct corpus *corpus;
    struct replay_cpu cpus[HOST_CPUS];
    thread_list *threads; /* those that behave as each of the corpus's */
    struct brief {
        size_t thread, index;
    } brief[BRIEF_PROCESSES];
    size_t processes, forks;
    int32_t last_id;
    uint64_t random;
};

static size_t pick(struct replay *replay, size_t limit) {
    return (size_t)((hash_mix(hash_mix(1, replay->random++), 0) >> 32) * limit >> 32);
}

static struct replay *replay_of(struct event_source *source) {
    return container_of(source, struct replay, source);
}

static int replay_open(struct event_source *source, const struct capture_request *request,
                       session_mask session, struct error *err) {
    source->context->tasks->map.hears_notices = true;
    return source_watch(source->context, replay_of(source)->wake_fd, WAKE_TASKS);
}

static void pass_notices(struct event_source *source, struct merge *merge) {
    struct replay *replay = replay_of(source);
    pthread_mutex_lock(&replay->lock);
    vec_foreach(notice, &replay->notices)
        vec_push(&replay->netlink->notices.all, *notice);
    replay->notices.len = 0;
    pthread_mutex_unlock(&replay->lock);
}

static void replay_close(struct event_source *source, session_mask sessions) {
}

static void replay_status(struct event_source *source, session_mask sessions,
                          struct source_status *status, struct warnings *warnings) {
}

struct replay *replay_new(const struct corpus *corpus) {
    static const struct event_source_ops ops = {.open = replay_open,
                                                .close = replay_close,
                                                .add_cursors = pass_notices,
                                                .status = replay_status};
    struct replay *replay = xnew(struct replay, 1);
    replay->source.ops = &ops;
    replay->netlink = container_of(netlink_source_new(0), struct netlink_source, source);
    replay->perf = perf_source_new_simulated(HOST_CPUS, 0);
    replay->sources[0] = &replay->source;
    replay->sources[1] = &replay->netlink->source;
    replay->sources[2] = &replay->perf->source;
    replay->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    pthread_mutex_init(&replay->lock, NULL);
    replay->corpus = corpus;
    replay->threads = xcalloc(corpus->threads.len, sizeof(*replay->threads));
    replay->last_id = FIRST_ID;
    return replay;
}

struct event_source *const *replay_sources(struct replay *replay) {
    return replay->sources;
}

static uint8_t *ring_at(const struct ring *ring, uint64_t position) {
    return (uint8_t *)ring->data + (position & (ring->size_bytes - 1));
}

static bool has_room(const struct ring *ring, size_t size_bytes) {
    uint64_t tail = __atomic_load_n(&ring->control->data_tail, __ATOMIC_ACQUIRE);
    return ring->control->data_head + size_bytes - tail < ring->size_bytes;
}

static void publish(const struct ring *ring, size_t size_bytes) {
    __atomic_store_n(&ring->control->data_head, ring->control->data_head + size_bytes,
                     __ATOMIC_RELEASE);
}

static void fill_ring(struct replay *replay, struct replay_cpu *cpu) {
    const struct corpus *corpus = replay->corpus;
    size_t filler_bytes = sizeof(struct perf_event_header) + 24 + sizeof(struct trailer), at = 0;
    for (;;) {
        const struct corpus_sample *sample =
            &corpus->samples.items[pick(replay, corpus->samples.len)];
        size_t size_bytes = sample->start->size;
        if (at + size_bytes + filler_bytes > cpu->samples->size_bytes)
            break;
        memcpy(ring_at(cpu->samples, at), sample->start, sample->start_bytes);
        at += size_bytes;
        memcpy(ring_at(cpu->samples, at - 8), &sample->stack_bytes, 8);
        vec_push(&cpu->slots, {(uint32_t)size_bytes, (uint32_t)sample->thread});
    }
    /* A record that the daemon ignores. */
    struct perf_event_header filler = {PERF_RECORD_UNTHROTTLE, 0,
                                       (uint16_t)(cpu->samples->size_bytes - at)};
    memset(ring_at(cpu->samples, at), 0, filler.size);
    memcpy(ring_at(cpu->samples, at), &filler, sizeof(filler));
    vec_last(&cpu->slots)->size_bytes += filler.size;
    memset(ring_at(cpu->tasks, 0), 0, cpu->tasks->size_bytes);
}

void replay_fill_rings(struct replay *replay) {
    for (size_t i = 0; i < HOST_CPUS; i++) {
        replay->cpus[i].tasks = &replay->perf->streams.items[0]->cpu_events.items[i].ring;
        replay->cpus[i].samples = &replay->perf->streams.items[1]->cpu_events.items[i].ring;
        fill_ring(replay, &replay->cpus[i]);
    }
}

/* Replaces the ids at the start of `record`, and its trailer. */
static void write_task_record(const struct replay_cpu *cpu, const struct perf_event_header *record,
                              struct ids first, struct ids task) {
    uint8_t bytes[UINT16_MAX];
    struct trailer trailer = {task, monotonic_ns()};
    memcpy(bytes, record, record->size);
    memcpy(bytes + sizeof(*record), &first, sizeof(first));
    memcpy(bytes + record->size - sizeof(trailer), &trailer, sizeof(trailer));
    if (!has_room(cpu->tasks, record->size))
        errx(1, "a ring of task records was full");
    for (size_t i = 0; i < record->size; i += 8)
        memcpy(ring_at(cpu->tasks, cpu->tasks->control->data_head + i), bytes + i, 8);
    publish(cpu->tasks, record->size);
}

static void notify(struct replay *replay, enum sideband_kind kind, struct ids task,
                   int32_t parent) {
    pthread_mutex_lock(&replay->lock);
    vec_push(&replay->notices,
             {kind, task.pid, task.tid, 0, monotonic_ns(), "", .fork = {parent, parent}});
    pthread_mutex_unlock(&replay->lock);
    eventfd_write(replay->wake_fd, 1);
}

static void fork_or_exit(struct replay *replay, const struct replay_cpu *cpu, uint32_t type,
                         struct ids task, int32_t parent) {
    struct {
        struct perf_event_header header;
        struct ids pids, tids;
        int64_t time_ns;
        struct trailer trailer;
    } record = {{type, 0, sizeof(record)}, .tids = {task.tid, parent}, monotonic_ns()};
    notify(replay, type == PERF_RECORD_FORK ? SIDEBAND_FORK : SIDEBAND_EXIT, task, parent);
    write_task_record(cpu, &record.header, (struct ids){task.pid, parent}, task);
}

static struct ids start_process(struct replay *replay, size_t thread) {
    const struct corpus_program *program =
        &replay->corpus->programs.items[replay->corpus->threads.items[thread].program];
    const struct replay_cpu *cpu = &replay->cpus[pick(replay, HOST_CPUS)];
    int32_t pid = ++replay->last_id;
    struct ids task = {pid, pid};
    fork_or_exit(replay, cpu, PERF_RECORD_FORK, task, getpid());
    struct {
        struct perf_event_header header;
        struct ids ids;
        char comm[sizeof(program->comm)];
        struct trailer trailer;
    } exec = {{PERF_RECORD_COMM, PERF_RECORD_MISC_COMM_EXEC, sizeof(exec)}};
    memcpy(exec.comm, program->comm, sizeof(exec.comm));
    write_task_record(cpu, &exec.header, task, task);
    vec_foreach(mapping, &program->mappings)
        write_task_record(cpu, *mapping, task, task);
    notify(replay, SIDEBAND_EXEC, task, 0);
    return task;
}

void replay_add_processes(struct replay *replay, size_t count) {
    const struct corpus *corpus = replay->corpus;
    if (corpus->threads.len > HOST_PROCESSES / 2)
        errx(1, "the programs have too many threads");
    for (size_t i = replay->processes; i < replay->processes + count; i++) {
        size_t thread = i < corpus->threads.len
                            ? i
                            : corpus->samples.items[pick(replay, corpus->samples.len)].thread;
        thread_list *threads = &replay->threads[thread];
        struct ids task = *vec_push(threads, start_process(replay, thread));
        size_t from_end = HOST_PROCESSES - 1 - i;
        if (from_end < BRIEF_PROCESSES)
            replay->brief[from_end] = (struct brief){thread, threads->len - 1};
        for (size_t j = 1; j < THREADS_EACH && from_end >= BRIEF_PROCESSES; j++)
            fork_or_exit(replay, &replay->cpus[i % HOST_CPUS], PERF_RECORD_FORK,
                         *vec_push(threads, {task.pid, ++replay->last_id}), task.pid);
    }
    replay->processes += count;
}

static void replace_process(struct replay *replay) {
    const struct brief *brief = &replay->brief[replay->forks++ % BRIEF_PROCESSES];
    struct ids *task = &replay->threads[brief->thread].items[brief->index];
    fork_or_exit(replay, &replay->cpus[pick(replay, HOST_CPUS)], PERF_RECORD_EXIT, *task, getpid());
    *task = start_process(replay, brief->thread);
}

static void write_sample(struct replay *replay, struct replay_cpu *cpu) {
    const struct slot *slot = &cpu->slots.items[cpu->next];
    if (!has_room(cpu->samples, slot->size_bytes))
        return;
    const thread_list *threads = &replay->threads[slot->thread];
    struct trailer origin = {threads->items[pick(replay, threads->len)], monotonic_ns()};
    memcpy(ring_at(cpu->samples, cpu->samples->control->data_head + IDS_OFFSET), &origin,
           sizeof(origin));
    cpu->next = (cpu->next + 1) % cpu->slots.len;
    if (cpu->next == 0) /* the trailer of the record that fills the lap */
        memcpy(ring_at(cpu->samples, -sizeof(origin)), &origin, sizeof(origin));
    publish(cpu->samples, slot->size_bytes);
}

uint64_t replay_run(struct replay *replay, uint32_t frequency_hz, int64_t for_ns) {
    uint64_t samples = 0, forks = 0;
    for (int64_t start_ns = monotonic_ns(), spent_ns = 0; spent_ns < for_ns;) {
        nanosleep(&(struct timespec){.tv_nsec = NS_PER_MSEC}, NULL);
        spent_ns = MIN(monotonic_ns() - start_ns, for_ns);
        for (; forks < (uint64_t)(spent_ns * HOST_FORKS_PER_SEC / NS_PER_SEC); forks++)
            replace_process(replay);
        for (; samples < (uint64_t)(spent_ns * frequency_hz * HOST_CPUS / NS_PER_SEC); samples++)
            write_sample(replay, &replay->cpus[samples % HOST_CPUS]);
    }
    return samples;
}

double replay_copy_ns(const struct replay *replay) {
    size_t size_bytes = replay->cpus[0].samples->size_bytes, records = 0;
    AUTO_FREE uint8_t *copy = xmemdup(replay->cpus[0].samples->data, size_bytes);
    /* Reading the pages that were never written maps them, which is not to be timed. */
    int64_t start_ns = 0;
    for (size_t i = 0; i < 2 * (size_t)HOST_CPUS; i++) {
        start_ns = i == HOST_CPUS ? clock_ns(CLOCK_THREAD_CPUTIME_ID) : start_ns;
        memcpy(copy, replay->cpus[i % HOST_CPUS].samples->data, size_bytes);
        __asm__ volatile("" : : "r"(copy) : "memory");
        records += i < HOST_CPUS ? replay->cpus[i].slots.len : 0;
    }
    return (double)(clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns) / (double)records * HOST_CPUS;
}
