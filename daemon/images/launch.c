#include "images/launch.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/pool.h"
#include "images/child.h"
#include "images/sandbox.h"

#define MAX_STUCK 16
#define DYING_MS 1000
#define POLL_MS 100
#define NICE_STEP 10
#define MAX_CAUSE_BYTES 400

static int spawn(const struct launcher *launcher, const struct subject *subject, int table_fd,
                 int cause_fd, pid_t *ret) {
    char flag[] = INSPECTOR_FLAG, source[16], parent[16], size[24], mtime[24];
    snprintf(source, sizeof(source), "%s", inspector_source_name(subject->source));
    snprintf(parent, sizeof(parent), "%d", getpid());
    snprintf(size, sizeof(size), "%" PRIu64, subject->identity.size_bytes);
    snprintf(mtime, sizeof(mtime), "%" PRIu64, (uint64_t)subject->identity.mtime_ns);
    char *argv[] = {flag, source, parent, size, mtime, NULL};
    AUTO_FREE char *path =
        subject->path ? xasprintf(INSPECTOR_PATH_VARIABLE "=%s", subject->path) : NULL;
    char *own[] = {path, NULL}, **environment = launcher->passes_environment ? environ : own;

    bool has_root = subject->path && subject->root_fd >= 0;
    AUTO_CLOSE int own_root_fd = has_root ? -1 : open("/", O_PATH | O_CLOEXEC);
    int fds[INSPECTOR_ROOT_FD + 1] = {subject->fd, table_fd, cause_fd,
                                      has_root ? subject->root_fd : own_root_fd};
    return child_spawn(argv, environment, fds, ARRAY_LEN(fds), ret);
}

/* Samples wait for the table, so an inspector that gets under a fifth of a CPU is raised, up to
 * just below the calling thread. It is lowered again when it gets over half of one. */
static int next_nice(int nice, int64_t cpu_ns, int64_t elapsed_ns) {
    int wanted = cpu_ns < elapsed_ns / 5   ? nice - NICE_STEP
                 : cpu_ns > elapsed_ns / 2 ? nice + NICE_STEP
                                           : nice;
    return MIN(MAX(wanted, getpriority(PRIO_PROCESS, 0) + 1), LOW_PRIORITY_NICE);
}

static int await_exit(const struct launcher *launcher, pid_t pid, struct pollfd *exited) {
    clockid_t cpu_clock;
    int r = clock_getcpuclockid(pid, &cpu_clock), nice = LOW_PRIORITY_NICE;
    int64_t now_ns = monotonic_ns(), end_ns = now_ns + launcher->limit_ns, cpu_ns = 0;
    while (r == 0 && poll(exited, 1, POLL_MS) <= 0) {
        int64_t before_ns = TAKE(now_ns, monotonic_ns());
        int64_t cpu_before_ns = TAKE(cpu_ns, clock_ns(cpu_clock));
        nice = next_nice(nice, cpu_ns - cpu_before_ns, now_ns - before_ns);
        (void)setpriority(PRIO_PGRP, (id_t)pid, nice);
        r = launcher->cancelled && *launcher->cancelled ? ECANCELED
            : now_ns >= end_ns                          ? ETIMEDOUT
                                                        : 0;
    }
    return -r;
}

/* Adds `killed` unless it is 0, and returns how many are left. */
static size_t reap(struct stuck_inspectors *stuck, pid_t killed) {
    size_t kept = 0;
    pthread_mutex_lock(&stuck->lock);
    if (killed)
        vec_push(&stuck->pids, killed);
    vec_foreach(pid, &stuck->pids)
        if (waitpid(*pid, NULL, WNOHANG) == 0)
            stuck->pids.items[kept++] = *pid;
    stuck->pids.len = kept;
    pthread_mutex_unlock(&stuck->lock);
    return kept;
}

static int finish(const struct launcher *launcher, pid_t pid, int *ret_status) {
    AUTO_CLOSE int pid_fd = (int)syscall(SYS_pidfd_open, pid, 0);
    struct pollfd exited = {pid_fd, POLLIN};
    int r = pid_fd < 0 ? -errno : await_exit(launcher, pid, &exited);
    if (r == 0)
        return waitpid(pid, ret_status, 0) < 0 ? -errno : 0;
    kill(pid, SIGKILL);
    poll(&exited, 1, DYING_MS);
    reap(launcher->stuck, pid);
    return r;
}

static int explain(int status, int cause_fd, struct error *err) {
    if (WIFEXITED(status)) {
        char cause[MAX_CAUSE_BYTES] = {};
        if (read(cause_fd, cause, sizeof(cause) - 1) <= 0)
            return error_set(err, ERROR_FAILED, "the inspector exited with status %d",
                             WEXITSTATUS(status));
        error_set(err, ERROR_FAILED, "%s", cause);
        return -WEXITSTATUS(status);
    }
    switch (WTERMSIG(status)) {
    case SIGXCPU:
        return error_set(err, ERROR_LIMIT, "the file took more than %d s of CPU time to inspect",
                         SANDBOX_CPU_SECONDS);
    case SIGXFSZ:
        return error_set(err, ERROR_LIMIT, "the file's table would be larger than %zu MiB",
                         SANDBOX_OUTPUT_BYTES / MIB);
    case SIGBUS:
        return error_set(err, ERROR_FAILED, "the file was cut short while it was being read");
    case SIGABRT:
        return error_set(err, ERROR_FAILED,
                         "the inspector aborted: the file is corrupt, or needs more than %zu MiB",
                         SANDBOX_MEMORY_BYTES / MIB);
    default:
        return error_set(err, ERROR_FAILED, "the inspector died of signal %d (%s) on the file",
                         WTERMSIG(status), sigdescr_np(WTERMSIG(status)) ?: "unknown");
    }
}

int launcher_run(const struct launcher *launcher, const struct subject *subject, int out_fd,
                 struct error *err) {
    if (reap(launcher->stuck, 0) >= MAX_STUCK &&
        (subject->source == SOURCE_DEBUG ||
         (subject->source == SOURCE_FILE && !(subject->identity.traits & FS_LOCAL)))) {
        error_set(err, ERROR_LIMIT,
                  "too many inspectors are stuck on file systems that do not answer");
        return -EAGAIN;
    }
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return error_errno(err, errno, "the inspector cannot be started");
    AUTO_CLOSE int cause_fd = ends[0];
    pid_t pid = 0;
    int r = spawn(launcher, subject, out_fd, ends[1], &pid);
    close(ends[1]);
    if (r < 0)
        return error_errno(err, r, "the inspector cannot be started");
    int status = 0;
    r = finish(launcher, pid, &status);
    if (r == -ETIMEDOUT)
        error_set(err, ERROR_LIMIT, "the file could not be read within %g s",
                  (double)launcher->limit_ns / NS_PER_SEC);
    else if (r < 0)
        error_errno(err, r, "the inspector was given up");
    return r < 0 || status == 0 ? r : explain(status, cause_fd, err);
}

int launcher_make_table(const struct launcher *launcher, const struct subject *subject,
                        struct image **ret, struct error *err) {
    /* Until the coarse clock moves on, the file could change again and keep its key. */
    int64_t left_ns = identity_quiet_since_ns(&subject->identity) - clock_ns(CLOCK_REALTIME);
    struct timespec left = timespec_from_ns(left_ns);
    if (left_ns > 0 && left_ns < 2 * NS_PER_SEC)
        nanosleep(&left, NULL);

    AUTO_CLOSE int fd = memfd_create("perfd-table", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0)
        return error_errno(err, errno, "the inspector cannot be started");
    int r = launcher_run(launcher, subject, fd, err);
    if (r < 0)
        return r;
    /* So that what is checked next stays as it is. */
    if (fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW) < 0)
        return error_errno(err, errno, "the file's table cannot be sealed");
    if (image_open_table(fd, ret, err) < 0)
        return error_set(err, ERROR_FAILED, "the inspector made a bad table: %s", err->message);
    return 0;
}
