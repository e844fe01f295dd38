#include "capture/perf/perf_source.h"

#include <fcntl.h>

#include "kernel/features.h"
#include "offcpu/switches.h"

#define MISSED_CPU "a CPU came online, and up to two seconds of it were missed"

static struct perf_source *perf_of(struct event_source *source) {
    return container_of(source, struct perf_source, source);
}

/* The ranges are written only while they are empty, when no session reads them. */
int perf_read_interrupts(struct perf_source *perf, struct error *err) {
    if (perf->interrupts.ranges.len)
        return 0;
    AUTO_CLOSE int fd = open("/proc/kallsyms", O_RDONLY | O_CLOEXEC);
    return fd < 0 ? error_errno(err, errno, "cannot open /proc/kallsyms")
                  : interrupt_code_read(fd, &perf->interrupts, err);
}

/* In a PID namespace the tasks outside it have the idle task's id too, so there it is left out. */
static void perf_prepare(struct event_source *source, const struct capture_request *request,
                         struct warnings *warnings) {
    struct error err;
    if (request->memory && !source->context->chooses_pages)
        vec_push(&warnings->all,
                 xstrdup("without BPF, --memory samples page faults: it misses huge pages and what "
                         "mremap moves, and overstates memory that is often mapped anew"));
    if (target_is_everything(request->target) && kernel_in_initial_namespace(NAMESPACE_PID) &&
        perf_read_interrupts(perf_of(source), &err) < 0)
        vec_push(&warnings->all,
                 xasprintf("the interrupts of idle CPUs are not recorded: %s", err.message));
}

static int use_stream(struct perf_source *perf, struct stream_spec spec, const struct event *events,
                      size_t event_count, session_mask session, struct error *err) {
    if (perf->source.context->samples_cgroups && spec.attr.sample_period && !spec.program)
        spec.attr.sample_type |= PERF_SAMPLE_CGROUP;
    struct stream *wanted = stream_new(perf, &spec);
    for (size_t i = 0; i < event_count; i++)
        vec_push(&wanted->events.all, events[i]);
    vec_foreach(stream, &perf->streams) {
        if (stream_same(*stream, wanted)) {
            stream_free(wanted);
            (*stream)->users |= session;
            return (int)(*stream)->id;
        }
    }
    int r = stream_open(wanted, err);
    if (r < 0) {
        stream_free(wanted);
        return r;
    }
    wanted->users = session;
    wanted->id = perf->last_stream_id = perf->last_stream_id % INT32_MAX + 1;
    vec_push(&perf->streams, wanted);
    return (int)wanted->id;
}

static int open_task_records(struct perf_source *perf, struct error *err) {
    struct source_context *context = perf->source.context;
    struct stream_spec spec = stream_tracking_spec();
    if (!perf->is_simulated) {
        int r = kernel_check(err);
        if (r < 0)
            return r;
        r = cpu_list_read(CPUS_ONLINE_PATH, &perf->cpus);
        if (r < 0)
            return error_errno(err, r, "cannot read " CPUS_ONLINE_PATH);
        spec.attr.cgroup = cgroups_are_sampled();
    }
    context->samples_cgroups = spec.attr.cgroup;
    spec.wakes_for_each = !context->tasks->map.hears_notices;
    perf->checked_ns[0] = perf->checked_ns[1] = source_now_ns(context);
    int r = use_stream(perf, spec, NULL, 0, 0, err);
    context->samples_cgroups =
        r >= 0 && perf->streams.items[0]->layout.sample_type & PERF_SAMPLE_CGROUP;
    return r;
}

int perf_use_stream(struct perf_source *perf, struct stream_spec spec, const struct event *events,
                    size_t event_count, session_mask session, struct error *err) {
    int r = perf->streams.len ? 0 : open_task_records(perf, err);
    if (r < 0)
        return r;
    perf->streams.items[0]->users |= session;
    return use_stream(perf, spec, events, event_count, session, err);
}

static int perf_open(struct event_source *source, const struct capture_request *request,
                     session_mask session, struct error *err) {
    struct perf_source *perf = perf_of(source);
    int r = perf->streams.len ? 0 : open_task_records(perf, err);
    if (r < 0)
        return r;
    perf->streams.items[0]->users |= session;
    bool idle_cpus = perf_samples_idle_cpus(perf, request->target);
    perf->idle_cpus |= idle_cpus ? session : 0;

    for (size_t i = 0; r >= 0 && i < request->event_count; i++) {
        if (request->recorded[i].stream)
            continue;
        r = use_stream(perf,
                       stream_sampling_spec(&request->sampling, &request->events[i], idle_cpus),
                       &request->events[i], 1, session, err);
        request->recorded[i].stream = (uint32_t)r;
    }
    for (size_t i = 0; r >= 0 && i < request->plan->places.len; i++) {
        const struct count_place *place = &request->plan->places.items[i];
        if (!place->supported || request->counters[i].stream)
            continue;
        const struct events *group = &request->plan->groups.items[place->group].events;
        r = use_stream(perf, stream_counts_spec(group), group->all.items, group->all.len, session,
                       err);
        request->counters[i].index = (uint32_t)place->index;
        request->counters[i].stream = (uint32_t)r;
    }
    if (r >= 0 && request->memory && !source->context->chooses_pages)
        r = use_stream(perf, stream_faults_spec(), NULL, 0, session, err);
    bool wants_switches = request->off_cpu && !source->context->wall.is_summed;
    if (r >= 0 && wants_switches)
        r = use_stream(perf, stream_switches_spec(), NULL, 0, session, err);
    if (r >= 0 && wants_switches)
        r = use_stream(perf, stream_waits_spec(&request->sampling), NULL, 0, session, err);

    /* Counts and wall time go on while samples are lost, so their sessions' gaps are partial. */
    perf->last_data_ns[__builtin_ctzll(session)] =
        request->off_cpu || request->plan->places.len ? INT64_MAX : 0;
    return MIN(r, 0);
}

size_t perf_source_ring_bytes(const struct capture_request *request, bool with_bpf) {
    size_t bytes = 0;
    for (const struct event *event = request->events;
         event < request->events + request->event_count; event++)
        bytes += stream_ring_bytes((with_bpf && event_takes_program(event)
                                        ? stream_program_sampling_spec
                                        : stream_sampling_spec)(&request->sampling, event, false));
    vec_foreach(group, &request->plan->groups) {
        if (!with_bpf || !count_group_is_plain(group))
            bytes += stream_ring_bytes(stream_counts_spec(&group->events));
    }
    if (request->memory)
        bytes += stream_ring_bytes(with_bpf ? stream_program_faults_spec() : stream_faults_spec());
    if (request->heap && with_bpf)
        bytes += stream_ring_bytes(stream_program_heap_spec());
    if (request->off_cpu)
        bytes += with_bpf ? stream_ring_bytes(stream_program_waits_spec())
                          : stream_ring_bytes(stream_switches_spec()) +
                                stream_ring_bytes(stream_waits_spec(&request->sampling));
    return bytes;
}

static void perf_close(struct event_source *source, session_mask sessions) {
    struct perf_source *perf = perf_of(source);
    size_t kept = 0;
    perf->idle_cpus &= ~sessions;
    vec_foreach(stream, &perf->streams) {
        (*stream)->users &= ~sessions;
        if ((*stream)->users)
            perf->streams.items[kept++] = *stream;
        else
            stream_free(*stream);
    }
    perf->streams.len = kept;
}

static bool has_counts(const struct stream *stream) {
    return stream->spec.role == ROLE_COUNTS || stream->spec.periods.budget;
}

/* Reading an event interrupts its CPU. So only those with counts are read for each interval, and
 * whether a CPU has been offline is asked of just one of its events. */
static void perf_poll(struct event_source *source, const struct drain *drain) {
    vec_foreach(entry, &perf_of(source)->streams) {
        struct stream *stream = *entry;
        if (has_counts(stream) || (drain->is_periodic && stream->spec.role == ROLE_TASKS))
            vec_foreach(cpu_event, &stream->cpu_events)
                cpu_event_poll(cpu_event);
    }
}

static void check_cpus(struct perf_source *perf, int64_t now_ns) {
    struct source_context *context = perf->source.context;
    int64_t since_ns = perf->checked_ns[1];
    perf->checked_ns[1] = TAKE(perf->checked_ns[0], now_ns);
    if (!perf->streams.len || perf->is_simulated ||
        cpu_list_read(CPUS_ONLINE_PATH, &perf->cpus) < 0)
        return;
    vec_foreach(witness, &perf->streams.items[0]->cpu_events) {
        for (size_t i = 1; witness->dead && i < perf->streams.len; i++) {
            vec_foreach(cpu_event, &perf->streams.items[i]->cpu_events)
                cpu_event->dead |= cpu_event->cpu == witness->cpu && !has_counts(cpu_event->stream);
        }
    }
    vec_foreach(stream, &perf->streams) {
        size_t opened = stream_reopen(*stream);
        if (!opened || (*stream)->spec.role != ROLE_TASKS)
            continue;
        struct record_queue *queue = context->tasks->map.queue;
        record_queue_loss(queue, context->live, now_ns, LOSS_RECORDS, opened, MISSED_CPU);
        record_queue_gap(queue, context->live,
                         (struct gap_message){since_ns, now_ns, true, MISSED_CPU});
        task_table_want(context->tasks, REPAIR_MAPPINGS);
        switches_lost(&context->wall, RECORD_NO_CPU, now_ns);
    }
}

static void perf_settle(struct event_source *source, struct drain *drain) {
    struct perf_source *perf = perf_of(source);
    struct source_context *context = source->context;
    vec_foreach(entry, &perf->streams) {
        struct stream *stream = *entry;
        if (stream->drain_interval_ns)
            drain->next_ns = MIN(drain->next_ns, drain->now_ns + stream->drain_interval_ns);
        drain->counting |= stream->spec.role == ROLE_COUNTS ? stream->sessions : 0;
        if (!drain->usage && !drain->is_tick)
            continue;
        vec_foreach(cpu_event, &stream->cpu_events) {
            if (drain->usage)
                records_note_lost(cpu_event, cpu_event->lost_polled, drain->now_ns);
            if (drain->is_tick)
                cpu_event_refill(cpu_event);
            if (drain->is_tick && stream->spec.role == ROLE_WAIT_STACKS)
                cpu_event_limit_rate(cpu_event, drain->now_ns);
            if (drain->ends_interval && stream->spec.role == ROLE_COUNTS)
                attribution_close(&cpu_event->attribution, context->tasks, stream->sessions,
                                  &cpu_event->running, stream->id, cpu_event->cpu);
        }
        if (drain->usage)
            losses_settle(&stream->losses, context, drain, stream->sessions, perf->last_data_ns);
    }
    if (drain->is_periodic)
        check_cpus(perf, drain->now_ns);
}

static void perf_status(struct event_source *source, session_mask sessions,
                        struct source_status *status, struct warnings *warnings) {
    vec_foreach(entry, &perf_of(source)->streams) {
        const struct stream *stream = *entry;
        vec_foreach(cpu_event, &stream->cpu_events) {
            status->rings += cpu_event->fd >= 0;
            status->ring_bytes += cpu_event->ring.size_bytes;
        }
        if (stream->users & sessions && stream->ring_bytes < stream->wanted_ring_bytes)
            vec_push(&warnings->all,
                     xasprintf("locked memory is short, so a ring has %zu KiB and not %zu, and may "
                               "overflow; give perfd CAP_IPC_LOCK",
                               stream->ring_bytes / KIB, stream->wanted_ring_bytes / KIB));
    }
}

static void perf_free(struct event_source *source) {
    struct perf_source *perf = perf_of(source);
    vec_free(&perf->streams);
    vec_free(&perf->cpus.all);
    vec_free(&perf->interrupts.ranges);
    buffer_free(&perf->scratch);
    free(perf);
}

struct event_source *perf_source_new(void) {
    static const struct event_source_ops ops = {.prepare = perf_prepare,
                                                .open = perf_open,
                                                .close = perf_close,
                                                .poll = perf_poll,
                                                .add_cursors = records_add_cursors,
                                                .settle = perf_settle,
                                                .status = perf_status,
                                                .free = perf_free};
    struct perf_source *perf = xnew(struct perf_source, 1);
    perf->source.ops = &ops;
    return &perf->source;
}

struct perf_source *perf_source_new_simulated(uint32_t cpus, size_t ring_bytes) {
    struct perf_source *perf = perf_of(perf_source_new());
    perf->is_simulated = true;
    perf->simulated_ring_bytes = ring_bytes;
    for (uint32_t cpu = 0; cpu < cpus; cpu++)
        vec_push(&perf->cpus.all, cpu);
    return perf;
}
