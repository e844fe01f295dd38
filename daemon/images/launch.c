#include "images/launch.h"

#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/file.h"
#include "images/sandbox.h"

#define MAX_UNREAPED 16
#define DYING_NS NS_PER_SEC
#define GLANCE_NS (50 * NS_PER_MSEC)
#define MAX_CAUSE_BYTES 400

static int spawn(const struct launcher *launcher, const struct subject *subject, int table_fd,
                 int cause_fd, pid_t *ret) {
    char program[] = "perfd", flag[] = INSPECTOR_FLAG, source[16], parent[16], size[24], mtime[24];
    snprintf(source, sizeof(source), "%s", inspector_source_name(subject->source));
    snprintf(parent, sizeof(parent), "%d", getpid());
    snprintf(size, sizeof(size), "%" PRIu64, subject->identity.size_bytes);
    snprintf(mtime, sizeof(mtime), "%" PRIu64, (uint64_t)subject->identity.mtime_ns);
    char *argv[] = {program, flag, source, parent, size, mtime, NULL};
    AUTO_FREE char *path =
        subject->path ? xasprintf(INSPECTOR_PATH_VARIABLE "=%s", subject->path) : NULL;
    char *own[] = {path, NULL}, **environment = launcher->passes_environment ? environ : own;

    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    /* A group of its own, so that Ctrl-C at the daemon's terminal is not taken for a crash. */
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                              POSIX_SPAWN_SETPGROUP);

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    int r = subject->fd >= 0 ? posix_spawn_file_actions_adddup2(&actions, subject->fd, STDIN_FILENO)
                             : posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null",
                                                                O_RDONLY, 0);
    r = r ?: posix_spawn_file_actions_adddup2(&actions, table_fd, STDOUT_FILENO);
    r = r ?: posix_spawn_file_actions_adddup2(&actions, cause_fd, STDERR_FILENO);
    r = r
            ?: subject->path && subject->root_fd >= 0
               ? posix_spawn_file_actions_adddup2(&actions, subject->root_fd, INSPECTOR_ROOT_FD)
               : posix_spawn_file_actions_addopen(&actions, INSPECTOR_ROOT_FD, "/", O_PATH, 0);
    r = r ?: posix_spawn_file_actions_addclosefrom_np(&actions, INSPECTOR_ROOT_FD + 1);
    r = r ?: posix_spawn(ret, "/proc/self/exe", &actions, &attributes, argv, environment);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return -r;
}

/* 0 once `fd` is readable; otherwise -ECANCELED or -ETIMEDOUT. Either descriptor may be -1. */
static int await(int fd, int cancel_fd, int64_t limit_ns) {
    struct pollfd fds[] = {{.fd = fd, .events = POLLIN}, {.fd = cancel_fd, .events = POLLIN}};
    int64_t deadline_ns = monotonic_ns() + limit_ns;
    for (int64_t left_ns = limit_ns; left_ns > 0; left_ns = deadline_ns - monotonic_ns()) {
        struct timespec left = timespec_from_ns(left_ns);
        if (ppoll(fds, ARRAY_LEN(fds), &left, NULL) > 0)
            return fds[0].revents ? 0 : -ECANCELED;
    }
    return -ETIMEDOUT;
}

static int await_exit(const struct launcher *launcher, int pid_fd) {
    if (!launcher->cancelled)
        return await(pid_fd, launcher->cancel_fd, launcher->limit_ns);
    int r = -ETIMEDOUT;
    for (int64_t end_ns = monotonic_ns() + launcher->limit_ns;
         r == -ETIMEDOUT && monotonic_ns() < end_ns;)
        r = atomic_load(launcher->cancelled) ? -ECANCELED
                                             : await(pid_fd, launcher->cancel_fd, GLANCE_NS);
    return r;
}

static void reap_stragglers(struct launcher *launcher) {
    size_t kept = 0;
    vec_foreach(pid, &launcher->unreaped)
        if (waitpid(*pid, NULL, WNOHANG) == 0)
            launcher->unreaped.items[kept++] = *pid;
    launcher->unreaped.len = kept;
}

static int finish(struct launcher *launcher, pid_t pid, int *ret_status) {
    AUTO_CLOSE int pid_fd = (int)syscall(SYS_pidfd_open, pid, 0);
    int r = pid_fd < 0 ? -errno : await_exit(launcher, pid_fd);
    if (r == 0)
        return waitpid(pid, ret_status, 0) < 0 ? -errno : 0;
    kill(pid, SIGKILL);
    (void)await(pid_fd, -1, DYING_NS);
    vec_push(&launcher->unreaped, pid);
    reap_stragglers(launcher);
    return r;
}

static int explain(int status, int cause_fd, struct error *err) {
    if (WIFEXITED(status)) {
        char cause[MAX_CAUSE_BYTES] = {};
        if (read(cause_fd, cause, sizeof(cause) - 1) > 0)
            return error_set(err, ERROR_FAILED, "%s", cause);
        return error_set(err, ERROR_FAILED, "the inspector exited with status %d",
                         WEXITSTATUS(status));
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

int launcher_run(struct launcher *launcher, const struct subject *subject, int out_fd,
                 struct error *err) {
    reap_stragglers(launcher);
    if (launcher->unreaped.len >= MAX_UNREAPED &&
        (subject->source == SOURCE_DEBUG ||
         (subject->source == SOURCE_FILE && !(subject->identity.traits & FS_LOCAL))))
        return error_set(err, ERROR_LIMIT,
                         "too many inspectors are stuck on file systems that do not answer");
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
        return error_set(err, ERROR_LIMIT, "the file could not be read within %g s",
                         (double)launcher->limit_ns / NS_PER_SEC);
    if (r < 0)
        return error_errno(err, r, "the inspector was given up");
    return status == 0 ? 0 : explain(status, cause_fd, err);
}

/* Until the coarse clock moves on, the file could change again and keep its key. */
static void await_quiet(const struct launcher *launcher, const struct subject *subject) {
    int64_t left_ns = identity_quiet_since_ns(&subject->identity) - clock_ns(CLOCK_REALTIME);
    if (left_ns < 2 * NS_PER_SEC)
        (void)await(-1, launcher->cancel_fd, left_ns);
}

static int make_and_publish(struct launcher *launcher, const struct subject *subject,
                            const char *draft, struct image **ret, struct error *err) {
    int dir_fd = launcher->dir_fd;
    AUTO_CLOSE int fd = openat(dir_fd, draft, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_errno(err, errno, "the file's table cannot be stored");
    int r = launcher_run(launcher, subject, fd, err);
    if (r < 0)
        return r;
    /* The inspector is dead by now, so what is checked here stays as it is. */
    AUTO(image_unrefp) struct image *image = NULL;
    if (image_open_table(fd, &image, err) < 0)
        return error_set(err, ERROR_FAILED, "the inspector made a bad table: %s", err->message);
    if (fdatasync(fd) < 0 || renameat(dir_fd, draft, dir_fd, subject->key.text) < 0 ||
        fsync(dir_fd) < 0)
        return error_errno(err, errno, "the file's table cannot be stored");
    *ret = TAKE_PTR(image);
    return 0;
}

int launcher_make_table(struct launcher *launcher, const struct subject *subject,
                        struct image **ret, struct error *err) {
    await_quiet(launcher, subject);
    AUTO_FREE char *draft = xasprintf(DRAFT_PREFIX "%d", gettid());
    int r = make_and_publish(launcher, subject, draft, ret, err);
    if (r < 0)
        unlinkat(launcher->dir_fd, draft, 0);
    return r;
}

void launcher_free(struct launcher *launcher) {
    reap_stragglers(launcher);
    vec_free(&launcher->unreaped);
}
