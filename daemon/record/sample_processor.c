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
    struct sample_processor *processor = context;
    if (modules_pending(&processor->modules, module)) {
        processor->blocker = module;
        return -EAGAIN;
    }
    *ret = modules_image(&processor->modules, module);
    return 0;
}

struct sample_processor *sample_processor_new(struct image_cache *cache,
                                              struct perf_maps *perf_maps,
                                              struct stack_bounds *roots) {
    struct sample_processor *processor = xnew(struct sample_processor, 1);
    processor->modules.cache = cache;
    processor->kernel =
        (struct kernel_code){&processor->task_history, &processor->modules, "/proc/modules"};
    processor->programs = (struct programs){perf_maps, processor->recordings};
    processor->spans = (struct wall_spans){processor->recordings, &processor->modules};
    sample_stacks_init(&processor->stacks, roots, image_of, processor);
    return processor;
}

static size_t held_bytes(const struct waiting_sample *sample) {
    return sample->message->size_bytes + sizeof(*sample) +
           sample->partial.count * sizeof(struct unwind_frame);
}

static void release_waiting(struct sample_processor *processor, struct waiting_sample *sample) {
    partial_stack_free(&sample->partial);
    space_unref(sample->process.space);
    space_unref(sample->kernel);
    program_unref(sample->program);
    free(sample->message);
}

void sample_processor_free(struct sample_processor *processor) {
    vec_foreach(sample, &processor->waiting) {
        shared_stack_abandon(sample->message->sample.stack);
        release_waiting(processor, sample);
    }
    vec_free(&processor->waiting);
    wall_spans_free(&processor->spans);
    sample_stacks_free(&processor->stacks);
    table_free(&processor->lives);
    programs_free(&processor->programs);
    kernel_code_stop(&processor->kernel);
    task_history_free(&processor->task_history);
    modules_free(&processor->modules);
    free(processor);
}

static void add_loss(struct sample_processor *processor, session_mask sessions, int64_t time_ns,
                     enum loss_kind kind, uint64_t count, const char *cause) {
    mask_foreach(slot, sessions & processor->live)
        recording_add_loss(processor->recordings[slot], time_ns, kind, count, cause);
}

/* False if the sample has to wait for `scribe->blocker`, and may. */
static bool store_sample(struct sample_processor *processor, struct waiting_sample *held,
                         bool may_wait) {
    const struct message *message = held->message;
    const struct sample *sample = &message->sample.sample;
    struct tracer *tracer = &processor->stacks.tracer;
    enum trace_end end = sample_stacks_trace(&processor->stacks, message, &held->process,
                                             held->kernel, &held->partial);
    processor->blocker = AWAITS_OTHER_STACK;
    if (may_wait && processor->waiting_bytes < WAITING_FOR_MAPS_BYTES &&
        sample_stacks_await(&processor->stacks, &held->partial, message->time_ns))
        return false;
    bool ready = end != TRACE_PENDING;
    uint32_t checked = UNWIND_NO_MODULE;
    for (size_t i = 0; ready && i < tracer->count; i++) {
        uint32_t module = tracer->frames[i].module;
        if (module == checked || module == UNWIND_NO_MODULE)
            continue;
        ready = !modules_pending(&processor->modules, module);
        processor->blocker = checked = module;
    }
    if (!ready && may_wait)
        return false;
    struct program_sample placed = {held->program, message->sessions & processor->live,
                                    message->time_ns, tracer->frames, tracer->count};
    processor->blocker = AWAITS_JIT_MAP;
    if (!programs_place(&processor->programs, &processor->modules, &placed,
                        may_wait && processor->waiting_bytes < WAITING_FOR_MAPS_BYTES))
        return false;
    struct traced_stack stack = {tracer->frames, tracer->count, tracer->kernel_count,
                                 end != TRACE_WHOLE};
    if (message->sample.stack)
        wall_spans_fill(&processor->spans, message->sample.stack, &stack);
    if (message->sample.is_wait)
        return true;
    if (end == TRACE_PENDING)
        add_loss(processor, message->sessions, message->time_ns, LOSS_STACKS, 1, WAITING_CAUSE);
    if (end == TRACE_INVALID)
        add_loss(processor, message->sessions, message->time_ns, LOSS_INVALID_CHAINS, 1, "");

    char spare[COMM_BYTES];
    struct traced_sample traced = {
        .time_ns = message->time_ns,
        .period = sample->period,
        .stream = message->sample.stream,
        .cpu = sample->origin.cpu,
        .pid = sample->origin.pid,
        .tid = sample->origin.tid,
        .named_ns = held->thread.since_ns,
        .comm = task_history_comm(&held->thread, sample->origin.tid, spare),
        .cgroup = message->sample.cgroup,
        .stack = stack,
    };
    mask_foreach(slot, message->sessions & processor->live)
        recording_add_sample(processor->recordings[slot], &processor->modules, &traced);
    return true;
}

static void hold_sample(struct sample_processor *processor, struct waiting_sample held) {
    struct message *message = held.message;
    size_t size_bytes = message->size_bytes;
    bool is_unwound = held.partial.visit;
    bool shed = is_unwound || processor->waiting_bytes > WAITING_WHOLE_BYTES;
    if (shed)
        size_bytes -= message->sample.sample.stack_bytes;
    if (shed && !is_unwound && message->sample.sample.stack_bytes) {
        add_loss(processor, message->sample.is_wait ? 0 : message->sessions, message->time_ns,
                 LOSS_STACKS, 1, WAITING_CAUSE);
    }
    held.message = xmemdup(message, size_bytes);
    held.message->size_bytes = (uint32_t)size_bytes;
    if (shed)
        held.message->sample.sample.stack_bytes = 0;
    message_open(held.message);
    held.module = processor->blocker;
    space_ref(held.process.space);
    space_ref(held.kernel);
    held.program->refs++;
    vec_push(&processor->waiting, held);
    processor->waiting_bytes += held_bytes(&held);
}

static void store_exit(struct sample_processor *processor, const struct life *life,
                       session_mask sessions) {
    mask_foreach(slot, sessions & processor->live)
        recording_add_exit(processor->recordings[slot], life->exit_ns, life->key.pid,
                           life->key.tid);
}

static void note_sampled(struct sample_processor *processor, struct life_key key,
                         session_mask sessions) {
    struct life *life = table_put(&processor->lives, &key, NULL);
    if (life->exit_ns)
        store_exit(processor, life, sessions & ~life->sampled);
    life->sampled |= sessions;
}

static void end_life(struct sample_processor *processor, struct life_key key) {
    struct life *life = table_find(&processor->lives, &key);
    if (life)
        table_remove(&processor->lives, life);
}

static struct space *kernel_space(const struct sample_processor *processor) {
    const struct process_state *kernel =
        task_history_process(&processor->task_history, TASK_HISTORY_KERNEL, INT64_MAX);
    return kernel ? kernel->space : NULL;
}

static void take_sample(struct sample_processor *processor, struct message *message) {
    const struct record_origin *origin = &message->sample.sample.origin;
    if (message->sample.sample.mode == PERF_RECORD_MISC_KERNEL && processor->live)
        kernel_code_update(&processor->kernel, processor->present_ns, monotonic_ns());
    const struct thread_state *thread =
        task_history_thread(&processor->task_history, origin->tid, INT64_MAX);
    const struct process_state *process =
        task_history_process(&processor->task_history, origin->pid, INT64_MAX);
    struct waiting_sample held = {.message = message,
                                  .kernel = kernel_space(processor),
                                  .program = programs_sampled(&processor->programs, origin->pid,
                                                              message->time_ns, message->sessions)};
    if (thread)
        held.thread = *thread;
    if (process)
        held.process = *process;

    mask_foreach(slot, message->sample.is_wait ? 0 : message->sessions & processor->live)
        recording_expect_sample(processor->recordings[slot], message->sample.stream,
                                message->sample.sample.period);
    note_sampled(processor, (struct life_key){origin->pid, origin->tid}, message->sessions);
    note_sampled(processor, (struct life_key){origin->pid, 0}, message->sessions);
    bool may_wait = processor->waiting_bytes < WAITING_MAX_BYTES;
    if (message->sample.undescribed && may_wait) {
        processor->blocker = AWAITS_MAPPINGS;
        processor->any_undescribed = true;
        hold_sample(processor, held);
    } else if (!store_sample(processor, &held, may_wait)) {
        hold_sample(processor, held);
    } else {
        partial_stack_free(&held.partial);
    }
    if (TAKE(processor->stacks.others.has_updates, false))
        sample_processor_retry(processor, 0, 0);
}

/* Ends the wait of a process's samples for its mappings: these have come, or now never will. */
static void stop_awaiting(struct sample_processor *processor, int32_t pid, bool described) {
    if (!TAKE(processor->any_undescribed, false))
        return;
    const struct process_state *process =
        task_history_process(&processor->task_history, pid, INT64_MAX);
    bool any = false;
    vec_foreach(sample, &processor->waiting) {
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
        processor->any_undescribed |= message->undescribed;
    }
    if (any)
        sample_processor_retry(processor, 0, 0);
}

static void take_sideband(struct sample_processor *processor, const struct message *message) {
    const struct sideband_record *sideband = &message->sideband;
    bool from_proc = message->from_proc, lazy = !from_proc && !message->sessions;
    if (sideband->kind == SIDEBAND_EXEC)
        stop_awaiting(processor, sideband->pid, false);
    struct life_key thread = {sideband->pid, sideband->tid}, process = {sideband->pid, 0};
    task_history_apply(&processor->task_history, sideband);
    programs_apply(&processor->programs, sideband, from_proc, message->sessions);
    if (sideband->kind == SIDEBAND_MAP) {
        programs_map(&processor->programs, &processor->modules, &processor->task_history, sideband,
                     from_proc, lazy);
    } else if (sideband->kind == SIDEBAND_KERNEL_SYMBOL && processor->live) {
        kernel_code_announce(&processor->kernel, sideband, processor->present_ns);
    } else if (sideband->kind == SIDEBAND_EXIT) {
        struct life *life = table_put(&processor->lives, &thread, NULL);
        life->exit_ns = sideband->time_ns;
        store_exit(processor, life, life->sampled);
    } else if (sideband->kind == SIDEBAND_FORK && from_proc) {
        /* The main thread may be long gone. If it is not, its name follows. */
        task_history_forget_thread(&processor->task_history, sideband->tid);
    } else if (sideband->kind == SIDEBAND_FORK || sideband->kind == SIDEBAND_EXEC) {
        struct life_key keys[] = {thread, process};
        for (size_t i = 0; i < ARRAY_LEN(keys); i++) {
            const struct life *life = table_find(&processor->lives, &keys[i]);
            if (life && life->exit_ns)
                end_life(processor, keys[i]);
        }
    }
}

static void sweep_modules(struct sample_processor *processor) {
    vec_foreach(process, &processor->task_history.processes)
        modules_mark(&processor->modules, vec_last(&process->states)->space);
    vec_foreach(sample, &processor->waiting) {
        modules_mark(&processor->modules, sample->process.space);
        modules_mark(&processor->modules, sample->kernel);
    }
    kernel_code_mark(&processor->kernel);
    wall_spans_mark(&processor->spans);
    modules_sweep(&processor->modules);
}

static void forget(struct sample_processor *processor, int32_t pid, int32_t tid) {
    end_life(processor, (struct life_key){pid, tid});
    if (tid) {
        task_history_forget_thread(&processor->task_history, tid);
        return;
    }
    end_life(processor,
             (struct life_key){pid, RECORD_NO_TASK}); /* of threads that had lost their id */
    stop_awaiting(processor, pid, false);
    programs_forget(&processor->programs, pid);
    task_history_forget_process(&processor->task_history, pid);
}

static void start(struct sample_processor *processor, const struct message *message) {
    processor->recordings[__builtin_ctzll(message->sessions)] = message->start;
    processor->live |= message->sessions;
    recording_advance(message->start, message->time_ns, INT64_MAX);
    programs_start(&processor->programs, message->sessions);
    kernel_code_start(&processor->kernel, processor->present_ns);
}

void sample_processor_take(struct sample_processor *processor, struct message *message) {
    int64_t waiting_ns =
        processor->waiting.len ? processor->waiting.items[0].message->time_ns : INT64_MAX;
    waiting_ns = MIN(waiting_ns, wall_spans_oldest_ns(&processor->spans));
    processor->present_ns = MAX(processor->present_ns, message->time_ns);
    mask_foreach(slot, message->sessions & processor->live)
        recording_advance(processor->recordings[slot], message->time_ns, waiting_ns);

    message_open(message);
    switch (message->type) {
    case MESSAGE_SAMPLE:
        take_sample(processor, message);
        break;
    case MESSAGE_SIDEBAND:
        take_sideband(processor, message);
        break;
    case MESSAGE_FORGET:
        forget(processor, message->task.pid, message->task.tid);
        break;
    case MESSAGE_DESCRIBED:
        stop_awaiting(processor, message->task.pid, true);
        break;
    case MESSAGE_COUNTS:
        mask_foreach(slot, message->sessions & processor->live)
            recording_add_counts(processor->recordings[slot], &message->counts,
                                 (const uint64_t *)(message + 1));
        break;
    case MESSAGE_SPAN:
        wall_spans_take(&processor->spans, message);
        break;
    case MESSAGE_INTERVAL:
        mask_foreach(slot, message->sessions & processor->live)
            recording_end_interval(processor->recordings[slot], message->time_ns);
        break;
    case MESSAGE_LOSS:
        add_loss(processor, message->sessions, message->time_ns, message->loss.kind,
                 message->loss.count, message->loss.cause);
        break;
    case MESSAGE_START:
        start(processor, message);
        break;
    case MESSAGE_TICK:
        mask_foreach(slot, message->sessions & processor->live)
            recording_set_vacant(processor->recordings[slot], message->time_ns,
                                 message->vacant & SLOT_MASK(slot));
        other_stacks_expire(&processor->stacks.others, message->time_ns);
        sample_processor_retry(processor, processor->live, message->time_ns - WAITING_MAX_NS);
        sample_processor_flush(processor, message->sessions, false);
        mask_foreach(slot, message->sessions & processor->live)
            recording_tick(processor->recordings[slot], message->time_ns);
        break;
    case MESSAGE_SYNC:
    case MESSAGE_STOP:
        processor->stacks.others.due_ns = message->time_ns;
        sample_processor_retry(processor, 0, 0);
        break;
    }
    if (modules_want_sweep(&processor->modules))
        sweep_modules(processor);
}

static bool is_among(const struct waiting_sample *sample, session_mask sessions, int64_t until_ns) {
    return (sample->message->sessions & sessions) && sample->message->time_ns <= until_ns;
}

static bool is_blocked(struct sample_processor *processor, const struct waiting_sample *sample) {
    if (sample->module == AWAITS_MAPPINGS)
        return sample->message->sample.undescribed;
    if (sample->module == AWAITS_JIT_MAP)
        return program_awaits(sample->program, sample->message->time_ns);
    if (sample->module == AWAITS_OTHER_STACK)
        return sample_stacks_await(&processor->stacks, &sample->partial, sample->message->time_ns);
    return modules_pending(&processor->modules, sample->module);
}

void sample_processor_retry(struct sample_processor *processor, session_mask sessions,
                            int64_t until_ns) {
    size_t kept = 0;
    vec_foreach(sample, &processor->waiting) {
        bool may_wait = !is_among(sample, sessions, until_ns);
        if (!may_wait || !is_blocked(processor, sample)) {
            processor->waiting_bytes -= held_bytes(sample);
            if (store_sample(processor, sample, may_wait)) {
                release_waiting(processor, sample);
                continue;
            }
            processor->waiting_bytes += held_bytes(sample);
            sample->module = processor->blocker;
        }
        processor->waiting.items[kept++] = *sample;
    }
    processor->waiting.len = kept;
    wall_spans_retry(&processor->spans, sessions, until_ns);
}

size_t sample_processor_waiting(const struct sample_processor *processor, session_mask sessions,
                                int64_t until_ns) {
    size_t count = wall_spans_waiting(&processor->spans, sessions, until_ns);
    vec_foreach(sample, &processor->waiting)
        count += is_among(sample, sessions, until_ns);
    return count;
}

void sample_processor_flush(struct sample_processor *processor, session_mask sessions, bool now) {
    mask_foreach(slot, sessions & processor->live)
        recording_flush(processor->recordings[slot], processor->present_ns, now);
}

void sample_processor_stop(struct sample_processor *processor, session_mask sessions,
                           int64_t time_ns) {
    mask_foreach(slot, sessions & processor->live)
        recording_finish(TAKE_PTR(processor->recordings[slot]), time_ns);
    processor->live &= ~sessions;
    vec_foreach(life, &processor->lives)
        life->sampled &= ~sessions;
    programs_stop(&processor->programs, sessions);
    if (!processor->live)
        kernel_code_stop(&processor->kernel);
    sweep_modules(processor);
}
