/* All that parses a debug file, and the form of its answer, which snapshot files keep too:
 *
 *     obstacle, has_lines, count of texts, the texts
 *     for each address: symbol, count of frames, and for each frame: function, file, line
 *     only if any of the rest is known, for each address: calls
 *     only if any of the rest is known, for each frame: its function's first line
 *     for each file that has a checksum: the file, and its MD5
 *
 * Texts end in NUL, and numbers are LEB128. */
#include <lzma.h>

#include "debuginfo/lines.h"
#include "debuginfo/split_dwarf.h"
#include "elf/elf_file.h"

#define SPARE_TEXTS 1000000

static void find_functions(struct elf_file *file) {
    vec_push(&file->names, NULL);
    symbols_read(file);
    symbols_choose(file, &file->functions);
    symbols_finish(file);
}

/* A debug file's segments have no contents, but keep their addresses and their sizes in memory. */
static struct elf_file *read_symbols(int fd, struct layout *layout) {
    struct elf_file *file = NULL;
    if (fd < 0 || elf_file_open(fd, -1, layout, &file, NULL) < 0 || !file)
        return NULL;
    dynamic_read(file);
    GElf_Phdr segment;
    file->code_segment_count = 0;
    for (int i = 0; i < IMAGE_MAX_SEGMENTS && gelf_getphdr(file->sources[ELF_MAIN], i, &segment);
         i++)
        if (segment.p_type == PT_LOAD && segment.p_flags & PF_X &&
            segment.p_memsz < UINT64_MAX - segment.p_vaddr)
            layout->segments[file->code_segment_count++] =
                (struct load_segment){0, segment.p_vaddr, segment.p_memsz};
    find_functions(file);
    return file;
}

static void take_id(struct cursor in, struct build_id *ret) {
    *ret = (struct build_id){.size_bytes = (uint32_t)MIN(in.left, BUILD_ID_MAX_BYTES)};
    if (in.left)
        cursor_read(&in, ret->bytes, ret->size_bytes);
}

/* GNU's link is a path and a build id. DWARF 5's is a version, whether this is the supplement
 * itself, a path, and a checksum after its size. */
static void read_alt_link(Elf *elf, struct debug_traits *traits) {
    GElf_Shdr header;
    AUTO(unpacked_free) struct unpacked unpacked = {};
    struct cursor in = section_cursor(section_find(elf, ".gnu_debugaltlink", &header));
    const Elf_Data *standard = section_unpack(elf, ".debug_sup", MIB, &unpacked);
    bool is_supplement = false;
    if (standard) {
        in = cursor_over(standard->d_buf, standard->d_size);
        cursor_u16(&in);
        is_supplement = cursor_u8(&in);
    }
    const char *path = cursor_string(&in);
    memcpy(traits->alt_path, path, MIN(strlen(path), sizeof(traits->alt_path) - 1));
    take_id(standard ? cursor_split(&in, cursor_varint(&in)) : in,
            is_supplement ? &traits->build_id : &traits->alt_id);
}

static uint32_t crc_of_file(int fd) {
    AUTO_FREE uint8_t *block = xmalloc(MIB);
    uint32_t crc = 0;
    ssize_t got;
    for (off_t at = 0; (got = pread(fd, block, MIB, at)) > 0; at += got)
        crc = lzma_crc32(block, (size_t)got, crc);
    return crc;
}

static int probe(int fd, const void *argument, struct buffer *out) {
    enum probe_depth depth = *(const enum probe_depth *)argument;
    elf_version(EV_CURRENT);
    AUTO(elf_endp) Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
    if (elf_kind(elf) != ELF_K_ELF) {
        AUTO(zip_free) struct zip zip = {};
        struct debug_traits archive = {.has_lines = true}; /* until its members have been read */
        buffer_put(out, &archive, sizeof(archive));
        return zip_list(fd, &zip) ? 0 : -ENOEXEC;
    }
    struct debug_traits traits = {.build_id = elf_read_build_id(elf), .link = elf_read_link(elf)};
    read_alt_link(elf, &traits);
    GElf_Shdr header;
    if (depth >= PROBE_CONTENTS) {
        struct layout layout = {};
        AUTO(elf_file_freep) struct elf_file *file = read_symbols(fd, &layout);
        if (!file || !elf_getscn(elf, 1))
            return -ENOEXEC;
        traits.has_symbols = file->functions.len && section_find(elf, ".symtab", &header);
    }
    if (depth >= PROBE_LINES) {
        traits.has_lines = section_find(elf, ".debug_info", &header) != NULL;
        traits.has_splits = traits.has_lines && split_is_used(elf);
    }
    if (depth >= PROBE_CRC)
        traits.crc = crc_of_file(fd);
    buffer_put(out, &traits, sizeof(traits));
    return 0;
}

int debug_probe(debug_confiner *confine, int fd, enum probe_depth depth, struct debug_traits *ret) {
    AUTO(buffer_free) struct buffer out = {};
    struct debug_traits traits;
    if ((confine ? confine(probe, fd, &depth, &out) : probe(fd, &depth, &out)) < 0 ||
        out.len != sizeof(traits))
        return -ENOEXEC;
    memcpy(&traits, out.data, sizeof(traits));
    if (MAX(traits.build_id.size_bytes, traits.alt_id.size_bytes) > BUILD_ID_MAX_BYTES)
        return -ENOEXEC;
    traits.link.name[sizeof(traits.link.name) - 1] = '\0';
    traits.alt_path[sizeof(traits.alt_path) - 1] = '\0';
    *ret = traits;
    return 0;
}

int debug_list_splits(int fd, const void *search, struct buffer *out) {
    const struct debug_search *wanted = search;
    elf_version(EV_CURRENT);
    lines_list_splits(fd, wanted->addresses, wanted->count, out);
    return 0;
}

static void name_places(struct lines *lines, const struct elf_file *file) {
    for (size_t i = 0; file && i < lines->count; i++) {
        const struct range *found =
            ranges_find(file->functions.items, file->functions.len, lines->addresses[i]);
        if (found && found->name)
            lines->places[i].symbol = strings_intern(&lines->texts, file->names.items[found->name]);
    }
}

static bool read_file(struct lines *lines, const struct debug_files *files) {
    struct layout layout = {};
    struct elf_file *file = files->skips_symbols ? NULL : read_symbols(files->fd, &layout);
    name_places(lines, file);
    elf_file_freep(&file);
    AUTO(elf_endp) Elf *elf = files->has_lines ? elf_begin(files->fd, ELF_C_READ, NULL) : NULL;
    return files->has_lines && lines_read(lines, elf, files);
}

/* The addresses in `lines` are offsets in the archive, and all lie in this member. */
static bool read_member(struct lines *lines, const struct debug_files *files,
                        const struct zip_member *member) {
    struct layout layout = {};
    AUTO(elf_file_freep) struct elf_file *file = NULL;
    GElf_Shdr header;
    if (elf_file_open_member(files->fd, member, &layout, &file) < 0 ||
        !section_find(file->sources[ELF_MAIN], ".debug_info", &header)) {
        lines->obstacle = "a library in the archive has no debug information, and separate debug "
                          "files are not read for those; pack it unstripped";
        return false;
    }
    AUTO_FREE uint64_t *own = xnew(uint64_t, lines->count);
    for (size_t i = 0; i < lines->count; i++)
        layout_address(&layout, lines->addresses[i] - member->offset, &own[i]);
    lines->addresses = own;
    dynamic_read(file);
    find_functions(file);
    name_places(lines, file);
    bool has_lines = lines_read(lines, file->sources[ELF_MAIN], files);
    lines->addresses = NULL;
    return has_lines;
}

static bool read_archive(struct lines *lines, const struct debug_files *files,
                         const struct zip *zip) {
    const struct lines all = *lines;
    bool has_lines = false;
    size_t end = 0;
    vec_foreach(member, &zip->members) {
        while (end < all.count && all.addresses[end] < member->offset)
            end++;
        size_t first = end;
        while (end < all.count && all.addresses[end] < member->offset + member->size_bytes)
            end++;
        lines->addresses = all.addresses + first;
        lines->places = all.places + first;
        lines->count = end - first;
        has_lines |= lines->count && read_member(lines, files, member);
    }
    lines->places = all.places;
    return has_lines;
}

void debug_read(const struct debug_files *files, const uint64_t *addresses, size_t count,
                struct buffer *out) {
    struct lines lines = {addresses, count, .places = xnew(struct debug_place, count)};
    strings_intern(&lines.texts, "");
    elf_version(EV_CURRENT);
    AUTO(zip_free) struct zip zip = {};
    bool has_lines =
        zip_list(files->fd, &zip) ? read_archive(&lines, files, &zip) : read_file(&lines, files);
    /* The search knows why a .dwo file is missing, and forgets that if none is. */
    const char *obstacle = files->obstacle.message;
    if (lines.obstacle && !obstacle[0])
        obstacle = lines.obstacle;

    AUTO(debug_answer_free)
    struct debug_answer answer = {obstacle, has_lines};
    vec_foreach(text, &lines.texts.all)
        vec_push(&answer.texts, text->text);
    for (size_t i = 0; i < count; i++)
        vec_push(&answer.places, lines.places[i]);
    vec_foreach(frame, &lines.frames)
        vec_push(&answer.frames, *frame);
    vec_foreach(checksum, &lines.checksums)
        vec_push(&answer.checksums, {checksum->key, checksum->md5});
    debug_answer_put(&answer, out);
    table_free(&lines.checksums);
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
    bool has_calls = false;
    AUTO(buffer_free) struct buffer first_lines = {};
    bool has_first_lines = answer->checksums.len;
    vec_foreach(place, &answer->places) {
        buffer_put_varint(out, place->symbol);
        buffer_put_varint(out, place->frame_count);
        for (size_t i = 0; i < place->frame_count; i++) {
            const struct debug_frame *frame = &answer->frames.items[place->first_frame + i];
            buffer_put_varint(out, frame->function);
            buffer_put_varint(out, frame->file);
            buffer_put_varint(out, frame->line);
            buffer_put_varint(&first_lines, frame->first_line);
            has_first_lines |= frame->first_line;
        }
        has_calls |= place->calls;
    }
    for (size_t i = 0; (has_calls || has_first_lines) && i < answer->places.len; i++)
        buffer_put_varint(out, answer->places.items[i].calls);
    if (has_first_lines)
        buffer_put(out, first_lines.data, first_lines.len);
    vec_foreach(checksum, &answer->checksums) {
        buffer_put_varint(out, checksum->file);
        buffer_put(out, &checksum->md5, sizeof(checksum->md5));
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
    /* A symbol and calls for each address, and a function and a file for each frame. A snapshot of
     * part of a snapshot keeps the texts of the addresses that it left out. */
    uint32_t texts =
        read_below(&in, MIN(count * (2 * DEBUG_MAX_DEPTH + 2) + SPARE_TEXTS, UINT32_MAX));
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
    for (size_t i = 0, all = in.left ? answer->places.len : 0; i < all; i++)
        answer->places.items[i].calls = read_below(&in, texts);
    for (size_t i = 0, all = in.left ? answer->frames.len : 0; i < all; i++)
        answer->frames.items[i].first_line = (uint32_t)cursor_varint(&in);
    while (in.left) {
        struct debug_checksum *checksum = vec_push(&answer->checksums, {read_below(&in, texts)});
        cursor_read(&in, &checksum->md5, sizeof(checksum->md5));
    }
    if (in.failed || strlen(answer->obstacle) >= sizeof(err->message))
        return error_set(err, ERROR_FAILED, "the inspector gave a bad answer about the debug file");
    return 0;
}

void debug_answer_free(struct debug_answer *answer) {
    vec_free(&answer->texts);
    vec_free(&answer->places);
    vec_free(&answer->frames);
    vec_free(&answer->checksums);
}
