/* Which tasks a target's rules cover, however they were spelt. */
#include "tasks/selector.h"
#include "unit.h"

static bool covers(const char *parameters, struct traits traits) {
    AUTO_JSON json_object *given = json_tokener_parse(parameters);
    AUTO_JSON json_object *stored = json_object_new_object();
    AUTO(target_free) struct target first = {};
    AUTO(target_free) struct target again = {};
    traits.comm = traits.comm ?: "";
    traits.process_comm = traits.process_comm ?: "";
    traits.cgroup = traits.cgroup ?: "";
    assert_int_equal(target_parse(given, &first, NULL), 0);
    target_describe(&first, stored);
    assert_int_equal(target_parse(stored, &again, NULL), 0);
    assert_int_equal(target_matches(&first, &traits), target_matches(&again, &traits));
    return target_matches(&first, &traits);
}

static bool covers_cgroup(const char *parameters, const char *cgroup) {
    return covers(parameters, (struct traits){.cgroup = cgroup});
}

static void a_cgroup_covers_its_subtree_and_not_its_namesakes(void **state) {
    static const char *const spellings[] = {"/a/b", "a/b/", "//a/./b", "/sys/fs/cgroup/a/b",
                                            "0::/a/b"};
    for (size_t i = 0; i < ARRAY_LEN(spellings); i++) {
        AUTO_FREE char *selector = xasprintf("{\"cgroups\":[\"%s\"]}", spellings[i]);
        assert_true(covers_cgroup(selector, "/a/b") && covers_cgroup(selector, "/a/b/c"));
        assert_false(covers_cgroup(selector, "/a/bc") || covers_cgroup(selector, "/a"));
    }
    assert_true(covers_cgroup("{\"cgroups\":[\"/\"]}", "/a"));
}

/* The outline is all that the BPF programs know, so it must name a cgroup above every match. */
static void a_cgroup_may_be_a_pattern(void **state) {
    static const char *const cases[][2] = {
        {"/a/web-*", "web-"}, {"/a/*/c", "a"}, {"/*web*", ""}, {"/a/web-1", "web-1"}};
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_FREE char *text = xasprintf("{\"cgroups\":[\"%s\"]}", cases[i][0]);
        assert_true(covers_cgroup(text, "/a/web-1/c/d"));
        assert_false(covers_cgroup(text, "/a/db"));
        AUTO_JSON json_object *given = json_tokener_parse(text);
        AUTO(target_free) struct target target = {};
        assert_int_equal(target_parse(given, &target, NULL), 0);
        struct selector_outline outline = selector_outline(target.selectors.items);
        bool is_whole = outline.length && !outline.text[outline.length - 1];
        assert_int_equal(outline.length - is_whole, strlen(cases[i][1]));
        assert_true(!outline.length || after_prefix(outline.text, cases[i][1]));
    }
}

static void a_unit_is_the_hosts_and_not_a_containers(void **state) {
    const char *selector = "{\"units\":[\"web\"]}";
    assert_true(covers_cgroup(selector, "/system.slice/web.service"));
    assert_true(covers_cgroup(selector, "/a.slice/a-b.slice/web.service/control"));
    assert_false(covers_cgroup(selector, "/system.slice/cobweb.service"));
    assert_false(covers_cgroup(selector, "/machine.slice/box.scope/system.slice/web.service"));
    assert_true(covers_cgroup("{\"units\":[\"a.slice\"]}", "/a.slice/web.service"));
    assert_true(covers_cgroup("{\"units\":[\"db@*\"]}", "/system.slice/db@main.service"));
}

static void a_name_matches_thread_or_process_even_if_the_kernel_cut_it(void **state) {
    assert_true(covers("{\"comms\":[\"work-*\"]}", (struct traits){.comm = "work-1"}));
    assert_true(covers("{\"comms\":[\"java\"]}", (struct traits){.process_comm = "java"}));
    assert_false(covers("{\"comms\":[\"java\"]}", (struct traits){.comm = "javac"}));
    assert_true(
        covers("{\"comms\":[\"systemd-journald\"]}", (struct traits){.comm = "systemd-journal"}));
}

static void a_uid_is_the_real_or_the_effective_one(void **state) {
    assert_true(covers("{\"uids\":[33]}", (struct traits){33, 0}));
    assert_true(covers("{\"uids\":[33]}", (struct traits){0, 33}));
    assert_false(covers("{\"uids\":[33]}", (struct traits){0, 0}));
}

static void a_wrong_target_blames_its_parameter(void **state) {
    static const char *const cases[][2] = {
        {"{}", "pids"},
        {"{\"all\":false}", "pids"},
        {"{\"tids\":[0]}", "tids"},
        {"{\"uids\":[-1]}", "uids"},
        {"{\"comms\":[\"\"]}", "comms"},
        {"{\"cgroups\":[\"/a/../b\"]}", "cgroups"},
        {"{\"units\":[\"a/b\"]}", "units"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_JSON json_object *given = json_tokener_parse(cases[i][0]);
        AUTO(target_free) struct target target = {};
        struct error err;
        assert_int_equal(target_parse(given, &target, &err), -EINVAL);
        assert_string_equal(err.parameter, cases[i][1]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_cgroup_covers_its_subtree_and_not_its_namesakes),
        cmocka_unit_test(a_cgroup_may_be_a_pattern),
        cmocka_unit_test(a_unit_is_the_hosts_and_not_a_containers),
        cmocka_unit_test(a_name_matches_thread_or_process_even_if_the_kernel_cut_it),
        cmocka_unit_test(a_uid_is_the_real_or_the_effective_one),
        cmocka_unit_test(a_wrong_target_blames_its_parameter),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
