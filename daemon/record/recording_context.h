/* What a recording exchanges with whoever reads its context, so that the recorder opens no file.
 * The recording tells which cgroups and programs its samples came from, and is given readings,
 * which it stores with its next flush. Neither side wakes the other. */
#pragma once

#include "record/deaths.h"
#include "record/recording.h"
#include "store/context.h"

#define RECORDING_MAX_CGROUPS 64
#define RECORDING_MAX_PROGRAMS 256 /* that wait to be taken */

/* A cgroup is followed for this long after its last sample. */
#define CGROUP_RECENT_NS (60 * NS_PER_SEC)

/* A program that has kept running. It owns its strings. */
struct running_program {
    char *path, *cgroup;
    char *container; /* its runtime's name for it, or "" */
    uint64_t build;  /* a hash, which is never 0 */
    int64_t exec_ns; /* 0 if it ran already when it was first seen */
};

struct running_programs {
    VEC(struct running_program) all;
};

void running_programs_free(struct running_programs *programs);

/* For the recorder's thread. The first is for each sample, and each stack of a wait. */
void recording_note_cgroup(struct recording *recording, const char *cgroup, int64_t time_ns);
void recording_note_program(struct recording *recording, const char *path, const char *cgroup,
                            uint64_t build, int64_t exec_ns);
void recording_add_death(struct recording *recording, const struct death_message *death,
                         int64_t time_ns);
void recording_add_size(struct recording *recording, const struct size_message *message,
                        int64_t time_ns);

/* The rest are for any thread. */

/* Calls `visit`, under a lock, for each cgroup with recent samples. The path is empty for tasks
 * whose cgroup is not known. */
void recording_each_cgroup(struct recording *recording, int64_t now_ns,
                           void (*visit)(void *context, const char *cgroup, int64_t sampled_ns),
                           void *context);

struct running_programs recording_take_programs(struct recording *recording);

/* Its instants are of CLOCK_MONOTONIC. */
void recording_add_reading(struct recording *recording, const struct context_reading *reading);
void recording_add_oom_reading(struct recording *recording, const struct oom_reading *reading);

/* A death by SIGKILL is held until all counts of OOM kills have been read at a later time. */
bool recording_holds_kills(struct recording *recording);
void recording_ooms_were_read(struct recording *recording, int64_t time_ns);
