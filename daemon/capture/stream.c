#include "capture/stream.h"

#include <sys/syscall.h>

#include "base/clock.h"
#include "base/file.h"

/* Holds two of the largest records. */
#define MIN_RING_BYTES (128 * KIB)

static long read_sysctl(const char *name, long fallback) {
    AUTO_FREE char *path = xasprintf("/proc/sys/kernel/%s", name);
    AUTO(buffer_free) struct buffer text = {};
    return file_read(AT_FDCWD, path, KIB, &text) < 0 ? fallback
                                                     : strtol(buffer_text(&text), NULL, 10);
}

struct perf_event_attr stream_tracking_attr(void) {
    return (struct perf_event_attr){
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_DUMMY,
        .sample_period = 1,
        .task = true,
        .comm = true,
        .comm_exec = true,
        .mmap = true,
        .mmap2 = true,
        .ksymbol = true,
    };
}

struct stream *stream_new(const struct perf_event_attr *attr, size_t ring_bytes) {
    struct stream *stream = xnew(struct stream, 1);
    stream->attr = *attr;
    stream->is_tracking = attr->task;
    stream->layout = record_layout_of(attr);
    stream->layout.sample_type |= PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
    stream->layout.sample_id_all = true;
    stream->layout.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_LOST;
    stream->max_chain = (uint32_t)read_sysctl("perf_event_max_stack", PERF_MAX_STACK_DEPTH);
    for (stream->ring_bytes = MIN_RING_BYTES; stream->ring_bytes < ring_bytes;)
        stream->ring_bytes *= 2;
    stream->wanted_ring_bytes = stream->ring_bytes;
    return stream;
}

static void lane_close(struct lane *lane) {
    ring_unmap(&lane->ring);
    closep(&lane->fd);
    *lane = (struct lane){lane->stream, lane->cpu, .fd = -1};
}

static int open_event(struct stream *stream, uint32_t cpu) {
    struct perf_event_attr attr = stream->attr;
    attr.size = sizeof(attr);
    attr.sample_type = stream->layout.sample_type;
    attr.read_format = stream->layout.read_format;
    attr.sample_id_all = attr.use_clockid = attr.watermark = true;
    attr.clockid = CLOCK_MONOTONIC;
    attr.wakeup_watermark = (uint32_t)(stream->wake_bytes ?: stream->ring_bytes / 4);
    long fd = syscall(SYS_perf_event_open, &attr, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
    return fd < 0 ? -errno : (int)fd;
}

/* Returns -ENOBUFS if the ring cannot be had. */
static int lane_open(struct lane *lane) {
    struct stream *stream = lane->stream;
    int fd = open_event(stream, lane->cpu);
    if (fd == -EINVAL && stream->layout.read_format & PERF_FORMAT_LOST) { /* before Linux 6.0 */
        stream->layout.read_format &= ~(uint64_t)PERF_FORMAT_LOST;
        fd = open_event(stream, lane->cpu);
    }
    if (fd < 0)
        return fd;
    lane->fd = fd;
    int r = ring_map(&lane->ring, fd, stream->ring_bytes);
    if (r < 0)
        lane_close(lane);
    return r == -EPERM || r == -ENOMEM ? -ENOBUFS : r;
}

static void close_lanes(struct stream *stream) {
    vec_foreach(lane, &stream->lanes)
        lane_close(lane);
    vec_free(&stream->lanes);
}

static int explain(const struct stream *stream, int code, const char *name, struct error *err) {
    long paranoid = read_sysctl("perf_event_paranoid", 2);
    long max_hz = read_sysctl("perf_event_max_sample_rate", INT32_MAX);
    if (code == -EACCES || code == -EPERM)
        return error_set(
            err, ERROR_DENIED,
            "the kernel does not let perfd sample: with kernel.perf_event_paranoid=%ld "
            "it needs CAP_PERFMON%s. Run it as root or from its systemd unit",
            paranoid, paranoid > 2 ? " and CAP_SYS_ADMIN" : "");
    if (code == -ENOBUFS)
        return error_set(
            err, ERROR_LIMIT,
            "there is not enough locked memory for even the smallest rings; give perfd "
            "CAP_IPC_LOCK, or raise its RLIMIT_MEMLOCK or kernel.perf_event_mlock_kb");
    if (code == -EINVAL && stream->attr.freq && stream->attr.sample_freq > (uint64_t)max_hz)
        return error_parameter(err, "frequency_hz",
                               "the rate is above kernel.perf_event_max_sample_rate, which is %ld",
                               max_hz);
    if (code == -ENOENT || code == -EOPNOTSUPP || code == -ENODEV || code == -ENOSYS)
        return error_set(err, ERROR_UNSUPPORTED, "this machine cannot sample %s", name);
    return error_errno(err, code, "cannot open %s", name);
}

static int open_lanes(struct stream *stream, const struct cpu_list *cpus) {
    int r = -ENODEV;
    size_t opened = 0;
    vec_foreach(cpu, &cpus->all) {
        r = lane_open(vec_push(&stream->lanes, {stream, *cpu, .fd = -1}));
        if (r < 0 && r != -ENODEV) /* which is a CPU that has just gone offline */
            return r;
        opened += r >= 0;
    }
    return opened ? 0 : r;
}

int stream_open(struct stream *stream, const struct cpu_list *cpus, const char *name,
                struct error *err) {
    for (;; stream->ring_bytes /= 2) {
        int r = open_lanes(stream, cpus);
        if (r >= 0)
            return 0;
        close_lanes(stream);
        if (r != -ENOBUFS || stream->ring_bytes == MIN_RING_BYTES)
            return explain(stream, r, name, err);
    }
}

void stream_free(struct stream *stream) {
    close_lanes(stream);
    free(stream);
}

uint64_t lane_check(struct lane *lane) {
    uint64_t words[3];
    ssize_t size_bytes = read(lane->fd, words, sizeof(words));
    struct readings readings = readings_open(lane->stream->layout.read_format,
                                             cursor_over(words, (size_t)MAX(size_bytes, 0)));
    struct reading reading = {};
    if (!readings_next(&readings, &reading) || readings.enabled_ns == lane->enabled_ns) {
        uint64_t lost = lane->lost_reported;
        lane_close(lane);
        lane->lost_reported = lost;
        return MAX(reading.lost, lost);
    }
    lane->enabled_ns = readings.enabled_ns;
    return reading.lost;
}

size_t stream_reopen(struct stream *stream, const struct cpu_list *cpus) {
    size_t opened = 0;
    vec_foreach(cpu, &cpus->all) {
        size_t index = (size_t)(cpu - cpus->all.items); /* right unless the set has changed */
        if (index >= stream->lanes.len || stream->lanes.items[index].cpu != *cpu)
            for (index = 0; index < stream->lanes.len && stream->lanes.items[index].cpu != *cpu;)
                index++;
        if (index == stream->lanes.len)
            vec_push(&stream->lanes, {stream, *cpu, .fd = -1});
        struct lane *lane = &stream->lanes.items[index];
        if (lane->fd < 0) {
            lane->lost_reported = 0;
            opened += lane_open(lane) >= 0;
        }
    }
    return opened;
}
