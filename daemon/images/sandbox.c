#include "images/sandbox.h"

#include <grp.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/capability.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "base/file.h"

#define NOBODY 65534

/* Sanitizers reserve terabytes of address space. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define SANITIZED true
#elif defined(__has_feature)
#define SANITIZED (__has_feature(address_sanitizer) || __has_feature(thread_sanitizer))
#else
#define SANITIZED false
#endif

DEFINE_AUTO(scmp_filter_ctx, seccomp_release)
DEFINE_AUTO(cap_t, cap_free)

static int lower_limits(uint64_t input_bytes, bool is_server) {
    const struct {
        int resource;
        rlim_t soft, hard;
    } limits[] = {
        {RLIMIT_CORE, 0, 0},
        /* SIGXCPU at the soft limit tells this death from any other. */
        {RLIMIT_CPU, SANDBOX_CPU_SECONDS, SANDBOX_CPU_SECONDS + 1},
        {RLIMIT_FSIZE, SANDBOX_OUTPUT_BYTES, SANDBOX_OUTPUT_BYTES},
        {RLIMIT_AS, SANDBOX_MEMORY_BYTES + input_bytes, SANDBOX_MEMORY_BYTES + input_bytes},
    };
    for (size_t i = 0; i < ARRAY_LEN(limits); i++) {
        if ((SANITIZED && limits[i].resource == RLIMIT_AS) ||
            (is_server && limits[i].resource == RLIMIT_CPU))
            continue;
        struct rlimit limit;
        if (getrlimit(limits[i].resource, &limit) < 0)
            return -errno;
        limit.rlim_cur = MIN(limit.rlim_cur, limits[i].soft);
        limit.rlim_max = MIN(limit.rlim_max, limits[i].hard);
        if (setrlimit(limits[i].resource, &limit) < 0)
            return -errno;
    }
    return 0;
}

/* This is for the sake of the rest of the machine, and nothing depends on it. */
static void prefer_for_oom_kill(void) {
    AUTO_CLOSE int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    if (fd >= 0)
        (void)file_write_all(fd, "1000", 4);
}

/* Without CAP_KILL the daemon could not end a process of another user. */
static bool may_change_user(cap_t held) {
    static const cap_value_t needed[] = {CAP_SETUID, CAP_SETGID, CAP_KILL};
    for (size_t i = 0; i < ARRAY_LEN(needed); i++) {
        cap_flag_value_t value;
        if (cap_get_flag(held, needed[i], CAP_EFFECTIVE, &value) < 0 || value != CAP_SET)
            return false;
    }
    return true;
}

static int drop_privileges(void) {
    AUTO(cap_freep) cap_t held = cap_get_proc();
    if (!held)
        return -errno;
    if (geteuid() == 0 && may_change_user(held)) {
        /* A user namespace may forbid setgroups(), and may have no such user (EINVAL). */
        if (setgroups(0, NULL) < 0 && errno != EPERM)
            return -errno;
        if ((setresgid(NOBODY, NOBODY, NOBODY) < 0 || setresuid(NOBODY, NOBODY, NOBODY) < 0) &&
            errno != EINVAL)
            return -errno;
    }
    if (cap_clear(held) < 0 || cap_set_proc(held) < 0 || prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
        return -errno;
    return 0;
}

/* Loading the filter also sets no_new_privs. */
static int filter_calls(bool is_server) {
    static const int allowed[] = {
        SCMP_SYS(read),          SCMP_SYS(pread64),      SCMP_SYS(lseek),
        SCMP_SYS(write),         SCMP_SYS(writev),       SCMP_SYS(close),
        SCMP_SYS(fstat),         SCMP_SYS(dup),          SCMP_SYS(brk),
        SCMP_SYS(mmap),          SCMP_SYS(mremap),       SCMP_SYS(munmap),
        SCMP_SYS(mprotect),      SCMP_SYS(madvise),      SCMP_SYS(futex),
        SCMP_SYS(getpid),        SCMP_SYS(gettid),       SCMP_SYS(getrandom),
        SCMP_SYS(clock_gettime), SCMP_SYS(sched_yield),  SCMP_SYS(sigaltstack),
        SCMP_SYS(rt_sigaction),  SCMP_SYS(rt_sigreturn), SCMP_SYS(rt_sigprocmask),
        SCMP_SYS(exit),          SCMP_SYS(exit_group),   SCMP_SYS(restart_syscall),
    };
    const struct {
        int call;
        struct scmp_arg_cmp only_if;
    } narrowed[] = {
        /* glibc's fstat(). */
        {SCMP_SYS(newfstatat), {3, SCMP_CMP_EQ, AT_EMPTY_PATH}},
        /* abort(). */
        {SCMP_SYS(tgkill), {0, SCMP_CMP_EQ, (scmp_datum_t)getpid()}},
        /* Not F_SETOWN, which is a way to signal others. */
        {SCMP_SYS(fcntl), {1, SCMP_CMP_EQ, F_GETFD}},
        {SCMP_SYS(fcntl), {1, SCMP_CMP_EQ, F_GETFL}},
        {SCMP_SYS(fcntl), {1, SCMP_CMP_EQ, F_DUPFD_CLOEXEC}},
    };
    AUTO(seccomp_releasep) scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
    int r = filter ? 0 : -ENOMEM;
    for (size_t i = 0; r == 0 && i < ARRAY_LEN(allowed); i++)
        r = seccomp_rule_add(filter, SCMP_ACT_ALLOW, allowed[i], 0);
    for (size_t i = 0; r == 0 && i < ARRAY_LEN(narrowed); i++)
        r = seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, narrowed[i].call, 1,
                                   &narrowed[i].only_if);
    if (r == 0 && is_server)
        r = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(recvmsg), 0);
    return r < 0 ? r : seccomp_load(filter);
}

int sandbox_enter(pid_t parent, uint64_t input_bytes, struct error *err) {
    prefer_for_oom_kill();
    int r = lower_limits(input_bytes, !parent);
    if (r < 0)
        return error_errno(err, r, "the inspector cannot set its limits");
    r = drop_privileges();
    if (r < 0)
        return error_errno(err, r, "the inspector cannot drop its privileges");
    /* Only now, since a change of user clears the setting. */
    if (parent && (prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) < 0 || getppid() != parent))
        return error_set(err, ERROR_CANCELLED, "the inspector has lost its parent");
    r = filter_calls(!parent);
    if (r < 0)
        return error_errno(err, r, "the inspector cannot load its seccomp filter");
    return 0;
}
