/* Gives a frame its function and line. They come from what the probe copied, now or for an earlier
 * sample; failing that from the process, if it still has the same code object. */
#pragma once

#include "runtime/python/frame_probe.h"

/* Beyond this much of a table, instructions have no line. */
#define PYTHON_LINES_MAX_BYTES (256 * KIB)

struct python_frame {
    struct runtime_function *function; /* NULL if it is not known */
    uint32_t line;
    uint64_t anchor;
};

/* False for a frame that the interpreter pushed for its own ends, which no traceback shows. */
bool python_frame_name(struct runtime_process *process, const struct python_record *record,
                       struct python_frame *ret);
