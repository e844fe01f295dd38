/* Start-up code that comes without call-frame information: the entry point of the dynamic loader
 * or of a C library other than glibc, and _init and _fini. */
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

static void add_entry(const struct elf_file *file, range_list *spans) {
    uint64_t entry = file->header.e_entry;
    if (ranges_find(file->spans.items, file->spans.len, entry) || !can_be_started(file))
        return;
    uint64_t size_bytes = entry_end(file, entry) - entry;
    if (elf_file_holds_code(file, entry, size_bytes))
        vec_push(spans, (struct range){entry, (uint32_t)size_bytes, .tag = SPAN_ROOT});
}

/* On x86-64 each of the two is "sub $8, %rsp", some calls, "add $8, %rsp" and "ret". */
static void add_init_or_fini(const struct elf_file *file, const char *name, range_list *spans) {
    static const char prologue[] = "\x48\x83\xec\x08", epilogue[] = "\x48\x83\xc4\x08\xc3";
    GElf_Shdr header;
    struct cursor code = section_cursor(section_find(file->sources[ELF_MAIN], name, &header));
    if (code.left < strlen(prologue) + strlen(epilogue) ||
        !elf_file_holds_code(file, header.sh_addr, code.left) ||
        memcmp(code.at + code.left - strlen(epilogue), epilogue, strlen(epilogue)) != 0)
        return;
    const uint8_t *found = memmem(code.at, 8, prologue, strlen(prologue)); /* endbr64 may lead */
    if (!found)
        return;
    uint32_t body = (uint32_t)((size_t)(found - code.at) + strlen(prologue));
    uint32_t size_bytes = (uint32_t)code.left;
    vec_push(spans, (struct range){header.sh_addr, size_bytes, .tag = SPAN_STUB});
    vec_push(spans, (struct range){header.sh_addr + body, size_bytes - body - 1,
                                   .tag = SPAN_ALIGNED_STUB});
}

void stubs_read(const struct elf_file *file, range_list *spans) {
    add_entry(file, spans);
    if (file->header.e_machine == EM_X86_64) {
        add_init_or_fini(file, ".init", spans);
        add_init_or_fini(file, ".fini", spans);
    }
}
