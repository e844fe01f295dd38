#include "proc/maps.h"

#include <sys/sysmacros.h>

#include "base/file.h"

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
