/* Preloaded, it refuses what came after the Linux of PRETEND_LINUX, in which 503 stands for 5.3.
 * Whole calls are refused by seccomp, so that they stay refused in the programs that follow. */
#include <dlfcn.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/perf_event.h>
#include <linux/seccomp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool is_before(long version) {
    return strtol(getenv("PRETEND_LINUX") ?: "", NULL, 10) < version;
}

static void refuse_before(long version, unsigned call) {
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {sizeof(steps) / sizeof(*steps), steps};
    if (is_before(version) && (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
                               prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) < 0))
        abort();
}

__attribute__((constructor)) static void refuse_calls(void) {
    refuse_before(503, SYS_pidfd_open);
    refuse_before(506, SYS_openat2);
    refuse_before(508, SYS_faccessat2);
    refuse_before(509, SYS_close_range);
}

static bool is_too_new(const struct perf_event_attr *attr) {
    return (attr->ksymbol && is_before(501)) ||
           ((attr->cgroup || attr->sample_type & PERF_SAMPLE_CGROUP) && is_before(507)) ||
           (attr->read_format & PERF_FORMAT_LOST && is_before(600));
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
long syscall(long call, ...) {
    void *words[6];
    va_list arguments;
    va_start(arguments, call);
    for (size_t i = 0; i < 6; i++)
        words[i] = va_arg(arguments, void *);
    va_end(arguments);
    if (call == SYS_perf_event_open && is_too_new(words[0])) {
        errno = EINVAL;
        return -1;
    }
    long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
    return real(call, words[0], words[1], words[2], words[3], words[4], words[5]);
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
int statx(int dir_fd, const char *path, int flags, unsigned mask, struct statx *ret) {
    int r = (int)syscall(SYS_statx, dir_fd, path, flags, mask, ret);
    if (r == 0 && is_before(508)) {
        ret->stx_mask &= STATX_BASIC_STATS | STATX_BTIME;
        ret->stx_mnt_id = 0;
    }
    return r;
}
