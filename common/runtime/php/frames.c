#include "runtime/php/frames.h"

#include "runtime/php/names.h"

static uint32_t line_within(const struct php_probed_frame *frame, uint64_t line_word) {
    uint32_t line = (uint32_t)line_word;
    return line >= frame->first_line && line <= frame->last_line ? line : 0;
}

static bool is_opline(const struct php_layout *layout, const struct php_probed_thread *thread,
                      uint64_t address) {
    uint64_t offset = address - thread->oplines;
    return offset % layout->opline_bytes == 0 &&
           offset / layout->opline_bytes < thread->opline_count;
}

/* The interpreter stores its opline in the frame only before it calls what may throw. So the
 * frame's is used only if such a callee has taken the registers for something else. */
static uint32_t running_line(const struct php_build *build, const struct php_probed_thread *thread,
                             const struct php_probed_frame *frame) {
    if (!build->has_running_opline)
        return 0;
    if (thread->registers[SAVED_R14] == thread->frame &&
        is_opline(build->layout, thread, thread->registers[SAVED_R15]))
        return line_within(frame, thread->register_line);
    return is_opline(build->layout, thread, frame->opline) ? line_within(frame, frame->line_word)
                                                           : 0;
}

/* The frames from `first` on delegate to the one before. C code resumes the innermost directly, but
 * it does so for the outermost. */
static void order_delegating(struct php_frames *frames, size_t first) {
    if (first == frames->count)
        return;
    for (size_t low = first, high = frames->count - 1; low < high; low++, high--)
        frames->items[low] = TAKE(frames->items[high], frames->items[low]);
    if (first)
        frames->items[first - 1].is_from_c = false;
    frames->items[frames->count - 1].is_from_c = true;
}

/* Neither is a function of the program. An internal one without a name is the bottom of a fiber, or
 * stands for a missing constructor. A trampoline becomes __call() in its next instruction. */
static bool is_nameless(const struct php_probed_frame *frame) {
    return frame->type == PHP_INTERNAL_FUNCTION && !frame->name.address;
}

static bool is_trampoline(const struct php_probed_frame *frame) {
    return frame->type == PHP_USER_FUNCTION && frame->flags & PHP_FUNCTION_IS_TRAMPOLINE;
}

bool php_frames_read(struct runtime_process *process, const struct php_build *build,
                     const struct runtime_sample *sample, struct php_frames *ret) {
    struct php_probe_output output = {sample->probed};
    if (!php_probe_take_thread(&output, &ret->thread))
        return false;
    ret->count = ret->own_count = 0;
    ret->is_in_fiber = false;

    struct php_probed_frame frame;
    size_t delegating = 0, position = 0; /* the first is where a chain of those began */
    bool is_at_root = false, is_cut = sample->is_probe_cut;
    for (; php_probe_take_frame(&output, &frame); position++) {
        if (!frame.has_function || is_trampoline(&frame))
            continue;
        if (ret->count == PHP_MAX_FRAMES) {
            is_cut = true;
            break;
        }
        if (!frame.is_delegating) {
            order_delegating(ret, delegating);
            delegating = ret->count + !is_nameless(&frame);
        }
        is_at_root =
            frame.call_info & PHP_CALL_IS_FROM_C && !(frame.call_info & PHP_CALL_IS_GENERATOR);
        if (is_nameless(&frame)) {
            if (position && !TAKE(ret->is_in_fiber, true))
                ret->own_count = ret->count;
            is_at_root = false;
            continue;
        }
        ret->items[ret->count++] = (struct php_frame){
            .function = php_name_function(process, build->layout, &frame),
            .line = position ? line_within(&frame, frame.line_word)
                             : running_line(build, &ret->thread, &frame),
            .is_internal = frame.type == PHP_INTERNAL_FUNCTION,
            .is_generator = frame.call_info & PHP_CALL_IS_GENERATOR,
            .is_from_c = frame.call_info & PHP_CALL_IS_FROM_C,
        };
    }
    /* A chain that was cut lacks its inner part. */
    if (is_cut)
        ret->count = delegating;
    order_delegating(ret, delegating);
    ret->own_count = ret->is_in_fiber ? ret->own_count : ret->count;
    ret->is_whole = is_at_root && !is_cut;
    return true;
}
