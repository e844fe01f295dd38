/* Growable bytes: the writing counterpart of the cursor. All zeroes is an empty buffer. */
#pragma once

#include "base/vec.h"

struct buffer {
    uint8_t *data;
    size_t len, cap;
};

static inline void buffer_free(struct buffer *buffer) {
    vec_free(buffer);
}

/* Room for `size_bytes` at the end. The caller fills some of it, and adds that to `len`. */
static inline uint8_t *buffer_room(struct buffer *buffer, size_t size_bytes) {
    vec_reserve_raw((struct vec_raw *)buffer, buffer->len + MAX(size_bytes, 1), 1);
    return buffer->data + buffer->len;
}

static inline void buffer_put(struct buffer *buffer, const void *data, size_t size_bytes) {
    if (size_bytes)
        memcpy(buffer_room(buffer, size_bytes), data, size_bytes);
    buffer->len += size_bytes;
}

#define BUFFER_DEFINE_PUT(bits)                                                                    \
    static inline void buffer_put_u##bits(struct buffer *buffer, uint##bits##_t value) {           \
        buffer_put(buffer, &value, sizeof(value));                                                 \
    }
BUFFER_DEFINE_PUT(8)
BUFFER_DEFINE_PUT(16)
BUFFER_DEFINE_PUT(32)
BUFFER_DEFINE_PUT(64)

static inline void buffer_put_varint(struct buffer *buffer, uint64_t value) {
    uint8_t *at = buffer_room(buffer, 10);
    for (; value >= 0x80; value >>= 7)
        *at++ = (uint8_t)(value | 0x80);
    *at++ = (uint8_t)value;
    buffer->len = (size_t)(at - buffer->data);
}

static inline void buffer_put_zigzag(struct buffer *buffer, int64_t value) {
    buffer_put_varint(buffer, ((uint64_t)value << 1) ^ -(uint64_t)(value < 0));
}

/* With zeroes before it, up to `least_digits`, which is at most 20. */
static inline void buffer_put_decimal(struct buffer *buffer, uint64_t value, int least_digits) {
    char digits[20], *end = digits + sizeof(digits), *at = end;
    for (; value || end - at < least_digits; value /= 10)
        *--at = (char)('0' + value % 10);
    buffer_put(buffer, at, (size_t)(end - at));
}

/* Text without its NUL. */
static inline void buffer_put_text(struct buffer *buffer, const char *text) {
    buffer_put(buffer, text, strlen(text));
}

/* Text with its NUL, as cursor_string() reads it. */
static inline void buffer_put_string(struct buffer *buffer, const char *text) {
    buffer_put(buffer, text, strlen(text) + 1);
}

void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2, 3);

/* The contents as a C string, valid until the buffer next changes. */
static inline char *buffer_text(struct buffer *buffer) {
    *buffer_room(buffer, 1) = '\0';
    return (char *)buffer->data;
}

/* Drops the first `size_bytes`. */
void buffer_consume(struct buffer *buffer, size_t size_bytes);
