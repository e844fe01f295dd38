/* Finds the places to probe in a file that has an allocator, by the names in its image table. */
#pragma once

#include "elf/image.h"
#include "heap/calls.h"

/* In one file. A file with more is taken to have no allocator. */
#define ALLOCATOR_MAX_SITES 256

struct allocator_site {
    uint64_t offset;
    enum allocator_call call;
    bool is_emulated; /* the kernel need not step through the instruction, which costs far less */
};

typedef VEC(struct allocator_site) site_list;

/* Reads a file's code. False if the bytes are not all there. */
struct code_reader {
    bool (*read)(void *context, uint64_t offset, void *out, size_t size_bytes);
    void *context;
};

/* Appends the sites, each once. A function that can throw has its return instructions probed,
 * since an exception cannot pass a uretprobe. With `avoids_uretprobes`, all have. */
void allocator_find_sites(struct image *image, struct code_reader code, bool avoids_uretprobes,
                          site_list *sites);

/* Whether the file is a program that was written in Go. */
bool allocator_is_go(const struct image *image);
