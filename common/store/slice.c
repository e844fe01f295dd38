#include "store/slice.h"

#include <stdio.h>

#include "base/text.h"

static void add_name(void *context, const char *text) {
    struct slice_names *names = context;
    struct slice_name name;
    if (slice_name_parse(text, &name))
        vec_push(&names->all, name);
}

static int compare_names(const void *a, const void *b, void *context) {
    const struct slice_name *left = a, *right = b;
    return COMPARE(left->sequence, right->sequence);
}

int slice_list(struct tree *tree, struct slice_names *ret, struct error *err) {
    struct slice_names names = {};
    int r = tree->ops->list(tree, SLICES_DIR, add_name, &names);
    if (r < 0 && r != -ENOENT)
        return error_errno(err, r, "cannot list the session's slices");
    vec_sort(&names.all, compare_names, NULL);
    *ret = names;
    return 0;
}

static void add_segment(void *context, const char *name) {
    struct slice *slice = context;
    const char *number = after_prefix(name, CPU_FILE_PREFIX);
    uint64_t cpu;
    if (number && text_to_u64(number, 10, STORE_NO_CPU, &cpu) >= 0)
        vec_push(&slice->segments, {.cpu = (uint32_t)cpu});
}

static void ignore_name(void *context, const char *name) {
}

static int open_file(const struct slice *slice, struct tree *tree, const char *file,
                     struct tree_file *ret, struct error *err) {
    char path[SLICE_PATH_BYTES];
    slice_path(slice->name, file, path);
    int r = tree->ops->open(tree, path, ret);
    return r < 0 ? error_errno(err, r, "cannot read %s", path) : 0;
}

static int open_segment(struct slice *slice, struct slice_segment *segment, struct tree *tree,
                        int64_t since_usec, int64_t until_usec, struct block_reader *reader,
                        struct error *err) {
    char file[sizeof(CPU_FILE_PREFIX) + 10];
    snprintf(file, sizeof(file), CPU_FILE_PREFIX "%" PRIu32, segment->cpu);
    int r = open_file(slice, tree, file, &segment->file, err);
    if (r >= 0)
        r = segment_list(segment->file.bytes, reader, &segment->index, err);
    if (r < 0)
        return r;
    slice->damaged_blocks += segment->index.damaged;
    size_t kept = 0;
    vec_foreach(entry, &segment->index.blocks) {
        if (entry->last_usec < INT64_MAX / 4)
            slice->sampled_usec = MAX(slice->sampled_usec, entry->last_usec + 1);
        if (entry->last_usec >= since_usec && entry->first_usec < until_usec)
            segment->index.blocks.items[kept++] = *entry;
    }
    segment->index.blocks.len = kept;
    return 0;
}

int slice_open(struct slice *slice, struct tree *tree, int64_t since_usec, int64_t until_usec,
               struct block_reader *reader, struct error *err) {
    char path[SLICE_PATH_BYTES];
    slice_path(slice->name, NULL, path);
    int r = since_usec < until_usec ? tree->ops->list(tree, path, add_segment, slice) : 0;
    if (r < 0)
        return error_errno(err, r, "cannot list %s", path);

    /* The opposite order to the writer's, so that the catalog defines all that the samples use. */
    vec_foreach(segment, &slice->segments) {
        r = open_segment(slice, segment, tree, since_usec, until_usec, reader, err);
        if (r < 0)
            return r;
    }
    AUTO(tree_file_release) struct tree_file tasks = {};
    r = open_file(slice, tree, TASKS_FILE, &tasks, err);
    /* If the slice itself is still there, its samples count, as nobody's. */
    if (r == -ENOENT && slice->segments.len && tree->ops->list(tree, path, ignore_name, NULL) >= 0)
        slice->damaged_blocks++;
    else if (r < 0)
        return r;
    r = catalog_read(&slice->catalog, tasks.bytes, reader, err);
    slice->damaged_blocks += slice->catalog.damaged_blocks;

    /* Samples show that time was recorded, even if the record that says so is lost. */
    int64_t least_usec =
        MAX(slice->name.start_usec, slice->damaged_blocks ? slice->sampled_usec : 0);
    slice->catalog.covered_usec = MAX(slice->catalog.covered_usec, least_usec);
    return r;
}

void slice_free(struct slice *slice) {
    vec_foreach(segment, &slice->segments) {
        tree_file_release(&segment->file);
        vec_free(&segment->index.blocks);
    }
    vec_free(&slice->segments);
    catalog_free(&slice->catalog);
}
