/* Each linker has stubs of its own for lazy binding, for -z now, for indirect branch tracking and
 * for retpolines, but all are made of the same few instructions. Following those gives both the
 * slot that a stub jumps through and how much it has pushed at each address. */
#include "elf/plt.h"

enum stub_effect {
    PUSHES = 1 << 0,
    POPS = 1 << 1,
    JUMPS = 1 << 2,
    READS_SLOT = 1 << 3, /* its last four bytes say which */
    FROM_GOT = 1 << 4,   /* they count from %ebx */
    CONTINUES = 1 << 5,  /* after a jump, it still belongs to the same stub */
};

struct stub_instruction {
    const char *opcode;
    uint8_t size_bytes, effects;
    uint8_t words_at_entry; /* already pushed, if a stub starts with it */
};

static const struct stub_instruction instructions[] = {
    {"\xff\x25", 6, JUMPS | READS_SLOT},                /* jmp *slot */
    {"\xf2\xff\x25", 7, JUMPS | READS_SLOT},            /* bnd jmp *slot */
    {"\xff\xa3", 6, JUMPS | READS_SLOT | FROM_GOT},     /* jmp *slot(%ebx) */
    {"\x68", 5, PUSHES | CONTINUES},                    /* push $index */
    {"\xe9", 5, JUMPS | CONTINUES},                     /* jmp */
    {"\xf2\xe9", 6, JUMPS | CONTINUES},                 /* bnd jmp */
    {"\xf3\x0f\x1e", 4},                                /* endbr64, endbr32 */
    {"\xff\x35", 6, PUSHES | READS_SLOT, 1},            /* push slot */
    {"\xff\xb3", 6, PUSHES | READS_SLOT | FROM_GOT, 1}, /* push slot(%ebx) */
    /* mold keeps the index in a register. */
    {"\x41\xbb", 6},         /* mov $index, %r11d */
    {"\x41\x53", 2, PUSHES}, /* push %r11 */
    {"\xb9", 5},             /* mov $index, %ecx */
    {"\x51", 1, PUSHES},     /* push %ecx */
    {"\x8d\x8b", 6},         /* lea table(%ebx), %ecx */
    {"\xff\x31", 2, PUSHES}, /* push (%ecx) */
    {"\xff\x61", 3, JUMPS},  /* jmp *4(%ecx) */
    /* lld's retpolines call code that overwrites its return address with the target. */
    {"\x4c\x8b\x1d", 7, READS_SLOT},        /* mov slot, %r11 */
    {"\xe8", 5},                            /* call */
    {"\xf3\x90", 2},                        /* pause */
    {"\x0f\xae\xe8", 3},                    /* lfence */
    {"\xeb", 2, JUMPS},                     /* jmp */
    {"\x4c\x89\x1c\x24", 4, 0, 1},          /* mov %r11, (%rsp) */
    {"\xc3", 1, JUMPS},                     /* ret */
    {"\x50", 1, PUSHES},                    /* push %eax */
    {"\xa1", 5, READS_SLOT},                /* mov slot, %eax */
    {"\x8b\x83", 6, READS_SLOT | FROM_GOT}, /* mov slot(%ebx), %eax */
    {"\x89\x0c\x24", 3, 0, 2},              /* mov %ecx, (%esp) */
    {"\x8b\x4c\x24", 4},                    /* mov 4(%esp), %ecx */
    {"\x89\x44\x24", 4},                    /* mov %eax, 4(%esp) */
    {"\x89\xc8", 2},                        /* mov %ecx, %eax */
    {"\x59", 1, POPS},                      /* pop %ecx */
    /* int3, and the forms of nop. */
    {"\xcc", 1, CONTINUES},
    {"\x90", 1, CONTINUES},
    {"\x66\x90", 2, CONTINUES},
    {"\x0f\x1f\x40", 4, CONTINUES},
    {"\x0f\x1f\x44", 5, CONTINUES},
    {"\x66\x0f\x1f\x44", 6, CONTINUES},
    {"\x0f\x1f", 3, CONTINUES},
};

static const struct stub_instruction *match(struct cursor bytes) {
    for (size_t i = 0; bytes.left && i < ARRAY_LEN(instructions); i++) {
        const struct stub_instruction *known = &instructions[i];
        if ((uint8_t)known->opcode[0] == bytes.at[0] && known->size_bytes <= bytes.left &&
            memcmp(bytes.at, known->opcode, strlen(known->opcode)) == 0)
            return known;
    }
    return NULL;
}

static uint64_t slot_of(const struct plt_code *code, const struct stub_instruction *instruction) {
    int32_t operand;
    memcpy(&operand, code->bytes.at + instruction->size_bytes - sizeof(operand), sizeof(operand));
    if (code->file->header.e_machine == EM_X86_64)
        return code->address + instruction->size_bytes + (uint64_t)(int64_t)operand;
    return (uint32_t)((instruction->effects & FROM_GOT ? code->got : 0) + (uint32_t)operand);
}

static void step(struct plt_code *code, uint32_t size_bytes, uint32_t words) {
    range_list *spans = &code->spans;
    if (spans->len && range_end(vec_last(spans)) == code->address &&
        vec_last(spans)->tag == SPAN_STUB + words)
        vec_last(spans)->size_bytes += size_bytes;
    else if (words <= STUB_MAX_WORDS)
        vec_push(spans, {code->address, size_bytes, .tag = SPAN_STUB + words});
    plt_advance(code, size_bytes);
}

/* Whether all is known up to a jump. */
static bool reaches_jump(struct cursor bytes) {
    const struct stub_instruction *next;
    for (int i = 0; i < 8 && (next = match(bytes)); i++) {
        if (next->effects & JUMPS)
            return true;
        cursor_take(&bytes, next->size_bytes);
    }
    return false;
}

bool plt_decode_x86(struct plt_code *code, uint64_t *ret_slot) {
    if (!reaches_jump(code->bytes))
        return false;
    const struct stub_instruction *next = match(code->bytes);
    uint64_t slot = 0;
    uint32_t words = next->words_at_entry;
    for (bool has_jumped = false; next && (!has_jumped || next->effects & CONTINUES);
         next = match(code->bytes)) {
        if (next->effects & READS_SLOT && !slot)
            slot = slot_of(code, next);
        step(code, next->size_bytes, words);
        words = next->effects & JUMPS
                    ? 0
                    : words + !!(next->effects & PUSHES) - !!(next->effects & POPS);
        has_jumped |= next->effects & JUMPS;
    }
    *ret_slot = slot;
    return true;
}

/* Perhaps bti; then adrp x16, PAGE; ldr x17, [x16, #OFFSET]; and so on up to br x17. */
bool plt_decode_aarch64(struct plt_code *code, uint64_t *ret_slot) {
    struct cursor stub = code->bytes;
    uint64_t address = code->address;
    uint32_t adrp = cursor_u32(&stub);
    if (adrp == 0xd503245f) {
        adrp = cursor_u32(&stub);
        address += 4;
    }
    uint32_t load = cursor_u32(&stub);
    if ((adrp & 0x9f00001f) != 0x90000010 || (load & 0xffc003ff) != 0xf9400211)
        return false;
    for (int i = 0; cursor_u32(&stub) != 0xd61f0220; i++)
        if (i == 2)
            return false;
    for (struct cursor rest = stub; cursor_u32(&rest) == 0xd503201f;) /* nop */
        stub = rest;
    uint32_t pages = (adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3);
    int64_t distance = (int64_t)((int32_t)(pages << 11) >> 11) * 4096;
    *ret_slot =
        (address & ~UINT64_C(0xfff)) + (uint64_t)distance + (uint64_t)(load >> 10 & 0xfff) * 8;
    /* The table's head ends like a stub that reads the third slot, but has pushed two words. */
    uint32_t size_bytes = (uint32_t)(code->bytes.left - stub.left);
    if (*ret_slot == code->got + 16)
        plt_advance(code, size_bytes);
    else
        step(code, size_bytes, 0);
    return true;
}
