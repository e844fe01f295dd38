/* The recorder: the thread that passes what is in the record queue to the sample processor. It
 * alone unwinds, and it never waits for a disk, so the reading of the rings is not held up. */
#pragma once

#include "base/error.h"
#include "images/image_cache.h"
#include "io/io_pool.h"
#include "record/record_queue.h"
#include "record/runtimes.h"
#include "writer/writer.h"

struct recorder;

int recorder_new(struct writer *writer, struct io_pool *io_pool, size_t queue_limit_bytes,
                 struct recorder **ret, struct error *err);

/* Every session must have been stopped. */
void recorder_free(struct recorder *recorder);

struct record_queue *recorder_queue(struct recorder *recorder);
struct image_cache *recorder_image_cache(struct recorder *recorder);
struct container_cache *recorder_containers(struct recorder *recorder);

/* A serial for a MESSAGE_SYNC or MESSAGE_STOP, which must then be passed to recorder_wait(). */
uint64_t recorder_next_serial(struct recorder *recorder);

/* Waits until all before that message is on disk. Samples that wait for an image get a few seconds;
 * then a stop stores them as they are, and a sync returns how many there still are. */
size_t recorder_wait(struct recorder *recorder, uint64_t serial);

/* Before the first message. */
void recorder_ignore_runtimes(struct recorder *recorder);

/* Before the first message. It takes over the descriptor. */
void recorder_set_installer(struct recorder *recorder, struct probe_installer installer);

/* Of the readers of runtimes, together. */
struct reader_usage recorder_readers_usage(const struct recorder *recorder);
