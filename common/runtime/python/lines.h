/* Finds an instruction's line in a code object's table, which has had three formats. */
#pragma once

#include "base/cursor.h"

struct python_lines {
    unsigned minor;
    uint32_t first_line;
    struct cursor table;
    bool is_whole; /* or else `table` is only its beginning */
};

/* Returns 0 if the instruction has none, or if the table does not reach it. */
uint32_t python_line_at(struct python_lines lines, uint64_t offset_bytes);
