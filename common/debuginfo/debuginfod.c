/* The network is left to a child, so that neither program ever opens a socket to it. */
#include <linux/capability.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/text.h"
#include "debuginfo/debug.h"

#define PROGRAM "debuginfod-find"
#define EXIT_NOT_RUN 127

int debuginfod_check(struct error *err) {
    const char *urls = getenv("DEBUGINFOD_URLS") ?: "";
    return urls[strspn(urls, " ")]
               ? 0
               : error_set(err, ERROR_INVALID, "debuginfod needs a server in DEBUGINFOD_URLS");
}

/* The parent has threads, so this may not allocate. */
static _Noreturn void become_client(const char *id, int path_fd, int cause_fd) {
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct nothing[_LINUX_CAPABILITY_U32S_3] = {};
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGALRM, SIG_DFL);
    alarm(DEBUGINFOD_LIMIT_SECONDS); /* which outlasts the exec */
    if (dup2(path_fd, STDOUT_FILENO) >= 0 && dup2(cause_fd, STDERR_FILENO) >= 0 &&
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && syscall(SYS_capset, &header, nothing) == 0 &&
        prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) == 0)
        execlp(PROGRAM, PROGRAM, "debuginfo", id, NULL);
    _exit(EXIT_NOT_RUN);
}

/* The exit status, or -ETIMEDOUT. */
static int await_client(pid_t pid) {
    int status = 0;
    if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
        return EXIT_FAILURE;
    if (WIFSIGNALED(status))
        return WTERMSIG(status) == SIGALRM ? -ETIMEDOUT : EXIT_FAILURE;
    return WEXITSTATUS(status);
}

static const char *last_line(int fd, struct buffer *text) {
    lseek(fd, 0, SEEK_SET);
    (void)file_read_fd(fd, MIB, text);
    while (text->len && text->data[text->len - 1] == '\n')
        text->len--;
    const char *all = buffer_text(text), *newline = strrchr(all, '\n');
    return newline ? newline + 1 : all;
}

int debuginfod_fetch(const struct build_id *id, struct error *err) {
    int r = debuginfod_check(err);
    if (r < 0)
        return r;
    AUTO(buffer_free) struct buffer text = {};
    text_append_hex(&text, id->bytes, id->size_bytes);
    const char *hex = buffer_text(&text);
    AUTO_CLOSE int path_fd = memfd_create("path", MFD_CLOEXEC);
    AUTO_CLOSE int cause_fd = memfd_create("cause", MFD_CLOEXEC);
    pid_t pid = path_fd < 0 || cause_fd < 0 ? -1 : fork();
    if (pid < 0)
        return error_errno(err, errno, PROGRAM " cannot be started");
    if (pid == 0)
        become_client(hex, path_fd, cause_fd);

    int status = await_client(pid);
    if (status == -ETIMEDOUT)
        return error_set(err, ERROR_LIMIT, "debuginfod did not deliver within %d s",
                         DEBUGINFOD_LIMIT_SECONDS);
    if (status == EXIT_NOT_RUN)
        return error_set(err, ERROR_UNSUPPORTED, PROGRAM " cannot be run; install debuginfod");
    const char *line = last_line(status == 0 ? path_fd : cause_fd, &text);
    if (status != 0 && strstr(line, strerror(ENOENT)))
        return -ENOENT;
    if (status != 0)
        return error_set(err, ERROR_FAILED, PROGRAM " failed: %.200s", line);
    int fd = open(line, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    return fd < 0 ? error_errno(err, errno, "what " PROGRAM " fetched cannot be opened") : fd;
}
