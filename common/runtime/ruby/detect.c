#include "runtime/ruby/detect.h"

#include "machine/instruction.h"
#include "runtime/ruby/ruby.h"
#include "runtime/ruby/ruby_probe.h"

#define MAX_FUNCTION_BYTES 8192

struct code {
    uint8_t bytes[MAX_FUNCTION_BYTES];
    uint64_t start, next, end;
};

static void read_code(struct runtime_process *process, struct runtime_symbol function,
                      struct code *ret) {
    size_t size_bytes = MIN(function.size_bytes, sizeof(ret->bytes));
    ret->start = ret->next = ret->end = function.address;
    if (runtime_read_file(process, function.address, ret->bytes, size_bytes))
        ret->end += size_bytes;
}

static bool next_instruction(struct code *code, struct instruction *ret) {
    if (code->next == code->end ||
        !instruction_decode(&machine_x86_64, code->bytes + (code->next - code->start),
                            code->end - code->next, code->next, ret))
        return false;
    code->next += ret->size_bytes;
    return true;
}

/* rb_thread_current() begins by passing the slot of ruby_current_ec to __tls_get_addr(). A
 * call through a register is that of a TLS descriptor, whose slot has other contents. */
static uint64_t find_context_slot(struct runtime_process *process) {
    struct code code;
    read_code(process, runtime_symbol(process, "rb_thread_current"), &code);
    uint64_t slot = 0;
    for (struct instruction in; next_instruction(&code, &in); slot = in.data_address)
        if (in.flow != FLOW_NEXT)
            return in.flow == FLOW_CALL && (in.target || in.data_address) ? slot : 0;
    return 0;
}

/* In the file it has the last of the predefined ids, and no tables yet. */
static bool is_symbol_table(struct runtime_process *process, uint64_t address) {
    uint64_t words[4];
    return runtime_read_file(process, address, words, sizeof(words)) && words[0] >= 128 &&
           words[0] < RUBY_OPERATOR_IDS && !(words[1] | words[2] | words[3]);
}

/* rb_sym_all_symbols() uses ruby_global_symbols, or one member of it. */
static uint64_t find_symbol_table(struct runtime_process *process) {
    struct code code;
    read_code(process, runtime_symbol(process, "rb_sym_all_symbols"), &code);
    for (struct instruction in; next_instruction(&code, &in);) {
        if (in.data_address && is_symbol_table(process, in.data_address - RUBY_SYMBOLS_BY_TEXT))
            return in.data_address - RUBY_SYMBOLS_BY_TEXT;
        if (in.data_address && is_symbol_table(process, in.data_address))
            return in.data_address;
    }
    return 0;
}

/* rb_iseq_eval() ends by calling vm_exec(), or jumping to it. */
static uint64_t find_exec_start(struct runtime_process *process) {
    struct code code;
    read_code(process, runtime_symbol(process, "rb_iseq_eval"), &code);
    uint64_t called = 0;
    for (struct instruction in; next_instruction(&code, &in) && in.flow != FLOW_RETURN;) {
        if (in.flow == FLOW_JUMP && (in.target < code.start || in.target >= code.end))
            return in.target;
        called = in.flow == FLOW_CALL ? in.target : called;
    }
    return called;
}

/* It ends with the last of its instructions that any of them jumps to. */
static uint64_t find_function_end(struct runtime_process *process, uint64_t start) {
    struct code code;
    read_code(process, (struct runtime_symbol){start, MAX_FUNCTION_BYTES}, &code);
    uint64_t furthest = start;
    bool has_returned = false;
    for (struct instruction in; next_instruction(&code, &in);) {
        if ((in.flow == FLOW_JUMP || in.flow == FLOW_BRANCH) && in.target < code.end)
            furthest = MAX(furthest, in.target);
        has_returned |= in.flow == FLOW_RETURN;
        if (has_returned && code.next > furthest && in.flow != FLOW_NEXT && in.flow != FLOW_BRANCH)
            break;
    }
    return code.next;
}

static void find_exec(struct runtime_process *process, struct ruby *ruby) {
    struct runtime_symbol exec = runtime_symbol(process, "rb_vm_exec");
    ruby->exec_start = exec.address ? exec.address : find_exec_start(process);
    ruby->exec_end = exec.address ? exec.address + exec.size_bytes
                                  : find_function_end(process, ruby->exec_start);
}

static bool uses_offset(struct runtime_process *process, const char *function, uint16_t offset) {
    struct code code;
    read_code(process, runtime_symbol(process, function), &code);
    for (struct instruction in; next_instruction(&code, &in);)
        if (in.displacement == offset)
            return true;
    return false;
}

/* These are the offsets that another patch release or configuration is likeliest to move. */
static bool agrees_with_code(struct runtime_process *process, const struct ruby_layout *layout) {
    return uses_offset(process, "rb_iseq_label", layout->body.label) &&
           uses_offset(process, "rb_iseq_first_lineno", layout->body.first_line) &&
           (!layout->shape.list ||
            uses_offset(process, "rb_shape_get_shape_by_id", layout->shape.list));
}

static void read_constant(struct runtime_process *process, const char *name, void *out,
                          size_t room_bytes) {
    struct runtime_symbol symbol = runtime_symbol(process, name);
    runtime_read_file(process, symbol.address, out, MIN(symbol.size_bytes, room_bytes));
}

int ruby_detect(struct runtime_process *process, struct error *err) {
    if (!runtime_symbol(process, ruby_ops.marker).address)
        return -ENOENT;
    char version[32] = "", platform[64] = "";
    int32_t api[2] = {}, patch_level = 0;
    read_constant(process, "ruby_version", version, sizeof(version) - 1);
    read_constant(process, "ruby_platform", platform, sizeof(platform) - 1);
    read_constant(process, "ruby_api_version", api, sizeof(api));
    read_constant(process, "ruby_patchlevel", &patch_level, sizeof(patch_level));

    struct ruby *ruby = process->state;
    ruby->layout = api[0] == 3 ? ruby_layout_of((unsigned)api[1]) : NULL;
    if (!ruby->layout)
        return error_set(err, ERROR_UNSUPPORTED, "perfd reads Ruby 3.1 to 3.4, and this is %s",
                         version[0] ? version : "an unknown version");
    if (patch_level < 0)
        return error_set(err, ERROR_UNSUPPORTED, "perfd cannot read a prerelease of Ruby %s",
                         version);
    if (strstr(platform, "musl"))
        return error_set(err, ERROR_UNSUPPORTED, "perfd cannot read Ruby %s built for musl",
                         version);

    ruby->context_slot = find_context_slot(process);
    ruby->symbols = find_symbol_table(process);
    ruby->basic_object = runtime_symbol(process, "rb_cBasicObject").address;
    ruby->vm = runtime_symbol(process, "ruby_current_vm_ptr").address;
    find_exec(process, ruby);
    if (!ruby->context_slot || !ruby->symbols || ruby->exec_end <= ruby->exec_start ||
        !agrees_with_code(process, ruby->layout))
        return error_set(err, ERROR_UNSUPPORTED,
                         "perfd cannot read this build of Ruby %s; it needs an optimized one, "
                         "configured with --enable-shared and without TLS descriptors",
                         version);
    ruby_probe_build(process->probe, ruby);
    return 0;
}
