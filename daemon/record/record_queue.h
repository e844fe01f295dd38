/* The queue from the reader to the sample processor: messages in order of time.
 *
 * Its memory has a fixed limit, and the reader does not wait for room. As it fills, it sheds first
 * the stacks of waits, then the depth of stacks, then samples, and last all but the messages that a
 * caller waits for. Ordinary users' samples go a step sooner. Each session is then told what it
 * lost, and when. */
#pragma once

#include <pthread.h>

#include "base/buffer.h"
#include "record/process.h"
#include "record/shared_stack.h"
#include "record/stack_bounds.h"
#include "store/context.h"
#include "store/holdings.h"

enum message_type {
    MESSAGE_SAMPLE,
    MESSAGE_SIDEBAND,  /* a process's fork, exec or mapping, or a symbol of the kernel's */
    MESSAGE_EXIT,      /* of a thread, or with a tid of 0, of the whole process */
    MESSAGE_DEATH,     /* a process has ended, and not with the code 0 */
    MESSAGE_DESCRIBED, /* a process's mappings have been sent */
    MESSAGE_SIZE,
    MESSAGE_HOLDING,
    MESSAGE_COUNTS,
    MESSAGE_SPAN,
    MESSAGE_INTERVAL, /* the counts and spans since the one before are all that there are */
    MESSAGE_LOSS,
    MESSAGE_GAP,
    MESSAGE_TICK, /* all that came before its time has been sent, and so have its losses */
    MESSAGE_START,
    MESSAGE_SYNC, /* a tick that somebody waits for; without sessions, until runtimes are known */
    MESSAGE_STOP,
};

enum value_type {
    VALUE_CPU_NS,
    VALUE_EVENTS,
    VALUE_WAIT, /* it has no amount: spans will say how long the thread stayed under its stack */
    /* The rest are takes of holdings, whose amount is in bytes. */
    VALUE_PAGES,      /* a fault has mapped all from `address` on; its chosen pages are followed */
    VALUE_FAULT,      /* one fault of many, at `address` */
    VALUE_HEAP,       /* `address` is any number by which it will be released */
    VALUE_HEAP_FOUND, /* the same, of what was held before the recording began */
};

/* What a sample stands for. */
struct sample_value {
    enum value_type type;
    uint32_t stream; /* by which each session knows the event */
    uint64_t amount;
    uint64_t address;
};

/* Whether it is stored as a sample of one of its sessions' events. */
static inline bool value_is_sampled(const struct sample_value *value) {
    return value->type < VALUE_WAIT;
}

static inline bool value_is_resident(const struct sample_value *value) {
    return value->type == VALUE_PAGES || value->type == VALUE_FAULT;
}

static inline bool value_is_take(const struct sample_value *value) {
    return value->type > VALUE_WAIT;
}

struct sample_message {
    struct sample_value value;
    uint32_t max_chain;
    uint64_t register_mask;
    struct sample sample;              /* its pointers are good only after message_open() */
    const char *comm, *cgroup, *title; /* likewise; any may be NULL in what is sent */
    const void *probed; /* likewise: the output of its process's probe, if it has `probe_id` */
    uint64_t probe_id;
    uint32_t probed_bytes;
    bool is_probe_cut;
    bool has_uid;
    uint32_t uid;
    int64_t named_ns;
    struct process *process; /* NULL for the idle task */
    bool undescribed;        /* its process has just joined, and the mappings are yet to be read */
    struct shared_stack *stack; /* a reference to one that gets its frames, or NULL */
};

/* Time that a thread spent in one state under one stack, between two instants. */
struct span_message {
    int64_t since_ns, until_ns, total_ns;
    int64_t interval_ns; /* no span that follows it starts earlier */
    enum wall_state state;
    enum wait_cause cause;
    struct shared_stack *stack, *waker; /* references, or NULL */
    bool borrowed;
    int64_t began_ns; /* of a wait that is sent in pieces, in each of them; else 0 */
    bool is_last;     /* of those pieces; it may be empty */
    uint32_t cpu;
    int32_t pid, tid;
    struct thread_state thread;
    bool has_uid;
    uint32_t uid;
    const char *cgroup; /* good only after message_open() */
    const char *name;   /* for the recorder to set: the thread's whole name, or NULL */
};

static inline void span_message_unref(const struct span_message *span) {
    shared_stack_unref(span->stack);
    shared_stack_unref(span->waker);
}

#define GROUP_MAX_EVENTS 33

/* A reading of a group of counters, or the difference between two. */
struct group_reading {
    uint64_t enabled_ns, running_ns;
    uint64_t values[GROUP_MAX_EVENTS];
};

enum count_owner {
    OWNER_TASK,
    OWNER_NOBODY,
    OWNER_MACHINE
};

/* As much of a struct group_reading follows it as the group has events. */
struct counts_message {
    uint32_t stream, cpu;
    enum count_owner owner;
    int32_t pid, tid;
    struct thread_state thread;
    bool has_uid;
    uint32_t uid;
    uint32_t reading_bytes; /* for the queue to set */
    const char *cgroup;     /* good only after message_open(); may be NULL in what is sent */
};

struct sideband_message {
    struct sideband_record record; /* its text is good only after message_open() */
    struct process *process;       /* NULL for the kernel's */
    struct process *parent;        /* of a fork; NULL if it starts without mappings */
    bool from_proc;
};

struct death_message {
    int32_t pid;
    int32_t status;             /* as wait(2) gives it */
    int64_t lived_ns;           /* as far as that was seen */
    struct thread_state thread; /* its first */
    bool has_uid;
    uint32_t uid;
    const char *cgroup; /* good only after message_open() */
};

struct size_message {
    int32_t pid;
    struct process_size size;   /* but for its instant */
    struct thread_state thread; /* its first */
    bool has_uid;
    uint32_t uid;
    const char *cgroup; /* good only after message_open() */
};

enum holding_action {
    HOLDING_RELEASE, /* of `size_bytes`, or all if that is more, of the holding at `address` */
    HOLDING_MOVE,    /* of resident memory: `size_bytes` have gone from `address` to `target` */
    HOLDING_MISS,    /* some of the event's holdings were missed from `since_ns` on */
};

/* All that happens to holdings, but for their takes. */
struct holding_message {
    enum holding_action action;
    enum holding_event event;
    int32_t pid;
    uint64_t address, target, size_bytes;
    int64_t since_ns;
    const char *cause; /* static; of a miss */
};

/* Time whose samples are missing: all of them, or if it is `partial`, some. */
struct gap_message {
    int64_t since_ns, until_ns;
    bool partial;
    const char *cause; /* static */
};

struct message {
    uint32_t size_bytes; /* with the data that follows it */
    enum message_type type;
    session_mask sessions;
    int64_t time_ns;
    union {
        struct sample_message sample;
        struct counts_message counts;
        struct span_message span;
        struct sideband_message sideband;
        struct gap_message gap;
        struct death_message death;
        struct size_message size;
        struct holding_message holding;
        struct {
            struct process *process;
            int32_t tid;
        } task; /* that has exited, or is described */
        struct {
            enum loss_kind kind;
            uint64_t count;
            const char *cause; /* static */
        } loss;
        struct recording *start;
        uint64_t serial;     /* of a sync or a stop */
        session_mask vacant; /* of a tick: the sessions that have had no task since the last */
    };
};

static inline struct message *message_next(const struct message *message) {
    return (struct message *)((const char *)message + message->size_bytes);
}

/* Points a message at its data, wherever it now lies. */
void message_open(struct message *message);

struct record_queue {
    size_t max_chunks;
    struct stack_bounds bounds; /* which the consumer notes */

    /* The producer's. */
    session_mask restricted; /* ordinary users' sessions, for the owner to set */
    struct queue_chunk *filling;
    size_t filled_bytes;
    struct process *forgotten;
    bool is_urgent;        /* it has more than samples to send; those can wait for the next tick */
    bool dropped_sideband; /* for the producer to notice, repair and reset */
    session_mask shedding;
    struct shed {
        uint64_t counts[LOSS_KINDS];
        int64_t since_ns, until_ns; /* of what leaves a gap; 0 if nothing does */
    } shed[MAX_LIVE_SESSIONS];
    int64_t shed_ns;

    /* The consumer's. */
    struct queue_chunk *reading;
    size_t read_bytes;

    pthread_mutex_t lock; /* of the rest */
    pthread_cond_t sent, received;
    atomic_size_t chunks; /* from `reading` to `filling`, with a large one counted as several */
    struct queue_chunk *spare;
    bool poked, closed, stalled;
};

/* It never takes more memory than `limit_bytes`, or than 2 MiB if that is more. */
void record_queue_init(struct record_queue *queue, size_t limit_bytes);
void record_queue_free(struct record_queue *queue);

/* The producer's side. */
void record_queue_sample(struct record_queue *queue, session_mask sessions,
                         const struct sample_message *sample);
void record_queue_counts(struct record_queue *queue, session_mask sessions,
                         const struct counts_message *counts, const struct group_reading *sum,
                         size_t event_count);
void record_queue_span(struct record_queue *queue, session_mask sessions,
                       const struct span_message *span);
void record_queue_death(struct record_queue *queue, session_mask sessions, int64_t time_ns,
                        const struct death_message *death);
void record_queue_size(struct record_queue *queue, session_mask sessions, int64_t time_ns,
                       const struct size_message *size);
void record_queue_holding(struct record_queue *queue, session_mask sessions, int64_t time_ns,
                          const struct holding_message *holding);
void record_queue_loss(struct record_queue *queue, session_mask sessions, int64_t time_ns,
                       enum loss_kind kind, uint64_t count, const char *cause);

/* It must be sent before the next tick, and may reach back to the last. */
void record_queue_gap(struct record_queue *queue, session_mask sessions, struct gap_message gap);

/* A scan of /proc can find more than fits, so its records wait for room while the consumer keeps
 * making some. */
void record_queue_sideband(struct record_queue *queue, session_mask sessions,
                           const struct sideband_message *sideband);

/* Any of the other types. */
void record_queue_message(struct record_queue *queue, const struct message *message);

/* Takes over a process, of which no more will be sent. */
void record_queue_forget(struct record_queue *queue, struct process *process);

/* Lets the consumer have what was added. */
void record_queue_send(struct record_queue *queue);

/* From any thread. A poke makes record_queue_receive() return, even with nothing. */
void record_queue_poke(struct record_queue *queue);
void record_queue_close(struct record_queue *queue);

struct message_batch {
    uint8_t *messages; /* valid until the next is received */
    size_t size_bytes;
    struct process *forgotten; /* a list, for the consumer to take over after the messages */
};

/* False if there is nothing, and either `wait` is false or the queue is closed. */
bool record_queue_receive(struct record_queue *queue, bool wait, struct message_batch *ret);
