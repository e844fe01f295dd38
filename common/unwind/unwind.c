/* The walk up a stack.
 *
 * Nearly every rule is plain, and for those the walk follows only the return address and the stack
 * and frame pointers. It notes each rule that it passes, and restores the other registers from the
 * notes only when it meets a frame that needs more. Where the copy of the stack gives out, it goes
 * on along the kernel's chain of frame pointers for as long as the rules vouch for that. */
#include "unwind/unwind.h"

#include "base/cursor.h"
#include "unwind/cache.h"
#include "unwind/chain.h"

#define LAYOUT_BITS 6
#define LAYOUT_REGIONS 16
#define PREFETCH_BYTES 1024

struct known_region {
    uint64_t start, size_bytes;
    uint64_t bias; /* offset less address */
    uint64_t serial;
    struct image *image;
    uint32_t module;
};

struct known_layout {
    uint64_t id;
    size_t added; /* when it is full, the oldest region makes room */
    struct known_region regions[LAYOUT_REGIONS];
};

struct passed_rule {
    const struct rule_op *ops;
    uint64_t cfa;
};

struct unwinder {
    struct rule_cache cache;
    struct known_layout layouts[1 << LAYOUT_BITS], unnamed_layout;
    struct passed_rule passed[UNWIND_MAX_FRAMES];
    uint64_t root_link;
};

struct walk {
    struct unwinder *unwinder;
    const struct unwind_input *input;
    const struct arch *arch;
    struct known_layout *layout;
    struct stack_copy stack;
    struct frame_state frame;
    bool pending;
};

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
    return xnew(struct unwinder, 1);
}

void unwinder_free(struct unwinder *unwinder) {
    if (unwinder)
        rule_cache_free(&unwinder->cache);
    free(unwinder);
}

static struct known_layout *recall_layout(struct unwinder *unwinder, uint64_t id) {
    struct known_layout *layout =
        id ? &unwinder->layouts[spread(id, LAYOUT_BITS)] : &unwinder->unnamed_layout;
    if (id == 0 || layout->id != id) {
        layout->id = id;
        layout->added = 0;
    }
    return layout;
}

static __attribute__((noinline)) int locate_region(struct walk *walk, uint64_t address,
                                                   struct known_region *ret) {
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

/* With -EAGAIN, `ret` is set too, but has no image. */
static inline int find_region(struct walk *walk, uint64_t address, struct known_region *ret) {
    const struct known_layout *layout = walk->layout;
    for (size_t i = 0; i < MIN(layout->added, LAYOUT_REGIONS); i++)
        if (address - layout->regions[i].start < layout->regions[i].size_bytes) {
            *ret = layout->regions[i];
            return 0;
        }
    return locate_region(walk, address, ret);
}

/* Valid until the next call. */
static inline const struct cached_rule *
find_rule(struct walk *walk, const struct known_region *region, uint64_t address) {
    static const struct cached_rule no_rule = {.shape = SHAPE_NO_RULE};
    if (unlikely(!region->image))
        return &no_rule;
    return rule_cache_get(&walk->unwinder->cache, region->image, region->serial,
                          address + region->bias);
}

static bool probe_has_rule(void *context, uint64_t address) {
    struct known_region region;
    return find_region(context, address, &region) == 0 && find_rule(context, &region, address)->ops;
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
        const struct passed_rule *passed = &walk->unwinder->passed[i];
        for (const struct rule_op *op = passed->ops + 1; op->code == RULE_SAVED; op++)
            restore_saved(&walk->frame.registers, op, passed->cfa, &walk->stack);
    }
}

static inline struct unwind_frame frame_at(const struct known_region *region, uint64_t address) {
    return (struct unwind_frame){
        .offset = region->module == UNWIND_NO_MODULE ? address : address + region->bias,
        .module = region->module,
    };
}

/* Takes the step that a plain rule could not. `written` is the frame being left. */
static bool step_slowly(struct walk *walk, const struct rule_op *ops, bool in_file,
                        struct unwind_frame *written) {
    bool was_interrupted = walk->frame.interrupted;
    struct code_probe probe = {.has_rule = probe_has_rule, .context = walk, .in_file = in_file};
    if (!(ops ? step_by_rule(walk->arch, ops, &walk->frame, &walk->stack)
              : walk->arch->step_without_rule(&walk->frame, &walk->stack, &probe)))
        return false;
    /* A signal trampoline is returned to without having called, so the byte before is not its. */
    if (walk->frame.interrupted && !was_interrupted)
        written->offset++;
    return !walk->pending;
}

/* Goes on from `walk->frame`, which is the last of `frames`. Returns true on reaching the root. */
static bool walk_chain(struct walk *walk, uint64_t first_fp, struct unwind_frame *frames,
                       size_t *count) {
    const struct unwind_input *input = walk->input;
    const struct frame_state *frame = &walk->frame;
    uint64_t address = frame->pc - !frame->interrupted;
    size_t next = chain_join(walk->arch, input, &walk->stack, first_fp, frame);
    struct known_region region;
    if (!next || find_region(walk, address, &region) != 0)
        return false;

    for (;; next++, frame = NULL) {
        const struct cached_rule *rule = find_rule(walk, &region, address);
        if (rule->shape == SHAPE_ROOT)
            return true;
        enum chain_link link = chain_link_of(walk->arch, rule->ops, region.image, frame);
        if (link == LINK_BROKEN || walk->pending || next >= input->chain_length ||
            *count + 2 > UNWIND_MAX_FRAMES)
            return false;
        address = (load_u64(input->chain, next) & walk->arch->code_mask) - 1;
        if (find_region(walk, address, &region) == -ENOENT)
            return false;
        if (link == LINK_SKIPS_CALLER)
            frames[(*count)++] = (struct unwind_frame){.module = UNWIND_NO_MODULE};
        frames[(*count)++] = frame_at(&region, address);
    }
}

/* The copy is rarely in the CPU's cache, and each frame's load depends on the one before, so the
 * misses would come one at a time. Returns how far the copy has now been asked for. */
static inline size_t prefetch_stack(const struct stack_copy *stack, uint64_t sp, size_t done) {
    size_t position = sp - stack->address, end = MIN(position + PREFETCH_BYTES, stack->size_bytes);
    for (done = MAX(done, position); done < end; done += CACHE_LINE_BYTES)
        __builtin_prefetch(stack->bytes + done);
    return done;
}

/* Returns true on reaching the root. */
static bool walk_frames(struct walk *walk, struct unwind_frame *frames, size_t *count) {
    const struct arch *arch = walk->arch;
    const struct stack_copy stack = walk->stack;
    struct frame_state *frame = &walk->frame;
    struct registers *registers = &frame->registers;
    struct known_region region = {};
    size_t passed_count = 0, prefetched = 0;
    uint64_t address = frame->pc, sp = stack.address, fp = registers->values[arch->fp];
    const uint64_t first_fp = fp;
    uint64_t link = 0;

    for (size_t depth = 0; depth < UNWIND_MAX_FRAMES; depth++) {
        if (sp - stack.address + PREFETCH_BYTES / 2 > prefetched)
            prefetched = prefetch_stack(&stack, sp, prefetched);
        /* A signal trampoline may be the first thing in its region, with nothing before it. */
        if (address - region.start >= region.size_bytes &&
            find_region(walk, address, &region) == -ENOENT &&
            (depth == 0 || find_region(walk, address + 1, &region) == -ENOENT))
            return false;
        frames[depth] = frame_at(&region, address);
        *count = depth + 1;
        const struct cached_rule *rule = find_rule(walk, &region, address);

        if (likely(rule->shape == SHAPE_PLAIN_SP || rule->shape == SHAPE_PLAIN_FP) &&
            likely(!frame->sp_is_a_bound)) {
            uint64_t cfa = (rule->shape == SHAPE_PLAIN_SP ? sp : fp) + (uint64_t)rule->cfa_offset;
            uint64_t pc, fp_slot = cfa + (uint64_t)rule->fp_offset;
            link = cfa + (uint64_t)rule->return_offset;
            if (likely(cfa > sp && stack_load(&stack, link, 8, &pc))) {
                if (rule->fp_offset && !stack_load(&stack, fp_slot, 8, &fp) &&
                    fp_slot >= stack.address)
                    fp = 0;
                walk->unwinder->passed[passed_count++] = (struct passed_rule){rule->ops, cfa};
                sp = cfa;
                address = (pc & arch->code_mask) - 1;
                continue;
            }
        }
        if (rule->shape == SHAPE_ROOT) {
            walk->unwinder->root_link = passed_count ? link : 0;
            return true;
        }
        if (walk->pending)
            return false;

        if (passed_count) {
            catch_up(walk, TAKE(passed_count, 0));
            registers->values[arch->sp] = sp;
            frame->pc = address + 1;
            frame->interrupted = false;
        }
        if (!step_slowly(walk, rule->ops, region.image, &frames[depth]))
            return !walk->pending && walk_chain(walk, first_fp, frames, count);
        address = frame->pc - !frame->interrupted;
        sp = registers->values[arch->sp];
        fp = register_is_known(registers, arch->fp) ? registers->values[arch->fp] : 0;
    }
    return false;
}

enum unwind_end unwind_stack(struct unwinder *unwinder, const struct unwind_input *input,
                             struct unwind_frame *frames, size_t *ret_count) {
    struct walk walk = {
        .unwinder = unwinder,
        .input = input,
        .arch = arches[input->arch],
        .layout = recall_layout(unwinder, input->layout_id),
        .frame.interrupted = true,
    };
    *ret_count = unwinder->root_link = 0;
    if (!walk.arch || !read_registers(&walk))
        return UNWIND_TRUNCATED;
    if (unwinder->cache.arch != walk.arch)
        rule_cache_reset(&unwinder->cache, walk.arch);

    uint64_t leaf = walk.frame.pc;
    walk.stack = (struct stack_copy){input->stack, walk.frame.registers.values[walk.arch->sp],
                                     input->stack_bytes};
    if (!input->is_32bit && register_is_known(&walk.frame.registers, walk.arch->sp) &&
        walk_frames(&walk, frames, ret_count))
        return UNWIND_ROOT;

    /* The leaf is certain even where nothing is known to be mapped. A caller there is not. */
    if (*ret_count == 0) {
        struct known_region region = {.module = UNWIND_NO_MODULE};
        find_region(&walk, leaf, &region);
        frames[(*ret_count)++] = frame_at(&region, leaf);
    }
    return walk.pending ? UNWIND_PENDING : UNWIND_TRUNCATED;
}

uint64_t unwinder_root_link(const struct unwinder *unwinder) {
    return unwinder->root_link;
}
