/* Turns a sample's registers and stack bytes into frames. An unwinder belongs to one thread, and
 * caches the CFI rules it has met, so that a frame costs a probe and a few loads. */
#pragma once

#include "elf/image.h"

#define UNWIND_MAX_FRAMES 4096

enum unwind_arch {
    UNWIND_ARCH_NONE,
    UNWIND_ARCH_X86_64,
    UNWIND_ARCH_AARCH64
};

/* A run of executable addresses in the sampled process. */
struct unwind_region {
    uint64_t start, end;
    uint64_t offset;     /* in the file, of `start` */
    struct image *image; /* NULL if it has no CFI to offer, as with JIT code */
    uint32_t module;     /* the caller's own name for it, copied to the frames */
};

/* Returns 0; -ENOENT if nothing executable is mapped at `address`; or -EAGAIN if the region's image
 * is not ready, in which case a region that is set all the same gives the stack its last frame. The
 * image must stay alive until unwind_stack() returns. */
typedef int (*unwind_locate_fn)(void *context, uint64_t address, struct unwind_region *ret);

/* Reads the process's memory as it is now. Returns how many bytes from `address` on are at
 * `*ret_bytes`, where they stay until the next call. */
typedef size_t (*unwind_read_fn)(void *context, uint64_t address, const uint8_t **ret_bytes);

#define LAYOUT_REGIONS 16

/* What the unwinder remembers of an address space. All zeroes at first. */
struct known_layout {
    uint64_t id;
    size_t added;                        /* when it is full, the oldest region makes room */
    unsigned keeping_fp, not_keeping_fp; /* of the generated functions that were looked at */
    struct known_region {
        uint64_t start, size_bytes;
        uint64_t bias; /* offset less address */
        uint64_t serial;
        struct image *image;
        uint32_t module;
    } regions[LAYOUT_REGIONS];
};

/* A frame's stack and frame pointers; each is 0 if it is not known. */
struct frame_place {
    uint64_t sp, fp;
};

/* What is known of a language runtime's native stacks, and would be a guess of any other. */
struct unwind_conventions {
    /* Its generated code keeps no frame pointer, and has on the stack only what it has pushed. */
    bool generated_code_only_pushes;
    bool fibers_return_to_zero;
    /* The function that starts a thread puts the runtime's own stack in its frame, so that its
     * callers lie beyond any copy. It is taken as the root. */
    bool threads_start_in_large_frame;
    /* Code without CFI that has made a frame of its own puts a small even number below the record.
     */
    bool stubs_mark_their_frames;
};

struct unwind_input {
    enum unwind_arch arch;
    bool is_32bit;
    uint64_t register_mask; /* the event's sample_regs_user */
    const void *registers;  /* one 64-bit word for each bit of the mask, of any alignment */
    const void *stack;      /* the bytes from `below_bytes` under the stack pointer up */
    size_t stack_bytes, below_bytes;
    /* The kernel's own walk by frame pointers, if any: 64-bit words, the first being the leaf. */
    const void *chain;
    size_t chain_length;
    bool chain_is_cut; /* at the kernel's limit */
    unwind_locate_fn locate;
    void *context;
    /* Either may be NULL. Code is read to step out of an interrupted function that has no CFI. A
     * stack is read where the frames go on in another than the copied one; whether it is still as
     * it was is for the caller to establish. */
    unwind_read_fn read_code, read_stack;
    void *read_context;
    /* Equal values, other than 0, promise that `locate` gives the same regions and the same live
     * images as before, which lets the unwinder remember them from one sample to the next. */
    uint64_t layout_id;
    struct known_layout *layout; /* where to remember them; NULL for the unwinder's few places */
    struct frame_place *places;  /* gets one for each frame, unless it is NULL */
    bool stops_without_image;    /* the first frame in such a region is the last */
    struct unwind_conventions conventions;
};

#define UNWIND_NO_MODULE UINT32_MAX

/* A caller's frame lies one byte before its return address, and so within the call. One that is
 * known to exist, and no more, has no module and the address 0. */
struct unwind_frame {
    uint64_t offset; /* address - region.start + region.offset; with no module, the address */
    uint32_t module;
};

enum unwind_end {
    UNWIND_ROOT,      /* the stack is whole */
    UNWIND_TRUNCATED, /* the frames are right, but there were more */
    UNWIND_PENDING,   /* as truncated, and `locate` said -EAGAIN: worth trying again */
};

struct unwinder;

struct unwinder *unwinder_new(void);
void unwinder_free(struct unwinder *unwinder);
DEFINE_AUTO(struct unwinder *, unwinder_free)

/* Writes the frames, leaf first. `frames` has room for UNWIND_MAX_FRAMES. */
enum unwind_end unwind_stack(struct unwinder *unwinder, const struct unwind_input *input,
                             struct unwind_frame *frames, size_t *ret_count);

/* The address of the last stack's first frame, or 0 if it had none. */
uint64_t unwinder_leaf(const struct unwinder *unwinder);

/* Where the last stack kept the address that returns into its root, beyond which nothing of it was
 * needed; or 0 if it did not end in that way. */
uint64_t unwinder_root_link(const struct unwinder *unwinder);

/* Where the last stack went on in another, whose frames are missing unless it was read. */
struct unwind_switch {
    size_t frame_count; /* of the frames before; 0 if there is no such place */
    uint64_t signature; /* of the registers that led there */
};

struct unwind_switch unwinder_switch(const struct unwinder *unwinder);

/* Fetches the CFI of a leaf that is soon to be unwound. `unwinder` may be NULL. */
void unwinder_prefetch(const struct unwinder *unwinder, const struct known_layout *layout,
                       uint64_t pc);

/* This machine's architecture, and one by its name in uname(2). */
enum unwind_arch unwind_arch_native(void);
enum unwind_arch unwind_arch_from_name(const char *machine);

/* The sample_regs_user to ask the kernel for. */
uint64_t unwind_register_mask(enum unwind_arch arch);

/* The same for a recording by frame pointers, which copies just enough of the stack to find the
 * caller of a function that has not made its frame. Such a stack ends where its chain does. */
uint64_t unwind_frame_register_mask(enum unwind_arch arch);
#define UNWIND_FRAME_STACK_BYTES 512

/* A sample's, or 0 if it has none. */
uint64_t unwind_stack_pointer(enum unwind_arch arch, uint64_t register_mask, const void *registers);

/* The mask of the stack pointer and the program counter alone, which come in this order. */
uint64_t unwind_least_register_mask(enum unwind_arch arch);
