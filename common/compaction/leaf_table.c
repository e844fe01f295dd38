/* Totals for queries that read no callers. Of each stack they keep all that such a query looks at:
 * the root, the notes, and the innermost frame of those that each choice of frames shows. */
#include "compaction/merger.h"

struct leaf_table {
    struct merger *merger;
    struct origin {
        uint32_t id : 30; /* among the merger's stacks */
        uint32_t is_truncated : 1, has_roles : 1;
    } * origins; /* of each packed stack */
    struct stacks leaves;
    VEC(uint32_t) kept;
    total_table totals;
};

static const struct stack_node *node_of(const struct merger *merger, uint32_t id) {
    return &merger->stacks.nodes.items[id].key;
}

static unsigned role_of(const struct merger *merger, uint32_t id) {
    uint32_t module = node_of(merger, id)->module;
    return module == UNWIND_NO_MODULE ? 0 : merger->module_roles.items[module];
}

struct leaf_table *leaf_table_new(struct merger *merger, const uint32_t *packed) {
    struct leaf_table *table = xnew(struct leaf_table, 1);
    *table = (struct leaf_table){merger, xnew(struct origin, merger->stacks.nodes.len)};
    stacks_init(&table->leaves);
    table->origins[STACK_TRUNCATED] = (struct origin){STACK_TRUNCATED, true};
    for (uint32_t id = STACK_FIRST; id < merger->stacks.nodes.len; id++) {
        struct origin parent = table->origins[packed[node_of(merger, id)->parent]];
        table->origins[packed[id]] =
            (struct origin){id, parent.is_truncated, parent.has_roles || role_of(merger, id)};
    }
    return table;
}

void leaf_table_add(struct leaf_table *table, struct stored_total total) {
    const struct merger *merger = table->merger;
    struct origin origin = table->origins[total.key.stack];
    bool lacks_any = true, lacks_mixed = true, lacks_native = true;
    for (uint32_t id = origin.id; id >= STACK_FIRST && (origin.has_roles || lacks_any);
         id = node_of(merger, id)->parent) {
        unsigned role = role_of(merger, id);
        bool is_note = role & MODULE_ROLE_LANGUAGE && role & MODULE_ROLE_OWN;
        bool is_leaf = !is_note && TAKE(lacks_any, false);
        is_leaf |= !(role & MODULE_ROLE_OWN) && TAKE(lacks_mixed, false);
        is_leaf |= !(role & MODULE_ROLE_LANGUAGE) && TAKE(lacks_native, false);
        if (is_leaf || role & MODULE_ROLE_NOTED)
            vec_push(&table->kept, id);
    }
    total.key.stack = origin.is_truncated ? STACK_TRUNCATED : STACK_WHOLE;
    while (table->kept.len) {
        const struct stack_node *node = node_of(merger, table->kept.items[--table->kept.len]);
        total.key.stack = stacks_child(&table->leaves, total.key.stack, node->module, node->offset);
    }
    total_table_add(&table->totals, &total);
}

void leaf_table_write(struct leaf_table *table) {
    struct merger *merger = table->merger;
    AUTO_FREE uint32_t *packed =
        slice_writer_pack_stacks(merger->writer, BLOCK_LEAVES, &table->leaves, merger->file);
    vec_foreach(total, &table->totals)
        total->key.stack = packed[total->key.stack];
    merge_write_table(merger, BLOCK_LEAF_TOTALS, &table->totals);
    free(table->origins);
    stacks_free(&table->leaves);
    vec_free(&table->kept);
    free(table);
}
