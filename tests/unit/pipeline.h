/* The daemon from its rings to its store, with a test in the kernel's place. It needs no
 * privileges, and its time moves only when the test says so. */
#pragma once

#include "asking.h"
#include "capture/netlink_source.h"
#include "capture/perf/perf_source.h"
#include "capture/reader.h"
#include "record/recorder.h"
#include "record/recording.h"

/* The one session that is stored. Others are only in the thread map. */
#define RECORDED SLOT_MASK(0)

/* Above any real id, so that nothing looks at a real process. */
#define FIRST_ID 5000000

/* Puts slices into a store. */
struct store_disk {
    struct disk disk;
    const struct synthetic *store;
    int error; /* that every write is to fail with, or 0 */
    unsigned files, syncs;
};

struct slice_output *store_output(struct store_disk *disk, const struct synthetic *store,
                                  struct writer *writer, size_t max_bytes);

struct pipeline {
    struct synthetic store;
    struct store_disk disk;
    struct slice_output *output;
    struct state_dir state;
    struct writer *writer;
    struct io_pool *io_pool;
    struct recorder *recorder;
    struct recording *recording;
    struct task_table tasks;
    struct reader reader;
    struct netlink_source *netlink;
    struct stream *task_records, *samples;
    int64_t now_ns;
    bool is_stalled; /* a full ring loses records, and is not drained */
};

void pipeline_init(struct pipeline *pipeline, unsigned cpus);
void pipeline_free(struct pipeline *pipeline);

/* Begins to give RECORDED its samples; and returns once they are all in the store. */
void pipeline_start(struct pipeline *pipeline);
void pipeline_stop(struct pipeline *pipeline);

/* What the reader does in each round. Writing to a ring that is half full does it too. */
void pipeline_drain(struct pipeline *pipeline);

/* Each of these happens a microsecond after the last. */
void pipeline_sideband(struct pipeline *pipeline, unsigned cpu,
                       const struct sideband_record *sideband);
void pipeline_notice(struct pipeline *pipeline, struct sideband_record notice);
void pipeline_sample(struct pipeline *pipeline, unsigned cpu, int32_t pid, int32_t tid,
                     uint64_t leaf, uint64_t caller);

#define PIPELINE_HZ 100

/* A record of any type, with `count` words and then, unless it is a sample, the usual trailer. */
void pipeline_record(struct pipeline *pipeline, struct cpu_event *cpu_event, uint32_t type,
                     const uint64_t *words, size_t count);

/* A recording of one event, with stream 0. */
struct recording *recording_into(struct slice_output *output);
void empty_store(struct synthetic *store);
