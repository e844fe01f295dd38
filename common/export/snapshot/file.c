#include "export/snapshot/file.h"

#include "base/json.h"
#include "export/snapshot/import.h"
#include "export/snapshot/slice.h"
#include "query/sources/stored.h"
#include "store/marks.h"

struct packer {
    struct tree *tree;
    struct archive_writer writer;
    struct output *output;
    struct snapshot_names names;
    struct later_wakeups later;
    bool keeps_titles;
    enum snapshot_code_choice code;
};

static void add_file(struct packer *packer, const char *path, const struct buffer *bytes) {
    archive_add(&packer->writer, path, cursor_over(bytes->data, bytes->len),
                &packer->output->pending);
}

/* Totals for hours and the finer slices after them stand side by side in the file. */
static struct slice_name name_in_file(const struct planned_slice *planned) {
    struct slice_name name = planned->name;
    struct catalog_interval range = planned->ranges.all.items[0];
    name.is_directory = false;
    if (name.level == LEVEL_HOURS && range.until_usec < slice_until_usec(&name)) {
        name.later_slices = 0;
        name.length_usec = MAX(range.until_usec - name.start_usec, 1);
    } else if (!planned->tells_gaps && range.since_usec > name.start_usec) {
        name.length_usec -= range.since_usec - name.start_usec;
        name.start_usec = range.since_usec;
        name.late_usec = 0;
    }
    return name;
}

/* A slice that has been deleted meanwhile is a gap in the file. */
static int pack_slice(struct packer *packer, const struct planned_slice *planned,
                      const struct metadata *metadata, struct error *err) {
    struct catalog_interval range = planned->ranges.all.items[0];
    AUTO(block_reader_free) struct block_reader reader = {};
    AUTO(slice_free) struct slice slice = {.name = planned->name, .reads_context = true};
    int r = slice_open(&slice, packer->tree, range.since_usec, range.until_usec, &reader, err);
    if (r < 0)
        return r == -ENOENT ? 0 : r;
    struct query window = {metadata->since_usec, metadata->until_usec, .jobs = 1,
                           .observer = packer->output->observer};
    r = slice.catalog.has_wakers ? later_wakeups_gather(&packer->later, packer->tree, &window, err)
                                 : 0;
    if (r < 0)
        return r;
    AUTO(buffer_free) struct buffer file = {};
    struct snapshot_cut cut = {name_in_file(planned), range.since_usec, range.until_usec,
                               packer->keeps_titles,  &packer->later,   &packer->names};
    snapshot_cut_slice(&slice, &cut, &file);
    char path[SLICE_PATH_BYTES];
    slice_file_path(cut.name, path);
    add_file(packer, path, &file);
    return output_flush(packer->output, err);
}

/* Only a snapshot of perf.data has this file, which is about the recording as a whole. */
static void pack_import_notes(struct packer *packer) {
    AUTO(tree_file_release) struct tree_file file = {};
    if (packer->tree->ops->open(packer->tree, IMPORT_FILE, &file) >= 0)
        archive_add(&packer->writer, IMPORT_FILE, file.bytes, &packer->output->pending);
}

/* A window in which the session had no task is explained by naming its target. */
static void pack_target(struct packer *packer, const struct metadata *metadata) {
    if (!metadata->vacant_target || !metadata->vacant_target[0])
        return;
    AUTO_JSON json_object *session = json_object_new_object();
    json_set_text(session, "target", metadata->vacant_target);
    const char *text = json_format(session);
    archive_add(&packer->writer, SESSION_FILE, cursor_over(text, strlen(text)),
                &packer->output->pending);
}

static int pack_marks(struct packer *packer, const struct metadata *metadata, struct error *err) {
    AUTO(catalog_free) struct catalog marks = {};
    AUTO(buffer_free) struct buffer file = {};
    int r = marks_read(packer->tree, metadata->since_usec, metadata->until_usec, &marks, err);
    if (r < 0 || marks.marks.len == 0)
        return r;
    marks_encode(&marks, &file);
    add_file(packer, MARKS_FILE, &file);
    return 0;
}

static void finish(struct packer *packer, const struct source *source,
                   const struct metadata *metadata) {
    const struct gap *gap = metadata->gaps.len ? vec_last(&metadata->gaps) : NULL;
    struct archive_info info = {
        .since_usec = metadata->since_usec,
        .until_usec = metadata->until_usec,
        .session = source->session ?: "",
        .tail_cause =
            gap && !gap->partial && gap->until_usec == metadata->until_usec ? gap->cause : "",
        .host = metadata->host ?: "",
        .kernel = metadata->kernel ?: "",
        .machine = metadata->machine ?: "",
    };
    archive_finish(&packer->writer, &info, &packer->output->pending);
}

static int pack_code(struct packer *packer, struct source *source, const struct metadata *metadata,
                     struct error *err) {
    struct query leaves = {metadata->since_usec, metadata->until_usec, .needs = NEED_ADDRESSES,
                           .frames = FRAMES_NATIVE, .observer = packer->output->observer};
    AUTO(profile_freep) struct profile *profile = NULL;
    if (packer->code != SNAPSHOT_CODE_NONE &&
        profile_build(source, &leaves, &profile, &(struct error){}) >= 0)
        snapshot_code_pack(&packer->names.code, packer->code, source, profile, leaves.observer,
                           &packer->writer, &packer->output->pending);
    return output_flush(packer->output, err); /* which notices a cancellation */
}

static int pack_session(struct packer *packer, struct source *source,
                        const struct metadata *metadata, struct error *err) {
    /* A query that tells threads apart reads the finest that there is, for one range of each. */
    struct query finest = {metadata->since_usec, metadata->until_usec,
                           .needs = NEED_TID | NEED_CALLERS};
    AUTO(stored_plan_free) struct stored_plan plan = stored_source_plan(source, &finest);
    int r = 0;
    vec_foreach(planned, &plan.slices)
        r = r < 0 ? r : pack_slice(packer, planned, metadata, err);
    if (r >= 0)
        r = pack_code(packer, source, metadata, err);
    struct debug_resolver makers = source->resolver;
    source->resolver = snapshot_code_resolver(makers, packer->code);
    if (r >= 0)
        r = snapshot_names_pack(&packer->names, &packer->writer, packer->output, err);
    source->resolver = makers;
    pack_import_notes(packer);
    pack_target(packer, metadata);
    return r < 0 ? r : pack_marks(packer, metadata, err);
}

int export_snapshot_file(struct source *source, const struct profile *profile,
                         struct snapshot_contents contents, struct output *output,
                         struct error *err) {
    struct packer packer = {.tree = source->tree,
                            .output = output,
                            .names.source = source,
                            .keeps_titles = contents.has_titles,
                            .code = contents.code};
    int r = source->tree
                ? pack_session(&packer, source, &profile->metadata, err)
                : snapshot_import(source, profile, contents.code, &packer.writer, output, err);
    if (r >= 0) {
        finish(&packer, source, &profile->metadata);
        r = output_flush(output, err);
    }
    archive_writer_free(&packer.writer);
    snapshot_names_free(&packer.names);
    later_wakeups_free(&packer.later);
    return r;
}
