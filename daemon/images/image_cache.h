/* The library of image tables. Given a mapping, it finds the very file that is mapped, has the
 * inspector make its table unless one is on disk already, and hands back the image.
 *
 * Opening a file may hang and inspecting one takes seconds, so both happen on the library's own
 * threads, and a request is answered at once with a ticket. Any thread may call any function. */
#pragma once

#include <sys/types.h>

#include "base/clock.h"
#include "writer/shared_file.h"

#define IMAGE_CACHE_KEY_BYTES 128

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
    int64_t open_ns;    /* to find one file */
    int64_t inspect_ns; /* to make one table, by the wall clock */
    size_t pending;     /* tickets; further requests fail */
};

#define IMAGE_CACHE_DEFAULT_LIMITS                                                                 \
    ((struct image_cache_limits){10 * NS_PER_SEC, 120 * NS_PER_SEC, 65536})

struct image_cache;
struct image_request;

/* Tables are files in `dir_fd`, which the library duplicates. `settled` is called, on a thread of
 * the library's, after any ticket has left IMAGE_PENDING. Every ticket does, within a time limit.
 */
int image_cache_new(int dir_fd, void (*settled)(void *context), void *context,
                    struct image_cache **ret, struct error *err);
int image_cache_new_limited(int dir_fd, struct image_cache_limits limits,
                            void (*settled)(void *context), void *context, struct image_cache **ret,
                            struct error *err);

/* Does not wait for a hung file. Tickets may outlive the library: those still pending fail. */
void image_cache_free(struct image_cache *cache);

/* Each returns a new reference, and never waits for the disk. When the answer is known already, the
 * ticket is born ready or failed, and `settled` is not called for it. */
struct image_request *image_cache_get(struct image_cache *cache, const struct mapped_file *file);
struct image_request *image_cache_get_kernel(struct image_cache *cache);

/* Samples are waiting for this ticket: serve it before the others. */
void image_cache_urge(struct image_cache *cache, struct image_request *image_request);

/* Links the table of a ready ticket into `dir_fd` under its key. Already there is no error. */
int image_cache_link(struct image_cache *cache, const struct image_request *image_request,
                     int dir_fd);

/* Deletes the tables that no ticket holds and nothing links to, and returns the bytes of the rest.
 */
uint64_t image_cache_collect(struct image_cache *cache);

struct image_request *image_request_ref(struct image_request *image_request);
void image_request_unref(struct image_request *image_request);

/* A single atomic load. What follows lives as long as the ticket. */
enum image_request_state image_request_state(const struct image_request *image_request);

/* When ready. The key is a file name, and equal keys mean equal contents of the mapped file. */
struct image *image_request_image(const struct image_request *image_request);
const char *image_request_key(const struct image_request *image_request);

/* When ready. Borrowed, and the same for the same table while a request holds it. */
struct shared_file *image_request_file(const struct image_request *image_request);

void image_cache_set_files(struct image_cache *cache, struct shared_files *files);

/* When failed: why, as a phrase such as "the file was replaced before it could be opened". */
const char *image_request_failure(const struct image_request *image_request);
