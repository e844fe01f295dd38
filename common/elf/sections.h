/* The sections of an ELF file, compressed or not. For this folder only. */
#pragma once

#include <elfutils/libdw.h>
#include <gelf.h>

#include "base/cursor.h"
#include "base/vec.h"

/* A larger section is treated as missing. */
#define SECTION_MAX_BYTES GIB
#define DWARF_SECTION_MAX_BYTES (4 * GIB)

DEFINE_AUTO(Elf *, elf_end)
DEFINE_AUTO(Dwarf *, dwarf_end)

/* Only a section with contents is found; ".debug_x" finds ".zdebug_x" too. `elf` may be NULL, and
 * so may `section`. */
Elf_Scn *section_find(Elf *elf, const char *name, GElf_Shdr *ret_header);
Elf_Data *section_data(Elf_Scn *section);
struct cursor section_cursor(Elf_Scn *section);

/* Decompressed contents, which must outlive the handles that read them. All zeroes is empty. */
struct unpacked {
    VEC(void *) blocks;
};

void unpacked_free(struct unpacked *unpacked);

/* A section's contents, decompressed in place from zlib, zlib-gnu or zstd. NULL if it is missing,
 * damaged or larger than `max_bytes`. */
Elf_Data *section_unpack(Elf *elf, const char *name, uint64_t max_bytes, struct unpacked *unpacked);

/* Opens libdw on just the sections in `names`, which ends with NULL. By itself it would read and
 * decompress every one that it knows, which can be gigabytes. NULL on failure. */
Dwarf *sections_open_dwarf(Elf *elf, const char *const *names, uint64_t max_bytes,
                           struct unpacked *unpacked);
