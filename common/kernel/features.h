/* What perfd needs of the running kernel: see docs/kernels.md. Each feature is tried, since
 * distributions backport them and seccomp filters take them away. */
#pragma once

#include <linux/perf_event.h>

#include "base/buffer.h"
#include "base/error.h"

/* perf_event_open(2), for one thread, or with -1 for all. Returns a descriptor or a negative errno.
 */
int kernel_open_event(const struct perf_event_attr *attr, int32_t tid, int cpu, int leader_fd);

/* Fails, with the cure, if nothing can be recorded whatever the privileges. */
int kernel_check(struct error *err);

enum namespace_kind {
    NAMESPACE_PID,
    NAMESPACE_CGROUP,
};

/* Whether this process is in the namespace that the machine booted with. */
bool kernel_in_initial_namespace(enum namespace_kind kind);

/* Appends a clause for each feature that perfd does without. Returns whether there are any. */
bool kernel_append_losses(struct buffer *out);
