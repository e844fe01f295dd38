#include "store/tree.h"

#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/file.h"
#include "store/layout.h"

/* Below this size, reading a file costs less than mapping it. */
#define MAP_FROM_BYTES (64 * KIB)

struct directory {
    struct tree tree;
    int fd, held_fd;
};

static int directory_list(struct tree *tree, const char *path,
                          void (*visit)(void *context, const char *name), void *context) {
    AUTO(closedirp) DIR *dir = file_open_dir(container_of(tree, struct directory, tree)->fd, path);
    if (!dir)
        return -errno;
    for (const char *name; (name = file_next_name(dir));)
        visit(context, name);
    return 0;
}

static int directory_open(struct tree *tree, const char *path, struct tree_file *ret) {
    AUTO_CLOSE int fd = openat(container_of(tree, struct directory, tree)->fd, path,
                               O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return -errno;
    if (!S_ISREG(status.st_mode))
        return -EINVAL;

    size_t size_bytes = (size_t)status.st_size;
    if (size_bytes >= MAP_FROM_BYTES) {
        void *data = mmap(NULL, size_bytes, PROT_READ, MAP_PRIVATE, fd, 0);
        if (data == MAP_FAILED)
            return -errno;
        *ret = (struct tree_file){cursor_over(data, size_bytes), true};
        return 0;
    }
    AUTO_FREE void *data = xmalloc(size_bytes + 1);
    int r = file_read_at(fd, data, size_bytes, 0);
    if (r < 0)
        return r;
    *ret = (struct tree_file){cursor_over(TAKE_PTR(data), size_bytes), false};
    return 0;
}

static void directory_free(struct tree *tree) {
    struct directory *directory = container_of(tree, struct directory, tree);
    close(directory->fd);
    closep(&directory->held_fd);
    free(directory);
}

static int lock_slices(int session_fd, int how) {
    AUTO_CLOSE int fd = openat(session_fd, SLICES_DIR, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 || flock(fd, how) < 0 ? -errno : TAKE_FD(fd);
}

static void directory_hold(struct tree *tree) {
    struct directory *directory = container_of(tree, struct directory, tree);
    if (directory->held_fd < 0)
        directory->held_fd = lock_slices(directory->fd, LOCK_SH);
}

int tree_lock_slices(int session_fd) {
    return lock_slices(session_fd, LOCK_EX | LOCK_NB);
}

struct tree *tree_from_directory(int dir_fd) {
    static const struct tree_ops ops = {directory_list, directory_open, directory_free,
                                        directory_hold};
    struct directory *directory = xnew(struct directory, 1);
    *directory = (struct directory){{&ops}, dir_fd, -1};
    return &directory->tree;
}

int tree_directory_fd(const struct tree *tree) {
    return container_of(tree, struct directory, tree)->fd;
}

void tree_file_release(struct tree_file *file) {
    if (file->mapped)
        munmap((void *)file->bytes.at, file->bytes.left);
    else
        free((void *)file->bytes.at);
    *file = (struct tree_file){};
}
