/* Steps out of code that has no CFI, which is mostly generated code.
 *
 * Such code is taken to keep frame pointers. But a function that is interrupted in its prologue or
 * its epilogue, or that makes no frame, has its caller's pointer in the register, and following it
 * would skip that caller. So the next few instructions are run on a copy of the registers, until
 * the function has either made its frame or returned. Without the code, as for perf.data, the stack
 * is ended where there is doubt. */
#include "unwind/walk.h"

/* More than any prologue or epilogue of HotSpot or V8 has. */
#define RUN_INSTRUCTIONS 16
#define RUN_STORES 8

/* A prologue may allocate this much of its frame before it sets the frame pointer. */
#define SCANNED_WORDS 66

/* The most that a function without a frame is taken to be long. */
#define FRAMELESS_MAX_BYTES 4096

/* So many of a process's generated functions show whether they keep frame pointers. */
#define JUDGED_PROLOGUES 32

/* endbr64, push and mov. */
#define PROLOGUE_BYTES 8

/* More than YJIT pushes. */
#define PUSHED_WORDS 24

#define LOWEST_CODE_ADDRESS 4096

enum verdict {
    HAS_RECORD, /* the frame pointer is the function's own */
    STEPPED,    /* the frame is now its caller's */
    IN_DOUBT,
};

/* Why a run ended. */
enum stop {
    STOP_UNREADABLE,
    STOP_RETURNED,
    STOP_MADE_RECORD,
    STOP_USED_RECORD, /* it called, or began to take down its frame */
    STOP_JUMPED,      /* to where it cannot be followed */
    STOP_WENT_ON,
};

struct run {
    struct walk *walk;
    struct registers registers;
    bool set_fp;
    size_t store_count;
    struct store {
        uint64_t address, value;
        bool is_known;
    } stores[RUN_STORES];
};

static bool is_code(struct walk *walk, uint64_t return_address) {
    struct known_region region;
    return return_address >= LOWEST_CODE_ADDRESS &&
           find_region(walk, return_address - 1, &region) == 0;
}

static bool decode_at(struct walk *walk, uint64_t address, struct instruction *ret) {
    const struct unwind_input *input = walk->input;
    const uint8_t *bytes;
    size_t size_bytes =
        input->read_code ? input->read_code(input->read_context, address, &bytes) : 0;
    return size_bytes && instruction_decode(walk->arch->machine, bytes, size_bytes, address, ret);
}

static bool run_load(const struct run *run, uint64_t address, uint64_t *ret) {
    for (size_t i = run->store_count; i-- > 0;)
        if (run->stores[i].address == address) {
            *ret = run->stores[i].value;
            return run->stores[i].is_known;
        }
    return stack_load_word(&run->walk->stack, address, ret);
}

/* Returns false, having done nothing, at the instruction that takes down the record. */
static bool run_effect(struct run *run, const struct effect *effect) {
    const struct machine *machine = run->walk->arch->machine;
    struct registers *registers = &run->registers;
    bool has_base = register_is_known(registers, effect->base);
    uint64_t address = registers->values[effect->base] + (uint64_t)effect->offset, value = address;
    if (effect->kind == EFFECT_STORE) {
        bool is_known = register_is_known(registers, effect->reg);
        if (has_base && run->store_count < RUN_STORES)
            run->stores[run->store_count++] =
                (struct store){address, is_known ? registers->values[effect->reg] : 0, is_known};
        return true;
    }
    if (effect->reg == machine->fp) {
        if (effect->kind == EFFECT_LOAD && has_base && address == registers->values[machine->fp])
            return false;
        run->set_fp = effect->kind == EFFECT_ADD &&
                      (effect->base == machine->sp || effect->base == machine->fp);
    }
    if (has_base && (effect->kind == EFFECT_ADD || run_load(run, address, &value)))
        register_set(registers, effect->reg, value);
    else
        registers->known &= ~(1U << effect->reg);
    return true;
}

/* No conditional branch is taken: either way leads to the same caller. */
static enum stop run_from(struct run *run, uint64_t pc) {
    enum stop stop = STOP_WENT_ON;
    for (size_t count = 0; count < RUN_INSTRUCTIONS && stop == STOP_WENT_ON; count++) {
        struct instruction instruction;
        if (!decode_at(run->walk, pc, &instruction))
            return STOP_UNREADABLE;
        for (size_t i = 0; i < instruction.effect_count && stop == STOP_WENT_ON; i++)
            if (!run_effect(run, &instruction.effects[i]))
                stop = STOP_USED_RECORD;
        run->registers.known &= ~instruction.overwritten;
        pc = instruction.flow == FLOW_JUMP ? instruction.target : pc + instruction.size_bytes;
        if (instruction.flow == FLOW_RETURN)
            return STOP_RETURNED;
        if (instruction.flow == FLOW_CALL)
            stop = STOP_USED_RECORD;
        else if (instruction.flow == FLOW_TRAP)
            break;
        else if (!pc)
            stop = STOP_JUMPED;
    }
    return run->set_fp ? STOP_MADE_RECORD : stop;
}

/* Where a return instruction would go now. */
static bool return_address_of(const struct run *run, uint64_t *ret) {
    const struct arch *arch = run->walk->arch;
    const struct registers *registers = &run->registers;
    if (!register_is_known(registers, arch->machine->sp))
        return false;
    if (!arch->machine->has_link_register)
        return run_load(run, registers->values[arch->machine->sp], ret);
    *ret = registers->values[arch->machine->return_address] & arch->code_mask;
    return register_is_known(registers, arch->machine->return_address);
}

static enum verdict return_from(struct run *run) {
    const struct machine *machine = run->walk->arch->machine;
    struct frame_state caller = {.registers = run->registers};
    if (!return_address_of(run, &caller.pc))
        return IN_DOUBT;
    caller.registers.values[machine->sp] += (uint64_t)machine_call_bytes(machine);
    run->walk->frame = caller;
    return STEPPED;
}

static enum verdict leave_made_record(struct run *run) {
    const struct arch *arch = run->walk->arch;
    const struct machine *machine = arch->machine;
    struct frame_state caller = {.sp_is_a_bound = machine->has_link_register};
    uint64_t record = run->registers.values[machine->fp], word_bytes = machine->word_bytes, fp;
    if (!register_is_known(&run->registers, machine->fp) || !run_load(run, record, &fp) ||
        !run_load(run, record + word_bytes, &caller.pc))
        return IN_DOUBT;
    caller.pc &= arch->code_mask;
    register_set(&caller.registers, machine->fp, fp);
    register_set(&caller.registers, machine->sp, record + 2 * word_bytes);
    run->walk->frame = caller;
    return STEPPED;
}

/* A call leaves its return address just below a multiple of 16, if the caller follows the ABI. */
static bool is_aligned_slot(const struct machine *machine, uint64_t address) {
    return !machine->has_link_register && (address + machine->word_bytes) % 16 == 0;
}

static bool has_cfi(struct walk *walk, uint64_t address) {
    struct known_region region;
    return find_region(walk, address, &region) == 0 && find_cfi(walk, &region, address)->ops;
}

/* The target of the direct call that returns to an address, or 0. */
static uint64_t callee_of(struct walk *walk, uint64_t return_address) {
    uint8_t call_bytes = walk->arch->machine->has_link_register ? 4 : 5;
    struct instruction call;
    return decode_at(walk, return_address - call_bytes, &call) && call.flow == FLOW_CALL &&
                   call.size_bytes == call_bytes
               ? call.target
               : 0;
}

/* For code that has neither made a frame nor returned. What looks like its return address may be
 * left over from a call that it made itself, but then that call went to a function with a frame, or
 * to one that does not lie just before the code. */
static bool is_frameless(struct run *run, enum stop stop) {
    struct walk *walk = run->walk;
    const struct machine *machine = walk->arch->machine;
    uint64_t return_address;
    if (!return_address_of(run, &return_address) || !is_code(walk, return_address))
        return false;
    if (is_aligned_slot(machine, run->registers.values[machine->sp]))
        return true;
    uint64_t target = callee_of(walk, return_address);
    if (!target)
        return machine->has_link_register ? has_cfi(walk, return_address - 1) : stop == STOP_JUMPED;
    struct run callee = {.walk = walk, .registers = walk->frame.registers};
    uint64_t within = walk->frame.pc - target;
    return within < FRAMELESS_MAX_BYTES && return_address - target > within &&
           run_from(&callee, target) != STOP_MADE_RECORD;
}

/* The first word from `address` on, and below the record, that points into code; or 0. */
static uint64_t find_code_word(struct walk *walk, uint64_t address) {
    const struct machine *machine = walk->arch->machine;
    const uint64_t *values = walk->frame.registers.values;
    uint64_t end = values[machine->sp] + SCANNED_WORDS * (uint64_t)machine->word_bytes, word;
    if (values[machine->fp] >= values[machine->sp])
        end = MIN(end, values[machine->fp]);
    for (; address < end && stack_load_word(&walk->stack, address, &word);
         address += machine->word_bytes)
        if (is_code(walk, word))
            return address;
    return 0;
}

/* Whether there is a return address that the frame pointer would pass over. Generated code leaves
 * stale ones in its frames, so there it takes a saved frame pointer beside it. */
static bool may_skip_caller(struct walk *walk, bool is_generated) {
    const struct machine *machine = walk->arch->machine;
    const uint64_t *values = walk->frame.registers.values;
    uint64_t below;
    for (uint64_t slot = values[machine->sp];
         !machine->has_link_register && (slot = find_code_word(walk, slot));
         slot += machine->word_bytes)
        if (!is_generated || slot == values[machine->sp] ||
            (stack_load_word(&walk->stack, slot - machine->word_bytes, &below) &&
             below == values[machine->fp]))
            return true;
    return false;
}

/* HotSpot copies the stack pointer to the frame pointer, and only then adds the size of the frame.
 * Its real return address is then further up, and leads to generated code. */
static bool may_be_setting_fp(struct walk *walk) {
    const struct machine *machine = walk->arch->machine;
    uint64_t sp = walk->frame.registers.values[machine->sp], word;
    struct known_region region;
    if (walk->frame.registers.values[machine->fp] != sp)
        return false;
    for (uint64_t i = 2; i < SCANNED_WORDS && stack_load(&walk->stack, sp + 8 * i, 8, &word); i++)
        if (is_aligned_slot(machine, sp + 8 * i) && find_region(walk, word, &region) == 0 &&
            !region.image)
            return true;
    return false;
}

static enum verdict judge_without_code(struct walk *walk, bool is_generated) {
    const struct machine *machine = walk->arch->machine;
    struct run run = {.walk = walk, .registers = walk->frame.registers};
    uint64_t sp = run.registers.values[machine->sp], fp = run.registers.values[machine->fp];
    uint64_t return_address, word;
    bool may_return = return_address_of(&run, &return_address) && is_code(walk, return_address);
    if (!machine->has_link_register) {
        if (may_return && is_aligned_slot(machine, sp))
            return return_from(&run);
        return may_skip_caller(walk, is_generated) || may_be_setting_fp(walk) ? IN_DOUBT
                                                                              : HAS_RECORD;
    }
    /* The link register holds the caller until the function calls, and then points into itself. */
    if (!may_return || (stack_load_word(&walk->stack, fp + 8, &word) &&
                        (word & walk->arch->code_mask) == return_address))
        return HAS_RECORD;
    if (!has_cfi(walk, return_address - 1))
        return IN_DOUBT;
    return_from(&run);
    walk->frame.sp_is_a_bound = true;
    return STEPPED;
}

static enum verdict judge_interrupted(struct walk *walk, bool is_generated) {
    const struct machine *machine = walk->arch->machine;
    struct run run = {.walk = walk, .registers = walk->frame.registers};
    uint64_t sp = run.registers.values[machine->sp];
    /* Most samples need no look at the code, as nothing below the record could be returned to. */
    if (!machine->has_link_register && run.registers.values[machine->fp] != sp &&
        !find_code_word(walk, sp))
        return HAS_RECORD;
    enum stop stop = run_from(&run, walk->frame.pc);
    switch (stop) {
    case STOP_UNREADABLE:
        return judge_without_code(walk, is_generated);
    case STOP_RETURNED:
        return return_from(&run);
    case STOP_MADE_RECORD:
        return leave_made_record(&run);
    default:
        if (stop != STOP_USED_RECORD && is_frameless(&run, stop))
            return return_from(&run);
        return !is_generated && may_skip_caller(walk, false) ? IN_DOUBT : HAS_RECORD;
    }
}

static void judge_prologue(struct walk *walk, uint64_t return_address) {
    struct known_layout *layout = walk->layout;
    struct known_region region;
    if (layout->keeping_fp + layout->not_keeping_fp >= JUDGED_PROLOGUES)
        return;
    uint64_t target = callee_of(walk, return_address);
    if (!target || find_region(walk, target, &region) != 0 || region.image)
        return;
    struct run run = {.walk = walk, .registers = walk->frame.registers};
    if (run_from(&run, target) == STOP_MADE_RECORD)
        layout->keeping_fp++;
    else if (run.store_count)
        layout->not_keeping_fp++;
}

/* HotSpot by default saves the frame pointer beside the return address, but does not set it, so it
 * may still be that of a distant caller. Where it does set it, such a pair is a stale one. The
 * functions that made the pairs show which it is. */
static bool has_distant_record(struct walk *walk) {
    const struct machine *machine = walk->arch->machine;
    const uint64_t *values = walk->frame.registers.values;
    const struct known_layout *layout = walk->layout;
    if (layout->keeping_fp > JUDGED_PROLOGUES / 2)
        return false;
    uint64_t fp = values[machine->fp], word, return_address;
    for (uint64_t slot = values[machine->sp]; slot < fp && stack_load(&walk->stack, slot, 8, &word);
         slot += 8) {
        if (word != fp || !stack_load(&walk->stack, slot + 8, 8, &return_address) ||
            !is_code(walk, return_address &= walk->arch->code_mask))
            continue;
        judge_prologue(walk, return_address);
        if (layout->not_keeping_fp > layout->keeping_fp)
            return true;
    }
    return false;
}

/* Whether the function that made a call began by setting the frame pointer. V8's builtins do, and
 * have both calls that no derived CFI covers and stale return addresses in their frames. */
static bool began_with_record(struct walk *walk) {
    uint64_t address = walk->frame.pc - 1;
    struct known_region region;
    struct image_function function;
    if (find_region(walk, address, &region) != 0 || !region.image ||
        !image_find_function(region.image, address + region.bias, &function))
        return false;
    uint64_t within = image_address(region.image, address + region.bias) - function.start;
    for (uint64_t at = 0; at <= MIN(within, PROLOGUE_BYTES); at++)
        if (find_cfi(walk, &region, address - within + at)->shape == SHAPE_PLAIN_FP)
            return true;
    return false;
}

/* Nothing stale lies in such a frame, so the first address of code in it is its return address. */
static bool step_over_pushes(struct walk *walk) {
    const struct machine *machine = walk->arch->machine;
    const struct registers *registers = &walk->frame.registers;
    uint64_t sp = registers->values[machine->sp], fp = registers->values[machine->fp], word;
    for (uint64_t slot = sp;
         slot - sp < PUSHED_WORDS * sizeof(word) && stack_load_word(&walk->stack, slot, &word);
         slot += sizeof(word)) {
        if (!is_code(walk, word))
            continue;
        /* If it has made a record after all, that is the way. */
        if (!is_aligned_slot(machine, slot) || !has_cfi(walk, word - 1) || fp - sp < slot - sp)
            return false;
        struct frame_state caller = {.pc = word};
        register_set(&caller.registers, machine->sp, slot + sizeof(word));
        if (register_is_known(registers, machine->fp))
            register_set(&caller.registers, machine->fp, fp);
        walk->frame = caller;
        return true;
    }
    return false;
}

/* With -X perf, CPython 3.12 calls each function through a copy of this code, which leaves the
 * frame pointer alone. Code is read only if the stack looks as it would there. */
static bool step_out_of_trampoline(struct walk *walk) {
    /* sub $8, %rsp; call *%rcx; add $8, %rsp; ret */
    static const uint8_t code[] = {0x48, 0x83, 0xec, 8, 0xff, 0xd1, 0x48, 0x83, 0xc4, 8, 0xc3};
    static const struct { uint8_t offset, frame_bytes; } places[] = {{6, 8}, {4, 8}, {0, 0}};
    const struct unwind_input *input = walk->input;
    const struct machine *machine = walk->arch->machine;
    struct run run = {.walk = walk, .registers = walk->frame.registers};
    uint64_t sp = run.registers.values[machine->sp], return_address;
    if (machine != &machine_x86_64 || !input->read_code || run.registers.values[machine->fp] == sp)
        return false;
    for (size_t i = 0; i < (walk->frame.interrupted ? ARRAY_LEN(places) : 1); i++) {
        const uint8_t *bytes;
        size_t size_bytes = sizeof(code) - places[i].offset;
        uint64_t slot = run.registers.values[machine->sp] = sp + places[i].frame_bytes;
        if (is_aligned_slot(machine, slot) && return_address_of(&run, &return_address) &&
            is_code(walk, return_address) && has_cfi(walk, return_address - 1) &&
            input->read_code(input->read_context, walk->frame.pc, &bytes) >= size_bytes &&
            memcmp(bytes, code + places[i].offset, size_bytes) == 0)
            return return_from(&run) == STEPPED;
    }
    return false;
}

static bool has_marked_record(struct walk *walk) {
    const struct machine *machine = walk->arch->machine;
    const uint64_t *values = walk->frame.registers.values;
    uint64_t slot = values[machine->fp] - machine->word_bytes, marker;
    return walk->input->conventions.stubs_mark_their_frames && slot >= values[machine->sp] &&
           stack_load_word(&walk->stack, slot, &marker) && marker && marker <= UINT8_MAX &&
           marker % 2 == 0;
}

bool step_without_cfi(struct walk *walk, bool in_file) {
    const struct arch *arch = walk->arch;
    if (arch->step_over_vdso && arch->step_over_vdso(&walk->frame, &walk->stack))
        return true;
    /* What a 32-bit process has without an image is mostly its vDSO. */
    bool is_generated = !in_file && arch->machine != &machine_i386;
    if (is_generated && walk->input->conventions.generated_code_only_pushes &&
        step_over_pushes(walk))
        return true;
    if (is_generated && step_out_of_trampoline(walk))
        return true;
    enum verdict verdict = walk->frame.interrupted ? judge_interrupted(walk, is_generated)
                           : in_file && may_skip_caller(walk, false) && !began_with_record(walk) &&
                                   !has_marked_record(walk)
                               ? IN_DOUBT
                               : HAS_RECORD;
    if (verdict != HAS_RECORD)
        return verdict == STEPPED;
    if (is_generated && has_distant_record(walk)) {
        walk->frame.registers.known &= ~(1U << arch->machine->fp); /* nor may the chain follow it */
        return false;
    }
    walk->frame.has_record = true;
    return step_by_frame_pointer(arch, &walk->frame, &walk->stack);
}

/* makecontext(3) and its like make a stack whose first return address is the start of a function.
 * No call can return there, since what lies before it is no code. */
bool is_fiber_start(struct walk *walk, const struct known_region *region, uint64_t address) {
    const struct machine *machine = walk->arch->machine;
    const struct cfi_op *cfi = find_cfi(walk, region, address + 1)->ops;
    return cfi && (cfi->code == CFI_ROOT || (cfi->code == CFI_CFA && cfi->reg == machine->sp &&
                                             cfi->value == machine_call_bytes(machine)));
}
