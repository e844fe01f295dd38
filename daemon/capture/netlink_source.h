/* The source for netlink's notices of forks, execs, exits and changes of user. Where the kernel
 * refuses them, it only gives a warning. */
#pragma once

#include "capture/event_source.h"
#include "kernel/proc_connector.h"

/* With a buffer of 0 bytes it opens no socket, and a simulation adds the notices itself. */
struct netlink_source {
    struct event_source source;
    size_t buffer_bytes;
    int fd;
    bool has_tried;
    struct notices notices;
    size_t taken;
    struct record_cursor cursor;
};
