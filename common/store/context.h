/* What is recorded beside the samples to explain them: readings of cgroups and of the host, and the
 * sizes and deaths of processes. */
#pragma once

#include "store/model.h"

struct context_reading {
    int64_t since_usec, until_usec;
    const char *cgroup; /* "" for the host */

    /* All within the interval. */
    uint64_t throttled_ns; /* by its own CPU limit, summed over CPUs */
    uint64_t steal_ns;     /* summed over CPUs; only the host has it */
    uint64_t cpu_pressure_ns, io_pressure_ns, memory_pressure_ns; /* some task was held up */
    uint64_t oom_kills;

    /* At its end; 0 if not known. */
    uint64_t memory_bytes, memory_limit_bytes;
};

/* A process that a signal killed, or that exited with a code other than 0. */
struct death {
    int64_t time_usec;
    struct task task;      /* its first thread */
    int signal, exit_code; /* one of them is 0 */
    bool is_oom_kill;
};

/* A process that lives is given a new size within this time. */
#define SIZE_MAX_AGE_USEC INT64_C(720000000)

/* The memory of a process at one instant. The first two make up its resident size. */
struct process_size {
    int64_t time_usec;
    uint64_t anonymous_bytes, file_bytes, swapped_bytes;
    uint64_t inherited_bytes; /* the anonymous and swapped memory that its fork gave it */
    uint64_t peak_bytes;      /* the largest resident size of the readings that it stands for */
    uint32_t process;         /* a position in a list of tasks, each the first thread of one */
    bool has_ended;           /* the process has exited then, and these were its last sizes */
};

static inline uint64_t size_resident_bytes(const struct process_size *size) {
    return size->anonymous_bytes + size->file_bytes;
}

/* What only the process itself can give back. */
static inline uint64_t size_own_bytes(const struct process_size *size) {
    return size->anonymous_bytes + size->swapped_bytes;
}

/* Makes `sum` stand for both sizes, which are of one process: it becomes the later one. */
void size_add(struct process_size *sum, const struct process_size *size);

/* A reading cannot be split, so it belongs to whatever time holds this instant. */
static inline int64_t reading_last_usec(const struct context_reading *reading) {
    return reading->until_usec - 1;
}

/* Makes `sum` stand for both readings, which are of one cgroup. It has the last memory that is
 * known. */
void reading_add(struct context_reading *sum, const struct context_reading *reading);

/* The sums of readings for each cgroup and step. All zeroes is empty. */
struct reading_sums {
    TABLE(struct {
        struct reading_key {
            int64_t step;
            const char *cgroup;
        } key;
        struct context_reading sum;
    }) all;
};

/* Cgroups are compared by their addresses, so they must be interned. */
void reading_sums_add(struct reading_sums *sums, const struct context_reading *reading,
                      int64_t step_usec);
