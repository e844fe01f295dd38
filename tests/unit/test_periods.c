/* The periods at which events are sampled, against a model of the kernel's timers and counters. */
#include "unit.h"

#include <math.h>
#include <stdio.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "capture/perf/interrupt_code.h"
#include "capture/perf/period_levels.h"
#include "capture/perf/timer_periods.h"

static const uint32_t frequencies_hz[] = {1, 10, 29, 49, 50, 99, 100, 250, 499, 997, 1000, 10000};

static void the_timers_together_have_the_rate_that_was_asked_for(void **state) {
    for (uint64_t hz = 1; hz <= 100000; hz += 1 + hz / 8) {
        uint64_t period_ns = NS_PER_SEC / hz;
        struct periods periods = timer_periods(period_ns);
        double rate = 1 / (double)periods.all[0] + 1 / (double)periods.all[1];
        assert_true(fabs(rate * (double)period_ns - 1) < 1e-5);
    }
}

#define PHASES 250

/* Each of PHASES equal parts of a cycle is a function. So is each fifth of the cycle. */
static void check_work(uint32_t hz, uint64_t work_ns, uint64_t length_ns, uint64_t *seed) {
    struct periods periods = timer_periods(NS_PER_SEC / hz);
    uint64_t parts[PHASES] = {}, fifths[5] = {}, start_ns = test_random(seed) % (10 * NS_PER_SEC);
    length_ns -= length_ns % work_ns;
    for (size_t i = 0; i < periods.count; i++) {
        uint64_t first_ns = periods.all[i] - start_ns % periods.all[i];
        for (uint64_t ns = first_ns; ns <= length_ns; ns += periods.all[i]) {
            parts[ns % work_ns * PHASES / work_ns]++;
            fifths[ns % work_ns * 5 / work_ns]++;
        }
    }
    bool has_parts = work_ns / PHASES >= NS_PER_USEC; /* no real timer is more exact */
    double all = (double)length_ns * hz / 1e9;
    for (size_t i = 0; i < PHASES; i++)
        if ((has_parts && fabs((double)parts[i] - all / PHASES) > 3 * sqrt(all / PHASES) + 2) ||
            fabs((double)fifths[i % 5] - all / 5) > 2 * sqrt(all / 5) + 2)
            fail_msg("at %u Hz, work of %" PRIu64 " ns has %" PRIu64 " and %" PRIu64 " of %.0f", hz,
                     work_ns, parts[i], fifths[i % 5], all);
}

static void periodic_work_is_within_sampling_error_at_every_phase_and_rate(void **state) {
    uint64_t seed = 1;
    for (size_t i = 0; i < ARRAY_LEN(frequencies_hz); i++) {
        uint32_t hz = frequencies_hz[i];
        const uint64_t works_ns[] = {NS_PER_SEC, NS_PER_SEC / 10, NS_PER_SEC / 100,
                                     NS_PER_SEC / hz};
        for (size_t work = 0; work < ARRAY_LEN(works_ns); work++)
            for (uint64_t seconds = 1; seconds <= 4096 && seconds * hz < 1000000; seconds *= 4)
                check_work(hz, works_ns[work], seconds * NS_PER_SEC, &seed);
    }
}

/* One CPU's group of levels, as the kernel runs it. */
struct group {
    struct periods periods;
    struct period_levels levels;
    uint64_t counts[SPEC_MAX_PERIODS], limits[SPEC_MAX_PERIODS];
    uint64_t samples;
};

static void refill(struct group *group) {
    uint32_t grants[SPEC_MAX_PERIODS];
    levels_refill(&group->levels, &group->periods, grants);
    for (size_t i = 0; i < group->periods.count; i++)
        group->limits[i] += grants[i];
}

/* Returns what the samples of `events` events add up to. */
static uint64_t happen(struct group *group, uint64_t events) {
    uint64_t sum = 0;
    while (events-- > 0) {
        for (size_t i = group->periods.count; i-- > 0;) {
            if ((i && !group->limits[i]) || ++group->counts[i] % group->periods.all[i])
                continue;
            group->limits[i] -= i != 0;
            group->samples++;
            sum += levels_weigh(&group->levels, &group->periods, group->counts);
        }
    }
    return sum;
}

static void rare_events_are_all_sampled(void **state) {
    struct group group = {level_periods(24)};
    for (uint64_t tick = 0; tick < 10000; tick++) {
        refill(&group);
        assert_int_equal(happen(&group, tick % 12), tick % 12);
    }
}

static void both_parts_of_a_burst_get_their_share_whatever_its_size(void **state) {
    for (uint64_t size = 30; size < 40000; size = size * 2 + 1) {
        struct group group = {level_periods(24)};
        uint64_t bursts = 2000, start = 0, end = 0;
        for (uint64_t i = 0; i < bursts; i++) {
            refill(&group);
            start += happen(&group, size);
            end += happen(&group, size / 3);
        }
        uint64_t true_end = bursts * (size / 3);
        assert_true(fabs((double)start / (double)(bursts * size) - 1) < 0.02);
        assert_true(fabs((double)end / (double)true_end - 1) < 0.04);
    }
}

static void a_flood_of_events_gives_few_samples(void **state) {
    struct group group = {level_periods(24)};
    refill(&group);
    assert_in_range(happen(&group, 2500000), 2450000, 2550000);
    assert_in_range(group.samples, 500, 700);
}

static bool is_interrupt(const struct interrupt_code *code, uint64_t address) {
    uint64_t chain[] = {PERF_CONTEXT_KERNEL, 0xffffffff81000010, address};
    return interrupt_code_in_chain(code, &(struct sample){.chain = chain, .chain_length = 3});
}

static void an_idle_cpu_works_only_in_an_interrupt_or_a_softirq(void **state) {
    AUTO_CLOSE int fd = memfd_create("kallsyms", 0);
    dprintf(fd, "ffffffff81000000 T _stext\nffffffff81000000 T do_idle\n"
                "ffffffff81000100 T __irqentry_text_start\nffffffff81000100 T asm_exc_page_fault\n"
                "ffffffff81000108 T asm_common_interrupt\n"
                "ffffffff81000200 T __irqentry_text_end\nffffffff81000300 t handle_softirqs\n"
                "ffffffff81000400 T default_idle\nffffffff81000480 t fred_extint\n"
                "ffffffff81000500 T _etext\n");
    lseek(fd, 0, SEEK_SET);
    AUTO(vec_free) struct interrupt_code code = {};
    assert_int_equal(interrupt_code_read(fd, &code, NULL), 0);
    assert_true(is_interrupt(&code, 0xffffffff81000110));
    assert_true(is_interrupt(&code, 0xffffffff810003ff));
    assert_true(is_interrupt(&code, 0xffffffff81000490));
    assert_false(is_interrupt(&code, 0xffffffff81000104));
    assert_false(is_interrupt(&code, 0xffffffff81000400));
    assert_false(is_interrupt(&code, 0xffffffff81000020));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_timers_together_have_the_rate_that_was_asked_for),
        cmocka_unit_test(periodic_work_is_within_sampling_error_at_every_phase_and_rate),
        cmocka_unit_test(rare_events_are_all_sampled),
        cmocka_unit_test(both_parts_of_a_burst_get_their_share_whatever_its_size),
        cmocka_unit_test(a_flood_of_events_gives_few_samples),
        cmocka_unit_test(an_idle_cpu_works_only_in_an_interrupt_or_a_softirq),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
