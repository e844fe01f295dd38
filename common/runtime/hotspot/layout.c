#include "runtime/hotspot/layout.h"

#include "runtime/hotspot/jvm.h"

#define MAX_ENTRIES 4096
#define MAX_OFFSET 8192
#define ENTRY_NAME_BYTES 64

static const uint32_t supported_versions[] = {11, 17, 21, 25};

/* A fact has a row for each name that it has had. One without a field is the size of a type. */
static const struct row {
    enum jvm_fact fact;
    const char *type, *field;
    uint8_t since, before; /* the versions that must have it, where not all do */
} rows[] = {
    {JVM_THREAD_COUNT_AT, "Threads", "_number_of_threads"},
    {JVM_VERSION_AT, "Abstract_VM_Version", "_vm_major_version"},
    {JVM_DESCRIPTION_AT, "Abstract_VM_Version", "_s_internal_vm_info_string"},
    {JVM_CODE_HEAPS_AT, "CodeCache", "_heaps"},
    {JVM_INTERPRETER_AT, "AbstractInterpreter", "_code"},
    {JVM_CALL_STUB_RETURN_AT, "StubRoutines", "_call_stub_return_address"},
    {JVM_COUNTERS_AT, "PerfMemory", "_prologue"},
    {JVM_OOP_BASE_AT, "Universe", "_narrow_oop._base"},
    {JVM_OOP_BASE_AT, "CompressedOops", "_narrow_oop._base"},
    {JVM_OOP_BASE_AT, "CompressedOops", "_base"},
    {JVM_OOP_SHIFT_AT, "Universe", "_narrow_oop._shift"},
    {JVM_OOP_SHIFT_AT, "CompressedOops", "_narrow_oop._shift"},
    {JVM_OOP_SHIFT_AT, "CompressedOops", "_shift"},
    {JVM_ARRAY_LENGTH, "GenericGrowableArray", "_len"},
    {JVM_ARRAY_LENGTH, "GrowableArrayBase", "_len"},
    {JVM_ARRAY_DATA, "GrowableArray<int>", "_data"},
    {JVM_HEAP_MEMORY, "CodeHeap", "_memory"},
    {JVM_HEAP_SEGMENT_MAP, "CodeHeap", "_segmap"},
    {JVM_HEAP_SEGMENT_SHIFT, "CodeHeap", "_log2_segment_size"},
    {JVM_SPACE_LOW, "VirtualSpace", "_low_boundary"},
    {JVM_SPACE_HIGH, "VirtualSpace", "_high_boundary"},
    {JVM_BLOCK_BYTES, "HeapBlock"},
    {JVM_BLOCK_USED, "HeapBlock::Header", "_used"},
    {JVM_QUEUE_BUFFER, "StubQueue", "_stub_buffer"},
    {JVM_QUEUE_END, "StubQueue", "_queue_end"},
    {JVM_CODELET_SIZE, "InterpreterCodelet", "_size"},
    {JVM_CODELET_DESCRIPTION, "InterpreterCodelet", "_description"},
    {JVM_BLOB_BYTES, "CodeBlob"},
    {JVM_BLOB_NAME, "CodeBlob", "_name"},
    {JVM_BLOB_SIZE, "CodeBlob", "_size"},
    {JVM_BLOB_HEADER_SIZE, "CodeBlob", "_header_size"},
    {JVM_BLOB_FRAME_WORDS, "CodeBlob", "_frame_size"},
    {JVM_NMETHOD_BYTES, "nmethod"},
    {JVM_NMETHOD_METHOD, "CompiledMethod", "_method"},
    {JVM_NMETHOD_METHOD, "nmethod", "_method"},
    {JVM_NMETHOD_COMPILE_ID, "nmethod", "_compile_id"},
    {JVM_NMETHOD_ENTRY, "nmethod", "_verified_entry_point"},
    {JVM_NMETHOD_ENTRY, "nmethod", "_verified_entry_offset"},
    {JVM_NMETHOD_OSR_ENTRY, "nmethod", "_osr_entry_point"},
    {JVM_NMETHOD_DEOPT_HANDLER, "CompiledMethod", "_deopt_handler_begin"},
    {JVM_NMETHOD_DEOPT_HANDLER, "nmethod", "_deopt_handler_offset"},
    {JVM_NMETHOD_DEOPT_HANDLE_HANDLER, "CompiledMethod", "_deopt_mh_handler_begin"},
    {JVM_NMETHOD_DEOPT_HANDLE_HANDLER, "nmethod", "_deopt_mh_handler_offset"},
    {JVM_NMETHOD_ORIGINAL_PC, "nmethod", "_orig_pc_offset"},
    {JVM_NMETHOD_PCS, "nmethod", "_scopes_pcs_offset"},
    {JVM_NMETHOD_SCOPES, "CompiledMethod", "_scopes_data_begin"},
    {JVM_NMETHOD_SCOPES, "nmethod", "_scopes_data_offset"},
    {JVM_PC_BYTES, "PcDesc"},
    {JVM_PC_OFFSET, "PcDesc", "_pc_offset"},
    {JVM_PC_SCOPE, "PcDesc", "_scope_decode_offset"},
    {JVM_METHOD_CONST, "Method", "_constMethod"},
    {JVM_CONST_BYTES, "ConstMethod"},
    {JVM_CONST_POOL, "ConstMethod", "_constants"},
    {JVM_CONST_WORDS, "ConstMethod", "_constMethod_size"},
    {JVM_CONST_FLAGS, "ConstMethod", "_flags"},
    {JVM_CONST_FLAGS, "ConstMethod", "_flags._flags"},
    {JVM_CONST_CODE_SIZE, "ConstMethod", "_code_size"},
    {JVM_CONST_NAME, "ConstMethod", "_name_index"},
    {JVM_POOL_BYTES, "ConstantPool"},
    {JVM_POOL_CLASS, "ConstantPool", "_pool_holder"},
    {JVM_POOL_LENGTH, "ConstantPool", "_length"},
    {JVM_CLASS_NAME, "Klass", "_name"},
    {JVM_CLASS_POOL, "InstanceKlass", "_constants"},
    {JVM_CLASS_LOADER_DATA, "Klass", "_class_loader_data"},
    {JVM_LOADER_OBJECT, "ClassLoaderData", "_class_loader"},
    {JVM_LOADER_IS_FOR_ONE_CLASS, "ClassLoaderData", "_is_anonymous"},
    {JVM_LOADER_IS_FOR_ONE_CLASS, "ClassLoaderData", "_is_unsafe_anonymous"},
    {JVM_LOADER_IS_FOR_ONE_CLASS, "ClassLoaderData", "_has_class_mirror_holder"},
    {JVM_SYMBOL_LENGTH, "Symbol", "_length"},
    {JVM_SYMBOL_BODY, "Symbol", "_body"},
    {JVM_WRAPPER_ANCHOR, "JavaCallWrapper", "_anchor"},
    {JVM_ANCHOR_SP, "JavaFrameAnchor", "_last_Java_sp"},
    {JVM_ANCHOR_PC, "JavaFrameAnchor", "_last_Java_pc"},
    {JVM_ANCHOR_FP, "JavaFrameAnchor", "_last_Java_fp"},
    {JVM_THREAD_OBJECT, "JavaThread", "_threadObj"},
    {JVM_THREAD_STACK_BASE, "JavaThread", "_stack_base"},
    {JVM_THREAD_STACK_BASE, "Thread", "_stack_base"},
    {JVM_THREAD_STACK_SIZE, "JavaThread", "_stack_size"},
    {JVM_THREAD_STACK_SIZE, "Thread", "_stack_size"},
    {JVM_THREAD_OS, "JavaThread", "_osthread"},
    {JVM_THREAD_OS, "Thread", "_osthread"},
    {JVM_OS_THREAD_ID, "OSThread", "_thread_id"},

    {JVM_CLASS_SOURCE_FILE, "InstanceKlass", "_source_file_name_index", .before = 17},
    {JVM_FIRST_THREAD_AT, "Threads", "_thread_list", .before = 17},
    {JVM_THREAD_NEXT, "JavaThread", "_next", .before = 17},

    {JVM_POOL_SOURCE_FILE, "ConstantPool", "_source_file_name_index", .since = 17},
    {JVM_THREAD_LIST_AT, "ThreadsSMRSupport", "_java_thread_list", .since = 17},
    {JVM_LIST_LENGTH, "ThreadsList", "_length", .since = 17},
    {JVM_LIST_THREADS, "ThreadsList", "_threads", .since = 17},

    {JVM_BLOB_CODE, "CodeBlob", "_code_begin", .before = 25},
    {JVM_NMETHOD_METADATA, "nmethod", "_metadata_offset", .before = 25},
    {JVM_NMETHOD_DEPENDENCIES, "nmethod", "_dependencies_offset", .before = 25},

    {JVM_BLOB_CODE_OFFSET, "CodeBlob", "_code_offset", .since = 25},
    {JVM_BLOB_RELOCATION_SIZE, "CodeBlob", "_relocation_size", .since = 25},
    {JVM_BLOB_MUTABLE, "CodeBlob", "_mutable_data", .since = 25},
    {JVM_BLOB_MUTABLE_SIZE, "CodeBlob", "_mutable_data_size", .since = 25},
    {JVM_NMETHOD_IMMUTABLE, "nmethod", "_immutable_data", .since = 25},
    {JVM_NMETHOD_IMMUTABLE_SIZE, "nmethod", "_immutable_data_size", .since = 25},
};

struct reading {
    struct runtime_process *process;
    uint64_t values[JVM_FACTS];
    bool is_found[JVM_FACTS], is_static[JVM_FACTS];
};

static uint64_t exported(const struct reading *reading, const char *name) {
    return runtime_read_u64(reading->process, runtime_symbol(reading->process, name).address);
}

static void note(struct reading *reading, const char *type, const char *field, uint64_t value,
                 bool is_static) {
    for (const struct row *row = rows; row < rows + ARRAY_LEN(rows); row++)
        if (streq(row->type, type) && streq(row->field ?: "", field)) {
            reading->values[row->fact] = value;
            reading->is_found[row->fact] = true;
            reading->is_static[row->fact] = is_static;
        }
}

static bool is_wanted(const char *type) {
    for (size_t i = 0; i < ARRAY_LEN(rows); i++)
        if (streq(rows[i].type, type))
            return true;
    return false;
}

static bool read_name(const struct reading *reading, const struct jvm_object *entry,
                      uint64_t offset, char *name) {
    return runtime_read_text(reading->process, jvm_field(entry, offset, 8), name, ENTRY_NAME_BYTES);
}

static void read_fields(struct reading *reading) {
    uint64_t at = exported(reading, "gHotSpotVMStructs");
    uint64_t stride = exported(reading, "gHotSpotVMStructEntryArrayStride");
    uint64_t type_at = exported(reading, "gHotSpotVMStructEntryTypeNameOffset");
    uint64_t field_at = exported(reading, "gHotSpotVMStructEntryFieldNameOffset");
    uint64_t static_at = exported(reading, "gHotSpotVMStructEntryIsStaticOffset");
    uint64_t offset_at = exported(reading, "gHotSpotVMStructEntryOffsetOffset");
    uint64_t address_at = exported(reading, "gHotSpotVMStructEntryAddressOffset");
    struct jvm_object entry = {};
    char type[ENTRY_NAME_BYTES], field[ENTRY_NAME_BYTES];
    for (size_t i = 0; i < MAX_ENTRIES && jvm_read_object(reading->process, at, stride, &entry) &&
                       read_name(reading, &entry, type_at, type);
         i++, at += stride) {
        bool is_static = jvm_field(&entry, static_at, 4);
        if (is_wanted(type) && read_name(reading, &entry, field_at, field))
            note(reading, type, field, jvm_field(&entry, is_static ? address_at : offset_at, 8),
                 is_static);
    }
}

static void read_sizes(struct reading *reading) {
    uint64_t at = exported(reading, "gHotSpotVMTypes");
    uint64_t stride = exported(reading, "gHotSpotVMTypeEntryArrayStride");
    uint64_t type_at = exported(reading, "gHotSpotVMTypeEntryTypeNameOffset");
    uint64_t size_at = exported(reading, "gHotSpotVMTypeEntrySizeOffset");
    struct jvm_object entry = {};
    char type[ENTRY_NAME_BYTES];
    for (size_t i = 0; i < MAX_ENTRIES && jvm_read_object(reading->process, at, stride, &entry) &&
                       read_name(reading, &entry, type_at, type);
         i++, at += stride)
        note(reading, type, "", jvm_field(&entry, size_at, 8), false);
}

/* The tables are filled as the library is loaded, and the interpreter is generated later still. A
 * JVM starts its second Java thread after both. The count's address is kept for the next try. */
static bool has_started(struct runtime_process *process) {
    struct runtime_key key = {{JVM_CACHED_START}};
    uint64_t *count_at = runtime_cache_find(process, key);
    if (!count_at) {
        struct reading reading = {process};
        read_fields(&reading);
        uint64_t address = reading.values[JVM_THREAD_COUNT_AT];
        if (!address || !(count_at = runtime_cache_add(process, key, sizeof(*count_at))))
            return false;
        *count_at = address;
    }
    return runtime_read_u32(process, *count_at) > 1;
}

static int check_build(struct runtime_process *process, const struct jvm_layout *layout,
                       struct error *err) {
    char text[256];
    runtime_read_text(process, runtime_read_u64(process, layout->of[JVM_DESCRIPTION_AT]), text,
                      sizeof(text));
    /* Up to Java 8, HotSpot had numbers of its own, and the last was 25. */
    if (strstr(text, " JRE (1."))
        return error_set(err, ERROR_UNSUPPORTED,
                         "perfd reads HotSpot 11, 17, 21 and 25, and this is Java 8 or older");
    bool is_supported = false;
    for (size_t i = 0; i < ARRAY_LEN(supported_versions); i++)
        is_supported |= supported_versions[i] == layout->version;
    if (!is_supported)
        return error_set(err, ERROR_UNSUPPORTED,
                         "perfd reads HotSpot 11, 17, 21 and 25, and this is %u", layout->version);
    const char *build = strstr(text, "debug ") ? "debug" : strstr(text, " Zero ") ? "Zero" : NULL;
    return build ? error_set(err, ERROR_UNSUPPORTED, "perfd cannot read a %s build of HotSpot %u",
                             build, layout->version)
                 : 0;
}

int jvm_layout_read(struct runtime_process *process, struct jvm_layout *ret, struct error *err) {
    if (!has_started(process))
        return -EAGAIN;
    struct reading reading = {process};
    read_fields(&reading);
    read_sizes(&reading);
    struct jvm_layout layout = {runtime_read_u32(process, reading.values[JVM_VERSION_AT])};
    memcpy(layout.of, reading.values, sizeof(layout.of));
    if (!layout.version)
        return -EAGAIN;
    int r = check_build(process, &layout, err);
    if (r < 0)
        return r;
    for (const struct row *row = rows; row < rows + ARRAY_LEN(rows); row++) {
        if (layout.version < row->since || (row->before && layout.version >= row->before))
            continue;
        uint64_t limit = !row->field ? JVM_MAX_TYPE_BYTES : MAX_OFFSET;
        if (!reading.is_found[row->fact] ||
            (!reading.is_static[row->fact] && layout.of[row->fact] > limit))
            return error_set(err, ERROR_UNSUPPORTED,
                             "perfd cannot read this build of HotSpot %u, whose %s differs",
                             layout.version, row->type);
    }
    *ret = layout;
    return 0;
}
