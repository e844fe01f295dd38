#include "store/code_file.h"

#include <xxhash.h>
#include <zstd.h>

#define LEVEL 1

/* A record is unpacked whole, so it is closed once it has this much code. */
#define RECORD_BYTES (256 * KIB)
#define RECORD_MAX_BYTES (RECORD_BYTES + CODE_PIECE_MAX_BYTES)

struct record {
    uint16_t machine;
    struct code_readers readers;
    uint32_t checksum; /* of the code */
    struct cursor extents, packed;
};

static void put_record(uint16_t machine, struct code_readers readers, const struct buffer *extents,
                       const struct buffer *code, struct buffer *out) {
    size_t room_bytes = ZSTD_compressBound(code->len);
    AUTO_FREE void *packed = xmalloc(room_bytes);
    size_t packed_bytes = ZSTD_compress(packed, room_bytes, code->data, code->len, LEVEL);
    if (ZSTD_isError(packed_bytes))
        return;
    AUTO(buffer_free) struct buffer head = {};
    buffer_put_varint(&head, machine);
    buffer_put_varint(&head, readers.owner);
    buffer_put_varint(&head, readers.is_public);
    buffer_put_varint(&head, packed_bytes);
    buffer_put_u32(&head, (uint32_t)XXH3_64bits(code->data, code->len));
    buffer_put(&head, extents->data, extents->len);
    buffer_put_u32(out, (uint32_t)head.len);
    buffer_put_u32(out, (uint32_t)XXH3_64bits(head.data, head.len));
    buffer_put(out, head.data, head.len);
    buffer_put(out, packed, packed_bytes);
}

void code_file_put(const struct code_pieces *pieces, struct code_readers readers,
                   struct buffer *out) {
    AUTO(buffer_free) struct buffer extents = {}, code = {};
    uint64_t end = 0;
    uint16_t machine = 0;
    vec_foreach(piece, &pieces->all) {
        if (piece->bytes) {
            machine = piece->machine;
            buffer_put_varint(&extents,
                              piece->offset - TAKE(end, piece->offset + piece->size_bytes));
            buffer_put_varint(&extents, piece->size_bytes);
            buffer_put(&code, piece->bytes, piece->size_bytes);
        }
        if (code.len >= RECORD_BYTES || (code.len && piece == vec_last(&pieces->all))) {
            put_record(machine, readers, &extents, &code, out);
            end = extents.len = code.len = 0;
        }
    }
}

/* Leaves `file` as it is unless a whole record comes next. */
static bool take_record(struct cursor *file, struct record *ret) {
    struct cursor in = *file;
    uint32_t head_bytes = cursor_u32(&in), checksum = cursor_u32(&in);
    struct cursor head = cursor_split(&in, head_bytes);
    if (in.failed || (uint32_t)XXH3_64bits(head.at, head.left) != checksum)
        return false;
    ret->machine = (uint16_t)cursor_varint(&head);
    ret->readers.owner = (uint32_t)cursor_varint(&head);
    ret->readers.is_public = cursor_varint(&head) & 1;
    ret->packed = cursor_split(&in, cursor_varint(&head));
    ret->checksum = cursor_u32(&head);
    ret->extents = head;
    if (in.failed || head.failed)
        return false;
    *file = in;
    return true;
}

/* `piece` is the one before, or all zeroes. */
static bool take_extent(struct cursor *extents, struct code_piece *piece) {
    piece->offset += piece->size_bytes + cursor_varint(extents);
    uint64_t size_bytes = cursor_varint(extents);
    piece->size_bytes = (uint32_t)size_bytes;
    return !extents->failed && size_bytes && size_bytes <= CODE_PIECE_MAX_BYTES &&
           piece->offset <= INT64_MAX;
}

size_t code_file_list(struct cursor file, code_offsets *offsets) {
    size_t size_bytes = file.left;
    for (struct record record; take_record(&file, &record);)
        for (struct code_piece piece = {}; take_extent(&record.extents, &piece);)
            table_intern(offsets, &piece.offset);
    return size_bytes - file.left;
}

static bool is_wanted(const struct code_file_search *search, const struct code_piece *piece) {
    size_t low = 0, high = search->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (search->offsets[middle] < piece->offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low < search->count && code_piece_holds(piece, search->offsets[low]);
}

static bool unpack(const struct record *record, struct buffer *code) {
    uint64_t room_bytes = ZSTD_getFrameContentSize(record->packed.at, record->packed.left);
    if (room_bytes > RECORD_MAX_BYTES)
        return false;
    size_t size_bytes = ZSTD_decompress(buffer_room(code, room_bytes), room_bytes,
                                        record->packed.at, record->packed.left);
    if (ZSTD_isError(size_bytes) ||
        (uint32_t)XXH3_64bits(code->data, size_bytes) != record->checksum)
        return false;
    code->len = size_bytes;
    return true;
}

void code_file_read(struct cursor file, struct code_file_search *search,
                    struct code_pieces *pieces) {
    AUTO(buffer_free) struct buffer code = {};
    size_t total_bytes = 0;
    for (struct record record; take_record(&file, &record); code.len = 0) {
        struct code_piece piece = {.machine = record.machine};
        for (size_t at = 0; take_extent(&record.extents, &piece); at += piece.size_bytes) {
            if (!is_wanted(search, &piece) ||
                piece.size_bytes > CODE_PIECES_MAX_BYTES - total_bytes)
                continue;
            if (search->is_restricted && !code_readers_include(record.readers, search->uid)) {
                search->was_denied = true;
                break;
            }
            if ((!code.len && !unpack(&record, &code)) || at + piece.size_bytes > code.len) {
                search->is_damaged = true;
                break;
            }
            total_bytes += piece.size_bytes;
            vec_push(&pieces->all, piece)->bytes = xmemdup(code.data + at, piece.size_bytes);
        }
    }
}
