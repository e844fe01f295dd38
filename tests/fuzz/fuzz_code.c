/* Machine code, its files and its listings, and the checksums of a line table. The first byte says
 * which the rest is. */
#include <elf.h>
#include <xxhash.h>

#include "debuginfo/source_checksums.h"
#include "fuzz.h"
#include "machine/disassembly.h"
#include "store/code_file.h"

#define MAX_SAMPLED 4
/* Packing takes far longer than the rest. */
#define ROUND_TRIP_EVERY 16

static void list_pieces(const struct code_pieces *pieces) {
    static struct disassembler *disassembler;
    disassembler = disassembler ?: disassembler_new();
    AUTO(disassembly_free) struct disassembly listing = {};
    disassembly_make(disassembler, pieces, &listing.made);
    require(disassembly_parse(&listing, pieces), "a listing does not cover its code");
    vec_foreach(instruction, &listing.all)
        require(instruction->text[0], "%" PRIx64 " has no text", instruction->address);
}

static void list_code(struct cursor in) {
    static const uint16_t machines[] = {EM_X86_64, EM_386, EM_AARCH64, EM_RISCV};
    AUTO(code_pieces_free) struct code_pieces pieces = {}, back = {};
    struct code_piece *piece = vec_push(&pieces.all, {7, 0x1000});
    piece->machine = machines[cursor_u8(&in) % ARRAY_LEN(machines)];
    for (int i = 0; i < MAX_SAMPLED; i++)
        vec_push(&piece->sampled, cursor_u8(&in));
    if (in.left == 0 || in.left > CODE_PIECE_MAX_BYTES)
        return;
    piece->size_bytes = (uint32_t)in.left;
    piece->bytes = xmemdup(in.at, in.left);
    list_pieces(&pieces);
    if (in.left % ROUND_TRIP_EVERY)
        return;

    AUTO(buffer_free) struct buffer file = {};
    code_file_put(&pieces, (struct code_readers){}, &file);
    code_file_read(cursor_over(file.data, file.len), &(struct code_file_search){&piece->offset, 1},
                   &back);
    require(back.all.len == 1 && back.all.items->size_bytes == in.left &&
                memcmp(back.all.items->bytes, in.at, in.left) == 0,
            "code does not come back from its file");
}

/* A head is given its checksum, as a forger would, and is followed by real packed code. */
static void read_file(struct cursor head) {
    static const uint64_t offsets[] = {0, 3, 40, 200};
    static uint8_t code[64];
    static struct buffer real;
    AUTO(buffer_free) struct buffer file = {};
    struct code_piece whole = {0, 0, sizeof(code), EM_X86_64, code};
    if (real.len == 0)
        code_file_put(&(struct code_pieces){{&whole, 1}}, (struct code_readers){}, &real);
    struct cursor in = cursor_over(real.data, real.len);
    cursor_take(&in, cursor_u32(&in) + sizeof(uint32_t));

    /* With an odd size, the input is only the extents, after a head that is right. */
    AUTO(buffer_free) struct buffer forged = {};
    if (head.left % 2) {
        buffer_put(&forged, (uint8_t[]){EM_X86_64, 0, 1, (uint8_t)in.left}, 4);
        buffer_put_u32(&forged, (uint32_t)XXH3_64bits(code, sizeof(code)));
    }
    buffer_put(&forged, head.at, head.left);
    buffer_put_u32(&file, (uint32_t)forged.len);
    buffer_put_u32(&file, (uint32_t)XXH3_64bits(forged.data, forged.len));
    buffer_put(&file, forged.data, forged.len);
    buffer_put(&file, in.at, in.left);
    buffer_put(&file, head.at, head.left);

    AUTO(table_free) code_offsets known = {};
    require(code_file_list(cursor_over(file.data, file.len), &known) <= file.len, "too long");
    AUTO(code_pieces_free) struct code_pieces pieces = {};
    code_file_read(cursor_over(file.data, file.len),
                   &(struct code_file_search){offsets, ARRAY_LEN(offsets)}, &pieces);
    code_pieces_sort(&pieces);
    list_pieces(&pieces);
}

/* What comes back from the inspector. */
static void read_answers(struct cursor in) {
    AUTO(code_pieces_free) struct code_pieces pieces = {};
    code_pieces_take(&pieces, &in);
    code_pieces_sort(&pieces);
    list_pieces(&pieces);
    AUTO(disassembly_free) struct disassembly listing = {};
    buffer_put(&listing.made, in.at, in.left);
    disassembly_parse(&listing, &pieces);
    vec_foreach(instruction, &listing.all)
        touch_text(instruction->text);
}

static void read_checksums(struct cursor in) {
    AUTO(vec_free) md5_list checksums = {};
    source_checksums_read(in, &checksums);
    require(checksums.len * sizeof(struct md5) <= in.left, "it has made some up");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes) {
    static void (*const parts[])(struct cursor) = {list_code, read_file, read_answers,
                                                   read_checksums};
    struct cursor in = cursor_over(data, size_bytes);
    uint8_t part = cursor_u8(&in);
    parts[part % ARRAY_LEN(parts)](in);
    return 0;
}
