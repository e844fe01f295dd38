#include "store/model.h"

enum module_kind module_kind_of_path(const char *path) {
    static const char *const anonymous[] = {"//anon", "/dev/zero", "/anon_hugepage", "/SYSV",
                                            "[anon",  "[heap]",    "[stack"};
    for (size_t i = 0; i < ARRAY_LEN(anonymous); i++)
        if (after_prefix(path, anonymous[i]))
            return MODULE_ANONYMOUS;
    return path[0] ? MODULE_FILE : MODULE_ANONYMOUS;
}

void stacks_init(struct stacks *stacks) {
    *stacks = (struct stacks){};
    for (uint64_t root = 0; root < STACK_FIRST; root++) {
        struct stack_node node = {root, UNWIND_NO_MODULE, UINT32_MAX};
        table_put(&stacks->nodes, &node, NULL);
    }
}

void stacks_free(struct stacks *stacks) {
    table_free(&stacks->nodes);
    vec_free(&stacks->recent);
}

/* Below a new node all are new, so their ids are known and their slots can be fetched together. */
static inline __attribute__((always_inline)) void
prefetch_new(const struct stacks *stacks, const struct unwind_frame *frames, size_t count) {
    const struct hash_index *index = &stacks->nodes.index;
    for (uint32_t parent = (uint32_t)stacks->nodes.len - 1; count--; parent++) {
        struct stack_node node =
            stack_node_make(parent, frames[count].module, frames[count].offset);
        __builtin_prefetch(&index->slots[hash_bytes(&node, sizeof(node)) & index->mask], 1);
    }
}

uint32_t stacks_add(struct stacks *stacks, const struct unwind_frame *frames, size_t count,
                    bool truncated) {
    uint32_t id = truncated ? STACK_TRUNCATED : STACK_WHOLE;
    size_t depth = 0;
    for (size_t shared = MIN(count, stacks->recent.len); depth < shared; depth++) {
        const struct unwind_frame *frame = &frames[count - 1 - depth];
        const struct stack_node *node = &stacks->nodes.items[stacks->recent.items[depth]].key;
        if (node->offset != frame->offset || node->module != frame->module || node->parent != id)
            break;
        id = stacks->recent.items[depth];
    }
    vec_reserve(&stacks->recent, count);
    bool is_new = false;
    for (; depth < count; depth++) {
        const struct unwind_frame *frame = &frames[count - 1 - depth];
        size_t before = stacks->nodes.len;
        id = stacks_child(stacks, id, frame->module, frame->offset);
        if (stacks->nodes.len > before && !TAKE(is_new, true))
            prefetch_new(stacks, frames, count - 1 - depth);
        stacks->recent.items[depth] = id;
    }
    stacks->recent.len = count;
    return id;
}

void module_put_identity(struct buffer *out, const struct module *module) {
    buffer_put_u8(out, module->kind);
    buffer_put_string(out, module->path);
    buffer_put_string(out, module->key);
    buffer_put_string(out, module->failure);
    buffer_put_u64(out, (uint64_t)module->epoch_ns);
    buffer_put_u8(out, (uint8_t)(module->language << 1 | module->is_own));
    buffer_put_u32(out, module->first_line);
}
