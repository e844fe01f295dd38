/* The frames of a sample that lie on another stack than the one that the kernel copied: those that
 * a handler on an alternate stack interrupted, and those on the far side of a call between Go and
 * C.
 *
 * They can only be read afterwards. They do not change while the thread is away from their stack,
 * so the question is whether it still is. A visit is a series of a thread's consecutive samples
 * that all left the other stack at the same place, with the same registers. A read counts only once
 * a later sample shows that it fell within the visit, and all reads for that place must agree. The
 * samples wait for that; those of a visit too short to be read keep just their copied frames. */
#pragma once

#include "base/table.h"
#include "unwind/unwind.h"

#define REMEMBERED_PLACES 256

typedef VEC(struct unwind_frame) frame_list;

struct stack_visit {
    size_t refs;
    uint64_t signature;
    int64_t last_ns; /* of its samples */
    size_t sample_count;
    bool ended;

    int64_t read_ns;      /* of the read that awaits a later sample, or 0 */
    frame_list read;      /* empty if that did not reach the root */
    int64_t confirmed_ns; /* of the last read that counts */
    frame_list confirmed;
    unsigned confirmations;
};

/* All zeroes is an empty one. */
struct other_stacks {
    TABLE(struct {
        int32_t key; /* tid */
        struct stack_visit *visit;
    }) visits;
    struct known_place {
        uint64_t signature, frames_hash;
        bool varies;
    } places[REMEMBERED_PLACES];
    int64_t due_ns;   /* samples up to this time wait no longer */
    bool has_updates; /* for a waiting sample; the caller clears it */
};

void other_stacks_free(struct other_stacks *stacks);

/* Takes each sample in turn; `signature` is 0 if it needs no other stack. Returns its visit, which
 * is borrowed, or NULL. */
struct stack_visit *other_stacks_note(struct other_stacks *stacks, int32_t tid, int64_t time_ns,
                                      uint64_t signature);

/* Ends the visits of threads that have had no sample for a while before `time_ns`. */
void other_stacks_expire(struct other_stacks *stacks, int64_t time_ns);

bool visit_wants_read(const struct other_stacks *stacks, const struct stack_visit *visit);

/* `read_ns` is a time after the read. */
void visit_add_read(struct stack_visit *visit, int64_t read_ns, const struct unwind_frame *frames,
                    size_t count);

/* Whether the sample from `time_ns` should wait for more reads. */
bool visit_awaits(const struct other_stacks *stacks, const struct stack_visit *visit,
                  int64_t time_ns);

/* The frames from the other stack to the root, or NULL if they are not known. */
const frame_list *visit_frames(const struct other_stacks *stacks, const struct stack_visit *visit);

void visit_unref(struct stack_visit *visit);
