#include <malloc.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/log.h"
#include "capture/bpf/bpf_source.h"
#include "kernel/features.h"

#define BTF_PATH "/sys/kernel/btf/vmlinux"

#define MEMBERS_BYTES ((size_t)MEMBER_PAGES * MEMBERS_PER_PAGE)
#define ROOTS_BYTES (KERNEL_ROOT_SLOTS * sizeof(struct kernel_root))

/* An interval has a cell for each thread on each CPU that it ran on, and for each bank. */
#define CELLS_PER_CPU 8192
#define LEAST_CELLS 32768
#define MOST_CELLS (1024 * 1024)

#define ITERATOR_READ_BYTES (64 * KIB)

/* Its messages are for whoever changes the programs, and LIBBPF_LOG_LEVEL lets them through. */
static void quieten_libbpf(void) {
    if (!getenv("LIBBPF_LOG_LEVEL"))
        libbpf_set_print(NULL);
}

static int explain(int code, const char *action, struct error *err) {
    if (code == -EPERM)
        return error_set(err, ERROR_DENIED,
                         "the kernel does not let perfd %s; that takes CAP_BPF and CAP_PERFMON, "
                         "and the system call bpf",
                         action);
    return error_errno(err, code, "this kernel cannot %s, which takes Linux 6.1", action);
}

static void *map_array(const struct bpf_map *map, size_t size_bytes) {
    void *start = mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, bpf_map__fd(map), 0);
    return start == MAP_FAILED ? NULL : start;
}

static int ignore_record(void *context, void *data, size_t size_bytes) {
    return 0;
}

static int load(struct bpf_source *bpf) {
    int cpus = libbpf_num_possible_cpus();
    if (cpus < 0)
        return cpus;
    struct programs_bpf *programs = bpf->programs = programs_bpf__open();
    if (!programs)
        return -errno;
    programs->rodata->cpu_count = bpf->cpu_count = (uint32_t)cpus;
    programs->rodata->page_shift = (uint32_t)__builtin_ctz((unsigned)getpagesize());
    uint32_t cells = CLAMP(bpf->cpu_count * CELLS_PER_CPU, LEAST_CELLS, MOST_CELLS);
    bpf_map__set_max_entries(programs->maps.even_counts, cells);
    bpf_map__set_max_entries(programs->maps.odd_counts, cells);
    bpf_map__set_max_entries(programs->maps.outputs, MAX_OUTPUTS * bpf->cpu_count);
    bpf_map__set_max_entries(programs->maps.counters, MAX_BANKS * BANK_COUNTERS * bpf->cpu_count);
    int r = programs_bpf__load(programs);
    malloc_trim(0); /* libbpf has read all of the kernel's BTF */
    if (r < 0)
        return r;
    bpf->settings = &programs->bss->settings;
    bpf->members = map_array(programs->maps.members, MEMBERS_BYTES);
    bpf->roots = map_array(programs->maps.roots, ROOTS_BYTES);
    bpf->drain_requests =
        ring_buffer__new(bpf_map__fd(programs->maps.drain_requests), ignore_record, NULL, NULL);
    if (bpf->members && bpf->roots && bpf->drain_requests)
        bpf->listing = bpf_program__attach_iter(programs->progs.list_threads, NULL);
    return bpf->listing ? 0 : -errno;
}

/* Before Linux 6.1 an iterator cannot be told to visit just one thread. */
static bool reads_one_thread(const struct bpf_source *bpf) {
    AUTO(outside_stack_free) struct outside_stack stack = {};
    struct stack_request own = {getpid(), gettid()};
    return sleeper_read(bpf_program__fd(bpf->programs->progs.read_sleeper), &own, &stack)
        .is_running;
}

int programs_load(struct bpf_source *bpf, struct error *err) {
    if (!kernel_in_initial_namespace(NAMESPACE_PID))
        return error_set(err, ERROR_UNSUPPORTED,
                         "perfd runs in a PID namespace, where tasks have other ids than in the "
                         "kernel; start its container with --pid=host");
    if (access(BTF_PATH, R_OK) < 0)
        return error_errno(err, errno, "the kernel has no BTF at " BTF_PATH);
    quieten_libbpf();
    int r = load(bpf);
    if (r >= 0 && !reads_one_thread(bpf))
        r = -EOPNOTSUPP;
    if (r < 0)
        return explain(r, "load its BPF programs", err);

    /* So that no session fails later for want of a tracepoint. The programs find nobody to record.
     */
    r = programs_bpf__attach(bpf->programs);
    programs_bpf__detach(bpf->programs);
    return r < 0 ? explain(r, "attach its BPF programs", err) : 0;
}

void programs_free(struct bpf_source *bpf) {
    bpf_link__destroy(bpf->listing);
    ring_buffer__free(bpf->drain_requests);
    if (bpf->members)
        munmap(bpf->members, MEMBERS_BYTES);
    if (bpf->roots)
        munmap(bpf->roots, ROOTS_BYTES);
    programs_bpf__destroy(bpf->programs);
}

int programs_attach(struct bpf_source *bpf, struct error *err) {
    __auto_type programs = &bpf->programs->progs;
    __auto_type links = &bpf->programs->links;
    session_mask open = bpf->source.context->open;
    const struct {
        struct bpf_program *program;
        struct bpf_link **link;
        session_mask users;
    } rows[] = {
        {programs->on_fork, &links->on_fork, open},
        {programs->on_exec, &links->on_exec, open},
        {programs->on_switch, &links->on_switch, bpf->wall | bpf->counting},
        {programs->on_waking, &links->on_waking, bpf->wall},
        {programs->on_interrupt, &links->on_interrupt, bpf->wall},
        {programs->on_rename, &links->on_rename, bpf->wall},
        {programs->on_page_alloc, &links->on_page_alloc, bpf->memory},
#if FAULTS_HAVE_TRACEPOINTS
        {programs->on_user_fault, &links->on_user_fault, bpf->memory},
        {programs->on_kernel_fault, &links->on_kernel_fault, bpf->memory},
#endif
        {programs->on_placement, &links->on_placement, bpf->memory},
    };
    for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
        if (!rows[i].users)
            bpf_link__destroy(TAKE_PTR(*rows[i].link));
        else if (!*rows[i].link && !(*rows[i].link = bpf_program__attach(rows[i].program)))
            return error_errno(err, errno, "cannot attach the BPF program %s",
                               bpf_program__name(rows[i].program));
    }
    if (!open) /* forks no longer keep it true */
        memset(bpf->members, 0, MEMBERS_BYTES);
    return 0;
}

void probe_install(int map_fd, int32_t pid, const struct probe *probe) {
    AUTO_CLOSE int pid_fd = (int)syscall(SYS_pidfd_open, pid, 0);
    if (pid_fd >= 0 && probe)
        bpf_map_update_elem(map_fd, &pid_fd, probe, BPF_ANY);
    else if (pid_fd >= 0)
        bpf_map_delete_elem(map_fd, &pid_fd);
}

int iterator_read(int link_fd, struct buffer *out) {
    AUTO_CLOSE int fd = bpf_iter_create(link_fd);
    if (fd < 0)
        return -errno;
    for (;;) {
        ssize_t size_bytes = read(fd, buffer_room(out, ITERATOR_READ_BYTES), ITERATOR_READ_BYTES);
        if (size_bytes == 0)
            return 0;
        if (size_bytes < 0 && errno != EAGAIN && errno != EINTR)
            return -errno;
        out->len += (size_t)MAX(size_bytes, 0);
    }
}
