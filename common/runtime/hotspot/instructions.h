/* Follows the instructions around one that was interrupted, to find its caller or its loop. */
#pragma once

#include "runtime/hotspot/code_cache.h"

/* A frame's registers. `sp` is as its own code left it, before any adapter made more room. */
struct jvm_registers {
    uint64_t pc, sp, fp;
};

/* Registers, by their numbers in perf events. */
enum {
    JVM_REGISTER_AX = 0,
    JVM_REGISTER_R13 = 21,
};

enum jvm_path {
    JVM_PATH_UNKNOWN,    /* no return is near */
    JVM_PATH_WITH_FRAME, /* it finds its caller through the frame pointer */
    JVM_PATH_WITHOUT_FRAME,
};

/* Follows the instructions from `at` for as long as they lead straight to a return, to a jump out
 * of `blob`, or to the making of a frame record. `blob` may be NULL. The sample's other registers
 * are used if `is_leaf`. A part of `ret` that cannot be told is 0. */
enum jvm_path jvm_follow_to_return(struct runtime_process *process,
                                   const struct runtime_sample *sample, struct jvm_registers at,
                                   bool is_leaf, const struct jvm_blob *blob,
                                   struct jvm_registers *ret);

/* Returns false if `at` is not in the nmethod's prologue. */
bool jvm_leave_prologue(struct runtime_process *process, const struct runtime_sample *sample,
                        struct jvm_registers at, const struct jvm_blob *blob,
                        struct jvm_registers *ret);

/* Where the code from `pc` on jumps to before it reaches `end`, if that is always, or is back to
 * the top of a loop around `pc`. Otherwise returns `pc`. */
uint64_t jvm_next_turn(struct runtime_process *process, const struct jvm_blob *blob, uint64_t pc,
                       uint64_t end);
