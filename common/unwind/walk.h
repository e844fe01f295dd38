/* One walk up a stack, as the files of this folder share it. */
#pragma once

#include "unwind/cache.h"

#define LAYOUT_BITS 6

struct passed_cfi {
    const struct cfi_op *ops;
    uint64_t cfa;
};

struct unwinder {
    struct cfi_cache cache;
    struct known_layout layouts[1 << LAYOUT_BITS], unnamed_layout;
    struct passed_cfi passed[UNWIND_MAX_FRAMES];
    uint64_t leaf, root_link;
    struct unwind_switch last_switch;
};

struct walk {
    struct unwinder *unwinder;
    const struct unwind_input *input;
    const struct arch *arch;
    struct known_layout *layout;
    struct stack_copy stack;
    struct stack_copy sampled_stack; /* `stack` is this until it is left for another */
    uint64_t first_fp;
    struct frame_state frame;
    bool pending;
    bool guessed; /* the last slow step had no CFI */

    struct unwind_frame *frames;
    size_t count;
    size_t placed; /* how many of them have their places */
};

/* unwind.c */
int locate_region(struct walk *walk, uint64_t address, struct known_region *ret);

/* no_cfi.c. Moves `walk->frame` to its caller, unless that cannot be done with confidence. */
bool step_without_cfi(struct walk *walk, bool in_file);

/* no_cfi.c. Whether a caller at `address`, which has no CFI, is where a fiber began. */
bool is_fiber_start(struct walk *walk, const struct known_region *region, uint64_t address);

/* chain.c. Goes on from `walk->frame`, which is the last of the frames, along the kernel's chain of
 * frame pointers. Returns true on reaching the root. */
bool walk_chain(struct walk *walk);

/* switch.c. Each notes that the walk has come to another stack, and moves it there if that can be
 * read. The first is for a frame that a signal interrupted. The second is for one whose rule has a
 * CFI_SWITCH, and returns true if it has moved `walk->frame` to its caller. */
void switch_at_signal(struct walk *walk);
bool switch_at_cfi(struct walk *walk, const struct cfi_op *cfi);

/* switch.c. Goes past the frames on the other stack, to older ones on this. */
bool switch_skip(struct walk *walk, const struct cfi_op *cfi);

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
static inline const struct cached_cfi *
find_cfi(struct walk *walk, const struct known_region *region, uint64_t address) {
    static const struct cached_cfi no_cfi = {.shape = SHAPE_NO_CFI};
    if (unlikely(!region->image))
        return &no_cfi;
    return cfi_cache_get(&walk->unwinder->cache, walk->arch->machine, region->image, region->serial,
                         address + region->bias);
}

static inline struct unwind_frame frame_at(const struct known_region *region, uint64_t address) {
    return (struct unwind_frame){
        .offset = region->module == UNWIND_NO_MODULE ? address : address + region->bias,
        .module = region->module,
    };
}

/* One that is known to exist, and no more. */
#define UNKNOWN_FRAME ((struct unwind_frame){.module = UNWIND_NO_MODULE})
