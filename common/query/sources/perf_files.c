/* Finds the ELF file behind a mapping. A recorded build id settles which file is right. Without
 * one, the file at the recorded path is taken if nothing shows it to be another. */
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "elf/vdso.h"
#include "query/sources/perf_modules.h"

#define DEBUG_ROOT "/usr/lib/debug"

static int open_debug_file(const struct perf_modules *modules, const uint8_t *id) {
    AUTO_FREE char *root = modules->symfs ? xasprintf("%s" DEBUG_ROOT, modules->symfs) : NULL;
    int fd = perf_open_by_id(root, id, ".debug");
    if (fd < 0)
        fd = perf_open_by_id(DEBUG_ROOT, id, ".debug");
    if (fd < 0)
        fd = perf_open_by_id(modules->cache, id, "/debug");
    return MAX(fd, -1);
}

/* -ESTALE if the file is not of the build `id`, which may be NULL. */
static int open_image(const struct perf_modules *modules, int fd, const uint8_t *id,
                      struct image **ret, struct error *err) {
    AUTO(image_unrefp) struct image *image = NULL;
    int r = image_open_elf(fd, -1, &image, err);
    if (!image)
        return r;
    const struct build_id *own = image_build_id(image);
    if (id && memcmp(own->bytes, id, DATA_BUILD_ID_BYTES) != 0)
        return -ESTALE;
    AUTO_CLOSE int debug_fd = own->size_bytes ? open_debug_file(modules, own->bytes) : -1;
    if (debug_fd >= 0)
        return image_open_elf(fd, debug_fd, ret, err);
    *ret = TAKE_PTR(image);
    return 0;
}

static int open_in_place(const struct perf_modules *modules, const char *path) {
    if (streq(path, VDSO_PATH))
        return vdso_open_own();
    return path[0] == '/' ? perf_open_regular("%s%s", modules->symfs ?: "", path) : -ENOENT;
}

static int explain_absence(int code, const char *cure, struct error *err) {
    return error_set(err, ERROR_FAILED, "%s; %s",
                     code == -ENOENT    ? "the file was not found"
                     : code == -ENOEXEC ? "what is at its path is not an ELF file"
                     : code == -ESTALE  ? "the file here is another build than the one recorded"
                                        : strerror(-code),
                     cure);
}

static int64_t instant_ns(struct timespec time) {
    return CLAMP(time.tv_sec, 0, INT64_MAX / NS_PER_SEC - 1) * NS_PER_SEC + time.tv_nsec;
}

/* perf reads the ids that it lists when it has finished. If another file took the path before
 * then, the listed id is that of a file which this mapping never held. */
static bool replaced_while_recording(const struct perf_modules *modules,
                                     const struct perf_module *module, int fd) {
    const struct data *data = modules->data;
    struct stat status;
    if (module->has_build_id || !module->inode || data->header.changes_untimed ||
        perf_is_foreign(&data->header) || modules->symfs || fstat(fd, &status) < 0 ||
        status.st_ino == module->inode)
        return false;
    int64_t since_ns = MAX(module->mapped_ns, modules->index->first_ns);
    int64_t age_ns = data->modified_ns - instant_ns(status.st_ctim);
    return age_ns >= 0 && age_ns <= modules->index->last_ns - since_ns;
}

static int find_by_id(struct perf_modules *modules, struct perf_module *module, const uint8_t *id,
                      struct error *err) {
    static const char *const cached[] = {"/elf", "/vdso", ""};
    struct image **image = &module->code.image;
    AUTO_CLOSE int fd = open_in_place(modules, module->code.module.path);
    int r = fd < 0 ? fd : open_image(modules, fd, id, image, NULL);
    if (r >= 0 && replaced_while_recording(modules, module, fd)) {
        image_unref(TAKE_PTR(*image));
        return error_set(err, ERROR_FAILED,
                         "the file was replaced while perf recorded, and the build id is the new "
                         "one's; record with --buildid-mmap");
    }
    for (size_t i = 0; !*image && i < ARRAY_LEN(cached); i++) {
        AUTO_CLOSE int copy = perf_open_by_id(modules->cache, id, cached[i]);
        if (copy >= 0)
            open_image(modules, copy, id, image, NULL);
    }
    if (*image)
        return 0;
    AUTO(buffer_free) struct buffer cure = {};
    buffer_put_text(&cure, "give --symfs a tree with build id ");
    text_append_hex(&cure, id, DATA_BUILD_ID_BYTES);
    buffer_put_text(&cure, ", or add that file to perf's build-id cache");
    return explain_absence(r, buffer_text(&cure), err);
}

/* Why the local file cannot be taken for the one that ran, or NULL. Devices are not compared,
 * since overlayfs and btrfs show stat(2) other ones than they show perf. */
static const char *doubt(const struct perf_modules *modules, const struct perf_module *module,
                         int fd) {
    const struct data *data = modules->data;
    const struct data_header *header = &data->header;
    if (streq(module->code.module.path, VDSO_PATH))
        return !module->is_compat && perf_kernel_is_running(modules)
                   ? NULL
                   : "this machine's vDSO may be another";
    if (modules->symfs)
        return NULL;
    if (perf_is_foreign(header))
        return "the recording is from another machine";
    if (!module->inode && !header->hostname)
        return "the recording does not say which machine it is from";
    struct stat status;
    if (fstat(fd, &status) < 0 || (module->inode && status.st_ino != module->inode))
        return "the file here is not the one that was mapped";
    int64_t written_ns = data->modified_ns ?: INT64_MAX;
    if (header->has_wall_clock && !header->changes_untimed && module->mapped_ns)
        __builtin_add_overflow(module->mapped_ns, header->wall_offset_ns, &written_ns);
    return instant_ns(status.st_mtim) > written_ns ? "the file here has changed since" : NULL;
}

int perf_find_file(struct perf_modules *modules, struct perf_module *module, struct error *err) {
    static const char cure[] = "give --symfs a tree with the files that ran";
    const uint8_t *id = perf_module_build_id(modules, module);
    if (id)
        return find_by_id(modules, module, id, err);
    AUTO_CLOSE int fd = open_in_place(modules, module->code.module.path);
    if (fd < 0)
        return explain_absence(fd, cure, err);
    const char *why = doubt(modules, module, fd);
    return why ? error_set(err, ERROR_FAILED, "no build id was recorded, and %s; %s", why, cure)
               : open_image(modules, fd, NULL, &module->code.image, err);
}
