#include "capture/perf/stream.h"

#include <limits.h>
#include <sys/ioctl.h>

#include "capture/perf/perf_source.h"
#include "capture/perf/running_task.h"
#include "kernel/features.h"
#include "kernel/sysfs.h"

/* Holds two of the largest records. */
#define MIN_RING_BYTES (128 * KIB)

/* More than a sample takes besides its call chain, counts and stack, with a PERF_RECORD_LOST. */
#define BARE_SAMPLE_BYTES 640

/* The most that a program writes at once. */
#define PROGRAM_RECORD_BYTES (32 * KIB)

/* A shorter timer would cost an idle machine too much. */
#define LEAST_DRAIN_INTERVAL_NS (20 * NS_PER_MSEC)

size_t stream_ring_bytes(struct stream_spec spec) {
    size_t bytes = MIN_RING_BYTES;
    while (bytes < spec.ring_bytes)
        bytes *= 2;
    return bytes;
}

struct stream *stream_new(struct perf_source *perf, const struct stream_spec *spec) {
    struct stream *stream = xnew(struct stream, 1);
    stream->perf = perf;
    stream->spec = *spec;
    stream->layout = record_layout_of(&spec->attr);
    stream->layout.read_format |= spec->periods.count ? PERF_FORMAT_GROUP : 0;
    stream->layout.sample_type |= PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
    stream->layout.sample_id_all = true;
    stream->layout.read_format |= PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_LOST;

    stream->max_chain = (uint32_t)sysfs_sysctl("perf_event_max_stack", PERF_MAX_STACK_DEPTH);
    stream->wanted_ring_bytes = stream->ring_bytes =
        perf->simulated_ring_bytes ?: stream_ring_bytes(*spec);
    size_t chain = spec->attr.sample_type & PERF_SAMPLE_CALLCHAIN ? stream->max_chain : 0;
    stream->max_record_bytes = BARE_SAMPLE_BYTES + 8 * chain + spec->attr.sample_stack_user +
                               (spec->role == ROLE_TASKS ? PATH_MAX : 0) +
                               (spec->program ? PROGRAM_RECORD_BYTES : 0);

    stream->losses = (struct sample_losses){LOSS_SAMPLES,
                                            stream_is_clock(stream) ? spec->attr.sample_period : 0};
    if (spec->role == ROLE_SWITCHES)
        stream->losses = (struct sample_losses){
            LOSS_RECORDS, 0,
            "a ring of context switches was full, so some wall time is in the wrong state"};
    if (spec->role == ROLE_FAULTS)
        stream->losses = (struct sample_losses){
            LOSS_RECORDS, 0, "a ring of page faults was full, so some memory has no stack"};
    if (spec->role == ROLE_WAITS)
        stream->losses = (struct sample_losses){
            LOSS_RECORDS, 0, "a ring of waits was full, so some of them have no stack or waker"};
    if (spec->role == ROLE_HEAP)
        stream->losses = (struct sample_losses){LOSS_RECORDS, 0,
                                                "a ring of allocations was full, so some are "
                                                "missing and some that were freed may seem held"};
    return stream;
}

bool stream_same(const struct stream *a, const struct stream *b) {
    /* The attributes have no padding. */
    // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison,cert-exp42-c,cert-flp37-c)
    bool same = memcmp(&a->spec.attr, &b->spec.attr, sizeof(a->spec.attr)) == 0 &&
                a->spec.periods.budget == b->spec.periods.budget &&
                a->spec.budget == b->spec.budget && a->spec.takes_idle == b->spec.takes_idle &&
                a->spec.program == b->spec.program &&
                a->spec.sampling.stacks == b->spec.sampling.stacks &&
                a->spec.sampling.stack_size_bytes == b->spec.sampling.stack_size_bytes &&
                a->events.all.len == b->events.all.len;
    for (size_t i = 0; same && i < a->events.all.len; i++)
        same = event_same(&a->events.all.items[i], &b->events.all.items[i]);
    return same;
}

static void cpu_event_close(struct cpu_event *cpu_event) {
    struct stream_program *program = cpu_event->stream->spec.program;
    if (program && cpu_event->attachment)
        program->detach(program, cpu_event);
    ring_unmap(&cpu_event->ring);
    closep(&cpu_event->fd);
    vec_foreach(fd, &cpu_event->member_fds)
        closep(fd);
    vec_free(&cpu_event->member_fds);
    attribution_free(&cpu_event->attribution);
    *cpu_event = (struct cpu_event){.stream = cpu_event->stream, .cpu = cpu_event->cpu, .fd = -1};
}

/* The rings of a clock fill at a known rate at most, and this is a third of the time that takes.
 * One timer then serves for all of them, where each would wake the reader by itself, and do so
 * however lately it was drained. */
static int64_t drain_interval_ns(const struct stream *stream) {
    bool is_known = stream_is_clock(stream) && !stream->spec.program;
    uint64_t samples = is_known ? stream->ring_bytes / stream->max_record_bytes : 0;
    int64_t interval_ns = (int64_t)(samples * stream->spec.attr.sample_period / 3);
    return interval_ns < LEAST_DRAIN_INTERVAL_NS ? 0 : interval_ns;
}

static bool rings_wake(const struct stream *stream) {
    return !stream->drain_interval_ns && !stream->spec.program_wakes;
}

/* A CPU's group has either several events, or one event at several periods. */
static size_t member_count(const struct stream *stream) {
    return stream->spec.periods.count ?: MAX(stream->events.all.len, 1);
}

/* -ENODEV for a CPU that is offline or does not have the event. */
static int open_event(const struct cpu_event *cpu_event, size_t index, int leader_fd) {
    const struct stream *stream = cpu_event->stream;
    const struct periods *periods = &stream->spec.periods;
    bool writes = index == 0 || periods->count;
    struct perf_event_attr attr = writes ? stream->spec.attr : (struct perf_event_attr){};
    if (stream->events.all.len &&
        !event_configure(&stream->events.all.items[writes ? 0 : index], cpu_event->cpu, &attr))
        return -ENODEV;
    attr.size = sizeof(attr);
    attr.use_clockid = true;
    attr.clockid = CLOCK_MONOTONIC;
    /* The leader waits for its members and the ring, and a level for its budget. */
    attr.disabled = leader_fd < 0 || periods->budget;
    if (periods->count)
        attr.sample_period = periods->all[index];
    if (writes)
        attr.read_format = stream->layout.read_format;
    if (writes && attr.sample_period) {
        /* The kernel prepares a sample before it asks the program, which writes to another event.
         */
        bool meets_faults = stream->spec.role == ROLE_FAULTS && stream->spec.program;
        attr.sample_type = meets_faults ? 0 : stream->layout.sample_type;
        attr.cgroup &= stream->layout.sample_type & PERF_SAMPLE_CGROUP ? 1 : 0;
        attr.sample_id_all = attr.watermark = true;
        size_t fill_bytes = stream->ring_bytes / (rings_wake(stream) ? 4 : 1);
        attr.wakeup_watermark = stream->spec.wakes_for_each ? 1 : (uint32_t)fill_bytes;
    }
    return kernel_open_event(&attr, -1, (int)cpu_event->cpu, leader_fd);
}

/* Does without what an older kernel refuses: lost counts before 6.0, cgroups before 5.7. */
static int open_first(const struct cpu_event *cpu_event, int leader_fd) {
    struct stream *stream = cpu_event->stream;
    struct record_layout wanted = stream->layout;
    int fd = open_event(cpu_event, 0, leader_fd);
    for (unsigned without = 1; fd == -EINVAL && without <= 3 && !stream->id; without++) {
        stream->layout.read_format =
            wanted.read_format & ~(without & 1 ? (uint64_t)PERF_FORMAT_LOST : 0);
        stream->layout.sample_type =
            wanted.sample_type & ~(without & 2 ? (uint64_t)PERF_SAMPLE_CGROUP : 0);
        fd = open_event(cpu_event, 0, leader_fd);
    }
    if (fd < 0)
        stream->layout = wanted;
    return fd;
}

static int cpu_event_open_group(struct cpu_event *cpu_event) {
    const struct stream *stream = cpu_event->stream;
    int r = 0, leader_fd = -1;
    if (stream->spec.led_by_second)
        r = leader_fd = *vec_push(&cpu_event->member_fds, open_event(cpu_event, 1, -1));
    if (r >= 0)
        r = open_first(cpu_event, leader_fd);
    cpu_event->fd = MAX(r, -1);
    leader_fd = stream->spec.led_by_second ? leader_fd : cpu_event->fd;
    for (size_t i = 1 + cpu_event->member_fds.len; r >= 0 && i < member_count(stream); i++)
        r = *vec_push(&cpu_event->member_fds, open_event(cpu_event, i, leader_fd));
    return r < 0 ? r : leader_fd;
}

/* Returns -ENOBUFS if the ring cannot be had. */
static int cpu_event_open(struct cpu_event *cpu_event) {
    const struct stream *stream = cpu_event->stream;
    if (stream->perf->is_simulated)
        return ring_map(&cpu_event->ring, -1, stream->ring_bytes);
    int leader_fd = cpu_event_open_group(cpu_event), r = leader_fd;
    if (r >= 0 && stream->spec.attr.sample_period) {
        r = ring_map(&cpu_event->ring, cpu_event->fd, stream->ring_bytes);
        r = r == -EPERM || r == -ENOMEM ? -ENOBUFS : r;
    }
    if (r >= 0 && cpu_event->ring.control && rings_wake(stream))
        r = source_watch(stream->perf->source.context, cpu_event->fd,
                         stream->spec.wakes_for_each ? WAKE_TASKS : WAKE_URGENT);
    for (size_t i = 1; r >= 0 && i < stream->spec.periods.count; i++)
        if (ioctl(cpu_event->member_fds.items[i - 1], PERF_EVENT_IOC_SET_OUTPUT, cpu_event->fd) < 0)
            r = -errno;
    if (r >= 0 && stream->spec.program)
        r = stream->spec.program->attach(stream->spec.program, cpu_event);
    if (r >= 0)
        cpu_event_refill(cpu_event);
    if (r >= 0 && ioctl(leader_fd, PERF_EVENT_IOC_ENABLE, 0) < 0)
        r = -errno;
    if (r < 0) {
        cpu_event_close(cpu_event);
        return r;
    }
    if (stream->spec.role == ROLE_COUNTS)
        cpu_event->attribution = (struct counter_attribution){
            stream->events.all.len, !stream->spec.attr.sample_period,
            stream->events.all.items[0].is_gauge, stream->spec.led_by_second};
    return 0;
}

static void close_cpu_events(struct stream *stream) {
    vec_foreach(cpu_event, &stream->cpu_events)
        cpu_event_close(cpu_event);
    vec_free(&stream->cpu_events);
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
    if (code == -EINVAL && stream->spec.attr.freq &&
        stream->spec.attr.sample_freq > (uint64_t)max_hz)
        return error_parameter(err, "frequency_hz",
                               "the rate is above kernel.perf_event_max_sample_rate, which is %ld",
                               max_hz);
    if (code == -ENOENT || code == -EOPNOTSUPP || code == -ENODEV || code == -ENOSYS)
        return error_set(err, ERROR_UNSUPPORTED, "this machine cannot %s %s",
                         stream->spec.role == ROLE_SAMPLES ? "sample" : "count", name);
    return error_errno(err, code, "cannot open %s", name);
}

static int open_cpu_events(struct stream *stream) {
    int r = -ENODEV;
    size_t opened = 0;
    stream->drain_interval_ns = drain_interval_ns(stream);
    vec_foreach(cpu, &stream->perf->cpus.all) {
        r = cpu_event_open(
            vec_push(&stream->cpu_events, {.stream = stream, .cpu = *cpu, .fd = -1}));
        if (r < 0 && r != -ENODEV)
            return r;
        opened += r >= 0;
    }
    return opened ? 0 : r;
}

int stream_open(struct stream *stream, struct error *err) {
    for (;; stream->ring_bytes /= 2) {
        int r = open_cpu_events(stream);
        if (r >= 0)
            return 0;
        close_cpu_events(stream);
        if (r != -ENOBUFS || stream->ring_bytes == MIN_RING_BYTES)
            return explain(stream, r, err);
    }
}

void stream_free(struct stream *stream) {
    close_cpu_events(stream);
    if (stream->spec.program)
        stream->spec.program->release(stream->spec.program, stream);
    vec_free(&stream->events.all);
    free(stream);
}

void cpu_event_poll(struct cpu_event *cpu_event) {
    const struct stream *stream = cpu_event->stream;
    uint64_t words[3 + 2 * GROUP_MAX_EVENTS], format = stream->layout.read_format;
    if (cpu_event->fd < 0)
        return;
    if (stream->spec.role == ROLE_COUNTS && !cpu_event->attribution.per_package &&
        !cpu_event->attribution.knows_running)
        running_task_find(cpu_event->cpu, &cpu_event->running);
    ssize_t size_bytes = read(cpu_event->fd, words, sizeof(words));
    struct cursor cursor = cursor_over(words, (size_t)MAX(size_bytes, 0));
    struct readings readings = readings_open(format, cursor);
    uint64_t counts[GROUP_MAX_EVENTS] = {};
    size_t count = 0;
    cpu_event->lost_polled = 0;
    for (struct reading reading; count < ARRAY_LEN(counts) && readings_next(&readings, &reading);) {
        counts[count++] = reading.value;
        cpu_event->lost_polled += reading.lost;
    }
    /* A group is broken up when its CPU goes offline. */
    cpu_event->dead = count < member_count(stream) || readings.enabled_ns == cpu_event->enabled_ns;
    cpu_event->enabled_ns = readings.enabled_ns;
    if (stream->spec.periods.budget)
        levels_note_counts(&cpu_event->levels, &stream->spec.periods, counts);
    if (stream->spec.role == ROLE_COUNTS && !cpu_event->dead &&
        attribution_parse(&cpu_event->attribution, format, cursor, &cpu_event->attribution.polled))
        cpu_event->attribution.polled_ns = monotonic_ns();
}

void cpu_event_refill(struct cpu_event *cpu_event) {
    const struct periods *periods = &cpu_event->stream->spec.periods;
    if (!periods->budget || cpu_event->fd < 0)
        return;
    uint32_t grants[SPEC_MAX_PERIODS];
    levels_refill(&cpu_event->levels, periods, grants);
    for (size_t i = 1; i < periods->count; i++)
        if (grants[i])
            ioctl(cpu_event->member_fds.items[i - 1], PERF_EVENT_IOC_REFRESH, grants[i]);
}

void cpu_event_limit_rate(struct cpu_event *cpu_event, int64_t time_ns) {
    uint64_t period =
        rate_limit_review(&cpu_event->rate_limit, RATE_LIMIT_CPU_STACKS_PER_SEC, time_ns);
    if (period && cpu_event->fd >= 0)
        ioctl(cpu_event->fd, PERF_EVENT_IOC_PERIOD, &period);
}

size_t stream_reopen(struct stream *stream) {
    const struct cpu_list *cpus = &stream->perf->cpus;
    size_t opened = 0;
    vec_foreach(cpu_event, &stream->cpu_events) {
        if (cpu_event->dead)
            cpu_event_close(cpu_event);
    }
    vec_foreach(cpu, &cpus->all) {
        size_t count = stream->cpu_events.len;
        size_t index = (size_t)(cpu - cpus->all.items); /* right unless the set has changed */
        if (index >= count || stream->cpu_events.items[index].cpu != *cpu)
            for (index = 0; index < count && stream->cpu_events.items[index].cpu != *cpu;)
                index++;
        if (index == count)
            vec_push(&stream->cpu_events, {.stream = stream, .cpu = *cpu, .fd = -1});
        struct cpu_event *cpu_event = &stream->cpu_events.items[index];
        if (cpu_event->fd < 0)
            opened += cpu_event_open(cpu_event) >= 0;
    }
    return opened;
}
