#include "runtime/ruby/walk.h"

#include "runtime/ruby/names.h"
#include "runtime/ruby/yjit.h"

/* The probe's steps do not reach as far. */
#define MAX_FRAMES 2048

/* How far above a stack pointer the rest of its stack can be, if the root was not found; and how
 * far above the root's stack or frame pointer. */
#define MAX_C_STACK_BYTES (64 * MIB)
#define MAX_ROOT_FRAME_BYTES 4096

struct named_frame {
    struct runtime_function *function;
    uint32_t line;
    uint32_t native_end; /* the natives before this one are its callees */
    bool enters_vm, is_extension;
};

/* A thread that switches fibers changes its context before its C stack. One that has ended, and is
 * kept for the next, still points to the context that it had. */
static bool is_on_stack(const struct runtime_sample *sample, uint64_t address) {
    if (!address || !sample->native_count || !sample->natives[0].sp)
        return true;
    uint64_t leaf = sample->natives[0].sp;
    const struct native_frame *root = &sample->natives[sample->native_count - 1];
    if (!sample->is_whole || !root->sp)
        return address - leaf <= MAX_C_STACK_BYTES;
    uint64_t top = root->fp - root->sp <= MAX_C_STACK_BYTES ? root->fp : root->sp;
    return address - leaf <= top - leaf + MAX_ROOT_FRAME_BYTES;
}

/* Ruby's own backtraces leave these out too. The last is that of an extension that is being loaded.
 */
static bool is_hidden(const struct ruby_frame *frame) {
    uint64_t kind = frame->flags & RUBY_FRAME_KIND_MASK;
    return kind == RUBY_FRAME_C_BLOCK || kind == RUBY_FRAME_DUMMY ||
           (kind == RUBY_FRAME_TOP && !frame->pc);
}

static bool is_consistent(const struct ruby_frame *frame) {
    switch (frame->flags & RUBY_FRAME_KIND_MASK) {
    case RUBY_FRAME_C_METHOD:
        return frame->method && !frame->iseq;
    case RUBY_FRAME_METHOD:
        return frame->method && frame->body;
    case RUBY_FRAME_BLOCK:
    case RUBY_FRAME_CLASS:
    case RUBY_FRAME_TOP:
    case RUBY_FRAME_EVAL:
    case RUBY_FRAME_RESCUE:
        return frame->body && (frame->outer_flags & RUBY_FRAME_KIND_MASK) != RUBY_FRAME_METHOD;
    default:
        return false;
    }
}

/* Compiled code keeps the pc of its frame up to date only when it calls a method. */
static struct named_frame name_frame(struct runtime_process *process,
                                     const struct ruby_frame *frame, bool has_stale_pc) {
    const struct ruby *ruby = process->state;
    struct named_frame named = {
        .enters_vm =
            (frame->flags & (RUBY_FRAME_ENTERS_VM | RUBY_FRAME_IS_C)) == RUBY_FRAME_ENTERS_VM,
    };
    const char *cause = RUBY_TORN;
    if (is_consistent(frame)) {
        struct ruby_code code = ruby_code_of(process, frame);
        bool has_pc = code.lines && !has_stale_pc;
        if (!code.function)
            cause = RUNTIME_CODE_GONE;
        else if (!has_pc || ruby_lines_cover(code.lines, frame->pc))
            named.function = code.function;
        if (named.function && has_pc)
            named.line = ruby_line_at(code.lines, ruby->layout, frame->pc);
        named.is_extension = code.c_function && (code.c_function < process->code_start ||
                                                 code.c_function >= process->code_end);
    }
    if (!named.function)
        named.function = runtime_function(process, "", cause, 0);
    return named;
}

/* Leaf first. */
static size_t name_frames(struct runtime_process *process, struct runtime_sample *sample,
                          struct named_frame *frames) {
    const struct ruby *ruby = process->state;
    bool is_compiled = ruby_yjit_is_running(ruby, sample);
    const char *doubt = ruby_yjit_doubt(process, sample);
    size_t count = 0;
    struct ruby_frame frame;
    for (bool is_leaf = true; sample->probed.left && count < MAX_FRAMES &&
                              ruby_frame_take(&sample->probed, ruby->layout, &frame);
         is_leaf = false) {
        if (is_hidden(&frame))
            continue;
        frames[count] = name_frame(process, &frame, is_leaf && is_compiled);
        if (is_leaf && doubt)
            frames[count] = (struct named_frame){runtime_function(process, "", doubt, 0)};
        count++;
    }
    return count;
}

/* The position after the outermost run of frames before `end` that are not Ruby's own, and in
 * `ret_start` that of its first. Both are `end` if a vm_exec() comes first. */
static size_t find_extension(const struct ruby *ruby, const struct runtime_sample *sample,
                             size_t end, size_t *ret_start) {
    size_t last = end;
    while (last && sample->natives[last - 1].kind != NATIVE_OTHER &&
           !ruby_is_exec(ruby, &sample->natives[last - 1]))
        last--;
    size_t first = last;
    while (first && sample->natives[first - 1].kind == NATIVE_OTHER)
        first--;
    *ret_start = first < last ? first : end;
    return first < last ? last : end;
}

/* The innermost frame that enters the VM may not have its vm_exec() yet, and the innermost
 * vm_exec() may have lost its frame. So they are paired from the root, if both stacks reach it.
 * Returns false if the native stack cannot have reached it, though it seems to. */
static bool place_frames(const struct ruby *ruby, const struct runtime_sample *sample,
                         struct named_frame *frames, size_t count, bool is_cut) {
    const struct native_frame *natives = sample->natives;
    size_t entries = 0, execs = 0;
    for (size_t i = 0; i < count; i++)
        entries += frames[i].enters_vm;
    size_t exec = 0, end = sample->native_count;
    for (; exec < sample->native_count && !(is_cut && execs == entries); exec++)
        execs += ruby_is_exec(ruby, &natives[exec]);
    bool is_short = !is_cut && sample->is_whole && entries > execs + 1;
    bool is_whole = sample->is_whole && !is_short;
    size_t unpaired = (is_cut || !is_whole) && entries > execs ? entries - execs : 0;
    if (is_cut && !unpaired)
        for (end = exec; end < sample->native_count && !ruby_is_exec(ruby, &natives[end]);)
            end++;
    else if (is_whole)
        while (end && natives[--end].kind != NATIVE_RUNTIME)
            continue;

    for (size_t i = count; i--;) {
        if (frames[i].enters_vm && unpaired) {
            unpaired--;
        } else if (frames[i].enters_vm) {
            while (exec && !ruby_is_exec(ruby, &natives[--exec]))
                continue;
            /* Its callee is the interpreter's loop. */
            end = MIN(end, exec - (exec && natives[exec - 1].kind == NATIVE_RUNTIME));
        }
        size_t callees_end = end;
        if (frames[i].is_extension && !unpaired)
            callees_end = find_extension(ruby, sample, end, &end);
        frames[i].native_end = (uint32_t)callees_end;
    }
    return !is_short;
}

void ruby_walk(struct runtime_process *process, struct runtime_sample *sample,
               struct runtime_stack *stack) {
    for (size_t i = 0; i < sample->native_count; i++)
        sample->natives[i].is_own |= sample->natives[i].kind == NATIVE_GENERATED;
    if (!sample->probed.left) {
        for (size_t i = 1; i < sample->native_count; i++)
            if (ruby_is_exec(process->state, &sample->natives[i]))
                return stack_note_missing(stack, "perfd could not find the thread's Ruby stack");
        return;
    }
    bool is_own_context = is_on_stack(sample, cursor_u64(&sample->probed));
    struct named_frame frames[MAX_FRAMES];
    size_t count = name_frames(process, sample, frames);
    if (!is_own_context) {
        if (count)
            stack_note_missing(stack, "the thread was switching between fibers, or had ended");
        return;
    }
    bool is_cut = sample->is_probe_cut || sample->probed.left || sample->probed.failed;
    is_cut |= !place_frames(process->state, sample, frames, count, is_cut);
    for (size_t i = 0; i < count; i++) {
        stack_keep_natives(stack, frames[i].native_end);
        stack_add(stack, frames[i].function, frames[i].line);
    }
    if (is_cut)
        stack_truncate(stack);
}
