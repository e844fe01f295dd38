#include "v8_process.h"

#include "base/cleanup.h"
#include "runtime/v8/frame_probe.h"
#include "runtime/v8/heap.h"
#include "runtime/v8/v8.h"
#include "runtime/wire.h"

#define SMI(value) ((uint64_t)(value) << 32)
#define BUILTINS 0x900000
#define CODE_BYTES 32
#define ARRAY_TYPE 205

static const char source[] = "class Cart {\n"
                             "  total() {\n"
                             "    return tax();\n"
                             "  }\n"
                             "}\n"
                             "function tax() {\n"
                             "  return 1;\n"
                             "}\n"
                             "function run() {\n"
                             "  new Cart().total();\n"
                             "}\n"
                             "run();\n";

static const struct v8_layout layout = {
    .isolate = {13, 6, 0, 8, 16, 24, 32, true},
    .function_shared = 32,
    .shared_scope = 24,
    .shared_script = 40,
    .shared_flags = 56,
    .scope_first_variable = 5,
    .bytecode_data = 64,
    .bytecode_positions = 24,
    .stream_instructions = 32,
    .code_deoptimization = 8,
    .code_start = 40,
    .code_flags = 52,
    .code_size = 56,
    .baseline_kind = 10,
    .literals_index = 3,
    .shared_index = 7,
    .inlinings_index = 8,
    .shared_type = 282,
    .scope_type = 280,
    .script_type = 167,
    .oddball_type = 131,
    .bytecode_type = 186,
    .code_type = 187,
    .builtins_bytes = 4096,
    .bytecode_count = 5,
    .bytecode_bytes = {1, 1, 1, 1, 2, 1, 1, 1, 1, 3, 1, 1, 1, 1, 5},
};

static uint64_t place(struct v8_process *self, const void *data, size_t size_bytes) {
    uint64_t address = V8_PROCESS_BASE + self->used_bytes;
    memcpy(self->memory + self->used_bytes, data, size_bytes);
    self->used_bytes += (size_bytes + 7) / 8 * 8;
    return address;
}

#define WORDS(self, ...) place(self, (uint64_t[]){__VA_ARGS__}, sizeof((uint64_t[]){__VA_ARGS__}))
#define OBJECT(self, type, ...) (WORDS(self, map_of(self, type), __VA_ARGS__) + 1)

static uint64_t map_of(struct v8_process *self, int32_t type) {
    return WORDS(self, 0, SMI(type)) + 1;
}

/* A string, or an array of bytes. */
static uint64_t sequence(struct v8_process *self, int32_t type, const void *data, size_t length) {
    uint64_t object = OBJECT(self, type, SMI(length));
    place(self, data, length);
    return object;
}

static uint64_t string(struct v8_process *self, const char *text) {
    return sequence(self, V8_STRING_IS_ONE_BYTE, text, strlen(text));
}

static uint64_t offset_of(const char *text) {
    return (uint64_t)(strstr(source, text) - source);
}

static uint64_t position_of(const char *text, int inlining) {
    return (offset_of(text) + 1) << 1 | (uint64_t)(inlining + 1) << 31;
}

/* The code has the first position, and from `offset` on the second. */
static uint64_t positions(struct v8_process *self, uint64_t first, uint64_t offset,
                          uint64_t second) {
    AUTO(buffer_free) struct buffer table = {};
    buffer_put_zigzag(&table, 0);
    buffer_put_zigzag(&table, (int64_t)first);
    buffer_put_zigzag(&table, -(int64_t)offset - 1);
    buffer_put_zigzag(&table, (int64_t)(second - first));
    return sequence(self, ARRAY_TYPE, table.data, table.len);
}

static uint64_t shared(struct v8_process *self, uint64_t number, uint64_t name, const char *start,
                       const char *end) {
    uint64_t inferred = string(self, "");
    uint64_t scope = OBJECT(self, layout.scope_type, 0, 0, 0, SMI(offset_of(start)),
                            SMI(offset_of(end)), name, 0, inferred);
    return OBJECT(self, layout.shared_type, 0, 0, scope, 0, self->script, 0, SMI(number));
}

/* It has a wide bytecode, and then a narrow one that makes the call. */
static uint64_t bytecode(struct v8_process *self, const char *start, const char *call) {
    uint64_t table = positions(self, position_of(start, -1), 4, position_of(call, -1));
    return OBJECT(self, layout.bytecode_type, SMI(6), 0, table, 0, 0, 0, 0, 0x0400000400);
}

/* Returns where its instructions start. */
static uint64_t code(struct v8_process *self, int32_t kind, uint64_t data, uint64_t table) {
    uint64_t object = OBJECT(self, layout.code_type, data, table, 0, 0, 0, SMI(kind), CODE_BYTES);
    uint64_t start = OBJECT(self, 0, object, 0, 0) - 1 + (uint64_t)layout.stream_instructions;
    place(self, "thirty-two bytes of machine code", CODE_BYTES);
    v8_process_write(self, object - 1 + (uint64_t)layout.code_start, start);
    return start;
}

static uint64_t optimize_total(struct v8_process *self) {
    self->tax_name = string(self, "tax");
    uint64_t tax = shared(self, 2, self->tax_name, "() {\n  return 1", "function run");
    uint64_t literals = OBJECT(self, ARRAY_TYPE, SMI(1), tax | 2);
    uint64_t calls = OBJECT(self, ARRAY_TYPE, SMI(16), position_of("tax();", -1), 0);
    uint64_t data =
        OBJECT(self, ARRAY_TYPE, SMI(9), 0, 0, 0, literals, 0, 0, 0, self->total_shared, calls);
    uint64_t table = positions(self, position_of("() {", -1), 8, position_of("return 1", 0));
    return code(self, layout.baseline_kind + 2, data, table);
}

/* Its caller's frame is the next to be placed. */
static uint64_t frame(struct v8_process *self, uint64_t function, uint64_t bytecode_array,
                      uint64_t offset, uint64_t return_address, uint64_t caller_bytes) {
    uint64_t fp =
        WORDS(self, offset, bytecode_array, 0, function, function, 0, return_address) + 40;
    v8_process_write(self, fp, fp + 16 + caller_bytes);
    return fp;
}

static bool read_memory(void *context, uint64_t address, void *out, size_t size_bytes) {
    struct v8_process *self = context;
    struct cursor memory = cursor_over(self->memory, sizeof(self->memory));
    cursor_take(&memory, address - V8_PROCESS_BASE);
    cursor_read(&memory, out, size_bytes);
    return !memory.failed;
}

void v8_process_init(struct v8_process *self) {
    static const struct runtime_access access = {read_memory};
    *self = (struct v8_process){.layout = layout};
    uint64_t text = string(self, source), file = string(self, "file:///shop%20front.js");
    self->script = OBJECT(self, layout.script_type, text, file, 0, 0, 0, 0, 0, SMI(77));
    self->total_shared = shared(self, 1, string(self, "total"), "() {", "}\nfunction tax");
    uint64_t run_shared = shared(self, 3, string(self, "run"), "() {\n  new", "run();");
    uint64_t top_shared = shared(self, 0, string(self, ""), "class", "class");
    uint64_t total = OBJECT(self, 0, 0, 0, 0, self->total_shared);
    uint64_t run = OBJECT(self, 0, 0, 0, 0, run_shared), top = OBJECT(self, 0, 0, 0, 0, top_shared);
    uint64_t run_bytecode = bytecode(self, "() {\n  new", "total();");
    uint64_t top_bytecode = bytecode(self, "class", "run();");
    uint64_t baseline = code(self, layout.baseline_kind, run_bytecode,
                             sequence(self, ARRAY_TYPE, (uint8_t[]){4, 8, 8}, 3));
    self->optimized_code = optimize_total(self);

    self->registers[SAVED_RIP] = self->optimized_code + 12;
    self->registers[SAVED_RBP] = frame(self, total, 0, 0, baseline + 20, 40);
    self->registers[SAVED_RSP] = self->registers[SAVED_RBP] - 40;
    frame(self, run, run_bytecode, 1, BUILTINS + 8, 40);
    frame(self, top, top_bytecode, SMI(layout.bytecode_data - 1 + 4), BUILTINS + 16, 80);
    self->entry_fp = WORDS(self, 0, 0, 0, 0, 0, 0, 0, 0, 0, V8_MARKER_ENTRY, 0, 0) + 80;
    uint64_t isolate = WORDS(self, BUILTINS, 0, self->entry_fp, 0, 0);
    self->thread_pointer = WORDS(self, isolate);

    v8_probe_build(&self->layout, &self->probe);
    self->process = (struct runtime_process){&v8_ops, &self->layout, .access = &access,
                                             .context = self, .store = &self->store};
}

void v8_process_free(struct v8_process *self) {
    runtime_store_free(&self->store);
    buffer_free(&self->probed);
}

void v8_process_write(struct v8_process *self, uint64_t address, uint64_t word) {
    memcpy(self->memory + (address - V8_PROCESS_BASE), &word, sizeof(word));
}

void v8_process_probe(struct v8_process *self, bool has_seen_all) {
    self->probed.len = 0;
    probe_run(&self->probe.probe,
              &(struct probe_thread){self->thread_pointer, self->registers, read_memory, self,
                                     has_seen_all},
              &self->probed);
}

char *v8_process_walk(struct v8_process *self) {
    AUTO(buffer_free) struct buffer entries = {}, definitions = {}, text = {};
    struct runtime_sample sample = {1, .probed = cursor_over(self->probed.data, self->probed.len)};
    self->process.reads = self->process.read_bytes = 0;
    v8_ops.walk(&self->process, &sample,
                &(struct runtime_stack){&self->process, &sample, &entries, &definitions});
    struct cursor cursor = cursor_over(entries.data, entries.len);
    for (struct stack_entry entry; stack_entry_take(&cursor, &entry);) {
        const char *name = "";
        vec_foreach(known, &self->store.functions)
            name = known->function->id == entry.numbers[0] + 1 ? known->function->name : name;
        if (entry.kind == ENTRY_FUNCTION && name[0])
            buffer_printf(&text, "%s:%u ", name, (unsigned)entry.numbers[1]);
        else
            buffer_put_text(&text, entry.kind == ENTRY_FUNCTION ? "? " : "! ");
    }
    text.len -= text.len > 0;
    return xstrdup(buffer_text(&text));
}
