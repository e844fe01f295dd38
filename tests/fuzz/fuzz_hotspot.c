/* A fuzzer would never guess a JVM, so `prepare` builds a very small one, with a stack that has
 * each kind of frame. The input damages it between samples. */
#include "runtime/hotspot/hotspot.h"
#include "runtime/hotspot/jvm.h"
#include "runtime_target.h"

enum {
    BASE = 0x1000000,
    SEGMENT_MAP = BASE,
    COUNTER = BASE + 0x10,
    METHOD = BASE + 0x18,
    CONST_METHOD = BASE + 0x20,
    POOL = BASE + 0x50,
    CLASS = BASE + 0x78,
    SYMBOL = BASE + 0x90,
    DESCRIPTION = BASE + 0xa8,
    THREAD = BASE + 0xc0,
    INTERPRETER = BASE + 0x100,
    STUB = BASE + 0x188,
    NMETHOD = BASE + 0x208,
    CODE = NMETHOD + 0x68,
    PCS = NMETHOD + 0xa0,
    SCOPES = NMETHOD + 0xb8,
    METADATA = NMETHOD + 0xc8,
    STACK = BASE + 0x300,
    INTERPRETED_FP = STACK + 0x70,
    ENTRY_FP = STACK + 0xb0,
    WRAPPER = STACK + 0xc0,
    END = BASE + 0x400,
    IN_LIBJVM = 0x500000,
};

struct small_jvm {
    struct jvm jvm;
    struct cursor *input;
    uint8_t memory[END - BASE];
};

static const struct jvm_layout layout = {.of = {
                                             [JVM_CODE_HEAPS_AT] = METHOD,
                                             [JVM_OOP_BASE_AT] = COUNTER,
                                             [JVM_THREAD_LIST_AT] = METHOD,
                                             [JVM_FIRST_THREAD_AT] = METHOD,
                                             [JVM_CODELET_DESCRIPTION] = 8,
                                             [JVM_BLOCK_BYTES] = 8,
                                             [JVM_BLOB_BYTES] = 32,
                                             [JVM_BLOB_SIZE] = 8,
                                             [JVM_BLOB_HEADER_SIZE] = 12,
                                             [JVM_BLOB_FRAME_WORDS] = 16,
                                             [JVM_BLOB_CODE_OFFSET] = 20,
                                             [JVM_BLOB_NAME] = 24,
                                             [JVM_NMETHOD_BYTES] = 104,
                                             [JVM_NMETHOD_METHOD] = 24,
                                             [JVM_NMETHOD_PCS] = 32,
                                             [JVM_NMETHOD_DEPENDENCIES] = 36,
                                             [JVM_NMETHOD_SCOPES] = 40,
                                             [JVM_NMETHOD_METADATA] = 48,
                                             [JVM_NMETHOD_COMPILE_ID] = 52,
                                             [JVM_NMETHOD_ENTRY] = 56,
                                             [JVM_NMETHOD_OSR_ENTRY] = 64,
                                             [JVM_NMETHOD_DEOPT_HANDLER] = 72,
                                             [JVM_NMETHOD_DEOPT_HANDLE_HANDLER] = 72,
                                             [JVM_NMETHOD_ORIGINAL_PC] = 80,
                                             [JVM_NMETHOD_IMMUTABLE_SIZE] = 48,
                                             [JVM_BLOB_RELOCATION_SIZE] = 48,
                                             [JVM_BLOB_MUTABLE_SIZE] = 36,
                                             [JVM_NMETHOD_IMMUTABLE] = 88,
                                             [JVM_BLOB_MUTABLE] = 88,
                                             [JVM_PC_BYTES] = 8,
                                             [JVM_PC_SCOPE] = 4,
                                             [JVM_CONST_BYTES] = 24,
                                             [JVM_CONST_WORDS] = 8,
                                             [JVM_CONST_FLAGS] = 12,
                                             [JVM_CONST_CODE_SIZE] = 14,
                                             [JVM_CONST_NAME] = 16,
                                             [JVM_POOL_BYTES] = 16,
                                             [JVM_POOL_LENGTH] = 8,
                                             [JVM_POOL_SOURCE_FILE] = 12,
                                             [JVM_CLASS_POOL] = 8,
                                             [JVM_CLASS_LOADER_DATA] = 16,
                                             [JVM_SYMBOL_BODY] = 2,
                                             [JVM_WRAPPER_ANCHOR] = 8,
                                             [JVM_ANCHOR_PC] = 8,
                                             [JVM_ANCHOR_FP] = 16,
                                             [JVM_THREAD_STACK_BASE] = 8,
                                             [JVM_THREAD_STACK_SIZE] = 8,
                                             [JVM_OS_THREAD_ID] = 16,
                                         }};

#define PUT_WORDS(address, ...)                                                                    \
    memcpy(self->memory + ((address)-BASE), (uint64_t[]){__VA_ARGS__},                             \
           sizeof((uint64_t[]){__VA_ARGS__}))
#define PUT_BYTES(address, text) memcpy(self->memory + ((address)-BASE), text, sizeof(text))

static uint64_t pair(uint64_t low, uint64_t high) {
    return low | high << 32;
}

static void build_methods(struct small_jvm *self) {
    PUT_WORDS(METHOD, CONST_METHOD, POOL, pair(6, 1 | 8 << 16), 1);
    PUT_BYTES(CONST_METHOD + 32, "\xff\x02\x20\x09\x12");
    PUT_WORDS(POOL, CLASS, pair(2, 1), 0, SYMBOL);
    PUT_WORDS(CLASS, SYMBOL, POOL, THREAD);
    PUT_BYTES(SYMBOL, "\x0b\0x/\xc3\xb6\xed\xa0\x81\xed\xb0\x80+");
    PUT_BYTES(DESCRIPTION, "method entry point");
    PUT_WORDS(THREAD, THREAD, END, 1, THREAD);
}

/* The nmethod has one method inlined, at its call. */
static void build_code(struct small_jvm *self, uint32_t version) {
    PUT_BYTES(SEGMENT_MAP, "\0\0\0\1");
    PUT_WORDS(INTERPRETER, 0x40, DESCRIPTION);
    PUT_BYTES(INTERPRETER + 16, "\x58\x50\x55\x48\x8b\xec\xc9\x41\x5d\x41\xff\xe5");
    PUT_WORDS(STUB - 8, 1, STUB + 32, pair(0x70, 32), pair(2, 32), DESCRIPTION);
    PUT_BYTES(STUB + 32, "\x55\x48\x8b\xec\xff\xd0\xc9\xc3");
    PUT_BYTES(CODE, "\x55\x48\x83\xec\x10\xe8\0\0\0\0\x75\xf9\x48\x83\xc4\x10\x5d\xc3");
    /* Before 25, the metadata, the scopes and the PcDescs come in that order. */
    bool is_new = version >= 25;
    uint64_t pcs = is_new ? PCS : METADATA, metadata = is_new ? METADATA : PCS;
    PUT_WORDS(NMETHOD - 8, 1, CODE, pair(0xf0, 104), pair(4, CODE - NMETHOD), METHOD,
              pair(pcs - NMETHOD, METADATA + 16 - NMETHOD), is_new ? SCOPES - NMETHOD : SCOPES,
              pair(metadata - NMETHOD, 1), is_new ? 0 : CODE, 0, is_new ? 0x90 : NMETHOD + 0x90, 0,
              NMETHOD);
    PUT_WORDS(pcs, pair(10, 4), pair(0x100, 0));
    PUT_WORDS(metadata, METHOD);
    PUT_BYTES(SCOPES, "\0\0\1\2\1\1\2");
    for (size_t i = 0; version >= 21 && i < 8; i++)
        self->memory[SCOPES - BASE + i]++;
}

static void build_stack(struct small_jvm *self) {
    PUT_WORDS(STACK + 16, INTERPRETED_FP, INTERPRETER + 0x50);
    PUT_WORDS(INTERPRETED_FP - 64, CONST_METHOD + 26, 0, 0, 0, 0, METHOD, 0, INTERPRETED_FP + 16,
              ENTRY_FP, STUB + 0x60);
    PUT_WORDS(ENTRY_FP - 48, WRAPPER);
    PUT_WORDS(ENTRY_FP, WRAPPER + 32, IN_LIBJVM);
    PUT_WORDS(WRAPPER, THREAD, WRAPPER + 32, STUB + 38, WRAPPER + 32, 0, CODE + 10);
}

static bool read_memory(void *context, uint64_t address, void *out, size_t size_bytes) {
    const struct small_jvm *self = context;
    struct cursor memory = cursor_over(self->memory, sizeof(self->memory));
    cursor_take(&memory, address - BASE);
    cursor_read(&memory, out, size_bytes);
    return !memory.failed;
}

static int prepare(struct runtime_process *process, struct cursor *input) {
    static const struct runtime_access access = {read_memory};
    static const uint32_t versions[] = {11, 17, 21, 25};
    uint8_t choice = cursor_u8(input);
    struct small_jvm *self = process->state;
    self->input = input;
    self->jvm = (struct jvm){
        .layout = layout,
        .heaps = {{INTERPRETER, STACK, SEGMENT_MAP, 7}},
        .interpreter_start = INTERPRETER,
        .interpreter_end = STUB - 8,
        .call_stub_return = STUB + 0x60,
        .system_loader_at = METHOD,
        .thread_name_offset = 24,
        .string_value_offset = 24,
        .array_length_offset = 16,
        .has_narrow_oops = choice & 4,
        .history = {choice & 8 ? 0 : COUNTER, choice & 16 ? 0 : COUNTER},
    };
    self->jvm.layout.version = versions[choice % ARRAY_LEN(versions)];
    build_methods(self);
    build_code(self, self->jvm.layout.version);
    build_stack(self);
    process->access = &access;
    process->context = self;
    return 0;
}

static uint64_t take_address(struct cursor *input) {
    return BASE + cursor_u16(input) % (END - BASE);
}

static void walk(struct runtime_process *process, struct runtime_sample *sample,
                 struct runtime_stack *stack) {
    struct small_jvm *self = process->state;
    if (self->input && sample->native_count) {
        struct cursor *input = self->input;
        for (size_t count = cursor_u8(input); count > 0; count--) {
            uint64_t address = take_address(input);
            self->memory[address - BASE] = cursor_u8(input);
        }
        sample->stack = cursor_over(self->memory + (STACK - BASE), END - STACK);
        sample->stack_address = STACK;
        for (size_t i = 0; i < ARRAY_LEN(sample->registers); i++)
            sample->registers[i] = BASE + sample->registers[i] % (END - BASE);
        struct native_frame *native = &sample->natives[sample->native_count - 1];
        native->pc = INTERPRETER + (native->pc + (CODE + 10 - INTERPRETER)) % (STACK - INTERPRETER);
        native->sp = STACK + native->sp % (END - STACK);
        native->fp = INTERPRETED_FP ^ (uint8_t)native->fp;
    }
    hotspot_ops.walk(process, sample, stack);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes) {
    struct runtime_ops ops = hotspot_ops;
    ops.state_bytes = sizeof(struct small_jvm);
    ops.walk = walk;
    return fuzz_runtime(&ops, prepare, data, size_bytes);
}
