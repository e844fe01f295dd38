#include "bundle.h"

#include <sys/mman.h>
#include <xxhash.h>

#include "base/file.h"
#include "runtime/jit_log.h"
#include "store/layout.h"

/* A plain block of this kind stands for bytes between blocks. */
#define BLOCK_DEBRIS 0
/* Flags in a kind: it is one CPU's segment; and the next segment is in the same block. */
#define IS_SEGMENT 0x40
#define SHARES_BLOCK 0x80

/* Takes the bytes up to the next mark, and the mark. */
static struct cursor take_until(struct cursor *in, const char *mark) {
    const uint8_t *found = in->left ? memmem(in->at, in->left, mark, strlen(mark)) : NULL;
    struct cursor before = cursor_split(in, found ? (size_t)(found - in->at) : in->left);
    if (found)
        cursor_take(in, strlen(mark));
    return before;
}

static void put_all(struct buffer *out, struct cursor bytes) {
    buffer_put(out, bytes.at, bytes.left);
}

/* A block is its kind in a byte, its two instants and its payload. An index closes the file, and if
 * it is empty stands for the true one. The payload of a segment starts with its CPU in two bytes.
 */
static void seal_blocks(struct cursor in, struct buffer *out) {
    static ZSTD_CCtx *zstd;
    zstd = zstd ?: ZSTD_createCCtx();
    struct block_writer writer = {};
    struct block_segments segments = {};
    put_all(out, take_until(&in, BLOCK_MARK));
    while (in.left) {
        struct cursor block = take_until(&in, BLOCK_MARK);
        uint8_t flagged = cursor_u8(&block), kind = flagged % IS_SEGMENT;
        int64_t first_usec = (int64_t)cursor_u64(&block), last_usec = (int64_t)cursor_u64(&block);
        if (flagged & IS_SEGMENT) {
            uint16_t cpu = cursor_u16(&block);
            put_all(&segments.payload, block);
            block_segments_end(&segments, cpu);
            if (!(flagged & SHARES_BLOCK))
                block_file_add_segments(&writer, zstd, kind, first_usec, last_usec, &segments, out);
        } else if (kind == BLOCK_DEBRIS) {
            put_all(out, block);
        } else if (kind == BLOCK_INDEX) {
            writer.index.len = block.left ? 0 : writer.index.len;
            put_all(&writer.index, block);
            block_file_close(&writer, zstd, out);
        } else {
            block_file_add(&writer, kind == BLOCK_SUMMARY ? NULL : zstd, kind, first_usec,
                           last_usec, &(struct buffer){(uint8_t *)block.at, block.left}, out);
        }
    }
    buffer_free(&writer.index);
    buffer_free(&segments.payload);
    buffer_free(&segments.table);
}

static void put_plain_block(struct buffer *out, const struct block_entry *entry, bool shares) {
    buffer_put_text(out, BLOCK_MARK);
    buffer_put_u8(out, (uint8_t)(entry->kind | (entry->segment_bytes ? IS_SEGMENT : 0) |
                                 (shares ? SHARES_BLOCK : 0)));
    buffer_put_u64(out, (uint64_t)entry->first_usec);
    buffer_put_u64(out, (uint64_t)entry->last_usec);
    if (entry->segment_bytes)
        buffer_put_u16(out, (uint16_t)entry->cpu);
}

static void unseal_blocks(struct cursor in, struct buffer *out) {
    AUTO(block_reader_free) struct block_reader reader = {};
    AUTO(vec_free) struct block_index index = {};
    require(block_file_list(in, &reader, &index, NULL) >= 0, "a seed is no block file");
    vec_foreach(entry, &index.blocks) {
        put_plain_block(out, entry, entry != vec_last(&index.blocks) && entry[1].segment_offset);
        put_all(out, block_file_read(in, entry, &reader));
    }
    put_plain_block(out, &(struct block_entry){.kind = BLOCK_INDEX}, false);
}

static void seal_log(struct cursor in, struct buffer *out) {
    put_all(out, take_until(&in, BLOCK_MARK));
    while (in.left) {
        struct cursor payload = take_until(&in, BLOCK_MARK);
        buffer_put_u32(out, (uint32_t)payload.left);
        buffer_put_u32(out, (uint32_t)XXH3_64bits(payload.at, payload.left));
        put_all(out, payload);
    }
}

static void unseal_log(struct cursor in, struct buffer *out) {
    while (in.left) {
        uint32_t size_bytes = cursor_u32(&in);
        cursor_u32(&in);
        buffer_put_text(out, BLOCK_MARK);
        put_all(out, cursor_split(&in, size_bytes));
    }
}

/* Copies a file whose checksum, at `position`, is of all that follows it. */
static void put_with_checksum(struct cursor in, size_t position, size_t checksum_bytes,
                              struct buffer *out) {
    put_all(out, in);
    if (cursor_take(&in, position + checksum_bytes))
        memcpy(out->data + position, &(uint64_t){XXH3_64bits(in.at, in.left)}, checksum_bytes);
}

static void seal_table(struct cursor in, struct buffer *out) {
    put_with_checksum(in, 8, 8, out);
}

static void seal_answer(struct cursor in, struct buffer *out) {
    put_with_checksum(in, 0, 4, out);
}

static void copy(struct cursor in, struct buffer *out) {
    put_all(out, in);
}

static const struct form {
    const char *prefix;
    void (*seal)(struct cursor in, struct buffer *out);
    void (*unseal)(struct cursor in, struct buffer *out);
} forms[] = {
    {SLICES_DIR "/", seal_blocks, unseal_blocks},
    {MARKS_FILE, seal_blocks, unseal_blocks},
    {IMAGES_DIR "/" JIT_KEY_PREFIX, seal_log, unseal_log},
    {IMAGES_DIR "/", seal_table, copy},
    {DEBUG_DIR "/", seal_answer, copy},
    {"", copy, copy},
};

static const struct form *form_of(const char *path) {
    const struct form *form = forms;
    while (!after_prefix(path, form->prefix))
        form++;
    return form;
}

void bundle_read(struct bundle *bundle, struct cursor input) {
    bundle->count = 0;
    take_until(&input, FILE_MARK);
    while (input.left && bundle->count < BUNDLE_MAX_FILES) {
        AUTO(buffer_free) struct buffer sealed = {};
        struct cursor plain = take_until(&input, FILE_MARK);
        const char *path = cursor_string(&plain);
        form_of(path)->seal(plain, &sealed);
        bundle->files[bundle->count++] =
            (struct bundle_file){path, cursor_over(xmemdup(sealed.data, sealed.len), sealed.len)};
    }
}

void bundle_free(struct bundle *bundle) {
    for (size_t i = 0; i < bundle->count; i++)
        free((void *)bundle->files[i].contents.at);
}

struct cursor bundle_find(const struct bundle *bundle, const char *path) {
    for (size_t i = 0; i < bundle->count; i++)
        if (streq(bundle->files[i].path, path))
            return bundle->files[i].contents;
    return (struct cursor){};
}

void bundle_put(struct buffer *out, const char *path, struct cursor contents) {
    buffer_put_text(out, FILE_MARK);
    buffer_put_string(out, path);
    form_of(path)->unseal(contents, out);
}

int file_of(struct cursor contents) {
    int fd = memfd_create("input", MFD_CLOEXEC);
    require(fd >= 0 && file_write_all(fd, contents.at, contents.left) >= 0, "no file in memory");
    lseek(fd, 0, SEEK_SET);
    return fd;
}
