/* A command that is started, held until its session records, and then let go. While it runs,
 * perfctl stands aside as time(1) does. */
#pragma once

#include <signal.h>

#include "base/error.h"

#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127

struct child {
    pid_t pid; /* 0 if there is none, or once it has ended */
    int gate_fd;
    int exit_status; /* as a shell gives it */
};

#define CHILD_NONE ((struct child){.gate_fd = -1})

/* Call it before any thread is started. The held process already goes by the command's name. */
int child_hold(char *const *argv, struct child *ret, struct error *err);

/* Returns once the command runs. If it cannot, the child has ended with one of the two statuses. */
int child_release(struct child *child, const char *name, struct error *err);

/* Ends a child that is still held, and waits for one that is not. */
void child_finish(struct child *child);

/* Defers the signals that child_wait() deals with, until child_restore_signals(). */
void child_defer_signals(sigset_t *ret_saved);
void child_restore_signals(const sigset_t *saved);

/* Waits until `deadline_ns` on the monotonic clock. Returns true, and sooner, if the child has
 * ended; or, without a child, if a signal asks perfctl to end. */
bool child_wait(struct child *child, int64_t deadline_ns);
