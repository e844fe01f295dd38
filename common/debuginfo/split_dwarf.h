/* Split DWARF. The linked file keeps a skeleton of each unit, with its lines and its table of
 * addresses. The functions and inlined calls are in a .dwo file, or in a .dwp package of those.
 * For this folder only. */
#pragma once

#include "base/table.h"
#include "debuginfo/debug.h"
#include "elf/sections.h"

struct code_range {
    uint64_t start, end;
};

typedef VEC(struct code_range) code_ranges;

/* The .dwo and .dwp files at hand. All zeroes is empty. */
struct split_files {
    VEC(struct split_file) files;
    TABLE(struct split_entry) units;
    struct unpacked unpacked;
};

struct split_unit {
    Dwarf *dwarf;
    Dwarf_Die die;
    Dwarf_Half version;
    uint8_t address_bytes, offset_bytes;
    uint64_t base_address;
    struct cursor entries, addresses, range_lists;
};

/* `contents` must outlive `files`. */
void split_files_add(struct split_files *files, const struct buffer *contents);
void split_files_free(struct split_files *files);

/* The name of a skeleton's .dwo file; NULL for any other unit. */
const char *split_file_name(Dwarf_Die *unit);

/* Whether a file has any skeleton. */
bool split_is_used(Elf *elf);

/* `elf` holds the skeleton. One unit may be open at a time, and `ret->dwarf` is to be ended. False
 * if no file has the unit of that very compilation. */
bool split_unit_open(struct split_files *files, Elf *elf, Dwarf_Die *skeleton,
                     struct split_unit *ret);

/* These stand in for dwarf_formaddr() and dwarf_ranges(). The address is 0 on failure. */
uint64_t split_address(const struct split_unit *unit, Dwarf_Attribute *attribute);
void split_ranges(const struct split_unit *unit, Dwarf_Die *die, code_ranges *out);
