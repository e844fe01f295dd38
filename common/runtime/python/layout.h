/* Where a version of CPython keeps what is read of it, on x86-64. */
#pragma once

#include "base/cursor.h"

/* The same in every version, which tests/offsets/cpython.py checks. */
#define OBJECT_TYPE 8
#define OBJECT_SIZE 16
#define TYPE_NAME 24
#define TYPE_BASIC_SIZE 32
#define BYTES_DATA 32
#define STR_LENGTH 16
#define STR_HASH 24
#define STR_STATE 32

/* What a string's state says, under the mask, if its characters follow its header. */
#define STR_FORM_MASK 0x7c
#define STR_FORM_ASCII 0x64
#define STR_FORM_UCS1 0x24
#define STR_FORM_UCS2 0x28
#define STR_FORM_UCS4 0x30

/* Each is an offset in the structure that its name begins with, unless it says otherwise. */
enum python_field {
    RUNTIME_INTERPRETERS,
    INTERPRETER_NEXT,
    INTERPRETER_ID,
    INTERPRETER_THREADS,
    THREAD_NEXT,
    THREAD_INTERPRETER,
    THREAD_ID,
    THREAD_FRAME,
    THREAD_CFRAME, /* 3.10 to 3.12 keep one on the C stack for each call of the eval loop */
    CFRAME_PREVIOUS,
    CFRAME_FRAME,
    FRAME_PREVIOUS,
    FRAME_CODE,
    FRAME_INSTRUCTION,
    FRAME_GLOBALS,
    FRAME_ENTRY,       /* the byte that marks where the eval loop was entered */
    FRAME_ENTRY_VALUE, /* what that byte then is */
    CODE_NAME,
    CODE_FILE,
    CODE_LINES,
    CODE_FIRST_LINE,
    CODE_VERSION,
    CODE_HEADER_BYTES, /* since 3.11 the instructions follow */
    STR_ASCII_DATA,
    STR_WIDE_DATA,
    TYPE_FLAGS,
    TYPE_DICT,
    DICT_USED,
    DICT_KEYS,
    FUNCTION_CODE,
    FUNCTION_CLOSURE,
    FUNCTION_QUALIFIED_NAME,
    TUPLE_ITEMS,
    PYTHON_FIELDS
};

/* No more of a frame or of a code object is read. */
#define PYTHON_HEADER_MAX_BYTES 256

struct python_layout {
    unsigned minor;
    uint32_t at[PYTHON_FIELDS];
    /* For those that the runtime publishes instead, their offsets in _Py_DebugOffsets. */
    uint16_t published[PYTHON_FIELDS];
};

/* Oldest first. The last has a `minor` of 0. */
extern const struct python_layout python_layouts[];

/* Whether code objects are numbered, so that two are told apart without a look at their names. */
static inline bool python_numbers_code(const struct python_layout *layout) {
    return layout->minor >= 12;
}

/* Whether each frame is an object, with a call of the eval loop to itself. */
static inline bool python_has_frame_objects(const struct python_layout *layout) {
    return layout->minor <= 10;
}

/* A field of a structure that was copied; 0 beyond its end. */
static inline uint64_t python_word(struct cursor copy, uint64_t offset) {
    cursor_take(&copy, offset);
    return cursor_u64(&copy);
}
