/* A thread that a file system holds cannot be called back, only left behind. So there is normally
 * one opener; the foreman adds another whenever all are stalled, and fails the ticket of one that
 * is overdue. One device may hold only a few of them, which leaves the rest for other files. */
#include <signal.h>
#include <sys/sysmacros.h>

#include "images/internal.h"

#define STALLED_NS (10 * NS_PER_MSEC)
#define OPENERS_PER_DEVICE 4

static const char no_answer[] = "the file system did not answer when the file was opened";

static uint64_t device_of(const struct image_request *image_request) {
    return makedev(image_request->file.major, image_request->file.minor);
}

static bool is_overdue(const struct opener *opener, int64_t now_ns) {
    return opener->busy_since_ns && now_ns - opener->busy_since_ns > opener->cache->limits.open_ns;
}

struct load {
    unsigned busy, overdue; /* openers */
};

static struct load load_on_device(const struct image_cache *cache,
                                  const struct image_request *image_request) {
    struct load load = {};
    for (size_t i = 0; i < MAX_OPENERS; i++) {
        const struct opener *opener = &cache->openers[i];
        if (opener->image_request && device_of(opener->image_request) == device_of(image_request)) {
            load.busy++;
            load.overdue += image_request_state(opener->image_request) == IMAGE_FAILED;
        }
    }
    return load;
}

/* Has the blocked tickets judged again, now that the load on some device has changed. */
static void unblock(struct image_cache *cache) {
    for (struct image_request *image_request; (image_request = TAILQ_FIRST(&cache->blocked));) {
        image_request_move(image_request, &cache->fresh);
        pthread_cond_signal(&cache->wake_opener);
    }
}

static struct image_request *next_image_request(const struct image_cache *cache) {
    if (cache->unsettled < MAX_JOBS && !TAILQ_EMPTY(&cache->crowded))
        return TAILQ_FIRST(&cache->crowded);
    return TAILQ_FIRST(&cache->fresh);
}

/* The first process seen on a mount keeps its place for as long as it lives, since a container's
 * first process tends to be its last. */
static void note_mount_user(struct image_cache *cache, const struct image_request *image_request,
                            uint64_t mount_id) {
    struct mount_user seen = {device_of(image_request), mount_id, image_request->file.pid};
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
static struct neighbours neighbours_of(const struct image_cache *cache,
                                       const struct image_request *image_request) {
    struct neighbours neighbours = {};
    for (size_t age = 1, count = 0; age <= MAX_MOUNT_USERS && count < MAX_NEIGHBOURS; age++) {
        const struct mount_user *mount_user =
            &cache->mount_users[(cache->next_mount_user - age) % MAX_MOUNT_USERS];
        if (mount_user->pid && mount_user->device == device_of(image_request))
            neighbours.pids[count++] = mount_user->pid;
    }
    return neighbours;
}

static int identify(struct locator *locator, const struct image_request *image_request,
                    const struct neighbours *neighbours, struct location *ret, struct error *err) {
    if (image_request->source == SOURCE_FILE)
        return locate(locator, &image_request->file, neighbours, ret, err);
    ret->subject.source = image_request->source;
    ret->subject.key = image_request->source == SOURCE_VDSO ? key_of_vdso(locator->boot_id)
                                                            : key_of_kernel(locator->boot_id);
    return 0;
}

static void load_or_queue(struct image_cache *cache, struct entry *entry) {
    pthread_mutex_unlock(&cache->lock);
    struct image *image = image_index_load(cache, &entry->subject.key);
    if (image)
        subject_close(&entry->subject);
    pthread_mutex_lock(&cache->lock);
    if (image) {
        entry_settle(cache, entry, image, NULL);
    } else {
        vec_push(&cache->jobs, entry);
        pthread_cond_signal(&cache->wake_builder);
    }
}

/* Takes over the descriptor if the file is new. */
static void place(struct image_cache *cache, struct image_request *image_request,
                  struct location *location) {
    image_index_note_file(cache, &image_request->file, location);
    if (location->through_process)
        note_mount_user(cache, image_request, location->subject.identity.mount_id);
    struct entry *entry = image_index_find(cache, &location->subject.key);
    if (entry) {
        entry_attach(cache, entry, image_request);
    } else if (cache->unsettled >= MAX_JOBS) {
        image_request_move(image_request, &cache->crowded);
    } else {
        entry = image_index_add(cache, &location->subject);
        location->subject.fd = -1;
        location->subject.path = NULL;
        entry_attach(cache, entry, image_request);
        load_or_queue(cache, entry);
    }
}

static void look_for(struct opener *opener, struct locator *locator,
                     struct image_request *image_request) {
    struct image_cache *cache = opener->cache;
    struct neighbours neighbours = neighbours_of(cache, image_request);
    image_request_move(image_request, &cache->taken);
    opener->image_request = image_request_ref(image_request);
    opener->busy_since_ns = monotonic_ns();
    if (!cache->watchdog_is_awake)
        pthread_cond_signal(&cache->wake_watchdog);
    pthread_mutex_unlock(&cache->lock);

    struct location location = {.subject.fd = -1, .same_since_ns = INT64_MAX};
    struct error err;
    int r = identify(locator, image_request, &neighbours, &location, &err);

    pthread_mutex_lock(&cache->lock);
    if (load_on_device(cache, image_request).busy >= OPENERS_PER_DEVICE)
        unblock(cache);
    opener->image_request = NULL;
    bool wanted = image_request_state(image_request) == IMAGE_PENDING;
    if (wanted && r < 0)
        image_request_settle(cache, image_request, err.message);
    else if (wanted)
        place(cache, image_request, &location);

    pthread_mutex_unlock(&cache->lock);
    subject_close(&location.subject);
    image_request_unref(image_request);
    pthread_mutex_lock(&cache->lock);
    opener->busy_since_ns = 0;
}

static void serve(struct opener *opener, struct locator *locator,
                  struct image_request *image_request) {
    struct image_cache *cache = opener->cache;
    /* Requests come in bursts, and the first for a file answers the rest. */
    struct entry *entry = image_index_find_known(cache, &image_request->file);
    struct load load = load_on_device(cache, image_request);
    if (entry)
        entry_attach(cache, entry, image_request);
    else if (load.overdue >= OPENERS_PER_DEVICE)
        image_request_settle(cache, image_request, no_answer);
    else if (load.busy >= OPENERS_PER_DEVICE)
        image_request_move(image_request, &cache->blocked);
    else
        look_for(opener, locator, image_request);
}

static bool is_spare(const struct opener *opener) {
    for (const struct opener *other = opener->cache->openers; other < opener; other++)
        if (other->running && !other->busy_since_ns)
            return true;
    return false;
}

static void *opener_run(void *argument) {
    struct opener *opener = argument;
    struct image_cache *cache = opener->cache;
    pthread_setname_np(pthread_self(), "perfd-open");
    struct locator locator = {.boot_id = cache->boot_id};
    pthread_mutex_lock(&cache->lock);
    while (!cache->stopping) {
        struct image_request *image_request = next_image_request(cache);
        if (image_request)
            serve(opener, &locator, image_request);
        else if (is_spare(opener))
            break;
        else
            pthread_cond_wait(&cache->wake_opener, &cache->lock);
    }
    locator_free(&locator);
    opener->running = false;
    pthread_cond_broadcast(&cache->wake_watchdog);
    image_cache_release(cache);
    return NULL;
}

static int add_opener(struct image_cache *cache, struct opener *opener) {
    pthread_t thread;
    opener->cache = cache;
    int r = image_cache_start_thread(opener_run, opener, &thread);
    if (r < 0)
        return r;
    pthread_detach(thread);
    opener->running = true;
    cache->refs++;
    return 0;
}

void openers_wake(struct image_cache *cache) {
    pthread_cond_signal(&cache->wake_opener);
    if (!cache->watchdog_is_awake)
        pthread_cond_signal(&cache->wake_watchdog);
}

/* Returns whether there is anything left to keep an eye on. */
static bool supervise(struct image_cache *cache) {
    int64_t now_ns = monotonic_ns();
    struct opener *vacant = NULL;
    bool all_stalled = true, all_overdue = true;
    for (size_t i = 0; i < MAX_OPENERS; i++) {
        struct opener *opener = &cache->openers[i];
        if (!opener->running) {
            vacant = vacant ?: opener;
            continue;
        }
        bool overdue = is_overdue(opener, now_ns);
        all_overdue &= overdue;
        all_stalled &= opener->busy_since_ns && now_ns - opener->busy_since_ns > STALLED_NS;
        if (overdue && opener->image_request &&
            image_request_state(opener->image_request) == IMAGE_PENDING) {
            image_request_settle(cache, opener->image_request, no_answer);
            unblock(cache);
        }
    }
    if (next_image_request(cache) && all_stalled && (!vacant || add_opener(cache, vacant) < 0) &&
        all_overdue) {
        const char *cause = "no thread was free to open the file";
        image_requests_settle(cache, &cache->fresh, cause);
        image_requests_settle(cache, &cache->crowded, cause);
    }
    return next_image_request(cache) || !TAILQ_EMPTY(&cache->taken);
}

void *watchdog_run(void *argument) {
    struct image_cache *cache = argument;
    pthread_setname_np(pthread_self(), "perfd-library");
    pthread_mutex_lock(&cache->lock);
    while (!cache->stopping) {
        cache->watchdog_is_awake = supervise(cache);
        if (cache->has_updates) {
            cache->has_updates = false;
            pthread_mutex_unlock(&cache->lock);
            if (cache->settled)
                cache->settled(cache->context);
            pthread_mutex_lock(&cache->lock);
        } else if (cache->watchdog_is_awake) {
            struct timespec until = timespec_from_ns(monotonic_ns() + STALLED_NS);
            pthread_cond_timedwait(&cache->wake_watchdog, &cache->lock, &until);
        } else {
            pthread_cond_wait(&cache->wake_watchdog, &cache->lock);
        }
    }
    pthread_mutex_unlock(&cache->lock);
    return NULL;
}
