#include "session/compactor.h"

#include <linux/ioprio.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/log.h"
#include "compaction/compact.h"
#include "images/child.h"

/* Its standard input has the job, and then the job's inputs. */
#define SESSION_FD 3
#define MAX_JOB_BYTES (64 * MIB)

#define LOWEST_NICE 19
#define LOWEST_IO_PRIORITY IOPRIO_PRIO_VALUE(IOPRIO_CLASS_BE, 7)

int compactor_start(const struct compaction_job *job, int session_fd, const char *session,
                    pid_t *ret) {
    AUTO_CLOSE int job_fd = memfd_create("perfd-compaction", MFD_CLOEXEC);
    int r = job_fd < 0 ? -errno : file_write_all(job_fd, job, sizeof(*job));
    r = r ?: file_write_all(job_fd, job->inputs.items, job->inputs.len * sizeof(struct slice_name));
    if (r < 0 || lseek(job_fd, 0, SEEK_SET) < 0)
        return r ?: -errno;
    AUTO_FREE char *name = xstrdup(session);
    char flag[] = COMPACTOR_FLAG;
    return child_spawn((char *[]){flag, name, NULL}, NULL,
                       (int[]){job_fd, -1, STDERR_FILENO, session_fd}, SESSION_FD + 1, ret);
}

int compactor_poll(pid_t pid) {
    int status = 0;
    return waitpid(pid, &status, WNOHANG) == 0 ? -EINPROGRESS : status ? -EIO : 0;
}

int compactor_main(const char *session) {
    child_yield("perfd-compact");
    (void)setpriority(PRIO_PROCESS, 0, LOWEST_NICE);
    syscall(SYS_ioprio_set, IOPRIO_WHO_PROCESS, 0, LOWEST_IO_PRIORITY);

    AUTO(buffer_free) struct buffer input = {};
    struct compaction_job job;
    /* That of a daemon which was killed a moment ago may still be at work. */
    if (file_read_fd(STDIN_FILENO, MAX_JOB_BYTES, &input) < 0 || input.len <= sizeof(job) ||
        flock(SESSION_FD, LOCK_EX) < 0)
        return EXIT_FAILURE;
    memcpy(&job, input.data, sizeof(job));
    job.inputs.items = (struct slice_name *)(input.data + sizeof(job));
    job.inputs.len = (input.len - sizeof(job)) / sizeof(struct slice_name);

    struct tree *tree = tree_from_directory(SESSION_FD);
    struct error err;
    int r = compact_in_place(tree, &job, &err);
    tree->ops->free(tree);
    /* Retention may have deleted one of its inputs. */
    if (r < 0 && r != -ENOENT)
        log_session(LOG_WARNING, session, "cannot compact its slices: %s", err.message);
    return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
