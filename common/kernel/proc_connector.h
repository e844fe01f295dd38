/* The netlink proc connector, which tells of every fork, exec and exit as it happens. */
#pragma once

#include "base/error.h"
#include "base/vec.h"
#include "kernel/record.h"

#define CONNECTOR_BUFFER_BYTES (16 * MIB)

struct notices {
    /* Forks, exits, nameless execs and new uids, in order of time. */
    VEC(struct sideband_record) all;
    bool overflowed; /* some were lost */
};

/* Subscribes, and returns a non-blocking descriptor. Fails where the kernel does not acknowledge,
 * as in a PID or network namespace. */
int connector_open(size_t buffer_bytes, struct error *err);

void connector_close(int fd);

/* Adds what has arrived. */
void connector_read(int fd, struct notices *notices);
