/* Follows the JIT maps of processes on threads of its own. A map is looked at when it is
 * written and when that is asked for, and each look has a thread to itself, so one that hangs holds
 * up no other.
 *
 * Every function is for one thread, the recorder's, and none waits for a process's files. */
#pragma once

#include <sys/queue.h>

#include "base/cleanup.h"

#define JIT_KEY_BYTES 64

struct follower;
struct followed;

/* `looked` is called on one of the follower's threads after each look. */
struct follower *follower_new(void (*looked)(void *context), void *context);

/* Does not wait for a hung file. */
void follower_free(struct follower *follower);

/* Other work that a process can hold up. */
struct follower_job {
    void (*run)(struct follower_job *job); /* NULL for a look at a map */
    STAILQ_ENTRY(follower_job) link;
};

/* Has it run, and then `looked` called. False if too many are waiting. */
bool follower_submit(struct follower *follower, struct follower_job *job);

struct followed_process {
    int32_t pid;
    int64_t alive_ns, exec_ns; /* as for jit_tail_of() */
    struct followed *parent;   /* whose code it inherited; may be NULL */
    int64_t forked_ns;
};

/* Creates the process's log in `dir_fd`, and asks for a first look. -EMFILE if too many are
 * followed already. */
int follower_add(struct follower *follower, const struct followed_process *process, int dir_fd,
                 struct followed **ret);

struct followed *followed_ref(struct followed *followed);
void followed_unref(struct followed *followed);

/* The name of its log. */
const char *followed_key(const struct followed *followed);

/* A slice that starts then needs its log, and those of its ancestors. */
void followed_extend_lease(const struct followed *followed, int64_t start_usec);

/* Links its log into `dir_fd`; already there is no error. Its parent's is there only if that
 * session records the parent too, which may be another user's. */
int followed_link(const struct followed *followed, int dir_fd);

/* Asks for all that was written until `time_ns` to be read. True while that is still to be done,
 * unless the present look was asked for more than `patience_ns` ago. */
bool followed_awaits(struct followed *followed, int64_t time_ns, int64_t patience_ns);

/* Tells it of an address that is in a sample. */
void followed_note(struct followed *followed, uint64_t address);

/* Asks for a last look, after which nothing of the process's is held open. `ended_ns` is as for
 * jit_tail_look(). */
void followed_end(struct followed *followed, int64_t ended_ns);

/* The earliest instant at which every address had the name that it had at `time_ns`. */
int64_t followed_epoch(struct followed *followed, int64_t time_ns);
