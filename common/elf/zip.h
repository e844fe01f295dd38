/* ELF files that a loader can map straight out of a zip archive, such as a jar or an apk: those
 * that are stored without compression. An archive's image takes its file offsets as its addresses.
 * For this folder only. */
#pragma once

#include "base/arena.h"
#include "base/vec.h"

#define ZIP_MAX_MEMBERS 4096
#define ZIP_MAX_DIRECTORY_BYTES (256 * MIB)

struct zip_member {
    const char *name;
    uint64_t offset, size_bytes;
};

/* All zeroes is empty. */
struct zip {
    VEC(struct zip_member) members; /* in order, and disjoint */
    struct arena names;
};

/* False if the file is an ELF file itself, or no archive, or has no such member. */
bool zip_list(int fd, struct zip *zip);
void zip_free(struct zip *zip);
