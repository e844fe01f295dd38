/* The sessions' directories. A change is noted in memory and carried out by the writer, and what a
 * directory holds is known from memory too. So any thread may call any function here, and only
 * session_dir_load() waits for the disk.
 *
 * A directory outlives its session until it has been deleted, and its name is taken until then. */
#pragma once

#include <pthread.h>

#include "base/json.h"
#include "compaction/schedule.h"
#include "pubsub/pubsub.h"
#include "session/usage.h"
#include "store/catalog.h"
#include "writer/slice_output.h"

/* Deleting goes on in steps of this length, so that it neither holds up the slices nor passes for a
 * disk that hangs. */
#define DELETION_STEP_NS (100 * NS_PER_MSEC)

struct retention_policy {
    struct principal owner;
    bool is_host; /* it has what the others leave of the total, and at least half */
    struct history_policy history; /* whose size counts tables and JIT logs too */
};

struct session_dir_status {
    char name[SESSION_NAME_BYTES]; /* on disk */
    uint64_t slice_bytes, image_bytes, last_sequence;
    int64_t since_usec;      /* the start of the first slice, or 0 */
    int64_t until_usec;      /* the end of what it is known to have recorded, or 0 */
    int64_t lost_since_usec; /* if somebody else deleted its first slices: their start; or 0 */
    struct history_level levels[HISTORY_LEVELS];
    bool is_removed;
    bool is_over_budget; /* and only a stop can cure that */
    int result;          /* of storing its last change: 0, -EINPROGRESS or another negative errno */
    int output_result;   /* likewise of its slices, but never -EINPROGRESS */
};

enum save_kind {
    SAVE_NONE,
    SAVE_CHECKPOINT, /* need not outlast a power cut, and so costs no sync */
    SAVE_DURABLE,
};

struct session_dirs {
    struct writer *writer;
    struct image_cache *image_cache;
    void (*changed)(void *context); /* called on the writer's thread; must not block */
    void *context;
    struct write_task retention;
    atomic_bool is_closing; /* nothing more is trimmed, and the image cache is left alone */
    _Atomic int64_t total_bytes, user_bytes; /* the budgets; 0 until they are configured */
    _Atomic uint64_t cache_bytes;            /* of the image cache */
    _Atomic int64_t due_usec;                /* when retention has work next, or INT64_MAX */

    /* The writer's. */
    pid_t compactor;               /* 0 unless one runs */
    struct session_dir *compacted; /* by that one; NULL once it is to be deleted */
    int64_t spare_bytes;           /* that all sessions together may still grow by */
    int64_t yielded_bytes;         /* that the session of the host would give up to the others */
    size_t reserved_bytes;         /* of the disk, for what the compactor writes */
    int64_t collect_ns;            /* the image cache is not collected before this */

    pthread_mutex_t lock; /* never held during I/O; taken after the manager's */
    VEC(struct session_dir *) all;
};

struct session_dir {
    struct session_dirs *dirs;
    struct write_task task;

    /* The writer's. */
    struct usage usage;
    int64_t resting_usec; /* it is not compacted before this */
    int64_t held_usec;    /* since when queries have kept a slice from being deleted, or 0 */
    struct clock_trust clock;

    /* Under the lock. Only the writer changes `status.name`. */
    struct slice_output *output;
    struct session_dir_status status;
    struct retention_policy policy;
    char *description; /* session.json, less what `status` adds; NULL if that is damaged */
    enum save_kind unsaved;
    VEC(struct catalog_mark) new_marks;
    size_t marks;                      /* stored ones and new ones */
    char new_name[SESSION_NAME_BYTES]; /* empty unless it is to be renamed */
    bool is_listed, is_to_be_deleted;
    int64_t stopped_usec;
    uint64_t changes, tried_changes;
};

/* After the writer has ended. */
void session_dirs_free(struct session_dirs *dirs);

/* Looks in any letter case, and at names that are about to be given. `ret` may be NULL. */
bool session_dirs_find(struct session_dirs *dirs, const char *name, struct session_dir_status *ret);

/* The negative errno that keeps any of them from being written or trimmed, or 0. */
int session_dirs_result(struct session_dirs *dirs);

uint64_t session_dirs_bytes(struct session_dirs *dirs);

/* Nothing of it is on disk, and its name is not taken, until it is saved. Until then it may be
 * freed. */
struct session_dir *session_dir_new(struct session_dirs *dirs, const char *name);
void session_dir_free(struct session_dir *dir);

/* At the daemon's start. `description` is what session_dir_read() gave, or NULL. */
struct session_dir *session_dir_load(struct session_dirs *dirs, const char *name, int fd,
                                     json_object *description, struct retention_policy policy);

/* The newest description in a directory. */
int session_dir_read(int fd, json_object **ret, struct error *err);

/* The same for each recording of the session, so that their slices are stored in order. */
struct slice_output *session_dir_output(struct session_dir *dir, size_t max_bytes);

struct session_dir_status session_dir_status(struct session_dir *dir);

void session_dir_save(struct session_dir *dir, json_object *description,
                      struct retention_policy policy, enum save_kind kind);
int session_dir_mark(struct session_dir *dir, struct catalog_mark mark, struct error *err);

/* Has its size measured, and whatever somebody has deleted noticed. */
void session_dir_refresh(struct session_dir *dir);

/* These two are for a session that will never record again. After a removal with `deletes`, the
 * directory must not be used. */
void session_dir_rename(struct session_dir *dir, const char *name);
void session_dir_remove(struct session_dir *dir, bool deletes);

/* session_dir_task.c, for the writer's thread */

int session_dir_run(struct write_task *task);

/* Copies `usage` to `status`. */
void session_dir_publish(struct session_dir *dir);

size_t session_dir_count_marks(const struct session_dir *dir, int fd);

/* compaction.c, likewise */

/* The policy with the room that its slices really have. Needs the lock. */
struct history_policy session_dir_history_policy(const struct session_dir *dir);

/* Takes note if the compactor has ended. */
void compaction_collect(struct session_dirs *dirs);

/* Starts the compactor if it has work. Returns when to call both again. */
int64_t compaction_start(struct session_dirs *dirs);

/* For a directory that is about to be deleted. */
void compaction_cancel(struct session_dir *dir);

/* retention.c */

/* The task that deletes and compacts slices as the policies and the budgets demand. */
int retention_run(struct write_task *task);
