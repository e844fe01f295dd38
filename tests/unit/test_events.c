/* Event names, on made-up sysfs trees and on this machine. Expected numbers are written out, from
 * perf_event_open(2) and the formats in the trees. */
#include "unit.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "capture/count_plan.h"
#include "capture/perf/stream_spec.h"
#include "kernel/event_list.h"

#define PMU "bus/event_source/devices/"
#define CPU "devices/system/cpu/"

/* Each entry is a path below /sys, a space, and the file's line. */
static const char *const server[] = {
    PMU "cpu/type 4",
    PMU "cpu/format/event config:0-7,32-35",
    PMU "cpu/format/umask config:8-15",
    PMU "cpu/format/inv config:23",
    PMU "cpu/format/ldlat config1:0-15",
    PMU "cpu/format/wide config2:0-63",
    PMU "cpu/format/far config3:0-3",
    PMU "cpu/events/mem-loads event=0xcd,umask=0x1,ldlat=3",
    PMU "cpu/events/open-ended event=0x1,umask=?",
    PMU "cpu/events/shared event=0x2",
    PMU "cpu/events/shared.per-pkg 1",
    PMU "cpu/events/shared.snapshot 1",
    PMU "power/type 9",
    PMU "power/cpumask 0,2",
    PMU "power/format/event config:0-7",
    PMU "power/events/energy-pkg event=0x02",
    PMU "power/events/energy-pkg.scale 2.3283064365386962890625e-10",
    PMU "power/events/energy-pkg.unit Joules",
    PMU "uncore_imc_2/type 12",
    PMU "uncore_imc_2/cpumask 0",
    PMU "uncore_imc_2/events/reads config=4",
    PMU "uncore_imc_10/type 20",
    PMU "uncore_imc_10/cpumask 0",
    PMU "uncore_imc_10/events/reads config=4",
    CPU "online 0-3",
    CPU "cpu0/topology/physical_package_id 0",
    CPU "cpu1/topology/physical_package_id 0",
    CPU "cpu2/topology/physical_package_id 1",
    CPU "cpu3/topology/physical_package_id 1",
    CPU "cpu3/topology/core_id 7",
    CPU "cpu4/topology/physical_package_id -1",
    "kernel/tracing/events/enable 0",
    "kernel/tracing/events/sched/enable 0",
    "kernel/tracing/events/sched/sched_switch/id 316",
    "kernel/tracing/events/sched/sched_wakeup/id 318",
    "kernel/tracing/events/r8152/reset/id 900",
    "kernel/tracing/outside/id 1",
    NULL,
};

static const char *const hybrid[] = {
    PMU "cpu_core/type 4",
    PMU "cpu_core/cpus 0-1",
    PMU "cpu_core/events/slots config=0x400",
    PMU "cpu_core/events/mem-stores config=0x2cd",
    PMU "cpu_core/events/topdown-retiring config=0x8000",
    PMU "cpu_core/events/topdown-be-bound config=0x8300",
    PMU "cpu_atom/events/topdown-retiring config=0xc2",
    PMU "cpu_atom/type 10",
    PMU "cpu_atom/cpus 2-3",
    PMU "cpu_atom/events/mem-stores config=0x6d0",
    "kernel/debug/tracing/events/sched/sched_switch/id 7",
    NULL,
};

static const char *const one_arm_core[] = {PMU "armv8/type 8", PMU "armv8/cpus 0-3", NULL};

static const char *const two_arm_cores[] = {
    PMU "armv8_cortex_a53/type 8", PMU "armv8_cortex_a53/cpus 0-1", PMU "armv8_cortex_a72/type 9",
    PMU "armv8_cortex_a72/cpus 2-3", NULL};

/* Replaces a tree's list of files, in `*state`, with the root at which they are made. */
static int make_tree(void **state) {
    char *root = xstrdup("/tmp/perfd-events-XXXXXX");
    assert_non_null(mkdtemp(root));
    for (const char *const *entry = *state; *entry; entry++) {
        int length = (int)strcspn(*entry, " ");
        AUTO_FREE char *path = xasprintf("%s/sys/%.*s", root, length, *entry);
        for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
            *slash = '\0';
            mkdir(path, 0700);
        }
        AUTO_FREE char *line = xasprintf("%s\n", *entry + length + 1);
        AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
        assert_int_equal(file_write_all(fd, line, strlen(line)), 0);
    }
    *state = root;
    return 0;
}

static int remove_tree(void **state) {
    AUTO_FREE char *root = *state;
    return file_remove_tree(AT_FDCWD, root);
}

static struct event parse_one(const char *root, const char *text) {
    AUTO(vec_free) struct events events = {};
    assert_int_equal(events_parse(root, text, &events, NULL), 0);
    assert_int_equal(events.all.len, 1);
    return events.all.len ? events.all.items[0] : (struct event){};
}

/* Each case is a list, and its events as `cpu` is asked for them: "name type:config". */
static void check_lists(const char *root, uint32_t cpu, const char *const (*cases)[2],
                        size_t count) {
    for (size_t i = 0; i < count; i++) {
        AUTO(vec_free) struct events events = {};
        AUTO(buffer_free) struct buffer out = {};
        struct error err;
        if (events_parse(root, cases[i][0], &events, &err) < 0)
            fail_msg("%s: %s", cases[i][0], err.message);
        vec_foreach(event, &events.all) {
            struct perf_event_attr attr = {};
            buffer_printf(&out, "%s%s", out.len ? "; " : "", event->name);
            if (event_configure(event, cpu, &attr))
                buffer_printf(&out, " %u:%llx", attr.type, attr.config);
            if (attr.config1 || attr.config2)
                buffer_printf(&out, ":%llx:%llx", attr.config1, attr.config2);
            buffer_put_text(&out, attr.exclude_user ? " -user" : "");
            buffer_put_text(&out, attr.exclude_kernel ? " -kernel" : "");
            if (event->group)
                buffer_printf(&out, " #%u", event->group);
        }
        assert_string_equal(buffer_text(&out), cases[i][1]);
    }
}

static void every_form_of_name_gives_the_kernels_numbers(void **state) {
    static const char *const cases[][2] = {
        {" CS ,\tFaults\r\n", "context-switches 1:3; page-faults 1:2"},
        {"cpu-cycles,branch-instructions,branch-misses",
         "cycles 0:0; branches 0:4; branch-misses 0:5"},
        {"l1-DCACHE-load-misses,llc-loads", "L1-dcache-load-misses 3:10000; LLC-loads 3:2"},
        {"dtlb-write-miss,branch-loads", "dTLB-store-misses 3:10103; branch-loads 3:5"},
        {"R1A8:u", "r1a8:u 4:1a8 -kernel"},
        {"CPU/ Event = 0x1C2, umask=3, inv /k", "cpu/event=0x1c2,umask=3,inv/k 4:1008003c2 -user"},
        {"cpu/wide=0xffffffffffffffff,name=All/", "All 4:0:0:ffffffffffffffff"},
        {"MEM-loads,cpu/ldlat=16,mem-loads/",
         "mem-loads 4:1cd:3:0; cpu/ldlat=16,mem-loads/ 4:1cd:10:0"},
        {"cpu/open-ended,umask=2/:u", "cpu/open-ended,umask=2/u 4:201 -kernel"},
        {"cpu/r1a8/,cpu/instructions/", "cpu/r1a8/ 4:1a8; cpu/instructions/ 0:1"},
        {"imc/reads/", "uncore_imc_2/reads/ 12:4; uncore_imc_10/reads/ 20:4"},
        {"reads", "uncore_imc_2/reads/ 12:4; uncore_imc_10/reads/ 20:4"},
        {"Sched:SCHED_switch:k,r8152:reset", "sched:sched_switch:k 2:13c -user; r8152:reset 2:384"},
        {"Faults/Period=1/u,cpu/freq=50,event=2/,cpu/r1/, sched:sched_switch/period=7/",
         "page-faults/period=1/u 1:2 -kernel; cpu/event=2,freq=50/ 4:2; cpu/r1/ 4:1; "
         "sched:sched_switch/period=7/ 2:13c"},
        {"sched:*", "sched:sched_switch 2:13c; sched:sched_wakeup 2:13e"},
        {"{ cycles, cs:k } :u, cs, {r1}",
         "cycles:u 0:0 -kernel #1; context-switches 1:3 #1; context-switches 1:3; r1 4:1 #2"},
    };
    check_lists(*state, 0, cases, ARRAY_LEN(cases));
}

static void check_refusal(const char *root, const char *text, const char *cause) {
    AUTO(vec_free) struct events events = {};
    struct error err = {};
    assert_true(events_parse(root, text, &events, &err) < 0);
    assert_int_equal(events.all.len, 0);
    if (!strstr(err.message, cause))
        fail_msg("%.80s: \"%s\" does not say \"%s\"", text, err.message, cause);
}

/* A session is resumed from these spellings. */
static void an_events_spelling_stands_for_the_same_event(void **state) {
    static const char *const texts[] = {"CS:u", "cpu/event=0x3C,name=Bus/k",
                                        "cpu/event=1,name=cycles/"};
    for (size_t i = 0; i < ARRAY_LEN(texts); i++) {
        struct event event = parse_one(*state, texts[i]);
        struct event again = parse_one(*state, event_spelling(&event));
        assert_true(event_same(&event, &again));
        assert_string_equal(event.name, again.name);
    }
    AUTO_FREE char *grows = xasprintf("imc/config=%0*d/", EVENT_MAX_TYPED_BYTES - 12, 4);
    check_refusal(*state, grows, "uncore_imc_2");
}

static void mistakes_are_named_and_add_nothing(void **state) {
    static const char *const cases[][2] = {
        {"cs,cylces", "mean 'cycles'"},
        {"branch-miss", "mean 'branch-misses'"},
        {"LLC-laods:u", "mean 'LLC-loads'"},
        {"enrgy-pkg", "mean 'energy-pkg'"},
        {"powr/energy-pkg/", "mean 'power'"},
        {"power/energy-pgk/", "mean 'energy-pkg'"},
        {"cpu/umsak=1/", "mean 'umask'"},
        {"sched:sched_swich", "mean 'sched:sched_switch'"},
        {"shed:sched_switch", "mean 'sched:sched_switch'"},
        {"sched_switch", "mean 'sched:sched_switch'"},
        {"sched:enable", "no tracepoint"},
        {"..:outside", "no tracepoint"},
        {"cpu/../", "no event or term"},
        {"cpu/umask=256/", "from 0 to 0xff"},
        {"cpu/far=1/", "no bits of config"},
        {"cpu/open-ended/", "needs a value for umask"},
        {"cpu/shared,mem-loads/", "two events"},
        {"cpu/cycles,inv/", "takes no terms"},
        {"cpu/event=1", "closing slash"},
        {"cpu//", "between its slashes"},
        {"r10000000000000000", "no event"},
        {"cycles:ppp", "no modifier"},
        {"cycles cs", "commas"},
        {"", "missing"},
        {"cs,,cs", "missing"},
        {"{}", "missing"},
        {"{cs", "closing brace"},
        {"cs}", "needs a comma"},
        {"{cs,{cs}}", "another group"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        check_refusal(*state, cases[i][0], cases[i][1]);
}

static void limits_are_stated(void **state) {
    AUTO_FREE char *name = xasprintf("r%0*d", EVENT_MAX_TYPED_BYTES, 1);
    check_refusal(*state, name, "longer than 200 bytes");
    AUTO(buffer_free) struct buffer list = {};
    for (int i = 0; i <= EVENTS_MAX; i++)
        buffer_put_text(&list, i ? ",cs" : "cs");
    check_refusal(*state, buffer_text(&list), "1024 events at most");
}

static void any_text_is_refused_or_gives_names_that_mean_the_same(void **state) {
    static const char *const pieces[] = {"cs", "cpu", "r1", "sched", "inv", "mem-loads",
                                         "u",  "*",   ",",  "/",     "/",   ":",
                                         "{",  "}",   "=",  " ",     "1",   "cpu/"};
    uint64_t seed = 1;
    for (int round = 0; round < 5000; round++) {
        AUTO(buffer_free) struct buffer text = {};
        for (uint64_t n = test_random(&seed) % 7; n > 0; n--)
            buffer_put_text(&text, pieces[test_random(&seed) % ARRAY_LEN(pieces)]);
        AUTO(vec_free) struct events events = {};
        int r = events_parse(*state, buffer_text(&text), &events, NULL);
        assert_int_equal(r == 0, events.all.len > 0);
        vec_foreach(event, &events.all) {
            struct event again = parse_one(*state, event->name);
            assert_true(event_same(event, &again));
        }
    }
}

static void package_events_have_their_cpus_scale_and_unit(void **state) {
    struct event energy = parse_one(*state, "power/energy-pkg/"),
                 level = parse_one(*state, "shared");
    assert_string_equal(energy.unit, "Joules");
    assert_true(energy.scale == 0x1p-32 && !energy.is_gauge && level.is_gauge);
    assert_true(energy.class == EVENT_PACKAGE && level.class == EVENT_PACKAGE);
    for (uint32_t cpu = 0; cpu < 4; cpu++) {
        struct perf_event_attr attr = {};
        assert_int_equal(event_configure(&energy, cpu, &attr), cpu % 2 == 0);
        assert_int_equal(event_configure(&level, cpu, &attr), cpu % 2 == 0);
    }
}

static void events_are_the_same_by_what_the_kernel_is_asked(void **state) {
    struct event raw = parse_one(*state, "r23c"), user = parse_one(*state, "r23c:u");
    struct event terms = parse_one(*state, "cpu/event=0x3c,umask=2/"),
                 other = parse_one(*state, "r3c");
    assert_true(event_same(&raw, &terms));
    assert_false(event_same(&raw, &user) || event_same(&raw, &other));
}

static void a_cpus_place_is_known_or_minus_one(void **state) {
    int32_t core, socket;
    cpu_place_read(*state, 3, &core, &socket);
    assert_true(core == 7 && socket == 1);
    cpu_place_read(*state, 4, &core, &socket);
    assert_true(core == -1 && socket == -1);
}

static void a_hybrid_cpu_is_asked_through_each_core_types_pmu(void **state) {
    static const char list[] = "instructions,LLC-loads,r3c,mem-stores,slots,cpu_atom/cycles/,cs";
    static const char *const big[][2] = {
        {list, "instructions 0:400000001; LLC-loads 3:400000002; r3c 4:3c; mem-stores 4:2cd; "
               "cpu_core/slots/ 4:400; cpu_atom/cycles/; context-switches 1:3"},
        {"sched:sched_switch", "sched:sched_switch 2:7"},
    };
    static const char *const little[][2] = {
        {list, "instructions 0:a00000001; LLC-loads 3:a00000002; r3c 10:3c; mem-stores 10:6d0; "
               "cpu_core/slots/; cpu_atom/cycles/ 0:a00000000; context-switches 1:3"},
    };
    check_lists(*state, 1, big, ARRAY_LEN(big));
    check_lists(*state, 2, little, ARRAY_LEN(little));
}

static void a_single_core_type_is_left_out_of_config(void **state) {
    static const char *const cases[][2] = {
        {"cycles,armv8/cycles/", "cycles 0:0; armv8/cycles/ 0:0"}};
    check_lists(*state, 0, cases, ARRAY_LEN(cases));
}

static void arm_is_never_given_a_type_in_config(void **state) {
    static const char *const cases[][2] = {
        {"instructions,LLC-loads,r11,armv8_cortex_a72/cycles/",
         "instructions 0:1; LLC-loads 3:2; r11 9:11; armv8_cortex_a72/cycles/ 0:0"}};
    check_lists(*state, 2, cases, ARRAY_LEN(cases));
}

static void a_rate_is_one_positive_number(void **state) {
    check_refusal(*state, "faults/period=0/", "from 1 to");
    check_refusal(*state, "faults/period=1,freq=9/", "one period= or one freq=");
    check_refusal(*state, "faults/umask=1/", "takes no terms but period=");
    check_refusal(*state, "cpu-clock/period=1/", "in nanoseconds");
}

static int probe_anything(const struct event *events, size_t count) {
    return 0;
}

/* Each group as the kernel is asked for it on `cpu`, the leader first; then each event's place. */
static void check_plan(const char *root, const char *list, uint32_t cpu, const char *expected) {
    AUTO(vec_free) struct events events = {};
    AUTO(count_plan_free) struct count_plan plan = {};
    AUTO(buffer_free) struct buffer out = {};
    assert_int_equal(events_parse(root, list, &events, NULL), 0);
    assert_int_equal(count_plan_make(&events, probe_anything, &plan, NULL), 0);
    vec_foreach(group, &plan.groups) {
        size_t swap = stream_counts_spec(&group->events).led_by_second;
        for (size_t i = 0; i < group->events.all.len; i++) {
            struct perf_event_attr attr = {};
            bool here = event_configure(&group->events.all.items[i < 2 ? i ^ swap : i], cpu, &attr);
            buffer_printf(&out, here ? "%u:%llx " : "- ", attr.type, attr.config);
        }
        buffer_put_text(&out, "| ");
    }
    vec_foreach(place, &plan.places)
        buffer_printf(&out, "%zu.%zu ", place->group, place->index);
    assert_string_equal(buffer_text(&out), expected);
}

static void events_of_different_cpus_are_never_in_one_group(void **state) {
    static const char *const lists[] = {"instructions,cpu_atom/cycles/,branches",
                                        "{instructions,cpu_atom/cycles/,branches}"};
    for (size_t i = 0; i < ARRAY_LEN(lists); i++)
        check_plan(*state, lists[i], 0, "1:3 0:400000001 0:400000004 | 1:3 - | 0.1 1.1 0.2 ");
}

static void slots_leads_the_group_of_the_topdown_metrics(void **state) {
    check_plan(*state, "slots,topdown-retiring,cycles,topdown-be-bound", 0,
               "4:400 1:3 4:8000 4:8300 | 1:3 - | 1:3 0:400000000 | 0.1 1.1 0.2 2.1 0.3 ");
}

static void a_missing_tracefs_gets_its_cure(void **state) {
    check_refusal(*state, "sched:sched_switch", "mount -t tracefs");
}

static int probe_without_caches(const struct event *event) {
    if (event->variants[0].type == PERF_TYPE_HW_CACHE)
        return -EOPNOTSUPP;
    return event->class == EVENT_PACKAGE ? -EACCES : 0;
}

static void the_survey_lists_what_matches_and_opens(void **state) {
    static const char *const cases[][2] = {
        {"CACHE", "cache-references cache-misses "},
        {"idle-*-backend", "stalled-cycles-backend "},
        {"sched:", "sched:sched_switch sched:sched_wakeup "},
        {"energy*", "power/energy-pkg/! "},
        {"cpu/", "cpu/mem-loads/ cpu/open-ended/! cpu/shared/! "},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_JSON json_object *reply = json_object_new_object();
        event_list_events(*state, cases[i][0], probe_without_caches, reply);
        const json_object *events = json_get(reply, "events");
        AUTO(buffer_free) struct buffer names = {};
        for (size_t j = 0; j < json_length(events); j++)
            buffer_printf(&names, "%s%s ", json_get_text(json_at(events, j), "name", ""),
                          json_get(json_at(events, j), "problem") ? "!" : "");
        assert_string_equal(buffer_text(&names), cases[i][1]);
    }
    AUTO_JSON json_object *reply = json_object_new_object();
    event_list_events(*state, NULL, probe_without_caches, reply);
    assert_string_equal(
        json_format(json_get(reply, "subsystems")),
        "[{\"name\":\"r8152\",\"tracepoints\":1},{\"name\":\"sched\",\"tracepoints\":2}]");
}

enum {
    PAGES = 500
};

/* What the event counts in this thread while it touches PAGES new pages. */
static uint64_t count_touching_pages(const char *name) {
    struct event event = parse_one("", name);
    int r = event_probe(&event);
    if (r < 0 || event.variant_count > 1) {
        print_message("%s: %s\n", name, r < 0 ? strerror(-r) : "differs from CPU to CPU");
        skip();
    }
    struct perf_event_attr attr = {.size = sizeof(attr)};
    assert_true(event_configure(&event, 0, &attr));
    AUTO_CLOSE int fd = (int)syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);
    for (int i = 0; i < PAGES; i++) {
        char *page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        *(volatile char *)page = 1;
        munmap(page, 1);
    }
    uint64_t count = 0;
    assert_int_equal(read(fd, &count, sizeof(count)), sizeof(count));
    return count;
}

static void faults_agree_with_getrusage_and_modifiers_divide_them(void **state) {
    struct rusage before, after;
    getrusage(RUSAGE_THREAD, &before);
    uint64_t count = count_touching_pages("Faults:u");
    getrusage(RUSAGE_THREAD, &after);
    assert_in_range(count, PAGES,
                    after.ru_minflt + after.ru_majflt - before.ru_minflt - before.ru_majflt);
    assert_true(count_touching_pages("faults:k") < PAGES);
}

static void instructions_are_counted_where_there_is_a_pmu(void **state) {
    assert_true(count_touching_pages("instructions:u") > PAGES);
}

static void the_probe_tells_what_the_kernel_lacks(void **state) {
    count_touching_pages("cs");
    struct event event = parse_one("", "software/config=9999/");
    assert_int_equal(event_probe(&event), -EOPNOTSUPP);
}

#define ON(tree, test)                                                                             \
    cmocka_unit_test_prestate_setup_teardown(test, make_tree, remove_tree, (void *)(tree))

int main(void) {
    const struct CMUnitTest tests[] = {
        ON(server, every_form_of_name_gives_the_kernels_numbers),
        ON(server, an_events_spelling_stands_for_the_same_event),
        ON(server, mistakes_are_named_and_add_nothing),
        ON(server, limits_are_stated),
        ON(server, any_text_is_refused_or_gives_names_that_mean_the_same),
        ON(server, package_events_have_their_cpus_scale_and_unit),
        ON(server, events_are_the_same_by_what_the_kernel_is_asked),
        ON(server, a_cpus_place_is_known_or_minus_one),
        ON(server, the_survey_lists_what_matches_and_opens),
        ON(hybrid, a_hybrid_cpu_is_asked_through_each_core_types_pmu),
        ON(hybrid, events_of_different_cpus_are_never_in_one_group),
        ON(hybrid, slots_leads_the_group_of_the_topdown_metrics),
        ON(server, a_rate_is_one_positive_number),
        ON(two_arm_cores, arm_is_never_given_a_type_in_config),
        ON(one_arm_core, a_single_core_type_is_left_out_of_config),
        ON(one_arm_core, a_missing_tracefs_gets_its_cure),
        cmocka_unit_test(faults_agree_with_getrusage_and_modifiers_divide_them),
        cmocka_unit_test(instructions_are_counted_where_there_is_a_pmu),
        cmocka_unit_test(the_probe_tells_what_the_kernel_lacks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
