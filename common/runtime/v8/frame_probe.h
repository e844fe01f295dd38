/* The probe that copies a thread's V8 frames, and the parser of its output.
 *
 * It starts from the frame that called C++ if the Isolate has one, and else from the registers. It
 * follows frame pointers, and steps over C++ at each entry frame, so native code need not keep
 * them. A function is described, with copies of its names, the first time that it is seen. */
#pragma once

#include "runtime/v8/layout.h"

#define V8_NAME_BYTES 256

/* `number` is the id of its script in the upper half, and its place in that script in the lower.
 * Neither is used again by an Isolate, so they tell it from whatever gets its address. */
struct v8_identity {
    uint64_t shared; /* its SharedFunctionInfo */
    uint64_t number;
};

struct v8_description {
    bool is_builtin, has_file;
    uint64_t script;
    uint64_t inferred_string; /* if its name is in several parts, and so was not copied; else 0 */
    uint32_t start, end;      /* in the script's source */
    char name[V8_NAME_BYTES], inferred_name[V8_NAME_BYTES], file[RUNTIME_PATH_BYTES];
};

struct v8_thread {
    uint64_t sp, pc;
    uint64_t bytecode, bytecode_offset; /* the registers in which the interpreter has them */
    uint64_t builtins_start;            /* of the copy that the Isolate runs */
};

/* The frame's `code_word` begins so far before its `pc`. */
#define V8_CODE_WORD_LEAD_BYTES 4

struct v8_frame {
    uint64_t fp, pc, marker;
    /* The rest is only for a function's frame. */
    bool is_function, is_described;
    struct v8_identity identity;
    uint64_t code_word;
    uint64_t bytecode, bytecode_offset; /* anything at all in optimized code */
};

struct v8_frames {
    const struct v8_layout *layout;
    struct cursor probed;
    struct v8_thread thread;
    uint64_t next_fp, next_pc;
    bool is_whole;                     /* the outermost entry frame has been taken */
    struct v8_description description; /* of the last frame, if that `is_described` */
};

void v8_probe_build(const struct v8_layout *layout, struct probe_builder *probe);

/* False if the thread has no frames. */
bool v8_frames_begin(struct v8_frames *frames, const struct v8_layout *layout,
                     struct cursor probed);

/* Leaf first. False at the end. */
bool v8_frames_next(struct v8_frames *frames, struct v8_frame *ret);

/* Describes the function as the probe does, but from the memory as it is now. False if it is no
 * longer there. */
bool v8_describe(struct runtime_process *process, struct v8_identity identity,
                 struct v8_description *ret);

/* Of the function that is at that address now. */
struct v8_identity v8_identify(struct runtime_process *process, uint64_t shared);
