/* Has a snapshot file carry what debug files say about its frames, since they do not go with it. */
#pragma once

#include "export/output.h"
#include "query/source.h"
#include "store/catalog.h"

struct packed_module {
    struct packed_module_key {
        uint32_t table, path; /* texts */
    } key;
    TABLE(struct { uint64_t key; }) offsets;
};

/* All zeroes is empty. */
struct snapshot_debug {
    struct strings texts;
    TABLE(struct packed_module) modules;
};

/* Takes note of a slice's frames. */
void snapshot_debug_note(struct snapshot_debug *debug, const struct catalog *catalog);

int snapshot_debug_pack(const struct snapshot_debug *debug, struct source *source,
                        struct archive_writer *writer, struct output *output, struct error *err);
void snapshot_debug_free(struct snapshot_debug *debug);

/* For one file's frames. `key` is that of its table in the snapshot. */
void snapshot_debug_pack_code(struct source *source, const struct code *code, const char *key,
                              const uint64_t *offsets, size_t count, struct archive_writer *writer,
                              struct output *output);
