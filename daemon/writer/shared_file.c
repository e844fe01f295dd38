/* One task of the writer's serves all files. It also frees those that have been on disk, since
 * giving up the last use of a deleted file waits for its blocks to be freed. */
#include "writer/shared_file.h"

#include <pthread.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/path.h"
#include "base/table.h"
#include "store/lease.h"

/* The most that one log may have waiting, which leaves room for the others. */
#define WAITING_LOG_BYTES (2 * MIB)

struct charge {
    char name[SHARED_FILE_NAME_BYTES];
    uint32_t uid;
    uint64_t size_bytes;
};

struct shared_file {
    struct shared_files *files;
    struct image *image; /* NULL for a log */
    _Atomic uint64_t size_bytes;

    /* The writer's; of a log. */
    int fd;
    uint64_t stored_bytes;

    /* Under the lock. The name, which is in `charge`, never changes. */
    size_t refs;
    struct charge charge;
    struct buffer appended;
    size_t waiting_bytes;
    bool is_charged, is_listed, is_on_disk;
    TAILQ_ENTRY(shared_file) link;
};

struct shared_files {
    struct write_task task;
    atomic_size_t refs;
    struct state_dir *state;       /* for the writer's thread */
    VEC(struct charge) ended_logs; /* the writer's: those that may still be on disk */

    pthread_mutex_t lock; /* of the rest; never held during I/O */
    pthread_cond_t stored;
    struct writer *writer;            /* NULL once closed */
    TAILQ_HEAD(, shared_file) listed; /* to be stored, or freed */
    struct shared_file *current;      /* in the writer's hands */
    size_t table_bytes, log_bytes;    /* that wait */
    bool is_released;                 /* by the writer */
    TABLE(struct {
        uint32_t key;
        uint64_t size_bytes;
        uint64_t limit_bytes;
    }) users;
};

struct shared_files *shared_files_ref(struct shared_files *files) {
    files->refs++;
    return files;
}

void shared_files_unref(struct shared_files *files) {
    if (--files->refs > 0)
        return;
    vec_free(&files->ended_logs);
    table_free(&files->users);
    free(files);
}

/* This and the next four are called with the lock. */
static void set_waiting(struct shared_file *file, size_t size_bytes) {
    size_t *sum = file->image ? &file->files->table_bytes : &file->files->log_bytes;
    *sum += size_bytes - TAKE(file->waiting_bytes, size_bytes);
}

static void set_listed(struct shared_file *file, bool is_listed) {
    if (file->is_listed && !is_listed)
        TAILQ_REMOVE(&file->files->listed, file, link);
    if (!file->is_listed && is_listed)
        TAILQ_INSERT_TAIL(&file->files->listed, file, link);
    file->is_listed = is_listed;
}

/* A task that is failing gets its next try within a second anyway. */
static void schedule(struct shared_file *file) {
    struct shared_files *files = file->files;
    set_listed(file, true);
    if (files->writer && files->task.result >= 0)
        writer_schedule(files->writer, &files->task);
}

static void discharge(struct shared_files *files, const struct charge *charge) {
    __auto_type user = table_find(&files->users, &charge->uid);
    if (user && (user->size_bytes -= charge->size_bytes) == 0)
        table_remove(&files->users, user);
}

/* Unlocks. */
static void destroy(struct shared_file *file) {
    struct shared_files *files = file->files;
    set_listed(file, false);
    set_waiting(file, 0);
    if (file->charge.size_bytes && file->is_on_disk && !files->is_released)
        vec_push(&files->ended_logs, file->charge);
    else if (file->is_charged)
        discharge(files, &file->charge);
    pthread_mutex_unlock(&files->lock);
    image_unrefp(&file->image);
    closep(&file->fd);
    buffer_free(&file->appended);
    free(file);
    shared_files_unref(files);
}

struct shared_file *shared_file_ref(struct shared_file *file) {
    pthread_mutex_lock(&file->files->lock);
    file->refs++;
    pthread_mutex_unlock(&file->files->lock);
    return file;
}

void shared_file_unref(struct shared_file *file) {
    struct shared_files *files = file->files;
    pthread_mutex_lock(&files->lock);
    if (--file->refs == 0) {
        if (files->is_released || (!file->is_on_disk && file != files->current))
            return destroy(file);
        schedule(file);
    }
    pthread_mutex_unlock(&files->lock);
}

/* MAP_FAILED, with errno, unless the file has the table's size. */
static void *map_stored(const struct shared_file *table) {
    AUTO_CLOSE int fd = openat(table->files->state->images_fd, table->charge.name,
                               O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return MAP_FAILED;
    errno = EIO;
    return (uint64_t)status.st_size == table->size_bytes
               ? mmap(NULL, table->size_bytes, PROT_READ, MAP_PRIVATE, fd, 0)
               : MAP_FAILED;
}

/* The stored pages then take the place of those in memory, under the feet of the image's users.
 * Another container of the same image may have had them stored already. */
static int store_table(struct shared_file *table) {
    void *bytes = image_table_mapping(table->image, NULL), *stored = map_stored(table);
    size_t size_bytes = table->size_bytes;
    int r;
    if (stored == MAP_FAILED || memcmp(stored, bytes, size_bytes) != 0) {
        if (stored != MAP_FAILED)
            munmap(stored, size_bytes);
        r = file_replace(table->files->state->images_fd, table->charge.name, bytes, size_bytes);
        if (r < 0)
            return r;
        stored = map_stored(table);
    }
    if (stored == MAP_FAILED)
        return -errno;
    if (mremap(stored, size_bytes, size_bytes, MREMAP_MAYMOVE | MREMAP_FIXED, bytes) != MAP_FAILED)
        return 0;
    r = -errno;
    munmap(stored, size_bytes);
    return r;
}

/* With all that was stored before, since a file that has lost every link cannot get another. */
static int create_log(struct shared_file *log) {
    AUTO_CLOSE int fd =
        openat(log->files->state->images_fd, log->charge.name, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0)
        return -errno;
    for (off_t at = 0; (uint64_t)at < log->stored_bytes;) {
        ssize_t copied = sendfile(fd, log->fd, &at, log->stored_bytes - (uint64_t)at);
        if (copied <= 0)
            return copied < 0 ? -errno : -EIO;
    }
    lease_hold(fd);
    fd = TAKE(log->fd, fd);
    return 0;
}

/* What a failed write left behind is no whole record, and the next write covers it. */
static int store_log(struct shared_file *log, const struct buffer *bytes) {
    int r = log->fd < 0 ? create_log(log) : 0;
    if (r >= 0)
        r = lseek(log->fd, (off_t)log->stored_bytes, SEEK_SET) < 0
                ? -errno
                : file_write_all(log->fd, bytes->data, bytes->len);
    log->stored_bytes += r >= 0 ? bytes->len : 0;
    return r;
}

/* Called with the lock, which it gives up meanwhile. */
static int store(struct shared_file *file) {
    struct shared_files *files = file->files;
    if (!file->waiting_bytes)
        return 0;
    AUTO(buffer_free) struct buffer bytes = TAKE(file->appended, (struct buffer){});
    files->current = file;
    pthread_mutex_unlock(&files->lock);
    size_t added_bytes = file->image ? file->size_bytes : bytes.len;
    int r = files->state ? state_dir_take(files->state, added_bytes) : 0;
    if (files->state && r >= 0 &&
        (r = file->image ? store_table(file) : store_log(file, &bytes)) < 0)
        state_dir_give(files->state, added_bytes);
    pthread_mutex_lock(&files->lock);
    files->current = NULL;
    file->is_on_disk |= r >= 0 || file->fd >= 0;
    if (r >= 0) {
        set_waiting(file, file->appended.len);
    } else {
        buffer_put(&bytes, file->appended.data, file->appended.len);
        bytes = TAKE(file->appended, bytes);
    }
    pthread_cond_broadcast(&files->stored);
    return r;
}

/* Stores one table at most, which takes a sync, so that other tasks get their turn. */
static int run(struct write_task *task) {
    struct shared_files *files = container_of(task, struct shared_files, task);
    int failure = 0;
    size_t count = 0, tables = 0;
    struct shared_file *file;
    pthread_mutex_lock(&files->lock);
    TAILQ_FOREACH(file, &files->listed, link)
        count++;
    while (count-- && (file = TAILQ_FIRST(&files->listed))) {
        set_listed(file, false);
        bool is_wanted = file->refs || !file->image;
        bool is_put_off = is_wanted && file->image && file->waiting_bytes && tables++;
        int r = is_wanted && !is_put_off ? store(file) : 0;
        failure = MIN(failure, r);
        if (is_wanted && file->waiting_bytes) {
            set_listed(file, true);
        } else if (file->refs == 0) {
            destroy(file);
            pthread_mutex_lock(&files->lock);
        }
    }
    if (!failure && files->writer && !TAILQ_EMPTY(&files->listed))
        writer_schedule(files->writer, task);
    task->result = failure; /* under the lock, for schedule() */
    pthread_mutex_unlock(&files->lock);
    return failure;
}

static void release(struct write_task *task) {
    struct shared_files *files = container_of(task, struct shared_files, task);
    pthread_mutex_lock(&files->lock);
    files->is_released = true;
    for (struct shared_file *file; (file = TAILQ_FIRST(&files->listed));) {
        set_listed(file, false);
        if (file->refs == 0) {
            destroy(file);
            pthread_mutex_lock(&files->lock);
        }
    }
    pthread_mutex_unlock(&files->lock);
    shared_files_unref(files);
}

struct shared_files *shared_files_new(struct writer *writer) {
    struct shared_files *files = xnew(struct shared_files, 1);
    *files = (struct shared_files){.task = {run, release},
                                   .refs = 1,
                                   .state = writer_state_dir(writer),
                                   .lock = PTHREAD_MUTEX_INITIALIZER,
                                   .stored = PTHREAD_COND_INITIALIZER,
                                   .writer = writer};
    TAILQ_INIT(&files->listed);
    return files;
}

void shared_files_close(struct shared_files *files) {
    pthread_mutex_lock(&files->lock);
    struct writer *writer = TAKE_PTR(files->writer);
    pthread_mutex_unlock(&files->lock);
    writer_detach(writer, &files->task, false);
}

static bool await_room(struct shared_files *files, const struct shared_file *log) {
    int64_t stall_ns = log ? WRITER_CONTROL_STALL_NS : WRITER_QUERY_STALL_NS;
    bool is_full;
    pthread_mutex_lock(&files->lock);
    while ((is_full = log ? log->waiting_bytes >= WAITING_LOG_BYTES ||
                                files->log_bytes >= WAITING_LOGS_BYTES
                          : files->table_bytes >= WAITING_TABLES_BYTES) &&
           files->writer && files->task.result >= 0 && writer_stall_ns(files->writer) < stall_ns) {
        struct timespec until = timespec_from_ns(monotonic_ns() + stall_ns / 4);
        pthread_cond_clockwait(&files->stored, &files->lock, CLOCK_MONOTONIC, &until);
    }
    pthread_mutex_unlock(&files->lock);
    return !is_full;
}

bool shared_files_await_table_room(struct shared_files *files) {
    return await_room(files, NULL);
}

bool shared_file_await_log_room(struct shared_file *log) {
    return await_room(log->files, log);
}

static struct shared_file *file_new(struct shared_files *files, const char *name,
                                    struct image *image) {
    struct shared_file *file = xnew(struct shared_file, 1);
    size_t size_bytes = 0;
    if (image)
        image_table_mapping(image, &size_bytes);
    *file = (struct shared_file){shared_files_ref(files), image, size_bytes, .fd = -1, .refs = 1};
    snprintf(file->charge.name, sizeof(file->charge.name), "%s", name);
    return file;
}

struct shared_file *shared_file_new_table(struct shared_files *files, const char *name,
                                          struct image *image) {
    struct shared_file *table = file_new(files, name, image);
    pthread_mutex_lock(&files->lock);
    set_waiting(table, table->size_bytes);
    schedule(table);
    pthread_mutex_unlock(&files->lock);
    return table;
}

struct shared_file *shared_file_open_table(struct shared_files *files, const char *name) {
    pthread_mutex_lock(&files->lock);
    int dir_fd = files->writer && files->state ? files->state->images_fd : -1;
    pthread_mutex_unlock(&files->lock);
    AUTO_CLOSE int fd = dir_fd < 0 ? -1 : openat(dir_fd, name, O_RDONLY | O_CLOEXEC);
    struct image *image;
    if (fd < 0 || image_open_table(fd, &image, NULL) < 0)
        return NULL;
    struct shared_file *table = file_new(files, name, image);
    table->is_on_disk = true;
    return table;
}

struct shared_file *shared_file_new_log(struct shared_files *files, const char *name) {
    return file_new(files, name, NULL);
}

void shared_file_append(struct shared_file *log, const struct buffer *bytes) {
    pthread_mutex_lock(&log->files->lock);
    buffer_put(&log->appended, bytes->data, bytes->len);
    log->size_bytes += bytes->len;
    set_waiting(log, log->waiting_bytes + bytes->len);
    if (log->is_charged) {
        log->charge.size_bytes += bytes->len;
        table_put(&log->files->users, &log->charge.uid, NULL)->size_bytes += bytes->len;
    }
    schedule(log);
    pthread_mutex_unlock(&log->files->lock);
}

uint64_t shared_file_charge(struct shared_file *log, uint32_t uid, uint64_t *limit_bytes) {
    pthread_mutex_lock(&log->files->lock);
    if (TAKE(log->is_charged, true) && log->charge.uid != uid)
        discharge(log->files, &log->charge);
    __auto_type user = table_put(&log->files->users, &uid, NULL);
    if (TAKE(log->charge.uid, uid) != uid)
        user->size_bytes += log->charge.size_bytes;
    *limit_bytes = user->limit_bytes = MAX(user->limit_bytes, *limit_bytes);
    uint64_t size_bytes = user->size_bytes;
    pthread_mutex_unlock(&log->files->lock);
    return size_bytes;
}

const char *shared_file_name(const struct shared_file *file) {
    return file->charge.name;
}

uint64_t shared_file_size(const struct shared_file *file) {
    return file->size_bytes;
}

struct image *shared_file_image(const struct shared_file *table) {
    return table->image;
}

void shared_file_extend_lease(struct shared_file *log, int64_t start_usec) {
    lease_extend(log->fd, start_usec);
}

static int add_link(const struct shared_file *file, int images_fd) {
    const char *name = file->charge.name;
    int r = file->image
                ? linkat(file->files->state->images_fd, name, images_fd, name, 0)
                : linkat(AT_FDCWD, path_of_fd(file->fd).text, images_fd, name, AT_SYMLINK_FOLLOW);
    return r < 0 && errno != EEXIST ? -errno : 0;
}

int shared_file_link(struct shared_file *file, int images_fd, int64_t start_usec) {
    if (lease_renew(images_fd, file->charge.name, start_usec) == 0)
        return 0;
    pthread_mutex_lock(&file->files->lock);
    int r = store(file);
    pthread_mutex_unlock(&file->files->lock);
    if (r >= 0 && (r = add_link(file, images_fd)) == -ENOENT) {
        r = file->image ? store_table(file) : create_log(file);
        r = r < 0 ? r : add_link(file, images_fd);
    }
    return r < 0 ? r : lease_renew(images_fd, file->charge.name, start_usec);
}

/* A log that is in use has a lease held on it. */
static bool is_held(int dir_fd, const char *name) {
    AUTO_CLOSE int fd = openat(dir_fd, name, O_RDONLY | O_CLOEXEC);
    return fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0;
}

uint64_t shared_files_collect(struct shared_files *files,
                              bool (*may_delete)(void *context, const char *name), void *context) {
    int dir_fd = files->state->images_fd;
    uint64_t kept_bytes = 0;
    AUTO(closedirp) DIR *dir = file_open_dir(dir_fd, ".");
    /* Hidden files are what a crash left half written. */
    for (const struct dirent *entry; dir && (entry = readdir(dir));) {
        const char *name = entry->d_name;
        struct stat st;
        if (fstatat(dir_fd, name, &st, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(st.st_mode) &&
            (st.st_nlink > 1 || !may_delete(context, name) || is_held(dir_fd, name) ||
             unlinkat(dir_fd, name, 0) < 0))
            kept_bytes += (uint64_t)st.st_size;
    }
    for (size_t i = files->ended_logs.len; i-- > 0;) {
        struct charge *charge = &files->ended_logs.items[i];
        if (faccessat(dir_fd, charge->name, F_OK, 0) == 0)
            continue;
        pthread_mutex_lock(&files->lock);
        discharge(files, charge);
        pthread_mutex_unlock(&files->lock);
        *charge = files->ended_logs.items[--files->ended_logs.len];
    }
    return kept_bytes;
}
