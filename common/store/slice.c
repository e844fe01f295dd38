#include "store/slice.h"

#include <stdio.h>

#include "base/text.h"

#define CUT_GAP "the file with the recording of this time is cut short"

static void add_name(void *context, const char *text) {
    struct slice_names *names = context;
    struct slice_name name;
    if (slice_name_parse(text, &name))
        vec_push(&names->all, name);
}

static int compare_names(const void *a, const void *b, void *context) {
    const struct slice_name *left = a, *right = b;
    return COMPARE(left->sequence, right->sequence)
               ?: COMPARE(right->later_slices, left->later_slices)
               ?: COMPARE(right->level, left->level)
               ?: COMPARE(right->start_usec, left->start_usec);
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

static int open_file(struct tree *tree, const char *path, struct tree_file *ret,
                     struct error *err) {
    int r = tree->ops->open(tree, path, ret);
    return r < 0 ? error_errno(err, r, "cannot read %s", path) : 0;
}

static bool has_data(const struct block_entry *entry) {
    return entry->kind == BLOCK_SAMPLES || entry->kind == BLOCK_COUNTS ||
           entry->kind == BLOCK_SPANS || entry->kind == BLOCK_HOLDINGS ||
           block_has_totals(entry->kind);
}

/* Just after the last instant of which a file has data. */
static int64_t data_end_usec(const struct block_index *index) {
    int64_t end_usec = 0;
    vec_foreach(entry, &index->blocks) {
        if (has_data(entry) && entry->last_usec < INT64_MAX / 4)
            end_usec = MAX(end_usec, entry->last_usec + (entry->kind == BLOCK_SAMPLES));
    }
    return end_usec;
}

static void select_entries(struct block_index *index, int64_t since_usec, int64_t until_usec,
                           uint64_t end_offset) {
    size_t kept = 0;
    vec_foreach(entry, &index->blocks) {
        if (has_data(entry) && entry->last_usec >= since_usec && entry->first_usec < until_usec &&
            entry->offset < end_offset)
            index->blocks.items[kept++] = *entry;
    }
    index->blocks.len = kept;
}

static void add_gap(struct slice *slice, int64_t since_usec, int64_t until_usec, bool partial,
                    const char *cause) {
    since_usec = MAX(since_usec, slice->name.start_usec - slice->name.late_usec);
    if (since_usec < until_usec)
        vec_push(&slice->catalog.gaps, {since_usec, until_usec, partial, cause});
}

/* The summary is all zeroes if the slice is not closed, or if it cannot be told whether it is. */
static int open_with_summary(struct tree *tree, struct slice_name name, struct tree_file *file,
                             struct summary *summary, struct error *err) {
    char path[SLICE_PATH_BYTES];
    slice_file_path(name, path);
    /* The slice may have been closed since its size was taken. A second look settles that. */
    for (int look = 0; look < 2 && (look == 0 || summary->size_bytes > file->bytes.left); look++) {
        tree_file_release(file);
        int r = open_file(tree, path, file, err);
        if (r < 0)
            return r;
        block_file_read_summary(file->bytes, summary);
    }
    if (summary->level >= LEVELS ||
        summary->resolution_usec != level_resolution_usec((enum slice_level)summary->level))
        return error_set(err, ERROR_UNSUPPORTED, "%s needs a later release of perfd", path);
    summary->end_usec = CLAMP(summary->end_usec, 0, INT64_MAX / 4);
    return 0;
}

/* A summary that is being written again looks damaged, and no data depends on it. */
static void ignore_torn_summary(struct block_index *index) {
    struct block_entry *first = index->blocks.items;
    if (index->blocks.len > 1 && first->kind == BLOCK_DAMAGED &&
        first[1].offset == SUMMARY_END_BYTES)
        first->kind = BLOCK_SUMMARY;
}

/* A compacted slice has the same samples in several tables. Takes the others out of the index. */
static void choose_table(struct slice *slice, struct block_index *index) {
    bool has_wanted = false;
    vec_foreach(entry, &index->blocks)
        has_wanted |= slice->table && entry->kind == slice->table;
    if (!has_wanted)
        slice->table =
            level_resolution_usec(slice->name.level) ? BLOCK_STACK_TOTALS : BLOCK_SAMPLES;
    enum block_kind stacks = slice->skips_stacks                 ? BLOCK_RECORDS
                             : slice->table == BLOCK_LEAF_TOTALS ? BLOCK_LEAVES
                                                                 : BLOCK_STACKS;
    size_t kept = 0;
    vec_foreach(entry, &index->blocks) {
        bool is_choice = entry->kind == BLOCK_SAMPLES ||
                         (entry->kind >= BLOCK_STACKS && entry->kind <= BLOCK_TASK_TOTALS);
        if (!is_choice || entry->kind == slice->table || entry->kind == stacks)
            index->blocks.items[kept++] = *entry;
    }
    index->blocks.len = kept;
}

static int open_format_2(struct slice *slice, struct tree *tree, int64_t since_usec,
                         int64_t until_usec, struct block_reader *reader, struct error *err) {
    struct slice_file *file = vec_push(&slice->files, {});
    struct block_index *index = &file->index;
    struct catalog *catalog = &slice->catalog;
    struct summary summary = {};
    int r = open_with_summary(tree, slice->name, &file->contents, &summary, err);
    if (r >= 0)
        r = block_file_list(file->contents.bytes, reader, index, err);
    if (r < 0)
        return r;
    ignore_torn_summary(index);
    choose_table(slice, index);
    catalog_read_blocks(catalog, file->contents.bytes, index, reader);

    /* In a file that does not reach its end, nothing vouches for what follows the last record of
     * coverage. It is an interrupted write, and is neither data nor damage. */
    bool is_cut = summary.size_bytes > file->contents.bytes.left;
    bool is_whole = !is_cut && (summary.size_bytes || index->closed);
    uint64_t end_offset = is_whole ? UINT64_MAX : catalog->covered_offset;
    slice->damaged_blocks = catalog->damaged_blocks + is_cut + (is_whole && index->has_bad_header);
    vec_foreach(entry, &index->blocks)
        slice->damaged_blocks += entry->kind == BLOCK_DAMAGED && entry->offset < end_offset;

    catalog->covered_usec = MAX(catalog->covered_usec, slice->name.start_usec);
    bool lacks_end = is_whole && catalog->damage_offset > catalog->covered_offset &&
                     (!summary.size_bytes || catalog->covered_usec < summary.end_usec);
    if (lacks_end) /* samples show that time was recorded, even if the record of that is lost */
        catalog->covered_usec = MAX(catalog->covered_usec, data_end_usec(index));
    /* What was lost may have been definitions, which any later sample can refer to. */
    if (lacks_end || (catalog->damage_offset && catalog->damage_offset < catalog->covered_offset))
        add_gap(slice, catalog->intact_usec, catalog->covered_usec, true, DAMAGE_GAP);
    add_gap(slice, catalog->covered_usec, summary.end_usec, false, is_cut ? CUT_GAP : DAMAGE_GAP);
    if (!is_whole)
        slice->limit_usec = catalog->covered_usec;
    select_entries(index, since_usec, until_usec, end_offset);
    return 0;
}

struct cpu_numbers {
    VEC(uint32_t) all;
};

static void add_cpu(void *context, const char *name) {
    struct cpu_numbers *cpus = context;
    const char *number = after_prefix(name, CPU_FILE_PREFIX);
    uint64_t cpu;
    if (number && text_to_u64(number, 10, STORE_NO_CPU, &cpu) >= 0)
        vec_push(&cpus->all, (uint32_t)cpu);
}

static int open_format_1_file(struct tree *tree, struct slice_name name, const char *last,
                              struct slice_file *file, struct block_reader *reader,
                              struct error *err) {
    char path[SLICE_PATH_BYTES];
    slice_path(name, last, path);
    int r = open_file(tree, path, &file->contents, err);
    return r < 0 ? r : block_file_list(file->contents.bytes, reader, &file->index, err);
}

/* Returns whether the slice was closed. Its catalog was the last file to be. */
static int open_format_1_catalog(struct slice *slice, struct tree *tree,
                                 struct block_reader *reader, struct error *err) {
    struct slice_file tasks = {};
    int r = open_format_1_file(tree, slice->name, TASKS_FILE, &tasks, reader, err);
    catalog_read_blocks(&slice->catalog, tasks.contents.bytes, &tasks.index, reader);
    slice->damaged_blocks += tasks.index.damaged + slice->catalog.damaged_blocks;
    tree_file_release(&tasks.contents);
    vec_free(&tasks.index.blocks);
    return r < 0 ? r : tasks.index.closed;
}

/* No daemon of this release writes format 1, so the files are taken not to change. */
static int open_format_1(struct slice *slice, struct tree *tree, int64_t since_usec,
                         int64_t until_usec, struct block_reader *reader, struct error *err) {
    struct catalog *catalog = &slice->catalog;
    slice->table = BLOCK_SAMPLES;
    int closed = open_format_1_catalog(slice, tree, reader, err);
    if (closed < 0 && closed != -ENOENT)
        return closed;
    char path[SLICE_PATH_BYTES];
    slice_file_path(slice->name, path);
    AUTO(vec_free) struct cpu_numbers cpus = {};
    int r = tree->ops->list(tree, path, add_cpu, &cpus);
    if (r < 0)
        return error_errno(err, r, "cannot list %s", path);
    /* Without their catalog, the samples still count, as nobody's. */
    slice->damaged_blocks += closed == -ENOENT && cpus.all.len;

    int64_t sampled_usec = 0;
    bool is_cut = false;
    vec_foreach(cpu, &cpus.all) {
        char name[sizeof(CPU_FILE_PREFIX) + 10];
        snprintf(name, sizeof(name), CPU_FILE_PREFIX "%" PRIu32, *cpu);
        struct slice_file *file = vec_push(&slice->files, {});
        r = open_format_1_file(tree, slice->name, name, file, reader, err);
        if (r < 0)
            return r;
        bool lacks_end = closed > 0 && !file->index.closed;
        is_cut |= lacks_end;
        slice->damaged_blocks += MAX(file->index.damaged, (unsigned)lacks_end);
        choose_table(slice, &file->index); /* a forged file may have others */
        sampled_usec = MAX(sampled_usec, data_end_usec(&file->index));
        select_entries(&file->index, since_usec, until_usec, UINT64_MAX);
        vec_foreach(entry, &file->index.blocks)
            entry->cpu = *cpu;
    }

    int64_t vouched_usec = MAX(catalog->covered_usec, slice->name.start_usec);
    catalog->covered_usec =
        closed > 0 && !slice->damaged_blocks ? vouched_usec : MAX(vouched_usec, sampled_usec);
    catalog->complete_usec = catalog->covered_usec;
    if (slice->damaged_blocks)
        add_gap(slice, INT64_MIN, catalog->covered_usec, true, is_cut ? CUT_GAP : DAMAGE_GAP);
    else
        add_gap(slice, vouched_usec, catalog->covered_usec, true,
                "perfd stopped while it was storing this time");
    return 0;
}

int slice_open(struct slice *slice, struct tree *tree, int64_t since_usec, int64_t until_usec,
               struct block_reader *reader, struct error *err) {
    struct catalog *catalog = &slice->catalog;
    slice->limit_usec = INT64_MAX;
    catalog->skips_context = !slice->reads_context;
    catalog->skips_stacks = slice->skips_stacks;
    int r = slice->name.is_directory
                ? open_format_1(slice, tree, since_usec, until_usec, reader, err)
                : open_format_2(slice, tree, since_usec, until_usec, reader, err);
    catalog->complete_usec =
        CLAMP(catalog->complete_usec, slice->name.start_usec - slice->name.late_usec,
              catalog->covered_usec);
    slice->end_usec = catalog->covered_usec;
    vec_foreach(gap, &catalog->gaps) {
        if (!gap->partial && gap->since_usec <= slice->end_usec)
            slice->end_usec = MAX(slice->end_usec, gap->until_usec);
    }
    return r;
}

void slice_free(struct slice *slice) {
    vec_foreach(file, &slice->files) {
        tree_file_release(&file->contents);
        vec_free(&file->index.blocks);
    }
    vec_free(&slice->files);
    catalog_free(&slice->catalog);
}
