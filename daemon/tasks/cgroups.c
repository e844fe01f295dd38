#include "tasks/cgroups.h"

#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include "base/file.h"
#include "kernel/features.h"

void cgroups_free(struct cgroups *cgroups) {
    strings_free(&cgroups->paths);
    table_free(&cgroups->by_id);
}

cgroup_number cgroups_number(struct cgroups *cgroups, const char *path) {
    return path[0] ? strings_intern(&cgroups->paths, path) + 1 : 0;
}

void cgroups_add(struct cgroups *cgroups, uint64_t id, const char *path) {
    cgroup_number number = cgroups_number(cgroups, path);
    table_put(&cgroups->by_id, &id, NULL)->number = number;
}

const char *cgroups_mount(void) {
    static const char *const places[] = {"/sys/fs/cgroup", "/sys/fs/cgroup/unified"};
    struct statfs status;
    for (size_t i = 0; i < ARRAY_LEN(places); i++)
        if (statfs(places[i], &status) == 0 && status.f_type == CGROUP2_SUPER_MAGIC)
            return places[i];
    return NULL;
}

void cgroups_add_announced(struct cgroups *cgroups, uint64_t id, const char *path) {
    if (kernel_in_initial_namespace(NAMESPACE_CGROUP)) {
        cgroups_add(cgroups, id, path);
        return;
    }
    const char *mount = cgroups_mount();
    for (const char *tail = path; mount && tail && *tail; tail = strchr(tail + 1, '/')) {
        AUTO_FREE char *directory = xasprintf("%s%s", mount, tail);
        struct stat status;
        if (stat(directory, &status) == 0 && status.st_ino == id) {
            cgroups_add(cgroups, id, tail);
            return;
        }
    }
}

/* /proc gives paths from the root of the reader's cgroup namespace, so whatever lies outside that
 * root has a path that begins by climbing. */
static bool shows_outside(const char *path, const char *before_path) {
    AUTO(buffer_free) struct buffer text = {};
    AUTO_FREE char *climbing = xasprintf("%s/..", before_path);
    return file_read(AT_FDCWD, path, 16 * MIB, &text) >= 0 && strstr(buffer_text(&text), climbing);
}

int cgroups_check(struct error *err) {
    if (!cgroups_mount())
        return error_set(
            err, ERROR_UNSUPPORTED,
            "cgroups and units need the unified hierarchy, and /sys/fs/cgroup has none");
    if (!kernel_in_initial_namespace(NAMESPACE_CGROUP) &&
        (shows_outside("/proc/1/cgroup", "0::") || shows_outside("/proc/self/mountinfo", " ")))
        return error_set(err, ERROR_UNSUPPORTED,
                         "perfd runs in a cgroup namespace of its own, which hides the machine's "
                         "cgroups and units from it; start its container with --cgroupns=host, or "
                         "choose the tasks by their ids, names or user");
    return 0;
}

bool cgroups_are_sampled(void) {
    AUTO(buffer_free) struct buffer own = {};
    return cgroups_mount() && file_read(AT_FDCWD, "/proc/self/cgroup", MIB, &own) >= 0 &&
           !strstr(buffer_text(&own), "perf_event:");
}

/* A cgroup's id is the inode number of its directory. The paths so far are the queue. */
void cgroups_walk(struct cgroups *cgroups) {
    const char *mount = cgroups_mount();
    AUTO_CLOSE int root_fd = mount ? open(mount, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    struct stat status;
    if (root_fd < 0 || fstat(root_fd, &status) < 0)
        return;
    cgroups_add(cgroups, status.st_ino, "/");
    for (uint32_t next = 0; next < cgroups->paths.all.len; next++) {
        const char *path = strings_text(&cgroups->paths, next);
        AUTO(closedirp) DIR *dir = file_open_dir(root_fd, path[1] ? path + 1 : ".");
        for (const struct dirent *entry; dir && (entry = readdir(dir));) {
            if (entry->d_type != DT_DIR || streq(entry->d_name, ".") || streq(entry->d_name, ".."))
                continue;
            AUTO_FREE char *child = xasprintf("%s/%s", path[1] ? path : "", entry->d_name);
            cgroups_add(cgroups, entry->d_ino, child);
        }
    }
}

void cgroups_list_processes(const char *path, struct proc_ids *pids) {
    const char *mount = cgroups_mount();
    AUTO_FREE char *file = mount ? xasprintf("%s%s/cgroup.procs", mount, path) : NULL;
    AUTO(buffer_free) struct buffer text = {};
    if (!file || file_read(AT_FDCWD, file, 64 * MIB, &text) < 0)
        return;
    for (char *rest = buffer_text(&text); rest;) {
        int32_t pid = (int32_t)strtol(strsep(&rest, "\n"), NULL, 10);
        if (pid > 0) /* and so is in our PID namespace */
            vec_push(&pids->all, pid);
    }
}
