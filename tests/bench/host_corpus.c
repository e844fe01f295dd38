#include "host_corpus.h"

#include <err.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>

#include "base/clock.h"
#include "capture/perf/ring.h"
#include "kernel/features.h"

#define RING_BYTES (64 * MIB)
#define PERIOD_NS 251000
#define PATIENCE_MS 30000

struct numbered {
    int32_t key;
    size_t number;
};

struct collector {
    struct corpus *corpus;
    struct record_layout layout;
    TABLE(struct numbered) programs, threads; /* by pid and by tid */
};

static void take_sample(struct collector *collector, const struct perf_event_header *record) {
    struct corpus *corpus = collector->corpus;
    struct sample sample;
    const struct numbered *program;
    if (!sample_parse(&collector->layout, record, &sample) || !sample.stack_bytes ||
        !(program = table_find(&collector->programs, &sample.origin.pid)))
        return;
    bool added;
    struct numbered *thread = table_put(&collector->threads, &sample.origin.tid, &added);
    if (added || corpus->threads.items[thread->number].program != program->number) {
        thread->number = corpus->threads.len;
        vec_push(&corpus->threads, {program->number});
    }
    size_t start_bytes =
        (size_t)((const char *)sample.stack - (const char *)record) + sample.stack_bytes;
    vec_push(&corpus->samples,
             {thread->number, xmemdup(record, start_bytes), start_bytes, sample.stack_bytes});
}

static void take_sideband(struct collector *collector, const struct perf_event_header *record) {
    struct corpus *corpus = collector->corpus;
    struct sideband_record sideband;
    if (!sideband_parse(&collector->layout, record, &sideband))
        return;
    const struct numbered *program = table_find(&collector->programs, &sideband.pid);
    if (sideband.kind == SIDEBAND_LOST) {
        errx(1, "the ring overflowed while the programs were recorded");
    } else if (sideband.kind == SIDEBAND_EXEC) {
        table_put(&collector->programs, &sideband.pid, NULL)->number = corpus->programs.len;
        char *comm = vec_push(&corpus->programs, {})->comm;
        snprintf(comm, sizeof(corpus->programs.items->comm), "%s", sideband.text);
    } else if (sideband.kind == SIDEBAND_MAP && program) {
        vec_push(&corpus->programs.items[program->number].mappings, xmemdup(record, record->size));
    }
}

/* The event is never enabled in this process, but is in each child that calls exec. */
static int open_event(struct perf_event_attr *attr, int cpu) {
    attr->size = sizeof(*attr);
    attr->type = PERF_TYPE_SOFTWARE;
    attr->config = PERF_COUNT_SW_CPU_CLOCK;
    attr->sample_period = PERIOD_NS;
    attr->sample_type |= PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
    attr->disabled = attr->inherit = attr->enable_on_exec = attr->sample_id_all = true;
    attr->comm = attr->comm_exec = attr->mmap = attr->mmap2 = attr->watermark = true;
    attr->wakeup_watermark = RING_BYTES / 16;
    int fd = kernel_open_event(attr, 0, cpu, -1);
    if (fd < 0)
        errx(1, "cannot open an event: %s", strerror(-fd));
    return fd;
}

void corpus_record(struct corpus *corpus, struct perf_event_attr attr, const char *command,
                   size_t count) {
    cpu_set_t all, one = {};
    int cpu = sched_getcpu();
    sched_getaffinity(0, sizeof(all), &all);
    CPU_SET(cpu, &one);
    AUTO_CLOSE int fd = open_event(&attr, cpu);
    struct ring ring;
    if (ring_map(&ring, fd, RING_BYTES) < 0)
        err(1, "cannot map a ring");
    sched_setaffinity(0, sizeof(one), &one);
    FILE *input = popen(command, "we"); // NOLINT(cert-env33-c): it is the caller's own
    sched_setaffinity(0, sizeof(all), &all);
    if (!input)
        err(1, "cannot start %s", command);

    struct collector collector = {corpus, record_layout_of(&attr)};
    AUTO(buffer_free) struct buffer scratch = {};
    for (count += corpus->samples.len; corpus->samples.len < count; ring_release(&ring)) {
        if (poll(&(struct pollfd){fd, POLLIN}, 1, PATIENCE_MS) <= 0)
            errx(1, "%s does not run", command);
        for (ring_refresh(&ring); ring.tail < ring.head; ring.tail += ring_header(&ring).size) {
            const struct perf_event_header *record =
                ring_peek(&ring, ring_header(&ring).size, &scratch);
            (record->type == PERF_RECORD_SAMPLE ? take_sample : take_sideband)(&collector, record);
        }
    }
    ring_unmap(&ring);
    if (pclose(input) != 0)
        errx(1, "%s failed", command);
    table_free(&collector.programs);
    table_free(&collector.threads);
}
