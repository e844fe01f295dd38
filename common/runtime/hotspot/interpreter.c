#include "runtime/hotspot/interpreter.h"

#define MAX_CODELETS 1024
#define MAX_METHOD_ENTRIES 64
#define ENTRY_SEARCH_BYTES 1024

struct method_entries {
    size_t count;
    struct jvm_method_entry items[MAX_METHOD_ENTRIES];
};

static uint64_t find_framed(struct runtime_process *process, uint64_t start, uint64_t size_bytes) {
    /* push %rax, which has the return address; push %rbp; mov %rsp, %rbp */
    static const uint8_t enter[] = {0x50, 0x55, 0x48, 0x8b, 0xec};
    uint8_t code[ENTRY_SEARCH_BYTES];
    size_bytes = MIN(size_bytes, sizeof(code));
    runtime_read(process, start, code, size_bytes);
    const uint8_t *found = memmem(code, size_bytes, enter, sizeof(enter));
    return found ? start + (size_t)(found - code) + sizeof(enter) : 0;
}

/* The interpreter is a series of codelets, each with its size and a description. */
static void read_entries(struct runtime_process *process, struct method_entries *entries) {
    const struct jvm *jvm = jvm_of(process);
    uint64_t at = jvm->interpreter_start;
    for (size_t i = 0; i < MAX_CODELETS && entries->count < MAX_METHOD_ENTRIES; i++) {
        uint64_t size_bytes = jvm_read(process, at, JVM_CODELET_SIZE, 4);
        char text[32];
        if (!size_bytes || !jvm_is_interpreter(jvm, at))
            return;
        runtime_read_text(process, jvm_read(process, at, JVM_CODELET_DESCRIPTION, 8), text,
                          sizeof(text));
        if (after_prefix(text, "method entry point"))
            entries->items[entries->count++] = (struct jvm_method_entry){
                at, at + size_bytes, find_framed(process, at, size_bytes)};
        at += size_bytes;
    }
}

const struct jvm_method_entry *jvm_method_entry_find(struct runtime_process *process,
                                                     uint64_t address) {
    struct runtime_key key = {{JVM_CACHED_CODELETS}};
    struct method_entries *entries = runtime_cache_find(process, key);
    if (!entries && (entries = runtime_cache_add(process, key, sizeof(*entries))))
        read_entries(process, entries);
    for (size_t i = 0; entries && i < entries->count; i++)
        if (address >= entries->items[i].start && address < entries->items[i].end)
            return &entries->items[i];
    return NULL;
}

const struct jvm_method *jvm_interpreted_method(struct runtime_process *process,
                                                const struct runtime_sample *sample, uint64_t fp,
                                                uint64_t bytecode, uint32_t *ret_line) {
    uint64_t address, saved;
    if (!runtime_stack_word(sample, fp + 8 * (uint64_t)JVM_SLOT_METHOD, &address) ||
        !runtime_stack_word(sample, fp + 8 * (uint64_t)JVM_SLOT_BYTECODE, &saved))
        return NULL;
    const struct jvm_method *method = jvm_method_find(process, address, 0);
    /* A native method has no bytecodes, and saves either 0 or where they would be. */
    if (!method ||
        (saved - method->bytecodes > method->bytecode_bytes && (saved || method->bytecode_bytes)))
        return NULL;
    bool is_current = bytecode - method->bytecodes < method->bytecode_bytes;
    *ret_line = jvm_method_line(method, (is_current ? bytecode : saved) - method->bytecodes);
    return method;
}
