/* What the capture_*.c files share with capture.c. */
#pragma once

#include "capture/capture.h"
#include "capture/stack_reader.h"

struct capture {
    struct capture_options options;
    struct recorder *recorder;
    struct record_queue *queue;
    struct priority priority;
    pthread_mutex_t scan_lock; /* held throughout a scan of /proc, and taken before the reader's */

    struct reader reader; /* whose lock guards the rest */
    struct task_table tasks;
    struct stack_reader *stack_reader;
    struct event_source *heap; /* NULL in a simulation */
    struct io_job repair;
    bool is_repairing; /* or about to be */
    pthread_cond_t repaired;
    int64_t repair_ns;  /* the earliest time for the next */
    session_mask taken; /* the slots of sessions that are starting, live or stopping */
    session_mask emptied;
    session_mask by_cgroup; /* those whose targets depend on cgroups */
    int64_t rescan_ns;
    uint64_t rescans;

    struct error without_bpf; /* its message is empty if BPF is in use */
    session_mask switching;   /* the sessions that cost each context switch something */
    int64_t other_switch_ns;  /* what they cost one between other tasks */
};

static inline void capture_lock(struct capture *capture) {
    reader_lock(&capture->reader);
}

static inline void capture_unlock(struct capture *capture) {
    reader_unlock(&capture->reader);
}

/* The rest need the reader's lock. The first two give it up meanwhile. */

/* Needs `scan_lock` too. Of `scan`, which this frees, the caller may set what it wants read besides
 * the repairs. */
struct scan_result capture_scan(struct capture *capture, struct proc_scan scan,
                                const struct capture_request *request, session_mask newcomer);

/* Reads the sizes of processes that are due, and more for the sessions that are `asked` about. */
void capture_size_round(struct capture *capture, session_mask asked);

void capture_leave(struct capture *capture, unsigned slot, int64_t now_ns);
struct source_status capture_describe_sources(struct capture *capture, session_mask sessions,
                                              struct warnings *warnings);
