/* What is to be compacted or deleted next in a session. It follows from the names and sizes of the
 * slices alone, so nothing has to be remembered across a crash. */
#pragma once

#include "store/levels.h"

struct history_policy {
    int64_t keep_ns;                          /* 0 for ever */
    int64_t keep_samples_ns, keep_minutes_ns; /* likewise */
    int64_t max_size_bytes;                   /* of the slices; 0 for no limit */
    bool is_recording;                        /* so the newest slice is left alone */
};

/* A session that keeps more than the first waits this long after a leap of as much, which gives NTP
 * time to set right the clock of a machine that has just booted. */
#define LEAP_USEC (7 * DAY_USEC)
#define DOUBT_NS (HOUR_USEC * NS_PER_USEC)

/* All zeroes trusts the next reading. */
struct clock_trust {
    int64_t trusted_usec; /* the last reading that was */
    int64_t leapt_ns;     /* when a much later one was first seen, by the monotonic clock; or 0 */
};

/* False for a while after the clock has leapt far ahead, since a wrong reading would have all data
 * expire. Nothing may then be deleted or compacted for its age, and `*due_usec` is lowered. */
bool schedule_trusts_clock(struct clock_trust *trust, const struct history_policy *policy,
                           int64_t now_usec, int64_t now_ns, int64_t *due_usec);

/* Makes a slice of `level` from the first of `inputs`, and as many more as fit. */
struct compaction_job {
    enum slice_level level;
    VEC(struct slice_name) inputs;
    int64_t since_usec; /* totals from before this are left out; 0 to keep all */
    bool is_oldest; /* so are samples from before its start, which totals could not tell apart */
};

void compaction_job_free(struct compaction_job *job);

/* Fills a job of all zeroes, or leaves it without inputs. Returns when one is due, if the slices
 * stay as they are: `now_usec` or earlier with a job, and INT64_MAX for never. */
int64_t schedule_compaction(const struct slice_levels *levels, const struct history_policy *policy,
                            int64_t now_usec, struct compaction_job *job);

/* Each of these gives the position of a slice to delete, or SIZE_MAX. */

/* One that loses no data, or only expired data. `*due_usec` is lowered to when there will be one.
 */
size_t schedule_expiry(const struct slice_levels *levels, const struct history_policy *policy,
                       int64_t now_usec, int64_t *due_usec);

/* For a session that is over its size: one whose totals stay. */
size_t schedule_coarsening(const struct slice_levels *levels, const struct history_policy *policy);

/* How far back one level of detail reaches. */
struct history_level {
    int64_t since_usec; /* 0 if it has no data */
    uint64_t size_bytes;
    int64_t reach_ns; /* at the rate so far, once it has settled; 0 if the session never has it */
};

/* Single samples, totals for each minute, and for each hour. */
#define HISTORY_LEVELS 3

void schedule_describe(const struct slice_levels *levels, const struct history_policy *policy,
                       int64_t until_usec, struct history_level ret[HISTORY_LEVELS]);
