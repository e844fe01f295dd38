/* Finds the line of a frame, and the calls that were inlined there.
 *
 * A frame does not point to its machine code, and a function may have several at once. So the code
 * is found by searching back from the pc for its header. It is believed only if it belongs to the
 * frame's function, and has the bytes around the pc that the probe copied. */
#pragma once

#include "runtime/v8/function.h"

/* Of one function's machine code, and of each of its tables. A larger one counts as gone. */
#define V8_MAX_CODE_BYTES MIB
#define V8_MAX_INLININGS 1024

/* For `inlining`, where the code has inlined calls and does not say whether this is in one. */
#define V8_INLINING_HIDDEN (-2)

/* A place in the source. */
struct v8_place {
    uint32_t line;    /* 0 if it is not known */
    int32_t inlining; /* the inlined call that it is in, or -1 for the function itself */
};

struct v8_inlining {
    const struct v8_function *function;
    struct v8_place call; /* in an earlier inlining, or in none */
};

enum v8_tier {
    V8_TIER_INTERPRETER, /* a copy of its entry, from --interpreted-frames-native-stack */
    V8_TIER_BASELINE,
    V8_TIER_MAGLEV,
    V8_TIER_TURBOFAN,
};

struct v8_code {
    enum v8_tier tier;
    uint64_t start, size_bytes;
    const uint8_t *bytes; /* from V8_CODE_WORD_LEAD_BYTES before the start */
    const struct v8_table *table;
    const struct v8_inlining *inlinings;
};

/* NULL if it has gone. `frame->code_word` may be 0, for not known. */
const struct v8_code *v8_code(struct runtime_process *process, struct v8_function *function,
                              const struct v8_frame *frame);

/* Of the instruction that covers the address. */
struct v8_place v8_code_place(const struct v8_code *code, uint64_t address);

/* `offset` is the interpreter's, from the pointer to the bytecode array. 0 if it is not known. */
uint32_t v8_bytecode_line(struct runtime_process *process, struct v8_function *function,
                          uint64_t bytecode, uint64_t offset);
