/* Turns the probe's output into the PHP frames of a sample, with their names and lines. */
#pragma once

#include "runtime/php/frame_probe.h"

/* A deeper stack is truncated. */
#define PHP_MAX_FRAMES 1024

struct php_frame {
    struct runtime_function *function; /* NULL if it is not known */
    uint32_t line;
    bool is_internal, is_generator;
    bool is_from_c; /* C code called it, and so started an interpreter loop unless it is internal */
};

/* Leaf first. */
struct php_frames {
    struct php_probed_thread thread;
    struct php_frame items[PHP_MAX_FRAMES];
    size_t count;
    size_t own_count; /* on this C stack: a fiber has its own, and the rest are its resumer's */
    bool is_in_fiber, is_whole;
};

/* False if no PHP code was running. */
bool php_frames_read(struct runtime_process *process, const struct php_build *build,
                     const struct runtime_sample *sample, struct php_frames *ret);
