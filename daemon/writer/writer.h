/* The writer: the one thread that changes the state directory. Whoever else has something to store
 * keeps it in memory, within a limit, and schedules a task. So a disk that is full or hangs holds
 * up neither recording nor control, and what could not be written is written once it can be.
 *
 * A task stands for something that is to be brought up to date on disk, such as a session's
 * description. Scheduling it again before it has run costs nothing. Tasks start in the order in
 * which they were scheduled; one that fails is tried again every second, behind the others.
 *
 * Any thread may call any function, and only writer_flush() and writer_free() wait. */
#pragma once

#include <stdatomic.h>
#include <sys/queue.h>

#include "base/clock.h"
#include "writer/state_dir.h"

/* What all sessions together may have waiting in memory for the disk. */
#define WRITER_BUFFER_BYTES (64 * MIB)

/* How long one task may take before control, and then a query, stops waiting for the disk. */
#define WRITER_CONTROL_STALL_NS (2 * NS_PER_SEC)
#define WRITER_QUERY_STALL_NS (10 * NS_PER_SEC)

struct write_task {
    /* On the writer's thread. Returns 0, or a negative errno to be tried again. */
    int (*run)(struct write_task *task);
    /* For writer_detach(). */
    void (*release)(struct write_task *task);
    atomic_int result; /* of its last run */

    /* The writer's; zeroes at first. */
    TAILQ_ENTRY(write_task) link;
    struct write_tasks *list;
    uint64_t serial;
    bool detached, cancelled;
};

struct writer;

/* `state` must outlive it. Before each task it makes that directory again if it has been removed.
 */
int writer_new(struct state_dir *state, struct writer **ret, struct error *err);

/* For a simulation: it has no thread and no directory, and runs tasks only in writer_step(), which
 * runs each that is scheduled or has failed once. */
struct writer *writer_new_stepped(void);
void writer_step(struct writer *writer);

/* Every task must have been detached. Gives each a last try. Returns false, and frees nothing, if
 * the disk hangs; the process should then exit. */
bool writer_free(struct writer *writer);

struct state_dir *writer_state_dir(const struct writer *writer);

void writer_schedule(struct writer *writer, struct write_task *task);

/* Gives a task over to the writer, which releases it once it is neither scheduled nor failing; or
 * with `cancel`, as soon as it is not running. That may be within this call. */
void writer_detach(struct writer *writer, struct write_task *task, bool cancel);

/* Waits until every task that is scheduled or failing has had a try. Returns 0, or -ETIMEDOUT once
 * a single task has taken `max_stall_ns`. */
int writer_flush(struct writer *writer, int64_t max_stall_ns);

/* How long the present task has been running; 0 if none is. */
int64_t writer_stall_ns(struct writer *writer);

/* Adds to the bytes that wait for the disk, and returns their sum. */
size_t writer_buffer(struct writer *writer, ptrdiff_t bytes);
