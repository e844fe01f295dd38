/* Where to look, in order: /proc/PID/map_files, which also reaches deleted files and memfds; the
 * path under the process's root; and, for a process that has gone, the path under perfd's root and
 * under the roots of its neighbours, one of which may share its container.
 *
 * No place is trusted, since ids, address ranges and paths are all reused. A candidate is held by
 * O_PATH, which does not disturb a FIFO or a device, and must pass two tests.
 *
 * Is it the same inode? stat() usually tells. On btrfs and overlayfs it gives other numbers than a
 * mapping does, so the file is mapped here, unread, to see what the kernel calls it then. Some
 * kernels still name an overlay's file one way in /proc and another way in records; there the
 * process's own view has to vouch for it.
 *
 * Are they the same contents? A ctime from before the mapping says so, and rules out a reused
 * inode. A later ctime may be harmless, as an upgrade unlinks the file that is still running. But
 * `cp -p` overwrites a file and puts back an old mtime, so an old mtime is believed only for an
 * inode that is still mapped and either has no name left or is the program itself, which the kernel
 * keeps from being written. */
#include "images/locate.h"

#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/file.h"
#include "base/path.h"
#include "images/copyup.h"

#define MAX_PROBED 1024
#define MAX_THREADS_TRIED 64

/* How long a device number is taken to mean the same mount. */
#define SAME_MOUNT_NS (5 * NS_PER_SEC)

/* Why a candidate would not do. Of several, the last in this list tells the user most. */
enum miss {
    MISS_GONE,
    MISS_REPLACED,
    MISS_NO_SEARCH,
    MISS_NO_MAP_FILES,
    MISS_NO_PTRACE,
    MISS_NO_DESCRIPTORS,
    MISS_IO,
    MISS_NOT_REGULAR,
    MISS_CHANGED,
};

static const struct {
    int code;
    const char *cause;
} misses[] = {
    [MISS_GONE] = {ENOENT, "the file was deleted or unmounted before it could be opened"},
    [MISS_REPLACED] = {ENOENT, "the file was replaced before it could be opened"},
    [MISS_NO_SEARCH] = {EACCES, "perfd may not reach the file: it needs CAP_DAC_READ_SEARCH"},
    [MISS_NO_MAP_FILES] = {EPERM,
                           "perfd may not open the mapped file: it needs CAP_CHECKPOINT_RESTORE"},
    [MISS_NO_PTRACE] = {EPERM, "perfd may not look into the process: it needs CAP_SYS_PTRACE"},
    [MISS_NO_DESCRIPTORS] = {EMFILE,
                             "perfd had run out of file descriptors: raise its LimitNOFILE"},
    [MISS_IO] = {EAGAIN, "the file system failed when the file was opened"},
    [MISS_NOT_REGULAR] = {EINVAL, "what is mapped is not a regular file"},
    [MISS_CHANGED] = {ESTALE, "the file was changed between being mapped and being opened"},
};

enum route {
    BY_MAPPING,
    BY_OWN_ROOT,
    BY_OTHER_ROOT
};

struct search {
    struct locator *locator;
    const struct mapped_file *file;
    struct file_id wanted;
    int64_t began_ns, wall_offset_ns;
    int task_fd, root_fd; /* /proc/TID of a live thread, and its root; or -1 */
    bool still_mapped;
    enum miss miss;
    struct location found;
};

static bool missed(struct search *search, enum miss miss) {
    search->miss = MAX(search->miss, miss);
    return false;
}

static bool missed_by_errno(struct search *search, int code, enum miss if_denied) {
    switch (code) {
    case EACCES:
    case EPERM:
        return missed(search, if_denied);
    case EMFILE:
    case ENFILE:
        return missed(search, MISS_NO_DESCRIPTORS);
    case EIO:
    case ENOTCONN:
        return missed(search, MISS_IO);
    default:
        return missed(search, MISS_GONE);
    }
}

static bool same_id(struct file_id a, struct file_id b) {
    return a.device == b.device && a.inode == b.inode;
}

/* The device and inode that a mapping of the file has. */
static int probe(struct locator *locator, const struct subject *subject, struct file_id *ret) {
    pthread_mutex_lock(&locator->lock);
    const struct mapped_as *known = table_find(&locator->probed, &subject->key);
    if (known)
        *ret = known->id;
    pthread_mutex_unlock(&locator->lock);
    if (known)
        return 0;
    AUTO_CLOSE int fd = open(path_of_fd(subject->fd).text, O_RDONLY | O_CLOEXEC);
    void *start = fd < 0 ? MAP_FAILED : mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, fd, 0);
    if (start == MAP_FAILED)
        return -errno;
    struct maps_line mapping;
    int r = maps_find_own(start, &mapping);
    munmap(start, 1);
    if (r < 0)
        return r;
    pthread_mutex_lock(&locator->lock);
    if (locator->probed.len >= MAX_PROBED)
        table_clear(&locator->probed);
    *ret = table_put(&locator->probed, &subject->key, NULL)->id = mapping.id;
    pthread_mutex_unlock(&locator->lock);
    return 0;
}

/* Only the end is compared, as a record's path starts at the process's own root. */
static bool has_path(int fd, const char *path) {
    char actual[PATH_MAX] = {};
    if (readlink(path_of_fd(fd).text, actual, sizeof(actual) - 1) < 0)
        return false;
    size_t have = path_length_undeleted(actual), want = path_length_undeleted(path);
    return have >= want && memcmp(actual + have - want, path, want) == 0;
}

static bool process_vouches(const struct search *search, const struct subject *subject,
                            enum route route) {
    if (route == BY_OTHER_ROOT || !search->still_mapped)
        return false;
    bool same_inode = subject->identity.id.inode == search->wanted.inode;
    if (route == BY_MAPPING)
        return same_inode || has_path(subject->fd, search->file->path);
    struct identity root;
    return same_inode && identify_file(search->root_fd, &root) == 0 &&
           identity_same_mount(&root, &subject->identity);
}

static bool is_running_program(const struct search *search, const struct identity *identity) {
    struct stat st;
    return fstatat(search->task_fd, "exe", &st, 0) == 0 &&
           same_id((struct file_id){st.st_dev, st.st_ino}, identity->id);
}

static bool has_same_contents(const struct search *search, const struct identity *identity,
                              enum route route) {
    int64_t mapped_ns = search->file->mapped_ns + search->wall_offset_ns;
    if (identity_quiet_since_ns(identity) <= mapped_ns)
        return true;
    /* Stamped by some other clock, or before this one was set back: not a moment ago. */
    if (identity->ctime_ns > clock_ns(CLOCK_REALTIME) + NS_PER_SEC)
        return true;
    if (route == BY_OTHER_ROOT || !search->still_mapped)
        return false;
    /* Too close to call, as for any program that is run as soon as it is written. Either way, these
     * are the contents that the process has had since that tick. */
    if (identity->ctime_ns <= mapped_ns)
        return true;
    return identity->mtime_ns <= mapped_ns && identity->birth_ns <= mapped_ns &&
           (identity->links == 0 || is_running_program(search, identity));
}

/* The path is a user's, and may lead into a file system that does not answer. */
static bool is_in_own_root(const struct subject *subject) {
    AUTO_CLOSE int fd = path_open_cached(subject->path);
    struct statx st;
    return fd >= 0 && statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_INO, &st) == 0 &&
           same_id((struct file_id){makedev(st.stx_dev_major, st.stx_dev_minor), st.stx_ino},
                   subject->identity.id);
}

static bool try_file(struct search *search, int dir_fd, const char *path, enum route route) {
    AUTO_CLOSE int fd =
        openat(dir_fd, path, O_PATH | O_CLOEXEC | (route == BY_MAPPING ? 0 : O_NOFOLLOW));
    if (route == BY_MAPPING && (fd >= 0 || errno == EPERM))
        search->still_mapped = true;
    if (fd < 0)
        return missed_by_errno(search, errno, errno == EPERM ? MISS_NO_MAP_FILES : MISS_NO_SEARCH);

    struct subject subject = {.source = SOURCE_FILE, .fd = fd};
    const struct identity *identity = &subject.identity;
    int r = identify_file(fd, &subject.identity);
    if (r < 0)
        return missed_by_errno(search, -r, MISS_NO_SEARCH);
    struct file_id id = identity->id;
    if (!S_ISREG(identity->mode))
        return missed(search, same_id(id, search->wanted) ? MISS_NOT_REGULAR : MISS_REPLACED);

    subject.key = key_of_file(identity, search->locator->boot_id);
    if (!same_id(id, search->wanted) && identity->traits & FS_OTHER_NUMBERS) {
        r = probe(search->locator, &subject, &id);
        if (r < 0)
            return missed_by_errno(search, -r, MISS_NO_SEARCH);
    }
    bool exact = same_id(id, search->wanted);
    bool named_two_ways = identity->traits & FS_STACKED && id.device != search->wanted.device;
    if (!exact && !(named_two_ways && process_vouches(search, &subject, route)))
        return missed(search, MISS_REPLACED);
    if (!has_same_contents(search, identity, route))
        return missed(search, MISS_CHANGED);
    if (identity->traits & FS_STACKED && search->file->from_proc && search->still_mapped &&
        copyup_hides_mapping(search->task_fd, search->root_fd, search->file, &subject))
        return missed(search, MISS_CHANGED);

    bool unique = exact && (identity->traits & (FS_LOCAL | FS_SUBVOLUMES)) == FS_LOCAL;
    int64_t quiet_ns = identity_quiet_since_ns(identity) - search->wall_offset_ns;
    subject.fd = TAKE_FD(fd);
    subject.path =
        xasprintf("%.*s", (int)path_length_undeleted(search->file->path), search->file->path);
    int root_fd = route == BY_MAPPING ? search->root_fd : dir_fd;
    subject.root_fd = root_fd < 0 ? -1 : fcntl(root_fd, F_DUPFD_CLOEXEC, 0);
    search->found = (struct location){
        .subject = subject,
        .through_process = route != BY_OTHER_ROOT,
        .same_since_ns = unique ? MAX(quiet_ns, search->began_ns - SAME_MOUNT_NS) : INT64_MAX,
        .same_until_ns = search->began_ns,
        .age_ns = unique && is_in_own_root(&subject) ? search->began_ns - quiet_ns : 0,
    };
    return true;
}

static int open_proc(pid_t pid, const char *below) {
    char path[48];
    snprintf(path, sizeof(path), "/proc/%d/%s", pid, below);
    return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

/* A thread that has exited has neither a root nor mappings. */
static bool enter_thread(struct search *search, pid_t tid) {
    AUTO_CLOSE int task_fd = open_proc(tid, "");
    search->root_fd = task_fd < 0 ? -1 : openat(task_fd, "root", O_PATH | O_CLOEXEC);
    if (search->root_fd < 0)
        return missed_by_errno(search, errno, MISS_NO_PTRACE);
    search->task_fd = TAKE_FD(task_fd);
    return true;
}

static bool enter_process(struct search *search) {
    const struct mapped_file *file = search->file;
    if (enter_thread(search, file->pid) ||
        (file->tid != file->pid && enter_thread(search, file->tid)))
        return true;
    char path[32];
    snprintf(path, sizeof(path), "/proc/%d/task", file->pid);
    AUTO(closedirp) DIR *threads = file_open_dir(AT_FDCWD, path);
    const char *name;
    for (int i = 0; threads && i < MAX_THREADS_TRIED && (name = file_next_name(threads)); i++)
        if (enter_thread(search, (pid_t)strtol(name, NULL, 10)))
            return true;
    return false;
}

static bool try_mapping(struct search *search) {
    const struct mapped_file *file = search->file;
    char path[64];
    snprintf(path, sizeof(path), "map_files/%" PRIx64 "-%" PRIx64, file->start, file->end);
    if (try_file(search, search->task_fd, path, BY_MAPPING))
        return true;
    if (search->still_mapped)
        return false;

    /* The range may have been split or merged since. The list is in order of address. */
    AUTO(closedirp) DIR *ranges = file_open_dir(search->task_fd, "map_files");
    for (const char *name; ranges && (name = file_next_name(ranges));) {
        char *dash;
        if (strtoull(name, &dash, 16) >= file->end)
            break;
        if (strtoull(dash + 1, NULL, 16) > file->start &&
            try_file(search, dirfd(ranges), name, BY_MAPPING))
            return true;
    }
    return false;
}

static bool try_everywhere(struct search *search, const struct neighbours *neighbours) {
    const char *path = search->file->path, *relative = path + strspn(path, "/");
    if (enter_process(search) &&
        (try_mapping(search) || try_file(search, search->root_fd, relative, BY_OWN_ROOT)))
        return true;
    if (try_file(search, AT_FDCWD, path, BY_OTHER_ROOT))
        return true;
    for (size_t i = 0; i < MAX_NEIGHBOURS && neighbours->pids[i]; i++) {
        AUTO_CLOSE int root_fd = open_proc(neighbours->pids[i], "root");
        if (root_fd >= 0 && try_file(search, root_fd, relative, BY_OTHER_ROOT))
            return true;
    }
    return false;
}

int locate(struct locator *locator, const struct mapped_file *file,
           const struct neighbours *neighbours, struct location *ret, struct error *err) {
    struct search search = {
        .locator = locator,
        .file = file,
        .wanted = {makedev(file->major, file->minor), file->inode},
        .began_ns = monotonic_ns(),
        .wall_offset_ns = clock_offset_ns(CLOCK_REALTIME),
        .task_fd = -1,
        .root_fd = -1,
    };
    bool found = try_everywhere(&search, neighbours);
    closep(&search.task_fd);
    closep(&search.root_fd);
    if (!found) {
        error_set(err, ERROR_FAILED, "%s", misses[search.miss].cause);
        return -misses[search.miss].code;
    }
    *ret = search.found;
    return 0;
}

int locate_open(struct locator *locator, const struct mapped_file *file) {
    struct location location = {.subject.fd = -1};
    int r = locate(locator, file, &(struct neighbours){}, &location, &(struct error){});
    if (r < 0)
        return r;
    int fd = open(path_of_fd(location.subject.fd).text, O_RDONLY | O_CLOEXEC);
    r = fd < 0 ? -errno : fd;
    subject_close(&location.subject);
    return r;
}

void locator_free(struct locator *locator) {
    table_free(&locator->probed);
}
