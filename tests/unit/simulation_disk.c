/* A session's directory in memory. Only a file's closing write syncs it. */
#include <stdio.h>

#include "simulation.h"

static struct sim_file *find(struct sim_disk *disk, const char *path) {
    vec_foreach(file, &disk->files) {
        if (streq(file->path, path))
            return file;
    }
    return NULL;
}

static const char *base_name(const char *path) {
    return path + strlen(SLICES_DIR "/");
}

static void put_at(struct sim_file *file, size_t offset, const uint8_t *data, size_t size_bytes) {
    assert_true(offset <= file->bytes.len);
    size_t replaced_bytes = MIN(size_bytes, file->bytes.len - offset);
    if (replaced_bytes)
        memcpy(file->bytes.data + offset, data, replaced_bytes);
    buffer_put(&file->bytes, data + replaced_bytes, size_bytes - replaced_bytes);
}

static size_t random_size(struct sim_disk *disk, size_t most_bytes) {
    return (size_t)random_in(disk->random, 0, (int64_t)most_bytes + 1);
}

static int write_file(struct disk *base, const char *path, enum disk_write how, uint64_t offset,
                      const struct buffer *bytes) {
    struct sim_disk *disk = container_of(base, struct sim_disk, disk);
    if (disk->is_off)
        return -EROFS;
    disk->is_off = disk->writes_left > 0 && --disk->writes_left == 0;
    int error = disk->error && one_in(disk->random, disk->error_one_in) ? disk->error : 0;
    if (disk->is_off)
        error = EROFS;

    struct sim_file *file = find(disk, path);
    if (!file && how != DISK_CREATE)
        return -ENOENT;
    if (error && one_in(disk->random, 4))
        return -error;
    if (!file) {
        file = vec_push(&disk->files, {});
        snprintf(file->path, sizeof(file->path), "%s", path);
        assert_true(slice_name_parse(base_name(path), &file->name));
    }
    if (how == DISK_CLOSE && !file->old_header.len)
        buffer_put(&file->old_header, file->bytes.data, bytes->len);
    bool is_torn = error && !one_in(disk->random, 4);
    put_at(file, offset, bytes->data, is_torn ? random_size(disk, bytes->len) : bytes->len);
    file->is_synced = how == DISK_CLOSE && !error;
    return -error;
}

static int list_files(struct tree *tree, const char *path,
                      void (*visit)(void *context, const char *name), void *context) {
    if (!streq(path, SLICES_DIR))
        return -ENOENT;
    vec_foreach(file, &container_of(tree, struct sim_disk, tree)->files)
        visit(context, base_name(file->path));
    return 0;
}

static int open_file(struct tree *tree, const char *path, struct tree_file *ret) {
    const struct sim_file *file = find(container_of(tree, struct sim_disk, tree), path);
    if (!file)
        return -ENOENT;
    *ret = (struct tree_file){};
    if (file->bytes.len)
        ret->bytes = (struct cursor){.at = xmemdup(file->bytes.data, file->bytes.len),
                                     .left = file->bytes.len};
    return 0;
}

static void keep_tree(struct tree *tree) {
}

void sim_disk_init(struct sim_disk *disk, struct truth *truth, uint64_t *random) {
    static const struct tree_ops ops = {list_files, open_file, keep_tree};
    *disk = (struct sim_disk){{write_file}, {&ops}, truth, random};
}

static void free_file(struct sim_file *file) {
    buffer_free(&file->bytes);
    buffer_free(&file->old_header);
}

void sim_disk_free(struct sim_disk *disk) {
    vec_foreach(file, &disk->files)
        free_file(file);
    vec_free(&disk->files);
}

static void note_harm(struct sim_disk *disk, const struct sim_file *file) {
    disk->truth->has_uncounted_losses = true;
    vec_push(&disk->truth->faults, {file->name.start_usec - file->name.late_usec,
                                    file->name.start_usec + STORE_SLICE_USEC});
}

void sim_disk_remove(struct sim_disk *disk, size_t file) {
    struct sim_file *deleted = &disk->files.items[file];
    free_file(deleted);
    memmove(deleted, deleted + 1, (--disk->files.len - file) * sizeof(*deleted));
}

void sim_disk_delete(struct sim_disk *disk, size_t file) {
    note_harm(disk, &disk->files.items[file]);
    sim_disk_remove(disk, file);
}

/* Any of a file's unsynced bytes may have reached the disk, whatever their order. */
static void damage(struct sim_disk *disk, struct sim_file *file) {
    note_harm(disk, file);
    if (file->old_header.len && one_in(disk->random, 2)) {
        size_t offset = one_in(disk->random, 2) ? 0 : random_size(disk, file->old_header.len);
        put_at(file, offset, file->old_header.data + offset, file->old_header.len - offset);
    }
    if (one_in(disk->random, 2))
        file->bytes.len = random_size(disk, file->bytes.len);
    for (int64_t holes = random_in(disk->random, 0, 3); holes && file->bytes.len; holes--) {
        size_t offset = one_in(disk->random, 8) ? 0 : random_size(disk, file->bytes.len);
        size_t left_bytes = file->bytes.len - offset;
        size_t most_bytes = one_in(disk->random, 2) ? left_bytes : MIN(left_bytes, 200);
        memset(file->bytes.data + offset, 0,
               one_in(disk->random, 4) ? left_bytes : random_size(disk, most_bytes));
    }
}

void sim_disk_cut_power(struct sim_disk *disk) {
    for (size_t i = disk->files.len; i-- > 0;) {
        struct sim_file *file = &disk->files.items[i];
        if (TAKE(file->is_synced, true))
            continue;
        if (one_in(disk->random, 8))
            sim_disk_delete(disk, i);
        else
            damage(disk, file);
    }
}
