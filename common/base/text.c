#include "base/text.h"

#include <ctype.h>

/* The length of the character at `at`, or 0 if it is not valid UTF-8. This does not use the C
 * library's decoders, which follow the locale and let code points above U+10FFFF through. */
static size_t decode(const uint8_t *at, uint32_t *ret_point) {
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    size_t length = (size_t)__builtin_clz(~((uint32_t)at[0] << 24));
    uint32_t point = at[0] & (0x7fU >> length);
    if (length == 1 || length > 4)
        return 0;
    for (size_t i = 1; i < length; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return 0;
        point = point << 6 | (at[i] & 0x3f);
    }
    if (point < smallest[length] || point > 0x10ffff || (point >= 0xd800 && point <= 0xdfff))
        return 0;
    *ret_point = point;
    return MAX(length, 1);
}

static size_t plain_ascii_length(const uint8_t *at) {
    size_t length = 0;
    while (at[length] >= 0x20 && at[length] < 0x7f)
        length++;
    return length;
}

bool text_is_utf8(const char *text) {
    for (const uint8_t *at = (const uint8_t *)text; *(at += plain_ascii_length(at));) {
        uint32_t point;
        size_t length = decode(at, &point);
        if (length == 0)
            return false;
        at += length;
    }
    return true;
}

enum spelling {
    SPELL_NOTHING,
    SPELL_FOR_PEOPLE,
    SPELL_FOR_JSON
};

static bool spell_out(struct buffer *out, uint32_t point, enum spelling how) {
    if (point == '\n')
        buffer_put_text(out, "\\n");
    else if (point == '\t')
        buffer_put_text(out, "\\t");
    else if (point < 0x20 || (point >= 0x7f && point < 0xa0))
        buffer_printf(out, how == SPELL_FOR_JSON ? "\\u%04x" : "\\x%02x", point);
    else if ((point >= 0x2028 && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069))
        buffer_printf(out, "\\u%04x", point);
    else
        return false;
    return true;
}

static void append(struct buffer *out, const char *text, enum spelling how) {
    for (const uint8_t *at = (const uint8_t *)text;;) {
        size_t length = plain_ascii_length(at);
        buffer_put(out, at, length);
        at += length;
        if (*at == '\0')
            return;
        uint32_t point = 0;
        length = decode(at, &point);
        if (length == 0)
            buffer_put_text(out, "\xef\xbf\xbd");
        else if (how == SPELL_NOTHING || !spell_out(out, point, how))
            buffer_put(out, at, length);
        at += MAX(length, 1);
    }
}

void text_append_utf8(struct buffer *out, const char *text) {
    append(out, text, SPELL_NOTHING);
}

void text_append_printable(struct buffer *out, const char *text) {
    append(out, text, SPELL_FOR_PEOPLE);
}

void text_append_printable_json(struct buffer *out, const char *json) {
    append(out, json, SPELL_FOR_JSON);
}

void text_append_hex(struct buffer *out, const uint8_t *bytes, size_t count) {
    for (size_t i = 0; i < count; i++)
        buffer_printf(out, "%02x", bytes[i]);
}

int text_to_u64(const char *text, int base, uint64_t max, uint64_t *ret) {
    if (!isxdigit((unsigned char)text[0]))
        return -EINVAL;
    char *end;
    errno = 0;
    uint64_t value = strtoull(text, &end, base);
    if (*end)
        return -EINVAL;
    if (errno || value > max)
        return -ERANGE;
    *ret = value;
    return 0;
}
