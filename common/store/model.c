#include "store/model.h"

/* A stack that is new mostly differs from a known one in no more than so many inner frames. */
#define INNER_FRAMES 4

enum module_kind module_kind_of_path(const char *path) {
    static const char *const anonymous[] = {"//anon", "/dev/zero", "/anon_hugepage", "/SYSV",
                                            "[anon",  "[heap]",    "[stack"};
    for (size_t i = 0; i < ARRAY_LEN(anonymous); i++)
        if (after_prefix(path, anonymous[i]))
            return MODULE_ANONYMOUS;
    return path[0] ? MODULE_FILE : MODULE_ANONYMOUS;
}

void stacks_init(struct stacks *stacks) {
    *stacks = (struct stacks){.seed = digest_seed()};
    for (uint64_t root = 0; root < STACK_FIRST; root++) {
        struct stack_node node = {root, UNWIND_NO_MODULE, UINT32_MAX};
        table_put(&stacks->nodes, &node, NULL);
    }
}

void stacks_free(struct stacks *stacks) {
    table_free(&stacks->nodes);
    digest_index_free(&stacks->added);
    vec_free(&stacks->digests);
}

uint32_t stacks_add(struct stacks *stacks, const struct unwind_frame *frames, size_t count,
                    bool truncated) {
    uint32_t id = truncated ? STACK_TRUNCATED : STACK_WHOLE;
    struct digest_index *index = &stacks->added;
    digest_index_reserve(index, count);
    vec_reserve(&stacks->digests, count);
    uint64_t *digests = stacks->digests.items, digest = digest_add(stacks->seed, id, stacks->seed);
    for (size_t i = count; i-- > 0;) {
        struct stack_node node = stack_node_make(0, frames[i].module, frames[i].offset);
        digests[i] = digest = digest_add(digest, node.module, node.offset);
    }
    size_t unknown = 0;
    for (size_t fetched = 0; unknown < count; unknown++) {
        for (; fetched < MIN(2 * unknown + INNER_FRAMES, count); fetched++)
            digest_prefetch(index, digests[fetched]);
        uint32_t found = digest_slot_id(digest_probe(index, digests[unknown]));
        if (found != DIGEST_ABSENT) {
            id = found;
            break;
        }
    }
    while (unknown-- > 0) {
        id = stacks_append(stacks,
                           stack_node_make(id, frames[unknown].module, frames[unknown].offset));
        digest_slot_fill(index, digest_probe(index, digests[unknown]), digests[unknown], id);
    }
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
