/* What an address in generated code was called at a given time, as far as a JIT log can tell. Once
 * built, the names may be used from any number of threads. */
#pragma once

#include "runtime/jit_log.h"

struct jit_entry {
    uint64_t start, end;
    uint64_t reach; /* the highest end in the part of the list that this entry is the middle of */
    const char *name;
    uint32_t part, order;
};

/* Lines that were written between two instants. */
struct jit_part {
    int64_t since_ns, until_ns;
    uint32_t edition;
    bool replaced; /* they are no names, but say that other code came */
};

struct jit_names {
    VEC(struct jit_entry) entries; /* by start */
    VEC(struct jit_part) parts;
    VEC(int64_t) editions; /* when the file was first written, and each time that it was anew */
    const char *problem;   /* why the map could not be read at the last try, or "" */

    const char *parent_key; /* of the log of the process that this one was forked from, or "" */
    int64_t forked_ns;
    const struct jit_names *parent; /* for the owner to set */
};

/* The strings stay in `log`. */
void jit_names_read(struct jit_names *names, struct cursor log);
void jit_names_free(struct jit_names *names);

/* NULL if no line covers `address`, or if it cannot be told which of several held at `time_ns`. */
const char *jit_names_find(const struct jit_names *names, uint64_t address, int64_t time_ns);
