#include "runtime/hotspot/names.h"

#include <stdio.h>

#define REPLACEMENT 0xfffd

static uint32_t take_modified_utf8(struct cursor *cursor) {
    uint32_t unit = cursor_u8(cursor);
    if (unit < 0xc0)
        return unit < 0x80 ? unit : REPLACEMENT;
    bool is_long = unit >= 0xe0;
    unit = (unit & (is_long ? 0x0f : 0x1f)) << 6 | (cursor_u8(cursor) & 0x3f);
    return is_long ? unit << 6 | (cursor_u8(cursor) & 0x3f) : unit;
}

static uint32_t take_latin1(struct cursor *cursor) {
    return cursor_u8(cursor);
}

static uint32_t take_utf16(struct cursor *cursor) {
    return cursor_u16(cursor);
}

static void convert(struct cursor in, uint32_t (*take_unit)(struct cursor *), char *out,
                    size_t room_bytes) {
    static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
    while (in.left) {
        uint32_t point = take_unit(&in);
        struct cursor ahead = in;
        uint32_t low = point >> 10 == 0xd800 >> 10 ? take_unit(&ahead) : 0;
        if (low >> 10 == 0xdc00 >> 10) {
            point = 0x10000 + ((point & 0x3ff) << 10 | (low & 0x3ff));
            in = ahead;
        } else if (!point || (point >= 0xd800 && point < 0xe000)) {
            point = REPLACEMENT;
        }
        unsigned more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
        if (in.failed || room_bytes < more + 2)
            break;
        room_bytes -= more + 1;
        *out++ = (char)(leads[more] | point >> 6 * more);
        while (more--)
            *out++ = (char)(0x80 | (point >> 6 * more & 0x3f));
    }
    *out = '\0';
}

void jvm_text_from_symbol(struct cursor symbol, char *out, size_t room_bytes) {
    convert(symbol, take_modified_utf8, out, room_bytes);
}

void jvm_text_from_string(struct cursor bytes, bool is_wide, char *out, size_t room_bytes) {
    convert(bytes, is_wide ? take_utf16 : take_latin1, out, room_bytes);
}

/* A hidden class has its address after its name, which would differ from run to run. */
static int length_without_address(const char *class_name) {
    const char *plus = strrchr(class_name, '+');
    const char *digits = plus ? after_prefix(plus, "+0x") : NULL;
    bool is_address = digits && strlen(digits) == 16 && strspn(digits, "0123456789abcdef") == 16;
    return (int)(is_address ? (size_t)(plus - class_name) : strlen(class_name));
}

void jvm_method_name(const char *class_name, const char *method, char *out, size_t room_bytes) {
    snprintf(out, room_bytes, "%.*s.%s", length_without_address(class_name), class_name, method);
    for (char *slash = out; (slash = strchr(slash, '/'));)
        *slash = '.';
}

void jvm_file_name(const char *class_name, const char *source_file, char *out, size_t room_bytes) {
    const char *slash = strrchr(class_name, '/');
    if (source_file[0])
        snprintf(out, room_bytes, "%.*s%s", slash ? (int)(slash + 1 - class_name) : 0, class_name,
                 source_file);
    else
        snprintf(out, room_bytes, "%.*s.class", length_without_address(class_name), class_name);
}
