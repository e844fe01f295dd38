#include "query/sources/perf_modules.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "base/file.h"
#include "base/text.h"

int perf_modules_init(struct perf_modules *modules, const struct data *data,
                      const struct data_index *index, const struct input_options *options,
                      struct error *err) {
    const char *cache = secure_getenv("PERF_BUILDID_DIR"), *home = secure_getenv("HOME");
    *modules = (struct perf_modules){
        .data = data,
        .index = index,
        .symfs = options->symfs ? xstrdup(options->symfs) : NULL,
        .cache = cache && cache[0] ? xstrdup(cache)
                 : home            ? xasprintf("%s/.debug", home)
                                   : NULL,
        .lists_lock = PTHREAD_MUTEX_INITIALIZER,
    };
    AUTO_CLOSE int root =
        options->symfs ? open(options->symfs, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    if (options->symfs && root < 0)
        return error_errno(err, errno, "cannot open --symfs %s", options->symfs);
    if (!options->kallsyms)
        return 0;
    AUTO_CLOSE int fd = open(options->kallsyms, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_errno(err, errno, "cannot open --kallsyms %s", options->kallsyms);
    struct symbol_list *list = &modules->given;
    list->tried = true;
    return image_open_kallsyms(fd, &list->image, &list->err) < 0
               ? error_set(err, ERROR_FAILED, "cannot use --kallsyms %s: %s", options->kallsyms,
                           list->err.message)
               : 0;
}

void perf_modules_free(struct perf_modules *modules) {
    vec_foreach(module, &modules->all) {
        image_unref((*module)->code.image);
        jit_names_free(&(*module)->jit);
        buffer_free(&(*module)->jit_log);
        free((*module)->failure);
        free(*module);
    }
    vec_free(&modules->all);
    table_free(&modules->runtimes);
    strings_free(&modules->keys);
    strings_free(&modules->text);
    image_unref(modules->given.image);
    image_unref(modules->cached.image);
    image_unref(modules->running.image);
    free(modules->symfs);
    free(modules->cache);
}

/* The kernel's own mapping is called by its name and then a symbol, whose address is the offset. */
static void describe_kernel(struct perf_module *module, const struct sideband_record *sideband) {
    const char *symbol = after_prefix(sideband->text, KERNEL_PATH);
    module->code.module.kind = MODULE_KERNEL;
    module->address = symbol ? sideband->map.offset : sideband->map.start;
    module->reference = symbol;
    if (symbol)
        module->code.module.path = KERNEL_PATH;
}

uint32_t perf_modules_add(struct perf_modules *modules, const struct sideband_record *sideband) {
    struct perf_module found = {
        .code.module = {module_kind_of_path(sideband->text), sideband->text, "", ""},
        .mapped_ns = sideband->time_ns,
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    struct module *module = &found.code.module;
    char map_name[32];
    if (sideband->kind == SIDEBAND_KERNEL_SYMBOL) {
        *module = (struct module){MODULE_NAMED, sideband->text, sideband->text, ""};
    } else if (sideband->map.mode == PERF_RECORD_MISC_KERNEL) {
        describe_kernel(&found, sideband);
    } else if (module->kind == MODULE_ANONYMOUS) {
        snprintf(map_name, sizeof(map_name), JIT_PATH_FORMAT, sideband->pid);
        module->path = map_name;
        found.pid = sideband->pid;
    } else {
        found.inode = sideband->map.inode;
        found.is_compat = streq(sideband->text, "[vdso]") && sideband->map.start <= UINT32_MAX;
    }
    if (sideband->kind == SIDEBAND_MAP && sideband->map.build_id_bytes) {
        found.has_build_id = true;
        memcpy(found.build_id, sideband->map.build_id, sideband->map.build_id_bytes);
    }

    AUTO(buffer_free) struct buffer key = {};
    buffer_put_u8(&key, module->kind);
    buffer_put_u8(&key, found.is_compat);
    buffer_put_u64(&key, found.inode | found.address);
    buffer_put(&key, found.build_id, sizeof(found.build_id));
    buffer_put_string(&key, module->path);
    uint32_t id = strings_intern_bytes(&modules->keys, key.data, key.len);
    if (id == modules->all.len) {
        module->path = strings_keep(&modules->text, module->path);
        module->key = strings_keep(&modules->text, module->key);
        found.reference = found.reference ? strings_keep(&modules->text, found.reference) : NULL;
        vec_push(&modules->all, xmemdup(&found, sizeof(found)));
        if (found.reference)
            modules->kernel = *vec_last(&modules->all);
    }
    return id;
}

const struct code *perf_modules_load(struct perf_modules *modules, uint32_t id) {
    struct perf_module *module = modules->all.items[id];
    /* Acquire pairs with the release below, and so sees the image. */
    if (likely(atomic_load_explicit(&module->loaded, memory_order_acquire)))
        return &module->code;
    pthread_mutex_lock(&module->lock);
    if (!atomic_load_explicit(&module->loaded, memory_order_relaxed)) {
        enum module_kind kind = module->code.module.kind;
        struct error err;
        if ((kind == MODULE_FILE && perf_find_file(modules, module, &err) < 0) ||
            (kind == MODULE_ANONYMOUS && perf_find_jit(modules, module, &err) < 0) ||
            (kind == MODULE_KERNEL && perf_find_kernel(modules, module, &err) < 0))
            module->code.module.failure = module->failure = xstrdup(err.message);
        atomic_store_explicit(&module->loaded, true, memory_order_release);
    }
    pthread_mutex_unlock(&module->lock);
    return &module->code;
}

const uint8_t *perf_module_build_id(const struct perf_modules *modules,
                                    const struct perf_module *module) {
    const struct data_header *header = &modules->data->header;
    if (module->has_build_id)
        return module->build_id;
    /* A 64-bit perf knows only its own vDSO by the plain name. */
    if (module->is_compat && unwind_arch_from_name(header->arch ?: "") != UNWIND_ARCH_NONE)
        return data_header_build_id(header, "[vdso32]");
    return data_header_build_id(header, module->code.module.path);
}

bool perf_is_foreign(const struct data_header *header) {
    struct utsname own;
    uname(&own);
    return (header->hostname && !streq(header->hostname, own.nodename)) ||
           (header->arch && !streq(header->arch, own.machine));
}

int perf_open_regular(const char *format, ...) {
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(path, sizeof(path), format, arguments);
    va_end(arguments);
    if ((size_t)length >= sizeof(path))
        return -ENAMETOOLONG;
    struct stat status;
    if (stat(path, &status) < 0)
        return -errno;
    if (!S_ISREG(status.st_mode))
        return -ENOEXEC;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    return fd < 0 ? -errno : fd;
}

/* A shorter id is recorded with zeroes after it. Linkers make ids of 20, 16 and 8 bytes. */
struct build_id perf_build_id(const uint8_t *recorded) {
    static const uint8_t zeroes[DATA_BUILD_ID_BYTES];
    struct build_id id = {.size_bytes = DATA_BUILD_ID_BYTES};
    memcpy(id.bytes, recorded, DATA_BUILD_ID_BYTES);
    for (uint32_t size = 16; size >= 8; size /= 2)
        if (memcmp(recorded + size, zeroes, DATA_BUILD_ID_BYTES - size) == 0)
            id.size_bytes = size;
    return id;
}

/* A long id may end in zeroes too, so each size that it could have is tried. */
int perf_open_by_id(const char *root, const uint8_t *id, const char *suffix) {
    static const uint8_t zeroes[DATA_BUILD_ID_BYTES], sizes[] = {20, 16, 8};
    int fd = -ENOENT;
    for (size_t i = 0; root && id && fd < 0 && i < ARRAY_LEN(sizes); i++) {
        if (memcmp(id + sizes[i], zeroes, DATA_BUILD_ID_BYTES - sizes[i]) != 0)
            break;
        AUTO(buffer_free) struct buffer rest = {};
        text_append_hex(&rest, id + 1, sizes[i] - 1U);
        fd = perf_open_regular("%s/.build-id/%02x/%s%s", root, id[0], buffer_text(&rest), suffix);
    }
    return fd;
}
