/* Finds out which file a request is about, and attaches the request to that file's entry. */
#include <signal.h>
#include <sys/sysmacros.h>

#include "images/internal.h"

#define OPENS_PER_DEVICE 4

/* Files of one backlog that wait for an inspector. Each holds two descriptors. */
#define MAX_UNSETTLED 128

static uint64_t device_of(const struct image_request *request) {
    return makedev(request->file.major, request->file.minor);
}

/* The first process seen on a mount keeps its place for as long as it lives, since a container's
 * first process tends to be its last. */
static void note_mount_user(struct image_cache *cache, const struct image_request *request,
                            uint64_t mount_id) {
    struct mount_user seen = {device_of(request), mount_id, request->file.pid};
    for (size_t i = 0; i < MAX_MOUNT_USERS; i++) {
        struct mount_user *mount_user = &cache->mount_users[i];
        if (mount_user->pid && mount_user->device == seen.device &&
            mount_user->mount_id == mount_id) {
            if (mount_user->pid != seen.pid && kill(mount_user->pid, 0) < 0 && errno == ESRCH)
                *mount_user = seen;
            return;
        }
    }
    cache->mount_users[cache->next_mount_user++ % MAX_MOUNT_USERS] = seen;
}

/* The newest first. */
struct neighbours open_job_neighbours(const struct image_cache *cache,
                                      const struct image_request *request) {
    struct neighbours neighbours = {};
    for (size_t age = 1, count = 0; age <= MAX_MOUNT_USERS && count < MAX_NEIGHBOURS; age++) {
        const struct mount_user *mount_user =
            &cache->mount_users[(cache->next_mount_user - age) % MAX_MOUNT_USERS];
        if (mount_user->pid && mount_user->device == device_of(request))
            neighbours.pids[count++] = mount_user->pid;
    }
    return neighbours;
}

static int identify(struct locator *locator, const struct image_request *request,
                    const struct neighbours *neighbours, struct location *ret, struct error *err) {
    if (request->source == SOURCE_FILE)
        return locate(locator, &request->file, neighbours, ret, err);
    ret->subject.source = request->source;
    ret->subject.key = request->source == SOURCE_VDSO ? key_of_vdso(locator->boot_id)
                                                      : key_of_kernel(locator->boot_id);
    return 0;
}

struct backlog *backlog_of(struct image_cache *cache, const struct subject *subject) {
    bool is_roots = subject->source != SOURCE_FILE ||
                    (subject->identity.owner == 0 && subject->identity.traits & FS_LOCAL);
    return is_roots ? &cache->of_root : &cache->of_users;
}

/* Takes over the descriptors if the file is new. */
static void attach(struct image_cache *cache, struct image_request *request,
                   struct location *location) {
    image_index_note_file(cache, &request->file, location);
    if (location->through_process)
        note_mount_user(cache, request, location->subject.identity.mount_id);
    struct image_entry *entry = image_index_find(cache, &location->subject.key);
    struct backlog *backlog = backlog_of(cache, &location->subject);
    if (entry) {
        image_entry_attach(entry, request);
    } else if (backlog->unsettled >= MAX_UNSETTLED) {
        request->deferred_in = backlog;
    } else {
        entry = image_index_add(cache, &location->subject);
        location->subject = (struct subject){.fd = -1};
        image_entry_attach(entry, request);
        table_jobs_start(entry);
    }
}

static bool is_opening(const struct image_request *request) {
    return request->list == &request->cache->opening;
}

static void run(struct io_job *job) {
    struct image_request *request = container_of(job, struct image_request, open);
    struct image_cache *cache = request->cache;
    struct location location = {.subject.fd = -1, .same_since_ns = INT64_MAX};
    pthread_mutex_lock(&cache->lock);
    /* Requests come in bursts, and the first for a file answers the rest. */
    struct image_entry *entry = image_index_find_known(cache, &request->file);
    if (is_opening(request) && entry) {
        image_entry_attach(entry, request);
    } else if (is_opening(request)) {
        struct neighbours neighbours = open_job_neighbours(cache, request);
        struct error err;
        pthread_mutex_unlock(&cache->lock);
        int r = identify(&cache->locator, request, &neighbours, &location, &err);
        pthread_mutex_lock(&cache->lock);
        if (is_opening(request) && r < 0)
            image_request_settle(request, r, err.message);
        else if (is_opening(request))
            attach(cache, request, &location);
    }
    pthread_mutex_unlock(&cache->lock);
    subject_close(&location.subject);
}

static void expire(struct io_job *job) {
    struct image_request *request = container_of(job, struct image_request, open);
    struct image_cache *cache = request->cache;
    pthread_mutex_lock(&cache->lock);
    if (is_opening(request))
        image_request_settle(request, -ETIMEDOUT,
                             "the file system did not answer when the file was opened");
    pthread_mutex_unlock(&cache->lock);
}

/* Only now may the job be submitted again. */
static void release(struct io_job *job) {
    struct image_request *request = container_of(job, struct image_request, open);
    struct image_cache *cache = request->cache;
    pthread_mutex_lock(&cache->lock);
    struct backlog *backlog = TAKE_PTR(request->deferred_in);
    if (backlog && is_opening(request))
        image_request_move(request, &backlog->deferred);
    open_job_resume_deferred(cache);
    image_cache_release(cache);
    image_request_unref(request);
}

void open_job_start(struct image_request *request) {
    struct image_cache *cache = request->cache;
    request->open = (struct io_job){run,
                                    expire,
                                    release,
                                    {IO_DEVICE, device_of(request), request->user},
                                    OPENS_PER_DEVICE,
                                    cache->options.limits.open_ns};
    image_request_move(image_request_ref(request), &cache->opening);
    image_cache_submit(cache, &request->open, request->urged);
}

void open_job_resume_deferred(struct image_cache *cache) {
    struct backlog *both[] = {&cache->of_root, &cache->of_users};
    for (size_t i = 0; i < ARRAY_LEN(both); i++)
        if (both[i]->unsettled < MAX_UNSETTLED && !TAILQ_EMPTY(&both[i]->deferred))
            open_job_start(TAILQ_FIRST(&both[i]->deferred));
}
