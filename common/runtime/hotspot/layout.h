/* Where a JVM keeps things, from the gHotSpotVM* tables that libjvm exports. */
#pragma once

#include "runtime/runtime.h"

/* An _AT is the address of a static member, a _BYTES the size of a type, and the rest offsets. */
enum jvm_fact {
    /* Every supported version has these. */
    JVM_THREAD_COUNT_AT,
    JVM_VERSION_AT,
    JVM_DESCRIPTION_AT,
    JVM_CODE_HEAPS_AT,
    JVM_INTERPRETER_AT,
    JVM_CALL_STUB_RETURN_AT,
    JVM_COUNTERS_AT,
    JVM_OOP_BASE_AT,
    JVM_OOP_SHIFT_AT,
    JVM_ARRAY_LENGTH,
    JVM_ARRAY_DATA,
    JVM_HEAP_MEMORY,
    JVM_HEAP_SEGMENT_MAP,
    JVM_HEAP_SEGMENT_SHIFT,
    JVM_SPACE_LOW,
    JVM_SPACE_HIGH,
    JVM_BLOCK_BYTES,
    JVM_BLOCK_USED,
    JVM_QUEUE_BUFFER,
    JVM_QUEUE_END,
    JVM_CODELET_SIZE,
    JVM_CODELET_DESCRIPTION,
    JVM_BLOB_BYTES,
    JVM_BLOB_NAME,
    JVM_BLOB_SIZE,
    JVM_BLOB_HEADER_SIZE,
    JVM_BLOB_FRAME_WORDS,
    JVM_NMETHOD_BYTES,
    JVM_NMETHOD_METHOD,
    JVM_NMETHOD_COMPILE_ID,
    JVM_NMETHOD_ENTRY,
    JVM_NMETHOD_OSR_ENTRY,
    JVM_NMETHOD_DEOPT_HANDLER,
    JVM_NMETHOD_DEOPT_HANDLE_HANDLER,
    JVM_NMETHOD_ORIGINAL_PC,
    JVM_NMETHOD_PCS,
    JVM_NMETHOD_SCOPES,
    JVM_PC_BYTES,
    JVM_PC_OFFSET,
    JVM_PC_SCOPE,
    JVM_METHOD_CONST,
    JVM_CONST_BYTES,
    JVM_CONST_POOL,
    JVM_CONST_WORDS,
    JVM_CONST_FLAGS,
    JVM_CONST_CODE_SIZE,
    JVM_CONST_NAME,
    JVM_POOL_BYTES,
    JVM_POOL_CLASS,
    JVM_POOL_LENGTH,
    JVM_CLASS_NAME,
    JVM_CLASS_POOL,
    JVM_CLASS_LOADER_DATA,
    JVM_LOADER_OBJECT,
    JVM_LOADER_IS_FOR_ONE_CLASS,
    JVM_SYMBOL_LENGTH,
    JVM_SYMBOL_BODY,
    JVM_WRAPPER_ANCHOR,
    JVM_ANCHOR_SP,
    JVM_ANCHOR_PC,
    JVM_ANCHOR_FP,
    JVM_THREAD_OBJECT,
    JVM_THREAD_STACK_BASE,
    JVM_THREAD_STACK_SIZE,
    JVM_THREAD_OS,
    JVM_OS_THREAD_ID,

    /* The rest are in some versions. */
    JVM_CLASS_SOURCE_FILE,
    JVM_FIRST_THREAD_AT,
    JVM_THREAD_NEXT,

    JVM_POOL_SOURCE_FILE,
    JVM_THREAD_LIST_AT,
    JVM_LIST_LENGTH,
    JVM_LIST_THREADS,

    JVM_BLOB_CODE,
    JVM_NMETHOD_METADATA,
    JVM_NMETHOD_DEPENDENCIES,

    JVM_BLOB_CODE_OFFSET,
    JVM_BLOB_RELOCATION_SIZE,
    JVM_BLOB_MUTABLE,
    JVM_BLOB_MUTABLE_SIZE,
    JVM_NMETHOD_IMMUTABLE,
    JVM_NMETHOD_IMMUTABLE_SIZE,
    JVM_FACTS
};

/* No type that is read whole is larger. */
#define JVM_MAX_TYPE_BYTES 512

struct jvm_layout {
    uint32_t version;
    uint64_t of[JVM_FACTS];
};

/* As `detect` does. */
int jvm_layout_read(struct runtime_process *process, struct jvm_layout *ret, struct error *err);

/* The beginning of an object in the JVM's memory. */
struct jvm_object {
    uint8_t bytes[JVM_MAX_TYPE_BYTES];
};

/* 0 if it lies outside. */
static inline uint64_t jvm_field(const struct jvm_object *object, uint64_t offset,
                                 size_t size_bytes) {
    struct cursor cursor = cursor_over(object->bytes, sizeof(object->bytes));
    uint64_t value = 0;
    cursor_take(&cursor, offset);
    cursor_read(&cursor, &value, size_bytes);
    return value;
}
