/* Indexing on several threads. Records can be found only by stepping from one to the next, so a
 * worker that starts in the middle of a file has to guess where one begins. Copied stacks are full
 * of old records, and a guess can be wrong for a long way. So no guess is believed: one thread then
 * steps from the true start up to each region, takes over the region's index if it arrives exactly
 * where that began, and otherwise walks the region itself. */
#include "base/pool.h"
#include "perfdata/index.h"

#define REGIONS_PER_WORKER 4
#define REGION_MIN_BYTES (2 * DATA_CHUNK_BYTES)
#define GUESS_RECORDS 8
#define GUESS_MAX_BYTES (256 * KIB)

struct region {
    struct data_walk walk;
    uint64_t start, stop;
    struct data_index index;
    unsigned flaw;
};

struct event_list {
    const struct data_indexing *how;
    VEC(struct region) regions;
};

/* Moves on to just after some samples in a row. False if there are none near by. */
static bool guess_start(struct data_walk *walk, uint64_t stop) {
    uint64_t from = walk->at, limit = MIN(stop, from + GUESS_MAX_BYTES), at = from;
    unsigned found = 0;
    data_part_enter(walk->part);
    for (uint64_t first = from; first < limit && found < GUESS_RECORDS; first += 8) {
        for (at = first, found = 0; found < GUESS_RECORDS && at + 8 <= stop; found++) {
            struct perf_event_header head = record_header(walk->bytes + at);
            if ((head.type != PERF_RECORD_SAMPLE && head.type != RECORD_CALLCHAIN_DEFERRED) ||
                head.size <= 8 || head.size % 8)
                break;
            at += head.size;
        }
    }
    data_part_leave(walk->part, from, from + GUESS_MAX_BYTES);
    walk->at = at;
    return found == GUESS_RECORDS && at < stop;
}

/* Returns a negative errno, or else as data_index_walk() does. */
static int walk_to(struct data_index *index, struct data_walk *walk, uint64_t stop,
                   const struct data_indexing *how, bool shows_progress, struct error *err) {
    int r = 0;
    while (r == 0 && walk->at < stop) {
        uint64_t from = walk->at, reach = MIN(stop, (from | (DATA_CHUNK_BYTES - 1)) + 1);
        data_part_enter(walk->part);
        unsigned flaw = data_index_walk(index, walk, reach);
        data_part_leave(walk->part, from, reach + UINT16_MAX);
        r = how->advance(how->context, shows_progress ? walk->at - from : 0, err) ?: (int)flaw;
    }
    return r;
}

static int index_region(void *context, unsigned worker, size_t job, struct error *err) {
    struct event_list *event_list = context;
    struct region region = event_list->regions.items[job]; /* off the others' cache lines */
    int r = 0;
    do {
        data_index_free(&region.index);
        if (region.walk.guessed && !guess_start(&region.walk, region.stop)) {
            region.start = region.walk.at = region.stop;
            r = 0;
            break;
        }
        region.start = region.walk.at;
        r = walk_to(&region.index, &region.walk, region.stop, event_list->how, true, err);
    } while (r > 0 && region.walk.guessed);
    region.flaw = (unsigned)MAX(r, 0);
    event_list->regions.items[job] = region;
    return MIN(r, 0);
}

static void take_over(struct data_index *index, struct data_index *other) {
    vec_foreach(chunk, &other->chunks)
        vec_push(&index->chunks, *chunk);
    other->chunks.len = 0;
    vec_foreach(sideband, &other->sidebands) {
        uint32_t text = strings_intern(&index->text, sideband->text);
        vec_push(&index->sidebands, *sideband)->text = strings_text(&index->text, text);
    }
    vec_foreach(cookie, &other->awaited)
        table_put(&index->awaited, &cookie->key, NULL);
    if (other->last_ns) {
        index->first_ns = index->last_ns ? MIN(index->first_ns, other->first_ns) : other->first_ns;
        index->last_ns = MAX(index->last_ns, other->last_ns);
    }
    index->unknown_records += other->unknown_records;
}

static int join_regions(struct data_index *index, struct event_list *event_list,
                        struct error *err) {
    struct data_walk walk = {};
    int r = 0;
    vec_foreach(region, &event_list->regions) {
        if (!region->walk.guessed) {
            walk = region->walk;
            walk.at = region->start;
            r = 0;
        }
        if (r == 0)
            r = walk_to(index, &walk, region->start, event_list->how, false, err);
        if (r == 0 && walk.at == region->start) {
            take_over(index, &region->index);
            walk.at = region->walk.at;
            r = (int)region->flaw;
        }
        if (r == 0)
            r = walk_to(index, &walk, region->stop, event_list->how, false, err);
        if (r < 0)
            return r;
        index->flaws |= (unsigned)r;
        data_index_free(&region->index);
    }
    return 0;
}

static void plan_regions(struct event_list *event_list, struct data *data) {
    /* Readings are differences from all that went before, and a trace is no place to guess in. */
    unsigned workers = event_list->how->workers;
    bool whole = workers == 1 || data->header.has_readings ||
                 data_header_has(&data->header, DATA_FEATURE_AUXTRACE);
    uint64_t share = MAX(data->total_bytes / workers / REGIONS_PER_WORKER, REGION_MIN_BYTES);
    uint64_t position = 0;
    vec_foreach(part, &data->parts) {
        for (uint64_t at = part->start, stop; at < part->end; at = stop) {
            stop = whole ? part->end : MIN(part->end, at + (share & ~UINT64_C(7)));
            struct data_walk walk = {&data->header, false, at != part->start, part,
                                     part->bytes,   at,    part->end,         position};
            vec_push(&event_list->regions, {walk, at, stop});
        }
        position += part->end;
    }
}

int data_index_build(struct data_index *index, struct data *data, const struct data_indexing *how,
                     struct error *err) {
    struct event_list event_list = {how};
    plan_regions(&event_list, data);
    int r = pool_run(how->workers, event_list.regions.len, index_region, &event_list, err);
    if (r >= 0)
        r = join_regions(index, &event_list, err);
    vec_foreach(region, &event_list.regions)
        data_index_free(&region->index);
    vec_free(&event_list.regions);
    return r;
}
