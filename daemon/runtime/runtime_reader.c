#include "runtime/runtime_reader.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/pool.h"
#include "base/vec.h"
#include "images/child.h"
#include "proc/procfs.h"

/* For any one process or sample, which takes microseconds unless its memory blocks. */
#define STUCK_MS 3000
#define EXCHANGE_NS (20 * NS_PER_SEC)

#define REVIEW_NS NS_PER_SEC

struct batch {
    struct buffer bytes;
    VEC(int) fds;
};

struct runtime_reader {
    struct io_job job;
    struct io_pool *pool;
    struct batch gathered; /* the owner's */
    bool is_sent;

    /* The job's while it runs. */
    struct batch sending;
    struct buffer reply;
    int result;
    pid_t pid;
    int socket_fd, progress_fd;
    int64_t deadline_ns;
    uint64_t progress[2]; /* as last read: a serial, and a count */
    struct reader_usage usage;
    int64_t reviewed_ns;

    pthread_mutex_t lock;           /* of the rest */
    void (*settled)(void *context); /* NULL once the owner has let go */
    void *context;
    atomic_bool is_running; /* the owner, once it is told, reads this without the lock */
};

static void batch_clear(struct batch *batch) {
    vec_foreach(fd, &batch->fds)
        closep(fd);
    vec_free(&batch->fds);
    buffer_free(&batch->bytes);
}

static int spawn(struct runtime_reader *reader) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    reader->socket_fd = ends[0];
    AUTO_CLOSE int own_fd = ends[1];
    reader->progress_fd = memfd_create("perfd-progress", MFD_CLOEXEC);
    if (reader->progress_fd < 0 || ftruncate(reader->progress_fd, sizeof(reader->progress)) < 0)
        return -errno;
    char flag[] = RUNTIME_READER_FLAG;
    return child_spawn((char *[]){flag, NULL}, NULL, (int[]){own_fd, -1, -1, reader->progress_fd},
                       RUNTIME_READER_PROGRESS_FD + 1, &reader->pid);
}

static bool is_runnable(pid_t pid) {
    AUTO(buffer_free) struct buffer text = {};
    struct proc_status status;
    return procfs_status(pid, &text, &status) >= 0 && status.is_running;
}

/* Waits for as long as the process gets on, or only lacks a CPU. */
static int await(struct runtime_reader *reader, short events) {
    for (;;) {
        int r = poll(&(struct pollfd){reader->socket_fd, events}, 1, STUCK_MS);
        uint64_t before = reader->progress[1];
        if (r != 0)
            return r < 0 && errno != EINTR ? -errno : 0;
        file_read_at(reader->progress_fd, reader->progress, sizeof(reader->progress), 0);
        if ((reader->progress[1] == before && !is_runnable(reader->pid)) ||
            monotonic_ns() > reader->deadline_ns)
            return -ETIMEDOUT;
    }
}

/* In one call if it can, since each wakes the process. `fd` may be -1. */
static int send_all(struct runtime_reader *reader, struct iovec first, struct iovec second,
                    int fd) {
    union {
        struct cmsghdr head;
        char room[CMSG_SPACE(sizeof(fd))];
    } control = {{CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS}};
    memcpy(CMSG_DATA(&control.head), &fd, sizeof(fd));
    for (struct iovec left[] = {first, second}; left[0].iov_len || left[1].iov_len;) {
        struct msghdr message = {.msg_iov = left,
                                 .msg_iovlen = 2,
                                 .msg_control = fd < 0 ? NULL : &control,
                                 .msg_controllen = fd < 0 ? 0 : sizeof(control)};
        ssize_t sent = sendmsg(reader->socket_fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
        int r = sent >= 0 ? 0 : errno == EAGAIN ? await(reader, POLLOUT) : -errno;
        if (r < 0)
            return r;
        for (struct iovec *part = left; sent > 0; part++) {
            size_t bytes = MIN((size_t)sent, part->iov_len);
            *part = (struct iovec){(char *)part->iov_base + bytes, part->iov_len - bytes};
            sent -= (ssize_t)bytes;
        }
    }
    return 0;
}

static int receive_all(struct runtime_reader *reader, void *out, size_t size_bytes) {
    for (size_t done = 0; done < size_bytes;) {
        ssize_t got = recv(reader->socket_fd, (char *)out + done, size_bytes - done, MSG_DONTWAIT);
        int r = got > 0 ? 0 : got == 0 ? -EPIPE : errno == EAGAIN ? await(reader, POLLIN) : -errno;
        if (r < 0)
            return r;
        done += (size_t)MAX(got, 0);
    }
    return 0;
}

static int exchange(struct runtime_reader *reader) {
    const struct batch *batch = &reader->sending;
    struct exchange_head head = {(uint32_t)batch->bytes.len, (uint32_t)batch->fds.len};
    reader->deadline_ns = monotonic_ns() + EXCHANGE_NS;
    int r = reader->pid ? 0 : spawn(reader);
    r = r
            ?: send_all(reader, (struct iovec){&head, sizeof(head)},
                        (struct iovec){batch->bytes.data, batch->bytes.len}, -1);
    vec_foreach(fd, &batch->fds)
        r = r ?: send_all(reader, (struct iovec){&(char){0}, 1}, (struct iovec){}, *fd);
    r = r ?: receive_all(reader, &head, sizeof(head));
    if (r < 0 || head.size_bytes > RUNTIME_READER_MAX_BYTES)
        return r ?: -EBADMSG;
    reader->reply.len = 0;
    r = receive_all(reader, buffer_room(&reader->reply, head.size_bytes + 1), head.size_bytes);
    reader->reply.len = head.size_bytes;
    return r;
}

/* It runs just below the daemon's priority, so that names are read in time on an overloaded host.
 * But its user decides how much work it has, so not while it takes over half of a CPU. */
static void review(struct runtime_reader *reader) {
    int64_t now_ns = monotonic_ns();
    clockid_t clock;
    if (now_ns < reader->reviewed_ns + REVIEW_NS || clock_getcpuclockid(reader->pid, &clock) != 0)
        return;
    int64_t before_ns = TAKE(reader->usage.cpu_ns, clock_ns(clock));
    bool is_busy =
        reader->usage.cpu_ns - before_ns > (now_ns - TAKE(reader->reviewed_ns, now_ns)) / 2;
    (void)setpriority(PRIO_PROCESS, (id_t)reader->pid,
                      is_busy ? LOW_PRIORITY_NICE : getpriority(PRIO_PROCESS, 0) + 1);

    AUTO_FREE char *path = xasprintf("/proc/%d/statm", reader->pid);
    AUTO(buffer_free) struct buffer text = {};
    const char *pages =
        file_read(AT_FDCWD, path, KIB, &text) >= 0 ? strchr(buffer_text(&text), ' ') : NULL;
    reader->usage.resident_bytes = pages ? strtoll(pages, NULL, 10) * getpagesize() : 0;
}

struct reader_usage runtime_reader_usage(const struct runtime_reader *reader) {
    return reader->usage;
}

static void run_exchange(struct io_job *job) {
    struct runtime_reader *reader = container_of(job, struct runtime_reader, job);
    reader->result = exchange(reader);
    if (reader->result < 0)
        file_read_at(reader->progress_fd, reader->progress, sizeof(reader->progress), 0);
    else
        review(reader);
    batch_clear(&reader->sending);
}

/* Closing a file and the end of a process can both wait for a file system. */
static void run_end(struct io_job *job) {
    struct runtime_reader *reader = container_of(job, struct runtime_reader, job);
    batch_clear(&reader->gathered);
    if (reader->pid)
        waitpid(reader->pid, NULL, 0);
}

static void release_all(struct io_job *job) {
    struct runtime_reader *reader = container_of(job, struct runtime_reader, job);
    closep(&reader->socket_fd);
    closep(&reader->progress_fd);
    batch_clear(&reader->gathered);
    batch_clear(&reader->sending);
    buffer_free(&reader->reply);
    free(reader);
}

static void end(struct runtime_reader *reader) {
    if (reader->pid)
        kill(reader->pid, SIGKILL);
    reader->job = (struct io_job){run_end, NULL, release_all, reader->job.resource};
    io_pool_submit(reader->pool, &reader->job);
}

static void after_exchange(struct io_job *job) {
    struct runtime_reader *reader = container_of(job, struct runtime_reader, job);
    pthread_mutex_lock(&reader->lock);
    reader->is_running = false;
    bool is_owned = reader->settled;
    if (is_owned)
        reader->settled(reader->context);
    pthread_mutex_unlock(&reader->lock);
    if (!is_owned)
        end(reader);
}

struct runtime_reader *runtime_reader_new(struct io_pool *pool, uint32_t user,
                                          void (*settled)(void *context), void *context) {
    struct runtime_reader *reader = xnew(struct runtime_reader, 1);
    *reader = (struct runtime_reader){
        {run_exchange, NULL, after_exchange, {IO_SERVICE, (uintptr_t)reader, user}},
        pool,
        .socket_fd = -1,
        .progress_fd = -1,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .settled = settled,
        .context = context,
    };
    return reader;
}

void runtime_reader_free(struct runtime_reader *reader) {
    pthread_mutex_lock(&reader->lock);
    reader->settled = NULL;
    bool is_running = reader->is_running;
    pthread_mutex_unlock(&reader->lock);
    if (!is_running)
        end(reader);
}

struct buffer *runtime_reader_requests(struct runtime_reader *reader) {
    return &reader->gathered.bytes;
}

void runtime_reader_add_fd(struct runtime_reader *reader, int fd) {
    vec_push(&reader->gathered.fds, fd);
}

bool runtime_reader_send(struct runtime_reader *reader) {
    if (reader->is_sent || !reader->gathered.bytes.len)
        return false;
    reader->sending = TAKE(reader->gathered, (struct batch){});
    reader->result = -ECANCELED; /* unless the job is run */
    reader->is_sent = true;
    reader->is_running = true;
    io_pool_submit(reader->pool, &reader->job);
    return true;
}

int runtime_reader_take(struct runtime_reader *reader, struct cursor *ret, uint64_t *ret_culprit) {
    if (!reader->is_sent || reader->is_running)
        return 0;
    reader->is_sent = false;
    *ret = cursor_over(reader->reply.data, reader->reply.len);
    *ret_culprit = reader->progress[0];
    return reader->result ?: 1;
}
