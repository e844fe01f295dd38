/* The snapshots that triggers have kept or are yet to keep: their directory, and their caps. The
 * list is for one thread at a time. It notes its changes, which the writer then stores. */
#pragma once

#include "config/config.h"
#include "config/trigger_settings.h"
#include "writer/state_dir.h"

enum kept_state {
    KEPT_PENDING,
    KEPT_WHOLE,
    KEPT_FAILED,
};

/* One firing. A plain value. */
struct kept_snapshot {
    int64_t id;
    enum kept_state state;
    struct notification_subject subject; /* whose owner is the trigger's */
    char trigger[SESSION_NAME_BYTES], when[CONDITION_MAX_BYTES];
    char cause[200];  /* what was seen */
    char reason[400]; /* why it failed, or ends early */
    int64_t fired_usec, since_usec, until_usec, size_bytes;

    int64_t due_ns, retry_ns; /* while it is pending */
};

struct snapshot_store {
    const struct state_dir *state;
    VEC(struct kept_snapshot) all; /* oldest first */
    VEC(int64_t) changed;          /* the ids whose files are to be written or deleted */
};

/* Reads the directory, and clears away what a crash left. Must be closed whatever the result. */
int snapshot_store_open(struct snapshot_store *store, const struct state_dir *state,
                        struct error *err);
void snapshot_store_close(struct snapshot_store *store);

/* Valid until the store next changes; NULL if there is none. */
struct kept_snapshot *snapshot_store_find(const struct snapshot_store *store, int64_t id);

/* Adds it, or replaces that of its id. */
void snapshot_store_put(struct snapshot_store *store, const struct kept_snapshot *kept);

void snapshot_store_delete(struct snapshot_store *store, int64_t id);
void snapshot_store_note_change(struct snapshot_store *store, int64_t id);

/* Deletes the oldest while their owners are over their caps. The administrators share one, and each
 * other user has their own. Failures are counted apart, so that they push out nothing of worth. */
void snapshot_store_trim(struct snapshot_store *store, const struct limits *limits);

static inline const struct kept_cap *kept_cap(const struct limits *limits, struct principal owner) {
    return owner.is_ordinary ? &limits->user_kept : &limits->kept;
}

/* Whether the two count against the same limits. */
static inline bool snapshot_store_same_pool(struct principal a, struct principal b) {
    return a.is_ordinary == b.is_ordinary && (!a.is_ordinary || a.uid == b.uid);
}

/* The next four wait for the disk, and leave the list alone. */

/* Stores a record, or with NULL deletes all of that id. -ENOENT if a whole one's file has gone. */
int snapshot_store_write(const struct snapshot_store *store, int64_t id,
                         const struct kept_snapshot *kept);

/* Descriptors for reading a snapshot's file, and for writing its draft. */
int snapshot_store_open_file(const struct snapshot_store *store, int64_t id);
int snapshot_store_begin_draft(const struct snapshot_store *store, int64_t id);

/* With a descriptor, makes the draft the snapshot's file for good. With -1, or if that fails,
 * deletes it. */
int snapshot_store_end_draft(const struct snapshot_store *store, int64_t id, int fd);

/* As the interface's KeptSnapshot. */
json_object *kept_snapshot_describe(const struct kept_snapshot *kept);
