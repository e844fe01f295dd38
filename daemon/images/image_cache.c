#include <signal.h>
#include <stdio.h>
#include <sys/eventfd.h>

#include "base/file.h"
#include "images/internal.h"
#include "images/launch.h"

/* How long image_cache_free() gives openers to leave, before it takes them for stuck. */
#define LEAVING_NS (200 * NS_PER_MSEC)

int image_cache_start_thread(void *(*run)(void *), void *argument, pthread_t *ret) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int r = pthread_create(ret, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return -r;
}

/* What a crash left half written. */
static void remove_drafts(int dir_fd) {
    AUTO(closedirp) DIR *dir = file_open_dir(dir_fd, ".");
    for (const struct dirent *entry; dir && (entry = readdir(dir));)
        if (after_prefix(entry->d_name, DRAFT_PREFIX))
            unlinkat(dir_fd, entry->d_name, 0);
}

static int start(struct image_cache *cache, int dir_fd, struct error *err) {
    /* Opened afresh, since an O_PATH descriptor could not be synced. */
    cache->dir_fd = openat(dir_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (cache->dir_fd < 0)
        return error_errno(err, errno, "cannot open the directory of image tables");
    remove_drafts(cache->dir_fd);
    int r = procfs_boot_id(cache->boot_id, err);
    if (r < 0)
        return r;
    cache->vdso_key = key_of_vdso(cache->boot_id);
    cache->stop_fd = eventfd(0, EFD_CLOEXEC);
    if (cache->stop_fd < 0)
        return error_errno(err, errno, "cannot create an eventfd");
    for (size_t i = 0; i <= TABLE_BUILDERS; i++) {
        pthread_t thread;
        r = image_cache_start_thread(i == 0 ? watchdog_run : table_builder_run, cache, &thread);
        if (r < 0)
            return error_errno(err, r, "cannot start a thread");
        vec_push(&cache->threads, thread);
    }
    return 0;
}

int image_cache_new_limited(int dir_fd, struct image_cache_limits limits,
                            void (*settled)(void *context), void *context, struct image_cache **ret,
                            struct error *err) {
    struct image_cache *cache = xnew(struct image_cache, 1);
    *cache = (struct image_cache){
        .dir_fd = -1,
        .stop_fd = -1,
        .limits = limits,
        .settled = settled,
        .context = context,
        .collect_lock = PTHREAD_MUTEX_INITIALIZER,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .wake_opener = PTHREAD_COND_INITIALIZER,
        .wake_builder = PTHREAD_COND_INITIALIZER,
        .refs = 1,
    };
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&cache->wake_watchdog, &monotonic);
    pthread_condattr_destroy(&monotonic);
    TAILQ_INIT(&cache->fresh);
    TAILQ_INIT(&cache->taken);
    TAILQ_INIT(&cache->blocked);
    TAILQ_INIT(&cache->crowded);

    int r = start(cache, dir_fd, err);
    if (r < 0) {
        image_cache_free(cache);
        return r;
    }
    *ret = cache;
    return 0;
}

int image_cache_new(int dir_fd, void (*settled)(void *context), void *context,
                    struct image_cache **ret, struct error *err) {
    return image_cache_new_limited(dir_fd, IMAGE_CACHE_DEFAULT_LIMITS, settled, context, ret, err);
}

void image_cache_release(struct image_cache *cache) {
    bool last = --cache->refs == 0;
    pthread_mutex_unlock(&cache->lock);
    if (!last)
        return;
    image_index_free(cache);
    vec_free(&cache->jobs);
    vec_free(&cache->threads);
    closep(&cache->dir_fd);
    closep(&cache->stop_fd);
    pthread_cond_destroy(&cache->wake_opener);
    pthread_cond_destroy(&cache->wake_builder);
    pthread_cond_destroy(&cache->wake_watchdog);
    pthread_mutex_destroy(&cache->collect_lock);
    pthread_mutex_destroy(&cache->lock);
    free(cache);
}

static void fail_pending(struct image_cache *cache) {
    const char *cause = "perfd stopped before the file was read";
    image_requests_settle(cache, &cache->fresh, cause);
    image_requests_settle(cache, &cache->taken, cause);
    image_requests_settle(cache, &cache->blocked, cause);
    image_requests_settle(cache, &cache->crowded, cause);
    vec_foreach(indexed, &cache->index)
        image_requests_settle(cache, &indexed->entry->waiting, cause);
}

void image_cache_free(struct image_cache *cache) {
    if (!cache)
        return;
    pthread_mutex_lock(&cache->lock);
    cache->stopping = true;
    fail_pending(cache);
    pthread_cond_broadcast(&cache->wake_opener);
    pthread_cond_broadcast(&cache->wake_builder);
    pthread_cond_broadcast(&cache->wake_watchdog);
    pthread_mutex_unlock(&cache->lock);
    vec_foreach(thread, &cache->threads) {
        eventfd_write(cache->stop_fd, 1);
        pthread_join(*thread, NULL);
    }

    pthread_mutex_lock(&cache->lock);
    struct timespec until = timespec_from_ns(monotonic_ns() + LEAVING_NS);
    for (int r = 0; r == 0 && cache->refs > 1;)
        r = pthread_cond_timedwait(&cache->wake_watchdog, &cache->lock, &until);
    /* A ticket may keep its entry for long, and must not keep a file open with it. */
    vec_foreach(job, &cache->jobs) {
        subject_close(&(*job)->subject);
    }
    image_cache_release(cache);
}

static const char *refusal(const struct image_cache *cache,
                           const struct image_request *image_request) {
    /* A 64-bit process has its vDSO near the top of the address space. */
    if (image_request->source == SOURCE_VDSO && image_request->file.end <= 4 * GIB)
        return "the vDSO of a 32-bit process is not supported";
    if (image_request->source == SOURCE_FILE && image_request->file.inode == 0)
        return "the code is in no file";
    if (cache->pending > cache->limits.pending)
        return "too many files were waiting to be read";
    return NULL;
}

static struct image_request *request(struct image_cache *cache, enum inspector_source source,
                                     const struct mapped_file *file) {
    pthread_mutex_lock(&cache->lock);
    struct image_request *image_request = image_request_new(cache, source, file);
    struct entry *entry = image_index_find_known(cache, file);
    if (source == SOURCE_VDSO)
        entry = image_index_find(cache, &cache->vdso_key);
    const char *cause = refusal(cache, image_request);
    if (cause) {
        image_request_settle(cache, image_request, cause);
    } else if (entry) {
        entry_attach(cache, entry, image_request);
    } else {
        image_request_move(image_request, &cache->fresh);
        openers_wake(cache);
    }
    pthread_mutex_unlock(&cache->lock);
    return image_request;
}

struct image_request *image_cache_get(struct image_cache *cache, const struct mapped_file *file) {
    return request(cache, streq(file->path, "[vdso]") ? SOURCE_VDSO : SOURCE_FILE, file);
}

struct image_request *image_cache_get_kernel(struct image_cache *cache) {
    return request(cache, SOURCE_KERNEL, &(struct mapped_file){.path = ""});
}

void image_cache_urge(struct image_cache *cache, struct image_request *image_request) {
    pthread_mutex_lock(&cache->lock);
    if (image_request_state(image_request) == IMAGE_PENDING && !image_request->urged) {
        image_request->urged = true;
        image_request_move(image_request, image_request->list);
        if (image_request->entry)
            image_request->entry->urged = true;
    }
    pthread_mutex_unlock(&cache->lock);
}
