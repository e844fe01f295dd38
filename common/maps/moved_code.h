/* Code that a process has moved onto other pages at its own address, usually to get huge pages. The
 * kernel then reports anonymous memory, but the names and CFI are still those of the file. */
#pragma once

#include "maps/address_space.h"

/* What is known of a new executable mapping, beside its place. */
struct mapping_source {
    const char *path;
    bool anonymous, shared;
    bool writable;
    bool listed; /* it comes, in order of address, from a list of only the executable mappings */

    /* The kernel does not report munmap(), so a mapping over a library's code may be a copy or a
     * successor. This is given the overlap, still as the library's. It returns false for a
     * successor, and may change `part->module`. If NULL, each is taken for a successor. */
    bool (*may_be_loaded)(void *context, struct mapping *part);
    void *context;
};

/* As space_with(), but the parts that hold a file's moved code stay with that file. */
struct space *space_with_code(struct space *before, struct mapping mapping,
                              const struct mapping_source *source);

/* Whether the file at `path` may be just memory: a memfd, or a file of hugetlbfs. */
bool mapping_is_memory_file(const char *path, uint64_t start, uint64_t end);
