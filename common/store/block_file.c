#include "store/block_file.h"

#include <xxhash.h>

#define TRAILER_MAGIC "PERFDEND"

/* Since version 15, gcc warns of an initializer that leaves no room for its NUL. */
#if __has_attribute(nonstring)
#define NONSTRING __attribute__((nonstring))
#else
#define NONSTRING
#endif

#define BLOCK_MAGIC "PFBK"

/* The fastest regular level: the columns are small, and gain little from a search. */
#define COMPRESSION_LEVEL 1

/* In a block's kind: a table of its segments comes before the payload. */
#define HAS_SEGMENTS 0x100

enum {
    COMPRESSION_NONE,
    COMPRESSION_ZSTD
};

struct block_file_header {
    char magic[8] NONSTRING;
    uint32_t version, compatible, incompatible, checksum;
};

_Static_assert(sizeof(struct block_file_header) == BLOCK_FILE_HEADER_BYTES,
               "it is stored as it is");

struct __attribute__((packed)) block_header {
    char magic[4];
    uint32_t checksum;
    uint16_t kind, compression;
    uint32_t stored_bytes, plain_bytes;
    int64_t first_usec, last_usec;
};

_Static_assert(SUMMARY_END_BYTES == sizeof(struct block_file_header) + sizeof(struct block_header) +
                                        sizeof(struct summary),
               "the summary is the first block");

struct trailer {
    uint64_t index_offset;
    char magic[8] NONSTRING;
};

static uint32_t header_checksum(const struct block_file_header *header) {
    return (uint32_t)XXH3_64bits(header, offsetof(struct block_file_header, checksum));
}

static uint32_t block_checksum(const uint8_t *block, size_t size_bytes) {
    size_t skipped = offsetof(struct block_header, kind);
    return (uint32_t)XXH3_64bits(block + skipped, size_bytes - skipped);
}

static void put_table(struct buffer *out, const struct buffer *table) {
    if (table) {
        buffer_put_varint(out, table->len);
        buffer_put(out, table->data, table->len);
    }
}

/* `table` may be NULL. So may `zstd`, for a block that must not be compressed. */
static size_t encode_block(ZSTD_CCtx *zstd, int level, struct block_header header,
                           const struct buffer *table, const struct buffer *payload,
                           struct buffer *out) {
    size_t start = out->len;
    buffer_put(out, &header, sizeof(header));
    put_table(out, table);
    /* Given no more room than the plain bytes take, zstd fails unless it gains something. */
    size_t stored = zstd
                        ? ZSTD_compressCCtx(zstd, buffer_room(out, payload->len), payload->len,
                                            payload->data, payload->len, level ?: COMPRESSION_LEVEL)
                        : 0;
    header.compression = zstd && !ZSTD_isError(stored) ? COMPRESSION_ZSTD : COMPRESSION_NONE;
    if (header.compression == COMPRESSION_ZSTD)
        out->len += stored;
    else
        buffer_put(out, payload->data, payload->len);

    uint8_t *block = out->data + start;
    size_t size_bytes = out->len - start;
    memcpy(header.magic, BLOCK_MAGIC, sizeof(header.magic));
    header.stored_bytes = (uint32_t)(size_bytes - sizeof(header));
    header.plain_bytes = (uint32_t)payload->len;
    memcpy(block, &header, sizeof(header));
    header.checksum = block_checksum(block, size_bytes);
    memcpy(block, &header, sizeof(header));
    return size_bytes;
}

static void add_block(struct block_writer *writer, ZSTD_CCtx *zstd, struct block_header header,
                      const struct buffer *table, const struct buffer *payload,
                      struct buffer *out) {
    if (writer->size_bytes == 0) {
        struct block_file_header first = {.magic = BLOCK_FILE_MAGIC, .version = BLOCK_FILE_VERSION};
        first.checksum = header_checksum(&first);
        buffer_put(out, &first, sizeof(first));
        writer->size_bytes = sizeof(first);
    }
    size_t size_bytes = encode_block(zstd, writer->compression_level, header, table, payload, out);
    writer->size_bytes += size_bytes;

    buffer_put_varint(&writer->index, header.kind);
    buffer_put_varint(&writer->index, size_bytes);
    buffer_put_zigzag(&writer->index,
                      (int64_t)((uint64_t)header.first_usec - (uint64_t)writer->previous_usec));
    buffer_put_varint(&writer->index, (uint64_t)header.last_usec - (uint64_t)header.first_usec);
    put_table(&writer->index, table);
    writer->previous_usec = header.first_usec;
}

void block_file_add(struct block_writer *writer, ZSTD_CCtx *zstd, enum block_kind kind,
                    int64_t first_usec, int64_t last_usec, const struct buffer *payload,
                    struct buffer *out) {
    struct block_header header = {.kind = kind, .first_usec = first_usec, .last_usec = last_usec};
    add_block(writer, zstd, header, NULL, payload, out);
}

void block_segments_end(struct block_segments *segments, uint32_t cpu) {
    buffer_put_zigzag(&segments->table, (int64_t)cpu - segments->last_cpu);
    buffer_put_varint(&segments->table, segments->payload.len - segments->ended_bytes);
    segments->last_cpu = cpu;
    segments->ended_bytes = segments->payload.len;
}

void block_file_add_segments(struct block_writer *writer, ZSTD_CCtx *zstd, enum block_kind kind,
                             int64_t first_usec, int64_t last_usec, struct block_segments *segments,
                             struct buffer *out) {
    struct block_header header = {
        .kind = (uint16_t)(kind | HAS_SEGMENTS), .first_usec = first_usec, .last_usec = last_usec};
    add_block(writer, zstd, header, &segments->table, &segments->payload, out);
    segments->payload.len = segments->table.len = segments->ended_bytes = 0;
    segments->last_cpu = 0;
}

void block_file_add_summary(struct block_writer *writer, const struct summary *summary,
                            struct buffer *out) {
    block_file_add(writer, NULL, BLOCK_SUMMARY, 0, 0,
                   &(struct buffer){(uint8_t *)summary, sizeof(*summary)}, out);
}

void block_file_close(struct block_writer *writer, ZSTD_CCtx *zstd, struct buffer *out) {
    if (writer->size_bytes) {
        struct trailer trailer = {writer->size_bytes, TRAILER_MAGIC};
        encode_block(zstd, writer->compression_level, (struct block_header){.kind = BLOCK_INDEX},
                     NULL, &writer->index, out);
        buffer_put(out, &trailer, sizeof(trailer));
    }
    buffer_free(&writer->index);
    *writer = (struct block_writer){};
}

void block_reader_free(struct block_reader *reader) {
    ZSTD_freeDCtx(TAKE_PTR(reader->zstd));
    buffer_free(&reader->plain);
    reader->block = NULL;
}

/* Returns 0; -ENODATA if the file ends within what may be a block; or -EBADMSG. */
static int check_block(struct cursor file, uint64_t offset, struct block_header *ret_header,
                       struct cursor *ret_stored) {
    cursor_take(&file, offset);
    const uint8_t *block = file.at;
    cursor_read(&file, ret_header, sizeof(*ret_header));
    if (file.failed)
        return -ENODATA;
    if (memcmp(ret_header->magic, BLOCK_MAGIC, sizeof(ret_header->magic)) != 0 ||
        ret_header->plain_bytes > BLOCK_MAX_BYTES || ret_header->stored_bytes > BLOCK_MAX_BYTES)
        return -EBADMSG;
    *ret_stored = cursor_split(&file, ret_header->stored_bytes);
    if (file.failed)
        return -ENODATA;
    return block_checksum(block, sizeof(*ret_header) + ret_stored->left) == ret_header->checksum
               ? 0
               : -EBADMSG;
}

static struct cursor take_table(struct cursor *cursor, uint32_t kind) {
    return cursor_split(cursor, kind & HAS_SEGMENTS ? cursor_varint(cursor) : 0);
}

static struct cursor read_payload(struct cursor file, const struct block_entry *entry,
                                  struct block_reader *reader) {
    const struct cursor damaged = {.failed = true};
    struct block_header header;
    struct cursor stored;
    if (check_block(file, entry->offset, &header, &stored) < 0 ||
        (header.kind & ~HAS_SEGMENTS) != entry->kind)
        return damaged;
    take_table(&stored, header.kind);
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

struct cursor block_file_read(struct cursor file, const struct block_entry *entry,
                              struct block_reader *reader) {
    if (!entry->segment_bytes) {
        reader->block = NULL;
        return read_payload(file, entry, reader);
    }
    /* Another file may have come to the same address, so the checksum is compared too. */
    struct cursor rest = file;
    cursor_take(&rest, entry->offset);
    struct cursor block = cursor_split(&rest, entry->size_bytes);
    const uint8_t *start = cursor_take(&block, offsetof(struct block_header, checksum));
    uint32_t checksum = cursor_u32(&block);
    if (!start || start != reader->block || checksum != reader->checksum) {
        reader->payload = read_payload(cursor_over(file.at, file.left - rest.left), entry, reader);
        reader->block = start;
        reader->checksum = checksum;
    }
    struct cursor payload = reader->payload;
    cursor_take(&payload, entry->segment_offset);
    return cursor_split(&payload, entry->segment_bytes);
}

bool block_file_read_summary(struct cursor file, struct summary *ret) {
    /* A copy, because the writer may change a mapped file between the check and the use. */
    uint8_t copy[SUMMARY_END_BYTES];
    struct block_header header;
    struct cursor stored;
    cursor_read(&file, copy, sizeof(copy));
    if (check_block(cursor_over(copy, sizeof(copy)), BLOCK_FILE_HEADER_BYTES, &header, &stored) <
            0 ||
        header.kind != BLOCK_SUMMARY)
        return false;
    cursor_read(&stored, ret, sizeof(*ret));
    return true;
}

/* Lists a block, or each of its segments. False if the table is malformed. */
static bool list_block(struct block_index *index, struct block_entry entry, struct cursor *rest) {
    struct cursor table = take_table(rest, entry.kind);
    if (!(entry.kind & HAS_SEGMENTS))
        vec_push(&index->blocks, entry);
    entry.kind &= ~(uint32_t)HAS_SEGMENTS;
    if (table.left > entry.size_bytes)
        return false;
    while (table.left) {
        entry.cpu += (uint32_t)cursor_zigzag(&table);
        entry.segment_offset += entry.segment_bytes;
        entry.segment_bytes = (uint32_t)cursor_varint(&table);
        if (entry.cpu > UINT16_MAX || entry.segment_bytes == 0)
            return false;
        vec_push(&index->blocks, entry);
    }
    return !table.failed;
}

/* The index block's offset, or 0 if the file was not closed. */
static uint64_t find_index(struct cursor file) {
    struct trailer trailer;
    cursor_take(&file, file.left - sizeof(trailer));
    cursor_read(&file, &trailer, sizeof(trailer));
    return memcmp(trailer.magic, TRAILER_MAGIC, sizeof(trailer.magic)) == 0 ? trailer.index_offset
                                                                            : 0;
}

static bool read_index(struct cursor file, uint64_t index_offset, struct block_reader *reader,
                       struct block_index *index) {
    struct block_entry own = {.offset = index_offset, .kind = BLOCK_INDEX};
    struct cursor cursor = block_file_read(file, &own, reader);
    uint64_t offset = sizeof(struct block_file_header), first = 0;
    while (cursor.left && offset < index_offset) {
        struct block_entry entry = {.offset = offset, .kind = (uint32_t)cursor_varint(&cursor)};
        entry.size_bytes = (uint32_t)cursor_varint(&cursor);
        first += (uint64_t)cursor_zigzag(&cursor);
        entry.first_usec = (int64_t)first;
        entry.last_usec = (int64_t)(first + cursor_varint(&cursor));
        if (entry.size_bytes < sizeof(struct block_header) ||
            entry.size_bytes > index_offset - offset || !list_block(index, entry, &cursor))
            return false;
        offset += entry.size_bytes;
    }
    return !cursor.failed && offset == index_offset;
}

/* A last block that seems to be incomplete may be all there, with its size damaged. */
static bool only_size_is_wrong(struct cursor file, uint64_t offset, struct block_header header) {
    size_t size_bytes = file.left - offset;
    if (size_bytes < sizeof(header))
        return false;
    header.stored_bytes = (uint32_t)(size_bytes - sizeof(header));
    AUTO_FREE uint8_t *mended = xmemdup(file.at + offset, size_bytes);
    memcpy(mended, &header, sizeof(header));
    return block_checksum(mended, size_bytes) == header.checksum;
}

static void walk_blocks(struct cursor file, struct block_index *index) {
    bool skipping = false;
    for (uint64_t offset = sizeof(struct block_file_header); offset < file.left;) {
        struct block_header header;
        struct cursor stored;
        int r = check_block(file, offset, &header, &stored);
        if (r == 0 && header.kind == BLOCK_INDEX)
            break;
        uint32_t size_bytes = (uint32_t)sizeof(header) + header.stored_bytes;
        struct block_entry entry = {offset, size_bytes, header.kind, header.first_usec,
                                    header.last_usec};
        if (r == 0 && list_block(index, entry, &stored)) {
            offset += size_bytes;
            skipping = false;
            continue;
        }
        const uint8_t *next =
            memmem(file.at + offset + 1, file.left - offset - 1, BLOCK_MAGIC, strlen(BLOCK_MAGIC));
        bool interrupted =
            r == -ENODATA && !next && !index->closed && !only_size_is_wrong(file, offset, header);
        if (!skipping && !interrupted) {
            index->damaged++;
            vec_push(&index->blocks, {.offset = offset, .kind = BLOCK_DAMAGED});
        }
        skipping = true;
        offset = next ? (uint64_t)(next - file.at) : file.left;
    }
}

int block_file_list(struct cursor file, struct block_reader *reader, struct block_index *ret,
                    struct error *err) {
    struct block_index index = {};
    struct block_file_header header;
    struct cursor cursor = file;
    cursor_read(&cursor, &header, sizeof(header));
    if (header.checksum != header_checksum(&header))
        index.damaged = index.has_bad_header = !cursor.failed; /* the blocks vouch for themselves */
    else if (header.version > BLOCK_FILE_VERSION || header.incompatible)
        return error_set(err, ERROR_UNSUPPORTED,
                         "this recording has format version %" PRIu32 " with features %#" PRIx32
                         ", and needs a later release of perfd",
                         header.version, header.incompatible);

    uint64_t index_offset = find_index(file);
    index.closed = index_offset != 0;
    if (!index_offset || !read_index(file, index_offset, reader, &index)) {
        index.blocks.len = 0;
        walk_blocks(file, &index);
    }
    *ret = index;
    return 0;
}
