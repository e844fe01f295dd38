#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>

void buffer_printf(struct buffer *buffer, const char *format, ...) {
    for (size_t room = 128;;) {
        va_list args;
        va_start(args, format);
        int length = vsnprintf((char *)buffer_room(buffer, room), room, format, args);
        va_end(args);
        if (length < 0)
            return;
        if ((size_t)length < room) {
            buffer->len += (size_t)length;
            return;
        }
        room = (size_t)length + 1;
    }
}

void buffer_consume(struct buffer *buffer, size_t size_bytes) {
    buffer->len -= size_bytes;
    if (size_bytes && buffer->len)
        memmove(buffer->data, buffer->data + size_bytes, buffer->len);
}
