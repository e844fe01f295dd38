#include "inspect_fixture.h"

#include <elf.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "images/inspector.h"

#ifdef __aarch64__
#define OWN_MACHINE EM_AARCH64
#else
#define OWN_MACHINE EM_X86_64
#endif

#define TIMEOUT_NS (120 * NS_PER_SEC)

struct tiny_elf {
    Elf64_Ehdr header;
    Elf64_Phdr load;
    uint8_t code[64];
    Elf64_Sym symbols[2];
    char names[64];
    Elf64_Shdr sections[4];
};

#define AT(member) offsetof(struct tiny_elf, member)

void write_elf_fd(int fd, const char *function) {
    struct tiny_elf elf = {
        .header = {.e_ident = {ELFMAG0, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                   .e_type = ET_DYN,
                   .e_machine = OWN_MACHINE,
                   .e_version = EV_CURRENT,
                   .e_phoff = AT(load),
                   .e_shoff = AT(sections),
                   .e_ehsize = sizeof(Elf64_Ehdr),
                   .e_phentsize = sizeof(Elf64_Phdr),
                   .e_phnum = 1,
                   .e_shentsize = sizeof(Elf64_Shdr),
                   .e_shnum = 4,
                   .e_shstrndx = 3},
        .load = {PT_LOAD, PF_R | PF_X, .p_filesz = AT(symbols), .p_memsz = AT(symbols)},
        .symbols[1] = {1, ELF64_ST_INFO(STB_GLOBAL, STT_FUNC), 0, 1, AT(code), sizeof(elf.code)},
        .sections[1] = {0, SHT_PROGBITS, SHF_ALLOC | SHF_EXECINSTR, AT(code), AT(code),
                        sizeof(elf.code)},
        .sections[2] = {0, SHT_SYMTAB, 0, 0, AT(symbols), sizeof(elf.symbols), 3, 1, 8,
                        sizeof(Elf64_Sym)},
        .sections[3] = {0, SHT_STRTAB, 0, 0, AT(names), sizeof(elf.names)},
    };
    snprintf(elf.names + 1, sizeof(elf.names) - 1, "%s", function);
    assert_int_equal(pwrite(fd, &elf, sizeof(elf), 0), sizeof(elf));
}

void write_elf(const char *path, const char *function) {
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0755);
    write_elf_fd(fd, function);
}

void let_file_clock_pass(void) {
    struct timespec tick;
    clock_getres(CLOCK_REALTIME_COARSE, &tick);
    int64_t until_ns = clock_ns(CLOCK_REALTIME) + 3 * tick.tv_nsec;
    while (clock_ns(CLOCK_REALTIME_COARSE) < until_ns)
        nanosleep(&tick, NULL);
}

int hold_inspector(const char *path) {
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    assert_int_equal(flock(fd, LOCK_EX), 0);
    return fd;
}

void release_inspector(int fd) {
    flock(fd, LOCK_UN);
    close(fd);
}

int fixture_inspector_main(int argc, char **argv) {
    struct stat st = {};
    prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
    if (fstat(STDIN_FILENO, &st) == 0 && S_ISREG(st.st_mode)) {
        AUTO_CLOSE int fd = open("/proc/self/fd/0", O_RDONLY | O_CLOEXEC);
        flock(fd, LOCK_SH);
    }
    if (st.st_size == SIZE_THAT_CRASHES)
        raise(SIGKILL);
    if (st.st_size == SIZE_THAT_LIES)
        _exit(file_write_all(STDOUT_FILENO, "not a table", 11));
    return inspector_main(argc, argv);
}

static void on_settled(void *context) {
    sem_post(&((struct fixture *)context)->notification);
}

void stop_cache(struct fixture *fixture) {
    if (!fixture->cache)
        return;
    image_cache_free(TAKE_PTR(fixture->cache));
    shared_files_close(fixture->files);
    io_pool_free(fixture->pool);
    assert_true(writer_free(fixture->writer));
    flock(fixture->state.lock_fd, LOCK_UN); /* the children have it open too */
    state_dir_close(&fixture->state);
}

void restart_cache(struct fixture *fixture, struct image_cache_limits limits) {
    stop_cache(fixture);
    struct error err;
    if (state_dir_open(&fixture->state, "state", &err) < 0 ||
        writer_new(&fixture->state, &fixture->writer, &err) < 0)
        fail_msg("%s", err.message);
    fixture->files = shared_files_new(fixture->writer);
    fixture->pool = io_pool_new();
    fixture->cache = image_cache_new(&(struct image_cache_options){
        fixture->files, fixture->pool, fixture->state.boot_id, limits, on_settled, fixture});
}

int fixture_setup(void **state) {
    struct fixture *fixture = *state = xnew(struct fixture, 1);
    fixture->dir = xasprintf("%s/perfd-test-XXXXXX", getenv("TMPDIR") ?: "/tmp");
    if (!mkdtemp(fixture->dir) || chdir(fixture->dir) < 0)
        return -1;
    sem_init(&fixture->notification, 0, 0);
    restart_cache(fixture, IMAGE_CACHE_DEFAULT_LIMITS);
    return 0;
}

int fixture_teardown(void **state) {
    AUTO_FREE struct fixture *fixture = *state;
    AUTO_FREE char *dir = fixture->dir;
    stop_cache(fixture);
    drop_requests(fixture);
    while (fixture->children.len)
        end_child(fixture, fixture->children.items[0]);
    vec_foreach(path, &fixture->paths)
        free(*path);
    vec_free(&fixture->paths);
    vec_free(&fixture->children);
    return chdir("/") < 0 ? -1 : file_remove_tree(AT_FDCWD, dir);
}

static struct mapped_file read_mapping(struct fixture *fixture, pid_t pid, uint64_t address) {
    AUTO_FREE char *name = xasprintf("/proc/%d/maps", pid);
    AUTO(buffer_free) struct buffer maps = {};
    assert_int_equal(file_read(AT_FDCWD, name, 64 * MIB, &maps), 0);
    struct mapped_file file = {
        .pid = pid, .tid = pid, .mapped_ns = monotonic_ns(), .from_proc = true};
    for (char *rest = buffer_text(&maps), *at; (at = strsep(&rest, "\n")) && *at;) {
        file.start = strtoull(at, &at, 16);
        file.end = strtoull(at + 1, &at, 16);
        if (address < file.start || address >= file.end)
            continue;
        (void)strtoull(at + strlen(" r-xp"), &at, 16);
        file.major = (uint32_t)strtoul(at, &at, 16);
        file.minor = (uint32_t)strtoul(at + 1, &at, 16);
        file.inode = strtoull(at, &at, 10);
        file.path = *vec_push(&fixture->paths, xstrdup(at + strspn(at, " ")));
        break;
    }
    assert_non_null(file.path);
    return file;
}

struct mapped_file own_mapping_at(struct fixture *fixture, const void *address) {
    return read_mapping(fixture, getpid(), (uintptr_t)address);
}

static _Noreturn void run_child(int peer, const char *path, void (*before)(void),
                                void (*after)(char *start)) {
    prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
    if (before)
        before();
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    char go, *start = mmap(NULL, 2 * (size_t)getpagesize(), PROT_READ, MAP_PRIVATE, fd, 0);
    close(fd);
    if (start == MAP_FAILED || write(peer, &start, sizeof(start)) < 0 || read(peer, &go, 1) < 0)
        _exit(1);
    if (after)
        after(start);
    close(peer);
    for (;;)
        pause();
}

struct mapped_file map_in_child_with(struct fixture *fixture, const char *path,
                                     void (*before)(void), void (*after)(char *start)) {
    let_file_clock_pass();
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), 0);
    pid_t pid = fork();
    assert_true(pid >= 0);
    if (pid == 0)
        run_child(ends[1], path, before, after);
    vec_push(&fixture->children, pid);
    close(ends[1]);
    AUTO_CLOSE int peer = ends[0];
    uintptr_t start = 0;
    assert_int_equal(read(peer, &start, sizeof(start)), sizeof(start));
    struct mapped_file file = read_mapping(fixture, pid, start);
    char byte = 0;
    assert_int_equal(write(peer, &byte, 1), 1);
    assert_int_equal(read(peer, &byte, 1), 0);
    let_file_clock_pass();
    return file;
}

struct mapped_file map_in_child(struct fixture *fixture, const char *path) {
    return map_in_child_with(fixture, path, NULL, NULL);
}

void end_child(struct fixture *fixture, pid_t pid) {
    kill(pid, SIGKILL);
    waitpid(pid, NULL, 0);
    vec_foreach(child, &fixture->children)
        if (*child == pid)
            *child = fixture->children.items[--fixture->children.len];
}

struct image_request *request(struct fixture *fixture, struct mapped_file file) {
    return *vec_push(&fixture->requests, image_cache_get(fixture->cache, &file));
}

struct image_request *request_kernel(struct fixture *fixture) {
    return *vec_push(&fixture->requests, image_cache_get_kernel(fixture->cache));
}

void drop_requests(struct fixture *fixture) {
    vec_foreach(image_request, &fixture->requests)
        image_request_unref(*image_request);
    vec_free(&fixture->requests);
}

enum image_request_state settle(struct fixture *fixture,
                                const struct image_request *image_request) {
    struct timespec until = timespec_from_ns(clock_ns(CLOCK_REALTIME) + TIMEOUT_NS);
    while (image_request_state(image_request) == IMAGE_PENDING)
        if (sem_timedwait(&fixture->notification, &until) < 0 && errno == ETIMEDOUT)
            fail_msg("the image cache never told of the request");
    return image_request_state(image_request);
}

struct image *assert_ready(struct fixture *fixture, const struct image_request *image_request) {
    if (settle(fixture, image_request) != IMAGE_READY)
        fail_msg("the request failed: %s", image_request_failure(image_request));
    return image_request_image(image_request);
}

void assert_names(struct fixture *fixture, const struct image_request *image_request,
                  const char *function) {
    struct image_function found = {};
    assert_true(image_find_function(assert_ready(fixture, image_request), AT(code), &found));
    assert_string_equal(found.name, function);
}

void assert_fails(struct fixture *fixture, const struct image_request *image_request,
                  const char *cause) {
    assert_int_equal(settle(fixture, image_request), IMAGE_FAILED);
    if (!strstr(image_request_failure(image_request), cause))
        fail_msg("\"%s\" does not mention \"%s\"", image_request_failure(image_request), cause);
}

size_t count_files(const char *dir) {
    AUTO(closedirp) DIR *list = file_open_dir(AT_FDCWD, dir);
    size_t count = 0;
    for (const struct dirent *entry; list && (entry = readdir(list));)
        count += !streq(entry->d_name, ".") && !streq(entry->d_name, "..");
    return count;
}

bool enter_private_mounts(void) {
    return unshare(CLONE_NEWNS) == 0 && mount("none", "/", "none", MS_REC | MS_PRIVATE, NULL) == 0;
}

void skip_unless(bool (*possible)(void), const char *needed) {
    pid_t pid = fork();
    if (pid == 0)
        _exit(!possible());
    int status = 1;
    waitpid(pid, &status, 0);
    if (status != 0) {
        print_message("this test needs %s\n", needed);
        skip();
    }
}
