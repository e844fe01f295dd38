/* The decoder of CPython. docs/runtimes/python.md gives the design. */
#pragma once

#include "runtime/python/layout.h"
#include "runtime/runtime.h"

/* What is known of a process. */
struct python_state {
    struct python_layout layout;
    struct runtime_symbol eval_loop;
    uint64_t code_type;
    /* Learnt from samples; 0 until then. */
    uint64_t eval_frame_bytes, trampoline_caller;
};

extern const struct runtime_ops python_ops;
