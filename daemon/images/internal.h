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
#define MAKERS 2
#define MAX_WITNESSES 64

/* Files that wait for an inspector. Each holds two descriptors. */
#define MAX_JOBS 128

TAILQ_HEAD(ticket_list, ticket);

/* A pending ticket is on exactly one list, and the library holds a reference to it. */
struct ticket {
    atomic_uint refs;
    _Atomic enum ticket_state state; /* stored with release, so `entry` and `failure` are seen */
    struct entry *entry;             /* a reference, once the file is known */
    char *failure;
    struct ticket_list *list;
    TAILQ_ENTRY(ticket) link;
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
    char *failure;
    struct ticket_list waiting;
    int64_t used_ns, failed_ns;
    bool urged;
};

struct shelved {
    struct table_key key;
    struct entry *entry;
};

/* Lets a request be answered without a system call: see `struct location`. */
struct sighting {
    struct sighting_key {
        struct file_id id;
        uint64_t path_hash;
    } key;
    struct table_key table;
    int64_t since_ns, until_ns;
};

/* A process through whose root the files of one mount could be reached. */
struct witness {
    uint64_t device, mount_id;
    pid_t pid;
};

struct opener {
    struct library *library;
    struct ticket *ticket; /* a reference while it looks for that file */
    int64_t busy_since_ns; /* 0 when idle */
    bool running;
};

struct library {
    /* These never change. */
    int dir_fd, stop_fd;
    struct library_limits limits;
    char boot_id[BOOT_ID_BYTES];
    struct table_key vdso_key;
    void (*settled)(void *context);
    void *context;

    /* Taken before `lock`. Keeps a table from being collected just as it is being opened. */
    pthread_mutex_t collect_lock;

    pthread_mutex_t lock;
    pthread_cond_t wake_opener, wake_maker, wake_foreman;
    unsigned refs; /* the owner and each opener, since a stuck one outlives library_free() */
    bool stopping, has_news, foreman_watching;
    size_t pending;
    VEC(pthread_t) threads; /* the foreman and the makers */

    struct ticket_list fresh;   /* for the next opener */
    struct ticket_list taken;   /* with an opener */
    struct ticket_list blocked; /* their device has enough openers stuck on it */
    struct ticket_list crowded; /* found when MAX_JOBS were waiting, and to be looked for again */
    struct opener openers[MAX_OPENERS];
    struct witness witnesses[MAX_WITNESSES];
    size_t next_witness;

    TABLE(struct shelved) shelf;
    TABLE(struct sighting) sightings;
    size_t tidy_at; /* entries */

    VEC(struct entry *) jobs; /* oldest first */
    size_t unsettled;         /* entries */
    bool making_remote;
};

/* library.c: drops a reference to the library, and unlocks it. */
void library_release(struct library *library);

/* library.c: starts a thread that takes no signals. */
int library_start_thread(void *(*run)(void *), void *argument, pthread_t *ret);

/* ticket.c. A new ticket is pending, with the caller's reference and the library's. */
struct ticket *ticket_new(struct library *library, enum inspector_source source,
                          const struct mapped_file *file);
void ticket_move(struct ticket *ticket, struct ticket_list *list); /* NULL for no list */

/* Ready if `failure` is NULL. */
void ticket_settle(struct library *library, struct ticket *ticket, const char *failure);
void tickets_settle(struct library *library, struct ticket_list *list, const char *failure);

/* shelf.c. A failure is found only for a while, so that the file gets another chance. */
struct entry *shelf_find(struct library *library, const struct table_key *key);
struct entry *shelf_find_sighted(struct library *library, const struct mapped_file *file);
void shelf_note_sighting(struct library *library, const struct mapped_file *file,
                         const struct location *location);

/* An unsettled entry, which takes over the subject's descriptor. */
struct entry *shelf_add(struct library *library, const struct subject *subject);

/* The table of an unsettled entry, if it is on disk. Called without the lock. */
struct image *shelf_load(struct library *library, const struct table_key *key);
void shelf_free(struct library *library);

/* The ticket is settled as soon as the entry is. */
void entry_attach(struct library *library, struct entry *entry, struct ticket *ticket);

/* Takes over `image`; if that is NULL, the entry has failed. The caller has closed the subject's
 * descriptor, without the lock, since the last close of a deleted file frees its blocks. */
void entry_settle(struct library *library, struct entry *entry, struct image *image,
                  const char *failure);
void entry_unref(struct entry *entry); /* needs no lock */

/* openers.c: there is a ticket to take. */
void openers_wake(struct library *library);
void *foreman_run(void *argument);

/* makers.c. Like the foreman, a thread whose argument is the library. */
void *maker_run(void *argument);
