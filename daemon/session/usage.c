#include "session/usage.h"

#include <stdio.h>
#include <sys/stat.h>

#include "base/file.h"
#include "store/lease.h"

#define BLOCK_BYTES (4 * KIB)
#define EXPIRED "expired"

/* Up to this many images need no pause. It is some thousand times what a look at one takes. */
#define FEW_IMAGES 1000
#define PAUSE_PER_IMAGE_NS (10 * NS_PER_MSEC)

/* A file counts in equal parts for each of its links but that of the image cache. */
static uint64_t directory_bytes(int dir_fd, const char *path, size_t *count) {
    AUTO(closedirp) DIR *dir = file_open_dir(dir_fd, path);
    uint64_t total = 0;
    struct stat status;
    for (const char *name; dir && (name = file_next_name(dir)); ++*count)
        if (fstatat(dirfd(dir), name, &status, AT_SYMLINK_NOFOLLOW) == 0)
            total += (uint64_t)status.st_blocks * 512 / (MAX(status.st_nlink, 2) - 1);
    return total;
}

static int find_slice(int session_fd, struct slice_name name, char path[SLICE_PATH_BYTES],
                      struct stat *ret) {
    slice_file_path(name, path);
    return fstatat(session_fd, path, ret, 0) < 0 ? -errno : 0;
}

static void set_size(struct usage *usage, struct listed_slice *slice, uint64_t size_bytes) {
    size_bytes = (size_bytes + BLOCK_BYTES - 1) / BLOCK_BYTES * BLOCK_BYTES;
    usage->slice_bytes += size_bytes - TAKE(slice->size_bytes, size_bytes);
}

void usage_note_slice(struct usage *usage, struct slice_name name, uint64_t size_bytes) {
    __auto_type all = &usage->slices.all;
    if (!all->len || vec_last(all)->name.sequence != name.sequence)
        vec_push(all, {name, .roll_up = NO_ROLL_UP, .coarse_until_usec = INT64_MIN});
    set_size(usage, vec_last(all), size_bytes);
}

int64_t usage_since_usec(const struct usage *usage) {
    return usage_slices(usage) ? levels_start_usec(&usage->slices) : 0;
}

static void relate(struct usage *usage) {
    levels_relate(&usage->slices);
    usage->superseded_bytes = 0;
    vec_foreach(slice, &usage->slices.all)
        usage->superseded_bytes += slice->is_superseded ? slice->size_bytes : 0;
}

void usage_measure_images(struct usage *usage, int session_fd) {
    usage->image_count = 0;
    usage->image_bytes = directory_bytes(session_fd, IMAGES_DIR, &usage->image_count);
    usage->measured_ns = monotonic_ns();
}

int64_t usage_pause_ns(const struct usage *usage) {
    return usage->image_count > FEW_IMAGES ? (int64_t)usage->image_count * PAUSE_PER_IMAGE_NS : 0;
}

void usage_list(struct usage *usage, int session_fd) {
    AUTO(vec_free) struct slice_names names = {};
    struct tree *tree = tree_from_directory(fcntl(session_fd, F_DUPFD_CLOEXEC, 0));
    int r = slice_list(tree, &names, NULL);
    tree->ops->free(tree);
    if (r < 0)
        return;
    vec_free(&usage->slices.all);
    *usage = (struct usage){};
    vec_foreach(name, &names.all) {
        char path[SLICE_PATH_BYTES];
        struct stat status;
        if (find_slice(session_fd, *name, path, &status) >= 0)
            set_size(usage, vec_push(&usage->slices.all, {*name}),
                     S_ISDIR(status.st_mode) ? directory_bytes(session_fd, path, &(size_t){0})
                                             : (uint64_t)status.st_size);
    }
    relate(usage);
    usage_measure_images(usage, session_fd);
}

bool usage_first_exists(const struct usage *usage, int session_fd) {
    char path[SLICE_PATH_BYTES];
    return find_slice(session_fd, usage->slices.all.items[0].name, path, &(struct stat){}) !=
           -ENOENT;
}

int usage_delete(struct usage *usage, int session_fd, size_t position) {
    struct listed_slice *slice = &usage->slices.all.items[position];
    char path[SLICE_PATH_BYTES];
    struct stat status;
    int r = find_slice(session_fd, slice->name, path, &status);
    /* A directory of format 1 leaves the queries' sight first, so that none meets half a slice. */
    if (r >= 0 && S_ISDIR(status.st_mode) && file_remove_tree(session_fd, EXPIRED) >= 0 &&
        renameat(session_fd, path, session_fd, EXPIRED) == 0)
        strcpy(path, EXPIRED);
    r = file_remove_tree(session_fd, path);
    if (r < 0)
        return r;
    usage->slice_bytes -= slice->size_bytes;
    memmove(slice, slice + 1, (--usage->slices.all.len - position) * sizeof(*slice));
    relate(usage);
    return 0;
}

void usage_collect(struct usage *usage, int session_fd) {
    int64_t oldest_usec = INT64_MAX;
    /* Trimmed hours start within a recorded slice, whose start is what a file was leased for. */
    vec_foreach(slice, &usage->slices.all)
        oldest_usec =
            MIN(oldest_usec,
                slice->name.start_usec - (slice->name.level == LEVEL_HOURS ? STORE_SLICE_USEC : 0));
    lease_collect(session_fd, oldest_usec);
    usage_measure_images(usage, session_fd);
}
