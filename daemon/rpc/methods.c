#include "rpc/methods.h"

#include "protocol/address.h"
#include "query/sources/stored.h"

/* The pauses between two looks at whether a change is on disk grow up to this. */
#define CONFIRM_MAX_PAUSE_MS 50

static int method_start(struct request *request, struct error *err) {
    AUTO(settings_free) struct settings settings = {};
    int r = settings_parse(request->parameters, &settings, err);
    pid_t client_pid = json_get_bool(request->parameters, "temporary", false) ? request->pid : 0;
    return r < 0 ? r
                 : manager_start(request->manager, &settings, request->caller, client_pid,
                                 request->reply, err);
}

static int method_stop(struct request *request, struct error *err) {
    return manager_stop(request->manager, request->session, request->caller, false, request->reply,
                        err);
}

static int method_remove(struct request *request, struct error *err) {
    return manager_stop(request->manager, request->session, request->caller, true, request->reply,
                        err);
}

static int method_list(struct request *request, struct error *err) {
    struct manager *manager = request->manager;
    struct capture_status status;
    capture_status(manager->capture, &status, 0, NULL);
    json_object *list = json_set_array(request->reply, "sessions");
    pthread_mutex_lock(&manager->lock);
    vec_foreach(session, &manager->sessions) {
        if (access_may_see(request->caller, *session))
            json_set(list, NULL, session_describe(*session, &status));
    }
    pthread_mutex_unlock(&manager->lock);
    return 0;
}

static int method_describe(struct request *request, struct error *err) {
    struct manager *manager = request->manager;
    struct capture_status status;
    struct session *session = NULL;
    capture_status(manager->capture, &status, 0, NULL);
    pthread_mutex_lock(&manager->lock);
    int r = manager_find(manager, request->session, request->caller, &session, err);
    if (r >= 0)
        json_set(request->reply, "session", session_describe(session, &status));
    pthread_mutex_unlock(&manager->lock);
    return r;
}

static int method_threads(struct request *request, struct error *err) {
    struct manager *manager = request->manager;
    struct session *session = NULL;
    AUTO(vec_free) struct members members = {};
    pthread_mutex_lock(&manager->lifecycle); /* so that the slot stays the session's */
    int r = manager_find(manager, request->session, request->caller, &session, err);
    if (r >= 0)
        json_set_text(request->reply, "session", session->settings.name);
    if (r >= 0 && !session->recording) {
        json_set_text(request->reply, "reason", session->reason ?: "it was stopped");
    } else if (r >= 0 &&
               (members = capture_members(manager->capture, session->slot)).all.len == 0) {
        AUTO_FREE char *message =
            xasprintf("No task matches the session's target now: %s.", session->target);
        json_object *unmatched = json_set_object(request->reply, "unmatched");
        json_set_text(unmatched, "what", "target");
        json_set_text(unmatched, "message", message);
    }
    pthread_mutex_unlock(&manager->lifecycle);

    json_object *list = json_set_array(request->reply, "threads");
    vec_foreach(member, &members.all) {
        json_object *thread = json_set_object(list, NULL);
        json_set_int(thread, "pid", member->pid);
        json_set_int(thread, "tid", member->tid);
        json_set_text(thread, "comm", member->comm);
    }
    return r;
}

static const struct method {
    const char *name;
    int (*run)(struct request *request, struct error *err);
    bool (*confirm)(struct request *request);
    bool is_serial;
    int (*stream)(struct methods *methods, struct call *call, const struct request *request,
                  struct error *err);
    bool only_reads;
} method_table[] = {
    {"Start", method_start, confirm_start, true},
    {"Stop", method_stop, confirm_stop, true},
    {"Remove", method_remove, confirm_remove, true},
    {"List", method_list, .only_reads = true},
    {"Describe", method_describe, .only_reads = true},
    {"Threads", method_threads, .is_serial = true, .only_reads = true},
    {"Status", method_status, .only_reads = true},
    {"Events", method_events},
    {"Mark", method_mark, confirm_mark},
    {"Doctor", method_doctor, confirm_doctor},
    {"Trigger", method_trigger, confirm_triggers},
    {"Triggers", method_triggers, .only_reads = true},
    {"RemoveTrigger", method_remove_trigger, confirm_triggers},
    {"KeptSnapshots", method_kept_snapshots, .only_reads = true},
    {"DeleteSnapshot", method_delete_snapshot, confirm_triggers},
    {"Watch", method_watch, .stream = stream_watch, .only_reads = true},
};

struct work {
    uv_work_t uv;
    uv_timer_t timer;
    uint64_t pause_ms;
    struct work_queue *queue; /* NULL if it waits in none */
    uint64_t round;           /* 0 for an administrator's */
    struct call *call;
    const struct method *method;
    struct ucred peer;
    struct caller caller;
    struct request request;
    int result;
    struct error err;
};

static void do_work(uv_work_t *uv) {
    struct work *work = container_of(uv, struct work, uv);
    work->request.began_ns = monotonic_ns();
    work->caller = manager_identify(work->request.manager, &work->peer);
    bool is_held_back = !work->method->only_reads && TAKE(work->caller.is_reader, false);
    work->result = work->method->run(&work->request, &work->err);
    struct error *err = &work->err;
    if (work->result < 0 && is_held_back &&
        (err->kind == ERROR_NO_SUCH_SESSION || err->kind == ERROR_NOT_FOUND))
        error_set(err, err->kind,
                  "the read-group cannot change what is another user's, and of your own %s",
                  err->message);
}

static void free_work(uv_handle_t *timer) {
    free(container_of((uv_timer_t *)timer, struct work, timer));
}

static void try_reply(uv_timer_t *timer) {
    struct work *work = container_of(timer, struct work, timer);
    const struct method *method = work->method;
    if (work->result >= 0 && method->confirm && !method->confirm(&work->request)) {
        work->pause_ms = MIN(work->pause_ms * 5 / 4 + 1, CONFIRM_MAX_PAUSE_MS);
        uv_timer_start(timer, try_reply, work->pause_ms, 0);
        return;
    }
    AUTO_JSON json_object *reply = work->request.reply;
    if (work->result >= 0 && method->stream)
        work->result =
            method->stream(work->request.methods, work->call, &work->request, &work->err);
    if (work->result < 0)
        call_fail(work->call, &work->err);
    else if (!method->stream)
        call_reply(work->call, TAKE_PTR(reply));
    uv_close((uv_handle_t *)timer, free_work);
}

static void finish_work(uv_work_t *uv, int status);

static void begin_next(struct work_queue *queue) {
    struct work *next = NULL;
    vec_foreach(work, &queue->waiting)
        next = next && next->round <= (*work)->round ? next : *work;
    queue->running_ns = next ? monotonic_ns() : 0;
    if (!next) {
        vec_free(&queue->waiting);
        return;
    }
    vec_remove(&queue->waiting, next);
    queue->round = MAX(queue->round, next->round);
    uv_queue_work(next->request.methods->loop, &next->uv, do_work, finish_work);
}

/* A user has one call in each round. */
static void enqueue(struct work_queue *queue, struct work *work) {
    work->queue = queue;
    work->round = call_principal(work->call).is_ordinary ? queue->round + 1 : 0;
    vec_foreach(other, &queue->waiting) {
        if (work->round && (*other)->peer.uid == work->peer.uid)
            work->round = MAX(work->round, (*other)->round + 1);
    }
    vec_push(&queue->waiting, work);
    if (!queue->running_ns)
        begin_next(queue);
}

static void finish_work(uv_work_t *uv, int status) {
    struct work *work = container_of(uv, struct work, uv);
    struct methods *methods = work->request.methods;
    if (work->queue)
        begin_next(work->queue);
    uv_timer_init(methods->loop, &work->timer);
    try_reply(&work->timer);
}

void methods_init(struct methods *methods) {
    methods->loop = uv_default_loop();
    methods->probe.run = doctor_probe;
}

static int open_recording(struct manager *manager, const char *name, const struct caller *caller,
                          struct source **ret, struct error *err) {
    bool is_service = manager_takes_as_service(manager, name, caller);
    int r = manager_open(manager, is_service ? HOST_SESSION : name, caller, false, ret, err);
    if (r >= 0 && is_service)
        (*ret)->service = name;
    return r;
}

static int run_query(void *context, struct call *call, const struct observer *observer,
                     json_object **ret_reply, struct error *err) {
    struct methods *methods = context;
    struct caller caller = manager_identify(methods->manager, call_peer(call));
    json_object *parameters = call_parameters(call);
    bool is_diff = streq(call_method(call), "Diff");
    const char *name =
        json_get_text(is_diff ? json_get(parameters, "after") : parameters, "session", NULL);
    const char *earlier_name =
        is_diff ? json_get_text(json_get(parameters, "before"), "session", NULL) : NULL;
    AUTO(source_freep) struct source *source = NULL;
    AUTO(source_freep) struct source *earlier = NULL;
    int r = open_recording(methods->manager, name, &caller, &source, err);
    if (r >= 0 && earlier_name)
        r = open_recording(methods->manager, earlier_name, &caller, &earlier, err);
    if (r < 0)
        return r;
    struct stored_options stored = stored_source_options(source);
    const char *unwritten = stored.tail_cause ?: stored.warning;
    if (unwritten && json_get_bool(parameters, "complete", false))
        return error_set(err, ERROR_FAILED, "%s", unwritten);
    struct query_request query = {access_owner(&caller),
                                  manager_limits(methods->manager),
                                  call_method(call),
                                  parameters,
                                  source,
                                  earlier};
    return query_process_run(&methods->queries, &query, observer, ret_reply, err);
}

void methods_dispatch(void *context, struct call *call) {
    struct methods *methods = context;
    const struct method *method = method_table, *end = method_table + ARRAY_LEN(method_table);
    while (method < end && !streq(method->name, call_method(call)))
        method++;
    if (method == end) {
        call_start_job(call,
                       streq(call_method(call), "FetchSnapshot") ? job_fetch_snapshot : run_query);
        return;
    }

    struct work *work = xnew(struct work, 1);
    work->call = call;
    work->method = method;
    work->peer = *call_peer(call);
    work->request = (struct request){
        .methods = methods,
        .manager = methods->manager,
        .triggers = methods->triggers,
        .caller = &work->caller,
        .parameters = call_parameters(call),
        .reply = json_object_new_object(),
        .session = json_get_text(call_parameters(call), "session", NULL),
        .pid = work->peer.pid,
        .load = server_load(methods->server),
    };
    if (method->is_serial)
        enqueue(&methods->serial, work);
    else if (call_principal(call).is_ordinary)
        enqueue(&methods->ordinary, work);
    else
        uv_queue_work(methods->loop, &work->uv, do_work, finish_work);
}
