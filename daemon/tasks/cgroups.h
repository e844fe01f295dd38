/* The paths of cgroups, by the ids that samples carry. Only the unified hierarchy is known. */
#pragma once

#include "base/error.h"
#include "base/intern.h"
#include "proc/procfs.h"

/* A path's number. 0 is the empty path, of a task whose cgroup is not known. */
typedef uint32_t cgroup_number;

/* All zeroes is empty. */
struct cgroups {
    struct strings paths;
    TABLE(struct {
        uint64_t key; /* the kernel's id */
        cgroup_number number;
    }) by_id;
};

void cgroups_free(struct cgroups *cgroups);

cgroup_number cgroups_number(struct cgroups *cgroups, const char *path);
void cgroups_add(struct cgroups *cgroups, uint64_t id, const char *path);

/* The kernel announces a new cgroup by its path from the machine's root, whatever cgroup namespace
 * reads the record. This adds it under the path that /proc gives here. */
void cgroups_add_announced(struct cgroups *cgroups, uint64_t id, const char *path);

static inline cgroup_number cgroups_find(const struct cgroups *cgroups, uint64_t id) {
    __auto_type entry = table_find(&cgroups->by_id, &id);
    return entry ? entry->number : 0;
}

static inline const char *cgroups_path(const struct cgroups *cgroups, cgroup_number number) {
    return number ? strings_text(&cgroups->paths, number - 1) : "";
}

/* Where the hierarchy is mounted, or NULL. */
const char *cgroups_mount(void);

/* Fails, with the cure, unless tasks can be found by their cgroups. */
int cgroups_check(struct error *err);

/* False where the kernel's perf_event controller belongs to another hierarchy. */
bool cgroups_are_sampled(void);

/* Adds every cgroup that exists now. */
void cgroups_walk(struct cgroups *cgroups);

/* Adds the processes that are directly in a cgroup. */
void cgroups_list_processes(const char *path, struct proc_ids *pids);
