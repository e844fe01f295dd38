/* One socket pair is the gate. The child says that it is ready, the parent says go, and the child
 * answers with an errno if exec fails. If the parent dies first, the command never runs. */
#include "lib/child.h"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/clock.h"

#define EXIT_SIGNAL_BASE 128

static void tell(int fd, int word) {
    send(fd, &word, sizeof(word), MSG_NOSIGNAL);
}

static bool hear(int fd, int *ret_word) {
    return TEMP_FAILURE_RETRY(recv(fd, ret_word, sizeof(*ret_word), 0)) == sizeof(*ret_word);
}

static _Noreturn void become(char *const *argv, int gate_fd) {
    /* Only what main() ignores is undone: what was inherited, as from nohup, is passed on. */
    signal(SIGPIPE, SIG_DFL);
    signal(SIGXFSZ, SIG_DFL);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    prctl(PR_SET_NAME, basename(argv[0]));

    int word;
    tell(gate_fd, 0);
    if (!hear(gate_fd, &word))
        _exit(EXIT_CANNOT_RUN);
    execvp(argv[0], argv);
    word = errno;
    tell(gate_fd, word);
    _exit(word == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

int child_hold(char *const *argv, struct child *ret, struct error *err) {
    int pair[2], word;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return error_errno(err, errno, "cannot start %s", argv[0]);
    AUTO_CLOSE int own_fd = pair[0];
    pid_t pid = fork();
    if (pid == 0) {
        close(own_fd);
        become(argv, pair[1]);
    }
    closep(&pair[1]);
    if (pid < 0)
        return error_errno(err, errno, "cannot start %s", argv[0]);
    /* If it were ignored, the kernel would throw the exit status away. */
    signal(SIGCHLD, SIG_DFL);
    hear(own_fd, &word);
    *ret = (struct child){pid, TAKE_FD(own_fd)};
    return 0;
}

static bool reap(struct child *child, int options) {
    int status;
    if (TEMP_FAILURE_RETRY(waitpid(child->pid, &status, options)) != child->pid)
        return false;
    child->pid = 0;
    child->exit_status =
        WIFSIGNALED(status) ? EXIT_SIGNAL_BASE + WTERMSIG(status) : WEXITSTATUS(status);
    return true;
}

int child_release(struct child *child, const char *name, struct error *err) {
    AUTO_CLOSE int gate_fd = TAKE_FD(child->gate_fd);
    int code;
    tell(gate_fd, 0);
    if (!hear(gate_fd, &code))
        return 0;
    reap(child, 0);
    return error_errno(err, code, "cannot run %s", name);
}

void child_finish(struct child *child) {
    closep(&child->gate_fd);
    child->gate_fd = -1;
    if (child->pid)
        reap(child, 0);
}

/* One that is ignored, as under nohup, would be queued once it was blocked. */
static sigset_t awaited_signals(void) {
    static const int numbers[] = {SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGCHLD};
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; i < ARRAY_LEN(numbers); i++) {
        struct sigaction action;
        if (sigaction(numbers[i], NULL, &action) == 0 && action.sa_handler == SIG_DFL)
            sigaddset(&signals, numbers[i]);
    }
    return signals;
}

void child_defer_signals(sigset_t *ret_saved) {
    sigset_t signals = awaited_signals();
    pthread_sigmask(SIG_BLOCK, &signals, ret_saved);
}

void child_restore_signals(const sigset_t *saved) {
    /* The Ctrl-C that ended the command may still be pending. */
    sigset_t signals = awaited_signals();
    while (sigtimedwait(&signals, NULL, &(struct timespec){}) > 0)
        continue;
    pthread_sigmask(SIG_SETMASK, saved, NULL);
}

bool child_wait(struct child *child, int64_t deadline_ns) {
    sigset_t signals = awaited_signals();
    for (;;) {
        if (child->pid && reap(child, WNOHANG))
            return true;
        int64_t left_ns = deadline_ns - monotonic_ns();
        struct timespec left = timespec_from_ns(MAX(left_ns, 0));
        int number = sigtimedwait(&signals, NULL, &left);
        if (number < 0 && errno != EINTR)
            return false;
        if (number > 0 && number != SIGCHLD && !child->pid)
            return true;
        /* The terminal sends the other two to the command as well. */
        if (number == SIGTERM || number == SIGHUP)
            kill(child->pid, number);
    }
}
