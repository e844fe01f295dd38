/* The format is that of PKWARE's APPNOTE.TXT, section 4.3, with Zip64. */
#include "elf/zip.h"

#include <elf.h>
#include <sys/stat.h>

#include "base/cursor.h"
#include "base/file.h"

#define END_BYTES 22
#define LOCATOR_BYTES 20
#define END_64_BYTES 56
#define LOCAL_HEADER_BYTES 30
#define METHOD_STORED 0
#define EXTRA_ZIP64 1

struct directory {
    uint64_t offset, size_bytes;
    uint64_t prefix_bytes; /* of a launcher in front, which the recorded offsets leave out */
};

static bool starts_with(struct cursor *in, const char *magic) {
    const void *start = cursor_take(in, strlen(magic));
    return start && memcmp(start, magic, strlen(magic)) == 0;
}

static bool is_elf_at(int fd, uint64_t offset) {
    char magic[SELFMAG];
    return file_read_at(fd, magic, sizeof(magic), offset) >= 0 && !memcmp(magic, ELFMAG, SELFMAG);
}

/* The end record is followed only by a comment, and Zip64's records come right before it. */
static bool find_directory(int fd, uint64_t file_bytes, struct directory *ret) {
    size_t tail_bytes = MIN(file_bytes, END_64_BYTES + LOCATOR_BYTES + END_BYTES + UINT16_MAX);
    AUTO_FREE uint8_t *tail = xmalloc(tail_bytes + 1);
    if (tail_bytes < END_BYTES || file_read_at(fd, tail, tail_bytes, file_bytes - tail_bytes) < 0)
        return false;
    size_t at = tail_bytes - END_BYTES;
    for (; memcmp(tail + at, "PK\5\6", 4) != 0; at--)
        if (at == 0)
            return false;
    struct cursor end = cursor_over(tail + at + 12, 8);
    uint64_t size_bytes = cursor_u32(&end), recorded = cursor_u32(&end);
    if (at >= END_64_BYTES + LOCATOR_BYTES &&
        memcmp(tail + at - LOCATOR_BYTES - END_64_BYTES, "PK\6\6", 4) == 0) {
        at -= LOCATOR_BYTES + END_64_BYTES;
        size_bytes = load_u64(tail + at, 5);
        recorded = load_u64(tail + at, 6);
    }
    uint64_t end_offset = file_bytes - tail_bytes + at;
    if (size_bytes > MIN(end_offset, ZIP_MAX_DIRECTORY_BYTES) || recorded > end_offset - size_bytes)
        return false;
    *ret =
        (struct directory){end_offset - size_bytes, size_bytes, end_offset - size_bytes - recorded};
    return true;
}

/* Each of the values that did not fit in 32 bits is in this field, in order. */
static void read_zip64(struct cursor extra, uint64_t *const values[3]) {
    while (extra.left) {
        uint16_t kind = cursor_u16(&extra);
        struct cursor field = cursor_split(&extra, cursor_u16(&extra));
        for (size_t i = 0; kind == EXTRA_ZIP64 && i < 3; i++)
            if (*values[i] == UINT32_MAX)
                *values[i] = cursor_u64(&field);
    }
}

/* 0 if there is no member at `offset`. */
static uint64_t find_contents(int fd, uint64_t offset) {
    uint8_t header[LOCAL_HEADER_BYTES] = {};
    struct cursor in = cursor_over(header, sizeof(header));
    if (file_read_at(fd, header, sizeof(header), offset) < 0 || !starts_with(&in, "PK\3\4"))
        return 0;
    cursor_take(&in, 22);
    uint64_t name_bytes = cursor_u16(&in);
    return offset + sizeof(header) + name_bytes + cursor_u16(&in);
}

static void read_entry(int fd, const struct directory *directory, struct cursor *in,
                       struct zip *zip) {
    cursor_take(in, 6);
    uint16_t method = cursor_u16(in);
    cursor_take(in, 8);
    uint64_t packed_bytes = cursor_u32(in), size_bytes = cursor_u32(in);
    uint16_t name_bytes = cursor_u16(in), extra_bytes = cursor_u16(in);
    uint16_t comment_bytes = cursor_u16(in);
    cursor_take(in, 8);
    uint64_t offset = cursor_u32(in);
    const char *name = cursor_take(in, name_bytes);
    read_zip64(cursor_split(in, extra_bytes), (uint64_t *[]){&size_bytes, &packed_bytes, &offset});
    cursor_take(in, comment_bytes);
    if (in->failed || method != METHOD_STORED || offset > directory->offset)
        return;
    offset = find_contents(fd, offset + directory->prefix_bytes);
    /* Only what starts on a page can be mapped. */
    if (offset && offset % (4 * KIB) == 0 && offset < directory->offset &&
        size_bytes <= directory->offset - offset && is_elf_at(fd, offset))
        vec_push(&zip->members,
                 {arena_copy_text(&zip->names, name, name_bytes), offset, size_bytes});
}

static int compare_members(const void *a, const void *b, void *context) {
    return COMPARE(((const struct zip_member *)a)->offset, ((const struct zip_member *)b)->offset);
}

bool zip_list(int fd, struct zip *zip) {
    struct stat status;
    struct directory directory;
    if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) || is_elf_at(fd, 0) ||
        !find_directory(fd, (uint64_t)status.st_size, &directory))
        return false;
    AUTO_FREE uint8_t *entries = xmalloc(directory.size_bytes + 1);
    if (file_read_at(fd, entries, directory.size_bytes, directory.offset) < 0)
        return false;
    struct cursor in = cursor_over(entries, directory.size_bytes);
    while (zip->members.len < ZIP_MAX_MEMBERS && starts_with(&in, "PK\1\2"))
        read_entry(fd, &directory, &in, zip);

    vec_sort(&zip->members, compare_members, NULL);
    size_t kept = 0;
    uint64_t done = 0;
    vec_foreach(member, &zip->members) {
        if (member->offset < done)
            continue;
        done = member->offset + member->size_bytes;
        zip->members.items[kept++] = *member;
    }
    zip->members.len = kept;
    return kept > 0;
}

void zip_free(struct zip *zip) {
    vec_free(&zip->members);
    arena_free(&zip->names);
}
