#include "runtime/hotspot/methods.h"

#include <stdlib.h>

#include "base/clock.h"
#include "runtime/hotspot/names.h"

#define HAS_LINE_TABLE 1
#define LONG_LINE_STEP 0xff

/* A method with a longer table has no lines. */
#define MAX_LINE_TABLE_BYTES 16384

static bool read_symbol(struct runtime_process *process, uint64_t address, char *out) {
    uint8_t bytes[RUNTIME_NAME_BYTES];
    size_t size_bytes = jvm_read(process, address, JVM_SYMBOL_LENGTH, 2);
    size_bytes = MIN(size_bytes, sizeof(bytes));
    out[0] = '\0';
    if (!size_bytes || !runtime_read(process, address + jvm_of(process)->layout.of[JVM_SYMBOL_BODY],
                                     bytes, size_bytes))
        return false;
    jvm_text_from_symbol(cursor_over(bytes, size_bytes), out, RUNTIME_NAME_BYTES);
    return true;
}

struct pool {
    uint64_t address;
    struct jvm_object head;
};

static bool read_constant(struct runtime_process *process, const struct pool *pool, uint64_t index,
                          char *out) {
    const uint64_t *of = jvm_of(process)->layout.of;
    out[0] = '\0';
    return index && index < jvm_field(&pool->head, of[JVM_POOL_LENGTH], 4) &&
           read_symbol(process,
                       runtime_read_u64(process, pool->address + of[JVM_POOL_BYTES] + 8 * index),
                       out);
}

/* The JVM's own three loaders live as long as it does, but a hidden class may go without them. */
static bool is_permanent(struct runtime_process *process, uint64_t loader_data) {
    const struct jvm *jvm = jvm_of(process);
    if (!loader_data || jvm_read(process, loader_data, JVM_LOADER_IS_FOR_ONE_CLASS, 1))
        return false;
    if (loader_data == runtime_read_u64(process, jvm->boot_loader_data_at))
        return true;
    uint64_t loader =
        runtime_read_u64(process, jvm_read(process, loader_data, JVM_LOADER_OBJECT, 8));
    return loader && (loader == jvm_read_root(process, jvm->system_loader_at) ||
                      loader == jvm_read_root(process, jvm->platform_loader_at));
}

static uint32_t take_signed(const struct jvm *jvm, struct cursor *table) {
    uint32_t value = jvm_take_number(jvm, table);
    return value >> 1 ^ -(value & 1);
}

static int compare_lines(const void *a, const void *b) {
    const struct jvm_line *one = a, *other = b;
    return COMPARE(one->bytecode_index, other->bytecode_index) ?: COMPARE(one->line, other->line);
}

/* The table follows the bytecodes, as steps from one line to the next. Returns how many it has. */
static size_t read_lines(struct runtime_process *process, uint64_t address, uint64_t end,
                         struct jvm_line *lines) {
    uint8_t bytes[MAX_LINE_TABLE_BYTES];
    size_t size_bytes = MIN(end - address, sizeof(bytes));
    if (end < address || !runtime_read(process, address, bytes, size_bytes))
        return 0;
    struct cursor table = cursor_over(bytes, size_bytes);
    size_t count = 0;
    for (uint32_t index = 0, line = 0, step; (step = cursor_u8(&table)); count++) {
        index += step == LONG_LINE_STEP ? take_signed(jvm_of(process), &table) : step >> 3;
        line += step == LONG_LINE_STEP ? take_signed(jvm_of(process), &table) : step & 7;
        lines[count] = (struct jvm_line){(uint16_t)index, (uint16_t)line};
    }
    qsort(lines, count, sizeof(*lines), compare_lines);
    return table.failed ? 0 : count;
}

static struct jvm_method *read_method(struct runtime_process *process, uint64_t address,
                                      struct jvm_method *old) {
    const struct jvm_layout *layout = &jvm_of(process)->layout;
    const uint64_t *of = layout->of;
    uint64_t body_at = jvm_read(process, address, JVM_METHOD_CONST, 8);
    struct jvm_object body = {};
    jvm_read_object(process, body_at, of[JVM_CONST_BYTES], &body);
    struct pool pool = {jvm_field(&body, of[JVM_CONST_POOL], 8)};
    jvm_read_object(process, pool.address, of[JVM_POOL_BYTES], &pool.head);
    uint64_t class_at = jvm_field(&pool.head, of[JVM_POOL_CLASS], 8);
    char class_name[RUNTIME_NAME_BYTES], own_name[RUNTIME_NAME_BYTES], source[RUNTIME_NAME_BYTES];
    if (!read_symbol(process, jvm_read(process, class_at, JVM_CLASS_NAME, 8), class_name) ||
        !read_constant(process, &pool, jvm_field(&body, of[JVM_CONST_NAME], 2), own_name))
        return NULL;
    read_constant(process, &pool,
                  layout->version >= 17 ? jvm_field(&pool.head, of[JVM_POOL_SOURCE_FILE], 2)
                                        : jvm_read(process, class_at, JVM_CLASS_SOURCE_FILE, 2),
                  source);

    struct jvm_method method = {
        .bytecodes = body_at + of[JVM_CONST_BYTES],
        .bytecode_bytes = jvm_field(&body, of[JVM_CONST_CODE_SIZE], 2),
    };
    struct jvm_line lines[MAX_LINE_TABLE_BYTES];
    if (jvm_field(&body, of[JVM_CONST_FLAGS], 1) & HAS_LINE_TABLE)
        method.line_count =
            read_lines(process, method.bytecodes + method.bytecode_bytes,
                       body_at + 8 * jvm_field(&body, of[JVM_CONST_WORDS], 4), lines);
    char name[RUNTIME_NAME_BYTES], file[RUNTIME_PATH_BYTES];
    jvm_method_name(class_name, own_name, name, sizeof(name));
    jvm_file_name(class_name, source, file, sizeof(file));
    method.function = runtime_function(process, name, file, method.line_count ? lines[0].line : 0);
    if (old && old->function == method.function && old->bytecodes == method.bytecodes)
        method.seen_ns = old->seen_ns;
    else if (!is_permanent(process, jvm_read(process, class_at, JVM_CLASS_LOADER_DATA, 8)) ||
             jvm_read(process, class_at, JVM_CLASS_POOL, 8) != pool.address)
        method.seen_ns = monotonic_ns();
    /* Had the process ended meanwhile, a part would be missing. */
    if (jvm_read(process, address, JVM_METHOD_CONST, 8) != body_at)
        return NULL;

    size_t line_bytes = method.line_count * sizeof(*lines);
    struct jvm_method *kept =
        old && old->line_count >= method.line_count
            ? old
            : runtime_cache_add(process, (struct runtime_key){{JVM_CACHED_METHOD, address}},
                                sizeof(method) + line_bytes);
    if (kept) {
        *kept = method;
        memcpy(kept->lines, lines, line_bytes);
    }
    return kept;
}

const struct jvm_method *jvm_method_find(struct runtime_process *process, uint64_t address,
                                         int64_t since_ns) {
    const struct jvm_history *history = &jvm_of(process)->history;
    struct jvm_method *method =
        runtime_cache_find(process, (struct runtime_key){{JVM_CACHED_METHOD, address}});
    if (method && history->has_ended && !method->seen_ns)
        return method;
    if (!method || !jvm_check_holds(history, method->check) ||
        (method->check.time_ns < since_ns && !history->has_ended)) {
        if (!(method = read_method(process, address, method)))
            return NULL;
        jvm_history_update(process);
        method->check = jvm_check_now(history);
    }
    return method->seen_ns <= history->sample_ns ||
                   history->before.unloaded == history->after.unloaded
               ? method
               : NULL;
}

uint32_t jvm_method_line(const struct jvm_method *method, uint64_t bytecode_index) {
    size_t low = 0, high = bytecode_index < method->bytecode_bytes ? method->line_count : 0;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (method->lines[middle].bytecode_index <= bytecode_index)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? method->lines[low - 1].line : 0;
}
