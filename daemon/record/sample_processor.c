#include "record/sample_processor.h"

/* Beyond the first limit a waiting sample gives up its stack bytes; beyond the second, its names.
 */
#define WAITING_WHOLE_BYTES (24 * MIB)
#define WAITING_MAX_BYTES (32 * MIB)
#define WAITING_MAX_NS (30 * NS_PER_SEC)
#define WAITING_CAUSE "a file took too long to read"

/* A sample can be stored before its JIT map or another stack is read, so it does not crowd out
 * those that cannot. */
#define WAITING_FOR_MAPS_BYTES (16 * MIB)

static int image_of(void *context, uint32_t module, struct image **ret) {
    struct scribe *scribe = context;
    if (modules_pending(&scribe->modules, module)) {
        scribe->blocker = module;
        return -EAGAIN;
    }
    *ret = modules_image(&scribe->modules, module);
    return 0;
}

struct scribe *scribe_new(struct library *library, struct follower *follower, struct roots *roots) {
    struct scribe *scribe = xnew(struct scribe, 1);
    scribe->modules.library = library;
    scribe->kernel = (struct kernel_code){&scribe->timeline, &scribe->modules, "/proc/modules"};
    scribe->programs = (struct programs){follower, scribe->recordings};
    scribe->spans = (struct wall_spans){scribe->recordings, &scribe->modules};
    sample_stacks_init(&scribe->stacks, roots, image_of, scribe);
    return scribe;
}

static size_t held_bytes(const struct waiting_sample *sample) {
    return sample->message->size_bytes + sizeof(*sample) +
           sample->partial.count * sizeof(struct unwind_frame);
}

static void release_waiting(struct scribe *scribe, struct waiting_sample *sample) {
    partial_stack_free(&sample->partial);
    space_unref(sample->process.space);
    space_unref(sample->kernel);
    program_unref(sample->program);
    free(sample->message);
}

void scribe_free(struct scribe *scribe) {
    vec_foreach(sample, &scribe->waiting) {
        shared_stack_abandon(sample->message->sample.stack);
        release_waiting(scribe, sample);
    }
    vec_free(&scribe->waiting);
    wall_spans_free(&scribe->spans);
    sample_stacks_free(&scribe->stacks);
    table_free(&scribe->lives);
    programs_free(&scribe->programs);
    kernel_code_stop(&scribe->kernel);
    timeline_free(&scribe->timeline);
    modules_free(&scribe->modules);
    free(scribe);
}

static void add_loss(struct scribe *scribe, session_mask sessions, int64_t time_ns,
                     enum loss_kind kind, uint64_t count, const char *cause) {
    mask_foreach(slot, sessions & scribe->live)
        recording_add_loss(scribe->recordings[slot], time_ns, kind, count, cause);
}

/* False if the sample has to wait for `scribe->blocker`, and may. */
static bool store_sample(struct scribe *scribe, struct waiting_sample *held, bool may_wait) {
    const struct message *message = held->message;
    const struct sample *sample = &message->sample.sample;
    struct tracer *tracer = &scribe->stacks.tracer;
    enum trace_end end =
        sample_stacks_trace(&scribe->stacks, message, &held->process, held->kernel, &held->partial);
    scribe->blocker = AWAITS_OTHER_STACK;
    if (may_wait && scribe->waiting_bytes < WAITING_FOR_MAPS_BYTES &&
        sample_stacks_await(&scribe->stacks, &held->partial, message->time_ns))
        return false;
    bool ready = end != TRACE_PENDING;
    uint32_t checked = UNWIND_NO_MODULE;
    for (size_t i = 0; ready && i < tracer->count; i++) {
        uint32_t module = tracer->frames[i].module;
        if (module == checked || module == UNWIND_NO_MODULE)
            continue;
        ready = !modules_pending(&scribe->modules, module);
        scribe->blocker = checked = module;
    }
    if (!ready && may_wait)
        return false;
    struct program_sample placed = {held->program, message->sessions & scribe->live,
                                    message->time_ns, tracer->frames, tracer->count};
    scribe->blocker = AWAITS_JIT_MAP;
    if (!programs_place(&scribe->programs, &scribe->modules, &placed,
                        may_wait && scribe->waiting_bytes < WAITING_FOR_MAPS_BYTES))
        return false;
    struct traced_stack stack = {tracer->frames, tracer->count, tracer->kernel_count,
                                 end != TRACE_WHOLE};
    if (message->sample.stack)
        wall_spans_fill(&scribe->spans, message->sample.stack, &stack);
    if (message->sample.is_wait)
        return true;
    if (end == TRACE_PENDING)
        add_loss(scribe, message->sessions, message->time_ns, LOSS_STACKS, 1, WAITING_CAUSE);
    if (end == TRACE_INVALID)
        add_loss(scribe, message->sessions, message->time_ns, LOSS_INVALID_CHAINS, 1, "");

    char spare[COMM_BYTES];
    struct traced_sample traced = {
        .time_ns = message->time_ns,
        .period = sample->period,
        .stream = message->sample.stream,
        .cpu = sample->origin.cpu,
        .pid = sample->origin.pid,
        .tid = sample->origin.tid,
        .named_ns = held->thread.since_ns,
        .comm = timeline_comm(&held->thread, sample->origin.tid, spare),
        .cgroup = message->sample.cgroup,
        .stack = stack,
    };
    mask_foreach(slot, message->sessions & scribe->live)
        recording_add_sample(scribe->recordings[slot], &scribe->modules, &traced);
    return true;
}

static void hold_sample(struct scribe *scribe, struct waiting_sample held) {
    struct message *message = held.message;
    size_t size_bytes = message->size_bytes;
    bool is_unwound = held.partial.visit;
    bool shed = is_unwound || scribe->waiting_bytes > WAITING_WHOLE_BYTES;
    if (shed)
        size_bytes -= message->sample.sample.stack_bytes;
    if (shed && !is_unwound && message->sample.sample.stack_bytes) {
        add_loss(scribe, message->sample.is_wait ? 0 : message->sessions, message->time_ns,
                 LOSS_STACKS, 1, WAITING_CAUSE);
    }
    held.message = xmemdup(message, size_bytes);
    held.message->size_bytes = (uint32_t)size_bytes;
    if (shed)
        held.message->sample.sample.stack_bytes = 0;
    message_open(held.message);
    held.module = scribe->blocker;
    space_ref(held.process.space);
    space_ref(held.kernel);
    held.program->refs++;
    vec_push(&scribe->waiting, held);
    scribe->waiting_bytes += held_bytes(&held);
}

static void store_exit(struct scribe *scribe, const struct life *life, session_mask sessions) {
    mask_foreach(slot, sessions & scribe->live)
        recording_add_exit(scribe->recordings[slot], life->exit_ns, life->key.pid, life->key.tid);
}

static void note_sampled(struct scribe *scribe, struct life_key key, session_mask sessions) {
    struct life *life = table_put(&scribe->lives, &key, NULL);
    if (life->exit_ns)
        store_exit(scribe, life, sessions & ~life->sampled);
    life->sampled |= sessions;
}

static void end_life(struct scribe *scribe, struct life_key key) {
    struct life *life = table_find(&scribe->lives, &key);
    if (life)
        table_remove(&scribe->lives, life);
}

static struct space *kernel_space(const struct scribe *scribe) {
    const struct process_state *kernel =
        timeline_process(&scribe->timeline, TIMELINE_KERNEL, INT64_MAX);
    return kernel ? kernel->space : NULL;
}

static void take_sample(struct scribe *scribe, struct message *message) {
    const struct record_origin *origin = &message->sample.sample.origin;
    if (message->sample.sample.mode == PERF_RECORD_MISC_KERNEL && scribe->live)
        kernel_code_update(&scribe->kernel, scribe->present_ns, monotonic_ns());
    const struct thread_state *thread = timeline_thread(&scribe->timeline, origin->tid, INT64_MAX);
    const struct process_state *process =
        timeline_process(&scribe->timeline, origin->pid, INT64_MAX);
    struct waiting_sample held = {.message = message,
                                  .kernel = kernel_space(scribe),
                                  .program = programs_sampled(&scribe->programs, origin->pid,
                                                              message->time_ns, message->sessions)};
    if (thread)
        held.thread = *thread;
    if (process)
        held.process = *process;

    mask_foreach(slot, message->sample.is_wait ? 0 : message->sessions & scribe->live)
        recording_expect_sample(scribe->recordings[slot], message->sample.stream,
                                message->sample.sample.period);
    note_sampled(scribe, (struct life_key){origin->pid, origin->tid}, message->sessions);
    note_sampled(scribe, (struct life_key){origin->pid, 0}, message->sessions);
    bool may_wait = scribe->waiting_bytes < WAITING_MAX_BYTES;
    if (message->sample.undescribed && may_wait) {
        scribe->blocker = AWAITS_MAPPINGS;
        scribe->any_undescribed = true;
        hold_sample(scribe, held);
    } else if (!store_sample(scribe, &held, may_wait)) {
        hold_sample(scribe, held);
    } else {
        partial_stack_free(&held.partial);
    }
    if (TAKE(scribe->stacks.others.has_news, false))
        scribe_retry(scribe, 0, 0);
}

/* Ends the wait of a process's samples for its mappings: these have come, or now never will. */
static void stop_awaiting(struct scribe *scribe, int32_t pid, bool described) {
    if (!TAKE(scribe->any_undescribed, false))
        return;
    const struct process_state *process = timeline_process(&scribe->timeline, pid, INT64_MAX);
    bool any = false;
    vec_foreach(sample, &scribe->waiting) {
        struct sample_message *message = &sample->message->sample;
        if (message->undescribed && message->sample.origin.pid == pid) {
            any = true;
            message->undescribed = false;
            if (described && process) {
                space_unref(sample->process.space);
                sample->process = *process;
                space_ref(process->space);
            }
        }
        scribe->any_undescribed |= message->undescribed;
    }
    if (any)
        scribe_retry(scribe, 0, 0);
}

static void take_change(struct scribe *scribe, const struct message *message) {
    const struct change *change = &message->change;
    bool from_proc = message->from_proc, lazy = !from_proc && !message->sessions;
    if (change->kind == CHANGE_EXEC)
        stop_awaiting(scribe, change->pid, false);
    struct life_key thread = {change->pid, change->tid}, process = {change->pid, 0};
    timeline_apply(&scribe->timeline, change);
    programs_apply(&scribe->programs, change, from_proc, message->sessions);
    if (change->kind == CHANGE_MAP) {
        programs_map(&scribe->programs, &scribe->modules, &scribe->timeline, change, from_proc,
                     lazy);
    } else if (change->kind == CHANGE_KERNEL_SYMBOL && scribe->live) {
        kernel_code_announce(&scribe->kernel, change, scribe->present_ns);
    } else if (change->kind == CHANGE_EXIT) {
        struct life *life = table_put(&scribe->lives, &thread, NULL);
        life->exit_ns = change->time_ns;
        store_exit(scribe, life, life->sampled);
    } else if (change->kind == CHANGE_FORK && from_proc) {
        /* The main thread may be long gone. If it is not, its name follows. */
        timeline_forget_thread(&scribe->timeline, change->tid);
    } else if (change->kind == CHANGE_FORK || change->kind == CHANGE_EXEC) {
        struct life_key keys[] = {thread, process};
        for (size_t i = 0; i < ARRAY_LEN(keys); i++) {
            const struct life *life = table_find(&scribe->lives, &keys[i]);
            if (life && life->exit_ns)
                end_life(scribe, keys[i]);
        }
    }
}

static void sweep_modules(struct scribe *scribe) {
    vec_foreach(process, &scribe->timeline.processes)
        modules_mark(&scribe->modules, vec_last(&process->states)->space);
    vec_foreach(sample, &scribe->waiting) {
        modules_mark(&scribe->modules, sample->process.space);
        modules_mark(&scribe->modules, sample->kernel);
    }
    kernel_code_mark(&scribe->kernel);
    wall_spans_mark(&scribe->spans);
    modules_sweep(&scribe->modules);
}

static void forget(struct scribe *scribe, int32_t pid, int32_t tid) {
    end_life(scribe, (struct life_key){pid, tid});
    if (tid) {
        timeline_forget_thread(&scribe->timeline, tid);
        return;
    }
    end_life(scribe,
             (struct life_key){pid, RECORD_NO_TASK}); /* of threads that had lost their id */
    stop_awaiting(scribe, pid, false);
    programs_forget(&scribe->programs, pid);
    timeline_forget_process(&scribe->timeline, pid);
}

static void start(struct scribe *scribe, const struct message *message) {
    scribe->recordings[__builtin_ctzll(message->sessions)] = message->start;
    scribe->live |= message->sessions;
    recording_advance(message->start, message->time_ns, INT64_MAX);
    programs_start(&scribe->programs, message->sessions);
    kernel_code_start(&scribe->kernel, scribe->present_ns);
}

void scribe_take(struct scribe *scribe, struct message *message) {
    int64_t waiting_ns =
        scribe->waiting.len ? scribe->waiting.items[0].message->time_ns : INT64_MAX;
    waiting_ns = MIN(waiting_ns, wall_spans_oldest_ns(&scribe->spans));
    scribe->present_ns = MAX(scribe->present_ns, message->time_ns);
    mask_foreach(slot, message->sessions & scribe->live)
        recording_advance(scribe->recordings[slot], message->time_ns, waiting_ns);

    message_open(message);
    switch (message->type) {
    case MESSAGE_SAMPLE:
        take_sample(scribe, message);
        break;
    case MESSAGE_CHANGE:
        take_change(scribe, message);
        break;
    case MESSAGE_FORGET:
        forget(scribe, message->task.pid, message->task.tid);
        break;
    case MESSAGE_DESCRIBED:
        stop_awaiting(scribe, message->task.pid, true);
        break;
    case MESSAGE_COUNTS:
        mask_foreach(slot, message->sessions & scribe->live)
            recording_add_counts(scribe->recordings[slot], &message->counts,
                                 (const uint64_t *)(message + 1));
        break;
    case MESSAGE_SPAN:
        wall_spans_take(&scribe->spans, message);
        break;
    case MESSAGE_INTERVAL:
        mask_foreach(slot, message->sessions & scribe->live)
            recording_end_interval(scribe->recordings[slot], message->time_ns);
        break;
    case MESSAGE_LOSS:
        add_loss(scribe, message->sessions, message->time_ns, message->loss.kind,
                 message->loss.count, message->loss.cause);
        break;
    case MESSAGE_START:
        start(scribe, message);
        break;
    case MESSAGE_TICK:
        mask_foreach(slot, message->sessions & scribe->live)
            recording_set_vacant(scribe->recordings[slot], message->time_ns,
                                 message->vacant & SLOT_MASK(slot));
        other_stacks_expire(&scribe->stacks.others, message->time_ns);
        scribe_retry(scribe, scribe->live, message->time_ns - WAITING_MAX_NS);
        scribe_flush(scribe, message->sessions, false);
        mask_foreach(slot, message->sessions & scribe->live)
            recording_tick(scribe->recordings[slot], message->time_ns);
        break;
    case MESSAGE_SYNC:
    case MESSAGE_STOP:
        scribe->stacks.others.due_ns = message->time_ns;
        scribe_retry(scribe, 0, 0);
        break;
    }
    if (modules_want_sweep(&scribe->modules))
        sweep_modules(scribe);
}

static bool is_among(const struct waiting_sample *sample, session_mask sessions, int64_t until_ns) {
    return (sample->message->sessions & sessions) && sample->message->time_ns <= until_ns;
}

static bool is_blocked(struct scribe *scribe, const struct waiting_sample *sample) {
    if (sample->module == AWAITS_MAPPINGS)
        return sample->message->sample.undescribed;
    if (sample->module == AWAITS_JIT_MAP)
        return program_awaits(sample->program, sample->message->time_ns);
    if (sample->module == AWAITS_OTHER_STACK)
        return sample_stacks_await(&scribe->stacks, &sample->partial, sample->message->time_ns);
    return modules_pending(&scribe->modules, sample->module);
}

void scribe_retry(struct scribe *scribe, session_mask sessions, int64_t until_ns) {
    size_t kept = 0;
    vec_foreach(sample, &scribe->waiting) {
        bool may_wait = !is_among(sample, sessions, until_ns);
        if (!may_wait || !is_blocked(scribe, sample)) {
            scribe->waiting_bytes -= held_bytes(sample);
            if (store_sample(scribe, sample, may_wait)) {
                release_waiting(scribe, sample);
                continue;
            }
            scribe->waiting_bytes += held_bytes(sample);
            sample->module = scribe->blocker;
        }
        scribe->waiting.items[kept++] = *sample;
    }
    scribe->waiting.len = kept;
    wall_spans_retry(&scribe->spans, sessions, until_ns);
}

size_t scribe_waiting(const struct scribe *scribe, session_mask sessions, int64_t until_ns) {
    size_t count = wall_spans_waiting(&scribe->spans, sessions, until_ns);
    vec_foreach(sample, &scribe->waiting)
        count += is_among(sample, sessions, until_ns);
    return count;
}

void scribe_flush(struct scribe *scribe, session_mask sessions, bool now) {
    mask_foreach(slot, sessions & scribe->live)
        recording_flush(scribe->recordings[slot], scribe->present_ns, now);
}

void scribe_stop(struct scribe *scribe, session_mask sessions, int64_t time_ns) {
    mask_foreach(slot, sessions & scribe->live)
        recording_finish(TAKE_PTR(scribe->recordings[slot]), time_ns);
    scribe->live &= ~sessions;
    vec_foreach(life, &scribe->lives)
        life->sampled &= ~sessions;
    programs_stop(&scribe->programs, sessions);
    if (!scribe->live)
        kernel_code_stop(&scribe->kernel);
    sweep_modules(scribe);
}
