#include "runtime/hotspot/instructions.h"

#include "machine/frame_shape.h"

#define PAGE_BYTES 4096
#define WINDOW_BYTES 256
#define MAX_PROLOGUE_BYTES 192

/* An epilogue is short, but a stub may be left from anywhere. */
#define MAX_EPILOGUE_STEPS 12
#define MAX_STUB_STEPS 96
#define MAX_TURN_STEPS 32

struct code_window {
    struct runtime_process *process;
    uint64_t start;
    size_t size_bytes;
    uint8_t bytes[WINDOW_BYTES];
};

/* Returns the instruction's bytes, or NULL. */
static const uint8_t *decode_at(struct code_window *window, uint64_t pc, struct instruction *ret) {
    if (pc - window->start >= window->size_bytes ||
        pc - window->start + INSTRUCTION_MAX_BYTES > window->size_bytes) {
        window->start = pc;
        window->size_bytes = WINDOW_BYTES;
        if (!runtime_read(window->process, pc, window->bytes, WINDOW_BYTES)) {
            window->size_bytes = MIN(WINDOW_BYTES, PAGE_BYTES - pc % PAGE_BYTES);
            if (!runtime_read(window->process, pc, window->bytes, window->size_bytes))
                return NULL;
        }
    }
    size_t offset = pc - window->start;
    return instruction_decode(&machine_x86_64, window->bytes + offset, window->size_bytes - offset,
                              pc, ret)
               ? window->bytes + offset
               : NULL;
}

static uint64_t stack_word(const struct runtime_sample *sample, uint64_t address) {
    uint64_t value;
    runtime_stack_word(sample, address, &value);
    return value;
}

/* The DWARF number of the register in `jmp *%reg`, or NO_REGISTER. */
static unsigned jump_register(const uint8_t *bytes, size_t size_bytes) {
    static const uint8_t numbers[] = {0, 2, 1, 3, 7, 6, 4, 5};
    bool is_high = size_bytes == 3 && bytes[0] == 0x41;
    if (size_bytes != 2U + is_high || bytes[is_high] != 0xff || bytes[is_high + 1] >> 3 != 0x1c)
        return NO_REGISTER;
    return is_high ? 8U + (bytes[2] & 7) : numbers[bytes[1] & 7];
}

/* A value that is not known is 0. */
struct execution {
    const struct runtime_sample *sample;
    uint64_t values[NO_REGISTER + 1];
    uint64_t pushed_at, pushed; /* the last store, as the copy of the stack does not show it */
    bool has_used_fp;
};

static uint64_t load(const struct execution *run, uint64_t address) {
    return address == run->pushed_at ? run->pushed : stack_word(run->sample, address);
}

/* Returns false at the making of a frame record. */
static bool execute(struct execution *run, const struct instruction *instruction) {
    for (size_t i = 0; i < instruction->effect_count; i++) {
        const struct effect *effect = &instruction->effects[i];
        uint64_t base = run->values[effect->base];
        uint64_t address = base ? base + (uint64_t)effect->offset : 0;
        if (effect->kind == EFFECT_STORE) {
            if (effect->base == X86_64_SP) {
                run->pushed_at = address;
                run->pushed = run->values[effect->reg];
            }
            continue;
        }
        if (effect->kind == EFFECT_ADD && effect->reg == X86_64_FP && effect->base == X86_64_SP &&
            !effect->offset)
            return false;
        run->has_used_fp |= effect->reg == X86_64_SP && effect->base == X86_64_FP;
        run->values[effect->reg] = effect->kind == EFFECT_ADD ? address : load(run, address);
    }
    for (uint32_t mask = instruction->overwritten; mask; mask &= mask - 1)
        run->values[__builtin_ctz(mask)] = 0;
    return true;
}

enum jvm_path jvm_follow_to_return(struct runtime_process *process,
                                   const struct runtime_sample *sample, struct jvm_registers at,
                                   bool is_leaf, const struct jvm_blob *blob,
                                   struct jvm_registers *ret) {
    static const uint8_t sampled_numbers[] = {0,  3,  2,  1,  4,  5,  6,  7,
                                              16, 17, 18, 19, 20, 21, 22, 23};
    struct code_window window = {process};
    struct execution run = {sample};
    for (size_t i = 0; is_leaf && i < ARRAY_LEN(sampled_numbers); i++)
        run.values[i] = sample->registers[sampled_numbers[i]];
    run.values[X86_64_SP] = at.sp;
    run.values[X86_64_FP] = at.fp;
    bool is_stub = blob && blob->kind != JVM_NMETHOD;
    for (size_t i = 0; i < (is_stub ? MAX_STUB_STEPS : MAX_EPILOGUE_STEPS); i++) {
        struct instruction instruction;
        const uint8_t *bytes = decode_at(&window, at.pc, &instruction);
        if (!bytes || instruction.flow == FLOW_CALL || instruction.flow == FLOW_TRAP)
            break;
        uint64_t sp = run.values[X86_64_SP], fp = run.values[X86_64_FP];
        bool is_jump = instruction.flow == FLOW_JUMP;
        if (instruction.flow == FLOW_RETURN ||
            (is_jump && blob && instruction.target &&
             (instruction.target < blob->start || instruction.target >= blob->end))) {
            *ret = (struct jvm_registers){load(&run, sp), sp + 8, fp};
        } else if (is_jump && !instruction.target) {
            unsigned reg = jump_register(bytes, instruction.size_bytes);
            if (reg == NO_REGISTER || blob)
                break;
            *ret = (struct jvm_registers){run.values[reg], sp, fp};
        } else if (!execute(&run, &instruction)) {
            if (!is_stub)
                break;
            *ret = (struct jvm_registers){load(&run, sp + 8), sp + 16, fp};
        } else {
            at.pc = is_jump ? instruction.target : at.pc + instruction.size_bytes;
            continue;
        }
        return run.has_used_fp ? JVM_PATH_WITH_FRAME : JVM_PATH_WITHOUT_FRAME;
    }
    return JVM_PATH_UNKNOWN;
}

/* Before its verified entry an nmethod only checks the receiver's class. Until the frame is whole,
 * the frame pointer is the caller's, or has been pushed. */
bool jvm_leave_prologue(struct runtime_process *process, const struct runtime_sample *sample,
                        struct jvm_registers at, const struct jvm_blob *blob,
                        struct jvm_registers *ret) {
    const struct machine *machine = &machine_x86_64;
    bool is_osr = blob->osr_entry > blob->entry && at.pc >= blob->osr_entry;
    uint64_t pc = is_osr ? blob->osr_entry : blob->entry;
    if (at.pc > pc + MAX_PROLOGUE_BYTES)
        return false;
    struct code_window window = {process};
    struct frame_shape shape = shape_at_entry(machine);
    for (struct instruction instruction; pc < at.pc; pc += instruction.size_bytes)
        if (!decode_at(&window, pc, &instruction) || instruction.flow == FLOW_CALL ||
            !shape_advance(machine, &shape, &instruction) || shape.sp_depth == DEPTH_UNKNOWN ||
            ((uint64_t)shape.sp_depth >= blob->frame_bytes && shape.saved_depths[X86_64_FP]))
            return false;
    uint64_t sp = at.sp + (uint64_t)shape.sp_depth;
    *ret =
        (struct jvm_registers){stack_word(sample, sp - 8), sp,
                               shape.saved_depths[X86_64_FP] ? stack_word(sample, sp - 16) : at.fp};
    return true;
}

uint64_t jvm_next_turn(struct runtime_process *process, const struct jvm_blob *blob, uint64_t pc,
                       uint64_t end) {
    struct code_window window = {process};
    struct instruction instruction;
    uint64_t at = pc;
    for (size_t i = 0; i < MAX_TURN_STEPS && at < end && decode_at(&window, at, &instruction) &&
                       instruction.flow != FLOW_RETURN;
         i++, at += instruction.size_bytes) {
        uint64_t target = instruction.target;
        if (instruction.flow == FLOW_JUMP || (instruction.flow == FLOW_BRANCH && target <= pc))
            return target >= blob->code_start && target < blob->end ? target : pc;
    }
    return pc;
}
