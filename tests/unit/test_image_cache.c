/* What tables cost, how long they are kept, and that a bad file costs only its own names. */
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "images/inspector.h"
#include "images/sandbox.h"
#include "inspect_fixture.h"

/* Each file is named after its one function. */
static struct mapped_file map_new(struct fixture *fixture, const char *name) {
    write_elf(name, name);
    return map_in_child(fixture, name);
}

static const char *name_of(const struct image_request *image_request) {
    return shared_file_name(image_request_file(image_request));
}

static struct stat stat_table(const struct image_request *image_request) {
    AUTO_FREE char *path = xasprintf(TABLES "/%s", name_of(image_request));
    struct stat st;
    assert_int_equal(stat(path, &st), 0);
    return st;
}

static size_t count_tables(struct fixture *fixture) {
    assert_int_equal(writer_flush(fixture->writer, 100 * NS_PER_SEC), 0);
    return count_files(TABLES);
}

struct writer_call {
    struct write_task task;
    struct fixture *fixture;
    struct shared_file *to_link; /* into "session"; or NULL, to collect */
    sem_t *gate;                 /* to wait at instead, as on a disk that hangs */
    int64_t result;
};

static int run_call(struct write_task *task) {
    struct writer_call *call = container_of(task, struct writer_call, task);
    AUTO_CLOSE int session_fd = file_make_dir(AT_FDCWD, "session");
    call->result = call->gate      ? sem_wait(call->gate)
                   : call->to_link ? shared_file_link(call->to_link, session_fd, 0)
                                   : (int64_t)image_cache_collect(call->fixture->cache);
    return 0;
}

static int64_t link_or_collect(struct fixture *fixture, struct shared_file *to_link) {
    struct writer_call call = {{run_call}, fixture, to_link};
    writer_schedule(fixture->writer, &call.task);
    count_tables(fixture);
    return call.result;
}

static void requests_for_one_file_share_one_image(void **state) {
    struct mapped_file file = map_new(*state, "app");
    struct image_request *requests[2000];
    for (size_t i = 0; i < ARRAY_LEN(requests); i++) {
        file.mapped_ns = monotonic_ns();
        requests[i] = request(*state, file);
    }
    for (size_t i = 0; i < ARRAY_LEN(requests); i++)
        assert_ptr_equal(assert_ready(*state, requests[i]), assert_ready(*state, requests[0]));
    assert_int_equal(count_tables(*state), 1);
}

static void a_stored_table_needs_no_inspector(void **state) {
    struct mapped_file file = map_new(*state, "app");
    assert_names(*state, request(*state, file), "app");
    assert_int_equal(count_tables(*state), 1);
    restart_cache(*state, IMAGE_CACHE_DEFAULT_LIMITS);
    int hold = hold_inspector("app");
    assert_names(*state, request(*state, file), "app");
    release_inspector(hold);
}

static void a_damaged_table_is_made_again_and_drafts_are_removed(void **state) {
    struct mapped_file file = map_new(*state, "app");
    struct image_request *image_request = request(*state, file);
    assert_ready(*state, image_request);
    assert_int_equal(count_tables(*state), 1);
    AUTO_CLOSE int dir_fd = file_make_dir(AT_FDCWD, TABLES);
    assert_int_equal(file_replace(dir_fd, name_of(image_request), "damaged", 7), 0);
    assert_int_equal(file_replace(dir_fd, ".draft-1", "half", 4), 0);
    restart_cache(*state, IMAGE_CACHE_DEFAULT_LIMITS);
    assert_names(*state, request(*state, file), "app");
    link_or_collect(*state, NULL);
    assert_int_equal(count_tables(*state), 1);
}

static void only_tables_that_nothing_uses_are_collected(void **state) {
    struct fixture *fixture = *state;
    struct mapped_file unused = map_new(fixture, "unused"), held = map_new(fixture, "held");
    struct image_request *linked = request(fixture, map_new(fixture, "linked"));
    assert_ready(fixture, linked);
    assert_ready(fixture, request(fixture, unused));
    assert_ready(fixture, request(fixture, held));
    assert_int_equal(link_or_collect(fixture, image_request_file(linked)), 0);
    assert_int_equal(link_or_collect(fixture, image_request_file(linked)), 0);
    while (count_tables(fixture) < 3)
        continue;
    off_t linked_bytes = stat_table(linked).st_size;
    drop_requests(fixture);
    restart_cache(fixture, IMAGE_CACHE_DEFAULT_LIMITS);

    struct image_request *holder = request(fixture, held);
    assert_ready(fixture, holder);
    assert_int_equal(link_or_collect(fixture, NULL), linked_bytes + stat_table(holder).st_size);
    assert_int_equal(count_tables(*state), 2);

    drop_requests(fixture);
    assert_int_equal(file_remove_tree(AT_FDCWD, "session"), 0);
    /* A job may hold the request for a moment longer. */
    for (int i = 0; i < 1000 && link_or_collect(fixture, NULL) > 0; i++)
        let_file_clock_pass();
    assert_int_equal(count_tables(*state), 0);
    assert_names(fixture, request(fixture, held), "held");
    assert_int_equal(count_tables(*state), 1);
}

static void a_bad_file_costs_only_its_own_names(void **state) {
    static const struct {
        const char *name;
        off_t size_bytes;
        const char *cause;
    } cases[] = {
        {"cut", 20, "ELF"},
        {"crashes", SIZE_THAT_CRASHES, "died of signal 9"},
        {"lies", SIZE_THAT_LIES, "bad table"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        write_elf(cases[i].name, "bad");
        assert_int_equal(truncate(cases[i].name, cases[i].size_bytes), 0);
        assert_fails(*state, request(*state, map_in_child(*state, cases[i].name)), cases[i].cause);
    }
    assert_names(*state, request(*state, map_new(*state, "good")), "good");
    assert_int_equal(count_tables(*state), 1);
}

static void an_inspector_that_hangs_is_killed_and_reaped(void **state) {
    struct mapped_file file = map_new(*state, "app");
    end_child(*state, file.pid);
    struct image_cache_limits limits = IMAGE_CACHE_DEFAULT_LIMITS;
    limits.inspect_ns = 50 * NS_PER_MSEC;
    restart_cache(*state, limits);
    int hold = hold_inspector("app");
    assert_fails(*state, request(*state, file), "within 0.05 s");
    release_inspector(hold);
    assert_int_equal(waitpid(-1, NULL, WNOHANG), -1);
    assert_int_equal(count_tables(*state), 0);
}

/* The kernel lists those who wait for a lock with an arrow. */
static bool is_awaited(const char *path) {
    struct stat st;
    assert_int_equal(stat(path, &st), 0);
    AUTO_FREE char *inode = xasprintf(":%ju ", (uintmax_t)st.st_ino);
    AUTO(buffer_free) struct buffer locks = {};
    assert_int_equal(file_read(AT_FDCWD, "/proc/locks", 64 * MIB, &locks), 0);
    for (char *rest = buffer_text(&locks), *line; (line = strsep(&rest, "\n"));)
        if (strstr(line, "->") && strstr(line, inode))
            return true;
    return false;
}

/* Returns once the inspector has been started, and waits. */
static struct image_request *request_held(struct fixture *fixture, const char *name,
                                          int *ret_hold) {
    struct mapped_file file = map_new(fixture, name);
    *ret_hold = hold_inspector(name);
    struct image_request *image_request = request(fixture, file);
    while (!is_awaited(name) && image_request_state(image_request) == IMAGE_PENDING)
        let_file_clock_pass();
    return image_request;
}

static void a_table_is_used_before_the_disk_answers_and_then_leaves_memory(void **state) {
    struct fixture *fixture = *state;
    struct mapped_file file = map_new(fixture, "app");
    sem_t gate;
    sem_init(&gate, 0, 0);
    struct writer_call hang = {{run_call}, .gate = &gate};
    writer_schedule(fixture->writer, &hang.task);
    struct image_request *image_request = request(fixture, file);
    assert_names(fixture, image_request, "app");
    assert_int_equal(count_files(TABLES), 0);
    void *bytes = image_table_mapping(image_request_image(image_request), NULL);
    assert_non_null(after_prefix(own_mapping_at(fixture, bytes).path, "/memfd:"));

    sem_post(&gate);
    assert_int_equal(count_tables(fixture), 1);
    assert_non_null(strstr(own_mapping_at(fixture, bytes).path, TABLES));
    assert_names(fixture, image_request, "app");
}

/* Opening a FIFO waits for its other end. */
static void a_table_is_made_again_if_opening_the_stored_one_hangs(void **state) {
    struct mapped_file file = map_new(*state, "app");
    struct image_request *first = request(*state, file);
    assert_ready(*state, first);
    restart_cache(*state, IMAGE_CACHE_DEFAULT_LIMITS);
    AUTO_FREE char *path = xasprintf(TABLES "/%s", name_of(first));
    assert_int_equal(unlink(path), 0);
    assert_int_equal(mkfifo("fifo", 0600), 0);
    assert_int_equal(link("fifo", path), 0);
    assert_names(*state, request(*state, file), "app");
    assert_int_equal(close(open("fifo", O_WRONLY | O_NONBLOCK | O_CLOEXEC)), 0);
}

static void files_in_use_are_stored_again_after_their_removal(void **state) {
    struct fixture *fixture = *state;
    struct image_request *image_request = request(fixture, map_new(fixture, "app"));
    assert_ready(fixture, image_request);
    struct shared_file *log = shared_file_new_log(fixture->files, "jit-1");
    AUTO(buffer_free) struct buffer bytes = {};
    buffer_put_text(&bytes, "line.");
    shared_file_append(log, &bytes);
    link_or_collect(fixture, NULL);
    assert_int_equal(count_tables(fixture), 2);

    assert_int_equal(file_remove_tree(AT_FDCWD, "state"), 0);
    shared_file_append(log, &bytes);
    assert_int_equal(link_or_collect(fixture, log), 0);
    assert_int_equal(link_or_collect(fixture, image_request_file(image_request)), 0);
    shared_file_append(log, &bytes);
    assert_int_equal(count_tables(fixture), 2);
    assert_int_equal(stat_table(image_request).st_nlink, 2);
    assert_int_equal(file_read(AT_FDCWD, "session/jit-1", KIB, &bytes), 0);
    assert_string_equal(buffer_text(&bytes), "line.line.line.");
    shared_file_unref(log);
}

static void a_log_is_charged_to_its_user_until_it_is_deleted(void **state) {
    struct fixture *fixture = *state;
    struct shared_file *ended = shared_file_new_log(fixture->files, "jit-1");
    struct shared_file *later = shared_file_new_log(fixture->files, "jit-2");
    AUTO(buffer_free) struct buffer bytes = {};
    buffer_put_text(&bytes, "line.");
    uint64_t limit_bytes = 0;
    shared_file_charge(ended, 1000, &limit_bytes);
    shared_file_append(ended, &bytes);
    assert_int_equal(link_or_collect(fixture, ended), 0);
    shared_file_unref(ended);
    link_or_collect(fixture, NULL);
    assert_int_equal(shared_file_charge(later, 1000, &limit_bytes), bytes.len);
    assert_int_equal(file_remove_tree(AT_FDCWD, "session"), 0);
    link_or_collect(fixture, NULL);
    assert_int_equal(shared_file_charge(later, 1000, &limit_bytes), 0);
    shared_file_unref(later);
}

static void a_file_overwritten_during_inspection_gives_no_names(void **state) {
    int hold;
    struct image_request *image_request = request_held(*state, "app", &hold);
    write_elf("app", "new");
    release_inspector(hold);
    assert_fails(*state, image_request, "overwritten");
    assert_int_equal(image_request_error(image_request), -ESTALE);
}

static void a_file_deleted_during_inspection_keeps_its_names(void **state) {
    int hold;
    struct image_request *image_request = request_held(*state, "app", &hold);
    unlink("app");
    release_inspector(hold);
    assert_names(*state, image_request, "app");
}

static void requests_outlive_the_cache(void **state) {
    struct fixture *fixture = *state;
    struct image_request *ready = request(fixture, map_new(fixture, "ready"));
    assert_ready(fixture, ready);
    int hold;
    struct image_request *pending = request_held(fixture, "pending", &hold);
    stop_cache(fixture);
    release_inspector(hold);
    assert_names(fixture, ready, "ready");
    assert_fails(fixture, pending, "stopped");
}

static void requests_beyond_the_limit_fail_and_can_be_retried(void **state) {
    struct image_cache_limits limits = IMAGE_CACHE_DEFAULT_LIMITS;
    limits.pending = 1;
    limits.retry_ns = 0;
    restart_cache(*state, limits);
    int hold;
    struct image_request *first = request_held(*state, "first", &hold);
    struct mapped_file second = map_new(*state, "second");
    struct image_request *failed = request(*state, second);
    assert_fails(*state, failed, "too many");
    release_inspector(hold);
    assert_ready(*state, first);
    struct fixture *fixture = *state;
    assert_names(fixture, *vec_push(&fixture->requests, image_cache_retry(fixture->cache, failed)),
                 "second");
}

static void the_tables_of_one_owners_files_are_limited_together(void **state) {
    struct image_cache_limits limits = IMAGE_CACHE_DEFAULT_LIMITS;
    limits.owner_bytes = 1;
    restart_cache(*state, limits);
    const char *const names[] = {"first", "second", "other"};
    for (uid_t i = 0; i < ARRAY_LEN(names); i++) {
        write_elf(names[i], names[i]);
        if (chown(names[i], 54321 + i / 2, (gid_t)-1) < 0) {
            print_message("this test needs to give files to other users\n");
            skip();
        }
    }
    assert_names(*state, request(*state, map_in_child(*state, "first")), "first");
    assert_fails(*state, request(*state, map_in_child(*state, "second")), "owner's other files");
    assert_names(*state, request(*state, map_in_child(*state, "other")), "other");
}

static void a_users_slow_files_hold_up_none_of_roots(void **state) {
    struct image_cache_limits limits = IMAGE_CACHE_DEFAULT_LIMITS;
    limits.pending = 2;
    restart_cache(*state, limits);
    const char *const names[] = {"first", "second", "third"};
    struct image_request *requests[ARRAY_LEN(names)];
    int holds[ARRAY_LEN(names)];
    for (size_t i = 0; i < ARRAY_LEN(names); i++) {
        write_elf(names[i], names[i]);
        if (chown(names[i], 54321, (gid_t)-1) < 0) {
            print_message("this test needs to give files to other users\n");
            skip();
        }
        struct mapped_file file = map_in_child(*state, names[i]);
        end_child(*state, file.pid); /* which makes it an unknown user's */
        holds[i] = hold_inspector(names[i]);
        requests[i] = request(*state, file);
        while (!is_awaited(names[i]) && image_request_state(requests[i]) == IMAGE_PENDING)
            let_file_clock_pass();
    }
    assert_fails(*state, requests[2], "too many");
    assert_names(*state, request(*state, map_new(*state, "roots")), "roots");
    for (size_t i = 0; i < ARRAY_LEN(names); i++)
        release_inspector(holds[i]);
    assert_names(*state, requests[0], "first");
}

static void only_a_file_that_is_mapped_again_and_again_is_postponed(void **state) {
    struct fixture *fixture = *state;
    struct mapped_file file = map_new(fixture, "app");
    int64_t end_ns = monotonic_ns() + 60 * NS_PER_SEC;
    int looks = 0;
    for (; !image_cache_may_postpone(fixture->cache, &file); looks++) {
        file.mapped_ns = monotonic_ns();
        assert_true(file.mapped_ns < end_ns);
        assert_ready(fixture, request(fixture, file));
        file.mapped_ns = monotonic_ns();
    }
    assert_true(looks >= 16);
    struct mapped_file later = file, other = file;
    later.mapped_ns += 100 * NS_PER_MSEC;
    other.inode++;
    assert_false(image_cache_may_postpone(fixture->cache, &later));
    assert_false(image_cache_may_postpone(fixture->cache, &other));

    /* What was postponed gets no names from a file that has been overwritten since. */
    let_file_clock_pass();
    write_elf("app", "new");
    assert_fails(fixture, request(fixture, file), "changed");
}

/* Whether a mapping would be, that long after a look at its file. */
static bool is_postponed_after(struct fixture *fixture, struct mapped_file file, int64_t wait_ns) {
    file.from_proc = false;
    file.mapped_ns = monotonic_ns();
    assert_ready(fixture, request(fixture, file));
    file.mapped_ns = monotonic_ns() + wait_ns;
    return image_cache_may_postpone(fixture->cache, &file);
}

static void an_old_file_is_postponed_only_if_it_can_be_found_without_its_process(void **state) {
    struct fixture *fixture = *state;
    struct image_cache_limits limits = IMAGE_CACHE_DEFAULT_LIMITS;
    limits.installed_ns = 0;
    restart_cache(fixture, limits);
    struct mapped_file file = map_new(fixture, "app"), hidden = map_new(fixture, "hidden");
    hidden.path = "/only/in/its/container";
    /* A cached lookup fails if anything is renamed or mounted meanwhile. */
    for (int looks = 0; !is_postponed_after(fixture, file, NS_PER_SEC); looks++)
        assert_true(looks < 100);
    assert_false(is_postponed_after(fixture, file, 61 * NS_PER_SEC));
    assert_false(is_postponed_after(fixture, hidden, NS_PER_SEC));

    file.mapped_ns = monotonic_ns();
    end_child(fixture, file.pid);
    assert_names(fixture, request(fixture, file), "app");
}

static size_t count_descriptors_of(const char *prefix) {
    AUTO(closedirp) DIR *fds = file_open_dir(AT_FDCWD, "/proc/self/fd");
    size_t count = 0;
    for (const char *name; (name = file_next_name(fds));) {
        char target[4096] = {};
        count += readlinkat(dirfd(fds), name, target, sizeof(target) - 1) > 0 &&
                 strstr(target, prefix) != NULL;
    }
    return count;
}

static void an_urged_request_goes_first(void **state) {
    struct fixture *fixture = *state;
    int holds[3];
    request_held(fixture, "a", &holds[0]);
    request_held(fixture, "b", &holds[1]);
    struct mapped_file earlier = map_new(fixture, "earlier"), later = map_new(fixture, "later");
    holds[2] = hold_inspector("earlier");
    request(fixture, earlier);
    struct image_request *urged = request(fixture, later);
    image_cache_urge(fixture->cache, urged);
    while (count_descriptors_of("/later") == 0)
        let_file_clock_pass();
    release_inspector(holds[0]);
    assert_names(fixture, urged, "later");
    release_inspector(holds[1]);
    release_inspector(holds[2]);
}

static void many_files_need_few_descriptors_and_leave_none_open(void **state) {
    enum {
        FILES = 350,
        DESCRIPTORS = 330 /* each waiting file holds two: its own, and its root */
    };
    struct fixture *fixture = *state;
    struct mapped_file files[FILES];
    void *starts[FILES];
    char name[16];
    for (int i = 0; i < FILES; i++) {
        snprintf(name, sizeof(name), "many%d", i);
        write_elf(name, name);
        AUTO_CLOSE int fd = open(name, O_RDONLY | O_CLOEXEC);
        starts[i] = mmap(NULL, 1, PROT_READ, MAP_PRIVATE, fd, 0);
        files[i] = own_mapping_at(fixture, starts[i]);
    }
    struct rlimit before;
    getrlimit(RLIMIT_NOFILE, &before);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){DESCRIPTORS, before.rlim_max});
    for (int i = 0; i < FILES; i++)
        request(fixture, files[i]);
    for (int i = 0; i < FILES; i++) {
        snprintf(name, sizeof(name), "many%d", i);
        assert_names(fixture, fixture->requests.items[i], name);
        munmap(starts[i], 1);
    }
    setrlimit(RLIMIT_NOFILE, &before);
    assert_int_equal(count_descriptors_of("/many"), 0);
}

/* Nothing reads the other end, so every lookup below the mount waits until that end is closed. */
static bool mount_silent_fuse(void) {
    char options[96];
    snprintf(options, sizeof(options), "fd=%d,rootmode=40000,user_id=0,group_id=0",
             open("/dev/fuse", O_RDWR | O_CLOEXEC));
    return enter_private_mounts() && mount("silent", "silent", "fuse", 0, options) == 0;
}

static void become_silent_server(void) {
    if (!mount_silent_fuse())
        _exit(1);
}

static void a_file_system_that_never_answers_blocks_no_other(void **state) {
    struct fixture *fixture = *state;
    assert_int_equal(mkdir("silent", 0755), 0);
    skip_unless(mount_silent_fuse, "to mount a FUSE file system");
    write_elf("app", "app");
    struct mapped_file good = map_in_child_with(fixture, "app", become_silent_server, NULL);
    AUTO_FREE char *path = xasprintf("%s/silent/app", fixture->dir);
    struct mapped_file hung = {good.pid, good.pid, 0, 1, 0, 0xfffff, 1, monotonic_ns(), path};

    struct image_cache_limits limits = IMAGE_CACHE_DEFAULT_LIMITS;
    limits.open_ns = 1000 * NS_PER_SEC;
    restart_cache(fixture, limits);
    for (; hung.inode <= 100; hung.inode++)
        request(fixture, hung);
    assert_names(fixture, request(fixture, good), "app");
    assert_int_equal(image_request_state(fixture->requests.items[0]), IMAGE_PENDING);

    limits.open_ns = 50 * NS_PER_MSEC;
    restart_cache(fixture, limits);
    drop_requests(fixture);
    for (; hung.inode <= 200; hung.inode++)
        request(fixture, hung);
    vec_foreach(image_request, &fixture->requests)
        assert_fails(fixture, *image_request, "did not answer");
}

static bool is_refused(int result) {
    return result < 0 && errno == EPERM;
}

/* Returns the number of the first check that fails. */
static int try_the_sandbox(pid_t parent, int pipe_fd) {
    if (sandbox_enter(parent, 0, NULL) < 0)
        return 100;
    char *nothing[] = {NULL};
    const bool held[] = {
        is_refused(open("app", O_RDONLY | O_CLOEXEC)),
        is_refused(unlink("app")),
        is_refused(socket(AF_UNIX, SOCK_STREAM, 0)),
        is_refused(kill(parent, 0)),
        is_refused(tgkill(parent, parent, 0)),
        is_refused(fcntl(pipe_fd, F_SETOWN, parent)),
        is_refused(execve("app", (char *[]){"app", NULL}, nothing)),
        is_refused(prctl(PR_SET_PDEATHSIG, 0, 0, 0, 0)),
    };
    for (size_t i = 0; i < ARRAY_LEN(held); i++)
        if (!held[i])
            return (int)i + 1;
    return 0;
}

static void the_sandbox_leaves_no_files_sockets_signals_or_privileges(void **state) {
    write_elf("app", "app");
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), 0);
    pid_t parent = getpid(), pid = fork();
    char verdict = -1;
    if (pid == 0) {
        verdict = (char)try_the_sandbox(parent, ends[1]);
        _exit(write(ends[1], &verdict, 1) < 0 || read(ends[1], &verdict, 1) < 0);
    }
    struct fixture *fixture = *state;
    vec_push(&fixture->children, pid);
    close(ends[1]);
    AUTO_CLOSE int peer = ends[0];
    assert_int_equal(read(peer, &verdict, 1), 1);
    assert_int_equal(verdict, 0);

    AUTO_FREE char *path = xasprintf("/proc/%d/status", pid);
    AUTO(buffer_free) struct buffer status = {};
    assert_int_equal(file_read(AT_FDCWD, path, MIB, &status), 0);
    static const char *const lines[] = {"CapPrm:\t0000000000000000", "CapAmb:\t0000000000000000",
                                        "NoNewPrivs:\t1", "Seccomp:\t2"};
    for (size_t i = 0; i < ARRAY_LEN(lines); i++)
        assert_non_null(strstr(buffer_text(&status), lines[i]));
    assert_null(strstr(buffer_text(&status), "Uid:\t0\t"));
}

int main(int argc, char **argv) {
    if (argc > 1 && streq(argv[1], INSPECTOR_FLAG))
        return fixture_inspector_main(argc, argv);
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(requests_for_one_file_share_one_image),
        FIXTURE_TEST(a_stored_table_needs_no_inspector),
        FIXTURE_TEST(a_damaged_table_is_made_again_and_drafts_are_removed),
        FIXTURE_TEST(only_tables_that_nothing_uses_are_collected),
        FIXTURE_TEST(a_table_is_used_before_the_disk_answers_and_then_leaves_memory),
        FIXTURE_TEST(a_table_is_made_again_if_opening_the_stored_one_hangs),
        FIXTURE_TEST(files_in_use_are_stored_again_after_their_removal),
        FIXTURE_TEST(a_log_is_charged_to_its_user_until_it_is_deleted),
        FIXTURE_TEST(a_bad_file_costs_only_its_own_names),
        FIXTURE_TEST(an_inspector_that_hangs_is_killed_and_reaped),
        FIXTURE_TEST(a_file_overwritten_during_inspection_gives_no_names),
        FIXTURE_TEST(a_file_deleted_during_inspection_keeps_its_names),
        FIXTURE_TEST(requests_outlive_the_cache),
        FIXTURE_TEST(requests_beyond_the_limit_fail_and_can_be_retried),
        FIXTURE_TEST(the_tables_of_one_owners_files_are_limited_together),
        FIXTURE_TEST(a_users_slow_files_hold_up_none_of_roots),
        FIXTURE_TEST(only_a_file_that_is_mapped_again_and_again_is_postponed),
        FIXTURE_TEST(an_old_file_is_postponed_only_if_it_can_be_found_without_its_process),
        FIXTURE_TEST(an_urged_request_goes_first),
        FIXTURE_TEST(many_files_need_few_descriptors_and_leave_none_open),
        FIXTURE_TEST(a_file_system_that_never_answers_blocks_no_other),
        FIXTURE_TEST(the_sandbox_leaves_no_files_sockets_signals_or_privileges),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
