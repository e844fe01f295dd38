/* The life of the triggers' threads, and the calls that are about kept snapshots. */
#include "trigger/internal.h"

#include <sys/eventfd.h>

#include "base/human.h"
#include "base/pool.h"

#define NOTIFY_BYTES MIB
#define LONGEST_WAIT_USEC (3600 * USEC_PER_SEC)

static bool has_pending(const struct triggers *triggers, const char *session) {
    vec_foreach(kept, &triggers->store.all) {
        if (kept->state == KEPT_PENDING && strcasecmp(kept->subject.session, session) == 0)
            return true;
    }
    return false;
}

static void before_removal(void *context, const char *session) {
    struct triggers *triggers = context;
    pthread_mutex_lock(&triggers->lock);
    trigger_eval_round(triggers);
    trigger_list_forget_session(triggers, session);
    while (has_pending(triggers, session))
        pthread_cond_wait(&triggers->kept_changed, &triggers->lock);
    pthread_mutex_unlock(&triggers->lock);
}

static void release(struct triggers *triggers) {
    struct pubsub *pubsub = &triggers->options.manager->pubsub;
    pubsub_unsubscribe(pubsub, &triggers->sessions);
    pubsub_unsubscribe(pubsub, &triggers->kills);
    trigger_list_free(triggers);
    snapshot_store_close(&triggers->store);
    closep(&triggers->trigger_eval_wake_fd);
    free(triggers);
}

static void stop_trigger_eval(struct triggers *triggers) {
    pthread_mutex_lock(&triggers->lock);
    triggers->is_quitting = true;
    if (triggers->is_configured)
        trigger_eval_round(triggers);
    pthread_cond_broadcast(&triggers->kept_changed);
    pthread_mutex_unlock(&triggers->lock);
    trigger_eval_wake(triggers);
    pthread_join(triggers->trigger_eval, NULL);
}

static int start_threads(struct triggers *triggers, struct error *err) {
    int r =
        triggers->trigger_eval_wake_fd < 0
            ? -EMFILE
            : thread_start(&triggers->trigger_eval, "perfd-lookout", trigger_eval_run, triggers);
    if (r >= 0) {
        r = thread_start(&triggers->snapshot_writer, "perfd-saver", snapshot_writer_run, triggers);
        if (r < 0)
            stop_trigger_eval(triggers);
    }
    return r < 0 ? error_errno(err, r, "cannot start the triggers' threads") : 0;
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

int triggers_new(const struct triggers_options *options, struct triggers **ret, struct error *err) {
    struct triggers *triggers = xnew(struct triggers, 1);
    struct manager *manager = options->manager;
    triggers->options = *options;
    triggers->trigger_eval_wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    pthread_mutex_init(&triggers->lock, NULL);
    pthread_cond_init(&triggers->kept_changed, NULL);
    triggers->sessions = triggers->kills = (struct subscription){.kinds = NOTIFY_KILL,
                                                                 .limit_bytes = NOTIFY_BYTES,
                                                                 .wake = trigger_eval_wake,
                                                                 .context = triggers};
    triggers->sessions.kinds = NOTIFY_SESSION;

    int r = snapshot_store_open(&triggers->store, manager->state.fd, err);
    if (r >= 0) {
        resume(triggers);
        r = start_threads(triggers, err);
    }
    if (r < 0) {
        release(triggers);
        return r;
    }
    pthread_mutex_lock(&triggers->lock);
    pubsub_subscribe(&manager->pubsub, &triggers->sessions);
    trigger_eval_refresh(triggers);
    pthread_mutex_unlock(&triggers->lock);
    manager->before_removal = before_removal;
    manager->removal_context = triggers;
    *ret = triggers;
    return 0;
}

void triggers_configure(struct triggers *triggers, const struct config *config) {
    pthread_mutex_lock(&triggers->lock);
    triggers->is_configured = true;
    trigger_list_declare(triggers, config);
    snapshot_store_trim(&triggers->store, &config->limits);
    pthread_cond_broadcast(&triggers->kept_changed);
    pthread_mutex_unlock(&triggers->lock);
}

void triggers_free(struct triggers *triggers) {
    triggers->options.manager->before_removal = NULL;
    stop_trigger_eval(triggers);
    pthread_join(triggers->snapshot_writer, NULL);
    release(triggers);
}

void triggers_list_kept(struct triggers *triggers, const char *session, const struct caller *caller,
                        json_object *reply) {
    json_object *list = json_set_array(reply, "snapshots");
    pthread_mutex_lock(&triggers->lock);
    vec_foreach(kept, &triggers->store.all) {
        if (owner_may_see(access_owner(caller), kept->subject.owner) &&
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
        if (owner_may_see(access_owner(caller), kept->subject.owner) &&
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
    if (r >= 0 && kept.state == KEPT_FAILED) {
        r = error_set(err, ERROR_FAILED, "snapshot %" PRId64 " could not be kept: %s", id,
                      kept.reason);
    } else if (r >= 0) {
        r = snapshot_store_open_file(&triggers->store, kept.id);
        if (r < 0)
            error_errno(err, r, "cannot open snapshot %" PRId64, kept.id);
    }
    pthread_mutex_unlock(&triggers->lock);
    return r;
}

int triggers_delete_kept(struct triggers *triggers, int64_t id, const struct caller *caller,
                         json_object *reply, struct error *err) {
    struct kept_snapshot kept = {};
    pthread_mutex_lock(&triggers->lock);
    int r = find_kept(triggers, id, caller, reply, &kept, err);
    if (r >= 0) {
        r = snapshot_store_delete(&triggers->store, kept.id);
        if (r < 0)
            error_errno(err, r, "cannot delete snapshot %" PRId64, kept.id);
    }
    pthread_mutex_unlock(&triggers->lock);
    return r;
}
