#include "runtime/v8/call_sites.h"

#include "base/macro.h"

#define MAX_OPERANDS 6
#define MAX_INSTRUCTIONS 4096

enum {
    LAST_INTERPRETED_FRAME = 1,

    LAST_FRAME = 10,
    BEGIN_WITHOUT_FEEDBACK = 14,
    BEGIN_WITH_FEEDBACK,
    /* So many instructions are as in an earlier translation. A higher byte has the count in it. */
    MATCH_EARLIER = 44,
    OPCODES
};

static const char operand_counts[OPCODES + 1] = "643321343331003311101111111111111111101111121";

static unsigned register_bytes(uint32_t configuration) {
    return configuration >> 1 & 7;
}

static unsigned offset_bytes(uint32_t configuration) {
    return configuration >> 4 & 7;
}

static unsigned index_bytes(uint32_t configuration) {
    return configuration >> 7 & 7;
}

size_t v8_safepoints_begin(struct v8_safepoints *safepoints,
                           const uint32_t header[static V8_SAFEPOINT_HEADER_BYTES / 4]) {
    uint32_t configuration = header[2];
    bool can_be_deoptimized = configuration & 1;
    *safepoints = (struct v8_safepoints){{}, can_be_deoptimized ? header[1] : 0, configuration};
    return (size_t)safepoints->left *
           (2 * offset_bytes(configuration) + index_bytes(configuration) + 1 +
            register_bytes(configuration));
}

static uint32_t take_number(struct cursor *cursor, unsigned size_bytes) {
    uint64_t number = 0;
    cursor_read(cursor, &number, size_bytes);
    return (uint32_t)number;
}

bool v8_safepoints_next(struct v8_safepoints *safepoints, struct v8_safepoint *ret) {
    struct cursor *entries = &safepoints->entries;
    uint32_t configuration = safepoints->configuration;
    while (safepoints->left && !entries->failed) {
        safepoints->left--;
        ret->return_offset = take_number(entries, offset_bytes(configuration));
        ret->index = take_number(entries, index_bytes(configuration)) - 1;
        ret->redirected_offset = take_number(entries, offset_bytes(configuration)) - 1;
        cursor_take(entries, 1 + register_bytes(configuration));
        if (ret->index != UINT32_MAX && !entries->failed)
            return true;
    }
    return false;
}

struct instruction {
    uint8_t opcode;
    uint64_t operands[MAX_OPERANDS];
};

static struct instruction take_instruction(struct cursor *cursor) {
    const uint8_t *opcode = cursor_take(cursor, 1);
    if (!opcode) /* which ends a translation, as the next one's beginning does */
        return (struct instruction){BEGIN_WITHOUT_FEEDBACK};
    struct instruction instruction = {*opcode};
    if (instruction.opcode >= OPCODES)
        return (struct instruction){MATCH_EARLIER, {instruction.opcode - OPCODES}};
    for (int i = 0; i < operand_counts[instruction.opcode] - '0'; i++)
        instruction.operands[i] = cursor_varint(cursor);
    return instruction;
}

static bool is_begin(struct instruction instruction) {
    return instruction.opcode == BEGIN_WITHOUT_FEEDBACK ||
           instruction.opcode == BEGIN_WITH_FEEDBACK;
}

/* The lowest bit is the sign. */
static int32_t signed_operand(uint64_t operand) {
    int32_t magnitude = (int32_t)(operand >> 1 & INT32_MAX);
    return operand & 1 ? -magnitude : magnitude;
}

size_t v8_translate(struct cursor translations, uint32_t start,
                    struct v8_translated_frame frames[static V8_MAX_INLINED_DEPTH]) {
    struct cursor own = translations, earlier = translations;
    cursor_take(&own, start);
    struct instruction begin = take_instruction(&own);
    cursor_take(&earlier, start - begin.operands[0]);
    if (!is_begin(begin) || !is_begin(take_instruction(&earlier)))
        return 0;
    size_t count = 0;
    int32_t frames_left = signed_operand(begin.operands[1]);
    for (uint64_t i = 0, matches = 0; frames_left > 0; i++) {
        struct instruction instruction = take_instruction(&earlier);
        if (!matches) {
            struct instruction next = take_instruction(&own);
            matches = next.opcode == MATCH_EARLIER ? next.operands[0] : 0;
            instruction = matches ? instruction : next;
        }
        if (own.failed || (matches && earlier.failed) || is_begin(instruction) ||
            i == MAX_INSTRUCTIONS || count == V8_MAX_INLINED_DEPTH)
            return 0;
        matches -= matches > 0;
        frames_left -= instruction.opcode <= LAST_FRAME;
        if (instruction.opcode <= LAST_INTERPRETED_FRAME)
            frames[count++] = (struct v8_translated_frame){signed_operand(instruction.operands[0]),
                                                           signed_operand(instruction.operands[1]),
                                                           signed_operand(instruction.operands[2])};
    }
    return count;
}
