/* Finds what the JVM has generated at an address. Each piece is a blob, and a compiled method's is
 * an nmethod. */
#pragma once

#include "runtime/hotspot/jvm.h"

enum jvm_blob_kind {
    JVM_NMETHOD,
    JVM_ADAPTER, /* dispatches a call or moves its arguments, and makes no frame */
    JVM_SAFEPOINT_HANDLER,
    JVM_STUB,
};

struct jvm_blob {
    enum jvm_blob_kind kind;
    uint64_t start, code_start, end;
    uint64_t frame_bytes; /* with the return address; 0 if it has no fixed size */
    struct jvm_check check;
    int64_t seen_ns;

    /* Of an nmethod. */
    uint32_t compile_id;
    uint64_t method;
    uint64_t entry, osr_entry;
    uint64_t deopt_handlers[2];
    uint64_t original_pc_offset; /* in a frame that returns to one of those */
    struct cursor pcs, scopes, metadata;
};

/* Returns false if the JVM's list of them is not sound. */
bool jvm_code_heaps_read(struct runtime_process *process);

bool jvm_is_generated(const struct jvm *jvm, uint64_t address);

/* The one that is there now, or NULL. */
struct jvm_blob *jvm_blob_find(struct runtime_process *process, uint64_t address);

/* Whether one that was found earlier is still there. */
bool jvm_blob_remains(struct runtime_process *process, struct jvm_blob *blob);

/* Whether one that is there now was there when the sample was taken. */
bool jvm_blob_was_sampled(const struct jvm *jvm, const struct jvm_blob *blob);
