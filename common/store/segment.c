#include "store/segment.h"

#include <xxhash.h>

#define TRAILER_MAGIC "PERFDEND"
#define BLOCK_MAGIC "PFBK"

/* The fastest regular level: the columns are small, and gain little from a search. */
#define COMPRESSION_LEVEL 1

enum {
    COMPRESSION_NONE,
    COMPRESSION_ZSTD
};

struct segment_header {
    char magic[8];
    uint32_t version, compatible, incompatible, checksum;
};

_Static_assert(sizeof(struct segment_header) == SEGMENT_HEADER_BYTES, "it is stored as it is");

struct __attribute__((packed)) block_header {
    char magic[4];
    uint32_t checksum;
    uint16_t kind, compression;
    uint32_t stored_bytes, plain_bytes;
    int64_t first_usec, last_usec;
};

struct trailer {
    uint64_t index_offset;
    char magic[8];
};

static uint32_t header_checksum(const struct segment_header *header) {
    return (uint32_t)XXH3_64bits(header, offsetof(struct segment_header, checksum));
}

static uint32_t block_checksum(const uint8_t *block, size_t size_bytes) {
    size_t skipped = offsetof(struct block_header, kind);
    return (uint32_t)XXH3_64bits(block + skipped, size_bytes - skipped);
}

static size_t encode_block(ZSTD_CCtx *zstd, struct block_header header,
                           const struct buffer *payload, struct buffer *out) {
    uint8_t *block = buffer_room(out, sizeof(header) + payload->len);
    /* Given no more room than the plain bytes take, zstd fails unless it gains something. */
    size_t stored = ZSTD_compressCCtx(zstd, block + sizeof(header), payload->len, payload->data,
                                      payload->len, COMPRESSION_LEVEL);
    header.compression = COMPRESSION_ZSTD;
    if (ZSTD_isError(stored)) {
        header.compression = COMPRESSION_NONE;
        stored = payload->len;
        if (stored)
            memcpy(block + sizeof(header), payload->data, stored);
    }
    memcpy(header.magic, BLOCK_MAGIC, sizeof(header.magic));
    header.stored_bytes = (uint32_t)stored;
    header.plain_bytes = (uint32_t)payload->len;
    memcpy(block, &header, sizeof(header));
    header.checksum = block_checksum(block, sizeof(header) + stored);
    memcpy(block, &header, sizeof(header));
    out->len += sizeof(header) + stored;
    return sizeof(header) + stored;
}

void segment_add_block(struct segment_writer *writer, ZSTD_CCtx *zstd, enum block_kind kind,
                       int64_t first_usec, int64_t last_usec, const struct buffer *payload,
                       struct buffer *out) {
    if (writer->size_bytes == 0) {
        struct segment_header header = {.magic = SEGMENT_MAGIC, .version = SEGMENT_VERSION};
        header.checksum = header_checksum(&header);
        buffer_put(out, &header, sizeof(header));
        writer->size_bytes = sizeof(header);
    }
    struct block_header header = {.kind = kind, .first_usec = first_usec, .last_usec = last_usec};
    size_t size_bytes = encode_block(zstd, header, payload, out);
    writer->size_bytes += size_bytes;

    buffer_put_varint(&writer->index, kind);
    buffer_put_varint(&writer->index, size_bytes);
    buffer_put_zigzag(&writer->index,
                      (int64_t)((uint64_t)first_usec - (uint64_t)writer->previous_usec));
    buffer_put_varint(&writer->index, (uint64_t)last_usec - (uint64_t)first_usec);
    writer->previous_usec = first_usec;
}

void segment_close(struct segment_writer *writer, ZSTD_CCtx *zstd, struct buffer *out) {
    if (writer->size_bytes) {
        struct trailer trailer = {writer->size_bytes, TRAILER_MAGIC};
        encode_block(zstd, (struct block_header){.kind = BLOCK_INDEX}, &writer->index, out);
        buffer_put(out, &trailer, sizeof(trailer));
    }
    buffer_free(&writer->index);
    *writer = (struct segment_writer){};
}

void block_reader_free(struct block_reader *reader) {
    ZSTD_freeDCtx(TAKE_PTR(reader->zstd));
    buffer_free(&reader->plain);
}

/* Returns 0; -ENODATA if the segment ends within what may be a block; or -EBADMSG. */
static int check_block(struct cursor segment, uint64_t offset, struct block_header *ret_header,
                       struct cursor *ret_stored) {
    cursor_take(&segment, offset);
    const uint8_t *block = segment.at;
    cursor_read(&segment, ret_header, sizeof(*ret_header));
    if (segment.failed)
        return -ENODATA;
    if (memcmp(ret_header->magic, BLOCK_MAGIC, sizeof(ret_header->magic)) != 0 ||
        ret_header->plain_bytes > BLOCK_MAX_BYTES ||
        ret_header->stored_bytes > ret_header->plain_bytes)
        return -EBADMSG;
    *ret_stored = cursor_split(&segment, ret_header->stored_bytes);
    if (segment.failed)
        return -ENODATA;
    return block_checksum(block, sizeof(*ret_header) + ret_stored->left) == ret_header->checksum
               ? 0
               : -EBADMSG;
}

struct cursor segment_read(struct cursor segment, const struct block_entry *entry,
                           struct block_reader *reader) {
    const struct cursor damaged = {.failed = true};
    struct block_header header;
    struct cursor stored;
    if (check_block(segment, entry->offset, &header, &stored) < 0 || header.kind != entry->kind)
        return damaged;
    if (header.compression == COMPRESSION_NONE)
        return stored;

    if (!reader->zstd)
        reader->zstd = ZSTD_createDCtx();
    uint8_t *plain = buffer_room(&reader->plain, header.plain_bytes);
    if (header.compression != COMPRESSION_ZSTD || !reader->zstd ||
        ZSTD_decompressDCtx(reader->zstd, plain, header.plain_bytes, stored.at, stored.left) !=
            header.plain_bytes)
        return damaged;
    return cursor_over(plain, header.plain_bytes);
}

/* The index block's offset, or 0 if the segment was not closed. */
static uint64_t find_index(struct cursor segment) {
    struct trailer trailer;
    cursor_take(&segment, segment.left - sizeof(trailer));
    cursor_read(&segment, &trailer, sizeof(trailer));
    return memcmp(trailer.magic, TRAILER_MAGIC, sizeof(trailer.magic)) == 0 ? trailer.index_offset
                                                                            : 0;
}

static bool read_index(struct cursor segment, uint64_t index_offset, struct block_reader *reader,
                       struct segment_index *index) {
    struct block_entry own = {.offset = index_offset, .kind = BLOCK_INDEX};
    struct cursor cursor = segment_read(segment, &own, reader);
    uint64_t offset = sizeof(struct segment_header), first = 0;
    while (cursor.left && offset < index_offset) {
        struct block_entry entry = {.offset = offset, .kind = (uint32_t)cursor_varint(&cursor)};
        entry.size_bytes = (uint32_t)cursor_varint(&cursor);
        first += (uint64_t)cursor_zigzag(&cursor);
        entry.first_usec = (int64_t)first;
        entry.last_usec = (int64_t)(first + cursor_varint(&cursor));
        if (entry.size_bytes < sizeof(struct block_header))
            return false;
        offset += entry.size_bytes;
        vec_push(&index->blocks, entry);
    }
    return !cursor.failed && offset == index_offset;
}

/* A last block that seems to be incomplete may be all there, with its size damaged. */
static bool only_size_is_wrong(struct cursor segment, uint64_t offset, struct block_header header) {
    size_t size_bytes = segment.left - offset;
    if (size_bytes < sizeof(header))
        return false;
    header.stored_bytes = (uint32_t)(size_bytes - sizeof(header));
    AUTO_FREE uint8_t *mended = xmemdup(segment.at + offset, size_bytes);
    memcpy(mended, &header, sizeof(header));
    return block_checksum(mended, size_bytes) == header.checksum;
}

static void walk_blocks(struct cursor segment, bool closed, struct segment_index *index) {
    bool skipping = false;
    for (uint64_t offset = sizeof(struct segment_header); offset < segment.left;) {
        struct block_header header;
        struct cursor stored;
        int r = check_block(segment, offset, &header, &stored);
        if (r == 0 && header.kind == BLOCK_INDEX)
            break;
        if (r == 0) {
            uint32_t size_bytes = (uint32_t)sizeof(header) + header.stored_bytes;
            vec_push(&index->blocks,
                     {offset, size_bytes, header.kind, header.first_usec, header.last_usec});
            offset += size_bytes;
            skipping = false;
            continue;
        }
        const uint8_t *next = memmem(segment.at + offset + 1, segment.left - offset - 1,
                                     BLOCK_MAGIC, strlen(BLOCK_MAGIC));
        bool interrupted =
            r == -ENODATA && !next && !closed && !only_size_is_wrong(segment, offset, header);
        index->damaged += !skipping && !interrupted;
        skipping = true;
        offset = next ? (uint64_t)(next - segment.at) : segment.left;
    }
}

int segment_list(struct cursor segment, struct block_reader *reader, struct segment_index *ret,
                 struct error *err) {
    struct segment_index index = {};
    struct segment_header header;
    struct cursor cursor = segment;
    cursor_read(&cursor, &header, sizeof(header));
    if (header.checksum != header_checksum(&header))
        index.damaged += !cursor.failed; /* the blocks vouch for themselves */
    else if (header.version > SEGMENT_VERSION || header.incompatible)
        return error_set(err, ERROR_UNSUPPORTED,
                         "this recording has format version %" PRIu32 " with features %#" PRIx32
                         ", and needs a later release of perfd",
                         header.version, header.incompatible);

    uint64_t index_offset = find_index(segment);
    if (!index_offset || !read_index(segment, index_offset, reader, &index)) {
        index.blocks.len = 0;
        walk_blocks(segment, index_offset != 0, &index);
    }
    *ret = index;
    return 0;
}
