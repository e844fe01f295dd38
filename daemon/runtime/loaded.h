/* Tells a library whose code was moved onto other pages from one that was unloaded, and whose
 * addresses went to generated code. The first still has its data mapped just above. */
#pragma once

#include "runtime/perf_map.h"

struct library_place {
    int32_t pid;
    uint64_t address; /* of code that is now in other memory */
    uint64_t inode, bias;
};

enum load_state {
    LOAD_PENDING,
    LOAD_PRESENT,
    LOAD_ABSENT, /* or it could not be seen in time */
};

struct load_check;

/* Looks in a job of the I/O pool, since a process can hold up a reader of its mappings. */
struct load_check *load_check_start(struct perf_maps *perf_maps, struct library_place place);
void load_check_unref(struct load_check *check);

/* Once it is not LOAD_PENDING, it never changes. */
enum load_state load_check_state(struct load_check *check);
