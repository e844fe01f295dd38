#include "capture/stack_reader.h"

#include "offcpu/proc_stack.h"

#define TIMEOUT_NS (2 * NS_PER_SEC)

struct stack_reader {
    atomic_size_t refs; /* the owner's, and one for each job */
    struct io_pool *pool;
    pthread_mutex_t lock;  /* held while a job uses the reader, and taken before the reader's */
    struct reader *reader; /* NULL once the owner has let go */
};

/* A thread has one job at most, which bounds their number. */
struct stack_job {
    struct io_job job;
    struct stack_reader *owner;
    struct stack_request request;
    atomic_bool is_answered;
};

static void deliver(struct reader *reader, struct stack_request *request,
                    const struct thread_reading *reading, struct sample_message *message) {
    struct source_context *context = &reader->context;
    reader_lock(reader);
    int64_t now_ns = reader_drain(reader, false);
    session_mask sessions = 0;
    if (wall_answer(&context->wall, request, reading, now_ns) && message) {
        message->sample.origin.time_ns = now_ns;
        sessions =
            task_table_sessions(context->tasks, &message->sample.origin) & context->wall.sessions;
    }
    if (sessions) {
        message->stack = TAKE_PTR(request->stack);
        task_table_annotate(context->tasks, sessions, message);
        record_queue_sample(context->tasks->map.queue, sessions, message);
    }
    reader_unlock(reader);
}

/* Only the first answer counts, whether it is the job's own or that of its deadline. */
static void answer(struct stack_job *self, const struct thread_reading *reading,
                   struct sample_message *message) {
    if (atomic_exchange(&self->is_answered, true))
        return;
    struct stack_request request = self->request;
    pthread_mutex_lock(&self->owner->lock);
    if (self->owner->reader)
        deliver(self->owner->reader, &request, reading, message);
    pthread_mutex_unlock(&self->owner->lock);
    shared_stack_abandon(request.stack);
}

static void run(struct io_job *job) {
    struct stack_job *self = container_of(job, struct stack_job, job);
    const struct stack_request *request = &self->request;
    AUTO(proc_stack_free) struct proc_stack proc_stack = {};
    struct thread_reading reading = {};
    struct proc_status status;
    if (request->wants_switches && procfs_status(request->tid, &proc_stack.text, &status) >= 0)
        reading = (struct thread_reading){status.is_running, true, status.switches};
    /* Nobody else holds the stack of a wait that has left no span. */
    int r = request->stack && request->stack->refs > 2
                ? proc_stack_read(&proc_stack, request->pid, request->tid)
                : -ESRCH;
    reading.is_running |= r == -EBUSY;
    answer(self, &reading, r >= 0 ? &proc_stack.message : NULL);
}

static void expire(struct io_job *job) {
    answer(container_of(job, struct stack_job, job), &(struct thread_reading){}, NULL);
}

static void unref(struct stack_reader *stack_reader) {
    if (--stack_reader->refs == 0)
        free(stack_reader);
}

static void release(struct io_job *job) {
    struct stack_job *self = container_of(job, struct stack_job, job);
    shared_stack_unref(self->request.stack);
    unref(self->owner);
    free(self);
}

struct stack_reader *stack_reader_new(struct reader *reader, struct io_pool *pool) {
    struct stack_reader *stack_reader = xnew(struct stack_reader, 1);
    *stack_reader = (struct stack_reader){1, pool, PTHREAD_MUTEX_INITIALIZER, reader};
    return stack_reader;
}

void stack_reader_submit(struct stack_reader *stack_reader) {
    struct wall *wall = &stack_reader->reader->context.wall;
    struct io_resource resource = {};
    vec_foreach(request, &wall->requests) {
        if (request == wall->requests.items || request->pid != request[-1].pid)
            resource = process_resource(request->pid, PART_MEMORY);
        struct stack_job *self = xnew(struct stack_job, 1);
        *self = (struct stack_job){
            {run, expire, release, resource, .timeout_ns = TIMEOUT_NS},
            stack_reader,
            *request,
        };
        shared_stack_ref(request->stack); /* the request's own goes with its answer */
        stack_reader->refs++;
        io_pool_submit(stack_reader->pool, &self->job);
    }
    wall->requests.len = 0;
}

void stack_reader_free(struct stack_reader *stack_reader) {
    pthread_mutex_lock(&stack_reader->lock);
    stack_reader->reader = NULL;
    pthread_mutex_unlock(&stack_reader->lock);
    unref(stack_reader);
}
