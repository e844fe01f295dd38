/* Tells each session which programs its processes keep running, and which build each is. From that
 * a deploy is known. Only processes with a sample are looked at, and only once they have run for
 * PROGRAM_LEAST_NS, which what a compiler or a test has just made rarely does. */
#pragma once

#include "record/recording_context.h"

#define PROGRAM_LEAST_NS (3 * NS_PER_SEC)

/* All zeroes is empty. */
struct programs {
    VEC(struct young_program {
        struct process *process; /* a reference */
        uint64_t execs;
        session_mask sessions;
        char *cgroup;
    }) young;
    int64_t retell_ns;
};

struct sample_processor;

/* After an exec, a fork or a mapping has been applied to the process. */
void programs_take_sideband(const struct sideband_message *sideband);

/* For a sample of a process that some of `sessions` have not been told of. */
void programs_take_sample(struct sample_processor *processor, struct process *process,
                          session_mask sessions, const char *cgroup);

void programs_tick(struct sample_processor *processor, int64_t time_ns);

/* After these sessions have stopped. Once none is live, nothing is held. */
void programs_leave(struct sample_processor *processor, session_mask sessions);
