#include "machine/instruction.h"

bool instruction_decode(const struct machine *machine, const uint8_t *bytes, size_t size_bytes,
                        uint64_t address, struct instruction *ret) {
    *ret = (struct instruction){};
    return machine->decode(bytes, size_bytes, address, ret);
}

void instruction_add_effect(struct instruction *instruction, enum effect_kind kind, unsigned reg,
                            unsigned base, int64_t offset) {
    instruction->effects[instruction->effect_count++] =
        (struct effect){kind, (uint8_t)reg, (uint8_t)base, (int32_t)offset};
}
