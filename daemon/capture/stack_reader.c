#include "capture/stack_reader.h"

#include <fcntl.h>

#define TIMEOUT_NS (2 * NS_PER_SEC)
#define WAIT_NS (500 * NS_PER_MSEC)

struct stack_reader {
    atomic_size_t refs; /* the owner's, and one for each job */
    struct io_pool *pool;
    read_thread_fn read;
    int fd;                /* our own, since a job may outlive the source */
    pthread_mutex_t lock;  /* held while a job uses the reader, and taken before the reader's */
    struct reader *reader; /* NULL once the owner has let go */
    atomic_size_t unanswered;
    pthread_cond_t answered;
};

/* A thread has one job at most, which bounds their number. */
struct stack_job {
    struct io_job job;
    struct stack_reader *owner;
    struct stack_request request;
    atomic_bool is_answered;
};

static void deliver(struct reader *reader, const struct stack_request *request,
                    const struct thread_reading *reading, struct sample_message *message) {
    struct source_context *context = &reader->context;
    reader_lock(reader);
    /* The programs' reading has checked for itself that the thread did not run. */
    int64_t now_ns =
        context->wall.is_summed ? reader->merge.horizon_ns : reader_drain(reader, false);
    message->value.type = VALUE_WAIT;
    message->sample.origin = (struct record_origin){now_ns, 0, request->pid, request->tid};
    message->stack = wall_answer(&context->wall, request, reading, now_ns);
    if (message->stack)
        source_send_stack(context, message);
    reader_unlock(reader);
}

/* Only the first answer counts, whether it is the job's own or that of its deadline. */
static void answer(struct stack_job *self, const struct thread_reading *reading,
                   struct sample_message *message) {
    if (atomic_exchange(&self->is_answered, true))
        return;
    pthread_mutex_lock(&self->owner->lock);
    if (self->owner->reader)
        deliver(self->owner->reader, &self->request, reading, message);
    if (--self->owner->unanswered == 0)
        pthread_cond_broadcast(&self->owner->answered);
    pthread_mutex_unlock(&self->owner->lock);
}

static void run(struct io_job *job) {
    struct stack_job *self = container_of(job, struct stack_job, job);
    AUTO(outside_stack_free) struct outside_stack stack = {};
    struct thread_reading reading = self->owner->read(self->owner->fd, &self->request, &stack);
    answer(self, &reading, &stack.message);
}

static void expire(struct io_job *job) {
    answer(container_of(job, struct stack_job, job), &(struct thread_reading){},
           &(struct sample_message){});
}

static void unref(struct stack_reader *stack_reader) {
    if (--stack_reader->refs > 0)
        return;
    closep(&stack_reader->fd);
    free(stack_reader);
}

static void release(struct io_job *job) {
    struct stack_job *self = container_of(job, struct stack_job, job);
    unref(self->owner);
    free(self);
}

struct stack_reader *stack_reader_new(struct reader *reader, struct io_pool *pool) {
    struct stack_reader *stack_reader = xnew(struct stack_reader, 1);
    const struct source_context *context = &reader->context;
    *stack_reader = (struct stack_reader){
        1,
        pool,
        context->read_thread ?: proc_read_thread,
        context->read_thread ? fcntl(context->read_thread_fd, F_DUPFD_CLOEXEC, 0) : -1,
        PTHREAD_MUTEX_INITIALIZER,
        reader,
        .answered = PTHREAD_COND_INITIALIZER,
    };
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
        stack_reader->refs++;
        stack_reader->unanswered++;
        io_pool_submit(stack_reader->pool, &self->job);
    }
    wall->requests.len = 0;
}

void stack_reader_wait(struct stack_reader *stack_reader) {
    struct timespec until = timespec_from_ns(monotonic_ns() + WAIT_NS);
    pthread_mutex_lock(&stack_reader->lock);
    while (stack_reader->unanswered &&
           pthread_cond_clockwait(&stack_reader->answered, &stack_reader->lock, CLOCK_MONOTONIC,
                                  &until) == 0)
        continue;
    pthread_mutex_unlock(&stack_reader->lock);
}

void stack_reader_free(struct stack_reader *stack_reader) {
    pthread_mutex_lock(&stack_reader->lock);
    stack_reader->reader = NULL;
    pthread_mutex_unlock(&stack_reader->lock);
    unref(stack_reader);
}
