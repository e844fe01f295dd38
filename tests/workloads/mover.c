/* Moves code onto other pages at its own address, as programs do to get huge pages. The tests build
 * it as a program and as a library; given the library, the program works on that one's code.
 *
 *   METHOD EXTENT  moves code. METHOD is mremap, fixed (map, copy back and protect) or memfd.
 *                  EXTENT is the page of spin_in_moved(), the head or the tail of the segment as
 *                  far as that page, or all of it
 *   run MS         spins there
 *   child MS       a child does that */
#include <dlfcn.h>
#include <link.h>
#include <sys/wait.h>

#include "workload.h"

#ifndef ALIGN_BYTES
#define ALIGN_BYTES 4096
#endif

typedef int64_t (*spinner)(int64_t cpu_ns);

struct extent {
    char *start, *end;
};

int64_t spin_in_moved(int64_t cpu_ns);
void after_moved(void);

DISTINCT __attribute__((section("moved"), aligned(ALIGN_BYTES))) int64_t
spin_in_moved(int64_t cpu_ns) {
    return spin(cpu_ns);
}

DISTINCT __attribute__((section("moved"), aligned(ALIGN_BYTES))) void after_moved(void) {
}

static DISTINCT void call_moved(spinner code, int64_t cpu_ns) {
    code(cpu_ns);
}

static char *page_of(char *address) {
    return address - (uintptr_t)address % (uintptr_t)getpagesize();
}

/* Widens the extent to the segment that it starts in. */
static int find_segment(struct dl_phdr_info *file, size_t size_bytes, void *context) {
    struct extent *extent = context;
    for (const ElfW(Phdr) *at = file->dlpi_phdr; at < file->dlpi_phdr + file->dlpi_phnum; at++) {
        uintptr_t into = (uintptr_t)extent->start - file->dlpi_addr - at->p_vaddr;
        if (at->p_type == PT_LOAD && into < at->p_memsz) {
            char *start = extent->start - into;
            *extent =
                (struct extent){page_of(start), page_of(start + at->p_memsz - 1) + getpagesize()};
            return 1;
        }
    }
    return 0;
}

static void move(char *code, const char *method, const char *what) {
    struct extent segment = {code}, page = {page_of(code), page_of(code) + getpagesize()};
    dl_iterate_phdr(find_segment, &segment);
    bool all = strcmp(what, "all") == 0;
    char *start = all || strcmp(what, "head") == 0 ? segment.start : page.start;
    size_t size = (size_t)((all || strcmp(what, "tail") == 0 ? segment.end : page.end) - start);

    int writable = PROT_READ | PROT_WRITE, runnable = PROT_READ | PROT_EXEC;
    int anonymous = MAP_PRIVATE | MAP_ANONYMOUS;
    void *copy = memcpy(mmap(NULL, size, writable, anonymous, -1, 0), start, size), *moved;
    if (strcmp(method, "mremap") == 0) {
        mprotect(copy, size, runnable);
        moved = mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, start);
    } else if (strcmp(method, "fixed") == 0) {
        moved = memcpy(mmap(start, size, writable, anonymous | MAP_FIXED, -1, 0), copy, size);
        mprotect(start, size, runnable);
    } else {
        int fd = memfd_create("text", MFD_CLOEXEC);
        if (write(fd, copy, size) != (ssize_t)size)
            err(EXIT_FAILURE, "memfd");
        moved = mmap(start, size, runnable, MAP_SHARED | MAP_FIXED, fd, 0);
    }
    if (moved != start)
        err(EXIT_FAILURE, "%s", method);
    __builtin___clear_cache(start, start + size);
}

int main(int argc, char **argv) {
    spinner code =
        argc > 1 ? (spinner)dlsym(dlopen(argv[1], RTLD_NOW), "spin_in_moved") : spin_in_moved;
    announce_ready();
    for (char line[64]; read_line(line, sizeof(line)); reply(0)) {
        char *rest = line;
        const char *command = strsep(&rest, " ");
        if (!rest)
            errx(EXIT_FAILURE, "%s needs an argument", command);
        int64_t cpu_ns = strtol(rest, NULL, 10) * MSEC;
        if (strcmp(command, "run") == 0) {
            call_moved(code, cpu_ns);
        } else if (strcmp(command, "child") != 0) {
            move((char *)code, command, rest);
        } else if (fork_or_die() == 0) {
            call_moved(code, cpu_ns);
            _exit(0);
        } else {
            wait(NULL);
        }
    }
    return 0;
}
