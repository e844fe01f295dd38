/* A64. Its encoding is regular enough that the groups of the Arm manual can be told by masks. */
#include "machine/instruction.h"

#define NOP 0xd503201f

static uint32_t field(uint32_t word, unsigned low, unsigned bits) {
    return word >> low & ((1U << bits) - 1);
}

static int64_t signed_field(uint32_t word, unsigned low, unsigned bits) {
    int64_t sign = INT64_C(1) << (bits - 1);
    return (field(word, low, bits) ^ sign) - sign;
}

/* In most places register 31 is the zero register, and not the stack pointer. */
static unsigned data_register(uint32_t word, unsigned low) {
    return field(word, low, 5) == AARCH64_SP ? NO_REGISTER : field(word, low, 5);
}

static void overwrite(struct instruction *out, unsigned reg) {
    if (reg != NO_REGISTER)
        out->overwritten |= 1U << reg;
}

static void read_branch(uint32_t word, uint64_t address, struct instruction *out) {
    if ((word & 0x7c000000) == 0x14000000) { /* b, bl */
        out->flow = word >> 31 ? FLOW_CALL : FLOW_JUMP;
        out->target = address + (uint64_t)(4 * signed_field(word, 0, 26));
    } else if ((word & 0x7c000000) == 0x34000000 || word >> 24 == 0x54) { /* cbz, tbz, b.cond */
        out->flow = FLOW_BRANCH;
        out->target = address + (uint64_t)(4 * signed_field(word, 5, field(word, 25, 1) ? 14 : 19));
    } else if ((word & 0xfe000000) == 0xd6000000) { /* br, blr, ret, and their signed forms */
        static const enum flow flows[] = {FLOW_JUMP, FLOW_CALL, FLOW_RETURN, FLOW_TRAP};
        out->flow = flows[field(word, 21, 2)];
        if (out->flow == FLOW_RETURN && field(word, 5, 5) < AARCH64_RETURN)
            out->flow = FLOW_JUMP;
    } else if (word >> 24 == 0xd4) { /* svc, brk, hlt */
        out->flow = (word & 0xffe0001f) == 0xd4000001 ? FLOW_SYSTEM_CALL : FLOW_TRAP;
    } else if ((word & 0xffe00000) == 0xd5200000) { /* mrs */
        overwrite(out, data_register(word, 0));
    }
}

static void add_transfer(struct instruction *out, bool is_load, bool is_word, unsigned reg,
                         unsigned base, int64_t offset) {
    if (is_word && (!is_load || reg != NO_REGISTER))
        instruction_add_effect(out, is_load ? EFFECT_LOAD : EFFECT_STORE, reg, base, offset);
    else if (is_load)
        overwrite(out, reg);
}

static void read_transfer(uint32_t word, struct instruction *out) {
    bool is_vector = field(word, 26, 1), writes_back = false, is_after = false;
    unsigned base = field(word, 5, 5), size = field(word, 30, 2);
    unsigned reg = is_vector ? NO_REGISTER : data_register(word, 0);
    int64_t offset = 0;
    if ((word & 0x38000000) == 0x28000000) { /* a pair */
        bool is_load = field(word, 22, 1), is_word = !is_vector && size == 2;
        offset = signed_field(word, 15, 7) * (4 << (is_vector ? size : size / 2));
        writes_back = field(word, 23, 1);
        is_after = field(word, 23, 2) == 1;
        unsigned second = is_vector ? NO_REGISTER : data_register(word, 10);
        int64_t at = is_after ? 0 : offset;
        /* The base must be the last to be loaded. */
        if (reg == base)
            add_transfer(out, is_load, is_word, second, base, at + 8);
        add_transfer(out, is_load, is_word, reg, base, at);
        if (reg != base)
            add_transfer(out, is_load, is_word, second, base, at + 8);
    } else if ((word & 0x38000000) == 0x38000000) { /* one register */
        unsigned operation = field(word, 22, 2);
        bool is_scaled = field(word, 24, 1), has_offset = is_scaled || !field(word, 21, 1);
        bool is_atomic = !has_offset && field(word, 10, 2) == 0;
        if (size == 3 && operation == 2 && !is_vector && !is_atomic)
            return; /* a prefetch */
        offset = is_scaled ? field(word, 10, 12) << size : signed_field(word, 12, 9);
        writes_back = !is_scaled && has_offset && field(word, 10, 1);
        is_after = writes_back && !field(word, 11, 1);
        add_transfer(out, operation || is_atomic, has_offset && !is_vector && size == 3, reg, base,
                     is_after ? 0 : offset);
    } else if ((word & 0xbe800000) == 0x0c800000) { /* vector structures, moving the base */
        overwrite(out, base);
    } else if ((word & 0x3b000000) == 0x18000000 || field(word, 22, 1)) { /* other loads */
        overwrite(out, reg);
    }
    if (writes_back)
        instruction_add_effect(out, EFFECT_ADD, base, base, offset);
}

static void read_arithmetic(uint32_t word, struct instruction *out) {
    unsigned reg = field(word, 0, 5);
    bool sets_flags = field(word, 29, 1);
    if ((word & 0xbf800000) == 0x91000000) { /* add and sub of a constant */
        int64_t amount = field(word, 10, 12) << 12 * field(word, 22, 1);
        instruction_add_effect(out, EFFECT_ADD, reg, field(word, 5, 5),
                               field(word, 30, 1) ? -amount : amount);
    } else if ((word & 0xffe0ffe0) == 0xaa0003e0 && reg != AARCH64_SP &&
               data_register(word, 16) != NO_REGISTER) { /* mov */
        instruction_add_effect(out, EFFECT_ADD, reg, field(word, 16, 5), 0);
    } else if (((word & 0x1f800000) == 0x12000000 && field(word, 29, 2) != 3) ||
               ((word & 0x1fe00000) == 0x0b200000 && !sets_flags)) {
        overwrite(out, reg); /* logic with a constant, and extended sums, can write sp */
    } else if ((word & 0x1fe00000) != 0x1a400000) { /* ccmp has flags in that field */
        overwrite(out, data_register(word, 0));
    }
}

static bool decode(const uint8_t *bytes, size_t size_bytes, uint64_t address,
                   struct instruction *out) {
    uint32_t word;
    if (size_bytes < sizeof(word))
        return false;
    memcpy(&word, bytes, sizeof(word));
    out->size_bytes = sizeof(word);
    out->is_padding = word == NOP || word == 0;
    if (word >> 16 == 0)
        out->flow = FLOW_TRAP;
    else if ((word & 0x1c000000) == 0x14000000)
        read_branch(word, address, out);
    else if ((word & 0x0a000000) == 0x08000000)
        read_transfer(word, out);
    else if ((word & 0x1c000000) == 0x10000000 || (word & 0x0e000000) == 0x0a000000)
        read_arithmetic(word, out);
    else if ((word & 0xffa0f800) == 0x04205000) /* addvl and addpl, of SVE */
        overwrite(out, field(word, 0, 5));
    return true;
}

const struct machine machine_aarch64 = {
    .word_bytes = 8,
    .alignment_bytes = 4,
    .sp = AARCH64_SP,
    .fp = AARCH64_FP,
    .return_address = AARCH64_RETURN,
    .has_link_register = true,
    .registers = 0xbfffffff,
    .preserved = 0xbff80000, /* x19 to x29, and sp */
    .decode = decode,
};
