/* A runtime reader: the sandboxed process, `perfd --read-runtimes`, in which the decoders of
 * common/runtime run. It is given the memory of one user's processes, to read only.
 *
 * This is the daemon's side. Requests are gathered, and a job of the I/O pool exchanges them for
 * the reply. Only the one thread that owns it may call these functions, none of which waits. */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"
#include "io/io_pool.h"

#define RUNTIME_READER_FLAG "--read-runtimes"

/* It has its socket as standard input, and here a page in which it says whom it is reading. */
#define RUNTIME_READER_PROGRESS_FD 3

/* Of the requests that wait, and of a reply. */
#define RUNTIME_READER_MAX_BYTES (32 * MIB)

/* Before each list of requests, or reply. As many descriptors follow it, each with one byte. */
struct exchange_head {
    uint32_t size_bytes, fd_count;
};

struct runtime_reader;

/* `settled` is called from any thread when a reply can be taken, and must not block. */
struct runtime_reader *runtime_reader_new(struct io_pool *pool, uint32_t user,
                                          void (*settled)(void *context), void *context);

/* Ends the process. `settled` is not called afterwards. */
void runtime_reader_free(struct runtime_reader *reader);

/* For the caller to add to. */
struct buffer *runtime_reader_requests(struct runtime_reader *reader);

/* Takes it over, for the next request that needs one. */
void runtime_reader_add_fd(struct runtime_reader *reader, int fd);

/* False if there is nothing to send, or the last reply has not been taken. */
bool runtime_reader_send(struct runtime_reader *reader);

/* Returns 0 if no reply has come, or 1 with one that is valid until the next is sent. After any
 * other result the reader can only be freed, and `*ret_culprit` is the serial of the process that
 * it was reading, or 0. -ETIMEDOUT means that this blocked it. */
int runtime_reader_take(struct runtime_reader *reader, struct cursor *ret, uint64_t *ret_culprit);

struct reader_usage {
    int64_t cpu_ns, resident_bytes;
};

/* After a reply has been taken. It is up to a second old. */
struct reader_usage runtime_reader_usage(const struct runtime_reader *reader);

/* All that main() does when its argument is RUNTIME_READER_FLAG. */
int runtime_reader_main(void);
