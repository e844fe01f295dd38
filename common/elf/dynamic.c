/* What the dynamic loader reads, found as it finds it: through the program headers. That is all
 * there is in a file whose section headers were removed. */
#include "elf/elf_file.h"

Elf_Data *elf_file_data_at(const struct elf_file *file, uint64_t address, uint64_t size_bytes,
                           Elf_Type type) {
    for (uint32_t i = 0; i < file->layout->segment_count; i++) {
        const struct load_segment *segment = &file->layout->segments[i];
        uint64_t within = address - segment->address;
        if (within >= segment->size_bytes)
            continue;
        size_bytes = MIN(size_bytes, segment->size_bytes - within);
        return size_bytes && size_bytes <= SECTION_MAX_BYTES
                   ? elf_getdata_rawchunk(file->sources[ELF_MAIN],
                                          (int64_t)(segment->offset + within), size_bytes, type)
                   : NULL;
    }
    return NULL;
}

struct cursor elf_file_bytes_at(const struct elf_file *file, uint64_t address,
                                uint64_t size_bytes) {
    const Elf_Data *data = elf_file_data_at(file, address, size_bytes, ELF_T_BYTE);
    return data ? cursor_over(data->d_buf, data->d_size) : (struct cursor){};
}

bool elf_file_segment(const struct elf_file *file, GElf_Word type, GElf_Phdr *ret) {
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(file->sources[ELF_MAIN], i, &segment); i++) {
        if (segment.p_type == type) {
            *ret = segment;
            return true;
        }
    }
    return false;
}

uint64_t dynamic_value(const struct elf_file *file, GElf_Sxword tag) {
    GElf_Dyn entry;
    for (int i = 0; gelf_getdyn(file->dynamic.entries, i, &entry) && entry.d_tag != DT_NULL; i++)
        if (entry.d_tag == tag)
            return entry.d_un.d_val;
    return 0;
}

const char *dynamic_string(const struct elf_file *file, uint64_t position) {
    struct cursor strings = file->dynamic.strings;
    cursor_take(&strings, position);
    return cursor_string(&strings);
}

/* The GNU table lists the defined symbols, which come last, in chains that end at an odd word. */
static uint64_t count_by_gnu_hash(const struct elf_file *file, uint64_t address) {
    struct cursor in = elf_file_bytes_at(file, address, 64 * MIB);
    uint32_t buckets = cursor_u32(&in), first = cursor_u32(&in), filter_words = cursor_u32(&in);
    cursor_u32(&in);
    cursor_take_array(&in, filter_words, file->header.e_ident[EI_CLASS] == ELFCLASS64 ? 8 : 4);
    uint64_t last = 0;
    for (uint32_t i = 0; i < buckets && !in.failed; i++) {
        uint32_t start = cursor_u32(&in);
        last = MAX(last, start);
    }
    if (last < first)
        return first;
    cursor_take_array(&in, last - first, sizeof(uint32_t));
    while (!(cursor_u32(&in) & 1) && !in.failed)
        last++;
    return in.failed ? 0 : last + 1;
}

static uint64_t count_symbols(const struct elf_file *file) {
    uint64_t hash = dynamic_value(file, DT_HASH), gnu_hash = dynamic_value(file, DT_GNU_HASH);
    const Elf_Data *head = hash ? elf_file_data_at(file, hash, 8, ELF_T_WORD) : NULL;
    if (head && head->d_size == 8)
        return ((const uint32_t *)head->d_buf)[1];
    uint64_t count = gnu_hash ? count_by_gnu_hash(file, gnu_hash) : 0;
    /* For a file that defines nothing, bfd writes a table that counts no undefined symbols either.
     * It puts the strings right after the symbols. */
    uint64_t symbols = dynamic_value(file, DT_SYMTAB), strings = dynamic_value(file, DT_STRTAB);
    size_t symbol_bytes = gelf_fsize(file->sources[ELF_MAIN], ELF_T_SYM, 1, EV_CURRENT);
    return count == 1 && strings > symbols ? (strings - symbols) / symbol_bytes : count;
}

Elf_Data *dynamic_table(const struct elf_file *file, GElf_Sxword tag, uint64_t size_bytes,
                        Elf_Type type) {
    uint64_t address = dynamic_value(file, tag);
    return address ? elf_file_data_at(file, address, size_bytes, type) : NULL;
}

void dynamic_read(struct elf_file *file) {
    struct dynamic *dynamic = &file->dynamic;
    Elf *elf = file->sources[ELF_MAIN];
    GElf_Phdr segment;
    if (!elf_file_segment(file, PT_DYNAMIC, &segment))
        return;
    dynamic->entries =
        elf_file_data_at(file, segment.p_vaddr, MIN(segment.p_filesz, 64 * KIB), ELF_T_DYN);
    const Elf_Data *strings =
        dynamic_table(file, DT_STRTAB, dynamic_value(file, DT_STRSZ), ELF_T_BYTE);
    if (strings)
        dynamic->strings = cursor_over(strings->d_buf, strings->d_size);
    GElf_Shdr header;
    dynamic->symbols =
        section_data(section_find(elf, ".dynsym", &header))
            ?: dynamic_table(file, DT_SYMTAB,
                             gelf_fsize(elf, ELF_T_SYM, count_symbols(file), EV_CURRENT),
                             ELF_T_SYM);
}
