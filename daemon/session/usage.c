#include "session/usage.h"

#include <stdio.h>
#include <sys/stat.h>

#include "base/file.h"
#include "store/lease.h"
#include "store/slice.h"

/* With `shares`, a file counts in equal parts for each of its links but the library's. */
static uint64_t directory_bytes(int dir_fd, const char *path, bool shares) {
    AUTO(closedirp) DIR *dir = file_open_dir(dir_fd, path);
    uint64_t total = 0;
    struct stat status;
    for (const char *name; dir && (name = file_next_name(dir));)
        if (fstatat(dirfd(dir), name, &status, AT_SYMLINK_NOFOLLOW) == 0)
            total += (uint64_t)status.st_blocks * 512 / (shares ? MAX(status.st_nlink, 2) - 1 : 1);
    return total;
}

uint64_t usage_directory_bytes(int dir_fd, const char *path) {
    return directory_bytes(dir_fd, path, false);
}

void usage_measure(struct usage *usage, int session_fd) {
    AUTO(vec_free) struct slice_names names = {};
    struct tree *tree = tree_from_directory(fcntl(session_fd, F_DUPFD_CLOEXEC, 0));
    int r = slice_list(tree, &names, NULL);
    tree->ops->free(tree);
    if (r < 0)
        return;

    /* The last one may have grown since. */
    size_t kept = 0;
    usage->slice_bytes = 0;
    while (kept + 1 < usage->slices.len && kept < names.all.len &&
           usage->slices.items[kept].name.sequence == names.all.items[kept].sequence)
        usage->slice_bytes += usage->slices.items[kept++].size_bytes;
    for (usage->slices.len = kept; kept < names.all.len; kept++) {
        char path[SLICE_PATH_BYTES];
        slice_path(names.all.items[kept], NULL, path);
        usage->slice_bytes += vec_push(&usage->slices, {names.all.items[kept],
                                                        usage_directory_bytes(session_fd, path)})
                                  ->size_bytes;
    }
    usage->image_bytes = directory_bytes(session_fd, IMAGES_DIR, true);
}

void usage_collect(struct usage *usage, int session_fd) {
    if (!TAKE(usage->trimmed, false))
        return;
    int64_t oldest_usec = INT64_MAX; /* not always the first's, if the clock has been set back */
    vec_foreach(slice, &usage->slices)
        oldest_usec = MIN(oldest_usec, slice->name.start_usec);
    lease_collect(session_fd, oldest_usec);
    usage->image_bytes = directory_bytes(session_fd, IMAGES_DIR, true);
}

void usage_trim(struct usage *usage, int session_fd, int64_t keep_from_usec, uint64_t max_bytes) {
    size_t gone = 0;
    for (; gone + 1 < usage->slices.len; gone++) {
        const struct measured_slice *slice = &usage->slices.items[gone];
        if (slice->name.start_usec + STORE_SLICE_USEC > keep_from_usec &&
            usage->slice_bytes <= max_bytes)
            break;
        /* Out of the queries' sight first, so that none meets half a slice. */
        char path[SLICE_PATH_BYTES];
        slice_path(slice->name, NULL, path);
        file_remove_tree(session_fd, "expired");
        if (renameat(session_fd, path, session_fd, "expired") < 0)
            break;
        file_remove_tree(session_fd, "expired");
        usage->slice_bytes -= slice->size_bytes;
    }
    if (gone == 0)
        return;
    usage->slices.len -= gone;
    memmove(usage->slices.items, usage->slices.items + gone,
            usage->slices.len * sizeof(*usage->slices.items));
    usage->trimmed = true;
}

void usage_free(struct usage *usage) {
    vec_free(&usage->slices);
}
