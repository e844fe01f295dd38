#include "runtime/v8/layout.h"

#include <stdio.h>

#define VERSION_SYMBOL(part) "_ZN2v88internal7Version6" part "_E"
#define BUILTINS_SYMBOL "v8_Default_embedded_blob_code_"
#define BYTECODES_SYMBOL "_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE"
#define ENTRY_SYMBOL "Builtins_JSEntry"

#define LEAST_BUILTINS_BYTES (1280 * KIB)
#define MAX_VALUE 4096
#define ROOT_REGISTER_BIAS 128

const char *const v8_symbols[] = {
    V8_MARKER_SYMBOL,
    "v8dbg_*",
    VERSION_SYMBOL("major"),
    VERSION_SYMBOL("minor"),
    BUILTINS_SYMBOL "*",
    BYTECODES_SYMBOL,
    ENTRY_SYMBOL,
    NULL,
};

static const struct v8_isolate_offsets isolates[] = {
#include "runtime/v8/isolate_offsets.inc"
};

#define FIELD(name) offsetof(struct v8_layout, name)
#define SHARED "class_SharedFunctionInfo__"

/* The first symbol that the file has gives the value. `otherwise` is for the versions with none. */
static const struct {
    size_t field;
    const char *symbols[3];
    int32_t otherwise;
} fields[] = {
    {FIELD(function_shared), {"class_JSFunction__shared__SharedFunctionInfo"}},
    {FIELD(shared_scope),
     {SHARED "name_or_scope_info__Object", SHARED "name_or_scope_info__Tagged_Object_",
      SHARED "name_or_scope_info__Tagged_NameOrScopeInfoT_"}},
    {FIELD(shared_script),
     {SHARED "script_or_debug_info__HeapObject", SHARED "script__Tagged_HeapObject_"}},
    {FIELD(shared_flags), {SHARED "flags__int"}},
    {FIELD(scope_first_variable), {"scopeinfo_idx_first_vars"}},
    {FIELD(bytecode_data), {"class_BytecodeArray__data__uintptr_t"}},
    {FIELD(stream_instructions), {"class_InstructionStream__instruction_start__uintptr_t"}},
    {FIELD(code_deoptimization), {"class_Code__deoptimization_data__FixedArray"}, 8},
    {FIELD(code_start), {"class_Code__instruction_start__Address"}, 40},
    {FIELD(code_flags), {"class_Code__flags__uint32_t"}, 48},
    {FIELD(code_size), {"class_Code__instruction_size__int"}, 56},
    {FIELD(baseline_kind), {"CodeKindBaseline"}},
    {FIELD(literals_index), {"DeoptimizationDataLiteralArrayIndex"}},
    {FIELD(shared_index),
     {"DeoptimizationDataSharedFunctionInfoIndex",
      "DeoptimizationDataWrappedSharedFunctionInfoIndex"}},
    {FIELD(inlinings_index), {"DeoptimizationDataInliningPositionsIndex"}},
    {FIELD(shared_type), {"type_SharedFunctionInfo__SHARED_FUNCTION_INFO_TYPE"}},
    {FIELD(scope_type), {"type_ScopeInfo__SCOPE_INFO_TYPE"}},
    {FIELD(script_type), {"type_Script__SCRIPT_TYPE"}},
    {FIELD(oddball_type), {"type_Oddball__ODDBALL_TYPE"}},
    {FIELD(bytecode_type), {"type_BytecodeArray__BYTECODE_ARRAY_TYPE"}},
    {FIELD(code_type), {"type_Code__CODE_TYPE"}},
};

static const struct {
    const char *symbol;
    int32_t value;
} expectations[] = {
    {"TaggedSize", 8}, /* 4 with compressed pointers */
    {"class_Map__instance_type__uint16_t", V8_MAP_TYPE},
    {"class_FixedArray__data__uintptr_t", V8_ARRAY_DATA},
    {"class_String__length__int32_t", V8_STRING_LENGTH},
    {"class_SeqOneByteString__chars__char", V8_STRING_DATA},
    {"class_ConsString__second__String", V8_STRING_SECOND},
    {"FirstNonstringType", V8_FIRST_NONSTRING},
    {"class_Script__source__Object", V8_SCRIPT_SOURCE},
    {"class_Script__name__Object", V8_SCRIPT_NAME},
    {"class_Script__line_ends__Object", V8_SCRIPT_ID - 8},
    {"scopeinfo_idx_ncontextlocals", V8_SCOPE_LOCAL_COUNT / 8 - 1},
    {"off_fp_function", V8_FRAME_FUNCTION},
    {"off_fp_bytecode_array", V8_FRAME_BYTECODE},
    {"off_fp_bytecode_offset", V8_FRAME_BYTECODE_OFFSET},
    {"frametype_EntryFrame", V8_MARKER_ENTRY / 2},
    {"frametype_ConstructEntryFrame", V8_MARKER_CONSTRUCT_ENTRY / 2},
};

static bool read_number(struct runtime_process *process, const char *symbol, int32_t *ret) {
    uint64_t address = runtime_symbol(process, symbol).address;
    int32_t value;
    if (!address || !runtime_read_file(process, address, &value, sizeof(value)))
        return false;
    *ret = value;
    return true;
}

static bool read_debug_number(struct runtime_process *process, const char *name, int32_t *ret) {
    char symbol[128];
    snprintf(symbol, sizeof(symbol), "v8dbg_%s", name);
    return read_number(process, symbol, ret);
}

/* Returns the symbol that is missing or has a value that cannot be right, or NULL. */
static const char *read_fields(struct runtime_process *process, struct v8_layout *layout) {
    for (size_t i = 0; i < ARRAY_LEN(expectations); i++) {
        int32_t value;
        if (!read_debug_number(process, expectations[i].symbol, &value) ||
            value != expectations[i].value)
            return expectations[i].symbol;
    }
    for (size_t i = 0; i < ARRAY_LEN(fields); i++) {
        int32_t value = fields[i].otherwise;
        for (size_t j = 0; j < ARRAY_LEN(fields[i].symbols) && fields[i].symbols[j]; j++)
            if (read_debug_number(process, fields[i].symbols[j], &value))
                break;
        if (value <= 0 || value > MAX_VALUE)
            return fields[i].symbols[0];
        memcpy((char *)layout + fields[i].field, &value, sizeof(value));
    }
    int32_t wrapper = 0;
    read_debug_number(process, "class_BytecodeArray__wrapper__Tagged_BytecodeWrapper_", &wrapper);
    layout->bytecode_positions = wrapper ? 24 : 32;
    return NULL;
}

/* The operand that follows those bytes of an instruction, and the address after it. */
static bool find_operand(const uint8_t *code, size_t code_bytes, const char *opcode,
                         size_t opcode_bytes, int64_t *ret_operand, uint64_t *ret_end) {
    const uint8_t *found = memmem(code, code_bytes - sizeof(int32_t), opcode, opcode_bytes);
    if (!found)
        return false;
    int32_t operand;
    memcpy(&operand, found + opcode_bytes, sizeof(operand));
    *ret_operand = operand;
    *ret_end = (uint64_t)(found - code) + opcode_bytes + sizeof(operand);
    return true;
}

/* Isolate::GetCurrent() does nothing but read the variable, in one of the ABI's few ways. */
static bool find_isolate_variable(struct runtime_process *process, struct v8_layout *layout) {
    static const struct {
        const char *opcode;
        size_t opcode_bytes;
        enum v8_tls_model model;
    } ways[] = {
        {"\x66\x48\x8d\x3d", 4, V8_TLS_DYNAMIC},                        /* lea x(%rip), %rdi */
        {"\x64\x48\x8b\x04\x25\0\0\0\0\x48\x8d\x80", 12, V8_TLS_FIXED}, /* lea x(%fs:0), %rax */
        {"\x64\x48\x8b\x04\x25", 5, V8_TLS_FIXED},                      /* mov %fs:x, %rax */
        {"\x48\xc7\xc0", 3, V8_TLS_FIXED},                              /* mov $x, %rax */
        {"\x48\x8b\x05", 3, V8_TLS_LOADED},                             /* mov x(%rip), %rax */
    };
    uint64_t address = runtime_symbol(process, V8_MARKER_SYMBOL).address, end;
    uint8_t code[48];
    int64_t operand;
    runtime_read_file(process, address, code, sizeof(code));
    if (find_operand(code, 5, "\xe9", 1, &operand, &end)) { /* jmp */
        address += end + (uint64_t)operand;
        runtime_read_file(process, address, code, sizeof(code));
    }
    uint64_t first_end = UINT64_MAX;
    for (size_t i = 0; i < ARRAY_LEN(ways); i++) {
        bool is_fixed = ways[i].model == V8_TLS_FIXED;
        if (find_operand(code, sizeof(code), ways[i].opcode, ways[i].opcode_bytes, &operand,
                         &end) &&
            end < first_end && (!is_fixed || operand < 0)) {
            first_end = end;
            layout->tls_model = ways[i].model;
            layout->tls = (uint64_t)operand + (is_fixed ? 0 : address + end);
        }
    }
    return first_end != UINT64_MAX;
}

/* Where the file has its symbol, JSEntry shows whether the row is right for this build. */
static bool entry_agrees(struct runtime_process *process, const struct v8_isolate_offsets *row) {
    uint64_t address = runtime_symbol(process, ENTRY_SYMBOL).address, end;
    uint8_t code[128];
    int64_t pushed, tested;
    return !address || (runtime_read_file(process, address, code, sizeof(code)) &&
                        find_operand(code, sizeof(code), "\x41\xff\xb5", 3, &pushed, &end) &&
                        find_operand(code, sizeof(code), "\x49\x8b\x85", 3, &tested, &end) &&
                        pushed + ROOT_REGISTER_BIAS == row->exit_fp &&
                        tested + ROOT_REGISTER_BIAS == row->entry_sp);
}

static void read_builtins(struct runtime_process *process, struct v8_layout *layout) {
    int32_t size_bytes = LEAST_BUILTINS_BYTES;
    read_number(process, BUILTINS_SYMBOL "size_", &size_bytes);
    layout->builtins_start = runtime_symbol(process, BUILTINS_SYMBOL).address;
    layout->builtins_bytes = (uint32_t)size_bytes;
    struct runtime_symbol sizes = runtime_symbol(process, BYTECODES_SYMBOL);
    if (sizes.size_bytes <= sizeof(layout->bytecode_bytes) &&
        runtime_read_file(process, sizes.address, layout->bytecode_bytes, sizes.size_bytes))
        layout->bytecode_count = (uint32_t)sizes.size_bytes / 3;
}

int v8_layout_read(struct runtime_process *process, struct v8_layout *layout, struct error *err) {
    int32_t major, minor;
    if (!runtime_symbol(process, V8_MARKER_SYMBOL).address)
        return -ENOENT;
    if (!read_number(process, VERSION_SYMBOL("major"), &major) ||
        !read_number(process, VERSION_SYMBOL("minor"), &minor))
        return error_set(err, ERROR_UNSUPPORTED,
                         "this build of V8 has no symbols for its version and layout");
    const struct v8_isolate_offsets *row = NULL;
    for (size_t i = 0; i < ARRAY_LEN(isolates); i++)
        row = isolates[i].major == major && isolates[i].minor == minor ? &isolates[i] : row;
    if (!row)
        return error_set(err, ERROR_UNSUPPORTED,
                         "perfd cannot read V8 %d.%d, only that of Node.js 20, 22 and 24", major,
                         minor);
    layout->isolate = *row;
    const char *symbol = read_fields(process, layout);
    if (symbol)
        return error_set(err, ERROR_UNSUPPORTED,
                         "perfd cannot read this build of V8 %d.%d, whose v8dbg_%s is missing or "
                         "unusual",
                         major, minor, symbol);
    if (!entry_agrees(process, row) || !find_isolate_variable(process, layout))
        return error_set(err, ERROR_UNSUPPORTED,
                         "perfd cannot find a thread's frames in this build of V8 %d.%d", major,
                         minor);
    read_builtins(process, layout);
    return 0;
}
