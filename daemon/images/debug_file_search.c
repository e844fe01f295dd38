#include "images/debug_file_search.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "debuginfo/file_access.h"
#include "images/debug_query.h"

/* A message of one byte and one descriptor. */
struct fd_message {
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    char byte;
    struct iovec data;
    struct msghdr message;
};

static void fd_message_init(struct fd_message *fd_message) {
    *fd_message = (struct fd_message){.data = {&fd_message->byte, 1},
                                      .message = {.msg_iov = &fd_message->data,
                                                  .msg_iovlen = 1,
                                                  .msg_control = fd_message->control,
                                                  .msg_controllen = sizeof(fd_message->control)}};
}

static _Noreturn void search_in_child(struct debug_search search, int socket_fd) {
    (void)prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
    struct debug_traits traits;
    if (debug_probe(debug_query_confine, search.code_fd, PROBE_LINKS, &traits) < 0)
        _exit(EXIT_FAILURE);
    search.build_id = traits.build_id;
    search.link = traits.link;
    struct debug_files files;
    debug_find(&search, &files);
    if (files.fd < 0)
        _exit(EXIT_FAILURE);

    struct fd_message fd_message;
    fd_message_init(&fd_message);
    struct cmsghdr header = {CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
    memcpy(fd_message.control, &header, sizeof(header));
    memcpy(fd_message.control + CMSG_LEN(0), &files.fd, sizeof(int));
    _exit(sendmsg(socket_fd, &fd_message.message, 0) < 0);
}

int debug_file_search(int code_fd, int root_fd, const char *path) {
    struct debug_search search = {
        .path = path,
        .code_fd = code_fd,
        .is_restricted = true, /* one table serves all who map the file */
        .uid = FILE_ACCESS_ANYONE,
        .root_fd = root_fd,
        .confine = debug_query_confine,
    };
    int ends[2], fd = -1;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return -1;
    AUTO_CLOSE int socket_fd = ends[0];
    pid_t pid = fork();
    if (pid == 0)
        search_in_child(search, ends[1]);
    close(ends[1]);
    if (pid < 0)
        return -1;

    struct fd_message fd_message;
    fd_message_init(&fd_message);
    struct timeval limit = {DEBUG_SEARCH_LIMIT_SECONDS};
    (void)setsockopt(socket_fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof(limit));
    ssize_t got = recvmsg(socket_fd, &fd_message.message, MSG_CMSG_CLOEXEC);
    if (got > 0 && fd_message.message.msg_controllen)
        memcpy(&fd, fd_message.control + CMSG_LEN(0), sizeof(fd));
    kill(pid, SIGKILL);
    waitpid(pid, NULL, got < 0 ? WNOHANG : 0);
    return fd;
}
