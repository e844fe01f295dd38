/* Lets the daemon record when the host is overloaded. Every thread runs at nice -20, since any may
 * hold a lock that the reader needs; only those that have called thread_lower_priority() do not.
 *
 * The reader also has the lowest real-time priority, because weight is not enough: when thousands
 * of threads wake at once, the EEVDF scheduler pays what it owes them first, and a thread at nice
 * -20 can wait for over a second. The record queue covers such a wait of the others, but a ring
 * does not.
 *
 * While the raised threads together use more than a quarter of the CPUs, or more than two CPUs,
 * they run at normal priority. They may go over that share by four seconds' worth first. The reader
 * loses its real-time priority only if it is over the share by itself, so that others' work neither
 * costs samples nor delays the review that gives them their priority back. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/table.h"

struct thread_times {
    TABLE(struct {
        int32_t key; /* tid */
        int64_t cpu_ns;
    }) all;
};

struct cpu_cap {
    int64_t excess_ns; /* the time that the share would take to pay for what was used beyond it */
    bool is_exceeded;
};

struct priority {
    bool is_granted;   /* false without the right to raise it, or if the daemon was started niced */
    bool is_realtime;  /* the reader has been granted that too */
    double share_cpus; /* of CPU time that the raised threads may use */
    atomic_bool is_demoted;

    pthread_mutex_t lock; /* of the rest */
    pthread_t reader;
    int64_t checked_ns, reviewed_ns, process_cpu_ns, reader_cpu_ns;
    struct cpu_cap cap, reader_cap;
    struct thread_times threads;
};

void priority_init(struct priority *priority);
void priority_raise_reader(struct priority *priority, pthread_t reader);
void priority_free(struct priority *priority);

/* Any thread may call this often. It does its work once a second, and never blocks. */
void priority_review(struct priority *priority);
