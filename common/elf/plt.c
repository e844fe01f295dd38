/* Names and CFI rules for the procedure linkage table (PLT), whose stubs are called such as
 * "memcpy@plt".
 *
 * Linkers order the stubs as they like, so each is decoded to find the slot that it jumps through,
 * and the relocation of that slot gives the name. */
#include "elf/plt.h"

/* Code that all stubs share, or a stub whose target has no name. */
#define SHARED_NAME "[plt]"
#define RETPOLINE_HEAD "\xe8\x0b\0\0\0\xf3\x90"
#define RETPOLINE_HEAD_BYTES 32

struct slot {
    uint64_t key; /* its address */
    const char *name;
    bool is_for_stubs; /* no other code reads it */
};

struct stub_kind {
    GElf_Half machine;
    GElf_Word jump_slot, global_data, indirect;
    uint32_t alignment_bytes;
    bool (*decode)(struct plt_code *code, uint64_t *ret_slot);
};

static const struct stub_kind stub_kinds[] = {
    {EM_X86_64, R_X86_64_JUMP_SLOT, R_X86_64_GLOB_DAT, R_X86_64_IRELATIVE, 8, plt_decode_x86},
    {EM_386, R_386_JMP_SLOT, R_386_GLOB_DAT, R_386_IRELATIVE, 8, plt_decode_x86},
    {EM_AARCH64, R_AARCH64_JUMP_SLOT, R_AARCH64_GLOB_DAT, R_AARCH64_IRELATIVE, 4,
     plt_decode_aarch64},
};

struct linkage {
    struct elf_file *file;
    const struct stub_kind *kind;
    TABLE(struct slot) slots;
    struct plt_code code;
};

static bool get_relocation(Elf_Data *data, int index, GElf_Rela *ret) {
    if (data->d_type == ELF_T_RELA)
        return gelf_getrela(data, index, ret);
    GElf_Rel plain;
    if (!gelf_getrel(data, index, &plain))
        return false;
    *ret = (GElf_Rela){.r_offset = plain.r_offset, .r_info = plain.r_info};
    return true;
}

/* Without an addend, the resolver's address is in the slot. */
static const char *resolver_name(const struct elf_file *file, const GElf_Rela *relocation) {
    uint64_t address = (uint64_t)relocation->r_addend;
    if (file->header.e_machine == EM_386 && file->resolvers.len) {
        struct cursor slot = elf_file_bytes_at(file, relocation->r_offset, sizeof(uint32_t));
        address = cursor_u32(&slot);
    }
    const struct range *found = ranges_find(file->resolvers.items, file->resolvers.len, address);
    return found && found->address == address ? file->names.items[found->name] : NULL;
}

static void add_slots(struct linkage *linkage, Elf_Data *relocations) {
    const struct elf_file *file = linkage->file;
    GElf_Rela relocation;
    for (int i = 0; relocations && get_relocation(relocations, i, &relocation); i++) {
        GElf_Word type = GELF_R_TYPE(relocation.r_info);
        GElf_Sym symbol;
        const char *name = NULL;
        if (type == linkage->kind->indirect)
            name = resolver_name(file, &relocation);
        else if (type != linkage->kind->jump_slot && type != linkage->kind->global_data)
            continue;
        else if (gelf_getsym(file->dynamic.symbols, (int)GELF_R_SYM(relocation.r_info), &symbol))
            name = dynamic_string(file, symbol.st_name);
        *table_put(&linkage->slots, &relocation.r_offset, NULL) =
            (struct slot){relocation.r_offset, name, type == linkage->kind->jump_slot};
    }
}

static const char *stub_name(struct elf_file *file, const struct slot *slot) {
    if (!slot || !slot->name || !slot->name[0])
        return SHARED_NAME;
    size_t length = strcspn(slot->name, "@");
    char *name = arena_alloc(&file->made_names, length + sizeof("@plt"));
    memcpy(mempcpy(name, slot->name, length), "@plt", sizeof("@plt"));
    return name;
}

static void read_stubs(struct linkage *linkage, struct cursor bytes, uint64_t address) {
    struct plt_code *code = &linkage->code;
    if (!elf_file_holds_code(linkage->file, address, bytes.left))
        return;
    code->bytes = bytes;
    code->address = address;
    for (uint32_t unit = linkage->kind->alignment_bytes; code->bytes.left;) {
        uint64_t start = code->address, slot = 0;
        if (!linkage->kind->decode(code, &slot))
            plt_advance(code, unit - start % unit);
        symbols_add(linkage->file, stub_name(linkage->file, table_find(&linkage->slots, &slot)),
                    start, code->address - start, 0);
    }
}

static void read_by_sections(struct linkage *linkage) {
    static const char *const relocations[] = {".rela.plt", ".rela.iplt", ".rela.dyn",
                                              ".rel.plt",  ".rel.iplt",  ".rel.dyn"};
    static const char *const stubs[] = {".plt", ".plt.sec", ".plt.bnd", ".plt.got", ".iplt"};
    Elf *elf = linkage->file->sources[ELF_MAIN];
    GElf_Shdr header;
    if (!linkage->code.got &&
        (section_find(elf, ".got.plt", &header) || section_find(elf, ".got", &header)))
        linkage->code.got = header.sh_addr;
    for (size_t i = 0; i < ARRAY_LEN(relocations); i++)
        add_slots(linkage, section_data(section_find(elf, relocations[i], &header)));
    for (size_t i = 0; i < ARRAY_LEN(stubs); i++) {
        struct cursor bytes = section_cursor(section_find(elf, stubs[i], &header));
        if (bytes.left)
            read_stubs(linkage, bytes, header.sh_addr);
    }
}

/* The table starts with the first code that reads a slot which only stubs read. It ends with the
 * last stub that reads any known slot, before code of another kind. */
static void search_segment(struct linkage *linkage, const struct load_segment *segment) {
    struct cursor all = elf_file_bytes_at(linkage->file, segment->address, segment->size_bytes);
    struct plt_code code = {linkage->file, linkage->code.got, all, segment->address};
    uint64_t start = 0, end = 0;
    for (uint32_t unit = linkage->kind->alignment_bytes; code.bytes.left; code.spans.len = 0) {
        uint64_t address = code.address, slot_address;
        if (!linkage->kind->decode(&code, &slot_address)) {
            if (end && address % 16 == 0) /* before that, it is padding */
                break;
            plt_advance(&code, unit - address % unit);
            continue;
        }
        const struct slot *slot = table_find(&linkage->slots, &slot_address);
        if (slot && slot->is_for_stubs && !end)
            start = address;
        if (slot && (slot->is_for_stubs || end))
            end = code.address;
    }
    vec_free(&code.spans);
    if (!end)
        return;
    size_t skipped = start - segment->address;
    if (skipped >= RETPOLINE_HEAD_BYTES &&
        memcmp(all.at + skipped - RETPOLINE_HEAD_BYTES, RETPOLINE_HEAD,
               sizeof(RETPOLINE_HEAD) - 1) == 0) {
        skipped -= RETPOLINE_HEAD_BYTES;
        start -= RETPOLINE_HEAD_BYTES;
    }
    read_stubs(linkage, cursor_over(all.at + skipped, end - start), start);
}

static void read_by_segments(struct linkage *linkage) {
    const struct elf_file *file = linkage->file;
    Elf_Type type = dynamic_value(file, DT_PLTREL) == DT_REL ? ELF_T_REL : ELF_T_RELA;
    add_slots(linkage, dynamic_table(file, DT_RELA, dynamic_value(file, DT_RELASZ), ELF_T_RELA));
    add_slots(linkage, dynamic_table(file, DT_REL, dynamic_value(file, DT_RELSZ), ELF_T_REL));
    add_slots(linkage, dynamic_table(file, DT_JMPREL, dynamic_value(file, DT_PLTRELSZ), type));
    /* The table's head reads the second and third slots, which the loader fills in. */
    uint64_t word_bytes = file->header.e_ident[EI_CLASS] == ELFCLASS64 ? 8 : 4;
    for (uint64_t i = 1; linkage->code.got && i <= 2; i++)
        table_put(&linkage->slots, &(uint64_t){linkage->code.got + i * word_bytes}, NULL)
            ->is_for_stubs = true;
    for (uint32_t i = 0; linkage->slots.len && i < file->code_segment_count; i++)
        search_segment(linkage, &file->layout->segments[i]);
}

void plt_read(struct elf_file *file, range_list *spans) {
    struct linkage linkage = {.file = file, .code = {file, dynamic_value(file, DT_PLTGOT)}};
    for (size_t i = 0; i < ARRAY_LEN(stub_kinds); i++)
        if (stub_kinds[i].machine == file->header.e_machine)
            linkage.kind = &stub_kinds[i];
    if (!linkage.kind)
        return;
    if (elf_getscn(file->sources[ELF_MAIN], 1))
        read_by_sections(&linkage);
    else
        read_by_segments(&linkage);
    vec_foreach(span, &linkage.code.spans)
        vec_push(spans, *span);
    vec_free(&linkage.code.spans);
    table_free(&linkage.slots);
}
