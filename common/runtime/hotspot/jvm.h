/* What the decoder knows of one JVM, and what its parts have in common. */
#pragma once

#include "runtime/hotspot/history.h"
#include "runtime/hotspot/layout.h"

#define JVM_MAX_CODE_HEAPS 8

/* The first word of a key in the cache. */
enum {
    JVM_CACHED_START,
    JVM_CACHED_BLOB,
    JVM_CACHED_SITE,
    JVM_CACHED_METHOD,
    JVM_CACHED_CODELETS,
    JVM_CACHED_THREAD,
};

struct jvm {
    struct jvm_layout layout;
    struct jvm_code_heap {
        uint64_t start, end, segment_map;
        uint32_t segment_shift;
    } heaps[JVM_MAX_CODE_HEAPS];
    uint64_t interpreter_start, interpreter_end;
    uint64_t call_stub_return; /* where Java code returns to when native code has called it */

    /* From libjvm's symbol table, and 0 without it. */
    uint64_t boot_loader_data_at, system_loader_at, platform_loader_at;
    uint32_t thread_name_offset, string_value_offset, string_coder_offset;
    uint32_t array_length_offset; /* the items follow it */
    bool has_narrow_oops;

    struct jvm_history history;
};

static inline struct jvm *jvm_of(const struct runtime_process *process) {
    return process->state;
}

static inline bool jvm_is_own_code(const struct runtime_process *process, uint64_t address) {
    return address >= process->code_start && address < process->code_end;
}

static inline bool jvm_read_object(struct runtime_process *process, uint64_t address,
                                   uint64_t size_bytes, struct jvm_object *ret) {
    return size_bytes <= sizeof(ret->bytes) &&
           runtime_read(process, address, ret->bytes, size_bytes);
}

/* A member of up to 8 bytes of the object at `address`. */
static inline uint64_t jvm_read(struct runtime_process *process, uint64_t address,
                                enum jvm_fact member, size_t size_bytes) {
    uint64_t value = 0;
    if (address)
        runtime_read(process, address + jvm_of(process)->layout.of[member], &value, size_bytes);
    return value;
}

static inline uint64_t jvm_read_static(struct runtime_process *process, enum jvm_fact member) {
    return runtime_read_u64(process, jvm_of(process)->layout.of[member]);
}

/* The Java object that a variable of the JVM refers to. Since 17 that is through a handle. */
static inline uint64_t jvm_read_root(struct runtime_process *process, uint64_t address) {
    uint64_t value = runtime_read_u64(process, address);
    return jvm_of(process)->layout.version >= 17 ? runtime_read_u64(process, value) : value;
}

/* A number of the JVM's compressed streams: up to five bytes, the last of which is a low one. Since
 * 21 no byte is zero. */
static inline uint32_t jvm_take_number(const struct jvm *jvm, struct cursor *cursor) {
    uint32_t excluded = jvm->layout.version >= 21, value = 0;
    for (unsigned shift = 0; shift < 30; shift += 6) {
        uint32_t byte = cursor_u8(cursor);
        value += (byte - excluded) << shift;
        if (byte < 192)
            break;
    }
    return value;
}
