/* What a function has done to the stack since it was called, as seen from one of its instructions.
 * A depth is a distance in bytes below the canonical frame address (CFA), which is the value that
 * the stack pointer had before the call. */
#pragma once

#include "machine/instruction.h"

#define DEPTH_UNKNOWN INT32_MIN

enum frame_kind {
    FRAME_CALLED,
    FRAME_THREAD_START,  /* the child's side of clone(2), which has no caller */
    FRAME_SIGNAL_RETURN, /* the code that a signal handler returns to */
};

/* It has no padding, so that it can be compared as bytes. */
struct frame_shape {
    enum frame_kind kind;
    int32_t sp_depth;
    /* Another register that points into the frame, for when the stack pointer is lost track of. */
    uint32_t anchor;
    int32_t anchor_depth;
    uint32_t changed; /* of the registers that the caller needs back */
    uint32_t made_system_call;
    int32_t saved_depths[MACHINE_REGISTERS]; /* where those were saved, or 0 */
};

struct frame_shape shape_at_entry(const struct machine *machine);

/* Moves `shape` past an instruction. Returns false if that takes the stack pointer above the
 * return address, which no function does that was entered as `shape` supposes. */
bool shape_advance(const struct machine *machine, struct frame_shape *shape,
                   const struct instruction *instruction);

/* Whether the frame pointer points to where its old value is saved. */
bool shape_has_record(const struct machine *machine, const struct frame_shape *shape);

/* Whether two paths to one instruction agree about where the caller is. */
bool shapes_agree(const struct machine *machine, const struct frame_shape *a,
                  const struct frame_shape *b);
