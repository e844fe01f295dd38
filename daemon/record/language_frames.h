/* Puts the frames of a process's language into its samples' stacks. It finds each process's
 * runtime, asks that one's reader about a sample once its native frames are unwound, and joins the
 * two. */
#pragma once

#include "record/record_queue.h"
#include "record/runtimes.h"
#include "unwind/trace.h"

#define REMEMBERED_IMAGES 256

/* Set up `runtimes`; the rest starts as zeroes. */
struct language_frames {
    struct runtimes runtimes;
    struct {
        uint64_t serial;
        enum language language;
    } images[REMEMBERED_IMAGES];
    TABLE(struct {
        struct failure_key {
            const char *cause; /* static */
            uint64_t language;
        } key;
        uint32_t module;
    }) failures;
    TABLE(struct {
        int32_t key; /* tid */
        char name[RUNTIME_THREAD_NAME_BYTES];
    }) thread_names;

    struct frame_place places[UNWIND_MAX_FRAMES];
    VEC(struct unwind_frame) frames;
    VEC(bool) is_own; /* for each of the last stack that was joined */
};

/* A sample of a process that has a runtime. All zeroes for any other. */
struct language_sample {
    struct runtime *runtime;
    struct runtime_answer *answer; /* NULL until it has been asked for */
    const char *refusal;           /* static; why it is not asked for */
    bool is_asked_early;

    /* Its native frames, from then on. */
    struct unwind_frame *frames;
    size_t count, kernel_count;
    enum trace_end end;
};

void language_frames_free(struct language_frames *frames);

/* The process has mapped a file. `is_recorded` is false for one that is in no session yet. */
void language_frames_map(struct language_frames *frames, struct process *process, int32_t tid,
                         const struct mapping *mapping, bool is_recorded);

/* It has called exec or is let go, or with a `parent`, has been forked. */
void language_frames_reset(struct language_frames *frames, struct process *process,
                           const struct process *parent);
void language_frames_leave(struct language_frames *frames, struct process *process);

/* For a sample whose process is as it was then. */
void language_sample_begin(struct language_frames *frames, struct language_sample *sample,
                           const struct message *message);
void language_sample_free(struct language_frames *frames, struct language_sample *sample);
void language_sample_mark(const struct language_frames *frames,
                          const struct language_sample *sample);

/* Whether it has to wait: to learn what its runtime is, or for its answer. */
static inline bool language_sample_awaits(const struct language_sample *sample) {
    return sample->answer ? !sample->answer->has_come
                          : sample->runtime && !sample->runtime->is_settled;
}

/* Whether its stack's bytes are needed after it has been asked about. */
bool language_sample_needs_stack(const struct language_sample *sample);

/* Before its native frames are unwound. */
void language_sample_prepare(struct language_frames *frames, const struct language_sample *sample,
                             const struct message *message, struct tracer *tracer);

/* Those have to wait, so its names are read now, while they are still there. */
void language_sample_ask_early(struct language_sample *sample, const struct message *message);

/* They are in `tracer`. If they show a runtime that its file's name did not, the sample is given
 * that, and this returns true. `process` is NULL if that has since called exec. */
bool language_sample_discover(struct language_frames *frames, struct language_sample *sample,
                              struct process *process, const struct message *message,
                              const struct tracer *tracer);

/* Keeps them, and asks for the answer if there is a runtime. With a `refusal`, or one of its own,
 * it only notes that. */
void language_sample_ask(struct language_frames *frames, struct language_sample *sample,
                         const struct message *message, const struct tracer *tracer,
                         enum trace_end end, const char *refusal);

/* For one that has been asked about: leaves its whole stack in `tracer`, with what is known by now.
 * It may be called again. */
enum trace_end language_sample_join(struct language_frames *frames,
                                    const struct language_sample *sample,
                                    const struct message *message,
                                    const struct process_state *memory, struct tracer *tracer);

/* Adds MODULE_ID_IS_OWN to the frames of that stack. */
void language_frames_mark_own(const struct language_frames *frames, struct tracer *tracer);

/* In place of those two, for one that has a refusal: adds a note to its native frames. */
void language_sample_note_refusal(struct language_frames *frames,
                                  const struct language_sample *sample, struct tracer *tracer);

/* The runtime's name for a thread, if the kernel has cut that to `comm`; or else `comm`. */
const char *language_thread_name(const struct language_frames *frames, int32_t tid,
                                 const char *comm);
void language_frames_forget_thread(struct language_frames *frames, int32_t tid);

void language_frames_mark(const struct language_frames *frames);
