/* Runs the jobs that a file system or a recorded process can block for ever: opening a mapped file,
 * reading a JIT map, a sleeping thread's stack or /proc.
 *
 * A blocked thread cannot be called back, only left behind. So each job names the resource that it
 * may block on, and one resource gets only a few threads, which leaves the rest for the others.
 * So does each user other than root, however many resources they have.
 * Threads are started on demand and end when idle. Any thread may call any function. */
#pragma once

#include <sys/queue.h>

#include "base/clock.h"
#include "io/user_shares.h"

/* In all; for the jobs of one user other than root; and for those of all such users. */
#define IO_POOL_MAX_THREADS 256
#define IO_POOL_USER_THREADS 64
#define IO_POOL_ORDINARY_THREADS 192

enum io_resource_kind {
    IO_DEVICE,
    IO_PROCESS,
    IO_JIT_MAPS,
    IO_SERVICE, /* a kind of work of perfd's own, by an address that is unique to it */
};

struct io_resource {
    uint64_t kind, id;
    uint64_t user; /* who can make its jobs block; 0 for root, or if nobody can */
};

/* What can block while the rest of a process stays readable. */
enum process_part {
    PART_STAT = 1,
    PART_THREADS,
    PART_MAPS,
    PART_MEMORY,
    PART_PAGES,
    PART_PROBES,
};

static inline struct io_resource process_resource(int32_t pid, enum process_part part) {
    return (struct io_resource){IO_PROCESS, (uint64_t)part << 32 | (uint32_t)pid,
                                process_user(pid)};
}

/* The callbacks run on the pool's threads, without its lock. */
struct io_job {
    void (*run)(struct io_job *job);
    /* May be NULL. Called once `run` has taken `timeout_ns`, and while it still goes on; or in its
     * place, if the job could start only after overdue ones, or the pool is being freed. */
    void (*expire)(struct io_job *job);
    /* May be NULL. Called last, after both of those have returned. It may submit the job again. */
    void (*release)(struct io_job *job);
    struct io_resource resource;
    unsigned concurrency; /* the most jobs of that resource to run at once; 0 stands for 1 */
    int64_t timeout_ns;   /* 0 for none */

    /* The pool's; zeroes at first. */
    TAILQ_ENTRY(io_job) link;
    struct io_queue *queue; /* while it waits */
    int64_t deadline_ns;
    unsigned calls; /* of `run` and `expire`, in progress */
    bool overdue;
};

struct io_pool;

struct io_pool *io_pool_new(void);

/* Expires the jobs that wait, gives those that run a moment to end, and leaves the rest behind. */
void io_pool_free(struct io_pool *pool);

/* The jobs of one resource start in order. The submitter bounds their number. */
void io_pool_submit(struct io_pool *pool, struct io_job *job);

/* If the job still waits, it becomes the next of its resource. */
void io_pool_urge(struct io_pool *pool, struct io_job *job);
