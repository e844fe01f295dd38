/* The kernel's tracepoints, as tracefs lists them. */
#pragma once

#include "kernel/sysfs.h"

struct tracepoints {
    char *dir;
    struct sysfs_names subsystems; /* among them a few plain files, which hold no tracepoints */
};

/* Does nothing the second time. A failure says how to mount tracefs, or get to read it. */
int tracepoints_open(const char *root, struct tracepoints *tracepoints, struct error *err);
void tracepoints_free(struct tracepoints *tracepoints);

/* Appends each "subsystem:name" whose parts match the two globs in any letter case. */
void tracepoints_match(const struct tracepoints *tracepoints, const char *subsystem_glob,
                       const char *name_glob, struct sysfs_names *names);

/* The config of a name that tracepoints_match() gave. */
int tracepoint_id(const struct tracepoints *tracepoints, const char *name, uint64_t *ret,
                  struct error *err);
