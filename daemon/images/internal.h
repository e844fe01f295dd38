/* The state that the parts of the image cache share.
 *
 *     request ─► open job: which file is it? ─► index: one entry per key ─► load job ─► build job
 *
 * Opening is urgent, as the process may vanish, and inspecting is slow, so they are separate jobs.
 *
 * `lock` guards everything that is not marked otherwise, and is never held during I/O. Functions
 * declared here are called with it held, unless they say otherwise. */
#pragma once

#include "images/launch.h"
#include "images/locate.h"

#define MAX_MOUNT_USERS 64

TAILQ_HEAD(image_request_list, image_request);

struct image_failure {
    int error; /* a negative errno; 0 if there is no failure */
    char *text;
    int64_t time_ns;
};

/* The files that wait for a table. Root's local files are kept apart from all others, which any
 * user can supply in any number and make slow to read. */
struct backlog {
    size_t unsettled;                   /* entries */
    struct image_request_list deferred; /* to be opened again once fewer files are held open */
};

/* A pending request is on exactly one list, and the cache holds a reference to it. */
struct image_request {
    atomic_uint refs;
    _Atomic enum image_request_state state; /* stored with release, so the next two are seen */
    struct image_entry *entry;              /* a reference, once the file is known */
    struct image_failure failure;
    struct image_request_list *list;
    TAILQ_ENTRY(image_request) link;
    bool urged;
    struct backlog *deferred_in; /* where it is to wait once its job has been released */
    struct io_job open;

    /* These never change. */
    struct image_cache *cache; /* for its job, which holds a reference */
    uint32_t user;             /* of its process, if it was ever pending */
    enum inspector_source source;
    struct mapped_file file;
    char path[];
};

/* One table: being made, open, or known to fail. The index and each job hold a reference to it. */
struct image_entry {
    atomic_uint refs;
    struct image_cache *cache;
    struct subject subject; /* its descriptors are open until a job has claimed and closed them */
    struct io_job load, build;
    struct shared_file *table;
    struct image *image;         /* the table's */
    struct table_key module_key; /* likewise; it has the table's name */
    struct image_failure failure;
    struct image_request_list waiting;
    int64_t used_ns;
    bool urged, is_claimed;
};

struct indexed {
    struct table_key key;
    struct image_entry *entry;
};

/* Lets a request be answered without a system call: see `struct location`. */
struct known_file {
    struct known_file_key {
        struct file_id id;
        uint64_t path_hash;
    } key;
    struct table_key table;
    int64_t since_ns, until_ns;
    unsigned streak;   /* of looks that found it unchanged, each soon after the last */
    bool is_installed; /* it is old, and can be found after the process has gone */
};

/* A process through whose root the files of one mount could be reached. */
struct mount_user {
    uint64_t device, mount_id;
    pid_t pid;
};

struct image_cache {
    /* These need no lock. */
    struct image_cache_options options;
    struct table_key vdso_key;
    struct locator locator;
    struct stuck_inspectors stuck;
    atomic_bool stopping; /* set with the lock */

    pthread_mutex_t lock;
    size_t refs; /* the owner and each job, since a stuck one outlives image_cache_free() */
    struct user_shares pending;
    struct image_request_list opening;
    struct backlog of_root, of_users;
    struct mount_user mount_users[MAX_MOUNT_USERS];
    size_t next_mount_user;

    TABLE(struct indexed) index;
    TABLE(struct known_file) known_files;
    TABLE(struct {
        struct table_key key;
        struct table_key name;
    }) names;       /* of the tables that were not stored under their keys */
    size_t tidy_at; /* entries */
};

/* image_cache.c. A job holds a reference to the cache, which it drops as it unlocks. */
void image_cache_submit(struct image_cache *cache, struct io_job *job, bool urged);
void image_cache_release(struct image_cache *cache);

/* `list` is NULL for none. */
void image_request_move(struct image_request *request, struct image_request_list *list);

/* Ready if `error` is 0. */
void image_request_settle(struct image_request *request, int error, const char *text);
void image_requests_settle(struct image_request_list *list, int error, const char *text);

/* image_index.c. A failure is found only for a while, so that the file gets another chance. */
struct image_entry *image_index_find(struct image_cache *cache, const struct table_key *key);
struct image_entry *image_index_find_known(struct image_cache *cache,
                                           const struct mapped_file *file);
void image_index_note_file(struct image_cache *cache, const struct mapped_file *file,
                           const struct location *location);

/* An unsettled entry, which takes over the subject's descriptors. */
struct image_entry *image_index_add(struct image_cache *cache, const struct subject *subject);
uint64_t image_index_owner_bytes(const struct image_cache *cache, uint32_t owner);
void image_index_free(struct image_cache *cache);

/* The request is settled as soon as the entry is. */
void image_entry_attach(struct image_entry *entry, struct image_request *request);
bool image_entry_is_settled(const struct image_entry *entry);
void image_entry_unref(struct image_entry *entry); /* needs no lock */

/* open_job.c */
struct backlog *backlog_of(struct image_cache *cache, const struct subject *subject);
struct neighbours open_job_neighbours(const struct image_cache *cache,
                                      const struct image_request *request);
void open_job_start(struct image_request *request);
void open_job_resume_deferred(struct image_cache *cache);

/* table_jobs.c. Settles the entry in the end. */
void table_jobs_start(struct image_entry *entry);
