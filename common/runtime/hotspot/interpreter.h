/* The interpreter's frames, and the pieces of its code that begin a method. */
#pragma once

#include "runtime/hotspot/methods.h"

/* Words of a frame, from its frame pointer. */
enum {
    JVM_SLOT_CALLER_SP = -1,
    JVM_SLOT_METHOD = -3,
    JVM_SLOT_BYTECODE = -8,
    JVM_SLOT_LAST_FIXED = -9,
};

static inline bool jvm_is_interpreter(const struct jvm *jvm, uint64_t address) {
    return address >= jvm->interpreter_start && address < jvm->interpreter_end;
}

struct jvm_method_entry {
    uint64_t start, end;
    uint64_t framed; /* where the frame pointer has become the method's own; 0 if it never does */
};

/* NULL if the address is in some other part of the interpreter. */
const struct jvm_method_entry *jvm_method_entry_find(struct runtime_process *process,
                                                     uint64_t address);

/* The method of the frame at `fp`, or NULL. `bytecode` is the register that points to the current
 * one, if that was sampled. */
const struct jvm_method *jvm_interpreted_method(struct runtime_process *process,
                                                const struct runtime_sample *sample, uint64_t fp,
                                                uint64_t bytecode, uint32_t *ret_line);
