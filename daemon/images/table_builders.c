#include "images/internal.h"
#include "images/launch.h"

static bool is_remote(const struct entry *entry) {
    return entry->subject.source == SOURCE_FILE && !(entry->subject.identity.traits & FS_LOCAL);
}

/* The oldest urged job, or else the oldest. Files that may never answer get one maker between them,
 * so that the other is always free for the rest. */
static struct entry *take_job(struct image_cache *cache) {
    struct entry **chosen = NULL;
    vec_foreach(job, &cache->jobs) {
        if (cache->making_remote && is_remote(*job))
            continue;
        if (!chosen || ((*job)->urged && !(*chosen)->urged))
            chosen = job;
    }
    if (!chosen)
        return NULL;
    struct entry *entry = *chosen;
    for (; chosen < vec_last(&cache->jobs); chosen++)
        chosen[0] = chosen[1];
    cache->jobs.len--;
    return entry;
}

static void make(struct image_cache *cache, struct launcher *launcher, struct entry *entry) {
    bool remote = is_remote(entry);
    cache->making_remote |= remote;
    pthread_mutex_unlock(&cache->lock);

    struct image *image = NULL;
    struct error err = {};
    (void)launcher_make_table(launcher, &entry->subject, &image, &err);
    subject_close(&entry->subject);

    pthread_mutex_lock(&cache->lock);
    entry_settle(cache, entry, image, err.message);
    if (remote) {
        cache->making_remote = false;
        pthread_cond_signal(&cache->wake_builder);
    }
}

void *table_builder_run(void *argument) {
    struct image_cache *cache = argument;
    pthread_setname_np(pthread_self(), "perfd-tables");
    AUTO(launcher_free)
    struct launcher launcher = {
        .dir_fd = cache->dir_fd,
        .cancel_fd = cache->stop_fd,
        .limit_ns = cache->limits.inspect_ns,
    };
    pthread_mutex_lock(&cache->lock);
    while (!cache->stopping) {
        struct entry *entry = take_job(cache);
        if (entry)
            make(cache, &launcher, entry);
        else
            pthread_cond_wait(&cache->wake_builder, &cache->lock);
    }
    pthread_mutex_unlock(&cache->lock);
    return NULL;
}
