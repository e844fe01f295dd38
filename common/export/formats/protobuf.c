#include "export/formats/protobuf.h"

enum wire_type {
    WIRE_VARINT = 0,
    WIRE_FIXED64 = 1,
    WIRE_BYTES = 2,
    WIRE_FIXED32 = 5,
};

static void put_tag(struct buffer *message, unsigned field, enum wire_type type) {
    buffer_put_varint(message, field << 3 | type);
}

void protobuf_put_even_zero(struct buffer *message, unsigned field, uint64_t value) {
    put_tag(message, field, WIRE_VARINT);
    buffer_put_varint(message, value);
}

void protobuf_put_number(struct buffer *message, unsigned field, uint64_t value) {
    if (value)
        protobuf_put_even_zero(message, field, value);
}

void protobuf_put_fixed64(struct buffer *message, unsigned field, uint64_t value) {
    if (value == 0)
        return;
    put_tag(message, field, WIRE_FIXED64);
    buffer_put_u64(message, value);
}

void protobuf_put_bytes(struct buffer *message, unsigned field, const void *data,
                        size_t size_bytes) {
    put_tag(message, field, WIRE_BYTES);
    buffer_put_varint(message, size_bytes);
    buffer_put(message, data, size_bytes);
}

size_t protobuf_begin(struct buffer *message, unsigned field) {
    put_tag(message, field, WIRE_BYTES);
    buffer_put_u8(message, 0);
    return message->len;
}

/* One byte was left for the length. Where that takes more, the contents move up. */
void protobuf_end(struct buffer *message, size_t start) {
    size_t size_bytes = message->len - start, more_bytes = 0;
    for (size_t rest = size_bytes >> 7; rest; rest >>= 7)
        more_bytes++;
    if (more_bytes) {
        buffer_room(message, more_bytes);
        memmove(message->data + start + more_bytes, message->data + start, size_bytes);
    }
    message->len = start - 1;
    buffer_put_varint(message, size_bytes);
    message->len += size_bytes;
}

bool protobuf_find(struct cursor message, unsigned field, struct protobuf_field *ret) {
    struct protobuf_field found = {};
    while (message.left) {
        uint64_t tag = cursor_varint(&message), type = tag & 7;
        struct protobuf_field next = {};
        if (type == WIRE_VARINT)
            next.number = cursor_varint(&message);
        else if (type == WIRE_BYTES)
            next.bytes = cursor_split(&message, cursor_varint(&message));
        else if (type == WIRE_FIXED64 || type == WIRE_FIXED32)
            cursor_take(&message, type == WIRE_FIXED64 ? 8 : 4);
        else
            cursor_fail(&message);
        if (tag >> 3 == field)
            found = next;
    }
    if (!message.failed)
        *ret = found;
    return !message.failed;
}
