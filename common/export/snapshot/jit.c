#include "export/snapshot/jit.h"

#include "runtime/jit_names.h"
#include "store/layout.h"

static uint32_t open_log(struct snapshot_jit *jit, struct packed_log_key key) {
    bool added;
    struct packed_log *log = table_put(&jit->logs, &key, &added);
    if (added) {
        AUTO_FREE char *name = xasprintf(JIT_KEY_PREFIX "%zu", jit->logs.len);
        log->name = strings_keep(&jit->texts, name);
    }
    return (uint32_t)(log - jit->logs.items);
}

struct module snapshot_jit_add(struct snapshot_jit *jit, const struct code *code,
                               uint64_t address) {
    const char *name = jit_names_find(code->jit, address, code->module.epoch_ns);
    uint32_t problem = strings_intern(&jit->texts, code->module.failure);
    struct jit_address_key place = {address, problem};
    struct jit_naming_key key = {table_intern(&jit->addresses, &place),
                                 strings_intern(&jit->texts, name ?: "")};
    bool added;
    struct jit_naming *symbolizer = table_put(&jit->namings, &key, &added);
    if (added)
        symbolizer->log = open_log(
            jit, (struct packed_log_key){problem, jit->addresses.items[key.address].names++});
    if (added && name)
        jit_line_put(&jit->logs.items[symbolizer->log].lines, &(struct jit_line){address, 1, name});
    return (struct module){MODULE_ANONYMOUS, code->module.path,
                           jit->logs.items[symbolizer->log].name, "",
                           .is_own = code->module.is_own};
}

static void put_record(struct buffer *log, enum jit_record_type type, struct cursor body) {
    jit_record_put(log, &(struct jit_record){type, INT64_MIN, INT64_MAX, body});
}

void snapshot_jit_pack(const struct snapshot_jit *jit, struct archive_writer *writer,
                       struct buffer *out) {
    vec_foreach(log, &jit->logs) {
        const char *problem = strings_text(&jit->texts, log->key.problem);
        AUTO_FREE char *path = xasprintf(IMAGES_DIR "/%s", log->name);
        AUTO(buffer_free) struct buffer file = {};
        put_record(&file, JIT_APPENDED, cursor_over(log->lines.data, log->lines.len));
        put_record(&file, JIT_PROBLEM, cursor_over(problem, strlen(problem) + 1));
        archive_add(writer, path, cursor_over(file.data, file.len), out);
    }
}

void snapshot_jit_free(struct snapshot_jit *jit) {
    vec_foreach(log, &jit->logs)
        buffer_free(&log->lines);
    table_free(&jit->logs);
    table_free(&jit->namings);
    table_free(&jit->addresses);
    strings_free(&jit->texts);
}
