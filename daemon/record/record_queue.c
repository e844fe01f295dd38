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
    if (message->type == MESSAGE_CHANGE)
        message->change.text = data;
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

void feed_init(struct feed *feed, size_t limit_bytes) {
    *feed = (struct feed){
        .limit_bytes = limit_bytes,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
    };
}

void feed_free(struct feed *feed) {
    vec_foreach(batch, &feed->full)
        buffer_free(batch);
    vec_foreach(batch, &feed->spare)
        buffer_free(batch);
    vec_free(&feed->full);
    vec_free(&feed->spare);
    buffer_free(&feed->filling);
}

/* The caller appends the `data_bytes`, and calls end(). */
static void begin(struct feed *feed, const struct message *message, size_t data_bytes) {
    size_t size_bytes = (sizeof(*message) + data_bytes + 7) & ~(size_t)7;
    struct message *copy = (struct message *)buffer_room(&feed->filling, size_bytes);
    *copy = *message;
    copy->size_bytes = (uint32_t)size_bytes;
    feed->filling.len += sizeof(*message);
}

static void hand_over(struct feed *feed) {
    pthread_mutex_lock(&feed->lock);
    bool any = feed->filling.len > 0;
    if (any) {
        feed->queued_bytes += feed->filling.cap;
        vec_push(&feed->full, feed->filling);
        feed->filling = feed->spare.len ? feed->spare.items[--feed->spare.len] : (struct buffer){};
    }
    feed->backlog_bytes = feed->queued_bytes;
    pthread_mutex_unlock(&feed->lock);
    if (any)
        pthread_cond_signal(&feed->changed);
}

static void end(struct feed *feed) {
    feed->filling.len = (feed->filling.len + 7) & ~(size_t)7;
    if (feed->filling.len >= BATCH_BYTES)
        hand_over(feed);
}

static void shed(struct feed *feed, session_mask sessions, enum loss_kind kind, int64_t time_ns) {
    mask_foreach(slot, sessions)
        feed->shed[kind][slot]++;
    feed->shedding |= sessions;
    feed->shed_ns = time_ns;
}

static void report_shedding(struct feed *feed) {
    mask_foreach(slot, TAKE(feed->shedding, 0)) {
        for (enum loss_kind kind = 0; kind <= LOSS_STACKS; kind++)
            feed_loss(feed, SLOT_MASK(slot), feed->shed_ns, kind, TAKE(feed->shed[kind][slot], 0),
                      SHED_CAUSE);
    }
}

void feed_sample(struct feed *feed, session_mask sessions, const struct sample_message *sample) {
    struct message message = {.type = MESSAGE_SAMPLE,
                              .sessions = sessions,
                              .time_ns = sample->sample.origin.time_ns,
                              .sample = *sample};
    struct sample *copy = &message.sample.sample;
    if (unlikely(feed->backlog_bytes > feed->limit_bytes / 4 * (sample->is_wait ? 1 : 3))) {
        shed(feed, sample->is_wait ? 0 : sessions, LOSS_SAMPLES, message.time_ns);
        shared_stack_abandon(sample->stack);
        return;
    }
    copy->stack_bytes = roots_trim(&feed->roots, copy, sample->register_mask);
    if (unlikely(feed->backlog_bytes > feed->limit_bytes / 2) &&
        copy->stack_bytes > SHED_STACK_BYTES) {
        shed(feed, sessions, LOSS_STACKS, message.time_ns);
        copy->stack_bytes = SHED_STACK_BYTES;
    }
    const char *cgroup = sample->cgroup ?: "";
    begin(feed, &message,
          8 * copy->chain_length + register_bytes(sample) + strlen(cgroup) + 1 + copy->stack_bytes);
    buffer_put(&feed->filling, copy->chain, 8 * copy->chain_length);
    buffer_put(&feed->filling, copy->registers, register_bytes(sample));
    buffer_put_string(&feed->filling, cgroup);
    buffer_put(&feed->filling, copy->stack, copy->stack_bytes);
    end(feed);
}

void feed_change(struct feed *feed, session_mask sessions, const struct change *change,
                 bool from_proc) {
    /* What a scan found is the repair for dropped changes, and its size is bounded by the host. */
    if (unlikely(feed->backlog_bytes > feed->limit_bytes) && !from_proc) {
        shed(feed, sessions, LOSS_RECORDS, change->time_ns);
        feed->dropped_changes = true;
        return;
    }
    struct message message = {.type = MESSAGE_CHANGE,
                              .sessions = sessions,
                              .time_ns = change->time_ns,
                              .change = *change,
                              .from_proc = from_proc};
    begin(feed, &message, strlen(change->text) + 1);
    buffer_put_string(&feed->filling, change->text);
    end(feed);
}

void feed_counts(struct feed *feed, session_mask sessions, const struct counts_message *counts,
                 const struct group_reading *sum, size_t event_count) {
    struct message message = {.type = MESSAGE_COUNTS, .sessions = sessions, .counts = *counts};
    if (unlikely(feed->backlog_bytes > feed->limit_bytes) && counts->owner == OWNER_TASK) {
        shed(feed, sessions, LOSS_RECORDS, monotonic_ns());
        return;
    }
    size_t size_bytes = offsetof(struct group_reading, values) + event_count * sizeof(uint64_t);
    begin(feed, &message, size_bytes);
    buffer_put(&feed->filling, sum, size_bytes);
    end(feed);
}

void feed_span(struct feed *feed, session_mask sessions, const struct span_message *span) {
    if (unlikely(feed->backlog_bytes > feed->limit_bytes) || !sessions) {
        shed(feed, sessions, LOSS_RECORDS, span->until_ns);
        shared_stack_unref(span->stack);
        return;
    }
    struct message message = {
        .type = MESSAGE_SPAN, .sessions = sessions, .time_ns = span->until_ns, .span = *span};
    begin(feed, &message, strlen(span->cgroup) + 1);
    buffer_put_string(&feed->filling, span->cgroup);
    end(feed);
}

void feed_loss(struct feed *feed, session_mask sessions, int64_t time_ns, enum loss_kind kind,
               uint64_t count, const char *cause) {
    if (count == 0 || sessions == 0)
        return;
    struct message message = {.type = MESSAGE_LOSS,
                              .sessions = sessions,
                              .time_ns = time_ns,
                              .loss = {kind, count, cause}};
    begin(feed, &message, 0);
    end(feed);
}

void feed_message(struct feed *feed, const struct message *message) {
    report_shedding(feed);
    begin(feed, message, 0);
    end(feed);
}

void feed_send(struct feed *feed) {
    report_shedding(feed);
    hand_over(feed);
}

static void raise_flag(struct feed *feed, bool *flag) {
    pthread_mutex_lock(&feed->lock);
    *flag = true;
    pthread_mutex_unlock(&feed->lock);
    pthread_cond_signal(&feed->changed);
}

void feed_poke(struct feed *feed) {
    raise_flag(feed, &feed->poked);
}

void feed_close(struct feed *feed) {
    raise_flag(feed, &feed->closed);
}

bool feed_receive(struct feed *feed, struct buffer *batch) {
    AUTO(buffer_free) struct buffer done = TAKE(*batch, (struct buffer){});
    pthread_mutex_lock(&feed->lock);
    feed->queued_bytes -= done.cap;
    done.len = 0;
    if (done.cap && feed->spare.len < SPARE_BATCHES)
        vec_push(&feed->spare, TAKE(done, (struct buffer){}));

    while (!feed->full.len && !feed->poked && !feed->closed)
        pthread_cond_wait(&feed->changed, &feed->lock);
    bool open = feed->full.len || !feed->closed;
    feed->poked = false;
    if (feed->full.len) {
        *batch = feed->full.items[0];
        memmove(feed->full.items, feed->full.items + 1, --feed->full.len * sizeof(*batch));
    }
    pthread_mutex_unlock(&feed->lock);
    return open;
}
