/* The DWARF side of debug_read(). For this folder only. */
#pragma once

#include "base/intern.h"
#include "debuginfo/debug.h"
#include "elf/sections.h"

struct lines {
    const uint64_t *addresses;
    size_t count;
    struct strings texts;
    struct debug_place *places; /* one for each address; their symbols are already set */
    VEC(struct debug_frame) frames;
    const char *obstacle; /* set if something is missing; a constant, or one of `texts` */
    TABLE(struct {
        uint32_t key; /* a file's text */
        struct md5 md5;
    }) checksums;
};

/* Gives frames and calls to the places that `elf` describes, with the supplement and the
 * split units in `files`. False if none can be read. */
bool lines_read(struct lines *lines, Elf *elf, const struct debug_files *files);

/* Appends two strings for each split unit that holds any of the addresses: the directory where it
 * was compiled, and the name of its .dwo file. */
void lines_list_splits(int fd, const uint64_t *addresses, size_t count, struct buffer *out);

/* A function's symbol, or else its plain name, or NULL. `supplement` may be NULL. */
const char *lines_name_of(Dwarf_Die *die, Dwarf *supplement);
