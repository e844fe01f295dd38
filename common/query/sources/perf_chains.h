/* The stack of a sample from perf.data. Its callers in user space may be in its call chain, in a
 * deferred one, in the LBR or in a copy of its stack; and the way it was recorded may leave some
 * out, which the sample itself does not show. */
#pragma once

#include <limits.h>

#include "query/sources/perf_history.h"
#include "unwind/trace.h"

#define KNOWN_ENDS 2048

/* Why callers are missing, where the user can do something about it. */
enum chain_flaw {
    FLAW_KERNEL_ONLY,
    FLAW_USER_ONLY,
    FLAW_CHAIN_LIMIT,
    FLAW_NO_FRAME_POINTER,
    FLAW_LBR,
    FLAW_DEFERRED_LIMIT,
    FLAW_NOT_DELIVERED,
    FLAW_KINDS,
};

/* What is known of the outermost frame of a chain. */
enum chain_end {
    END_NOT_LOOKED_UP,
    END_UNKNOWN,
    END_ROOT,
    END_HAS_CALLER,
};

/* One for each worker. The caller sets the first two members and those of the tracer. */
struct perf_chains {
    const struct data_header *header;
    struct perf_modules *modules;
    bool met[FLAW_KINDS];
    VEC(uint64_t) joined;
    struct known_end {
        uint64_t offset;
        uint32_t module;
        bool is_lbr;
        enum chain_end end;
    } ends[KNOWN_ENDS];
    struct tracer tracer;
};

/* The sample's task, at its time. */
struct chain_task {
    const struct process_state *process;
    const struct space *kernel;
    enum task_nature nature;
};

/* These two are the parts of perf_chains_trace(). */
enum trace_end perf_chains_trace_stack(struct perf_chains *chains, const struct data_event *event,
                                       const struct sample *sample,
                                       const struct deferred_chain *deferred,
                                       const struct chain_task *task);

static inline enum trace_end perf_chains_run(struct perf_chains *chains,
                                             const struct data_event *event,
                                             const struct sample *sample,
                                             const struct chain_task *task) {
    return tracer_run(&chains->tracer, sample, event->layout.user_register_mask, UINT_MAX,
                      task->process, task->kernel);
}

/* As tracer_run(), which leaves the frames in the tracer. `deferred` is the chain that has the
 * sample's cookie, or NULL. */
static inline enum trace_end perf_chains_trace(struct perf_chains *chains,
                                               const struct data_event *event,
                                               const struct sample *sample,
                                               const struct deferred_chain *deferred,
                                               const struct chain_task *task) {
    return event->stacks == DATA_STACKS_NONE
               ? perf_chains_run(chains, event, sample, task)
               : perf_chains_trace_stack(chains, event, sample, deferred, task);
}

/* Adds a warning for the flaw. */
void perf_chains_explain(enum chain_flaw flaw, struct metadata *metadata);

void perf_chains_free(struct perf_chains *chains);
