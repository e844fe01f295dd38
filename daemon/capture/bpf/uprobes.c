#include "capture/bpf/uprobes.h"

#include <bpf/bpf.h>
#include <sys/syscall.h>

#include "base/path.h"
#include "kernel/features.h"
#include "kernel/sysfs.h"

#define PMU_PATH "/sys/bus/event_source/devices/uprobe"
#define AT_RETURN 1

/* The part of union bpf_attr for such a link, which the headers of Linux 6.1 lack. */
struct link_attr {
    uint32_t program_fd, target_fd, attach_type, flags;
    uint64_t path, offsets, counter_offsets, cookies;
    uint32_t count, probe_flags, pid, unused;
};

static int create_link(int program_fd, int32_t pid, const char *path,
                       const struct uprobe_places *places) {
    struct link_attr attr = {.program_fd = (uint32_t)program_fd,
                             .attach_type = UPROBE_LINK_TYPE,
                             .path = (uintptr_t)path,
                             .offsets = (uintptr_t)places->offsets,
                             .cookies = (uintptr_t)places->cookies,
                             .count = (uint32_t)places->count,
                             .probe_flags = places->at_return ? AT_RETURN : 0,
                             .pid = (uint32_t)pid};
    int fd = (int)syscall(SYS_bpf, BPF_LINK_CREATE, &attr, sizeof(attr));
    return fd < 0 ? -errno : fd;
}

/* Neither request can succeed. A kernel with links finds that a directory is no file. One whose
 * links go by the process, and not by the thread, turns a negative pid down before that. */
bool uprobes_have_links(void) {
    const struct bpf_insn nothing[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K},
                                       {.code = BPF_JMP | BPF_EXIT}};
    LIBBPF_OPTS(bpf_prog_load_opts, options,
                .expected_attach_type = (enum bpf_attach_type)UPROBE_LINK_TYPE);
    AUTO_CLOSE int fd = bpf_prog_load(BPF_PROG_TYPE_KPROBE, NULL, "Dual MIT/GPL", nothing,
                                      ARRAY_LEN(nothing), &options);
    struct uprobe_places places = {.count = 1, .offsets = &(uint64_t){0}};
    return fd >= 0 && create_link(fd, 0, "/", &places) == -EBADF &&
           create_link(fd, -1, "/", &places) == -EINVAL;
}

bool uprobes_returns_are_safe(const char *release) {
    unsigned long numbers[3] = {};
    char *end = NULL;
    for (size_t i = 0; i < ARRAY_LEN(numbers) && (i == 0 || *end == '.'); i++)
        numbers[i] = strtoul(i ? end + 1 : release, &end, 10);
    unsigned long minor = numbers[1], patch = numbers[2];
    return numbers[0] != 6 ||
           !(minor == 11 || (minor == 12 && patch < 14) || (minor == 13 && patch < 3));
}

int uprobes_link(int program_fd, int32_t pid, const struct uprobe_places *places, fd_list *fds) {
    if (!places->count)
        return 0;
    struct fd_path path = path_of_fd(places->file_fd);
    int fd = create_link(program_fd, pid, path.text, places);
    return fd < 0 ? fd : (vec_push(fds, fd), 0);
}

int uprobes_open_events(int program_fd, int32_t tid, const struct uprobe_places *places,
                        fd_list *fds) {
    uint64_t type;
    if (sysfs_number(PMU_PATH, "type", UINT32_MAX, &type) < 0)
        return -ENOSYS;
    struct fd_path path = path_of_fd(places->file_fd);
    for (size_t i = 0; i < places->count; i++) {
        struct perf_event_attr attr = {.size = sizeof(attr),
                                       .type = (uint32_t)type,
                                       .config = places->at_return ? AT_RETURN : 0,
                                       .uprobe_path = (uintptr_t)path.text,
                                       .probe_offset = places->offsets[i]};
        AUTO_CLOSE int event_fd = kernel_open_event(&attr, tid, -1, -1);
        LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = places->cookies[i]);
        int fd = event_fd < 0 ? event_fd
                              : bpf_link_create(program_fd, event_fd, BPF_PERF_EVENT, &options);
        if (fd < 0)
            return fd;
        vec_push(fds, fd); /* which keeps the event */
    }
    return 0;
}

void uprobes_close(fd_list *fds) {
    while (fds->len)
        closep(&fds->items[--fds->len]);
    vec_free(fds);
}
