/* Makes a firing's snapshot file, once its window has passed. */
#include "trigger/internal.h"

#include <stdio.h>

#include "base/file.h"
#include "base/human.h"
#include "base/log.h"

#define RETRY_NS NS_PER_SEC

struct draft {
    struct state_dir *state;
    int fd;
    int64_t size_bytes, max_bytes;
};

void snapshot_writer_announce(struct triggers *triggers, enum notification_kind kind,
                              const struct kept_snapshot *kept) {
    AUTO_JSON json_object *described = kept_snapshot_describe(kept);
    pubsub_publish(&triggers->manager->pubsub,
                   &(struct notification){.kind = kind,
                                          .time_usec = kind == NOTIFY_FIRING ? kept->fired_usec
                                                                             : realtime_usec(),
                                          .subject = kept->subject,
                                          .text = json_format(described)});
}

static int write_draft(void *context, const void *data, size_t size_bytes, bool is_text) {
    struct draft *draft = context;
    draft->size_bytes += (int64_t)size_bytes;
    return draft->size_bytes > draft->max_bytes ? -EFBIG
                                                : state_dir_take(draft->state, size_bytes) ?: file_write_all(draft->fd, data, size_bytes);
}

/* Cuts the window to what the session has. One worker, since the machine may be in trouble. */
static int export_window(struct triggers *triggers, struct source *source,
                         struct kept_snapshot *kept, const struct observer *observer,
                         struct error *err) {
    int64_t since_usec = 0, until_usec = 0;
    int r = source_span(source, &since_usec, &until_usec, err);
    if (r < 0)
        return r;
    if (until_usec >= kept->until_usec)
        kept->reason[0] = '\0';
    else if (!kept->reason[0])
        strcpy(kept->reason, "it ends early, as the recording does");
    if (since_usec >= kept->until_usec || until_usec <= kept->since_usec)
        return error_set(err, ERROR_NO_DATA, "the session has nothing of that time");
    kept->since_usec = MAX(kept->since_usec, since_usec);
    kept->until_usec = MIN(kept->until_usec, until_usec);

    AUTO_JSON json_object *parameters = json_object_new_object();
    AUTO_JSON json_object *reply = NULL;
    json_set_int(parameters, "since_usec", kept->since_usec);
    json_set_int(parameters, "until_usec", kept->until_usec);
    json_set_bool(parameters, "file", true);
    /* The read group can fetch it too. */
    if (manager_limits(triggers->manager).read_gid >= 0)
        json_set_text(parameters, "code", "public");
    json_set_int(parameters, "jobs", 1);
    struct query_request query = {kept->subject.owner, manager_limits(triggers->manager),
                                  "Snapshot", parameters, source};
    return query_process_run(triggers->queries, &query, observer, &reply, err);
}

static int write_file(struct triggers *triggers, struct kept_snapshot *kept, struct error *err) {
    struct limits limits = manager_limits(triggers->manager);
    const struct kept_cap *cap = kept_cap(&limits, kept->subject.owner);
    const char *prefix = kept->subject.owner.is_ordinary ? "user-" : "";
    if (cap->count == 0)
        return error_set(err, ERROR_LIMIT, "%ssnapshots is 0 in perfd.conf", prefix);
    struct caller caller = owner_as_caller(kept->subject.owner);
    AUTO(source_freep) struct source *source = NULL;
    int r = manager_open(triggers->manager, kept->subject.session, &caller, true, &source, err);
    if (r < 0)
        return r;
    AUTO_CLOSE int fd = snapshot_store_begin_draft(&triggers->store, kept->id);
    if (fd < 0)
        return error_errno(err, fd, "cannot create its file");

    struct draft draft = {&triggers->manager->state, fd, .max_bytes = cap->size_bytes};
    struct observer observer = {.context = &draft, .write = write_draft};
    r = export_window(triggers, source, kept, &observer, err);
    int ended = snapshot_store_end_draft(&triggers->store, kept->id, r < 0 ? -1 : fd);
    if (draft.size_bytes > draft.max_bytes)
        return error_set(err, ERROR_LIMIT,
                         "it is over %s, which is %ssnapshots-max-size in perfd.conf; raise that, "
                         "or shorten the trigger's window",
                         human_size(draft.max_bytes).text, prefix);
    if (r >= 0 && ended < 0)
        return error_errno(err, ended, "cannot write its file");
    kept->size_bytes = r < 0 ? 0 : draft.size_bytes;
    return r;
}

/* Gives up the lock meanwhile. Only this thread ends a pending record, so it stays. While the disk
 * hangs it stays pending too, since its samples are waiting in memory. */
static void keep(struct triggers *triggers, struct kept_snapshot kept) {
    struct error err;
    pthread_mutex_unlock(&triggers->lock);
    int r = write_file(triggers, &kept, &err);
    if (r == -ETIMEDOUT) {
        pthread_mutex_lock(&triggers->lock);
        snapshot_store_find(&triggers->store, kept.id)->retry_ns = monotonic_ns() + RETRY_NS;
        return;
    }
    kept.state = r < 0 ? KEPT_FAILED : KEPT_WHOLE;
    if (kept.state == KEPT_FAILED) {
        snprintf(kept.reason, sizeof(kept.reason), "%.399s", err.message);
        log_session(LOG_ERR, kept.subject.session,
                    "cannot keep snapshot %" PRId64 " of the trigger %s: %s", kept.id, kept.trigger,
                    err.message);
    } else {
        log_session(LOG_NOTICE, kept.subject.session,
                    "kept snapshot %" PRId64 " of the trigger %s (%s)%s%s", kept.id, kept.trigger,
                    human_size(kept.size_bytes).text, kept.reason[0] ? "; " : "", kept.reason);
    }
    pthread_mutex_lock(&triggers->lock);
    struct limits limits = manager_limits(triggers->manager);
    snapshot_store_put(&triggers->store, &kept);
    snapshot_store_trim(&triggers->store, &limits);
    triggers_save(triggers, false);
    snapshot_writer_announce(triggers, NOTIFY_SNAPSHOT, &kept);
    timer_job_wake(&triggers->manager->maintenance); /* a removal may wait for this */
}

static int64_t due_ns(const struct kept_snapshot *kept) {
    return kept ? MAX(kept->due_ns, kept->retry_ns) : TIMER_JOB_NEVER;
}

static const struct kept_snapshot *first_due(const struct triggers *triggers, bool of_users) {
    const struct kept_snapshot *first = NULL;
    vec_foreach(kept, &triggers->store.all) {
        if (kept->state == KEPT_PENDING && kept->subject.owner.is_ordinary == of_users &&
            due_ns(kept) < due_ns(first))
            first = kept;
    }
    return first;
}

static int64_t first_due_ns(const struct triggers *triggers, bool of_users) {
    return due_ns(first_due(triggers, of_users));
}

static void keep_first(struct triggers *triggers, bool of_users) {
    const struct kept_snapshot *first = first_due(triggers, of_users);
    if (first)
        keep(triggers, *first);
}

int64_t snapshot_writer_poll(struct triggers *triggers) {
    static const struct lane_work work = {"perfd-snapshot", first_due_ns, keep_first};
    return lanes_poll(triggers, &work, triggers->writers);
}
