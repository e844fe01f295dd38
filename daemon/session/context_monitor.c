#include "session/context_monitor.h"

#include <sys/resource.h>
#include <xxhash.h>

#include "tasks/cgroups.h"

#define ROUND_NS (800 * NS_PER_MSEC)
#define BUSY_NS (2 * NS_PER_SEC)

/* Of the cgroups above a sampled one, only this many of the outermost are read. */
#define MAX_ANCESTORS 6

struct round {
    struct context_monitor *monitor;
    int64_t now_ns;
    session_mask session; /* whose cgroups are being listed */
    size_t room;          /* for cgroups that no session has asked for yet */
    session_mask sampled; /* the sessions that have had samples lately */
    bool is_busy;
};

/* The path is the first `length` bytes of `path`; with none it is the host. NULL without room. */
static struct monitored *want(struct round *round, const char *path, size_t length) {
    struct context_monitor *monitor = round->monitor;
    uint64_t key = XXH3_64bits(path, length);
    struct monitored *entry = table_find(&monitor->all, &key);
    if (length && !(entry && entry->sessions)) {
        if (!round->room)
            return NULL;
        round->room--;
    }
    if (!entry) {
        AUTO_FREE char *cgroup = xasprintf("%.*s", (int)length, path);
        AUTO_FREE char *directory =
            xasprintf("%s%s", length ? monitor->mount : monitor->proc_dir ?: "/proc", cgroup);
        entry = table_put(&monitor->all, &key, NULL);
        context_files_init(&entry->files, directory, cgroup);
        /* With both hierarchies, systemd and container runtimes use the same paths in each. */
        if (length && streq(monitor->mount, "/sys/fs/cgroup/unified"))
            entry->files.v1_cpu_stat = xasprintf("/sys/fs/cgroup/cpu%s/cpu.stat", cgroup);
    }
    entry->sessions |= round->session;
    return entry;
}

static void want_cgroup(void *context, const char *path, int64_t sampled_ns) {
    struct round *round = context;
    bool is_busy = round->now_ns - sampled_ns < BUSY_NS;
    round->sampled |= round->session;
    round->is_busy |= is_busy;
    /* A path that climbs is outside perfd's cgroup namespace. */
    if (!round->monitor->mount || path[0] != '/' || after_prefix(path, "/.."))
        return;
    struct monitored *entry = want(round, path, strlen(path));
    if (!entry)
        return;
    entry->demand.is_sampled = true;
    entry->demand.is_busy |= is_busy;
    const char *end = path;
    for (int depth = 0; end && depth <= MAX_ANCESTORS; depth++, end = strchr(end + 1, '/')) {
        entry = want(round, path, MAX((size_t)(end - path), 1));
        if (entry)
            entry->demand.is_busy |= is_busy;
    }
}

static void list_wanted(struct round *round, const struct monitored_sessions *sessions,
                        session_mask some) {
    mask_foreach(slot, some) {
        round->session = SLOT_MASK(slot);
        recording_each_cgroup(sessions->recordings[slot], round->now_ns, want_cgroup, round);
    }
}

static void drop_unwanted(struct context_monitor *monitor) {
    for (size_t i = monitor->all.len; i-- > 0;) {
        struct monitored *entry = &monitor->all.items[i];
        if (entry->sessions)
            continue;
        context_files_free(&entry->files);
        table_remove(&monitor->all, entry);
    }
}

/* A session without samples has nothing for the host's pressure to explain. */
static void pass_on(const struct context_news *news, const struct monitored_sessions *sessions,
                    session_mask wanting, session_mask sampled, session_mask urgent) {
    mask_foreach(slot, wanting) {
        struct recording *recording = sessions->recordings[slot];
        for (size_t i = 0; i < news->count; i++)
            if (sampled & SLOT_MASK(slot) || news->readings[i].oom_kills)
                recording_add_reading(recording, &news->readings[i]);
        if (news->ooms.cgroup && (news->ooms.kills || urgent & SLOT_MASK(slot)))
            recording_add_oom_reading(recording, &news->ooms);
    }
}

void context_monitor_run(struct context_monitor *monitor, const struct monitored_sessions *sessions,
                         int64_t now_ns) {
    if (!sessions->live)
        context_monitor_free(monitor);
    if (!sessions->live || (now_ns < monitor->due_ns && !sessions->urgent))
        return;
    monitor->due_ns = now_ns + ROUND_NS;
    if (!monitor->all.len) {
        struct rlimit files = {};
        getrlimit(RLIMIT_NOFILE, &files);
        monitor->max_cgroups = MIN(files.rlim_cur / 4 / CONTEXT_COUNTERS, MONITOR_MAX_CGROUPS);
        monitor->mount = monitor->cgroup_dir ?: cgroups_mount();
    }
    vec_foreach(entry, &monitor->all) {
        entry->earlier_sessions = TAKE(entry->sessions, 0);
        entry->demand = (struct context_demand){};
    }

    struct round round = {monitor, now_ns, .room = monitor->max_cgroups};
    list_wanted(&round, sessions, sessions->live & ~sessions->ordinary);
    round.room = MIN(round.room, MONITOR_ORDINARY_CGROUPS);
    list_wanted(&round, sessions, sessions->live & sessions->ordinary);
    round.session = sessions->live;
    want(&round, "", 0)->demand = (struct context_demand){round.sampled != 0, round.is_busy};
    drop_unwanted(monitor);

    session_mask urgent = sessions->urgent;
    mask_foreach(slot, sessions->live)
        urgent |= recording_holds_kills(sessions->recordings[slot]) ? SLOT_MASK(slot) : 0;
    vec_foreach(entry, &monitor->all) {
        entry->demand.is_urgent = entry->sessions & urgent;
        if (entry->sessions & ~entry->earlier_sessions) /* they have yet to hear of its memory */
            entry->files.told_memory = (struct context_reading){};
        struct context_news news = context_files_read(&entry->files, entry->demand, now_ns);
        pass_on(&news, sessions, entry->sessions, round.sampled, urgent);
    }
    mask_foreach(slot, urgent)
        recording_ooms_were_read(sessions->recordings[slot], now_ns);
}

void context_monitor_free(struct context_monitor *monitor) {
    vec_foreach(entry, &monitor->all)
        context_files_free(&entry->files);
    table_free(&monitor->all);
    *monitor = (struct context_monitor){monitor->proc_dir, monitor->cgroup_dir};
}
