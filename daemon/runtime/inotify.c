#include "runtime/inotify.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>

#include "base/memory.h"
#include "base/path.h"
#include "base/pool.h"

/* Bounds the cost of a runtime that writes without pause. */
#define PAUSE_MS 5

struct notifier {
    int inotify_fd, stop_fd;
    pthread_t thread;
    void (*written)(void *context, int watch);
    void *context;
};

static void *run(void *context) {
    struct notifier *notifier = context;
    struct pollfd fds[] = {{notifier->stop_fd, POLLIN}, {notifier->inotify_fd, POLLIN}};
    while (!fds[0].revents) {
        poll(fds, ARRAY_LEN(fds), -1);
        /* The events of a watched file have no names, and so are all of one size. */
        _Alignas(struct inotify_event) char events[64 * KIB];
        ssize_t size_bytes = read(notifier->inotify_fd, events, sizeof(events));
        for (ssize_t at = 0; at < size_bytes; at += sizeof(struct inotify_event))
            notifier->written(notifier->context, ((struct inotify_event *)(events + at))->wd);
        poll(fds, 1, PAUSE_MS);
    }
    return NULL;
}

struct notifier *notifier_new(void (*written)(void *context, int watch), void *context) {
    struct notifier *notifier = xnew(struct notifier, 1);
    *notifier = (struct notifier){inotify_init1(IN_CLOEXEC | IN_NONBLOCK), eventfd(0, EFD_CLOEXEC),
                                  .written = written, .context = context};
    if (notifier->inotify_fd >= 0 && notifier->stop_fd >= 0 &&
        thread_start(&notifier->thread, "perfd-jit-news", run, notifier) >= 0)
        return notifier;
    notifier_free(notifier);
    return NULL;
}

void notifier_stop(struct notifier *notifier) {
    eventfd_write(notifier->stop_fd, 1);
    pthread_join(notifier->thread, NULL);
}

void notifier_free(struct notifier *notifier) {
    closep(&notifier->inotify_fd);
    closep(&notifier->stop_fd);
    free(notifier);
}

int notifier_add(struct notifier *notifier, int fd) {
    return inotify_add_watch(notifier->inotify_fd, path_of_fd(fd).text, IN_MODIFY);
}

void notifier_remove(struct notifier *notifier, int watch) {
    inotify_rm_watch(notifier->inotify_fd, watch);
}
