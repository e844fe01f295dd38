/* A sample's whole stack: the kernel's own call chain, then the user's, unwound from the copied
 * stack if there is one. The daemon and perf.data reports both come here. */
#pragma once

#include "kernel/record.h"
#include "maps/task_history.h"
#include "unwind/unwind.h"

/* Gives the image of a module, or NULL if it has none. Returns 0, or -EAGAIN if it is not ready. */
typedef int (*trace_image_fn)(void *context, uint32_t module, struct image **ret);

/* One for each thread. The caller sets the first members, and zeroes the rest. */
struct tracer {
    enum unwind_arch arch;
    trace_image_fn image_of;
    void *context;
    unwind_read_fn read_code, read_stack; /* as in struct unwind_input */
    void *read_context;
    struct known_layout *layout; /* likewise, for the next sample */
    struct frame_place *places;  /* likewise; the first is that of the first frame of the user's */
    bool stops_without_image;    /* likewise, with `places` */
    struct unwind_conventions conventions;

    struct unwinder *unwinder;
    const struct space *space, *user;
    /* Consecutive frames mostly share a mapping, and so do the samples of one layout. The second is
     * the last one found in `user`, the first in any other space, and `recent` that of `space`. */
    struct mapping recents[2], *recent;
    uint64_t layout_id;

    /* The last sample's frames, leaf first. */
    size_t count;
    size_t place_count;                /* how many of the user's have `places` */
    size_t kernel_count;               /* how many of the first are the kernel's */
    uint64_t root_link;                /* as unwinder_root_link() */
    struct unwind_switch stack_switch; /* counting all of `frames` */
    struct unwind_frame frames[2 * UNWIND_MAX_FRAMES];
};

enum trace_end {
    TRACE_WHOLE,
    TRACE_TRUNCATED,
    TRACE_PENDING, /* truncated at an image that is not ready */
    TRACE_INVALID, /* the call chain is corrupt, so there is only the leaf */
};

/* `process` and `kernel` may be NULL. `max_chain` is the length at which the kernel cuts a chain.
 */
enum trace_end tracer_run(struct tracer *tracer, const struct sample *sample,
                          uint64_t register_mask, unsigned max_chain,
                          const struct process_state *process, const struct space *kernel);

void tracer_release(struct tracer *tracer);
