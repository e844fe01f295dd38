#include "record/language_frames.h"

#include <stdio.h>

#include "elf/cfi.h"
#include "runtime/reader/runtimes.h"

#define MAX_THREAD_NAMES 65536
#define KERNEL_NAME_BYTES 15

#define SECOND_RUNTIME "perfd reads only one runtime in a process"

static struct live_module *module_of(const struct language_frames *frames, uint32_t id) {
    return &frames->runtimes.modules->all.items[id];
}

void language_frames_free(struct language_frames *frames) {
    runtimes_free(&frames->runtimes);
    table_free(&frames->failures);
    table_free(&frames->thread_names);
    vec_free(&frames->frames);
    vec_free(&frames->is_own);
}

/* Finding the runtime */

static bool is_real(const struct runtime *runtime) {
    return runtime && runtime->is_settled && runtime->state != RUNTIME_ABSENT;
}

static void start(struct language_frames *frames, struct process *process, int32_t tid) {
    const struct mapping *mapping = space_find(process->memory.space, process->runtime_address);
    runtime_unref(&frames->runtimes, TAKE_PTR(process->runtime));
    if (mapping && module_of(frames, mapping->module)->kind == MODULE_FILE)
        process->runtime =
            runtimes_start(&frames->runtimes, process->pid, tid, mapping, process->language);
    else
        process->runtime_address = 0;
}

/* V8 maps a part of its file a second time, perhaps lower down. The loader's mapping is the larger.
 * Returns false unless the runtime's file is what is being mapped again. */
static bool keep_larger_mapping(struct language_frames *frames, struct process *process,
                                int32_t tid, const struct mapping *mapping) {
    const struct mapping *known = space_find(process->memory.space, process->runtime_address);
    if (!known || known->start == mapping->start ||
        module_of(frames, known->module)->inode != module_of(frames, mapping->module)->inode)
        return false;
    if (mapping->end - mapping->start > known->end - known->start) {
        process->runtime_address = mapping->start;
        if (process->runtime && mapping_bias(mapping) != mapping_bias(known))
            start(frames, process, tid);
    }
    return true;
}

/* A program such as python3 may only load the library that is the runtime, which then takes its
 * place. */
void language_frames_map(struct language_frames *frames, struct process *process, int32_t tid,
                         const struct mapping *mapping, bool is_recorded) {
    const struct live_module *module = module_of(frames, mapping->module);
    struct runtime *runtime = process->runtime;
    if (runtime)
        runtime_retry(runtime);
    enum language language = frames->runtimes.pool && module->kind == MODULE_FILE
                                 ? language_of_path(module->text)
                                 : LANGUAGE_NATIVE;
    if (language && keep_larger_mapping(frames, process, tid, mapping))
        return;
    bool is_open = process->runtime_address && (!runtime || !runtime->is_settled);
    if (!language || is_real(runtime) || (runtime && runtime->inode == module->inode) ||
        (is_open && language != process->language))
        return;
    process->language = language;
    process->runtime_address = mapping->start;
    if (is_recorded || runtime)
        start(frames, process, tid);
}

void language_frames_reset(struct language_frames *frames, struct process *process,
                           const struct process *parent) {
    bool has_any = parent && !(parent->runtime && parent->runtime->is_settled &&
                               parent->runtime->state == RUNTIME_ABSENT);
    process->runtime_address = has_any ? parent->runtime_address : 0;
    process->language = has_any ? parent->language : LANGUAGE_NATIVE;
    runtime_unref(&frames->runtimes, TAKE_PTR(process->runtime));
}

/* The kernel takes a probe away by itself, at an exec and at an exit. */
void language_frames_leave(struct language_frames *frames, struct process *process) {
    const struct probe_installer *installer = &frames->runtimes.installer;
    if (process->runtime_address && !process->jit.ended_ns && installer->install)
        installer->install(installer->fd, process->pid, NULL);
    language_frames_reset(frames, process, NULL);
}

void language_sample_begin(struct language_frames *frames, struct language_sample *sample,
                           const struct message *message) {
    struct process *process = message->sample.process;
    if (!process || !process->runtime_address)
        return;
    if (!process->runtime || process->runtime->is_stale ||
        runtime_has_moved(process->runtime, message->time_ns))
        start(frames, process, message->sample.sample.origin.tid);
    sample->runtime = runtime_ref(process->runtime);
}

static enum language language_of_module(struct language_frames *frames, uint32_t id) {
    struct live_module *module = module_of(frames, id);
    if (likely(module->is_language_known) || !module->image || module->kind != MODULE_FILE)
        return module->language;
    uint64_t serial = image_serial(module->image);
    __auto_type known = &frames->images[serial % REMEMBERED_IMAGES];
    if (TAKE(known->serial, serial) != serial)
        known->language = language_of_image(module->image);
    module->is_language_known = true;
    return module->language = known->language;
}

/* The first of the user's frames that is in the file of a runtime other than `known`, or NULL. */
static const struct unwind_frame *find_runtime(struct language_frames *frames,
                                               const struct unwind_frame *first,
                                               const struct unwind_frame *end,
                                               enum language known) {
    for (uint32_t checked = UNWIND_NO_MODULE; first < end; checked = first++->module) {
        enum language language = first->module == checked || first->module == UNWIND_NO_MODULE
                                     ? LANGUAGE_NATIVE
                                     : language_of_module(frames, first->module);
        if (language && language != known)
            return first;
    }
    return NULL;
}

bool language_sample_discover(struct language_frames *frames, struct language_sample *sample,
                              struct process *process, const struct message *message,
                              const struct tracer *tracer) {
    if (!frames->runtimes.pool || !process || is_real(sample->runtime))
        return false;
    const struct unwind_frame *found =
        find_runtime(frames, tracer->frames + tracer->kernel_count, tracer->frames + tracer->count,
                     LANGUAGE_NATIVE);
    const struct live_module *module = found ? module_of(frames, found->module) : NULL;
    if (!module || (sample->runtime && sample->runtime->inode == module->inode))
        return false;
    /* The inner frames may be in a second mapping of the file. */
    for (const struct unwind_frame *outer = found; outer < tracer->frames + tracer->count; outer++)
        if (outer->module != UNWIND_NO_MODULE &&
            module_of(frames, outer->module)->inode == module->inode)
            found = outer;
    if (!process->runtime || process->runtime == sample->runtime) {
        process->language = module->language;
        process->runtime_address = found->offset + module_of(frames, found->module)->bias;
        start(frames, process, message->sample.sample.origin.tid);
    }
    runtime_unref(&frames->runtimes, TAKE(sample->runtime, runtime_ref(process->runtime)));
    return sample->runtime != NULL;
}

/* Asking */

void language_sample_free(struct language_frames *frames, struct language_sample *sample) {
    runtime_unref(&frames->runtimes, sample->runtime);
    runtime_answer_unref(sample->answer);
    free(sample->frames);
}

void language_sample_mark(const struct language_frames *frames,
                          const struct language_sample *sample) {
    modules_mark_frames(frames->runtimes.modules, sample->frames, sample->count);
    if (sample->answer)
        runtime_answer_mark(sample->answer, frames->runtimes.modules);
}

bool language_sample_needs_stack(const struct language_sample *sample) {
    return is_real(sample->runtime) && sample->runtime->state != RUNTIME_UNSUPPORTED &&
           runtime_of_language(sample->runtime->language)->walks_stack;
}

static bool is_by_frame_pointers(const struct sample_message *message) {
    return message->register_mask == unwind_frame_register_mask(unwind_arch_native());
}

void language_sample_prepare(struct language_frames *frames, const struct language_sample *sample,
                             const struct message *message, struct tracer *tracer) {
    tracer->places = is_real(sample->runtime) && sample->runtime->reader ? frames->places : NULL;
    tracer->stops_without_image = language_sample_needs_stack(sample) &&
                                  sample->runtime->state == RUNTIME_READY &&
                                  !is_by_frame_pointers(&message->sample);
    const struct runtime_ops *ops =
        is_real(sample->runtime) ? runtime_of_language(sample->runtime->language) : NULL;
    tracer->conventions = (struct unwind_conventions){
        ops && ops->generated_code_only_pushes, ops && ops->fibers_return_to_zero,
        ops && ops->threads_start_in_large_frame, ops && ops->stubs_mark_their_frames};
}

static uint64_t stack_address_of(const struct sample_message *message) {
    const struct sample *sample = &message->sample;
    return unwind_stack_pointer(unwind_arch_native(), message->register_mask, sample->registers) -
           sample->below_bytes;
}

/* Returns where to put the native frames, or NULL if the answer has failed. */
static uint8_t *put_request(struct language_sample *sample, const struct sample_message *message,
                            size_t native_count, bool is_whole, struct runtime_answer **ret) {
    const struct sample *raw = &message->sample;
    struct buffer *out = runtime_ask(sample->runtime, ret);
    if (!out)
        return NULL;
    struct sample_request request = {
        .serial = sample->runtime->serial,
        .probe_id = message->probe_id,
        .time_ns = raw->origin.time_ns,
        .tid = raw->origin.tid,
        .native_count = (uint32_t)native_count,
        .probed_bytes = message->probed_bytes,
        .is_whole = is_whole,
        .is_by_frame_pointers = is_by_frame_pointers(message),
        .is_probe_cut = message->is_probe_cut,
    };
    if (raw->registers && native_count && language_sample_needs_stack(sample)) {
        request.stack_address = stack_address_of(message);
        request.stack_bytes = (uint32_t)raw->stack_bytes;
        size_t index = 0;
        for (uint64_t mask = message->register_mask; mask; mask &= mask - 1)
            request.registers[__builtin_ctzll(mask) % ARRAY_LEN(request.registers)] =
                load_u64(raw->registers, index++);
    }
    buffer_put(out, &request, sizeof(request));
    size_t natives_at = out->len, native_bytes = native_count * sizeof(struct native_frame);
    buffer_room(out, native_bytes);
    out->len += native_bytes;
    buffer_put(out, message->probed, request.probed_bytes);
    buffer_put(out, raw->stack, request.stack_bytes);
    return out->data + natives_at;
}

void language_sample_ask_early(struct language_sample *sample, const struct message *message) {
    if (!sample->runtime || !sample->runtime->reader || !message->sample.probed_bytes ||
        TAKE(sample->is_asked_early, true))
        return;
    struct runtime_answer *unwanted;
    put_request(sample, &message->sample, 0, false, &unwanted);
    runtime_answer_unref(unwanted);
}

static bool is_runtimes(const struct runtime *runtime, const struct live_module *module) {
    return module->kind == MODULE_FILE && module->inode == runtime->inode;
}

static void describe_native(const struct language_frames *frames, const struct runtime *runtime,
                            struct unwind_frame frame, struct native_frame *ret) {
    if (frame.module == UNWIND_NO_MODULE)
        return;
    const struct live_module *module = module_of(frames, frame.module);
    ret->pc = frame.offset + module->bias;
    ret->kind = modules_is_generated(frames->runtimes.modules, frame.module) ? NATIVE_GENERATED
                : is_runtimes(runtime, module)                               ? NATIVE_RUNTIME
                                                                             : NATIVE_OTHER;
    ret->is_own = ret->kind == NATIVE_RUNTIME;
}

void language_sample_ask(struct language_frames *frames, struct language_sample *sample,
                         const struct message *message, const struct tracer *tracer,
                         enum trace_end end, const char *refusal) {
    const struct runtime *runtime = sample->runtime;
    size_t native_count = tracer->count - tracer->kernel_count;
    sample->refusal = NULL;
    if (!runtime || (runtime->is_settled && !is_real(runtime)) || !native_count)
        return;
    if (!runtime->is_settled)
        refusal = "perfd was still looking at the runtime";
    else if (runtime->has_probe && !frames->runtimes.installer.install)
        refusal = "they are taken by BPF, which perfd is not using; see perfctl doctor";
    else if (!refusal && !runtime->reader)
        refusal = runtime->failure;
    sample->refusal = refusal;
    if (refusal)
        return;
    sample->frames = xmemdup(tracer->frames, tracer->count * sizeof(*tracer->frames));
    sample->count = tracer->count;
    sample->kernel_count = tracer->kernel_count;
    sample->end = end;

    uint8_t *at =
        put_request(sample, &message->sample, native_count, end == TRACE_WHOLE, &sample->answer);
    for (size_t i = 0; at && i < native_count; i++) {
        struct native_frame native;
        memset(&native, 0, sizeof(native)); /* its padding too, which the reader could read */
        describe_native(frames, runtime, tracer->frames[tracer->kernel_count + i], &native);
        native.sp = i < tracer->place_count ? frames->places[i].sp : 0;
        native.fp = i < tracer->place_count ? frames->places[i].fp : 0;
        at = mempcpy(at, &native, sizeof(native));
    }
}

/* Joining */

struct join {
    struct language_frames *frames;
    const struct language_sample *sample;
    const struct sample_message *message;
    const struct process_state *memory;
    struct tracer *tracer;
    enum trace_end end; /* were it to end here */
    bool is_pending, has_language;
};

static void add(struct join *join, struct unwind_frame frame, bool is_own) {
    vec_push(&join->frames->frames, frame);
    vec_push(&join->frames->is_own, is_own && frame.module != UNWIND_NO_MODULE);
}

static struct unwind_frame note_of(struct language_frames *frames, enum language language,
                                   const char *cause) {
    bool added;
    __auto_type entry =
        table_put(&frames->failures, (&(struct failure_key){cause, language}), &added);
    if (added)
        entry->module = modules_add_function(frames->runtimes.modules, language, "", cause, 0);
    return (struct unwind_frame){0, entry->module};
}

struct notes {
    struct unwind_frame all[2];
    size_t count;
};

/* The frames that end a stack to say what it lacks. `cause` is NULL if it has the language's. */
static struct notes notes_of(struct language_frames *frames, enum language language,
                             const char *cause, const struct unwind_frame *natives, size_t count) {
    struct notes notes = {};
    const struct unwind_frame *second = find_runtime(frames, natives, natives + count, language);
    if (cause)
        notes.all[notes.count++] = note_of(frames, language, cause);
    if (second)
        notes.all[notes.count++] =
            note_of(frames, module_of(frames, second->module)->language, SECOND_RUNTIME);
    return notes;
}

static void add_address(struct join *join, uint64_t address, bool is_own) {
    const struct mapping *mapping = space_find(join->memory->space, address);
    add(join,
        mapping ? (struct unwind_frame){address - mapping_bias(mapping), mapping->module}
                : (struct unwind_frame){0, UNWIND_NO_MODULE},
        is_own);
}

/* A caller's rule is that of its call, which is just before where it returns to. */
static void resume(struct join *join, uint64_t return_address, uint64_t sp, uint64_t fp) {
    struct tracer *tracer = join->tracer;
    struct sample sample = join->message->sample;
    uint64_t registers[] = {fp, sp, return_address - 1};
    uint64_t below_bytes = sample.registers ? sp - stack_address_of(join->message) : UINT64_MAX;
    if (below_bytes > sample.stack_bytes)
        return;
    sample = (struct sample){.mode = PERF_RECORD_MISC_USER,
                             .ip = registers[2],
                             .register_abi = sample.register_abi,
                             .registers = registers,
                             .stack = sample.stack,
                             .stack_bytes = sample.stack_bytes,
                             .below_bytes = (uint32_t)below_bytes};
    tracer->places = join->frames->places;
    tracer->stops_without_image = true;
    join->end = tracer_run(tracer, &sample, unwind_frame_register_mask(unwind_arch_native()),
                           UNWIND_MAX_FRAMES, join->memory, NULL);
    join->is_pending |= join->end == TRACE_PENDING;
    for (size_t i = 0; i < tracer->count; i++) {
        struct native_frame native = {};
        describe_native(join->frames, join->sample->runtime, tracer->frames[i], &native);
        if (native.kind == NATIVE_GENERATED)
            return;
        add(join, tracer->frames[i], native.is_own);
    }
    if (join->end != TRACE_WHOLE)
        add(join, (struct unwind_frame){0, UNWIND_NO_MODULE}, false);
}

static void name_thread(struct language_frames *frames, int32_t tid, const char *name) {
    /* A name can come after its thread's exit. The living are named again by their samples. */
    if (frames->thread_names.len >= MAX_THREAD_NAMES)
        table_clear(&frames->thread_names);
    if (strlen(name) > KERNEL_NAME_BYTES)
        snprintf(table_put(&frames->thread_names, &tid, NULL)->name, RUNTIME_THREAD_NAME_BYTES,
                 "%s", name);
}

static void take_entry(struct join *join, const struct stack_entry *entry) {
    const struct language_sample *sample = join->sample;
    const uint64_t *numbers = entry->numbers;
    size_t native_count = sample->count - sample->kernel_count;
    if (entry->kind == ENTRY_THREAD_NAME) {
        name_thread(join->frames, join->message->sample.origin.tid,
                    module_of(join->frames, (uint32_t)numbers[0])->name);
    } else if (entry->kind == ENTRY_ROOT) {
        join->end = TRACE_WHOLE;
    } else if (entry->kind == ENTRY_MISSING) {
        add(join, (struct unwind_frame){0, (uint32_t)numbers[0]}, true);
    } else if (entry->kind == ENTRY_NATIVE && numbers[0] < native_count) {
        add(join, sample->frames[sample->kernel_count + numbers[0]], numbers[1]);
        join->end = numbers[0] + 1 == native_count ? sample->end : TRACE_TRUNCATED;
    } else {
        join->end = TRACE_TRUNCATED;
        join->has_language |= entry->kind == ENTRY_FUNCTION;
        if (entry->kind == ENTRY_FUNCTION)
            add(join, (struct unwind_frame){(uint32_t)numbers[1], (uint32_t)numbers[0]}, false);
        else if (entry->kind == ENTRY_ADDRESS)
            add_address(join, numbers[0], numbers[1]);
        else if (entry->kind == ENTRY_RESUME)
            resume(join, numbers[0], numbers[1], numbers[2]);
    }
}

enum trace_end language_sample_join(struct language_frames *frames,
                                    const struct language_sample *sample,
                                    const struct message *message,
                                    const struct process_state *memory, struct tracer *tracer) {
    struct join join = {frames, sample, &message->sample, memory, tracer, sample->end};
    const struct runtime_answer *answer = sample->answer;
    const char *failure = answer->has_come ? answer->failure : "perfd could not keep up";
    frames->frames.len = frames->is_own.len = tracer->root_link = 0;
    size_t kept = failure ? sample->count : sample->kernel_count;
    vec_resize(&frames->frames, kept);
    vec_resize(&frames->is_own, kept);
    if (kept)
        memcpy(frames->frames.items, sample->frames, kept * sizeof(*sample->frames));
    for (size_t i = 0;
         !failure && i < answer->entries.len && frames->frames.len < UNWIND_MAX_FRAMES; i++)
        take_entry(&join, &answer->entries.items[i]);
    struct notes notes =
        notes_of(frames, sample->runtime->language, failure, sample->frames + sample->kernel_count,
                 sample->count - sample->kernel_count);
    for (size_t i = 0; i < notes.count; i++)
        add(&join, notes.all[i], true);

    for (size_t i = 0; !join.has_language && i < frames->frames.len; i++)
        if (frames->is_own.items[i])
            frames->is_own.items[i] =
                module_of(frames, frames->frames.items[i].module)->kind == MODULE_LANGUAGE;
    tracer->kernel_count = sample->kernel_count;
    tracer->count = MIN(frames->frames.len, ARRAY_LEN(tracer->frames));
    tracer->frames[0] = (struct unwind_frame){0, UNWIND_NO_MODULE};
    if (tracer->count)
        memcpy(tracer->frames, frames->frames.items, tracer->count * sizeof(*tracer->frames));
    tracer->count = MAX(tracer->count, 1);
    return join.is_pending ? TRACE_PENDING : join.end;
}

void language_frames_mark_own(const struct language_frames *frames, struct tracer *tracer) {
    for (size_t i = 0; i < MIN(tracer->count, frames->is_own.len); i++)
        tracer->frames[i].module |= frames->is_own.items[i] ? MODULE_ID_IS_OWN : 0;
}

void language_sample_note_refusal(struct language_frames *frames,
                                  const struct language_sample *sample, struct tracer *tracer) {
    struct notes notes =
        notes_of(frames, sample->runtime->language, sample->refusal,
                 tracer->frames + tracer->kernel_count, tracer->count - tracer->kernel_count);
    for (size_t i = 0; i < notes.count && tracer->count < ARRAY_LEN(tracer->frames); i++) {
        notes.all[i].module |= MODULE_ID_IS_OWN;
        tracer->frames[tracer->count++] = notes.all[i];
    }
}

const char *language_thread_name(const struct language_frames *frames, int32_t tid,
                                 const char *comm) {
    __auto_type entry = frames->thread_names.len && strlen(comm) == KERNEL_NAME_BYTES
                            ? table_find(&frames->thread_names, &tid)
                            : NULL;
    return entry && after_prefix(entry->name, comm) ? entry->name : comm;
}

void language_frames_forget_thread(struct language_frames *frames, int32_t tid) {
    __auto_type entry = frames->thread_names.len ? table_find(&frames->thread_names, &tid) : NULL;
    if (entry)
        table_remove(&frames->thread_names, entry);
}

void language_frames_mark(const struct language_frames *frames) {
    runtimes_mark(&frames->runtimes);
    vec_foreach(entry, &frames->failures)
        modules_mark_frames(frames->runtimes.modules, &(struct unwind_frame){0, entry->module}, 1);
}
