#include "base/file.h"
#include "kernel/host_checks.h"
#include "rpc/methods.h"

#define PROBE_FILE "probe"
#define PROBE_BYTES (64 * KIB)

/* Its failure is an answer, and is not to be tried again. */
int doctor_probe(struct write_task *task) {
    struct methods *methods = container_of(task, struct methods, probe);
    int fd = methods->manager->state.fd;
    int64_t began_ns = monotonic_ns();
    AUTO_FREE void *bytes = xcalloc(PROBE_BYTES, 1);
    methods->probe_result = file_replace(fd, PROBE_FILE, bytes, PROBE_BYTES);
    unlinkat(fd, PROBE_FILE, 0);
    methods->probed_ns = began_ns;
    timer_job_wake(&methods->manager->maintenance); /* the directory may have been made again */
    return 0;
}

bool confirm_doctor(struct request *request) {
    struct manager *manager = request->manager;
    int r = request->methods->probed_ns < request->began_ns ? -EINPROGRESS
                                                            : request->methods->probe_result;
    if (request_waits(request, r))
        return false;
    struct error err;
    r = manager_check_disk(manager, &err) ?: r < 0 ? manager_disk_error(manager, r, &err) : 0;
    AUTO_FREE char *finding =
        xasprintf("%s can be written%s", manager->state.path,
                  manager->state.generation ? "; it had been removed, and was made again" : "");
    host_checks_add(
        json_get(request->reply, "checks"), "storage", r < 0 ? VERDICT_FAILED : VERDICT_OK,
        r < 0 ? err.message : finding,
        r < 0 ? "make room on that file system, or repair it; perfd then goes on by itself" : NULL);
    return true;
}

static void add_source(json_object *checks, const char *without_bpf) {
    AUTO_FREE char *finding =
        without_bpf ? xasprintf("perfd records with perf events alone, since %s. Waits have no "
                                "wakers, stacks are cut at --stack-size, and --off-cpu and --count "
                                "slow every task",
                                without_bpf)
                    : xstrdup("perfd records with BPF, since the kernel has BTF and allows it");
    host_checks_add(
        checks, "source", without_bpf ? VERDICT_LIMITED : VERDICT_OK, finding,
        "run it from its systemd unit on Linux 6.1 or later, built with BPF and without "
        "\"bpf = no\" in perfd.conf");
}

int method_doctor(struct request *request, struct error *err) {
    AUTO_FREE char *finding =
        xasprintf("perfd %s answers, as process %d of user %u", PERFD_VERSION, getpid(), geteuid());
    json_set_text(request->reply, "subject", "daemon");
    json_object *checks = json_set_array(request->reply, "checks");
    host_checks_add(checks, "daemon", VERDICT_OK, finding, NULL);
    writer_schedule(request->manager->writer, &request->methods->probe);
    host_checks_run(checks);
    add_source(checks, capture_without_bpf(request->manager->capture));
    bool is_raised = capture_priority(request->manager->capture)->is_realtime;
    host_checks_add(checks, "priority", is_raised ? VERDICT_OK : VERDICT_LIMITED,
                    is_raised
                        ? "perfd records at a raised priority, so it keeps up on an overloaded host"
                        : "perfd lacks real-time priority, so it can lose samples when very "
                          "many threads are runnable",
                    "run it from its systemd unit, or with CAP_SYS_NICE and not niced");
    return 0;
}
