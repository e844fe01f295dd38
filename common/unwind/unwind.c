/* The walk up a stack.
 *
 * Nearly every CFI rule is plain, and for those the walk follows only the return address and the
 * stack and frame pointers. It notes each rule that it passes, and restores the other registers
 * from the notes only when it meets a frame that needs more. Where the copy of the stack gives out,
 * it goes on along the kernel's chain of frame pointers for as long as the rules vouch for that. */
#include "unwind/unwind.h"

#include "base/cursor.h"
#include "unwind/walk.h"

#define PREFETCH_BYTES 1024

#define LARGE_FRAME_BYTES MIB
#define MAX_FRAME_BYTES (256 * MIB)

static const struct arch *const arches[] = {
    [UNWIND_ARCH_X86_64] = &arch_x86_64,
    [UNWIND_ARCH_AARCH64] = &arch_aarch64,
};

enum unwind_arch unwind_arch_native(void) {
#if defined(__x86_64__)
    return UNWIND_ARCH_X86_64;
#elif defined(__aarch64__)
    return UNWIND_ARCH_AARCH64;
#else
    return UNWIND_ARCH_NONE;
#endif
}

enum unwind_arch unwind_arch_from_name(const char *machine) {
    static const struct {
        const char *name;
        enum unwind_arch arch;
    } names[] = {
        {"x86_64", UNWIND_ARCH_X86_64},
        {"amd64", UNWIND_ARCH_X86_64},
        {"aarch64", UNWIND_ARCH_AARCH64},
        {"arm64", UNWIND_ARCH_AARCH64},
    };
    for (size_t i = 0; i < ARRAY_LEN(names); i++)
        if (streq(machine, names[i].name))
            return names[i].arch;
    return UNWIND_ARCH_NONE;
}

uint64_t unwind_register_mask(enum unwind_arch arch) {
    return arches[arch] ? arches[arch]->sample_mask : 0;
}

uint64_t unwind_frame_register_mask(enum unwind_arch arch) {
    return arches[arch] ? arches[arch]->frame_mask : 0;
}

uint64_t unwind_least_register_mask(enum unwind_arch arch) {
    return arches[arch] ? UINT64_C(3) << (arches[arch]->sample_pc - 1) : 0;
}

uint64_t unwind_stack_pointer(enum unwind_arch arch, uint64_t register_mask,
                              const void *registers) {
    uint64_t bit = arches[arch] ? UINT64_C(1) << (arches[arch]->sample_pc - 1) : 0;
    return register_mask & bit
               ? load_u64(registers, (size_t)__builtin_popcountll(register_mask & (bit - 1)))
               : 0;
}

struct unwinder *unwinder_new(void) {
    struct unwinder *unwinder = xnew(struct unwinder, 1);
    cfi_cache_init(&unwinder->cache);
    return unwinder;
}

void unwinder_free(struct unwinder *unwinder) {
    if (unwinder)
        cfi_cache_free(&unwinder->cache);
    free(unwinder);
}

static struct known_layout *recall_layout(struct unwinder *unwinder,
                                          const struct unwind_input *input) {
    uint64_t id = input->layout_id;
    struct known_layout *layout = input->layout
                                      ?: id ? &unwinder->layouts[spread(id, LAYOUT_BITS)]
                                            : &unwinder->unnamed_layout;
    if (id == 0 || layout->id != id) {
        layout->id = id;
        layout->added = layout->keeping_fp = layout->not_keeping_fp = 0;
    }
    return layout;
}

int locate_region(struct walk *walk, uint64_t address, struct known_region *ret) {
    struct unwind_region region = {.module = UNWIND_NO_MODULE};
    int r = walk->input->locate(walk->input->context, address, &region);
    walk->pending |= r == -EAGAIN;
    if (r < 0 && (r != -EAGAIN || address < region.start || address >= region.end))
        return -ENOENT;
    *ret = (struct known_region){
        .start = region.start,
        .size_bytes = region.end - region.start,
        .bias = region.module == UNWIND_NO_MODULE ? 0 : region.offset - region.start,
        .module = region.module,
    };
    if (r == 0 && region.image) {
        ret->bias = region.offset - region.start;
        ret->image = region.image;
        ret->serial = image_serial(region.image);
    }
    if (r == 0)
        walk->layout->regions[walk->layout->added++ % LAYOUT_REGIONS] = *ret;
    return r;
}

/* Returns false if the sample lacks the program counter. */
static bool read_registers(struct walk *walk) {
    const struct unwind_input *input = walk->input;
    bool has_pc = false;
    size_t index = 0;
    for (uint64_t mask = input->register_mask; mask; mask &= mask - 1) {
        int number = __builtin_ctzll(mask);
        uint64_t value = load_u64(input->registers, index++);
        if (walk->arch->dwarf_numbers[number]) {
            register_set(&walk->frame.registers, walk->arch->dwarf_numbers[number] - 1U, value);
        } else if (number == walk->arch->sample_pc) {
            walk->frame.pc = value;
            has_pc = true;
        }
    }
    return has_pc;
}

/* Restores the registers that the plain steps did not follow. */
static void catch_up(struct walk *walk, size_t passed_count) {
    for (size_t i = 0; i < passed_count; i++) {
        const struct passed_cfi *passed = &walk->unwinder->passed[i];
        for (const struct cfi_op *op = passed->ops + 1; op->code == CFI_SAVED; op++)
            restore_saved(&walk->frame.registers, op, passed->cfa, &walk->stack);
    }
}

/* Takes the step that a plain rule could not. The last of the frames is the one being left. */
static bool step_slowly(struct walk *walk, const struct cfi_op *ops, bool in_file) {
    bool was_interrupted = walk->frame.interrupted;
    walk->guessed = !ops;
    if (ops && switch_at_cfi(walk, ops))
        return true;
    if (!(ops ? step_by_cfi(walk->arch, ops, &walk->frame, &walk->stack)
              : step_without_cfi(walk, in_file)))
        return false;
    if (walk->frame.interrupted) {
        /* A signal trampoline is returned to without having called, so the byte before is not its.
         */
        walk->frames[walk->count - 1].offset += !was_interrupted;
        switch_at_signal(walk);
    }
    return !walk->pending;
}

/* The copy is rarely in the CPU's cache, and each frame's load depends on the one before, so the
 * misses would come one at a time. Returns how far the copy has now been asked for. */
static inline size_t prefetch_stack(const struct stack_copy *stack, uint64_t sp, size_t done) {
    size_t position = sp - stack->address, end = MIN(position + PREFETCH_BYTES, stack->size_bytes);
    for (done = MAX(done, position); done < end; done += CACHE_LINE_BYTES)
        __builtin_prefetch(stack->bytes + done);
    return done;
}

enum progress {
    PROGRESS_ROOT,
    PROGRESS_LOST,
    PROGRESS_STEPPED
};

/* What is left to try when the copy does not lead from `walk->frame` to its caller. */
static enum progress leave_copy(struct walk *walk, const struct cfi_op *ops) {
    if (walk->pending)
        return PROGRESS_LOST;
    if (walk_chain(walk)) {
        if (walk->stack.bytes == walk->sampled_stack.bytes)
            walk->unwinder->last_switch = (struct unwind_switch){};
        return PROGRESS_ROOT;
    }
    return ops && !walk->pending && switch_skip(walk, ops) ? PROGRESS_STEPPED : PROGRESS_LOST;
}

/* For the last frame. Those before it that have none were found in ways that tell of none. */
static void put_places(struct walk *walk, uint64_t sp, uint64_t fp) {
    for (; walk->placed < walk->count; walk->placed++)
        walk->input->places[walk->placed] =
            walk->placed + 1 == walk->count ? (struct frame_place){sp, fp} : (struct frame_place){};
}

/* Adds `walk->frame` and its callers, up to and including one whose rule is not plain. */
static enum progress walk_frames(struct walk *walk) {
    const struct machine *machine = walk->arch->machine;
    const uint64_t code_mask = walk->arch->code_mask;
    const struct stack_copy stack = walk->stack;
    struct unwind_frame *frames = walk->frames;
    struct frame_state *frame = &walk->frame;
    struct registers *registers = &frame->registers;
    struct known_region region = {};
    size_t passed_count = 0, prefetched = 0;
    uint64_t address = frame->pc - !frame->interrupted, sp = registers->values[machine->sp];
    uint64_t fp = register_is_known(registers, machine->fp) ? registers->values[machine->fp] : 0;
    uint64_t link = 0;

    for (size_t depth = walk->count; depth < UNWIND_MAX_FRAMES; depth++) {
        if (sp - stack.address + PREFETCH_BYTES / 2 > prefetched)
            prefetched = prefetch_stack(&stack, sp, prefetched);
        if (unlikely(address == UINT64_MAX) && passed_count &&
            walk->input->conventions.fibers_return_to_zero)
            return PROGRESS_ROOT;
        /* A signal trampoline may be the first thing in its region, with nothing before it. */
        if (address - region.start >= region.size_bytes &&
            find_region(walk, address, &region) == -ENOENT &&
            (depth == 0 || find_region(walk, address + 1, &region) == -ENOENT))
            return PROGRESS_LOST;
        frames[depth] = frame_at(&region, address);
        walk->count = depth + 1;
        if (unlikely(walk->input->places)) {
            put_places(walk, frame->sp_is_a_bound ? 0 : sp, fp);
            if (walk->input->stops_without_image && !region.image)
                return PROGRESS_LOST;
        }
        const struct cached_cfi *cfi = find_cfi(walk, &region, address);

        if (unlikely(walk->input->conventions.threads_start_in_large_frame) && passed_count &&
            cfi->shape == SHAPE_PLAIN_FP && fp - sp - LARGE_FRAME_BYTES < MAX_FRAME_BYTES) {
            walk->unwinder->root_link = link;
            return PROGRESS_ROOT;
        }
        if (likely(cfi->shape == SHAPE_PLAIN_SP || cfi->shape == SHAPE_PLAIN_FP) &&
            likely(!frame->sp_is_a_bound)) {
            uint64_t cfa = (cfi->shape == SHAPE_PLAIN_SP ? sp : fp) + (uint64_t)cfi->cfa_offset;
            uint64_t pc, fp_slot = cfa + (uint64_t)cfi->fp_offset;
            link = cfa + (uint64_t)cfi->return_offset;
            if (likely(cfa > sp && stack_load(&stack, link, 8, &pc))) {
                if (cfi->fp_offset && !stack_load(&stack, fp_slot, 8, &fp) &&
                    fp_slot >= stack.address)
                    fp = 0;
                walk->unwinder->passed[passed_count++] = (struct passed_cfi){cfi->ops, cfa};
                sp = cfa;
                address = (pc & code_mask) - 1;
                continue;
            }
        }
        const struct cfi_op *ops = cfi->ops;
        bool is_root = cfi->shape == SHAPE_ROOT;
        if (!ops && (passed_count || (!walk->guessed && !frame->interrupted)) &&
            is_fiber_start(walk, &region, address)) {
            frames[depth].offset++;
            is_root = true;
        }
        if (is_root) {
            walk->unwinder->root_link = passed_count ? link : 0;
            return PROGRESS_ROOT;
        }
        if (walk->pending)
            return PROGRESS_LOST;

        if (passed_count) {
            catch_up(walk, passed_count);
            registers->values[machine->sp] = sp;
            frame->pc = address + 1;
            frame->interrupted = false;
        }
        return step_slowly(walk, ops, region.image) ? PROGRESS_STEPPED : leave_copy(walk, ops);
    }
    return PROGRESS_LOST;
}

enum unwind_end unwind_stack(struct unwinder *unwinder, const struct unwind_input *input,
                             struct unwind_frame *frames, size_t *ret_count) {
    struct walk walk = {
        .unwinder = unwinder,
        .input = input,
        .arch = arches[input->arch],
        .layout = recall_layout(unwinder, input),
        .frame.interrupted = true,
        .frames = frames,
    };
    *ret_count = unwinder->root_link = unwinder->leaf = 0;
    unwinder->last_switch = (struct unwind_switch){};
    if (!walk.arch)
        return UNWIND_TRUNCATED;
    if (input->is_32bit && walk.arch->compat)
        walk.arch = walk.arch->compat;
    if (!read_registers(&walk))
        return UNWIND_TRUNCATED;

    const struct machine *machine = walk.arch->machine;
    const struct registers *registers = &walk.frame.registers;
    uint64_t leaf = unwinder->leaf = walk.frame.pc;
    walk.first_fp = registers->values[machine->fp];
    walk.stack = walk.sampled_stack =
        (struct stack_copy){input->stack, registers->values[machine->sp] - input->below_bytes,
                            input->stack_bytes, machine->word_bytes};
    enum progress progress = PROGRESS_LOST;
    if (input->is_32bit == (machine->word_bytes == 4) && register_is_known(registers, machine->sp))
        while ((progress = walk_frames(&walk)) == PROGRESS_STEPPED)
            continue;

    /* The leaf is certain even where nothing is known to be mapped. A caller there is not. */
    if (walk.count == 0) {
        struct known_region region = {.module = UNWIND_NO_MODULE};
        find_region(&walk, leaf, &region);
        frames[walk.count++] = frame_at(&region, leaf);
    }
    if (input->places)
        put_places(&walk, 0, 0);
    *ret_count = walk.count;
    return progress == PROGRESS_ROOT ? UNWIND_ROOT
           : walk.pending            ? UNWIND_PENDING
                                     : UNWIND_TRUNCATED;
}

void unwinder_prefetch(const struct unwinder *unwinder, const struct known_layout *layout,
                       uint64_t pc) {
    for (size_t i = 0; unwinder && i < MIN(layout->added, LAYOUT_REGIONS); i++) {
        const struct known_region *region = &layout->regions[i];
        if (pc - region->start < region->size_bytes) {
            __builtin_prefetch(cfi_cache_set(&unwinder->cache, region->serial + pc + region->bias));
            return;
        }
    }
}

struct unwind_switch unwinder_switch(const struct unwinder *unwinder) {
    return unwinder->last_switch;
}

uint64_t unwinder_leaf(const struct unwinder *unwinder) {
    return unwinder->leaf;
}

uint64_t unwinder_root_link(const struct unwinder *unwinder) {
    return unwinder->root_link;
}
