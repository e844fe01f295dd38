/* Where one build of V8 keeps what the decoder reads. Most of it comes from the file's v8dbg_
 * symbols. An offset is from the start of an object, which is one less than a pointer to it. */
#pragma once

#include "runtime/runtime.h"

/* What all supported versions share. layout.c checks those that have a symbol. */
enum {
    V8_MAP_TYPE = 12,
    V8_ARRAY_LENGTH = 8,
    V8_ARRAY_DATA = 16,
    V8_STRING_LENGTH = 12,
    V8_STRING_DATA = 16,   /* its characters, or the string that has them */
    V8_STRING_SECOND = 24, /* the second part, the start of a slice, or external characters */
    V8_FIRST_NONSTRING = 128,
    V8_SCRIPT_SOURCE = 8,
    V8_SCRIPT_NAME = 16,
    V8_SCRIPT_LINE_OFFSET = 24,
    V8_SCRIPT_ID = 64,
    V8_SCOPE_LOCAL_COUNT = 24,
    V8_DEBUG_INFO_SHARED = 8,

    /* From a frame pointer. */
    V8_FRAME_MARKER = -8, /* a context in a function's frame; else twice the type of the frame */
    V8_FRAME_FUNCTION = -16,
    V8_FRAME_BYTECODE = -32,
    V8_FRAME_BYTECODE_OFFSET = -40,
    V8_ENTRY_EXIT_FP = -64,
    V8_ENTRY_FAST_CALL_FP = -72,
    V8_ENTRY_FAST_CALL_PC = -80,

    V8_MARKER_ENTRY = 2,
    V8_MARKER_CONSTRUCT_ENTRY = 4,
    V8_MARKER_WASM = 8,
};

struct v8_isolate_offsets {
    int32_t major, minor;
    int32_t builtin_entries;
    int32_t exit_fp;                    /* the frame that called C++; 0 while generated code runs */
    int32_t entry_sp;                   /* 0 if the thread's stack has no JavaScript */
    int32_t fast_call_fp, fast_call_pc; /* of a call to C that has no exit frame */
    bool entry_saves_fast_call;
};

/* How the thread's own variable that points to its Isolate is reached. */
enum v8_tls_model {
    V8_TLS_FIXED,   /* `tls` is its offset from the thread pointer */
    V8_TLS_LOADED,  /* that offset is at the address `tls` */
    V8_TLS_DYNAMIC, /* a module's number and the offset in its block are at the address `tls` */
};

#define V8_MAX_BYTECODES 256

struct v8_layout {
    struct v8_isolate_offsets isolate;
    enum v8_tls_model tls_model;
    uint64_t tls;

    int32_t function_shared, shared_scope, shared_script, shared_flags, scope_first_variable;
    int32_t bytecode_data, bytecode_positions, stream_instructions;
    int32_t code_deoptimization, code_start, code_flags, code_size, baseline_kind;
    int32_t literals_index, shared_index, inlinings_index;
    int32_t shared_type, scope_type, script_type, oddball_type, bytecode_type, code_type;

    /* A stripped file gives no start, a lower bound for the size, and perhaps no bytecodes. */
    uint64_t builtins_start;
    uint32_t builtins_bytes, bytecode_count;
    uint8_t bytecode_bytes[3 * V8_MAX_BYTECODES]; /* `bytecode_count` for each size of operand */
};

#define V8_MARKER_SYMBOL "_ZN2v87Isolate10GetCurrentEv"

extern const char *const v8_symbols[];

/* Returns as `detect` does. */
int v8_layout_read(struct runtime_process *process, struct v8_layout *layout, struct error *err);
