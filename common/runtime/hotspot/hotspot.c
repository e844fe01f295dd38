#include "runtime/hotspot/hotspot.h"

#include "runtime/hotspot/code_cache.h"
#include "runtime/hotspot/threads.h"
#include "runtime/hotspot/walk.h"

static bool find_code(struct runtime_process *process) {
    struct jvm *jvm = jvm_of(process);
    uint64_t queue = jvm_read_static(process, JVM_INTERPRETER_AT);
    jvm->interpreter_start = jvm_read(process, queue, JVM_QUEUE_BUFFER, 8);
    jvm->interpreter_end = jvm->interpreter_start + jvm_read(process, queue, JVM_QUEUE_END, 4);
    jvm->call_stub_return = jvm_read_static(process, JVM_CALL_STUB_RETURN_AT);
    return jvm_code_heaps_read(process) && jvm_is_generated(jvm, jvm->interpreter_start) &&
           jvm_is_generated(jvm, jvm->interpreter_end) &&
           jvm_is_generated(jvm, jvm->call_stub_return);
}

static void find_loaders(struct runtime_process *process) {
    struct jvm *jvm = jvm_of(process);
    jvm->boot_loader_data_at =
        runtime_symbol(process, "_ZN15ClassLoaderData27_the_null_class_loader_dataE").address;
    jvm->system_loader_at =
        runtime_symbol(process, "_ZN16SystemDictionary19_java_system_loaderE").address;
    jvm->platform_loader_at =
        runtime_symbol(process, "_ZN16SystemDictionary21_java_platform_loaderE").address;
}

static int read_jvm(struct runtime_process *process, struct error *err) {
    struct jvm *jvm = jvm_of(process);
    int r = jvm_layout_read(process, &jvm->layout, err);
    if (r < 0)
        return r;
    if (!find_code(process))
        return error_set(err, ERROR_UNSUPPORTED,
                         "perfd cannot read the code cache of this build of HotSpot %u",
                         jvm->layout.version);
    find_loaders(process);
    jvm_threads_start(process);
    jvm_history_start(process);
    return 0;
}

static int detect(struct runtime_process *process, struct error *err) {
    uint64_t marker = runtime_symbol(process, hotspot_ops.marker).address;
    if (!marker)
        return -ENOENT;
    if (!runtime_symbol(process, "gHotSpotVMStructs").address)
        return error_set(err, ERROR_UNSUPPORTED, "perfd reads HotSpot, and this is another JVM");
    int r = read_jvm(process, err);
    uint8_t byte;
    if (r < 0 && !runtime_read(process, marker, &byte, sizeof(byte)))
        return error_set(err, ERROR_UNSUPPORTED,
                         "the JVM had ended, or its memory could not be read");
    return r;
}

const struct runtime_ops hotspot_ops = {
    .language = LANGUAGE_JAVA,
    .file_names = (const char *const[]){"libjvm.so*", NULL},
    .marker = "JNI_CreateJavaVM",
    .symbols =
        (const char *const[]){
            "JNI_CreateJavaVM",
            "gHotSpotVM*",
            "UseCompactObjectHeaders",
            "UseCompressedClassPointers",
            "UseCompressedOops",
            "_ZN13CompileBroker15_compilation_idE",
            "_ZN14NMethodSweeper11_traversalsE",
            "_ZN15ClassLoaderData27_the_null_class_loader_dataE",
            "_ZN16SystemDictionary19_java_system_loaderE",
            "_ZN16SystemDictionary21_java_platform_loaderE",
            "_ZN16java_lang_String1*",
            "_ZN16java_lang_Thread12_name_offsetE",
            "_ZN9CodeCache9_gc_epochE",
            NULL,
        },
    .state_bytes = sizeof(struct jvm),
    .walks_stack = true,
    .detect = detect,
    .walk = jvm_walk_stack,
};
