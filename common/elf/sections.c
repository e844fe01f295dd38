/* libelf reads zstd only from version 0.189, and has no call that hides a section from libdw. Both
 * are done here by changing libelf's copy of a section's header and data. The file is not touched.
 */
#include "elf/sections.h"

#include <zstd.h>

#include "base/macro.h"

#define COMPRESS_ZSTD 2 /* ELFCOMPRESS_ZSTD, which older headers lack */
#define GNU_MAGIC "ZLIB"

static bool is_called(const char *found, const char *name) {
    return streq(found, name) || (after_prefix(found, ".zdebug") && streq(found + 2, name + 1));
}

Elf_Scn *section_find(Elf *elf, const char *name, GElf_Shdr *ret_header) {
    size_t names;
    if (!elf || elf_getshdrstrndx(elf, &names) < 0)
        return NULL;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        if (!gelf_getshdr(section, &header) || header.sh_type == SHT_NOBITS)
            continue;
        const char *found = elf_strptr(elf, names, header.sh_name);
        if (found && is_called(found, name)) {
            *ret_header = header;
            return section;
        }
    }
    return NULL;
}

static Elf_Data *data_within(Elf_Scn *section, uint64_t max_bytes) {
    GElf_Shdr header;
    if (!section || !gelf_getshdr(section, &header) || header.sh_size > max_bytes)
        return NULL;
    Elf_Data *data = elf_getdata(section, NULL);
    return data && data->d_buf && data->d_size ? data : NULL;
}

Elf_Data *section_data(Elf_Scn *section) {
    return data_within(section, SECTION_MAX_BYTES);
}

struct cursor section_cursor(Elf_Scn *section) {
    const Elf_Data *data = section_data(section);
    return data ? cursor_over(data->d_buf, data->d_size) : (struct cursor){};
}

void unpacked_free(struct unpacked *unpacked) {
    vec_foreach(block, &unpacked->blocks)
        free(*block);
    vec_free(&unpacked->blocks);
}

static bool unpack_zstd(struct cursor packed, uint64_t size_bytes, Elf_Data *data,
                        struct unpacked *unpacked) {
    /* The size is only the file's claim, so a lack of memory is not fatal. */
    AUTO_FREE void *block = size_bytes ? malloc(size_bytes) : NULL;
    if (!block || ZSTD_decompress(block, size_bytes, packed.at, packed.left) != size_bytes)
        return false;
    data->d_buf = *vec_push(&unpacked->blocks, TAKE_PTR(block));
    data->d_size = size_bytes;
    data->d_type = ELF_T_BYTE;
    return true;
}

/* Steps over the magic, if the section's name allows one. Decompressing does not change the name.
 */
static bool has_gnu_header(Elf *elf, const GElf_Shdr *header, struct cursor *in) {
    size_t names, length = strlen(GNU_MAGIC);
    return elf_getshdrstrndx(elf, &names) == 0 &&
           after_prefix(elf_strptr(elf, names, header->sh_name) ?: "", ".z") &&
           in->left >= length && memcmp(in->at, GNU_MAGIC, length) == 0 && cursor_take(in, length);
}

Elf_Data *section_unpack(Elf *elf, const char *name, uint64_t max_bytes,
                         struct unpacked *unpacked) {
    GElf_Shdr header;
    Elf_Scn *section = section_find(elf, name, &header);
    Elf_Data *data = data_within(section, max_bytes);
    if (!data)
        return NULL;
    struct cursor in = cursor_over(data->d_buf, data->d_size);
    if (has_gnu_header(elf, &header, &in)) {
        bool fits = __builtin_bswap64(cursor_u64(&in)) <= max_bytes;
        return fits && elf_compress_gnu(section, 0, 0) > 0 ? data_within(section, max_bytes) : NULL;
    }
    if (!(header.sh_flags & SHF_COMPRESSED))
        return data;

    GElf_Chdr packing;
    if (!gelf_getchdr(section, &packing) || packing.ch_size > max_bytes)
        return NULL;
    if (elf_compress(section, 0, 0) > 0)
        return data_within(section, max_bytes);
    /* libelf knows zstd only since 0.189. */
    cursor_take(&in, gelf_fsize(elf, ELF_T_CHDR, 1, EV_CURRENT));
    if (packing.ch_type != COMPRESS_ZSTD || !unpack_zstd(in, packing.ch_size, data, unpacked))
        return NULL;
    header.sh_flags &= ~(GElf_Xword)SHF_COMPRESSED;
    header.sh_size = packing.ch_size;
    return gelf_update_shdr(section, &header) ? data : NULL;
}

/* Returns the name that it had. */
static GElf_Word rename_section(Elf_Scn *section, GElf_Word name) {
    GElf_Shdr header;
    if (!gelf_getshdr(section, &header))
        return 0;
    GElf_Word before = TAKE(header.sh_name, name);
    gelf_update_shdr(section, &header);
    return before;
}

Dwarf *sections_open_dwarf(Elf *elf, const char *const *names, uint64_t max_bytes,
                           struct unpacked *unpacked) {
    size_t count;
    if (!elf || elf_getshdrnum(elf, &count) < 0)
        return NULL;
    AUTO_FREE bool *is_shown = xnew(bool, count + 1);
    for (; *names; names++) {
        GElf_Shdr header;
        if (section_unpack(elf, *names, max_bytes, unpacked))
            is_shown[elf_ndxscn(section_find(elf, *names, &header))] = true;
    }
    AUTO_FREE GElf_Word *hidden_names = xnew(GElf_Word, count + 1);
    for (size_t i = 1; i < count; i++)
        if (!is_shown[i])
            hidden_names[i] = rename_section(elf_getscn(elf, i), 0);
    Dwarf *dwarf = dwarf_begin_elf(elf, DWARF_C_READ, NULL);
    for (size_t i = 1; i < count; i++)
        if (!is_shown[i])
            rename_section(elf_getscn(elf, i), hidden_names[i]);
    return dwarf;
}
