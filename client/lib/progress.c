#include "lib/progress.h"

#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/human.h"
#include "base/pool.h"
#include "show/screen.h"

#define QUIET_NS (500 * NS_PER_MSEC)
#define REDRAW_MSEC 100
#define BAR_COLUMNS 30
#define ERASE_LINE "\r\033[K"

struct monitor {
    pthread_t thread;
    int signal_fd, stop_fd;
    sigset_t signals, saved_mask;
    int64_t started_ns;

    pthread_mutex_t lock; /* for all that follows, and for writing to standard error */
    uint64_t done, total;
    bool is_hidden, is_drawn;
    char *guarded_path;
};

static void erase(struct monitor *monitor) {
    if (TAKE(monitor->is_drawn, false))
        file_write_all(STDERR_FILENO, ERASE_LINE, strlen(ERASE_LINE));
}

static void draw(struct monitor *monitor) {
    int64_t elapsed_ns = monotonic_ns() - monitor->started_ns;
    size_t columns = screen_open(STDERR_FILENO).columns;
    /* A job in the background must not scribble over the prompt. */
    pid_t foreground = tcgetpgrp(STDERR_FILENO);
    if (monitor->is_hidden || elapsed_ns < QUIET_NS || !columns ||
        (foreground > 0 && foreground != getpgrp()))
        return;

    double share = monitor->total ? MIN((double)monitor->done / (double)monitor->total, 1.0) : 0;
    int64_t filled = (int64_t)(share * BAR_COLUMNS);
    int64_t runner = monitor->total ? -1 : elapsed_ns / (REDRAW_MSEC * NS_PER_MSEC) % BAR_COLUMNS;
    AUTO(buffer_free) struct buffer line = {};
    buffer_put_text(&line, "\r[");
    for (int64_t i = 0; i < BAR_COLUMNS; i++)
        buffer_put_u8(&line, i < filled || i == runner ? '#' : '.');
    buffer_put_text(&line, "] ");
    if (monitor->total)
        buffer_printf(&line, "%3d%%  ", (int)(share * 100));
    buffer_put_text(&line, human_duration(elapsed_ns).text);
    line.len = MIN(line.len, columns);
    buffer_put_text(&line, "\033[K");
    file_write_all(STDERR_FILENO, line.data, line.len);
    monitor->is_drawn = true;
}

static void *attend(void *argument) {
    struct monitor *monitor = argument;
    struct pollfd fds[] = {{monitor->signal_fd, POLLIN}, {monitor->stop_fd, POLLIN}};
    while (poll(fds, ARRAY_LEN(fds), REDRAW_MSEC) <= 0 || !fds[1].revents) {
        pthread_mutex_lock(&monitor->lock);
        if (fds[0].revents) {
            if (monitor->guarded_path)
                unlink(monitor->guarded_path);
            erase(monitor);
            /* The signal is still pending, so it strikes here, and the shell sees the cause. */
            pthread_sigmask(SIG_UNBLOCK, &monitor->signals, NULL);
        }
        draw(monitor);
        pthread_mutex_unlock(&monitor->lock);
    }
    return NULL;
}

static void release(struct monitor *monitor) {
    closep(&monitor->signal_fd);
    closep(&monitor->stop_fd);
    pthread_sigmask(SIG_SETMASK, &monitor->saved_mask, NULL);
    free(monitor->guarded_path);
    free(monitor);
}

int monitor_start(struct monitor **ret, struct error *err) {
    static const int fatal[] = {SIGINT, SIGTERM, SIGHUP};
    struct monitor *monitor = xnew(struct monitor, 1);
    *monitor = (struct monitor){.lock = PTHREAD_MUTEX_INITIALIZER, .started_ns = monotonic_ns()};
    sigemptyset(&monitor->signals);
    for (size_t i = 0; i < ARRAY_LEN(fatal); i++) {
        /* One that is ignored, as under nohup, would be queued once it was blocked. */
        struct sigaction action;
        if (sigaction(fatal[i], NULL, &action) == 0 && action.sa_handler == SIG_DFL)
            sigaddset(&monitor->signals, fatal[i]);
    }
    pthread_sigmask(SIG_BLOCK, &monitor->signals, &monitor->saved_mask);
    monitor->signal_fd = signalfd(-1, &monitor->signals, SFD_CLOEXEC);
    monitor->stop_fd = eventfd(0, EFD_CLOEXEC);
    int r = monitor->signal_fd < 0 || monitor->stop_fd < 0
                ? -errno
                : thread_start(&monitor->thread, "monitor", attend, monitor);
    if (r < 0) {
        release(monitor);
        return error_errno(err, r, "cannot start the thread that shows progress");
    }
    *ret = monitor;
    return 0;
}

void monitor_stop(struct monitor *monitor) {
    eventfd_write(monitor->stop_fd, 1);
    pthread_join(monitor->thread, NULL);
    erase(monitor);
    release(monitor);
}

void monitor_progress(struct monitor *monitor, uint64_t done, uint64_t total) {
    pthread_mutex_lock(&monitor->lock);
    monitor->done = done;
    monitor->total = total;
    pthread_mutex_unlock(&monitor->lock);
}

void monitor_hide(struct monitor *monitor) {
    pthread_mutex_lock(&monitor->lock);
    monitor->is_hidden = true;
    erase(monitor);
    pthread_mutex_unlock(&monitor->lock);
}

void monitor_guard(struct monitor *monitor, const char *path) {
    pthread_mutex_lock(&monitor->lock);
    free(monitor->guarded_path);
    monitor->guarded_path = xstrdup(path);
    pthread_mutex_unlock(&monitor->lock);
}
