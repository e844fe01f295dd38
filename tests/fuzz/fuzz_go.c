/* Go's function table. The input is a byte whose low bit picks the architecture, and the table. It
 * is put in a sound ELF file, as reading those is libelf's work. */
#include <elf.h>

#include "bundle.h"
#include "lookups.h"

#define LOAD_ADDRESS 0x400000 /* as Go's linker has it */
#define TEXT_OFFSET 0x1000
#define TEXT_BYTES 0x2000
#define LOOKUP_STEP_BYTES 251

static void put_elf(struct cursor table, uint16_t machine, struct buffer *out) {
    static const char names[] = "\0.text\0.gopclntab";
    struct head {
        Elf64_Ehdr file;
        Elf64_Phdr load;
        Elf64_Shdr sections[4];
        char names[sizeof(names)];
    } head = {
        .file = {{ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                 .e_type = ET_EXEC,
                 .e_machine = machine,
                 .e_version = EV_CURRENT,
                 .e_phoff = offsetof(struct head, load),
                 .e_shoff = offsetof(struct head, sections),
                 .e_ehsize = sizeof(Elf64_Ehdr),
                 .e_phentsize = sizeof(Elf64_Phdr),
                 .e_phnum = 1,
                 .e_shentsize = sizeof(Elf64_Shdr),
                 .e_shnum = 4,
                 .e_shstrndx = 3},
        .load = {PT_LOAD, PF_R | PF_X, 0, LOAD_ADDRESS, LOAD_ADDRESS, TEXT_OFFSET + TEXT_BYTES,
                 TEXT_OFFSET + TEXT_BYTES},
        .sections = {{},
                     {1, SHT_PROGBITS, SHF_ALLOC | SHF_EXECINSTR, LOAD_ADDRESS + TEXT_OFFSET,
                      TEXT_OFFSET, TEXT_BYTES},
                     {7, SHT_PROGBITS, SHF_ALLOC, 0, TEXT_OFFSET + TEXT_BYTES, table.left},
                     {0, SHT_STRTAB, 0, 0, offsetof(struct head, names), sizeof(names)}},
    };
    memcpy(head.names, names, sizeof(names));
    memset(buffer_room(out, TEXT_OFFSET + TEXT_BYTES), 0, TEXT_OFFSET + TEXT_BYTES);
    memcpy(out->data, &head, sizeof(head));
    out->len = TEXT_OFFSET + TEXT_BYTES;
    buffer_put(out, table.at, table.left);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes) {
    struct cursor input = cursor_over(data, size_bytes);
    uint16_t machine = cursor_u8(&input) & 1 ? EM_AARCH64 : EM_X86_64;
    AUTO(buffer_free) struct buffer elf = {}, table = {};
    put_elf(input, machine, &elf);
    AUTO_CLOSE int fd = file_of(cursor_over(elf.data, elf.len));
    AUTO(image_unrefp) struct image *direct = NULL, *stored = NULL;
    struct error err;
    require(image_open_elf(fd, -1, &direct, &err) >= 0 &&
                image_build_table(fd, -1, &table, &err) >= 0 &&
                image_borrow_table(table.data, table.len, &stored, &err) >= 0,
            "%s", err.message);
    for (uint64_t at = TEXT_OFFSET; at < TEXT_OFFSET + TEXT_BYTES; at += LOOKUP_STEP_BYTES) {
        look_up(direct, at);
        look_up(stored, at);
    }
    return 0;
}
