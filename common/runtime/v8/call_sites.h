/* Which functions are running at each call in code of Maglev, which has no table of positions.
 *
 * Its table of safepoints gives each return address an index into the deoptimization data. That
 * leads to a translation: the instructions for rebuilding the interpreter's frames. This is
 * V8 13.6's form. */
#pragma once

#include "base/cursor.h"

#define V8_MAX_INLINED_DEPTH 32

struct v8_safepoints {
    struct cursor entries;
    uint32_t left, configuration;
};

struct v8_safepoint {
    uint32_t return_offset;
    uint32_t redirected_offset; /* where it returns to once the code has been deoptimized */
    uint32_t index;
};

#define V8_SAFEPOINT_HEADER_BYTES 16

/* Returns the size of the entries that follow the header, for the caller to put in `entries`. */
size_t v8_safepoints_begin(struct v8_safepoints *safepoints,
                           const uint32_t header[static V8_SAFEPOINT_HEADER_BYTES / 4]);

/* Gives only those that can be deoptimized, as every call of JavaScript can. False at the end. */
bool v8_safepoints_next(struct v8_safepoints *safepoints, struct v8_safepoint *ret);

struct v8_translated_frame {
    int32_t bytecode_offset;
    int32_t shared_literal, bytecode_literal;
};

/* The frames of the translation at `start`, outermost first. Returns 0 if it is malformed. */
size_t v8_translate(struct cursor translations, uint32_t start,
                    struct v8_translated_frame frames[static V8_MAX_INLINED_DEPTH]);
