/* The triggers' start, end and write task, and the calls that are about kept snapshots. */
#include "trigger/internal.h"

#include <stdio.h>

#include "base/file.h"
#include "base/human.h"

#define NOTIFY_BYTES MIB
#define CLOSING_NS (30 * NS_PER_SEC)
#define LONGEST_WAIT_USEC (3600 * USEC_PER_SEC)

static bool has_pending(const struct triggers *triggers, const char *session) {
    vec_foreach(kept, &triggers->store.all) {
        if (kept->state == KEPT_PENDING && strcasecmp(kept->subject.session, session) == 0)
            return true;
    }
    return false;
}

static bool release_session(void *context, const char *session) {
    struct triggers *triggers = context;
    pthread_mutex_lock(&triggers->lock);
    if (triggers->is_configured && !triggers->is_quitting)
        trigger_eval_round(triggers);
    trigger_list_forget_session(triggers, session);
    bool is_needed = has_pending(triggers, session);
    pthread_mutex_unlock(&triggers->lock);
    return is_needed;
}

static void rename_session(void *context, const char *session, const char *new_name) {
    struct triggers *triggers = context;
    pthread_mutex_lock(&triggers->lock);
    vec_foreach(trigger, &triggers->trigger_list) {
        struct trigger_settings *settings = &(*trigger)->settings;
        if (!(*trigger)->is_declared && strcasecmp(settings->session, session) == 0)
            snprintf(settings->session, sizeof(settings->session), "%s", new_name);
    }
    triggers_save(triggers, true);
    pthread_mutex_unlock(&triggers->lock);
}

static void after_repair(void *context) {
    struct triggers *triggers = context;
    pthread_mutex_lock(&triggers->lock);
    vec_foreach(kept, &triggers->store.all)
        snapshot_store_note_change(&triggers->store, kept->id);
    triggers_save(triggers, true);
    pthread_mutex_unlock(&triggers->lock);
}

void triggers_save(struct triggers *triggers, bool with_list) {
    triggers->is_list_unsaved |= with_list;
    triggers->changes++;
    writer_schedule(triggers->manager->writer, &triggers->storing);
}

int triggers_result(struct triggers *triggers) {
    pthread_mutex_lock(&triggers->lock);
    int r = triggers->tried_changes == triggers->changes ? triggers->result : -EINPROGRESS;
    pthread_mutex_unlock(&triggers->lock);
    return r;
}

/* These two need the lock, and give it up meanwhile. */

static int store_list(struct triggers *triggers) {
    AUTO_JSON json_object *object = trigger_list_describe(triggers);
    pthread_mutex_unlock(&triggers->lock);
    const char *text = json_format(object);
    int r = file_replace(triggers->store.state->fd, TRIGGER_LIST_FILE, text, strlen(text));
    pthread_mutex_lock(&triggers->lock);
    triggers->is_list_unsaved |= r < 0;
    return r;
}

static int store_record(struct triggers *triggers, int64_t id) {
    struct kept_snapshot *kept = snapshot_store_find(&triggers->store, id);
    struct kept_snapshot copy = kept ? *kept : (struct kept_snapshot){};
    pthread_mutex_unlock(&triggers->lock);
    int r = snapshot_store_write(&triggers->store, id, copy.id ? &copy : NULL);
    pthread_mutex_lock(&triggers->lock);
    kept = snapshot_store_find(&triggers->store, id);
    if (r == -ENOENT && kept && copy.state == KEPT_WHOLE) {
        kept->state = KEPT_FAILED;
        kept->size_bytes = 0;
        strcpy(kept->reason, "its file has gone");
    }
    if (r < 0)
        snapshot_store_note_change(&triggers->store, id);
    return r;
}

static int store(struct write_task *task) {
    struct triggers *triggers = container_of(task, struct triggers, storing);
    pthread_mutex_lock(&triggers->lock);
    uint64_t changes = triggers->changes;
    AUTO(vec_free)
    __auto_type ids = TAKE(triggers->store.changed, (__typeof__(triggers->store.changed)){});
    int r = 0;
    vec_foreach(id, &ids)
        r = store_record(triggers, *id) ?: r;
    if (TAKE(triggers->is_list_unsaved, false))
        r = store_list(triggers) ?: r;
    triggers->tried_changes = changes;
    triggers->result = r;
    pthread_mutex_unlock(&triggers->lock);
    return r;
}

/* What a crash left pending is due when it would have been. */
static void resume(struct triggers *triggers) {
    trigger_list_load(triggers);
    int64_t now_usec = realtime_usec();
    vec_foreach(kept, &triggers->store.all) {
        triggers->last_id = MAX(triggers->last_id, kept->id);
        kept->due_ns = instant_ns(CLAMP(kept->until_usec, now_usec, now_usec + LONGEST_WAIT_USEC));
    }
}

int triggers_new(struct manager *manager, struct query_processes *queries, struct triggers **ret,
                 struct error *err) {
    struct triggers *triggers = xnew(struct triggers, 1);
    triggers->manager = manager;
    triggers->queries = queries;
    triggers->evaluation.run = trigger_eval_run;
    triggers->storing.run = store;
    pthread_mutex_init(&triggers->lock, NULL);
    pthread_cond_init(&triggers->lane_ended, NULL);
    triggers->sessions = triggers->kills = (struct subscription){.kinds = NOTIFY_KILL,
                                                                 .limit_bytes = NOTIFY_BYTES,
                                                                 .wake = timer_job_wake,
                                                                 .context = &triggers->evaluation};
    triggers->sessions.kinds = NOTIFY_SESSION;

    int r = snapshot_store_open(&triggers->store, &manager->state, err);
    if (r < 0) {
        triggers_free(triggers);
        return r;
    }
    resume(triggers);
    pubsub_subscribe(&manager->pubsub, &triggers->sessions);
    trigger_eval_refresh(triggers);
    manager->hooks =
        (struct manager_hooks){release_session, rename_session, after_repair, triggers};
    *ret = triggers;
    return 0;
}

void triggers_configure(struct triggers *triggers, const struct config *config) {
    pthread_mutex_lock(&triggers->lock);
    triggers->is_configured = true;
    trigger_list_declare(triggers, config);
    snapshot_store_trim(&triggers->store, &config->limits);
    triggers_save(triggers, false);
    pthread_mutex_unlock(&triggers->lock);
}

struct timer_job *triggers_job(struct triggers *triggers) {
    return &triggers->evaluation;
}

/* What stays pending is taken up by the next daemon. */
bool triggers_close(struct triggers *triggers) {
    struct manager *manager = triggers->manager;
    pthread_mutex_lock(&triggers->lock);
    triggers->cancels_check = true;
    triggers->is_quitting = true;
    if (triggers->is_configured) {
        trigger_eval_round(triggers);
        snapshot_writer_poll(triggers);
    }
    int64_t until_ns = monotonic_ns() + CLOSING_NS;
    bool is_idle =
        lanes_join(triggers->writers, until_ns) && lanes_join(triggers->checkers, until_ns);
    pubsub_unsubscribe(&manager->pubsub, &triggers->sessions);
    pubsub_unsubscribe(&manager->pubsub, &triggers->kills);
    pthread_mutex_unlock(&triggers->lock);
    return is_idle;
}

void triggers_free(struct triggers *triggers) {
    trigger_list_free(triggers);
    snapshot_store_close(&triggers->store);
    free(triggers);
}

void triggers_list_kept(struct triggers *triggers, const char *session, const struct caller *caller,
                        json_object *reply) {
    json_object *list = json_set_array(reply, "snapshots");
    pthread_mutex_lock(&triggers->lock);
    vec_foreach(kept, &triggers->store.all) {
        if (owner_may_see(access_viewer(caller), kept->subject.owner) &&
            (!session || strcasecmp(session, kept->subject.session) == 0))
            json_set(list, NULL, kept_snapshot_describe(kept));
    }
    pthread_mutex_unlock(&triggers->lock);
}

/* One that is no longer pending, which is also put in the reply. */
static int find_kept(const struct triggers *triggers, int64_t id, const struct caller *caller,
                     json_object *reply, struct kept_snapshot *ret, struct error *err) {
    const struct kept_snapshot *found = NULL;
    vec_foreach(kept, &triggers->store.all) {
        if (owner_may_see(access_viewer(caller), kept->subject.owner) &&
            (id ? kept->id == id : kept->state == KEPT_WHOLE))
            found = kept;
    }
    if (!found && !id)
        return error_set(err, ERROR_NOT_FOUND, "no trigger has kept a snapshot yet");
    if (!found)
        return error_set(err, ERROR_NOT_FOUND,
                         "there is no snapshot %" PRId64 "; `perfctl trigger snapshots` lists them",
                         id);
    if (found->state == KEPT_PENDING)
        return error_set(err, ERROR_FAILED,
                         "snapshot %" PRId64 " is still being recorded; try again in %s", id,
                         human_duration(MAX(found->due_ns - monotonic_ns(), NS_PER_SEC)).text);
    json_set(reply, "snapshot", kept_snapshot_describe(found));
    *ret = *found;
    return 0;
}

int triggers_open_kept(struct triggers *triggers, int64_t id, const struct caller *caller,
                       json_object *reply, struct error *err) {
    struct kept_snapshot kept = {};
    pthread_mutex_lock(&triggers->lock);
    int r = find_kept(triggers, id, caller, reply, &kept, err);
    pthread_mutex_unlock(&triggers->lock);
    if (r < 0)
        return r;
    if (kept.state == KEPT_FAILED)
        return error_set(err, ERROR_FAILED, "snapshot %" PRId64 " could not be kept: %s", id,
                         kept.reason);
    struct manager *manager = triggers->manager;
    if (writer_flush(manager->writer, WRITER_QUERY_STALL_NS) < 0)
        return manager_disk_error(manager, -ETIMEDOUT, err);
    r = snapshot_store_open_file(&triggers->store, kept.id);
    return r < 0 ? error_errno(err, r, "cannot open snapshot %" PRId64, kept.id) : r;
}

int triggers_delete_kept(struct triggers *triggers, int64_t id, const struct caller *caller,
                         json_object *reply, struct error *err) {
    struct kept_snapshot kept = {};
    pthread_mutex_lock(&triggers->lock);
    int r = find_kept(triggers, id, caller, reply, &kept, err);
    if (r >= 0) {
        snapshot_store_delete(&triggers->store, kept.id);
        triggers_save(triggers, false);
    }
    pthread_mutex_unlock(&triggers->lock);
    return r;
}
