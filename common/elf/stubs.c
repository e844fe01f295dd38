/* Code that comes without call-frame information: an entry point, which is a root, and the gaps
 * that all other sources of CFI leave, whose rules are derived from their instructions. */
#include "elf/elf_file.h"
#include "machine/frames.h"

#define ENTRY_MAX_BYTES 128

/* How much of one file's code is derived. */
#define GAPS_MAX_BYTES (16 * MIB)

/* A gap without a symbol is taken for padding if it is smaller than this; in a section so large
 * that reading all its padding would be slow, than the second. */
#define GAP_MIN_BYTES 16
#define LARGE_SECTION_GAP_MIN_BYTES 64
#define LARGE_SECTION_BYTES (4 * MIB)

/* The bytes are read on loading, and looked at when a rule is first asked for. */
struct gap {
    uint64_t address;
    const struct machine *machine;
    uint8_t *bytes;
    struct strings *cfi_rows;
    known_rows rows;
};

struct code_gaps {
    VEC(struct gap) all;
    size_t total_bytes;
};

static bool entry_is_named(const struct elf_file *file, const char *name) {
    const struct range *own =
        ranges_find(file->functions.items, file->functions.len, file->header.e_entry);
    return own && own->name && streq(file->names.items[own->name], name);
}

/* A library's entry point is often just the start of its text, and is no root. */
static bool can_be_started(const struct elf_file *file) {
    if (file->header.e_type == ET_EXEC || file->has_interpreter)
        return true;
    const char *name = dynamic_string(file, dynamic_value(file, DT_SONAME));
    /* musl is its own loader, and calls itself libc.so or nothing unless it is renamed. */
    return dynamic_value(file, DT_FLAGS_1) & DF_1_PIE || after_prefix(name, "ld-") ||
           after_prefix(name, "libc.musl") || entry_is_named(file, "_dlstart");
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

void stubs_read(const struct elf_file *file, range_list *spans) {
    uint64_t entry = file->header.e_entry;
    if (ranges_find(file->spans.items, file->spans.len, entry) || !can_be_started(file))
        return;
    uint64_t size_bytes = entry_end(file, entry) - entry;
    if (elf_file_holds_code(file, entry, size_bytes))
        vec_push(spans, (struct range){entry, (uint32_t)size_bytes, .tag = SPAN_ROOT});
}

static bool has_symbol(const struct elf_file *file, uint64_t address, uint64_t end) {
    const range_list *functions = &file->functions;
    size_t after = ranges_after(functions->items, functions->len, end - 1);
    return after && functions->items[after - 1].address >= address;
}

static void add_gap(struct elf_file *file, const struct load_segment *segment, uint64_t address,
                    uint64_t end, range_list *spans) {
    struct code_gaps *gaps = file->gaps;
    size_t size_bytes = MIN(end - address, GAPS_MAX_BYTES - gaps->total_bytes);
    if (size_bytes == 0)
        return;
    AUTO_FREE uint8_t *bytes = xmalloc(size_bytes);
    if (elf_file_read(file, bytes, size_bytes, segment->offset + (address - segment->address)) < 0)
        return;
    vec_push(spans, (struct range){address, (uint32_t)size_bytes, .name = (uint32_t)gaps->all.len,
                                   .tag = SPAN_GAP});
    vec_push(&gaps->all, (struct gap){address, cfi_machine(file), TAKE_PTR(bytes)});
    gaps->total_bytes += size_bytes;
}

static void add_gaps(struct elf_file *file, const struct range *code, range_list *spans) {
    const struct load_segment *segment = file->layout->segments;
    while (code->address - segment->address >= segment->size_bytes)
        segment++;
    uint64_t least_bytes =
        code->size_bytes > LARGE_SECTION_BYTES ? LARGE_SECTION_GAP_MIN_BYTES : GAP_MIN_BYTES;
    least_bytes = MIN(least_bytes, code->size_bytes);
    const range_list *known = &file->spans;
    size_t next = MAX(ranges_after(known->items, known->len, code->address), 1) - 1;
    for (uint64_t address = code->address; address < range_end(code); next++) {
        uint64_t end = range_end(code);
        if (next < known->len)
            end = MIN(end, known->items[next].address);
        if (end > address && (end - address >= least_bytes || has_symbol(file, address, end)))
            add_gap(file, segment, address, end, spans);
        if (next >= known->len)
            break;
        address = MAX(address, range_end(&known->items[next]));
    }
}

static void add_code(const struct elf_file *file, uint64_t address, uint64_t size_bytes,
                     range_list *code) {
    if (elf_file_holds_code(file, address, size_bytes))
        vec_push(code, (struct range){address, (uint32_t)size_bytes});
}

void gaps_read(struct elf_file *file) {
    if (!cfi_machine(file))
        return;
    /* An executable segment may hold constants too, which its sections would tell apart. */
    AUTO(vec_free) range_list code = {}, spans = {};
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->sources[ELF_MAIN], section));)
        if (gelf_getshdr(section, &header) && header.sh_flags & SHF_EXECINSTR)
            add_code(file, header.sh_addr, header.sh_size, &code);
    for (uint32_t i = 0, count = code.len ? 0 : file->code_segment_count; i < count; i++)
        add_code(file, file->layout->segments[i].address, file->layout->segments[i].size_bytes,
                 &code);
    ranges_sort(&code);
    ranges_flatten(&code);
    file->gaps = xnew(struct code_gaps, 1);
    vec_foreach(range, &code)
        add_gaps(file, range, &spans);
    ranges_underlay(&file->spans, &spans);
}

void gaps_free(struct code_gaps *gaps) {
    if (!gaps)
        return;
    vec_foreach(gap, &gaps->all) {
        free(gap->bytes);
        vec_free(&gap->rows);
    }
    vec_free(&gaps->all);
    free(gaps);
}

static void add_called_frame(const struct machine *machine, const struct frame_shape *shape,
                             struct cfi *cfi) {
    if (shape->sp_depth != DEPTH_UNKNOWN && !shape_has_record(machine, shape))
        cfi_add(cfi, CFI_CFA, machine->sp, shape->sp_depth);
    else
        cfi_add(cfi, CFI_CFA, shape->anchor, shape->anchor_depth); /* unusable if there is none */
    if (!machine->has_link_register)
        cfi_add(cfi, CFI_SAVED, machine->return_address, -machine->word_bytes);
    for (unsigned reg = 0; reg < MACHINE_REGISTERS; reg++) {
        if (shape->saved_depths[reg])
            cfi_add(cfi, CFI_SAVED, reg, -shape->saved_depths[reg]);
        else if (shape->changed >> reg & 1)
            cfi_add(cfi, CFI_POP_REGISTER, reg, 0); /* of nothing, which makes it unknown */
    }
}

static void add_row(void *context, uint32_t end, const struct frame_shape *shape) {
    struct gap *gap = context;
    struct cfi cfi;
    cfi.count = 0;
    if (shape && shape->kind == FRAME_CALLED)
        add_called_frame(gap->machine, shape, &cfi);
    else if (shape && shape->kind == FRAME_THREAD_START)
        cfi_add(&cfi, CFI_ROOT, 0, 0);
    else if (shape && gap->machine == &machine_x86_64)
        cfi_add_signal_frame(&cfi); /* on aarch64 the unwinder knows the frame by its contents */
    cfi.ops[cfi.count++] = (struct cfi_op){CFI_END};
    const void *kept =
        strings_text(gap->cfi_rows, strings_intern_bytes(gap->cfi_rows, cfi.ops, cfi_bytes(&cfi)));
    if (gap->rows.len == 0 || vec_last(&gap->rows)->cfi != kept)
        vec_push(&gap->rows, (struct known_row){.cfi = kept});
    vec_last(&gap->rows)->end = gap->address + end;
}

/* The cold part of a function has a symbol, but is jumped to with the function's frame. */
static bool is_entry(const struct elf_file *file, const struct range *symbol) {
    return symbol->name && !symbol->lead_bytes && !(symbol->tag & SYMBOL_SIZELESS) &&
           !strstr(file->names.items[symbol->name], ".cold");
}

static void derive(struct elf_file *file, const struct range *span, struct gap *gap) {
    AUTO(vec_free) VEC(struct code_function) functions = {};
    const range_list *symbols = &file->functions;
    for (size_t i = MAX(ranges_after(symbols->items, symbols->len, span->address), 1) - 1;
         i < symbols->len && symbols->items[i].address < range_end(span); i++) {
        const struct range *symbol = &symbols->items[i];
        if (symbol->address >= span->address && is_entry(file, symbol))
            vec_push(&functions,
                     (struct code_function){
                         (uint32_t)(symbol->address - span->address),
                         (uint32_t)(MIN(range_end(symbol), range_end(span)) - span->address)});
    }
    gap->cfi_rows = &shard_of(file, span)->cfi_rows;
    frames_derive(&(struct code){gap->machine, gap->address, gap->bytes, span->size_bytes,
                                 functions.items, functions.len},
                  add_row, gap);
    free(TAKE_PTR(gap->bytes));
}

uint64_t gaps_read_cfi(struct elf_file *file, const struct range *span, uint64_t address,
                       struct cfi *cfi) {
    struct gap *gap = &file->gaps->all.items[span->name];
    if (gap->bytes)
        derive(file, span, gap);
    size_t low = 0;
    for (size_t high = gap->rows.len - 1; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (gap->rows.items[middle].end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    for (const struct cfi_op *op = gap->rows.items[low].cfi; op->code != CFI_END; op++)
        cfi->ops[cfi->count++] = *op;
    return gap->rows.items[low].end;
}
