/* All that parses a debug file, and the form of its answer, which snapshot files keep too:
 *
 *     obstacle, has_lines, count of texts, the texts
 *     for each address: symbol, count of frames, and for each frame: function, file, line
 *
 * Texts end in NUL, and numbers are LEB128. */
#include <lzma.h>

#include "image/elf_file.h"
#include "image/lines.h"

#define SPARE_TEXTS 1000000

/* A debug file's segments have no contents, but keep their addresses and their sizes in memory. */
static struct elf_file *read_symbols(int fd, struct layout *layout) {
    struct elf_file *file = NULL;
    if (fd < 0 || elf_file_open(fd, -1, layout, &file, NULL) < 0 || !file)
        return NULL;
    GElf_Phdr segment;
    file->code_segment_count = 0;
    for (int i = 0; i < IMAGE_MAX_SEGMENTS && gelf_getphdr(file->sources[ELF_MAIN], i, &segment);
         i++)
        if (segment.p_type == PT_LOAD && segment.p_flags & PF_X &&
            segment.p_memsz < UINT64_MAX - segment.p_vaddr)
            layout->segments[file->code_segment_count++] =
                (struct load_segment){0, segment.p_vaddr, segment.p_memsz};
    vec_push(&file->names, NULL);
    symbols_read(file);
    symbols_choose(file, &file->functions);
    symbols_finish(file);
    return file;
}

static void read_alt_link(Elf *elf, struct debug_traits *traits) {
    GElf_Shdr header;
    struct cursor in = section_cursor(section_find(elf, ".gnu_debugaltlink", &header));
    const char *path = cursor_string(&in);
    memcpy(traits->alt_path, path, MIN(strlen(path), sizeof(traits->alt_path) - 1));
    traits->alt_id.size_bytes = (uint32_t)MIN(in.left, BUILD_ID_MAX_BYTES);
    if (in.left)
        cursor_read(&in, traits->alt_id.bytes, traits->alt_id.size_bytes);
}

static uint32_t crc_of_file(int fd) {
    AUTO_FREE uint8_t *block = xmalloc(MIB);
    uint32_t crc = 0;
    ssize_t got;
    for (off_t at = 0; (got = pread(fd, block, MIB, at)) > 0; at += got)
        crc = lzma_crc32(block, (size_t)got, crc);
    return crc;
}

int debug_probe(int fd, enum probe_depth depth, struct debug_traits *ret) {
    elf_version(EV_CURRENT);
    AUTO(elf_endp) Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
    if (elf_kind(elf) != ELF_K_ELF)
        return -ENOEXEC;
    struct debug_traits traits = {.build_id = elf_read_build_id(elf), .link = elf_read_link(elf)};
    read_alt_link(elf, &traits);
    if (depth >= PROBE_CONTENTS) {
        GElf_Shdr header;
        struct layout layout = {};
        AUTO(elf_file_freep) struct elf_file *file = read_symbols(fd, &layout);
        if (!file || !elf_getscn(elf, 1))
            return -ENOEXEC;
        traits.has_symbols = file->functions.len && section_find(elf, ".symtab", &header);
        traits.has_lines =
            section_find(elf, ".debug_info", &header) || section_find(elf, ".zdebug_info", &header);
    }
    if (depth >= PROBE_CRC)
        traits.crc = crc_of_file(fd);
    *ret = traits;
    return 0;
}

static void name_places(struct lines *lines, int fd) {
    struct layout layout = {};
    AUTO(elf_file_freep) struct elf_file *file = read_symbols(fd, &layout);
    for (size_t i = 0; file && i < lines->count; i++) {
        const struct range *found =
            ranges_find(file->functions.items, file->functions.len, lines->addresses[i]);
        if (found && found->name)
            lines->places[i].symbol = strings_intern(&lines->texts, file->names.items[found->name]);
    }
}

void debug_read(const struct debug_files *files, const uint64_t *addresses, size_t count,
                struct buffer *out) {
    struct lines lines = {addresses, count, .places = xnew(struct debug_place, count)};
    strings_intern(&lines.texts, "");
    name_places(&lines, files->fd);
    bool has_lines = files->has_lines && lines_read(&lines, files->fd, files->alt_fd);

    AUTO(debug_answer_free)
    struct debug_answer answer = {lines.obstacle ?: files->obstacle.message, has_lines};
    vec_foreach(text, &lines.texts.all)
        vec_push(&answer.texts, text->text);
    for (size_t i = 0; i < count; i++)
        vec_push(&answer.places, lines.places[i]);
    vec_foreach(frame, &lines.frames)
        vec_push(&answer.frames, *frame);
    debug_answer_put(&answer, out);
    strings_free(&lines.texts);
    free(lines.places);
    vec_free(&lines.frames);
}

void debug_answer_put(const struct debug_answer *answer, struct buffer *out) {
    buffer_put_string(out, answer->obstacle);
    buffer_put_varint(out, answer->has_lines);
    buffer_put_varint(out, answer->texts.len);
    vec_foreach(text, &answer->texts)
        buffer_put_string(out, *text);
    vec_foreach(place, &answer->places) {
        buffer_put_varint(out, place->symbol);
        buffer_put_varint(out, place->frame_count);
        for (size_t i = 0; i < place->frame_count; i++) {
            const struct debug_frame *frame = &answer->frames.items[place->first_frame + i];
            buffer_put_varint(out, frame->function);
            buffer_put_varint(out, frame->file);
            buffer_put_varint(out, frame->line);
        }
    }
}

static uint32_t read_below(struct cursor *in, uint64_t bound) {
    uint64_t value = cursor_varint(in);
    if (value >= bound)
        cursor_fail(in);
    return in->failed ? 0 : (uint32_t)value;
}

int debug_answer_parse(struct debug_answer *answer, const void *data, size_t size_bytes,
                       size_t count, struct error *err) {
    struct cursor in = cursor_over(data, size_bytes);
    answer->obstacle = cursor_string(&in);
    answer->has_lines = cursor_varint(&in);
    /* A symbol for each address, and a function and a file for each frame. A snapshot of part of
     * a snapshot keeps the texts of the addresses that it left out. */
    uint32_t texts =
        read_below(&in, MIN(count * (2 * DEBUG_MAX_DEPTH + 1) + SPARE_TEXTS, UINT32_MAX));
    while (answer->texts.len < texts && !in.failed)
        vec_push(&answer->texts, cursor_string(&in));
    while (answer->places.len < count && !in.failed) {
        struct debug_place place = {read_below(&in, texts), (uint32_t)answer->frames.len};
        place.frame_count = read_below(&in, DEBUG_MAX_DEPTH + 1);
        for (size_t i = 0; i < place.frame_count; i++) {
            struct debug_frame frame = {read_below(&in, texts)};
            frame.file = read_below(&in, texts);
            frame.line = (uint32_t)cursor_varint(&in);
            vec_push(&answer->frames, frame);
        }
        vec_push(&answer->places, place);
    }
    if (in.failed || in.left || strlen(answer->obstacle) >= sizeof(err->message))
        return error_set(err, ERROR_FAILED, "the inspector gave a bad answer about the debug file");
    return 0;
}

void debug_answer_free(struct debug_answer *answer) {
    vec_free(&answer->texts);
    vec_free(&answer->places);
    vec_free(&answer->frames);
}
