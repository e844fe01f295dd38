#include "containers/container_cache.h"

#include <pthread.h>
#include <pwd.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <xxhash.h>

#define READS_AT_ONCE 2

struct entry {
    uint64_t key;  /* the hash of `path` */
    char *path;    /* of the container's own cgroup */
    uint32_t user; /* by that path alone */
    bool is_reading;
    uint64_t used; /* the cache's count of uses, at its last */
    struct container_names names;
};

struct container_cache {
    struct container_cache_options options;
    atomic_size_t reading;
    _Atomic uint64_t generation;

    pthread_mutex_t lock; /* of the rest, and held to change those two */
    pthread_cond_t idle;
    size_t refs; /* the owner's, and one for each job, which may outlive it */
    uint64_t uses;
    TABLE(struct entry) entries;
    struct user_shares reads;
};

struct read_job {
    struct io_job job;
    struct container_cache *cache;
    uint64_t key;
    char *path;
    struct cgroup_container container;
    bool is_settled; /* under the cache's lock */
};

struct container_cache *container_cache_new(const struct container_cache_options *options) {
    struct container_cache *cache = xnew(struct container_cache, 1);
    *cache = (struct container_cache){*options, .lock = PTHREAD_MUTEX_INITIALIZER,
                                      .idle = PTHREAD_COND_INITIALIZER, .refs = 1};
    return cache;
}

static void unlock_and_unref(struct container_cache *cache) {
    bool is_last = --cache->refs == 0;
    pthread_mutex_unlock(&cache->lock);
    if (!is_last)
        return;
    vec_foreach(entry, &cache->entries)
        free(entry->path);
    table_free(&cache->entries);
    user_shares_free(&cache->reads);
    free(cache);
}

void container_cache_free(struct container_cache *cache) {
    pthread_mutex_lock(&cache->lock);
    cache->options.settled = NULL;
    unlock_and_unref(cache);
}

/* A service can be given its cgroup too, which only the owner of the directory above tells. If that
 * has gone, the path must do. */
static uint32_t find_user(const struct read_job *self) {
    static const char *const mounts[] = {"/sys/fs/cgroup/unified", "/sys/fs/cgroup"};
    int length = (int)(strrchr(self->path, '/') - self->path);
    for (size_t i = 0; !self->container.user && i < ARRAY_LEN(mounts); i++) {
        AUTO_FREE char *parent =
            xasprintf("%s%s%.*s", self->cache->options.root, mounts[i], length, self->path);
        struct stat status;
        if (stat(parent, &status) == 0)
            return status.st_uid;
    }
    return self->container.user;
}

static void qualify(struct cgroup_name *name, uint32_t user) {
    size_t length = strnlen(name->text, CGROUP_NAME_BYTES - sizeof("@4294967295"));
    if (length)
        snprintf(name->text + length, CGROUP_NAME_BYTES - length, "@%" PRIu32, user);
}

static struct container_names read_names(const struct read_job *self) {
    const struct cgroup_container *container = &self->container;
    struct container_question question = {self->cache->options.root, container->id.text,
                                          find_user(self), NULL,
                                          strstr(self->path, "kubepods") != NULL};
    char scratch[16384];
    struct passwd account, *found = NULL;
    if (question.user && getpwuid_r(question.user, &account, scratch, sizeof(scratch), &found) == 0)
        question.home = found && found->pw_dir[0] == '/' ? found->pw_dir : NULL;
    struct container_names names = {};
    if (container->has_id && (!question.user || question.home))
        names = container_state_read(&question);
    if (!question.user)
        return names;
    if (!names.container.text[0])
        snprintf(names.container.text, CGROUP_NAME_BYTES, "%.*s",
                 container->has_id ? CONTAINER_SHORT_ID_LENGTH : CONTAINER_MAX_NAME_LENGTH,
                 container->id.text);
    qualify(&names.container, question.user);
    qualify(&names.pod, question.user);
    return names;
}

/* Names that come after the deadline still serve the samples that follow. `names` may be NULL. */
static void settle(struct read_job *self, const struct container_names *names) {
    struct container_cache *cache = self->cache;
    pthread_mutex_lock(&cache->lock);
    struct entry *entry = table_find(&cache->entries, &self->key);
    if (entry && names && streq(entry->path, self->path)) {
        entry->names = *names;
        cache->generation++;
    }
    if (!TAKE(self->is_settled, true)) {
        if (entry)
            entry->is_reading = false;
        cache->reading--;
        pthread_cond_broadcast(&cache->idle);
    }
    if (cache->options.settled)
        cache->options.settled(cache->options.context);
    pthread_mutex_unlock(&cache->lock);
}

static void run(struct io_job *job) {
    struct read_job *self = container_of(job, struct read_job, job);
    struct container_names names = read_names(self);
    settle(self, &names);
}

static void expire(struct io_job *job) {
    settle(container_of(job, struct read_job, job), NULL);
}

static void release(struct io_job *job) {
    AUTO_FREE struct read_job *self = container_of(job, struct read_job, job);
    free(self->path);
    pthread_mutex_lock(&self->cache->lock);
    user_shares_add(&self->cache->reads, self->container.user, -1);
    unlock_and_unref(self->cache);
}

/* The entry that has gone unused the longest makes way, so users never displace the system's. */
static bool make_room(struct container_cache *cache, uint32_t user) {
    if (user && user_shares_own(&cache->reads, user) >= CONTAINER_USER_MAX_READS)
        return false;
    struct entry *oldest = NULL;
    size_t count = 0;
    vec_foreach(entry, &cache->entries) {
        if (!entry->user != !user)
            continue;
        count++;
        if (!entry->is_reading && (!oldest || entry->used < oldest->used))
            oldest = entry;
    }
    if (count >= CONTAINER_CACHE_MAX_ENTRIES && oldest) {
        free(oldest->path);
        table_remove(&cache->entries, oldest);
    }
    return count < CONTAINER_CACHE_MAX_ENTRIES || oldest;
}

/* Adds an entry, and returns the job that will fill it. */
static struct read_job *begin_read(struct container_cache *cache, uint64_t key, const char *cgroup,
                                   const struct cgroup_container *container) {
    uint32_t user = container->user;
    char *path = xasprintf("%.*s", (int)container->length, cgroup);
    *table_put(&cache->entries, &key, NULL) = (struct entry){key, path, user, true};
    struct read_job *self = xnew(struct read_job, 1);
    /* A service may be any user's, so what lies inside one cannot hold up the system's. */
    bool is_in_service = !user && strstr(path, ".service/");
    *self = (struct read_job){{run,
                               expire,
                               release,
                               {IO_SERVICE, (uintptr_t)cache + is_in_service, user},
                               READS_AT_ONCE,
                               CONTAINER_READ_TIMEOUT_NS},
                              cache,
                              key,
                              xstrdup(path),
                              *container};
    user_shares_add(&cache->reads, user, 1);
    cache->refs++;
    cache->reading++;
    return self;
}

bool container_cache_find(struct container_cache *cache, const char *cgroup,
                          struct container_names *ret) {
    if (ret)
        ret->container.text[0] = ret->pod.text[0] = '\0';
    struct cgroup_container container;
    if (!cache || !cgroup_path_container(cgroup, &container))
        return true;
    uint64_t key = XXH3_64bits(cgroup, container.length);
    pthread_mutex_lock(&cache->lock);
    struct read_job *job = !table_find(&cache->entries, &key) && make_room(cache, container.user)
                               ? begin_read(cache, key, cgroup, &container)
                               : NULL;
    struct entry *entry = table_find(&cache->entries, &key);
    bool is_known =
        entry && strlen(entry->path) == container.length && after_prefix(cgroup, entry->path);
    bool is_reading = is_known && entry->is_reading;
    if (is_known)
        entry->used = ++cache->uses;
    if (is_known && ret)
        *ret = entry->names;
    pthread_mutex_unlock(&cache->lock);
    if (job)
        io_pool_submit(cache->options.pool, &job->job);
    return !is_reading;
}

bool container_cache_is_reading(const struct container_cache *cache) {
    return cache && cache->reading > 0;
}

uint64_t container_cache_generation(const struct container_cache *cache) {
    return cache ? cache->generation : 0;
}

void container_cache_each(struct container_cache *cache,
                          void (*visit)(void *context, const char *cgroup,
                                        const struct container_names *names),
                          void *context) {
    pthread_mutex_lock(&cache->lock);
    vec_foreach(entry, &cache->entries)
        visit(context, entry->path, &entry->names);
    pthread_mutex_unlock(&cache->lock);
}

void container_cache_wait(struct container_cache *cache) {
    struct timespec until = timespec_from_ns(monotonic_ns() + CONTAINER_READ_TIMEOUT_NS);
    pthread_mutex_lock(&cache->lock);
    while (cache->reading &&
           pthread_cond_clockwait(&cache->idle, &cache->lock, CLOCK_MONOTONIC, &until) == 0)
        continue;
    pthread_mutex_unlock(&cache->lock);
}
