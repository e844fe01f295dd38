/* The JIT map of a process in a perf.data recording. Nothing says when its lines were written, so
 * they make a log of one part, which spans all time. */
#include <sys/stat.h>

#include "base/file.h"
#include "query/sources/perf_modules.h"

#define MAX_ANCESTORS 64

void perf_jit_note_file(struct perf_modules *modules, int32_t pid, const char *path) {
    const char *advice = jit_advice_for(path);
    if (advice)
        table_put(&modules->runtimes, &pid, NULL)->advice = advice;
}

/* A child may put code of its own where its parent's was, so its own map is asked too. */
static void inherit(struct perf_modules *modules, struct task_history *task_history,
                    const struct sideband_record *fork) {
    const struct process_state *state = task_history_process(task_history, fork->pid, INT64_MAX);
    struct space *space = space_ref(state ? state->space : NULL);
    for (const struct mapping *at = space_next(space, 0); at; at = space_next(space, at->end)) {
        const struct perf_module *parent = modules->all.items[at->module];
        if (parent->code.module.kind != MODULE_ANONYMOUS)
            continue;
        size_t known = modules->all.len;
        struct mapping own = *at;
        own.module = perf_modules_add(modules, &(struct sideband_record){SIDEBAND_MAP, fork->pid,
                                                                         .time_ns = fork->time_ns,
                                                                         .text = ""});
        struct perf_module *child = modules->all.items[own.module];
        if (own.module == known && parent->jit_depth < MAX_ANCESTORS) {
            child->jit_parent = at->module;
            child->jit_depth = parent->jit_depth + 1;
        }
        task_history_map(task_history, fork->pid, fork->time_ns, &own);
    }
    space_unref(space);
}

void perf_jit_apply(struct perf_modules *modules, struct task_history *task_history,
                    const struct sideband_record *sideband) {
    bool forks = sideband->kind == SIDEBAND_FORK && sideband->pid == sideband->tid &&
                 sideband->pid != sideband->fork.parent_pid;
    __auto_type parent = forks ? table_find(&modules->runtimes, &sideband->fork.parent_pid) : NULL;
    const char *advice = parent && !sideband->fork.described ? parent->advice : NULL;
    if (advice || ((forks || sideband->kind == SIDEBAND_EXEC) &&
                   table_find(&modules->runtimes, &sideband->pid)))
        table_put(&modules->runtimes, &sideband->pid, NULL)->advice = advice;
    if (forks)
        inherit(modules, task_history, sideband);
}

static int read_map(const struct perf_modules *modules, const struct perf_module *module,
                    struct buffer *text, struct error *err) {
    const char *path = module->code.module.path;
    __auto_type runtime = table_find(&modules->runtimes, &module->pid);
    if (!modules->symfs && perf_is_foreign(&modules->data->header))
        return error_set(err, ERROR_FAILED,
                         "the recording is from another machine; give --symfs a tree with its map");
    AUTO_CLOSE int fd = perf_open_regular("%s%s", modules->symfs ?: "", path);
    if (fd == -ENOENT && modules->symfs && !perf_is_foreign(&modules->data->header))
        fd = perf_open_regular("%s", path);
    if (fd == -ENOENT)
        return error_set(err, ERROR_FAILED, "there is no map of this generated code; %s",
                         runtime && runtime->advice ? runtime->advice : JIT_GENERAL_ADVICE);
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
    const struct jit_names *parents =
        module->jit_depth ? perf_modules_load(modules, module->jit_parent)->jit : NULL;
    int r = read_map(modules, module, &text, err);
    if (r < 0 && !parents)
        return r;
    text.len = r < 0 ? 0 : text.len;
    char *at = buffer_text(&text);
    const char *end = at + text.len;
    for (struct jit_line line; jit_line_next(&at, end, &line);)
        jit_line_put(&lines, &line);
    buffer_free(&text);
    jit_record_put(&module->jit_log, &(struct jit_record){JIT_APPENDED, INT64_MIN, INT64_MAX,
                                                          cursor_over(lines.data, lines.len)});
    jit_names_read(&module->jit, cursor_over(module->jit_log.data, module->jit_log.len));
    module->jit.parent = parents;
    module->code.jit = &module->jit;
    return 0;
}
