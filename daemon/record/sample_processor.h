/* Takes the queue's messages in order, keeps each process's mappings, unwinds each sample and gives
 * it to its sessions. It has no thread of its own, and never waits for the disk. */
#pragma once

#include "record/generated_code.h"
#include "record/kernel_code.h"
#include "record/language_frames.h"
#include "record/programs.h"
#include "record/resident_memory.h"
#include "record/sample_stacks.h"
#include "record/wall_spans.h"

/* A sample, with the mappings of its own instant. */
struct pending_sample {
    struct message *message;
    struct process_state memory;
    struct space *kernel;
    struct partial_stack partial;
    struct language_sample language;
    uint32_t blocker; /* the module whose image it waits for, or one of those below */
    uint32_t user;    /* that it is charged to while it waits */

    /* While it waits: what its process was running. */
    uint64_t execs;
    struct perf_map *map;
};

#define AWAITS_MAPPINGS UNWIND_NO_MODULE
#define AWAITS_JIT_MAP (UNWIND_NO_MODULE - 1)
#define AWAITS_OTHER_STACK (UNWIND_NO_MODULE - 2)
#define AWAITS_RUNTIME (UNWIND_NO_MODULE - 3)
#define AWAITS_CONTAINER (UNWIND_NO_MODULE - 4)

struct sample_processor {
    struct recording *recordings[MAX_LIVE_SESSIONS];
    session_mask live;
    int64_t present_ns;

    struct process_list processes;
    uint64_t last_layout_id;
    struct modules modules;
    struct container_cache *containers; /* may be NULL */
    struct kernel_code kernel;
    struct generated_code generated;
    struct language_frames languages;
    struct programs programs;
    struct wall_spans spans;
    struct resident_memory resident;
    struct sample_stacks stacks;
    uint32_t blocker; /* what the last trace stopped at */

    VEC(struct pending_sample) waiting; /* oldest first */
    size_t waiting_bytes;
    struct user_shares waiting_shares; /* of those bytes */
    bool any_undescribed;              /* among them, perhaps */
};

struct sample_processor *sample_processor_new(struct image_cache *cache,
                                              struct perf_maps *perf_maps,
                                              struct stack_bounds *bounds);
void sample_processor_free(struct sample_processor *processor);

/* Syncs and stops are the caller's to finish; here they only move time on. */
void sample_processor_take(struct sample_processor *processor, struct message *message);

/* Fetches the memory that the next two messages before `end` will need. On a large host each sample
 * is of another process, so little of that is in the CPU's cache. */
void sample_processor_prefetch(const struct sample_processor *processor, const struct message *next,
                               const void *end);

/* Takes over a batch's list of processes. */
void sample_processor_forget(struct sample_processor *processor, struct process *forgotten);

/* Whether a query about `sessions` up to `time_ns` should wait for a JIT map to be read. */
bool sample_processor_awaits_maps(const struct sample_processor *processor, session_mask sessions,
                                  int64_t time_ns);

/* Has the sessions write what they have up to `time_ns`, which is that of a tick or a sync. */
void sample_processor_tick(struct sample_processor *processor, session_mask sessions,
                           int64_t time_ns, bool now);

/* The session's recording is not touched again. None of its samples may be waiting. */
void sample_processor_stop(struct sample_processor *processor, session_mask sessions,
                           int64_t time_ns);

/* The rest is in waiting_samples.c. A sample that meets a file whose image is not ready, a JIT map
 * that has not been read up to its time, a runtime, or a container whose name is being read, waits
 * in a queue that is limited in bytes and in time.
 */

/* Stores a sample, or has it wait. */
void samples_take(struct sample_processor *processor, struct message *message);

/* Ends the wait of a process's samples for its mappings: these have come, or now never will. */
void samples_end_undescribed(struct sample_processor *processor, const struct process *process,
                             bool described);

/* Stores the waiting samples that can now be unwound, and as they are, those of `sessions` from
 * `until_ns` or before. */
void samples_retry(struct sample_processor *processor, session_mask sessions, int64_t until_ns);

/* How many samples of `sessions`, from `until_ns` or before, still wait. */
size_t samples_waiting(const struct sample_processor *processor, session_mask sessions,
                       int64_t until_ns);

/* The time of the oldest sample or span of `sessions` that waits, or INT64_MAX. */
int64_t samples_oldest_ns(const struct sample_processor *processor, session_mask sessions);

void samples_free(struct sample_processor *processor);

void process_unref(struct sample_processor *processor, struct process *process);
