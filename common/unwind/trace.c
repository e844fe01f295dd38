#include "unwind/trace.h"

void tracer_release(struct tracer *tracer) {
    unwinder_freep(&tracer->unwinder);
    tracer->unwinder = NULL;
}

static void enter_space(struct tracer *tracer, const struct space *space) {
    tracer->space = space;
    tracer->recent = &tracer->recents[space == tracer->user];
    if (space != tracer->user)
        *tracer->recent = (struct mapping){};
}

static inline const struct mapping *mapping_at(struct tracer *tracer, uint64_t address) {
    struct mapping *recent = tracer->recent;
    if (address - recent->start < recent->end - recent->start)
        return recent;
    const struct mapping *found = space_find(tracer->space, address);
    if (found)
        *recent = *found;
    return found;
}

static inline void add_frame(struct tracer *tracer, uint64_t address) {
    const struct mapping *mapping = mapping_at(tracer, address);
    tracer->frames[tracer->count++] =
        mapping ? (struct unwind_frame){address - mapping->start + mapping->offset, mapping->module}
                : (struct unwind_frame){address, UNWIND_NO_MODULE};
}

static int locate(void *context, uint64_t address, struct unwind_region *ret) {
    struct tracer *tracer = context;
    const struct mapping *mapping = mapping_at(tracer, address);
    if (!mapping)
        return -ENOENT;
    *ret = (struct unwind_region){mapping->start, mapping->end, mapping->offset, NULL,
                                  mapping->module};
    return tracer->image_of(tracer->context, mapping->module, &ret->image);
}

/* Beside a copied stack, the user part of a chain is only an aid to the unwinder. Returns the
 * length of what comes before it. */
static size_t trusted_length(const struct sample *sample) {
    if (sample->registers && sample->stack)
        for (size_t i = 0; i < sample->chain_length; i++)
            if (load_u64(sample->chain, i) == PERF_CONTEXT_USER)
                return i;
    return sample->chain_length;
}

static enum trace_end unwind_user(struct tracer *tracer, const struct sample *sample,
                                  size_t trusted, uint64_t register_mask, unsigned max_chain,
                                  const struct process_state *process) {
    if (!tracer->unwinder)
        tracer->unwinder = unwinder_new();
    enter_space(tracer, process ? process->space : NULL);
    struct unwind_input input = {
        .arch = tracer->arch,
        .is_32bit = sample->register_abi == PERF_SAMPLE_REGS_ABI_32,
        .register_mask = register_mask,
        .registers = sample->registers,
        .stack = sample->stack,
        .stack_bytes = sample->stack_bytes,
        .below_bytes = sample->below_bytes,
        .locate = locate,
        .context = tracer,
        .read_code = tracer->read_code,
        .read_stack = tracer->read_stack,
        .read_context = tracer->read_context,
        .layout_id = process ? process->layout_id : 0,
        .layout = tracer->layout,
        .places = tracer->places,
        .stops_without_image = tracer->stops_without_image,
        .conventions = tracer->conventions,
    };
    if (trusted < sample->chain_length) {
        input.chain = (const char *)sample->chain + 8 * (trusted + 1);
        input.chain_length = sample->chain_length - (trusted + 1);
        input.chain_is_cut = tracer->count + input.chain_length >= max_chain;
    }
    size_t count = 0;
    enum unwind_end end =
        unwind_stack(tracer->unwinder, &input, tracer->frames + tracer->count, &count);
    tracer->stack_switch = unwinder_switch(tracer->unwinder);
    if (tracer->stack_switch.frame_count)
        tracer->stack_switch.frame_count += tracer->count;
    tracer->count += count;
    tracer->place_count = tracer->places ? count : 0;
    tracer->root_link = unwinder_root_link(tracer->unwinder);
    return end == UNWIND_ROOT      ? TRACE_WHOLE
           : end == UNWIND_PENDING ? TRACE_PENDING
                                   : TRACE_TRUNCATED;
}

/* Guests and the hypervisor have addresses that are none of ours. */
static const struct space *space_of_mode(uint16_t mode, const struct space *user,
                                         const struct space *kernel) {
    return mode == PERF_RECORD_MISC_USER ? user : mode == PERF_RECORD_MISC_KERNEL ? kernel : NULL;
}

/* -1 for a marker that no kernel writes. */
static int mode_of_marker(uint64_t marker) {
    switch (marker) {
    case PERF_CONTEXT_KERNEL:
        return PERF_RECORD_MISC_KERNEL;
    case PERF_CONTEXT_USER:
        return PERF_RECORD_MISC_USER;
    case PERF_CONTEXT_HV:
        return PERF_RECORD_MISC_HYPERVISOR;
    case PERF_CONTEXT_GUEST:
    case PERF_CONTEXT_GUEST_KERNEL:
    case PERF_CONTEXT_GUEST_USER:
        return PERF_RECORD_MISC_GUEST_KERNEL;
    default:
        return -1;
    }
}

/* A chain of frame pointers that runs into unmapped memory has lost its way, so it ends there. */
static enum trace_end follow_chain(struct tracer *tracer, const struct sample *sample,
                                   size_t length, unsigned max_chain, const struct space *user,
                                   const struct space *kernel) {
    int mode = sample->mode;
    bool interrupted = true; /* the next address is where it stopped, not one to return to */
    enum trace_end end = TRACE_WHOLE;
    for (size_t i = 0; i < length; i++) {
        uint64_t address = load_u64(sample->chain, i);
        if (address >= PERF_CONTEXT_MAX) {
            mode = mode_of_marker(address);
            if (mode < 0)
                return TRACE_INVALID;
            enter_space(tracer, space_of_mode((uint16_t)mode, user, kernel));
            interrupted = true;
        } else if (address != 0 && end == TRACE_WHOLE) {
            address -= !interrupted;
            if (tracer->count == UNWIND_MAX_FRAMES ||
                (mode == PERF_RECORD_MISC_USER && !interrupted && !mapping_at(tracer, address))) {
                end = TRACE_TRUNCATED;
                continue;
            }
            add_frame(tracer, address);
            tracer->kernel_count += mode == PERF_RECORD_MISC_KERNEL;
            interrupted = false;
        }
    }
    return tracer->count >= max_chain ? TRACE_TRUNCATED : end;
}

enum trace_end tracer_run(struct tracer *tracer, const struct sample *sample,
                          uint64_t register_mask, unsigned max_chain,
                          const struct process_state *process, const struct space *kernel) {
    const struct space *user = process ? process->space : NULL;
    const struct space *own = space_of_mode(sample->mode, user, kernel);
    bool in_kernel = sample->mode == PERF_RECORD_MISC_KERNEL;
    tracer->count = tracer->kernel_count = tracer->root_link = tracer->stack_switch.frame_count = 0;
    tracer->place_count = 0;
    uint64_t layout_id = process ? process->layout_id : 0;
    if (layout_id != tracer->layout_id)
        tracer->recents[true] = (struct mapping){};
    tracer->layout_id = layout_id;
    tracer->user = user;

    enter_space(tracer, own);
    size_t trusted = trusted_length(sample);
    enum trace_end end = follow_chain(tracer, sample, trusted, max_chain, user, kernel);
    if (end == TRACE_INVALID)
        tracer->count = 0;

    bool copied =
        sample->registers && end != TRACE_INVALID && tracer->count == tracer->kernel_count;
    if (tracer->count == 0 && (in_kernel || !copied)) {
        enter_space(tracer, own);
        add_frame(tracer, sample->ip);
        tracer->kernel_count = in_kernel;
    }
    if (copied) {
        enum trace_end user_end =
            unwind_user(tracer, sample, trusted, register_mask, max_chain, process);
        end = MAX(end, user_end);
        if (own == user && !tracer->kernel_count && tracer->count &&
            unwinder_leaf(tracer->unwinder) == sample->ip)
            return end;
    }

    /* A precise event knows the instruction better than the registers of its interrupt do. */
    size_t count = MAX(tracer->count, 1);
    tracer->count = 0;
    enter_space(tracer, own);
    add_frame(tracer, sample->ip);
    tracer->count = count;
    return end;
}
