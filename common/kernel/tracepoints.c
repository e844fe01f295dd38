#include "kernel/tracepoints.h"

#include <fnmatch.h>

static const char *const places[] = {"/sys/kernel/tracing", "/sys/kernel/debug/tracing"};

static int unreadable(const char *dir, struct error *err) {
    return error_set(err, ERROR_DENIED,
                     "perfd may not read the tracepoints in %s; give it CAP_DAC_READ_SEARCH, or "
                     "mount tracefs with a gid= and a mode= that let it in",
                     dir);
}

int tracepoints_open(const char *root, struct tracepoints *tracepoints, struct error *err) {
    if (tracepoints->dir)
        return 0;
    bool denied = false;
    for (size_t i = 0; i < ARRAY_LEN(places); i++) {
        AUTO_FREE char *dir = xasprintf("%s%s/events", root, places[i]);
        int r = sysfs_list(dir, "", &tracepoints->subsystems);
        if (r == 0) {
            tracepoints->dir = TAKE_PTR(dir);
            return 0;
        }
        /* A closed debugfs says nothing about tracefs, and mounting that is the better cure. */
        denied |= i == 0 && (r == -EACCES || r == -EPERM);
    }
    if (denied)
        return unreadable(places[0], err);
    return error_set(err, ERROR_UNSUPPORTED,
                     "tracepoints need tracefs, which is not mounted where perfd runs; as root, "
                     "run 'mount -t tracefs tracefs %s'",
                     places[0]);
}

void tracepoints_free(struct tracepoints *tracepoints) {
    free(tracepoints->dir);
    sysfs_names_free(&tracepoints->subsystems);
}

void tracepoints_match(const struct tracepoints *tracepoints, const char *subsystem_glob,
                       const char *name_glob, struct sysfs_names *names) {
    vec_foreach(subsystem, &tracepoints->subsystems.all) {
        AUTO(sysfs_names_free) struct sysfs_names inside = {};
        if (fnmatch(subsystem_glob, *subsystem, FNM_CASEFOLD) == 0)
            sysfs_list(tracepoints->dir, *subsystem, &inside);
        vec_foreach(name, &inside.all) {
            if (fnmatch(name_glob, *name, FNM_CASEFOLD) != 0)
                continue;
            /* Control files, and the tracer's own records, have no id. */
            AUTO_FREE char *path = xasprintf("%s/%s/%s/id", tracepoints->dir, *subsystem, *name);
            if (access(path, F_OK) == 0 || errno == EACCES)
                vec_push(&names->all, xasprintf("%s:%s", *subsystem, *name));
        }
    }
}

int tracepoint_id(const struct tracepoints *tracepoints, const char *name, uint64_t *ret,
                  struct error *err) {
    int length = (int)strcspn(name, ":");
    AUTO_FREE char *dir =
        xasprintf("%s/%.*s/%s", tracepoints->dir, length, name, name + length + 1);
    int r = sysfs_number(dir, "id", UINT64_MAX, ret);
    if (r == -EACCES || r == -EPERM)
        return unreadable(tracepoints->dir, err);
    return r < 0 ? error_errno(err, r, "cannot read %s/id", dir) : 0;
}
