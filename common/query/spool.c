/* A run joins the merge only when its first sample is due. Recordings are nearly in order, so few
 * runs are open at a time, and neither memory nor the cost of a sample grows with their number. */
#include "query/spool.h"

#include "base/file.h"

#define RUN_SAMPLES 16384
#define READ_SAMPLES 256

int spool_open(const char *directory, unsigned shards, struct spool **ret, struct error *err) {
    AUTO_CLOSE int fd = file_open_scratch(&directory);
    if (fd < 0)
        return error_errno(err, fd, "cannot make a temporary file in %s to sort the samples",
                           directory);
    struct spool *spool = xnew(struct spool, 1);
    spool->fd = TAKE_FD(fd);
    spool->directory = xstrdup(directory);
    spool->max_samples = SPOOL_MAX_SAMPLES;
    spool->shard_count = shards;
    spool->shards =
        aligned_alloc(_Alignof(struct spool_shard), shards * sizeof(struct spool_shard));
    if (!spool->shards)
        abort();
    memset(spool->shards, 0, shards * sizeof(struct spool_shard));
    *ret = spool;
    return 0;
}

void spool_free(struct spool *spool) {
    if (!spool)
        return;
    for (struct spool_shard *shard = spool->shards; shard < spool->shards + spool->shard_count;
         shard++) {
        vec_free(&shard->pending);
        vec_free(&shard->runs);
        vec_free(&shard->labels);
        vec_free(&shard->stacks);
    }
    close(spool->fd);
    free(spool->shards);
    free(spool->directory);
    free(spool);
}

static int compare_samples(const void *a, const void *b, void *context) {
    const struct spooled *left = a, *right = b;
    return COMPARE(left->time_usec, right->time_usec)
               ?: COMPARE(left->key.cpu, right->key.cpu)
                      ?: COMPARE(left->order, right->order)
                             ?: COMPARE(left->key.event, right->key.event);
}

static void end_run(struct spool *spool, struct spool_shard *shard) {
    vec_sort(&shard->pending, compare_samples, NULL);
    size_t count = TAKE(shard->pending.len, 0);
    if (count == 0 || spool->failure)
        return;
    uint64_t position = atomic_fetch_add(&spool->count, count);
    if (position + count > spool->max_samples) {
        spool->failure = -E2BIG;
        return;
    }
    size_t size_bytes = count * sizeof(struct spooled);
    if (spool->leaves_reserve && file_bytes_above_reserve(spool->fd) < (int64_t)size_bytes) {
        spool->failure = -ENOSPC;
        return;
    }
    const char *bytes = (const char *)shard->pending.items;
    for (size_t done = 0; done < size_bytes;) {
        ssize_t written = pwrite(spool->fd, bytes + done, size_bytes - done,
                                 (off_t)(position * sizeof(struct spooled) + done));
        if (written < 0) {
            spool->failure = -errno;
            return;
        }
        done += (size_t)written;
    }
    vec_push(&shard->runs, {shard->pending.items[0], position, count});
}

void spool_add(struct spool *spool, unsigned shard, const struct spooled *sample) {
    struct spool_shard *own = &spool->shards[shard];
    vec_push(&own->pending, *sample);
    if (own->pending.len == RUN_SAMPLES)
        end_run(spool, own);
}

void spool_flush(struct spool *spool) {
    for (unsigned i = 0; i < spool->shard_count; i++)
        end_run(spool, &spool->shards[i]);
}

int spool_check(const struct spool *spool, struct error *err) {
    int code = spool->failure;
    if (code == -E2BIG)
        return error_set(err, ERROR_LIMIT,
                         "there are over %" PRIu64 " samples to sort; choose a shorter window",
                         spool->max_samples);
    return code ? error_errno(err, code, "cannot write to a temporary file in %s", spool->directory)
                : 0;
}

struct reader {
    const struct spool_shard *shard;
    struct spool_run rest; /* what is yet to be read; `first` is the next to be handed out */
    struct spooled *samples;
    size_t at, count;
};

struct merge {
    VEC(struct reader) readers; /* by their first samples */
    VEC(struct reader *) heap;
};

static void merge_free(struct merge *merge) {
    vec_foreach(reader, &merge->readers)
        free(reader->samples);
    vec_free(&merge->readers);
    vec_free(&merge->heap);
}

static int compare_readers(const void *a, const void *b, void *context) {
    const struct reader *left = a, *right = b;
    return compare_samples(&left->rest.first, &right->rest.first, NULL);
}

/* Puts the reader at `at` of the heap in its place, whether that is above or below. */
static void settle(struct merge *merge, size_t at) {
    struct reader **heap = merge->heap.items, *moved = heap[at];
    for (; at && compare_readers(moved, heap[(at - 1) / 2], NULL) < 0; at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    for (size_t child; (child = 2 * at + 1) < merge->heap.len; at = child) {
        if (child + 1 < merge->heap.len && compare_readers(heap[child + 1], heap[child], NULL) < 0)
            child++;
        if (compare_readers(heap[child], moved, NULL) >= 0)
            break;
        heap[at] = heap[child];
    }
    heap[at] = moved;
}

/* Moves on to the run's next sample. Returns 0 if there is none. */
static int step(const struct spool *spool, struct reader *reader) {
    if (reader->at == reader->count) {
        reader->at = 0;
        reader->count = MIN(reader->rest.count, READ_SAMPLES);
        if (reader->count == 0)
            return 0;
        int r = file_read_at(spool->fd, reader->samples, reader->count * sizeof(struct spooled),
                             reader->rest.position * sizeof(struct spooled));
        if (r < 0)
            return r;
        reader->rest.position += reader->count;
        reader->rest.count -= reader->count;
    }
    reader->rest.first = reader->samples[reader->at++];
    return 1;
}

static int hand_out(const struct reader *reader, spool_visit_fn visit, void *context,
                    struct error *err) {
    const struct spool_shard *shard = reader->shard;
    struct spooled sample = reader->rest.first;
    if (shard->stacks.len) {
        sample.key.label = shard->labels.items[sample.key.label];
        sample.key.stack = shard->stacks.items[sample.key.stack];
    }
    return sample.key.stack == SPOOL_DROPPED ? 0 : visit(context, &sample, err);
}

int spool_replay(struct spool *spool, spool_visit_fn visit, void *context, struct error *err) {
    AUTO(merge_free) struct merge merge = {};
    spool_flush(spool);
    for (struct spool_shard *shard = spool->shards; shard < spool->shards + spool->shard_count;
         shard++)
        vec_foreach(run, &shard->runs)
            vec_push(&merge.readers, {shard, *run});
    vec_sort(&merge.readers, compare_readers, NULL);

    int r = spool_check(spool, err);
    for (size_t opened = 0; r >= 0 && (opened < merge.readers.len || merge.heap.len);) {
        struct reader *reader = merge.heap.len ? merge.heap.items[0] : NULL;
        size_t at = 0;
        if (!reader || (opened < merge.readers.len &&
                        compare_readers(&merge.readers.items[opened], reader, NULL) < 0)) {
            reader = &merge.readers.items[opened++];
            reader->samples = xnew(struct spooled, READ_SAMPLES);
            at = merge.heap.len;
            vec_push(&merge.heap, reader);
        } else {
            r = hand_out(reader, visit, context, err);
        }
        int more = step(spool, reader);
        if (more < 0)
            return error_errno(err, more, "cannot read a temporary file in %s", spool->directory);
        if (more == 0) {
            free(TAKE_PTR(reader->samples));
            merge.heap.items[at] = merge.heap.items[--merge.heap.len];
        }
        if (at < merge.heap.len)
            settle(&merge, at);
    }
    return r;
}
