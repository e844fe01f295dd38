#include "runtime/perf_map_open.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/path.h"
#include "proc/maps.h"
#include "proc/procfs.h"
#include "runtime/jit_dump.h"

#define STATUS_MAX_BYTES MIB
#define DIRECTORY_FLAGS (O_PATH | O_DIRECTORY | O_CLOEXEC)

struct jit_place jit_place_of(int32_t pid, int64_t alive_ns) {
    return (struct jit_place){.pid = pid,
                              .alive_ns = alive_ns,
                              .proc_fd = -1,
                              .tmp_fd = -1,
                              .uid = UINT32_MAX,
                              .effective_uid = UINT32_MAX};
}

static void replace_fd(int *fd, int by) {
    closep(fd);
    *fd = by;
}

void jit_place_close(struct jit_place *place) {
    replace_fd(&place->proc_fd, -1);
    replace_fd(&place->tmp_fd, -1);
}

static int open_process(struct jit_place *place, struct buffer *scratch) {
    char path[32];
    snprintf(path, sizeof(path), "/proc/%" PRId32, place->pid);
    AUTO_CLOSE int fd = open(path, DIRECTORY_FLAGS);
    struct proc_stat stat;
    if (fd < 0 || procfs_stat(place->pid, place->pid, scratch, &stat) < 0)
        return -ESRCH;
    place->started_ns = stat.started_ns - clock_offset_ns(CLOCK_BOOTTIME);
    if (place->started_ns > place->alive_ns)
        return -ESRCH;
    place->proc_fd = TAKE_FD(fd);
    return 0;
}

static int read_ids(struct jit_place *place, struct buffer *scratch) {
    if (file_read(place->proc_fd, "status", STATUS_MAX_BYTES, scratch) < 0)
        return -ESRCH;
    char *uids = strstr(buffer_text(scratch), "\nUid:");
    char *pids = strstr(buffer_text(scratch), "\nNStgid:");
    if (!uids)
        return -ESRCH;
    if (pids)
        *strchrnul(pids + 1, '\n') = '\0';
    const char *innermost = pids ? strrchr(pids, '\t') : NULL;
    int32_t own_pid = innermost ? (int32_t)strtol(innermost, NULL, 10) : place->pid;
    if (own_pid <= 0)
        return -ESRCH; /* it is being reaped */
    place->own_pid = own_pid;
    place->uid = (uint32_t)strtoul(uids + strlen("\nUid:"), &uids, 10);
    place->effective_uid = (uint32_t)strtoul(uids, NULL, 10);
    return 0;
}

/* Who is root in the process's user namespace; UINT32_MAX if nobody is. */
static uint32_t read_root_uid(const struct jit_place *place, struct buffer *scratch) {
    int r = file_read(place->proc_fd, "uid_map", STATUS_MAX_BYTES, scratch);
    if (r < 0) /* A kernel without user namespaces has no such file. */
        return r == -ENOENT && jit_place_is_alive(place) ? 0 : UINT32_MAX;
    for (char *rest = buffer_text(scratch), *at; (at = strsep(&rest, "\n")) && *at;)
        if (strtoul(at, &at, 10) == 0)
            return (uint32_t)strtoul(at, NULL, 10);
    return UINT32_MAX;
}

/* A main thread that has exited has no root, though the other threads do. */
static int open_root(const struct jit_place *place) {
    int fd = openat(place->proc_fd, "root", DIRECTORY_FLAGS);
    if (fd >= 0 || errno != ENOENT)
        return fd >= 0 ? fd : -errno;
    AUTO(closedirp) DIR *threads = file_open_dir(place->proc_fd, "task");
    for (const char *name; fd < 0 && threads && (name = file_next_name(threads));) {
        AUTO_FREE char *path = xasprintf("%s/root", name);
        fd = openat(dirfd(threads), path, DIRECTORY_FLAGS);
    }
    return fd < 0 ? -ESRCH : fd;
}

/* Done at every look, since a process may change its user and its root. */
static int refresh(struct jit_place *place) {
    AUTO(buffer_free) struct buffer scratch = {};
    int r = place->proc_fd < 0 ? open_process(place, &scratch) : 0;
    if (r >= 0)
        r = read_ids(place, &scratch);
    if (r < 0)
        return r;
    AUTO_CLOSE int root_fd = open_root(place);
    r = root_fd < 0 ? root_fd : path_open(&(struct path_walk){root_fd}, "tmp");
    if (r < 0)
        return r;
    replace_fd(&place->tmp_fd, r);
    place->root_uid = read_root_uid(place, &scratch);
    return 0;
}

int jit_place_find(struct jit_place *place, struct stat *ret_status) {
    int r = refresh(place);
    if (place->tmp_fd < 0)
        return r;
    char name[32];
    snprintf(name, sizeof(name), "perf-%" PRId32 ".map", place->own_pid);
    AUTO_CLOSE int fd = openat(place->tmp_fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    return fd < 0 || fstat(fd, ret_status) < 0 ? -errno : TAKE_FD(fd);
}

int jit_place_find_dump(const struct jit_place *place, const struct jit_dump_name *name,
                        struct stat *ret_status) {
    if (place->proc_fd < 0 || !place->own_pid)
        return -ESRCH;
    if (jit_dump_pid(name->path) != place->own_pid)
        return -ENOENT;
    AUTO_CLOSE int root_fd = open_root(place);
    AUTO_CLOSE int fd =
        root_fd < 0 ? root_fd
                    : path_open(&(struct path_walk){root_fd, .refuses_links = true}, name->path);
    if (fd < 0)
        return fd;
    if (fstat(fd, ret_status) < 0)
        return -errno;
    return ret_status->st_ino == name->inode ? TAKE_FD(fd) : -ENOENT;
}

/* The process's user may come to see the names, and must not get at root's files that way. Such a
 * user can give a file the map's name by a hard link, or by a mount in a user namespace of their
 * own. Whoever is root in that namespace, it is not the machine's root. */
const char *jit_place_refusal(const struct jit_place *place, const struct stat *status) {
    if (!S_ISREG(status->st_mode))
        return "the map is not a regular file";
    if (status->st_uid == place->uid || status->st_uid == place->effective_uid)
        return NULL;
    bool own_root = status->st_uid == place->root_uid;
    if (!own_root && status->st_uid != 0)
        return "the map is not owned by the process's user or by root";
    if (status->st_nlink != 1)
        return "the map belongs to root and has another hard link";
    return own_root || status->st_mode & S_IROTH
               ? NULL
               : "the map is private to root, and the process is in a user namespace";
}

bool jit_place_is_alive(const struct jit_place *place) {
    return faccessat(place->proc_fd, "status", F_OK, 0) == 0;
}

const char *jit_place_advice(struct jit_place *place) {
    AUTO(buffer_free) struct buffer maps = {};
    if (place->advice || file_read(place->proc_fd, "maps", MAPS_MAX_BYTES, &maps) < 0)
        return place->advice ?: JIT_GENERAL_ADVICE;
    struct maps_line line;
    for (char *rest = buffer_text(&maps); !place->advice && maps_next(&rest, &line);)
        place->advice = jit_advice_for(line.path);
    return place->advice = place->advice ?: JIT_GENERAL_ADVICE;
}
