#include "record/recorder.h"

#include <stdatomic.h>

#include "base/pool.h"
#include "record/sample_processor.h"

#define RUNTIMES_TIMEOUT_NS NS_PER_SEC
#define PAGES_TIMEOUT_NS (2 * NS_PER_SEC)
#define TIMEOUT_NS (10 * NS_PER_SEC)

struct outcome {
    uint64_t key; /* the serial */
    size_t waiting;
};

struct recorder {
    struct record_queue queue;
    struct shared_files *files;
    struct image_cache *cache;
    struct perf_maps *perf_maps;
    pthread_t thread;
    atomic_bool image_requests_settled;
    _Atomic uint64_t last_serial;

    /* The recorder thread's. */
    struct sample_processor *processor;
    VEC(struct message) barriers; /* syncs and stops that are not yet done */

    pthread_mutex_t lock;
    pthread_cond_t finished;
    TABLE(struct outcome) outcomes;
};

static void on_settled(void *context) {
    struct recorder *recorder = context;
    if (!atomic_exchange(&recorder->image_requests_settled, true))
        record_queue_poke(&recorder->queue);
}

static bool finish_barrier(struct recorder *recorder, const struct message *barrier) {
    struct sample_processor *processor = recorder->processor;
    wall_spans_retry(&processor->spans, 0, 0);
    size_t waiting = samples_waiting(processor, barrier->sessions, barrier->time_ns);
    bool unread_maps = sample_processor_awaits_maps(processor, barrier->sessions, barrier->time_ns);
    if (!barrier->sessions && processor->languages.runtimes.unsettled &&
        monotonic_ns() - barrier->time_ns < RUNTIMES_TIMEOUT_NS)
        return false;
    bool unread_code = false;
    mask_foreach(slot, barrier->sessions & processor->live)
        unread_code |= recording_awaits_code(processor->recordings[slot], barrier->time_ns);
    if ((waiting || unread_maps || unread_code) && monotonic_ns() - barrier->time_ns < TIMEOUT_NS)
        return false;
    /* No ticks come for a session that stops. */
    if (resident_awaits(&processor->resident, barrier->sessions & processor->live, barrier->time_ns,
                        barrier->type == MESSAGE_STOP ? INT64_MAX : processor->present_ns) &&
        monotonic_ns() - barrier->time_ns < PAGES_TIMEOUT_NS)
        return false;
    if (barrier->type == MESSAGE_STOP) {
        samples_retry(processor, barrier->sessions, INT64_MAX);
        sample_processor_stop(processor, barrier->sessions, barrier->time_ns);
    } else {
        sample_processor_tick(processor, barrier->sessions, barrier->time_ns, true);
    }
    pthread_mutex_lock(&recorder->lock);
    table_put(&recorder->outcomes, &barrier->serial, NULL)->waiting = waiting;
    pthread_cond_broadcast(&recorder->finished);
    pthread_mutex_unlock(&recorder->lock);
    return true;
}

static void *run(void *context) {
    struct recorder *recorder = context;
    struct runtimes *runtimes = &recorder->processor->languages.runtimes;
    for (struct message_batch batch; record_queue_receive(&recorder->queue, true, &batch);) {
        const void *end = batch.messages + batch.size_bytes;
        bool is_due = false;
        for (struct message *message = (struct message *)batch.messages; (void *)message != end;
             message = message_next(message)) {
            sample_processor_prefetch(recorder->processor, message_next(message), end);
            is_due |= message->type != MESSAGE_SAMPLE && message->type != MESSAGE_SPAN;
            sample_processor_take(recorder->processor, message);
            if (message->type == MESSAGE_SYNC || message->type == MESSAGE_STOP)
                vec_push(&recorder->barriers, *message);
        }
        sample_processor_forget(recorder->processor, batch.forgotten);
        if (atomic_exchange(&recorder->image_requests_settled, false)) {
            is_due = true;
            runtimes_collect(runtimes);
            samples_retry(recorder->processor, 0, 0);
        }

        size_t kept = 0;
        vec_foreach(barrier, &recorder->barriers) {
            if (!finish_barrier(recorder, barrier))
                recorder->barriers.items[kept++] = *barrier;
        }
        recorder->barriers.len = kept;
        runtimes_send(runtimes, is_due);
    }
    return NULL;
}

static void release(struct recorder *recorder) {
    const struct probe_installer installer = recorder->processor->languages.runtimes.installer;
    container_cache_free(recorder->processor->containers);
    sample_processor_free(recorder->processor);
    if (installer.install)
        closep(&installer.fd);
    perf_maps_free(recorder->perf_maps);
    image_cache_free(recorder->cache);
    shared_files_close(recorder->files);
    record_queue_free(&recorder->queue);
    vec_free(&recorder->barriers);
    table_free(&recorder->outcomes);
    free(recorder);
}

int recorder_new(struct writer *writer, struct io_pool *io_pool, size_t queue_limit_bytes,
                 struct recorder **ret, struct error *err) {
    struct recorder *recorder = xnew(struct recorder, 1);
    record_queue_init(&recorder->queue, queue_limit_bytes);
    pthread_mutex_init(&recorder->lock, NULL);
    pthread_cond_init(&recorder->finished, NULL);
    recorder->files = shared_files_new(writer);
    recorder->perf_maps = perf_maps_new(recorder->files, io_pool, on_settled, recorder);
    const struct state_dir *state = writer_state_dir(writer);
    recorder->cache = image_cache_new(
        &(struct image_cache_options){recorder->files, io_pool, state ? state->boot_id : "",
                                      IMAGE_CACHE_DEFAULT_LIMITS, on_settled, recorder});
    recorder->processor =
        sample_processor_new(recorder->cache, recorder->perf_maps, &recorder->queue.bounds);
    recorder->processor->containers =
        container_cache_new(&(struct container_cache_options){io_pool, "", on_settled, recorder});
    recorder->processor->resident =
        (struct resident_memory){recorder->processor->recordings, io_pool, on_settled, recorder};
    process_memory_set_pool(recorder->processor->stacks.memory, io_pool);
    recorder->processor->languages.runtimes =
        (struct runtimes){io_pool, on_settled, recorder, .modules = &recorder->processor->modules};
    int r = thread_start(&recorder->thread, "perfd-recorder", run, recorder);
    if (r < 0) {
        release(recorder);
        return error_errno(err, r, "cannot start the recorder's thread");
    }
    *ret = recorder;
    return 0;
}

void recorder_free(struct recorder *recorder) {
    record_queue_send(&recorder->queue); /* the processes that were forgotten last */
    record_queue_close(&recorder->queue);
    pthread_join(recorder->thread, NULL);
    release(recorder);
}

struct record_queue *recorder_queue(struct recorder *recorder) {
    return &recorder->queue;
}

struct image_cache *recorder_image_cache(struct recorder *recorder) {
    return recorder->cache;
}

struct container_cache *recorder_containers(struct recorder *recorder) {
    return recorder->processor->containers;
}

void recorder_ignore_runtimes(struct recorder *recorder) {
    recorder->processor->languages.runtimes.is_off = true;
}

void recorder_set_installer(struct recorder *recorder, struct probe_installer installer) {
    recorder->processor->languages.runtimes.installer = installer;
}

struct reader_usage recorder_readers_usage(const struct recorder *recorder) {
    const struct runtimes *runtimes = &recorder->processor->languages.runtimes;
    return (struct reader_usage){runtimes->cpu_ns, runtimes->resident_bytes};
}

uint64_t recorder_next_serial(struct recorder *recorder) {
    return ++recorder->last_serial;
}

size_t recorder_wait(struct recorder *recorder, uint64_t serial) {
    pthread_mutex_lock(&recorder->lock);
    struct outcome *outcome;
    while (!(outcome = table_find(&recorder->outcomes, &serial))) {
        /* The recorder has no timer: it is the waiter who makes it look at the clock. */
        struct timespec soon = timespec_from_ns(monotonic_ns() + NS_PER_SEC);
        if (pthread_cond_clockwait(&recorder->finished, &recorder->lock, CLOCK_MONOTONIC, &soon))
            record_queue_poke(&recorder->queue);
    }
    size_t waiting = outcome->waiting;
    table_remove(&recorder->outcomes, outcome);
    pthread_mutex_unlock(&recorder->lock);
    return waiting;
}
