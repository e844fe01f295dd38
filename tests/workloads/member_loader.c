/* Maps libraries straight out of an archive, as Android's loader does. The arguments are the
 * archive and each library's offset. Each line of input is a number of milliseconds to spend in
 * them. */
#include <elf.h>
#include <fcntl.h>

#include "workload.h"

#define MAX_LIBRARIES 4

typedef void entry_point(void);

static void read_at(int fd, void *out, size_t size_bytes, uint64_t offset) {
    if (pread(fd, out, size_bytes, (off_t)offset) != (ssize_t)size_bytes)
        errx(EXIT_FAILURE, "the archive is too short");
}

/* The library's code needs none of its other segments. */
static entry_point *load(int fd, uint64_t start) {
    Elf64_Ehdr header;
    read_at(fd, &header, sizeof(header), start);
    for (size_t i = 0; i < header.e_phnum; i++) {
        Elf64_Phdr segment;
        read_at(fd, &segment, sizeof(segment), start + header.e_phoff + i * sizeof(segment));
        if (segment.p_type != PT_LOAD || !(segment.p_flags & PF_X))
            continue;
        uint64_t offset = start + segment.p_offset, lead = offset % (uint64_t)getpagesize();
        char *code = mmap(NULL, lead + segment.p_filesz, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd,
                          (off_t)(offset - lead));
        if (code == MAP_FAILED)
            err(EXIT_FAILURE, "mmap");
        return (entry_point *)(code + lead + (header.e_entry - segment.p_vaddr));
    }
    errx(EXIT_FAILURE, "the library has no code");
}

int main(int count, char **arguments) {
    int fd = open(arguments[1], O_RDONLY | O_CLOEXEC);
    entry_point *entries[MAX_LIBRARIES];
    int libraries = 0;
    for (; libraries + 2 < count && libraries < MAX_LIBRARIES; libraries++)
        entries[libraries] = load(fd, strtoull(arguments[libraries + 2], NULL, 10));
    announce_ready();
    for (char line[32]; read_line(line, sizeof(line));) {
        for (int i = 0; i < libraries; i++) {
            int64_t end_ns = thread_cpu_ns() + strtol(line, NULL, 10) * MSEC;
            while (thread_cpu_ns() < end_ns)
                entries[i]();
        }
        reply(0);
    }
    return 0;
}
