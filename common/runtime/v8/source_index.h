/* Finds the lines of a script's source, and the class of each method, which V8 does not keep. */
#pragma once

#include "base/vec.h"
#include "runtime/v8/heap.h"

/* More deeply nested source gets no classes. */
#define V8_MAX_BRACKETS 512
#define V8_CLASS_NAME_BYTES 128

/* Later lines are not found. */
#define V8_MAX_LINES 800000

struct v8_method {
    uint32_t position;   /* of the parenthesis before its parameters, where V8 has it start */
    uint32_t class_name; /* an offset in `names` */
};

struct v8_source_index {
    VEC(uint32_t) line_ends;
    VEC(struct v8_method) methods; /* by position */
    struct buffer names;
};

/* Only tokens and brackets are recognized. If the brackets do not match, as when a division has
 * been taken for a regular expression, it gives no methods at all. */
void v8_source_index_build(struct v8_source_index *index, struct v8_characters source);

void v8_source_index_free(struct v8_source_index *index);
