/* A piece is decoded from its start, one instruction after another. Hand-written code can have data
 * between its instructions, after which such a sweep is out of step. That shows as bytes that are
 * no instruction, or as a sample or a jump's target inside one. All since the last jump or return
 * is then listed as data, up to the next address that is known to start an instruction.
 *
 * A listing is the obstacle, and for each instruction its size, its target and its text. */
#include "machine/disassembly.h"

#include <elf.h>

#include "machine/instruction.h"

#define DATA_ROW_BYTES 8
#define X86_LOCK 0xf0

struct item {
    uint32_t position, size_bytes;
    uint64_t target;
    bool is_data;
};

/* What is known of a position. */
enum {
    IS_TARGET = 1,
    IS_SAMPLED = 2,
};

struct sweep {
    const struct code_piece *piece;
    const struct machine *machine; /* NULL if there is no decoder for it */
    uint8_t *known;
    VEC(struct item) items;
};

static const struct machine *machine_of(uint16_t number) {
    return number == EM_X86_64    ? &machine_x86_64
           : number == EM_386     ? &machine_i386
           : number == EM_AARCH64 ? &machine_aarch64
                                  : NULL;
}

/* A caller's frame is at the last byte of its call, and glibc jumps over lock prefixes. */
static bool hides_a_start(const struct sweep *sweep, uint32_t position, uint32_t size_bytes) {
    for (uint32_t i = 1 + (sweep->piece->bytes[position] == X86_LOCK); i < size_bytes; i++)
        if (sweep->known[position + i] & (i + 1 < size_bytes ? IS_TARGET | IS_SAMPLED : IS_TARGET))
            return true;
    return false;
}

static void add_data(struct sweep *sweep, uint32_t position, uint32_t end) {
    for (; position < end; position += DATA_ROW_BYTES)
        vec_push(&sweep->items, {position, MIN(end - position, DATA_ROW_BYTES), .is_data = true});
}

static void sweep_fixed_size(struct sweep *sweep) {
    const struct code_piece *piece = sweep->piece;
    uint32_t position = 0, step = sweep->machine->alignment_bytes;
    for (; piece->size_bytes - position >= step; position += step) {
        struct instruction decoded;
        bool is_known = instruction_decode(sweep->machine, piece->bytes + position, step,
                                           piece->address + position, &decoded);
        vec_push(&sweep->items, {position, step, is_known ? decoded.target : 0});
    }
    add_data(sweep, position, piece->size_bytes);
}

static void sweep_x86(struct sweep *sweep) {
    const struct code_piece *piece = sweep->piece;
    size_t sure = 0; /* how many items are beyond doubt */
    bool is_reached = true;
    for (uint32_t position = 0; position < piece->size_bytes;) {
        struct instruction decoded;
        is_reached |= sweep->known[position] != 0;
        sure = is_reached ? sweep->items.len : sure;
        if (instruction_decode(sweep->machine, piece->bytes + position,
                               piece->size_bytes - position, piece->address + position, &decoded) &&
            !hides_a_start(sweep, position, decoded.size_bytes)) {
            vec_push(&sweep->items, {position, decoded.size_bytes, decoded.target});
            position += decoded.size_bytes;
            sure = is_reached ? sweep->items.len : sure;
            if (decoded.target - piece->address < piece->size_bytes && decoded.target)
                sweep->known[decoded.target - piece->address] |= IS_TARGET;
            is_reached &= decoded.flow != FLOW_JUMP && decoded.flow != FLOW_RETURN;
            continue;
        }
        uint32_t start = sure < sweep->items.len ? sweep->items.items[sure].position : position;
        do
            position++;
        while (position < piece->size_bytes && !sweep->known[position]);
        sweep->items.len = sure;
        add_data(sweep, start, position);
    }
}

static void put_data_text(const uint8_t *bytes, size_t size_bytes, struct buffer *out) {
    for (size_t i = 0; i < size_bytes; i++)
        buffer_printf(out, "%s0x%02x", i ? ", " : ".byte ", bytes[i]);
}

static void list_piece(struct disassembler *disassembler, const struct code_piece *piece,
                       struct buffer *out) {
    AUTO_FREE uint8_t *known = xnew(uint8_t, piece->size_bytes);
    vec_foreach(position, &piece->sampled)
        if (*position < piece->size_bytes)
            known[*position] = IS_SAMPLED;
    struct sweep sweep = {piece, machine_of(piece->machine), known};
    if (!sweep.machine)
        add_data(&sweep, 0, piece->size_bytes);
    else if (sweep.machine->alignment_bytes > 1)
        sweep_fixed_size(&sweep);
    else
        sweep_x86(&sweep);
    vec_foreach(item, &sweep.items) {
        const uint8_t *bytes = piece->bytes + item->position;
        buffer_put_u8(out, (uint8_t)item->size_bytes);
        buffer_put_varint(out, item->target);
        if (disassembler && item->is_data)
            put_data_text(bytes, item->size_bytes, out);
        else if (disassembler)
            disassembler_write(disassembler, piece->machine, bytes, item->size_bytes,
                               piece->address + item->position, out);
        buffer_put_u8(out, 0);
    }
    vec_free(&sweep.items);
}

void disassembly_make(struct disassembler *disassembler, const struct code_pieces *pieces,
                      struct buffer *out) {
    const char *obstacle = "";
    vec_foreach(piece, &pieces->all) {
        if (piece->bytes && !machine_of(piece->machine))
            obstacle = "only x86 and aarch64 code is decoded";
        else if (piece->machine == EM_AARCH64 && disassembler &&
                 !disassembler_has_capstone(disassembler))
            obstacle = "the Capstone library cannot be loaded; install it";
    }
    buffer_put_string(out, obstacle);
    vec_foreach(piece, &pieces->all)
        if (piece->bytes)
            list_piece(disassembler, piece, out);
}

bool disassembly_parse(struct disassembly *disassembly, const struct code_pieces *pieces) {
    struct cursor in = cursor_over(disassembly->made.data, disassembly->made.len);
    disassembly->obstacle = cursor_string(&in);
    vec_foreach(piece, &pieces->all) {
        for (uint32_t position = 0; piece->bytes && position < piece->size_bytes && !in.failed;) {
            struct listed_instruction listed = {.address = piece->address + position,
                                                .piece = (uint32_t)(piece - pieces->all.items),
                                                .size_bytes = cursor_u8(&in)};
            listed.target = cursor_varint(&in);
            listed.text = cursor_string(&in);
            if (listed.size_bytes == 0 || listed.size_bytes > piece->size_bytes - position)
                cursor_fail(&in);
            position += vec_push(&disassembly->all, listed)->size_bytes;
        }
    }
    if (in.failed || in.left)
        disassembly->all.len = 0;
    return !in.failed && !in.left;
}

void disassembly_free(struct disassembly *disassembly) {
    vec_free(&disassembly->all);
    buffer_free(&disassembly->made);
}
