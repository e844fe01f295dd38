/* What is behind `struct image`. For this folder only. */
#pragma once

#include <stdatomic.h>

#include "elf/cfi.h"
#include "elf/ranges.h"

#define IMAGE_MAX_SEGMENTS 256

struct load_segment {
    uint64_t offset, address, size_bytes;
};

/* The executable segments come first, since a linker may load the same bytes twice. */
struct layout {
    struct build_id build_id;
    struct debug_link link;
    bool has_debug_symbols;
    uint32_t segment_count;
    struct load_segment segments[IMAGE_MAX_SEGMENTS];
};

/* Where a run of delta-coded rows starts: see docs/image-tables.md. */
struct row_block {
    uint64_t address;
    uint64_t position;
};

/* A table's arrays, wherever they are. A function's name and tag, which is its module, are
 * positions in `strings`. */
struct table_parts {
    const struct range *functions;
    const struct row_block *blocks;
    const struct cfi_op *ops;
    const uint8_t *rows;
    const char *strings;
    size_t function_count, block_count, op_count, row_bytes, string_bytes;
};

struct image {
    atomic_uint references;
    uint64_t serial;
    struct layout layout;
    struct elf_file *elf; /* if set, it answers instead of `parts` */
    struct table_parts parts;
    struct range_guide guide; /* to the functions of `parts`, if it is worth its memory */
    /* What `parts` point into, unless they are borrowed. */
    void *allocations[2];
    void *mapping;
    size_t mapping_bytes;
};

struct image *image_new(void);

/* False if no segment holds `offset`. */
bool layout_address(const struct layout *layout, uint64_t offset, uint64_t *ret);

/* Negative if `a` is the better name for code that has both, other things being equal. */
int alias_compare(const char *a, const char *b);

int table_write(const struct layout *layout, const struct table_parts *parts, struct buffer *out,
                struct error *err);
const struct cfi_op *table_find_cfi(const struct table_parts *parts, uint64_t address);
