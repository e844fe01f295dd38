#include "machine/frame_shape.h"

#define DEPTH_MAX_BYTES (1 << 30)

struct frame_shape shape_at_entry(const struct machine *machine) {
    return (struct frame_shape){.sp_depth = machine_call_bytes(machine), .anchor = NO_REGISTER};
}

static uint32_t needed_back(const struct machine *machine) {
    return (machine->preserved & ~(1U << machine->sp)) | (uint32_t)machine->has_link_register
                                                             << machine->return_address;
}

/* The depth of the address in an effect. */
static int32_t depth_of(const struct machine *machine, const struct frame_shape *shape,
                        const struct effect *effect) {
    int64_t depth = effect->base == machine->sp     ? shape->sp_depth
                    : effect->base == shape->anchor ? shape->anchor_depth
                                                    : DEPTH_UNKNOWN;
    if (depth == DEPTH_UNKNOWN || llabs(depth - effect->offset) > DEPTH_MAX_BYTES)
        return DEPTH_UNKNOWN;
    return (int32_t)(depth - effect->offset);
}

static void overwrite(const struct machine *machine, struct frame_shape *shape,
                      uint32_t registers) {
    shape->changed |= registers & needed_back(machine);
    if (registers >> machine->sp & 1)
        shape->sp_depth = DEPTH_UNKNOWN;
    if (shape->anchor != NO_REGISTER && registers >> shape->anchor & 1) {
        shape->anchor = NO_REGISTER;
        shape->anchor_depth = 0;
    }
}

/* The higher, the longer a register is likely to keep its value. */
static int anchor_rank(const struct machine *machine, unsigned reg) {
    return reg == NO_REGISTER ? -1 : reg == machine->fp ? 2 : (int)(machine->preserved >> reg & 1);
}

static void move_sp(struct frame_shape *shape, int32_t depth) {
    if (depth != DEPTH_UNKNOWN && depth < shape->sp_depth)
        for (size_t reg = 0; reg < MACHINE_REGISTERS; reg++)
            if (shape->saved_depths[reg] > depth)
                shape->saved_depths[reg] = 0;
    shape->sp_depth = depth;
}

static void apply(const struct machine *machine, struct frame_shape *shape,
                  const struct effect *effect) {
    unsigned reg = effect->reg;
    if (reg == NO_REGISTER)
        return;
    int32_t depth = depth_of(machine, shape, effect);
    if (effect->kind == EFFECT_STORE) {
        if ((needed_back(machine) & ~shape->changed) >> reg & 1 && !shape->saved_depths[reg] &&
            depth > machine_call_bytes(machine))
            shape->saved_depths[reg] = depth;
        return;
    }
    if (effect->kind == EFFECT_ADD && reg == machine->sp)
        return move_sp(shape, depth);
    overwrite(machine, shape, 1U << reg);
    if (effect->kind == EFFECT_LOAD && depth > 0 && depth == shape->saved_depths[reg]) {
        shape->changed &= ~(1U << reg);
    } else if (effect->kind == EFFECT_ADD && depth != DEPTH_UNKNOWN &&
               anchor_rank(machine, reg) >= anchor_rank(machine, shape->anchor)) {
        shape->anchor = reg;
        shape->anchor_depth = depth;
    }
}

bool shape_advance(const struct machine *machine, struct frame_shape *shape,
                   const struct instruction *instruction) {
    if (shape->kind != FRAME_CALLED)
        return true;
    for (size_t i = 0; i < instruction->effect_count; i++)
        apply(machine, shape, &instruction->effects[i]);
    overwrite(machine, shape, instruction->overwritten);
    if (instruction->flow == FLOW_CALL)
        overwrite(machine, shape, ~machine->preserved);
    shape->made_system_call |= instruction->flow == FLOW_SYSTEM_CALL;

    bool is_above =
        shape->sp_depth != DEPTH_UNKNOWN && shape->sp_depth < machine_call_bytes(machine);
    bool drops_fp = shape->changed >> machine->fp & 1 && !shape->saved_depths[machine->fp];
    /* A new thread comes out of the system call on a stack of its own. It clears the frame pointer,
     * as the ABI asks of an outermost frame, or takes its arguments from above the frame. */
    if (shape->made_system_call && shape->sp_depth != DEPTH_UNKNOWN && (is_above || drops_fp)) {
        *shape = (struct frame_shape){.kind = FRAME_THREAD_START};
        return true;
    }
    if (!is_above)
        return true;
    overwrite(machine, shape, UINT32_MAX);
    return false;
}

bool shape_has_record(const struct machine *machine, const struct frame_shape *shape) {
    return shape->anchor == machine->fp && shape->anchor_depth > 0 &&
           shape->anchor_depth == shape->saved_depths[machine->fp];
}

bool shapes_agree(const struct machine *machine, const struct frame_shape *a,
                  const struct frame_shape *b) {
    if (a->kind != FRAME_CALLED || b->kind != FRAME_CALLED)
        return true;
    if (shape_has_record(machine, a) && shape_has_record(machine, b))
        return a->anchor_depth == b->anchor_depth;
    return a->sp_depth == b->sp_depth &&
           (a->sp_depth != DEPTH_UNKNOWN ||
            (a->anchor == b->anchor && a->anchor_depth == b->anchor_depth));
}
