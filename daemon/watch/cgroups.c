#include "watch/cgroups.h"

#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include "base/file.h"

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
