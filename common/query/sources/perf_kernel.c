/* Finds the symbols of a recording's kernel. A list from another boot of the same build serves,
 * once it is moved by the distance between the two addresses of one symbol. Kernel modules move on
 * their own, so a list serves for one only if it has that module at the recorded address. */
#include <elf.h>
#include <sys/utsname.h>

#include "base/clock.h"
#include "base/file.h"
#include "query/sources/perf_modules.h"

#define NOTES_MAX_BYTES (64 * KIB)
#define MODULE_LEAD_BYTES 256 /* of padding, at the most, before a module's first function */
#define CURE "give --kallsyms a copy of the recording machine's /proc/kallsyms"

static bool read_running_id(uint8_t ret[DATA_BUILD_ID_BYTES]) {
    AUTO(buffer_free) struct buffer notes = {};
    if (file_read(AT_FDCWD, "/sys/kernel/notes", NOTES_MAX_BYTES, &notes) < 0)
        return false;
    for (struct cursor cursor = cursor_over(notes.data, notes.len); cursor.left;) {
        Elf64_Nhdr note;
        cursor_read(&cursor, &note, sizeof(note));
        const void *name = cursor_take_array(&cursor, (note.n_namesz + UINT64_C(3)) / 4, 4);
        const void *value = cursor_take_array(&cursor, (note.n_descsz + UINT64_C(3)) / 4, 4);
        if (name && value && note.n_type == NT_GNU_BUILD_ID &&
            note.n_namesz == sizeof(ELF_NOTE_GNU) &&
            memcmp(name, ELF_NOTE_GNU, note.n_namesz) == 0) {
            memset(ret, 0, DATA_BUILD_ID_BYTES);
            memcpy(ret, value, MIN(note.n_descsz, DATA_BUILD_ID_BYTES));
            return true;
        }
    }
    return false;
}

static const uint8_t *recorded_id(const struct perf_modules *modules) {
    return modules->kernel ? perf_module_build_id(modules, modules->kernel)
                           : data_header_build_id(&modules->data->header, KERNEL_PATH);
}

bool perf_kernel_is_running(const struct perf_modules *modules) {
    const struct data *data = modules->data;
    const uint8_t *id = recorded_id(modules);
    uint8_t running[DATA_BUILD_ID_BYTES];
    if (id && read_running_id(running))
        return memcmp(id, running, sizeof(running)) == 0;
    if (perf_is_foreign(&data->header))
        return false;
    struct utsname own;
    uname(&own);
    if (data->header.release)
        return streq(data->header.release, own.release);
    /* A perf that was killed leaves only the time of its last write. */
    return data->header.unfinished &&
           data->modified_ns > clock_ns(CLOCK_REALTIME) - clock_ns(CLOCK_BOOTTIME);
}

/* These three need the lock. */

static struct image *read_list(struct symbol_list *list, int fd) {
    list->tried = true;
    if (fd < 0)
        error_errno(&list->err, fd, "the kernel's symbols cannot be read");
    else
        image_open_kallsyms(fd, &list->image, &list->err);
    closep(&fd);
    return list->image;
}

static struct image *cached_list(struct perf_modules *modules) {
    const uint8_t *id = recorded_id(modules);
    if (modules->cached.tried || !id)
        return modules->cached.image;
    return read_list(&modules->cached, perf_open_by_id(modules->cache, id, "/kallsyms"));
}

static struct image *running_list(struct perf_modules *modules) {
    if (!perf_kernel_is_running(modules))
        return NULL;
    if (modules->running.tried)
        return modules->running.image;
    return read_list(&modules->running, perf_open_regular("/proc/kallsyms"));
}

/* The cache's copy comes first: it needs no privilege, and the kernel is slow to write its own. */
static struct image *best_list(struct perf_modules *modules) {
    return modules->given.image ?: cached_list(modules) ?: running_list(modules);
}

void perf_kernel_prepare(struct perf_modules *modules) {
    pthread_mutex_lock(&modules->lists_lock);
    if (modules->data->header.samples_kernel)
        best_list(modules);
    pthread_mutex_unlock(&modules->lists_lock);
    modules->kernel_prepared = true;
}

/* "[snd_pcm]" and "/lib/modules/6.1/snd-pcm.ko.xz" are both snd_pcm. */
static bool path_is_of(const char *path, const char *name) {
    const char *at = strrchr(path, '/') ?: strchr(path, '[');
    if (!at)
        return false;
    for (at++; *name && (*at == *name || (*at == '-' && *name == '_')); at++)
        name++;
    return !*name && (*at == '.' || *at == ']');
}

static bool lists_module(struct image *list, const struct perf_module *module) {
    struct image_function first;
    for (uint64_t lead = 0; list && lead <= MODULE_LEAD_BYTES; lead += 16)
        if (image_find_function(list, module->address + lead, &first) &&
            first.start >= module->address)
            return first.module && path_is_of(module->code.module.path, first.module);
    return false;
}

static int find_module(struct perf_modules *modules, struct perf_module *module,
                       struct error *err) {
    struct image *list = best_list(modules);
    if (!lists_module(list, module) && !modules->given.image)
        list = running_list(modules);
    if (!lists_module(list, module))
        return error_set(err, ERROR_FAILED,
                         "no list of kernel symbols has this module where it was; " CURE);
    module->code.image = image_ref(list);
    return 0;
}

static int find_core(struct perf_modules *modules, struct perf_module *module, struct error *err) {
    struct image *list = best_list(modules);
    if (!list)
        return error_set(err, ERROR_FAILED, "%s; " CURE,
                         modules->running.tried ? modules->running.err.message
                                                : "the recording is of another kernel");
    uint64_t address = module->address ? image_kernel_symbol(list, module->reference) : 0;
    bool chosen = list == modules->given.image;
    if (!address && !chosen)
        return error_set(err, ERROR_FAILED,
                         "the recording does not say where the kernel was loaded; " CURE);
    if (address != module->address && !chosen && !recorded_id(modules))
        return error_set(
            err, ERROR_FAILED,
            "no build id was recorded, and the kernel has been restarted since; " CURE);
    module->code.bias = address ? address - module->address : 0;
    module->code.image = image_ref(list);
    return 0;
}

int perf_find_kernel(struct perf_modules *modules, struct perf_module *module, struct error *err) {
    pthread_mutex_lock(&modules->lists_lock);
    int r = module->reference ? find_core(modules, module, err) : find_module(modules, module, err);
    pthread_mutex_unlock(&modules->lists_lock);
    return r;
}
