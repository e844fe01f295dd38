#include "record/record_queue.h"

#include "base/clock.h"

/* A batch goes once it is this large, while it is still in the cache. */
#define BATCH_BYTES (512 * KIB)
#define SPARE_BATCHES 2

/* Enough for the innermost few callers. */
#define SHED_STACK_BYTES 512

#define SHED_CAUSE "perfd could not keep up"

static size_t register_bytes(const struct sample_message *message) {
    return message->sample.register_abi ? 8 * (size_t)__builtin_popcountll(message->register_mask)
                                        : 0;
}

void message_open(struct message *message) {
    const char *data = (const char *)(message + 1);
    if (message->type == MESSAGE_SIDEBAND)
        message->sideband.text = data;
    if (message->type == MESSAGE_SPAN)
        message->span.cgroup = data;
    if (message->type == MESSAGE_SAMPLE) {
        struct sample *sample = &message->sample.sample;
        sample->chain = data;
        data += 8 * sample->chain_length;
        sample->registers = sample->register_abi ? data : NULL;
        message->sample.cgroup = data += register_bytes(&message->sample);
        sample->stack = data + strlen(data) + 1;
    }
}

void record_queue_init(struct record_queue *queue, size_t limit_bytes) {
    *queue = (struct record_queue){
        .limit_bytes = limit_bytes,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
    };
}

void record_queue_free(struct record_queue *queue) {
    vec_foreach(batch, &queue->full)
        buffer_free(batch);
    vec_foreach(batch, &queue->spare)
        buffer_free(batch);
    vec_free(&queue->full);
    vec_free(&queue->spare);
    buffer_free(&queue->filling);
}

/* The caller appends the `data_bytes`, and calls end(). */
static void begin(struct record_queue *queue, const struct message *message, size_t data_bytes) {
    size_t size_bytes = (sizeof(*message) + data_bytes + 7) & ~(size_t)7;
    struct message *copy = (struct message *)buffer_room(&queue->filling, size_bytes);
    *copy = *message;
    copy->size_bytes = (uint32_t)size_bytes;
    queue->filling.len += sizeof(*message);
}

static void hand_over(struct record_queue *queue) {
    pthread_mutex_lock(&queue->lock);
    bool any = queue->filling.len > 0;
    if (any) {
        queue->queued_bytes += queue->filling.cap;
        vec_push(&queue->full, queue->filling);
        queue->filling =
            queue->spare.len ? queue->spare.items[--queue->spare.len] : (struct buffer){};
    }
    queue->backlog_bytes = queue->queued_bytes;
    pthread_mutex_unlock(&queue->lock);
    if (any)
        pthread_cond_signal(&queue->changed);
}

static void end(struct record_queue *queue) {
    queue->filling.len = (queue->filling.len + 7) & ~(size_t)7;
    if (queue->filling.len >= BATCH_BYTES)
        hand_over(queue);
}

static void shed(struct record_queue *queue, session_mask sessions, enum loss_kind kind,
                 int64_t time_ns) {
    mask_foreach(slot, sessions)
        queue->shed[kind][slot]++;
    queue->shedding |= sessions;
    queue->shed_ns = time_ns;
}

static void report_shedding(struct record_queue *queue) {
    mask_foreach(slot, TAKE(queue->shedding, 0)) {
        for (enum loss_kind kind = 0; kind <= LOSS_STACKS; kind++)
            record_queue_loss(queue, SLOT_MASK(slot), queue->shed_ns, kind,
                              TAKE(queue->shed[kind][slot], 0), SHED_CAUSE);
    }
}

void record_queue_sample(struct record_queue *queue, session_mask sessions,
                         const struct sample_message *sample) {
    struct message message = {.type = MESSAGE_SAMPLE,
                              .sessions = sessions,
                              .time_ns = sample->sample.origin.time_ns,
                              .sample = *sample};
    struct sample *copy = &message.sample.sample;
    if (unlikely(queue->backlog_bytes > queue->limit_bytes / 4 * (sample->is_wait ? 1 : 3))) {
        shed(queue, sample->is_wait ? 0 : sessions, LOSS_SAMPLES, message.time_ns);
        shared_stack_abandon(sample->stack);
        return;
    }
    copy->stack_bytes = stack_bounds_trim(&queue->roots, copy, sample->register_mask);
    if (unlikely(queue->backlog_bytes > queue->limit_bytes / 2) &&
        copy->stack_bytes > SHED_STACK_BYTES) {
        shed(queue, sessions, LOSS_STACKS, message.time_ns);
        copy->stack_bytes = SHED_STACK_BYTES;
    }
    const char *cgroup = sample->cgroup ?: "";
    begin(queue, &message,
          8 * copy->chain_length + register_bytes(sample) + strlen(cgroup) + 1 + copy->stack_bytes);
    buffer_put(&queue->filling, copy->chain, 8 * copy->chain_length);
    buffer_put(&queue->filling, copy->registers, register_bytes(sample));
    buffer_put_string(&queue->filling, cgroup);
    buffer_put(&queue->filling, copy->stack, copy->stack_bytes);
    end(queue);
}

void record_queue_sideband(struct record_queue *queue, session_mask sessions,
                           const struct sideband_record *sideband, bool from_proc) {
    /* What a scan found is the repair for dropped changes, and its size is bounded by the host. */
    if (unlikely(queue->backlog_bytes > queue->limit_bytes) && !from_proc) {
        shed(queue, sessions, LOSS_RECORDS, sideband->time_ns);
        queue->dropped_sideband = true;
        return;
    }
    struct message message = {.type = MESSAGE_SIDEBAND,
                              .sessions = sessions,
                              .time_ns = sideband->time_ns,
                              .sideband = *sideband,
                              .from_proc = from_proc};
    begin(queue, &message, strlen(sideband->text) + 1);
    buffer_put_string(&queue->filling, sideband->text);
    end(queue);
}

void record_queue_counts(struct record_queue *queue, session_mask sessions,
                         const struct counts_message *counts, const struct group_reading *sum,
                         size_t event_count) {
    struct message message = {.type = MESSAGE_COUNTS, .sessions = sessions, .counts = *counts};
    if (unlikely(queue->backlog_bytes > queue->limit_bytes) && counts->owner == OWNER_TASK) {
        shed(queue, sessions, LOSS_RECORDS, monotonic_ns());
        return;
    }
    size_t size_bytes = offsetof(struct group_reading, values) + event_count * sizeof(uint64_t);
    begin(queue, &message, size_bytes);
    buffer_put(&queue->filling, sum, size_bytes);
    end(queue);
}

void record_queue_span(struct record_queue *queue, session_mask sessions,
                       const struct span_message *span) {
    if (unlikely(queue->backlog_bytes > queue->limit_bytes) || !sessions) {
        shed(queue, sessions, LOSS_RECORDS, span->until_ns);
        shared_stack_unref(span->stack);
        return;
    }
    struct message message = {
        .type = MESSAGE_SPAN, .sessions = sessions, .time_ns = span->until_ns, .span = *span};
    begin(queue, &message, strlen(span->cgroup) + 1);
    buffer_put_string(&queue->filling, span->cgroup);
    end(queue);
}

void record_queue_loss(struct record_queue *queue, session_mask sessions, int64_t time_ns,
                       enum loss_kind kind, uint64_t count, const char *cause) {
    if (count == 0 || sessions == 0)
        return;
    struct message message = {.type = MESSAGE_LOSS,
                              .sessions = sessions,
                              .time_ns = time_ns,
                              .loss = {kind, count, cause}};
    begin(queue, &message, 0);
    end(queue);
}

void record_queue_message(struct record_queue *queue, const struct message *message) {
    report_shedding(queue);
    begin(queue, message, 0);
    end(queue);
}

void record_queue_send(struct record_queue *queue) {
    report_shedding(queue);
    hand_over(queue);
}

static void raise_flag(struct record_queue *queue, bool *flag) {
    pthread_mutex_lock(&queue->lock);
    *flag = true;
    pthread_mutex_unlock(&queue->lock);
    pthread_cond_signal(&queue->changed);
}

void record_queue_poke(struct record_queue *queue) {
    raise_flag(queue, &queue->poked);
}

void record_queue_close(struct record_queue *queue) {
    raise_flag(queue, &queue->closed);
}

bool record_queue_receive(struct record_queue *queue, struct buffer *batch) {
    AUTO(buffer_free) struct buffer done = TAKE(*batch, (struct buffer){});
    pthread_mutex_lock(&queue->lock);
    queue->queued_bytes -= done.cap;
    done.len = 0;
    if (done.cap && queue->spare.len < SPARE_BATCHES)
        vec_push(&queue->spare, TAKE(done, (struct buffer){}));

    while (!queue->full.len && !queue->poked && !queue->closed)
        pthread_cond_wait(&queue->changed, &queue->lock);
    bool open = queue->full.len || !queue->closed;
    queue->poked = false;
    if (queue->full.len) {
        *batch = queue->full.items[0];
        memmove(queue->full.items, queue->full.items + 1, --queue->full.len * sizeof(*batch));
    }
    pthread_mutex_unlock(&queue->lock);
    return open;
}
