/* When triggers fire, on a clock of the test's own; and the notifications of that. */
#include <signal.h>

#include "base/file.h"
#include "pubsub/pubsub.h"
#include "trigger/alarm.h"
#include "trigger/findings.h"
#include "trigger/pressure.h"
#include "unit.h"

struct bench {
    struct condition condition;
    struct alarm alarm;
    struct metric_reading reading;
    int64_t cooldown_s;
};

static struct bench bench_for(const char *when, int64_t cooldown_s) {
    struct bench bench = {.reading = {1, NS_PER_SEC}, .cooldown_s = cooldown_s};
    struct error err;
    assert_int_equal(condition_parse(when, &bench.condition, &err), 0);
    assert_false(alarm_read(&bench.alarm, &bench.condition, bench.reading, false));
    return bench;
}

static bool step(struct bench *bench, int64_t length_ns, double rate) {
    bench->reading.time_ns += length_ns;
    bench->reading.total += rate * (double)length_ns / NS_PER_SEC;
    bool fires = alarm_read(&bench->alarm, &bench->condition, bench->reading, false);
    if (fires)
        bench->alarm.ready_ns = bench->reading.time_ns + bench->cooldown_s * NS_PER_SEC;
    return fires;
}

/* Each digit is a second's use, in cores. A ^ under it is a firing. */
static void play(struct bench *bench, const char *load, const char *expected) {
    char firings[64] = {};
    for (size_t i = 0; load[i]; i++)
        firings[i] = step(bench, NS_PER_SEC, (load[i] - '0') * 100) ? '^' : ' ';
    assert_string_equal(firings, expected);
}

static void a_condition_must_hold_for_each_second_of_its_length(void **state) {
    struct bench bench = bench_for("cpu > 200% for 3s", 1);
    play(&bench, "9909923330", //
         "        ^ ");
}

static void it_fires_once_for_a_spell_however_long(void **state) {
    struct bench bench = bench_for("cpu > 200%", 1);
    play(&bench, "0333333303", //
         " ^       ^");
    assert_int_equal(bench.alarm.skipped, 0);
}

static void a_spell_in_the_cool_down_is_counted_or_fires_when_that_ends(void **state) {
    struct bench bench = bench_for("cpu > 200%", 6);
    play(&bench, "3030333330", //
         "^     ^   ");
    assert_int_equal(bench.alarm.skipped, 1);
}

static void a_fall_can_be_waited_for(void **state) {
    struct bench bench = bench_for("cpu < 50% for 2s", 1);
    play(&bench, "101000", //
         "    ^ ");
}

static void lost_samples_do_not_pass_for_a_fall_or_hide_a_rise(void **state) {
    struct bench fall = bench_for("cpu < 50%", 1), rise = bench_for("cpu > 50%", 1);
    fall.reading.lost = rise.reading.lost = 99;
    play(&fall, "00", " ^");
    play(&rise, "1", "^");
}

static void a_burst_is_averaged_over_about_a_second(void **state) {
    struct bench bench = bench_for("cpu > 200%", 1);
    assert_false(step(&bench, NS_PER_SEC / 4, 400));
    assert_false(step(&bench, NS_PER_SEC * 3 / 4, 0));
    assert_true(bench.alarm.spell.has_rate && bench.alarm.spell.rate == 100);
}

static void no_rate_is_taken_across_a_restart_or_a_silence(void **state) {
    struct bench bench = bench_for("cpu < 50%", 1);
    play(&bench, "11", "  ");
    bench.reading = (struct metric_reading){.series = 2};
    assert_false(step(&bench, 0, 0));
    assert_false(step(&bench, 5 * NS_PER_SEC, 0));
    assert_false(step(&bench, 60 * NS_PER_SEC, 0));
    play(&bench, "10", " ^");
}

static void only_the_named_signals_fire_and_not_during_the_cool_down(void **state) {
    struct condition condition;
    struct error err;
    struct alarm alarm = {.ready_ns = 10};
    assert_int_equal(condition_parse("signal SEGV", &condition, &err), 0);
    assert_false(alarm_signal(&alarm, &condition, SIGTERM, 10, false));
    assert_int_equal(alarm.skipped, 0);
    assert_false(alarm_signal(&alarm, &condition, SIGSEGV, 9, false));
    assert_false(alarm_signal(&alarm, &condition, SIGSEGV, 10, true));
    assert_true(alarm_signal(&alarm, &condition, SIGSEGV, 10, false));
    assert_int_equal(alarm.skipped, 2);
}

static void pressure_is_the_growth_of_the_chosen_line(void **state) {
    char dir[] = "/tmp/perfd-test-XXXXXX";
    AUTO_CLOSE int dir_fd = open(mkdtemp(dir), O_DIRECTORY | O_CLOEXEC);
    AUTO(pressure_free) struct pressure pressure = {.host_dir = dir};
    struct condition condition = bench_for("psi.io full > 1%", 1).condition;
    struct error err;
    assert_true(pressure_read(&pressure, &condition, 1, &err) < 0);
    assert_non_null(strstr(err.message, "CONFIG_PSI"));
    for (int i = 1; i <= 3; i++) {
        AUTO_FREE char *text = xasprintf("some avg10=9.00 total=%d\nfull avg10=1.00 total=%d\n",
                                         i * 900, 5000 + i * 100);
        assert_int_equal(file_replace(dir_fd, "io", text, strlen(text)), 0);
        assert_int_equal(pressure_read(&pressure, &condition, i, &err), 1);
    }
    assert_int_equal(pressure.stalled_usec, 200);
    file_remove_tree(AT_FDCWD, dir);
}

static void count_wake(void *context) {
    ++*(unsigned *)context;
}

static void a_full_queue_counts_what_it_drops_and_keeps_room_for_a_firing(void **state) {
    struct pubsub pubsub = {};
    unsigned wakes = 0;
    struct subscription slow = {
        .kinds = ~0U, .limit_bytes = 4 * KIB, .wake = count_wake, .context = &wakes};
    pubsub_subscribe(&pubsub, &slow);
    for (int pid = 0; pid < 1000; pid++)
        pubsub_publish(&pubsub, &(struct notification){.kind = NOTIFY_START, .process.pid = pid});
    pubsub_publish(&pubsub, &(struct notification){.kind = NOTIFY_FIRING, .text = "fired"});
    pubsub_publish(&pubsub, &(struct notification){.kind = NOTIFY_EXIT});
    assert_int_equal(wakes, 1);

    uint64_t missed = 0, heard = 0;
    const struct notification *notification;
    while ((notification = pubsub_next(&pubsub, &slow, &missed))->kind == NOTIFY_START)
        assert_int_equal(notification->process.pid, heard++);
    assert_string_equal(notification->text, "fired");
    assert_true(missed > 0 && heard + missed == 1000);
    assert_null(pubsub_next(&pubsub, &slow, &missed));
    assert_int_equal(missed, 1);
    pubsub_unsubscribe(&pubsub, &slow);
    pubsub_free(&pubsub);
}

/* Takes an answer with one finding. Returns the second at which it fires, or 0. */
static int64_t find(struct findings *findings, const char *when, const char *kind,
                    const char *service, int64_t since_s, int64_t until_s) {
    struct condition condition = bench_for(when, 0).condition;
    AUTO_JSON json_object *list = json_object_new_array();
    json_object *finding = json_set_object(list, NULL);
    json_set_text(finding, "kind", kind);
    json_set_text(finding, "service", service);
    json_set_int(finding, "since_usec", since_s * USEC_PER_SEC);
    json_set_int(finding, "until_usec", until_s * USEC_PER_SEC);
    findings_take(findings, &condition, list, (until_s - 70) * USEC_PER_SEC);
    struct seen_finding *next = findings_next(findings);
    return next && TAKE(next->is_new, false) ? next->since_usec / USEC_PER_SEC : 0;
}

static void a_finding_fires_once_however_often_it_is_found(void **state) {
    AUTO(findings_free) struct findings findings = {100 * USEC_PER_SEC};
    assert_int_equal(find(&findings, "finding", "stall", "web", 90, 95), 0);
    assert_int_equal(find(&findings, "finding", "spike", "web", 110, 112), 110);
    assert_int_equal(find(&findings, "finding", "stall", "web", 111, 115), 0);
    assert_int_equal(find(&findings, "finding", "spike", "db", 110, 112), 110);
    for (int64_t now_s = 130; now_s < 600; now_s += 10) /* it outlasts the windows */
        assert_int_equal(find(&findings, "finding", "spike", "web", MAX(110, now_s - 70), now_s),
                         0);
    assert_int_equal(find(&findings, "finding", "exit", "web", 580, 581), 580);
    assert_int_equal(find(&findings, "finding", "spike", "web", 620, 625), 620);
    assert_int_equal(findings.seen.len, 3);
}

static void a_trigger_for_stalls_ignores_other_findings(void **state) {
    AUTO(findings_free) struct findings findings = {};
    assert_int_equal(find(&findings, "stall", "spike", "web", 110, 112), 0);
    assert_int_equal(find(&findings, "stall", "stall", "web", 110, 113), 110);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_condition_must_hold_for_each_second_of_its_length),
        cmocka_unit_test(it_fires_once_for_a_spell_however_long),
        cmocka_unit_test(a_finding_fires_once_however_often_it_is_found),
        cmocka_unit_test(a_trigger_for_stalls_ignores_other_findings),
        cmocka_unit_test(a_spell_in_the_cool_down_is_counted_or_fires_when_that_ends),
        cmocka_unit_test(a_fall_can_be_waited_for),
        cmocka_unit_test(lost_samples_do_not_pass_for_a_fall_or_hide_a_rise),
        cmocka_unit_test(a_burst_is_averaged_over_about_a_second),
        cmocka_unit_test(no_rate_is_taken_across_a_restart_or_a_silence),
        cmocka_unit_test(only_the_named_signals_fire_and_not_during_the_cool_down),
        cmocka_unit_test(pressure_is_the_growth_of_the_chosen_line),
        cmocka_unit_test(a_full_queue_counts_what_it_drops_and_keeps_room_for_a_firing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
