#include "export/snapshot/names.h"

#include "export/snapshot/debug.h"
#include "store/layout.h"

struct module snapshot_names_add(struct snapshot_names *names, const struct module *module,
                                 uint64_t offset) {
    if (module_holds_name(module) || !module->key[0])
        return *module;
    if (module->kind == MODULE_ANONYMOUS) {
        struct code code = {*module};
        jit_logs_load(&names->stored_logs, names->source->tree, &code);
        return snapshot_jit_add(&names->jit, &code, offset);
    }
    struct packed_module_key key = {.kind = module->kind};
    key.table = strings_intern(&names->texts, table_name_of_key(module->key));
    key.path = strings_intern(&names->texts, module->path);
    key.key = strings_intern(&names->texts, module->key);
    table_intern(&table_put(&names->modules, &key, NULL)->offsets, &offset);
    return *module;
}

static int compare_tables(const void *a, const void *b, void *context) {
    const struct packed_module *left = a, *right = b;
    return COMPARE(left->key.table, right->key.table) ?: COMPARE(left->key.path, right->key.path) ?: COMPARE(left->key.key, right->key.key);
}

/* The modules from `first` up to `end` share one table. If the session lacks it, so does the file;
 * if it is damaged, the file has an empty one. Readers then say so. */
static int pack_table(struct snapshot_names *names, const struct packed_module *first,
                      const struct packed_module *end, struct archive_writer *writer,
                      struct output *output, struct error *err) {
    const char *name = strings_text(&names->texts, first->key.table);
    AUTO_FREE char *path = xasprintf(IMAGES_DIR "/%s", name);
    AUTO(tree_file_release) struct tree_file table = {};
    struct tree *tree = names->source->tree;
    int r = strchr(name, '/') ? -ENOENT : tree->ops->open(tree, path, &table);
    if (r < 0)
        return r == -ENOENT ? 0 : error_errno(err, r, "cannot read %s", path);
    AUTO(image_unrefp) struct image *image = NULL;
    if (image_borrow_table(table.bytes.at, table.bytes.left, &image, NULL) < 0) {
        archive_add(writer, path, (struct cursor){}, &output->pending);
        return 0;
    }

    AUTO(table_free) TABLE(struct { uint64_t key; }) all = {};
    const struct snapshot_image_code *kept = snapshot_code_find(&names->code, name);
    vec_foreach(target, &kept->targets)
        table_intern(&all, target);
    for (const struct packed_module *frames = first; frames < end; frames++) {
        const char *key = strings_text(&names->texts, frames->key.key);
        struct module module = {frames->key.kind, strings_text(&names->texts, frames->key.path),
                                key, ""};
        vec_foreach(offset, &frames->offsets)
            table_intern(&all, &offset->key);
        if (module.kind == MODULE_FILE)
            snapshot_debug_pack(names->source, &(struct code){module, image}, key,
                                &frames->offsets.items->key, frames->offsets.len, kept, writer,
                                output);
    }
    AUTO(buffer_free) struct buffer excerpt = {};
    r = image_build_excerpt(image, 0, &all.items->key, all.len, &excerpt, err);
    if (r < 0)
        return r;
    archive_add(writer, path, cursor_over(excerpt.data, excerpt.len), &output->pending);
    return output_flush(output, err); /* which notices a cancellation */
}

int snapshot_names_pack(struct snapshot_names *names, struct archive_writer *writer,
                        struct output *output, struct error *err) {
    snapshot_jit_pack(&names->jit, writer, &output->pending);
    vec_sort(&names->modules, compare_tables, NULL);
    const struct packed_module *modules = names->modules.items;
    int r = 0;
    for (size_t first = 0, end = 0; r >= 0 && first < names->modules.len; first = end) {
        while (end < names->modules.len && modules[end].key.table == modules[first].key.table)
            end++;
        r = pack_table(names, &modules[first], &modules[end], writer, output, err);
    }
    return r;
}

void snapshot_names_free(struct snapshot_names *names) {
    vec_foreach(module, &names->modules)
        table_free(&module->offsets);
    table_free(&names->modules);
    strings_free(&names->texts);
    jit_logs_free(&names->stored_logs);
    snapshot_jit_free(&names->jit);
    snapshot_code_free(&names->code);
}
