/* Takes the feed's messages in order, keeps the timeline, unwinds each sample and gives it to its
 * sessions. It has no thread or clock of its own.
 *
 * A sample that meets a file whose image is not ready, a JIT map that has not been read up to its
 * time, or another stack that has yet to be read, waits, with the name and the mappings of its own
 * instant, in a queue that is limited in bytes and in time. */
#pragma once

#include "record/kernel_code.h"
#include "record/programs.h"
#include "record/record_queue.h"
#include "record/recording.h"
#include "record/sample_stacks.h"
#include "record/wall_spans.h"

struct waiting_sample {
    struct message *message;
    struct thread_state thread;
    struct process_state process;
    struct space *kernel;
    struct program *program;
    struct partial_stack partial;
    uint32_t module; /* that it waits for, or one of those below */
};

#define AWAITS_MAPPINGS UNWIND_NO_MODULE
#define AWAITS_JIT_MAP (UNWIND_NO_MODULE - 1)
#define AWAITS_OTHER_STACK (UNWIND_NO_MODULE - 2)

/* Exits are stored only for the tasks that were sampled. */
struct life {
    struct life_key {
        int32_t pid, tid;
    } key;
    session_mask sampled;
    int64_t exit_ns; /* 0 while it lives */
};

struct sample_processor {
    struct recording *recordings[MAX_LIVE_SESSIONS];
    session_mask live;
    int64_t present_ns;

    struct task_history task_history;
    struct modules modules;
    struct kernel_code kernel;
    struct programs programs;
    struct wall_spans spans;
    TABLE(struct life) lives;
    struct sample_stacks stacks;
    uint32_t blocker; /* the module that the last trace stopped at */

    VEC(struct waiting_sample) waiting; /* oldest first */
    size_t waiting_bytes;
    bool any_undescribed; /* among them, perhaps */
};

struct sample_processor *sample_processor_new(struct image_cache *cache,
                                              struct perf_maps *perf_maps,
                                              struct stack_bounds *roots);
void sample_processor_free(struct sample_processor *processor);

/* Syncs and stops are the caller's to finish; here they only move time on. */
void sample_processor_take(struct sample_processor *processor, struct message *message);

/* Stores the waiting samples that can now be unwound, and as they are, those of `sessions` from
 * `until_ns` or before. */
void sample_processor_retry(struct sample_processor *processor, session_mask sessions,
                            int64_t until_ns);

/* How many samples of `sessions`, from `until_ns` or before, still wait. */
size_t sample_processor_waiting(const struct sample_processor *processor, session_mask sessions,
                                int64_t until_ns);

void sample_processor_flush(struct sample_processor *processor, session_mask sessions, bool now);

/* The session's recording is not touched again. None of its samples may be waiting. */
void sample_processor_stop(struct sample_processor *processor, session_mask sessions,
                           int64_t time_ns);
