/* What a session is told: its gaps, its warnings and its cost. */
#include "base/human.h"
#include "capture/heap/internal.h"

#define MAX_WARNINGS 8

/* A greater one is the difference of two nearly equal times. */
#define SLOWDOWN_TOLD 5.0

#define STARTING "a process had no probes yet, as when it has just started"
#define NO_ROOM "there was no room for some sampled allocations"

static const char *const problems[] = {
    [PROBES_NO_ALLOCATOR] = "a process has no allocator that perfd knows, or is linked statically "
                            "and stripped",
    [PROBES_NO_PROGRAM] = "only Go programs can be followed without uprobes and BPF, and perfd "
                          "cannot use those here",
    [PROBES_DENIED] = "only Go programs can be followed without probes, and those are for "
                      "administrators; use sudo or --memory, or ask for \"user-probes = yes\" in "
                      "perfd.conf",
    [PROBES_TOO_MANY] = "a process was left out, since perfd follows only so many for each user",
    [PROBES_32BIT] = "perfd does not probe 32-bit processes",
    [PROBES_REFUSED] = "a process's allocator could not be probed; perfd's log may say why",
};

const char *heap_problem(enum probes_state state) {
    return problems[state];
}

static const char *problem_of(const struct heap_process *process, unsigned slot) {
    const struct go_poller *poller = heap_process_poller(process, slot);
    if (process->ended & SLOT_MASK(slot))
        return process->cause;
    if (poller)
        return go_poller_problem(poller);
    return process->state == PROBES_BUSY ? STARTING : problems[process->state];
}

/* An answer gives one cause for any one time, so the least telling must not hide another. */
void heap_note_gaps(struct heap_source *heap, int64_t since_ns, int64_t now_ns) {
    mask_foreach(slot, heap->sessions & heap->source.context->live) {
        struct heap_session *session = &heap->of_slot[slot];
        struct holding_message *gap = &session->gap;
        vec_foreach(process, &heap->processes) {
            bool has_skipped = process->slot && process->slot->skipped != process->skipped;
            const char *cause = has_skipped ? NO_ROOM : problem_of(process, (unsigned)slot);
            if (!cause || !(process->sessions & SLOT_MASK(slot)))
                continue;
            if (!gap->cause)
                *gap = (struct holding_message){HOLDING_MISS, HOLDING_HEAP,
                                                .since_ns = MAX(since_ns, session->live_ns)};
            if (!gap->cause || streq(gap->cause, STARTING))
                gap->cause = cause;
            session->gap_until_ns = now_ns;
        }
    }
    vec_foreach(process, &heap->processes)
        process->skipped = process->slot ? process->slot->skipped : 0;
}

void heap_send_gaps(struct heap_source *heap) {
    struct source_context *context = heap->source.context;
    mask_foreach(slot, heap->sessions & context->live) {
        struct heap_session *session = &heap->of_slot[slot];
        if (session->gap.cause)
            record_queue_holding(context->tasks->map.queue, SLOT_MASK(slot), session->gap_until_ns,
                                 &session->gap);
        session->gap.cause = NULL;
    }
}

static char *describe(const struct heap_source *heap, const struct heap_process *process,
                      const char *problem) {
    const struct map_thread *thread =
        thread_map_thread(&heap->source.context->tasks->map, process->key);
    AUTO_FREE char *who =
        xasprintf("PID %d (%s)", process->key, thread ? thread->traits.comm : "?");
    if (problem == problems[PROBES_NO_PROGRAM] && heap->without_program.message[0])
        return xasprintf("the heap of %s is not recorded: that takes BPF, and %s", who,
                         heap->without_program.message);
    if (streq(problem, STARTING))
        return xasprintf("the heap of %s is recorded once its files have been read", who);
    if (!streq(problem, TOO_SLOW))
        return xasprintf("the heap of %s: %s", who, problem);
    return xasprintf("the probes came off %s, which they slowed by %s %.0f%%; allow more with "
                     "--max-slowdown, or use --memory, which costs little",
                     who, process->slowdown < SLOWDOWN_TOLD ? "about" : "over",
                     100 * MIN(process->slowdown, SLOWDOWN_TOLD));
}

void heap_status(struct event_source *source, session_mask sessions, struct source_status *status,
                 struct warnings *warnings) {
    const struct heap_source *heap = heap_of(source);
    size_t count = 0;
    vec_foreach(process, &heap->processes) {
        const char *problem = NULL;
        mask_foreach(slot, process->sessions & sessions & source->context->live)
            problem = problem ?: problem_of(process, (unsigned)slot);
        bool is_brief =
            problem && streq(problem, STARTING) && heap->review_ns < process->seen_ns + NS_PER_SEC;
        if (problem && !is_brief && count++ < MAX_WARNINGS)
            vec_push(&warnings->all, describe(heap, process, problem));
    }
    if (count > MAX_WARNINGS)
        vec_push(&warnings->all, xasprintf("the heap is not wholly recorded for %s more",
                                           human_count((int64_t)(count - MAX_WARNINGS)).text));
}

struct heap_cost heap_source_cost(struct event_source *source, session_mask session) {
    struct heap_cost cost = {};
    vec_foreach(process, &heap_of(source)->processes) {
        const struct go_poller *poller =
            heap_process_poller(process, (unsigned)__builtin_ctzll(session));
        cost.go_processes += poller && go_poller_is_reading(poller);
        if (!process->measured.time_ns || !(process->sessions & session))
            continue;
        struct probe_usage first = process->first, last = process->measured;
        cost.probed_processes++;
        cost.calls_per_sec += (double)(last.calls - first.calls) * NS_PER_SEC /
                              (double)(last.time_ns - first.time_ns);
        cost.slowdown = MAX(cost.slowdown, slowdown_between(first, last));
    }
    return cost;
}
