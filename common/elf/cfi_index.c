/* Finds the call-frame information, and lists the code that each of its entries (FDEs) covers.
 * libdw interprets an entry for an address, but has no call that lists their ranges. */
#include <dwarf.h>

#include "elf/elf_file.h"

struct frame_section {
    Elf_Data *data;
    uint64_t address;
    enum span_source source;
};

struct cie_encoding {
    Dwarf_Off key; /* the CIE's offset */
    uint8_t encoding;
};

static uint64_t read_encoded(const struct elf_file *file, struct cursor *in, uint8_t encoding) {
    switch (encoding & 0x0f) {
    case DW_EH_PE_absptr:
        return file->header.e_ident[EI_CLASS] == ELFCLASS64 ? cursor_u64(in) : cursor_u32(in);
    case DW_EH_PE_uleb128:
        return cursor_varint(in);
    case DW_EH_PE_udata2:
        return cursor_u16(in);
    case DW_EH_PE_sdata2:
        return (uint64_t)(int16_t)cursor_u16(in);
    case DW_EH_PE_udata4:
        return cursor_u32(in);
    case DW_EH_PE_sdata4:
        return (uint64_t)(int32_t)cursor_u32(in);
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:
        return cursor_u64(in);
    default:
        cursor_fail(in);
        return 0;
    }
}

/* `here` is the address of the encoded value itself. */
static uint64_t read_pointer(const struct elf_file *file, struct cursor *in, uint8_t encoding,
                             uint64_t here) {
    uint64_t value = read_encoded(file, in, encoding);
    if ((encoding & 0xf0) == DW_EH_PE_pcrel)
        return value + here;
    if (encoding & 0xf0)
        cursor_fail(in);
    return value;
}

static uint8_t address_encoding(const struct elf_file *file, const Dwarf_CIE *cie) {
    if (cie->augmentation[0] != 'z')
        return DW_EH_PE_absptr;
    struct cursor in = cursor_over(cie->augmentation_data, cie->augmentation_data_size);
    for (const char *letter = cie->augmentation + 1; *letter; letter++) {
        if (*letter == 'R')
            return cursor_u8(&in);
        if (*letter == 'L')
            cursor_u8(&in);
        else if (*letter == 'P')
            read_encoded(file, &in, cursor_u8(&in));
    }
    return DW_EH_PE_absptr;
}

static void read_spans(struct elf_file *file, const struct frame_section *section) {
    AUTO(vec_free) range_list spans = {};
    AUTO(table_free) TABLE(struct cie_encoding) cies = {};
    Dwarf_CFI_Entry entry;
    for (Dwarf_Off at = 0, next;
         dwarf_next_cfi(file->header.e_ident, section->data, section->source == SPAN_EH_FRAME, at,
                        &next, &entry) == 0;
         at = next) {
        if (dwarf_cfi_cie_p(&entry)) {
            table_put(&cies, &at, NULL)->encoding = address_encoding(file, &entry.cie);
            continue;
        }
        const struct cie_encoding *cie = table_find(&cies, &entry.fde.CIE_pointer);
        if (!cie || entry.fde.end < entry.fde.start)
            continue;
        struct cursor in = cursor_over(entry.fde.start, (size_t)(entry.fde.end - entry.fde.start));
        uint64_t here = section->address + (uint64_t)(in.at - (uint8_t *)section->data->d_buf);
        uint64_t address = read_pointer(file, &in, cie->encoding, here);
        uint64_t size_bytes = read_encoded(file, &in, cie->encoding);
        /* Entries for code that the linker discarded are left pointing at 0. */
        if (!in.failed && address && elf_file_holds_code(file, address, size_bytes))
            vec_push(&spans, (struct range){.address = address,
                                            .size_bytes = (uint32_t)size_bytes,
                                            .tag = section->source});
    }
    ranges_sort(&spans);
    ranges_flatten(&spans);
    if (file->spans.len) {
        ranges_underlay(&file->spans, &spans);
    } else {
        vec_free(&file->spans);
        file->spans = TAKE(spans, (range_list){});
    }
}

/* Without section headers, .eh_frame is found as at run time, through its index. */
static void find_by_segment(const struct elf_file *file, struct frame_section *section) {
    Elf *elf = file->sources[ELF_MAIN];
    GElf_Phdr index = {};
    for (int i = 0; index.p_type != PT_GNU_EH_FRAME; i++)
        if (!gelf_getphdr(elf, i, &index))
            return;
    Elf_Data *head =
        elf_getdata_rawchunk(elf, (int64_t)index.p_offset, MIN(index.p_filesz, 12), ELF_T_BYTE);
    if (!head)
        return;
    struct cursor in = cursor_over(head->d_buf, head->d_size);
    uint8_t encoding = (uint8_t)(cursor_u32(&in) >> 8);
    section->address = read_pointer(file, &in, encoding, index.p_vaddr + 4);
    for (uint32_t i = 0; i < file->layout->segment_count && !in.failed && !section->data; i++) {
        const struct load_segment *segment = &file->layout->segments[i];
        uint64_t within = section->address - segment->address;
        if (within < segment->size_bytes)
            section->data = elf_getdata_rawchunk(
                elf, (int64_t)(segment->offset + within),
                MIN(segment->size_bytes - within, SECTION_MAX_BYTES), ELF_T_BYTE);
    }
}

static void read_eh_frame(struct elf_file *file) {
    struct frame_section section = {.source = SPAN_EH_FRAME};
    Elf *elf = file->sources[ELF_MAIN];
    GElf_Shdr header;
    section.data = section_data(section_find(elf, ".eh_frame", &header));
    if (section.data && (header.sh_type == SHT_PROGBITS || header.sh_type == SHT_X86_64_UNWIND)) {
        section.address = header.sh_addr;
    } else {
        section.data = NULL;
        find_by_segment(file, &section);
        elf = section.data ? elf_file_whole(file) : NULL;
    }
    for (size_t i = 0; i < CFI_SHARDS; i++)
        file->shards[i].eh_frame = dwarf_getcfi_elf(elf);
    if (file->shards[0].eh_frame && section.data)
        read_spans(file, &section);
}

static void read_debug_frame(struct elf_file *file, Elf *elf) {
    static const char *const names[] = {".debug_frame", NULL};
    struct frame_section section = {
        .data = section_unpack(elf, names[0], SECTION_MAX_BYTES, &file->unpacked),
        .source = SPAN_DEBUG_FRAME,
    };
    if (!section.data)
        return;
    file->dwarf = sections_open_dwarf(elf, names, SECTION_MAX_BYTES, &file->unpacked);
    file->debug_frame = dwarf_getcfi(file->dwarf);
    if (file->debug_frame)
        read_spans(file, &section);
}

void frames_read(struct elf_file *file) {
    if (file->header.e_ident[EI_DATA] != ELFDATA2LSB)
        return;
    read_eh_frame(file);
    for (int source = ELF_MAIN; source <= ELF_DEBUG && !file->dwarf; source++)
        read_debug_frame(file, file->sources[source]);
}
