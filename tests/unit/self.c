#include "self.h"

#include <err.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "base/file.h"

int memory_file(const void *data, size_t size_bytes) {
    int fd = memfd_create("test", MFD_CLOEXEC);
    if (fd < 0 || file_write_all(fd, data, size_bytes) < 0 || lseek(fd, 0, SEEK_SET) < 0)
        err(1, "cannot make a file in memory");
    return fd;
}

static struct image *open_from(int fd, int debug_fd, enum image_form form) {
    struct image *image = NULL;
    struct error error;
    if (form == FORM_ELF) {
        if (image_open_elf(fd, debug_fd, &image, &error) < 0)
            errx(1, "%s", error.message);
        return image;
    }
    AUTO(buffer_free) struct buffer table = {};
    if (image_build_table(fd, debug_fd, &table, &error) < 0)
        errx(1, "%s", error.message);
    AUTO_CLOSE int table_fd = memory_file(table.data, table.len);
    if (image_open_table(table_fd, &image, &error) < 0)
        errx(1, "%s", error.message);
    return image;
}

struct image *open_image(const char *path, const char *debug_path, enum image_form form) {
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int debug_fd = debug_path ? open(debug_path, O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0 || (debug_path && debug_fd < 0))
        err(1, "%s", fd < 0 ? path : debug_path);
    return open_from(fd, debug_fd, form);
}

static struct image *open_vdso(const struct unwind_region *region, enum image_form form) {
    AUTO_CLOSE int fd = memory_file((const void *)region->start, region->end - region->start);
    return open_from(fd, -1, form);
}

void self_open(struct self *self, enum image_form form) {
    AUTO(buffer_free) struct buffer maps = {};
    if (file_read(AT_FDCWD, "/proc/self/maps", 16 * MIB, &maps) < 0)
        errx(1, "cannot read this process's mappings");
    *self = (struct self){};
    for (char *rest = buffer_text(&maps), *line; (line = strsep(&rest, "\n")) && *line;) {
        struct unwind_region region = {.module = (uint32_t)self->modules.len};
        region.start = strtoull(line, &line, 16);
        region.end = strtoull(line + 1, &line, 16);
        if (line[3] != 'x')
            continue;
        region.offset = strtoull(line + 5, &line, 16);
        const char *path = strchrnul(line, '/');
        if (*path)
            region.image = open_image(path, NULL, form);
        else if (region.start == getauxval(AT_SYSINFO_EHDR))
            region.image = open_vdso(&region, form);
        vec_push(&self->modules, (struct self_module){region, xstrdup(path)});
    }
}

void self_free(struct self *self) {
    vec_foreach(module, &self->modules) {
        image_unref(module->region.image);
        free(module->path);
    }
    vec_free(&self->modules);
}

int self_locate(void *context, uint64_t address, struct unwind_region *ret) {
    struct self *self = context;
    vec_foreach(module, &self->modules) {
        if (address >= module->region.start && address < module->region.end) {
            *ret = module->region;
            return 0;
        }
    }
    return -ENOENT;
}

uint64_t self_address(const struct self *self, const struct unwind_frame *frame) {
    if (frame->module == UNWIND_NO_MODULE)
        return frame->offset;
    const struct unwind_region *region = &self->modules.items[frame->module].region;
    return frame->offset - region->offset + region->start;
}

uintptr_t self_stack_top(void) {
    pthread_attr_t attributes;
    void *bottom;
    size_t size_bytes;
    if (pthread_getattr_np(pthread_self(), &attributes) != 0)
        errx(1, "cannot find this thread's stack");
    pthread_attr_getstack(&attributes, &bottom, &size_bytes);
    pthread_attr_destroy(&attributes);
    return (uintptr_t)bottom + size_bytes;
}

/* The stack holds the sanitizer's red zones, so it is read without its checks or memcpy(). */
__attribute__((no_sanitize("address", "thread"))) void self_capture(const ucontext_t *context,
                                                                    uintptr_t stack_top,
                                                                    size_t room_bytes,
                                                                    struct self_sample *sample) {
    const mcontext_t *machine = &context->uc_mcontext;
#if defined(__x86_64__)
    static const int order[] = {REG_RAX, REG_RBX, REG_RCX, REG_RDX, REG_RSI, REG_RDI,
                                REG_RBP, REG_RSP, REG_RIP, REG_R8,  REG_R9,  REG_R10,
                                REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
    for (size_t i = 0; i < ARRAY_LEN(order); i++)
        sample->registers[i] = (uint64_t)machine->gregs[order[i]];
    sample->sp = (uint64_t)machine->gregs[REG_RSP];
#else
    for (size_t i = 0; i < ARRAY_LEN(machine->regs); i++)
        sample->registers[i] = machine->regs[i];
    sample->registers[31] = sample->sp = machine->sp;
    sample->registers[32] = machine->pc;
#endif
    sample->stack_bytes = MIN(stack_top - sample->sp, room_bytes);
    for (size_t i = 0; i < sample->stack_bytes / 8; i++)
        ((uint64_t *)sample->stack)[i] = ((const volatile uint64_t *)sample->sp)[i];
}

struct unwind_input self_input(struct self *self, const struct self_sample *sample) {
    return (struct unwind_input){
        .arch = unwind_arch_native(),
        .register_mask = unwind_register_mask(unwind_arch_native()),
        .registers = sample->registers,
        .stack = sample->stack,
        .stack_bytes = sample->stack_bytes,
        .locate = self_locate,
        .context = self,
    };
}
