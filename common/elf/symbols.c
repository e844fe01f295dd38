/* From symbol tables to functions: one name for each address, and never a neighbour's. */
#include <lzma.h>

#include "elf/elf_file.h"

#define MINI_DEBUG_MAX_BYTES (256 * MIB)
#define MINI_DEBUG_DECODER_BYTES (128 * MIB)

void symbols_add(struct elf_file *file, const char *name, uint64_t address, uint64_t size_bytes,
                 uint32_t faults) {
    if (!elf_file_holds_code(file, address, size_bytes))
        return;
    struct range symbol = {.address = address, .size_bytes = (uint32_t)size_bytes, .tag = faults};
    if (name) {
        symbol.name = (uint32_t)file->names.len;
        vec_push(&file->names, name);
    }
    vec_push(&file->functions, symbol);
}

/* The bytes from a symbol to the end of its section, or without sections, of its segment; 0 unless
 * that holds code. */
static uint64_t room_in_section(const struct elf_file *file, Elf *elf, const GElf_Sym *symbol) {
    for (uint32_t i = 0; i < file->code_segment_count && !elf_getscn(elf, 1); i++) {
        const struct load_segment *segment = &file->layout->segments[i];
        if (symbol->st_value - segment->address < segment->size_bytes)
            return segment->address + segment->size_bytes - symbol->st_value;
    }
    GElf_Shdr section;
    if (!gelf_getshdr(elf_getscn(elf, symbol->st_shndx), &section) ||
        !(section.sh_flags & SHF_EXECINSTR) || symbol->st_value - section.sh_addr > section.sh_size)
        return 0;
    return section.sh_addr + section.sh_size - symbol->st_value;
}

/* Labels that mark a place rather than begin a function. */
static bool is_marker(const char *name) {
    static const char *const prefixes[] = {"$",       ".L",     "__start_", "__stop_",
                                           "__etext", "_etext", "etext",    ".annobin"};
    for (size_t i = 0; i < ARRAY_LEN(prefixes); i++)
        if (after_prefix(name, prefixes[i]))
            return true;
    return false;
}

static void read_table(struct elf_file *file, Elf *elf, Elf_Data *symbols, struct cursor strings) {
    if (!symbols || !strings.left || strings.at[strings.left - 1] != '\0')
        return;
    size_t most = file->names.len + symbols->d_size / sizeof(Elf32_Sym);
    vec_reserve(&file->functions, most);
    vec_reserve(&file->names, most);

    /* Local symbols come first, so this is settled before any global one is met. */
    bool lists_locals = false;
    GElf_Sym symbol;
    for (int i = 1; gelf_getsym(symbols, i, &symbol); i++) {
        unsigned type = GELF_ST_TYPE(symbol.st_info), binding = GELF_ST_BIND(symbol.st_info);
        if ((type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE) ||
            symbol.st_shndx == SHN_UNDEF || symbol.st_shndx == SHN_ABS || symbol.st_name == 0 ||
            symbol.st_name >= strings.left)
            continue;
        const char *name = (const char *)strings.at + symbol.st_name;
        if (type == STT_NOTYPE && is_marker(name))
            continue;
        if (file->header.e_machine == EM_ARM)
            symbol.st_value &= ~(GElf_Addr)1; /* the Thumb bit */
        lists_locals |= binding == STB_LOCAL && type == STT_FUNC;

        uint32_t faults = binding == STB_LOCAL ? SYMBOL_LOCAL : binding == STB_WEAK;
        if (symbol.st_size == 0) {
            faults |= SYMBOL_SIZELESS | (lists_locals ? 0 : SYMBOL_SPARSE);
            symbol.st_size = room_in_section(file, elf, &symbol);
        }
        size_t before = file->functions.len;
        symbols_add(file, name, symbol.st_value, symbol.st_size, faults);
        if (type == STT_GNU_IFUNC && file->functions.len > before)
            vec_push(&file->resolvers, *vec_last(&file->functions));
    }
}

/* MiniDebugInfo is an ELF file with just a symbol table, compressed with xz. */
static void open_mini_debug(struct elf_file *file) {
    GElf_Shdr header;
    struct cursor packed =
        section_cursor(section_find(file->sources[ELF_MAIN], ".gnu_debugdata", &header));
    lzma_stream stream = {.next_in = packed.at, .avail_in = packed.left};
    if (!packed.left || lzma_stream_decoder(&stream, MINI_DEBUG_DECODER_BYTES, 0) != LZMA_OK)
        return;
    struct buffer *out = &file->mini_debug;
    lzma_ret result = LZMA_OK;
    while (result == LZMA_OK && out->len < MINI_DEBUG_MAX_BYTES) {
        stream.avail_out = 64 * KIB;
        stream.next_out = buffer_room(out, stream.avail_out);
        result = lzma_code(&stream, LZMA_FINISH);
        out->len = stream.total_out;
    }
    lzma_end(&stream);
    if (result == LZMA_STREAM_END)
        file->sources[ELF_MINI_DEBUG] = elf_memory((char *)out->data, out->len);
    else
        buffer_free(out);
}

static Elf_Scn *find_by_type(Elf *elf, GElf_Word type, GElf_Shdr *ret_header) {
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
        if (gelf_getshdr(section, ret_header) && ret_header->sh_type == type)
            return section;
    *ret_header = (GElf_Shdr){};
    return NULL;
}

void symbols_read(struct elf_file *file) {
    open_mini_debug(file);
    GElf_Shdr header;
    uint64_t full_bytes = 0;
    for (size_t i = 0; i < ELF_SOURCES; i++) {
        Elf *elf = file->sources[i];
        Elf_Data *table = section_data(find_by_type(elf, SHT_SYMTAB, &header));
        if (table)
            read_table(file, elf, table, section_cursor(elf_getscn(elf, header.sh_link)));
        if (i == ELF_MAIN)
            full_bytes = header.sh_size;
    }
    /* The file's own full table repeats the dynamic one, but may add versions to the names. */
    const struct dynamic *dynamic = &file->dynamic;
    if (dynamic->symbols &&
        (full_bytes <= dynamic->symbols->d_size || dynamic_value(file, DT_VERDEF)))
        read_table(file, file->sources[ELF_MAIN], dynamic->symbols, dynamic->strings);
    aliases_read_dropped(file);
    symbols_choose(file, &file->resolvers);
}

/* Where a symbol without a size ends at the latest. Outside any span, the next symbol is a bound
 * only if no function between the two can have been left out of the list. */
static uint64_t sizeless_end(const struct elf_file *file, const struct range *symbol) {
    const range_list *spans = &file->spans;
    size_t after = ranges_after(spans->items, spans->len, symbol->address);
    if (after && range_end(&spans->items[after - 1]) > symbol->address)
        return range_end(&spans->items[after - 1]);
    if (symbol->tag & SYMBOL_SPARSE)
        return symbol->address + 1;
    return after < spans->len ? spans->items[after].address : UINT64_MAX;
}

void symbols_finish(struct elf_file *file) {
    range_list *functions = &file->functions;
    size_t kept = 0;
    uint64_t sized_end = 0;
    for (size_t i = 0; i < functions->len; i++) {
        struct range symbol = functions->items[i];
        if (!(symbol.tag & SYMBOL_SIZELESS)) {
            sized_end = MAX(sized_end, range_end(&symbol));
        } else if (symbol.address < sized_end) {
            continue; /* a label within a function */
        } else {
            uint64_t end = sizeless_end(file, &symbol);
            if (i + 1 < functions->len)
                end = MIN(end, functions->items[i + 1].address);
            symbol.size_bytes = (uint32_t)MIN(symbol.size_bytes, end - symbol.address);
        }
        functions->items[kept++] = symbol;
    }
    functions->len = kept;
    ranges_flatten(functions);

    ranges_underlay(functions, &file->spans);
}
