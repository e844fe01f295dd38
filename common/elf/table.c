/* The stored form of an image, as docs/image-tables.md describes it. Opening checks all that a
 * lookup relies on to stay within the table, and lookups then use the bytes in place. */
#include <sys/mman.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "base/cursor.h"
#include "elf/contents.h"

#define TABLE_MAGIC "PERFDIMG"
#define TABLE_VERSION 1
#define TABLE_MAX_BYTES (2 * GIB)

enum {
    TABLE_HAS_LINK = 1 << 0,
    TABLE_HAS_DEBUG_SYMBOLS = 1 << 1,
};

struct table_header {
    char magic[8];
    uint64_t checksum; /* of all that follows it */
    uint32_t version, compatible_flags, incompatible_flags;
    struct build_id build_id;
    uint32_t segment_count, function_count, block_count, op_count, row_bytes, string_bytes;
};
_Static_assert(sizeof(struct table_header) == 88, "the header has no padding");

static uint64_t checksum(const uint8_t *table, size_t size_bytes) {
    size_t skipped = offsetof(struct table_header, version);
    return XXH3_64bits(table + skipped, size_bytes - skipped);
}

int table_write(const struct layout *layout, const struct table_parts *parts, struct buffer *out,
                struct error *err) {
    bool has_link = layout->link.name[0];
    struct table_header header = {
        .version = TABLE_VERSION,
        .compatible_flags = (has_link ? TABLE_HAS_LINK : 0) |
                            (layout->has_debug_symbols ? TABLE_HAS_DEBUG_SYMBOLS : 0),
        .build_id = layout->build_id,
        .segment_count = layout->segment_count,
        .function_count = (uint32_t)parts->function_count,
        .block_count = (uint32_t)parts->block_count,
        .op_count = (uint32_t)parts->op_count,
        .row_bytes = (uint32_t)parts->row_bytes,
        .string_bytes = (uint32_t)parts->string_bytes,
    };
    memcpy(header.magic, TABLE_MAGIC, sizeof(header.magic));
    const struct {
        const void *data;
        size_t size_bytes;
    } pieces[] = {
        {&header, sizeof(header)},
        {layout->segments, layout->segment_count * sizeof(struct load_segment)},
        {parts->functions, parts->function_count * sizeof(struct range)},
        {parts->blocks, parts->block_count * sizeof(struct row_block)},
        {parts->ops, parts->op_count * sizeof(struct cfi_op)},
        {parts->rows, parts->row_bytes},
        {parts->strings, parts->string_bytes},
        {&layout->link, has_link ? sizeof(layout->link) : 0},
    };
    size_t size_bytes = 0;
    for (size_t i = 0; i < ARRAY_LEN(pieces); i++)
        size_bytes += pieces[i].size_bytes;
    if (size_bytes > TABLE_MAX_BYTES)
        return error_set(err, ERROR_LIMIT, "its names and unwind rules take more than %zu GiB",
                         TABLE_MAX_BYTES / GIB);

    uint8_t *table = buffer_room(out, size_bytes);
    for (size_t i = 0; i < ARRAY_LEN(pieces); i++)
        buffer_put(out, pieces[i].data, pieces[i].size_bytes);
    header.checksum = checksum(table, size_bytes);
    memcpy(table, &header, sizeof(header));
    return 0;
}

static bool functions_are_sound(const struct table_parts *parts) {
    if (parts->string_bytes == 0 || parts->strings[parts->string_bytes - 1] != '\0')
        return false;
    uint64_t done = 0;
    for (size_t i = 0; i < parts->function_count; i++) {
        const struct range *function = &parts->functions[i];
        if (function->address < done || range_end(function) < function->address ||
            function->lead_bytes > function->address || function->name >= parts->string_bytes ||
            function->tag >= parts->string_bytes)
            return false;
        done = range_end(function);
    }
    return true;
}

static bool cfi_are_sound(const struct table_parts *parts) {
    for (size_t i = 0; i < parts->block_count; i++) {
        const struct row_block *block = &parts->blocks[i];
        if (block->position > parts->row_bytes ||
            (i && (block->address <= block[-1].address || block->position < block[-1].position)))
            return false;
    }
    size_t run = 0;
    for (size_t i = 0; i < parts->op_count && run < CFI_MAX_OPS; i++)
        run = parts->ops[i].code == CFI_END ? 0 : run + 1;
    return run == 0;
}

static int refuse(struct error *err, const char *why) {
    error_set(err, ERROR_FAILED, "the image table is damaged: %s", why);
    return -EBADMSG;
}

static int table_parse(struct image *image, const void *data, size_t size_bytes,
                       struct error *err) {
    struct cursor in = cursor_over(data, size_bytes);
    struct table_header header;
    cursor_read(&in, &header, sizeof(header));
    if (memcmp(header.magic, TABLE_MAGIC, sizeof(header.magic)) != 0)
        return refuse(err, "it has no header");
    if (header.version != TABLE_VERSION || header.incompatible_flags)
        return error_set(err, ERROR_UNSUPPORTED,
                         "the image table has version %u and features %#x, which this version of "
                         "perfd cannot read",
                         header.version, header.incompatible_flags);
    if (header.checksum != checksum(data, size_bytes))
        return refuse(err, "its checksum is wrong");
    if (header.build_id.size_bytes > BUILD_ID_MAX_BYTES ||
        header.segment_count > IMAGE_MAX_SEGMENTS)
        return refuse(err, "its header is out of range");

    struct layout *layout = &image->layout;
    layout->build_id.size_bytes = header.build_id.size_bytes;
    memcpy(layout->build_id.bytes, header.build_id.bytes, header.build_id.size_bytes);
    layout->segment_count = header.segment_count;
    cursor_read(&in, layout->segments, header.segment_count * sizeof(struct load_segment));

    struct table_parts *parts = &image->parts;
    parts->function_count = header.function_count;
    parts->block_count = header.block_count;
    parts->op_count = header.op_count;
    parts->row_bytes = header.row_bytes;
    parts->string_bytes = header.string_bytes;
    parts->functions = cursor_take_array(&in, parts->function_count, sizeof(struct range));
    parts->blocks = cursor_take_array(&in, parts->block_count, sizeof(struct row_block));
    parts->ops = cursor_take_array(&in, parts->op_count, sizeof(struct cfi_op));
    parts->rows = cursor_take(&in, parts->row_bytes);
    parts->strings = cursor_take(&in, parts->string_bytes);
    if (header.compatible_flags & TABLE_HAS_LINK)
        cursor_read(&in, &layout->link, sizeof(layout->link));
    layout->link.name[sizeof(layout->link.name) - 1] = '\0';
    layout->has_debug_symbols = header.compatible_flags & TABLE_HAS_DEBUG_SYMBOLS;
    if (in.failed)
        return refuse(err, "it is shorter than its header says");
    if (!functions_are_sound(parts))
        return refuse(err, "its functions are out of order or out of range");
    if (!cfi_are_sound(parts))
        return refuse(err, "its unwind rules are out of order or out of range");
    return 0;
}

int image_borrow_table(const void *data, size_t size_bytes, struct image **ret, struct error *err) {
    if (size_bytes > TABLE_MAX_BYTES)
        return refuse(err, "its size is out of range");
    AUTO(image_unrefp) struct image *image = image_new();
    if ((uintptr_t)data % _Alignof(struct range))
        data = image->allocations[0] = xmemdup(data, size_bytes);
    int r = table_parse(image, data, size_bytes, err);
    if (r < 0)
        return r;
    *ret = TAKE_PTR(image);
    return 0;
}

int image_open_table(int fd, struct image **ret, struct error *err) {
    struct stat status;
    if (fstat(fd, &status) < 0)
        return error_errno(err, errno, "cannot read the image table");
    size_t size_bytes = (size_t)status.st_size;
    if (size_bytes == 0)
        return refuse(err, "it is empty");
    void *mapping = mmap(NULL, size_bytes, PROT_READ, MAP_PRIVATE, fd, 0);
    if (mapping == MAP_FAILED)
        return error_errno(err, errno, "cannot map the image table");
    int r = image_borrow_table(mapping, size_bytes, ret, err);
    if (r < 0) {
        munmap(mapping, size_bytes);
        return r;
    }
    /* Checking has touched every page, and most will never be needed again. */
    madvise(mapping, size_bytes, MADV_DONTNEED);
    (*ret)->mapping = mapping;
    (*ret)->mapping_bytes = size_bytes;
    return 0;
}

void *image_table_mapping(const struct image *image, size_t *ret_size_bytes) {
    if (ret_size_bytes)
        *ret_size_bytes = image->mapping_bytes;
    return image->mapping;
}

const struct cfi_op *table_find_cfi(const struct table_parts *parts, uint64_t address) {
    /* As ranges_after(). */
    const struct row_block *blocks = parts->blocks;
    size_t low = 0, count = parts->block_count;
    while (count > 1) {
        size_t half = count / 2;
        count -= half;
        __builtin_prefetch(&blocks[low + count / 2]);
        __builtin_prefetch(&blocks[low + half + count / 2]);
        low += blocks[low + half].address <= address ? half : 0;
    }
    low += count && blocks[low].address <= address;
    if (low == 0)
        return NULL;

    const struct row_block *block = &parts->blocks[low - 1];
    size_t end = low < parts->block_count ? block[1].position : parts->row_bytes;
    struct cursor rows = cursor_over(parts->rows + block->position, end - block->position);
    for (uint64_t at = block->address; rows.left;) {
        at += cursor_varint(&rows);
        uint64_t cfi = cursor_varint(&rows);
        if (address < at)
            return cfi && cfi < parts->op_count ? &parts->ops[cfi] : NULL;
    }
    return NULL;
}

bool image_table_has_name(const struct image *image, const char *name) {
    const char *first = image->parts.strings, *end = first + image->parts.string_bytes;
    size_t size_bytes = strlen(name) + 1;
    for (const char *at = first; at && (at = memmem(at, (size_t)(end - at), name, size_bytes));
         at++)
        if (at == first || at[-1] == '\0')
            return true;
    return false;
}
