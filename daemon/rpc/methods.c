#include "rpc/methods.h"

#include "protocol/answer.h"
#include "protocol/answer_diff.h"

static int method_start(struct request *request, struct error *err) {
    AUTO(settings_free) struct settings settings = {};
    int r = settings_parse(request->parameters, &settings, err);
    return r < 0 ? r
                 : manager_start(request->manager, &settings, request->caller, request->reply, err);
}

static int method_stop(struct request *request, struct error *err) {
    return manager_stop(request->manager, request->session, request->caller, request->reply, err);
}

static int method_remove(struct request *request, struct error *err) {
    return manager_remove(request->manager, request->session, request->caller, request->reply, err);
}

static int method_list(struct request *request, struct error *err) {
    struct manager *manager = request->manager;
    struct capture_status status;
    capture_status(manager->capture, &status, NULL);
    json_object *list = json_set_array(request->reply, "sessions");
    pthread_mutex_lock(&manager->lock);
    vec_foreach(session, &manager->sessions) {
        if (access_may_see(request->caller, *session))
            json_set(list, NULL, manager_describe(*session, &status));
    }
    pthread_mutex_unlock(&manager->lock);
    return 0;
}

static int method_describe(struct request *request, struct error *err) {
    struct manager *manager = request->manager;
    struct capture_status status;
    struct session *session = NULL;
    capture_status(manager->capture, &status, NULL);
    pthread_mutex_lock(&manager->lock);
    int r = manager_find(manager, request->session, request->caller, &session, err);
    if (r >= 0)
        json_set(request->reply, "session", manager_describe(session, &status));
    pthread_mutex_unlock(&manager->lock);
    return r;
}

static int method_threads(struct request *request, struct error *err) {
    struct manager *manager = request->manager;
    struct session *session = NULL;
    AUTO(vec_free) struct members members = {};
    pthread_mutex_lock(&manager->lifecycle); /* so that the slot stays the session's */
    pthread_mutex_lock(&manager->lock);
    int r = manager_find(manager, request->session, request->caller, &session, err);
    if (r >= 0)
        json_set_text(request->reply, "session", session->settings.name);
    bool live = r >= 0 && session->state == SESSION_RECORDING;
    if (r >= 0 && !live)
        json_set_text(request->reply, "reason", session->reason ?: "it was stopped");
    AUTO_FREE char *vacancy =
        live ? xasprintf("No task matches the session's target now: %s.", session->target) : NULL;
    unsigned slot = live ? session->slot : 0;
    pthread_mutex_unlock(&manager->lock);
    if (live)
        members = capture_members(manager->capture, slot);
    pthread_mutex_unlock(&manager->lifecycle);

    if (live && members.all.len == 0) {
        json_object *unmatched = json_set_object(request->reply, "unmatched");
        json_set_text(unmatched, "what", "target");
        json_set_text(unmatched, "message", vacancy);
    }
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
    int (*stream)(struct methods *methods, struct call *call, const struct request *request,
                  struct error *err);
} method_table[] = {
    {"Start", method_start},
    {"Stop", method_stop},
    {"Remove", method_remove},
    {"List", method_list},
    {"Describe", method_describe},
    {"Threads", method_threads},
    {"Status", method_status},
    {"Events", method_events},
    {"Mark", method_mark},
    {"Doctor", method_doctor},
    {"Trigger", method_trigger},
    {"Triggers", method_triggers},
    {"RemoveTrigger", method_remove_trigger},
    {"KeptSnapshots", method_kept_snapshots},
    {"DeleteSnapshot", method_delete_snapshot},
    {"Watch", method_watch, stream_watch},
};

struct work {
    uv_work_t uv;
    struct call *call;
    const struct method *method;
    struct methods *methods;
    struct ucred peer;
    struct caller caller;
    struct request request;
    int result;
    struct error err;
};

static void do_work(uv_work_t *uv) {
    struct work *work = container_of(uv, struct work, uv);
    work->caller = manager_identify(work->request.manager, &work->peer);
    work->result = work->method->run(&work->request, &work->err);
}

static void finish_work(uv_work_t *uv, int status) {
    AUTO_FREE struct work *work = container_of(uv, struct work, uv);
    AUTO_JSON json_object *reply = work->request.reply;
    if (work->result >= 0 && work->method->stream)
        work->result = work->method->stream(work->methods, work->call, &work->request, &work->err);
    if (work->result < 0)
        call_fail(work->call, &work->err);
    else if (!work->method->stream)
        call_reply(work->call, TAKE_PTR(reply));
}

int methods_open(void *context, const char *session, const struct caller *caller,
                 struct source **ret, struct error *err) {
    struct methods *methods = context;
    struct source *source = NULL;
    struct manager *manager = methods->manager;
    int r = manager_open(manager, session, caller, &source, err);
    if (!source)
        return r;
    source->scratch_dir = manager->state.path;
    source->resolver = debug_queries_resolver(&methods->debug_queries);
    source->resolver.is_restricted = !caller->is_admin;
    source->resolver.uid = caller->uid;
    source->resolver.debuginfod = manager_limits(manager).debuginfod && caller->is_admin;
    *ret = source;
    return 0;
}

static int open_source(struct methods *methods, struct call *call, json_object *parameters,
                       struct source **ret, struct error *err) {
    struct caller caller = manager_identify(methods->manager, call_peer(call));
    return methods_open(methods, json_get_text(parameters, "session", NULL), &caller, ret, err);
}

static struct observer with_limits(const struct methods *methods, struct observer observer) {
    observer.memory_bytes = (size_t)manager_limits(methods->manager).query_bytes;
    return observer;
}

static int run_query(void *context, struct call *call, const struct observer *observer,
                     json_object **ret_reply, struct error *err) {
    json_object *parameters = call_parameters(call);
    AUTO(source_freep) struct source *source = NULL;
    int r = open_source(context, call, parameters, &source, err);
    struct observer limited = with_limits(context, *observer);
    return source ? answer(source, call_method(call), parameters, &limited, ret_reply, err) : r;
}

static int run_diff(void *context, struct call *call, const struct observer *observer,
                    json_object **ret_reply, struct error *err) {
    json_object *parameters = call_parameters(call), *later = json_get(parameters, "after");
    json_object *earlier = json_get(parameters, "before");
    AUTO(source_freep) struct source *before = NULL;
    AUTO(source_freep) struct source *after = NULL;
    int r = open_source(context, call, later, &after, err);
    if (r >= 0 && json_get(earlier, "session"))
        r = open_source(context, call, earlier, &before, err);
    if (r < 0)
        return r;
    struct observer limited = with_limits(context, *observer);
    return answer_diff((struct source *[]){before ?: after, after}, parameters, &limited, ret_reply,
                       err);
}

void methods_dispatch(void *context, struct call *call) {
    struct methods *methods = context;
    const struct method *method = method_table, *end = method_table + ARRAY_LEN(method_table);
    while (method < end && !streq(method->name, call_method(call)))
        method++;
    if (method == end) {
        struct job job = {.work = run_query, .context = methods};
        if (streq(call_method(call), "Diff"))
            job.work = run_diff;
        else if (streq(call_method(call), "FetchSnapshot"))
            job.work = job_fetch_snapshot;
        call_start_job(call, &job);
        return;
    }

    struct work *work = xnew(struct work, 1);
    work->call = call;
    work->method = method;
    work->methods = methods;
    work->peer = *call_peer(call);
    work->request = (struct request){
        .manager = methods->manager,
        .triggers = methods->triggers,
        .caller = &work->caller,
        .parameters = call_parameters(call),
        .reply = json_object_new_object(),
        .session = json_get_text(call_parameters(call), "session", NULL),

        .load = server_load(methods->server),
    };
    uv_queue_work(methods->loop, &work->uv, do_work, finish_work);
}
