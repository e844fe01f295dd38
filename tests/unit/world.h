/* A plain model of a machine's tasks. It lives a random history, tells a pipeline of it as the
 * kernel would, and knows what the pipeline should have made of that. */
#pragma once

#include "pipeline.h"

/* So few that they are reused all the time. */
#define WORLD_IDS 96

/* Each process has a file at each of these many addresses, the same in all. */
#define WORLD_PLACES 3

/* The first two processes, which never exit. */
#define WORLD_TARGET FIRST_ID
#define WORLD_BYSTANDER (FIRST_ID + 1)

enum teller {
    BY_RING = 1 << 0,
    BY_NETLINK = 1 << 1,
};

/* All that has one id: a thread, a process, or both. */
struct world_task {
    int32_t pid; /* of the thread; 0 if there is none */
    unsigned name;
    int64_t freed_ns;

    unsigned threads; /* of the process; 0 if there is none */
    int32_t parent_pid;
    session_mask sessions;
    int64_t born_ns;
    unsigned files[WORLD_PLACES];
};

struct lines {
    VEC(char *) all;
};

struct world {
    struct pipeline pipeline;
    uint64_t random, placement; /* apart, so that the history is the same for any CPUs */
    unsigned tellers;
    unsigned loss_percent;   /* of what each teller says */
    bool keeps_parents;      /* nobody is orphaned */
    int64_t reuse_before_ns; /* ids that were freed later stay free */
    struct world_task tasks[WORLD_IDS];
    struct lines sampled; /* RECORDED's, each "pid tid comm leaf-file caller-file" */
};

/* Nobody is in a session yet. */
void world_init(struct world *world, uint64_t seed, unsigned cpus, unsigned tellers);
void world_free(struct world *world);

/* Forks, exits, execs, renames and mappings. */
void world_live(struct world *world, unsigned steps);
void world_sample(struct world *world, unsigned count);

/* A scan, with `steps` of life before, between and after its two looks. It puts `pid` and its
 * descendants in `newcomer`, unless that is 0. A quiet one follows if the task table asks for it.
 */
void world_scan(struct world *world, int32_t pid, session_mask newcomer, unsigned steps);

void world_check_map(struct world *world);

/* The pipeline must have been stopped. */
void world_check_samples(struct world *world, unsigned workers);
