/* A real server on a temporary socket. Its loop runs on the test's thread, whenever the test waits.
 *
 * Report is a job that lasts until `proceed` is set or it is cancelled. Export is a job that sends
 * progress and then `jobs` numbered lines. Any other method replies with its own parameters. */
#pragma once

#include "base/buffer.h"
#include "rpc/server.h"

struct fixture {
    char directory[32], path[64];
    uv_loop_t loop;
    struct server *server;
    atomic_bool proceed;
    atomic_uint lines_written;
    unsigned calls;
    atomic_uint ended_jobs;
};

int fixture_setup(void **state);
int fixture_teardown(void **state);

/* One turn of the loop, after a short wait for it to have work. */
void fixture_turn(struct fixture *fixture);

#define RUN_UNTIL(fixture, condition)                                                              \
    while (!(condition))                                                                           \
    fixture_turn(fixture)

/* Connects, and sends `text` without its NUL. */
int fixture_ask(struct fixture *fixture, const char *text);
void fixture_send(struct fixture *fixture, int fd, const void *data, size_t size_bytes);

/* The next byte; -1 at the end. */
int fixture_read_byte(struct fixture *fixture, int fd);

/* The next reply must hold `part`, and end in `terminator`. */
void fixture_expect(struct fixture *fixture, int fd, const char *part, int terminator);
