/* An event source turns one interface of the kernel into changes of the task table, changes of wall
 * time, and messages in the record queue. It has no thread: it is called with the reader's lock
 * held.
 *
 * A drain calls `poll` if it ends an interval, reads the clock, calls `add_cursors`, takes the
 * records up to that time in order, and calls `settle`. Every notice of a task causes a drain, so a
 * source must do little for one that is neither a tick nor the end of an interval. */
#pragma once

#include "capture/count_plan.h"
#include "capture/merge.h"
#include "capture/sampling.h"
#include "capture/switch_cost.h"
#include "offcpu/proc_stack.h"
#include "record/recording.h"
#include "record/runtimes.h"

/* How often the sources are drained at the least. */
#define TICKS_PER_SEC 4

/* What following a session's heap costs, as measured at its start. */
struct heap_cost {
    size_t probed_processes, go_processes;
    double calls_per_sec; /* of all the probed ones' allocators */
    double slowdown;      /* of the one that is slowed most; see heap/slowdown.h */
};

struct capture_request {
    const struct target *target; /* must stay valid until the stop */
    id_list roots;      /* in place of its pids: those, or what is left of their families */
    id_list tid_owners; /* the processes of its tids */
    struct sampling sampling;
    bool off_cpu, memory, heap;
    double max_slowdown;         /* that the probes of the heap may cause */
    bool may_probe;              /* or else `heap` is only for Go programs */
    int64_t earlier_ns;          /* when it last recorded since this boot, or 0 */
    struct heap_cost *heap_cost; /* gets theirs; may be NULL */
    const struct event *events;
    struct recording_event *recorded; /* one for each event; gets its stream */
    size_t event_count;
    const struct count_plan *plan;
    struct recording_counter *counters; /* one for each of its places; gets its stream */
    struct recording *recording;     /* the recorder's from a start until its stop has returned */
    struct switch_cost *switch_cost; /* gets that of its wall time and counts; may be NULL */
};

struct warnings {
    VEC(char *) all;
};

void warnings_free(struct warnings *warnings);

/* What the reader shares with its sources. */
struct source_context {
    struct task_table *tasks;
    struct wall wall;
    session_mask open; /* the sessions that the sources have been opened for */
    session_mask live; /* those of them that get samples */
    int64_t (*clock)(const struct source_context *context); /* NULL for CLOCK_MONOTONIC */
    int urgent_fd, all_fd;                                  /* epoll sets, for source_watch() */

    /* Set by the sources. */
    bool has_losses; /* so the next tick is to have the sessions' CPU usage */
    bool samples_cgroups;
    bool chooses_pages; /* for --memory, so that page faults need not be sampled */
    struct error netlink_failure;
    read_thread_fn read_thread; /* NULL to read /proc; set before the reader starts, if at all */
    int read_thread_fd;
    struct probe_installer installer; /* likewise */
};

/* Sends the sample that is to fill `message->stack`, if its task's wall time is recorded. */
void source_send_stack(struct source_context *context, struct sample_message *message);

static inline int64_t source_now_ns(const struct source_context *context) {
    return context->clock ? context->clock(context) : monotonic_ns();
}

enum wake_reason {
    WAKE_URGENT, /* a buffer is filling up */
    WAKE_TASKS,  /* a task has changed; the reader limits how often that wakes it */
};

/* Has a drain follow each time that new data arrives on `fd`, until that is closed. */
int source_watch(const struct source_context *context, int fd, enum wake_reason reason);

struct drain {
    int64_t now_ns;                /* the records up to this time have been taken */
    bool is_tick;                  /* the losses up to then must be sent now */
    bool ends_interval;            /* and so must the counts */
    bool is_awaited;               /* and it does so because somebody waits for the data */
    bool is_periodic;              /* it is the one of each second that checks the CPUs */
    const struct cpu_usage *usage; /* at the end of an interval, or at a tick after losses */

    /* For the sources to amend. */
    int64_t next_ns;       /* when to drain again at the latest */
    session_mask counting; /* the sessions that are told of the end of the interval */
};

struct source_status {
    size_t rings, ring_bytes;
};

struct event_source {
    const struct event_source_ops *ops;
    struct source_context *context;
};

/* `init`, `prepare`, `poll`, `settle` and `enlist` may be NULL. */
struct event_source_ops {
    /* Once it has its context. */
    void (*init)(struct event_source *source);
    /* Slow work before `open`. Only this is called without the lock, for one session at a time. */
    void (*prepare)(struct event_source *source, const struct capture_request *request,
                    struct warnings *warnings);
    /* Opens what the request needs, and neither another session nor an earlier source has. `close`
     * follows even a failure. */
    int (*open)(struct event_source *source, const struct capture_request *request,
                session_mask session, struct error *err);
    /* Closes what only `sessions` used. They have already left the context. */
    void (*close)(struct event_source *source, session_mask sessions);
    /* Reads from the kernel what is not in a record, such as the present values of counters. */
    void (*poll)(struct event_source *source, const struct drain *drain);
    void (*add_cursors)(struct event_source *source, struct merge *merge);
    void (*settle)(struct event_source *source, struct drain *drain);
    /* Adds its figures, and the warnings that concern `sessions`. */
    void (*status)(struct event_source *source, session_mask sessions, struct source_status *status,
                   struct warnings *warnings);
    /* Has the threads that `tid` creates cost what members of `sessions` do. With none, ends that.
     */
    void (*enlist)(struct event_source *source, int32_t tid, session_mask sessions);
    void (*free)(struct event_source *source);
};

/* The daemon's sources. That of BPF is opened before that of perf events, on whose rings it builds,
 * and leaves to it what it cannot do. It is NULL, with the reason, where BPF cannot be had. */
struct event_source *netlink_source_new(size_t buffer_bytes);
struct event_source *perf_source_new(void);
struct event_source *bpf_source_new(struct event_source *perf, struct error *err);

/* What a session's own rings take on each CPU. It reads the sampling, events, plan and `off_cpu`.
 */
size_t perf_source_ring_bytes(const struct capture_request *request, bool with_bpf);
