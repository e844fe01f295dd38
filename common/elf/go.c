/* Go's own function table (pclntab), in the layout of Go 1.18 and later. Stripping leaves it, since
 * the runtime needs it. Besides names it holds the stack depth at every instruction, which makes
 * exact CFI rules, and says which functions begin a stack or switch to another. */
#include "elf/elf_file.h"

#define GO_1_18_MAGIC 0xfffffff0
#define GO_1_20_MAGIC 0xfffffff1

/* Positions in a function's record. */
enum {
    RECORD_NAME = 4,
    RECORD_DEPTH_PROGRAM = 16,
    RECORD_FLAG_1_18 = 37,
    RECORD_FLAG_1_20 = 41
};
enum {
    FLAG_TOP_FRAME = 1,
    FLAG_WRITES_SP = 2
};

/* On x86-64: the most that a prologue runs on after the depth has changed and before %rbp is set,
 * and an epilogue after %rbp is restored. */
#define PROLOGUE_BYTES 16
#define EPILOGUE_BYTES 7

/* Positions, in words, in the runtime's moduledata, which begins with the table's address. */
enum {
    MODULE_NAMES = 1,
    MODULE_TEXT = 22
};

static struct cursor cursor_from(struct cursor whole, uint64_t position) {
    cursor_take(&whole, position);
    return whole;
}

static uint32_t u32_at(struct cursor whole, uint64_t position) {
    cursor_take(&whole, position);
    return cursor_u32(&whole);
}

static const char *record_name(const struct go_table *go, uint64_t record) {
    struct cursor name = cursor_from(go->names, u32_at(go->functions, record + RECORD_NAME));
    return cursor_string(&name);
}

static bool is_table(struct cursor in) {
    uint32_t magic = cursor_u32(&in);
    uint16_t padding = cursor_u16(&in);
    uint8_t instruction_bytes = cursor_u8(&in), word_bytes = cursor_u8(&in);
    return (magic == GO_1_18_MAGIC || magic == GO_1_20_MAGIC) && padding == 0 &&
           instruction_bytes >= 1 && instruction_bytes <= 4 && (word_bytes == 4 || word_bytes == 8);
}

/* Some of the file, and the address where it is loaded. */
struct loaded {
    struct cursor bytes;
    uint64_t address;
};

/* The header's positions come after its fixed part, and the names right after the header. */
static bool is_whole_header(struct cursor in) {
    if (!is_table(in))
        return false;
    size_t word_bytes = in.at[7];
    uint32_t names = u32_at(in, 8 + 3 * word_bytes);
    return names >= 8 + 8 * word_bytes && names <= 128 && u32_at(in, 8 + 4 * word_bytes) > names;
}

static struct loaded search_table(struct loaded data) {
    for (; data.bytes.left && !is_whole_header(data.bytes); data.address += 4)
        cursor_take(&data.bytes, 4);
    return data;
}

static struct loaded loaded_section(const struct elf_file *file, const char *name) {
    GElf_Shdr header = {};
    struct cursor bytes = section_cursor(section_find(file->sources[ELF_MAIN], name, &header));
    return (struct loaded){bytes, header.sh_addr};
}

static struct loaded loaded_segment(const struct elf_file *file, uint32_t index) {
    const struct load_segment *segment = &file->layout->segments[index];
    return (struct loaded){elf_file_bytes_at(file, segment->address, segment->size_bytes),
                           segment->address};
}

static struct loaded find_table(const struct elf_file *file) {
    struct loaded table = loaded_section(file, ".gopclntab");
    if (!table.bytes.left)
        table = loaded_section(file, ".data.rel.ro.gopclntab");
    /* An external linker merges it into the other relocated data. */
    if (!table.bytes.left && loaded_section(file, ".go.buildinfo").bytes.left)
        table = search_table(loaded_section(file, ".data.rel.ro"));
    if (elf_nextscn(file->sources[ELF_MAIN], NULL))
        return table;
    for (uint32_t i = file->layout->segment_count; i-- > 0 && !table.bytes.left;)
        table = search_table(loaded_segment(file, i));
    return table;
}

static uint64_t word_at(struct cursor whole, uint64_t position, size_t word_bytes) {
    uint64_t word = 0;
    cursor_take(&whole, position);
    cursor_read(&whole, &word, word_bytes);
    return word;
}

/* lld and mold leave a relocated word zero in the file, and its value in the relocation. */
static uint64_t find_text_in_relocations(const struct elf_file *file, uint64_t table,
                                         uint64_t names, size_t word_bytes) {
    Elf_Data *relocations =
        dynamic_table(file, DT_RELA, dynamic_value(file, DT_RELASZ), ELF_T_RELA);
    GElf_Rela one, next;
    uint64_t module = 0;
    for (int i = 0; !module && gelf_getrela(relocations, i, &one); i++)
        if ((uint64_t)one.r_addend == table && gelf_getrela(relocations, i + 1, &next) &&
            (uint64_t)next.r_addend == names)
            module = one.r_offset;
    for (int i = 0; module && gelf_getrela(relocations, i, &one); i++)
        if (one.r_offset == module + MODULE_TEXT * word_bytes)
            return (uint64_t)one.r_addend;
    return 0;
}

static uint64_t find_text_in_data(struct cursor data, uint64_t table, uint64_t names,
                                  size_t word_bytes) {
    for (; data.left; cursor_take(&data, word_bytes))
        if (word_at(data, 0, word_bytes) == table &&
            word_at(data, MODULE_NAMES * word_bytes, word_bytes) == names)
            return word_at(data, MODULE_TEXT * word_bytes, word_bytes);
    return 0;
}

/* The address that the functions' positions count from, or 0. The header had it until Go 1.25,
 * though perhaps only after relocation; the runtime's moduledata has it in every version. */
static uint64_t find_text(const struct elf_file *file, uint64_t table, uint64_t names,
                          size_t word_bytes) {
    uint64_t text =
        find_text_in_data(loaded_section(file, ".go.module").bytes, table, names, word_bytes)
            ?: find_text_in_relocations(file, table, names, word_bytes);
    for (uint32_t i = file->layout->segment_count; !text && i-- > file->code_segment_count;)
        text = find_text_in_data(loaded_segment(file, i).bytes, table, names, word_bytes);
    return text;
}

static bool returns_from_signal(const char *name) {
    return after_prefix(name, "runtime.sigreturn");
}

/* A return address is looked up by the byte before it, which for this trampoline is padding. */
static void start_a_byte_early(range_list *spans) {
    struct range *span = &spans->items[spans->len - 1];
    if (spans->len > 1 && range_end(span - 1) == span->address && span[-1].size_bytes > 1) {
        span[-1].size_bytes--;
        span->address--;
        span->size_bytes++;
    }
}

void go_read(struct elf_file *file, range_list *spans) {
    struct loaded found = find_table(file);
    struct cursor table = found.bytes, in = table;
    if (!is_table(table))
        return;
    struct go_table *go = &file->go;
    go->flag_position = cursor_u32(&in) == GO_1_18_MAGIC ? RECORD_FLAG_1_18 : RECORD_FLAG_1_20;
    cursor_u16(&in);
    go->instruction_bytes = cursor_u8(&in);
    uint8_t word_bytes = cursor_u8(&in);
    enum {
        COUNT,
        FILE_COUNT,
        TEXT,
        NAMES,
        UNITS,
        FILES,
        PROGRAMS,
        FUNCTIONS,
        WORDS
    };
    uint64_t words[WORDS] = {};
    for (size_t i = 0; i < WORDS; i++)
        cursor_read(&in, &words[i], word_bytes);
    go->names = cursor_from(table, words[NAMES]);
    go->programs = cursor_from(table, words[PROGRAMS]);
    go->functions = cursor_from(table, words[FUNCTIONS]);
    if (words[COUNT] >= go->functions.left / 8)
        return;
    uint64_t text =
        words[TEXT] ?: find_text(file, found.address, found.address + words[NAMES], word_bytes);
    if (!text)
        return;

    struct cursor index = go->functions;
    uint32_t start = cursor_u32(&index);
    for (uint64_t i = 0; i < words[COUNT]; i++) {
        uint32_t record = cursor_u32(&index), end = cursor_u32(&index);
        if (end < start)
            break;
        const char *name = record_name(go, record);
        /* With an external linker, C functions are listed too, but have no depths. */
        if (*name && u32_at(go->functions, (uint64_t)record + RECORD_DEPTH_PROGRAM) &&
            elf_file_holds_code(file, text + start, end - start)) {
            symbols_add(file, name, text + start, end - start, SYMBOL_LOCAL | SYMBOL_WEAK);
            vec_push(spans, (struct range){text + start, end - start, .tag = SPAN_GO + record});
            if (returns_from_signal(name))
                start_a_byte_early(spans);
        }
        start = end;
    }
}

/* The code, from `start` to `end`, at one depth of stack. */
struct stretch {
    uint64_t start, end;
    uint32_t depth_bytes;
};

/* The program is pairs of a change in depth and the number of instructions for which it holds. */
static bool find_stretch(const struct go_table *go, const struct range *span, uint64_t address,
                         struct stretch *ret) {
    struct cursor program = cursor_from(
        go->programs, u32_at(go->functions, span->tag - SPAN_GO + RECORD_DEPTH_PROGRAM));
    struct stretch stretch = {.end = span->address, .depth_bytes = UINT32_MAX};
    while (stretch.end <= address) {
        int64_t change = cursor_zigzag(&program);
        if (change == 0)
            return false;
        stretch.depth_bytes += (uint32_t)change;
        stretch.start = stretch.end;
        stretch.end += (uint64_t)(uint32_t)cursor_varint(&program) * go->instruction_bytes;
    }
    *ret = stretch;
    return true;
}

static void add_frame(struct cfi *cfi, const struct machine *machine, int64_t depth_bytes) {
    cfi_add(cfi, CFI_CFA, machine->sp, depth_bytes + machine_call_bytes(machine));
    if (!machine->has_link_register)
        cfi_add(cfi, CFI_SAVED, machine->return_address, -machine->word_bytes);
    else if (depth_bytes)
        cfi_add(cfi, CFI_SAVED, machine->return_address, -depth_bytes);
    if (machine != &machine_x86_64)
        return;
    if (depth_bytes)
        cfi_add(cfi, CFI_SAVED, X86_64_FP, -16);
    cfi_add(cfi, depth_bytes ? CFI_OWN_RECORD : CFI_CALLERS_RECORD, 0, 0);
}

/* For a function that moves to another stack, where only %rbp leads back. Returns the rule's end.
 */
static uint64_t add_switch(struct cfi *cfi, const struct stretch *stretch, uint64_t address) {
    if (stretch->depth_bytes == 0) {
        cfi_add(cfi, CFI_CALLERS_RECORD, 0, 0);
        return stretch->end;
    }
    uint64_t body = stretch->start + PROLOGUE_BYTES, body_end = stretch->end - EPILOGUE_BYTES;
    if (address < body || address >= body_end) {
        cfi_add(cfi, CFI_UNUSABLE, 0, 0);
        return address < body ? MIN(body, stretch->end) : stretch->end;
    }
    cfi_add(cfi, CFI_CFA, X86_64_FP, 16);
    cfi_add(cfi, CFI_SAVED, X86_64_FP, -16);
    cfi_add(cfi, CFI_SAVED, X86_64_RETURN, -8);
    return body_end;
}

/* mcall and morestack start afresh on the thread's own stack, and never return. sigtramp is marked
 * as a top frame, but the code that the signal interrupted lies beyond it. */
static bool is_root(const char *name, uint8_t flags) {
    return (flags & FLAG_TOP_FRAME && !streq(name, "runtime.sigtramp")) ||
           streq(name, "runtime.mcall") || streq(name, "runtime.morestack") ||
           streq(name, "runtime.clone");
}

uint64_t go_read_cfi(const struct elf_file *file, const struct range *span, uint64_t address,
                     struct cfi *cfi) {
    const struct go_table *go = &file->go;
    uint64_t record = span->tag - SPAN_GO;
    const char *name = record_name(go, record);
    struct cursor flag = cursor_from(go->functions, record + go->flag_position);
    uint8_t flags = cursor_u8(&flag);
    bool is_x86 = file->header.e_machine == EM_X86_64;
    struct stretch stretch;
    if (is_root(name, flags)) {
        cfi_add(cfi, CFI_ROOT, 0, 0);
    } else if (is_x86 && returns_from_signal(name)) {
        cfi_add_signal_frame(cfi);
    } else if (!is_x86 && flags & FLAG_WRITES_SP) {
        cfi_add(cfi, CFI_UNUSABLE, 0, 0);
    } else if (find_stretch(go, span, address, &stretch)) {
        if (flags & FLAG_WRITES_SP) {
            uint64_t end = add_switch(cfi, &stretch, address);
            /* cgocallback lays its frame over those that the goroutine had when it called C. */
            if (streq(name, "runtime.cgocallback"))
                cfi_add(cfi, CFI_SWITCH, 0, stretch.depth_bytes);
            else if (streq(name, "runtime.asmcgocall"))
                cfi_add(cfi, CFI_SWITCH, 0, 0);
            return end;
        }
        if (streq(name, "runtime.asyncPreempt"))
            cfi_add(cfi, CFI_SIGNAL, 0, 0);
        add_frame(cfi, cfi_machine(file), stretch.depth_bytes);
        return stretch.end;
    }
    return range_end(span);
}
