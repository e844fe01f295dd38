#include "elf/vdso.h"

#include <elf.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "base/file.h"

/* The section headers are the last thing in it. */
int vdso_open_own(void) {
    const Elf64_Ehdr *start = (void *)getauxval(AT_SYSINFO_EHDR); // NOLINT(*-no-int-to-ptr)
    if (!start || start->e_ident[EI_CLASS] != ELFCLASS64)
        return -ENOENT;
    AUTO_CLOSE int fd = memfd_create("vdso", MFD_CLOEXEC);
    size_t size_bytes = start->e_shoff + (size_t)start->e_shnum * start->e_shentsize;
    int r = fd < 0 ? -errno : file_write_all(fd, start, size_bytes);
    return r < 0 ? r : TAKE_FD(fd);
}
