#include "offcpu/state_times.h"

/* Waits are classed by length, in quarters of an octave from a microsecond to about 16 s. */
#define CLASSES_PER_OCTAVE 4
#define CLASSES (24 * CLASSES_PER_OCTAVE)
#define SHORTEST_OCTAVE 10

/* An older stack says too little about what a thread does now. */
#define EXAMPLE_LIFE_NS (5 * NS_PER_SEC)

/* Waits that share a stack come close together, so only the newest entries are searched. */
#define SEARCHED_ENTRIES 16

/* A stretch ends at the first change of state after this. */
#define STRETCH_NS (250 * NS_PER_MSEC)

struct state_times state_times_open(enum wall_state state, int64_t time_ns) {
    return (struct state_times){{state}, time_ns, .stretch_ns = time_ns, .booked_ns = time_ns};
}

static struct state_times_entry entry_ref(struct state_times_entry entry) {
    shared_stack_ref(entry.stack);
    shared_stack_ref(entry.waker);
    return entry;
}

static void entry_unref(struct state_times_entry entry) {
    shared_stack_unref(entry.stack);
    shared_stack_unref(entry.waker);
}

void state_times_free(struct state_times *times) {
    entry_unref(times->present);
    shared_stack_unref(times->last_sample);
    vec_foreach(entry, &times->waits)
        entry_unref(*entry);
    vec_foreach(stack, &times->samples)
        shared_stack_unref(*stack);
    for (size_t i = 0; times->examples && i < (size_t)2 * CLASSES; i++)
        shared_stack_unref(times->examples[i]);
    for (size_t i = 0; times->skipped && i < WAIT_KINDS; i++)
        entry_unref(times->skipped[i]);
    vec_free(&times->waits);
    vec_free(&times->samples);
    free(times->examples);
    free(times->skipped);
}

static const struct state_times_entry kinds[WAIT_KINDS] = {
    {WALL_BLOCKED}, {WALL_BLOCKED, WAIT_DISK}, {WALL_RUNNABLE}, {WALL_RUNNABLE, WAIT_THROTTLED}};

static size_t kind_of(const struct state_times_entry *wait) {
    return (wait->state == WALL_RUNNABLE ? 2 : 0) + (wait->cause != WAIT_PLAIN);
}

static struct state_times_entry *skipped_of(struct state_times *times, size_t kind) {
    times->skipped = times->skipped ?: xmemdup(kinds, sizeof(kinds));
    return &times->skipped[kind];
}

static int class_of(int64_t length_ns) {
    uint64_t length = (uint64_t)MAX(length_ns, 1 << SHORTEST_OCTAVE);
    int octave = 63 - __builtin_clzll(length), quarter = (int)(length >> (octave - 2) & 3);
    return MIN((octave - SHORTEST_OCTAVE) * CLASSES_PER_OCTAVE + quarter, CLASSES - 1);
}

static struct shared_stack **examples_of_state(const struct state_times *times) {
    return times->examples + (times->present.state == WALL_BLOCKED ? CLASSES : 0);
}

static bool is_fresh(const struct shared_stack *stack, int64_t time_ns) {
    return stack && !stack->abandoned && time_ns - stack->time_ns < EXAMPLE_LIFE_NS;
}

/* The stack of the wait that came nearest in length, within a factor of two. */
static struct shared_stack *find_example(struct state_times *times, int64_t length_ns) {
    times->examples = times->examples ?: xnew(struct shared_stack *, (size_t)2 * CLASSES);
    struct shared_stack **examples = examples_of_state(times);
    for (int own = class_of(length_ns), step = 0; step <= 2 * CLASSES_PER_OCTAVE; step++) {
        int class = own + (step % 2 ? (step + 1) / 2 : -step / 2);
        if (class >= 0 && class < CLASSES && is_fresh(examples[class], times->entered_ns))
            return examples[class];
    }
    return NULL;
}

static struct span_message span_of(struct state_times_entry entry, int64_t since_ns,
                                   int64_t until_ns) {
    return (struct span_message){.since_ns = since_ns,
                                 .until_ns = until_ns,
                                 .total_ns = entry.total_ns,
                                 .state = entry.state,
                                 .cause = entry.cause,
                                 .stack = entry.stack,
                                 .waker = entry.waker,
                                 .borrowed = entry.borrowed};
}

static void send(const struct span_sink *sink, struct span_message span) {
    if (span.total_ns || span.is_last)
        sink->take(sink->context, &span);
    else
        span_message_unref(&span);
}

/* As with running, a stretch that has no sample of its own goes by the last one before it. */
static void share_skipped(struct state_times *times, struct state_times_entry *skipped) {
    int64_t weight_ns = 0;
    vec_foreach(entry, &times->waits)
        weight_ns += kind_of(entry) == kind_of(skipped) ? entry->weight_ns : 0;
    if (weight_ns == 0) {
        bool is_known = is_fresh(skipped->stack, times->stretch_ns);
        vec_push(&times->waits, entry_ref(is_known ? *skipped : kinds[kind_of(skipped)]))
            ->total_ns = TAKE(skipped->total_ns, 0);
    }
    vec_foreach(entry, &times->waits) {
        if (!weight_ns || kind_of(entry) != kind_of(skipped))
            continue;
        int64_t share_ns = (int64_t)((__int128_t)skipped->total_ns * entry->weight_ns / weight_ns);
        entry->total_ns += share_ns;
        skipped->total_ns -= share_ns;
        weight_ns -= entry->weight_ns;
    }
}

/* The time spent running is shared equally among the stretch's samples. They get their shares in
 * order, so that a window that cuts the stretch gets the stacks of its own part. */
static void end_stretch(struct state_times *times, const struct span_sink *sink) {
    for (size_t kind = 0; times->skipped && kind < WAIT_KINDS; kind++)
        if (times->skipped[kind].total_ns)
            share_skipped(times, &times->skipped[kind]);
    int64_t since_ns = TAKE(times->stretch_ns, times->booked_ns), until_ns = times->booked_ns;
    vec_foreach(entry, &times->waits)
        send(sink, span_of(*entry, since_ns, until_ns));
    times->waits.len = 0;

    if (times->running_ns == 0)
        return;
    if (times->samples.len == 0)
        vec_push(&times->samples, is_fresh(times->last_sample, since_ns)
                                      ? shared_stack_ref(times->last_sample)
                                      : NULL);
    vec_foreach(stack, &times->samples) {
        int64_t share_ns = times->running_ns / (vec_last(&times->samples) - stack + 1);
        int64_t length_ns =
            (int64_t)((__int128_t)(until_ns - since_ns) * share_ns / times->running_ns);
        struct state_times_entry running = {WALL_RUNNING, .stack = *stack, .total_ns = share_ns};
        send(sink, span_of(running, since_ns, since_ns + length_ns));
        times->running_ns -= share_ns;
        since_ns += length_ns;
    }
    times->samples.len = 0;
}

static void add_short_wait(struct state_times *times, struct state_times_entry wait) {
    if (wait.weight_ns && wait.stack) {
        struct state_times_entry *skipped = skipped_of(times, kind_of(&wait));
        shared_stack_replace(&skipped->stack, shared_stack_ref(wait.stack));
        shared_stack_replace(&skipped->waker, shared_stack_ref(wait.waker));
    }
    size_t count = times->waits.len;
    for (size_t i = 1; i <= MIN(count, SEARCHED_ENTRIES); i++) {
        struct state_times_entry *entry = &times->waits.items[count - i];
        if (entry->stack == wait.stack && kind_of(entry) == kind_of(&wait) &&
            entry->waker == wait.waker && entry->borrowed == wait.borrowed) {
            entry->total_ns += wait.total_ns;
            return;
        }
    }
    vec_push(&times->waits, entry_ref(wait));
}

/* A wait that has not ended may yet prove long. */
static void book(struct state_times *times, int64_t time_ns, bool ends,
                 const struct span_sink *sink) {
    if (time_ns <= times->booked_ns && !(ends && times->is_split))
        return;
    time_ns = MAX(time_ns, times->booked_ns);
    int64_t length_ns = time_ns - times->entered_ns;
    struct state_times_entry wait = times->present;
    wait.total_ns = time_ns - times->booked_ns;
    if (wait.state != WALL_RUNNING && times->borrows && (!wait.stack || wait.stack->abandoned)) {
        wait.stack = find_example(times, length_ns);
        wait.borrowed = wait.stack != NULL;
    }
    *(wait.state == WALL_RUNNING ? &times->running_ns : &times->booked.ns[kind_of(&wait)]) +=
        wait.total_ns;
    if (wait.state != WALL_RUNNING && ends && length_ns < LONG_WAIT_NS && !times->is_split) {
        add_short_wait(times, wait);
    } else if (wait.state != WALL_RUNNING) {
        end_stretch(times, sink);
        struct span_message span = span_of(entry_ref(wait), times->booked_ns, time_ns);
        times->is_split |= !ends && wait.state == WALL_BLOCKED;
        span.began_ns = times->is_split ? times->entered_ns : 0;
        span.is_last = times->is_split && ends;
        send(sink, span);
        times->stretch_ns = time_ns;
    }
    times->booked_ns = time_ns;
}

void state_times_enter(struct state_times *times, enum wall_state state, struct shared_stack *stack,
                       int64_t time_ns, const struct span_sink *sink) {
    book(times, time_ns, true, sink);
    if (times->booked_ns - times->stretch_ns > STRETCH_NS)
        end_stretch(times, sink);
    if (times->present.stack && times->examples)
        shared_stack_replace(&examples_of_state(times)[class_of(time_ns - times->entered_ns)],
                             TAKE_PTR(times->present.stack));
    entry_unref(TAKE(times->present, ((struct state_times_entry){state, .stack = stack})));
    times->entered_ns = times->booked_ns;
    times->is_split = false;
}

void state_times_add_sample(struct state_times *times, struct shared_stack *stack) {
    vec_push(&times->samples, stack);
    shared_stack_replace(&times->last_sample, shared_stack_ref(stack));
}

void state_times_set_cause(struct state_times *times) {
    if (times->present.cause != WAIT_PLAIN)
        return;
    size_t kind = kind_of(&times->present);
    times->present.cause = kinds[kind + 1].cause;
    times->booked.ns[kind] -= times->booked_ns - times->entered_ns;
    times->booked.ns[kind + 1] += times->booked_ns - times->entered_ns;
}

void state_times_skip(struct state_times *times, const struct wait_totals *totals, bool are_sampled,
                      int64_t time_ns, const struct span_sink *sink) {
    if (times->present.state != WALL_RUNNING)
        state_times_enter(times, WALL_RUNNING, NULL, times->booked_ns, sink);
    int64_t left_ns = MAX(time_ns - times->booked_ns, 0);
    times->booked_ns += left_ns;
    for (size_t kind = 0; kind < WAIT_KINDS; kind++) {
        struct state_times_entry wait = kinds[kind];
        wait.total_ns = CLAMP(totals->ns[kind] - times->booked.ns[kind], 0, left_ns);
        left_ns -= wait.total_ns;
        if (wait.total_ns && are_sampled)
            skipped_of(times, kind)->total_ns += wait.total_ns;
        else if (wait.total_ns)
            add_short_wait(times, wait);
    }
    times->running_ns += left_ns;
    times->booked = *totals;
}

void state_times_settle(struct state_times *times, int64_t time_ns, const struct span_sink *sink) {
    book(times, time_ns, false, sink);
    end_stretch(times, sink);
}
