/* All of capture, as the sessions see it: start, make readable, stop. It owns the reader, the
 * recorder and the task table. Any thread may call any function, and most
 * block, so the event loop's should not. */
#pragma once

#include "capture/event_source.h"
#include "capture/priority.h"
#include "pubsub/pubsub.h"
#include "record/recorder.h"
#include "tasks/process_sizes.h"

struct capture_options {
    struct writer *writer;
    struct io_pool *io_pool;
    size_t connector_bytes;
    /* Called from any thread when a session has lost its last task. It must not block. */
    void (*emptied)(void *context);
    void *context;
    struct pubsub *pubsub;               /* hears of recorded processes */
    struct event_source *const *sources; /* NULL for the usual ones; else see reader_init() */
    size_t cpus;                         /* that they simulate, or 0 */
    bool without_bpf, without_runtimes;
};

struct capture;

int capture_new(const struct capture_options *options, struct capture **ret, struct error *err);

/* Every session must have been stopped. */
void capture_free(struct capture *capture);

struct image_cache *capture_image_cache(struct capture *capture);

/* Why the BPF source is not in use, or NULL if it is. This never changes. */
const char *capture_without_bpf(const struct capture *capture);

/* Returns once the targets are being sampled. */
int capture_start(struct capture *capture, const struct capture_request *request,
                  unsigned *ret_slot, struct warnings *warnings, struct error *err);

/* Returns once all of the session is on disk. */
void capture_stop(struct capture *capture, unsigned slot);

/* Puts all that has happened by now on disk, but for `*ret_waiting` samples that still wait for an
 * image. False if the session is stopping. */
bool capture_sync(struct capture *capture, unsigned slot, size_t *ret_waiting);

/* Reads the sizes of the processes that are due for that. It is to be called about once a second.
 */
void capture_read_sizes(struct capture *capture);

struct session_memory capture_memory(struct capture *capture, unsigned slot);

/* The sessions that have no task left. */
session_mask capture_emptied(struct capture *capture);

struct member {
    int32_t pid, tid;
    char comm[COMM_BYTES];
};

struct members {
    VEC(struct member) all;
};

/* The session's live threads, by pid and then tid. */
struct members capture_members(struct capture *capture, unsigned slot);

/* The live processes that the session covers by their pids or their descent. */
id_list capture_roots(struct capture *capture, unsigned slot);

/* While a session records: fails, with the reason, if netlink gives no notices of tasks. */
int capture_check_connector(struct capture *capture, struct error *err);

/* Whether the reader has come round lately, or has nothing to read. Never blocks. */
bool capture_is_alive(struct capture *capture);

/* The daemon's own, which whoever keeps it busy must review. The reader does while it drains. */
struct priority *capture_priority(struct capture *capture);

struct population {
    size_t processes, threads;
};

struct capture_status {
    enum {
        WATCHER_IDLE,
        WATCHER_CONNECTOR,
        WATCHER_RESCAN
    } watcher;
    size_t cpus, rings, ring_bytes, threads;
    uint64_t rescans;
    struct reader_usage runtime_readers;
    struct population of_slot[MAX_LIVE_SESSIONS];
};

/* `warnings` may be NULL. They can name processes, so they are only about `sessions`. */
void capture_status(struct capture *capture, struct capture_status *ret, session_mask sessions,
                    struct warnings *warnings);
