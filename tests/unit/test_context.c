/* What is recorded beside the samples, from files and on a clock of the test's own. */
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/file.h"
#include "pipeline.h"
#include "query/context.h"
#include "query/profile.h"
#include "session/context_monitor.h"
#include "session/deploys.h"

#define SECONDS(count) ((int64_t)((count)*NS_PER_SEC))
#define START_NS SECONDS(1000)
#define WEB "/pod/web"

/* A recording and its monitor, over a made-up /proc and hierarchy. */
struct machine {
    struct synthetic store;
    struct store_disk disk;
    struct writer *writer;
    struct slice_output *output;
    struct monitored_sessions sessions;
    struct recording *recording;
    struct context_monitor monitor;
    char *proc_dir, *cgroup_dir;
    int64_t now_ns;
    struct context context;
};

/* In place, since the monitor keeps it open. */
PRINTF_LIKE(3, 4)
static void put(struct machine *machine, const char *path, const char *format, ...) {
    AUTO_CLOSE int fd = openat(machine->store.fd, path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    va_list arguments;
    va_start(arguments, format);
    assert_true(vdprintf(fd, format, arguments) > 0);
    va_end(arguments);
}

static void put_pressure(struct machine *machine, const char *path, int usec) {
    put(machine, path, "some avg10=0.00 avg60=0.00 avg300=0.00 total=%d\nfull total=1\n", usec);
}

static void put_cpu_stat(struct machine *machine, const char *path, int periods, int usec) {
    put(machine, path, "usage_usec 5\nnr_periods %d\nnr_throttled 1\nthrottled_usec %d\n", periods,
        usec);
}

static void put_oom_kills(struct machine *machine, const char *path, int count) {
    put(machine, path, "low 0\noom 99\noom_kill %d\noom_group_kill 77\n", count);
}

static int set_up(void **state) {
    struct machine *machine = *state = xnew(struct machine, 1);
    empty_store(&machine->store);
    machine->writer = writer_new_stepped();
    machine->output = store_output(&machine->disk, &machine->store, machine->writer, MIB);
    machine->recording = recording_into(machine->output);
    machine->sessions = (struct monitored_sessions){RECORDED, .recordings = {machine->recording}};
    machine->monitor.proc_dir = machine->proc_dir = xasprintf("%s/proc", machine->store.path);
    machine->monitor.cgroup_dir = machine->cgroup_dir = xasprintf("%s/cg", machine->store.path);
    static const char *const directories[] = {"proc", "proc/pressure", "cg", "cg/pod",
                                              "cg/pod/web"};
    for (size_t i = 0; i < ARRAY_LEN(directories); i++)
        assert_int_equal(mkdirat(machine->store.fd, directories[i], 0700), 0);
    machine->now_ns = START_NS;
    recording_advance(machine->recording, START_NS, INT64_MAX);
    return 0;
}

static int tear_down(void **state) {
    struct machine *machine = *state;
    context_monitor_free(&machine->monitor);
    context_free(&machine->context);
    recording_free(machine->recording);
    slice_output_free(machine->output, true);
    writer_free(machine->writer);
    synthetic_free(&machine->store);
    free(machine->proc_dir);
    free(machine->cgroup_dir);
    free(machine);
    return 0;
}

static void run_seconds(struct machine *machine, int count) {
    while (count--) {
        recording_advance(machine->recording, machine->now_ns += NS_PER_SEC, INT64_MAX);
        recording_note_cgroup(machine->recording, WEB, machine->now_ns);
        context_monitor_run(&machine->monitor, &machine->sessions, machine->now_ns);
        recording_tick(machine->recording, machine->now_ns, INT64_MAX, false);
        writer_step(machine->writer);
    }
}

static const struct context *finish(struct machine *machine) {
    recording_finish(machine->recording, machine->now_ns + NS_PER_MSEC);
    writer_step(machine->writer);
    AUTO(source_freep) struct source *source = synthetic_source(synthetic_tree(&machine->store));
    AUTO(profile_freep) struct profile *profile = NULL;
    struct query query = QUERY_EVERYTHING;
    query.context = &machine->context;
    assert_int_equal(profile_build(source, &query, &profile, NULL), 0);
    return &machine->context;
}

static void die(struct machine *machine, const char *comm, int status) {
    struct death_message death = {FIRST_ID, status, .cgroup = WEB};
    snprintf(death.thread.comm, sizeof(death.thread.comm), "%s", comm);
    recording_add_death(machine->recording, &death, machine->now_ns + 1000);
}

static void throttling_by_an_ancestor_is_stored_for_its_own_second(void **state) {
    struct machine *machine = *state;
    put_cpu_stat(machine, "cg/pod/cpu.stat", 5, 900000);
    put_cpu_stat(machine, "cg" WEB "/cpu.stat", 0, 0);
    run_seconds(machine, 10);
    put_cpu_stat(machine, "cg/pod/cpu.stat", 15, 1600000);
    run_seconds(machine, 10);
    const struct context *context = finish(machine);
    const struct context_reading *reading = context->readings.items;
    assert_int_equal(context->readings.len, 1);
    assert_string_equal(reading->cgroup, "/pod");
    assert_int_equal(reading->throttled_ns, 700 * NS_PER_MSEC);
    assert_int_equal(reading->until_usec - reading->since_usec, USEC_PER_SEC);
}

static void the_hosts_steal_time_and_pressure_add_up(void **state) {
    struct machine *machine = *state;
    for (int i = 0; i < 20; i++) {
        int busy = CLAMP(i - 6, 0, 8);
        put(machine, "proc/stat", "cpu  1 2 3 4 5 6 7 %d 9 10\ncpu0 1\n", 800 + busy * 30);
        put_pressure(machine, "proc/pressure/cpu", busy * 500000);
        put_pressure(machine, "proc/pressure/io", busy * 250000);
        run_seconds(machine, 1);
    }
    struct context_reading sum = {};
    const struct context *context = finish(machine);
    vec_foreach(reading, &context->readings) {
        assert_string_equal(reading->cgroup, "");
        reading_add(&sum, reading);
    }
    assert_int_equal(sum.steal_ns, 240 * NS_PER_SEC / sysconf(_SC_CLK_TCK));
    assert_int_equal(sum.cpu_pressure_ns, SECONDS(4));
    assert_int_equal(sum.io_pressure_ns, SECONDS(2));
    assert_int_equal(sum.memory_pressure_ns, 0);
}

static void a_quiet_cgroup_stores_its_memory_once_a_minute_and_when_it_moves(void **state) {
    struct machine *machine = *state;
    put(machine, "cg" WEB "/memory.max", "max\n");
    for (int i = 0; i < 100; i++) {
        put(machine, "cg" WEB "/memory.current", "%d\n", (i < 80 ? 100 : 200) << 20 | i << 10);
        put_pressure(machine, "cg" WEB "/cpu.pressure", i * 1000);
        run_seconds(machine, 1);
    }
    const struct context *context = finish(machine);
    assert_int_equal(context->readings.len, 3);
    assert_int_equal(context->readings.items[1].memory_bytes >> 20, 100);
    assert_int_equal(context->readings.items[2].memory_bytes >> 20, 200);
    assert_int_equal(context->readings.items[2].memory_limit_bytes, 0);
}

static void a_sigkill_is_an_oom_kill_only_if_the_nearest_count_rose(void **state) {
    struct machine *machine = *state;
    put_oom_kills(machine, "proc/vmstat", 3);
    put_oom_kills(machine, "cg" WEB "/memory.events", 1);
    run_seconds(machine, 2);
    put_oom_kills(machine, "proc/vmstat", 4); /* somebody else's */
    die(machine, "shot", SIGKILL);
    run_seconds(machine, 2);
    put_oom_kills(machine, "proc/vmstat", 5);
    put_oom_kills(machine, "cg" WEB "/memory.events", 2);
    die(machine, "hog", SIGKILL);
    run_seconds(machine, 1);
    die(machine, "shot again", SIGKILL);
    run_seconds(machine, 1);
    const struct context *context = finish(machine);
    assert_int_equal(context->deaths.len, 3);
    vec_foreach(death, &context->deaths) {
        assert_int_equal(death->signal, SIGKILL);
        assert_int_equal(death->is_oom_kill, streq(death->task.comm, "hog"));
    }
}

static void without_a_cgroups_count_the_hosts_tells_even_as_the_session_ends(void **state) {
    struct machine *machine = *state;
    put_oom_kills(machine, "proc/vmstat", 3);
    run_seconds(machine, 2);
    put_oom_kills(machine, "proc/vmstat", 4);
    machine->sessions.urgent = RECORDED;
    context_monitor_run(&machine->monitor, &machine->sessions, machine->now_ns + 5000);
    die(machine, "hog", SIGKILL);
    const struct context *context = finish(machine);
    assert_int_equal(context->deaths.len, 1);
    assert_true(context->deaths.items->is_oom_kill);
}

static void a_storm_of_failures_leaves_room_for_a_crash(void **state) {
    struct machine *machine = *state;
    for (int i = 0; i < 5000; i++) {
        AUTO_FREE char *name = xasprintf("conftest%d", i % 500);
        die(machine, name, W_EXITCODE(2, 0));
    }
    die(machine, "server", SIGSEGV | WCOREFLAG);
    size_t crashes = 0;
    const struct context *context = finish(machine);
    vec_foreach(death, &context->deaths) {
        crashes += death->signal == SIGSEGV;
        assert_int_equal(death->exit_code, death->signal ? 0 : 2);
    }
    assert_int_equal(crashes, 1);
    assert_int_equal(context->deaths.len, 101);
}

static void of_too_many_processes_the_large_keep_their_sizes(void **state) {
    AUTO(context_free) struct context context = {};
    int32_t count = CONTEXT_MAX_SIZES + 1000, large = 0;
    for (int32_t i = 0; i < count; i++)
        context_add_size(&context, &(struct task){i % 1000 ? i : 0, .cgroup = "/a"},
                         &(struct process_size){i * USEC_PER_SEC, i % 1000 ? MIB : GIB});
    vec_foreach(size, &context.sizes)
        large += size->anonymous_bytes == GIB;
    assert_int_equal(large, count / 1000 + 1);
    assert_int_equal(context.sizes.len, large);
}

static void too_many_readings_are_summed_and_none_is_lost(void **state) {
    AUTO(context_free) struct context context = {};
    int64_t count = CONTEXT_MAX_READINGS + 1000, kills = 0;
    for (int64_t i = 0; i < count; i++)
        context_add_reading(&context,
                            &(struct context_reading){i * USEC_PER_SEC, (i + 1) * USEC_PER_SEC,
                                                      "/a", .oom_kills = 1});
    context_finish(&context);
    vec_foreach(reading, &context.readings)
        kills += (int64_t)reading->oom_kills;
    assert_int_equal(kills, count);
    assert_int_equal(context.readings.len, count / 2);
}

/* An `exec_s` of 0 is a program that was found running. */
static void expect_mark(struct deploys *deploys, const char *cgroup, const char *path,
                        uint64_t build, int64_t exec_s, const char *wanted) {
    struct running_program program = {(char *)path, (char *)cgroup, (char *)"", build,
                                      SECONDS(exec_s)};
    AUTO_FREE char *name = deploys_take(deploys, &program, true, SECONDS(exec_s + 3));
    assert_string_equal(name ?: "", wanted);
}

#define SHOP "/system.slice/shop.service"

static void a_new_build_is_one_mark_however_many_processes_run_it(void **state) {
    AUTO(deploys_free) struct deploys deploys = {};
    expect_mark(&deploys, SHOP, "/bin/shop (deleted)", 1, 0, "");
    expect_mark(&deploys, SHOP, "/bin/helper", 7, 0, "");
    expect_mark(&deploys, SHOP, "/bin/shop", 1, 50, "");
    expect_mark(&deploys, SHOP, "/bin/shop", 2, 100, "deploy:shop.service");
    expect_mark(&deploys, SHOP, "/bin/shop", 2, 130, "");
    expect_mark(&deploys, SHOP, "/bin/helper", 8, 102, "");
    expect_mark(&deploys, SHOP, "/bin/shop", 1, 50, ""); /* a worker of the old one */
    expect_mark(&deploys, SHOP, "/bin/shop", 1, 0, "");
    expect_mark(&deploys, "/system.slice/other.service", "/bin/shop", 3, 150, "");
    expect_mark(&deploys, SHOP, "/bin/shop", 1, 200, "deploy:shop.service");
}

static void a_program_without_a_unit_is_its_own_service_but_not_in_a_login(void **state) {
    AUTO(deploys_free) struct deploys deploys = {};
    const char *login = "/user.slice/user-1000.slice/session-3.scope";
    expect_mark(&deploys, "/", "/opt/a~b\n", 1, 10, "");
    expect_mark(&deploys, "/", "/opt/a~b\n", 2, 50, "deploy:a_b_");
    expect_mark(&deploys, login, "/home/a.out", 1, 10, "");
    expect_mark(&deploys, login, "/home/a.out", 2, 50, "");
}

static void a_deploy_while_the_daemon_was_down_is_marked(void **state) {
    AUTO(deploys_free) struct deploys before = {}, after = {};
    AUTO_JSON json_object *stored = json_object_new_array();
    expect_mark(&before, SHOP, "/bin/shop", 1, 10, "");
    deploys_describe(&before, stored);
    deploys_parse(stored, &after);
    expect_mark(&after, SHOP, "/bin/shop", 2, 0, "deploy:shop.service");
}

static void a_program_that_keeps_changing_is_held_to_a_rate(void **state) {
    AUTO(deploys_free) struct deploys deploys = {};
    expect_mark(&deploys, SHOP, "/bin/shop", 1, 1, "");
    for (int64_t i = 1; i < 25; i++)
        expect_mark(&deploys, SHOP, "/bin/shop", (uint64_t)i + 1, 11 * i,
                    i <= 20 ? "deploy:shop.service" : "");
}

#define machine_test(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

static void the_oldest_deploys_make_way_and_no_other_mark_does(void **state) {
    AUTO(catalog_free) struct catalog marks = {};
    vec_push(&marks.marks, {0, "incident"});
    for (int64_t time_usec = 1; time_usec <= MARKS_MAX / 2 + 2; time_usec++)
        vec_push(&marks.marks, {time_usec, "deploy:shop.service"});
    deploys_trim_marks(&marks);
    assert_int_equal(marks.marks.len, MARKS_MAX / 2 + 1);
    assert_string_equal(marks.marks.items[0].name, "incident");
    assert_int_equal(marks.marks.items[1].time_usec, 3);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        machine_test(throttling_by_an_ancestor_is_stored_for_its_own_second),
        machine_test(the_hosts_steal_time_and_pressure_add_up),
        machine_test(a_quiet_cgroup_stores_its_memory_once_a_minute_and_when_it_moves),
        machine_test(a_sigkill_is_an_oom_kill_only_if_the_nearest_count_rose),
        machine_test(without_a_cgroups_count_the_hosts_tells_even_as_the_session_ends),
        machine_test(a_storm_of_failures_leaves_room_for_a_crash),
        cmocka_unit_test(of_too_many_processes_the_large_keep_their_sizes),
        cmocka_unit_test(too_many_readings_are_summed_and_none_is_lost),
        cmocka_unit_test(a_new_build_is_one_mark_however_many_processes_run_it),
        cmocka_unit_test(a_program_without_a_unit_is_its_own_service_but_not_in_a_login),
        cmocka_unit_test(a_deploy_while_the_daemon_was_down_is_marked),
        cmocka_unit_test(a_program_that_keeps_changing_is_held_to_a_rate),
        cmocka_unit_test(the_oldest_deploys_make_way_and_no_other_mark_does),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
