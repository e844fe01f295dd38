/* This very process as something to unwind: its mappings, and samples that it takes of itself. */
#pragma once

#include <ucontext.h>

#include "unwind/unwind.h"

/* Positions in a sample's registers. */
#if defined(__x86_64__)
enum {
    SELF_FP = 6,
    SELF_PC = 8
};
#else
enum {
    SELF_FP = 29,
    SELF_PC = 32
};
#endif

struct self_module {
    struct unwind_region region; /* its `module` is its index */
    char *path;
};

struct self {
    VEC(struct self_module) modules;
};

struct self_sample {
    uint64_t registers[33]; /* as the kernel would give them for unwind_register_mask() */
    uint64_t sp;
    uint8_t *stack;
    size_t stack_bytes;
};

enum image_form {
    FORM_ELF,
    FORM_TABLE
};

/* These exit on failure. `debug_path` may be NULL. */
int memory_file(const void *data, size_t size_bytes);
struct image *open_image(const char *path, const char *debug_path, enum image_form form);

void self_open(struct self *self, enum image_form form);
void self_free(struct self *self);

/* An unwind_locate_fn, whose context is a `struct self`. */
int self_locate(void *context, uint64_t address, struct unwind_region *ret);
uint64_t self_address(const struct self *self, const struct unwind_frame *frame);

/* The end of the calling thread's stack. */
uintptr_t self_stack_top(void);

/* Copies into `sample->stack`, which has room for `room_bytes`. Safe in a signal handler. */
void self_capture(const ucontext_t *context, uintptr_t stack_top, size_t room_bytes,
                  struct self_sample *sample);
struct unwind_input self_input(struct self *self, const struct self_sample *sample);
