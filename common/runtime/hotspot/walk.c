#include "runtime/hotspot/walk.h"

#include "runtime/hotspot/frames.h"
#include "runtime/hotspot/interpreter.h"
#include "runtime/hotspot/threads.h"

#define NO_CALLER "the JVM was between two frames, or in code whose caller perfd cannot find"
#define NO_COPY "an interpreted method is named from the stack's copy, which --stacks fp omits"

struct progress {
    struct jvm_walk walk;
    struct runtime_stack *stack;
    struct jvm_frame frame;
    bool is_placed; /* its address is in the stack, as the last of the native frames */
    bool has_name;  /* any Java frame so far */
    uint64_t thread;
};

/* A physical frame comes before the Java frames that it runs. */
static void place(struct progress *progress) {
    const struct jvm_frame *frame = &progress->frame;
    if (!TAKE(progress->is_placed, false))
        stack_add_address(progress->stack, frame->at.pc - (frame->position == JVM_AT_CALL), true);
}

static bool stop(struct progress *progress) {
    stack_truncate(progress->stack);
    return false;
}

/* Code that does not use the frame pointer leaves it at the nearest interpreted frame. That is
 * taken only for the first name, so that no two methods seem to be caller and callee. */
static bool skip_to_interpreted(struct progress *progress, const char *cause) {
    const struct jvm_walk *walk = &progress->walk;
    struct jvm_registers at = progress->frame.at;
    uint32_t line;
    if (progress->has_name || at.fp <= at.sp ||
        !jvm_interpreted_method(walk->process, walk->sample, at.fp, 0, &line))
        return stop(progress);
    if (cause)
        stack_add_unknown(progress->stack, cause);
    at.sp = at.fp + 8 * (uint64_t)JVM_SLOT_LAST_FIXED;
    progress->frame = (struct jvm_frame){JVM_FRAME_INTERPRETED, JVM_AT_CALL, at};
    progress->is_placed = true;
    return true;
}

static bool step_interpreted(struct progress *progress) {
    const struct jvm_walk *walk = &progress->walk;
    struct jvm_frame *frame = &progress->frame, caller;
    if (jvm_frame_skip_torn(walk, frame, &caller)) {
        if (caller.kind == JVM_FRAME_GONE)
            return skip_to_interpreted(progress, NO_CALLER);
        *frame = caller;
        return true;
    }
    if (frame->at.sp > frame->at.fp + 8 * (uint64_t)JVM_SLOT_LAST_FIXED)
        return stop(progress);
    uint32_t line;
    const struct jvm_method *method = jvm_interpreted_method(
        walk->process, walk->sample, frame->at.fp,
        frame->position == JVM_AT_LEAF ? walk->sample->registers[JVM_REGISTER_R13] : 0, &line);
    bool has_caller = jvm_frame_caller(walk, frame, &caller);
    progress->has_name |= method != NULL;
    if (method)
        stack_add(progress->stack, method->function, line);
    else if (has_caller || jvm_of(walk->process)->history.has_ended)
        stack_add_unknown(progress->stack, RUNTIME_CODE_GONE);
    if (!has_caller)
        return stop(progress);
    *frame = caller;
    return true;
}

static bool step_blob(struct progress *progress) {
    struct jvm_frame *frame = &progress->frame, caller;
    struct jvm_site *site = frame->site;
    bool has_caller = jvm_frame_caller(&progress->walk, frame, &caller);
    progress->has_name |= jvm_site_add_frames(progress->stack, site);
    if (!has_caller)
        return skip_to_interpreted(progress, site->scope_count ? NULL : NO_CALLER);
    *frame = caller;
    return true;
}

/* The daemon unwinds the native frames, up to the Java frame that called them. */
static bool step_entry(struct progress *progress) {
    struct jvm_frame *frame = &progress->frame;
    struct jvm_registers caller = jvm_frame_record(&progress->walk, frame->at.fp);
    if (!jvm_is_own_code(progress->walk.process, caller.pc))
        return stop(progress);
    stack_resume(progress->stack, caller.pc, caller.sp, caller.fp);
    return jvm_frame_before_entry(&progress->walk, frame, frame, &progress->thread) == 0;
}

/* No record then tells of the last Java frame, but the JVM's own code keeps frame pointers. */
static bool step_native(struct progress *progress) {
    const struct runtime_process *process = progress->walk.process;
    struct jvm_registers at = progress->frame.at;
    stack_resume(progress->stack, at.pc, at.sp, at.fp);
    while (jvm_is_own_code(process, at.pc) && at.fp >= at.sp)
        at = jvm_frame_record(&progress->walk, at.fp);
    if (!jvm_is_generated(jvm_of(process), at.pc))
        return false;
    progress->frame = jvm_frame_at(&progress->walk, at, JVM_AT_CALL);
    return true;
}

static bool step(struct progress *progress) {
    if (progress->frame.kind == JVM_FRAME_NATIVE)
        return step_native(progress);
    place(progress);
    switch (progress->frame.kind) {
    case JVM_FRAME_INTERPRETED:
        return step_interpreted(progress);
    case JVM_FRAME_BLOB:
        return step_blob(progress);
    case JVM_FRAME_ENTRY:
        return step_entry(progress);
    default:
        stack_add_unknown(progress->stack, RUNTIME_CODE_GONE);
        return skip_to_interpreted(progress, NULL);
    }
}

/* A frame that made no call was left by a signal, and its address is exact. */
static struct jvm_frame first_frame(const struct jvm_walk *walk, size_t index) {
    const struct native_frame *native = &walk->sample->natives[index];
    struct jvm_registers at = {native->pc, native->sp, native->fp};
    uint64_t link;
    runtime_stack_word(walk->sample, at.sp - 8, &link);
    enum jvm_position position = index == 0          ? JVM_AT_LEAF
                                 : link == at.pc + 1 ? JVM_AT_CALL
                                                     : JVM_INTERRUPTED;
    at.pc += position == JVM_AT_CALL;
    return jvm_frame_at(walk, at, position);
}

static void walk_copy(struct progress *progress, struct runtime_sample *sample, size_t first) {
    sample->natives[first].is_own = true;
    sample->native_count = first + 1;
    stack_keep_natives(progress->stack, first + 1);
    progress->is_placed = true;
    progress->frame = first_frame(&progress->walk, first);
    for (size_t i = 0; step(progress); i++)
        if (i == RUNTIME_MAX_FRAMES || progress->stack->is_truncated) {
            stop(progress);
            return;
        }
}

/* The kernel has followed frame pointers, and copied too little of the stack to walk it. */
static void name_chain(struct progress *progress, struct runtime_sample *sample, size_t first) {
    struct runtime_process *process = progress->walk.process;
    for (size_t i = first; i < sample->native_count; i++) {
        struct native_frame *native = &sample->natives[i];
        if (!jvm_is_generated(jvm_of(process), native->pc))
            continue;
        native->is_own = true;
        stack_keep_natives(progress->stack, i + 1);
        struct jvm_frame frame = jvm_frame_at(
            &progress->walk, (struct jvm_registers){native->pc + (i > 0), native->sp}, JVM_AT_CALL);
        if (frame.kind == JVM_FRAME_BLOB)
            jvm_site_add_frames(progress->stack, frame.site);
        else if (frame.kind != JVM_FRAME_ENTRY)
            stack_add_unknown(progress->stack,
                              frame.kind == JVM_FRAME_GONE ? RUNTIME_CODE_GONE : NO_COPY);
    }
}

void jvm_walk_stack(struct runtime_process *process, struct runtime_sample *sample,
                    struct runtime_stack *stack) {
    if (!sample->native_count)
        return;
    struct progress progress = {{process, sample}, stack};
    size_t first = 0;
    while (first < sample->native_count &&
           !jvm_is_generated(jvm_of(process), sample->natives[first].pc))
        first++;
    if (first < sample->native_count) {
        jvm_history_select(process, sample->time_ns);
        (sample->is_by_frame_pointers ? name_chain : walk_copy)(&progress, sample, first);
    }
    jvm_name_thread(stack, sample->natives[0].sp, progress.thread);
}
