#include "base/file.h"

#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

uint64_t file_size_or_zero(int fd) {
    struct stat status;
    return fstat(fd, &status) < 0 ? 0 : (uint64_t)status.st_size;
}

/* The size is as df(1) takes it. */
int64_t file_bytes_above_reserve(int fd) {
    struct statvfs disk;
    if (fstatvfs(fd, &disk) < 0 || !disk.f_blocks)
        return INT64_MAX / 4;
    uint64_t blocks = disk.f_blocks - disk.f_bfree + disk.f_bavail;
    return ((int64_t)disk.f_bavail - (int64_t)(blocks * DISK_RESERVE_PERCENT / 100) - 1) *
           (int64_t)disk.f_frsize;
}

int file_write_all(int fd, const void *data, size_t size_bytes) {
    for (size_t done = 0; done < size_bytes;) {
        ssize_t n = write(fd, (const char *)data + done, size_bytes - done);
        if (n < 0 && errno != EINTR)
            return -errno;
        done += (size_t)MAX(n, 0);
    }
    return 0;
}

int file_read_fd(int fd, size_t max_bytes, struct buffer *out) {
    for (out->len = 0; out->len <= max_bytes;) {
        uint8_t *room = buffer_room(out, 4 * KIB);
        ssize_t n = read(fd, room, out->cap - out->len);
        if (n == 0)
            return 0;
        if (n < 0 && errno != EINTR)
            return -errno;
        out->len += (size_t)MAX(n, 0);
    }
    return -EFBIG;
}

int file_read(int dir_fd, const char *path, size_t max_bytes, struct buffer *out) {
    AUTO_CLOSE int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    return fd < 0 ? -errno : file_read_fd(fd, max_bytes, out);
}

int file_read_at(int fd, void *data, size_t size_bytes, uint64_t offset) {
    for (size_t done = 0; done < size_bytes;) {
        ssize_t n = pread(fd, (char *)data + done, size_bytes - done, (off_t)(offset + done));
        if (n == 0)
            return -ENODATA;
        if (n < 0 && errno != EINTR)
            return -errno;
        done += (size_t)MAX(n, 0);
    }
    return 0;
}

int file_replace(int dir_fd, const char *name, const void *data, size_t size_bytes) {
    AUTO_FREE char *aside = xasprintf(".%s.%d", name, gettid());
    AUTO_CLOSE int fd = openat(dir_fd, aside, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0)
        return -errno;
    int r = file_write_all(fd, data, size_bytes);
    if (r == 0 && (fdatasync(fd) < 0 || renameat(dir_fd, aside, dir_fd, name) < 0))
        r = -errno;
    if (r < 0)
        unlinkat(dir_fd, aside, 0);
    return r;
}

/* Not every file system has O_TMPFILE. */
int file_open_scratch(const char **directory) {
    const char *chosen = secure_getenv("TMPDIR");
    *directory = *directory ?: chosen && chosen[0] ? chosen : "/var/tmp";
    AUTO_FREE char *path = xasprintf("%s/.perfd-spool-XXXXXX", *directory);
    AUTO_CLOSE int fd = mkostemp(path, O_CLOEXEC);
    return fd < 0 || unlink(path) < 0 ? -errno : TAKE_FD(fd);
}

int file_remove_tree(int dir_fd, const char *path) {
    if (unlinkat(dir_fd, path, 0) == 0 || errno == ENOENT)
        return 0;
    if (errno != EISDIR)
        return -errno;
    AUTO(closedirp) DIR *dir = file_open_dir(dir_fd, path);
    if (!dir)
        return -errno;
    for (const struct dirent *entry; (entry = readdir(dir));) {
        if (streq(entry->d_name, ".") || streq(entry->d_name, ".."))
            continue;
        int r = file_remove_tree(dirfd(dir), entry->d_name);
        if (r < 0)
            return r;
    }
    return unlinkat(dir_fd, path, AT_REMOVEDIR) < 0 ? -errno : 0;
}

int file_make_dir(int dir_fd, const char *path) {
    if (mkdirat(dir_fd, path, 0700) < 0 && errno != EEXIST)
        return -errno;
    int fd = openat(dir_fd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

DIR *file_open_dir(int dir_fd, const char *path) {
    AUTO_CLOSE int fd = openat(dir_fd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *dir = fd < 0 ? NULL : fdopendir(fd);
    if (dir)
        fd = -1;
    return dir;
}

const char *file_next_name(DIR *dir) {
    for (const struct dirent *entry; (entry = readdir(dir));)
        if (entry->d_name[0] != '.')
            return entry->d_name;
    return NULL;
}
