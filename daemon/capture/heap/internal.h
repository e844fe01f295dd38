/* What the files of the event source for --heap share. All of it needs the reader's lock. */
#pragma once

#include "capture/heap/go_poller.h"
#include "capture/heap/process_probes.h"
#include "capture/heap_source.h"
#include "heap/slowdown.h"

#define TOO_SLOW                                                                                   \
    "the probes came off a process that they slowed by more than --max-slowdown, so it is shown "  \
    "as it was then"

struct heap_session {
    double max_slowdown;
    struct stack_limits stack;
    uint32_t user;      /* 0 for an administrator's */
    int64_t earlier_ns; /* as in its request */
    bool may_probe;
    bool leaves_children; /* some children of its members are none */
    size_t excesses;
    struct holding_message gap; /* that is yet to be sent, if it has a cause */
    int64_t gap_until_ns;
    int64_t live_ns;                 /* 0 until it is live */
    size_t searches, busy_processes; /* as counted for the present review */
};

struct go_member {
    unsigned slot;
    struct go_poller *poller;
};

/* A process, from a fork or an exec to the next exec. */
struct heap_process {
    int32_t key;               /* pid */
    int32_t tid;               /* that carries the probes */
    int64_t known_ns, exec_ns; /* as in struct process */
    int64_t seen_ns;           /* as a member */
    uint32_t mappings, forks;  /* as in struct process, when each was last acted on */
    uint64_t review;           /* the last that found it */
    session_mask sessions;
    session_mask ended; /* the sessions whose probes have come off it for good */
    const char *cause;  /* why */

    struct process_probes *probes;
    enum probes_state state; /* as it last was between jobs; PROBES_BUSY at first */
    int64_t searched_ns, retry_ns, orphaned_ns;
    VEC(struct go_member) go_members;

    struct heap_slot *slot; /* while the probes are on */
    struct slowdown_guard guard;
    struct probe_usage first, measured; /* the second is all zeroes until it has been */
    uint64_t skipped;
    double slowdown; /* at which they came off */
};

struct heap_source {
    struct event_source source;
    struct event_source *bpf;
    struct io_pool *pool;
    struct prober *prober;
    struct runtime_opener *opener;
    struct heap_listener listener;

    /* Only `prepare` changes these. */
    _Atomic(struct heap_program *) program;
    struct error without_program;

    session_mask sessions;
    struct heap_session of_slot[MAX_LIVE_SESSIONS];
    TABLE(struct heap_process) processes;
    struct user_shares go_shares;
    uint64_t review;
    int64_t review_ns;
    bool has_unprobed; /* among the processes, at the last review */
    bool is_busy;      /* that found work under way */
};

static inline struct heap_source *heap_of(struct event_source *source) {
    return container_of(source, struct heap_source, source);
}

static inline session_mask followers(const struct heap_process *process) {
    return process->sessions & ~process->ended;
}

/* heap_process.c */
struct heap_session heap_most_of(const struct heap_source *heap, session_mask sessions);
struct probe_usage heap_process_usage(const struct heap_process *process, int64_t now_ns);
void heap_process_end_probes(struct heap_process *process, const char *cause);
void heap_process_count_excess(struct heap_source *heap, const struct heap_process *process);
void heap_process_leave_go(struct heap_source *heap, struct heap_process *process,
                           session_mask sessions);
void heap_process_forget(struct heap_source *heap, struct heap_process *process, int64_t now_ns);
const struct go_poller *heap_process_poller(const struct heap_process *process, unsigned slot);
void heap_process_advance(struct heap_source *heap, struct heap_process *own,
                          const struct process *process, int64_t now_ns);
bool heap_process_is_searching(const struct heap_process *process);
bool heap_process_is_starting_go(const struct heap_process *process, session_mask sessions);

/* heap_status.c */
const char *heap_problem(enum probes_state state);

/* The first notes what is missing between two reviews, and the second sends that. */
void heap_note_gaps(struct heap_source *heap, int64_t since_ns, int64_t now_ns);
void heap_send_gaps(struct heap_source *heap);

void heap_status(struct event_source *source, session_mask sessions, struct source_status *status,
                 struct warnings *warnings);
