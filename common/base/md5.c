#include "base/md5.h"

#include <math.h>

#define BLOCK_BYTES 64
#define STEPS 64

struct state {
    uint32_t words[4], sines[STEPS];
};

static void add_block(struct state *state, const uint8_t *block) {
    static const uint8_t turns[4][4] = {
        {7, 12, 17, 22}, {5, 9, 14, 20}, {4, 11, 16, 23}, {6, 10, 15, 21}};
    static const uint8_t strides[] = {1, 5, 3, 7}, starts[] = {0, 1, 5, 0};
    uint32_t input[16];
    memcpy(input, block, BLOCK_BYTES);
    uint32_t a = state->words[0], b = state->words[1], c = state->words[2], d = state->words[3];
    for (unsigned step = 0; step < STEPS; step++) {
        unsigned round = step / 16, turn = turns[round][step % 4];
        uint32_t mixes[] = {(b & c) | (~b & d), (d & b) | (~d & c), b ^ c ^ d, c ^ (b | ~d)};
        uint32_t sum = a + mixes[round] + state->sines[step] +
                       input[(strides[round] * step + starts[round]) % 16];
        a = d;
        d = c;
        c = b;
        b += sum << turn | sum >> (32 - turn);
    }
    state->words[0] += a;
    state->words[1] += b;
    state->words[2] += c;
    state->words[3] += d;
}

struct md5 md5_of(const void *data, size_t size_bytes) {
    struct state state = {{0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476}};
    for (unsigned step = 0; step < STEPS; step++)
        state.sines[step] = (uint32_t)ldexp(fabs(sin(step + 1)), 32);
    size_t rest_bytes = size_bytes % BLOCK_BYTES, whole_bytes = size_bytes - rest_bytes;
    for (size_t at = 0; at < whole_bytes; at += BLOCK_BYTES)
        add_block(&state, (const uint8_t *)data + at);

    uint8_t tail[2 * BLOCK_BYTES] = {};
    uint64_t bits = (uint64_t)size_bytes * 8;
    size_t tail_bytes = rest_bytes + 1 + sizeof(bits) > BLOCK_BYTES ? sizeof(tail) : BLOCK_BYTES;
    if (rest_bytes)
        memcpy(tail, (const uint8_t *)data + whole_bytes, rest_bytes);
    tail[rest_bytes] = 0x80;
    memcpy(tail + tail_bytes - sizeof(bits), &bits, sizeof(bits));
    for (size_t at = 0; at < tail_bytes; at += BLOCK_BYTES)
        add_block(&state, tail + at);
    struct md5 digest;
    memcpy(digest.bytes, state.words, sizeof(digest.bytes));
    return digest;
}
