#include "runtime/v8/heap.h"

#include "base/cleanup.h"

#define MAX_INDIRECTIONS 4
#define MAX_PENDING_PARTS 32
#define MAX_PARTS 128

int32_t v8_type(struct runtime_process *process, uint64_t object) {
    uint64_t map = v8_field(process, object, 0);
    uint16_t type;
    return v8_is_pointer(map) && runtime_read(process, map - 1 + V8_MAP_TYPE, &type, sizeof(type))
               ? type
               : -1;
}

struct cursor v8_read_bytes(struct runtime_process *process, uint64_t array, int32_t data_offset,
                            size_t max_bytes, struct buffer *storage) {
    uint64_t length = v8_field(process, array, V8_ARRAY_LENGTH), size_bytes = length >> 32;
    struct cursor bytes = {};
    if (!v8_is_pointer(array) || (uint32_t)length || size_bytes > max_bytes ||
        !runtime_read(process, array - 1 + (uint64_t)data_offset,
                      buffer_room(storage, size_bytes + 1), size_bytes))
        cursor_fail(&bytes);
    else
        bytes = cursor_over(storage->data, size_bytes);
    return bytes;
}

void v8_append_utf8(struct v8_characters text, char *out, size_t room_bytes) {
    size_t used = strlen(out);
    for (uint32_t i = 0; i < text.count; i++) {
        uint32_t point = v8_character(text, i), next = v8_character(text, i + 1);
        if (point >> 10 == 0x36 && next >> 10 == 0x37) {
            point = 0x10000 + ((point & 0x3ff) << 10) + (next & 0x3ff);
            i++;
        } else if (!point || point >> 11 == 0x1b) {
            point = 0xfffd;
        }
        unsigned trailing = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
        if (used + trailing + 1 >= room_bytes)
            break;
        out[used++] = (char)((trailing ? 0xff80 >> trailing : 0) | point >> 6 * trailing);
        while (trailing--)
            out[used++] = (char)(0x80 | (point >> 6 * trailing & 0x3f));
    }
    out[used] = '\0';
}

static uint32_t length_of(struct runtime_process *process, uint64_t string) {
    return runtime_read_u32(process, string - 1 + V8_STRING_LENGTH);
}

bool v8_read_characters(struct runtime_process *process, uint64_t string, uint32_t start,
                        uint32_t max_count, struct buffer *storage, struct v8_characters *ret) {
    uint32_t length = length_of(process, string);
    uint32_t count = MIN(length - MIN(start, length), max_count);
    for (uint64_t first = MIN(start, length), step = 0; step < MAX_INDIRECTIONS; step++) {
        int32_t type = v8_type(process, string), form = type & V8_STRING_FORM;
        if (type < 0 || type >= V8_FIRST_NONSTRING || first + count > length)
            return false;
        if (type & V8_STRING_IS_INDIRECT) {
            if (form == V8_STRING_SLICED)
                first += v8_field(process, string, V8_STRING_SECOND) >> 32;
            string = v8_field(process, string, V8_STRING_DATA);
            length = length_of(process, string);
            continue;
        }
        if (form != V8_STRING_SEQUENTIAL && (type & V8_STRING_IS_UNCACHED))
            return false;
        uint64_t data = form == V8_STRING_SEQUENTIAL ? string - 1 + V8_STRING_DATA
                                                     : v8_field(process, string, V8_STRING_SECOND);
        bool is_wide = !(type & V8_STRING_IS_ONE_BYTE);
        size_t size_bytes = (size_t)count << is_wide;
        *ret = (struct v8_characters){buffer_room(storage, size_bytes + 1), count, is_wide};
        return runtime_read(process, data + (first << is_wide), storage->data, size_bytes);
    }
    return false;
}

bool v8_read_string(struct runtime_process *process, uint64_t string, char *out,
                    size_t room_bytes) {
    AUTO(buffer_free) struct buffer storage = {};
    uint64_t pending[MAX_PENDING_PARTS] = {string};
    size_t count = 1;
    out[0] = '\0';
    for (size_t step = 0; count && step < MAX_PARTS; step++) {
        struct v8_characters part;
        string = pending[--count];
        if (v8_read_characters(process, string, 0, (uint32_t)room_bytes, &storage, &part)) {
            v8_append_utf8(part, out, room_bytes);
            continue;
        }
        int32_t type = v8_type(process, string);
        if (type >= V8_FIRST_NONSTRING || (type & V8_STRING_FORM) != V8_STRING_CONS ||
            count + 2 > MAX_PENDING_PARTS)
            return false;
        pending[count++] = v8_field(process, string, V8_STRING_SECOND);
        pending[count++] = v8_field(process, string, V8_STRING_DATA);
    }
    return count == 0;
}
