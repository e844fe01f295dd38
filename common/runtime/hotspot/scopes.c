#include "runtime/hotspot/scopes.h"

#include "runtime/hotspot/instructions.h"
#include "runtime/hotspot/methods.h"

#define MAX_INLINING_DEPTH 256
#define NO_BYTECODE UINT32_MAX

static int32_t pc_field(const struct jvm *jvm, const struct jvm_blob *blob, size_t index,
                        enum jvm_fact field) {
    struct cursor cursor = blob->pcs;
    cursor_take(&cursor, index * jvm->layout.of[JVM_PC_BYTES] + jvm->layout.of[field]);
    return (int32_t)cursor_u32(&cursor);
}

/* The first PcDesc at or after the address. The last of all has no scope, and lies past the code.
 */
static size_t find_pc(const struct jvm *jvm, const struct jvm_blob *blob, uint64_t address) {
    int64_t offset = (int64_t)(address - blob->code_start);
    size_t low = 0, high = blob->pcs.left / MAX(jvm->layout.of[JVM_PC_BYTES], 1);
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (pc_field(jvm, blob, middle, JVM_PC_OFFSET) < offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* The compilers describe only calls and safepoints, so other code gets the scope of the one that it
 * leads to. Returns where that is, or 0 for none. */
static uint32_t find_scope(struct runtime_process *process, const struct jvm_blob *blob,
                           uint64_t address, bool *ret_is_exact) {
    const struct jvm *jvm = jvm_of(process);
    size_t index = find_pc(jvm, blob, address);
    uint64_t next = blob->code_start + (uint32_t)pc_field(jvm, blob, index, JVM_PC_OFFSET);
    *ret_is_exact = blob->pcs.left && next == address;
    if (blob->pcs.left && !*ret_is_exact && address >= blob->entry)
        index = find_pc(jvm, blob, jvm_next_turn(process, blob, address, next));
    return (uint32_t)pc_field(jvm, blob, index, JVM_PC_SCOPE);
}

/* A scope begins with where its caller's is, the number of its method, and its bytecode's index
 * plus one. Returns how many there are, or 0 if they do not lead to the nmethod's own method. */
static size_t read_scopes(const struct jvm *jvm, const struct jvm_blob *blob, uint32_t offset,
                          struct jvm_scope *scopes) {
    size_t count = 0;
    for (; offset && count < MAX_INLINING_DEPTH; count++) {
        struct cursor scope = blob->scopes, metadata = blob->metadata;
        cursor_take(&scope, offset);
        offset = jvm_take_number(jvm, &scope);
        cursor_take_array(&metadata, jvm_take_number(jvm, &scope) - 1, 8);
        uint32_t index = jvm_take_number(jvm, &scope);
        scopes[count] = (struct jvm_scope){cursor_u64(&metadata), index - (index > 0)};
        if (scope.failed || metadata.failed)
            return 0;
    }
    return count && !offset && scopes[count - 1].method == blob->method ? count : 0;
}

static struct jvm_site *add_site(struct runtime_process *process, struct runtime_key key,
                                 struct jvm_blob *blob, uint64_t address) {
    const struct jvm *jvm = jvm_of(process);
    struct jvm_scope scopes[MAX_INLINING_DEPTH];
    struct jvm_site site = {blob};
    uint32_t offset = find_scope(process, blob, address, &site.is_call);
    site.scope_count = read_scopes(jvm, blob, offset, scopes);
    if (!site.scope_count && blob->kind == JVM_NMETHOD)
        scopes[site.scope_count++] =
            (struct jvm_scope){offset && site.is_call ? 0 : blob->method, NO_BYTECODE};
    /* The wrapper of a native method has no tables. */
    site.is_call |= blob->kind == JVM_NMETHOD && blob->frame_bytes && !blob->pcs.left;
    size_t scope_bytes = site.scope_count * sizeof(*scopes);
    struct jvm_site *kept = runtime_cache_add(process, key, sizeof(site) + scope_bytes);
    if (kept) {
        *kept = site;
        memcpy(kept->scopes, scopes, scope_bytes);
    }
    return kept;
}

struct jvm_site *jvm_site_find(struct runtime_process *process, uint64_t address) {
    if (!jvm_is_generated(jvm_of(process), address))
        return NULL;
    struct runtime_key key = {{JVM_CACHED_SITE, address}};
    struct jvm_site *site = runtime_cache_find(process, key);
    bool is_there = site && jvm_blob_remains(process, site->blob);
    struct jvm_blob *blob = is_there ? NULL : jvm_blob_find(process, address);
    if (blob)
        site = add_site(process, key, blob, address);
    if (site)
        site->is_sure = (is_there || blob) && jvm_blob_was_sampled(jvm_of(process), site->blob);
    return site;
}

bool jvm_site_add_frames(struct runtime_stack *stack, struct jvm_site *site) {
    /* A class that is redefined frees its methods, and up to 17 no counter shows that. */
    bool is_counted = jvm_of(stack->process)->layout.version >= 21;
    bool has_name = false;
    for (size_t i = 0; site->is_sure && i < site->scope_count; i++) {
        struct jvm_scope *scope = &site->scopes[i];
        const struct jvm_method *method =
            scope->function ? NULL
                            : jvm_method_find(stack->process, scope->method,
                                              is_counted ? 0 : site->blob->check.time_ns);
        if (method) {
            scope->function = method->function;
            scope->line = jvm_method_line(method, scope->bytecode_index);
        }
        has_name |= scope->function != NULL;
        if (scope->function)
            stack_add(stack, scope->function, scope->line);
        else
            stack_add_unknown(stack, RUNTIME_CODE_GONE);
    }
    if (!site->is_sure && site->scope_count)
        stack_add_unknown(stack, RUNTIME_CODE_GONE);
    return has_name;
}
