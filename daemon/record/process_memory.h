/* Reads a sampled process's memory for the unwinder: a little generated code, or a stack other than
 * the one that the kernel copied. Nothing of it is stored.
 *
 * A process can make a read of its memory block for ever, as by mapping a file of a FUSE mount. So
 * a job of the I/O pool does the reading, and is waited for only briefly. While it is stuck, and
 * for a while after, reads give nothing: those of root's processes if it is one of them, and
 * otherwise those of all others. */
#pragma once

#include "io/io_pool.h"

struct process_memory;

/* The task to read, and the time of the sample that the bytes are for. */
struct memory_subject {
    int32_t pid, tid;
    int64_t time_ns;
};

/* Every read gives nothing until it has a pool. */
struct process_memory *process_memory_new(void);
void process_memory_set_pool(struct process_memory *memory, struct io_pool *pool);
void process_memory_free(struct process_memory *memory);
void process_memory_select(struct process_memory *memory, struct memory_subject subject);

/* Both are an unwind_read_fn on a process_memory. Code is cached, and read again for a sample that
 * is newer than the copy, unless the process has gone. */
size_t process_memory_code(void *context, uint64_t address, const uint8_t **ret_bytes);
size_t process_memory_stack(void *context, uint64_t address, const uint8_t **ret_bytes);
