/* Numbers the modules of all slices, and decides which of them a query shows. For this folder only.
 */
#pragma once

#include "query/query.h"
#include "query/source.h"
#include "store/catalog.h"

struct stored_module {
    struct code code;
    struct tree_file table;
    char *failure;
};

/* All zeroes is empty. */
struct stored_modules {
    uint64_t seed; /* of all digests */
    struct strings identities, text;
    VEC(struct stored_module) all;
};

/* What a query makes of the frames in one of a slice's modules. */
struct module_use {
    uint32_t id; /* the source's, or UNWIND_NO_MODULE; it has none if it is not shown or noted */
    bool is_shown;
    bool is_noted; /* a stack that has it gets a note: see LOCATION_NOTE */
    uint64_t digest;
};

struct module_uses {
    VEC(struct module_use) of_module;
    unsigned languages; /* a bit for each that it has a module of */
};

uint32_t stored_modules_add(struct stored_modules *modules, const struct module *module);

/* The first step leaves `modules` alone, so several threads may take it at once. The second numbers
 * those that were new to it. */
void module_uses_find(struct module_uses *uses, const struct stored_modules *modules,
                      const struct catalog *catalog, enum frames_mode mode);
void module_uses_finish(struct module_uses *uses, struct stored_modules *modules,
                        const struct catalog *catalog);

static inline struct module_use module_use_of(const struct module_uses *uses,
                                              const struct stack_node *node) {
    return node->module == UNWIND_NO_MODULE ? (struct module_use){UNWIND_NO_MODULE, true}
                                            : uses->of_module.items[node->module];
}

void stored_modules_free(struct stored_modules *modules);
