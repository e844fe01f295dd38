/* The scribe's side of generated code: which program each process is running, whether its JIT map
 * is followed, and the module that its frames are stored under.
 *
 * Following starts when a process in a session maps anonymous code or is sampled in some, and ends
 * with its exit, its next exec, or the last such session. */
#pragma once

#include "maps/task_history.h"
#include "record/recording.h"
#include "runtime/perf_map.h"

/* One process, from a fork or an exec to the next exec or its exit. */
struct program {
    size_t refs;
    struct perf_map_process process;
    int64_t ended_ns; /* 0 while it runs */
    struct perf_map *perf_map;
    const char *failure;   /* why it is not followed, if that was tried */
    session_mask sessions; /* that it is followed for */
    session_mask expected; /* that it is to be, as soon as they are live */
    bool generates;

    uint32_t module;        /* the last that was made for it, */
    uint64_t module_serial; /* unless that has been swept */
};

struct programs {
    struct perf_maps *perf_maps;
    struct recording *const *recordings; /* by slot */
    TABLE(struct {
        int32_t key; /* pid */
        struct program *program;
    }) all;
    session_mask live;
    session_mask described; /* the sessions of the process whose mappings are coming from /proc */
};

void programs_free(struct programs *programs);

/* A session's processes are described before it starts. */
void programs_start(struct programs *programs, session_mask sessions);
void programs_apply(struct programs *programs, const struct sideband_record *sideband,
                    bool from_proc, session_mask sessions);

/* Puts a SIDEBAND_MAP into the timeline, with the modules that it needs. `lazy` is as for
 * modules_add_mapping(). */
void programs_map(struct programs *programs, struct modules *modules,
                  struct task_history *task_history, const struct sideband_record *sideband,
                  bool from_proc, bool lazy);

void programs_forget(struct programs *programs, int32_t pid);
void programs_stop(struct programs *programs, session_mask sessions);

/* The present program of a process, for a sample that has just come: its map is opened now, as the
 * process may be gone when the sample has waited for images. The reference is borrowed. */
struct program *programs_sampled(struct programs *programs, int32_t pid, int64_t time_ns,
                                 session_mask sessions);
void program_unref(struct program *program);

/* True while a sample from `time_ns` should wait for the map to be read. */
bool program_awaits(const struct program *program, int64_t time_ns);

/* The same for a query about `sessions`. */
bool programs_await(const struct programs *programs, session_mask sessions, int64_t time_ns);

struct program_sample {
    struct program *program;
    session_mask sessions;
    int64_t time_ns;
    struct unwind_frame *frames;
    size_t frame_count;
};

/* Turns the frames in generated code into addresses in the module of the map as it then stood.
 * False, with the frames unchanged, if the sample should wait, and may. */
bool programs_place(struct programs *programs, struct modules *modules,
                    const struct program_sample *sample, bool may_wait);
