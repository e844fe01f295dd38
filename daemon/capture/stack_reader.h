/* Reads sleeping threads for wall time, in jobs of the I/O pool. Reading a process's memory can
 * hang, so nothing waits long for these jobs, and the daemon's exit not at all. */
#pragma once

#include "capture/reader.h"
#include "io/io_pool.h"

struct stack_reader;

struct stack_reader *stack_reader_new(struct reader *reader, struct io_pool *pool);

/* Needs the reader's lock. Takes over the requests that wall time has made. */
void stack_reader_submit(struct stack_reader *stack_reader);

/* Without the reader's lock. Returns once all have been answered, or after half a second. */
void stack_reader_wait(struct stack_reader *stack_reader);

/* Without the reader's lock. The reader is not touched afterwards. */
void stack_reader_free(struct stack_reader *stack_reader);
