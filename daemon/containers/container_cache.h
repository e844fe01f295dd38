/* The names of containers and their pods, by their cgroups. Each is read once, by the I/O pool,
 * when its cgroup is first asked about. Any thread may call any function, and a NULL cache knows no
 * name.
 *
 * A container is the user's who could make its cgroup. Its names then come from that user's files
 * alone and end in @UID, so that nobody's container passes for the system's or another's. */
#pragma once

#include "containers/container_state.h"
#include "io/io_pool.h"

/* Of the system's containers, and apart from those, of all ordinary users'. */
#define CONTAINER_CACHE_MAX_ENTRIES 2048
#define CONTAINER_USER_MAX_READS 32 /* that wait, for one user */
#define CONTAINER_READ_TIMEOUT_NS (2 * NS_PER_SEC)

struct container_cache_options {
    struct io_pool *pool;
    const char *root;               /* "" but in tests */
    void (*settled)(void *context); /* a read has ended; may be NULL */
    void *context;
};

struct container_cache *container_cache_new(const struct container_cache_options *options);
void container_cache_free(struct container_cache *cache);

/* Never waits. Returns false while the names are being read, and they are then empty. `ret` may be
 * NULL. */
bool container_cache_find(struct container_cache *cache, const char *cgroup,
                          struct container_names *ret);

/* These two take no lock. The second grows whenever a read has found names. */
bool container_cache_is_reading(const struct container_cache *cache);
uint64_t container_cache_generation(const struct container_cache *cache);

/* Calls `visit`, under the cache's lock, for each container that has been seen. */
void container_cache_each(struct container_cache *cache,
                          void (*visit)(void *context, const char *cgroup,
                                        const struct container_names *names),
                          void *context);

/* Until nothing is being read, or for as long as one read may take. */
void container_cache_wait(struct container_cache *cache);
