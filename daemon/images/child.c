#include "images/child.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/prctl.h>

#include "base/file.h"

int child_spawn(char *const *arguments, char *const *environment, const int *fds, int fd_count,
                pid_t *ret) {
    char program[] = "perfd", *argv[9] = {program}, *empty[] = {NULL};
    for (size_t i = 0; arguments[i] && i + 2 < ARRAY_LEN(argv); i++)
        argv[i + 1] = arguments[i];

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
    int r = 0;
    for (int i = 0; r == 0 && i < fd_count; i++)
        r = fds[i] >= 0 ? posix_spawn_file_actions_adddup2(&actions, fds[i], i)
                        : posix_spawn_file_actions_addopen(&actions, i, "/dev/null", O_RDWR, 0);
    r = r ?: posix_spawn_file_actions_addclosefrom_np(&actions, fd_count);
    r = r ?: posix_spawn(ret, "/proc/self/exe", &actions, &attributes, argv, environment ?: empty);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return -r;
}

void child_yield(const char *name) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_NAME, name);
    prctl(PR_SET_THP_DISABLE, 0, 0, 0, 0);
    AUTO_CLOSE int score_fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    file_write_all(score_fd, "500", strlen("500"));
}
