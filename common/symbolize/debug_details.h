/* The second half of symbolization: what debug files add to the locations that images gave. That is
 * a name where there was none, and if the query needs them, lines and inlined calls. */
#pragma once

#include "symbolize/debug_lookup.h"
#include "symbolize/symbolize.h"

struct detail_address {
    uint64_t offset;
    uint32_t *location;
    uint64_t address; /* in the file's own layout, once it is asked about */
};

struct detail_module {
    uint32_t key; /* the source's module */
    VEC(struct detail_address) addresses;
    struct code code;
    struct debug_answer_source said;
    const char *obstacle;
};

/* A location in folded code has no lines or inlined calls, since those belong to just one of its
 * functions. This is what it becomes where that one ran. */
struct detail_variant {
    uint32_t *key;
    uint32_t sym, location;
    bool lacks_line;
};

/* The caller sets the first four, and leaves the rest zero. */
struct details {
    struct source *source;
    struct scan *scan;
    struct profile *profile;
    bool wants_lines;
    TABLE(struct detail_module) modules;
    TABLE(struct detail_variant) variants;
    bool met_kernel;
};

/* Offers one distinct address. `*location` may be replaced by details_run(), perhaps by a chain. */
void details_offer(struct details *details, uint64_t module, uint64_t offset, uint32_t *location);

/* Only fills in what each module `said`. */
int details_ask(struct details *details, struct error *err);

int details_run(struct details *details, struct error *err);
void details_free(struct details *details);
