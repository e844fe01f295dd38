#include <stdio.h>

#include "images/internal.h"

struct image_cache *image_cache_new(const struct image_cache_options *options) {
    struct image_cache *cache = xnew(struct image_cache, 1);
    *cache = (struct image_cache){*options, key_of_vdso(options->boot_id), .refs = 1};
    snprintf(cache->locator.boot_id, sizeof(cache->locator.boot_id), "%s", options->boot_id);
    shared_files_ref(options->files);
    TAILQ_INIT(&cache->opening);
    TAILQ_INIT(&cache->of_root.deferred);
    TAILQ_INIT(&cache->of_users.deferred);
    return cache;
}

void image_cache_submit(struct image_cache *cache, struct io_job *job, bool urged) {
    cache->refs++;
    io_pool_submit(cache->options.pool, job);
    if (urged)
        io_pool_urge(cache->options.pool, job);
}

void image_cache_release(struct image_cache *cache) {
    bool is_last = --cache->refs == 0;
    pthread_mutex_unlock(&cache->lock);
    if (!is_last)
        return;
    image_index_free(cache);
    user_shares_free(&cache->pending);
    locator_free(&cache->locator);
    vec_free(&cache->stuck.pids);
    shared_files_unref(cache->options.files);
    free(cache);
}

void image_cache_free(struct image_cache *cache) {
    const char *cause = "perfd stopped before the file was read";
    pthread_mutex_lock(&cache->lock);
    cache->stopping = true;
    image_requests_settle(&cache->opening, -ECANCELED, cause);
    image_requests_settle(&cache->of_root.deferred, -ECANCELED, cause);
    image_requests_settle(&cache->of_users.deferred, -ECANCELED, cause);
    vec_foreach(indexed, &cache->index)
        image_requests_settle(&indexed->entry->waiting, -ECANCELED, cause);
    image_cache_release(cache);
}

void image_request_move(struct image_request *request, struct image_request_list *list) {
    if (!request->list != !list)
        user_shares_add(&request->cache->pending, request->user, list ? 1 : -1);
    if (request->list)
        TAILQ_REMOVE(request->list, request, link);
    request->list = list;
    if (list && request->urged)
        TAILQ_INSERT_HEAD(list, request, link);
    else if (list)
        TAILQ_INSERT_TAIL(list, request, link);
}

void image_request_settle(struct image_request *request, int error, const char *text) {
    struct image_cache *cache = request->cache;
    bool is_awaited = request->list && !cache->stopping;
    image_request_move(request, NULL);
    if (error)
        request->failure = (struct image_failure){error, xstrdup(text), monotonic_ns()};
    atomic_store_explicit(&request->state, error ? IMAGE_FAILED : IMAGE_READY,
                          memory_order_release);
    image_request_unref(request);
    if (is_awaited)
        cache->options.settled(cache->options.context);
}

void image_requests_settle(struct image_request_list *list, int error, const char *text) {
    for (struct image_request *request = TAILQ_FIRST(list), *next; request; request = next) {
        next = TAILQ_NEXT(request, link);
        image_request_settle(request, error, text);
    }
}

static struct image_request *ask(struct image_cache *cache, enum inspector_source source,
                                 const struct mapped_file *file) {
    size_t path_bytes = strlen(file->path) + 1;
    struct image_request *request = xcalloc(1, sizeof(*request) + path_bytes);
    *request = (struct image_request){.refs = 2, .cache = cache, .source = source, .file = *file};
    request->file.path = memcpy(request->path, file->path, path_bytes);

    pthread_mutex_lock(&cache->lock);
    struct image_entry *entry = source == SOURCE_VDSO ? image_index_find(cache, &cache->vdso_key)
                                                      : image_index_find_known(cache, file);
    bool must_wait = !entry || !image_entry_is_settled(entry);
    if (must_wait && source == SOURCE_FILE)
        request->user = process_user(file->pid);
    /* A 64-bit process has its vDSO near the top of the address space. */
    if (source == SOURCE_VDSO && file->end <= 4 * GIB)
        image_request_settle(request, -EOPNOTSUPP, "the vDSO of a 32-bit process is not supported");
    else if (source == SOURCE_FILE && file->inode == 0)
        image_request_settle(request, -ENOENT, "the code is in no file");
    else if (must_wait &&
             user_shares_load(&cache->pending, request->user) >= cache->options.limits.pending)
        image_request_settle(request, -EAGAIN, "too many files were waiting to be read");
    else if (entry)
        image_entry_attach(entry, request);
    else
        open_job_start(request);
    pthread_mutex_unlock(&cache->lock);
    return request;
}

struct image_request *image_cache_get(struct image_cache *cache, const struct mapped_file *file) {
    return ask(cache, streq(file->path, "[vdso]") ? SOURCE_VDSO : SOURCE_FILE, file);
}

struct image_request *image_cache_get_kernel(struct image_cache *cache) {
    return ask(cache, SOURCE_KERNEL, &(struct mapped_file){.path = ""});
}

struct image_request *image_cache_retry(struct image_cache *cache,
                                        const struct image_request *failed) {
    int code = -failed->failure.error;
    bool may_pass =
        code == EAGAIN || code == ETIMEDOUT || code == ENOMEM || code == EMFILE || code == ENFILE;
    return may_pass && monotonic_ns() - failed->failure.time_ns > cache->options.limits.retry_ns
               ? ask(cache, failed->source, &failed->file)
               : NULL;
}

void image_cache_urge(struct image_cache *cache, struct image_request *request) {
    pthread_mutex_lock(&cache->lock);
    if (image_request_state(request) == IMAGE_PENDING && !TAKE(request->urged, true)) {
        image_request_move(request, request->list);
        if (request->entry)
            request->entry->urged = true;
        io_pool_urge(cache->options.pool, request->entry ? &request->entry->build : &request->open);
    }
    pthread_mutex_unlock(&cache->lock);
}

struct image_request *image_request_ref(struct image_request *request) {
    request->refs++;
    return request;
}

void image_request_unref(struct image_request *request) {
    if (!request || --request->refs > 0)
        return;
    if (request->entry)
        image_entry_unref(request->entry);
    free(request->failure.text);
    free(request);
}

enum image_request_state image_request_state(const struct image_request *request) {
    return atomic_load_explicit(&request->state, memory_order_acquire);
}

struct image *image_request_image(const struct image_request *request) {
    return request->entry->image;
}

const char *image_request_key(const struct image_request *request) {
    return request->entry->module_key.text;
}

struct shared_file *image_request_file(const struct image_request *request) {
    return request->entry->table;
}

const char *image_request_failure(const struct image_request *request) {
    return request->failure.text;
}

int image_request_error(const struct image_request *request) {
    return request->failure.error;
}
