#include "kernel/features.h"

#include <sched.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/file.h"

int kernel_open_event(const struct perf_event_attr *attr, int32_t tid, int cpu, int leader_fd) {
    long fd = syscall(SYS_perf_event_open, attr, tid, cpu, leader_fd, PERF_FLAG_FD_CLOEXEC);
    return fd < 0 ? -errno : (int)fd;
}

/* Any other refusal is about privileges, and says nothing of the attributes. */
static bool knows(struct perf_event_attr attr) {
    attr.size = sizeof(attr);
    attr.type = PERF_TYPE_SOFTWARE;
    attr.config = PERF_COUNT_SW_DUMMY;
    attr.disabled = true;
    AUTO_CLOSE int fd = kernel_open_event(&attr, -1, sched_getcpu(), -1);
    return fd != -EINVAL;
}

static bool has_symbol_records(void) {
    return knows((struct perf_event_attr){.ksymbol = true});
}

static bool has_process_descriptors(void) {
    AUTO_CLOSE int fd = (int)syscall(SYS_pidfd_open, getpid(), 0);
    return fd >= 0 || (errno != ENOSYS && errno != EPERM);
}

static bool has_cgroup_samples(void) {
    return knows((struct perf_event_attr){.sample_type = PERF_SAMPLE_CGROUP});
}

static bool has_mount_ids(void) {
    struct statx status;
    return statx(AT_FDCWD, "/", 0, STATX_MNT_ID, &status) == 0 && status.stx_mask & STATX_MNT_ID;
}

static bool has_lost_counts(void) {
    return knows((struct perf_event_attr){.read_format = PERF_FORMAT_LOST});
}

static const struct feature {
    const char *name;
    bool (*is_there)(void);
    const char *loss; /* NULL if perfd cannot do without it */
} features[] = {
    {"PERF_RECORD_KSYMBOL", has_symbol_records},
    {"pidfd_open", has_process_descriptors},
    {"PERF_SAMPLE_CGROUP", has_cgroup_samples, "a move between cgroups is noticed late"},
    {"STATX_MNT_ID", has_mount_ids, "some files of overlays go unnamed"},
    {"PERF_FORMAT_LOST", has_lost_counts, "the last samples that a ring lost go unreported"},
};

/* Records are stamped by the host's clock, whatever time namespace reads them. */
static bool is_clock_shifted(void) {
    AUTO(buffer_free) struct buffer offsets = {};
    if (file_read(AT_FDCWD, "/proc/self/timens_offsets", KIB, &offsets) < 0)
        return false;
    char *at = buffer_text(&offsets); /* "monotonic SECONDS NANOSECONDS" comes first */
    at += strcspn(at, " ");
    return at[strspn(at, " 0")] != '\n';
}

int kernel_check(struct error *err) {
    for (size_t i = 0; i < ARRAY_LEN(features); i++)
        if (!features[i].loss && !features[i].is_there())
            return error_set(err, ERROR_UNSUPPORTED,
                             "the kernel refuses %s; use Linux 5.3 or later, and let it through "
                             "any seccomp filter",
                             features[i].name);
    if (is_clock_shifted())
        return error_set(err, ERROR_UNSUPPORTED,
                         "a time namespace shifts perfd's clock from that of the kernel's records; "
                         "run perfd outside it");
    return 0;
}

bool kernel_in_initial_namespace(enum namespace_kind kind) {
    /* The kernel gives those fixed inode numbers. */
    static const struct {
        const char *path;
        ino_t inode;
    } initial[] = {
        [NAMESPACE_PID] = {"/proc/self/ns/pid", 0xeffffffc},
        [NAMESPACE_CGROUP] = {"/proc/self/ns/cgroup", 0xeffffffb},
    };
    struct stat status;
    if (stat(initial[kind].path, &status) < 0)
        return errno == ENOENT; /* the kernel has no such namespaces */
    return status.st_ino == initial[kind].inode;
}

bool kernel_append_losses(struct buffer *out) {
    size_t before = out->len;
    for (size_t i = 0; i < ARRAY_LEN(features); i++)
        if (features[i].loss && !features[i].is_there())
            buffer_printf(out, "; without %s, %s", features[i].name, features[i].loss);
    return out->len > before;
}
