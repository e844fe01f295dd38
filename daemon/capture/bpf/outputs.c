#include <sys/ioctl.h>
#include <sys/mman.h>

#include "capture/bpf/bpf_source.h"
#include "kernel/features.h"

/* A raw sample's header, ids, time, and the size of its data. */
#define RAW_OFFSET_BYTES                                                                           \
    (sizeof(struct perf_event_header) + 2 * sizeof(uint64_t) + sizeof(uint32_t))

/* What the programs have of one CPU's part of a stream. */
struct attachment {
    VEC(int) fds;
    VEC(uint32_t) keys; /* in the map of outputs, or of counters */
    void *interrupt_ring;
    struct stack_parts parts;
};

static struct bpf_source *bpf_of(struct stream_program *program) {
    return container_of(program, struct bpf_source, program);
}

static int map_of(const struct bpf_source *bpf, const struct stream *stream) {
    return bpf_map__fd(stream->spec.role == ROLE_COUNTERS ? bpf->programs->maps.counters
                                                          : bpf->programs->maps.outputs);
}

static int put_event(struct bpf_source *bpf, struct cpu_event *cpu_event, uint32_t index, int fd) {
    struct attachment *attachment = cpu_event->attachment;
    uint32_t key = *vec_push(&attachment->keys, index * bpf->cpu_count + cpu_event->cpu);
    return bpf_map_update_elem(map_of(bpf, cpu_event->stream), &key, &fd, BPF_ANY);
}

/* Finds the stream's place from `first` on, or gives it one. There is one, as the caller has seen.
 */
static uint32_t place_in(struct stream **places, uint32_t first, uint32_t count,
                         struct stream *stream) {
    uint32_t place = count;
    for (uint32_t i = count; i-- > first;) {
        if (places[i] == stream)
            return i;
        place = places[i] ? place : i;
    }
    places[place] = stream;
    return place;
}

static size_t count_free(struct stream *const *places, uint32_t first, uint32_t count) {
    size_t found = 0;
    for (uint32_t i = first; i < count; i++)
        found += !places[i];
    return found;
}

bool outputs_have_free_banks(const struct bpf_source *bpf, size_t count) {
    return count_free(bpf->banks, 1, MAX_BANKS) >= count;
}

static struct perf_event_attr output_attr(void) {
    return (struct perf_event_attr){.size = sizeof(struct perf_event_attr),
                                    .type = PERF_TYPE_SOFTWARE,
                                    .config = PERF_COUNT_SW_BPF_OUTPUT,
                                    .sample_period = 1,
                                    .sample_type = PERF_SAMPLE_RAW,
                                    .use_clockid = true,
                                    .clockid = CLOCK_MONOTONIC};
}

int outputs_open_event(const struct cpu_event *cpu_event) {
    struct perf_event_attr attr = output_attr();
    attr.sample_type = cpu_event->stream->layout.sample_type;
    attr.sample_id_all = true;
    AUTO_CLOSE int fd = kernel_open_event(&attr, -1, (int)cpu_event->cpu, cpu_event->fd);
    if (fd >= 0 && ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, cpu_event->fd) < 0)
        return -errno;
    return TAKE_FD(fd);
}

static int open_output(struct bpf_source *bpf, struct cpu_event *cpu_event, uint32_t output) {
    struct attachment *attachment = cpu_event->attachment;
    int fd = *vec_push(&attachment->fds, outputs_open_event(cpu_event));
    return fd < 0 ? fd : put_event(bpf, cpu_event, output, fd);
}

static size_t interrupt_ring_bytes(void) {
    return 2 * (size_t)getpagesize();
}

/* The kernel raises an interrupt to wake a ring's reader. This ring has it do so for every record,
 * and being read-only, is never full. */
static int open_interrupt(struct bpf_source *bpf, struct cpu_event *cpu_event) {
    struct attachment *attachment = cpu_event->attachment;
    struct perf_event_attr attr = output_attr();
    attr.watermark = true;
    attr.wakeup_watermark = 1;
    int fd = *vec_push(&attachment->fds, kernel_open_event(&attr, -1, (int)cpu_event->cpu, -1));
    if (fd < 0)
        return fd;
    void *ring = mmap(NULL, interrupt_ring_bytes(), PROT_READ, MAP_SHARED, fd, 0);
    if (ring == MAP_FAILED)
        return -ENOBUFS;
    attachment->interrupt_ring = ring;
    return put_event(bpf, cpu_event, OUTPUT_INTERRUPT, fd);
}

static int link_faults(struct bpf_source *bpf, struct cpu_event *cpu_event) {
#if FAULTS_HAVE_TRACEPOINTS
    return 0;
#else
    struct attachment *attachment = cpu_event->attachment;
    int fd = bpf_link_create(bpf_program__fd(bpf->programs->progs.on_fault), cpu_event->fd,
                             BPF_PERF_EVENT, NULL);
    vec_push(&attachment->fds, fd);
    return MIN(fd, 0);
#endif
}

static int attach(struct stream_program *program, struct cpu_event *cpu_event) {
    struct bpf_source *bpf = bpf_of(program);
    struct stream *stream = cpu_event->stream;
    struct attachment *attachment = cpu_event->attachment = xnew(struct attachment, 1);
    if (stream->spec.role == ROLE_WAITS)
        return open_output(bpf, cpu_event, OUTPUT_SCHEDULER) ?: open_interrupt(bpf, cpu_event);

    if (stream->spec.role == ROLE_FAULTS)
        return open_output(bpf, cpu_event, OUTPUT_FAULTS) ?: link_faults(bpf, cpu_event);

    bool counts = stream->spec.role == ROLE_COUNTERS;
    uint32_t place = counts ? place_in(bpf->banks, 1, MAX_BANKS, stream)
                            : place_in(bpf->outputs, OUTPUT_FIRST_SAMPLED, MAX_OUTPUTS, stream);
    int r = counts ? 0 : open_output(bpf, cpu_event, place);
    for (uint32_t i = 0; r >= 0 && i <= cpu_event->member_fds.len; i++) {
        int fd = i ? cpu_event->member_fds.items[i - 1] : cpu_event->fd;
        LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = place);
        r = counts ? put_event(bpf, cpu_event, place * BANK_COUNTERS + i, fd)
                   : *vec_push(&attachment->fds,
                               bpf_link_create(bpf_program__fd(bpf->programs->progs.on_sample), fd,
                                               BPF_PERF_EVENT, &options));
    }
    return MIN(r, 0);
}

static void detach(struct stream_program *program, struct cpu_event *cpu_event) {
    struct attachment *attachment = TAKE_PTR(cpu_event->attachment);
    /* Or it would write samples of its own, once it has no program. */
    ioctl(cpu_event->fd, PERF_EVENT_IOC_DISABLE, PERF_IOC_FLAG_GROUP);
    vec_foreach(key, &attachment->keys)
        bpf_map_delete_elem(map_of(bpf_of(program), cpu_event->stream), key);
    vec_foreach(fd, &attachment->fds)
        closep(fd);
    if (attachment->interrupt_ring)
        munmap(attachment->interrupt_ring, interrupt_ring_bytes());
    vec_free(&attachment->keys);
    vec_free(&attachment->fds);
    buffer_free(&attachment->parts.bytes);
    buffer_free(&attachment->parts.probed);
    free(attachment);
}

static void release(struct stream_program *program, struct stream *stream) {
    struct bpf_source *bpf = bpf_of(program);
    for (size_t i = 0; i < MAX_OUTPUTS; i++)
        bpf->outputs[i] = bpf->outputs[i] == stream ? NULL : bpf->outputs[i];
    for (size_t i = 0; i < MAX_BANKS; i++)
        bpf->banks[i] = bpf->banks[i] == stream ? NULL : bpf->banks[i];
}

struct cursor outputs_data(const struct cpu_event *cpu_event, size_t size_bytes) {
    struct cursor cursor = cursor_over(records_peek(cpu_event, size_bytes), size_bytes);
    cursor_take(&cursor, RAW_OFFSET_BYTES);
    return cursor;
}

void outputs_copy_root(struct bpf_source *bpf, int32_t tid) {
    const struct root *root =
        stack_bounds_root(&bpf->source.context->tasks->map.queue->bounds, tid);
    struct kernel_root *copy = &bpf->roots[(uint32_t)tid % KERNEL_ROOT_SLOTS];
    if (copy->address != root->address || copy->word != root->word)
        *copy = (struct kernel_root){root->address, root->word};
}

bool outputs_read_head(struct bpf_source *bpf, const struct cpu_event *cpu_event, size_t size_bytes,
                       struct record_head *ret) {
    struct source_context *context = bpf->source.context;
    if (size_bytes < RAW_OFFSET_BYTES + sizeof(*ret))
        return false;
    struct cursor start = outputs_data(cpu_event, RAW_OFFSET_BYTES + sizeof(*ret));
    memcpy(ret, cursor_take(&start, sizeof(*ret)), sizeof(*ret));
    if (context->samples_cgroups && ret->tid)
        task_table_place(context->tasks, ret->tid, ret->cgroup);
    return true;
}

static void take(struct stream_program *program, struct cpu_event *cpu_event, size_t size_bytes) {
    struct bpf_source *bpf = bpf_of(program);
    struct source_context *context = bpf->source.context;
    const struct stream *stream = cpu_event->stream;
    struct stack_parts *parts = &((struct attachment *)cpu_event->attachment)->parts;
    struct record_head head;
    if (!outputs_read_head(bpf, cpu_event, size_bytes, &head))
        return;

    if (head.kind == BPF_RECORD_MOVE) {
        record_queue_holding(
            context->tasks->map.queue, records_sessions(cpu_event), cpu_event->origin.time_ns,
            &(struct holding_message){HOLDING_MOVE, HOLDING_RESIDENT, head.pid, head.memory.address,
                                      head.memory.target, head.memory.size_bytes});
        return;
    }

    /* A stack is that of the task that the record is written as. */
    struct sample_message message = {};
    bool is_sample = stream->spec.role != ROLE_WAITS;
    session_mask sessions = head.has_stack ? records_sessions(cpu_event) : 0;
    bool is_part = head.kind == BPF_RECORD_PART || head.kind == BPF_RECORD_PROBED;
    if (!is_sample && !is_part)
        message.stack = waits_take(bpf, &head);
    if (sessions && is_part)
        stack_parts_add(parts, outputs_data(cpu_event, size_bytes));
    else if (is_part) /* or its last record could be joined to another task's parts */
        parts->count = parts->probed_count = 0;
    struct sample_room room;
    if (!sessions || is_part || !(is_sample || message.stack) ||
        !stack_record_parse(outputs_data(cpu_event, size_bytes), parts,
                            is_sample ? stream->spec.sampling.stacks
                                      : waits_stack_mode(bpf, sessions),
                            &room, &message)) {
        shared_stack_abandon(message.stack);
        return;
    }
    message.sample.origin = cpu_event->origin;
    outputs_copy_root(bpf, head.tid);
    if (!is_sample) {
        message.value.type = VALUE_WAIT;
        message.max_chain = stream->max_chain;
        source_send_stack(context, &message);
        return;
    }
    if (head.kind == BPF_RECORD_FAULT)
        message.value = (struct sample_value){VALUE_PAGES, .amount = head.memory.size_bytes,
                                              .address = head.memory.address};
    else
        message.value.amount = stream->spec.attr.freq || stream->spec.budget
                                   ? head.sample.period
                                   : stream->spec.attr.sample_period;
    records_send_sample(cpu_event, sessions, &message);
}

void outputs_init(struct bpf_source *bpf) {
    bpf->program = (struct stream_program){attach, detach, take, release};
}

int outputs_open(struct bpf_source *bpf, const struct capture_request *request,
                 session_mask session, struct error *err) {
    int watched = source_watch(bpf->source.context, bpf_map__fd(bpf->programs->maps.drain_requests),
                               WAKE_URGENT);
    if (watched < 0 && watched != -EEXIST)
        return error_errno(err, watched, "cannot listen to the BPF programs");
    bool idle_cpus = perf_samples_idle_cpus(bpf->perf, request->target);
    for (size_t i = 0; i < request->event_count; i++) {
        const struct event *event = &request->events[i];
        if (!event_takes_program(event) ||
            !count_free(bpf->outputs, OUTPUT_FIRST_SAMPLED, MAX_OUTPUTS))
            continue;
        struct stream_spec spec =
            stream_program_sampling_spec(&request->sampling, event, idle_cpus);
        spec.program = &bpf->program;
        int r = perf_use_stream(bpf->perf, spec, event, 1, session, err);
        if (r < 0)
            return r;
        request->recorded[i].stream = (uint32_t)r;
    }
    struct stream_spec spec = stream_program_faults_spec();
    if (FAULTS_HAVE_TRACEPOINTS) /* so only its rings are needed */
        spec.attr.config = PERF_COUNT_SW_DUMMY;
    spec.program = &bpf->program;
    int r = request->memory ? perf_use_stream(bpf->perf, spec, NULL, 0, session, err) : 0;
    if (r < 0)
        return r;
    spec = stream_program_waits_spec();
    spec.program = &bpf->program;
    return request->off_cpu ? perf_use_stream(bpf->perf, spec, NULL, 0, session, err) : 0;
}

void outputs_update(struct bpf_source *bpf) {
    bpf->settings->outputs[OUTPUT_FAULTS] =
        (struct output_settings){lanes_of(bpf->memory), .stack = stack_limits_of(&FAULT_SAMPLING)};
    for (size_t i = OUTPUT_FIRST_SAMPLED; i < MAX_OUTPUTS; i++) {
        const struct stream *stream = bpf->outputs[i];
        struct output_settings wanted = {};
        lane_mask lanes = stream ? lanes_of(stream->users & bpf->source.context->open) : 0;
        if (lanes)
            wanted = (struct output_settings){lanes, stream->spec.takes_idle ? lanes : 0,
                                              stack_limits_of(&stream->spec.sampling),
                                              stream->spec.budget};
        if (lanes && stream->spec.program_wakes)
            wanted.wake_bytes = (uint32_t)(stream->ring_bytes / 2);
        bpf->settings->outputs[i] = wanted;
    }
}
