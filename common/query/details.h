/* The second half of naming: what debug files add to the sites that images gave. That is a name
 * where there was none, and if the query needs them, lines and inlined calls. */
#pragma once

#include "query/consult.h"
#include "query/profile.h"

struct detail_address {
    uint64_t offset;
    uint32_t *site;
};

struct detail_module {
    uint32_t key; /* the source's module */
    VEC(struct detail_address) addresses;
    struct code code;
    struct consultation said;
    const char *obstacle;
};

/* The caller sets the first three, and leaves the rest zero. */
struct details {
    struct source *source;
    struct scan *scan;
    struct profile *profile;
    TABLE(struct detail_module) modules;
    bool met_kernel;
};

/* Offers one distinct address. `*site` may be replaced by details_run(), perhaps by a chain. */
void details_offer(struct details *details, uint64_t module, uint64_t offset, uint32_t *site);

int details_run(struct details *details, struct error *err);
void details_free(struct details *details);
