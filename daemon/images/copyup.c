#include "images/copyup.h"

#include <sys/sysmacros.h>

#include "base/file.h"
#include "base/path.h"

#define COMPARED_BYTES (4 * KIB)

/* The root of an overlay is as old as its upper layer, so nothing older is a copy. */
static bool is_older_than_overlay(int root_fd, const struct identity *identity) {
    struct identity root;
    return identify_file(root_fd, &root) == 0 && identity_same_mount(&root, identity) &&
           identity_quiet_since_ns(identity) < root.birth_ns;
}

/* Where the file's first page is mapped, at or before the given mapping; or 0. */
static uint64_t find_first_page(int task_fd, const struct mapped_file *file) {
    AUTO(buffer_free) struct buffer maps = {};
    if (file_read(task_fd, "maps", MAPS_MAX_BYTES, &maps) < 0)
        return 0;
    uint64_t address = 0;
    struct maps_line line;
    for (char *rest = buffer_text(&maps); maps_next(&rest, &line) && line.start <= file->start;)
        if (line.offset == 0 && line.id.inode == file->inode &&
            line.id.device == makedev(file->major, file->minor))
            address = line.writable ? 0 : line.start;
    return address;
}

bool copyup_hides_mapping(int task_fd, int root_fd, const struct mapped_file *file,
                          const struct subject *subject) {
    if (is_older_than_overlay(root_fd, &subject->identity))
        return false;
    uint64_t address = find_first_page(task_fd, file);
    if (address == 0)
        return false;
    AUTO_CLOSE int memory_fd = openat(task_fd, "mem", O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int fd = open(path_of_fd(subject->fd).text, O_RDONLY | O_CLOEXEC);
    uint8_t mapped[COMPARED_BYTES], stored[COMPARED_BYTES];
    size_t size_bytes = MIN(subject->identity.size_bytes, COMPARED_BYTES);
    return memory_fd >= 0 && fd >= 0 && file_read_at(memory_fd, mapped, size_bytes, address) == 0 &&
           file_read_at(fd, stored, size_bytes, 0) == 0 && memcmp(mapped, stored, size_bytes) != 0;
}
