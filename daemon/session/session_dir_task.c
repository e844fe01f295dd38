/* The write task that brings one session's directory up to date. */
#include <stdio.h>
#include <sys/stat.h>

#include "base/file.h"
#include "images/image_cache.h"
#include "session/deploys.h"
#include "session/session_dir.h"
#include "store/marks.h"

#define CHECKPOINT_FILE "checkpoint.json"
#define DESCRIPTION_MAX_BYTES (16 * MIB)

/* Spaces after a description, so that a longer one can take its place on a full disk. */
#define SPARE_BYTES 512

static int read_json(int fd, const char *name, json_object **ret, struct error *err) {
    AUTO(buffer_free) struct buffer text = {};
    int r = file_read(fd, name, DESCRIPTION_MAX_BYTES, &text);
    if (r < 0)
        return error_errno(err, r, "cannot read its %s", name);
    AUTO_JSON json_object *object = json_tokener_parse(buffer_text(&text));
    if (json_get_int(object, "uid", -1) < 0)
        return error_set(err, ERROR_FAILED, "its %s is damaged", name);
    *ret = TAKE_PTR(object);
    return 0;
}

int session_dir_read(int fd, json_object **ret, struct error *err) {
    AUTO_JSON json_object *durable = NULL;
    int r = read_json(fd, SESSION_FILE, &durable, err);
    if (streq(json_get_text(durable, "state", "recording"), "recording") &&
        read_json(fd, CHECKPOINT_FILE, ret, NULL) >= 0)
        return 0;
    if (r >= 0)
        *ret = TAKE_PTR(durable);
    return r;
}

/* Needs no new block, so it works on a full disk unless that copies on write. */
static int overwrite(int dir_fd, const char *text) {
    AUTO_CLOSE int fd = openat(dir_fd, SESSION_FILE, O_WRONLY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0 || status.st_size > (off_t)DESCRIPTION_MAX_BYTES ||
        (size_t)status.st_size < strlen(text))
        return -ENOSPC;
    AUTO_FREE char *padded = xasprintf("%-*s", (int)status.st_size, text);
    int r = file_write_all(fd, padded, strlen(padded));
    return r >= 0 && fdatasync(fd) < 0 ? -errno : r;
}

static int write_durable(int fd, const char *text) {
    unlinkat(fd, CHECKPOINT_FILE, 0);
    AUTO_FREE char *padded = xasprintf("%s%*s", text, SPARE_BYTES, "");
    int r = file_replace(fd, SESSION_FILE, padded, strlen(padded));
    return (r == -ENOSPC || r == -EDQUOT) && overwrite(fd, text) >= 0 ? 0 : r;
}

static int write_checkpoint(int dir_fd, const char *text) {
    AUTO_CLOSE int fd =
        openat(dir_fd, "." CHECKPOINT_FILE, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    int r = fd < 0 ? -errno : file_write_all(fd, text, strlen(text));
    return r >= 0 && renameat(dir_fd, "." CHECKPOINT_FILE, dir_fd, CHECKPOINT_FILE) < 0 ? -errno
                                                                                        : r;
}

static int store_description(struct session_dir *dir, int fd) {
    pthread_mutex_lock(&dir->dirs->lock);
    enum save_kind kind = TAKE(dir->unsaved, SAVE_NONE);
    AUTO_JSON json_object *object =
        kind != SAVE_NONE && dir->description ? json_tokener_parse(dir->description) : NULL;
    bool expires = dir->policy.history.keep_ns != 0;
    pthread_mutex_unlock(&dir->dirs->lock);
    if (!object)
        return 0;
    struct session_dir_status status = session_dir_status(dir);
    if (expires)
        json_set_int(object, "until_usec", status.until_usec);
    json_set_uint(object, "last_sequence", status.last_sequence);
    json_set_int(object, "lost_since_usec", status.lost_since_usec);
    int r = (kind == SAVE_DURABLE ? write_durable : write_checkpoint)(fd, json_format(object));
    pthread_mutex_lock(&dir->dirs->lock);
    dir->unsaved = MAX(dir->unsaved, r < 0 ? kind : SAVE_NONE);
    pthread_mutex_unlock(&dir->dirs->lock);
    return r;
}

/* Those that have not expired with the slices. */
static int read_marks(const struct session_dir *dir, int fd, struct catalog *marks) {
    struct tree *tree = tree_from_directory(fcntl(fd, F_DUPFD_CLOEXEC, 0));
    int r = marks_read(tree, usage_since_usec(&dir->usage), INT64_MAX, marks, NULL);
    tree->ops->free(tree);
    return r;
}

size_t session_dir_count_marks(const struct session_dir *dir, int fd) {
    AUTO(catalog_free) struct catalog marks = {};
    read_marks(dir, fd, &marks);
    return marks.marks.len;
}

static int store_marks(struct session_dir *dir, int fd) {
    AUTO(catalog_free) struct catalog marks = {};
    pthread_mutex_lock(&dir->dirs->lock);
    size_t count = dir->new_marks.len;
    pthread_mutex_unlock(&dir->dirs->lock);
    int r = count ? read_marks(dir, fd, &marks) : 0;
    if (r < 0 || !count)
        return r;
    pthread_mutex_lock(&dir->dirs->lock);
    for (size_t i = 0; i < count; i++)
        vec_push(&marks.marks, dir->new_marks.items[i]);
    pthread_mutex_unlock(&dir->dirs->lock);

    deploys_trim_marks(&marks);
    AUTO(buffer_free) struct buffer file = {};
    marks_encode(&marks, &file);
    r = file_replace(fd, MARKS_FILE, file.data, file.len);
    if (r < 0)
        return r;
    pthread_mutex_lock(&dir->dirs->lock);
    struct catalog_mark *waiting = dir->new_marks.items;
    for (size_t i = 0; i < count; i++)
        free((char *)waiting[i].name);
    dir->new_marks.len -= count;
    memmove(waiting, waiting + count, dir->new_marks.len * sizeof(*waiting));
    dir->marks = marks.marks.len + dir->new_marks.len;
    pthread_mutex_unlock(&dir->dirs->lock);
    return 0;
}

void session_dir_publish(struct session_dir *dir) {
    const struct usage *usage = &dir->usage;
    struct session_dir_status *status = &dir->status;
    pthread_mutex_lock(&dir->dirs->lock);
    status->slice_bytes = usage->slice_bytes;
    status->image_bytes = usage->image_bytes;
    struct history_policy policy = session_dir_history_policy(dir);
    schedule_describe(&usage->slices, &policy, status->until_usec, status->levels);
    status->since_usec = usage_since_usec(usage);
    if (usage_slices(usage))
        status->last_sequence =
            MAX(status->last_sequence, slice_last_sequence(&vec_last(&usage->slices.all)->name));
    pthread_mutex_unlock(&dir->dirs->lock);
}

/* Also notices what somebody else has deleted. */
static void measure(struct session_dir *dir, int fd) {
    struct usage *usage = &dir->usage;
    bool has_lost = usage_slices(usage) && !usage_first_exists(usage, fd);
    if (has_lost || faccessat(fd, SESSION_FILE, F_OK, 0) < 0) {
        pthread_mutex_lock(&dir->dirs->lock);
        dir->unsaved = SAVE_DURABLE;
        if (has_lost && !dir->status.lost_since_usec)
            dir->status.lost_since_usec = dir->status.since_usec;
        pthread_mutex_unlock(&dir->dirs->lock);
    }
    if (has_lost)
        usage_list(usage, fd);
    else if (monotonic_ns() >= usage->measured_ns + usage_pause_ns(usage))
        usage_measure_images(usage, fd);
    session_dir_publish(dir);
}

/* Only once its slices are stored, since their output knows the old name. */
static int move(struct session_dir *dir) {
    char name[SESSION_NAME_BYTES];
    pthread_mutex_lock(&dir->dirs->lock);
    memcpy(name, dir->new_name, sizeof(name));
    struct slice_output_status output =
        dir->output ? slice_output_status(dir->output) : (struct slice_output_status){};
    pthread_mutex_unlock(&dir->dirs->lock);
    if (!name[0])
        return 0;
    if (output.waiting_bytes)
        return -(output.error ?: EAGAIN);
    int sessions_fd = writer_state_dir(dir->dirs->writer)->sessions_fd;
    if (renameat(sessions_fd, dir->status.name, sessions_fd, name) < 0)
        return -errno;
    pthread_mutex_lock(&dir->dirs->lock);
    memcpy(dir->status.name, name, sizeof(name));
    if (streq(dir->new_name, name))
        dir->new_name[0] = '\0';
    pthread_mutex_unlock(&dir->dirs->lock);
    return 0;
}

/* Returns 1 once it has gone. */
static int delete_some(struct session_dir *dir) {
    struct session_dirs *dirs = dir->dirs;
    const struct state_dir *state = writer_state_dir(dirs->writer);
    AUTO_CLOSE int fd = state_dir_session(state, dir->status.name);
    int64_t until_ns = monotonic_ns() + DELETION_STEP_NS;
    compaction_cancel(dir);
    while (fd >= 0 && usage_slices(&dir->usage) && usage_delete(&dir->usage, fd, 0) >= 0) {
        if (monotonic_ns() >= until_ns) {
            writer_schedule(dirs->writer, &dir->task);
            return 0;
        }
    }
    int r = state_dir_remove_session(state, dir->status.name);
    if (r < 0)
        return r;
    if (!dirs->is_closing)
        dirs->cache_bytes = image_cache_collect(dirs->image_cache);
    pthread_mutex_lock(&dirs->lock);
    vec_remove(&dirs->all, dir);
    pthread_mutex_unlock(&dirs->lock);
    writer_detach(dirs->writer, &dir->task, true);
    return 1;
}

static int update(struct session_dir *dir) {
    AUTO_CLOSE int fd =
        file_make_dir(writer_state_dir(dir->dirs->writer)->sessions_fd, dir->status.name);
    if (fd < 0)
        return fd;
    measure(dir, fd);
    int described = store_description(dir, fd), marked = store_marks(dir, fd), moved = move(dir);
    return described ?: marked ?: moved;
}

int session_dir_run(struct write_task *task) {
    struct session_dir *dir = container_of(task, struct session_dir, task);
    struct session_dirs *dirs = dir->dirs;
    pthread_mutex_lock(&dirs->lock);
    uint64_t changes = dir->changes;
    bool deletes = dir->is_to_be_deleted;
    pthread_mutex_unlock(&dirs->lock);

    int r = deletes ? delete_some(dir) : 0;
    if (r == 0)
        r = update(dir);
    pthread_mutex_lock(&dirs->lock);
    dir->tried_changes = changes;
    dir->status.result = MIN(r, 0);
    pthread_mutex_unlock(&dirs->lock);
    dirs->changed(dirs->context);
    return MIN(r, 0);
}
