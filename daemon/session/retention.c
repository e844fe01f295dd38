/* Deletes slices, one at a time, until every session is within its own limits, every ordinary user
 * within their budget, and all together within the total. Tables and JIT logs count, and go with
 * the last slice that names them.
 *
 * Over the total, ordinary users lose their older slices first. Their newest ones are safe while
 * they fit in a tenth of the total. The rest is the administrators' reserve, and within it their
 * data is never deleted to make room for others. */
#include "base/log.h"
#include "base/table.h"
#include "images/image_cache.h"
#include "session/session_dir.h"

#define USERS_PART 10

/* Why a session is to lose its first slice, the most pressing reason first. */
enum excess {
    EXCESS_OWN,
    EXCESS_USERS_OLDER,
    EXCESS_USERS_LAST,
    EXCESS_ADMINS,
    EXCESS_NONE,
};

struct totals {
    int64_t users_bytes, admins_bytes;
    TABLE(struct {
        uid_t key;
        int64_t size_bytes;
    }) of_user;
};

/* One that is about to be stopped or deleted must not cost the others anything. */
static int64_t counted_bytes(const struct session_dir *dir) {
    return dir->status.is_over_budget || dir->status.is_removed
               ? 0
               : (int64_t)(dir->usage.slice_bytes + dir->usage.image_bytes);
}

static enum excess judge(const struct session_dir *dir, const struct totals *totals,
                         int64_t user_bytes) {
    const struct retention_policy *policy = &dir->policy;
    int64_t size_bytes = counted_bytes(dir);
    int64_t total_bytes = dir->dirs->total_bytes, budget_bytes = dir->dirs->user_bytes;
    if (!usage_slices(&dir->usage) || !size_bytes)
        return EXCESS_NONE;
    bool has_older = usage_slices(&dir->usage) > 1;
    bool is_old = policy->keep_ns && usage_first(&dir->usage).start_usec + STORE_SLICE_USEC <=
                                         realtime_usec() - policy->keep_ns / NS_PER_USEC;
    if (has_older && (is_old || (policy->max_size_bytes && size_bytes > policy->max_size_bytes)))
        return EXCESS_OWN;

    bool is_over_total = totals->users_bytes + totals->admins_bytes > total_bytes;
    int64_t users_part_bytes = total_bytes / USERS_PART;
    if (!policy->owner.is_ordinary)
        return has_older && is_over_total && totals->admins_bytes > total_bytes - users_part_bytes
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
static struct session_dir *choose(const struct session_dirs *dirs) {
    struct totals totals = {};
    vec_foreach(dir, &dirs->all) {
        struct principal owner = (*dir)->policy.owner;
        *(owner.is_ordinary ? &totals.users_bytes : &totals.admins_bytes) += counted_bytes(*dir);
        if (owner.is_ordinary)
            table_put(&totals.of_user, &owner.uid, NULL)->size_bytes += counted_bytes(*dir);
    }
    struct session_dir *chosen = NULL;
    enum excess worst = EXCESS_NONE;
    int64_t most_bytes = 0;
    vec_foreach(dir, &dirs->all) {
        struct principal owner = (*dir)->policy.owner;
        int64_t user_bytes =
            owner.is_ordinary ? table_put(&totals.of_user, &owner.uid, NULL)->size_bytes : 0;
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

static int trim(struct session_dir *dir) {
    struct session_dirs *dirs = dir->dirs;
    AUTO_CLOSE int fd = state_dir_session(writer_state_dir(dirs->writer), dir->status.name);
    int r = fd < 0 ? fd : usage_delete_first(&dir->usage, fd);
    if (r < 0) {
        session_dir_refresh(dir);
        return r;
    }
    usage_collect(&dir->usage, fd);
    session_dir_publish(dir);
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

int retention_run(struct write_task *task) {
    struct session_dirs *dirs = container_of(task, struct session_dirs, retention);
    int64_t until_ns = monotonic_ns() + DELETION_STEP_NS;
    int r = 0;
    while (r >= 0 && !dirs->is_closing) {
        if (monotonic_ns() >= until_ns) {
            writer_schedule(dirs->writer, task);
            return 0;
        }
        pthread_mutex_lock(&dirs->lock);
        struct session_dir *dir = choose(dirs);
        bool stops = dir && dir->policy.is_recording && usage_slices(&dir->usage) == 1;
        if (stops)
            dir->status.is_over_budget = true;
        pthread_mutex_unlock(&dirs->lock);
        if (!dir) {
            dirs->cache_bytes = image_cache_collect(dirs->image_cache);
            break;
        }
        if (stops)
            dirs->changed(dirs->context);
        else
            r = trim(dir);
    }
    return r;
}
