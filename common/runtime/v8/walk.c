#include "runtime/v8/walk.h"

#include "runtime/v8/code.h"

#define MACHINE_CODE_GONE                                                                          \
    "the machine code that says which calls were inlined was freed or moved, or its process "      \
    "ended, before perfd read it"

#define INLINING_HIDDEN                                                                            \
    "a function may have been inlined there, which V8's Maglev records only at calls"

struct walk {
    struct runtime_process *process;
    const struct v8_layout *layout;
    struct runtime_sample *sample;
    struct runtime_stack *stack;
    struct v8_frames frames;
    bool is_first;   /* the frame is the first that the probe found */
    bool has_callee; /* a JavaScript frame has been added */
};

static bool is_builtin(const struct walk *walk, uint64_t pc) {
    return pc - walk->frames.thread.builtins_start < walk->layout->builtins_bytes ||
           pc - walk->layout->builtins_start < walk->layout->builtins_bytes;
}

static bool is_in_file(const struct runtime_process *process, uint64_t pc) {
    return pc >= process->code_start && pc < process->code_end;
}

/* Places the native frames that the frame called. Returns its own, or NULL if they end before it.
 */
static struct native_frame *place_callees(struct walk *walk, const struct v8_frame *frame) {
    struct native_frame *natives = walk->sample->natives;
    size_t first = walk->stack->next_native, count = walk->sample->native_count, last = first;
    if (first >= count)
        return NULL;
    for (size_t i = first; i < count && natives[i].sp <= frame->fp; i++)
        last = natives[i].sp ? i : last;
    /* Stubs and regular expressions; but what a library has generated is that library's. */
    for (size_t i = last + 1; i-- > first && natives[i].kind != NATIVE_OTHER;)
        if (natives[i].kind == NATIVE_GENERATED && !is_in_file(walk->process, natives[i].pc))
            natives[i].is_own = true;
    bool is_found = natives[last].fp == frame->fp;
    stack_keep_natives(walk->stack, last + (!is_found && last + 1 == count));
    return is_found ? &natives[last] : NULL;
}

/* While a bytecode's handler runs, the offset in the frame is that of the last call. */
static uint32_t interpreted_line(struct walk *walk, struct v8_function *function,
                                 const struct v8_frame *frame) {
    const struct v8_thread *thread = &walk->frames.thread;
    uint32_t line = 0;
    if (walk->is_first && thread->bytecode == frame->bytecode)
        line = v8_bytecode_line(walk->process, function, frame->bytecode, thread->bytecode_offset);
    if (!line && !(uint32_t)frame->bytecode_offset &&
        frame->fp + (uint64_t)V8_FRAME_BYTECODE_OFFSET >= thread->sp)
        line = v8_bytecode_line(walk->process, function, frame->bytecode,
                                frame->bytecode_offset >> 32);
    return line;
}

static void add_generated(struct walk *walk, struct v8_function *function,
                          const struct v8_frame *frame) {
    const struct v8_code *code = v8_code(walk->process, function, frame);
    struct v8_place place = {0, -1};
    if (code && code->tier == V8_TIER_INTERPRETER)
        place.line = interpreted_line(walk, function, frame);
    else if (code)
        place = v8_code_place(code, frame->pc - (frame->pc != walk->frames.thread.pc));
    const char *cause = !code                                  ? MACHINE_CODE_GONE
                        : place.inlining == V8_INLINING_HIDDEN ? INLINING_HIDDEN
                                                               : NULL;
    if (cause && walk->has_callee) /* which may have been called by an inlined function */
        stack_add_unknown(walk->stack, cause);
    else if (cause)
        stack_note_missing(walk->stack, cause);
    for (; code && place.inlining >= 0; place = code->inlinings[place.inlining].call) {
        const struct v8_function *inlined = code->inlinings[place.inlining].function;
        if (!inlined)
            stack_add_unknown(walk->stack, RUNTIME_CODE_GONE);
        else if (inlined->named)
            stack_add(walk->stack, inlined->named, place.line);
    }
    stack_add(walk->stack, function->named, place.line);
}

/* V8 calls a few C functions without noting it, and then the probe meets their frames. */
static bool is_c_frame(const struct walk *walk, const struct native_frame *native) {
    return native && !walk->has_callee &&
           (native->kind == NATIVE_OTHER ||
            (walk->layout->builtins_start && is_in_file(walk->process, native->pc) &&
             !is_builtin(walk, native->pc)));
}

static void add_function(struct walk *walk, struct v8_frame *frame) {
    struct native_frame *native = place_callees(walk, frame);
    if (is_c_frame(walk, native))
        return;
    if (native)
        native->is_own = true;
    /* The sample may be in a callee that has no frame, which only the native frames show. */
    if (native && walk->is_first && native != walk->sample->natives &&
        native->pc + 1 != frame->pc) {
        frame->pc = native->pc + 1;
        frame->code_word = runtime_read_u64(walk->process, frame->pc - V8_CODE_WORD_LEAD_BYTES);
    }
    struct v8_function *function =
        v8_function(walk->process, walk->sample->tid, frame->identity,
                    frame->is_described ? &walk->frames.description : NULL);
    if (function && !function->named)
        return;
    if (!function)
        stack_add_unknown(walk->stack, RUNTIME_CODE_GONE);
    else if (is_builtin(walk, frame->pc) || is_in_file(walk->process, frame->pc) ||
             (native && native->kind == NATIVE_RUNTIME))
        stack_add(walk->stack, function->named, interpreted_line(walk, function, frame));
    else
        add_generated(walk, function, frame);
    walk->has_callee = true;
}

static void add_wasm(struct walk *walk, const struct v8_frame *frame) {
    struct native_frame *native = place_callees(walk, frame);
    if (!native || native->kind != NATIVE_GENERATED)
        return;
    native->is_own = false;
    stack_note_missing(walk->stack, "perfd does not name the functions of WebAssembly");
    stack_keep_natives(walk->stack, walk->stack->next_native + 1);
}

static bool runs_generated_code(const struct walk *walk) {
    const struct runtime_sample *sample = walk->sample;
    for (size_t i = 1; i < sample->native_count; i++)
        if (sample->natives[i - 1].kind == NATIVE_GENERATED && sample->natives[i].is_own &&
            !is_in_file(walk->process, sample->natives[i - 1].pc))
            return true;
    return false;
}

void v8_walk(struct runtime_process *process, struct runtime_sample *sample,
             struct runtime_stack *stack) {
    struct walk walk = {process, process->state, sample, stack, .is_first = true};
    if (!v8_frames_begin(&walk.frames, walk.layout, sample->probed)) {
        if (runs_generated_code(&walk))
            stack_note_missing(stack, "perfd could not find the thread's V8 Isolate");
        return;
    }
    for (struct v8_frame frame; !stack->is_truncated && v8_frames_next(&walk.frames, &frame);
         walk.is_first = false) {
        if (frame.is_function)
            add_function(&walk, &frame);
        else if (frame.marker == V8_MARKER_WASM)
            add_wasm(&walk, &frame);
    }
    if (sample->is_probe_cut)
        stack_truncate(stack);
    else if (!walk.frames.is_whole)
        stack_note_missing(stack, "V8's chain of frame pointers was broken at that instant");
}
