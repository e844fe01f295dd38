#include "protocol/data.h"

#include "base/text.h"

static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

static void append_base64(struct buffer *out, const uint8_t *bytes, size_t size_bytes) {
    for (size_t at = 0; at < size_bytes; at += 3) {
        size_t count = MIN(size_bytes - at, 3);
        uint32_t group = 0;
        for (size_t i = 0; i < count; i++)
            group |= (uint32_t)bytes[at + i] << (16 - 8 * i);
        for (size_t i = 0; i < 4; i++)
            buffer_put_u8(out, (uint8_t)(i <= count ? digits[group >> (18 - 6 * i) & 63] : '='));
    }
}

static int decode_base64(struct buffer *out, const char *text) {
    uint32_t bits = 0;
    unsigned bit_count = 0;
    for (; *text && *text != '='; text++) {
        const char *digit = strchr(digits, *text);
        if (!digit)
            return -EBADMSG;
        bits = bits << 6 | (uint32_t)(digit - digits);
        bit_count += 6;
        if (bit_count >= 8) {
            bit_count -= 8;
            buffer_put_u8(out, (uint8_t)(bits >> bit_count));
        }
    }
    /* Each padding character stands for two bits that are left over. */
    return bit_count < 6 && streq(text, &"=="[2 - bit_count / 2]) ? 1 : -EBADMSG;
}

/* Unlike a name, the text may hold NULs. */
static void append_text(struct buffer *out, const void *data, size_t size_bytes) {
    AUTO(buffer_free) struct buffer copy = {};
    buffer_put(&copy, data, size_bytes);
    const char *text = buffer_text(&copy);
    for (size_t at = 0; at <= size_bytes; at += strlen(text + at) + 1) {
        if (at > 0)
            buffer_put_u8(out, '\0');
        text_append_utf8(out, text + at);
    }
}

void data_set(json_object *parameters, const void *data, size_t size_bytes, bool is_text) {
    AUTO(buffer_free) struct buffer encoded = {};
    if (is_text)
        append_text(&encoded, data, size_bytes);
    else
        append_base64(&encoded, data, size_bytes);
    json_set(parameters, is_text ? "data" : "data_base64",
             json_object_new_string_len(buffer_text(&encoded), (int)encoded.len));
}

int data_get(const json_object *parameters, struct buffer *out, bool *ret_is_text) {
    const char *text = json_get_text(parameters, "data", NULL);
    const char *base64 = json_get_text(parameters, "data_base64", NULL);
    int r = text != NULL;
    if (text)
        buffer_put(out, text, (size_t)json_object_get_string_len(json_get(parameters, "data")));
    else if (base64)
        r = decode_base64(out, base64);
    if (r > 0)
        *ret_is_text = text != NULL;
    return r;
}
