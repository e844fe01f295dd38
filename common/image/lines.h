/* The DWARF side of debug_read(). For this folder only. */
#pragma once

#include "base/intern.h"
#include "image/debug.h"

struct lines {
    const uint64_t *addresses;
    size_t count;
    struct strings texts;
    struct debug_place *places; /* one for each address */
    VEC(struct debug_frame) frames;
    const char *obstacle; /* set if something is missing; a constant */
};

/* Gives frames to the places that the file describes. False if none of it can be read. */
bool lines_read(struct lines *lines, int fd, int alt_fd);
