/* The cache of image tables. Given a mapping, it finds the very file that is mapped, has the
 * inspector make its table unless one is stored already, and hands back the image.
 *
 * Opening a file may hang and inspecting one takes seconds, so both are jobs of the I/O pool, and
 * the caller gets a request that is settled later. Any thread may call any function. */
#pragma once

#include <sys/types.h>

#include "io/io_pool.h"
#include "writer/shared_file.h"

/* A mapping as an MMAP2 record or /proc/PID/maps describes it. "[vdso]" is understood too. */
struct mapped_file {
    pid_t pid, tid;
    uint64_t start, end;
    uint32_t major, minor;
    uint64_t inode;
    int64_t mapped_ns; /* CLOCK_MONOTONIC; when it was seen, if it comes from /proc */
    const char *path;
    bool from_proc; /* so it may be much older than `mapped_ns` */
};

enum image_request_state {
    IMAGE_PENDING,
    IMAGE_READY,
    IMAGE_FAILED
};

struct image_cache_limits {
    int64_t open_ns;      /* to find one file */
    int64_t inspect_ns;   /* to make one table, by the wall clock */
    int64_t retry_ns;     /* before a file that has failed gets another try */
    size_t pending;       /* requests, as a limit on user_shares; further ones fail */
    uint64_t owner_bytes; /* of the tables in use for the files of one owner other than root */
    int64_t installed_ns; /* for which a file must be unchanged, to count as unlikely to change */
};

#define IMAGE_CACHE_DEFAULT_LIMITS                                                                 \
    ((struct image_cache_limits){10 * NS_PER_SEC, 120 * NS_PER_SEC, 30 * NS_PER_SEC, 65536, GIB,   \
                                 600 * NS_PER_SEC})

struct image_cache_options {
    struct shared_files *files;
    struct io_pool *pool; /* must outlive the cache */
    const char *boot_id;
    struct image_cache_limits limits;
    /* Called, with the cache's lock, after a request has left IMAGE_PENDING. Every request does. */
    void (*settled)(void *context);
    void *context;
};

struct image_cache;
struct image_request;

struct image_cache *image_cache_new(const struct image_cache_options *options);

/* Does not wait for a hung file. Requests may outlive the cache: those still pending fail. */
void image_cache_free(struct image_cache *cache);

/* Each returns a new reference, and never waits for the disk. When the answer is known already, the
 * request is ready or failed at once, and `settled` is not called for it. */
struct image_request *image_cache_get(struct image_cache *cache, const struct mapped_file *file);
struct image_request *image_cache_get_kernel(struct image_cache *cache);

/* Whether a new mapping's request can wait until a sample needs it, which for most never comes. It
 * can if the file has been found unchanged many times of late, or is an old one that is known. */
bool image_cache_may_postpone(struct image_cache *cache, const struct mapped_file *file);

/* A new request in place of a failed one, if the cause may have passed by now; otherwise NULL. */
struct image_request *image_cache_retry(struct image_cache *cache,
                                        const struct image_request *failed);

/* Samples are waiting for this request, so it is served before the others. */
void image_cache_urge(struct image_cache *cache, struct image_request *request);

/* For the writer's thread. Deletes the tables and JIT logs that are not in use and that no session
 * links to, and returns the bytes of the rest. */
uint64_t image_cache_collect(struct image_cache *cache);

struct image_request *image_request_ref(struct image_request *request);
void image_request_unref(struct image_request *request);

/* A single atomic load. What follows lives as long as the request. */
enum image_request_state image_request_state(const struct image_request *request);

/* When ready. The key is a file name, and equal keys mean equal contents of the mapped file. All
 * requests that hold one table give the same shared file. */
struct image *image_request_image(const struct image_request *request);
const char *image_request_key(const struct image_request *request);
struct shared_file *image_request_file(const struct image_request *request);

/* When failed: why, as a phrase such as "the file was replaced before it could be opened". The
 * error is -ENOEXEC for a file that is no ELF, and -ESTALE for one that was written to. */
const char *image_request_failure(const struct image_request *request);
int image_request_error(const struct image_request *request);
