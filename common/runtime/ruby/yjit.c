#include "runtime/ruby/yjit.h"

#include "machine/instruction.h"

/* More than the instructions that fill a frame. */
#define FILLING_BYTES 96

/* What YJIT keeps in registers, by their DWARF numbers. */
enum {
    C_METHOD_FRAME = 2,
    CONTEXT = 12,
    FRAME = 13,
};

bool ruby_yjit_is_running(const struct ruby *ruby, const struct runtime_sample *sample) {
    for (size_t i = 0; i < sample->native_count && !ruby_is_exec(ruby, &sample->natives[i]); i++)
        if (sample->natives[i].kind == NATIVE_GENERATED)
            return true;
    return false;
}

/* In 3.1 it makes a frame the current one first, and then fills it without a jump. */
static bool may_be_filling(struct runtime_process *process, uint64_t pc) {
    const struct ruby_layout *layout = ruby_layout(process);
    uint8_t code[FILLING_BYTES];
    if (!runtime_read(process, pc, code, sizeof(code)))
        return true;
    struct instruction in;
    for (size_t at = 0;
         at < sizeof(code) &&
         instruction_decode(&machine_x86_64, code + at, sizeof(code) - at, pc + at, &in) &&
         in.flow == FLOW_NEXT;
         at += in.size_bytes) {
        const struct effect *store = &in.effects[0];
        if (!in.effect_count || store->kind != EFFECT_STORE)
            continue;
        if (store->base == CONTEXT && store->offset == layout->context.frame)
            return false;
        if ((store->base == FRAME && store->offset == layout->frame.iseq) ||
            (store->base == C_METHOD_FRAME && store->offset == layout->frame.environment))
            return true;
    }
    return false;
}

const char *ruby_yjit_doubt(struct runtime_process *process, const struct runtime_sample *sample) {
    unsigned minor = ruby_layout(process)->minor;
    if (minor > 2 || !sample->native_count || sample->natives[0].kind != NATIVE_GENERATED)
        return NULL;
    if (minor == 2)
        return "perfd cannot read the innermost frame of YJIT in Ruby 3.2";
    return may_be_filling(process, sample->natives[0].pc) ? RUBY_TORN : NULL;
}
