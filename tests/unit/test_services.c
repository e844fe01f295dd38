/* Asking by unit, cgroup, container, pod, user and service. */
#include "asking.h"
#include "export/formats/protobuf.h"

#define TAIL "00000000000000000000000000000000000000000000000000000000"
#define WEB_ID "abcd1234" TAIL
#define SHOP_ID "5678ef01" TAIL
#define OF_ALICE "/user.slice/user-1000.slice/user@1000.service"

/* Task N has 2^N samples, so a sum of samples tells which tasks passed. */
static const struct task tasks[] = {
    {1, 1, 0, "nginx", OF_ALICE "/app.slice/nginx.service", NULL, {true, 1000}},
    {2, 2, 0, "main", "/system.slice/docker-" WEB_ID ".scope", NULL, {true, 0, "nginx"}},
    {3, 3, 0, "worker", "/system.slice/nginx.service", NULL, {true, 33}},
    {4, 4, 0, "postgres", "/system.slice/system-db.slice/db@a.service", NULL, {true, 4000000000}},
    {5, 5, 0, "postgres", "/system.slice/system-db.slice/db@b.service/sub"},
    {6, 6, 0, "ruby", "/kubepods/pod1/" SHOP_ID, NULL, {true, 33, "app", "prod/shop"}},
    {7,
     7,
     0,
     "main",
     OF_ALICE "/user.slice/libpod-" WEB_ID ".scope",
     NULL,
     {true, 1000, "toy@1000"}},
    {8, 9, 0, "GC Thread", "/lxc.payload.box/system.slice/nginx.service", "/usr/bin/java -jar a"},
};

static int set_up(void **state) {
    struct synthetic *store = *state = xnew(struct synthetic, 1);
    synthetic_init(
        store, SCRATCH_DIR,
        &(struct synthetic_plan){
            .seed = 1, .cpus = 1, .threads = 1, .functions = 9, .stacks = 1, .depth = 2});
    struct slice_writer *writer = synthetic_writer(store, AT(0), 0, "");
    uint32_t event = slice_writer_event(writer, "cpu-clock", "ns");
    uint32_t stack =
        slice_writer_stack(writer, &(struct unwind_frame){0, UNWIND_NO_MODULE}, 1, false);
    for (size_t i = 0; i < ARRAY_LEN(tasks); i++) {
        uint32_t task = slice_writer_task(writer, &tasks[i]);
        for (int k = 0; k < 1 << i; k++)
            slice_writer_sample(writer, 0,
                                &(struct stored_sample){.time_usec = AT((int64_t)i * 100000 + k),
                                                        .period = 1000,
                                                        .task = task,
                                                        .stack = stack,
                                                        .event = event});
    }
    synthetic_finish(store, writer, AT(USEC_PER_SEC), SLICE_CLOSE);
    return 0;
}

static int tear_down(void **state) {
    synthetic_free(*state);
    free(*state);
    return 0;
}

static void each_filter_keeps_its_tasks(void **state) {
    static const struct {
        const char *filter;
        int64_t tasks;
    } cases[] = {
        {"'units':['nginx']", 4},
        {"'units':['db']", 8 | 16},
        {"'units':['db@a','nginx.service']", 4 | 8},
        {"'units':['system.slice']", 2 | 4 | 8 | 16},
        {"'cgroups':['/sys/fs/cgroup/kubepods/']", 32},
        {"'cgroups':['/system.slice/*/db@?.service']", 8 | 16},
        {"'cgroups':['/kube']", 0},
        {"'containers':['abcd']", 2},
        {"'containers':['abc']", 0},
        {"'containers':['toy']", 0},
        {"'containers':['toy@1000','box']", 64 | 128},
        {"'containers':['*']", 2 | 32 | 64 | 128},
        {"'pods':['shop']", 32},
        {"'pods':['prod/*']", 32},
        {"'pods':['test/shop']", 0},
        {"'uids':[33,4000000000]", 4 | 8 | 32},
        {"'uids':[0]", 2},
        {"'uids':[33],'units':['nginx']", 4},
        {"'services':['nginx','shop']", 4 | 32},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_JSON json_object *reply = ask(*state, "Report", "{%s}", cases[i].filter);
        if (quality(reply, "samples") != cases[i].tasks)
            fail_msg("%s keeps %" PRId64, cases[i].filter, quality(reply, "samples"));
    }
}

/* The tasks of the later kinds come first in the recording. */
static void a_service_is_of_the_first_kind_that_the_window_has(void **state) {
    static const struct {
        const char *name;
        int64_t until_usec, tasks;
        const char *kind, *match;
    } cases[] = {
        {"nginx", 900000, 4, "unit", "nginx.service"}, {"nginx", 200000, 2, "container", "nginx"},
        {"nginx", 100000, 1, "process", "nginx"},      {"5678ef", 900000, 32, "container", "app"},
        {"shop", 900000, 32, "pod", "prod/shop"},      {"toy", 900000, 64, "container", "toy@1000"},
        {"java", 900000, 128, "process", "java"},
    };
    static const char *const methods[] = {"Report", "Snapshot", "Timeline", "Stat"};
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        for (size_t k = 0; k < ARRAY_LEN(methods); k++) {
            AUTO_JSON json_object *reply =
                ask(*state, methods[k], "{'services':['%s'],'until_usec':%" PRId64 "}",
                    cases[i].name, AT(cases[i].until_usec));
            json_object *service = json_at(json_get(reply, "services"), 0);
            assert_int_equal(quality(reply, "samples"), cases[i].tasks);
            assert_string_equal(shown(service, "kind"), cases[i].kind);
            bool warns = strstr(shown(json_get(reply, "quality"), "warnings"), "other names");
            assert_int_equal(warns, cases[i].tasks == 1); /* the process without a title */
            assert_string_equal(json_object_get_string(json_at(json_get(service, "matches"), 0)),
                                cases[i].match);
        }
}

static void rows_have_their_unit_container_pod_and_user(void **state) {
    static const char *const expected[] = {
        "[none] box [none] -1",
        "user@1000.service toy@1000 [none] 1000",
        "[none] app prod/shop 33",
        "db@b.service [none] [none] -1",
        "db@a.service [none] [none] 4000000000",
    };
    AUTO_JSON json_object *reply =
        ask(*state, "Report", "{'sort':['unit','container','pod','uid','function']}");
    for (size_t i = 0; i < ARRAY_LEN(expected); i++) {
        json_object *row = json_at(of_event(reply, "rows"), i);
        AUTO_FREE char *text = xasprintf("%s %s %s %s", shown(row, "unit"), shown(row, "container"),
                                         shown(row, "pod"), shown(row, "uid"));
        assert_string_equal(text, expected[i]);
    }
}

static void a_name_that_matches_nothing_lists_the_near_ones(void **state) {
    static const char *const cases[][2] = {
        {"'units':['ngnix']", "Did you mean nginx.service?"},
        {"'services':['shpo']", "Did you mean prod/shop?"},
        {"'containers':['toy']", "Did you mean toy@1000"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_JSON json_object *reply = ask(*state, "Report", "{%s}", cases[i][0]);
        const char *message = shown(json_get(json_get(reply, "quality"), "unmatched"), "message");
        if (!strstr(message, cases[i][1]))
            fail_msg("%s", message);
    }
}

/* The last resource's attributes in an OTLP export, as KEY=VALUE with spaces between them. */
static char *resource_of(const struct synthetic *store, int pid) {
    AUTO(buffer_free) struct buffer bytes = {};
    AUTO_FREE char *call = xasprintf("{'format':'otlp','pids':[%d],'attributes':['host.name=',"
                                     "'perfd.session=','a=1','a=2']}",
                                     pid);
    struct observer observer = {.context = &bytes, .write = collect_export};
    struct error err;
    json_object_put(ask_tree(synthetic_tree(store), "Export", call, &observer, &err));
    struct protobuf_field profiles = {}, resource = {}, key = {}, any = {}, value = {};
    assert_true(protobuf_find(cursor_over(bytes.data, bytes.len), 1, &profiles));
    assert_true(protobuf_find(profiles.bytes, 1, &resource));
    struct buffer text = {};
    while (cursor_u8(&resource.bytes)) {
        struct cursor pair = cursor_split(&resource.bytes, cursor_varint(&resource.bytes));
        assert_true(protobuf_find(pair, 1, &key) && protobuf_find(pair, 2, &any) &&
                    protobuf_find(any.bytes, 1, &value));
        buffer_printf(&text, "%s%.*s=%.*s", text.len ? " " : "", (int)key.bytes.left, key.bytes.at,
                      (int)value.bytes.left, value.bytes.at);
    }
    return buffer_text(&text);
}

static void otlp_names_each_service_container_and_pod(void **state) {
    static const struct {
        int pid;
        const char *resource;
    } cases[] = {
        {1, "service.name=unknown_service perfd.unit=user@1000.service a=2"},
        {3, "service.name=nginx perfd.unit=nginx.service a=2"},
        {6, "service.name=app container.name=app container.id=" SHOP_ID
            " k8s.namespace.name=prod k8s.pod.name=shop a=2"},
        {7, "service.name=toy@1000 container.name=toy@1000 perfd.unit=user@1000.service a=2"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_FREE char *resource = resource_of(*state, cases[i].pid);
        assert_string_equal(resource, cases[i].resource);
    }
}

static void the_columns_of_a_service_have_its_samples(void **state) {
    AUTO_JSON json_object *reply = ask(*state, "Timeline", "{'services':['shop']}");
    json_object *columns = json_get(reply, "columns");
    int64_t samples = 0;
    for (size_t i = 0; i < json_length(columns); i++)
        samples += json_get_int(json_at(columns, i), "samples", 0);
    assert_true(samples > 0);
    assert_int_equal(samples, quality(reply, "samples"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_filter_keeps_its_tasks),
        cmocka_unit_test(a_service_is_of_the_first_kind_that_the_window_has),
        cmocka_unit_test(rows_have_their_unit_container_pod_and_user),
        cmocka_unit_test(a_name_that_matches_nothing_lists_the_near_ones),
        cmocka_unit_test(otlp_names_each_service_container_and_pod),
        cmocka_unit_test(the_columns_of_a_service_have_its_samples),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
