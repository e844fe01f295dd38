/* Names the code of a frame as Ruby writes it: Cart#total, Cart.build, block in Cart#total. */
#pragma once

#include "runtime/ruby/lines.h"

struct ruby_code {
    struct runtime_function *function; /* NULL if it cannot be named */
    const struct ruby_lines *lines;    /* NULL for a method written in C */
    uint64_t c_function;
};

struct ruby_code ruby_code_of(struct runtime_process *process, const struct ruby_frame *frame);
