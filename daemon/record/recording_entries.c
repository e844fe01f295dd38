#include <xxhash.h>

#include "kernel/cpus.h"
#include "record/recording_internal.h"

#define MAX_RECENT_TASKS 65536

static uint32_t event_of_stream(const struct recording *recording, uint32_t stream) {
    uint32_t event = 0;
    while (event + 1 < recording->options.event_count &&
           recording->options.events[event].stream != stream)
        event++;
    return event;
}

void recording_expect_sample(struct recording *recording, const struct sample_value *value) {
    recording->expected_values[event_of_stream(recording, value->stream)] += value->amount;
}

static struct recent_task *recent_task(const struct recording *recording, int32_t tid) {
    return recording->recent_tasks.items + ((size_t)tid & (recording->recent_tasks.len - 1));
}

void recording_prefetch_task(const struct recording *recording, int32_t tid) {
    if (recording->recent_tasks.len) {
        __builtin_prefetch(&recent_task(recording, tid)->sequence);
        __builtin_prefetch(&recent_task(recording, tid)->id);
    }
}

void recording_set_containers(struct recording *recording, struct container_cache *containers) {
    recording->containers = containers;
}

uint32_t recording_store_task(struct recording *recording, struct task task) {
    struct container_names names;
    container_cache_find(recording->containers, task.cgroup, &names);
    task.owner.container = names.container.text;
    task.owner.pod = names.pod.text;
    return slice_writer_task(recording->writer, &task);
}

uint32_t recording_sample_task(struct recording *recording, const struct sample_message *sample) {
    const struct record_origin *origin = &sample->sample.origin;
    uint64_t text_hash = hash_mix(XXH3_64bits(sample->cgroup, strlen(sample->cgroup)) +
                                      sample->uid + sample->has_uid,
                                  XXH3_64bits(sample->title, strlen(sample->title)));
    struct recent_task *recent =
        recording->recent_tasks.len ? recent_task(recording, origin->tid) : NULL;
    if (recent && recent->sequence == recording->name.sequence && recent->tid == origin->tid &&
        recent->pid == origin->pid && recent->named_ns == sample->named_ns &&
        recent->text_hash == text_hash && streq(recent->comm, sample->comm))
        return recent->id;

    char spare[COMM_BYTES];
    struct task task = {origin->pid,
                        origin->tid,
                        recording_usec(recording, sample->named_ns),
                        sample->comm[0] ? sample->comm
                                        : task_history_comm(NULL, origin->tid, spare),
                        sample->cgroup,
                        sample->title,
                        {sample->has_uid, sample->uid}};
    uint32_t id = recording_store_task(recording, task);
    if (id >= recording->recent_tasks.len / 2 && recording->recent_tasks.len < MAX_RECENT_TASKS)
        vec_resize(&recording->recent_tasks, MAX(2 * recording->recent_tasks.len, 64));
    recent = recent_task(recording, origin->tid);
    *recent = (struct recent_task){
        recording->name.sequence, sample->named_ns, text_hash, origin->pid, origin->tid, .id = id};
    memcpy(recent->comm, sample->comm, strnlen(sample->comm, COMM_BYTES - 1));
    return id;
}

void recording_add_sample(struct recording *recording, const struct modules *modules,
                          const struct sample_message *sample, const struct traced_stack *stack) {
    if (!recording->writer) {
        recording_drop_samples(recording, 1);
        return;
    }
    const struct record_origin *origin = &sample->sample.origin;
    /* It has waited since before the step, so this slice has no place for its true time. */
    if (unlikely(origin->time_ns < recording->stepped_ns)) {
        recording_add_loss(recording, recording->stepped_ns, LOSS_SAMPLES, 1, CLOCK_CAUSE);
        return;
    }
    struct stored_sample stored = {
        .time_usec = recording_within_slice(recording, origin->time_ns),
        .period = sample->value.amount,
        .task = recording_sample_task(recording, sample),
        .stack = slice_modules_stack(&recording->modules, modules, stack),
        .event = event_of_stream(recording, sample->value.stream),
    };
    if (sampled_code_is_new(&recording->code, stored.stack) && !stack->kernel_count)
        sampled_code_note(&recording->code, modules, stack->frames, stack->frame_count, origin);
    slice_writer_sample(recording->writer, origin->cpu, &stored);
    recording->event_samples[stored.event]++;
    recording->event_values[stored.event] += stored.period;
    atomic_fetch_add_explicit(&recording->samples, 1, memory_order_relaxed); /* only a statistic */
}

void recording_add_counts(struct recording *recording, const struct counts_message *counts,
                          const uint64_t *words) {
    struct counts_message kept = *counts;
    kept.cgroup = strings_keep(&recording->counted_cgroups, counts->cgroup ?: "");
    for (uint32_t i = 0; i < recording->options.counter_count; i++) {
        const struct recording_counter *counter = &recording->options.counters[i];
        if (counter->stream == counts->stream)
            vec_push(&recording->counts, {kept,
                                          {.counter = i,
                                           .value = words[2 + counter->index],
                                           .enabled_ns = words[0],
                                           .running_ns = words[1]}});
    }
}

static void store_count(struct recording *recording, struct held_count *held) {
    const struct counts_message *owner = &held->owner;
    char spare[COMM_BYTES];
    struct task task = {owner->pid,
                        owner->tid,
                        recording_usec(recording, owner->thread.since_ns),
                        task_history_comm(&owner->thread, owner->tid, spare),
                        owner->cgroup,
                        .owner = {owner->has_uid, owner->uid}};
    held->count.task = owner->owner == OWNER_NOBODY    ? COUNT_NOBODY
                       : owner->owner == OWNER_MACHINE ? COUNT_MACHINE
                                                       : recording_store_task(recording, task);
    slice_writer_count(recording->writer, owner->cpu, &held->count);

    bool added;
    struct cpu_place place = {owner->cpu};
    table_put(&recording->placed_cpus, &place.cpu, &added);
    if (added) {
        cpu_place_read("", place.cpu, &place.core, &place.socket);
        slice_writer_places(recording->writer, &place, 1);
    }
}

static void add_to_totals(struct recording *recording, const struct held_count *held) {
    const struct stored_count *count = &held->count;
    bool is_multiplexed = count->running_ns && count->running_ns < count->enabled_ns;
    if (held->owner.owner != OWNER_NOBODY)
        recording->counted[count->counter] +=
            is_multiplexed
                ? (uint64_t)((__uint128_t)count->value * count->enabled_ns / count->running_ns)
                : count->value;
}

void recording_end_interval(struct recording *recording, int64_t time_ns) {
    int64_t since_ns = TAKE(recording->interval_ns, time_ns);
    pthread_mutex_lock(&recording->lock);
    vec_foreach(held, &recording->counts)
        add_to_totals(recording, held);
    recording->counted_ns = time_ns;
    pthread_mutex_unlock(&recording->lock);
    if (recording->writer && recording->options.counter_count) {
        vec_foreach(held, &recording->counts)
            store_count(recording, held);
        slice_writer_end_interval(recording->writer, recording_usec(recording, since_ns),
                                  recording_usec(recording, time_ns));
    }
    vec_free(&recording->counts);
    strings_free(&recording->counted_cgroups);
    recording->counted_cgroups = (struct strings){};
}

void recording_add_exit(struct recording *recording, int64_t time_ns, int32_t pid, int32_t tid) {
    if (recording->writer)
        slice_writer_exit(recording->writer, recording_within_slice(recording, time_ns), pid, tid);
}

void recording_add_loss(struct recording *recording, int64_t time_ns, enum loss_kind kind,
                        uint64_t count, const char *cause) {
    recording->lost_samples += kind == LOSS_SAMPLES ? count : 0;
    recording->lost_records += kind == LOSS_RECORDS ? count : 0;
    if (kind == LOSS_SAMPLES || kind == LOSS_RECORDS || kind == LOSS_STACKS)
        recording_note_loss(recording, (struct unpublished_loss){kind, cause, count});
    /* Just before its time, so that a window which ends at that moment has it. */
    if (recording->writer)
        slice_writer_loss(recording->writer,
                          recording_within_slice(recording, time_ns - NS_PER_USEC), kind, count,
                          cause);
    else if (kind == LOSS_SAMPLES)
        recording->unstored_samples += count;
}

void recording_add_gap(struct recording *recording, const struct gap_message *gap) {
    vec_push(&recording->gaps, *gap);
}

void recording_store_gaps(struct recording *recording) {
    vec_foreach(gap, &recording->gaps) {
        /* Until the end of the microsecond that holds its last instant. */
        if (recording->writer)
            slice_writer_gap(recording->writer, recording_within_slice(recording, gap->since_ns),
                             recording_within_slice(recording, gap->until_ns) + 1, gap->partial,
                             gap->cause);
    }
    recording->gaps.len = 0;
}

bool recording_may_read(const struct recording *recording, uint32_t owner) {
    return !recording->options.hides_kernel || recording->options.subject.owner.uid == owner;
}

uint64_t recording_max_map_bytes(const struct recording *recording) {
    return recording->options.max_size_bytes / 4;
}

void recording_keep_map(struct recording *recording, struct perf_map *map) {
    slice_part_keep_map(&recording->part, map);
}
