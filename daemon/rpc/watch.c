/* Watch: a subscription, turned into replies on the event loop as fast as its client
 * reads them. */
#include <stdio.h>
#include <sys/wait.h>

#include "condition/signals.h"
#include "protocol/replies/replies.h"
#include "rpc/methods.h"

#define QUEUE_BYTES (512 * KIB)

struct watcher {
    struct methods *methods;
    struct call *call;
    struct principal owner;
    struct subscription subscription;
    bool has_greeted;
    const struct notification
        *next; /* taken, and waiting behind the report of those missed before it */
};

static const struct topic {
    const char *name;
    unsigned kinds;
} topics[] = {
    {"session", NOTIFY_SESSION},
    {"process", NOTIFY_START | NOTIFY_EXEC | NOTIFY_EXIT | NOTIFY_KILL},
    {"loss", NOTIFY_LOSS},
    {"trigger", NOTIFY_FIRING | NOTIFY_SNAPSHOT},
};

static json_object *new_event(const char *kind, int64_t time_usec, const char *session) {
    json_object *event = json_object_new_object();
    json_set_text(event, "kind", kind);
    json_set_int(event, "time_usec", time_usec);
    if (session[0])
        json_set_text(event, "session", session);
    return event;
}

static json_object *describe_process(const struct notification *notification) {
    const struct notification_process *process = &notification->process;
    json_object *event = new_event(notification->kind == NOTIFY_START  ? "start"
                                   : notification->kind == NOTIFY_EXEC ? "exec"
                                                                       : "exit",
                                   notification->time_usec, notification->subject.session);
    json_set_int(event, "pid", process->pid);
    json_set_text(event, "comm", process->comm);
    if (notification->kind == NOTIFY_START)
        json_set_int(event, "parent_pid", process->parent_pid);
    if (notification->kind == NOTIFY_EXIT && process->status != STATUS_UNKNOWN)
        json_set_int(event, "exit_status", WEXITSTATUS(process->status));
    if (notification->kind == NOTIFY_KILL)
        json_set_text(event, "signal", signal_name(WTERMSIG(process->status)).text);
    return event;
}

static json_object *describe(const struct notification *notification) {
    const char *session = notification->subject.session;
    json_object *event;
    if (notification->kind == NOTIFY_SESSION) {
        event = new_event("session", notification->time_usec, session);
        json_set_text(event, "state", notification->state);
        if (notification->text)
            json_set_text(event, "reason", notification->text);
    } else if (notification->kind == NOTIFY_LOSS) {
        event = new_event("loss", notification->time_usec, session);
        json_object *loss = json_set_object(event, "loss");
        json_set_text(loss, "what", reply_loss_name(notification->loss.kind));
        json_set_text(loss, "cause", notification->text);
        json_set_uint(loss, "count", notification->loss.count);
    } else if (notification->kind == NOTIFY_FIRING || notification->kind == NOTIFY_SNAPSHOT) {
        event = new_event(notification->kind == NOTIFY_FIRING ? "firing" : "snapshot",
                          notification->time_usec, session);
        json_set(event, "snapshot", json_tokener_parse(notification->text));
    } else {
        event = describe_process(notification);
    }
    return event;
}

static json_object *next_event(void *context) {
    struct watcher *watcher = context;
    if (!TAKE(watcher->has_greeted, true))
        return new_event("watching", realtime_usec(), watcher->subscription.session);
    uint64_t missed = 0;
    if (!watcher->next)
        watcher->next =
            pubsub_next(&watcher->methods->manager->pubsub, &watcher->subscription, &missed);
    if (missed) {
        json_object *event =
            new_event("missed", watcher->next ? watcher->next->time_usec : realtime_usec(), "");
        json_set_uint(event, "count", missed);
        return event;
    }
    return watcher->next ? describe(TAKE_PTR(watcher->next)) : NULL;
}

static void wake(void *context) {
    call_wake(((struct watcher *)context)->call);
}

static void release(void *context) {
    AUTO_FREE struct watcher *watcher = context;
    struct methods *methods = watcher->methods;
    pubsub_unsubscribe(&methods->manager->pubsub, &watcher->subscription);
    vec_remove(&methods->watchers, watcher);
}

static int check_room(const struct methods *methods, struct principal owner, struct error *err) {
    struct limits limits = manager_limits(methods->manager);
    struct quota_usage usage = {owner};
    vec_foreach(watcher, &methods->watchers)
        quota_usage_add(&usage, (*watcher)->owner, 1);
    return quota_check(&limits, QUOTA_WATCHERS, &usage, 1, err);
}

static unsigned read_topics(const json_object *list) {
    unsigned kinds = 0;
    for (size_t i = 0; i < json_length(list); i++)
        for (const struct topic *topic = topics; topic < topics + ARRAY_LEN(topics); topic++)
            kinds |=
                streq(json_object_get_string(json_at(list, i)), topic->name) ? topic->kinds : 0;
    return kinds ?: ~0U;
}

int method_watch(struct request *request, struct error *err) {
    if (!request->session)
        return 0;
    struct manager *manager = request->manager;
    struct session *session = NULL;
    pthread_mutex_lock(&manager->lock);
    int r = manager_find(manager, request->session, request->caller, &session, err);
    if (r >= 0)
        json_set_text(request->reply, "session", session->settings.name);
    pthread_mutex_unlock(&manager->lock);
    return r;
}

int stream_watch(struct methods *methods, struct call *call, const struct request *request,
                 struct error *err) {
    struct principal owner = access_owner(request->caller);
    if (!call_wants_more(call))
        return error_set(err, ERROR_INVALID, "Watch never ends, so call it with \"more\": true");
    int r = check_room(methods, owner, err);
    if (r < 0)
        return r;
    struct watcher *watcher = *vec_push(&methods->watchers, xnew(struct watcher, 1));
    watcher->methods = methods;
    watcher->call = call;
    watcher->owner = owner;
    watcher->subscription = (struct subscription){
        .kinds = read_topics(json_get(request->parameters, "topics")),
        .viewer = access_viewer(request->caller),
        .omits_host = !request->session,
        .limit_bytes = QUEUE_BYTES,
        .wake = wake,
        .context = watcher,
    };
    snprintf(watcher->subscription.session, sizeof(watcher->subscription.session), "%s",
             json_get_text(request->reply, "session", ""));
    pubsub_subscribe(&methods->manager->pubsub, &watcher->subscription);
    call_start_stream(call, &(struct reply_stream){next_event, release, watcher});
    return 0;
}
