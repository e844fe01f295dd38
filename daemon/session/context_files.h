/* Reads the kernel's counters of one cgroup, or of the host, and says what has changed. Its files
 * stay open. It has no clock of its own.
 *
 * The counters are cumulative, so reading one less often loses only the precision of its times.
 * Those of the CPU are read every second while the cgroup is busy. The rest are read every four,
 * and every second while they stand out. */
#pragma once

#include "record/deaths.h"
#include "store/context.h"

enum context_counter {
    COUNTER_THROTTLED,
    COUNTER_CPU_PRESSURE,
    COUNTER_IO_PRESSURE,
    COUNTER_MEMORY_PRESSURE,
    COUNTER_STEAL,
    COUNTER_OOM_KILLS,
    COUNTER_MEMORY,
    COUNTER_MEMORY_LIMIT,
    CONTEXT_COUNTERS,
};

struct context_files {
    char *directory;   /* the cgroup's, or /proc */
    char *cgroup;      /* "" for the host */
    char *v1_cpu_stat; /* the file to try first for its throttling, which it owns; or NULL */
    int fds[CONTEXT_COUNTERS];
    int64_t values[CONTEXT_COUNTERS]; /* as last read; -1 if they could not be */
    int64_t opened_ns;                /* when the missing files were last looked for */
    bool has_cpu_limit;               /* or has had one */
    struct counter_group {
        int64_t read_ns;
        bool is_lively; /* its last reading stood out, so the next is due at once */
    } cpu, rest;
    int64_t oom_counted_ns;
    struct context_reading told_memory; /* the last that had the memory */
};

void context_files_init(struct context_files *files, const char *directory, const char *cgroup);
void context_files_free(struct context_files *files);

struct context_demand {
    bool is_sampled; /* else it only lies above such a cgroup, and matters if it has a limit */
    bool is_busy;    /* it, or one below it, has had a sample in the last seconds */
    bool is_urgent;  /* everything is to be read now */
};

/* Its strings are those of the files, and its instants are of CLOCK_MONOTONIC. */
struct context_news {
    struct context_reading readings[2];
    size_t count;
    struct oom_reading ooms; /* with a NULL cgroup if they were not read */
};

/* Reads what is due. It is to be called about once a second. */
struct context_news context_files_read(struct context_files *files, struct context_demand demand,
                                       int64_t now_ns);
