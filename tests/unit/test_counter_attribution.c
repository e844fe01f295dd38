/* Counters on synthetic readings: who is charged for what, and how events are grouped. */
#include "capture/count_plan.h"
#include "capture/perf/counter_attribution.h"
#include "unit.h"

enum {
    FIRST = 100,
    SECOND = 101,
    BYSTANDER = 200,
    NOBODY = -2,
    MACHINE = -3
};
#define SESSION SLOT_MASK(3)

/* One CPU, whose one counted event goes up by 1 each nanosecond that the group is on. */
struct rig {
    struct record_queue queue;
    struct task_table tasks;
    struct counter_attribution attribution;
    struct group_reading truth;
    int64_t now_ns;
    int32_t running;
    struct group_reading sums[4]; /* of FIRST, SECOND, NOBODY and MACHINE */
};

static int set_up(void **state) {
    struct rig *rig = *state = xnew(struct rig, 1);
    record_queue_init(&rig->queue, GIB);
    rig->tasks.map.queue = &rig->queue;
    rig->attribution.count = 2;
    rig->now_ns = 1;
    rig->running = BYSTANDER;
    thread_map_join(&rig->tasks.map, FIRST, SESSION, 0);
    thread_map_add_thread(&rig->tasks.map, FIRST, FIRST, 0);
    thread_map_add_thread(&rig->tasks.map, FIRST, SECOND, 0);
    return 0;
}

static int tear_down(void **state) {
    struct rig *rig = *state;
    attribution_free(&rig->attribution);
    task_table_free(&rig->tasks);
    record_queue_free(&rig->queue);
    free(rig);
    return 0;
}

static struct record_origin origin_of(const struct rig *rig, int32_t tid) {
    return (struct record_origin){rig->now_ns, 0, tid == SECOND ? FIRST : tid, tid};
}

static void pass(struct rig *rig, uint64_t span_ns, bool on) {
    rig->now_ns += (int64_t)span_ns;
    rig->truth.enabled_ns += span_ns;
    rig->truth.running_ns += on ? span_ns : 0;
    rig->truth.values[1] += on ? span_ns : 0;
}

enum telling {
    WHOLE,
    REAPED,
    GROUP_OFF,
    ONLY_ARRIVAL,
    UNTOLD
};

static void switch_to(struct rig *rig, int32_t next, enum telling telling) {
    struct record_origin out = origin_of(rig, telling == REAPED ? RECORD_NO_TASK : rig->running);
    struct record_origin in = origin_of(rig, rig->running = next);
    rig->truth.values[0] += telling != GROUP_OFF;
    if (telling <= REAPED)
        attribution_reading(&rig->attribution, &rig->tasks, SESSION, &out, &rig->truth);
    struct sideband_record leaving = {
        SIDEBAND_SWITCH, out.pid, out.tid, .time_ns = rig->now_ns,
        .switched = {.out = true, .other_pid = in.pid, .other_tid = in.tid}};
    struct sideband_record arriving = {SIDEBAND_SWITCH, in.pid, in.tid, .time_ns = rig->now_ns,
                                       .switched = {.other_pid = out.pid, .other_tid = out.tid}};
    if (telling <= GROUP_OFF)
        attribution_switch(&rig->attribution, &rig->tasks, SESSION, &leaving);
    if (telling != UNTOLD)
        attribution_switch(&rig->attribution, &rig->tasks, SESSION, &arriving);
}

static struct group_reading *sum_of(struct rig *rig, int32_t owner) {
    assert_true(owner == FIRST || owner == SECOND || owner == NOBODY || owner == MACHINE);
    return &rig->sums[owner > 0 ? owner - FIRST : -owner];
}

/* Leaves the interval's own counts in the sums. */
static void end_interval(struct rig *rig, const struct record_origin *sampled) {
    rig->attribution.polled = rig->truth;
    rig->attribution.polled_ns = rig->now_ns;
    attribution_close(&rig->attribution, &rig->tasks, SESSION, sampled, 1, 0);
    memset(rig->sums, 0, sizeof(rig->sums));
    struct message_batch batch;
    record_queue_send(&rig->queue);
    record_queue_receive(&rig->queue, false, &batch);
    for (size_t at = 0; at < batch.size_bytes;) {
        const struct message *message = (const struct message *)(batch.messages + at);
        const struct counts_message *counts = &message->counts;
        assert_int_equal(message->type, MESSAGE_COUNTS);
        assert_int_equal(message->sessions, SESSION);
        int32_t owner = counts->owner == OWNER_TASK     ? counts->tid
                        : counts->owner == OWNER_NOBODY ? NOBODY
                                                        : MACHINE;
        memcpy(sum_of(rig, owner), message + 1, (2 + rig->attribution.count) * sizeof(uint64_t));
        at += message->size_bytes;
    }
}

static void each_thread_gets_exactly_its_own_slices(void **state) {
    struct rig *rig = *state;
    static const int32_t tids[] = {FIRST, SECOND, BYSTANDER, 0};
    uint64_t seed = 1;
    for (int interval = 0; interval < 20; interval++) {
        uint64_t expected[ARRAY_LEN(tids)] = {};
        for (int i = 0; i < 50; i++) {
            uint64_t who = test_random(&seed) % ARRAY_LEN(tids), span = test_random(&seed) % 1000;
            switch_to(rig, tids[who], i % 7 == 3 ? REAPED : WHOLE);
            pass(rig, span, true);
            expected[who] += span;
        }
        end_interval(rig, NULL);
        assert_int_equal(sum_of(rig, FIRST)->values[1], expected[0]);
        assert_int_equal(sum_of(rig, SECOND)->values[1], expected[1]);
        assert_int_equal(sum_of(rig, SECOND)->running_ns, expected[1]);
        assert_int_equal(sum_of(rig, NOBODY)->enabled_ns, 0);
    }
}

static void a_thread_that_never_switches_is_known_by_its_samples(void **state) {
    struct rig *rig = *state;
    pass(rig, 500, true);
    end_interval(rig, NULL);
    assert_int_equal(sum_of(rig, FIRST)->values[1], 0);
    pass(rig, 300, true);
    struct record_origin sampled = origin_of(rig, FIRST);
    end_interval(rig, &sampled);
    assert_int_equal(sum_of(rig, FIRST)->values[1], 800);
    pass(rig, 200, true);
    end_interval(rig, &sampled);
    assert_int_equal(sum_of(rig, FIRST)->values[1], 200);
}

static void lost_readings_are_charged_to_nobody(void **state) {
    struct rig *rig = *state;
    switch_to(rig, FIRST, WHOLE);
    pass(rig, 10, true);
    switch_to(rig, SECOND, UNTOLD);
    pass(rig, 20, true);
    attribution_lost(&rig->attribution, rig->now_ns);
    switch_to(rig, FIRST, WHOLE);
    pass(rig, 40, true);
    switch_to(rig, SECOND, WHOLE);
    pass(rig, 80, true);
    switch_to(rig, FIRST, UNTOLD); /* which only the poll reveals */
    pass(rig, 160, true);
    end_interval(rig, NULL);
    assert_int_equal(sum_of(rig, FIRST)->values[1], 40);
    assert_int_equal(sum_of(rig, SECOND)->values[1], 0);
    assert_int_equal(sum_of(rig, NOBODY)->enabled_ns, 10 + 20 + 80 + 160);
}

static void a_reading_missed_among_bystanders_is_no_loss(void **state) {
    struct rig *rig = *state;
    switch_to(rig, BYSTANDER, WHOLE);
    pass(rig, 10, true);
    switch_to(rig, BYSTANDER + 1, ONLY_ARRIVAL);
    pass(rig, 20, true);
    switch_to(rig, FIRST, WHOLE);
    pass(rig, 40, true);
    switch_to(rig, BYSTANDER, ONLY_ARRIVAL);
    pass(rig, 80, true);
    end_interval(rig, NULL);
    assert_int_equal(sum_of(rig, NOBODY)->enabled_ns, 40 + 80);
    assert_int_equal(sum_of(rig, FIRST)->values[1], 0);
}

static void a_group_that_takes_turns_gives_time_enabled_to_scale_by(void **state) {
    struct rig *rig = *state;
    switch_to(rig, FIRST, WHOLE);
    pass(rig, 100, true);
    pass(rig, 100, false);
    pass(rig, 100, true);
    switch_to(rig, SECOND, WHOLE);
    pass(rig, 10, true);
    pass(rig, 40, false);
    switch_to(rig, FIRST, GROUP_OFF);
    pass(rig, 70, false);
    pass(rig, 30, true);
    switch_to(rig, BYSTANDER, WHOLE);
    end_interval(rig, NULL);
    assert_int_equal(sum_of(rig, FIRST)->values[1], 200);
    assert_int_equal(sum_of(rig, FIRST)->running_ns, 200);
    assert_int_equal(sum_of(rig, FIRST)->enabled_ns, 400);
    assert_int_equal(sum_of(rig, SECOND)->running_ns, 0);
    assert_int_equal(sum_of(rig, SECOND)->enabled_ns, 50);
    assert_int_equal(sum_of(rig, NOBODY)->enabled_ns, 0);
}

static void a_package_event_is_no_threads_and_a_gauge_is_not_differenced(void **state) {
    struct rig *rig = *state;
    rig->attribution = (struct counter_attribution){.count = 1, .per_package = true};
    static const uint64_t levels[] = {50, 80, 60}, expected[] = {50, 30, 60};
    for (size_t i = 0; i < ARRAY_LEN(levels); i++) {
        rig->attribution.is_gauge = i == 2;
        rig->truth.values[0] = levels[i];
        pass(rig, 10, true);
        end_interval(rig, NULL);
        assert_int_equal(sum_of(rig, MACHINE)->values[0], expected[i]);
    }
}

/* A CPU with three counters, and without branch-misses. */
static int small_pmu(const struct event *events, size_t count) {
    size_t used = 0;
    for (size_t i = 0; i < count; i++) {
        if (streq(events[i].name, "branch-misses"))
            return -EOPNOTSUPP;
        used += events[i].class == EVENT_HARDWARE;
    }
    return used <= 3 ? 0 : -EOPNOTSUPP;
}

static void assert_planned(const char *list, const char *expected) {
    AUTO(vec_free) struct events events = {};
    AUTO(count_plan_free) struct count_plan plan = {};
    AUTO(buffer_free) struct buffer places = {};
    struct error err;
    assert_int_equal(events_parse("/nonexistent", list, &events, &err), 0);
    if (count_plan_make(&events, small_pmu, &plan, &err) < 0) {
        assert_non_null(strstr(err.message, expected));
        return;
    }
    vec_foreach(place, &plan.places) {
        buffer_printf(&places, place->supported ? "%zu.%zu " : "- ", place->group, place->index);
        if (place->supported)
            assert_string_equal(plan.groups.items[place->group].events.all.items[0].name,
                                "context-switches");
    }
    assert_string_equal(buffer_text(&places), expected);
}

static void hardware_events_never_share_the_software_group(void **state) {
    assert_planned("task-clock,cycles,cs,instructions,branch-misses,faults,branches,cache-misses",
                   "0.1 1.1 0.0 1.2 - 0.2 1.3 2.1 ");
    assert_planned("cycles,{instructions,branches},cache-misses", "0.1 1.1 1.2 0.2 ");
    assert_planned("{cycles,instructions,branches,cache-misses}", "cache-misses does not fit");
}

int main(void) {
#define RIGGED(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        RIGGED(each_thread_gets_exactly_its_own_slices),
        RIGGED(a_thread_that_never_switches_is_known_by_its_samples),
        RIGGED(lost_readings_are_charged_to_nobody),
        RIGGED(a_reading_missed_among_bystanders_is_no_loss),
        RIGGED(a_group_that_takes_turns_gives_time_enabled_to_scale_by),
        RIGGED(a_package_event_is_no_threads_and_a_gauge_is_not_differenced),
        cmocka_unit_test(hardware_events_never_share_the_software_group),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
