/* Containers by their cgroups, and their names from each runtime's files. */
#include <stdio.h>
#include <sys/stat.h>

#include "base/file.h"
#include "containers/container_cache.h"
#include "tasks/near_containers.h"
#include "unit.h"

#define SHORT_ID "abcd12340000"
#define ID SHORT_ID "0000000000000000000000000000000000000000000000000000"
#define DOCKER_CONFIG "/containers/" ID "/config.v2.json"
#define BUNDLE "/io.containerd.runtime.v2.task/k8s.io/" ID "/config.json"
#define STORAGE_LIST "[{'id':'1','names':['other']},{'id':'" ID "','names':['web']}]"
#define POD_LABELS                                                                                 \
    "{'io.kubernetes.container.name':'web','io.kubernetes.pod.name':'shop-1',"                     \
    "'io.kubernetes.pod.namespace':'prod'}"

static int set_up(void **state) {
    *state = mkdtemp(xstrdup("/dev/shm/perfd-containers.XXXXXX"));
    return *state ? 0 : -1;
}

static int tear_down(void **state) {
    AUTO_FREE char *root = *state;
    return file_remove_tree(AT_FDCWD, root);
}

/* With its directories. Single quotes stand for double ones. */
static void put(const char *root, const char *path, const char *text) {
    AUTO_FREE char *whole = xasprintf("%s%s", root, path);
    for (char *slash = whole; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(whole, 0700);
    }
    AUTO_FREE char *json = xstrdup(text);
    for (char *quote; (quote = strchr(json, '\''));)
        *quote = '"';
    AUTO_CLOSE int fd = open(whole, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    assert_int_equal(file_write_all(fd, json, strlen(json)), 0);
}

static void each_runtimes_cgroups_are_known(void **state) {
    static const char *const cases[][2] = {
        {"/system.slice/docker-" ID ".scope", SHORT_ID},
        {"/docker/" ID "/init.scope", SHORT_ID},
        {"/kubepods.slice/kubepods-pod1.slice/cri-containerd-" ID ".scope", SHORT_ID},
        {"/system.slice/containerd.service/kubepods-pod1.slice:cri-containerd:" ID, SHORT_ID},
        {"/kubepods/burstable/pod1/crio-" ID, SHORT_ID},
        {"/machine.slice/libpod-" ID ".scope/container", SHORT_ID},
        {"/system.slice/web.service/libpod-payload-" ID, SHORT_ID},
        {"/user.slice/user-7.slice/user@7.service/user.slice/libpod-" ID ".scope", SHORT_ID "@7"},
        {"/user.slice/user-7.slice/user@7.service/lxc.payload.box", "box@7"},
        {"/lxc.payload.box/system.slice/docker-" ID ".scope", "box"},
        {"/libpod_parent/ffffffffffff0000000000000000000000000000000000000000000000000000/"
         "libpod-" ID,
         SHORT_ID},
        {"/libpod_parent/libpod-" ID, SHORT_ID},
        {"/machine.slice/container@box.service/payload/init.scope", "box"},
        {"/lxc/101/ns", "101"},
        {"/machine.slice/systemd-nspawn@box.service/payload", "box"},
        {"/machine.slice/machine-my\\x2dbox.scope/payload", "my-box"},
        {"/machine.slice/machine-qemu\\x2d1\\x2dvm.scope", ""},
        {"/machine.slice/libpod-conmon-" ID ".scope", ""},
        {"/lxc.monitor.box", ""},
        {"/docker/" ID "0", ""},
        {"/", ""},
        {"", ""},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct cgroup_name name = container_shown_name(cases[i][0], NULL);
        assert_string_equal(name.text, cases[i][1]);
    }
}

static void each_runtimes_files_give_the_names(void **state) {
    static const struct {
        const char *path, *text, *container, *pod;
        bool is_in_pod;
    } cases[] = {
        {"/var/lib/docker" DOCKER_CONFIG, "{'Name':'/web'}", "web", ""},
        {"/srv/docker" DOCKER_CONFIG, "{'Name':'/web'}", "web", ""},
        {"/var/lib/docker" DOCKER_CONFIG, "{'Name':'/k8s_x','Config':{'Labels':" POD_LABELS "}}",
         "web", "prod/shop-1", true},
        {"/var/lib/docker" DOCKER_CONFIG, "{'Name':'/liar','Config':{'Labels':" POD_LABELS "}}",
         "liar", ""},
        {"/srv/docker/100000.100000" DOCKER_CONFIG, "{'Name':'/web'}", "web", ""},
        {"/run/containerd" BUNDLE, "{'annotations':{'nerdctl/name':'web'}}", "web", ""},
        {"/run/k3s/containerd" BUNDLE,
         "{'annotations':{'io.kubernetes.cri.container-name':'web',"
         "'io.kubernetes.cri.sandbox-name':'shop-1','io.kubernetes.cri.sandbox-namespace':'prod'}}",
         "web", "prod/shop-1", true},
        {"/run/containers/storage/overlay-containers/" ID "/userdata/config.json",
         "{'annotations':" POD_LABELS "}", "web", "prod/shop-1", true},
        {"/var/lib/containers/storage/overlay-containers/containers.json", STORAGE_LIST, "web", ""},
        {"/srv/storage/vfs-containers/volatile-containers.json", STORAGE_LIST, "web", ""},
        {"/var/lib/docker" DOCKER_CONFIG, "{'Name':'/web@0'}", "", ""},
        {"/var/lib/docker" DOCKER_CONFIG, "{'Name':7,'Config':[]}", "", ""},
        {"/var/lib/docker" DOCKER_CONFIG, "{'Name':'/we", "", ""},
        {"/srv/storage/vfs-containers/containers.json", "[3,null,{'id':'" ID "','names':[null]}]",
         "", ""},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_FREE char *root = xasprintf("%s/%zu", (char *)*state, i);
        put(root, "/etc/docker/daemon.json",
            strstr(cases[i].path, "100000") ? "{'data-root':'/srv/docker','userns-remap':'default'}"
                                            : "{'data-root':'/srv/docker'}");
        put(root, "/etc/containers/storage.conf",
            "[storage]\n# graphroot = '/x'\n graphroot = '/srv/storage'\n");
        put(root, cases[i].path, cases[i].text);
        struct container_names names = container_state_read(
            &(struct container_question){root, ID, geteuid(), NULL, cases[i].is_in_pod});
        assert_string_equal(names.container.text, cases[i].container);
        assert_string_equal(names.pod.text, cases[i].pod);
    }
}

static void a_user_has_only_their_own_plain_files_read(void **state) {
    const char *root = *state;
    AUTO_FREE char *path = xasprintf("%s/home/.local/share/docker" DOCKER_CONFIG, root);
    AUTO_FREE char *moved = xasprintf("%s/home/moved", root);
    struct container_question question = {root, ID, geteuid(), "/home"};
    put(root, "/var/lib/docker" DOCKER_CONFIG, "{'Name':'/system'}");
    put("", path, "{'Name':'/web'}");
    assert_true(streq(container_state_read(&question).container.text, "web"));

    struct container_question of_other = {root, ID, geteuid() + 1, "/home"};
    assert_false(container_state_read(&of_other).container.text[0]);
    assert_int_equal(rename(path, moved) ?: symlink("/moved", path), 0);
    assert_false(container_state_read(&question).container.text[0]);
    assert_int_equal(unlink(path) ?: mkfifo(path, 0600), 0);
    assert_false(container_state_read(&question).container.text[0]);
    assert_int_equal(rename(moved, path) ?: truncate(path, CONTAINER_USER_STATE_MAX_BYTES + 1), 0);
    assert_false(container_state_read(&question).container.text[0]);
}

static struct container_names await_names(struct container_cache *cache, const char *cgroup) {
    struct container_names names;
    while (!container_cache_find(cache, cgroup, &names))
        container_cache_wait(cache);
    return names;
}

static char *advise(struct container_cache *cache, const char *parameters, uid_t ordinary) {
    AUTO_JSON json_object *given = json_tokener_parse(parameters);
    AUTO(target_free) struct target target = {.restricted = ordinary != 0, .owner.uid = ordinary};
    assert_int_equal(target_parse(given, &target, NULL), 0);
    return near_containers_describe(cache, &target);
}

static void a_name_is_read_once_and_is_only_its_owners(void **state) {
    if (geteuid() != 0)
        skip();
    const char *root = *state;
    struct io_pool *pool = io_pool_new();
    struct container_cache *cache =
        container_cache_new(&(struct container_cache_options){pool, root});
    put(root, "/var/lib/docker" DOCKER_CONFIG, "{'Name':'/web'}");
    put(root, "/sys/fs/cgroup/system.slice/given.service/cgroup.procs", "");
    AUTO_FREE char *given = xasprintf("%s/sys/fs/cgroup/system.slice/given.service", root);
    assert_int_equal(chown(given, 61234, 61234), 0);
    assert_true(streq(await_names(cache, "/docker/" ID).container.text, "web"));
    assert_true(streq(await_names(cache, "/system.slice/given.service/" ID).container.text,
                      SHORT_ID "@61234"));
    assert_true(streq(await_names(cache, "/user.slice/user-61235.slice/" ID).container.text,
                      SHORT_ID "@61235"));
    put(root, "/var/lib/docker" DOCKER_CONFIG, "{'Name':'/renamed'}");
    assert_true(streq(await_names(cache, "/docker/" ID "/below").container.text, "web"));

    AUTO_FREE char *to_root = advise(cache, "{\"containers\":[\"wep\",\"abcd\"]}", 0);
    assert_string_equal(to_root, "no container is called wep yet; the nearest: web");
    AUTO_FREE char *to_user = advise(cache, "{\"containers\":[\"web\"]}", 61236);
    assert_string_equal(to_user, "no container is called web yet");
    container_cache_free(cache);
    io_pool_free(pool);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_runtimes_cgroups_are_known),
        cmocka_unit_test_setup_teardown(each_runtimes_files_give_the_names, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_user_has_only_their_own_plain_files_read, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_name_is_read_once_and_is_only_its_owners, set_up,
                                        tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
