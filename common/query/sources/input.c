#include "query/input.h"

#include <sys/stat.h>

#include "base/file.h"
#include "query/sources/perf_source.h"
#include "query/sources/stored.h"
#include "store/layout.h"

static int open_snapshot_file(int fd, const char *name, struct source **ret, struct error *err) {
    struct archive_info info;
    struct tree *tree = NULL;
    int r = archive_open(fd, name, &tree, &info, err);
    if (r < 0)
        return r;
    struct stored_options options = {
        .session = info.session[0] ? info.session : NULL,
        .tail_cause = info.tail_cause[0] ? info.tail_cause : NULL,
        .origin = &info,
    };
    return stored_open(tree, &options, ret, err);
}

static int open_any(const char *path, const struct input_options *options, struct source **ret,
                    struct error *err) {
    AUTO_CLOSE int fd = streq(path, "-") ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                         : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_errno(err, errno, "cannot open %s", path);
    if (faccessat(fd, SLICES_DIR, F_OK, 0) == 0)
        return stored_open(tree_from_directory(TAKE_FD(fd)), &(struct stored_options){}, ret, err);
    const char *name = streq(path, "-") ? "standard input" : path;
    if (archive_recognise(fd))
        return open_snapshot_file(fd, name, ret, err);
    return perf_source_open(fd, name, options, ret, err);
}

int input_open(const char *path, const struct input_options *options, struct source **ret,
               struct error *err) {
    struct source *source = NULL;
    int r = options->debuginfod ? debuginfod_check(err) : 0;
    if (r >= 0)
        r = open_any(path, options, &source, err);
    if (!source)
        return r;
    source->resolver.resolve = resolve_in_process;
    source->resolver.symfs = options->symfs;
    source->resolver.debuginfod = options->debuginfod;
    *ret = source;
    return 0;
}

int source_span(struct source *source, int64_t *ret_since_usec, int64_t *ret_until_usec,
                struct error *err) {
    return source->ops->span(source, ret_since_usec, ret_until_usec, err);
}

void source_free(struct source *source) {
    if (source)
        source->ops->free(source);
}
