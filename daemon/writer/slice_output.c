#include "writer/slice_output.h"

#include <pthread.h>
#include <stdio.h>

#include "base/file.h"

struct waiting_part {
    STAILQ_ENTRY(waiting_part) link;
    struct slice_part part;
    size_t size_bytes;
};

struct slice_output {
    struct write_task task;
    struct disk own_disk, *disk;
    struct writer *writer;
    char *session;
    size_t max_bytes;
    void (*stored)(void *context, const struct slice_part *part, uint64_t size_bytes);
    void *context;
    uint64_t last_sequence; /* the recording's */

    /* The writer's. */
    uint64_t open_sequence, open_bytes;

    pthread_mutex_t lock; /* of the rest; never held during a write */
    STAILQ_HEAD(, waiting_part) parts;
    struct slice_output_status status;
};

void slice_part_free(struct slice_part *part) {
    vec_foreach(file, &part->files) {
        if (file->file)
            shared_file_unref(file->file);
        free(file->key);
        buffer_free(&file->bytes);
    }
    vec_free(&part->files);
    vec_foreach(addition, &part->code)
        code_addition_free(addition);
    vec_free(&part->code);
    buffer_free(&part->bytes);
    buffer_free(&part->header);
}

/* Makes whatever is missing of the way there. */
static int open_directory(const struct slice_output *output, const char *name) {
    AUTO_CLOSE int session_fd =
        file_make_dir(writer_state_dir(output->writer)->sessions_fd, output->session);
    return session_fd < 0 ? session_fd : file_make_dir(session_fd, name);
}

static int write_bytes(const struct slice_output *output, const char *path, enum disk_write how,
                       uint64_t offset, const struct buffer *bytes) {
    AUTO_CLOSE int slices_fd = how == DISK_CREATE ? open_directory(output, SLICES_DIR) : -1;
    if (how == DISK_CREATE && slices_fd < 0)
        return slices_fd;
    AUTO_FREE char *whole = xasprintf("%s/%s", output->session, path);
    AUTO_CLOSE int fd = openat(writer_state_dir(output->writer)->sessions_fd, whole,
                               O_WRONLY | O_CLOEXEC | (how == DISK_CREATE ? O_CREAT : 0), 0600);
    if (fd < 0 || lseek(fd, (off_t)offset, SEEK_SET) < 0)
        return -errno;
    int r = file_write_all(fd, bytes->data, bytes->len);
    return r >= 0 && how == DISK_CLOSE && fsync(fd) < 0 ? -errno : r;
}

static int write_file(struct disk *disk, const char *path, enum disk_write how, uint64_t offset,
                      const struct buffer *bytes) {
    const struct slice_output *output = container_of(disk, struct slice_output, own_disk);
    struct state_dir *state = writer_state_dir(output->writer);
    size_t added_bytes = how == DISK_CLOSE ? 0 : bytes->len;
    int r = state_dir_take(state, added_bytes);
    if (r >= 0 && (r = write_bytes(output, path, how, offset, bytes)) < 0)
        state_dir_give(state, added_bytes);
    return r;
}

static int store_files(const struct slice_output *output, const struct slice_part *part) {
    AUTO_CLOSE int images_fd = part->files.len ? open_directory(output, IMAGES_DIR) : -1;
    int r = part->files.len ? images_fd : 0;
    for (size_t i = 0; r >= 0 && i < part->files.len; i++) {
        const struct named_file *file = &part->files.items[i];
        if (!file->file)
            r = file_replace(images_fd, table_name_of_key(file->key), file->bytes.data,
                             file->bytes.len);
        else if (file->only_if_linked)
            shared_file_extend_lease(file->file, part->name.start_usec);
        else
            r = shared_file_link(file->file, images_fd, part->name.start_usec);
    }
    return MIN(r, 0);
}

static void store_code(const struct slice_output *output, const struct slice_part *part) {
    AUTO_CLOSE int images_fd = part->code.len ? open_directory(output, IMAGES_DIR) : -1;
    for (size_t i = 0; images_fd >= 0 && i < part->code.len; i++)
        code_output_store(writer_state_dir(output->writer), images_fd, &part->code.items[i],
                          part->name.start_usec);
}

static bool ends_slice(int r) {
    return r == -ENOENT || r == -EFBIG || r == -EIO;
}

static int store(struct slice_output *output, const struct slice_part *part) {
    if (TAKE(output->open_sequence, part->name.sequence) != part->name.sequence)
        output->open_bytes = 0;
    char path[SLICE_PATH_BYTES];
    slice_file_path(part->name, path);
    /* A query that misses one of these says so, and the samples are worth having without it. */
    int r = store_files(output, part);
    if (r >= 0 || ends_slice(r))
        r = output->disk->write(output->disk, path, output->open_bytes ? DISK_EXTEND : DISK_CREATE,
                                output->open_bytes, &part->bytes);
    if (r >= 0 && part->header.len)
        r = output->disk->write(output->disk, path, DISK_CLOSE, 0, &part->header);
    if (r < 0)
        return r;
    store_code(output, part);
    output->open_bytes += part->bytes.len;
    if (output->stored)
        output->stored(output->context, part, output->open_bytes);
    return 0;
}

static void drop_first(struct slice_output *output) {
    struct waiting_part *first = STAILQ_FIRST(&output->parts);
    STAILQ_REMOVE_HEAD(&output->parts, link);
    output->status.waiting_bytes -= first->size_bytes;
    writer_buffer(output->writer, -(ptrdiff_t)first->size_bytes);
    slice_part_free(&first->part);
    free(first);
}

/* Stores only what has come so far, so that the other tasks get their turn on a slow disk. */
static int run(struct write_task *task) {
    struct slice_output *output = container_of(task, struct slice_output, task);
    struct slice_output_status *status = &output->status;
    int r = 0;
    pthread_mutex_lock(&output->lock);
    for (size_t left_bytes = status->waiting_bytes; r >= 0 && left_bytes;) {
        const struct waiting_part *first = STAILQ_FIRST(&output->parts);
        const struct slice_part *part = &first->part;
        if (part->name.sequence != status->ended_sequence) {
            pthread_mutex_unlock(&output->lock);
            r = store(output, part);
            pthread_mutex_lock(&output->lock);
            status->error = -r;
        }
        if (ends_slice(r)) {
            status->ended_sequence = part->name.sequence;
            status->ended_error = -TAKE(r, 0);
        }
        if (r < 0)
            break;
        if (part->name.sequence == status->ended_sequence)
            status->lost_samples += part->samples;
        else
            status->covered_usec = part->covered_usec;
        left_bytes -= first->size_bytes;
        drop_first(output);
    }
    pthread_mutex_unlock(&output->lock);
    return r;
}

static void release(struct write_task *task) {
    struct slice_output *output = container_of(task, struct slice_output, task);
    while (!STAILQ_EMPTY(&output->parts))
        drop_first(output);
    free(output->session);
    free(output);
}

struct slice_output *slice_output_new(const struct slice_output_options *options) {
    struct slice_output *output = xnew(struct slice_output, 1);
    output->task.run = run;
    output->task.release = release;
    output->own_disk.write = write_file;
    output->disk = options->disk ?: &output->own_disk;
    output->writer = options->writer;
    output->session = xstrdup(options->session);
    output->max_bytes = options->max_bytes;
    output->stored = options->stored;
    output->context = options->context;
    output->last_sequence = options->last_sequence;
    pthread_mutex_init(&output->lock, NULL);
    STAILQ_INIT(&output->parts);
    return output;
}

void slice_output_free(struct slice_output *output, bool cancel) {
    if (output)
        writer_detach(output->writer, &output->task, cancel);
}

struct slice_output_status slice_output_status(struct slice_output *output) {
    pthread_mutex_lock(&output->lock);
    struct slice_output_status status = output->status;
    pthread_mutex_unlock(&output->lock);
    /* Half is reserved for those that may use it all, which are the administrators'. One that has
     * nothing waiting is not held up by the others. */
    size_t shared_bytes = WRITER_BUFFER_BYTES / (output->max_bytes < WRITER_BUFFER_BYTES ? 2 : 1);
    status.is_full = status.waiting_bytes >= output->max_bytes ||
                     (status.waiting_bytes && writer_buffer(output->writer, 0) >= shared_bytes);
    return status;
}

uint64_t slice_output_next_sequence(struct slice_output *output) {
    return ++output->last_sequence;
}

void slice_output_append(struct slice_output *output, struct slice_part *part) {
    struct waiting_part *waiting = xnew(struct waiting_part, 1);
    waiting->part = TAKE(*part, (struct slice_part){});
    waiting->size_bytes = sizeof(*waiting) + waiting->part.bytes.cap + waiting->part.header.cap;
    vec_foreach(file, &waiting->part.files)
        waiting->size_bytes += sizeof(*file) + file->bytes.cap;
    vec_foreach(addition, &waiting->part.code)
        vec_foreach(piece, &addition->pieces.all)
            waiting->size_bytes += piece->size_bytes;
    writer_buffer(output->writer, (ptrdiff_t)waiting->size_bytes);

    pthread_mutex_lock(&output->lock);
    STAILQ_INSERT_TAIL(&output->parts, waiting, link);
    output->status.waiting_bytes += waiting->size_bytes;
    pthread_mutex_unlock(&output->lock);
    writer_schedule(output->writer, &output->task);
}
