/* What is asked of a recording: a window, filters, and how finely to tell samples apart. */
#pragma once

#include "base/vec.h"
#include "query/observer.h"
#include "query/services.h"
#include "store/model.h"

/* What a query tells samples apart by, beyond their event and the function that they hit. Whatever
 * it leaves out is dropped before counting, which keeps the histograms small. */
enum query_need {
    NEED_COMM = 1 << 0,
    NEED_PID = 1 << 1,
    NEED_TID = 1 << 2,
    NEED_CGROUP = 1 << 3,
    NEED_LIFE = 1 << 4, /* when a thread took its name, and whether it has exited */
    NEED_CPU = 1 << 5,
    NEED_CALLERS = 1 << 6,
    NEED_INLINE = 1 << 7, /* a frame for each inlined call */
    NEED_LINES = 1 << 8,
    NEED_HOST = 1 << 9,
    NEED_ADDRESSES = 1 << 10,   /* a location for each address, and not for each function */
    NEED_EACH_SAMPLE = 1 << 11, /* for profile_each_sample(); cells then have no task or CPU */
    NEED_WALL = 1 << 12,        /* wall time in place of samples; it needs callers too */
    NEED_TITLE = 1 << 13,
    /* The rest need wall time. The first three are in a label. */
    NEED_WAKER = 1 << 14,        /* the kind and the name of what ended a wait */
    NEED_WAKER_IDS = 1 << 15,    /* with that: its PID and TID */
    NEED_WAKER_TITLE = 1 << 16,  /* and its title */
    NEED_WAKER_STACKS = 1 << 17, /* a wait's stack goes on with its waker's */
    NEED_ANY_WAKER = NEED_WAKER | NEED_WAKER_STACKS,

    /* What is still held in place of samples; each needs callers too. */
    NEED_RESIDENT = 1 << 18,
    NEED_HEAP = 1 << 19,
    NEED_HOLDINGS = NEED_RESIDENT | NEED_HEAP,
    NEED_UNIT = 1 << 20,
    NEED_CONTAINER = 1 << 21,
    NEED_POD = 1 << 22,
    NEED_UID = 1 << 23,
    NEED_OWNER = NEED_UNIT | NEED_CONTAINER | NEED_POD | NEED_UID,

    NEED_SOURCE_LINES = 1 << 28, /* with NEED_ADDRESSES: a place's `source_line` */
};

/* Which frames of a stack are shown, where it has those of a language. */
enum frames_mode {
    FRAMES_MIXED, /* all but the runtime's own */
    FRAMES_ALL,
    FRAMES_NATIVE,
};

/* As the interface spells them; NULL ends the list. */
extern const char *const frames_mode_names[];

/* In the order in which a sample meets them. */
enum filter_kind {
    FILTER_CPUS,
    FILTER_SERVICES,
    FILTER_UNITS,
    FILTER_CGROUPS,
    FILTER_CONTAINERS,
    FILTER_PODS,
    FILTER_UIDS,
    FILTER_PIDS,
    FILTER_TIDS,
    FILTER_COMMS,
    FILTER_EVENTS,
    FILTER_DSOS,
    FILTER_SYMS,
    FILTER_UNDER,
    FILTER_KINDS,
    FILTER_AFTER_TASKS = FILTER_EVENTS,
};

/* What each is called on the socket and by perfctl. */
extern const struct filter_name { const char *parameter, *option; } filter_names[FILTER_KINDS];

static inline bool filter_takes_numbers(enum filter_kind kind) {
    return kind == FILTER_CPUS || kind == FILTER_UIDS || kind == FILTER_PIDS || kind == FILTER_TIDS;
}

/* An empty list lets everything through. */
struct number_filter {
    VEC(int64_t) sorted;
};

struct pattern_filter {
    VEC(const char *) patterns; /* borrowed */
};

struct query {
    int64_t since_usec, until_usec; /* INT64_MIN and INT64_MAX if open */
    struct number_filter pids, tids, cpus, uids;
    struct pattern_filter service_names, units, cgroups, containers, pods;
    struct services *services; /* what `service_names` stand for; NULL if there are none */
    struct strings *texts;     /* holds the patterns that are not as they were given; or NULL */
    struct pattern_filter comms, dsos, syms, under, events;
    struct pattern_filter counters; /* a stat's filter of events; borrowed */
    bool filter_callers;            /* dsos and syms may match any frame, and not only the leaf */
    bool points_to_under; /* it also reads callers, to tell if syms leaves out most of them */

    unsigned needs;
    enum frames_mode frames;
    bool keeps_namesakes; /* it tells functions of one name apart by itself; see namesakes.h */
    bool tasks_apart;     /* it will not ask which task ran which stack */
    bool ignores_code;    /* nor what any of them ran, so all samples may have one unnamed stack */
    bool threads_are_optional; /* of a process's threads it needs to tell only the first apart */
    size_t max_cells;          /* of each worker, with buckets; 0 for as many as may be */
    bool callers_are_optional; /* a recording without them is not worth a warning */
    bool wakers_are_optional;  /* a recording without them is not worth a warning */
    bool keeps_outside_stacks; /* wall time has its stack even if that is from outside the window */
    unsigned jobs;             /* 0 for one a CPU */
    const struct observer *observer;

    int64_t bucket_usec, bucket_origin_usec; /* to tell times apart; a length of 0 does not */
    const int64_t *bucket_edges; /* or else sorted instants, each of which starts a bucket */
    size_t bucket_edge_count;
    struct counting *counting; /* where stored counts go; NULL to skip them */
    struct context *context;   /* where readings and deaths go; NULL to skip them */
};

#define QUERY_EVERYTHING ((struct query){.since_usec = INT64_MIN, .until_usec = INT64_MAX})

void query_free(struct query *query);

static inline bool query_in_window(const struct query *query, int64_t time_usec) {
    return time_usec >= query->since_usec && time_usec < query->until_usec;
}

/* How many of the edges are not after the time. */
uint32_t query_edges_passed(const struct query *query, int64_t time_usec);

/* Wraps around, which only buckets 2^32 apart would notice. */
static inline uint32_t query_bucket(const struct query *query, int64_t time_usec) {
    if (likely(!query->bucket_usec))
        return query->bucket_edges ? query_edges_passed(query, time_usec) : 0;
    if (time_usec < query->bucket_origin_usec)
        return 0;
    return (uint32_t)((time_usec - query->bucket_origin_usec) / query->bucket_usec);
}

/* The first filter that rejects the task; FILTER_KINDS if none does. */
enum filter_kind query_rejects_task(const struct query *query, const struct task *task);

static inline bool query_wants_task(const struct query *query, const struct task *task) {
    return query_rejects_task(query, task) == FILTER_KINDS;
}

/* Whether any filter tells tasks apart. */
bool query_filters_tasks(const struct query *query);

/* Each is for the kinds of filter that have its type. As with strchr(), the result is not const. */
struct number_filter *query_numbers(const struct query *query, enum filter_kind kind);
struct pattern_filter *query_patterns(const struct query *query, enum filter_kind kind);

size_t query_filter_length(const struct query *query, enum filter_kind kind);

/* Whether it has the filter `first`, or any after that. */
bool query_filters_from(const struct query *query, enum filter_kind first);

static inline bool query_filters_frames(const struct query *query) {
    return query_filters_from(query, FILTER_DSOS);
}

/* "cycles" selects "cycles:u" too, and "cpu_atom/cycles/" selects "cpu_atom/cycles/u". */
bool event_filter_passes(const struct pattern_filter *filter, const char *name);

/* Sorts the numbers that have been added. */
void number_filter_finish(struct number_filter *filter);
bool number_filter_passes(const struct number_filter *filter, int64_t number);

/* A pattern matches as a shell's would, or as plain text, since many names hold brackets. */
bool pattern_filter_passes(const struct pattern_filter *filter, const char *text);

/* How many threads `jobs` stands for. */
unsigned query_workers(unsigned jobs);
