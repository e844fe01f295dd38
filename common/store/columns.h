/* The one encoding of a segment: a count of rows, and then each column's size and varints.
 *
 * A layout is a constant, and everything here is inlined, so each kind of segment gets
 * code that is as fast as if it were written out. All arithmetic is unsigned, so that no input can
 * overflow it. */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"

#define COLUMNS_MAX 9
#define COLUMNS_MAX_ROWS 65536
#define COLUMNS_INLINE static inline __attribute__((always_inline))
#define VARINT_MAX_BYTES 10

enum column_coding {
    CODING_PLAIN,  /* the value */
    CODING_SIGNED, /* the value as a zigzag */
    CODING_DELTA,  /* the zigzag of the value less the one before */
    CODING_STEP,   /* the zigzag of that difference less the difference before */
};

struct column_layout {
    size_t count;
    enum column_coding codings[COLUMNS_MAX];
    size_t optional; /* of the last so many columns, the empty ones at the end are left out */
};

/* What the next value of each column is relative to. */
struct column_state {
    uint64_t value, step;
};

struct column_encoder {
    uint8_t *at[COLUMNS_MAX];
    struct column_state states[COLUMNS_MAX];
    uint8_t *room;
    size_t room_bytes; /* of each column */
};

struct column_decoder {
    struct cursor columns[COLUMNS_MAX];
    struct column_state states[COLUMNS_MAX];
};

/* The columns are built in the free room of `out`, which must not be used until columns_end(). The
 * first column's first value is relative to `first`. */
COLUMNS_INLINE struct column_encoder columns_begin(const struct column_layout *layout, size_t rows,
                                                   uint64_t first, struct buffer *out) {
    struct column_encoder encoder = {.states = {{first}},
                                     .room_bytes = (rows + 1) * VARINT_MAX_BYTES};
    buffer_put_varint(out, rows);
    encoder.room =
        buffer_room(out, layout->count * encoder.room_bytes + VARINT_MAX_BYTES) + VARINT_MAX_BYTES;
    for (size_t i = 0; i < layout->count; i++)
        encoder.at[i] = encoder.room + i * encoder.room_bytes;
    return encoder;
}

COLUMNS_INLINE void columns_put(const struct column_layout *layout, struct column_encoder *encoder,
                                size_t column, uint64_t value) {
    enum column_coding coding = layout->codings[column];
    struct column_state *state = &encoder->states[column];
    if (coding >= CODING_DELTA)
        value -= TAKE(state->value, value);
    if (coding == CODING_STEP)
        value -= TAKE(state->step, value);
    if (coding >= CODING_SIGNED)
        value = value << 1 ^ -(value >> 63);
    for (; value >= 0x80; value >>= 7)
        *encoder->at[column]++ = (uint8_t)(value | 0x80);
    *encoder->at[column]++ = (uint8_t)value;
}

COLUMNS_INLINE void columns_end(const struct column_layout *layout,
                                const struct column_encoder *encoder, struct buffer *out) {
    size_t count = layout->count;
    while (count > layout->count - layout->optional &&
           encoder->at[count - 1] == encoder->room + (count - 1) * encoder->room_bytes)
        count--;
    for (size_t i = 0; i < count; i++) {
        const uint8_t *start = encoder->room + i * encoder->room_bytes;
        size_t size_bytes = (size_t)(encoder->at[i] - start);
        buffer_put_varint(out, size_bytes);
        memmove(out->data + out->len, start, size_bytes);
        out->len += size_bytes;
    }
}

/* Returns the number of rows, or -EBADMSG. */
COLUMNS_INLINE int columns_open(const struct column_layout *layout, struct cursor payload,
                                uint64_t first, struct column_decoder *decoder) {
    *decoder = (struct column_decoder){.states = {{first}}};
    uint64_t rows = cursor_varint(&payload);
#pragma GCC unroll 9
    for (size_t i = 0; i < layout->count; i++)
        if (payload.left || i < layout->count - layout->optional)
            decoder->columns[i] = cursor_split(&payload, cursor_varint(&payload));
    return payload.failed || rows > COLUMNS_MAX_ROWS ? -EBADMSG : (int)rows;
}

COLUMNS_INLINE uint64_t columns_get(const struct column_layout *layout,
                                    struct column_decoder *decoder, size_t column) {
    enum column_coding coding = layout->codings[column];
    struct column_state *state = &decoder->states[column];
    uint64_t value = cursor_varint(&decoder->columns[column]);
    if (coding >= CODING_SIGNED)
        value = value >> 1 ^ -(value & 1);
    if (coding == CODING_STEP)
        value = state->step += value;
    return coding >= CODING_DELTA ? state->value += value : value;
}

/* Whether any column has ended too early. */
COLUMNS_INLINE bool columns_failed(const struct column_layout *layout,
                                   const struct column_decoder *decoder) {
    bool failed = false;
#pragma GCC unroll 9
    for (size_t i = 0; i < layout->count; i++)
        failed |= decoder->columns[i].failed;
    return failed;
}
