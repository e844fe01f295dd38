/* What is known of one address in a blob: in an nmethod, the method and those inlined into it. */
#pragma once

#include "runtime/hotspot/code_cache.h"

struct jvm_site {
    struct jvm_blob *blob;
    bool is_sure;    /* for this sample: that is the blob that it ran */
    bool is_call;    /* the JVM's tables let a frame wait here */
    bool is_in_body; /* it has been found to be in no prologue or epilogue */
    size_t scope_count;
    struct jvm_scope {
        uint64_t method;
        uint32_t bytecode_index, line;
        struct runtime_function *function; /* NULL until it has been named */
    } scopes[];                            /* innermost first */
};

/* NULL if there is no blob, and none is remembered. */
struct jvm_site *jvm_site_find(struct runtime_process *process, uint64_t address);

/* Returns whether any of its frames has a name. */
bool jvm_site_add_frames(struct runtime_stack *stack, struct jvm_site *site);
