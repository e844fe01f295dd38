/* Pressure stall information (PSI), for a session: that of the cgroups which its cgroup and unit
 * selectors cover, or without those the host's. Of several cgroups, the worst at each reading
 * counts. */
#pragma once

#include "condition/condition.h"
#include "tasks/selector.h"

/* All zeroes is the host's. */
struct pressure {
    const char *host_dir; /* NULL, but in tests */
    struct target scope;  /* only those selectors */
    bool is_restricted;   /* an ordinary user's */
    VEC(struct pressure_file {
        char *path;
        int64_t stalled_usec; /* at the last reading; -1 before it */
    }) files;
    int64_t listed_ns;
    int64_t stalled_usec;
};

/* Starts afresh, for a session with this target. */
void pressure_aim(struct pressure *pressure, const struct target *target);

void pressure_free(struct pressure *pressure);

static inline bool pressure_is_of_host(const struct pressure *pressure) {
    return pressure->scope.selectors.len == 0;
}

/* Adds to `stalled_usec` what has come since the last call. Returns 1, or 0 while there is no such
 * cgroup, which `err` then says. */
int pressure_read(struct pressure *pressure, const struct condition *condition, int64_t now_ns,
                  struct error *err);
