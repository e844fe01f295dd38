#include "kernel/host_checks.h"

#include <linux/capability.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

#include "base/buffer.h"
#include "kernel/events.h"
#include "kernel/features.h"
#include "kernel/proc_connector.h"
#include "kernel/tracepoints.h"

/* The rings of one session with the default settings: 4 MiB of samples and 1 MiB of task records.
 */
#define RING_BYTES_PER_CPU (5 * MIB)
#define KALLSYMS_LINES 4096 /* the first few hundred may be at address 0 in any case */

#define AS_SERVICE "run perfd from perfd.service, or as root"

struct host {
    uint64_t capabilities;
    long paranoid;
};

/* A check writes its finding, and a cure unless its verdict is VERDICT_OK. */
struct outcome {
    struct buffer finding;
    const char *cure;
    struct error refusal; /* room for a cure that is not constant */
};

static bool has(const struct host *host, unsigned capability) {
    return host->capabilities >> capability & 1;
}

static int probe(const char *name) {
    AUTO(vec_free) struct events events = {};
    int r = events_parse("", name, &events, NULL);
    return r < 0 ? r : event_probe(events.all.items);
}

static enum verdict check_kernel(const struct host *host, struct outcome *out) {
    struct utsname name = {};
    uname(&name);
    buffer_printf(&out->finding, "Linux %s on %s", name.release, name.machine);
    if (access("/proc/sys/kernel/perf_event_paranoid", F_OK) < 0) {
        buffer_put_text(&out->finding, ", without perf events");
        out->cure = "use a kernel built with CONFIG_PERF_EVENTS, and mount /proc";
        return VERDICT_FAILED;
    }
    if (kernel_check(&out->refusal) < 0) {
        buffer_put_text(&out->finding, ", where perfd cannot record");
        out->cure = out->refusal.message;
        return VERDICT_FAILED;
    }
    out->cure = "use Linux 6.0 or later, built with CONFIG_CGROUP_PERF";
    return kernel_append_losses(&out->finding) ? VERDICT_LIMITED : VERDICT_OK;
}

static enum verdict check_capabilities(const struct host *host, struct outcome *out) {
    const bool is_admin = has(host, CAP_SYS_ADMIN);
    const struct {
        const char *name, *purpose;
        bool is_covered;
    } needs[] = {
        {"CAP_PERFMON", "to sample", has(host, CAP_PERFMON) || is_admin || host->paranoid <= 0},
        {"CAP_SYS_ADMIN", "to sample at this paranoid level", is_admin || host->paranoid <= 2},
        {"CAP_SYS_PTRACE", "for other users' mappings", has(host, CAP_SYS_PTRACE)},
        {"CAP_DAC_READ_SEARCH", "for other users' files",
         has(host, CAP_DAC_READ_SEARCH) || has(host, CAP_DAC_OVERRIDE)},
        {"CAP_CHECKPOINT_RESTORE", "for deleted files",
         has(host, CAP_CHECKPOINT_RESTORE) || is_admin},
        {"CAP_SYSLOG", "for kernel addresses", has(host, CAP_SYSLOG)},
        {"CAP_IPC_LOCK", "for large rings", has(host, CAP_IPC_LOCK)},
        {"CAP_NET_ADMIN", "for netlink process events", has(host, CAP_NET_ADMIN)},
    };
    for (size_t i = 0; i < ARRAY_LEN(needs); i++)
        if (!needs[i].is_covered)
            buffer_printf(&out->finding, "%s %s (%s)", out->finding.len ? "," : "lacks",
                          needs[i].name, needs[i].purpose);
    out->cure = AS_SERVICE "; in a container, add those capabilities";
    if (out->finding.len)
        return VERDICT_LIMITED;
    buffer_put_text(&out->finding, "has all that perfd uses");
    return VERDICT_OK;
}

static enum verdict check_paranoid(const struct host *host, struct outcome *out) {
    int r = probe("cpu-clock");
    buffer_printf(&out->finding, "kernel.perf_event_paranoid is %ld, and the kernel ",
                  host->paranoid);
    if (r >= 0) {
        buffer_put_text(&out->finding, "allows events for whole CPUs");
        return VERDICT_OK;
    }
    struct error err;
    error_errno(&err, r, "refuses events for whole CPUs");
    buffer_put_text(&out->finding, err.message);
    if (has(host, CAP_SYS_ADMIN) || (has(host, CAP_PERFMON) && host->paranoid <= 2))
        out->cure = "the capabilities would do, so let perf_event_open through the seccomp filter "
                    "or security module, and run perfd outside any user namespace";
    else if (host->paranoid > 2)
        out->cure = AS_SERVICE "; at this level it needs CAP_SYS_ADMIN as well as CAP_PERFMON";
    else
        out->cure = AS_SERVICE "; it needs CAP_PERFMON";
    return VERDICT_FAILED;
}

static enum verdict check_memory(const struct host *host, struct outcome *out) {
    struct rlimit limit = {};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    if (has(host, CAP_IPC_LOCK) || host->paranoid < 0 || limit.rlim_cur == RLIM_INFINITY) {
        buffer_put_text(&out->finding, "rings may lock any amount");
        return VERDICT_OK;
    }
    uint64_t cpus = (uint64_t)sysconf(_SC_NPROCESSORS_ONLN);
    uint64_t allowed_kib = (uint64_t)sysfs_sysctl("perf_event_mlock_kb", 0) * cpus;
    allowed_kib += limit.rlim_cur / KIB;
    uint64_t wanted_kib = RING_BYTES_PER_CPU * cpus / KIB;
    buffer_printf(&out->finding,
                  "rings may lock %" PRIu64 " KiB, and the default settings take %" PRIu64
                  " KiB; smaller rings lose samples sooner",
                  allowed_kib, wanted_kib);
    out->cure = "give perfd CAP_IPC_LOCK, or raise its RLIMIT_MEMLOCK or "
                "kernel.perf_event_mlock_kb";
    return allowed_kib > wanted_kib ? VERDICT_OK : VERDICT_LIMITED;
}

static enum verdict check_connector(const struct host *host, struct outcome *out) {
    struct error err;
    int fd = connector_open(MIB, &err);
    if (fd >= 0) {
        connector_close(fd);
        buffer_put_text(&out->finding, "the kernel announces forks and exits");
        return VERDICT_OK;
    }
    buffer_printf(&out->finding, "%s; short-lived programs may go unnamed", err.message);
    out->cure = fd == -EPERM ? AS_SERVICE
                             : "run perfd in the host's own namespaces, on a kernel built with "
                               "CONFIG_PROC_EVENTS";
    return VERDICT_LIMITED;
}

/* 1 if it shows addresses, 0 if it hides them, or a negative errno. */
static int read_kallsyms(void) {
    FILE *file = fopen("/proc/kallsyms", "re");
    if (!file)
        return -errno;
    char line[1024];
    bool shows = false;
    for (size_t i = 0; !shows && i < KALLSYMS_LINES && fgets(line, sizeof(line), file); i++)
        shows = strtoull(line, NULL, 16) != 0;
    fclose(file);
    return shows;
}

static enum verdict check_kallsyms(const struct host *host, struct outcome *out) {
    int r = read_kallsyms();
    if (r > 0) {
        buffer_put_text(&out->finding, "the kernel's functions can be named");
        return VERDICT_OK;
    }
    buffer_printf(&out->finding, "/proc/kallsyms %s, so the kernel's functions get no names",
                  r < 0 ? "cannot be read" : "shows no addresses");
    if (r == 0 && sysfs_sysctl("kptr_restrict", 0) >= 2)
        out->cure = "sysctl kernel.kptr_restrict=1";
    else if (r == 0 && !has(host, CAP_SYSLOG))
        out->cure = AS_SERVICE "; it needs CAP_SYSLOG";
    else
        out->cure = "run perfd without ProtectKernelTunables, ProtectKernelLogs, ProcSubset or a "
                    "container that hides the file, on a kernel built with CONFIG_KALLSYMS";
    return VERDICT_LIMITED;
}

static enum verdict check_counters(const struct host *host, struct outcome *out) {
    int r = probe("cycles");
    if (r >= 0) {
        buffer_put_text(&out->finding, "hardware events such as cycles can be counted");
        return VERDICT_OK;
    }
    if (r == -EOPNOTSUPP) {
        buffer_put_text(&out->finding, "there are no hardware counters; cpu-clock and the other "
                                       "software events do not need them");
        out->cure = "in a virtual machine, have the host pass its PMU through";
    } else {
        struct error err;
        error_errno(&err, r, "hardware counters cannot be tried");
        buffer_put_text(&out->finding, err.message);
        out->cure = r == -EBUSY ? "stop the program that holds them" : AS_SERVICE;
    }
    return VERDICT_LIMITED;
}

static enum verdict check_tracefs(const struct host *host, struct outcome *out) {
    AUTO(tracepoints_free) struct tracepoints tracepoints = {};
    struct error err;
    if (tracepoints_open("", &tracepoints, &err) >= 0) {
        buffer_printf(&out->finding, "tracepoints are listed in %s", tracepoints.dir);
        return VERDICT_OK;
    }
    bool is_denied = err.kind == ERROR_DENIED;
    buffer_printf(&out->finding, "tracefs %s, so tracepoints cannot be used",
                  is_denied ? "may not be read" : "is not mounted");
    out->cure = is_denied ? AS_SERVICE "; it needs CAP_DAC_READ_SEARCH"
                          : "mount -t tracefs tracefs /sys/kernel/tracing";
    return VERDICT_LIMITED;
}

static enum verdict check_cpus(const struct host *host, struct outcome *out) {
    AUTO(vec_free) struct cpu_list online = {};
    AUTO(vec_free) struct cpu_list present = {};
    if (cpu_list_read(CPUS_ONLINE_PATH, &online) < 0) {
        buffer_put_text(&out->finding, CPUS_ONLINE_PATH " cannot be read");
        out->cure = "mount -t sysfs sysfs /sys";
        return VERDICT_FAILED;
    }
    cpu_list_read("/sys/devices/system/cpu/present", &present);
    buffer_printf(&out->finding, "%zu online", online.all.len);
    size_t next = 0, offline = 0;
    vec_foreach(cpu, &present.all) {
        if (next < online.all.len && online.all.items[next] == *cpu)
            next++;
        else
            buffer_printf(&out->finding, "%s%u", offline++ ? "," : "; offline: ", *cpu);
    }
    if (offline)
        buffer_put_text(&out->finding, ", to be recorded on coming online");
    return VERDICT_OK;
}

void host_checks_add(json_object *checks, const char *name, enum verdict verdict,
                     const char *finding, const char *cure) {
    static const char *const verdicts[] = {
        [VERDICT_OK] = "ok", [VERDICT_LIMITED] = "limited", [VERDICT_FAILED] = "failed"};
    json_object *check = json_set_object(checks, NULL);
    json_set_text(check, "name", name);
    json_set_text(check, "verdict", verdicts[verdict]);
    json_set_text(check, "finding", finding);
    if (verdict != VERDICT_OK)
        json_set_text(check, "cure", cure);
}

static uint64_t effective_capabilities(void) {
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct halves[2] = {};
    syscall(SYS_capget, &header, halves);
    return (uint64_t)halves[1].effective << 32 | halves[0].effective;
}

void host_checks_run(json_object *checks) {
    static const struct {
        const char *name;
        enum verdict (*run)(const struct host *host, struct outcome *out);
    } table[] = {
        {"kernel", check_kernel},       {"capabilities", check_capabilities},
        {"paranoid", check_paranoid},   {"memory", check_memory},
        {"connector", check_connector}, {"kallsyms", check_kallsyms},
        {"counters", check_counters},   {"tracefs", check_tracefs},
        {"cpus", check_cpus},
    };
    struct host host = {effective_capabilities(), sysfs_sysctl("perf_event_paranoid", 2)};
    for (size_t i = 0; i < ARRAY_LEN(table); i++) {
        struct outcome outcome = {};
        enum verdict verdict = table[i].run(&host, &outcome);
        host_checks_add(checks, table[i].name, verdict, buffer_text(&outcome.finding),
                        outcome.cure);
        buffer_free(&outcome.finding);
    }
}
