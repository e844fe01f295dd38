/* Seeded histories of faults, each judged by simulation_oracle.c.
 *
 * PERFD_SIMULATION_HISTORIES sets how many there are. PERFD_SIMULATION_SEED runs just that one, and
 * prints what happens in it. */
#include <stdio.h>

#include "base/cleanup.h"
#include "base/log.h"
#include "simulation.h"

#define HISTORIES 2000
#define COMPACTED_ONE_IN 8
#define MOST_FAILURES 3
#define TICK_NS (250 * NS_PER_MSEC)
#define FLUSH_TICKS 4
#define FIRST_OFFSET_NS (INT64_C(1772334720) * NS_PER_SEC)

/* How long after the last fault the recording may take to begin a slice again. */
#define RECOVERY_NS (2750 * NS_PER_MSEC)

struct history {
    uint64_t random;
    bool is_traced;
    struct truth truth;
    struct sim_disk disk;
    struct sim_daemon daemon;
    int64_t now_ns, next_sample_ns, sample_every_ns;
    uint32_t cpus;
    size_t buffer_bytes;
    const char *down_cause;

    /* When each of these troubles ends. */
    int64_t down_ns, paused_ns, stalled_ns, hung_ns, failing_ns, idle_ns;
    int64_t described_ns[SIM_PROCESSES];

    int64_t waiting_ns[FLUSH_TICKS]; /* the oldest sample that waited, at the latest ticks */
    int64_t safe_usec;       /* the flushes from before it are on the disk, and no sample waits */
    int64_t outage_ends_ns;  /* 0 if nothing is being lost */
    size_t outage;           /* its place among the truth's faults */
    uint64_t ended_sequence; /* as last seen */
};

/* Takes the place of the daemon's, which would print a line for each failure of the disk. */
void log_session(int priority, const char *session, const char *format, ...) {
}

static int64_t wall_usec(const struct history *history, int64_t time_ns) {
    return (time_ns + history->daemon.offset_ns) / NS_PER_USEC;
}

static bool is_up(const struct history *history) {
    return history->daemon.recording;
}

static void trace(const struct history *history, const char *what) {
    if (history->is_traced)
        print_message("%" PRId64 " %s\n", wall_usec(history, history->now_ns), what);
}

/* A moment, some seconds or over a slice from now. */
static int64_t some_time_on(struct history *history) {
    static const int64_t most_seconds[] = {1, 8, 8, 40, 40, 150};
    int64_t seconds = most_seconds[random_in(&history->random, 0, ARRAY_LEN(most_seconds))];
    return history->now_ns + random_in(&history->random, 1, seconds * NS_PER_SEC);
}

/* Something is being lost. Only this entitles the answers to a gap: a trouble that the buffers
 * absorb does not. */
static void note_outage(struct history *history) {
    int64_t now_usec = wall_usec(history, history->now_ns);
    if (!TAKE(history->outage_ends_ns, history->now_ns + RECOVERY_NS)) {
        history->outage = history->truth.faults.len;
        vec_push(&history->truth.faults, {history->safe_usec, history->safe_usec});
    }
    struct stretch *outage = &history->truth.faults.items[history->outage];
    outage->since_usec = MIN(MIN(outage->since_usec, history->safe_usec), now_usec);
    outage->until_usec = MAX(outage->until_usec, now_usec + RECOVERY_NS / NS_PER_USEC);
}

/* Moves the time on. */
static void take_samples(struct history *history, int64_t until_ns) {
    uint64_t *random = &history->random;
    while (history->next_sample_ns < until_ns) {
        int64_t time_ns = history->next_sample_ns;
        history->next_sample_ns += random_in(random, NS_PER_USEC, 2 * history->sample_every_ns);
        if (time_ns < history->idle_ns || time_ns < history->now_ns + NS_PER_USEC ||
            time_ns > until_ns - NS_PER_USEC)
            continue;
        vec_push(&history->truth.samples,
                 {wall_usec(history, time_ns), (uint32_t)random_in(random, 0, history->cpus),
                  (uint32_t)random_in(random, 0, SIM_PROCESSES)});
        if (!is_up(history))
            history->truth.has_uncounted_losses = true;
        else if (!sim_daemon_sample(&history->daemon, time_ns))
            note_outage(history);
    }
    history->now_ns = until_ns;
}

static void start(struct history *history, const char *cause) {
    trace(history, "start");
    history->disk.is_off = false;
    history->disk.writes_left = 0;
    history->paused_ns = history->stalled_ns = 0;
    history->ended_sequence = 0;
    sim_daemon_start(&history->daemon, history->now_ns, history->buffer_bytes, cause);
}

/* The troubles. */

static void go_down(struct history *history, const char *cause) {
    note_outage(history);
    history->down_cause = cause;
    history->down_ns = some_time_on(history);
}

/* The daemon's threads each get some way into their next step. */
static void kill_daemon(struct history *history) {
    uint64_t *random = &history->random;
    take_samples(history, history->now_ns + random_in(random, 1, TICK_NS));
    if (one_in(random, 2))
        sim_daemon_read(&history->daemon, history->now_ns);
    sim_daemon_process(&history->daemon, (size_t)random_in(random, 0, 8));
    history->disk.writes_left = (int)random_in(random, 1, 5);
    if (one_in(random, 2))
        writer_step(history->daemon.writer);
    sim_daemon_kill(&history->daemon);
    history->truth.has_uncounted_losses = true;
    go_down(history, "daemon restart");
}

static void cut_power(struct history *history) {
    kill_daemon(history);
    sim_disk_cut_power(&history->disk);
    history->down_cause = "reboot";
}

/* The moment at which a file is closed is too short to be met by chance. */
static void cut_power_while_closing(struct history *history) {
    history->disk.writes_left = 2;
    sim_daemon_stop(&history->daemon, history->now_ns);
    history->truth.has_uncounted_losses = true;
    sim_disk_cut_power(&history->disk);
    go_down(history, "reboot");
}

static void stop_daemon(struct history *history) {
    history->truth.has_uncounted_losses |= history->disk.error != 0;
    sim_daemon_stop(&history->daemon, history->now_ns);
    go_down(history, "the session was stopped");
}

static void fail_writes(struct history *history, int error) {
    history->disk.error = error;
    history->disk.error_one_in = one_in(&history->random, 2) ? 1 : 4;
    history->failing_ns = some_time_on(history);
}

static void fill_disk(struct history *history) {
    fail_writes(history, one_in(&history->random, 4) ? EDQUOT : ENOSPC);
}

static void break_file(struct history *history) {
    history->truth.has_uncounted_losses = history->truth.has_unsure_writes = true;
    fail_writes(history, one_in(&history->random, 2) ? EIO : EFBIG);
}

static void delete_file(struct history *history) {
    int64_t count = (int64_t)history->disk.files.len;
    if (count)
        sim_disk_delete(&history->disk,
                        (size_t)random_in(&history->random, MAX(count - 2, 0), count));
}

static void hang_disk(struct history *history) {
    history->hung_ns = some_time_on(history);
}

static void pause_daemon(struct history *history) {
    history->paused_ns = some_time_on(history);
}

static void stall_processor(struct history *history) {
    history->stalled_ns = some_time_on(history);
}

/* The queue sheds samples from about 2,000 of these messages, and even ticks from 3,000. */
static void fill_queue(struct history *history) {
    stall_processor(history);
    sim_daemon_flood(&history->daemon, (size_t)random_in(&history->random, 1500, 3500));
}

static void hold_samples(struct history *history) {
    int64_t process = random_in(&history->random, 0, SIM_PROCESSES);
    history->daemon.is_undescribed[process] = true;
    history->described_ns[process] = some_time_on(history);
}

static void fall_idle(struct history *history) {
    history->idle_ns = some_time_on(history);
}

/* The daemon looks at the clock at each tick, so until the next, samples keep the old time. Here
 * the step comes just before a tick. */
static void step_clock(struct history *history) {
    int64_t step_ns = some_time_on(history) - history->now_ns + 20 * NS_PER_MSEC;
    int64_t before_usec = wall_usec(history, history->now_ns);
    if (history->now_ns < MAX(history->paused_ns, history->stalled_ns) ||
        history->daemon.read_ns != history->now_ns || history->daemon.queue.shedding)
        return;
    sim_daemon_process(&history->daemon, SIZE_MAX);
    note_outage(history);
    history->daemon.offset_ns += one_in(&history->random, 3) ? -step_ns : step_ns;
    note_outage(history);
    vec_push(&history->truth.repeated, {wall_usec(history, history->now_ns), before_usec});
    history->daemon.reader.tick_ns = 0;
    sim_daemon_read(&history->daemon, history->now_ns);
    sim_daemon_process(&history->daemon, SIZE_MAX);
}

static const struct trouble {
    const char *name;
    void (*begin)(struct history *history);
} troubles[] = {
    {"idle", fall_idle},
    {"waiting samples", hold_samples},
#define HARMLESS_TROUBLES 2
    {"kill", kill_daemon},
    {"power cut", cut_power},
    {"power cut while closing", cut_power_while_closing},
    {"stop", stop_daemon},
    {"full disk", fill_disk},
    {"broken file", break_file},
    {"deleted file", delete_file},
    {"hung disk", hang_disk},
    {"pause", pause_daemon},
    {"stalled processor", stall_processor},
    {"full queue", fill_queue},
    {"clock step", step_clock},
};

/* A sample that has just ended its wait is not flushed yet. */
static void note_safe(struct history *history) {
    int64_t waiting_ns = samples_oldest_ns(history->daemon.processor, SLOT_MASK(0));
    int64_t safe_ns = MIN(history->now_ns, waiting_ns);
    for (size_t i = 0; i < FLUSH_TICKS; i++) {
        waiting_ns = TAKE(history->waiting_ns[i], waiting_ns);
        safe_ns = MIN(safe_ns, waiting_ns ?: INT64_MAX);
    }
    history->safe_usec = wall_usec(history, safe_ns);
}

/* The daemon's threads each take a step, unless they are held up. */
static void run_daemon(struct history *history) {
    struct sim_daemon *daemon = &history->daemon;
    int64_t now_ns = history->now_ns;
    if (now_ns < history->paused_ns)
        return;
    if (now_ns - daemon->read_ns >= STORE_SLICE_USEC * NS_PER_USEC)
        note_outage(history);
    for (size_t i = 0; i < SIM_PROCESSES; i++) {
        if (daemon->is_undescribed[i] && now_ns >= history->described_ns[i])
            sim_daemon_describe(daemon, i);
    }
    int64_t shed_before_ns = daemon->queue.shed_ns;
    sim_daemon_read(daemon, now_ns);
    if (daemon->queue.shedding || daemon->queue.shed_ns != shed_before_ns)
        note_outage(history);
    if (now_ns >= history->stalled_ns)
        sim_daemon_process(daemon, SIZE_MAX);

    bool was_full = slice_output_status(daemon->output).is_full;
    if (now_ns >= history->hung_ns)
        writer_step(daemon->writer);
    struct slice_output_status status = slice_output_status(daemon->output);
    if (was_full || TAKE(history->ended_sequence, status.ended_sequence) != status.ended_sequence)
        note_outage(history);
    if (now_ns >= history->stalled_ns && !status.waiting_bytes)
        note_safe(history);
}

static void run_tick(struct history *history) {
    int64_t until_ns = history->now_ns + TICK_NS + random_in(&history->random, 0, NS_PER_MSEC);
    take_samples(history, until_ns);
    if (until_ns >= history->failing_ns)
        history->disk.error = 0;
    bool is_held_up =
        !is_up(history) || until_ns < MAX(history->paused_ns, history->stalled_ns) + TICK_NS * 2;
    if (history->outage_ends_ns && is_held_up)
        note_outage(history);
    if (!is_up(history) && until_ns >= history->down_ns)
        start(history, history->down_cause);
    if (is_up(history))
        run_daemon(history);
    if (until_ns >= history->outage_ends_ns)
        history->outage_ends_ns = 0;
}

/* Each history has only some kinds of trouble, so that each kind is often met alone. */
static void run_troubles(struct history *history, size_t kinds) {
    uint64_t *random = &history->random, enabled = test_random(random);
    enabled &= one_in(random, 2) ? test_random(random) : UINT64_MAX;
    int64_t end_ns = history->now_ns + random_in(random, 5 * NS_PER_SEC, 240 * NS_PER_SEC);
    int64_t ticks_apart = random_in(random, 10, 100);
    while (history->now_ns < end_ns) {
        run_tick(history);
        int64_t kind = random_in(random, 0, (int64_t)kinds);
        if (is_up(history) && enabled >> kind & 1 && one_in(random, ticks_apart)) {
            trace(history, troubles[kind].name);
            troubles[kind].begin(history);
        }
    }
}

/* The session is asked about while it is live, after a kill, or after a stop. */
static char *run_history(uint64_t seed, size_t kinds, bool is_traced, struct findings *findings) {
    struct history history = {seed, is_traced, .now_ns = NS_PER_SEC, .next_sample_ns = NS_PER_SEC};
    uint64_t *random = &history.random;
    sim_disk_init(&history.disk, &history.truth, random);
    history.daemon.disk = &history.disk;
    history.daemon.offset_ns = FIRST_OFFSET_NS + random_in(random, 0, NS_PER_SEC);
    history.daemon.ring_samples = (size_t)random_in(random, 20, 100);
    history.cpus = (uint32_t)random_in(random, 1, SIM_MAX_CPUS + 1);
    history.sample_every_ns = random_in(random, 60, one_in(random, 8) ? 8000 : 400) * NS_PER_MSEC;
    history.buffer_bytes = (size_t)random_in(random, 8 * KIB, 40 * KIB);
    history.safe_usec = wall_usec(&history, history.now_ns);
    start(&history, "");
    run_troubles(&history, kinds);

    bool is_faulty = kinds > HARMLESS_TROUBLES;
    if (is_up(&history) && is_faulty && one_in(random, 3)) {
        trace(&history, "query");
        note_outage(&history);
        history.truth.present_usec = wall_usec(&history, history.now_ns);
        history.truth.has_uncounted_losses = true;
        sim_daemon_kill(&history.daemon);
    } else if (is_up(&history)) {
        trace(&history, "last stop");
        if (history.disk.error || history.outage_ends_ns || history.now_ns < history.paused_ns ||
            history.now_ns < MAX(history.stalled_ns, history.hung_ns))
            stop_daemon(&history);
        else
            sim_daemon_stop(&history.daemon, history.now_ns);
    }
    assert_true(is_faulty || history.truth.faults.len == 0);
    if (is_traced)
        vec_foreach(file, &history.disk.files)
            print_message("%s has %zu bytes\n", file->path, file->bytes.len);

    char *wrong = oracle_judge(&history.truth, &history.disk, random, findings);
    if (!wrong && seed % COMPACTED_ONE_IN == 1)
        wrong = sim_compact(&history.truth, &history.disk);
    sim_disk_free(&history.disk);
    vec_free(&history.truth.samples);
    vec_free(&history.truth.faults);
    vec_free(&history.truth.repeated);
    return wrong;
}

static uint64_t from_environment(const char *name, uint64_t fallback) {
    const char *text = getenv(name);
    return text ? strtoull(text, NULL, 10) : fallback;
}

/* One history in twenty has no fault, and so may have no gap. */
static bool run_seed(uint64_t seed, bool is_traced, struct findings *findings) {
    AUTO_FREE char *wrong =
        run_history(seed, seed % 20 ? ARRAY_LEN(troubles) : HARMLESS_TROUBLES, is_traced, findings);
    if (wrong)
        fprintf(stderr, "PERFD_SIMULATION_SEED=%" PRIu64 ": %s\n", seed, wrong);
    return !wrong;
}

static bool has_cause(const struct findings *findings, const char *words) {
    vec_foreach(cause, &findings->causes.all) {
        if (strstr(cause->text, words))
            return true;
    }
    return false;
}

static void every_instant_is_stored_right_or_reported_as_a_gap(void **state) {
    uint64_t only_seed = from_environment("PERFD_SIMULATION_SEED", 0);
    uint64_t count = only_seed ? 1 : from_environment("PERFD_SIMULATION_HISTORIES", HISTORIES);
    struct findings findings = {};
    unsigned failures = 0;
    for (uint64_t i = 1; i <= count && failures < MOST_FAILURES; i++)
        failures += !run_seed(only_seed ?: i, only_seed, &findings);
    assert_int_equal(failures, 0);
    print_message("%" PRIu64 " histories: %" PRIu64 " samples stored, %" PRIu64
                  " missing in %" PRIu64 " gaps, %" PRIu64 " damaged blocks\n",
                  count, findings.samples, findings.missing_samples, findings.gaps,
                  findings.damaged_blocks);

    static const char *const causes[] = {
        "restart",   "reboot",        "was stopped",    "No space",        "Input/output",
        "too large", "No such file",  "not running",    "rings were full", "keep up",
        "waiting",   "clock was set", "did not answer", "damaged",         "cut short",
    };
    for (size_t i = 0; count >= HISTORIES && i < ARRAY_LEN(causes); i++) {
        if (!has_cause(&findings, causes[i]))
            fail_msg("no history had a gap with the cause \"%s\"", causes[i]);
    }
    strings_free(&findings.causes);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_instant_is_stored_right_or_reported_as_a_gap),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
