/* The thread that reads the stacks of sleeping threads for wall time. Reading a process's memory
 * can hang, so nothing ever waits for this thread, not even the daemon's exit. */
#pragma once

#include "capture/reader.h"

struct stack_reader;

/* Returns NULL if no thread can be had. */
struct stack_reader *stack_reader_start(struct reader *reader);

/* Needs the reader's lock. Takes over the peeks that wall time wants. */
void stack_reader_take(struct stack_reader *stack_reader, struct stack_requests *wanted);

/* Without the reader's lock. The reader is not touched afterwards. */
void stack_reader_stop(struct stack_reader *stack_reader);
