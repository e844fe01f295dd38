#include "runtime/hotspot/hotspot.h"
#include "runtime/hotspot/jvm.h"
#include "runtime_target.h"

/* Most members are an object's first word, so that a few bytes make an object that is believed. */
static int prepare(struct runtime_process *process, struct cursor *input) {
    static const uint32_t versions[] = {11, 17, 21, 25};
    uint8_t choice = cursor_u8(input);
    uint64_t variable = choice & 4 ? 0x500000 : 0;
    struct jvm *jvm = jvm_of(process);
    *jvm = (struct jvm){
        .layout = {versions[choice % ARRAY_LEN(versions)],
                   {
                       [JVM_CODE_HEAPS_AT] = 0x500000,
                       [JVM_OOP_BASE_AT] = 0x500000,
                       [JVM_THREAD_LIST_AT] = 0x500000,
                       [JVM_FIRST_THREAD_AT] = 0x500000,
                       [JVM_BLOCK_BYTES] = 8,
                       [JVM_BLOB_BYTES] = 24,
                       [JVM_BLOB_SIZE] = 8,
                       [JVM_BLOB_HEADER_SIZE] = 12,
                       [JVM_BLOB_FRAME_WORDS] = 16,
                       [JVM_NMETHOD_BYTES] = 88,
                       [JVM_NMETHOD_METHOD] = 24,
                       [JVM_NMETHOD_COMPILE_ID] = 20,
                       [JVM_NMETHOD_PCS] = 32,
                       [JVM_NMETHOD_DEPENDENCIES] = 36,
                       [JVM_NMETHOD_IMMUTABLE_SIZE] = 36,
                       [JVM_NMETHOD_SCOPES] = 40,
                       [JVM_NMETHOD_METADATA] = 48,
                       [JVM_BLOB_RELOCATION_SIZE] = 48,
                       [JVM_BLOB_MUTABLE_SIZE] = 52,
                       [JVM_NMETHOD_ENTRY] = 56,
                       [JVM_NMETHOD_OSR_ENTRY] = 64,
                       [JVM_NMETHOD_DEOPT_HANDLER] = 72,
                       [JVM_NMETHOD_ORIGINAL_PC] = 80,
                       [JVM_PC_BYTES] = 8,
                       [JVM_PC_SCOPE] = 4,
                       [JVM_CONST_BYTES] = 24,
                       [JVM_CONST_WORDS] = 8,
                       [JVM_CONST_FLAGS] = 12,
                       [JVM_CONST_CODE_SIZE] = 14,
                       [JVM_CONST_NAME] = 16,
                       [JVM_POOL_BYTES] = 16,
                       [JVM_POOL_LENGTH] = 8,
                       [JVM_ANCHOR_PC] = 8,
                       [JVM_ANCHOR_FP] = 16,
                   }},
        .heaps = {{0x1000000, UINT32_MAX, 0x600000, 12}},
        .interpreter_start = 0x80000000,
        .interpreter_end = UINT32_MAX,
        .call_stub_return = 0x7f7f7f7f,
        .thread_name_offset = choice & 8,
        .string_value_offset = 12,
        .array_length_offset = 12,
        .has_narrow_oops = choice & 16,
        .history = {variable, variable},
    };
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes) {
    return fuzz_runtime(&hotspot_ops, prepare, data, size_bytes);
}
