/* Reads functions from the file that debug_find() found for a search that wants code. */
#pragma once

#include "debuginfo/debug.h"
#include "machine/code_pieces.h"

/* Appends an answer: the obstacle, the file's time of modification in microseconds (zigzag), and
 * those of the `wanted` pieces that could be read. For one without a size, that is the whole of the
 * function around its offset. Whoever lacks a size lacks the file's other names too, so those of
 * the pieces' targets then follow: each an address, its distance into a function, and a symbol. */
void code_read(const struct debug_files *files, const struct code_pieces *wanted,
               struct buffer *out);
