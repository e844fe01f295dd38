/* Says what was unusual in a window, without being told when. docs/explain.md has the method. */
#pragma once

#include "analysis/finding_kinds.h"
#include "query/profile.h"

/* What a finding's `level` and `usual` are. */
enum finding_measure {
    MEASURE_NONE,
    MEASURE_RATE,    /* the event's sum of periods for each second */
    MEASURE_SHARE,   /* a function's share of that */
    MEASURE_WAITING, /* nanoseconds of waiting for each second */
    MEASURE_BYTES,   /* anonymous and swapped, at the end and at the start */
};

/* Its strings are the explanation's, and NULL where they do not apply. */
struct finding {
    enum finding_kind kind;
    int64_t since_usec, until_usec;
    uint32_t actor; /* the service; for the detectors */
    const char *service, *unit, *container, *comm;
    int32_t pid, tid; /* 0 if it is about several */
    const char *sym, *dso;
    const char *leaf;   /* where most of that function's time went, or the call that it waited in */
    const char *detail; /* a clause: the waker, the neighbour, the signal or the mark */
    const char *neighbour; /* the service that took the CPU */
    bool is_blocked;       /* it was found in wall time */
    bool is_for_cpu;       /* it is about waiting for one */
    bool is_proven;        /* with that: what took the CPU is known */

    enum finding_measure measure;
    double level, usual;
    double size;  /* how much time, or how many events, it came to beyond the usual */
    double score; /* in standard deviations; 0 for what is not a matter of chance */
    unsigned threads, times;
    int64_t died_usec; /* of an exit: when `pid` did */
    /* Of memory. An OOM kill is an exit until it is described. */
    bool is_oom_kill;
    bool has_holdings;  /* its session records stacks of memory */
    unsigned holdings;  /* the need that has the stacks of its growth, or 0 */
    int64_t grown_usec; /* since when it grew */
    double share;       /* of that growth, in `sym` */
    uint64_t limit_bytes;
    int64_t left_usec; /* until it reaches that */

    bool is_compilation; /* by a runtime, of its program */
    bool is_usual;       /* it keeps happening */
    int64_t period_usec; /* every hour or day; 0 if at other times */

    const char *summary;
    VEC(const char *) evidence; /* perfctl's arguments, without the recording */
};

/* All zeroes is empty. */
struct explanation {
    struct strings text;
    VEC(struct finding) findings; /* the most important first, and the usual ones last */
    VEC(const char *) warnings;
    const char *unit; /* of the event */

    /* The caller may set this, to be shown the load in buckets once it has been read. */
    void (*on_load)(struct explanation *explanation, const struct query *query,
                    const struct profile *profile);
};

void explanation_free(struct explanation *explanation);

/* Looks at the query's window, and for what is usual also at the time around it. The explanation
 * must be freed whatever the result. Nothing recorded is no error. */
int explain(struct explanation *explanation, struct source *source, const struct query *query,
            struct error *err);

/* The same for the findings of memory alone, in the window of `metadata`. */
int explain_memory(struct explanation *explanation, struct source *source,
                   const struct query *query, const struct metadata *metadata, struct error *err);

/* For a source that can be read only once: changes a query so that its profile, whose buckets have
 * that length or a part of it, can be explained. */
#define EXPLAIN_GRAIN_USEC 10000
void explain_prepare(struct query *query);
void explain_profile(struct explanation *explanation, struct source *source,
                     const struct query *query, const struct profile *profile);
