/* What the manager does unasked: it ends and removes sessions, checkpoints them, has them trimmed,
 * reads their context, and tells of a disk that fails. It runs every second while anything records,
 * and otherwise only when woken or when something expires. */
#include <poll.h>
#include <systemd/sd-daemon.h>

#include "base/human.h"
#include "base/log.h"
#include "session/manager.h"

#define ROUND_NS NS_PER_SEC
#define TRIM_NS (10 * NS_PER_SEC)
#define CHECKPOINT_NS (60 * NS_PER_SEC)

int manager_disk_error(struct manager *manager, int result, struct error *err) {
    if (result == -ENOSPC && manager->state.wanted_bytes)
        return error_errno(err, result, "perfd cannot write to %s and leave %d%% of the disk free",
                           manager->state.path, DISK_RESERVE_PERCENT);
    if (result != -ETIMEDOUT && result != -EINPROGRESS)
        return error_errno(err, result, "perfd cannot write to %s", manager->state.path);
    int64_t stall_ns = writer_stall_ns(manager->writer);
    if (stall_ns < NS_PER_SEC)
        error_set(err, ERROR_FAILED, "the disk of %s is busy", manager->state.path);
    else
        error_set(err, ERROR_FAILED, "the disk of %s hangs: it has not answered for %s",
                  manager->state.path, human_duration(stall_ns).text);
    return -ETIMEDOUT;
}

int manager_check_disk(struct manager *manager, struct error *err) {
    int r = writer_stall_ns(manager->writer) >= WRITER_CONTROL_STALL_NS
                ? -ETIMEDOUT
                : -manager->state.error ?: session_dirs_result(&manager->dirs);
    return r < 0 ? manager_disk_error(manager, r, err) : 0;
}

static void report_disk(struct manager *manager) {
    struct error err = {};
    int r = manager_check_disk(manager, &err);
    if (r == TAKE(manager->reported_disk_result, r))
        return;
    if (r < 0)
        log_error("%s; recording goes on in memory, as far as that has room", err.message);
    else
        log_info("%s can be written again", manager->state.path);
    sd_notifyf(false, "STATUS=%s", err.message);
}

static bool has_client_gone(const struct session *session) {
    return session->client_fd < 0 || poll(&(struct pollfd){session->client_fd, POLLIN}, 1, 0) > 0;
}

/* A storm of forks costs one small write a second, and no sync. */
static void checkpoint(struct manager *manager, struct session *session, int64_t now_ns) {
    if (now_ns - session->checked_ns < ROUND_NS)
        return;
    session->checked_ns = now_ns;
    bool has_changed = manager_update_roots(manager, session);
    has_changed |= TAKE(session->deploys.has_changed, false);
    if (has_changed || now_ns - session->saved_ns >= CHECKPOINT_NS)
        session_save(session, SAVE_CHECKPOINT);
}

/* A build that was found running began while the session was not recording. */
static void mark_deploys(struct session *session, int64_t now_ns) {
    AUTO(running_programs_free)
    struct running_programs programs = recording_take_programs(session->recording);
    vec_foreach(program, &programs.all) {
        AUTO_FREE char *name = deploys_take(
            &session->deploys, program, target_is_everything(&session->settings.target), now_ns);
        if (!name)
            continue;
        int64_t time_ns = MAX(program->exec_ns, recording_sampled(session->recording, 0).since_ns);
        int64_t time_usec = (time_ns + clock_offset_ns(CLOCK_REALTIME)) / NS_PER_USEC + 1;
        session_dir_mark(session->dir, (struct catalog_mark){time_usec, name}, NULL);
    }
}

void manager_read_context(struct manager *manager, const struct session *urgent) {
    int64_t now_ns = monotonic_ns();
    struct monitored_sessions sessions = {};
    vec_foreach(entry, &manager->sessions) {
        struct session *session = *entry;
        if (!session->recording)
            continue;
        sessions.recordings[session->slot] = session->recording;
        sessions.live |= SLOT_MASK(session->slot);
        sessions.ordinary |= session_owner(session).is_ordinary ? SLOT_MASK(session->slot) : 0;
        sessions.urgent |= session == urgent ? SLOT_MASK(session->slot) : 0;
        mark_deploys(session, now_ns);
    }
    if (sessions.live && now_ns >= manager->monitor.due_ns)
        capture_read_sizes(manager->capture);
    context_monitor_run(&manager->monitor, &sessions, now_ns);
}

static int64_t after_usec(int64_t now_ns, int64_t wait_usec) {
    return now_ns + MIN(wait_usec, INT64_MAX / 4 / NS_PER_USEC) * NS_PER_USEC;
}

/* Returns when retention is due next. It says so when that has become earlier. */
static int64_t run_retention_if_due(struct session_dirs *dirs, int64_t now_ns) {
    int64_t due_usec = dirs->due_usec, wait_usec = due_usec - realtime_usec();
    if (wait_usec > 0)
        return due_usec == INT64_MAX ? TIMER_JOB_NEVER : after_usec(now_ns, wait_usec);
    dirs->due_usec = INT64_MAX;
    writer_schedule(dirs->writer, &dirs->retention);
    return TIMER_JOB_NEVER;
}

/* Returns when to look at it next. */
static int64_t maintain_live(struct manager *manager, struct session *session, session_mask emptied,
                             int64_t now_ns) {
    const char *reason = NULL;
    if (emptied & SLOT_MASK(session->slot))
        reason = "its last task exited";
    else if (session_dir_status(session->dir).is_over_budget)
        reason = "the names of its code filled user-max-size, or the users' part of max-size";
    else if (session->deadline_ns && now_ns >= session->deadline_ns)
        reason = "its time was up";
    if (reason) {
        manager_end_recording(manager, session, reason);
        return now_ns;
    }
    checkpoint(manager, session, now_ns);
    return MIN(session->checked_ns + ROUND_NS, session->deadline_ns ?: TIMER_JOB_NEVER);
}

/* Likewise. One that perfd.conf declares and that has failed stays listed, to show why. */
static int64_t maintain_stopped(struct manager *manager, struct session *session, int64_t now_ns) {
    if (session->never_expires || (session->declaration && session->state == SESSION_FAILED))
        return TIMER_JOB_NEVER;
    int64_t end_usec = MAX(session_dir_status(session->dir).until_usec, session->started_usec);
    int64_t left_usec = end_usec + session->settings.keep_ns / NS_PER_USEC - realtime_usec();
    if (left_usec > 0)
        return after_usec(now_ns, left_usec);
    if (session->settings.keep_ns > usec_to_ns(LEAP_USEC) && now_ns < DOUBT_NS)
        return DOUBT_NS; /* after the boot */
    log_session(LOG_INFO, session->settings.name, "removed, since it keeps its data for %s",
                human_duration(session->settings.keep_ns).text);
    manager_discard(manager, session);
    return TIMER_JOB_NEVER;
}

/* JIT logs grow without a word to the session, so they are measured now and then. */
static void refresh(struct manager *manager, bool trims, int64_t now_ns) {
    unsigned generation = manager->state.generation;
    bool was_repaired = generation != TAKE(manager->generation, generation);
    if (was_repaired)
        manager->hooks.after_repair(manager->hooks.context);
    else if (!trims ||
             now_ns - manager->trimmed_ns < (manager->state.wanted_bytes ? ROUND_NS : TRIM_NS))
        return;
    manager->trimmed_ns = now_ns;
    vec_foreach(session, &manager->sessions) {
        if (was_repaired || (*session)->recording)
            session_dir_refresh((*session)->dir);
    }
    writer_schedule(manager->writer, &manager->dirs.retention);
}

int64_t manager_maintain(struct timer_job *job) {
    struct manager *manager = container_of(job, struct manager, maintenance);
    pthread_mutex_lock(&manager->lifecycle);
    session_mask emptied = capture_emptied(manager->capture);
    int64_t now_ns = monotonic_ns(), next_ns = TIMER_JOB_NEVER, processed_ns = 0;
    bool trims = false;
    for (size_t i = manager->sessions.len; i-- > 0;) {
        struct session *session = manager->sessions.items[i];
        int64_t due_ns = session->client_pid ? now_ns + ROUND_NS : TIMER_JOB_NEVER;
        if (session->client_pid && has_client_gone(session)) {
            log_session(LOG_INFO, session->settings.name, "removed, since its client has gone");
            manager_discard(manager, session);
        } else if (session->recording) {
            trims = true;
            processed_ns = MAX(processed_ns, recording_sampled(session->recording, 0).until_ns);
            due_ns = maintain_live(manager, session, emptied, now_ns);
        } else {
            int64_t expiry_ns = maintain_stopped(manager, session, now_ns);
            due_ns = MIN(due_ns, expiry_ns);
        }
        next_ns = MIN(next_ns, due_ns);
    }
    manager->processed_ns = processed_ns;
    manager_read_context(manager, NULL);
    manager_delete_removed(manager);
    manager_start_deferred(manager);
    refresh(manager, trims, now_ns);
    report_disk(manager);
    if (manager->reported_disk_result < 0)
        next_ns = MIN(next_ns, now_ns + ROUND_NS);
    int64_t retention_ns = run_retention_if_due(&manager->dirs, now_ns);
    next_ns = MIN(next_ns, retention_ns);
    pthread_mutex_unlock(&manager->lifecycle);
    return next_ns;
}
