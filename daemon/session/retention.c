/* Deletes slices, one at a time, until every session is within its own limits, every ordinary user
 * within their budget, and all together within the total and the room on the disk. Tables and JIT
 * logs count, and go with the last slice that names them. A session loses detail before it loses
 * time; compaction/schedule.h says which.
 *
 * Over the total, the session of the host gives way while it has over half. Then ordinary users
 * lose their older slices. Their newest ones are safe while they fit in a tenth of the total. The
 * rest is the administrators' reserve, and within it their data is never deleted to make room for
 * others. */
#include "base/log.h"
#include "base/table.h"
#include "images/image_cache.h"
#include "session/session_dir.h"

#define USERS_PART 10

/* The room on the disk that is kept ready for writing and compacting: a part of what is stored. */
#define HEADROOM_PART 5
#define MAX_HEADROOM_BYTES (256 * (int64_t)MIB)

/* How long queries can keep a slice that is due from being deleted. */
#define MAX_HELD_USEC MINUTE_USEC

/* Why a session is to lose its first slice, the most pressing reason first. */
enum excess {
    EXCESS_OWN,
    EXCESS_HOST,
    EXCESS_USERS_OLDER,
    EXCESS_USERS_LAST,
    EXCESS_ADMINS,
    EXCESS_HOST_HALF,
    EXCESS_NONE,
};

struct totals {
    int64_t users_bytes, admins_bytes, most_bytes;
    TABLE(struct {
        uid_t key;
        int64_t size_bytes;
    }) of_user;
};

/* One that is about to be stopped or deleted must not cost the others anything. */
static int64_t counted_bytes(const struct session_dir *dir) {
    return dir->status.is_over_budget || dir->status.is_removed
               ? 0
               : (int64_t)(dir->usage.slice_bytes - dir->usage.superseded_bytes +
                           dir->usage.image_bytes);
}

static enum excess judge(const struct session_dir *dir, const struct totals *totals,
                         int64_t user_bytes) {
    const struct retention_policy *policy = &dir->policy;
    int64_t size_bytes = counted_bytes(dir);
    int64_t total_bytes = dir->dirs->total_bytes, budget_bytes = dir->dirs->user_bytes;
    if (!usage_slices(&dir->usage) || !size_bytes)
        return EXCESS_NONE;
    bool has_older = usage_slices(&dir->usage) > 1;
    if (has_older && policy->history.max_size_bytes && size_bytes > policy->history.max_size_bytes)
        return EXCESS_OWN;

    /* A disk that is short of room costs history, but stops no session. */
    int64_t most_bytes = has_older ? totals->most_bytes : total_bytes;
    bool is_over_total = totals->users_bytes + totals->admins_bytes > most_bytes;
    int64_t users_part_bytes = most_bytes / USERS_PART;
    if (policy->is_host && has_older && is_over_total)
        return size_bytes > most_bytes / 2 ? EXCESS_HOST : EXCESS_HOST_HALF;
    if (!policy->owner.is_ordinary)
        return has_older && is_over_total && totals->admins_bytes > most_bytes - users_part_bytes
                   ? EXCESS_ADMINS
                   : EXCESS_NONE;
    if (size_bytes > budget_bytes)
        return EXCESS_OWN;
    if (has_older)
        return user_bytes > budget_bytes || is_over_total ? EXCESS_USERS_OLDER : EXCESS_NONE;
    return user_bytes > budget_bytes || (is_over_total && totals->users_bytes > users_part_bytes)
               ? EXCESS_USERS_LAST
               : EXCESS_NONE;
}

/* For the same reason, the user who holds the most goes first, and then the oldest data. */
static struct session_dir *choose(struct session_dirs *dirs, int64_t room_bytes) {
    struct totals totals = {};
    vec_foreach(dir, &dirs->all) {
        struct principal owner = (*dir)->policy.owner;
        *(owner.is_ordinary ? &totals.users_bytes : &totals.admins_bytes) += counted_bytes(*dir);
        if (owner.is_ordinary)
            table_put(&totals.of_user, &owner.uid, NULL)->size_bytes += counted_bytes(*dir);
    }
    int64_t stored_bytes = totals.users_bytes + totals.admins_bytes;
    int64_t headroom_bytes = MAX(MIN(stored_bytes / HEADROOM_PART, MAX_HEADROOM_BYTES),
                                 writer_state_dir(dirs->writer)->wanted_bytes);
    /* A compaction that is under way has that room, and is about to give back more. */
    totals.most_bytes =
        MIN(dirs->total_bytes, stored_bytes + room_bytes - (dirs->compactor ? 0 : headroom_bytes));
    dirs->spare_bytes = totals.most_bytes - stored_bytes;
    dirs->yielded_bytes = 0;

    struct session_dir *chosen = NULL;
    enum excess worst = EXCESS_NONE;
    int64_t most_bytes = 0;
    vec_foreach(dir, &dirs->all) {
        struct principal owner = (*dir)->policy.owner;
        int64_t user_bytes =
            owner.is_ordinary ? table_put(&totals.of_user, &owner.uid, NULL)->size_bytes : 0;
        if ((*dir)->policy.is_host)
            dirs->yielded_bytes = MAX(counted_bytes(*dir) - MAX(totals.most_bytes, 0) / 2, 0);
        enum excess excess = judge(*dir, &totals, user_bytes);
        if (excess == EXCESS_NONE ||
            (chosen && (COMPARE(excess, worst)
                            ?: COMPARE(most_bytes, user_bytes)
                            ?: COMPARE((*dir)->status.since_usec, chosen->status.since_usec)) >= 0))
            continue;
        chosen = *dir;
        worst = excess;
        most_bytes = user_bytes;
    }
    table_free(&totals.of_user);
    return chosen;
}

/* With `is_polite`, returns -EAGAIN while a query may have listed the slice. */
static int delete_slice(struct session_dir *dir, size_t position, bool is_polite) {
    struct session_dirs *dirs = dir->dirs;
    struct state_dir *state = writer_state_dir(dirs->writer);
    AUTO_CLOSE int fd = state_dir_session(state, dir->status.name);
    AUTO_CLOSE int lock_fd = is_polite ? tree_lock_slices(fd) : -1;
    if (lock_fd == -EAGAIN)
        return lock_fd;
    int64_t since_usec = usage_since_usec(&dir->usage);
    uint64_t size_bytes = dir->usage.slices.all.items[position].size_bytes;
    int r = fd < 0 ? fd : usage_delete(&dir->usage, fd, position);
    if (r < 0) {
        session_dir_refresh(dir);
        return r;
    }
    state_dir_give(state, size_bytes);
    bool has_lost_time = usage_since_usec(&dir->usage) != since_usec;
    if (has_lost_time)
        usage_collect(&dir->usage, fd);
    session_dir_publish(dir);
    if (!has_lost_time)
        return 0;
    if (!usage_slices(&dir->usage))
        log_session(LOG_NOTICE, dir->status.name,
                    "deleted the last of its data, to stay within user-max-size and max-size");
    size_t marks = session_dir_count_marks(dir, fd);
    pthread_mutex_lock(&dirs->lock);
    dir->marks = marks + dir->new_marks.len;
    if (TAKE(dir->status.lost_since_usec, 0)) {
        dir->unsaved = SAVE_DURABLE;
        session_dir_refresh(dir);
    }
    pthread_mutex_unlock(&dirs->lock);
    return 0;
}

/* Deletes one slice that has been superseded or has expired. Returns 1 if it has. */
static int expire(struct session_dirs *dirs, int64_t *due_usec) {
    int64_t now_usec = realtime_usec();
    for (size_t i = 0;; i++) {
        pthread_mutex_lock(&dirs->lock);
        struct session_dir *dir = i < dirs->all.len ? dirs->all.items[i] : NULL;
        const struct history_policy *policy = dir ? &dir->policy.history : NULL;
        size_t position = SIZE_MAX;
        if (dir && !dir->status.is_removed &&
            schedule_trusts_clock(&dir->clock, policy, now_usec, monotonic_ns(), due_usec))
            position = schedule_expiry(&dir->usage.slices, policy, now_usec, due_usec);
        pthread_mutex_unlock(&dirs->lock);
        if (!dir)
            return 0;
        if (position == SIZE_MAX) {
            dir->held_usec = 0;
            continue;
        }
        dir->held_usec = dir->held_usec ?: now_usec;
        int r = delete_slice(dir, position, llabs(now_usec - dir->held_usec) < MAX_HELD_USEC);
        if (r != -EAGAIN)
            return r < 0 ? r : 1;
        *due_usec = MIN(*due_usec, now_usec + USEC_PER_SEC / 4);
    }
}

/* Deletes one slice for the sake of a size, or has one session stopped. Returns 1 if it has. */
static int shrink(struct session_dirs *dirs) {
    int64_t room_bytes = state_dir_room(writer_state_dir(dirs->writer));
    size_t position = SIZE_MAX;
    pthread_mutex_lock(&dirs->lock);
    struct session_dir *dir = choose(dirs, room_bytes);
    bool stops = dir && dir->policy.history.is_recording && usage_slices(&dir->usage) == 1;
    if (stops) {
        dir->status.is_over_budget = true;
    } else if (dir) {
        struct history_policy policy = session_dir_history_policy(dir);
        position = schedule_coarsening(&dir->usage.slices, &policy);
    }
    pthread_mutex_unlock(&dirs->lock);
    if (stops)
        dirs->changed(dirs->context);
    int r = dir && !stops ? delete_slice(dir, position == SIZE_MAX ? 0 : position, false) : 0;
    return r < 0 ? r : dir != NULL;
}

static void collect_images(struct session_dirs *dirs) {
    if (monotonic_ns() < dirs->collect_ns)
        return;
    dirs->cache_bytes = image_cache_collect(dirs->image_cache);
    dirs->collect_ns = monotonic_ns();
    pthread_mutex_lock(&dirs->lock);
    vec_foreach(dir, &dirs->all)
        dirs->collect_ns += usage_pause_ns(&(*dir)->usage);
    pthread_mutex_unlock(&dirs->lock);
}

int retention_run(struct write_task *task) {
    struct session_dirs *dirs = container_of(task, struct session_dirs, retention);
    int64_t until_ns = monotonic_ns() + DELETION_STEP_NS, due_usec = INT64_MAX;
    if (dirs->is_closing || !dirs->total_bytes)
        return 0;
    bool is_poll = dirs->compactor;
    compaction_collect(dirs);
    for (int r = 1; r > 0;) {
        if (monotonic_ns() >= until_ns) {
            writer_schedule(dirs->writer, task);
            return 0;
        }
        due_usec = INT64_MAX;
        r = dirs->is_closing ? 0 : expire(dirs, &due_usec) ?: shrink(dirs);
        if (r < 0 || dirs->is_closing)
            return r;
    }
    if (!is_poll || !dirs->compactor)
        collect_images(dirs);
    int64_t next_usec = compaction_start(dirs);
    next_usec = MIN(next_usec, due_usec);
    if (atomic_exchange(&dirs->due_usec, next_usec) > next_usec)
        dirs->changed(dirs->context);
    return 0;
}
