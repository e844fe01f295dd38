#include "debuginfo/source_checksums.h"

#include <dwarf.h>

/* Every form takes at least a byte, so no count can keep the reader for long. */
static void skip_value(struct cursor *in, uint64_t form, size_t offset_bytes) {
    static const uint8_t sizes[] = {
        [DW_FORM_data1] = 1, [DW_FORM_data2] = 2,   [DW_FORM_data4] = 4,
        [DW_FORM_data8] = 8, [DW_FORM_data16] = 16, [DW_FORM_strx1] = 1,
        [DW_FORM_strx2] = 2, [DW_FORM_strx3] = 3,   [DW_FORM_strx4] = 4,
    };
    if (form == DW_FORM_string)
        cursor_string(in);
    else if (form == DW_FORM_udata || form == DW_FORM_strx)
        cursor_varint(in);
    else if (form == DW_FORM_block)
        cursor_take(in, cursor_varint(in));
    else if (form == DW_FORM_strp || form == DW_FORM_line_strp || form == DW_FORM_strp_sup)
        cursor_take(in, offset_bytes);
    else if (form < ARRAY_LEN(sizes) && sizes[form])
        cursor_take(in, sizes[form]);
    else
        cursor_fail(in);
}

/* The directories, or the files: a list of the fields that each has, and then those. */
static void read_entries(struct cursor *in, size_t offset_bytes, md5_list *out) {
    uint8_t field_count = cursor_u8(in);
    struct cursor fields = *in;
    for (unsigned i = 0; i < 2U * field_count; i++)
        cursor_varint(in);
    uint64_t count = cursor_varint(in);
    out->len = 0;
    for (uint64_t entry = 0; entry < count && field_count && !in->failed; entry++) {
        struct cursor field = fields;
        for (unsigned i = 0; i < field_count; i++) {
            uint64_t content = cursor_varint(&field), form = cursor_varint(&field);
            if (content == DW_LNCT_MD5 && form == DW_FORM_data16 && out->len == entry)
                cursor_read(in, vec_push(out, {}), sizeof(struct md5));
            else
                skip_value(in, form, offset_bytes);
        }
    }
}

void source_checksums_read(struct cursor table, md5_list *out) {
    uint64_t size_bytes = cursor_u32(&table);
    size_t offset_bytes = size_bytes == UINT32_MAX ? 8 : 4;
    struct cursor in = cursor_split(&table, offset_bytes == 8 ? cursor_u64(&table) : size_bytes);
    out->len = 0;
    if (cursor_u16(&in) != 5)
        return;
    /* The sizes of addresses, selectors and the header, and five parameters of the program. */
    cursor_take(&in, 2 + offset_bytes + 5);
    cursor_take(&in, cursor_u8(&in) - 1U); /* the lengths of the standard opcodes */
    read_entries(&in, offset_bytes, out);
    read_entries(&in, offset_bytes, out);
    if (in.failed)
        out->len = 0;
}
