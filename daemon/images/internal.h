/* The state that the parts of the library share.
 *
 *     request ─► openers: which file is it? ─► shelf: one entry per key ─► makers: run an inspector
 *
 * Opening is urgent, as the process may vanish, and inspecting is slow, so they have separate
 * threads. A foreman thread adds openers when those at work are stuck, ends waits that have lasted
 * too long, and makes the calls to `settled`. With nothing to do, all of them sleep without a
 * timer.
 *
 * `lock` guards everything that is not marked otherwise, and is never held during I/O. Functions
 * declared here are called with it held, unless they say otherwise. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>

#include "images/locate.h"
#include "proc/procfs.h"

#define MAX_OPENERS 32
#define TABLE_BUILDERS 2
#define MAX_MOUNT_USERS 64

/* Files that wait for an inspector. Each holds two descriptors. */
#define MAX_JOBS 128

TAILQ_HEAD(image_request_list, image_request);

/* A pending ticket is on exactly one list, and the library holds a reference to it. */
struct image_request {
    atomic_uint refs;
    _Atomic enum image_request_state
        state;           /* stored with release, so `entry` and `failure` are seen */
    struct entry *entry; /* a reference, once the file is known */
    char *failure;
    struct image_request_list *list;
    TAILQ_ENTRY(image_request) link;
    bool urged;
    enum inspector_source source; /* this and the rest never change */
    struct mapped_file file;
    char path[];
};

/* One table: being made, open, or known to fail. The shelf holds one reference to it. */
struct entry {
    atomic_uint refs;
    struct subject subject; /* has a descriptor only until the entry is settled */
    struct image *image;
    struct shared_file *file;
    char *failure;
    struct image_request_list waiting;
    int64_t used_ns, failed_ns;
    bool urged;
};

struct indexed {
    struct table_key key;
    struct entry *entry;
};

/* Lets a request be answered without a system call: see `struct location`. */
struct known_file {
    struct known_file_key {
        struct file_id id;
        uint64_t path_hash;
    } key;
    struct table_key table;
    int64_t since_ns, until_ns;
};

/* A process through whose root the files of one mount could be reached. */
struct mount_user {
    uint64_t device, mount_id;
    pid_t pid;
};

struct opener {
    struct image_cache *cache;
    struct image_request *image_request; /* a reference while it looks for that file */
    int64_t busy_since_ns;               /* 0 when idle */
    bool running;
};

struct image_cache {
    /* These never change. */
    int dir_fd, stop_fd;
    struct shared_files *files;
    struct image_cache_limits limits;
    char boot_id[BOOT_ID_BYTES];
    struct table_key vdso_key;
    void (*settled)(void *context);
    void *context;

    /* Taken before `lock`. Keeps a table from being collected just as it is being opened. */
    pthread_mutex_t collect_lock;

    pthread_mutex_t lock;
    pthread_cond_t wake_opener, wake_builder, wake_watchdog;
    unsigned refs; /* the owner and each opener, since a stuck one outlives image_cache_free() */
    bool stopping, has_updates, watchdog_is_awake;
    size_t pending;
    VEC(pthread_t) threads; /* the foreman and the makers */

    struct image_request_list fresh;   /* for the next opener */
    struct image_request_list taken;   /* with an opener */
    struct image_request_list blocked; /* their device has enough openers stuck on it */
    struct image_request_list
        crowded; /* found when MAX_JOBS were waiting, and to be looked for again */
    struct opener openers[MAX_OPENERS];
    struct mount_user mount_users[MAX_MOUNT_USERS];
    size_t next_mount_user;

    TABLE(struct indexed) index;
    TABLE(struct known_file) known_files;
    size_t tidy_at; /* entries */

    VEC(struct entry *) jobs; /* oldest first */
    size_t unsettled;         /* entries */
    bool making_remote;
};

/* library.c: drops a reference to the library, and unlocks it. */
void image_cache_release(struct image_cache *cache);

/* library.c: starts a thread that takes no signals. */
int image_cache_start_thread(void *(*run)(void *), void *argument, pthread_t *ret);

/* ticket.c. A new ticket is pending, with the caller's reference and the library's. */
struct image_request *image_request_new(struct image_cache *cache, enum inspector_source source,
                                        const struct mapped_file *file);
void image_request_move(struct image_request *image_request,
                        struct image_request_list *list); /* NULL for no list */

/* Ready if `failure` is NULL. */
void image_request_settle(struct image_cache *cache, struct image_request *image_request,
                          const char *failure);
void image_requests_settle(struct image_cache *cache, struct image_request_list *list,
                           const char *failure);

/* shelf.c. A failure is found only for a while, so that the file gets another chance. */
struct entry *image_index_find(struct image_cache *cache, const struct table_key *key);
struct entry *image_index_find_known(struct image_cache *cache, const struct mapped_file *file);
void image_index_note_file(struct image_cache *cache, const struct mapped_file *file,
                           const struct location *location);

/* An unsettled entry, which takes over the subject's descriptor. */
struct entry *image_index_add(struct image_cache *cache, const struct subject *subject);

/* The table of an unsettled entry, if it is on disk. Called without the lock. */
struct image *image_index_load(struct image_cache *cache, const struct table_key *key);
void image_index_free(struct image_cache *cache);

/* The ticket is settled as soon as the entry is. */
void entry_attach(struct image_cache *cache, struct entry *entry,
                  struct image_request *image_request);

/* Takes over `image`; if that is NULL, the entry has failed. The caller has closed the subject's
 * descriptor, without the lock, since the last close of a deleted file frees its blocks. */
void entry_settle(struct image_cache *cache, struct entry *entry, struct image *image,
                  const char *failure);
void entry_unref(struct entry *entry); /* needs no lock */

/* openers.c: there is a ticket to take. */
void openers_wake(struct image_cache *cache);
void *watchdog_run(void *argument);

/* makers.c. Like the foreman, a thread whose argument is the library. */
void *table_builder_run(void *argument);
