#include "query/views/size_cells.h"

#include "base/clock.h"
#include "kernel/cgroup_path.h"
#include "query/views/sizes.h"

#define MAX_SIZE_CELLS 4000000

static uint32_t add_label(struct profile *profile, const struct task *task) {
    struct strings *strings = &profile->strings;
    struct label label = {.pid = task->pid, .tid = task->pid};
    label.comm = strings_intern(strings, task->comm);
    label.unit = strings_intern(strings, cgroup_path_unit(task->cgroup).text);
    label.container =
        strings_intern(strings, container_shown_name(task->cgroup, task->owner.container).text);
    return table_intern(&profile->labels, &label);
}

static void add_life(struct profile *profile, const struct query *query, struct context context,
                     const struct process_life *life, uint16_t event) {
    AUTO(vec_free) VEC(struct process_size) own = {};
    vec_foreach(size, &life->sizes)
        vec_push(&own, **size);
    context.sizes.items = own.items;
    context.sizes.len = own.len;
    struct metadata lived = profile->metadata;
    lived.since_usec = MAX(lived.since_usec, life->sizes.items[0]->time_usec);
    if (life_last_size(life)->has_ended)
        lived.until_usec = MIN(lived.until_usec, life_last_size(life)->time_usec + 1);

    AUTO(vec_free)
    struct size_columns columns = size_columns_make(&context, &lived, query->bucket_usec);
    struct cell_key key = {add_label(profile, life->task), .event = event};
    vec_foreach(column, &columns.all) {
        key.bucket = query_bucket(query, column->since_usec);
        if (column->processes)
            table_put(&profile->cells, &key, NULL)->period += size_resident_bytes(&column->sum);
    }
}

int size_cells_build(struct source *source, const struct query *query, struct profile **ret,
                     struct error *err) {
    if (!source->tree)
        return error_set(err, ERROR_UNSUPPORTED,
                         "the sizes of processes need one session, or its snapshot file");
    AUTO(profile_freep) struct profile *profile = NULL, *wider = NULL;
    AUTO(context_free) struct context context = {.wants_sizes = true};
    struct query reading = *query;
    reading.needs = 0;
    reading.bucket_usec = 0;
    int r = profile_build(source, &reading, &profile, err);
    if (r < 0)
        return r;
    /* A size is stored only now and then, so the time before the window is read too. */
    struct metadata *metadata = &profile->metadata;
    reading.since_usec = metadata->since_usec - SIZE_MAX_AGE_USEC;
    reading.until_usec = metadata->until_usec;
    reading.context = &context;
    reading.bucket_usec = MAX(query->bucket_usec, USEC_PER_SEC); /* so no coarser totals serve */
    r = profile_build(source, &reading, &wider, err);
    if (r < 0)
        return r;

    sizes_end_at_reboots(&context, &wider->metadata);
    vec_foreach(event, &metadata->events)
        event->selected = false;
    uint32_t event = metadata_add_event(metadata, "size", "bytes");
    metadata->events.items[event].selected = true;
    table_free(&profile->cells);
    AUTO(process_lives_free)
    struct process_lives lives =
        process_lives_find(&context, metadata->since_usec, metadata->until_usec);
    vec_foreach(life, &lives.all) {
        add_life(profile, query, context, life, (uint16_t)event);
        if (profile->cells.len > MAX_SIZE_CELLS)
            return error_set(err, ERROR_LIMIT,
                             "there are too many processes for so many columns; ask for fewer");
    }
    if (lives.all.len)
        metadata->unmatched.message = NULL;
    *ret = TAKE_PTR(profile);
    return 0;
}
