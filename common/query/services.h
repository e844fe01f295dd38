/* The filter of services: each name stands for a unit, or else a container, a pod or a process,
 * whichever comes first among those that the window has.
 *
 * Which that is turns out during the scan. A task passes if no earlier kind has been met yet, so
 * one scan is enough unless tasks of a later kind have passed before an earlier one was met. */
#pragma once

#include <pthread.h>

#include "base/intern.h"
#include "store/model.h"

#define SERVICES_MAX_NAMES 64
#define SERVICE_MAX_MATCHES 1024 /* that are remembered of one name */

enum service_kind {
    SERVICE_UNIT,
    SERVICE_CONTAINER,
    SERVICE_POD,
    SERVICE_USER_CONTAINER,
    SERVICE_PROCESS,
    SERVICE_KINDS,
};

struct service {
    const char *name;       /* borrowed */
    enum service_kind kind; /* SERVICE_KINDS while nothing has matched */
    struct strings matches; /* the whole names of what has, of that kind */
    bool lacks_titles;      /* some task that matched has none */
};

/* All the scans of one answer share it, from any thread. */
struct services {
    pthread_mutex_t lock;
    VEC(struct service) all;
    unsigned revisions; /* how often a name has changed its kind after tasks had passed */
    bool is_settled;
};

struct services *services_new(const char *const *names, size_t count);
/* A copy whose names keep the kinds that they have now, for scans outside the window. Takes NULL.
 */
struct services *services_settled(const struct services *services);
void services_free(struct services *services);

bool services_pass(struct services *services, const struct task *task);

/* Whatever was counted while this changed has to be counted again. Takes NULL. */
static inline unsigned services_revisions(const struct services *services) {
    return services ? services->revisions : 0;
}

/* As the interface spells it. */
const char *service_kind_name(enum service_kind kind);
