/* What is left to a process that is about to parse a hostile file: its descriptors, some memory and
 * some CPU time. */
#pragma once

#include "base/error.h"

#define SANDBOX_CPU_SECONDS 60
#define SANDBOX_MEMORY_BYTES (4 * GIB)
#define SANDBOX_OUTPUT_BYTES GIB

/* Confines the calling process, which must have one thread, for good. It may map `input_bytes`
 * beyond its memory limit, and is killed when the thread of `parent` that started it ends. Calls
 * that are not allowed fail with EPERM. After a failure the process must exit.
 *
 * With a `parent` of 0 it is a server, which may receive descriptors, has no limit on its CPU time,
 * and must exit by itself. */
int sandbox_enter(pid_t parent, uint64_t input_bytes, struct error *err);
