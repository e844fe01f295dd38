#include "export/snapshot_file.h"

#include "export/snapshot_debug.h"
#include "export/snapshot_import.h"
#include "image/jit_log.h"
#include "store/archive.h"
#include "store/marks.h"
#include "store/slice.h"

struct packer {
    struct tree *tree;
    struct archive_writer writer;
    struct output *output;
    struct strings image_keys;
    struct snapshot_debug debug;
};

static void add_name(void *names, const char *name) {
    strings_intern(names, name);
}

static void note_images(struct packer *packer, struct cursor tasks) {
    AUTO(block_reader_free) struct block_reader reader = {};
    AUTO(catalog_free) struct catalog catalog = {};
    catalog_read(&catalog, tasks, &reader, NULL);
    snapshot_debug_note(&packer->debug, &catalog);
    vec_foreach(module, &catalog.modules) {
        if (module->path && module->kind != MODULE_NAMED && module->key[0] &&
            !strchr(module->key, '/'))
            strings_intern(&packer->image_keys, module->key);
    }
}

/* Code that a process inherited is named in its parent's log. */
static void note_parent(struct packer *packer, struct cursor log) {
    for (struct jit_record record; jit_record_take(&log, &record);) {
        const char *key = record.type == JIT_PARENT ? cursor_string(&record.body) : "";
        if (key[0] && !strchr(key, '/'))
            strings_intern(&packer->image_keys, key);
    }
}

/* What is missing from the session is missing from the file, and its readers say so. */
static int pack(struct packer *packer, const char *folder, const char *name, struct error *err) {
    AUTO_FREE char *path = folder ? xasprintf("%s/%s", folder, name) : xstrdup(name);
    AUTO(tree_file_release) struct tree_file file = {};
    int r = packer->tree->ops->open(packer->tree, path, &file);
    if (r < 0)
        return r == -ENOENT ? 0 : error_errno(err, r, "cannot read %s", path);
    if (streq(name, TASKS_FILE))
        note_images(packer, file.bytes);
    else if (after_prefix(name, JIT_KEY_PREFIX))
        note_parent(packer, file.bytes);
    archive_add(&packer->writer, path, file.bytes, &packer->output->pending);
    return output_pause(packer->output, err);
}

/* The task segment last, so that it defines all that the samples use, though the slice grows. */
static int pack_slice(struct packer *packer, struct slice_name slice, struct error *err) {
    char folder[SLICE_PATH_BYTES];
    AUTO(strings_free) struct strings names = {};
    slice_path(slice, NULL, folder);
    packer->tree->ops->list(packer->tree, folder, add_name, &names);
    int r = 0;
    vec_foreach(name, &names.all) {
        if (r >= 0 && !streq(name->text, TASKS_FILE))
            r = pack(packer, folder, name->text, err);
    }
    return r < 0 ? r : pack(packer, folder, TASKS_FILE, err);
}

static int pack_marks(struct packer *packer, const struct facts *facts, struct error *err) {
    AUTO(catalog_free) struct catalog marks = {};
    AUTO(buffer_free) struct buffer file = {};
    int r = marks_read(packer->tree, facts->since_usec, facts->until_usec, &marks, err);
    if (r < 0 || marks.marks.len == 0)
        return r;
    marks_encode(&marks, &file);
    archive_add(&packer->writer, MARKS_FILE, cursor_over(file.data, file.len),
                &packer->output->pending);
    return 0;
}

static void finish(struct packer *packer, const struct source *source, const struct facts *facts) {
    const struct gap *gap = facts->gaps.len ? vec_last(&facts->gaps) : NULL;
    struct archive_info info = {
        .since_usec = facts->since_usec,
        .until_usec = facts->until_usec,
        .session = source->session ?: "",
        .tail_cause = gap && gap->until_usec == facts->until_usec ? gap->cause : "",
        .host = facts->host ?: "",
        .kernel = facts->kernel ?: "",
        .machine = facts->machine ?: "",
    };
    archive_finish(&packer->writer, &info, &packer->output->pending);
}

static int pack_session(struct packer *packer, struct source *source, const struct facts *facts,
                        struct error *err) {
    AUTO(vec_free) struct slice_names slices = {};
    int r = slice_list(source->tree, &slices, err);
    vec_foreach(slice, &slices.all) {
        if (r >= 0 && slice_may_meet(slice, facts->since_usec, facts->until_usec))
            r = pack_slice(packer, *slice, err);
    }
    for (uint32_t i = 0; r >= 0 && i < packer->image_keys.all.len; i++) /* the list may grow */
        r = pack(packer, IMAGES_DIR, strings_text(&packer->image_keys, i), err);
    if (r >= 0)
        r = snapshot_debug_pack(&packer->debug, source, &packer->writer, packer->output, err);
    if (r >= 0)
        r = pack(packer, NULL, IMPORT_FILE, err);
    return r < 0 ? r : pack_marks(packer, facts, err);
}

int export_snapshot_file(struct source *source, const struct profile *profile,
                         struct output *output, struct error *err) {
    struct packer packer = {.tree = source->tree, .output = output};
    int r = source->tree ? pack_session(&packer, source, &profile->facts, err)
                         : snapshot_import(source, profile, &packer.writer, output, err);
    if (r >= 0) {
        finish(&packer, source, &profile->facts);
        r = output_flush(output, err);
    }
    archive_writer_free(&packer.writer);
    strings_free(&packer.image_keys);
    snapshot_debug_free(&packer.debug);
    return r;
}
