#include "query/sources/perf_leaves.h"

#include "symbolize/debug_lookup.h"
#include "unwind/unwind.h"

static enum rounding decide(struct source *source, struct perf_modules *modules, uint32_t id) {
    const struct code *code = perf_modules_load(modules, id);
    if (!code->image)
        return ROUND_NOTHING;
    image_load(code->image);
    /* A debug file may find several functions where the image knows only one span of CFI. */
    struct debug_lookup_request request = {&code->module, code->image};
    return code->module.kind == MODULE_FILE && debug_lookup_may_help(source, &request) ? ROUND_NAMED
                                                                                       : ROUND_ALL;
}

/* The worker that first meets a module reads it. */
static enum rounding rounding_of(struct source *source, struct perf_modules *modules, uint32_t id) {
    struct perf_module *module = modules->all.items[id];
    enum rounding rounding = module->rounding;
    if (likely(rounding != ROUND_UNDECIDED) ||
        (module->code.module.kind == MODULE_KERNEL && !modules->kernel_prepared))
        return rounding;
    if (atomic_compare_exchange_strong(&module->rounding, &rounding, ROUND_NOTHING))
        module->rounding = rounding = decide(source, modules, id);
    return rounding;
}

uint32_t perf_leaf_round(struct source *source, struct perf_modules *modules,
                         struct stack_node *leaf) {
    enum rounding rounding = leaf->module == UNWIND_NO_MODULE
                                 ? ROUND_NOTHING
                                 : rounding_of(source, modules, leaf->module);
    if (rounding < ROUND_NAMED)
        return 1;
    const struct code *code = &modules->all.items[leaf->module]->code;
    struct image_extent extent;
    if (!image_find_extent(code->image, leaf->offset + code->bias, &extent) ||
        !(extent.is_named || rounding == ROUND_ALL))
        return 1;
    leaf->offset = extent.offset - code->bias;
    return extent.size_bytes;
}
