/* The sample processor's side of generated code: whether a process's JIT map is followed, and the
 * module that its frames are stored under.
 *
 * Following starts when a process in a session maps anonymous code or is sampled in some, and ends
 * with its exit, its next exec, or the last such session. */
#pragma once

#include "record/recording.h"

struct generated_code {
    struct perf_maps *perf_maps;
    struct modules *modules;
    struct recording *const *recordings; /* by slot */
    session_mask live;
};

/* The process begins a new program at `time_ns`: by exec, or else by being forked. */
void generated_code_reset(struct process *process, int64_t time_ns);
void generated_code_fork(struct generated_code *code, struct process *process,
                         struct process *parent, int64_t time_ns);

/* At its exit. */
void generated_code_end(struct process *process, int64_t time_ns);

void jit_state_free(struct jit_state *jit);

/* Takes each of its mappings. */
void generated_code_map(struct generated_code *code, struct process *process, const char *path,
                        uint64_t inode, session_mask sessions);

/* Has its map followed for those of `sessions` that are live. */
void generated_code_follow(struct generated_code *code, struct process *process,
                           session_mask sessions);

/* After the sessions have stopped. */
void generated_code_leave(struct process *process, session_mask sessions);

/* True while a sample from `time_ns` should wait for a map to be read. `map` may be NULL. */
bool generated_code_awaits(struct perf_map *map, int64_t time_ns);

struct generated_sample {
    struct process *process;
    /* If the process has run another program since: a state with the map that it had then. */
    struct jit_state *earlier;
    session_mask sessions;
    int64_t time_ns;
    struct unwind_frame *frames;
    size_t frame_count;
};

/* Turns the frames in generated code into addresses in the module of the map as it then stood.
 * False, with the frames unchanged, if the sample should wait, and may. */
bool generated_code_place(struct generated_code *code, const struct generated_sample *sample,
                          bool may_wait);
