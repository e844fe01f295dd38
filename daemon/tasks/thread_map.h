/* Who is in which session. Only members are kept, unless a session has selectors, which any task
 * may come to match. Each change is passed on to the record queue.
 *
 * A thread runs on in the kernel after its exit is announced, so it stays, as dead, until it has
 * been silent for a while or its id is reused. A process stays as long as any of its threads. */
#pragma once

#include "base/clock.h"
#include "pubsub/pubsub.h"
#include "record/record_queue.h"
#include "tasks/cgroups.h"

#define THREAD_GRACE_NS (200 * NS_PER_MSEC)

#define NO_UID UINT32_MAX

/* What a new thread takes from its creator. */
struct thread_traits {
    char comm[COMM_BYTES];
    uint32_t uid, effective_uid;
    cgroup_number cgroup;
};

struct map_thread {
    int32_t key; /* tid */
    int32_t pid;
    int32_t previous_tid, next_tid;
    bool dead;
    bool doubtful;       /* while a scan is applied: its name or mappings are only a guess */
    uint8_t exits_ahead; /* exits that the ring has told of, and netlink not yet */
    int64_t known_ns;
    int64_t died_ns, heard_ns; /* while dead: its exit; and that, or its last sample */
    uint64_t scan;             /* the last that listed it */
    session_mask listed;       /* the sessions that cover it by its tid */
    session_mask selecting;    /* and by a selector */
    session_mask sampled;      /* that have samples of it, and so are to hear of its exit */
    int64_t named_ns;
    struct thread_traits traits;
};

struct dead_thread {
    int32_t tid;
    int64_t due_ns;
};

struct process_entry {
    int32_t key; /* pid */
    struct process *process;
};

/* What an interval's counts need to know of a thread that has since changed, or gone. */
struct former_thread {
    int32_t key;           /* tid */
    session_mask sessions; /* that it has been in */
    session_mask dormant;  /* those of its process that began only at `exec_ns` */
    int64_t exec_ns;
    struct thread_state state;
    uint32_t uid;
    cgroup_number cgroup;
};

struct thread_map {
    struct record_queue *queue;
    struct pubsub *pubsub;         /* may be NULL */
    const struct cgroups *cgroups; /* NULL to send no deaths */
    bool hears_notices;            /* netlink is open */
    session_mask restricted;       /* the sessions that a process is barred from at first */
    session_mask departed;         /* that have lost a process since their CPU time was read */
    TABLE(struct process_entry) processes;
    TABLE(struct map_thread) threads;
    VEC(struct dead_thread) dead_threads;
    size_t population[MAX_LIVE_SESSIONS]; /* processes and listed threads, dead ones included */

    /* For process_sizes.c. */
    size_t next_size;
    int64_t grown_bytes[MAX_LIVE_SESSIONS];

    /* For an owner who keeps a copy of who is covered by id or descent, and empties these. */
    bool is_copied;
    bool has_changed;    /* other than by forks */
    VEC(int32_t) forked; /* every new task, member or not */

    session_mask remembering; /* the sessions for which `former` is kept; the owner empties that */
    TABLE(struct former_thread) former;
};

void thread_map_free(struct thread_map *map);

static inline struct process *thread_map_process(const struct thread_map *map, int32_t pid) {
    const struct process_entry *entry = table_find(&map->processes, &pid);
    return entry ? entry->process : NULL;
}

/* Declares `item`, a pointer to each process in turn. */
#define process_foreach(item, map)                                                                 \
    vec_foreach(entry_, &(map)->processes)                                                         \
        for (struct process * (item) = entry_->process; (item); (item) = NULL)

static inline struct map_thread *thread_map_thread(const struct thread_map *map, int32_t tid) {
    return table_find(&map->threads, &tid);
}

/* `thread` may be NULL. */
static inline session_mask thread_map_sessions(const struct process *process,
                                               const struct map_thread *thread) {
    session_mask own = thread ? thread->listed | thread->selecting : 0;
    return ((process->sessions & ~process->dormant) | own) & ~process->barred;
}

/* Adds the process if it is missing, and puts it in `sessions` as well. The caller must give a new
 * one a thread. */
struct process *thread_map_join(struct thread_map *map, int32_t pid, session_mask sessions,
                                int64_t time_ns);

/* Adds a live thread to a process of the map, or revives it. */
struct map_thread *thread_map_add_thread(struct thread_map *map, int32_t pid, int32_t tid,
                                         int64_t time_ns);

/* Puts one thread in `sessions`, without its process. */
void thread_map_list(struct thread_map *map, struct map_thread *thread, session_mask sessions);

/* `sessions` are given a sample of a process, and of its `thread` unless that is NULL. */
void thread_map_note_sample(struct thread_map *map, struct process *process,
                            struct map_thread *thread, session_mask sessions, int64_t time_ns);

/* Before a thread's sessions change. Returns NULL if it is in none that remember. */
struct former_thread *thread_map_remember(struct thread_map *map, const struct map_thread *thread);

/* Nothing happens if it is dead already. */
void thread_map_exit(struct thread_map *map, struct map_thread *thread, int64_t time_ns);

/* For an id that has gone to another task. These may move any thread. */
void thread_map_remove_thread(struct thread_map *map, int32_t tid, int64_t time_ns);
void thread_map_remove_process(struct thread_map *map, int32_t pid, int64_t time_ns);

/* Removes the dead threads whose time is up. */
void thread_map_expire(struct thread_map *map, int64_t time_ns);

/* Takes everybody out of `sessions`, and unless `keep_all`, forgets those who are in no other. */
void thread_map_leave(struct thread_map *map, session_mask sessions, bool keep_all,
                      int64_t time_ns);
