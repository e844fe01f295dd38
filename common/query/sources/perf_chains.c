#include "query/sources/perf_chains.h"

#include "elf/cfi.h"

/* The kernel keeps a deferred chain in one page, whatever max-stack is. */
#define DEFERRED_MAX_LENGTH 510

static bool is_kernel_address(uint64_t address) {
    return address >> 63;
}

/* Returns TRACE_TRUNCATED. */
static enum trace_end cut_by(struct perf_chains *chains, enum chain_flaw flaw) {
    chains->met[flaw] = true;
    return TRACE_TRUNCATED;
}

/* Where the part of the chain that is not the kernel's begins. */
static size_t user_start(const struct sample *sample) {
    for (size_t i = 0; i < sample->chain_length; i++) {
        uint64_t word = load_u64(sample->chain, i);
        if (word == PERF_CONTEXT_USER || word == CONTEXT_USER_DEFERRED)
            return i;
    }
    return sample->chain_length;
}

static void join_words(struct perf_chains *chains, const void *words, size_t from, size_t to) {
    for (size_t i = from; i < to; i++)
        vec_push(&chains->joined, load_u64(words, i));
}

/* The depths that processors had before perf began to record them. */
static bool is_lbr_full(const struct data_header *header, const struct data_event *event,
                        uint64_t count) {
    unsigned depth = data_event_lbr_depth(header, event);
    return depth ? count >= depth : count == 16 || count >= 32;
}

/* In this mode the LBR holds the calls that have not yet returned: where each was made, and where
 * it led. `start` is as from user_start(). */
static void join_lbr(struct perf_chains *chains, const struct sample *sample, size_t start) {
    uint64_t leaf = sample->mode == PERF_RECORD_MISC_USER ? sample->ip
                    : start + 1 < sample->chain_length && !sample_cookie(sample)
                        ? load_u64(sample->chain, start + 1)
                        : 0;
    if (leaf)
        vec_push(&chains->joined, leaf);
    for (size_t i = 0; i < sample->branch_count; i++) {
        uint64_t from = load_u64(sample->branches, 3 * i),
                 to = load_u64(sample->branches, 3 * i + 1);
        if (!from || is_kernel_address(from) || is_kernel_address(to))
            continue;
        if (!leaf)
            leaf = *vec_push(&chains->joined, to);
        vec_push(&chains->joined, from + 1); /* the tracer takes it for a return address */
    }
}

/* Rewrites the sample's chain as the kernel's frames, and then the user's from where they are. */
static enum trace_end join(struct perf_chains *chains, const struct data_event *event,
                           struct sample *sample, const struct deferred_chain *deferred) {
    size_t start = user_start(sample), end = sample->chain_length;
    chains->joined.len = 0;
    join_words(chains, sample->chain, 0, start);
    if (start == 0 && sample->mode == PERF_RECORD_MISC_KERNEL)
        join_words(chains, (uint64_t[]){PERF_CONTEXT_KERNEL, sample->ip}, 0, 2);
    vec_push(&chains->joined, PERF_CONTEXT_USER);

    enum trace_end result = TRACE_WHOLE;
    if (event->stacks == DATA_STACKS_LBR) {
        join_lbr(chains, sample, start);
        if (is_lbr_full(chains->header, event, sample->branch_count))
            result = cut_by(chains, FLAW_LBR);
    } else if (deferred) {
        join_words(chains, deferred->addresses, 0, deferred->length);
        result = deferred->length >= DEFERRED_MAX_LENGTH ? cut_by(chains, FLAW_DEFERRED_LIMIT)
                                                         : TRACE_WHOLE;
    } else if (sample_cookie(sample)) {
        result = cut_by(chains, FLAW_NOT_DELIVERED);
    } else {
        join_words(chains, sample->chain, start + 1, end);
    }
    sample->chain = chains->joined.items;
    sample->chain_length = chains->joined.len;
    return result;
}

/* Its start-up code is mostly built without frame pointers, so a good chain ends just above main()
 * or a thread's first function. */
static bool is_c_library(const char *path) {
    static const char *const names[] = {"libc.so",  "libc-2.", "libpthread",
                                        "ld-linux", "ld-2.",   "ld-musl"};
    for (size_t i = 0; i < ARRAY_LEN(names); i++)
        if (after_prefix(basename(path), names[i]))
            return true;
    return false;
}

static enum chain_end look_up_end(struct perf_modules *modules, const struct known_end *known) {
    if (known->module == UNWIND_NO_MODULE)
        return END_HAS_CALLER;
    const struct module *module = &modules->all.items[known->module]->code.module;
    if (module->kind != MODULE_FILE)
        return END_UNKNOWN;
    if (!known->is_lbr && is_c_library(module->path))
        return END_ROOT;
    struct image *image = perf_modules_load(modules, known->module)->image;
    const struct cfi_op *cfi = image ? image_find_cfi(image, known->offset) : NULL;
    for (const struct cfi_op *op = cfi; op && op->code != CFI_END; op++)
        if (op->code == CFI_ROOT)
            return END_ROOT;
    return cfi ? END_HAS_CALLER : END_UNKNOWN;
}

/* Neither kind of chain tells why it ends, so the outermost frame's CFI decides. A chain
 * of frame pointers ends at the first function without one. The LBR lacks the calls that were made
 * before sampling began, and those that deeper ones pushed out, even after those have returned. */
static inline enum chain_end end_of_chain(struct perf_chains *chains, bool is_lbr) {
    const struct tracer *tracer = &chains->tracer;
    if (tracer->count - tracer->kernel_count <= 1)
        return END_HAS_CALLER;
    const struct unwind_frame *last = &tracer->frames[tracer->count - 1];
    struct known_end *known = &chains->ends[hash_mix(last->offset, last->module) % KNOWN_ENDS];
    if (unlikely(!known->end || known->offset != last->offset || known->module != last->module ||
                 known->is_lbr != is_lbr)) {
        *known = (struct known_end){last->offset, last->module, is_lbr};
        known->end = look_up_end(chains->modules, known);
    }
    return known->end;
}

/* Whether the kernel cut the sample's own chain at max-stack. */
static bool is_at_limit(struct perf_chains *chains, const struct data_event *event,
                        const struct sample *sample) {
    bool is_used_whole = event->stacks == DATA_STACKS_CHAIN && !sample_cookie(sample);
    size_t length = is_used_whole ? sample->chain_length : user_start(sample), addresses = 0;
    for (size_t i = 0; i < length; i++)
        addresses += load_u64(sample->chain, i) < PERF_CONTEXT_MAX;
    /* A longer one shows that the sysctl had been raised, to a value that is not recorded. */
    return addresses == event->max_chain ||
           (addresses > event->max_chain &&
            (!is_used_whole || end_of_chain(chains, false) != END_ROOT));
}

/* Of a stack that the tracer has followed to its end. */
static inline enum trace_end judge(struct perf_chains *chains, const struct data_event *event,
                                   const struct sample *sample, enum task_nature nature) {
    const struct tracer *tracer = &chains->tracer;
    bool in_kernel = sample->mode == PERF_RECORD_MISC_KERNEL;
    bool kernel_only = event->stacks == DATA_STACKS_KERNEL_ONLY;
    if (in_kernel && tracer->count == tracer->kernel_count) {
        /* If the kernel was asked for a user stack and gave none, the task had none. */
        if (nature == TASK_KERNEL || (nature == TASK_UNKNOWN && !kernel_only))
            return event->lacks_kernel_chains ? TRACE_TRUNCATED : TRACE_WHOLE;
        return kernel_only ? cut_by(chains, FLAW_KERNEL_ONLY) : TRACE_TRUNCATED;
    }
    if (kernel_only)
        return cut_by(chains, FLAW_KERNEL_ONLY);
    if (!in_kernel && sample->mode != PERF_RECORD_MISC_USER)
        return TRACE_TRUNCATED; /* a guest's or the hypervisor's */
    if (event->stacks == DATA_STACKS_COPY)
        return sample->registers ? TRACE_WHOLE : TRACE_TRUNCATED;
    bool is_lbr = event->stacks == DATA_STACKS_LBR;
    return end_of_chain(chains, is_lbr) == END_HAS_CALLER
               ? cut_by(chains, is_lbr ? FLAW_LBR : FLAW_NO_FRAME_POINTER)
               : TRACE_WHOLE;
}

enum trace_end perf_chains_trace_stack(struct perf_chains *chains, const struct data_event *event,
                                       const struct sample *sample,
                                       const struct deferred_chain *deferred,
                                       const struct chain_task *task) {
    bool lacks_kernel = event->lacks_kernel_chains && sample->mode == PERF_RECORD_MISC_KERNEL;
    chains->met[FLAW_USER_ONLY] |= lacks_kernel;

    enum trace_end cut = TRACE_WHOLE, end;
    if (unlikely(lacks_kernel || event->stacks == DATA_STACKS_LBR || sample_cookie(sample))) {
        struct sample joined = *sample;
        if (task->nature == TASK_KERNEL && sample->mode == PERF_RECORD_MISC_KERNEL)
            joined.branch_count = 0; /* they are another task's */
        cut = join(chains, event, &joined, deferred);
        end = perf_chains_run(chains, event, &joined, task);
    } else {
        end = perf_chains_run(chains, event, sample, task);
    }
    if (unlikely(sample->chain_length >= event->max_chain) && end != TRACE_INVALID &&
        is_at_limit(chains, event, sample))
        cut = cut_by(chains, FLAW_CHAIN_LIMIT);
    if (end == TRACE_TRUNCATED && cut == TRACE_WHOLE && event->stacks == DATA_STACKS_CHAIN)
        return cut_by(chains, FLAW_NO_FRAME_POINTER);
    return MAX(end, cut) ?: judge(chains, event, sample, task->nature);
}

void perf_chains_explain(enum chain_flaw flaw, struct metadata *metadata) {
    static const char *const texts[FLAW_KINDS] = {
        [FLAW_KERNEL_ONLY] =
            "only the kernel's call chains were recorded, so callers in user space "
            "are missing; record without --kernel-callchains",
        [FLAW_USER_ONLY] =
            "the kernel's call chains were not recorded, so a kernel function's "
            "callers in the kernel are missing; record with -g and without --user-callchains",
        [FLAW_CHAIN_LIMIT] = "some call chains were cut at the kernel's limit; raise "
                             "kernel.perf_event_max_stack, and the event's max-stack if it has one",
        [FLAW_NO_FRAME_POINTER] =
            "some call chains end at code without frame pointers; record with "
            "--call-graph dwarf, or build with -fno-omit-frame-pointer",
        [FLAW_LBR] =
            "the LBR did not hold all the calls of some stacks; record with --call-graph dwarf",
        [FLAW_DEFERRED_LIMIT] =
            "some deferred call chains were cut at 510 frames, the most that the kernel keeps",
        [FLAW_NOT_DELIVERED] =
            "some deferred call chains are not in the recording: they were lost, "
            "or their threads were still in the kernel when it ended",
    };
    metadata_warn(metadata, "%s", texts[flaw]);
}

void perf_chains_free(struct perf_chains *chains) {
    vec_free(&chains->joined);
    tracer_release(&chains->tracer);
}
