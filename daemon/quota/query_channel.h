/* The messages on the socket between the daemon and a query's process. Both ends are one program.
 */
#pragma once

#include <sys/socket.h>

#include "base/file.h"

enum query_message {
    QUERY_REQUEST,  /* JSON, from the daemon */
    QUERY_PROGRESS, /* two uint64_t: done and total */
    /* After each of the rest, the child waits for one byte from the daemon. */
    QUERY_TEXT,
    QUERY_DATA,
    QUERY_REPLY, /* JSON */
    QUERY_ERROR, /* a struct error */
};

struct query_header {
    uint64_t kind, size_bytes;
};

static inline int query_channel_send(int fd, enum query_message kind, const void *data,
                                     size_t size_bytes) {
    struct query_header header = {kind, size_bytes};
    int r = file_write_all(fd, &header, sizeof(header));
    return r < 0 ? r : file_write_all(fd, data, size_bytes);
}
