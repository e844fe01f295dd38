#include "record/holdings.h"

#include <xxhash.h>

#include "record/recording_internal.h"

/* A process that ends with less than this takes along what was not stored yet. */
#define LEAST_ENDING_BYTES (16 * MIB)
/* How long a slice leaves room for the release of a holding that was stored unseen. */
#define MAX_UNSEEN_NS (10 * NS_PER_SEC)
#define FULL_CAUSE "a session follows only so much memory, and the rest has no stacks"

struct holdings *recording_holdings(struct recording *recording) {
    return &recording->holdings;
}

struct holder *holder_find(struct recording *recording, enum holding_event event, int32_t pid) {
    return table_find(&recording->holdings.holders, (&(struct holder_key){pid, event}));
}

static void store_take(struct recording *recording, const struct holder *holder,
                       struct holding *holding) {
    holding->state = HOLDING_STORED;
    holding->taken_usec = recording_within_slice(recording, holding->taken_ns);
    slice_writer_holding(recording->writer,
                         &(struct stored_holding){{holding->taken_usec, holding->taken_usec,
                                                   holding->site, holder->key.event,
                                                   holding->was_found ? CHANGE_FOUND : CHANGE_TAKE},
                                                  holding->task,
                                                  holding->stack,
                                                  1,
                                                  holding->bytes});
}

static void store_release(struct recording *recording, const struct holder *holder,
                          const struct holding *holding, uint64_t bytes, int64_t time_ns,
                          enum holding_change change) {
    if (holding->state != HOLDING_STORED || !recording->writer)
        return;
    slice_writer_holding(
        recording->writer,
        &(struct stored_holding){{recording_within_slice(recording, time_ns), holding->taken_usec,
                                  holding->site, holder->key.event, change},
                                 .samples = bytes == holding->bytes,
                                 bytes});
}

/* One that was never seen was stored only because its slice closed, and is now taken back. */
void holding_release(struct recording *recording, struct holder *holder, struct holding *holding,
                     uint64_t bytes, int64_t time_ns) {
    bytes = MIN(bytes, holding->bytes);
    store_release(recording, holder, holding, bytes,
                  holding->seen_ns ? MAX(time_ns, holding->taken_ns) : holding->taken_ns,
                  CHANGE_RELEASE);
    holding->bytes -= bytes;
    holder->expected_bytes -= holding->seen_ns ? (int64_t)bytes : 0;
    if (holding->bytes)
        return;
    table_remove(&holder->all, holding);
    recording->holdings.count--;
}

struct holder *holdings_take(struct recording *recording, struct holder_key owner,
                             struct holding holding) {
    struct holdings *holdings = &recording->holdings;
    if (!(recording->options.held_events & 1U << owner.event))
        return NULL;
    struct holder *holder = table_find(&holdings->holders, &owner);
    struct holding *earlier = holder ? table_find(&holder->all, &holding.key) : NULL;
    if (earlier)
        holding_release(recording, holder, earlier, UINT64_MAX, holding.taken_ns);
    if (holdings->count >=
        (recording->options.hides_kernel ? HOLDINGS_ORDINARY_MAX : HOLDINGS_MAX)) {
        recording_add_loss(recording, holding.taken_ns, LOSS_RECORDS, 1, FULL_CAUSE);
        return NULL;
    }
    holder = table_put(&holdings->holders, &owner, NULL);
    *table_put(&holder->all, &holding.key, NULL) = holding;
    holder->has_unstored = true;
    holdings->count++;
    return holder;
}

static uint64_t hash_text(uint64_t hash, const char *text) {
    return hash_mix(hash, XXH3_64bits(text, strlen(text)));
}

/* It tells apart what totals do, and so not the threads that have one name. */
static uint64_t site_of(const struct holder *holder, const struct modules *modules,
                        const struct sample_message *sample, const struct traced_stack *stack) {
    const struct record_origin *origin = &sample->sample.origin;
    uint64_t hash = hash_mix((uint64_t)origin->pid << 32 | sample->uid,
                             (uint64_t)holder->key.event << 1 | (origin->pid == origin->tid));
    hash = hash_text(hash_text(hash_text(hash, sample->comm), sample->cgroup), sample->title);
    for (size_t i = 0; i < stack->frame_count; i++) {
        const struct unwind_frame *frame = &stack->frames[i];
        if (frame->module != UNWIND_NO_MODULE)
            hash = hash_mix(hash_mix(hash, frame->offset),
                            modules->all.items[frame->module & ~MODULE_ID_IS_OWN].serial);
    }
    return hash >> (64 - HOLDING_SITE_BITS);
}

static struct holding trace(struct recording *recording, const struct holder *holder,
                            const struct modules *modules, const struct sample_message *sample,
                            const struct traced_stack *stack) {
    return (struct holding){
        .site = site_of(holder, modules, sample, stack),
        .taken_ns = sample->sample.origin.time_ns,
        .task = recording_sample_task(recording, sample),
        .stack = slice_modules_stack(&recording->modules, modules, stack),
        .state = HOLDING_TRACED,
    };
}

void holdings_trace(struct recording *recording, enum holding_event event, const uint64_t *keys,
                    size_t key_count, const struct modules *modules,
                    const struct sample_message *sample, const struct traced_stack *stack) {
    struct ended_key key = {{sample->sample.origin.pid, event}, sample->sample.origin.time_ns};
    struct ended_take *ended = table_find(&recording->holdings.ended, &key);
    struct holding traced = {};
    if (ended && recording->writer) {
        const struct holder gone = {key.holder};
        traced = trace(recording, &gone, modules, sample, stack);
        traced.bytes = ended->bytes;
        store_take(recording, &gone, &traced);
        store_release(recording, &gone, &traced, traced.bytes, ended->ended_ns, CHANGE_END);
    }
    if (ended)
        table_remove(&recording->holdings.ended, ended);

    struct holder *holder = table_find(&recording->holdings.holders, &key.holder);
    bool has_moved = holder && key.taken_ns <= holder->moved_ns;
    /* Backwards, since a release moves the last holding. */
    for (size_t i = !holder ? 0 : has_moved ? holder->all.len : key_count; i-- > 0;) {
        struct holding *holding =
            has_moved ? &holder->all.items[i] : table_find(&holder->all, &keys[i]);
        if (!holding || holding->state != HOLDING_WAITING || holding->taken_ns != key.taken_ns)
            continue;
        if (!recording->writer) {
            holding_release(recording, holder, holding, UINT64_MAX, 0);
            continue;
        }
        if (traced.state == HOLDING_WAITING)
            traced = trace(recording, holder, modules, sample, stack);
        holding->site = traced.site;
        holding->task = traced.task;
        holding->stack = traced.stack;
        holding->state = HOLDING_TRACED;
    }
}

void holdings_take_heap(struct recording *recording, const struct sample_message *sample) {
    const struct record_origin *origin = &sample->sample.origin;
    if (sample->value.amount)
        holdings_take(recording, (struct holder_key){origin->pid, HOLDING_HEAP},
                      (struct holding){sample->value.address,
                                       MIN(sample->value.amount, HOLDING_MAX_BYTES),
                                       .taken_ns = origin->time_ns, .seen_ns = origin->time_ns,
                                       .was_found = sample->value.type == VALUE_HEAP_FOUND});
}

void holdings_trace_heap(struct recording *recording, const struct modules *modules,
                         const struct sample_message *sample, const struct traced_stack *stack) {
    holdings_trace(recording, HOLDING_HEAP, &sample->value.address, 1, modules, sample, stack);
}

void holder_drop(struct holdings *holdings, struct holder *holder) {
    holdings->count -= holder->all.len;
    table_free(&holder->all);
    table_remove(&holdings->holders, holder);
}

/* A process that is killed for its size may have taken much of it in its last second. */
void holdings_end_process(struct recording *recording, int32_t pid, int64_t time_ns) {
    for (enum holding_event event = 0; event < HOLDING_EVENTS; event++) {
        struct holder *holder = holder_find(recording, event, pid);
        if (!holder)
            continue;
        uint64_t bytes = 0;
        vec_foreach(holding, &holder->all)
            bytes += holding->bytes;
        vec_foreach(holding, &holder->all) {
            bool is_kept = bytes >= LEAST_ENDING_BYTES || holding->seen_ns;
            int64_t ended_ns = MAX(time_ns, holding->taken_ns);
            if (holding->state == HOLDING_WAITING && is_kept) {
                struct ended_key key = {holder->key, holding->taken_ns};
                struct ended_take *ended = table_put(&recording->holdings.ended, &key, NULL);
                ended->bytes += holding->bytes;
                ended->ended_ns = ended_ns;
            }
            if (holding->state == HOLDING_TRACED && is_kept)
                store_take(recording, holder, holding);
            store_release(recording, holder, holding, holding->bytes, ended_ns, CHANGE_END);
        }
        holder_drop(&recording->holdings, holder);
    }
}

void holdings_take_message(struct recording *recording, const struct holding_message *message,
                           int64_t time_ns) {
    struct holder *holder = holder_find(recording, message->event, message->pid);
    struct holding *holding = holder ? table_find(&holder->all, &message->address) : NULL;
    if (message->action == HOLDING_RELEASE && holding && message->size_bytes)
        holding_release(recording, holder, holding, message->size_bytes, time_ns);
    if (message->action == HOLDING_MISS && recording->writer)
        slice_writer_holding_gap(
            recording->writer,
            &(struct holding_gap){message->event,
                                  recording_within_slice(recording, message->since_ns),
                                  recording_within_slice(recording, time_ns) + 1, message->cause});
}

void holdings_store(struct recording *recording, bool closes) {
    vec_foreach(holder, &recording->holdings.holders) {
        if (!TAKE(holder->has_unstored, false))
            continue;
        vec_foreach(holding, &holder->all) {
            if (holding->state == HOLDING_TRACED && (holding->seen_ns || closes))
                store_take(recording, holder, holding);
            holder->has_unstored |= holding->state != HOLDING_STORED;
        }
    }
}

int64_t holdings_earliest_ns(const struct holdings *holdings) {
    int64_t earliest_ns = INT64_MAX, latest_ns = 0;
    vec_foreach(holder, &holdings->holders) {
        vec_foreach(holding, &holder->all) {
            if (!holding->seen_ns) {
                earliest_ns = MIN(earliest_ns, holding->taken_ns);
                latest_ns = MAX(latest_ns, holding->taken_ns);
            }
        }
    }
    return MAX(earliest_ns, latest_ns - MAX_UNSEEN_NS);
}

void holdings_forget_slice(struct holdings *holdings) {
    vec_foreach(holder, &holdings->holders) {
        for (size_t i = holder->has_unstored ? holder->all.len : 0; i-- > 0;) {
            if (holder->all.items[i].state == HOLDING_TRACED) {
                table_remove(&holder->all, &holder->all.items[i]);
                holdings->count--;
            }
        }
    }
}

void holdings_free(struct holdings *holdings) {
    vec_foreach(holder, &holdings->holders)
        table_free(&holder->all);
    table_free(&holdings->holders);
    table_free(&holdings->ended);
}
