#include "record/sample_processor.h"

#include "maps/moved_code.h"

#define WAITING_MAX_NS (30 * NS_PER_SEC)
#define QUERY_TIMEOUT_NS (5 * NS_PER_SEC)
#define IDLE_READER_NS (60 * NS_PER_SEC)
#define PREFETCH_BYTES 1024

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
                                              struct stack_bounds *bounds) {
    struct sample_processor *processor = xnew(struct sample_processor, 1);
    processor->modules.cache = cache;
    processor->kernel = (struct kernel_code){&processor->modules, "/proc/modules"};
    processor->generated =
        (struct generated_code){perf_maps, &processor->modules, processor->recordings};
    processor->languages.runtimes.modules = &processor->modules;
    processor->spans =
        (struct wall_spans){processor->recordings, &processor->modules, &processor->languages};
    processor->resident.recordings = processor->recordings;
    sample_stacks_init(&processor->stacks, bounds, image_of, processor);
    return processor;
}

/* For each process that a message points to. */
static struct process *meet(struct sample_processor *processor, struct process *process,
                            int64_t time_ns) {
    if (process && unlikely(!process->refs)) {
        process->refs = 1;
        process->jit.origin = (struct perf_map_process){process->pid, time_ns};
        LIST_INSERT_HEAD(&processor->processes, process, link);
    }
    return process;
}

void process_unref(struct sample_processor *processor, struct process *process) {
    if (!process || --process->refs > 0)
        return;
    LIST_REMOVE(process, link);
    language_frames_leave(&processor->languages, process);
    space_unref(process->memory.space);
    jit_state_free(&process->jit);
    free(process);
}

void sample_processor_forget(struct sample_processor *processor, struct process *forgotten) {
    while (forgotten) {
        struct process *process = TAKE(forgotten, forgotten->next_forgotten);
        samples_end_undescribed(processor, process, false);
        process_unref(processor, meet(processor, process, 0));
    }
    if (!processor->live)
        runtimes_end_idle(&processor->languages.runtimes, INT64_MAX);
}

void sample_processor_free(struct sample_processor *processor) {
    programs_leave(processor, TAKE(processor->live, 0));
    samples_free(processor);
    resident_leave(&processor->resident, ~(session_mask)0);
    wall_spans_free(&processor->spans);
    language_frames_free(&processor->languages);
    sample_stacks_free(&processor->stacks);
    kernel_code_stop(&processor->kernel);
    modules_free(&processor->modules);
    free(processor);
}

/* Takes over the reference to `space`. */
static void set_space(struct sample_processor *processor, struct process *process,
                      struct space *space) {
    space_unref(process->memory.space);
    process->memory = (struct process_state){.layout_id = ++processor->last_layout_id, space};
}

struct overlay {
    struct sample_processor *processor;
    int32_t pid;
};

static bool may_be_loaded(void *context, struct mapping *part) {
    const struct overlay *overlay = context;
    struct modules *modules = &overlay->processor->modules;
    struct load_check *earlier = modules->all.items[part->module].check;
    if (earlier && load_check_state(earlier) == LOAD_ABSENT)
        return false;
    part->module = modules_add_copy(modules, overlay->processor->generated.perf_maps, part->module,
                                    overlay->pid, part->start);
    return true;
}

static void take_mapping(struct sample_processor *processor, const struct message *message) {
    const struct sideband_record *record = &message->sideband.record;
    const struct sideband_map *map = &record->map;
    struct process *process = message->sideband.process;
    bool from_proc = message->sideband.from_proc, lazy = !from_proc && !message->sessions;
    struct mapping mapping = {map->start, map->start + map->length, map->offset,
                              modules_add_mapping(&processor->modules, record, from_proc, lazy)};
    struct mapping_source source = {
        .path = record->text,
        .anonymous = processor->modules.all.items[mapping.module].kind == MODULE_ANONYMOUS,
        .shared = map->shared,
        .may_be_loaded = may_be_loaded,
        .context = &(struct overlay){processor, process->pid},
    };
    generated_code_map(&processor->generated, process, record->text, map->inode, message->sessions);
    set_space(processor, process, space_with_code(process->memory.space, mapping, &source));
    language_frames_map(&processor->languages, process, record->tid, &mapping, message->sessions);
}

/* For all sessions, since the process may have left one whose holdings it still has. */
static void end_holdings(struct sample_processor *processor, int32_t pid, int64_t time_ns) {
    mask_foreach(slot, processor->live)
        holdings_end_process(processor->recordings[slot], pid, time_ns);
}

static void take_sideband(struct sample_processor *processor, const struct message *message) {
    const struct sideband_record *record = &message->sideband.record;
    struct process *process = meet(processor, message->sideband.process, record->time_ns);
    struct process *parent = meet(processor, message->sideband.parent, record->time_ns);
    if (!process) {
        if (processor->live)
            kernel_code_announce(&processor->kernel, record);
    } else if (record->kind == SIDEBAND_MAP) {
        take_mapping(processor, message);
    } else if (record->kind == SIDEBAND_EXEC) {
        samples_end_undescribed(processor, process, false);
        set_space(processor, process, NULL);
        generated_code_reset(process, record->time_ns);
        language_frames_reset(&processor->languages, process, NULL);
        process->jit.origin.exec_ns = record->time_ns;
        end_holdings(processor, process->pid, record->time_ns);
    } else if (parent) {
        set_space(processor, process, space_ref(parent->memory.space));
        process->memory.layout_id = parent->memory.layout_id;
        process->layout = parent->layout;
        generated_code_fork(&processor->generated, process, parent, record->time_ns);
        language_frames_reset(&processor->languages, process, parent);
    } else {
        set_space(processor, process, NULL);
        if (process->jit.ended_ns) /* it was taken for dead */
            generated_code_reset(process, record->time_ns);
    }
    if (process)
        programs_take_sideband(&message->sideband);
}

static void take_sample(struct sample_processor *processor, struct message *message) {
    const struct sample_message *sample = &message->sample;
    struct process *process = meet(processor, sample->process, message->time_ns);
    if (sample->sample.mode == PERF_RECORD_MISC_KERNEL && processor->live)
        kernel_code_update(&processor->kernel, processor->present_ns, monotonic_ns());
    /* Its map is opened now, as the process may be gone when the sample has waited for images. */
    if (process && process->jit.generates_code)
        generated_code_follow(&processor->generated, process, message->sessions);
    if (value_is_sampled(&sample->value))
        mask_foreach(slot, message->sessions & processor->live)
            recording_expect_sample(processor->recordings[slot], &sample->value);
    else if (value_is_take(&sample->value))
        mask_foreach(slot, message->sessions & processor->live)
            (value_is_resident(&sample->value) ? resident_take : holdings_take_heap)(
                processor->recordings[slot], sample);
    mask_foreach(slot, message->sessions & processor->live)
        recording_note_cgroup(processor->recordings[slot], sample->cgroup, message->time_ns);
    if (process && unlikely(message->sessions & ~process->program.told))
        programs_take_sample(processor, process, message->sessions, sample->cgroup);
    samples_take(processor, message);
}

static void take_exit(struct sample_processor *processor, const struct message *message) {
    struct process *process = meet(processor, message->task.process, message->time_ns);
    if (message->task.tid == 0) {
        generated_code_end(process, message->time_ns);
        end_holdings(processor, process->pid, message->time_ns);
    }
    language_frames_forget_thread(&processor->languages, message->task.tid);
    mask_foreach(slot, message->sessions & processor->live)
        recording_add_exit(processor->recordings[slot], message->time_ns, process->pid,
                           message->task.tid);
}

static void sweep_modules(struct sample_processor *processor) {
    const struct process *process;
    LIST_FOREACH(process, &processor->processes, link)
        modules_mark(&processor->modules, process->memory.space);
    vec_foreach(sample, &processor->waiting) {
        modules_mark(&processor->modules, sample->memory.space);
        modules_mark(&processor->modules, sample->kernel);
        language_sample_mark(&processor->languages, &sample->language);
    }
    language_frames_mark(&processor->languages);
    kernel_code_mark(&processor->kernel);
    wall_spans_mark(&processor->spans);
    modules_sweep(&processor->modules);
}

static void start(struct sample_processor *processor, const struct message *message) {
    processor->recordings[__builtin_ctzll(message->sessions)] = message->start;
    processor->generated.live = processor->live |= message->sessions;
    recording_set_containers(message->start, processor->containers);
    recording_advance(message->start, message->time_ns, INT64_MAX);
    /* A session's processes are described before it starts. */
    struct process *process;
    LIST_FOREACH(process, &processor->processes, link)
        generated_code_follow(&processor->generated, process,
                              process->jit.expected & message->sessions);
    kernel_code_start(&processor->kernel, processor->present_ns);
}

static void take_size(struct recording *recording, const struct message *message) {
    recording_add_size(recording, &message->size, message->time_ns);
    resident_note_size(recording, &message->size);
}

static void take_for_session(struct recording *recording, const struct message *message,
                             session_mask session) {
    if (message->type == MESSAGE_COUNTS)
        recording_add_counts(recording, &message->counts, (const uint64_t *)(message + 1));
    else if (message->type == MESSAGE_INTERVAL)
        recording_end_interval(recording, message->time_ns);
    else if (message->type == MESSAGE_DEATH)
        recording_add_death(recording, &message->death, message->time_ns);
    else if (message->type == MESSAGE_SIZE)
        take_size(recording, message);
    else if (message->type == MESSAGE_HOLDING && message->holding.action == HOLDING_MOVE)
        resident_move(recording, &message->holding, message->time_ns);
    else if (message->type == MESSAGE_HOLDING)
        holdings_take_message(recording, &message->holding, message->time_ns);
    else if (message->type == MESSAGE_GAP)
        recording_add_gap(recording, &message->gap);
    else if (message->type == MESSAGE_TICK)
        recording_set_vacant(recording, message->time_ns, message->vacant & session);
    else if (message->type == MESSAGE_LOSS)
        recording_add_loss(recording, message->time_ns, message->loss.kind, message->loss.count,
                           message->loss.cause);
}

void sample_processor_prefetch(const struct sample_processor *processor, const struct message *next,
                               const void *end) {
    if ((const void *)next == end)
        return;
    const struct process *process = next->type == MESSAGE_SAMPLE ? next->sample.process : NULL;
    for (size_t i = 0; process && i < MIN(process->layout.added, LAYOUT_REGIONS); i++)
        __builtin_prefetch(processor->modules.all.items + process->layout.regions[i].module);
    if (process) {
        __builtin_prefetch(
            stack_bounds_root(processor->stacks.bounds, next->sample.sample.origin.tid));
        unwinder_prefetch(processor->stacks.tracer.unwinder, &process->layout,
                          next->sample.sample.ip);
    }
    mask_foreach(slot, process ? next->sessions & processor->live : 0)
        recording_prefetch_task(processor->recordings[slot], next->sample.sample.origin.tid);
    for (size_t at = sizeof(*next); at < MIN(next->size_bytes, PREFETCH_BYTES);
         at += CACHE_LINE_BYTES)
        __builtin_prefetch((const char *)next + at);

    next = message_next(next);
    if ((const void *)next == end)
        return;
    process = next->type == MESSAGE_SAMPLE ? next->sample.process : NULL;
    for (size_t at = offsetof(struct process, refs);
         process && at < offsetof(struct process, layout.regions[LAYOUT_REGIONS / 2]);
         at += CACHE_LINE_BYTES)
        __builtin_prefetch((const char *)process + at);
    for (size_t at = 0; at < sizeof(*next); at += CACHE_LINE_BYTES)
        __builtin_prefetch((const char *)message_next(next) + at);
}

void sample_processor_take(struct sample_processor *processor, struct message *message) {
    int64_t waiting_ns = samples_oldest_ns(processor, ~(session_mask)0);
    processor->present_ns = MAX(processor->present_ns, message->time_ns);
    message_open(message);
    mask_foreach(slot, message->sessions & processor->live) {
        recording_advance(processor->recordings[slot], message->time_ns, waiting_ns);
        take_for_session(processor->recordings[slot], message, SLOT_MASK(slot));
    }

    switch (message->type) {
    case MESSAGE_SAMPLE:
        take_sample(processor, message);
        break;
    case MESSAGE_SIDEBAND:
        take_sideband(processor, message);
        break;
    case MESSAGE_EXIT:
        take_exit(processor, message);
        break;
    case MESSAGE_DESCRIBED:
        samples_end_undescribed(processor, message->task.process, true);
        break;
    case MESSAGE_SPAN:
        wall_spans_take(&processor->spans, message);
        break;
    case MESSAGE_START:
        start(processor, message);
        break;
    case MESSAGE_TICK:
        programs_tick(processor, message->time_ns);
        other_stacks_expire(&processor->stacks.others, message->time_ns);
        runtimes_end_idle(&processor->languages.runtimes, message->time_ns - IDLE_READER_NS);
        samples_retry(processor, processor->live, message->time_ns - WAITING_MAX_NS);
        resident_tick(&processor->resident, message->sessions & processor->live, message->time_ns);
        sample_processor_tick(processor, message->sessions, message->time_ns, false);
        break;
    case MESSAGE_SYNC:
    case MESSAGE_STOP:
        processor->stacks.others.due_ns = message->time_ns;
        samples_retry(processor, 0, 0);
        break;
    default:
        break;
    }
    if (modules_want_sweep(&processor->modules))
        sweep_modules(processor);
}

bool sample_processor_awaits_maps(const struct sample_processor *processor, session_mask sessions,
                                  int64_t time_ns) {
    bool any = false;
    const struct process *process;
    LIST_FOREACH(process, &processor->processes, link) {
        if (process->jit.map && process->jit.following & sessions)
            any |= perf_map_awaits(process->jit.map, time_ns, QUERY_TIMEOUT_NS);
    }
    return any;
}

void sample_processor_tick(struct sample_processor *processor, session_mask sessions,
                           int64_t time_ns, bool now) {
    mask_foreach(slot, sessions & processor->live)
        recording_tick(processor->recordings[slot], time_ns,
                       samples_oldest_ns(processor, SLOT_MASK(slot)), now);
}

void sample_processor_stop(struct sample_processor *processor, session_mask sessions,
                           int64_t time_ns) {
    resident_leave(&processor->resident, sessions);
    mask_foreach(slot, sessions & processor->live)
        recording_finish(TAKE_PTR(processor->recordings[slot]), time_ns);
    processor->generated.live = processor->live &= ~sessions;
    programs_leave(processor, sessions);
    struct process *process;
    LIST_FOREACH(process, &processor->processes, link)
        generated_code_leave(process, sessions);
    if (!processor->live) {
        kernel_code_stop(&processor->kernel);
        runtimes_end_idle(&processor->languages.runtimes, INT64_MAX);
    }
    sweep_modules(processor);
}
