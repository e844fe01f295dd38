/* An address space at one instant: mappings that do not overlap. A space never changes. Mapping
 * something makes a new space that shares nearly all of the old one, so a fork costs nothing, and a
 * process's whole history costs a logarithm for each mapping. NULL is the empty space.
 *
 * References are counted without locks: one thread builds, and any number may then read. */
#pragma once

#include "base/macro.h"

/* For moved.h. */
enum mapping_role {
    MAPPING_OTHER,
    MAPPING_MEMORY, /* anonymous, or in a file that is just memory */
    MAPPING_LIBRARY,
    MAPPING_PROGRAM,
};

struct mapping {
    uint64_t start, end;
    uint64_t offset; /* in the file, of `start` */
    uint32_t module; /* the owner's name for what is mapped */
    enum mapping_role role;
};

/* An address in it, less its offset. */
static inline uint64_t mapping_bias(const struct mapping *mapping) {
    return mapping->start - mapping->offset;
}

struct space {
    struct mapping mapping;
    struct space *left, *right;
    size_t references;
};

/* A new reference to `space` with `mapping` laid over whatever it overlaps. */
struct space *space_with(struct space *space, const struct mapping *mapping);

/* The same, with nothing between `start` and `end`. */
struct space *space_without(struct space *space, uint64_t start, uint64_t end);

struct space *space_ref(struct space *space);
void space_unref(struct space *space);

static inline const struct mapping *space_find(const struct space *space, uint64_t address) {
    while (space) {
        if (address < space->mapping.start)
            space = space->left;
        else if (address >= space->mapping.end)
            space = space->right;
        else
            return &space->mapping;
    }
    return NULL;
}

/* The first mapping that ends after `address`, or NULL. */
const struct mapping *space_next(const struct space *space, uint64_t address);

/* In order of address. */
void space_visit(const struct space *space, void (*visit)(void *context, const struct mapping *),
                 void *context);
