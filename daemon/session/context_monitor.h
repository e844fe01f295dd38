/* Gives each recording session the readings of the host, of the cgroups in which it has had samples
 * lately, and of those above them. Sessions share one reading of each. It runs in the manager's
 * maintenance, which is awake every second anyway, and holds nothing while no session records. */
#pragma once

#include "record/recording_context.h"
#include "session/context_files.h"

/* With those above them; of all sessions together, and of all ordinary users' sessions. */
#define MONITOR_MAX_CGROUPS 256
#define MONITOR_ORDINARY_CGROUPS 64

struct monitored {
    uint64_t key; /* a hash of its path */
    struct context_files files;
    struct context_demand demand;
    session_mask sessions, earlier_sessions;
};

/* All zeroes is ready for use. */
struct context_monitor {
    const char *proc_dir, *cgroup_dir; /* NULL but in tests */
    TABLE(struct monitored) all;
    const char *mount;  /* of the cgroups, while `all` has anything */
    size_t max_cgroups; /* which take at most a quarter of the daemon's descriptors */
    int64_t due_ns;
};

struct monitored_sessions {
    session_mask live, ordinary;
    session_mask urgent; /* these get a reading at once */
    struct recording *recordings[MAX_LIVE_SESSIONS];
};

/* Does nothing if it has run within the last second or so. */
void context_monitor_run(struct context_monitor *monitor, const struct monitored_sessions *sessions,
                         int64_t now_ns);
void context_monitor_free(struct context_monitor *monitor);
