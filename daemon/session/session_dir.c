#include "session/session_dir.h"

#include <fcntl.h>
#include <stdio.h>
#include <strings.h>

#include "query/sources/stored.h"
#include "store/marks.h"

/* A machine that has just booted has better things to do than compaction. */
#define START_REST_USEC (30 * USEC_PER_SEC)

static void lock(const struct session_dir *dir) {
    pthread_mutex_lock(&dir->dirs->lock);
}

static void unlock(const struct session_dir *dir) {
    pthread_mutex_unlock(&dir->dirs->lock);
}

/* Scheduled under the lock, since the writer may free it as soon as that is given up. */
static void unlock_changed(struct session_dir *dir) {
    struct session_dirs *dirs = dir->dirs;
    dir->changes++;
    writer_schedule(dirs->writer, &dir->task);
    pthread_mutex_unlock(&dirs->lock);
}

static void release(struct write_task *task) {
    session_dir_free(container_of(task, struct session_dir, task));
}

struct session_dir *session_dir_new(struct session_dirs *dirs, const char *name) {
    struct session_dir *dir = xnew(struct session_dir, 1);
    dir->dirs = dirs;
    dir->task.run = session_dir_run;
    dir->task.release = release;
    snprintf(dir->status.name, sizeof(dir->status.name), "%s", name);
    return dir;
}

void session_dir_free(struct session_dir *dir) {
    slice_output_free(dir->output, true);
    vec_free(&dir->usage.slices.all);
    free(dir->description);
    vec_foreach(mark, &dir->new_marks)
        free((char *)mark->name);
    vec_free(&dir->new_marks);
    free(dir);
}

void session_dirs_free(struct session_dirs *dirs) {
    vec_foreach(dir, &dirs->all)
        session_dir_free(*dir);
    vec_free(&dirs->all);
}

static int64_t stored_end_usec(int fd) {
    AUTO(source_freep) struct source *source = NULL;
    int64_t since_usec, until_usec = 0;
    if (stored_open(tree_from_directory(fcntl(fd, F_DUPFD_CLOEXEC, 0)), &(struct stored_options){},
                    &source, NULL) >= 0)
        source_span(source, &since_usec, &until_usec, NULL);
    return until_usec;
}

struct session_dir *session_dir_load(struct session_dirs *dirs, const char *name, int fd,
                                     json_object *description, struct retention_policy policy) {
    struct session_dir *dir = session_dir_new(dirs, name);
    struct session_dir_status *status = &dir->status;
    dir->policy = policy;
    dir->description = description ? xstrdup(json_format(description)) : NULL;
    status->last_sequence = (uint64_t)MAX(json_get_int(description, "last_sequence", 0), 0);
    status->lost_since_usec = json_get_int(description, "lost_since_usec", 0);
    status->until_usec = json_get_int(description, "until_usec", 0);
    if (policy.history.is_recording || !status->until_usec)
        status->until_usec = MAX(status->until_usec, stored_end_usec(fd));
    usage_list(&dir->usage, fd);
    /* Otherwise a session whose end cannot be read would expire by the time of its start. */
    if (!status->until_usec && usage_slices(&dir->usage))
        status->until_usec = vec_last(&dir->usage.slices.all)->name.start_usec;
    dir->clock.trusted_usec = status->until_usec;
    dir->resting_usec = realtime_usec() + START_REST_USEC;
    session_dir_publish(dir);
    dir->marks = session_dir_count_marks(dir, fd);
    dir->is_listed = true;
    vec_push(&dirs->all, dir);
    return dir;
}

/* On the writer's thread. */
static void on_stored(void *context, const struct slice_part *part, uint64_t size_bytes) {
    struct session_dir *dir = context;
    usage_note_slice(&dir->usage, part->name, size_bytes);
    lock(dir);
    dir->status.until_usec = part->covered_usec;
    unlock(dir);
    session_dir_publish(dir);
    lock(dir);
    bool is_late = dir->is_listed && !dir->policy.history.is_recording;
    if (is_late)
        dir->unsaved = SAVE_DURABLE;
    if (dir->is_listed && (is_late || part->files.len))
        writer_schedule(dir->dirs->writer, &dir->task);
    if (is_late) /* no timer trims a session that has stopped */
        writer_schedule(dir->dirs->writer, &dir->dirs->retention);
    unlock(dir);
}

struct slice_output *session_dir_output(struct session_dir *dir, size_t max_bytes) {
    lock(dir);
    if (!dir->output)
        dir->output = slice_output_new(&(struct slice_output_options){
            .writer = dir->dirs->writer,
            .session = dir->status.name,
            .last_sequence = dir->status.last_sequence,
            .max_bytes = max_bytes,
            .stored = on_stored,
            .context = dir,
        });
    struct slice_output *output = dir->output;
    unlock(dir);
    return output;
}

static struct session_dir_status status_of(const struct session_dir *dir) {
    struct session_dir_status status = dir->status;
    struct slice_output_status output =
        dir->output ? slice_output_status(dir->output) : (struct slice_output_status){};
    if (dir->tried_changes != dir->changes)
        status.result = -EINPROGRESS;
    if (output.waiting_bytes || dir->policy.history.is_recording)
        status.output_result = -output.error;
    if (output.waiting_bytes && !dir->policy.history.is_recording)
        status.until_usec = dir->stopped_usec;
    return status;
}

struct session_dir_status session_dir_status(struct session_dir *dir) {
    lock(dir);
    struct session_dir_status status = status_of(dir);
    unlock(dir);
    return status;
}

bool session_dirs_find(struct session_dirs *dirs, const char *name,
                       struct session_dir_status *ret) {
    const struct session_dir *found = NULL;
    pthread_mutex_lock(&dirs->lock);
    vec_foreach(dir, &dirs->all) {
        if (strcasecmp((*dir)->status.name, name) == 0 || strcasecmp((*dir)->new_name, name) == 0)
            found = *dir;
    }
    if (found && ret)
        *ret = status_of(found);
    pthread_mutex_unlock(&dirs->lock);
    return found != NULL;
}

int session_dirs_result(struct session_dirs *dirs) {
    int r = dirs->retention.result;
    pthread_mutex_lock(&dirs->lock);
    vec_foreach(dir, &dirs->all)
        r = r ?: (*dir)->status.result ?: status_of(*dir).output_result;
    pthread_mutex_unlock(&dirs->lock);
    return r;
}

uint64_t session_dirs_bytes(struct session_dirs *dirs) {
    uint64_t slice_bytes = 0, image_bytes = 0, cache_bytes = dirs->cache_bytes;
    pthread_mutex_lock(&dirs->lock);
    vec_foreach(dir, &dirs->all) {
        slice_bytes += (*dir)->status.slice_bytes;
        image_bytes += (*dir)->status.image_bytes;
    }
    pthread_mutex_unlock(&dirs->lock);
    return slice_bytes + MAX(image_bytes, cache_bytes);
}

void session_dir_save(struct session_dir *dir, json_object *description,
                      struct retention_policy policy, enum save_kind kind) {
    char *text = xstrdup(json_format(description));
    lock(dir);
    if (!TAKE(dir->is_listed, true))
        vec_push(&dir->dirs->all, dir);
    if (dir->policy.history.is_recording && !policy.history.is_recording)
        dir->stopped_usec = realtime_usec();
    dir->policy = policy;
    dir->status.is_over_budget &= policy.history.is_recording;
    free(TAKE(dir->description, text));
    dir->unsaved = MAX(dir->unsaved, kind);
    unlock_changed(dir);
}

int session_dir_mark(struct session_dir *dir, struct catalog_mark mark, struct error *err) {
    lock(dir);
    if (dir->marks >= MARKS_MAX) {
        unlock(dir);
        return error_set(err, ERROR_LIMIT,
                         "the session has %d marks, which is the most; they go when the data "
                         "around them expires",
                         MARKS_MAX);
    }
    dir->marks++;
    vec_push(&dir->new_marks, {mark.time_usec, xstrdup(mark.name)});
    unlock_changed(dir);
    return 0;
}

void session_dir_refresh(struct session_dir *dir) {
    writer_schedule(dir->dirs->writer, &dir->task);
}

void session_dir_rename(struct session_dir *dir, const char *name) {
    lock(dir);
    snprintf(dir->new_name, sizeof(dir->new_name), "%s", name);
    unlock_changed(dir);
}

void session_dir_remove(struct session_dir *dir, bool deletes) {
    lock(dir);
    dir->status.is_removed = true;
    dir->is_to_be_deleted = deletes;
    if (deletes)
        slice_output_free(TAKE_PTR(dir->output), true);
    unlock_changed(dir);
}
