/* Works out the frame at each instruction of code that comes without call-frame information (CFI),
 * such as hand-written assembly, or all of musl. */
#pragma once

#include "base/vec.h"
#include "machine/frame_shape.h"

/* What a symbol says, in bytes from the start of the code. */
struct code_function {
    uint32_t start, end;
};

struct code {
    const struct machine *machine;
    uint64_t address;
    const uint8_t *bytes;
    uint32_t size_bytes;
    const struct code_function *functions; /* there need not be any */
    size_t function_count;
};

/* Called for each run of bytes, in order and leaving none out. `shape` is NULL where nothing is
 * known, as for padding. */
typedef void (*frames_row_fn)(void *context, uint32_t end, const struct frame_shape *shape);

/* Takes time and memory in proportion to the size of the code. */
void frames_derive(const struct code *code, frames_row_fn add_row, void *context);
