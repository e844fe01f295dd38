#include "images/internal.h"

struct image_request *image_request_new(struct image_cache *cache, enum inspector_source source,
                                        const struct mapped_file *file) {
    size_t path_bytes = strlen(file->path) + 1;
    struct image_request *image_request = xcalloc(1, sizeof(*image_request) + path_bytes);
    atomic_init(&image_request->refs, 2);
    image_request->source = source;
    image_request->file = *file;
    image_request->file.path = memcpy(image_request->path, file->path, path_bytes);
    cache->pending++;
    return image_request;
}

void image_request_move(struct image_request *image_request, struct image_request_list *list) {
    if (image_request->list)
        TAILQ_REMOVE(image_request->list, image_request, link);
    image_request->list = list;
    if (list && image_request->urged)
        TAILQ_INSERT_HEAD(list, image_request, link);
    else if (list)
        TAILQ_INSERT_TAIL(list, image_request, link);
}

void image_request_settle(struct image_cache *cache, struct image_request *image_request,
                          const char *failure) {
    /* A ticket that is settled as it is made has nobody waiting for it. */
    if (image_request->list) {
        cache->has_updates = true;
        pthread_cond_signal(&cache->wake_watchdog);
    }
    image_request_move(image_request, NULL);
    image_request->failure = failure ? xstrdup(failure) : NULL;
    atomic_store_explicit(&image_request->state, failure ? IMAGE_FAILED : IMAGE_READY,
                          memory_order_release);
    cache->pending--;
    image_request_unref(image_request);
}

void image_requests_settle(struct image_cache *cache, struct image_request_list *list,
                           const char *failure) {
    for (struct image_request *image_request = TAILQ_FIRST(list), *next; image_request;
         image_request = next) {
        next = TAILQ_NEXT(image_request, link);
        image_request_settle(cache, image_request, failure);
    }
}

struct image_request *image_request_ref(struct image_request *image_request) {
    atomic_fetch_add(&image_request->refs, 1);
    return image_request;
}

void image_request_unref(struct image_request *image_request) {
    if (!image_request || atomic_fetch_sub(&image_request->refs, 1) > 1)
        return;
    if (image_request->entry)
        entry_unref(image_request->entry);
    free(image_request->failure);
    free(image_request);
}

enum image_request_state image_request_state(const struct image_request *image_request) {
    return atomic_load_explicit(&image_request->state, memory_order_acquire);
}

struct image *image_request_image(const struct image_request *image_request) {
    return image_request_state(image_request) == IMAGE_READY ? image_request->entry->image : NULL;
}

const char *image_request_key(const struct image_request *image_request) {
    return image_request_state(image_request) == IMAGE_READY
               ? image_request->entry->subject.key.text
               : NULL;
}

const char *image_request_failure(const struct image_request *image_request) {
    return image_request_state(image_request) == IMAGE_FAILED ? image_request->failure : NULL;
}
