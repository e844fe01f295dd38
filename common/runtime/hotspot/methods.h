/* The name, source file and lines of a method. */
#pragma once

#include "runtime/hotspot/jvm.h"

struct jvm_method {
    struct runtime_function *function;
    uint64_t bytecodes, bytecode_bytes; /* in the process */
    struct jvm_check check;
    int64_t seen_ns; /* it has been there since; 0 if its class is never unloaded */
    size_t line_count;
    struct jvm_line {
        uint16_t bytecode_index, line;
    } lines[]; /* in order */
};

/* The Method that was at `address` when the sample was taken, or NULL if that cannot be told.
 * What was cached before `since_ns` is read again. */
const struct jvm_method *jvm_method_find(struct runtime_process *process, uint64_t address,
                                         int64_t since_ns);

/* 0 if it is not known. */
uint32_t jvm_method_line(const struct jvm_method *method, uint64_t bytecode_index);
