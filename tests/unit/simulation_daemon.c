/* Does in turns what the reader's, the sample processor's and the writer's threads do at once. */
#include <linux/perf_event.h>

#include "simulation.h"
#include "store/slice.h"

#define SESSION SLOT_MASK(0)
#define OTHER_SESSION SLOT_MASK(1)

/* The functions are the kernel's own programs, whose names need no file. */
#define FUNCTION_BYTES 4096

static uint64_t function_start(unsigned function) {
    return UINT64_C(0xffffffffc0000000) + (uint64_t)function * FUNCTION_BYTES;
}

static int64_t offset_ns(struct wall_clock *clock) {
    return container_of(clock, struct sim_daemon, clock)->offset_ns;
}

static uint64_t last_sequence(struct sim_disk *disk) {
    struct slice_names names;
    assert_int_equal(slice_list(&disk->tree, &names, NULL), 0);
    uint64_t sequence = names.all.len ? vec_last(&names.all)->sequence : 0;
    vec_free(&names.all);
    return sequence;
}

static void announce_functions(struct sim_daemon *daemon, int64_t time_ns) {
    for (unsigned function = 0; function < SIM_FUNCTIONS; function++) {
        char name[] = {'f', (char)('0' + function), '\0'};
        struct sideband_message sideband = {{.kind = SIDEBAND_KERNEL_SYMBOL,
                                             .time_ns = time_ns,
                                             .text = name,
                                             .symbol = {function_start(function), FUNCTION_BYTES}}};
        record_queue_sideband(&daemon->queue, SESSION, &sideband);
    }
}

static void send_sample(struct sim_daemon *daemon, const struct ring_sample *unread) {
    const struct true_sample *sample = &daemon->disk->truth->samples.items[unread->index];
    struct process *process = daemon->processes[sample->process];
    uint64_t chain[1 + SIM_DEPTH] = {PERF_CONTEXT_KERNEL};
    for (unsigned depth = 0; depth < SIM_DEPTH; depth++)
        chain[1 + depth] = function_start(true_function(unread->index, depth)) + 16;
    struct sample_message message = {
        .value = {VALUE_CPU_NS, .amount = unread->index + 1},
        .max_chain = 127,
        .sample = {{unread->time_ns, 0, process->pid, process->pid, sample->cpu},
                   PERF_RECORD_MISC_KERNEL,
                   .ip = chain[1],
                   .chain = chain,
                   .chain_length = ARRAY_LEN(chain)},
        .comm = "app",
        .process = process,
        .undescribed = daemon->is_undescribed[sample->process],
    };
    record_queue_sample(&daemon->queue, SESSION, &message);
}

static bool take_sample(struct record_cursor *cursor, int64_t horizon_ns) {
    struct sim_ring *ring = container_of(cursor, struct sim_ring, cursor);
    ring->daemon->last_data_ns = cursor->time_ns;
    send_sample(ring->daemon, &ring->samples.items[ring->taken++]);
    if (ring->taken == ring->samples.len)
        return false;
    cursor->time_ns = ring->samples.items[ring->taken].time_ns;
    return true;
}

static void add_cursors(struct event_source *source, struct merge *merge) {
    struct sim_daemon *daemon = container_of(source, struct sim_daemon, source);
    for (struct sim_ring *ring = daemon->rings; ring < daemon->rings + SIM_MAX_CPUS; ring++) {
        if (!ring->samples.len)
            continue;
        ring->daemon = daemon;
        ring->cursor = (struct record_cursor){ring->samples.items[0].time_ns, take_sample};
        merge_add(merge, &ring->cursor, RANK_SAMPLES);
    }
}

/* A ring that has overflowed was full from its last record until now. */
static void settle(struct event_source *source, struct drain *drain) {
    struct sim_daemon *daemon = container_of(source, struct sim_daemon, source);
    for (struct sim_ring *ring = daemon->rings; ring < daemon->rings + SIM_MAX_CPUS; ring++) {
        if (ring->lost) {
            losses_add_time(&daemon->losses, source->context, vec_last(&ring->samples)->time_ns,
                            drain->now_ns);
            losses_add_count(&daemon->losses, source->context, ring->lost, drain->now_ns);
        }
        ring->samples.len = ring->taken = ring->lost = 0;
    }
    if (drain->usage)
        losses_settle(&daemon->losses, source->context, drain, SESSION, &daemon->last_data_ns);
}

static void close_source(struct event_source *source, session_mask sessions) {
}

static void free_source(struct event_source *source) {
    struct sim_daemon *daemon = container_of(source, struct sim_daemon, source);
    for (size_t cpu = 0; cpu < SIM_MAX_CPUS; cpu++)
        vec_free(&daemon->rings[cpu].samples);
    memset(daemon->rings, 0, sizeof(daemon->rings));
}

static int64_t read_clock(const struct source_context *context) {
    return container_of(context, struct sim_daemon, reader.context)->read_ns;
}

static void start_reader(struct sim_daemon *daemon) {
    static const struct event_source_ops ops = {
        .close = close_source, .add_cursors = add_cursors, .settle = settle, .free = free_source};
    daemon->source.ops = &ops;
    daemon->losses = (struct sample_losses){LOSS_SAMPLES};
    daemon->tasks = (struct task_table){.map.queue = &daemon->queue};
    assert_int_equal(reader_init(&daemon->reader, &daemon->tasks,
                                 (struct event_source *[]){&daemon->source, NULL}, NULL),
                     0);
    daemon->reader.context.clock = read_clock;
    reader_admit(&daemon->reader, SESSION);
}

void sim_daemon_start(struct sim_daemon *daemon, int64_t time_ns, size_t buffer_bytes,
                      const char *gap_cause) {
    static const struct recording_event event = {"cpu-clock", "ns"};
    daemon->clock.offset_ns = offset_ns;
    daemon->read_ns = time_ns;
    daemon->writer = writer_new_stepped();
    daemon->output = slice_output_new(&(struct slice_output_options){
        .writer = daemon->writer,
        .session = "simulated",
        .last_sequence = last_sequence(daemon->disk),
        .max_bytes = buffer_bytes,
        .disk = &daemon->disk->disk,
    });
    daemon->recording = recording_new(&(struct recording_options){
        .output = daemon->output,
        .clock = &daemon->clock,
        .max_size_bytes = GIB,
        .boot_id = "boot",
        .gap_cause = gap_cause,
        .events = &event,
        .event_count = 1,
    });
    record_queue_init(&daemon->queue, 0);
    for (size_t i = 0; i < SIM_PROCESSES; i++) {
        daemon->processes[i] = xnew(struct process, 1);
        daemon->processes[i]->pid = SIM_FIRST_PID + (int32_t)i;
        daemon->is_undescribed[i] = false;
    }

    /* This stands for MESSAGE_START, which would also read this machine's kernel. */
    daemon->processor = sample_processor_new(NULL, NULL, &daemon->queue.bounds);
    daemon->processor->kernel.list_path = "/dev/null";
    daemon->processor->recordings[0] = daemon->recording;
    daemon->processor->live = SESSION;
    recording_advance(daemon->recording, time_ns, INT64_MAX);
    announce_functions(daemon, time_ns);
    start_reader(daemon);
}

bool sim_daemon_sample(struct sim_daemon *daemon, int64_t time_ns) {
    const struct truth *truth = daemon->disk->truth;
    struct sim_ring *ring = &daemon->rings[vec_last(&truth->samples)->cpu];
    if (ring->samples.len < daemon->ring_samples)
        vec_push(&ring->samples, {time_ns, truth->samples.len - 1});
    else
        ring->lost++;
    return !ring->lost;
}

static void drain(struct sim_daemon *daemon, int64_t time_ns, bool ends_interval) {
    daemon->read_ns = time_ns;
    reader_lock(&daemon->reader);
    reader_drain(&daemon->reader, ends_interval);
    reader_unlock(&daemon->reader);
}

void sim_daemon_read(struct sim_daemon *daemon, int64_t time_ns) {
    drain(daemon, time_ns, false);
}

void sim_daemon_describe(struct sim_daemon *daemon, size_t process) {
    daemon->is_undescribed[process] = false;
    record_queue_message(&daemon->queue, &(struct message){.type = MESSAGE_DESCRIBED,
                                                           .sessions = SESSION,
                                                           .time_ns = daemon->read_ns,
                                                           .task = {daemon->processes[process]}});
}

void sim_daemon_flood(struct sim_daemon *daemon, size_t messages) {
    while (messages--)
        record_queue_counts(&daemon->queue, OTHER_SESSION, &(struct counts_message){},
                            &(struct group_reading){}, GROUP_MAX_EVENTS);
}

void sim_daemon_process(struct sim_daemon *daemon, size_t most_messages) {
    for (struct message_batch batch; record_queue_receive(&daemon->queue, false, &batch);) {
        for (size_t at = 0; at < batch.size_bytes && most_messages; most_messages--) {
            struct message *message = (struct message *)(batch.messages + at);
            at += message->size_bytes;
            sample_processor_take(daemon->processor, message);
        }
        sample_processor_forget(daemon->processor, batch.forgotten);
    }
}

void sim_daemon_kill(struct sim_daemon *daemon) {
    reader_free(&daemon->reader);
    task_table_free(&daemon->tasks);
    slice_output_free(TAKE_PTR(daemon->output), true);
    writer_free(TAKE_PTR(daemon->writer));
    for (size_t i = 0; i < SIM_PROCESSES; i++)
        record_queue_forget(&daemon->queue, daemon->processes[i]);
    daemon->processor->live = 0;
    record_queue_send(&daemon->queue);
    sim_daemon_process(daemon, 0);
    kernel_code_stop(&daemon->processor->kernel);
    sample_processor_free(TAKE_PTR(daemon->processor));
    recording_free(TAKE_PTR(daemon->recording));
    record_queue_free(&daemon->queue);
}

void sim_daemon_stop(struct sim_daemon *daemon, int64_t time_ns) {
    drain(daemon, time_ns, true);
    record_queue_message(
        &daemon->queue,
        &(struct message){.type = MESSAGE_STOP, .sessions = SESSION, .time_ns = time_ns});
    record_queue_send(&daemon->queue);
    sim_daemon_process(daemon, SIZE_MAX);
    samples_retry(daemon->processor, SESSION, INT64_MAX);
    sample_processor_stop(daemon->processor, SESSION, time_ns);
    writer_step(daemon->writer);
    sim_daemon_kill(daemon);
}
