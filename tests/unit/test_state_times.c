/* One thread's wall time on a simulated clock, and the pacing of its stacks. */
#include "capture/perf/rate_limit.h"
#include "offcpu/state_times.h"
#include "store/spans.h"
#include "unit.h"

#define PLACES 3

/* A stack's frame count stands for the place that it was taken at. */
struct books {
    int64_t of_place[PLACES + 1], of_state[WALL_STATES];
    size_t spans;
    struct span_message longest;
};

static void take(void *context, struct span_message *span) {
    struct books *books = context;
    assert_in_range(span->total_ns, 1, span->until_ns - span->since_ns);
    books->of_state[span->state] += span->total_ns;
    books->of_place[span->stack ? span->stack->traced.frame_count : PLACES] += span->total_ns;
    books->spans++;
    if (span->total_ns > books->longest.total_ns)
        books->longest = *span;
    shared_stack_unref(span->stack);
}

static struct shared_stack *stack_at(size_t place, int64_t time_ns) {
    struct shared_stack *stack = shared_stack_new(time_ns);
    stack->traced.frame_count = place;
    return stack;
}

static void waits_without_stacks_go_to_the_callers_of_similar_ones(void **state) {
    static const int64_t lengths_ns[PLACES] = {5000, 8000, 400000};
    struct books books = {};
    struct span_sink sink = {take, &books};
    AUTO(state_times_free) struct state_times times = state_times_open(WALL_RUNNING, 0);
    times.borrows = true;
    int64_t now_ns = 0, rounds = 30000;
    for (int64_t i = 0; i < rounds * PLACES; i++) {
        size_t place = (size_t)i % PLACES;
        now_ns += 1000;
        state_times_enter(&times, WALL_BLOCKED, i % 101 ? NULL : stack_at(place, now_ns), now_ns,
                          &sink);
        now_ns += lengths_ns[place];
        state_times_enter(&times, WALL_RUNNING, NULL, now_ns, &sink);
    }
    state_times_settle(&times, now_ns, &sink);

    assert_int_equal(books.of_state[WALL_RUNNING], rounds * PLACES * 1000);
    assert_int_equal(books.of_state[WALL_RUNNING] + books.of_state[WALL_BLOCKED], now_ns);
    for (size_t place = 0; place < PLACES; place++)
        assert_in_range(books.of_place[place], rounds * lengths_ns[place] / 100 * 99,
                        rounds * lengths_ns[place] / 100 * 101);
    assert_true(books.spans < (size_t)rounds / 10);
}

static void a_long_wait_has_exact_edges_and_borrows_from_no_short_one(void **state) {
    struct books books = {};
    struct span_sink sink = {take, &books};
    AUTO(state_times_free) struct state_times times = state_times_open(WALL_BLOCKED, 0);
    times.borrows = true;
    state_times_enter(&times, WALL_BLOCKED, stack_at(0, 10), 10, &sink);
    state_times_enter(&times, WALL_RUNNING, NULL, 5000, &sink);
    state_times_enter(&times, WALL_BLOCKED, NULL, 7000, &sink);
    state_times_enter(&times, WALL_RUNNING, NULL, 7000 + LONG_WAIT_NS, &sink);
    state_times_settle(&times, 9000 + LONG_WAIT_NS, &sink);
    assert_int_equal(books.longest.since_ns, 7000);
    assert_int_equal(books.longest.until_ns, 7000 + LONG_WAIT_NS);
    assert_null(books.longest.stack);
}

/* One wait of 1 ms, which stands for `weight_ns` of others. */
static void keep_wait(struct state_times *times, size_t place, int64_t weight_ns,
                      const struct span_sink *sink) {
    int64_t now_ns = times->booked_ns;
    state_times_enter(times, WALL_BLOCKED, stack_at(place, now_ns), now_ns, sink);
    times->present.weight_ns = weight_ns;
    state_times_enter(times, WALL_RUNNING, NULL, now_ns + NS_PER_MSEC, sink);
}

static void skip_msec(struct state_times *times, int64_t blocked_ms, int64_t all_ms,
                      bool are_sampled, const struct span_sink *sink) {
    struct wait_totals totals = times->booked;
    totals.ns[0] += blocked_ms * NS_PER_MSEC;
    state_times_skip(times, &totals, are_sampled, times->booked_ns + all_ms * NS_PER_MSEC, sink);
}

static void skipped_waits_are_shared_by_weight_and_later_go_by_the_last(void **state) {
    struct books books = {};
    struct span_sink sink = {take, &books};
    AUTO(state_times_free) struct state_times times = state_times_open(WALL_RUNNING, 0);
    keep_wait(&times, 0, 0, &sink);
    keep_wait(&times, 1, 100, &sink);
    skip_msec(&times, 40, 50, true, &sink);
    keep_wait(&times, 2, 300, &sink);
    state_times_settle(&times, times.booked_ns, &sink);
    assert_int_equal(books.of_place[0], NS_PER_MSEC);
    assert_int_equal(books.of_place[1], 11 * NS_PER_MSEC);
    assert_int_equal(books.of_place[2], 31 * NS_PER_MSEC);
    assert_int_equal(books.of_state[WALL_RUNNING], 10 * NS_PER_MSEC);

    skip_msec(&times, 5, 5, true, &sink);
    state_times_settle(&times, times.booked_ns, &sink);
    assert_int_equal(books.of_place[2], 36 * NS_PER_MSEC);
}

static void lost_waits_get_no_stack_and_no_more_than_the_time_that_passed(void **state) {
    struct books books = {};
    struct span_sink sink = {take, &books};
    AUTO(state_times_free) struct state_times times = state_times_open(WALL_RUNNING, 0);
    keep_wait(&times, 0, 100, &sink);
    skip_msec(&times, 90, 20, false, &sink);
    state_times_settle(&times, times.booked_ns, &sink);
    assert_int_equal(books.of_place[0], NS_PER_MSEC);
    assert_int_equal(books.of_place[PLACES], 20 * NS_PER_MSEC);
    assert_int_equal(books.of_state[WALL_BLOCKED], 21 * NS_PER_MSEC);
}

static void the_pace_keeps_to_its_budget_and_returns_to_every_switch(void **state) {
    struct rate_limit rate_limit = {};
    uint64_t period = 1, passed = 0, stacks = 0;
    int64_t now_ns = 0;
    for (; now_ns < 10 * NS_PER_SEC; now_ns += 10 * NS_PER_USEC) {
        if (++passed % period == 0) {
            rate_limit.samples++;
            stacks++;
        }
        period = rate_limit_review(&rate_limit, RATE_LIMIT_CPU_STACKS_PER_SEC, now_ns) ?: period;
    }
    assert_in_range(stacks, 10 * RATE_LIMIT_CPU_STACKS_PER_SEC / 2,
                    11 * RATE_LIMIT_CPU_STACKS_PER_SEC);
    for (; now_ns < 11 * NS_PER_SEC; now_ns += 250 * NS_PER_MSEC)
        period = rate_limit_review(&rate_limit, RATE_LIMIT_CPU_STACKS_PER_SEC, now_ns) ?: period;
    assert_int_equal(period, 1);
}

static void spans_round_trip_and_refuse_any_cut(void **state) {
    static const struct stored_span spans[] = {
        {1000, 2000, 1000000, 7, 3, WALL_BLOCKED},
        {900, 1000, 17, 0, UINT32_MAX, WALL_RUNNABLE, true, 300},
        {900, 1000, 50, 0, 4, WALL_RUNNING, false, 950},
    };
    AUTO(buffer_free) struct buffer bytes = {};
    AUTO(vec_free) struct stored_spans read = {};
    spans_encode(spans, ARRAY_LEN(spans), 900, &bytes);
    for (size_t size_bytes = 0; size_bytes < bytes.len; size_bytes++)
        assert_int_equal(spans_decode(cursor_over(bytes.data, size_bytes), 900, &read), -EBADMSG);
    assert_int_equal(spans_decode(cursor_over(bytes.data, bytes.len), 900, &read), 0);
    assert_int_equal(read.all.len, ARRAY_LEN(spans));
    for (size_t i = 0; i < ARRAY_LEN(spans); i++) {
        assert_memory_equal(&read.all.items[i], &spans[i],
                            offsetof(struct stored_span, borrowed) + 1);
        assert_int_equal(read.all.items[i].sampled_usec, spans[i].sampled_usec);
    }
    assert_int_equal(span_ns_before(&spans[0], 1250), 250000);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(waits_without_stacks_go_to_the_callers_of_similar_ones),
        cmocka_unit_test(a_long_wait_has_exact_edges_and_borrows_from_no_short_one),
        cmocka_unit_test(skipped_waits_are_shared_by_weight_and_later_go_by_the_last),
        cmocka_unit_test(lost_waits_get_no_stack_and_no_more_than_the_time_that_passed),
        cmocka_unit_test(the_pace_keeps_to_its_budget_and_returns_to_every_switch),
        cmocka_unit_test(spans_round_trip_and_refuse_any_cut),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
