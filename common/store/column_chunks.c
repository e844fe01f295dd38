#include "store/column_chunks.h"

#define WORD_BYTES 8
#define CONTINUATION_BITS 0x8080808080808080

_Static_assert(CHUNK_ROWS % WORD_BYTES == 0, "a chunk is filled eight rows at a time");

void column_chunks_open(struct column_chunks *chunks, const struct column_layout *layout,
                        struct cursor payload, uint64_t first, unsigned skipped) {
    chunks->layout = layout;
    chunks->skipped = skipped;
    chunks->left = columns_open(layout, payload, first, &chunks->decoder);
}

struct varint_run {
    uint64_t *at, value, shift;
};

/* Has no branch on the length of a varint, which for ids is random. */
static inline void add_byte(struct varint_run *run, uint64_t byte) {
    uint64_t goes_on = -(byte >> 7);
    *run->at = run->value |= (byte & 0x7f) << run->shift % 64;
    run->at += byte < 0x80;
    run->value &= goes_on;
    run->shift = (run->shift + 7) & goes_on;
}

static void take_varints(struct cursor *column, uint64_t *values, size_t count) {
    const uint8_t *bytes = column->at;
    size_t used = 0, size_bytes = column->left;
    struct varint_run run = {values};
    const uint64_t *end = values + count;
    for (; used + WORD_BYTES <= size_bytes && end - run.at >= WORD_BYTES; used += WORD_BYTES) {
        if (!(load_u64(bytes + used, 0) & CONTINUATION_BITS) && !run.shift) {
#pragma GCC unroll 8
            for (size_t i = 0; i < WORD_BYTES; i++)
                *run.at++ = bytes[used + i];
            continue;
        }
#pragma GCC unroll 8
        for (size_t i = 0; i < WORD_BYTES; i++)
            add_byte(&run, bytes[used + i]);
    }
    while (used < size_bytes && run.at < end)
        add_byte(&run, bytes[used++]);
    cursor_take(column, used);
    if (run.at == end)
        return;
    memset(values, 0, count * sizeof(*values));
    cursor_fail(column);
}

static bool take_zeroes(struct cursor *column, size_t count) {
    static const uint8_t zeroes[CHUNK_ROWS];
    return count <= column->left && memcmp(column->at, zeroes, count) == 0 &&
           cursor_take(column, count);
}

static uint64_t signed_of(uint64_t zigzag) {
    return zigzag >> 1 ^ -(zigzag & 1);
}

static void take_column(struct cursor *column, enum column_coding coding,
                        struct column_state *state, uint64_t *restrict values, size_t count) {
    uint64_t value = coding >= CODING_DELTA ? state->value : 0, step = state->step;
    if (!step && take_zeroes(column, count)) {
        for (size_t i = 0; i < count; i += WORD_BYTES)
            for (size_t j = 0; j < WORD_BYTES; j++)
                values[i + j] = value;
        return;
    }
    take_varints(column, values, count);
    if (coding == CODING_STEP)
        for (size_t i = 0; i < count; i++)
            values[i] = value += step += signed_of(values[i]);
    else if (coding >= CODING_DELTA)
        for (size_t i = 0; i < count; i++)
            values[i] = value += signed_of(values[i]);
    else if (coding == CODING_SIGNED)
        for (size_t i = 0; i < count; i++)
            values[i] = signed_of(values[i]);
    *state = (struct column_state){value, step};
}

int column_chunks_next(struct column_chunks *chunks) {
    struct column_decoder *decoder = &chunks->decoder;
    int count = MIN(chunks->left, CHUNK_ROWS);
    if (count <= 0)
        return count;
    for (size_t i = 0; i < chunks->layout->count; i++)
        if (!(chunks->skipped & 1U << i))
            take_column(&decoder->columns[i], chunks->layout->codings[i], &decoder->states[i],
                        chunks->values[i], (size_t)count);
    chunks->left -= count;
    if (columns_failed(chunks->layout, decoder))
        return chunks->left = -EBADMSG;
    return count;
}
