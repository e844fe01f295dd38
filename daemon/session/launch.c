#include "session/launch.h"

#include "proc/procfs.h"
#include "tasks/cgroups.h"

#define DESCRIBED_IDS 3

#define USUAL_SAMPLED "cpu-clock"
#define USUAL_COUNTED "task-clock,context-switches,cpu-migrations,page-faults"
#define USUAL_HARDWARE "cycles,instructions,branches,branch-misses"

struct resolver {
    struct buffer scratch, words;
    char *name; /* empty until something suggests one */
    struct warnings *warnings;
};

/* Checks the ids, puts them in words, and lists their processes. */
static int resolve_ids(struct resolver *resolver, const id_list *ids, bool are_threads,
                       id_list *pids, struct error *err) {
    const char *noun = are_threads ? "thread" : "process";
    for (size_t i = 0; i < ids->len; i++) {
        int32_t id = ids->items[i];
        struct proc_status status;
        char comm[COMM_BYTES];
        if (procfs_status(id, &resolver->scratch, &status) < 0 ||
            procfs_comm(are_threads ? id : status.pid, &resolver->scratch, comm) < 0)
            return error_set(err, ERROR_NO_SUCH_PROCESS,
                             "there is no %s %" PRId32 "; find its id with %s", noun, id,
                             are_threads ? "ps -eL" : "pgrep or ps");
        if (!are_threads && status.pid != id)
            vec_push(&resolver->warnings->all,
                     xasprintf("%" PRId32 " is a thread of process %" PRId32
                               ", all of which is recorded; --tid records one thread",
                               id, status.pid));
        vec_push(pids, status.pid);
        if (!resolver->name[0])
            session_name_from(comm, resolver->name);
        if (i < DESCRIBED_IDS)
            buffer_printf(&resolver->words, "%s%s%" PRId32 " (%s)", resolver->words.len ? ", " : "",
                          i             ? ""
                          : are_threads ? "TID "
                                        : "PID ",
                          are_threads ? id : status.pid, comm);
    }
    if (ids->len > DESCRIBED_IDS)
        buffer_printf(&resolver->words, ", %zu more", ids->len - DESCRIBED_IDS);
    id_list_sort(pids);
    return 0;
}

int launch_resolve_target(struct session *session, char name[SESSION_NAME_BYTES],
                          struct warnings *warnings, struct error *err) {
    struct target *target = &session->settings.target;
    struct resolver resolver = {.name = name, .warnings = warnings};
    AUTO(vec_free) id_list given = TAKE(target->pids, (id_list){});
    name[0] = '\0';
    int r = resolve_ids(&resolver, &given, false, &target->pids, err);
    if (given.len && !target->childless)
        buffer_put_text(&resolver.words, " and descendants");
    if (r >= 0)
        r = resolve_ids(&resolver, &target->tids, true, &session->tid_owners, err);
    vec_foreach(selector, &target->selectors) {
        buffer_put_text(&resolver.words, resolver.words.len ? ", " : "");
        selector_append_words(selector, &resolver.words);
        if (!name[0])
            session_name_from(selector_session_name(selector, &resolver.scratch), name);
    }
    vec_foreach(pid, &target->pids)
        vec_push(&session->roots, *pid);
    session->target = buffer_text(&resolver.words);
    buffer_free(&resolver.scratch);
    return r >= 0 && target_uses_cgroups(target) ? cgroups_check(err) : r;
}

void launch_find_tid_owners(struct session *session) {
    AUTO(buffer_free) struct buffer scratch = {};
    struct proc_status status;
    vec_foreach(tid, &session->settings.target.tids) {
        if (procfs_status(*tid, &scratch, &status) >= 0)
            vec_push(&session->tid_owners, status.pid);
    }
}

/* The items are joined first, since an event or a group may have commas of its own. */
static int resolve_names(struct event_names *names, const char *usual, const char *parameter,
                         struct events *events, struct error *err) {
    AUTO(buffer_free) struct buffer text = {};
    vec_foreach(name, &names->all)
        buffer_printf(&text, "%s%s", text.len ? "," : "", *name);
    if (events_parse("", names->all.len ? buffer_text(&text) : usual, events, err) < 0)
        return err->kind == ERROR_INVALID ? error_parameter(err, parameter, "%s", err->message)
                                          : -EINVAL;

    size_t kept = 0;
    vec_foreach(event, &events->all) {
        bool repeated = false;
        for (size_t i = 0; i < kept; i++)
            repeated |= (event_same(event, &events->all.items[i]) &&
                         event->period == events->all.items[i].period &&
                         event->frequency_hz == events->all.items[i].frequency_hz) ||
                        streq(event->name, events->all.items[i].name);
        if (!repeated)
            events->all.items[kept++] = *event;
    }
    events->all.len = kept;
    return 0;
}

static void spell_names(struct event_names *names, const struct events *events) {
    event_names_free(names);
    for (size_t i = 0; i < events->all.len; i++) {
        const struct event *event = &events->all.items[i];
        bool opens = event->group && (i == 0 || event[-1].group != event->group);
        bool closes = event->group && (i + 1 == events->all.len || event[1].group != event->group);
        vec_push(&names->all,
                 xasprintf("%s%s%s", opens ? "{" : "", event_spelling(event), closes ? "}" : ""));
    }
}

static void add_usual_hardware(struct events *counted) {
    AUTO(vec_free) struct events hardware = {};
    events_parse("", USUAL_HARDWARE, &hardware, NULL);
    vec_foreach(event, &hardware.all) {
        if (event_probe(event) >= 0)
            vec_push(&counted->all, *event);
    }
}

int launch_resolve_events(struct session *session, struct error *err) {
    struct settings *settings = &session->settings;
    int r = resolve_names(&settings->events, USUAL_SAMPLED, "events", &session->sampled, err);
    if (r >= 0 && settings->counts)
        r = resolve_names(&settings->counted, USUAL_COUNTED, "count", &session->counted, err);
    if (r < 0)
        return r;
    if (session->sampled.all.len > RECORDING_MAX_EVENTS)
        return error_parameter(err, "events", "a session can sample at most %d events",
                               RECORDING_MAX_EVENTS);
    if (settings->counts && settings->counted.all.len == 0)
        add_usual_hardware(&session->counted);

    vec_foreach(event, &session->sampled.all) {
        if (event->class == EVENT_PACKAGE)
            return error_parameter(err, "events",
                                   "%s belongs to no thread, so it can be counted but not sampled",
                                   event->name);
        if (event->slots_config)
            return error_parameter(err, "events",
                                   "%s is a topdown metric, which can be counted but not sampled",
                                   event->name);
        vec_push(&session->recorded, {event->name, event->is_clock ? "ns" : "events"});
    }
    spell_names(&settings->events, &session->sampled);
    spell_names(&settings->counted, &session->counted);
    return 0;
}

static void define_counters(struct session *session, const struct count_plan *plan,
                            struct warnings *warnings) {
    for (size_t i = 0; i < plan->places.len; i++) {
        const struct event *event = &session->counted.all.items[i];
        bool supported = plan->places.items[i].supported;
        unsigned flags = (supported ? 0 : COUNTER_UNSUPPORTED) |
                         (event->class == EVENT_PACKAGE ? COUNTER_PER_PACKAGE : 0) |
                         (event->is_gauge ? COUNTER_GAUGE : 0);
        vec_push(&session->counters, {{event->name, event->unit, event->scale, flags}});
        if (!supported)
            vec_push(&warnings->all, xasprintf("this machine cannot count %s", event->name));
    }
}

int launch_recording(struct manager *manager, struct session *session, const char *gap_cause,
                     struct warnings *warnings, struct error *err) {
    struct settings *settings = &session->settings;
    AUTO(count_plan_free) struct count_plan plan = {};
    int r = count_plan_make(&session->counted, count_group_probe, &plan, err);
    if (r < 0)
        return r;
    define_counters(session, &plan, warnings);

    int64_t earlier_ns =
        gap_cause[0] && streq(session->boot_id, manager->state.boot_id) ? session->known_ns : 0;
    session->known_ns = session->launched_ns = monotonic_ns();
    memcpy(session->boot_id, manager->state.boot_id, sizeof(session->boot_id));

    bool is_ordinary = settings->target.restricted;
    int64_t max_size_bytes =
        MIN(settings->max_size_bytes,
            is_ordinary ? manager->limits.user_bytes : manager->limits.total_bytes);
    session->recording = recording_new(&(struct recording_options){
        .output = session_dir_output(session->dir, WRITER_BUFFER_BYTES / (is_ordinary ? 16 : 1)),
        .max_size_bytes = (uint64_t)max_size_bytes,
        .boot_id = manager->state.boot_id,
        .gap_cause = gap_cause,
        .events = session->recorded.items,
        .event_count = session->recorded.len,
        .counters = session->counters.items,
        .counter_count = session->counters.len,
        .has_wall_time = settings->off_cpu,
        .has_wakers = !capture_without_bpf(manager->capture),
        .held_events = (unsigned)settings->memory << HOLDING_RESIDENT | (unsigned)settings->heap
                                                                            << HOLDING_HEAP,
        .hides_kernel = settings->target.restricted,
        .pubsub = &manager->pubsub,
        .subject = session_subject(session),
    });
    struct capture_request request = {
        .target = &settings->target,
        .roots = session->roots,
        .tid_owners = session->tid_owners,
        .sampling = settings->sampling,
        .off_cpu = settings->off_cpu,
        .memory = settings->memory,
        .heap = settings->heap,
        .events = session->sampled.all.items,
        .recorded = session->recorded.items,
        .event_count = session->recorded.len,
        .plan = &plan,
        .counters = session->counters.items,
        .recording = session->recording,
        .max_slowdown = settings->max_slowdown_percent / 100,
        .may_probe = !is_ordinary || manager->limits.user_probes,
        .earlier_ns = earlier_ns,
        .heap_cost = &session->heap_cost,
        .switch_cost = &session->switch_cost,
    };
    r = capture_start(manager->capture, &request, &session->slot, warnings, err);
    if (r < 0)
        recording_free(TAKE_PTR(session->recording));
    int64_t spent_ns = gap_cause[0] ? (realtime_usec() - session->started_usec) * NS_PER_USEC : 0;
    if (r >= 0 && settings->for_ns)
        session->deadline_ns = monotonic_ns() + settings->for_ns - spent_ns;
    return r;
}
