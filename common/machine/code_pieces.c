#include "machine/code_pieces.h"

#include <elf.h>

static void piece_free(struct code_piece *piece) {
    free(piece->bytes);
    vec_free(&piece->sampled);
}

void code_pieces_free(struct code_pieces *pieces) {
    vec_foreach(piece, &pieces->all)
        piece_free(piece);
    vec_free(&pieces->all);
}

static int compare_pieces(const void *a, const void *b, void *context) {
    const struct code_piece *left = a, *right = b;
    return COMPARE(left->offset, right->offset) ?: COMPARE(!left->bytes, !right->bytes);
}

void code_pieces_sort(struct code_pieces *pieces) {
    vec_sort(&pieces->all, compare_pieces, NULL);
    size_t kept = 0;
    vec_foreach(piece, &pieces->all) {
        const struct code_piece *last = kept ? &pieces->all.items[kept - 1] : NULL;
        if (last && (last->offset == piece->offset || code_piece_holds(last, piece->offset)))
            piece_free(piece);
        else
            pieces->all.items[kept++] = *piece;
    }
    pieces->all.len = kept;
}

struct code_piece *code_pieces_find(const struct code_pieces *pieces, uint64_t offset) {
    size_t low = 0, high = pieces->all.len;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (pieces->all.items[middle].offset <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low && code_piece_holds(&pieces->all.items[low - 1], offset)
               ? &pieces->all.items[low - 1]
               : NULL;
}

void code_pieces_put(const struct code_pieces *pieces, struct buffer *out) {
    buffer_put_varint(out, pieces->all.len);
    vec_foreach(piece, &pieces->all) {
        buffer_put_u64(out, piece->offset);
        buffer_put_u64(out, piece->address);
        buffer_put_u32(out, piece->size_bytes);
        buffer_put_u16(out, piece->machine);
        buffer_put_u8(out, piece->bytes != NULL);
        buffer_put(out, piece->bytes, piece->bytes ? piece->size_bytes : 0);
        buffer_put_varint(out, piece->sampled.len);
        buffer_put(out, piece->sampled.items, piece->sampled.len * sizeof(uint32_t));
    }
}

void code_pieces_take(struct code_pieces *pieces, struct cursor *in) {
    size_t total_bytes = 0;
    for (uint64_t count = cursor_varint(in); count && !in->failed; count--) {
        struct code_piece piece = {cursor_u64(in)};
        piece.address = cursor_u64(in);
        piece.size_bytes = cursor_u32(in);
        piece.machine = cursor_u16(in);
        const void *bytes = cursor_u8(in) ? cursor_take(in, piece.size_bytes) : NULL;
        total_bytes += piece.size_bytes;
        if (piece.size_bytes > CODE_PIECE_MAX_BYTES || total_bytes > CODE_PIECES_MAX_BYTES ||
            MAX(piece.offset, piece.address) > UINT64_MAX - CODE_PIECE_MAX_BYTES)
            cursor_fail(in);
        for (uint64_t sampled = cursor_varint(in); sampled && !in->failed; sampled--)
            vec_push(&piece.sampled, cursor_u32(in));
        if (in->failed) {
            piece_free(&piece);
            return;
        }
        piece.bytes = bytes && piece.size_bytes ? xmemdup(bytes, piece.size_bytes) : NULL;
        vec_push(&pieces->all, piece);
    }
}

uint16_t code_machine_of(const uint8_t header[CODE_HEADER_BYTES]) {
    const uint8_t *machine = header + offsetof(Elf64_Ehdr, e_machine);
    if (memcmp(header, ELFMAG, SELFMAG) == 0)
        return (uint16_t)(header[EI_DATA] == ELFDATA2MSB ? machine[0] << 8 | machine[1]
                                                         : machine[1] << 8 | machine[0]);
#ifdef __aarch64__
    return EM_AARCH64;
#else
    return EM_X86_64;
#endif
}
