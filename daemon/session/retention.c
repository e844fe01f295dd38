#include "session/retention.h"

#include <sys/eventfd.h>

#include "base/pool.h"

#define TRIM_NS (10 * NS_PER_SEC)
#define CHECKPOINT_NS (60 * NS_PER_SEC)

void retention_wake(void *manager) {
    eventfd_write(((struct manager *)manager)->retention_wake_fd, 1);
}

static void trim(struct manager *manager, struct session *session) {
    pthread_mutex_lock(&manager->lock);
    usage_measure(&session->usage, session->dir_fd);
    usage_trim(&session->usage, session->dir_fd,
               realtime_usec() - session->settings.keep_ns / NS_PER_USEC,
               (uint64_t)session->settings.max_size_bytes);
    pthread_mutex_unlock(&manager->lock);
}

/* Deletes the oldest slices of one user's sessions, or with a NULL `user` of all, down to a size.
 */
static void trim_together(struct manager *manager, const struct session *user, uint64_t max_bytes) {
    for (;;) {
        struct session *oldest = NULL;
        uint64_t total_bytes = 0;
        vec_foreach(entry, &manager->sessions) {
            const struct usage *usage = &(*entry)->usage;
            if (user && (*entry)->uid != user->uid)
                continue;
            total_bytes += usage->slice_bytes + usage->image_bytes;
            if (usage->slices.len > 1 &&
                (!oldest || usage->slices.items[0].name.start_usec <
                                oldest->usage.slices.items[0].name.start_usec))
                oldest = *entry;
        }
        if (!oldest || total_bytes <= max_bytes)
            return;
        uint64_t before_bytes = oldest->usage.slice_bytes;
        AUTO_CLOSE int dir_fd = state_dir_session(&manager->state, oldest->settings.name);
        usage_trim(&oldest->usage, dir_fd, INT64_MIN, before_bytes - 1);
        if (oldest->usage.slice_bytes == before_bytes)
            return;
    }
}

static void trim_all(struct manager *manager) {
    pthread_mutex_lock(&manager->lock);
    vec_foreach(session, &manager->sessions) {
        if ((*session)->recording && (*session)->settings.target.restricted)
            trim_together(manager, *session, (uint64_t)manager->limits.user_bytes);
    }
    trim_together(manager, NULL, (uint64_t)manager->limits.total_bytes);
    vec_foreach(session, &manager->sessions) {
        if (!(*session)->usage.trimmed)
            continue;
        AUTO_CLOSE int dir_fd = state_dir_session(&manager->state, (*session)->settings.name);
        usage_collect(&(*session)->usage, dir_fd);
    }
    pthread_mutex_unlock(&manager->lock);
    image_cache_collect(capture_image_cache(manager->capture));
}

/* No trimming frees the tables and JIT logs of code that still runs. */
static bool is_over_quota(struct manager *manager, const struct session *session) {
    pthread_mutex_lock(&manager->lock);
    bool over = session->settings.target.restricted &&
                session->usage.image_bytes > (uint64_t)manager->limits.user_bytes;
    pthread_mutex_unlock(&manager->lock);
    return over;
}

/* Returns when there is next something to do, or INT64_MAX. */
static int64_t maintain(struct manager *manager, int64_t trim_ns) {
    session_mask emptied = capture_emptied(manager->capture);
    int64_t now_ns = monotonic_ns(), next_ns = INT64_MAX;
    vec_foreach(entry, &manager->sessions) {
        struct session *session = *entry;
        if (!session->recording)
            continue;
        if (emptied & SLOT_MASK(session->slot)) {
            manager_end_recording(manager, session, "its last task exited");
        } else if (is_over_quota(manager, session)) {
            manager_end_recording(manager, session, "the names of its code filled user-max-size");
        } else if (session->deadline_ns && now_ns >= session->deadline_ns) {
            manager_end_recording(manager, session, "its time was up");
        } else {
            if (now_ns >= trim_ns)
                trim(manager, session);
            if (now_ns - session->saved_ns >= CHECKPOINT_NS) {
                if (TAKE(session->saved_ns, now_ns))
                    manager_checkpoint(manager, session);
            }
            next_ns = MIN(next_ns, now_ns + TRIM_NS);
            if (session->deadline_ns)
                next_ns = MIN(next_ns, session->deadline_ns);
        }
    }
    if (now_ns >= trim_ns)
        trim_all(manager);
    return next_ns;
}

void *retention_run(void *context) {
    struct manager *manager = context;
    for (int64_t trim_ns = 0; !manager->quitting;) {
        bool trims = monotonic_ns() >= trim_ns;
        pthread_mutex_lock(&manager->lifecycle);
        int64_t next_ns = maintain(manager, trims ? 0 : INT64_MAX);
        pthread_mutex_unlock(&manager->lifecycle);
        if (trims)
            trim_ns = monotonic_ns() + TRIM_NS / 2;
        wait_for_wake(manager->retention_wake_fd, next_ns);
    }
    return NULL;
}
