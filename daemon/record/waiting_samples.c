#include "record/sample_processor.h"

/* Beyond the first limit a waiting sample gives up its stack bytes; beyond the second, its names.
 * All three are limits on user_shares. */
#define WAITING_WHOLE_BYTES (56 * MIB)
#define WAITING_MAX_BYTES (64 * MIB)
#define WAITING_CAUSE "a file took too long to read"

/* A sample can be stored before its JIT map or another stack is read, so it does not crowd out
 * those that cannot. */
#define WAITING_FOR_MAPS_BYTES (16 * MIB)

static uint32_t user_of(struct process *process) {
    if (process && TAKE(process->user_execs, process->execs + 1) != process->execs + 1)
        process->user = process_user(process->pid);
    return process ? process->user : 0;
}

/* What to compare with the limits. While the sum is under all of them, the user does not matter. */
static size_t load_bytes(struct sample_processor *processor, const struct message *message) {
    if (likely(processor->waiting_bytes < WAITING_FOR_MAPS_BYTES))
        return processor->waiting_bytes;
    return user_shares_load(&processor->waiting_shares, user_of(message->sample.process));
}

/* Adds a sample to those that wait, or with a `sign` of -1, takes it off. */
static void charge(struct sample_processor *processor, const struct pending_sample *sample,
                   int sign) {
    ptrdiff_t bytes = sign * (ptrdiff_t)(sample->message->size_bytes + sizeof(*sample) +
                                         (sample->partial.count + sample->language.count) *
                                             sizeof(struct unwind_frame));
    processor->waiting_bytes += (size_t)bytes;
    user_shares_add(&processor->waiting_shares, sample->user, bytes);
}

static void release(struct sample_processor *processor, struct pending_sample *sample) {
    partial_stack_free(&sample->partial);
    language_sample_free(&processor->languages, &sample->language);
    space_unref(sample->memory.space);
    space_unref(sample->kernel);
    perf_map_unref(sample->map);
    process_unref(processor, sample->message->sample.process);
    free(sample->message);
}

void samples_free(struct sample_processor *processor) {
    vec_foreach(sample, &processor->waiting) {
        shared_stack_abandon(sample->message->sample.stack);
        release(processor, sample);
    }
    vec_free(&processor->waiting);
    user_shares_free(&processor->waiting_shares);
}

static void add_loss(struct sample_processor *processor, const struct message *message,
                     enum loss_kind kind, const char *cause) {
    if (message->sample.value.type != VALUE_WAIT)
        mask_foreach(slot, message->sessions & processor->live)
            recording_add_loss(processor->recordings[slot], message->time_ns, kind, 1, cause);
}

/* Asks for them all, since a module that is stored without having been asked for has no names. */
static bool has_images(struct sample_processor *processor) {
    const struct tracer *tracer = &processor->stacks.tracer;
    uint32_t checked = UNWIND_NO_MODULE;
    bool has_all = true;
    for (size_t i = 0; i < tracer->count; i++) {
        uint32_t module = tracer->frames[i].module;
        if (module == checked || module == UNWIND_NO_MODULE)
            continue;
        checked = module;
        if (modules_pending(&processor->modules, module) && TAKE(has_all, false))
            processor->blocker = module;
    }
    return has_all;
}

static bool has_execed(const struct pending_sample *sample) {
    return sample->execs != sample->message->sample.process->execs;
}

static bool place_generated(struct sample_processor *processor, const struct pending_sample *held,
                            bool may_wait) {
    const struct message *message = held->message;
    struct tracer *tracer = &processor->stacks.tracer;
    struct jit_state earlier = {.map = held->map};
    struct generated_sample sample = {message->sample.process, has_execed(held) ? &earlier : NULL,
                                      message->sessions,       message->time_ns,
                                      tracer->frames,          tracer->count};
    processor->blocker = AWAITS_JIT_MAP;
    return generated_code_place(&processor->generated, &sample, may_wait);
}

/* The process may have called exec before its memory was opened, and be another user's by then. */
static const char *refusal_of(const struct sample_processor *processor,
                              const struct pending_sample *held) {
    const struct runtime *runtime = held->language.runtime;
    mask_foreach(slot, runtime && runtime->reader ? held->message->sessions & processor->live : 0) {
        if (runtime->owner != UNKNOWN_USER &&
            !recording_may_read(processor->recordings[slot], runtime->owner))
            return "the process's memory had come to be another user's";
    }
    return NULL;
}

static bool must_wait_for_runtime(struct sample_processor *processor,
                                  const struct pending_sample *held, bool may_wait) {
    processor->blocker = AWAITS_RUNTIME;
    return may_wait && language_sample_awaits(&held->language);
}

/* Leaves the native frames in the tracer, and asks about the language's. */
static bool trace(struct sample_processor *processor, struct pending_sample *held, bool may_wait,
                  bool may_wait_briefly, enum trace_end *ret) {
    const struct message *message = held->message;
    struct process *process = message->sample.process;
    struct tracer *tracer = &processor->stacks.tracer;
    if (must_wait_for_runtime(processor, held, may_wait))
        return false;
    language_sample_prepare(&processor->languages, &held->language, message, tracer);
    *ret = sample_stacks_trace(&processor->stacks, message, &held->memory, held->kernel,
                               &held->partial);
    if (may_wait_briefly &&
        sample_stacks_await(&processor->stacks, &held->partial, message->time_ns)) {
        processor->blocker = AWAITS_OTHER_STACK;
        return false;
    }
    if ((!has_images(processor) || *ret == TRACE_PENDING) && may_wait) {
        language_sample_ask_early(&held->language, message);
        return false;
    }
    if (language_sample_discover(&processor->languages, &held->language,
                                 process && !has_execed(held) ? process : NULL, message, tracer) &&
        must_wait_for_runtime(processor, held, may_wait))
        return false;
    language_sample_ask(&processor->languages, &held->language, message, tracer, *ret,
                        refusal_of(processor, held));
    return true;
}

/* The task table has asked for the name by the time that it sends a sample. */
static bool awaits_container(const struct sample_processor *processor,
                             const struct message *message) {
    return container_cache_is_reading(processor->containers) &&
           !container_cache_find(processor->containers, message->sample.cgroup, NULL);
}

/* False if the sample has to wait for `processor->blocker`, and may. */
static bool store(struct sample_processor *processor, struct pending_sample *held, bool may_wait) {
    const struct message *message = held->message;
    struct tracer *tracer = &processor->stacks.tracer;
    bool may_wait_briefly = may_wait && load_bytes(processor, message) < WAITING_FOR_MAPS_BYTES;
    if (may_wait_briefly && awaits_container(processor, message)) {
        processor->blocker = AWAITS_CONTAINER;
        return false;
    }
    enum trace_end end = TRACE_WHOLE;
    if (!held->language.answer && !trace(processor, held, may_wait, may_wait_briefly, &end))
        return false;
    if (held->language.answer) {
        if (must_wait_for_runtime(processor, held, may_wait))
            return false;
        end = language_sample_join(&processor->languages, &held->language, message, &held->memory,
                                   tracer);
        if ((!has_images(processor) || end == TRACE_PENDING) && may_wait)
            return false;
        if (tracer->root_link)
            stack_bounds_note(processor->stacks.bounds, &message->sample.sample,
                              message->sample.register_mask, tracer->root_link);
    }
    if (message->sample.process && !place_generated(processor, held, may_wait_briefly))
        return false;
    if (held->language.answer)
        language_frames_mark_own(&processor->languages, tracer);
    else if (held->language.refusal)
        language_sample_note_refusal(&processor->languages, &held->language, tracer);

    struct sample_message named = message->sample;
    named.comm = language_thread_name(&processor->languages, named.sample.origin.tid, named.comm);
    struct traced_stack stack = {tracer->frames, tracer->count, tracer->kernel_count,
                                 end != TRACE_WHOLE};
    if (message->sample.stack)
        wall_spans_fill(&processor->spans, &message->sample, &stack);
    if (end == TRACE_PENDING)
        add_loss(processor, message, LOSS_STACKS, WAITING_CAUSE);
    if (end == TRACE_INVALID)
        add_loss(processor, message, LOSS_INVALID_CHAINS, "");
    if (value_is_sampled(&named.value))
        mask_foreach(slot, message->sessions & processor->live)
            recording_add_sample(processor->recordings[slot], &processor->modules, &named, &stack);
    else if (value_is_take(&named.value))
        mask_foreach(slot, message->sessions & processor->live)
            (value_is_resident(&named.value) ? resident_trace : holdings_trace_heap)(
                processor->recordings[slot], &processor->modules, &named, &stack);
    return true;
}

static void hold(struct sample_processor *processor, struct pending_sample held) {
    struct message *message = held.message;
    struct process *process = message->sample.process;
    size_t size_bytes = message->size_bytes;
    bool is_unwound = (held.partial.visit || held.language.answer) &&
                      !language_sample_needs_stack(&held.language);
    bool shed = is_unwound || load_bytes(processor, message) > WAITING_WHOLE_BYTES;
    if (shed)
        size_bytes -= message->sample.sample.stack_bytes;
    if (shed && !is_unwound && message->sample.sample.stack_bytes)
        add_loss(processor, message, LOSS_STACKS, WAITING_CAUSE);
    held.message = xmemdup(message, size_bytes);
    held.message->size_bytes = (uint32_t)size_bytes;
    if (shed)
        held.message->sample.sample.stack_bytes = 0;
    message_open(held.message);
    held.blocker = processor->blocker;
    held.user = user_of(process);
    space_ref(held.memory.space);
    space_ref(held.kernel);
    if (process) {
        process->refs++;
        held.map = perf_map_ref(process->jit.map);
    }
    vec_push(&processor->waiting, held);
    charge(processor, &held, 1);
}

void samples_take(struct sample_processor *processor, struct message *message) {
    struct process *process = message->sample.process;
    struct pending_sample held = {.message = message, .kernel = processor->kernel.space};
    if (process) {
        held.memory = process->memory;
        held.execs = process->execs;
    }
    language_sample_begin(&processor->languages, &held.language, message);
    bool may_wait = load_bytes(processor, message) < WAITING_MAX_BYTES;
    if (message->sample.undescribed && may_wait) {
        processor->blocker = AWAITS_MAPPINGS;
        processor->any_undescribed = true;
        hold(processor, held);
    } else if (!store(processor, &held, may_wait)) {
        hold(processor, held);
    } else {
        partial_stack_free(&held.partial);
        language_sample_free(&processor->languages, &held.language);
    }
    if (TAKE(processor->stacks.others.has_updates, false))
        samples_retry(processor, 0, 0);
}

void samples_end_undescribed(struct sample_processor *processor, const struct process *process,
                             bool described) {
    if (!TAKE(processor->any_undescribed, false))
        return;
    bool any = false;
    vec_foreach(sample, &processor->waiting) {
        struct sample_message *message = &sample->message->sample;
        if (message->undescribed && message->process == process) {
            any = true;
            message->undescribed = false;
            if (described) {
                space_unref(TAKE(sample->memory, process->memory).space);
                space_ref(process->memory.space);
                if (!sample->language.runtime)
                    language_sample_begin(&processor->languages, &sample->language,
                                          sample->message);
            }
        }
        processor->any_undescribed |= message->undescribed;
    }
    if (any)
        samples_retry(processor, 0, 0);
}

static bool is_among(const struct pending_sample *sample, session_mask sessions, int64_t until_ns) {
    return (sample->message->sessions & sessions) && sample->message->time_ns <= until_ns;
}

static bool is_blocked(struct sample_processor *processor, const struct pending_sample *sample) {
    const struct message *message = sample->message;
    if (sample->blocker == AWAITS_MAPPINGS)
        return message->sample.undescribed;
    if (sample->blocker == AWAITS_JIT_MAP)
        return generated_code_awaits(
            has_execed(sample) ? sample->map : message->sample.process->jit.map, message->time_ns);
    if (sample->blocker == AWAITS_CONTAINER)
        return awaits_container(processor, message);
    if (sample->blocker == AWAITS_RUNTIME)
        return language_sample_awaits(&sample->language);
    if (sample->blocker == AWAITS_OTHER_STACK)
        return sample_stacks_await(&processor->stacks, &sample->partial, message->time_ns);
    return modules_pending(&processor->modules, sample->blocker);
}

void samples_retry(struct sample_processor *processor, session_mask sessions, int64_t until_ns) {
    size_t kept = 0;
    vec_foreach(sample, &processor->waiting) {
        bool may_wait = !is_among(sample, sessions, until_ns);
        if (!may_wait || !is_blocked(processor, sample)) {
            charge(processor, sample, -1);
            if (store(processor, sample, may_wait)) {
                release(processor, sample);
                continue;
            }
            charge(processor, sample, 1);
            sample->blocker = processor->blocker;
        }
        processor->waiting.items[kept++] = *sample;
    }
    processor->waiting.len = kept;
    wall_spans_retry(&processor->spans, sessions, until_ns);
}

size_t samples_waiting(const struct sample_processor *processor, session_mask sessions,
                       int64_t until_ns) {
    size_t count = wall_spans_waiting(&processor->spans, sessions, until_ns);
    vec_foreach(sample, &processor->waiting)
        count += is_among(sample, sessions, until_ns);
    return count;
}

int64_t samples_oldest_ns(const struct sample_processor *processor, session_mask sessions) {
    int64_t oldest_ns = wall_spans_oldest_ns(&processor->spans, sessions);
    vec_foreach(sample, &processor->waiting) {
        if (sample->message->sessions & sessions)
            return MIN(oldest_ns, sample->message->time_ns);
    }
    return oldest_ns;
}
