#include "export/snapshot_debug.h"

#include "query/consult.h"
#include "store/layout.h"

#define NOT_A_FILE UINT32_MAX

static uint32_t number_module(struct snapshot_debug *debug, const struct module *module) {
    if (!module->path || module->kind != MODULE_FILE || !module->key[0] || strchr(module->key, '/'))
        return NOT_A_FILE;
    struct packed_module_key key = {strings_intern(&debug->texts, module->key)};
    key.path = strings_intern(&debug->texts, module->path);
    return table_intern(&debug->modules, &key);
}

void snapshot_debug_note(struct snapshot_debug *debug, const struct catalog *catalog) {
    AUTO_FREE uint32_t *ids = xnew(uint32_t, catalog->modules.len + 1);
    for (size_t i = 0; i < catalog->modules.len; i++)
        ids[i] = number_module(debug, &catalog->modules.items[i]);
    for (size_t i = STACK_FIRST; i < catalog->nodes.len; i++) {
        const struct stack_node *node = &catalog->nodes.items[i];
        if (node->module != UNWIND_NO_MODULE && ids[node->module] != NOT_A_FILE)
            table_intern(&debug->modules.items[ids[node->module]].offsets, &node->offset);
    }
}

static int compare_addresses(const void *a, const void *b, void *context) {
    return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static void pack_answer(struct source *source, const struct consult_request *request,
                        const char *key, struct archive_writer *writer, struct buffer *out) {
    AUTO(consultation_free) struct consultation said = {};
    consult(source, request, &said);
    if (said.answer.places.len == 0)
        return;
    AUTO(buffer_free) struct buffer file = {};
    struct module packed = *request->module;
    packed.key = key;
    AUTO_FREE char *path =
        consult_saved_path(&(struct consult_request){&packed, .wants_lines = request->wants_lines});
    consult_save(request, &said.answer, &file);
    archive_add(writer, path, cursor_over(file.data, file.len), out);
}

void snapshot_debug_pack_code(struct source *source, const struct code *code, const char *key,
                              const uint64_t *offsets, size_t count, struct archive_writer *writer,
                              struct output *output) {
    AUTO(vec_free) VEC(uint64_t) addresses = {};
    for (size_t i = 0; i < count; i++)
        vec_push(&addresses, image_address(code->image, offsets[i]));
    vec_sort(&addresses, compare_addresses, NULL);
    struct consult_request request = {&code->module,   code->image,   false,
                                      addresses.items, addresses.len, output->observer};
    pack_answer(source, &request, key, writer, &output->pending);
    request.wants_lines = true;
    pack_answer(source, &request, key, writer, &output->pending);
}

/* Without a table there is nothing to ask by, and the file's readers say why. */
static void pack_module(struct source *source, const struct module *module,
                        const struct packed_module *frames, struct archive_writer *writer,
                        struct output *output) {
    AUTO_FREE char *path = xasprintf(IMAGES_DIR "/%s", module->key);
    AUTO(tree_file_release) struct tree_file table = {};
    AUTO(image_unrefp) struct image *image = NULL;
    if (frames->offsets.len == 0 || source->tree->ops->open(source->tree, path, &table) < 0 ||
        image_borrow_table(table.bytes.at, table.bytes.left, &image, NULL) < 0)
        return;
    snapshot_debug_pack_code(source, &(struct code){*module, image}, module->key,
                             &frames->offsets.items->key, frames->offsets.len, writer, output);
}

int snapshot_debug_pack(const struct snapshot_debug *debug, struct source *source,
                        struct archive_writer *writer, struct output *output, struct error *err) {
    vec_foreach(frames, &debug->modules) {
        struct module module = {MODULE_FILE, strings_text(&debug->texts, frames->key.path),
                                strings_text(&debug->texts, frames->key.table), ""};
        pack_module(source, &module, frames, writer, output);
        int r = output_flush(output, err); /* which notices a cancellation */
        if (r < 0)
            return r;
    }
    return 0;
}

void snapshot_debug_free(struct snapshot_debug *debug) {
    vec_foreach(module, &debug->modules)
        table_free(&module->offsets);
    table_free(&debug->modules);
    strings_free(&debug->texts);
}
