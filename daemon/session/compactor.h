/* Runs one compaction at a time, in a child process at the lowest priority. Its memory is thus
 * returned when it ends, and nothing that recording needs ever waits for it. */
#pragma once

#include <sys/types.h>

#include "compaction/schedule.h"

#define COMPACTOR_FLAG "--compact"

/* `session` is for its messages. */
int compactor_start(const struct compaction_job *job, int session_fd, const char *session,
                    pid_t *ret);

/* -EINPROGRESS while it runs, and then once 0, or -EIO if it has failed. */
int compactor_poll(pid_t pid);

/* The child's main(). */
int compactor_main(const char *session);
