/* Messages lie in a list of chunks, which have one size unless a very deep stack needs a multiple
 * of it. The consumer may read a chunk while the producer fills the rest of it, so sending often
 * takes no more memory than sending seldom. */
#include "record/record_queue.h"

#include "base/clock.h"

/* Many messages, and small enough to be in the cache when it is read. */
#define CHUNK_BYTES (256 * KIB)
#define LEAST_CHUNKS 8

/* For the messages that a caller waits for, and the reports of shedding that precede them. */
#define RESERVED_CHUNKS 2

#define SPARE_CHUNKS 4

/* A wake-up costs as much as ten samples, so fewer chunks wait for record_queue_send(). */
#define WAKING_CHUNKS 4

#define STALL_NS NS_PER_SEC

/* Enough for the innermost few callers. */
#define SHED_STACK_BYTES 512

#define SHED_CAUSE "perfd could not keep up"

struct queue_chunk {
    struct queue_chunk *next;
    size_t multiple, sent_bytes;
    struct process *forgotten;
    _Alignas(struct message) uint8_t messages[];
};

static size_t register_bytes(const struct sample_message *message) {
    return message->sample.register_abi ? 8 * (size_t)__builtin_popcountll(message->register_mask)
                                        : 0;
}

void message_open(struct message *message) {
    const char *data = (const char *)(message + 1);
    if (message->type == MESSAGE_SIDEBAND)
        message->sideband.record.text = data;
    if (message->type == MESSAGE_SPAN)
        message->span.cgroup = data;
    if (message->type == MESSAGE_DEATH)
        message->death.cgroup = data;
    if (message->type == MESSAGE_SIZE)
        message->size.cgroup = data;
    if (message->type == MESSAGE_COUNTS)
        message->counts.cgroup = data + message->counts.reading_bytes;
    if (message->type == MESSAGE_SAMPLE) {
        struct sample *sample = &message->sample.sample;
        sample->chain = data;
        data += 8 * sample->chain_length;
        sample->registers = sample->register_abi ? data : NULL;
        message->sample.comm = data += register_bytes(&message->sample);
        message->sample.cgroup = data += strlen(data) + 1;
        message->sample.title = data += strlen(data) + 1;
        message->sample.probed = data += strlen(data) + 1;
        sample->stack = data + message->sample.probed_bytes;
    }
}

static size_t multiple_for(size_t size_bytes) {
    return (sizeof(struct queue_chunk) + size_bytes + CHUNK_BYTES - 1) / CHUNK_BYTES;
}

static struct queue_chunk *take_chunk(struct record_queue *queue, size_t multiple) {
    struct queue_chunk *chunk = queue->spare && multiple == 1
                                    ? TAKE(queue->spare, queue->spare->next)
                                    : xreallocarray(NULL, multiple, CHUNK_BYTES);
    *chunk = (struct queue_chunk){.multiple = multiple};
    queue->chunks += multiple;
    return chunk;
}

void record_queue_init(struct record_queue *queue, size_t limit_bytes) {
    *queue = (struct record_queue){
        .max_chunks = MAX(limit_bytes / CHUNK_BYTES, LEAST_CHUNKS),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .sent = PTHREAD_COND_INITIALIZER,
        .received = PTHREAD_COND_INITIALIZER,
    };
    queue->filling = queue->reading = take_chunk(queue, 1);
}

/* Needs the lock. */
static void publish(struct record_queue *queue) {
    struct queue_chunk *chunk = queue->filling;
    chunk->sent_bytes = queue->filled_bytes;
    while (queue->forgotten) {
        struct process *process = TAKE(queue->forgotten, queue->forgotten->next_forgotten);
        process->next_forgotten = TAKE(chunk->forgotten, process);
    }
}

static void free_chunks(struct queue_chunk *chunk) {
    while (chunk) {
        while (chunk->forgotten)
            free(TAKE(chunk->forgotten, chunk->forgotten->next_forgotten));
        free(TAKE(chunk, chunk->next));
    }
}

void record_queue_free(struct record_queue *queue) {
    publish(queue);
    free_chunks(queue->reading);
    free_chunks(queue->spare);
}

static bool is_over(const struct record_queue *queue, size_t quarters) {
    /* Relaxed: a stale count is only ever too high, since the producer alone raises it. */
    return atomic_load_explicit(&queue->chunks, memory_order_relaxed) >
           (queue->max_chunks - RESERVED_CHUNKS - 1) * quarters / 4;
}

/* Only the size of the result is set. */
static struct message *reserve(struct record_queue *queue, size_t data_bytes) {
    size_t size_bytes = (sizeof(struct message) + data_bytes + 7) & ~(size_t)7;
    if (multiple_for(queue->filled_bytes + size_bytes) > queue->filling->multiple) {
        pthread_mutex_lock(&queue->lock);
        publish(queue);
        queue->filling = queue->filling->next = take_chunk(queue, multiple_for(size_bytes));
        queue->filled_bytes = 0;
        pthread_mutex_unlock(&queue->lock);
        if (queue->chunks > WAKING_CHUNKS || is_over(queue, 1))
            pthread_cond_signal(&queue->sent);
    }
    struct message *message = (struct message *)(queue->filling->messages + queue->filled_bytes);
    message->size_bytes = (uint32_t)size_bytes;
    queue->filled_bytes += size_bytes;
    return message;
}

/* Returns where the caller is to put the `data_bytes`. */
static uint8_t *add(struct record_queue *queue, const struct message *message, size_t data_bytes) {
    struct message *copy = reserve(queue, data_bytes);
    queue->is_urgent = true;
    uint32_t size_bytes = copy->size_bytes;
    *copy = *message;
    copy->size_bytes = size_bytes;
    return (uint8_t *)(copy + 1);
}

static uint8_t *put(uint8_t *at, const void *data, size_t size_bytes) {
    return size_bytes ? mempcpy(at, data, size_bytes) : at;
}

static void shed(struct record_queue *queue, session_mask sessions, enum loss_kind kind,
                 uint64_t count, int64_t time_ns) {
    mask_foreach(slot, sessions)
        queue->shed[slot].counts[kind] += count;
    queue->shedding |= sessions;
    queue->shed_ns = MAX(queue->shed_ns, time_ns);
}

static void shed_time(struct record_queue *queue, session_mask sessions, int64_t since_ns,
                      int64_t until_ns) {
    mask_foreach(slot, sessions) {
        struct shed *shed = &queue->shed[slot];
        shed->since_ns = shed->since_ns ? MIN(shed->since_ns, since_ns) : since_ns;
        shed->until_ns = MAX(shed->until_ns, until_ns);
    }
    queue->shedding |= sessions;
}

static void report_shedding(struct record_queue *queue) {
    mask_foreach(slot, TAKE(queue->shedding, 0)) {
        struct shed shed = TAKE(queue->shed[slot], (struct shed){});
        struct message message = {
            .type = MESSAGE_LOSS, .sessions = SLOT_MASK(slot), .time_ns = queue->shed_ns};
        for (enum loss_kind kind = 0; kind < LOSS_KINDS; kind++) {
            message.loss = (__typeof__(message.loss)){kind, shed.counts[kind], SHED_CAUSE};
            if (shed.counts[kind])
                add(queue, &message, 0);
        }
        message.type = MESSAGE_GAP;
        message.gap = (struct gap_message){shed.since_ns, shed.until_ns, true, SHED_CAUSE};
        if (shed.since_ns)
            add(queue, &message, 0);
    }
}

void record_queue_sample(struct record_queue *queue, session_mask sessions,
                         const struct sample_message *sample) {
    const struct sample *raw = &sample->sample;
    int64_t time_ns = raw->origin.time_ns;
    bool is_wait = sample->value.type == VALUE_WAIT;
    bool is_take = value_is_take(&sample->value);
    /* What only ordinary users asked for never crowds out an administrator's samples. */
    size_t whole_quarters = sessions & ~queue->restricted ? 2 : 1;
    if (unlikely(is_over(queue, is_wait ? 1 : is_take ? 2 : whole_quarters + 1))) {
        shed(queue, is_wait ? 0 : sessions, is_take ? LOSS_RECORDS : LOSS_SAMPLES, 1, time_ns);
        shed_time(queue, is_wait || is_take ? 0 : sessions, time_ns, time_ns + NS_PER_USEC);
        shared_stack_abandon(sample->stack);
        return;
    }
    size_t stack_bytes = stack_bounds_trim(&queue->bounds, raw, sample->register_mask);
    if (unlikely(is_over(queue, whole_quarters)) && stack_bytes > SHED_STACK_BYTES) {
        shed(queue, sessions, LOSS_STACKS, 1, time_ns);
        stack_bytes = SHED_STACK_BYTES;
    }
    if (sample->process && !sample->process->is_sent) /* the consumer reads its neighbours */
        sample->process->is_sent = true;
    const char *comm = sample->comm ?: "", *cgroup = sample->cgroup ?: "";
    const char *title = sample->title ?: "";
    size_t comm_bytes = strlen(comm) + 1, cgroup_bytes = strlen(cgroup) + 1;
    size_t title_bytes = strlen(title) + 1, chain_bytes = 8 * raw->chain_length;
    size_t saved_bytes = register_bytes(sample);
    struct message *message = reserve(queue, chain_bytes + saved_bytes + comm_bytes + cgroup_bytes +
                                                 title_bytes + sample->probed_bytes + stack_bytes);
    message->type = MESSAGE_SAMPLE;
    message->sessions = sessions;
    message->time_ns = time_ns;
    message->sample = *sample;
    message->sample.sample.stack_bytes = stack_bytes;
    uint8_t *at = put((uint8_t *)(message + 1), raw->chain, chain_bytes);
    at = put(at, raw->registers, saved_bytes);
    at = put(put(put(at, comm, comm_bytes), cgroup, cgroup_bytes), title, title_bytes);
    put(put(at, sample->probed, sample->probed_bytes), raw->stack, stack_bytes);
}

static void wait_for_room(struct record_queue *queue) {
    pthread_mutex_lock(&queue->lock);
    while (is_over(queue, 1) && !queue->stalled) {
        struct timespec until = timespec_from_ns(monotonic_ns() + STALL_NS);
        queue->stalled =
            pthread_cond_clockwait(&queue->received, &queue->lock, CLOCK_MONOTONIC, &until) != 0;
    }
    pthread_mutex_unlock(&queue->lock);
}

void record_queue_sideband(struct record_queue *queue, session_mask sessions,
                           const struct sideband_message *sideband) {
    const struct sideband_record *record = &sideband->record;
    if (sideband->from_proc && is_over(queue, 1))
        wait_for_room(queue);
    if (unlikely(is_over(queue, 4))) {
        shed(queue, sessions, LOSS_RECORDS, 1, record->time_ns);
        queue->dropped_sideband = true;
        return;
    }
    if (sideband->process)
        sideband->process->is_sent = true;
    if (sideband->parent)
        sideband->parent->is_sent = true;
    struct message message = {.type = MESSAGE_SIDEBAND,
                              .sessions = sessions,
                              .time_ns = record->time_ns,
                              .sideband = *sideband};
    size_t text_bytes = strlen(record->text) + 1;
    put(add(queue, &message, text_bytes), record->text, text_bytes);
}

void record_queue_counts(struct record_queue *queue, session_mask sessions,
                         const struct counts_message *counts, const struct group_reading *sum,
                         size_t event_count) {
    if (unlikely(is_over(queue, 4))) {
        shed(queue, sessions, LOSS_RECORDS, 1, 0);
        return;
    }
    struct message message = {.type = MESSAGE_COUNTS, .sessions = sessions, .counts = *counts};
    size_t size_bytes = offsetof(struct group_reading, values) + event_count * sizeof(uint64_t);
    const char *cgroup = counts->cgroup ?: "";
    message.counts.reading_bytes = (uint32_t)size_bytes;
    uint8_t *at = add(queue, &message, size_bytes + strlen(cgroup) + 1);
    put(put(at, sum, size_bytes), cgroup, strlen(cgroup) + 1);
}

void record_queue_span(struct record_queue *queue, session_mask sessions,
                       const struct span_message *span) {
    if (unlikely(is_over(queue, 4)) || !sessions) {
        shed(queue, sessions, LOSS_RECORDS, 1, span->until_ns);
        shed_time(queue, sessions, span->since_ns, span->until_ns);
        span_message_unref(span);
        return;
    }
    struct message message = {
        .type = MESSAGE_SPAN, .sessions = sessions, .time_ns = span->until_ns, .span = *span};
    size_t cgroup_bytes = strlen(span->cgroup) + 1;
    put(add(queue, &message, cgroup_bytes), span->cgroup, cgroup_bytes);
}

void record_queue_death(struct record_queue *queue, session_mask sessions, int64_t time_ns,
                        const struct death_message *death) {
    if (unlikely(is_over(queue, 4))) {
        shed(queue, sessions, LOSS_RECORDS, 1, time_ns);
        return;
    }
    struct message message = {
        .type = MESSAGE_DEATH, .sessions = sessions, .time_ns = time_ns, .death = *death};
    size_t cgroup_bytes = strlen(death->cgroup) + 1;
    put(add(queue, &message, cgroup_bytes), death->cgroup, cgroup_bytes);
}

void record_queue_size(struct record_queue *queue, session_mask sessions, int64_t time_ns,
                       const struct size_message *size) {
    struct message message = {
        .type = MESSAGE_SIZE, .sessions = sessions, .time_ns = time_ns, .size = *size};
    size_t cgroup_bytes = strlen(size->cgroup) + 1;
    if (unlikely(is_over(queue, 4)))
        shed(queue, sessions, LOSS_RECORDS, 1, time_ns);
    else
        put(add(queue, &message, cgroup_bytes), size->cgroup, cgroup_bytes);
}

void record_queue_holding(struct record_queue *queue, session_mask sessions, int64_t time_ns,
                          const struct holding_message *holding) {
    struct message message = {
        .type = MESSAGE_HOLDING, .sessions = sessions, .time_ns = time_ns, .holding = *holding};
    if (unlikely(is_over(queue, 4)))
        shed(queue, sessions, LOSS_RECORDS, 1, time_ns);
    else if (sessions)
        add(queue, &message, 0);
}

void record_queue_loss(struct record_queue *queue, session_mask sessions, int64_t time_ns,
                       enum loss_kind kind, uint64_t count, const char *cause) {
    struct message message = {.type = MESSAGE_LOSS,
                              .sessions = sessions,
                              .time_ns = time_ns,
                              .loss = {kind, count, cause}};
    if (count && is_over(queue, 4))
        shed(queue, sessions, kind, count, time_ns);
    else if (count && sessions)
        add(queue, &message, 0);
}

void record_queue_gap(struct record_queue *queue, session_mask sessions, struct gap_message gap) {
    if (is_over(queue, 4))
        shed_time(queue, sessions, gap.since_ns, gap.until_ns);
    else if (sessions)
        add(queue, &(struct message){.type = MESSAGE_GAP, .sessions = sessions, .gap = gap}, 0);
}

void record_queue_message(struct record_queue *queue, const struct message *message) {
    bool is_of_task = message->type == MESSAGE_EXIT || message->type == MESSAGE_DESCRIBED;
    if (message->type < MESSAGE_START && is_over(queue, 4)) {
        shed(queue, is_of_task ? message->sessions : 0, LOSS_RECORDS, 1, message->time_ns);
        return;
    }
    if (is_of_task)
        message->task.process->is_sent = true;
    else
        report_shedding(queue);
    add(queue, message, 0);
}

void record_queue_forget(struct record_queue *queue, struct process *process) {
    if (process->is_sent)
        process->next_forgotten = TAKE(queue->forgotten, process);
    else
        free(process);
}

void record_queue_send(struct record_queue *queue) {
    queue->is_urgent = false;
    /* Only the producer changes what this reads. */
    if (queue->filling->sent_bytes == queue->filled_bytes && !queue->forgotten)
        return;
    pthread_mutex_lock(&queue->lock);
    publish(queue);
    pthread_mutex_unlock(&queue->lock);
    pthread_cond_signal(&queue->sent);
}

static void raise_flag(struct record_queue *queue, bool *flag) {
    pthread_mutex_lock(&queue->lock);
    *flag = true;
    pthread_mutex_unlock(&queue->lock);
    pthread_cond_signal(&queue->sent);
}

void record_queue_poke(struct record_queue *queue) {
    raise_flag(queue, &queue->poked);
}

void record_queue_close(struct record_queue *queue) {
    raise_flag(queue, &queue->closed);
}

static bool has_unread(const struct record_queue *queue) {
    return queue->read_bytes < queue->reading->sent_bytes || queue->reading->forgotten;
}

static void retire_chunk(struct record_queue *queue) {
    struct queue_chunk *chunk = TAKE(queue->reading, queue->reading->next);
    size_t spares = 0;
    for (const struct queue_chunk *spare = queue->spare; spare; spare = spare->next)
        spares++;
    queue->read_bytes = 0;
    queue->chunks -= chunk->multiple;
    if (chunk->multiple == 1 && queue->chunks + spares < queue->max_chunks && spares < SPARE_CHUNKS)
        chunk->next = TAKE(queue->spare, chunk);
    else
        free(chunk);
    queue->stalled = false;
    pthread_cond_signal(&queue->received);
}

bool record_queue_receive(struct record_queue *queue, bool wait, struct message_batch *ret) {
    pthread_mutex_lock(&queue->lock);
    while (!has_unread(queue)) {
        if (queue->reading->next)
            retire_chunk(queue);
        else if (wait && !queue->poked && !queue->closed)
            pthread_cond_wait(&queue->sent, &queue->lock);
        else
            break;
    }
    bool any = TAKE(queue->poked, false) || has_unread(queue);
    struct queue_chunk *chunk = queue->reading;
    *ret =
        (struct message_batch){chunk->messages + queue->read_bytes,
                               chunk->sent_bytes - queue->read_bytes, TAKE_PTR(chunk->forgotten)};
    queue->read_bytes = chunk->sent_bytes;
    pthread_mutex_unlock(&queue->lock);
    return any;
}
