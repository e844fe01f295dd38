#include "capture/stream.h"

#include <sys/ioctl.h>

#include "base/clock.h"
#include "base/file.h"
#include "perf/kernel.h"
#include "perf/sysfs.h"

/* Holds two of the largest records. */
#define MIN_RING_BYTES (128 * KIB)
#define THREAD_RING_BYTES (2 * MIB)

/* More than a sample takes besides its call chain and stack. */
#define BARE_SAMPLE_BYTES 384

/* A shorter timer would cost an idle machine too much. */
#define LEAST_PATIENCE_NS (20 * NS_PER_MSEC)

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

struct perf_event_attr stream_switches_attr(void) {
    return (struct perf_event_attr){
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_DUMMY,
        .sample_period = 1,
        .context_switch = true,
    };
}

/* The events of a stream of samples are set later, so only that of wait stacks has one here. */
static enum stream_role role_of(const struct perf_event_attr *attr) {
    return attr->task                                       ? ROLE_TASKS
           : attr->read_format & PERF_FORMAT_GROUP          ? ROLE_COUNTS
           : attr->context_switch                           ? ROLE_SWITCHES
           : attr->config == PERF_COUNT_SW_CONTEXT_SWITCHES ? ROLE_WAIT_STACKS
                                                            : ROLE_SAMPLES;
}

struct stream *stream_new(const struct perf_event_attr *attr, size_t ring_bytes) {
    struct stream *stream = xnew(struct stream, 1);
    stream->attr = *attr;
    stream->role = role_of(attr);
    stream->layout = record_layout_of(attr);
    stream->layout.sample_type |= PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
    stream->layout.sample_id_all = true;
    stream->layout.read_format |= PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_LOST;

    stream->max_chain = (uint32_t)sysfs_sysctl("perf_event_max_stack", PERF_MAX_STACK_DEPTH);
    for (stream->ring_bytes = MIN_RING_BYTES; stream->ring_bytes < ring_bytes;)
        stream->ring_bytes *= 2;
    stream->wanted_ring_bytes = stream->ring_bytes;
    return stream;
}

bool stream_same(const struct stream *a, const struct stream *b) {
    // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison,cert-exp42-c,cert-flp37-c): it has no
    // padding
    bool same =
        a->events.all.len == b->events.all.len && memcmp(&a->attr, &b->attr, sizeof(a->attr)) == 0;
    for (size_t i = 0; same && i < a->events.all.len; i++)
        same = event_same(&a->events.all.items[i], &b->events.all.items[i]);
    return same;
}

static void lane_close(struct lane *lane) {
    ring_unmap(&lane->ring);
    closep(&lane->fd);
    vec_foreach(fd, &lane->member_fds)
        closep(fd);
    vec_free(&lane->member_fds);
    meter_free(&lane->meter);
    *lane = (struct lane){lane->stream, lane->cpu, .fd = -1};
}

static size_t ring_bytes_of(const struct lane *lane) {
    return MIN(lane->stream->ring_bytes, lane->tid ? THREAD_RING_BYTES : SIZE_MAX);
}

int64_t stream_patience_ns(const struct stream *stream) {
    if (stream->role != ROLE_SAMPLES || stream->attr.freq)
        return 0;
    size_t chain = stream->attr.sample_type & PERF_SAMPLE_CALLCHAIN ? stream->max_chain : 0;
    size_t sample_bytes = BARE_SAMPLE_BYTES + 8 * chain + stream->attr.sample_stack_user;
    int64_t patience_ns =
        (int64_t)(stream->ring_bytes / sample_bytes * stream->attr.sample_period / 3);
    return patience_ns < LEAST_PATIENCE_NS ? 0 : patience_ns;
}

/* -ENODEV for a CPU that is offline or does not have the event. */
static int open_event(const struct lane *lane, size_t index, int leader_fd) {
    const struct stream *stream = lane->stream;
    struct perf_event_attr attr = index == 0 ? stream->attr : (struct perf_event_attr){};
    if (stream->events.all.len &&
        !event_configure(&stream->events.all.items[index], lane->cpu, &attr))
        return -ENODEV;
    attr.size = sizeof(attr);
    attr.use_clockid = true;
    attr.clockid = CLOCK_MONOTONIC;
    if (index == 0) {
        attr.read_format = stream->layout.read_format;
        attr.disabled = true; /* until its members are there, and its ring */
    }
    if (index == 0 && attr.sample_period) {
        attr.sample_type = stream->layout.sample_type;
        attr.cgroup &= stream->layout.sample_type & PERF_SAMPLE_CGROUP ? 1 : 0;
        attr.sample_id_all = attr.watermark = true;
        size_t fill_bytes = ring_bytes_of(lane) / (stream_patience_ns(stream) ? 1 : 4);
        attr.wakeup_watermark = (uint32_t)(stream->wake_bytes ?: fill_bytes);
    }
    return kernel_open_event(&attr, lane->tid ?: -1, (int)lane->cpu, leader_fd);
}

/* Does without what an older kernel refuses: lost counts before 6.0, cgroups before 5.7. */
static int open_leader(const struct lane *lane) {
    struct stream *stream = lane->stream;
    struct record_layout wanted = stream->layout;
    int fd = open_event(lane, 0, -1);
    for (unsigned without = 1; fd == -EINVAL && without <= 3 && !stream->id; without++) {
        stream->layout.read_format =
            wanted.read_format & ~(without & 1 ? (uint64_t)PERF_FORMAT_LOST : 0);
        stream->layout.sample_type =
            wanted.sample_type & ~(without & 2 ? (uint64_t)PERF_SAMPLE_CGROUP : 0);
        fd = open_event(lane, 0, -1);
    }
    if (fd < 0)
        stream->layout = wanted;
    return fd;
}

/* Returns -ENOBUFS if the ring cannot be had. */
static int lane_open(struct lane *lane) {
    struct stream *stream = lane->stream;
    int r = open_leader(lane);
    lane->fd = MAX(r, -1);
    for (size_t i = 1; r >= 0 && i < stream->events.all.len; i++) {
        r = open_event(lane, i, lane->fd);
        vec_push(&lane->member_fds, r);
    }
    if (r >= 0 && stream->attr.sample_period) {
        r = ring_map(&lane->ring, lane->fd, ring_bytes_of(lane));
        r = r == -EPERM || r == -ENOMEM ? -ENOBUFS : r;
    }
    if (r >= 0 && ioctl(lane->fd, PERF_EVENT_IOC_ENABLE, 0) < 0)
        r = -errno;
    if (r < 0) {
        lane_close(lane);
        return r;
    }
    if (stream->role == ROLE_COUNTS)
        lane->meter = (struct meter){stream->events.all.len, !stream->attr.sample_period,
                                     stream->events.all.items[0].is_gauge};
    return 0;
}

static void close_lanes(struct stream *stream) {
    vec_foreach(lane, &stream->lanes)
        lane_close(lane);
    vec_free(&stream->lanes);
}

static int explain(const struct stream *stream, int code, struct error *err) {
    const char *name =
        stream->events.all.len ? vec_last(&stream->events.all)->name : "task records";
    long paranoid = sysfs_sysctl("perf_event_paranoid", 2);
    long max_hz = sysfs_sysctl("perf_event_max_sample_rate", INT32_MAX);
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
        return error_set(err, ERROR_UNSUPPORTED, "this machine cannot %s %s",
                         stream->role == ROLE_COUNTS ? "count" : "sample", name);
    return error_errno(err, code, "cannot open %s", name);
}

static int open_lanes(struct stream *stream, const struct cpu_list *cpus) {
    int r = -ENODEV;
    size_t opened = 0;
    vec_foreach(cpu, &cpus->all) {
        r = lane_open(vec_push(&stream->lanes, {stream, *cpu, .fd = -1}));
        if (r < 0 && r != -ENODEV)
            return r;
        opened += r >= 0;
    }
    return opened ? 0 : r;
}

int stream_open(struct stream *stream, const struct cpu_list *cpus, struct error *err) {
    for (;; stream->ring_bytes /= 2) {
        int r = open_lanes(stream, cpus);
        if (r >= 0)
            return 0;
        close_lanes(stream);
        if (r != -ENOBUFS || stream->ring_bytes == MIN_RING_BYTES)
            return explain(stream, r, err);
    }
}

void stream_free(struct stream *stream) {
    close_lanes(stream);
    vec_free(&stream->events.all);
    free(stream);
}

void lane_poll(struct lane *lane) {
    uint64_t words[3 + 2 * GROUP_MAX_EVENTS], format = lane->stream->layout.read_format;
    ssize_t size_bytes = read(lane->fd, words, sizeof(words));
    struct cursor cursor = cursor_over(words, (size_t)MAX(size_bytes, 0));
    struct readings readings = readings_open(format, cursor);
    struct reading reading = {};
    lane->dead = !readings_next(&readings, &reading) || readings.enabled_ns == lane->enabled_ns;
    lane->enabled_ns = readings.enabled_ns;
    lane->lost_polled = reading.lost;
    if (lane->stream->role != ROLE_COUNTS || lane->dead)
        return;
    /* A group is broken up when its CPU goes offline. */
    lane->dead = !meter_parse(&lane->meter, format, cursor, &lane->meter.polled);
    lane->meter.polled_ns = lane->dead ? 0 : monotonic_ns();
}

int stream_add_thread(struct stream *stream, int32_t tid, int64_t time_ns) {
    struct lane lane = {stream,     RECORD_NO_CPU,       .fd = -1, .pace.reviewed_ns = time_ns,
                        .tid = tid, .opened_ns = time_ns};
    int r = lane_open(&lane);
    if (r >= 0)
        vec_push(&stream->lanes, lane);
    return r;
}

void stream_remove_lane(struct stream *stream, struct lane *lane) {
    lane_close(lane);
    *lane = stream->lanes.items[--stream->lanes.len];
}

void lane_pace(struct lane *lane, uint64_t stacks_per_sec, int64_t time_ns) {
    uint64_t period = pace_review(&lane->pace, stacks_per_sec, time_ns);
    if (period)
        ioctl(lane->fd, PERF_EVENT_IOC_PERIOD, &period);
}

size_t stream_reopen(struct stream *stream, const struct cpu_list *cpus) {
    size_t opened = 0;
    vec_foreach(lane, &stream->lanes) {
        if (lane->dead)
            lane_close(lane);
    }
    vec_foreach(cpu, &cpus->all) {
        size_t index = (size_t)(cpu - cpus->all.items); /* right unless the set has changed */
        if (index >= stream->lanes.len || stream->lanes.items[index].cpu != *cpu)
            for (index = 0; index < stream->lanes.len && stream->lanes.items[index].cpu != *cpu;)
                index++;
        if (index == stream->lanes.len)
            vec_push(&stream->lanes, {stream, *cpu, .fd = -1});
        struct lane *lane = &stream->lanes.items[index];
        if (lane->fd < 0)
            opened += lane_open(lane) >= 0;
    }
    return opened;
}
