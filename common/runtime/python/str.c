#include "runtime/python/str.h"

#define REPLACEMENT 0xfffd

static size_t character_bytes(uint64_t form) {
    return form == STR_FORM_ASCII || form < STR_FORM_UCS2 ? 1 : form < STR_FORM_UCS4 ? 2 : 4;
}

static bool is_plain(uint64_t form) {
    return form == STR_FORM_ASCII || form == STR_FORM_UCS1 || form == STR_FORM_UCS2 ||
           form == STR_FORM_UCS4;
}

static uint32_t take_character(struct python_str *str) {
    size_t size_bytes = character_bytes(str->form);
    return size_bytes == 1   ? cursor_u8(&str->characters)
           : size_bytes == 2 ? cursor_u16(&str->characters)
                             : cursor_u32(&str->characters);
}

size_t python_str_bytes(uint64_t form, uint64_t length) {
    return MIN(length * character_bytes(form), STR_MAX_BYTES);
}

/* A copy that failed is all zeroes. */
bool python_str_is_readable(struct python_str str) {
    if (!is_plain(str.form))
        return false;
    bool is_readable = !str.characters.left;
    while (!is_readable && str.characters.left)
        is_readable = take_character(&str);
    return is_readable;
}

bool python_str_equal(struct python_str a, struct python_str b) {
    size_t size_bytes = a.characters.left;
    return a.form == b.form && size_bytes == b.characters.left &&
           (!size_bytes || memcmp(a.characters.at, b.characters.at, size_bytes) == 0);
}

struct python_str python_str_read(struct runtime_process *process,
                                  const struct python_layout *layout, uint64_t address,
                                  uint8_t room[static STR_MAX_BYTES]) {
    uint8_t header[STR_STATE + 1];
    runtime_read(process, address, header, sizeof(header));
    uint64_t form = header[STR_STATE] & STR_FORM_MASK;
    size_t size_bytes = python_str_bytes(form, load_u64(header + STR_LENGTH, 0));
    address += layout->at[form == STR_FORM_ASCII ? STR_ASCII_DATA : STR_WIDE_DATA];
    return is_plain(form) && runtime_read(process, address, room, size_bytes)
               ? (struct python_str){form, cursor_over(room, size_bytes)}
               : (struct python_str){};
}

static size_t encode(uint32_t character, uint8_t out[static 4]) {
    if ((character > 0 && character < 0x80) || (character >= 0xdc80 && character <= 0xdcff)) {
        out[0] = (uint8_t)character;
        return 1;
    }
    if (character == 0 || character > 0x10ffff || (character >= 0xd800 && character <= 0xdfff))
        character = REPLACEMENT;
    size_t count = character < 0x800 ? 2 : character < 0x10000 ? 3 : 4;
    for (size_t i = count - 1; i > 0; i--, character >>= 6)
        out[i] = 0x80 | (character & 0x3f);
    out[0] = (uint8_t)(0xf00 >> count | character);
    return count;
}

void python_str_to_utf8(struct python_str str, char *out, size_t room_bytes) {
    size_t used_bytes = 0;
    while (str.characters.left) {
        uint8_t bytes[4];
        size_t count = encode(take_character(&str), bytes);
        if (used_bytes + count >= room_bytes)
            break;
        memcpy(out + used_bytes, bytes, count);
        used_bytes += count;
    }
    out[used_bytes] = '\0';
}
