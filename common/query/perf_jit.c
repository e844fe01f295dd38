/* The JIT map of a process in a perf.data recording. Nothing says when its lines were written, so
 * they make a log of one part, which spans all time. */
#include <sys/stat.h>

#include "base/file.h"
#include "query/perf_modules.h"

static int read_map(const struct perf_modules *modules, const char *path, struct buffer *text,
                    struct error *err) {
    if (!modules->symfs && perf_is_foreign(&modules->data->header))
        return error_set(err, ERROR_FAILED,
                         "the recording is from another machine; give --symfs a tree with its map");
    AUTO_CLOSE int fd = perf_open_regular("%s%s", modules->symfs ?: "", path);
    if (fd == -ENOENT && modules->symfs && !perf_is_foreign(&modules->data->header))
        fd = perf_open_regular("%s", path);
    if (fd == -ENOENT)
        return error_set(err, ERROR_FAILED, "there is no map of this generated code; " JIT_ADVICE);
    if (fd == -ENOEXEC)
        return error_set(err, ERROR_FAILED, "the map is not a regular file");
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return error_errno(err, fd < 0 ? fd : errno, "the map cannot be opened");
    if (status.st_uid != 0 && status.st_uid != geteuid())
        return error_set(err, ERROR_FAILED, "the map is owned by neither you nor root");
    int r = (uint64_t)status.st_size > JIT_MAP_MAX_BYTES
                ? -EFBIG
                : file_read_fd(fd, JIT_MAP_MAX_BYTES, text);
    if (r == -EFBIG)
        return error_set(err, ERROR_LIMIT, "the map is over %zu MiB", JIT_MAP_MAX_BYTES / MIB);
    return r < 0 ? error_errno(err, r, "the map cannot be read") : 0;
}

int perf_find_jit(struct perf_modules *modules, struct perf_module *module, struct error *err) {
    AUTO(buffer_free) struct buffer text = {}, lines = {};
    int r = read_map(modules, module->code.module.path, &text, err);
    if (r < 0)
        return r;
    char *at = buffer_text(&text);
    const char *end = at + text.len;
    for (struct jit_line line; jit_line_next(&at, end, &line);)
        jit_line_put(&lines, &line);
    buffer_free(&text);
    jit_record_put(&module->jit_log, &(struct jit_record){JIT_APPENDED, INT64_MIN, INT64_MAX,
                                                          cursor_over(lines.data, lines.len)});
    jit_names_read(&module->jit, cursor_over(module->jit_log.data, module->jit_log.len));
    module->code.jit = &module->jit;
    return 0;
}
