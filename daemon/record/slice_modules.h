/* The modules of one slice, and the files that name their code. An image table can be larger than a
 * small session may be. Those that do not fit are replaced by excerpts, which name only the
 * addresses that the slice has. */
#pragma once

#include "record/modules.h"
#include "record/shared_stack.h"
#include "store/slice_writer.h"
#include "writer/slice_output.h"

struct slice_modules {
    /* Set these at the start of each slice, after slice_modules_free(). */
    struct slice_writer *writer;
    struct slice_part *part; /* gets the files */
    uint64_t sequence, room_bytes;
    bool hides_kernel;

    VEC(struct slice_module {
        uint64_t serial; /* of the module that this is for */
        uint32_t id;
        uint32_t excerpt; /* a position in `tables` plus one, or 0 */
    }) known;             /* two for each of the processor's ids: see MODULE_ID_IS_OWN */
    TABLE(struct slice_table {
        struct shared_file *key;
        struct image_request *request; /* a reference, which keeps the key's address its own */
        char *excerpt_key;             /* NULL if the slice has the whole table */
        TABLE(struct { uint64_t key; }) offsets;
        size_t stored_offsets;
    }) tables;
    bool has_excerpts;
    VEC(struct unwind_frame) frames;
};

/* Leaves it all zeroes. */
void slice_modules_free(struct slice_modules *slice);

/* The stack's id in the slice. */
uint32_t slice_modules_stack(struct slice_modules *slice, const struct modules *modules,
                             const struct traced_stack *stack);

/* Before a flush: adds the excerpts that have grown to the part. */
void slice_modules_flush(struct slice_modules *slice);

/* Adds the log of a JIT map to the part, and renews those of its ancestors. The session has an
 * ancestor's only if it records that process too, which may be another user's. */
void slice_part_keep_map(struct slice_part *part, struct perf_map *map);
