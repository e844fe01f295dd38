#include "base/file.h"
#include "rpc/methods.h"

static uint64_t count_descriptors(void) {
    AUTO(closedirp) DIR *dir = file_open_dir(AT_FDCWD, "/proc/self/fd");
    uint64_t count = 0;
    while (dir && file_next_name(dir))
        count++;
    return count - (count > 0); /* less the directory's own */
}

static void add_cost(json_object *reply, struct reader_usage readers) {
    size_t resident_bytes = 0;
    uv_resident_set_memory(&resident_bytes);
    json_set_int(reply, "cpu_ns", clock_ns(CLOCK_PROCESS_CPUTIME_ID) + readers.cpu_ns);
    json_set_uint(reply, "resident_bytes", resident_bytes + (size_t)readers.resident_bytes);
    json_set_uint(reply, "descriptors", count_descriptors());
}

static void add_disk(json_object *reply, struct manager *manager, struct warnings *warnings) {
    struct error err;
    int r = manager_check_disk(manager, &err);
    if (r < 0)
        vec_push(&warnings->all, xstrdup(err.message));
    json_set_uint(reply, "disk_bytes", session_dirs_bytes(&manager->dirs));
    json_set_uint(reply, "unwritten_bytes", writer_buffer(manager->writer, 0));
    json_set_int(reply, "disk_stall_ns", writer_stall_ns(manager->writer));
    json_set_bool(reply, "disk_writable", r >= 0);
}

static void add_sessions(json_object *reply, struct manager *manager) {
    pthread_mutex_lock(&manager->lock);
    struct recording_totals all = manager->retired;
    uint64_t recording = 0;
    vec_foreach(session, &manager->sessions) {
        if (!(*session)->recording)
            continue;
        struct recording_totals totals = recording_totals((*session)->recording);
        recording++;
        all.samples += totals.samples;
        all.lost_samples += totals.lost_samples;
        all.lost_records += totals.lost_records;
    }
    json_set_uint(reply, "sessions", manager->sessions.len);
    pthread_mutex_unlock(&manager->lock);

    json_set_uint(reply, "recording", recording);
    json_set_uint(reply, "samples", all.samples);
    json_set_uint(reply, "lost_samples", all.lost_samples);
    json_set_uint(reply, "lost_records", all.lost_records);
}

static session_mask visible_sessions(const struct request *request) {
    session_mask visible = 0;
    pthread_mutex_lock(&request->manager->lock);
    vec_foreach(session, &request->manager->sessions) {
        if ((*session)->recording && access_may_see(request->caller, *session))
            visible |= SLOT_MASK((*session)->slot);
    }
    pthread_mutex_unlock(&request->manager->lock);
    return visible;
}

int method_status(struct request *request, struct error *err) {
    static const char *const watchers[] = {
        [WATCHER_IDLE] = "idle", [WATCHER_CONNECTOR] = "connector", [WATCHER_RESCAN] = "rescan"};
    struct manager *manager = request->manager;
    json_object *reply = request->reply;
    AUTO(warnings_free) struct warnings warnings = {};
    struct capture_status status;
    capture_status(manager->capture, &status, visible_sessions(request), &warnings);

    json_set_text(reply, "version", PERFD_VERSION);
    json_set_int(reply, "pid", getpid());
    json_set_int(reply, "started_usec", manager->started_usec);
    json_set_text(reply, "state_dir", manager->state.path);
    add_cost(reply, status.runtime_readers);
    add_disk(reply, manager, &warnings);
    add_sessions(reply, manager);
    json_set_uint(reply, "threads", status.threads);
    json_set_uint(reply, "cpus", status.cpus);
    json_set_uint(reply, "rings", status.rings);
    json_set_uint(reply, "ring_bytes", status.ring_bytes);
    const char *without_bpf = capture_without_bpf(manager->capture);
    json_set_text(reply, "source", without_bpf ? "perf" : "bpf");
    json_set_text(reply, "source_reason", without_bpf ?: "the kernel has BTF, and allows it");
    json_set_text(reply, "watcher", watchers[status.watcher]);
    json_set_uint(reply, "rescans", status.rescans);
    json_set_uint(reply, "connections", request->load.connections);
    json_set_uint(reply, "queries", request->load.running_jobs + request->load.waiting_jobs);
    json_object *list = json_set_array(reply, "warnings");
    vec_foreach(warning, &warnings.all)
        json_set_text(list, NULL, *warning);
    return 0;
}
