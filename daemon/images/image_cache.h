/* The library of image tables. Given a mapping, it finds the very file that is mapped, has the
 * inspector make its table unless one is on disk already, and hands back the image.
 *
 * Opening a file may hang and inspecting one takes seconds, so both happen on the library's own
 * threads, and a request is answered at once with a ticket. Any thread may call any function. */
#pragma once

#include <sys/types.h>

#include "base/clock.h"
#include "elf/image.h"

#define LIBRARY_KEY_BYTES 128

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

enum ticket_state {
    TICKET_PENDING,
    TICKET_READY,
    TICKET_FAILED
};

struct library_limits {
    int64_t open_ns;    /* to find one file */
    int64_t inspect_ns; /* to make one table, by the wall clock */
    size_t pending;     /* tickets; further requests fail */
};

#define LIBRARY_DEFAULT_LIMITS ((struct library_limits){10 * NS_PER_SEC, 120 * NS_PER_SEC, 65536})

struct library;
struct ticket;

/* Tables are files in `dir_fd`, which the library duplicates. `settled` is called, on a thread of
 * the library's, after any ticket has left TICKET_PENDING. Every ticket does, within a time limit.
 */
int library_new(int dir_fd, void (*settled)(void *context), void *context, struct library **ret,
                struct error *err);
int library_new_limited(int dir_fd, struct library_limits limits, void (*settled)(void *context),
                        void *context, struct library **ret, struct error *err);

/* Does not wait for a hung file. Tickets may outlive the library: those still pending fail. */
void library_free(struct library *library);

/* Each returns a new reference, and never waits for the disk. When the answer is known already, the
 * ticket is born ready or failed, and `settled` is not called for it. */
struct ticket *library_request(struct library *library, const struct mapped_file *file);
struct ticket *library_request_kernel(struct library *library);

/* Samples are waiting for this ticket: serve it before the others. */
void library_urge(struct library *library, struct ticket *ticket);

/* Links the table of a ready ticket into `dir_fd` under its key. Already there is no error. */
int library_link(struct library *library, const struct ticket *ticket, int dir_fd);

/* Deletes the tables that no ticket holds and nothing links to, and returns the bytes of the rest.
 */
uint64_t library_collect(struct library *library);

struct ticket *ticket_ref(struct ticket *ticket);
void ticket_unref(struct ticket *ticket);

/* A single atomic load. What follows lives as long as the ticket. */
enum ticket_state ticket_state(const struct ticket *ticket);

/* When ready. The key is a file name, and equal keys mean equal contents of the mapped file. */
struct image *ticket_image(const struct ticket *ticket);
const char *ticket_key(const struct ticket *ticket);

/* When failed: why, as a phrase such as "the file was replaced before it could be opened". */
const char *ticket_failure(const struct ticket *ticket);
