#include "runtime/runtime_open.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/stat.h>

#include "images/locate.h"

#define TIMEOUT_NS (5 * NS_PER_SEC)

struct runtime_opener {
    atomic_size_t refs; /* the owner's, and one for each opening */
    struct io_pool *pool;
    struct locator locator;
    pthread_mutex_t lock;
    void (*settled)(void *context); /* NULL once the owner has let go */
    void *context;
};

struct runtime_opening {
    struct io_job job;
    atomic_uint refs; /* the caller's and the job's */
    struct runtime_opener *opener;
    struct mapped_file file;
    struct opened_runtime opened; /* the job's until the result is set */
    atomic_int result;
};

struct runtime_opener *runtime_opener_new(struct io_pool *pool, void (*settled)(void *context),
                                          void *context) {
    struct runtime_opener *opener = xnew(struct runtime_opener, 1);
    *opener = (struct runtime_opener){1, pool, .settled = settled, .context = context};
    return opener;
}

static void opener_unref(struct runtime_opener *opener) {
    if (--opener->refs > 0)
        return;
    locator_free(&opener->locator);
    free(opener);
}

void runtime_opener_free(struct runtime_opener *opener) {
    pthread_mutex_lock(&opener->lock);
    opener->settled = NULL;
    pthread_mutex_unlock(&opener->lock);
    opener_unref(opener);
}

/* The descriptor stays with the program that the process runs now. Its owner is looked at
 * afterwards, as an exec can only have made that one unreadable. */
static void open_memory(const struct mapped_file *file, struct opened_runtime *ret) {
    const int32_t tids[] = {file->pid, file->tid}; /* the main thread may have left */
    for (size_t i = 0; ret->memory_fd < 0 && i < ARRAY_LEN(tids); i++) {
        AUTO_FREE char *path = xasprintf("/proc/%d/task/%d/mem", file->pid, tids[i]);
        AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
        struct stat status;
        char byte;
        if (fd >= 0 && stat(path, &status) == 0 && pread(fd, &byte, 1, (off_t)file->start) == 1) {
            ret->memory_fd = TAKE_FD(fd);
            ret->owner = status.st_uid;
        }
    }
    ret->user = process_user(file->pid);
}

/* Only the first result counts, whether it is the job's own or that of its deadline. */
static void settle(struct runtime_opening *opening, int result) {
    struct runtime_opener *opener = opening->opener;
    atomic_compare_exchange_strong(&opening->result, &(int){-EINPROGRESS}, result);
    pthread_mutex_lock(&opener->lock);
    if (opener->settled)
        opener->settled(opener->context);
    pthread_mutex_unlock(&opener->lock);
}

static void run(struct io_job *job) {
    struct runtime_opening *opening = container_of(job, struct runtime_opening, job);
    open_memory(&opening->file, &opening->opened);
    int fd = locate_open(&opening->opener->locator, &opening->file);
    opening->opened.file_fd = MAX(fd, -1);
    settle(opening, MIN(fd, 0));
}

static void expire(struct io_job *job) {
    settle(container_of(job, struct runtime_opening, job), -ETIMEDOUT);
}

void runtime_opening_free(struct runtime_opening *opening) {
    if (!opening || --opening->refs > 0)
        return;
    closep(&opening->opened.file_fd);
    closep(&opening->opened.memory_fd);
    opener_unref(opening->opener);
    free((char *)opening->file.path);
    free(opening);
}

static void release(struct io_job *job) {
    runtime_opening_free(container_of(job, struct runtime_opening, job));
}

struct runtime_opening *runtime_opening_start(struct runtime_opener *opener,
                                              const struct mapped_file *file) {
    struct runtime_opening *opening = xnew(struct runtime_opening, 1);
    *opening = (struct runtime_opening){
        {run, expire, release, process_resource(file->pid, PART_MEMORY), .timeout_ns = TIMEOUT_NS},
        2,
        opener,
        *file,
        {-1, -1},
        -EINPROGRESS,
    };
    opening->file.path = xstrdup(file->path);
    opener->refs++;
    io_pool_submit(opener->pool, &opening->job);
    return opening;
}

int runtime_opening_take(struct runtime_opening *opening, struct opened_runtime *ret) {
    int r = opening->result;
    if (r >= 0)
        *ret = TAKE(opening->opened, ((struct opened_runtime){-1, -1}));
    return r;
}
