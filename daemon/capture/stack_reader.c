#include "capture/stack_reader.h"

#include "base/pool.h"
#include "offcpu/proc_stack.h"

/* More than any host has threads asleep, so it is reached only while the peeker hangs. */
#define MAX_QUEUED 1000000

struct stack_reader {
    pthread_mutex_t use_lock; /* held while the reader is used, and taken before the reader's */
    struct reader *reader;    /* NULL once it has stopped */

    pthread_mutex_t lock; /* of the rest; taken after the reader's */
    pthread_cond_t changed;
    struct stack_requests queue;
    bool quitting;
};

static void deliver(struct reader *reader, struct stack_request *wanted_stack,
                    struct proc_stack *proc_stack, int result) {
    struct record_queue *queue = reader->tasks.map.queue;
    struct sample_message *message = &proc_stack->message;
    reader_lock(reader);
    int64_t now_ns = message->sample.origin.time_ns = reader_drain(reader, false);
    bool slept =
        wall_stack_read(&reader->merge.wall, wanted_stack, result == -EBUSY, now_ns) && result >= 0;
    session_mask sessions =
        slept ? task_table_sessions(&reader->tasks, &message->sample.origin) : 0;
    if (sessions) {
        message->stack = wanted_stack->stack;
        task_table_annotate(&reader->tasks, sessions & reader->merge.wall.sessions, message);
        record_queue_sample(queue, sessions & reader->merge.wall.sessions, message);
    } else {
        shared_stack_abandon(wanted_stack->stack);
    }
    record_queue_send(queue);
    pthread_mutex_unlock(&reader->lock);
}

static void serve(struct stack_reader *stack_reader, struct stack_request *wanted_stack,
                  struct proc_stack *proc_stack) {
    int result = wanted_stack->stack->refs > 1
                     ? proc_stack_read(proc_stack, wanted_stack->pid, wanted_stack->tid)
                     : -ESRCH;
    pthread_mutex_lock(&stack_reader->use_lock);
    if (stack_reader->reader)
        deliver(stack_reader->reader, wanted_stack, proc_stack, result);
    else
        shared_stack_abandon(wanted_stack->stack);
    pthread_mutex_unlock(&stack_reader->use_lock);
}

static void *run(void *context) {
    AUTO_FREE struct stack_reader *stack_reader = context;
    AUTO(proc_stack_free) struct proc_stack proc_stack = {};
    for (bool quitting = false; !quitting;) {
        pthread_mutex_lock(&stack_reader->lock);
        while (!stack_reader->queue.all.len && !stack_reader->quitting)
            pthread_cond_wait(&stack_reader->changed, &stack_reader->lock);
        AUTO(vec_free)
        struct stack_requests batch = TAKE(stack_reader->queue, (struct stack_requests){});
        quitting = stack_reader->quitting;
        pthread_mutex_unlock(&stack_reader->lock);
        vec_foreach(wanted_stack, &batch.all)
            serve(stack_reader, wanted_stack, &proc_stack);
    }
    return NULL;
}

struct stack_reader *stack_reader_start(struct reader *reader) {
    AUTO_FREE struct stack_reader *stack_reader = xnew(struct stack_reader, 1);
    *stack_reader = (struct stack_reader){PTHREAD_MUTEX_INITIALIZER, reader,
                                          PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
    pthread_t thread;
    if (thread_start(&thread, "perfd-peeker", run, stack_reader) < 0)
        return NULL;
    pthread_detach(thread);
    return TAKE_PTR(stack_reader);
}

void stack_reader_take(struct stack_reader *stack_reader, struct stack_requests *wanted) {
    pthread_mutex_lock(&stack_reader->lock);
    vec_foreach(wanted_stack, &wanted->all) {
        if (stack_reader->queue.all.len < MAX_QUEUED)
            vec_push(&stack_reader->queue.all, *wanted_stack);
        else
            shared_stack_abandon(wanted_stack->stack);
    }
    pthread_cond_signal(&stack_reader->changed);
    pthread_mutex_unlock(&stack_reader->lock);
    wanted->all.len = 0;
}

void stack_reader_stop(struct stack_reader *stack_reader) {
    pthread_mutex_lock(&stack_reader->use_lock);
    stack_reader->reader = NULL;
    pthread_mutex_unlock(&stack_reader->use_lock);
    pthread_mutex_lock(&stack_reader->lock);
    stack_reader->quitting = true;
    pthread_cond_signal(&stack_reader->changed);
    pthread_mutex_unlock(&stack_reader->lock);
}
