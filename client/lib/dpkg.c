#include "lib/dpkg.h"

#include <sys/stat.h>

#include "base/file.h"

#define DATABASE_FILE_MAX_BYTES (64 * MIB)

/* With /usr merged, the kernel says /usr/lib where the package may say /lib. */
static bool lists(struct buffer *lines, const char *path) {
    const char *tail = after_prefix(path, "/usr/") ? path + strlen("/usr") : path;
    const char *start = buffer_text(lines), *end = start + lines->len;
    size_t length = strlen(tail);
    for (const char *at = start; (at = memmem(at, (size_t)(end - at), tail, length)); at++) {
        const char *line = at - start >= 4 && after_prefix(at - 4, "/usr") ? at - 4 : at;
        if ((line == start || line[-1] == '\n') && (at + length == end || at[length] == '\n'))
            return true;
    }
    return false;
}

/* Whether "libc6:amd64.list" looks like the list for "libc.so.6". It only decides the order. */
static bool resembles(const char *list, const struct dpkg_file *files, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (strncmp(list, basename(files[i].path), 4) == 0)
            return true;
    return false;
}

struct list {
    const char *name;
    off_t rank;
};

static int compare_lists(const void *a, const void *b, void *context) {
    const struct list *left = a, *right = b;
    return COMPARE(left->rank, right->rank) ?: strcmp(left->name, right->name);
}

/* The search ends when all are found, so the likely lists come first, and then the short ones. */
static void find_owners(int dir_fd, struct dpkg_file *files, size_t count,
                        struct strings *strings) {
    AUTO(closedirp) DIR *info = file_open_dir(dir_fd, "info");
    AUTO(vec_free) VEC(struct list) all = {};
    for (const char *name; info && (name = file_next_name(info));) {
        const char *suffix = strrchr(name, '.');
        struct stat status = {};
        if (suffix && streq(suffix, ".list") &&
            (resembles(name, files, count) || fstatat(dirfd(info), name, &status, 0) == 0))
            vec_push(&all, {strings_keep(strings, name), status.st_size});
    }
    vec_sort(&all, compare_lists, NULL);
    AUTO(buffer_free) struct buffer lines = {};
    size_t left = count;
    vec_foreach(list, &all) {
        if (!left || file_read(dirfd(info), list->name, DATABASE_FILE_MAX_BYTES, &lines) < 0)
            continue;
        for (struct dpkg_file *file = files; file < files + count; file++) {
            if (file->package || !lists(&lines, file->path))
                continue;
            size_t length = strlen(list->name) - strlen(".list");
            file->package =
                strings_text(strings, strings_intern_bytes(strings, list->name, length));
            left--;
        }
    }
}

/* The first word of a field of the paragraph from `start` to `end`, or NULL. */
static const char *field(const char *start, const char *end, const char *label,
                         struct strings *strings) {
    const char *at = memmem(start, (size_t)(end - start), label, strlen(label));
    if (!at)
        return NULL;
    at += strlen(label);
    return strings_text(strings, strings_intern_bytes(strings, at, strcspn(at, " \n")));
}

static void describe(const char *status, struct dpkg_file *file, struct strings *strings) {
    const char *colon = strchrnul(file->package, ':');
    AUTO_FREE char *head =
        xasprintf("Package: %.*s\n", (int)(colon - file->package), file->package);
    for (const char *at = status; (at = strstr(at, head)); at++) {
        const char *end = strstr(at, "\n\n") ?: strchr(at, '\0');
        const char *architecture = field(at, end, "\nArchitecture: ", strings) ?: "";
        if ((at > status && at[-1] != '\n') || (*colon && !streq(architecture, colon + 1)))
            continue;
        file->version = field(at, end, "\nVersion: ", strings);
        file->source =
            field(at, end, "\nSource: ", strings) ?: field(at, end, "Package: ", strings);
        return;
    }
}

void dpkg_find(const char *directory, struct dpkg_file *files, size_t count,
               struct strings *strings) {
    AUTO_CLOSE int dir_fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO(buffer_free) struct buffer status = {};
    AUTO(buffer_free) struct buffer diversions = {};
    if (dir_fd < 0 || file_read(dir_fd, "status", DATABASE_FILE_MAX_BYTES, &status) < 0)
        return;
    (void)file_read(dir_fd, "diversions", DATABASE_FILE_MAX_BYTES, &diversions);
    find_owners(dir_fd, files, count, strings);
    for (struct dpkg_file *file = files; file < files + count; file++) {
        /* A diverted path is in the lists of several packages. */
        if (file->package && !lists(&diversions, file->path))
            describe(buffer_text(&status), file, strings);
        if (!file->version)
            *file = (struct dpkg_file){file->path};
    }
}
