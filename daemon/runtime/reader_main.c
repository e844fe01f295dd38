/* The runtime reader's own side. It ends when the daemon closes the socket. */
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "base/file.h"
#include "images/sandbox.h"
#include "runtime/reader/decoding.h"
#include "runtime/runtime_reader.h"

/* `ret_fd` gets the descriptor that comes with the bytes, if one does. */
static bool receive(void *out, size_t size_bytes, int *ret_fd) {
    for (struct iovec left = {out, size_bytes}; left.iov_len;) {
        union {
            struct cmsghdr head;
            char room[CMSG_SPACE(sizeof(*ret_fd))];
        } control;
        struct msghdr message = {.msg_iov = &left,
                                 .msg_iovlen = 1,
                                 .msg_control = &control,
                                 .msg_controllen = sizeof(control)};
        ssize_t got = recvmsg(STDIN_FILENO, &message, 0);
        if (got <= 0)
            return false;
        if (ret_fd && message.msg_controllen >= CMSG_LEN(sizeof(*ret_fd)))
            memcpy(ret_fd, CMSG_DATA(&control.head), sizeof(*ret_fd));
        left = (struct iovec){(char *)left.iov_base + got, left.iov_len - (size_t)got};
    }
    return true;
}

static bool serve(struct decoding *decoding) {
    struct exchange_head head;
    if (!receive(&head, sizeof(head), NULL))
        return false;
    AUTO_FREE void *requests = xmalloc(MAX(head.size_bytes, 1));
    if (!receive(requests, head.size_bytes, NULL))
        return false;
    for (char byte; head.fd_count; head.fd_count--)
        if (!receive(&byte, 1, vec_push(&decoding->fds, -1)))
            return false;
    AUTO(buffer_free) struct buffer reply = {};
    buffer_put(&reply, &head, sizeof(head));
    if (!decoding_answer(decoding, cursor_over(requests, head.size_bytes), &reply))
        return false;
    head.size_bytes = (uint32_t)(reply.len - sizeof(head));
    memcpy(reply.data, &head, sizeof(head));
    return file_write_all(STDIN_FILENO, reply.data, reply.len) >= 0;
}

int runtime_reader_main(void) {
    (void)prctl(PR_SET_NAME, "perfd-runtimes", 0, 0, 0);
    void *progress = mmap(NULL, sizeof(struct decoding_progress), PROT_READ | PROT_WRITE,
                          MAP_SHARED, RUNTIME_READER_PROGRESS_FD, 0);
    close(RUNTIME_READER_PROGRESS_FD);
    if (progress == MAP_FAILED || sandbox_enter(0, 0, NULL) < 0)
        return EXIT_FAILURE;
    struct decoding decoding = {progress};
    while (serve(&decoding))
        continue;
    _exit(EXIT_SUCCESS);
}
