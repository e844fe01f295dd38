#include "session/usage.h"

#include <stdio.h>
#include <sys/stat.h>

#include "base/file.h"
#include "store/lease.h"
#include "store/slice.h"

#define BLOCK_BYTES (4 * KIB)
#define EXPIRED "expired"

/* A file counts in equal parts for each of its links but that of the image cache. */
static uint64_t directory_bytes(int dir_fd, const char *path) {
    AUTO(closedirp) DIR *dir = file_open_dir(dir_fd, path);
    uint64_t total = 0;
    struct stat status;
    for (const char *name; dir && (name = file_next_name(dir));)
        if (fstatat(dirfd(dir), name, &status, AT_SYMLINK_NOFOLLOW) == 0)
            total += (uint64_t)status.st_blocks * 512 / (MAX(status.st_nlink, 2) - 1);
    return total;
}

static int find_slice(int session_fd, struct slice_name name, char path[SLICE_PATH_BYTES],
                      struct stat *ret) {
    slice_file_path(name, path);
    return fstatat(session_fd, path, ret, 0) < 0 ? -errno : 0;
}

void usage_note_slice(struct usage *usage, struct slice_name name, uint64_t size_bytes) {
    const struct slice_name *last = usage_slices(usage) ? &vec_last(&usage->slices)->name : NULL;
    usage->is_unordered |= last && name.start_usec < last->start_usec;
    if (!last || last->sequence != name.sequence)
        vec_push(&usage->slices, {name});
    size_bytes = (size_bytes + BLOCK_BYTES - 1) / BLOCK_BYTES * BLOCK_BYTES;
    usage->slice_bytes += size_bytes - TAKE(vec_last(&usage->slices)->size_bytes, size_bytes);
}

void usage_measure_images(struct usage *usage, int session_fd) {
    usage->image_bytes = directory_bytes(session_fd, IMAGES_DIR);
}

void usage_list(struct usage *usage, int session_fd) {
    AUTO(vec_free) struct slice_names names = {};
    struct tree *tree = tree_from_directory(fcntl(session_fd, F_DUPFD_CLOEXEC, 0));
    int r = slice_list(tree, &names, NULL);
    tree->ops->free(tree);
    if (r < 0)
        return;
    vec_free(&usage->slices);
    *usage = (struct usage){};
    vec_foreach(name, &names.all) {
        char path[SLICE_PATH_BYTES];
        struct stat status;
        if (find_slice(session_fd, *name, path, &status) >= 0)
            usage_note_slice(usage, *name,
                             S_ISDIR(status.st_mode) ? directory_bytes(session_fd, path)
                                                     : (uint64_t)status.st_size);
    }
    usage_measure_images(usage, session_fd);
}

bool usage_first_exists(const struct usage *usage, int session_fd) {
    char path[SLICE_PATH_BYTES];
    return find_slice(session_fd, usage_first(usage), path, &(struct stat){}) != -ENOENT;
}

int usage_delete_first(struct usage *usage, int session_fd) {
    char path[SLICE_PATH_BYTES];
    struct stat status;
    int r = find_slice(session_fd, usage_first(usage), path, &status);
    /* A directory of format 1 leaves the queries' sight first, so that none meets half a slice. */
    if (r >= 0 && S_ISDIR(status.st_mode) && file_remove_tree(session_fd, EXPIRED) >= 0 &&
        renameat(session_fd, path, session_fd, EXPIRED) == 0)
        strcpy(path, EXPIRED);
    r = file_remove_tree(session_fd, path);
    if (r < 0)
        return r;
    usage->slice_bytes -= usage->slices.items[usage->deleted++].size_bytes;
    if (usage->deleted >= usage_slices(usage)) {
        usage->slices.len -= usage->deleted;
        memmove(usage->slices.items, usage->slices.items + TAKE(usage->deleted, 0),
                usage->slices.len * sizeof(*usage->slices.items));
    }
    return 0;
}

void usage_collect(struct usage *usage, int session_fd) {
    int64_t oldest_usec = usage_slices(usage) ? usage_first(usage).start_usec : INT64_MAX;
    for (size_t i = usage->deleted; usage->is_unordered && i < usage->slices.len; i++)
        oldest_usec = MIN(oldest_usec, usage->slices.items[i].name.start_usec);
    lease_collect(session_fd, oldest_usec);
    usage_measure_images(usage, session_fd);
}
