#include "offcpu/state_times.h"

/* Waits are classed by length, in quarters of an octave from a microsecond to about 16 s. */
#define CLASSES_PER_OCTAVE 4
#define CLASSES (24 * CLASSES_PER_OCTAVE)
#define SHORTEST_OCTAVE 10

/* An older stack says too little about what a thread does now. */
#define EXAMPLE_LIFE_NS (5 * NS_PER_SEC)

/* Waits that share a stack come close together, so only the newest entries are searched. */
#define SEARCHED_ENTRIES 16

struct state_times state_times_open(enum wall_state state, int64_t time_ns) {
    return (struct state_times){state, time_ns, .stretch_ns = time_ns, .booked_ns = time_ns};
}

void state_times_free(struct state_times *times) {
    shared_stack_unref(times->stack);
    shared_stack_unref(times->last_sample);
    vec_foreach(entry, &times->waits)
        shared_stack_unref(entry->stack);
    vec_foreach(stack, &times->samples)
        shared_stack_unref(*stack);
    for (size_t i = 0; times->examples && i < (size_t)2 * CLASSES; i++)
        shared_stack_unref(times->examples[i]);
    vec_free(&times->waits);
    vec_free(&times->samples);
    free(times->examples);
}

static int class_of(int64_t length_ns) {
    uint64_t length = (uint64_t)MAX(length_ns, 1 << SHORTEST_OCTAVE);
    int octave = 63 - __builtin_clzll(length), quarter = (int)(length >> (octave - 2) & 3);
    return MIN((octave - SHORTEST_OCTAVE) * CLASSES_PER_OCTAVE + quarter, CLASSES - 1);
}

static struct shared_stack **examples_of_state(const struct state_times *times) {
    return times->examples + (times->state == WALL_BLOCKED ? CLASSES : 0);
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

static void send(const struct span_sink *sink, struct state_times_entry entry, int64_t since_ns,
                 int64_t until_ns) {
    if (entry.total_ns == 0) {
        shared_stack_unref(entry.stack);
        return;
    }
    sink->take(sink->context, &(struct span_message){.since_ns = since_ns,
                                                     .until_ns = until_ns,
                                                     .total_ns = entry.total_ns,
                                                     .state = entry.state,
                                                     .stack = entry.stack,
                                                     .borrowed = entry.borrowed});
}

/* The time spent running is shared equally among the stretch's samples. They get their shares in
 * order, so that a window that cuts the stretch gets the stacks of its own part. */
static void end_stretch(struct state_times *times, const struct span_sink *sink) {
    int64_t since_ns = TAKE(times->stretch_ns, times->booked_ns), until_ns = times->booked_ns;
    vec_foreach(entry, &times->waits)
        send(sink, *entry, since_ns, until_ns);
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
        send(sink, (struct state_times_entry){*stack, share_ns, WALL_RUNNING}, since_ns,
             since_ns + length_ns);
        times->running_ns -= share_ns;
        since_ns += length_ns;
    }
    times->samples.len = 0;
}

static void add_short_wait(struct state_times *times, struct state_times_entry wait) {
    size_t count = times->waits.len;
    for (size_t i = 1; i <= MIN(count, SEARCHED_ENTRIES); i++) {
        struct state_times_entry *entry = &times->waits.items[count - i];
        if (entry->stack == wait.stack && entry->state == wait.state &&
            entry->borrowed == wait.borrowed) {
            entry->total_ns += wait.total_ns;
            return;
        }
    }
    shared_stack_ref(vec_push(&times->waits, wait)->stack);
}

/* A wait that has not ended may yet prove long. */
static void book(struct state_times *times, int64_t time_ns, bool ends,
                 const struct span_sink *sink) {
    if (time_ns <= times->booked_ns)
        return;
    int64_t length_ns = time_ns - times->entered_ns;
    struct state_times_entry wait = {times->stack, time_ns - times->booked_ns, times->state};
    if (times->state != WALL_RUNNING && (!wait.stack || wait.stack->abandoned)) {
        wait.stack = find_example(times, length_ns);
        wait.borrowed = wait.stack != NULL;
    }
    if (times->state == WALL_RUNNING) {
        times->running_ns += wait.total_ns;
    } else if (ends && length_ns < LONG_WAIT_NS) {
        add_short_wait(times, wait);
    } else {
        end_stretch(times, sink);
        shared_stack_ref(wait.stack);
        send(sink, wait, times->booked_ns, time_ns);
        times->stretch_ns = time_ns;
    }
    times->booked_ns = time_ns;
}

void state_times_enter(struct state_times *times, enum wall_state state, struct shared_stack *stack,
                       int64_t time_ns, const struct span_sink *sink) {
    book(times, time_ns, true, sink);
    if (times->stack && times->examples)
        shared_stack_replace(&examples_of_state(times)[class_of(time_ns - times->entered_ns)],
                             TAKE_PTR(times->stack));
    shared_stack_replace(&times->stack, stack);
    times->state = state;
    times->entered_ns = time_ns;
}

void state_times_add_sample(struct state_times *times, struct shared_stack *stack) {
    vec_push(&times->samples, stack);
    shared_stack_replace(&times->last_sample, shared_stack_ref(stack));
}

void state_times_settle(struct state_times *times, int64_t time_ns, const struct span_sink *sink) {
    book(times, time_ns, false, sink);
    end_stretch(times, sink);
}
