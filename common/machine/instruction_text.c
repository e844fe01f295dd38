#include "machine/instruction_text.h"

#include <Zydis/Zydis.h>
#include <capstone/capstone.h>
#include <dlfcn.h>
#include <elf.h>

struct decoder {
    csh handle;
    cs_insn *instruction; /* NULL if it is not open */
};

struct disassembler {
    __typeof__(cs_open) *open;
    __typeof__(cs_close) *close;
    __typeof__(cs_malloc) *allocate;
    __typeof__(cs_free) *release;
    __typeof__(cs_disasm_iter) *decode;
    struct decoder x86_64, x86_32, aarch64;
    ZydisFormatter formatter;
};

static void open_decoder(const struct disassembler *disassembler, cs_arch arch, cs_mode mode,
                         struct decoder *decoder) {
    if (disassembler->open(arch, mode, &decoder->handle) == CS_ERR_OK)
        decoder->instruction = disassembler->allocate(decoder->handle);
}

static void load_capstone(struct disassembler *disassembler) {
    AUTO_FREE char *name = xasprintf("libcapstone.so.%d", CS_API_MAJOR);
    void *library = dlopen(name, RTLD_NOW | RTLD_NODELETE);
    if (!library)
        return;
    disassembler->open = dlsym(library, "cs_open");
    disassembler->close = dlsym(library, "cs_close");
    disassembler->allocate = dlsym(library, "cs_malloc");
    disassembler->release = dlsym(library, "cs_free");
    disassembler->decode = dlsym(library, "cs_disasm_iter");
    dlclose(library);
    if (!disassembler->open || !disassembler->close || !disassembler->allocate ||
        !disassembler->release || !disassembler->decode)
        return;
    open_decoder(disassembler, CS_ARCH_X86, CS_MODE_64, &disassembler->x86_64);
    open_decoder(disassembler, CS_ARCH_X86, CS_MODE_32, &disassembler->x86_32);
    open_decoder(disassembler, CS_ARCH_ARM64, CS_MODE_ARM, &disassembler->aarch64);
}

struct disassembler *disassembler_new(void) {
    static const struct {
        ZydisFormatterProperty property;
        ZyanUPointer value;
    } like_capstone[] = {
        {ZYDIS_FORMATTER_PROP_FORCE_SIZE, ZYAN_TRUE},
        {ZYDIS_FORMATTER_PROP_FORCE_RELATIVE_RIPREL, ZYAN_TRUE},
        {ZYDIS_FORMATTER_PROP_HEX_UPPERCASE, ZYAN_FALSE},
        {ZYDIS_FORMATTER_PROP_ADDR_PADDING_ABSOLUTE, ZYDIS_PADDING_DISABLED},
        {ZYDIS_FORMATTER_PROP_DISP_PADDING, ZYDIS_PADDING_DISABLED},
        {ZYDIS_FORMATTER_PROP_IMM_PADDING, ZYDIS_PADDING_DISABLED},
    };
    struct disassembler *disassembler = xnew(struct disassembler, 1);
    load_capstone(disassembler);
    ZydisFormatterInit(&disassembler->formatter, ZYDIS_FORMATTER_STYLE_INTEL);
    for (size_t i = 0; i < ARRAY_LEN(like_capstone); i++)
        ZydisFormatterSetProperty(&disassembler->formatter, like_capstone[i].property,
                                  like_capstone[i].value);
    return disassembler;
}

bool disassembler_has_capstone(const struct disassembler *disassembler) {
    return disassembler->aarch64.instruction;
}

void disassembler_free(struct disassembler *disassembler) {
    struct decoder *all[] = {&disassembler->x86_64, &disassembler->x86_32, &disassembler->aarch64};
    for (size_t i = 0; i < ARRAY_LEN(all); i++) {
        if (all[i]->instruction)
            disassembler->release(all[i]->instruction, 1);
        if (all[i]->handle)
            disassembler->close(&all[i]->handle);
    }
    free(disassembler);
}

/* NULL unless the bytes are exactly one instruction to Capstone. */
static const cs_insn *ask_capstone(const struct disassembler *disassembler,
                                   const struct decoder *decoder, const uint8_t *bytes,
                                   size_t size_bytes, uint64_t address) {
    return decoder->instruction &&
                   disassembler->decode(decoder->handle, &bytes, &size_bytes, &address,
                                        decoder->instruction) &&
                   size_bytes == 0
               ? decoder->instruction
               : NULL;
}

static void put_capstone_text(const cs_insn *instruction, struct buffer *out) {
    buffer_printf(out, "%s%s%s", instruction->mnemonic, instruction->op_str[0] ? " " : "",
                  instruction->op_str);
}

/* A condition has several names, such as "je" and "jz". */
static bool is_same_mnemonic(const cs_insn *theirs, const ZydisDecodedInstruction *own) {
    const char *space = strrchr(theirs->mnemonic, ' '),
               *name = space ? space + 1 : theirs->mnemonic;
    if (own->encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY &&
        (own->meta.category == ZYDIS_CATEGORY_COND_BR ||
         own->meta.category == ZYDIS_CATEGORY_CMOV || own->meta.category == ZYDIS_CATEGORY_SETCC))
        return true;
    return streq(streq(name, "movabs") ? "mov" : name, ZydisMnemonicGetString(own->mnemonic) ?: "");
}

/* Capstone has spaces around the signs between the parts of an address. */
static void put_zydis_text(const char *text, struct buffer *out) {
    for (bool in_address = false; *text; text++) {
        in_address = *text == '[' || (in_address && *text != ']');
        if (in_address && (*text == '+' || *text == '-'))
            buffer_printf(out, " %c ", *text);
        else
            buffer_put_u8(out, (uint8_t)*text);
    }
}

static void write_x86(struct disassembler *disassembler, bool is_64bit, const uint8_t *bytes,
                      size_t size_bytes, uint64_t address, struct buffer *out) {
    ZydisDecoder decoder;
    ZydisDecodedInstruction own;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    ZydisDecoderInit(&decoder, is_64bit ? ZYDIS_MACHINE_MODE_LONG_64 : ZYDIS_MACHINE_MODE_LEGACY_32,
                     is_64bit ? ZYDIS_STACK_WIDTH_64 : ZYDIS_STACK_WIDTH_32);
    if (ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder, bytes, size_bytes, &own, operands)))
        return buffer_put_text(out, "(unknown)");
    bool is_old = own.encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY ||
                  own.encoding == ZYDIS_INSTRUCTION_ENCODING_VEX;
    const struct decoder *capstone = is_64bit ? &disassembler->x86_64 : &disassembler->x86_32;
    const cs_insn *theirs =
        is_old ? ask_capstone(disassembler, capstone, bytes, size_bytes, address) : NULL;
    char text[256];
    if (theirs && is_same_mnemonic(theirs, &own))
        put_capstone_text(theirs, out);
    else if (ZYAN_SUCCESS(ZydisFormatterFormatInstruction(&disassembler->formatter, &own, operands,
                                                          own.operand_count_visible, text,
                                                          sizeof(text), address, NULL)))
        put_zydis_text(text, out);
    else
        buffer_put_text(out, "(unknown)");
}

/* Those that compilers put into every function, and that Capstone 4 shows as numbered hints. */
static const char *aarch64_hint(uint32_t word) {
    static const char *const names[] = {
        [7] = "xpaclri", [25] = "paciasp", [27] = "pacibsp", [29] = "autiasp", [31] = "autibsp",
        [32] = "bti",    [34] = "bti c",   [36] = "bti j",   [38] = "bti jc",
    };
    uint32_t number = word >> 5 & 0x7f;
    return (word & 0xfffff01f) == 0xd503201f && number < ARRAY_LEN(names) ? names[number] : NULL;
}

static void put_aarch64_register(uint32_t number, bool is_wide, struct buffer *out) {
    buffer_printf(out, number == 31 ? " %czr," : " %c%" PRIu32 ",", is_wide ? 'x' : 'w', number);
}

/* The atomics of Armv8.1, which Capstone 4 lacks, are where contended code spends its time. */
static bool write_aarch64_atomic(uint32_t word, struct buffer *out) {
    static const char *const operations[] = {"ldadd",  "ldclr",  "ldeor",  "ldset", "ldsmax",
                                             "ldsmin", "ldumax", "ldumin", "swp"};
    static const char *const sizes[] = {"b", "h", "", ""};
    bool is_cas = (word & 0x3fa07c00) == 0x08a07c00;
    uint32_t operation = word >> 12 & 15, size = word >> 30, base = word >> 5 & 31;
    if (!is_cas && ((word & 0x3f200c00) != 0x38200000 || operation >= ARRAY_LEN(operations)))
        return false;
    bool acquires = word >> (is_cas ? 22 : 23) & 1, releases = word >> (is_cas ? 15 : 22) & 1;
    buffer_printf(out, "%s%s%s%s", is_cas ? "cas" : operations[operation], acquires ? "a" : "",
                  releases ? "l" : "", sizes[size]);
    put_aarch64_register(word >> 16 & 31, size == 3, out);
    put_aarch64_register(word & 31, size == 3, out);
    buffer_printf(out, base == 31 ? " [sp]" : " [x%" PRIu32 "]", base);
    return true;
}

static void write_aarch64(struct disassembler *disassembler, const uint8_t *bytes, uint64_t address,
                          struct buffer *out) {
    uint32_t word;
    memcpy(&word, bytes, sizeof(word));
    if (aarch64_hint(word))
        return buffer_put_text(out, aarch64_hint(word));
    if (write_aarch64_atomic(word, out))
        return;
    const cs_insn *theirs =
        ask_capstone(disassembler, &disassembler->aarch64, bytes, sizeof(word), address);
    if (theirs)
        put_capstone_text(theirs, out);
    else
        buffer_printf(out, ".inst 0x%08" PRIx32, word);
}

void disassembler_write(struct disassembler *disassembler, uint16_t machine, const uint8_t *bytes,
                        size_t size_bytes, uint64_t address, struct buffer *out) {
    if (machine == EM_AARCH64)
        write_aarch64(disassembler, bytes, address, out);
    else
        write_x86(disassembler, machine == EM_X86_64, bytes, size_bytes, address, out);
}
