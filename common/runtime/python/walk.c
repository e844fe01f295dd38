#include "runtime/python/walk.h"

#include "runtime/python/code.h"
#include "runtime/python/python.h"

#define TORN "the thread was in the middle of a call or a return"
#define NO_THREAD "the thread's state was not found in the interpreter"

/* The eval loop links its first frame within so much of its start. */
#define EVAL_PROLOGUE_BYTES 512

#define NOWHERE SIZE_MAX

struct walk {
    struct python_state *state;
    struct runtime_sample *sample;
    struct runtime_stack *stack;
    size_t next_loop; /* the native frames before this one run no further Python frames */
    bool has_placed;

    size_t count; /* of the run that is being read */
    struct python_frame frames[RUNTIME_MAX_FRAMES];
};

/* Native frames */

static uint64_t frame_bytes(const struct runtime_sample *sample, size_t index) {
    const struct native_frame *native = &sample->natives[index];
    return index + 1 < sample->native_count && native[0].sp && native[1].sp
               ? native[1].sp - native[0].sp
               : 0;
}

/* The compiler moves the loop's rare paths out of its symbol, and a stripped file does not say
 * where to. Such a frame can only be told `by_size`. */
static bool is_eval_loop(const struct walk *walk, size_t index, bool by_size) {
    const struct python_state *state = walk->state;
    const struct native_frame *native = &walk->sample->natives[index];
    return native->pc - state->eval_loop.address < state->eval_loop.size_bytes ||
           (by_size && native->kind == NATIVE_RUNTIME && state->eval_frame_bytes &&
            frame_bytes(walk->sample, index) == state->eval_frame_bytes);
}

static size_t find_eval_loop(const struct walk *walk, size_t index, bool by_size) {
    for (; index < walk->sample->native_count; index++)
        if (is_eval_loop(walk, index, by_size))
            return index;
    return NOWHERE;
}

static size_t count_eval_loops(const struct walk *walk, bool by_size) {
    size_t count = 0;
    for (size_t i = walk->next_loop; i < walk->sample->native_count; i++)
        count += is_eval_loop(walk, i, by_size);
    return count;
}

/* The native frame that has the address among its variables. */
static size_t find_owner(const struct walk *walk, uint64_t address) {
    const struct runtime_sample *sample = walk->sample;
    for (size_t i = walk->next_loop; address && i < sample->native_count; i++)
        if (address - sample->natives[i].sp < frame_bytes(sample, i))
            return i;
    return NOWHERE;
}

/* With -X perf, each call of the eval loop goes through a generated trampoline. */
static void study_natives(struct walk *walk) {
    struct python_state *state = walk->state;
    struct native_frame *natives = walk->sample->natives;
    size_t count = walk->sample->native_count;
    for (size_t i = 0; i + 1 < count; i++) {
        if (natives[i].kind == NATIVE_GENERATED && natives[i + 1].pc &&
            natives[i + 1].pc == state->trampoline_caller)
            natives[i].is_own = true;
        if (!is_eval_loop(walk, i, false))
            continue;
        if (i > 0)
            state->eval_frame_bytes = frame_bytes(walk->sample, i) ?: state->eval_frame_bytes;
        if (natives[i + 1].kind == NATIVE_GENERATED) {
            natives[i + 1].is_own = true;
            if (i + 2 < count && natives[i + 2].kind == NATIVE_RUNTIME)
                state->trampoline_caller = natives[i + 2].pc;
        }
    }
}

/* Placing */

/* Where the native frames give out, the Python frames go on without them. */
static void place(struct walk *walk, const struct python_frame *frames, size_t count,
                  uint64_t anchor, bool by_size) {
    size_t loop = find_owner(walk, anchor);
    if (loop == NOWHERE)
        loop = find_eval_loop(walk, walk->next_loop, by_size);
    if (loop != NOWHERE || !walk->sample->is_whole)
        stack_keep_natives(walk->stack, loop);
    if (loop != NOWHERE)
        walk->next_loop = loop + 1;
    for (size_t i = 0; i < count; i++) {
        if (frames[i].function)
            stack_add(walk->stack, frames[i].function, frames[i].line);
        else
            stack_add_unknown(walk->stack, RUNTIME_CODE_GONE);
    }
    walk->has_placed |= count > 0;
}

/* Up to 3.10 frames and calls of the eval loop pair off. The innermost call may have yet to link
 * its frame, or have unlinked it; and in 3.10 it links its cframe at another instant, which leaves
 * one anchor too many or too few. `last_anchor` is the one that is left over after the frames. */
static void place_each(struct walk *walk, uint64_t last_anchor) {
    const struct python_frame *frames = walk->frames;
    size_t count = walk->count, loops = count_eval_loops(walk, false);
    bool by_size = loops < count;
    bool is_in_loop = !walk->has_placed && walk->sample->is_whole && walk->sample->native_count &&
                      is_eval_loop(walk, 0, false);
    bool has_anchors = frames[0].anchor;
    if (is_in_loop && has_anchors) {
        size_t owner = find_owner(walk, last_anchor);
        bool has_spare = owner != NOWHERE && is_eval_loop(walk, owner, true);
        has_anchors = last_anchor && !has_spare;
    }
    if (is_in_loop && !has_anchors && loops == count + 1)
        walk->next_loop = 1;
    for (size_t i = 0; i < count; i++)
        place(walk, &frames[i], 1, has_anchors ? frames[i].anchor : 0, by_size);
}

static void place_run(struct walk *walk, uint64_t anchor) {
    if (!python_has_frame_objects(&walk->state->layout))
        place(walk, walk->frames, walk->count, anchor, walk->next_loop == 0);
    else if (walk->count)
        place_each(walk, anchor);
}

static bool is_in_prologue(const struct walk *walk) {
    return walk->sample->native_count &&
           walk->sample->natives[0].pc - walk->state->eval_loop.address < EVAL_PROLOGUE_BYTES;
}

/* A run whose eval loop has returned was reached by a pointer that is about to be overwritten. */
static bool is_stale(const struct walk *walk, uint64_t anchor) {
    const struct runtime_sample *sample = walk->sample;
    return !python_has_frame_objects(&walk->state->layout) && sample->is_whole &&
           sample->native_count && sample->natives[0].sp - anchor - 1 < MIB &&
           find_owner(walk, anchor) == NOWHERE;
}

/* A caller must not seem to have made the calls of a run that is left out. Nothing is missing if
 * the run had not begun, and its caller's follows. */
static void drop_run(struct walk *walk) {
    if (walk->has_placed || !is_in_prologue(walk) || !walk->sample->probed.left)
        stack_note_missing(walk->stack, TORN);
    if (walk->has_placed)
        stack_truncate(walk->stack);
}

void python_walk(struct runtime_process *process, struct runtime_sample *sample,
                 struct runtime_stack *stack) {
    struct walk walk; /* its frames are too many to clear for each sample */
    memset(&walk, 0, offsetof(struct walk, frames));
    walk.state = process->state;
    walk.sample = sample;
    walk.stack = stack;
    study_natives(&walk);
    if (!sample->probed.left && !sample->is_probe_cut && find_eval_loop(&walk, 1, false) != NOWHERE)
        stack_note_missing(stack, NO_THREAD);

    struct python_record record = {};
    while (walk.count < ARRAY_LEN(walk.frames) &&
           python_record_take(&walk.state->layout, &sample->probed, &record)) {
        if (record.code) {
            walk.count += python_frame_name(process, &record, &walk.frames[walk.count]);
            continue;
        }
        if (record.is_torn || is_stale(&walk, record.anchor))
            drop_run(&walk);
        else
            place_run(&walk, record.anchor);
        walk.count = 0;
    }
    /* Frames that are not linked yet can go round in a circle. */
    if (walk.count && !walk.has_placed && is_in_prologue(&walk) &&
        !python_has_frame_objects(&walk.state->layout))
        stack_note_missing(stack, TORN);
    else if (walk.count)
        place_run(&walk, 0);
    if (walk.count || sample->is_probe_cut)
        stack_truncate(stack);
}
