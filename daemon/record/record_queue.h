/* The queue from the reader to the recorder: messages in order of time, handed over in batches.
 *
 * It is limited in bytes, and the reader never waits for room. As it fills, the feed sheds first
 * the depth of stacks, then samples, and task records last, and tells each session what it lost. */
#pragma once

#include <pthread.h>

#include "base/buffer.h"
#include "kernel/record.h"
#include "maps/task_history.h"
#include "record/shared_stack.h"
#include "record/stack_bounds.h"
#include "store/model.h"

/* A live session has a slot, and a set of them is a mask. */
#define MAX_LIVE_SESSIONS 64
typedef uint64_t session_mask;

#define SLOT_MASK(slot) ((session_mask)1 << (slot))
#define mask_foreach(slot, mask)                                                                   \
    for (session_mask left_ = (mask), (slot) = 0;                                                  \
         left_ && ((slot) = (session_mask)__builtin_ctzll(left_), true); left_ &= left_ - 1)

enum message_type {
    MESSAGE_SAMPLE,
    MESSAGE_SIDEBAND,  /* an exit with a tid of 0 is that of the whole process */
    MESSAGE_FORGET,    /* no more will be heard of a thread, or with a tid of 0, of a process */
    MESSAGE_DESCRIBED, /* a process's mappings have been sent */
    MESSAGE_COUNTS,
    MESSAGE_SPAN,
    MESSAGE_INTERVAL, /* the counts and spans since the one before are all that there are */
    MESSAGE_LOSS,
    MESSAGE_START,
    MESSAGE_TICK, /* all that came before its time has been sent */
    MESSAGE_SYNC, /* and somebody waits for it to be readable */
    MESSAGE_STOP,
};

struct sample_message {
    uint32_t stream;
    uint32_t max_chain;
    uint64_t register_mask;
    struct sample sample; /* its pointers are good only after message_open() */
    const char *cgroup;   /* likewise; may be NULL in what is sent */
    bool undescribed;     /* its process has just joined, and the mappings are yet to be read */
    struct shared_stack *stack; /* a reference to one that gets its frames, or NULL */
    bool is_wait;               /* so it is wanted only for that, and is the first to be shed */
};

/* Time that a thread spent in one state under one stack, between two instants. */
struct span_message {
    int64_t since_ns, until_ns, total_ns;
    int64_t interval_ns; /* no span that follows it starts earlier */
    enum wall_state state;
    struct shared_stack *stack; /* a reference, or NULL */
    bool borrowed;
    uint32_t cpu;
    int32_t pid, tid;
    struct thread_state thread;
    const char *cgroup; /* good only after message_open() */
};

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
        struct {
            struct sideband_record sideband; /* likewise */
            bool from_proc;
        };
        struct {
            int32_t pid, tid;
        } task; /* that is forgotten or described */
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

/* Points a message at its data, wherever it now lies. */
void message_open(struct message *message);

struct record_queue {
    /* The producer's. */
    struct buffer filling;
    size_t limit_bytes, backlog_bytes;
    bool dropped_sideband; /* for the producer to notice, repair and reset */
    uint64_t shed[LOSS_STACKS + 1][MAX_LIVE_SESSIONS];
    session_mask shedding;
    int64_t shed_ns;

    struct stack_bounds roots; /* which the consumer notes */

    pthread_mutex_t lock; /* of the rest */
    pthread_cond_t changed;
    VEC(struct buffer) full, spare;
    size_t queued_bytes;
    bool poked, closed;
};

void record_queue_init(struct record_queue *queue, size_t limit_bytes);
void record_queue_free(struct record_queue *queue);

/* The producer's side. Only samples, counts, spans and changes are ever shed. */
void record_queue_sample(struct record_queue *queue, session_mask sessions,
                         const struct sample_message *sample);
void record_queue_sideband(struct record_queue *queue, session_mask sessions,
                           const struct sideband_record *sideband, bool from_proc);
void record_queue_counts(struct record_queue *queue, session_mask sessions,
                         const struct counts_message *counts, const struct group_reading *sum,
                         size_t event_count);
void record_queue_span(struct record_queue *queue, session_mask sessions,
                       const struct span_message *span);
void record_queue_loss(struct record_queue *queue, session_mask sessions, int64_t time_ns,
                       enum loss_kind kind, uint64_t count, const char *cause);
void record_queue_message(struct record_queue *queue, const struct message *message);
void record_queue_send(struct record_queue *queue);

/* From any thread. A poke makes record_queue_receive() return, even with nothing. */
void record_queue_poke(struct record_queue *queue);
void record_queue_close(struct record_queue *queue);

/* Exchanges the batch that the consumer has finished for the next, waiting for one. False once the
 * feed is closed and empty. */
bool record_queue_receive(struct record_queue *queue, struct buffer *batch);
