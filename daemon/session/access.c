#include "session/access.h"

#include <grp.h>
#include <pwd.h>

#include "base/clock.h"
#include "proc/procfs.h"

static bool is_in_group(const struct ucred *peer, gid_t group) {
    char scratch[16384];
    struct passwd user, *found = NULL;
    if (peer->gid == group)
        return true;
    if (getpwuid_r(peer->uid, &user, scratch, sizeof(scratch), &found) != 0 || !found)
        return false;
    int count = (int)sysconf(_SC_NGROUPS_MAX);
    AUTO_FREE gid_t *groups = xnew(gid_t, (size_t)count);
    count = getgrouplist(user.pw_name, user.pw_gid, groups, &count);
    for (int i = 0; i < count; i++)
        if (groups[i] == group)
            return true;
    return false;
}

struct caller access_identify(const struct ucred *peer, const struct limits *limits) {
    bool is_admin = peer->uid == 0 || peer->uid == geteuid() ||
                    (limits->admin_gid >= 0 && is_in_group(peer, (gid_t)limits->admin_gid));
    return (struct caller){
        .uid = peer->uid,
        .gid = peer->gid,
        .is_admin = is_admin,
        .is_reader =
            !is_admin && limits->read_gid >= 0 && is_in_group(peer, (gid_t)limits->read_gid),
    };
}

/* Only for a clear answer. It is the task table that keeps others' tasks out, now and later. */
static int check_owner(const id_list *ids, const struct target *target, struct error *err) {
    AUTO(buffer_free) struct buffer scratch = {};
    vec_foreach(id, ids) {
        struct proc_status status;
        if (procfs_status(*id, &scratch, &status) >= 0 && !target_may_see(target, &status.owner))
            return error_set(err, ERROR_DENIED,
                             "you may record only what you could ptrace, and %" PRId32
                             " is another user's or has privileges; use sudo, or ask to join the "
                             "admin-group of perfd.conf",
                             *id);
    }
    return 0;
}

/* A tracepoint or a package's counter tells of more than the user's own tasks. */
static int check_events(const struct events *events, struct error *err) {
    vec_foreach(event, &events->all) {
        if (event->class == EVENT_PACKAGE || event->variants[0].type == PERF_TYPE_TRACEPOINT)
            return error_set(err, ERROR_DENIED, "only an administrator may use %s", event->name);
    }
    return 0;
}

/* An event's own rate takes the place of the session's. That of a period is known only for a clock,
 * so no limit could hold an ordinary user's. */
static int check_own_rates(const struct session *session, int64_t max_hz, struct error *err) {
    vec_foreach(event, &session->sampled.all) {
        if (session->settings.target.restricted && (event->period || event->frequency_hz))
            return error_set(err, ERROR_DENIED,
                             "only an administrator may give %s a rate of its own; use -F",
                             event->name);
        if (event->frequency_hz > max_hz ||
            (event->is_clock && event->period && event->period < (uint64_t)(NS_PER_SEC / max_hz)))
            return error_set(err, ERROR_LIMIT,
                             "%s is too fast: the most is %" PRId64
                             " Hz, by max-frequency in perfd.conf",
                             event->name, max_hz);
    }
    return 0;
}

static int check_host_cost(const char *option, const char *slowed, enum choice allowed,
                           bool is_cheap, struct error *err) {
    if (allowed == CHOICE_YES || (allowed == CHOICE_AUTO && is_cheap))
        return 0;
    return error_set(err, ERROR_DENIED,
                     "--%s slows every %s on this host, so it is for administrators; "
                     "use sudo, or ask for \"user-%s = yes\" in perfd.conf",
                     option, slowed, option);
}

/* BPF reads counters only as members come and go, but it cannot read a topdown metric. */
static bool is_cheap_to_count(const struct events *events, const struct limits *limits) {
    bool is_cheap = limits->bpf == CHOICE_YES;
    vec_foreach(event, &events->all)
        is_cheap &= !event->slots_config;
    return is_cheap;
}

static int check_allowed(const struct session *session, const struct limits *limits,
                         struct error *err) {
    const struct target *target = &session->settings.target;
    bool is_user = target->restricted && limits->user_frequency_hz < limits->frequency_hz;
    int64_t max_hz = is_user ? limits->user_frequency_hz : limits->frequency_hz;
    if (session->settings.sampling.frequency_hz > max_hz)
        return error_set(err, ERROR_LIMIT,
                         "the most is %" PRId64 " Hz, by %smax-frequency in perfd.conf", max_hz,
                         is_user ? "user-" : "");
    if (session->settings.heap && target_is_everything(target))
        return error_set(err, ERROR_LIMIT,
                         "--heap slows what it probes, so it is not for the whole host; name a "
                         "process or a service, or use --memory");
    int r = check_own_rates(session, max_hz, err);
    if (r < 0 || !target->restricted)
        return r;
    if (session->settings.off_cpu)
        r = check_host_cost("off-cpu", "context switch", limits->user_off_cpu,
                            limits->bpf == CHOICE_YES, err);
    if (r >= 0 && session->settings.memory)
        r = check_host_cost("memory", "page fault", limits->user_memory, limits->bpf == CHOICE_YES,
                            err);
    if (r >= 0 && session->settings.counts)
        r = check_host_cost("count", "context switch", limits->user_count,
                            is_cheap_to_count(&session->counted, limits), err);
    if (r >= 0)
        r = check_owner(&target->pids, target, err);
    if (r >= 0)
        r = check_owner(&target->tids, target, err);
    if (r >= 0)
        r = check_events(&session->sampled, err);
    return r < 0 ? r : check_events(&session->counted, err);
}

/* Sessions with equal settings share their rings, but each pays for them, as it may outlast the
 * others. */
static int measure_cost(struct session *session, const struct limits *limits, struct error *err) {
    struct settings *settings = &session->settings;
    AUTO(count_plan_free) struct count_plan plan = {};
    int r = count_plan_make(&session->counted, count_group_probe, &plan, err);
    struct capture_request request = {
        .sampling = settings->sampling,
        .off_cpu = settings->off_cpu,
        .memory = settings->memory,
        .heap = settings->heap,
        .events = session->sampled.all.items,
        .event_count = session->sampled.all.len,
        .plan = &plan,
    };
    settings->ring_bytes = (int64_t)perf_source_ring_bytes(&request, limits->bpf == CHOICE_YES);
    settings->sampling_hz = (int64_t)session->sampled.all.len * settings->sampling.frequency_hz;
    return r;
}

static int64_t amount_of(const struct session *session, enum quota_resource resource) {
    return resource == QUOTA_RING_BYTES    ? session->settings.ring_bytes
           : resource == QUOTA_SAMPLING_HZ ? session->settings.sampling_hz
                                           : 1;
}

static int check_budget(const struct session *session, struct session *const *all, size_t count,
                        const struct limits *limits, struct error *err) {
    static const enum quota_resource resources[] = {QUOTA_SESSIONS, QUOTA_RECORDINGS,
                                                    QUOTA_RING_BYTES, QUOTA_SAMPLING_HZ};
    int r = 0;
    for (size_t i = 0; r >= 0 && i < ARRAY_LEN(resources); i++) {
        bool is_listing = resources[i] == QUOTA_SESSIONS, is_listed = session->declaration != NULL;
        struct quota_usage usage = {session_owner(session)};
        for (size_t k = 0; k < count; k++) {
            is_listed |= all[k] == session;
            if (all[k] != session && (is_listing || all[k]->recording))
                quota_usage_add(&usage, session_owner(all[k]), amount_of(all[k], resources[i]));
        }
        /* A session that is resumed has its place in the list, and a standing one always has. */
        if (!is_listing || !is_listed)
            r = quota_check(limits, resources[i], &usage, amount_of(session, resources[i]), err);
    }
    return r;
}

int access_admit_session(struct session *session, struct session *const *all, size_t count,
                         const struct limits *limits, struct error *err) {
    int r = check_allowed(session, limits, err);
    if (r >= 0 && session->settings.target.restricted)
        r = measure_cost(session, limits, err);
    return r < 0 ? r : check_budget(session, all, count, limits, err);
}

int access_check_sampled(const struct events *events, struct error *err) {
    vec_foreach(event, &events->all) {
        if (event_probe(event) == -EOPNOTSUPP)
            return error_set(err, ERROR_INVALID,
                             "this machine cannot sample %s; 'perfctl events' lists what it has",
                             event->name);
    }
    return 0;
}
