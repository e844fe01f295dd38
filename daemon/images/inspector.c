/* The input is opened here and not in the daemon, since opening, reading and even closing a file
 * can hang. No user's file is parsed outside a sandbox. */
#include "images/inspector.h"

#include <signal.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/pool.h"
#include "base/text.h"
#include "elf/image.h"
#include "images/bpf_ends.h"
#include "images/debug_file_search.h"
#include "images/debug_query.h"
#include "images/identity.h"
#include "images/sandbox.h"

struct order {
    const struct source *source;
    uint64_t parent, size_bytes, mtime_ns;
    int debug_fd;
};

struct source {
    const char *name;
    int (*open)(struct error *err);
    int (*build)(int fd, const struct order *order, struct buffer *out, struct error *err);
};

static int open_file(struct error *err) {
    int fd = open("/proc/self/fd/0", O_RDONLY | O_CLOEXEC);
    if (fd < 0 && errno == EACCES)
        return error_set(err, ERROR_DENIED,
                         "perfd may not read the file: it needs CAP_DAC_READ_SEARCH");
    return fd < 0 ? error_errno(err, errno, "the file cannot be opened") : fd;
}

static int copy_to_memory(const void *data, size_t size_bytes) {
    AUTO_CLOSE int fd = memfd_create("copy", MFD_CLOEXEC);
    int r = fd < 0 ? -errno : file_write_all(fd, data, size_bytes);
    return r < 0 ? r : lseek(fd, 0, SEEK_SET) < 0 ? -errno : TAKE_FD(fd);
}

/* Every 64-bit process has the same vDSO, so this process's own will do. */
static int open_vdso(struct error *err) {
    const void *start = (const void *)getauxval(AT_SYSINFO_EHDR); // NOLINT(*-no-int-to-ptr)
    struct maps_line mapping;
    int r = maps_find_own(start, &mapping);
    if (r < 0)
        return error_errno(err, r, "perfd cannot find its own vDSO");
    int fd = copy_to_memory(start, mapping.end - mapping.start);
    return fd < 0 ? error_errno(err, fd, "the vDSO cannot be copied") : fd;
}

/* The kernel decides whether to show addresses by who opens the list. */
static int open_kernel(struct error *err) {
    AUTO(buffer_free) struct buffer list = {};
    int r = file_read(AT_FDCWD, "/proc/kallsyms", SANDBOX_OUTPUT_BYTES, &list);
    if (r < 0)
        return error_errno(err, r, "/proc/kallsyms cannot be opened");
    bpf_ends_append(&list);
    int fd = copy_to_memory(list.data, list.len);
    return fd < 0 ? error_errno(err, fd, "the kernel's symbols cannot be copied") : fd;
}

static int build_file(int fd, const struct order *order, struct buffer *out, struct error *err) {
    int r = image_build_table(fd, order->debug_fd, out, err);
    /* The ctime is no guide here: an upgrade that unlinks the file changes it too. */
    struct stat st;
    if (fstat(fd, &st) < 0)
        return error_errno(err, errno, "the file cannot be read");
    if ((uint64_t)st.st_size != order->size_bytes ||
        (uint64_t)file_time_ns(st.st_mtim.tv_sec, st.st_mtim.tv_nsec) != order->mtime_ns) {
        error_set(err, ERROR_FAILED, "the file was overwritten before it could be read");
        return -ESTALE;
    }
    return r;
}

static int build_vdso(int fd, const struct order *order, struct buffer *out, struct error *err) {
    return image_build_table(fd, -1, out, err);
}

static int build_kernel(int fd, const struct order *order, struct buffer *out, struct error *err) {
    int r = image_build_kernel_table(fd, out, err);
    if (r == -EPERM)
        return error_set(err, ERROR_DENIED,
                         "the kernel hides its addresses: perfd needs CAP_SYSLOG, and "
                         "kernel.kptr_restrict must be 0 or 1");
    return r;
}

static const struct source sources[] = {
    [SOURCE_FILE] = {"file", open_file, build_file},
    [SOURCE_VDSO] = {"vdso", open_vdso, build_vdso},
    [SOURCE_KERNEL] = {"kernel", open_kernel, build_kernel},
    [SOURCE_DEBUG] = {"debug"},
};

const char *inspector_source_name(enum inspector_source source) {
    return sources[source].name;
}

static bool parse_order(int argc, char **argv, struct order *order) {
    if (argc != 6)
        return false;
    for (size_t i = 0; i < ARRAY_LEN(sources); i++)
        if (streq(argv[2], sources[i].name))
            order->source = &sources[i];
    return order->source && text_to_u64(argv[3], 10, INT32_MAX, &order->parent) == 0 &&
           text_to_u64(argv[4], 10, INT64_MAX, &order->size_bytes) == 0 &&
           text_to_u64(argv[5], 10, UINT64_MAX, &order->mtime_ns) == 0;
}

static int make_table(struct order *order, struct buffer *out, struct error *err) {
    AUTO_CLOSE int fd = order->source->open(err);
    if (fd < 0)
        return fd;
    const char *path = getenv(INSPECTOR_PATH_VARIABLE);
    order->debug_fd = path ? debug_file_search(fd, INSPECTOR_ROOT_FD, path) : -1;
    close(INSPECTOR_ROOT_FD);
    int r = sandbox_enter((pid_t)order->parent, order->size_bytes, err);
    return r < 0 ? r : order->source->build(fd, order, out, err);
}

static int inspect(struct order *order, struct error *err) {
    thread_lower_priority();
    (void)prctl(PR_SET_NAME, "perfd-inspect", 0, 0, 0);
    /* The sandbox asks for this again, but the opens before it may hang. */
    (void)prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
    AUTO(buffer_free) struct buffer table = {};
    int r = order->source == &sources[SOURCE_DEBUG]
                ? debug_query_answer((pid_t)order->parent, &table, err)
                : make_table(order, &table, err);
    if (r < 0)
        return r;
    r = file_write_all(STDOUT_FILENO, table.data, table.len);
    return r < 0 ? error_errno(err, r, "the file's table cannot be written") : 0;
}

int inspector_main(int argc, char **argv) {
    struct order order = {};
    if (!parse_order(argc, argv, &order)) {
        fprintf(stderr, "perfd: %s is for perfd's own use\n", INSPECTOR_FLAG);
        return 2;
    }
    struct error err = {};
    int r = inspect(&order, &err);
    if (r < 0)
        (void)file_write_all(STDERR_FILENO, err.message, strlen(err.message));
    /* Exit handlers, such as a leak checker's, cannot work in the sandbox. */
    _exit(-MIN(r, 0));
}
