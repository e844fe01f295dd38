/* The thread of a job, and the observer that it works with.
 *
 * Replies are made into text here, away from the loop, and handed over through a mailbox that holds
 * one. The loop empties it only when the client keeps up, so a slow reader slows its own export and
 * costs a bounded amount of memory. Progress never waits: it is skipped if the mailbox is full. */
#include "rpc/server_internal.h"

#include "base/pool.h"
#include "protocol/data.h"

/* Small writes are joined, and large ones cut, to make parts of about this size. */
#define PART_BYTES (64 * KIB)

struct job_thread {
    struct call *call;
    pthread_t thread;
    bool streaming;
    size_t gathered_max_bytes;
    atomic_bool cancelled;

    /* The job's own: the observer's functions are never called from two threads at once. */
    struct buffer data; /* written and not yet sent */
    bool data_is_text, has_data, overflowed;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t emptied;
    struct buffer mailbox, last;
    bool done;
};

/* Takes over `parameters`. Without `wait`, a full mailbox means that they are dropped. */
static int post(struct job_thread *self, json_object *parameters, bool wait) {
    AUTO(buffer_free) struct buffer message = message_from_reply(parameters, true);
    pthread_mutex_lock(&self->lock);
    while (wait && self->mailbox.len > 0 && !self->cancelled)
        pthread_cond_wait(&self->emptied, &self->lock);
    if (self->mailbox.len == 0)
        self->mailbox = TAKE(message, (struct buffer){});
    pthread_mutex_unlock(&self->lock);
    connection_wake(self->call->connection);
    return self->cancelled ? -ECANCELED : 0;
}

static void on_progress(void *context, uint64_t done, uint64_t total) {
    json_object *parameters = json_object_new_object();
    json_object *progress = json_set_object(parameters, "progress");
    json_set_int(progress, "done", done);
    json_set_int(progress, "total", total);
    post(context, parameters, false);
}

/* Text is cut after a line, or within a very long one between characters. */
static size_t part_bytes(const uint8_t *data, size_t size_bytes, bool is_text) {
    if (size_bytes <= 2 * PART_BYTES)
        return size_bytes;
    if (!is_text)
        return PART_BYTES;
    const uint8_t *newline = memchr(data + PART_BYTES, '\n', MIN(size_bytes - PART_BYTES, MIB));
    if (newline)
        return (size_t)(newline + 1 - data);
    size_t cut = MIN(size_bytes, PART_BYTES + MIB);
    for (int i = 0; i < 3 && cut < size_bytes && (data[cut] & 0xc0) == 0x80; i++)
        cut++;
    return cut;
}

static int post_data(struct job_thread *self) {
    int r = 0;
    for (size_t at = 0, size_bytes; r >= 0 && at < self->data.len; at += size_bytes) {
        size_bytes = part_bytes(self->data.data + at, self->data.len - at, self->data_is_text);
        json_object *parameters = json_object_new_object();
        data_set(parameters, self->data.data + at, size_bytes, self->data_is_text);
        r = post(self, parameters, true);
    }
    self->data.len = 0;
    return r;
}

static int stream_data(void *context, const void *data, size_t size_bytes, bool is_text) {
    struct job_thread *self = context;
    if (self->cancelled || (is_text != self->data_is_text && post_data(self) < 0))
        return -ECANCELED;
    self->data_is_text = is_text;
    buffer_put(&self->data, data, size_bytes);
    return self->data.len >= PART_BYTES ? post_data(self) : 0;
}

static int gather_data(void *context, const void *data, size_t size_bytes, bool is_text) {
    struct job_thread *self = context;
    if (self->cancelled)
        return -ECANCELED;
    self->overflowed |= size_bytes > self->gathered_max_bytes - self->data.len;
    if (self->overflowed)
        return -E2BIG;
    self->data_is_text = is_text && (self->data_is_text || !self->has_data);
    self->has_data = true;
    buffer_put(&self->data, data, size_bytes);
    return 0;
}

/* The reply of a query's process is only text, so the members are joined as text. */
static struct buffer message_with_data(struct job_thread *self, json_object *reply) {
    json_object *parameters = json_object_new_object();
    data_set(parameters, self->data.data, self->data.len, self->data_is_text);
    struct buffer message = message_from_reply(parameters, false);
    const char *members = reply ? json_format(reply) + strlen("{") : "}";
    if (!streq(members, "}")) {
        message.len -= strlen("}}");
        buffer_printf(&message, ",%s}", members);
    }
    return message;
}

static struct buffer work(struct job_thread *self) {
    struct observer observer = {
        .context = self,
        .cancelled = &self->cancelled,
        .gathers = !self->streaming,
        .progress = self->streaming ? on_progress : NULL,
        .write = self->streaming ? stream_data : gather_data,
    };
    AUTO_JSON json_object *reply = NULL;
    struct error err = {};
    int r = self->call->job(self->call->connection->server->context, self->call, &observer, &reply,
                            &err);
    if (r >= 0 && self->streaming)
        r = post_data(self);
    if (self->overflowed)
        r = error_set(&err, ERROR_LIMIT,
                      "the output is over the limit of %zu bytes for one reply; call with "
                      "\"more\": true to get it in parts",
                      self->gathered_max_bytes);
    if (r < 0) {
        if (!err.message[0])
            error_errno(&err, r, "%s failed", self->call->method);
        return message_from_error(&err);
    }
    return self->has_data ? message_with_data(self, reply)
                          : message_from_reply(TAKE_PTR(reply), false);
}

static void *run(void *argument) {
    struct job_thread *self = argument;
    struct buffer last = work(self);
    buffer_free(&self->data);
    pthread_mutex_lock(&self->lock);
    self->last = last;
    self->done = true;
    pthread_mutex_unlock(&self->lock);
    /* The connection is still there: the loop joins this thread before it ends the call. */
    connection_wake(self->call->connection);
    return NULL;
}

int job_thread_start(struct call *call, struct job_thread **ret) {
    AUTO_FREE struct job_thread *self = xnew(struct job_thread, 1);
    self->call = call;
    self->streaming = call_wants_more(call);
    self->gathered_max_bytes = call->connection->server->limits.gathered_bytes;
    pthread_mutex_init(&self->lock, NULL);
    pthread_cond_init(&self->emptied, NULL);
    int r = thread_start(&self->thread, "query", run, self);
    if (r < 0)
        return r;
    *ret = TAKE_PTR(self);
    return 0;
}

void job_thread_cancel(struct job_thread *thread) {
    pthread_mutex_lock(&thread->lock);
    thread->cancelled = true;
    pthread_cond_signal(&thread->emptied);
    pthread_mutex_unlock(&thread->lock);
}

bool job_thread_take(struct job_thread *thread, struct buffer *ret_message) {
    pthread_mutex_lock(&thread->lock);
    *ret_message = TAKE(thread->mailbox, (struct buffer){});
    pthread_cond_signal(&thread->emptied);
    pthread_mutex_unlock(&thread->lock);
    return ret_message->len > 0;
}

bool job_thread_finish(struct job_thread *thread, struct buffer *ret_earlier,
                       struct buffer *ret_last) {
    pthread_mutex_lock(&thread->lock);
    bool done = thread->done;
    pthread_mutex_unlock(&thread->lock);
    if (!done)
        return false;
    pthread_join(thread->thread, NULL);
    *ret_earlier = thread->mailbox;
    *ret_last = thread->last;
    pthread_cond_destroy(&thread->emptied);
    pthread_mutex_destroy(&thread->lock);
    free(thread);
    return true;
}
