#include "runtime/hotspot/frames.h"

#include "runtime/hotspot/interpreter.h"

/* In an entry frame, from its frame pointer. */
#define SLOT_CALL_WRAPPER (-6)

/* A method has at most 255 words of arguments. */
#define MAX_ARGUMENT_BYTES 2064
#define MAX_STUB_FRAME_BYTES 8192

static uint64_t word(const struct jvm_walk *walk, uint64_t address, int slot) {
    uint64_t value;
    runtime_stack_word(walk->sample, address + 8 * (uint64_t)slot, &value);
    return value;
}

struct jvm_registers jvm_frame_record(const struct jvm_walk *walk, uint64_t fp) {
    return (struct jvm_registers){word(walk, fp, 1), fp + 16, word(walk, fp, 0)};
}

/* A frame that has been deoptimized returns to a handler, and keeps where it would have. */
struct jvm_frame jvm_frame_at(const struct jvm_walk *walk, struct jvm_registers at,
                              enum jvm_position position) {
    const struct runtime_process *process = walk->process;
    const struct jvm *jvm = jvm_of(process);
    struct jvm_frame frame = {JVM_FRAME_GONE, position, at};
    if (at.pc == jvm->call_stub_return) {
        frame.kind = JVM_FRAME_ENTRY;
    } else if (jvm_is_interpreter(jvm, at.pc)) {
        frame.kind = JVM_FRAME_INTERPRETED;
    } else if (jvm_is_own_code(process, at.pc)) {
        frame.kind = JVM_FRAME_NATIVE;
    } else if ((frame.site = jvm_site_find(walk->process, at.pc))) {
        const struct jvm_blob *blob = frame.site->blob;
        if (blob->pcs.left &&
            (at.pc == blob->deopt_handlers[0] || at.pc == blob->deopt_handlers[1])) {
            uint64_t pc = word(walk, at.sp + blob->original_pc_offset, 0);
            frame.at.pc = pc >= blob->code_start && pc < blob->end ? pc : 0;
            frame.position = JVM_AT_CALL;
            frame.site = jvm_site_find(walk->process, frame.at.pc);
        }
        frame.kind = frame.site ? JVM_FRAME_BLOB : JVM_FRAME_GONE;
    }
    return frame;
}

static bool follows_call(const struct jvm_walk *walk, uint64_t pc) {
    uint8_t bytes[7];
    runtime_read(walk->process, pc - sizeof(bytes), bytes, sizeof(bytes));
    for (size_t i = 0; i + 1 < sizeof(bytes); i++)
        if (bytes[i] == 0xff && (bytes[i + 1] & 0x38) == 0x10)
            return true;
    return bytes[2] == 0xe8;
}

/* Java code is called only from where the tables say. A stub can be called from anywhere. */
static bool try_caller(const struct jvm_walk *walk, const struct jvm_frame *callee,
                       struct jvm_registers at, struct jvm_frame *ret) {
    const struct jvm_blob *blob = callee->site ? callee->site->blob : NULL;
    bool is_stub = blob && blob->kind != JVM_NMETHOD && blob->kind != JVM_ADAPTER;
    bool is_poll = blob && blob->kind == JVM_SAFEPOINT_HANDLER;
    if (at.sp < callee->at.sp + (callee->position == JVM_AT_CALL))
        return false;
    struct jvm_frame caller = jvm_frame_at(walk, at, is_poll ? JVM_INTERRUPTED : JVM_AT_CALL);
    bool is_sound;
    if (caller.kind == JVM_FRAME_INTERPRETED || caller.kind == JVM_FRAME_ENTRY)
        is_sound = at.fp > at.sp;
    else if (caller.kind == JVM_FRAME_BLOB && (caller.site->is_call || is_poll))
        is_sound = true;
    else
        is_sound = caller.kind != JVM_FRAME_GONE && is_stub && follows_call(walk, at.pc);
    if (is_sound)
        *ret = caller;
    return is_sound;
}

/* Every compiled frame saves the frame pointer under its return address. */
static bool leave_by_size(const struct jvm_walk *walk, const struct jvm_frame *frame,
                          struct jvm_frame *ret) {
    uint64_t frame_bytes = frame->site->blob->frame_bytes;
    return frame_bytes >= 16 &&
           try_caller(walk, frame, jvm_frame_record(walk, frame->at.sp + frame_bytes - 16), ret);
}

static bool leave_by_top(const struct jvm_walk *walk, const struct jvm_frame *frame,
                         struct jvm_frame *ret) {
    struct jvm_registers at = frame->at;
    return try_caller(walk, frame, (struct jvm_registers){word(walk, at.sp, 0), at.sp + 8, at.fp},
                      ret);
}

static uint64_t register_of(const struct jvm_walk *walk, const struct jvm_frame *frame,
                            size_t number) {
    return frame->position == JVM_AT_LEAF ? walk->sample->registers[number] : 0;
}

/* While an adapter moves the arguments, %rax has the return address and %r13 the caller's stack
 * pointer. */
static bool leave_adapter(const struct jvm_walk *walk, const struct jvm_frame *frame,
                          struct jvm_frame *ret) {
    struct jvm_registers at = frame->at;
    uint64_t pc = register_of(walk, frame, JVM_REGISTER_AX);
    uint64_t sp = register_of(walk, frame, JVM_REGISTER_R13);
    if (sp - at.sp <= MAX_ARGUMENT_BYTES &&
        try_caller(walk, frame, (struct jvm_registers){pc, sp, at.fp}, ret))
        return true;
    return leave_by_top(walk, frame, ret) ||
           try_caller(walk, frame, (struct jvm_registers){pc, at.sp, at.fp}, ret);
}

static bool leave_nmethod(const struct jvm_walk *walk, const struct jvm_frame *frame,
                          struct jvm_frame *ret) {
    struct jvm_site *site = frame->site;
    struct jvm_registers caller;
    if (!site->blob->frame_bytes)
        return frame->position != JVM_AT_CALL && leave_by_top(walk, frame, ret);
    if (frame->position != JVM_AT_CALL && !site->is_in_body) {
        if (jvm_leave_prologue(walk->process, walk->sample, frame->at, site->blob, &caller))
            return try_caller(walk, frame, caller, ret);
        /* What looks like a way out may be a jump to a handler that is given the whole frame. */
        if (jvm_follow_to_return(walk->process, walk->sample, frame->at, false, site->blob,
                                 &caller))
            return try_caller(walk, frame, caller, ret) ||
                   (caller.sp > frame->at.sp + 16 && leave_by_size(walk, frame, ret));
        site->is_in_body = true;
    }
    return leave_by_size(walk, frame, ret);
}

static bool leave_stub(const struct jvm_walk *walk, const struct jvm_frame *frame,
                       struct jvm_frame *ret) {
    struct jvm_registers caller;
    if (frame->position == JVM_AT_CALL) {
        if (leave_by_size(walk, frame, ret))
            return true;
    } else if (jvm_follow_to_return(walk->process, walk->sample, frame->at,
                                    frame->position == JVM_AT_LEAF, frame->site->blob, &caller) &&
               try_caller(walk, frame, caller, ret)) {
        return true;
    }
    caller = jvm_frame_record(walk, frame->at.fp);
    /* The barrier at a method's entry has a word of ones under its return address. */
    if (caller.pc == UINT64_MAX)
        caller = (struct jvm_registers){word(walk, caller.sp, 0), caller.sp + 8, caller.fp};
    return frame->at.fp - frame->at.sp <= MAX_STUB_FRAME_BYTES &&
           try_caller(walk, frame, caller, ret);
}

static struct jvm_registers interpreted_caller(const struct jvm_walk *walk, uint64_t fp) {
    struct jvm_registers caller = jvm_frame_record(walk, fp);
    caller.sp = word(walk, fp, JVM_SLOT_CALLER_SP);
    return caller;
}

bool jvm_frame_caller(const struct jvm_walk *walk, const struct jvm_frame *frame,
                      struct jvm_frame *ret) {
    if (frame->kind == JVM_FRAME_INTERPRETED) {
        struct jvm_registers caller = interpreted_caller(walk, frame->at.fp);
        return caller.sp > frame->at.fp && try_caller(walk, frame, caller, ret);
    }
    enum jvm_blob_kind kind = frame->site->blob->kind;
    if (kind == JVM_NMETHOD)
        return leave_nmethod(walk, frame, ret);
    return kind == JVM_ADAPTER && frame->position != JVM_AT_CALL ? leave_adapter(walk, frame, ret)
                                                                 : leave_stub(walk, frame, ret);
}

/* A method is entered with its caller's stack pointer in %r13, and keeps the return address in %rax
 * while it makes room for its variables. */
static bool skip_entry(const struct jvm_walk *walk, const struct jvm_frame *frame,
                       const struct jvm_method_entry *entry, struct jvm_frame *ret) {
    struct jvm_registers at = frame->at;
    uint64_t sp = register_of(walk, frame, JVM_REGISTER_R13);
    if (!entry->framed || at.pc < entry->framed) {
        uint64_t pc = register_of(walk, frame, JVM_REGISTER_AX);
        if (!try_caller(walk, frame, (struct jvm_registers){pc, sp, at.fp}, ret))
            try_caller(walk, frame, (struct jvm_registers){word(walk, at.sp, 0), sp, at.fp}, ret);
        return true;
    }
    if (at.sp <= at.fp + 8 * (uint64_t)JVM_SLOT_LAST_FIXED || at.sp > at.fp)
        return false;
    struct jvm_registers caller = interpreted_caller(walk, at.fp);
    caller.sp = at.sp == at.fp ? sp : caller.sp;
    try_caller(walk, frame, caller, ret);
    return true;
}

bool jvm_frame_skip_torn(const struct jvm_walk *walk, const struct jvm_frame *frame,
                         struct jvm_frame *ret) {
    if (frame->position == JVM_AT_CALL)
        return false;
    *ret = (struct jvm_frame){JVM_FRAME_GONE};
    const struct jvm_method_entry *entry = jvm_method_entry_find(walk->process, frame->at.pc);
    if (entry && skip_entry(walk, frame, entry, ret))
        return true;
    struct jvm_registers caller;
    return jvm_follow_to_return(walk->process, walk->sample, frame->at,
                                frame->position == JVM_AT_LEAF, NULL,
                                &caller) == JVM_PATH_WITHOUT_FRAME &&
           try_caller(walk, frame, caller, ret);
}

/* The caller's JavaCallWrapper is on the stack, and begins with the thread. */
int jvm_frame_before_entry(const struct jvm_walk *walk, const struct jvm_frame *frame,
                           struct jvm_frame *ret, uint64_t *ret_thread) {
    const uint64_t *of = jvm_of(walk->process)->layout.of;
    uint64_t wrapper = word(walk, frame->at.fp, SLOT_CALL_WRAPPER);
    uint64_t anchor = wrapper + of[JVM_WRAPPER_ANCHOR];
    struct jvm_registers at = {word(walk, anchor + of[JVM_ANCHOR_PC], 0), 0,
                               word(walk, anchor + of[JVM_ANCHOR_FP], 0)};
    if (wrapper <= frame->at.fp ||
        !runtime_stack_word(walk->sample, anchor + of[JVM_ANCHOR_SP], &at.sp) ||
        (at.sp && at.sp <= wrapper))
        return -ERANGE;
    *ret_thread = word(walk, wrapper, 0);
    if (!at.sp)
        return -ENOENT;
    at.pc = at.pc ?: word(walk, at.sp, -1);
    if (!at.pc)
        return -ERANGE;
    *ret = jvm_frame_at(walk, at, JVM_AT_CALL);
    return 0;
}
