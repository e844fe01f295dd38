/* Names for the stubs of the procedure linkage table, such as "memcpy@plt".
 *
 * Linkers order the stubs as they like, so each is decoded to find the slot that it jumps through,
 * and the relocation of that slot gives the name. */
#include "image/elf_file.h"

#define STUB_BYTES 16

struct slot {
    uint64_t key; /* its address */
    const char *name;
};

struct linkage {
    struct elf_file *file;
    const struct stub_kind *kind;
    TABLE(struct slot) slots;
    uint64_t got; /* what position-independent i386 code keeps in %ebx */
};

struct stub_kind {
    GElf_Half machine;
    GElf_Word jump_slot, global_data, indirect;
    /* Steps over one stub, or else one unit of padding, and returns the stub's slot or 0. */
    uint64_t (*decode)(const struct linkage *linkage, struct cursor *code, uint64_t address);
};

static bool skip_bytes(struct cursor *code, const char *bytes) {
    size_t length = strlen(bytes);
    return code->left >= length && memcmp(code->at, bytes, length) == 0 &&
           cursor_take(code, length);
}

static uint64_t decode_x86(const struct linkage *linkage, struct cursor *code, uint64_t address) {
    struct cursor stub = *code;
    const uint8_t *start = stub.at;
    bool has_endbr = skip_bytes(&stub, "\xf3\x0f\x1e\xfa") || skip_bytes(&stub, "\xf3\x0f\x1e\xfb");
    skip_bytes(&stub, "\xf2"); /* bnd */
    uint16_t opcode = cursor_u16(&stub);
    int32_t displacement = (int32_t)cursor_u32(&stub);
    uint64_t next = address + (uint64_t)(stub.at - start);
    bool is_jump = !stub.failed && (opcode == 0x25ff || opcode == 0xa3ff);
    bool is_short = is_jump && !has_endbr && !skip_bytes(&stub, "\x68"); /* no push follows */
    cursor_take(code, is_short ? STUB_BYTES / 2 : STUB_BYTES);
    if (!is_jump)
        return 0;
    if (linkage->kind->machine == EM_X86_64)
        return next + (uint64_t)(int64_t)displacement;
    return (uint32_t)((opcode == 0xa3ff ? linkage->got : 0) + (uint32_t)displacement);
}

/* Perhaps bti; then adrp x16, PAGE; ldr x17, [x16, #OFFSET]; and so on up to br x17. */
static uint64_t decode_aarch64(const struct linkage *linkage, struct cursor *code,
                               uint64_t address) {
    uint32_t adrp = cursor_u32(code);
    struct cursor stub = *code;
    if (adrp == 0xd503245f) {
        adrp = cursor_u32(&stub);
        address += 4;
    }
    uint32_t load = cursor_u32(&stub);
    if ((adrp & 0x9f00001f) != 0x90000010 || (load & 0xffc003ff) != 0xf9400211)
        return 0;
    while (stub.left && cursor_u32(&stub) != 0xd61f0220)
        continue;
    *code = stub;
    uint32_t pages = (adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3);
    int64_t distance = (int64_t)((int32_t)(pages << 11) >> 11) * 4096;
    return (address & ~UINT64_C(0xfff)) + (uint64_t)distance + (uint64_t)(load >> 10 & 0xfff) * 8;
}

static const struct stub_kind stub_kinds[] = {
    {EM_X86_64, R_X86_64_JUMP_SLOT, R_X86_64_GLOB_DAT, R_X86_64_IRELATIVE, decode_x86},
    {EM_386, R_386_JMP_SLOT, R_386_GLOB_DAT, R_386_IRELATIVE, decode_x86},
    {EM_AARCH64, R_AARCH64_JUMP_SLOT, R_AARCH64_GLOB_DAT, R_AARCH64_IRELATIVE, decode_aarch64},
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

static const char *resolver_name(const struct elf_file *file, uint64_t address) {
    const struct range *found = ranges_find(file->resolvers.items, file->resolvers.len, address);
    return found && found->address == address ? file->names.items[found->name] : NULL;
}

static void read_slots(struct linkage *linkage, const char *section_name) {
    Elf *elf = linkage->file->sources[ELF_MAIN];
    GElf_Shdr header, symbols_header = {};
    Elf_Data *relocations = section_data(section_find(elf, section_name, &header));
    if (!relocations)
        return;
    Elf_Scn *symbols_section = elf_getscn(elf, header.sh_link);
    gelf_getshdr(symbols_section, &symbols_header);
    Elf_Data *symbols = section_data(symbols_section);

    GElf_Rela relocation;
    for (int i = 0; get_relocation(relocations, i, &relocation); i++) {
        GElf_Word type = GELF_R_TYPE(relocation.r_info);
        GElf_Sym symbol;
        const char *name = NULL;
        if (type == linkage->kind->indirect)
            name = resolver_name(linkage->file, (uint64_t)relocation.r_addend);
        else if (type != linkage->kind->jump_slot && type != linkage->kind->global_data)
            continue;
        else if (gelf_getsym(symbols, (int)GELF_R_SYM(relocation.r_info), &symbol))
            name = elf_strptr(elf, symbols_header.sh_link, symbol.st_name);
        table_put(&linkage->slots, &relocation.r_offset, NULL)->name = name;
    }
}

static const char *stub_name(struct elf_file *file, const char *target) {
    if (!target || !*target)
        return NULL;
    size_t length = strcspn(target, "@");
    char *name = arena_alloc(&file->made_names, length + sizeof("@plt"));
    memcpy(mempcpy(name, target, length), "@plt", sizeof("@plt"));
    return name;
}

static void read_stubs(struct linkage *linkage, const char *section_name, range_list *spans) {
    struct elf_file *file = linkage->file;
    GElf_Shdr header;
    struct cursor code =
        section_cursor(section_find(file->sources[ELF_MAIN], section_name, &header));
    if (!code.left || !elf_file_holds_code(file, header.sh_addr, code.left))
        return;

    /* A table that binds lazily begins by pushing a word: a frame that a plain stub lacks. */
    struct cursor first = code;
    bool is_lazy = file->header.e_machine == EM_X86_64 && skip_bytes(&first, "\xff\x35");
    vec_push(spans, (struct range){.address = header.sh_addr,
                                   .size_bytes = (uint32_t)code.left,
                                   .tag = is_lazy ? SPAN_LAZY_PLT : SPAN_STUB});

    for (uint64_t end = header.sh_addr + code.left; code.left;) {
        uint64_t address = end - code.left;
        uint64_t target = linkage->kind->decode(linkage, &code, address);
        const struct slot *slot = table_find(&linkage->slots, &target);
        if (slot)
            symbols_add(file, stub_name(file, slot->name), address, end - code.left - address, 0);
    }
}

void plt_read(struct elf_file *file, range_list *spans) {
    static const char *const relocations[] = {".rela.plt", ".rela.iplt", ".rela.dyn", ".rel.plt",
                                              ".rel.dyn"};
    static const char *const stubs[] = {".plt", ".plt.sec", ".plt.got", ".iplt"};
    struct linkage linkage = {.file = file};
    for (size_t i = 0; i < ARRAY_LEN(stub_kinds); i++)
        if (stub_kinds[i].machine == file->header.e_machine)
            linkage.kind = &stub_kinds[i];
    if (!linkage.kind)
        return;

    GElf_Shdr got;
    if (section_find(file->sources[ELF_MAIN], ".got.plt", &got) ||
        section_find(file->sources[ELF_MAIN], ".got", &got))
        linkage.got = got.sh_addr;
    symbols_choose(file, &file->resolvers);
    for (size_t i = 0; i < ARRAY_LEN(relocations); i++)
        read_slots(&linkage, relocations[i]);
    for (size_t i = 0; i < ARRAY_LEN(stubs); i++)
        read_stubs(&linkage, stubs[i], spans);
    table_free(&linkage.slots);
}
