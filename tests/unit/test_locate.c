/* The library names the code that was mapped, or nothing: never other code. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/capability.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "images/inspector.h"
#include "inspect_fixture.h"

static bool can_open_map_files(void) {
    DIR *ranges = opendir("/proc/self/map_files");
    bool opened = ranges && openat(dirfd(ranges), file_next_name(ranges), O_PATH | O_CLOEXEC) >= 0;
    closedirp(&ranges);
    return opened;
}

static void need_map_files(void) {
    skip_unless(can_open_map_files, "CAP_CHECKPOINT_RESTORE");
}

static struct mapped_file map_new(struct fixture *fixture, const char *function) {
    write_elf("app", function);
    return map_in_child(fixture, "app");
}

static void replace_app(const char *function) {
    write_elf("next", function);
    assert_int_equal(rename("next", "app"), 0);
}

static void a_file_replaced_while_mapped_keeps_its_names(void **state) {
    need_map_files();
    struct mapped_file before = map_new(*state, "old");
    replace_app("new");
    struct mapped_file after = map_in_child(*state, "app");
    assert_names(*state, request(*state, after), "new");
    assert_names(*state, request(*state, before), "old");
}

static void delete_app(char *start) {
    unlink("app");
}

static void a_file_deleted_while_mapped_keeps_its_names(void **state) {
    need_map_files();
    write_elf("app", "deleted");
    assert_names(*state, request(*state, map_in_child_with(*state, "app", NULL, delete_app)),
                 "deleted");
}

static void a_memfd_is_named(void **state) {
    need_map_files();
    AUTO_CLOSE int fd = memfd_create("code", MFD_CLOEXEC);
    write_elf_fd(fd, "in_memory");
    AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", fd);
    struct mapped_file file = map_in_child(*state, path);
    assert_string_equal(file.path, "/memfd:code (deleted)");
    assert_names(*state, request(*state, file), "in_memory");
}

static void split_and_delete(char *start) {
    mprotect(start, 1, PROT_NONE);
    delete_app(start);
}

static void a_mapping_split_by_mprotect_is_found(void **state) {
    need_map_files();
    write_elf("app", "split");
    assert_names(*state, request(*state, map_in_child_with(*state, "app", NULL, split_and_delete)),
                 "split");
}

/* The parent goes on when the child's descriptors close, which must follow the leader's exit. */
static void *outlive_leader(void *argument) {
    AUTO_FREE char *root = xasprintf("/proc/%d/root", getpid());
    while (access(root, F_OK) == 0)
        sched_yield();
    closefrom(STDERR_FILENO + 1);
    for (;;)
        pause();
    return NULL;
}

static void delete_and_exit_leader(char *start) {
    delete_app(start);
    pthread_t thread;
    pthread_create(&thread, NULL, outlive_leader, NULL);
    syscall(SYS_exit, 0);
}

static void a_process_whose_main_thread_has_exited_is_entered_by_another(void **state) {
    need_map_files();
    /* Only the child of a process with one thread may start threads. */
    struct fixture *fixture = *state;
    stop_cache(fixture);
    write_elf("app", "leaderless");
    struct mapped_file file = map_in_child_with(fixture, "app", NULL, delete_and_exit_leader);
    restart_cache(fixture, IMAGE_CACHE_DEFAULT_LIMITS);
    assert_names(fixture, request(fixture, file), "leaderless");
}

static void a_process_that_has_gone_is_named_by_its_path(void **state) {
    struct mapped_file file = map_new(*state, "brief");
    end_child(*state, file.pid);
    assert_names(*state, request(*state, file), "brief");
}

static void a_file_replaced_after_its_process_has_gone_gives_no_names(void **state) {
    struct mapped_file file = map_new(*state, "old");
    end_child(*state, file.pid);
    replace_app("new");
    assert_fails(*state, request(*state, file), "replaced");
    unlink("app");
    assert_fails(*state, request(*state, file), "deleted");
}

static void a_reused_inode_gives_no_names(void **state) {
    struct mapped_file old = map_new(*state, "old");
    end_child(*state, old.pid);
    unlink("app");
    /* Whether or not this file system reuses the number, the record says that it did. */
    struct mapped_file new = map_new(*state, "new");
    assert_names(*state, request(*state, new), "new");
    old.inode = new.inode;
    assert_fails(*state, request(*state, old), "changed");
}

static void a_file_overwritten_in_place_names_only_later_mappings(void **state) {
    struct mapped_file before = map_new(*state, "old");
    write_elf("app", "new");
    assert_fails(*state, request(*state, before), "changed");
    assert_names(*state, request(*state, map_in_child(*state, "app")), "new");
    assert_fails(*state, request(*state, before), "changed");
}

static void an_overwrite_is_noticed_though_size_and_mtime_are_put_back(void **state) {
    struct mapped_file before = map_new(*state, "old");
    struct image_request *first = request(*state, before);
    assert_names(*state, first, "old");
    struct stat st;
    assert_int_equal(stat("app", &st), 0);
    before.mapped_ns = monotonic_ns();
    let_file_clock_pass();
    write_elf("app", "new");
    assert_int_equal(utimensat(AT_FDCWD, "app", (struct timespec[]){st.st_atim, st.st_mtim}, 0), 0);
    assert_fails(*state, request(*state, before), "changed");
    assert_names(*state, request(*state, map_in_child(*state, "app")), "new");
    assert_names(*state, first, "old");
}

static void a_file_mapped_as_soon_as_it_is_written_is_named(void **state) {
    write_elf("app", "fresh");
    AUTO_CLOSE int fd = open("app", O_RDONLY | O_CLOEXEC);
    void *start = mmap(NULL, 1, PROT_READ, MAP_PRIVATE, fd, 0);
    assert_names(*state, request(*state, own_mapping_at(*state, start)), "fresh");
    munmap(start, 1);
}

static void a_fifo_in_the_files_place_is_never_opened(void **state) {
    struct mapped_file file = map_new(*state, "old");
    end_child(*state, file.pid);
    struct stat st = {};
    assert_true(unlink("app") == 0 && mkfifo("app", 0600) == 0 && stat("app", &st) == 0);
    /* Opening it would wait for a writer, and so end in a timeout. */
    file.inode = st.st_ino;
    assert_int_equal(settle(*state, request(*state, file)), IMAGE_FAILED);
    errno = 0;
    AUTO_CLOSE int writer = open("app", O_WRONLY | O_NONBLOCK | O_CLOEXEC);
    assert_int_equal(errno, ENXIO);
}

/* The layers are on two file systems, so stat() and the maps file disagree about the device. */
static bool enter_container(void) {
    static const char *const dirs[] = {"rw", "root", "rw/upper", "rw/work"};
    for (size_t i = 0; i < ARRAY_LEN(dirs); i++) {
        if (i == 2 && (!enter_private_mounts() || mount("none", "rw", "tmpfs", 0, NULL) < 0))
            return false;
        mkdir(dirs[i], 0755);
    }
    return mount("none", "root", "overlay", 0,
                 "lowerdir=lower,upperdir=rw/upper,workdir=rw/work") == 0;
}

static void become_container(void) {
    if (!enter_container())
        _exit(1);
}

static void make_container_image(void) {
    assert_int_equal(mkdir("lower", 0755), 0);
    write_elf("lower/server", "server");
    write_elf("lower/helper", "helper");
    skip_unless(enter_container, "to mount an overlayfs");
}

static void names_outlive_a_container(void **state) {
    make_container_image();
    struct mapped_file file = map_in_child_with(*state, "root/server", become_container, NULL);
    struct image_request *image_request = request(*state, file);
    assert_names(*state, image_request, "server");
    end_child(*state, file.pid);
    assert_names(*state, image_request, "server");
    file.mapped_ns = monotonic_ns();
    assert_fails(*state, request(*state, file), "unmounted");
}

static void a_gone_process_is_named_through_another_in_its_container(void **state) {
    make_container_image();
    struct mapped_file server = map_in_child_with(*state, "root/server", become_container, NULL);
    assert_names(*state, request(*state, server), "server");
    struct fixture *fixture = *state;
    AUTO_FREE char *inside = xasprintf("/proc/%d/root%s/root/helper", server.pid, fixture->dir);
    struct mapped_file helper = map_in_child(*state, inside);
    end_child(*state, helper.pid);
    /* As a record has it. /proc gives a path in another namespace from the top, above any chroot.
     */
    helper.path = strstr(inside, fixture->dir);
    assert_names(*state, request(*state, helper), "helper");
}

static void overwrite_server(char *start) {
    write_elf("root/server", "patched");
}

static void a_copy_in_an_overlay_never_names_the_original(void **state) {
    make_container_image();
    struct mapped_file original =
        map_in_child_with(*state, "root/server", become_container, overwrite_server);
    original.mapped_ns = monotonic_ns();
    struct fixture *fixture = *state;
    AUTO_FREE char *inside = xasprintf("/proc/%d/root%s/root/server", original.pid, fixture->dir);
    assert_names(*state, request(*state, map_in_child(*state, inside)), "patched");
    assert_fails(*state, request(*state, original), "the file was");
}

/* Capabilities belong to a thread, and the I/O pool's threads inherit those of their creator. */
static struct image_request *request_without_capabilities(struct fixture *fixture,
                                                          struct mapped_file file) {
    cap_t held = cap_get_proc(), none = cap_dup(held);
    cap_clear_flag(none, CAP_EFFECTIVE);
    assert_int_equal(cap_set_proc(none), 0);
    struct image_request *image_request = request(fixture, file);
    assert_int_equal(cap_set_proc(held), 0);
    cap_free(held);
    cap_free(none);
    return image_request;
}

static void drop_capabilities(void) {
    cap_t none = cap_init();
    cap_set_proc(none);
    cap_free(none);
}

static void a_missing_capability_is_named_and_the_path_still_works(void **state) {
    write_elf("app", "deleted");
    struct mapped_file deleted = map_in_child_with(*state, "app", drop_capabilities, delete_app);
    assert_fails(*state, request_without_capabilities(*state, deleted), "CAP_CHECKPOINT_RESTORE");
    write_elf("app", "present");
    struct mapped_file present = map_in_child_with(*state, "app", drop_capabilities, NULL);
    assert_names(*state, request_without_capabilities(*state, present), "present");
}

static void assert_agrees_with_dlsym(struct fixture *fixture, const char *cache,
                                     const char *symbol) {
    void *handle = dlopen(cache, RTLD_LAZY | RTLD_NOLOAD);
    void *address = handle ? dlsym(handle, symbol) : NULL;
    Dl_info info = {};
    if (!address || !dladdr(address, &info)) {
        print_message("this test needs %s in %s\n", symbol, cache);
        skip();
    }
    struct image *image = assert_ready(fixture, request(fixture, own_mapping_at(fixture, address)));
    uint64_t offset = (uintptr_t)address - (uintptr_t)info.dli_fbase;
    struct image_function found = {};
    assert_true(image_find_function(image, offset, &found));
    assert_non_null(strstr(found.name, symbol + strspn(symbol, "_")) ?: strstr(symbol, found.name));
    assert_int_equal(found.start, offset);
}

static void the_c_library_agrees_with_the_loader(void **state) {
    assert_agrees_with_dlsym(*state, "libc.so.6", "getloadavg");
}

static void the_vdso_agrees_with_the_loader(void **state) {
    assert_agrees_with_dlsym(*state, "linux-vdso.so.1", "__vdso_clock_getres");
}

static void the_vdso_of_a_32_bit_process_is_refused(void **state) {
    struct mapped_file vdso = {.start = 0xf7fc0000, .end = 0xf7fc2000, .path = "[vdso]"};
    assert_fails(*state, request(*state, vdso), "32-bit");
}

static void the_kernel_agrees_with_kallsyms_or_names_the_cure(void **state) {
    AUTO(buffer_free) struct buffer list = {};
    if (file_read(AT_FDCWD, "/proc/kallsyms", GIB, &list) < 0) {
        print_message("this test needs /proc/kallsyms\n");
        skip();
    }
    const char *line = strstr(buffer_text(&list), " T schedule\n");
    assert_non_null(line);
    uint64_t address = strtoull(line - 16, NULL, 16);
    struct image_request *image_request = request_kernel(*state);
    if (address == 0) {
        assert_fails(*state, image_request, "CAP_SYSLOG");
        return;
    }
    struct image_function found = {};
    assert_true(image_find_function(assert_ready(*state, image_request), address, &found));
    assert_string_equal(found.name, "schedule");
}

int main(int argc, char **argv) {
    if (argc > 1 && streq(argv[1], INSPECTOR_FLAG))
        return fixture_inspector_main(argc, argv);
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(a_file_replaced_while_mapped_keeps_its_names),
        FIXTURE_TEST(a_file_deleted_while_mapped_keeps_its_names),
        FIXTURE_TEST(a_memfd_is_named),
        FIXTURE_TEST(a_mapping_split_by_mprotect_is_found),
        FIXTURE_TEST(a_process_whose_main_thread_has_exited_is_entered_by_another),
        FIXTURE_TEST(a_process_that_has_gone_is_named_by_its_path),
        FIXTURE_TEST(a_file_replaced_after_its_process_has_gone_gives_no_names),
        FIXTURE_TEST(a_reused_inode_gives_no_names),
        FIXTURE_TEST(a_file_overwritten_in_place_names_only_later_mappings),
        FIXTURE_TEST(an_overwrite_is_noticed_though_size_and_mtime_are_put_back),
        FIXTURE_TEST(a_file_mapped_as_soon_as_it_is_written_is_named),
        FIXTURE_TEST(a_fifo_in_the_files_place_is_never_opened),
        FIXTURE_TEST(names_outlive_a_container),
        FIXTURE_TEST(a_gone_process_is_named_through_another_in_its_container),
        FIXTURE_TEST(a_copy_in_an_overlay_never_names_the_original),
        FIXTURE_TEST(a_missing_capability_is_named_and_the_path_still_works),
        FIXTURE_TEST(the_c_library_agrees_with_the_loader),
        FIXTURE_TEST(the_vdso_agrees_with_the_loader),
        FIXTURE_TEST(the_vdso_of_a_32_bit_process_is_refused),
        FIXTURE_TEST(the_kernel_agrees_with_kallsyms_or_names_the_cure),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
