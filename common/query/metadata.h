/* All that a query learns beside its samples: the events, the time covered, and what is missing. */
#pragma once

#include "base/intern.h"
#include "store/model.h"

#define METADATA_MAX_EVENTS 65535
#define WALL_EVENT "wall"

/* Some samples, and the sum of their periods. */
struct amount {
    uint64_t samples, total;
};

static inline void amount_add(struct amount *sum, struct amount part) {
    sum->samples += part.samples;
    sum->total += part.total;
}

/* What a filter on frames rejected, though it may have been meant. */
struct left_out {
    struct amount in_callees; /* only a caller matches dsos and syms */
    struct amount undecided;  /* the callers that were lost to truncation might have matched */
};

static inline void left_out_add(struct left_out *sum, const struct left_out *part) {
    amount_add(&sum->in_callees, part->in_callees);
    amount_add(&sum->undecided, part->undecided);
}

struct event_info {
    const char *name, *unit;
    uint32_t leader; /* of its group; its own id if it is in none */
    bool selected;   /* by the query's filter */
    uint64_t samples, total;
    bool lacks_stacks;     /* it was recorded without call stacks */
    bool may_skip_callers; /* its stacks are missing, or are chains of frame pointers */
    uint32_t shown_as;     /* in `recorded_events`: its position in `events` */
    uint64_t truncated_total, unnamed_total; /* parts of `total` */
    struct left_out left_out;
};

/* As the interface's Unmatched. All is NULL for an answer that needs no explanation. */
struct unmatched {
    const char *what, *parameter; /* static */
    const char *message;
    VEC(const char *) candidates;
};

struct loss_total {
    struct {
        uint32_t kind, cause;
    } key;
    uint64_t count;
};

struct timed_loss {
    int64_t time_usec;
    struct loss_total loss;
};

struct gap {
    int64_t since_usec, until_usec;
    const char *cause;
    const char *host; /* of merged recordings, the one that it concerns; else NULL */
    bool partial;     /* some of its samples are there, and it counts as recorded time */
};

struct exit_time {
    struct exit_key {
        int32_t pid, tid; /* a tid of 0 is the whole process */
        uint32_t host_number;
    } key;
    int64_t time_usec; /* the latest in the window */
};

/* One host's part of what several recordings are missing. */
struct host_quality {
    const char *name;
    uint64_t inputs, samples, lost[LOSS_KINDS], damaged_blocks, truncated_stacks, unnamed_samples;
    uint64_t missing_frame_samples;
};

/* How the holdings of resident memory compare with the sizes of the processes at the window's end.
 */
struct memory_balance {
    uint64_t processes;       /* 0 if it is not known */
    uint64_t anonymous_bytes; /* with what is swapped */
    uint64_t file_bytes;
    uint64_t earlier_bytes, unexplained_bytes; /* the anonymous memory that has no stack */
};

/* All zeroes is empty. Every string lives in `text`. */
struct metadata {
    struct strings text;
    const char *host, *kernel, *machine; /* each NULL if the recording does not say */
    VEC(struct host_quality) hosts;      /* empty unless several recordings were merged */
    VEC(struct event_info) events;
    /* Empty unless the events of several types of core were merged. Then the events as they were
     * recorded, which the samples in a spool still refer to. */
    VEC(struct event_info) recorded_events;
    int64_t since_usec, until_usec; /* the window, cut to the recording */
    int64_t recorded_usec;
    int64_t resolution_usec; /* as source_widen() returns it */
    uint64_t borrowed_ns;    /* wall time that is under the stacks of similar waits */
    bool lacks_wakers;       /* some of the wall time was recorded without them */
    bool has_titles, has_wall_time;
    unsigned held_events; /* a bit for each enum holding_event that was recorded */
    unsigned languages;   /* a bit for each that the recording has frames or notes of */
    bool no_wall_clock;   /* instants count from an unknown origin */
    TABLE(struct loss_total) losses;
    VEC(struct timed_loss) timed_losses; /* of perf.data: those among them that have a time */
    uint64_t damaged_blocks;
    VEC(struct gap) gaps;
    VEC(const char *) warnings;
    size_t source_warnings; /* how many of them, the first, are about the recording itself */
    TABLE(struct exit_time) exits;
    /* If the session had no task at any time in the window: its target in words, or "" if that is
     * not known. Else NULL. */
    const char *vacant_target;
    struct unmatched unmatched;
    struct memory_balance balance;
};

void metadata_free(struct metadata *metadata);

/* Each may be NULL or empty. */
void metadata_set_machine(struct metadata *metadata, const char *host, const char *kernel,
                          const char *machine);

uint32_t metadata_add_event(struct metadata *metadata, const char *name, const char *unit);

static inline uint16_t metadata_shown_event(const struct metadata *metadata, uint16_t recorded) {
    return metadata->recorded_events.len
               ? (uint16_t)metadata->recorded_events.items[recorded].shown_as
               : recorded;
}

void metadata_add_loss(struct metadata *metadata, enum loss_kind kind, uint64_t count,
                       const char *cause);
void metadata_add_timed_loss(struct metadata *metadata, int64_t time_usec, enum loss_kind kind,
                             uint64_t count, const char *cause);
void metadata_add_exit(struct metadata *metadata, int32_t pid, int32_t tid, int64_t time_usec);

/* Both keep the part that lies in the window. */
void metadata_add_gap(struct metadata *metadata, int64_t since_usec, int64_t until_usec,
                      const char *cause);

void metadata_add_partial_gap(struct metadata *metadata, int64_t since_usec, int64_t until_usec,
                              const char *cause);

/* A repeated warning is kept once. */
void metadata_warn(struct metadata *metadata, const char *format, ...) PRINTF_LIKE(2, 3);

/* For a view of one event: warns of the samples of each other event, which it leaves out. */
void metadata_warn_of_other_events(struct metadata *metadata, uint32_t shown);

/* Orders and merges the gaps so that none overlaps another, and works out the time recorded. */
void metadata_finish(struct metadata *metadata);

uint64_t metadata_lost(const struct metadata *metadata, enum loss_kind kind);
