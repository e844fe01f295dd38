/* Start-up code that comes without call-frame information: the entry point of the dynamic loader
 * or of a C library other than glibc. */
#include "image/elf_file.h"

#define ENTRY_MAX_BYTES 128

/* A library's entry point is often just the start of its text, and is no root. */
static bool can_be_started(const struct elf_file *file) {
    if (file->header.e_type == ET_EXEC || file->has_interpreter)
        return true;
    Elf *elf = file->sources[ELF_MAIN];
    GElf_Shdr header;
    Elf_Data *dynamic = section_data(section_find(elf, ".dynamic", &header));
    GElf_Dyn entry;
    for (int i = 0; dynamic && gelf_getdyn(dynamic, i, &entry); i++) {
        if (entry.d_tag == DT_FLAGS_1 && entry.d_un.d_val & DF_1_PIE)
            return true;
        const char *name =
            entry.d_tag == DT_SONAME ? elf_strptr(elf, header.sh_link, entry.d_un.d_val) : NULL;
        if (name && (after_prefix(name, "ld-") || after_prefix(name, "libc.musl")))
            return true;
    }
    return false;
}

/* The entry code runs on through labels, up to the next function or span. */
static uint64_t entry_end(const struct elf_file *file, uint64_t entry) {
    const range_list *functions = &file->functions;
    const struct range *own = ranges_find(functions->items, functions->len, entry);
    if (own && !(own->tag & SYMBOL_SIZELESS))
        return range_end(own);
    uint64_t end = entry + ENTRY_MAX_BYTES;
    for (size_t i = ranges_after(functions->items, functions->len, entry);
         i < functions->len && functions->items[i].address < end; i++)
        if (!(functions->items[i].tag & SYMBOL_SIZELESS))
            return functions->items[i].address;
    /* With nothing known to follow, other functions may lie unseen within the limit. */
    return own ? MIN(range_end(own), end) : entry;
}

void stubs_read(struct elf_file *file) {
    uint64_t entry = file->header.e_entry;
    if (ranges_find(file->spans.items, file->spans.len, entry) || !can_be_started(file))
        return;
    uint64_t size_bytes = entry_end(file, entry) - entry;
    struct range root = {.address = entry, .size_bytes = (uint32_t)size_bytes, .tag = SPAN_ROOT};
    if (elf_file_holds_code(file, entry, size_bytes))
        ranges_underlay(&file->spans, &(range_list){.items = &root, .len = 1});
}
