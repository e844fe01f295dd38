#include "kernel/sysfs.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/file.h"
#include "base/suggest.h"
#include "base/text.h"

void sysfs_names_free(struct sysfs_names *names) {
    vec_foreach(name, &names->all) {
        free(*name);
    }
    vec_free(&names->all);
}

static int compare_names(const void *a, const void *b, void *context) {
    return strverscmp(*(char *const *)a, *(char *const *)b);
}

int sysfs_list(const char *dir, const char *below, struct sysfs_names *names) {
    AUTO_FREE char *path = xasprintf("%s/%s", dir, below);
    AUTO(closedirp) DIR *listing = file_open_dir(AT_FDCWD, path);
    if (!listing)
        return -errno;
    for (const char *name; (name = file_next_name(listing));)
        vec_push(&names->all, xstrdup(name));
    vec_sort(&names->all, compare_names, NULL);
    return 0;
}

const char *sysfs_find(const struct sysfs_names *names, const char *typed) {
    vec_foreach(name, &names->all) {
        if (strcasecmp(*name, typed) == 0)
            return *name;
    }
    return NULL;
}

void sysfs_suggest(const struct sysfs_names *names, const char *typed, struct error *err) {
    struct suggestion suggestion = {.typed = typed};
    vec_foreach(name, &names->all) {
        suggestion_offer(&suggestion, *name);
    }
    if (err)
        suggestion_append(&suggestion, "", err);
}

char *sysfs_line(const char *path_format, ...) {
    char path[PATH_MAX];
    va_list args;
    va_start(args, path_format);
    int length = vsnprintf(path, sizeof(path), path_format, args);
    va_end(args);

    struct buffer text = {};
    int r = length < PATH_MAX ? file_read(AT_FDCWD, path, 64 * KIB, &text) : -ENAMETOOLONG;
    if (r < 0) {
        buffer_free(&text);
        errno = -r;
        return NULL;
    }
    char *line = buffer_text(&text);
    line[strcspn(line, "\n")] = '\0';
    return line;
}

int sysfs_number(const char *dir, const char *name, uint64_t max, uint64_t *ret) {
    AUTO_FREE char *line = sysfs_line("%s/%s", dir, name);
    return line ? text_to_u64(line, 10, max, ret) : -errno;
}

long sysfs_sysctl(const char *name, long fallback) {
    AUTO_FREE char *line = sysfs_line("/proc/sys/kernel/%s", name);
    return line ? strtol(line, NULL, 10) : fallback;
}
