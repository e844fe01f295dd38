/* Fuzzes a runtime's decoder. Whatever it reads, of the process, its file, its symbols and the
 * sample, is the next part of the input. So it also meets memory that changes between two reads. */
#pragma once

#include "fuzz.h"
#include "runtime/runtime.h"

/* Stands in for `detect`, where that needs more than a fuzzer would guess: it fills the process's
 * state, and may build its probe. */
typedef int (*prepare_fn)(struct runtime_process *process, struct cursor *input);

/* `prepare` may be NULL. If it is not, the input's first byte chooses between it and `detect`. */
int fuzz_runtime(const struct runtime_ops *ops, prepare_fn prepare, const uint8_t *data,
                 size_t size_bytes);
