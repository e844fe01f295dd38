/* Gathers the frames that a snapshot file keeps of a stored session, and then packs what names
 * those frames and no others: excerpts of the image tables, JIT logs and debug answers. */
#pragma once

#include "export/output.h"
#include "export/snapshot/code.h"
#include "export/snapshot/jit.h"
#include "query/sources/jit_logs.h"

struct packed_module {
    struct packed_module_key {
        uint32_t table, path, key; /* texts */
        uint32_t kind;
    } key;
    TABLE(struct { uint64_t key; }) offsets;
};

/* The caller sets `source`, which has a tree, and leaves the rest zero. */
struct snapshot_names {
    struct source *source;
    struct strings texts;
    TABLE(struct packed_module) modules;
    struct jit_logs stored_logs;
    struct snapshot_jit jit;
    struct snapshot_code code; /* once that is packed, what it calls is named too */
};

/* Returns the module to store the frame under, which lives as long as both arguments. */
struct module snapshot_names_add(struct snapshot_names *names, const struct module *module,
                                 uint64_t offset);

/* Nothing can be added afterwards. */
int snapshot_names_pack(struct snapshot_names *names, struct archive_writer *writer,
                        struct output *output, struct error *err);
void snapshot_names_free(struct snapshot_names *names);
