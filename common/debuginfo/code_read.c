#include "debuginfo/code_read.h"

#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/table.h"
#include "elf/sections.h"
#include "machine/disassembly.h"

#define MAX_SECONDS (INT64_C(1) << 40)

struct reader {
    int fd;
    Elf *elf;            /* NULL for an archive */
    struct image *image; /* once an extent has been looked for */
    uint16_t machine;
};

/* A debug file has the build id and may have the segments, but no code. */
static bool lacks_code(Elf *elf) {
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
        if (gelf_getshdr(section, &header) && header.sh_flags & SHF_EXECINSTR &&
            header.sh_type == SHT_NOBITS)
            return true;
    return false;
}

/* Another copy of one build has the same addresses, but need not have the same offsets. */
static bool find_offset(const struct reader *reader, const struct code_piece *piece,
                        uint64_t *ret) {
    GElf_Phdr segment;
    *ret = piece->offset;
    for (int i = 0; reader->elf && i <= UINT16_MAX && gelf_getphdr(reader->elf, i, &segment); i++) {
        uint64_t into = piece->address - segment.p_vaddr;
        if (segment.p_type == PT_LOAD && segment.p_flags & PF_X && into < segment.p_filesz &&
            piece->size_bytes <= segment.p_filesz - into) {
            *ret = segment.p_offset + into;
            return true;
        }
    }
    return !reader->elf;
}

static bool find_extent(struct reader *reader, struct code_piece *piece) {
    uint64_t offset;
    struct image_extent extent;
    if (!reader->image && image_open_elf(reader->fd, -1, &reader->image, NULL) < 0)
        return false;
    if (!find_offset(reader, piece, &offset) ||
        !image_find_extent(reader->image, offset, &extent) ||
        extent.size_bytes > CODE_PIECE_MAX_BYTES)
        return false;
    piece->offset -= offset - extent.offset;
    piece->address -= offset - extent.offset;
    piece->size_bytes = extent.size_bytes;
    return true;
}

static void read_pieces(struct reader *reader, const struct code_pieces *wanted,
                        struct code_pieces *found) {
    size_t total_bytes = 0;
    vec_foreach(asked, &wanted->all) {
        struct code_piece piece = {asked->offset, asked->address, asked->size_bytes,
                                   reader->machine};
        uint64_t offset;
        if ((found->all.len && code_piece_holds(vec_last(&found->all), piece.offset)) ||
            (!piece.size_bytes && !find_extent(reader, &piece)) ||
            !find_offset(reader, &piece, &offset) ||
            piece.size_bytes > CODE_PIECES_MAX_BYTES - total_bytes)
            continue;
        AUTO_FREE uint8_t *bytes = xmalloc(piece.size_bytes);
        if (file_read_at(reader->fd, bytes, piece.size_bytes, offset) < 0)
            continue;
        total_bytes += piece.size_bytes;
        vec_push(&found->all, piece)->bytes = TAKE_PTR(bytes);
    }
}

static void put_targets(const struct reader *reader, const struct code_pieces *found,
                        struct buffer *out) {
    AUTO(disassembly_free) struct disassembly listing = {};
    AUTO(table_free) TABLE(struct { uint64_t key; }) targets = {};
    disassembly_make(NULL, found, &listing.made);
    disassembly_parse(&listing, found);
    vec_foreach(listed, &listing.all) {
        struct code_piece target = {listed->target, listed->target};
        struct image_function function;
        uint64_t offset;
        bool is_new;
        table_put(&targets, &listed->target, &is_new);
        if (!is_new || !listed->target || !find_offset(reader, &target, &offset) ||
            !image_find_function(reader->image, offset, &function) || !function.name)
            continue;
        buffer_put_varint(out, listed->target);
        buffer_put_varint(out, listed->target - function.start);
        buffer_put_string(out, function.name);
    }
}

void code_read(const struct debug_files *files, const struct code_pieces *wanted,
               struct buffer *out) {
    AUTO(code_pieces_free) struct code_pieces found = {};
    AUTO(buffer_free) struct buffer targets = {};
    struct stat status = {};
    uint8_t header[CODE_HEADER_BYTES];
    const char *obstacle = files->obstacle.message;
    if (files->fd >= 0 && fstat(files->fd, &status) == 0 &&
        file_read_at(files->fd, header, sizeof(header), 0) >= 0) {
        elf_version(EV_CURRENT);
        AUTO(elf_endp) Elf *elf = elf_begin(files->fd, ELF_C_READ, NULL);
        struct reader reader = {files->fd, elf_kind(elf) == ELF_K_ELF ? elf : NULL, NULL,
                                code_machine_of(header)};
        if (reader.elf && lacks_code(elf))
            obstacle = "the file here has the debug information of that build, but no code";
        else
            read_pieces(&reader, wanted, &found);
        if (reader.image)
            put_targets(&reader, &found, &targets);
        image_unref(reader.image);
        if (!obstacle[0] && found.all.len == 0)
            obstacle = "the file does not say where the function starts and ends";
    }
    buffer_put_string(out, obstacle);
    buffer_put_zigzag(out, CLAMP(status.st_mtim.tv_sec, 0, MAX_SECONDS) * USEC_PER_SEC +
                               status.st_mtim.tv_nsec / NS_PER_USEC);
    code_pieces_put(&found, out);
    buffer_put(out, targets.data, targets.len);
}
