#include "compaction/compact.h"

#include <stdio.h>

#include "base/file.h"
#include "compaction/merger.h"

/* In the session's directory. There is one compaction at a time, so none is ever left behind for
 * long. */
#define UNFINISHED_FILE ".compacting"

/* Takes inputs for as long as they fit. Returns how many it has taken, and sets `*ret_count` to how
 * many it should have: the cause of a gap at a blank slice is known only to the next. */
static int take_inputs(struct merger *merger, const struct slice_name *names, size_t count,
                       size_t *ret_count, struct error *err) {
    int taken = 0;
    for (*ret_count = 1; (size_t)taken < count; taken++) {
        AUTO(merge_input_free) struct merge_input input = {};
        int r = merge_input_open(&input, merger, names[taken], err);
        if (r < 0)
            return r;
        if (taken && !merger_has_room(merger, &input.slice))
            break;
        merger_add_records(merger, &input);
        if (slice_is_blank(&input.slice))
            continue;
        *ret_count = (size_t)taken + 1;
        r = (merger->name.level == LEVEL_SAMPLES ? merge_stacks : merge_totals)(merger, &input,
                                                                                err);
        if (r < 0)
            return r;
    }
    return taken;
}

int compact(struct tree *tree, const struct compaction_job *job, struct slice_name *ret_name,
            struct buffer *file, struct error *err) {
    const struct slice_name *names = job->inputs.items;
    AUTO(merger_free) struct merger merger = {};
    int r;
    for (size_t count = job->inputs.len, wanted;;) {
        merger_free(&merger);
        merger_init(&merger, tree, job, names, count, file);
        r = take_inputs(&merger, names, count, &wanted, err);
        bool cannot_extend = wanted == 1 && count > 1 && names->level == LEVEL_HOURS;
        if (r < 0 || (!cannot_extend && (size_t)r == wanted))
            break;
        names += cannot_extend;
        count = cannot_extend ? count - 1 : wanted;
    }
    if (r < 0)
        return r;
    merger_begin_file(&merger);
    if (job->level == LEVEL_SAMPLES)
        r = merge_samples(&merger, names, (size_t)r, err);
    else
        merge_write_totals(&merger);
    if (r >= 0)
        *ret_name = merger_finish(&merger);
    return MIN(r, 0);
}

int compact_in_place(struct tree *tree, const struct compaction_job *job, struct error *err) {
    AUTO(buffer_free) struct buffer file = {};
    struct slice_name name;
    int r = compact(tree, job, &name, &file, err);
    if (r < 0)
        return r;
    char path[SLICE_PATH_BYTES];
    slice_file_path(name, path);
    int dir_fd = tree_directory_fd(tree);
    AUTO_CLOSE int slices_fd = openat(dir_fd, SLICES_DIR, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int fd =
        openat(dir_fd, UNFINISHED_FILE, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    r = fd < 0 ? -errno : file_write_all(fd, file.data, file.len);
    /* The new name has to be on disk before the old ones can leave it. */
    if (r >= 0 && (fsync(fd) < 0 || renameat(dir_fd, UNFINISHED_FILE, dir_fd, path) < 0 ||
                   fsync(slices_fd) < 0))
        r = -errno;
    if (r >= 0)
        return 0;
    unlinkat(dir_fd, UNFINISHED_FILE, 0);
    return error_errno(err, r, "cannot write %s", path);
}
