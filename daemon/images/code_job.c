#include "images/code_job.h"

#include <sys/sysmacros.h>

#include "base/file.h"
#include "base/path.h"
#include "debuginfo/file_access.h"
#include "elf/vdso.h"
#include "images/internal.h"

/* Gives these jobs a queue of their own for each device, so that they hold up no opening. */
#define OWN_QUEUE (UINT64_C(1) << 63)

struct code_job {
    struct io_job job;
    atomic_uint refs; /* the caller's and the pool's */
    struct image_request *request;
    struct mapped_file file;
    uid_t user;
    atomic_bool is_awaited;
    atomic_int result;
    /* The job's until it has set a result of 0. */
    struct code_pieces pieces;
    struct code_readers readers;
};

static int read_pieces(int fd, struct code_pieces *pieces) {
    uint8_t header[CODE_HEADER_BYTES];
    int r = fd < 0 ? fd : file_read_at(fd, header, sizeof(header), 0);
    for (size_t i = 0; r >= 0 && i < pieces->all.len; i++) {
        struct code_piece *piece = &pieces->all.items[i];
        piece->machine = code_machine_of(header);
        piece->bytes = xmalloc(piece->size_bytes);
        r = file_read_at(fd, piece->bytes, piece->size_bytes, piece->offset);
        if (r == -ENODATA) { /* a symbol can claim any size */
            free(TAKE_PTR(piece->bytes));
            r = 0;
        }
    }
    return r;
}

/* An upgrade that unlinks the file changes its ctime, and locate() has judged that. */
static bool is_same_file(const struct identity *a, const struct identity *b) {
    return a->id.inode == b->id.inode && a->size_bytes == b->size_bytes &&
           a->mtime_ns == b->mtime_ns;
}

static bool is_own_root(int root_fd) {
    struct stat own, theirs;
    return root_fd < 0 || (stat("/", &own) == 0 && fstat(root_fd, &theirs) == 0 &&
                           own.st_dev == theirs.st_dev && own.st_ino == theirs.st_ino);
}

/* A user whose process has mapped the file has got past its directories. */
static int find_readers(struct code_job *job, const struct subject *subject) {
    struct stat status;
    if (fstat(subject->fd, &status) < 0)
        return -errno;
    bool is_users = job->user != FILE_ACCESS_ANYONE &&
                    file_access_may_read(&(struct file_access){job->user}, &status);
    job->readers =
        (struct code_readers){is_users ? job->user : status.st_uid,
                              (status.st_nlink || is_own_root(subject->root_fd)) &&
                                  file_access_may_copy(FILE_ACCESS_ANYONE, subject->path, &status)};
    return job->user == FILE_ACCESS_ANYONE || is_users ? 0 : -EACCES;
}

static int read_file(struct code_job *job) {
    struct image_cache *cache = job->request->cache;
    pthread_mutex_lock(&cache->lock);
    struct neighbours neighbours = open_job_neighbours(cache, job->request);
    pthread_mutex_unlock(&cache->lock);
    struct location location;
    int r = locate(&cache->locator, &job->file, &neighbours, &location, &(struct error){});
    if (r < 0)
        return r;
    AUTO(subject_close) struct subject subject = location.subject;
    if (!is_same_file(&subject.identity, &job->request->entry->subject.identity))
        return -ESTALE;
    if (find_readers(job, &subject) < 0) { /* which is no cause to try again */
        code_pieces_free(&job->pieces);
        return 0;
    }
    AUTO_CLOSE int fd = open(path_of_fd(subject.fd).text, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct identity after;
    r = read_pieces(fd < 0 ? -errno : fd, &job->pieces);
    if (r < 0 || (r = identify_file(fd, &after)) < 0)
        return r;
    return is_same_file(&after, &subject.identity) && after.ctime_ns == subject.identity.ctime_ns
               ? 0
               : -ESTALE;
}

static int read_vdso(struct code_job *job) {
    AUTO_CLOSE int fd = vdso_open_own();
    job->readers = (struct code_readers){.is_public = true};
    return read_pieces(fd, &job->pieces);
}

/* Only the first result counts, whether it is the job's own or that of its deadline. */
static void settle(struct code_job *job, int result) {
    struct image_cache *cache = job->request->cache;
    atomic_compare_exchange_strong(&job->result, &(int){-EINPROGRESS}, result);
    pthread_mutex_lock(&cache->lock);
    if (job->is_awaited && !cache->stopping)
        cache->options.settled(cache->options.context);
    pthread_mutex_unlock(&cache->lock);
}

static void run(struct io_job *io_job) {
    struct code_job *job = container_of(io_job, struct code_job, job);
    settle(job, job->request->source == SOURCE_VDSO ? read_vdso(job) : read_file(job));
}

static void expire(struct io_job *io_job) {
    settle(container_of(io_job, struct code_job, job), -ETIMEDOUT);
}

static void release(struct io_job *io_job) {
    struct code_job *job = container_of(io_job, struct code_job, job);
    struct image_cache *cache = job->request->cache;
    code_job_free(job);
    pthread_mutex_lock(&cache->lock);
    image_cache_release(cache);
}

struct code_job *code_job_start(struct image_request *request, pid_t pid, pid_t tid, uid_t user,
                                struct code_pieces *pieces) {
    struct image_cache *cache = request->cache;
    struct code_job *job = xnew(struct code_job, 1);
    struct io_resource device = {
        IO_DEVICE, makedev(request->file.major, request->file.minor) | OWN_QUEUE,
        request->entry->subject.identity.traits & FS_LOCAL ? 0 : process_user(pid)};
    *job = (struct code_job){
        .job = {run, expire, release, device, .timeout_ns = cache->options.limits.open_ns},
        .refs = 2,
        .request = image_request_ref(request),
        .file = request->file,
        .user = user,
        .result = -EINPROGRESS,
        .pieces = TAKE(*pieces, (struct code_pieces){}),
    };
    job->file.pid = pid;
    job->file.tid = tid;
    pthread_mutex_lock(&cache->lock);
    image_cache_submit(cache, &job->job, false);
    pthread_mutex_unlock(&cache->lock);
    return job;
}

bool code_job_await(struct code_job *job) {
    const struct subject *subject = &job->request->entry->subject;
    job->is_awaited = subject->source == SOURCE_VDSO || subject->identity.traits & FS_LOCAL;
    return job->is_awaited && job->result == -EINPROGRESS;
}

int code_job_take(struct code_job *job, struct code_pieces *ret, struct code_readers *ret_readers) {
    int r = job->result;
    if (r >= 0) {
        *ret = TAKE(job->pieces, (struct code_pieces){});
        *ret_readers = job->readers;
    }
    return r;
}

void code_job_free(struct code_job *job) {
    if (!job || --job->refs > 0)
        return;
    image_request_unref(job->request);
    code_pieces_free(&job->pieces);
    free(job);
}
