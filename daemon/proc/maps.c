#include "proc/maps.h"

#include <sys/sysmacros.h>

#include "base/file.h"
#include "maps/moved_code.h"
#include "store/model.h"

/* The most that a linker leaves between two segments. */
#define MAX_GAP_BYTES (2 * MIB)

/* Reads a number and the one character that ends it. */
static uint64_t next_number(char **at, int base) {
    uint64_t value = strtoull(*at, at, base);
    *at += **at != '\0';
    return value;
}

/* "start-end rwxp offset major:minor inode    path" */
bool maps_next(char **rest, struct maps_line *ret) {
    char *at = strsep(rest, "\n");
    if (!at)
        return false;
    struct maps_line line = {next_number(&at, 16)};
    line.end = next_number(&at, 16);
    if (strnlen(at, 5) < 5)
        return false;
    line.readable = at[0] == 'r';
    line.writable = at[1] == 'w';
    line.executable = at[2] == 'x';
    at += 5;
    line.offset = next_number(&at, 16);
    unsigned device_major = (unsigned)next_number(&at, 16);
    unsigned device_minor = (unsigned)next_number(&at, 16);
    line.id = (struct file_id){makedev(device_major, device_minor), next_number(&at, 10)};
    line.path = at + strspn(at, " ");
    *ret = line;
    return true;
}

static bool is_memory(const struct maps_line *line) {
    return module_kind_of_path(line->path) == MODULE_ANONYMOUS ||
           mapping_is_memory_file(line->path, line->start, line->end);
}

/* Where in their file the code between `below`, which may be NULL, and `above` came from. Segments
 * follow one another in the file. GNU ld gives each pages of its own there, while with gold, lld
 * and mold each shares a page with the next. */
static bool find_offset(const struct maps_line *below, uint64_t start, uint64_t end,
                        const struct maps_line *above, uint64_t *ret) {
    uint64_t page_bytes = (uint64_t)getpagesize(), size_bytes = end - start;
    if (is_memory(above) || above->start - end > MAX_GAP_BYTES)
        return false;
    if (!below || !streq(below->path, above->path)) {
        *ret = 0;
        return !above->executable && above->offset && size_bytes - above->offset <= page_bytes;
    }
    uint64_t bias = below->start - below->offset, next_offset = below->end - bias;
    if (bias == above->start - above->offset)
        *ret = start - bias;
    else if (next_offset + size_bytes == above->offset)
        *ret = next_offset;
    else if (next_offset + size_bytes == above->offset + 2 * page_bytes)
        *ret = next_offset - page_bytes;
    else
        return false;
    return true;
}

/* Whether `piece` is a file's code where the loader put it, with the file's data at `above`. V8
 * maps a part of its code a second time, in the middle of what it generates. */
static bool is_in_place(const struct maps_line *piece, uint64_t end,
                        const struct maps_line *above) {
    return streq(piece->path, above->path) && above->offset >= piece->offset &&
           above->start - end <= MAX_GAP_BYTES;
}

/* The executable lines from `first` to just before `above` touch one another. */
static void restore(const struct maps_line *below, struct maps_line *first,
                    const struct maps_line *above) {
    const struct maps_line *piece = NULL;
    bool any_memory = false;
    for (const struct maps_line *line = first; line < above; line++) {
        if (is_memory(line))
            any_memory = true;
        else if (!is_in_place(line, above[-1].end, above) ||
                 (piece && piece->start - piece->offset != line->start - line->offset))
            return;
        else
            piece = line;
    }
    struct maps_line whole = {first->start, above[-1].end, .id = above->id, .executable = true,
                              .path = above->path};
    if (!any_memory || (piece && piece->start - first->start > piece->offset))
        return;
    if (piece)
        whole.offset = piece->offset - (piece->start - first->start);
    else if (find_offset(below, whole.start, whole.end, above, &whole.offset))
        whole.end = above->start + 1; /* by which a deleted file is found in /proc/PID/map_files */
    else
        return;
    for (struct maps_line *line = first; line < above; line++)
        line->executable = false;
    *first = whole;
}

void maps_restore_moved(struct maps_line *lines, size_t count) {
    for (size_t first = 0, end; first < count; first = end) {
        for (end = first + 1; end < count && lines[first].executable && lines[end].executable &&
                              lines[end].start == lines[end - 1].end;)
            end++;
        if (lines[first].executable && end < count)
            restore(first ? &lines[first - 1] : NULL, &lines[first], &lines[end]);
    }
}

int maps_find_own(const void *address, struct maps_line *ret) {
    AUTO(buffer_free) struct buffer maps = {};
    int r = file_read(AT_FDCWD, "/proc/self/maps", MAPS_MAX_BYTES, &maps);
    if (r < 0)
        return r;
    struct maps_line line;
    for (char *rest = buffer_text(&maps); maps_next(&rest, &line);) {
        if (line.start <= (uintptr_t)address && (uintptr_t)address < line.end) {
            line.path = "";
            *ret = line;
            return 0;
        }
    }
    return -ENOENT;
}
