#include "store/archive.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include "base/file.h"
#include "store/layout.h"

#define PART_BYTES MIB
#define FILE_MAX_BYTES GIB

static ZSTD_CCtx *zstd_of(struct archive_writer *writer) {
    if (!writer->zstd)
        writer->zstd = ZSTD_createCCtx();
    if (!writer->zstd)
        abort();
    return writer->zstd;
}

/* A slice's blocks are already compressed and have their own checksums. So its parts are stored as
 * they are, and damage to one costs only the blocks that it touches. */
static bool is_slice(const char *path) {
    return after_prefix(path, SLICES_DIR "/");
}

void archive_add(struct archive_writer *writer, const char *path, struct cursor bytes,
                 struct buffer *out) {
    buffer_put_string(&writer->directory, path);
    buffer_put_varint(&writer->directory, bytes.left);
    while (bytes.left) {
        struct cursor part = cursor_split(&bytes, MIN(bytes.left, PART_BYTES));
        buffer_put_varint(&writer->directory,
                          MAX(writer->file.size_bytes, BLOCK_FILE_HEADER_BYTES));
        block_file_add(&writer->file, is_slice(path) ? NULL : zstd_of(writer), BLOCK_PART, 0, 0,
                       &(struct buffer){(uint8_t *)part.at, part.left}, out);
    }
}

void archive_finish(struct archive_writer *writer, const struct archive_info *info,
                    struct buffer *out) {
    AUTO(buffer_free) struct buffer payload = {};
    const char *texts[] = {info->session, info->tail_cause, info->host, info->kernel,
                           info->machine};
    buffer_put_zigzag(&payload, info->since_usec);
    buffer_put_zigzag(&payload, info->until_usec);
    for (size_t i = 0; i < ARRAY_LEN(texts); i++)
        buffer_put_string(&payload, texts[i]);
    buffer_put(&payload, writer->directory.data, writer->directory.len);
    block_file_add(&writer->file, zstd_of(writer), BLOCK_DIRECTORY, 0, 0, &payload, out);
    block_file_close(&writer->file, writer->zstd, out);
}

void archive_writer_free(struct archive_writer *writer) {
    buffer_free(&writer->file.index);
    buffer_free(&writer->directory);
    ZSTD_freeCCtx(TAKE_PTR(writer->zstd));
}

struct entry {
    const char *path;
    uint64_t size_bytes;
    struct cursor offsets;
};

struct archive {
    struct tree tree;
    struct tree_file file;
    void *directory;
    VEC(struct entry) entries; /* in order of path, so a folder's are together */
};

/* The first entry whose path is not before `path`. */
static const struct entry *seek(const struct archive *archive, const char *path) {
    size_t low = 0;
    for (size_t high = archive->entries.len; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(archive->entries.items[middle].path, path) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low < archive->entries.len ? &archive->entries.items[low] : NULL;
}

static int archive_list(struct tree *tree, const char *path,
                        void (*visit)(void *context, const char *name), void *context) {
    const struct archive *archive = container_of(tree, struct archive, tree);
    AUTO_FREE char *prefix = xasprintf("%s/", path);
    AUTO_FREE char *previous = NULL;
    for (const struct entry *entry = seek(archive, prefix);
         entry && entry <= vec_last(&archive->entries) && after_prefix(entry->path, prefix);
         entry++) {
        char *name = xstrdup(entry->path + strlen(prefix));
        *strchrnul(name, '/') = '\0';
        if (!previous || !streq(previous, name))
            visit(context, name);
        free(TAKE(previous, name));
    }
    return previous ? 0 : -ENOENT;
}

/* A damaged part of a slice reads as it is, and any other as zeroes. The checksums of the file
 * within then report it. */
static int archive_read(struct tree *tree, const char *path, struct tree_file *ret) {
    const struct archive *archive = container_of(tree, struct archive, tree);
    const struct entry *entry = seek(archive, path);
    if (!entry || !streq(entry->path, path))
        return -ENOENT;
    AUTO(block_reader_free) struct block_reader reader = {};
    uint8_t *data = xnew(uint8_t, entry->size_bytes + 1);
    struct cursor offsets = entry->offsets;
    for (size_t at = 0; at < entry->size_bytes; at += PART_BYTES) {
        struct block_entry block = {.offset = cursor_varint(&offsets), .kind = BLOCK_PART};
        struct cursor part = block_file_read(archive->file.bytes, &block, &reader);
        if (part.failed && is_slice(path)) {
            part = archive->file.bytes;
            cursor_take(&part, block.offset);
            cursor_take(&part, BLOCK_HEADER_BYTES);
        }
        cursor_read(&part, data + at, MIN(entry->size_bytes - at, PART_BYTES));
    }
    *ret = (struct tree_file){cursor_over(data, entry->size_bytes), false};
    return 0;
}

static void archive_free(struct tree *tree) {
    struct archive *archive = container_of(tree, struct archive, tree);
    tree_file_release(&archive->file);
    vec_free(&archive->entries);
    free(archive->directory);
    free(archive);
}

bool archive_recognise(int fd) {
    char magic[sizeof(BLOCK_FILE_MAGIC) - 1];
    return file_read_at(fd, magic, sizeof(magic), 0) >= 0 &&
           memcmp(magic, BLOCK_FILE_MAGIC, sizeof(magic)) == 0;
}

static int compare_entries(const void *a, const void *b, void *context) {
    return strcmp(((const struct entry *)a)->path, ((const struct entry *)b)->path);
}

static bool read_directory(struct archive *archive, struct cursor cursor,
                           struct archive_info *info) {
    if (cursor.left == 0)
        return false;
    cursor.at = archive->directory = xmemdup(cursor.at, cursor.left);
    const char **texts[] = {&info->session, &info->tail_cause, &info->host, &info->kernel,
                            &info->machine};
    info->since_usec = cursor_zigzag(&cursor);
    info->until_usec = cursor_zigzag(&cursor);
    for (size_t i = 0; i < ARRAY_LEN(texts); i++)
        *texts[i] = cursor_string(&cursor);
    while (cursor.left) {
        struct entry entry = {.path = cursor_string(&cursor)};
        entry.size_bytes = cursor_varint(&cursor);
        entry.offsets = cursor;
        if (entry.size_bytes > FILE_MAX_BYTES)
            return false;
        for (size_t at = 0; at < entry.size_bytes; at += PART_BYTES)
            cursor_varint(&cursor);
        vec_push(&archive->entries, entry);
    }
    vec_sort(&archive->entries, compare_entries, NULL);
    return !cursor.failed && info->since_usec >= 0 && info->since_usec < info->until_usec &&
           info->until_usec < INT64_MAX / 4;
}

static int load(struct archive *archive, const char *name, struct archive_info *info,
                struct error *err) {
    AUTO(block_reader_free) struct block_reader reader = {};
    AUTO(vec_free) struct block_index index = {};
    int r = block_file_list(archive->file.bytes, &reader, &index, err);
    if (r < 0)
        return r;
    vec_foreach(block, &index.blocks) {
        if (block->kind == BLOCK_DIRECTORY && !archive->directory &&
            read_directory(archive, block_file_read(archive->file.bytes, block, &reader), info))
            return 0;
    }
    return error_set(
        err, ERROR_FAILED,
        "%s is not a whole snapshot file: it is cut short or damaged at its end, or it "
        "is one file out of a session's directory",
        name);
}

int archive_open(int fd, const char *name, struct tree **ret, struct archive_info *ret_info,
                 struct error *err) {
    static const struct tree_ops ops = {archive_list, archive_read, archive_free};
    struct stat status;
    void *data = fstat(fd, &status) < 0
                     ? MAP_FAILED
                     : mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (data == MAP_FAILED)
        return error_errno(err, errno, "cannot read %s", name);
    struct archive *archive = xnew(struct archive, 1);
    archive->tree.ops = &ops;
    archive->file = (struct tree_file){cursor_over(data, (size_t)status.st_size), true};
    int r = load(archive, name, ret_info, err);
    if (r < 0)
        archive_free(&archive->tree);
    else
        *ret = &archive->tree;
    return r;
}
