/* The names of generated code in a snapshot file. A session's JIT logs tell of every function of
 * a process's life, so the file gets logs of its own, which name only its frames. */
#pragma once

#include "query/source.h"

struct jit_address {
    struct jit_address_key {
        uint64_t address;
        uint64_t problem; /* a text: why the map could not be read */
    } key;
    uint32_t names;
};

struct jit_naming {
    struct jit_naming_key {
        uint32_t address; /* an id in `addresses` */
        uint32_t name;    /* a text, which is empty if it has none */
    } key;
    uint32_t log;
};

struct packed_log {
    struct packed_log_key {
        uint32_t problem, rank;
    } key;
    const char *name;
    struct buffer lines;
};

/* Processes and times may differ in what they call an address. Its Nth name goes in the Nth log,
 * and a frame refers to the log that has its name. All zeroes is empty. */
struct snapshot_jit {
    struct strings texts;
    TABLE(struct jit_address) addresses;
    TABLE(struct jit_naming) namings;
    TABLE(struct packed_log) logs;
};

/* For code with `jit`. Returns the module to store the frame under, which lives as long as both. */
struct module snapshot_jit_add(struct snapshot_jit *jit, const struct code *code, uint64_t address);

void snapshot_jit_pack(const struct snapshot_jit *jit, struct archive_writer *writer,
                       struct buffer *out);
void snapshot_jit_free(struct snapshot_jit *jit);
