#include "lib/destination.h"

#include <stdio.h>
#include <strings.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/random.h"
#include "export/formats/formats.h"

const char *destination_foreign_ending(const char *path) {
    static const char *const endings[] = {
        ".json", ".csv", ".tsv", ".xml", ".yaml", ".md",  ".pdf", ".png", ".jpg",  ".jpeg", ".gif",
        ".gz",   ".tgz", ".bz2", ".xz",  ".zst",  ".zip", ".tar", ".pb",  ".data", ".jfr",
    };
    const char *ending = strrchr(basename(path), '.');
    for (size_t i = 0; ending && i < ARRAY_LEN(endings); i++)
        if (strcasecmp(ending, endings[i]) == 0)
            return ending;
    return NULL;
}

int destination_check_snapshot_name(const char *path, struct error *err) {
    const struct export_format *format = export_format_of_path(path);
    const char *ending = strrchr(basename(path), '.') ?: "";
    AUTO_FREE char *cure = NULL;
    if (format)
        cure = xasprintf("; for %s, use 'perfctl %s' with this -o",
                         format->draw ? "a flame graph" : format->name,
                         format->draw ? "flame" : "export");
    else if (strcasecmp(ending, ".json") == 0)
        cure = xstrdup("; for the summary as JSON, use 'perfctl snapshot --json > FILE'");
    else if (strcasecmp(ending, ".txt") == 0)
        cure = xstrdup("; for the summary as text, use 'perfctl snapshot > FILE'");
    else if (!destination_foreign_ending(path))
        return 0;
    return error_set(err, ERROR_INVALID,
                     "%s promises another format, but -o writes a snapshot file, which only "
                     "'perfctl -i' reads; end its name in " SNAPSHOT_ENDING "%s",
                     basename(path), cure ?: "");
}

/* A file that is replaced keeps its mode, since it may have been made private on purpose. */
static int open_beside(struct destination *destination, const char *path, const struct stat *old) {
    destination->final_path = realpath(path, NULL) ?: xstrdup(path);
    const char *final = destination->final_path;
    if (old && access(final, W_OK) < 0)
        return -1;
    AUTO_FREE char *temporary =
        xasprintf("%.*s.perfctl-%08x.tmp", (int)(basename(final) - final), final, random_u32());
    int fd = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                  old ? old->st_mode & ACCESSPERMS : DEFFILEMODE);
    if (fd >= 0)
        destination->temporary_path = TAKE_PTR(temporary);
    return fd;
}

static bool is_standard_output(const struct stat *file) {
    struct stat out;
    return fstat(STDOUT_FILENO, &out) == 0 && out.st_dev == file->st_dev &&
           out.st_ino == file->st_ino;
}

int destination_open(const char *path, struct destination *ret, struct error *err) {
    AUTO(destination_close) struct destination made = DESTINATION_NONE;
    struct stat old;
    bool is_dash = streq(path, "-"), exists = !is_dash && stat(path, &old) == 0;
    made.name = xstrdup(is_dash ? "the output" : path);
    if (is_dash || (exists && is_standard_output(&old)))
        made.fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    else if (exists && !S_ISREG(old.st_mode))
        made.fd = open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
    else
        made.fd = open_beside(&made, path, exists ? &old : NULL);
    if (made.fd < 0)
        return error_errno(err, errno, "cannot write %s", made.name);
    *ret = TAKE(made, DESTINATION_NONE);
    return 0;
}

int destination_commit(struct destination *destination, struct error *err) {
    if (!destination->temporary_path)
        return 0;
    if (fdatasync(destination->fd) < 0 ||
        rename(destination->temporary_path, destination->final_path) < 0)
        return error_errno(err, errno, "cannot write %s", destination->name);
    free(TAKE_PTR(destination->temporary_path));
    return 0;
}

void destination_close(struct destination *destination) {
    closep(&destination->fd);
    if (destination->temporary_path)
        unlink(destination->temporary_path);
    free(destination->temporary_path);
    free(destination->final_path);
    free(destination->name);
}
