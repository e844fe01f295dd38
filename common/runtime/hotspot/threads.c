#include "runtime/hotspot/threads.h"

#include "base/clock.h"
#include "runtime/hotspot/names.h"

#define MAX_THREADS 8192
#define KERNEL_NAME_BYTES 15

/* How long a name is kept; and how long it is taken that a thread is not Java's. */
#define NAME_NS NS_PER_SEC
#define NO_THREAD_NS (30 * NS_PER_SEC)

struct known_thread {
    int64_t read_ns;
    uint64_t address;
    uint32_t own_id; /* which in a container is not the daemon's */
    bool is_sure;
    char name[RUNTIME_THREAD_NAME_BYTES];
};

static uint32_t read_variable(struct runtime_process *process, const char *name) {
    return runtime_read_u32(process, runtime_symbol(process, name).address);
}

static bool read_flag(struct runtime_process *process, const char *name) {
    uint8_t value;
    runtime_read(process, runtime_symbol(process, name).address, &value, sizeof(value));
    return value;
}

void jvm_threads_start(struct runtime_process *process) {
    struct jvm *jvm = jvm_of(process);
    jvm->thread_name_offset = read_variable(process, "_ZN16java_lang_Thread12_name_offsetE");
    jvm->string_value_offset =
        read_variable(process, "_ZN16java_lang_String13_value_offsetE")
            ?: read_variable(process, "_ZN16java_lang_String12value_offsetE");
    jvm->string_coder_offset =
        read_variable(process, "_ZN16java_lang_String13_coder_offsetE")
            ?: read_variable(process, "_ZN16java_lang_String12coder_offsetE");
    jvm->has_narrow_oops = read_flag(process, "UseCompressedOops");
    jvm->array_length_offset = read_flag(process, "UseCompactObjectHeaders")      ? 8
                               : read_flag(process, "UseCompressedClassPointers") ? 12
                                                                                  : 16;
}

static uint64_t read_reference(struct runtime_process *process, uint64_t object, uint32_t offset) {
    const struct jvm *jvm = jvm_of(process);
    if (!object || !offset)
        return 0;
    if (!jvm->has_narrow_oops)
        return runtime_read_u64(process, object + offset);
    uint64_t narrow = runtime_read_u32(process, object + offset);
    uint32_t shift = runtime_read_u32(process, jvm->layout.of[JVM_OOP_SHIFT_AT]) % 32;
    return narrow ? jvm_read_static(process, JVM_OOP_BASE_AT) + (narrow << shift) : 0;
}

/* The collector may move any of these objects meanwhile. What is left then is the same name, or one
 * that the daemon refuses, as the kernel's is not the beginning of it. */
static void read_name(struct runtime_process *process, uint64_t thread, char *out) {
    const struct jvm *jvm = jvm_of(process);
    uint64_t object = jvm_read_root(process, thread + jvm->layout.of[JVM_THREAD_OBJECT]);
    uint64_t string = read_reference(process, object, jvm->thread_name_offset);
    uint64_t array = read_reference(process, string, jvm->string_value_offset);
    uint8_t bytes[2 * RUNTIME_THREAD_NAME_BYTES], is_wide;
    size_t size_bytes = runtime_read_u32(process, array + jvm->array_length_offset);
    size_bytes = MIN(size_bytes, sizeof(bytes));
    bool is_padded = jvm->array_length_offset == 16 && jvm->layout.version < 25;
    out[0] = '\0';
    if (runtime_read(process, string + jvm->string_coder_offset, &is_wide, 1) &&
        runtime_read(process, array + jvm->array_length_offset + (is_padded ? 8 : 4), bytes,
                     size_bytes))
        jvm_text_from_string(cursor_over(bytes, size_bytes), is_wide, out,
                             RUNTIME_THREAD_NAME_BYTES);
}

static bool has_stack(struct runtime_process *process, uint64_t thread, uint64_t sp) {
    uint64_t base = jvm_read(process, thread, JVM_THREAD_STACK_BASE, 8);
    return sp < base && base - sp <= jvm_read(process, thread, JVM_THREAD_STACK_SIZE, 8);
}

static uint64_t find_thread(struct runtime_process *process, uint64_t sp) {
    if (jvm_of(process)->layout.version < 17) {
        uint64_t thread = jvm_read_static(process, JVM_FIRST_THREAD_AT);
        for (size_t i = 0; thread && i < MAX_THREADS; i++) {
            if (has_stack(process, thread, sp))
                return thread;
            thread = jvm_read(process, thread, JVM_THREAD_NEXT, 8);
        }
        return 0;
    }
    uint64_t list = jvm_read_static(process, JVM_THREAD_LIST_AT), threads[MAX_THREADS];
    size_t count = jvm_read(process, list, JVM_LIST_LENGTH, 4);
    count = MIN(count, MAX_THREADS);
    runtime_read(process, jvm_read(process, list, JVM_LIST_THREADS, 8), threads, 8 * count);
    for (size_t i = 0; i < count; i++)
        if (has_stack(process, threads[i], sp))
            return threads[i];
    return 0;
}

/* A new thread may have been given the sampled one's stack. So the ids must agree; or else, as in a
 * container, the same thread must have had that stack before this sample, and after an earlier. */
static void refresh(struct runtime_stack *stack, struct known_thread *known, uint64_t sp,
                    uint64_t thread) {
    struct runtime_process *process = stack->process;
    thread = thread ?: known->address;
    if (!has_stack(process, thread, sp))
        thread = find_thread(process, sp);
    uint32_t own_id = (uint32_t)jvm_read(process, jvm_read(process, thread, JVM_THREAD_OS, 8),
                                         JVM_OS_THREAD_ID, 4);
    known->is_sure = own_id && (own_id == (uint32_t)stack->sample->tid || own_id == known->own_id);
    known->address = thread;
    known->own_id = own_id;
    if (known->is_sure)
        read_name(process, thread, known->name);
    known->read_ns = monotonic_ns();
}

void jvm_name_thread(struct runtime_stack *stack, uint64_t sp, uint64_t thread) {
    struct runtime_process *process = stack->process;
    if (!jvm_of(process)->thread_name_offset || !sp)
        return;
    struct runtime_key key = {{JVM_CACHED_THREAD, (uint32_t)stack->sample->tid}};
    struct known_thread *known =
        runtime_cache_find(process, key) ?: runtime_cache_add(process, key, sizeof(*known));
    if (!known)
        return;
    int64_t kept_ns = known->is_sure ? NAME_NS : known->address || thread ? 0 : NO_THREAD_NS;
    if (!known->read_ns || known->read_ns + kept_ns <= stack->sample->time_ns)
        refresh(stack, known, sp, thread);
    if (known->is_sure && strlen(known->name) > KERNEL_NAME_BYTES)
        stack_name_thread(stack, known->name);
}
