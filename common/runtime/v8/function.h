/* Names a JavaScript function. */
#pragma once

#include "runtime/v8/frame_probe.h"
#include "runtime/v8/script.h"

#define V8_CODES_PER_FUNCTION 6

struct v8_function {
    struct runtime_function *named; /* NULL for a builtin */
    const struct v8_script *script; /* NULL if it had gone */
    struct v8_identity identity;
    int32_t tid;
    uint32_t start, end;
    uint32_t attempts; /* to read its script */

    /* For code.c. */
    const struct v8_table *bytecode_table;
    const struct v8_code *codes[V8_CODES_PER_FUNCTION]; /* the latest first */
};

/* `description` is the probe's, or NULL. Returns NULL if the function has gone. */
struct v8_function *v8_function(struct runtime_process *process, int32_t tid,
                                struct v8_identity identity, struct v8_description *description);
