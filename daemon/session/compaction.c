/* Gives the compactor its jobs, one at a time and from each session in turn. */
#include <signal.h>

#include "base/log.h"
#include "session/compactor.h"
#include "session/session_dir.h"

#define POLL_USEC (USEC_PER_SEC / 4)
#define RETRY_USEC (2 * MINUTE_USEC)

struct history_policy session_dir_history_policy(const struct session_dir *dir) {
    const struct session_dirs *dirs = dir->dirs;
    const struct usage *usage = &dir->usage;
    struct history_policy policy = dir->policy.history;
    int64_t most_bytes = policy.max_size_bytes ?: INT64_MAX;
    if (dir->policy.owner.is_ordinary)
        most_bytes = MIN(most_bytes, dirs->user_bytes);
    int64_t own_bytes = (int64_t)(usage->slice_bytes - usage->superseded_bytes);
    int64_t spare_bytes = dirs->spare_bytes + (dir->policy.is_host ? 0 : dirs->yielded_bytes);
    policy.max_size_bytes =
        MAX(MIN(most_bytes - (int64_t)usage->image_bytes, own_bytes + spare_bytes), 1);
    /* Its last slice may still be on its way to the disk. */
    policy.is_recording |= dir->output && slice_output_status(dir->output).waiting_bytes;
    return policy;
}

void compaction_collect(struct session_dirs *dirs) {
    int r = dirs->compactor ? compactor_poll(dirs->compactor) : -ECHILD;
    if (r == -EINPROGRESS || r == -ECHILD)
        return;
    dirs->compactor = 0;
    struct session_dir *dir = TAKE_PTR(dirs->compacted);
    if (!dir)
        return;
    dir->resting_usec = realtime_usec() + (r < 0 ? RETRY_USEC : 0);
    struct state_dir *state = writer_state_dir(dirs->writer);
    uint64_t before_bytes = dir->usage.slice_bytes;
    AUTO_CLOSE int fd = state_dir_session(state, dir->status.name);
    if (fd >= 0 && usage_slices(&dir->usage) && usage_first_exists(&dir->usage, fd))
        usage_list(&dir->usage, fd);
    else
        session_dir_refresh(dir);
    /* Within the disk's reserve, whatever is not given back is paid for with the oldest data. */
    uint64_t made_bytes = dir->usage.slice_bytes - MIN(before_bytes, dir->usage.slice_bytes);
    state_dir_give(state, dirs->reserved_bytes - MIN(made_bytes, dirs->reserved_bytes));
    session_dir_publish(dir);
}

void compaction_cancel(struct session_dir *dir) {
    if (dir->dirs->compacted != dir)
        return;
    dir->dirs->compacted = NULL;
    kill(dir->dirs->compactor, SIGKILL);
}

static int start(struct session_dir *dir, const struct compaction_job *job) {
    struct session_dirs *dirs = dir->dirs;
    struct state_dir *state = writer_state_dir(dirs->writer);
    size_t input_bytes = 0;
    vec_foreach(slice, &dir->usage.slices.all) {
        vec_foreach(input, &job->inputs)
            input_bytes +=
                input->sequence == slice->name.sequence && input->level == slice->name.level
                    ? slice->size_bytes
                    : 0;
    }
    /* The result is smaller than its inputs. */
    if (state_dir_room(state) < (int64_t)input_bytes || state_dir_take(state, input_bytes) < 0)
        return -ENOSPC;
    AUTO_CLOSE int fd = state_dir_session(state, dir->status.name);
    int r = fd < 0 ? fd : compactor_start(job, fd, dir->status.name, &dirs->compactor);
    dirs->compacted = r < 0 ? NULL : dir;
    dirs->reserved_bytes = input_bytes;
    if (r < 0)
        state_dir_give(state, input_bytes);
    return r;
}

int64_t compaction_start(struct session_dirs *dirs) {
    int64_t now_usec = realtime_usec(), due_usec = INT64_MAX;
    if (dirs->compactor)
        return now_usec + POLL_USEC;
    AUTO(compaction_job_free) struct compaction_job job = {};
    struct session_dir *chosen = NULL;
    pthread_mutex_lock(&dirs->lock);
    vec_foreach(entry, &dirs->all) {
        struct session_dir *dir = *entry;
        struct history_policy policy = session_dir_history_policy(dir);
        if (!policy.keep_ns || dir->status.is_removed || dir->usage.superseded_bytes ||
            !schedule_trusts_clock(&dir->clock, &policy, now_usec, monotonic_ns(), &due_usec))
            continue;
        AUTO(compaction_job_free) struct compaction_job own = {};
        int64_t own_usec = schedule_compaction(&dir->usage.slices, &policy, now_usec, &own);
        dir->resting_usec = MIN(dir->resting_usec, now_usec + RETRY_USEC); /* the clock may step */
        own_usec = MAX(own_usec, dir->resting_usec);
        due_usec = MIN(due_usec, own_usec);
        if (own_usec > now_usec || (chosen && chosen->resting_usec <= dir->resting_usec))
            continue;
        chosen = dir;
        job = TAKE(own, job);
    }
    pthread_mutex_unlock(&dirs->lock);
    if (!chosen)
        return due_usec;
    int r = start(chosen, &job);
    if (r < 0)
        chosen->resting_usec = now_usec + (r == -ENOSPC ? USEC_PER_SEC * 10 : RETRY_USEC);
    if (r < 0 && r != -ENOSPC)
        log_session(LOG_WARNING, chosen->status.name, "cannot start to compact its slices: %s",
                    strerror(-r));
    return now_usec + POLL_USEC;
}
