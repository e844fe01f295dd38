/* The thread that reads the stacks of sleeping threads for wall time. Reading a process's memory
 * can hang, so nothing ever waits for this thread, not even the daemon's exit. */
#pragma once

#include "capture/reader.h"

struct peeker;

/* Returns NULL if no thread can be had. */
struct peeker *peeker_start(struct reader *reader);

/* Needs the reader's lock. Takes over the peeks that wall time wants. */
void peeker_take(struct peeker *peeker, struct peeks *wanted);

/* Without the reader's lock. The reader is not touched afterwards. */
void peeker_stop(struct peeker *peeker);
