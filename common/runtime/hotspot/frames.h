/* The step from a frame of generated code to its caller. A step is taken only if it arrives where a
 * call can return to. */
#pragma once

#include "runtime/hotspot/instructions.h"
#include "runtime/hotspot/scopes.h"

enum jvm_frame_kind {
    JVM_FRAME_INTERPRETED,
    JVM_FRAME_BLOB,
    JVM_FRAME_ENTRY,  /* the stub through which native code calls Java */
    JVM_FRAME_NATIVE, /* of the JVM's own code, which has called another stub */
    JVM_FRAME_GONE,   /* nothing is at its address now */
};

enum jvm_position {
    JVM_AT_CALL,
    JVM_INTERRUPTED, /* by a signal */
    JVM_AT_LEAF,     /* the sample's registers are its own */
};

struct jvm_frame {
    enum jvm_frame_kind kind;
    enum jvm_position position;
    struct jvm_registers at;
    struct jvm_site *site; /* of a blob */
};

struct jvm_walk {
    struct runtime_process *process;
    const struct runtime_sample *sample;
};

struct jvm_frame jvm_frame_at(const struct jvm_walk *walk, struct jvm_registers at,
                              enum jvm_position position);

/* For an interrupted frame of the interpreter that is not whole yet, or any more. Returns false if
 * it is whole. Otherwise the caller's kind is JVM_FRAME_GONE if it cannot be found. */
bool jvm_frame_skip_torn(const struct jvm_walk *walk, const struct jvm_frame *frame,
                         struct jvm_frame *ret);

/* For a frame of the interpreter or of a blob. */
bool jvm_frame_caller(const struct jvm_walk *walk, const struct jvm_frame *frame,
                      struct jvm_frame *ret);

/* For an entry frame: the last Java frame before the native code that made it. Returns 0, -ENOENT
 * if there is none, or -ERANGE if the copy of the stack does not tell. `ret_thread` gets the
 * JavaThread. */
int jvm_frame_before_entry(const struct jvm_walk *walk, const struct jvm_frame *frame,
                           struct jvm_frame *ret, uint64_t *ret_thread);

/* The caller's registers, by the record that the frame pointer points to. */
struct jvm_registers jvm_frame_record(const struct jvm_walk *walk, uint64_t fp);
