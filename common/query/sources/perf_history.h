/* What the records beside a perf.data file's samples add up to. Times are as data_order() gives. */
#pragma once

#include "maps/task_history.h"
#include "query/sources/perf_modules.h"

/* An exit or a loss, which a query counts if it lies in the window. */
struct incident {
    enum sideband_kind kind;
    int32_t pid, tid;
    int64_t time_ns;
    uint64_t count;
};

/* All zeroes is empty. It is read by many threads, but never while it is added to. */
struct perf_history {
    struct task_history task_history;
    VEC(struct incident) incidents;
    struct strings text;
    TABLE(struct {
        uint64_t key;
        const char *path;
    })
    cgroups;
    TABLE(struct {
        int32_t key; /* a pid */
        int64_t time_ns;
    }) first_execs;
    int64_t latest_ns;
};

void perf_history_free(struct perf_history *history);

/* Takes the changes up to and including `until_ns` out of the index, and applies them in order. */
void perf_history_advance(struct perf_history *history, struct data_index *index,
                          struct perf_modules *modules, int64_t until_ns);

/* What is known of whether a task has a stack in user space. */
enum task_nature {
    TASK_UNKNOWN,
    TASK_USER,
    TASK_KERNEL,
};

/* `view` is the task's at `time_ns`. */
enum task_nature perf_history_nature(const struct perf_history *history,
                                     const struct task_view *view, int32_t pid, int64_t time_ns);

void perf_history_add_metadata(const struct perf_history *history, const struct data_header *header,
                               const struct query *query, struct metadata *metadata);

/* A record's time as queries count it. */
static inline int64_t perf_time_usec(const struct data_header *header, int64_t time_ns) {
    return (int64_t)((uint64_t)time_ns + (uint64_t)header->wall_offset_ns) / 1000;
}
