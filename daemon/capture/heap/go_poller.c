#include "capture/heap/go_poller.h"

#include "heap/go_profile.h"
#include "runtime/runtime_reader.h"
#include "runtime/wire.h"

/* Readings take at most a fiftieth of a CPU, however large the profile is. */
#define LEAST_PAUSE_NS NS_PER_SEC
#define MOST_PAUSE_NS (60 * NS_PER_SEC)
#define PAUSE_FACTOR 50

/* A block's number goes below the session's slot, to make the address by which it is released. */
#define BLOCK_BITS 56

static const char *const problems[GO_STATES] = {
    [GO_CUT] = "a Go program's heap profile is larger than perfd reads, so some of it is missing",
    [GO_NO_PROFILE] = "a Go program keeps no heap profile; have it import net/http/pprof, or set "
                      "runtime.MemProfileRate to 524288",
    [GO_UNPUBLISHED] = "a Go program's heap profile was still empty, since it counts an allocation "
                       "only two garbage collections later",
    [GO_UNREADABLE] = "a Go program's heap profile could not be read",
    [GO_UNKNOWN_LAYOUT] = "a Go program's heap profile is not laid out as in Go 1.18 to 1.26",
    [GO_STRIPPED] = "a Go program is stripped, so perfd cannot find its heap profile; build it "
                    "without -ldflags=-s, and do not strip it",
    [GO_OTHER_MACHINE] = "perfd reads Go's heap profile only on x86-64",
};

struct go_poller {
    struct io_pool *pool;
    struct task_table *tasks;
    unsigned slot;
    enum initial_heap initial;
    bool is_starting, is_asking;
    int32_t pid;
    struct attach_request request;
    struct runtime_opening *opening; /* and afterwards, */
    struct runtime_reader *reader;   /* unless it has failed for good */
    int64_t due_ns, cpu_ns;
    const char *problem;
};

struct go_poller *go_poller_new(const struct go_poller_options *options) {
    struct go_poller *poller = xnew(struct go_poller, 1);
    *poller = (struct go_poller){
        options->pool,
        options->tasks,
        options->slot,
        options->initial,
        true,
        .pid = options->file->pid,
        .request = {.start = options->file->start, .offset = options->offset, .has_memory = true},
        .opening = runtime_opening_start(options->opener, options->file),
    };
    return poller;
}

static void give_up(struct go_poller *poller, const char *problem) {
    if (poller->reader)
        runtime_reader_free(TAKE_PTR(poller->reader));
    poller->problem = problem;
    poller->is_starting = false;
}

void go_poller_free(struct go_poller *poller) {
    runtime_opening_free(poller->opening);
    give_up(poller, NULL);
    free(poller);
}

/* The next drain finds the reply. */
static void ignore_reply(void *context) {
}

static void ask(struct go_poller *poller, bool is_first) {
    struct buffer *out = runtime_reader_requests(poller->reader);
    buffer_put_u8(out, REQUEST_GO_HEAP);
    buffer_put(out, &poller->request, is_first ? sizeof(poller->request) : 0);
    poller->is_asking = runtime_reader_send(poller->reader);
}

/* The process may have called exec before its memory was opened, and be another user's by now. */
static void take_opening(struct go_poller *poller) {
    struct opened_runtime opened = {-1, -1};
    int r = runtime_opening_take(poller->opening, &opened);
    if (r == -EINPROGRESS)
        return;
    runtime_opening_free(TAKE_PTR(poller->opening));
    const struct target *target = poller->tasks->targets[poller->slot];
    poller->reader = runtime_reader_new(poller->pool, opened.user, ignore_reply, NULL);
    if (opened.file_fd >= 0)
        runtime_reader_add_fd(poller->reader, opened.file_fd);
    if (opened.memory_fd >= 0)
        runtime_reader_add_fd(poller->reader, opened.memory_fd);
    if (r < 0 || opened.memory_fd < 0 || (target->restricted && target->owner.uid != opened.owner))
        give_up(poller, problems[GO_UNREADABLE]);
    else
        ask(poller, true);
}

static void send_change(const struct go_poller *poller, struct record_origin origin,
                        const struct go_change *change) {
    session_mask session = SLOT_MASK(poller->slot);
    struct record_queue *queue = poller->tasks->map.queue;
    uint64_t address =
        (uint64_t)poller->slot << BLOCK_BITS | change->block % (UINT64_C(1) << BLOCK_BITS);
    if (!change->is_take) {
        record_queue_holding(
            queue, session, origin.time_ns,
            &(struct holding_message){HOLDING_RELEASE, HOLDING_HEAP, origin.pid, address,
                                      .size_bytes = change->is_last ? UINT64_MAX : change->bytes});
        return;
    }
    if (change->is_initial && poller->initial == INITIAL_KNOWN)
        return;
    /* A chain begins with the instruction that was running, which here is the call. */
    uint64_t chain[1 + GO_MAX_FRAMES] = {PERF_CONTEXT_USER};
    memcpy(chain + 1, change->frames, change->frame_count * sizeof(*chain));
    chain[1] -= chain[1] != 0;
    struct sample_message message = {
        .value = {change->is_initial && poller->initial == INITIAL_FOUND ? VALUE_HEAP_FOUND
                                                                         : VALUE_HEAP,
                  .amount = change->bytes, .address = address},
        .max_chain = change->is_whole ? UNWIND_MAX_FRAMES : 1,
        .sample = {origin, PERF_RECORD_MISC_USER, chain[1], .chain = chain,
                   .chain_length = 1 + change->frame_count},
    };
    task_table_annotate(poller->tasks, session, &message);
    record_queue_sample(queue, session, &message);
}

/* The profile does not say which thread allocated, so all goes to one that the session covers. */
static bool find_origin(const struct go_poller *poller, int64_t now_ns, struct record_origin *ret) {
    const struct thread_map *map = &poller->tasks->map;
    const struct process *process = thread_map_process(map, poller->pid);
    *ret = (struct record_origin){now_ns, 0, poller->pid};
    for (int32_t tid = process ? process->first_tid : 0; tid && ret->tid != poller->pid;) {
        const struct map_thread *thread = thread_map_thread(map, tid);
        if (!thread->dead && thread_map_sessions(process, thread) & SLOT_MASK(poller->slot))
            ret->tid = tid;
        tid = thread->next_tid;
    }
    return ret->tid && task_table_sessions(poller->tasks, ret) & SLOT_MASK(poller->slot);
}

static void take_reply(struct go_poller *poller, int64_t now_ns) {
    struct cursor reply = {};
    uint64_t culprit;
    int r = runtime_reader_take(poller->reader, &reply, &culprit);
    if (r == 0)
        return;
    poller->is_asking = false;
    uint8_t state = cursor_u8(&reply);
    struct record_origin origin;
    if (r < 0 || state >= GO_STATES || !find_origin(poller, now_ns, &origin))
        cursor_fail(&reply);
    struct go_change change;
    int64_t takes = 0;
    for (size_t i = 0; i < GO_MAX_CHANGES + GO_MAX_BLOCKS && go_change_take(&reply, &change); i++) {
        /* Takes that wait for an image are told apart by their times. */
        takes += change.is_take;
        origin.time_ns = now_ns - GO_MAX_CHANGES + MIN(takes, GO_MAX_CHANGES);
        send_change(poller, origin, &change);
    }
    if (reply.failed || state >= GO_UNREADABLE) {
        give_up(poller, problems[reply.failed ? GO_UNREADABLE : state]);
        return;
    }
    if (state == GO_UNFINISHED)
        return;
    poller->problem = problems[state];
    poller->is_starting = false;
    int64_t before_ns = TAKE(poller->cpu_ns, runtime_reader_usage(poller->reader).cpu_ns);
    int64_t pause_ns = before_ns ? (poller->cpu_ns - before_ns) * PAUSE_FACTOR : 0;
    poller->due_ns = now_ns + CLAMP(pause_ns, LEAST_PAUSE_NS, MOST_PAUSE_NS);
}

void go_poller_advance(struct go_poller *poller, int64_t now_ns) {
    if (poller->opening)
        take_opening(poller);
    else if (poller->reader && poller->is_asking)
        take_reply(poller, now_ns);
    else if (poller->reader && now_ns >= poller->due_ns)
        ask(poller, false);
}

bool go_poller_is_starting(const struct go_poller *poller) {
    return poller->is_starting;
}

bool go_poller_is_reading(const struct go_poller *poller) {
    return poller->reader && !poller->is_starting && poller->problem != problems[GO_NO_PROFILE];
}

const char *go_poller_problem(const struct go_poller *poller) {
    return poller->problem;
}
