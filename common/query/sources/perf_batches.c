/* Streamed recordings, in turns. In each, one thread decodes the next blocks while the others count
 * those that are ready. Between turns one thread alone indexes the new blocks and extends the
 * history, so the workers need no locks. A block is ready once the rounds of perf record show that
 * no record before its last one can still come. */
#include "perfdata/stream.h"
#include "query/sources/perf_source.h"

#define TURN_BLOCKS_PER_WORKER 4
#define TURN_MAX_BLOCKS 32

enum {
    JOB_DECODE,
    JOB_PREPARE,
    JOB_FIRST_CHUNK
};

struct batches {
    struct perf_source *perf;
    struct scan *scan;
    struct perf_counting *counting;
    struct data_stream stream;
    bool ended, prepared;
    uint64_t position;
    struct data_index *index;  /* its chunks are those that wait, one for each of `blocks` */
    VEC(struct buffer) blocks; /* those with chunks, then the new ones, then spare ones */
    size_t new_count, ready_count;
    int64_t forced_ns; /* the latest time counted ahead of its round */
};

static int decode(struct batches *batches, struct error *err) {
    size_t wanted = MIN((size_t)batches->scan->workers * TURN_BLOCKS_PER_WORKER, TURN_MAX_BLOCKS);
    size_t first = batches->index->chunks.len;
    uint64_t before = batches->stream.read_bytes;
    vec_resize(&batches->blocks, MAX(batches->blocks.len, first + wanted));
    for (; !batches->ended && batches->new_count < wanted; batches->new_count++) {
        int r = data_stream_next(&batches->stream,
                                 &batches->blocks.items[first + batches->new_count], err);
        if (r < 0)
            return r;
        batches->ended = r == 0;
    }
    return scan_advance(batches->scan, batches->stream.read_bytes - before, err);
}

static int run_job(void *context, unsigned worker, size_t job, struct error *err) {
    struct batches *batches = context;
    if (job == JOB_DECODE)
        return decode(batches, err);
    if (job != JOB_PREPARE)
        perf_count_chunk(batches->counting, worker,
                         &batches->index->chunks.items[job - JOB_FIRST_CHUNK]);
    else if (batches->counting && !batches->prepared && batches->perf->data.header.events.len) {
        batches->prepared = true;
        perf_kernel_prepare(&batches->perf->modules);
    }
    return scan_advance(batches->scan, 0, err);
}

/* The blocks of the chunks that have been counted become spare ones. */
static void retire(struct batches *batches) {
    struct data_index *index = batches->index;
    size_t count = TAKE(batches->ready_count, 0);
    if (count == 0)
        return;
    for (size_t i = 0; i < count; i++) {
        vec_free(&index->chunks.items[i].counters);
        vec_push(&batches->blocks, batches->blocks.items[i]);
    }
    index->chunks.len -= count;
    batches->blocks.len -= count;
    memmove(index->chunks.items, index->chunks.items + count,
            index->chunks.len * sizeof(struct data_chunk));
    memmove(batches->blocks.items, batches->blocks.items + count,
            batches->blocks.len * sizeof(struct buffer));
}

static void index_new_blocks(struct batches *batches) {
    struct perf_source *perf = batches->perf;
    struct data_index *index = batches->index;
    size_t known = index->sidebands.len;
    for (; batches->new_count; batches->new_count--) {
        const struct buffer *block = &batches->blocks.items[index->chunks.len];
        struct data_walk walk = {.header = &perf->data.header,
                                 .absorbs = !perf->listed_event,
                                 .bytes = block->data,
                                 .end = block->len,
                                 .position = batches->position};
        if (data_index_walk(index, &walk, block->len) || walk.at != block->len)
            index->flaws |= DATA_DAMAGED;
        batches->position += block->len;
    }
    for (size_t i = known; i < index->sidebands.len; i++) {
        int64_t time_ns = index->sidebands.items[i].time_ns;
        perf->hurried |= time_ns && time_ns < batches->forced_ns;
    }
}

static void choose_ready(struct batches *batches) {
    struct perf_source *perf = batches->perf;
    struct data_index *index = batches->index;
    bool untimed = perf->data.header.changes_untimed;
    if (perf->listed_event)
        index->sidebands.len = 0;
    if (!batches->counting || perf->listed_event || batches->ended || untimed) {
        batches->ready_count = index->chunks.len;
        if (batches->ended || untimed)
            perf_history_advance(&perf->history, index, &perf->modules, INT64_MAX);
        return;
    }
    int64_t until_ns = 0;
    vec_foreach(chunk, &index->chunks) {
        if (chunk->last_ns > index->settled_ns) {
            if (batches->position - chunk->position <= PERF_HELD_MAX_BYTES)
                break;
            batches->forced_ns = MAX(batches->forced_ns, chunk->last_ns);
        }
        until_ns = MAX(until_ns, chunk->last_ns);
        batches->ready_count++;
    }
    if (batches->ready_count)
        perf_history_advance(&perf->history, index, &perf->modules, until_ns);
}

int perf_run_batches(struct perf_source *perf, struct scan *scan, struct perf_counting *counting,
                     struct error *err) {
    AUTO(data_index_free) struct data_index again = {};
    struct batches batches = {perf, scan, counting, .stream.data = &perf->data,
                              .index = perf->listed_event ? &again : &perf->index};
    int r = 0;
    while (r >= 0 && (!batches.ended || batches.ready_count)) {
        r = pool_run(scan->workers, counting ? JOB_FIRST_CHUNK + batches.ready_count : 1, run_job,
                     &batches, err);
        if (r >= 0) {
            retire(&batches);
            index_new_blocks(&batches);
            choose_ready(&batches);
        }
    }
    perf->index.flaws |= batches.stream.flaws;
    struct cursor tracing = cursor_over(batches.stream.tracing.data, batches.stream.tracing.len);
    data_read_tracing(&perf->data.header, &tracing);
    data_stream_free(&batches.stream);
    vec_foreach(block, &batches.blocks)
        buffer_free(block);
    vec_free(&batches.blocks);
    return r;
}
