#include "protocol/replies/memory.h"

static void add_size(json_object *entry, const struct process_size *size) {
    json_set_uint(entry, "resident_bytes", size_resident_bytes(size));
    json_set_uint(entry, "anonymous_bytes", size->anonymous_bytes);
    json_set_uint(entry, "file_bytes", size->file_bytes);
    json_set_uint(entry, "swapped_bytes", size->swapped_bytes);
}

static void add_process(json_object *entry, const struct process_life *life, bool with_growth) {
    const struct process_size *last = life_last_size(life);
    json_set_int(entry, "pid", life->task->pid);
    json_set_text(entry, "comm", life->task->comm);
    json_set_bool(entry, "exited", last->has_ended);
    add_size(entry, last);
    json_set_uint(entry, "peak_bytes", life->peak_bytes);
    if (with_growth)
        json_set_int(entry, "grown_bytes",
                     size_own_bytes(last) - size_own_bytes(life->sizes.items[0]));
}

void reply_add_sizes(json_object *reply, const struct context *context,
                     const struct metadata *metadata, size_t limit) {
    AUTO(process_lives_free)
    struct process_lives lives =
        process_lives_find(context, metadata->since_usec, metadata->until_usec);
    if (!lives.all.len)
        return;
    json_object *memory = json_set_object(reply, "memory");
    struct process_size sum = {};
    int64_t oldest_usec = metadata->until_usec - SIZE_MAX_AGE_USEC - metadata->resolution_usec;
    vec_foreach(life, &lives.all) {
        const struct process_size *last = life_last_size(life);
        if (last->has_ended || last->time_usec < oldest_usec)
            continue;
        sum.anonymous_bytes += last->anonymous_bytes;
        sum.file_bytes += last->file_bytes;
        sum.swapped_bytes += last->swapped_bytes;
    }
    add_size(memory, &sum);
    json_set_uint(memory, "process_count", lives.all.len);
    json_object *processes = json_set_array(memory, "processes");
    for (size_t i = 0; i < MIN(lives.all.len, limit ?: SIZE_MAX); i++)
        add_process(json_set_object(processes, NULL), &lives.all.items[i],
                    json_get(reply, "sizes"));
}

void reply_add_size_columns(json_object *reply, const struct context *context,
                            const struct metadata *metadata, int64_t column_usec) {
    AUTO(vec_free) struct size_columns columns = size_columns_make(context, metadata, column_usec);
    json_object *list = json_set_array(reply, "sizes");
    vec_foreach(column, &columns.all) {
        json_object *entry = json_set_object(list, NULL);
        json_set_int(entry, "since_usec", column->since_usec);
        json_set_int(entry, "until_usec", column->until_usec);
        json_set_uint(entry, "processes", column->processes);
        add_size(entry, &column->sum);
        json_set_uint(entry, "peak_bytes", column->sum.peak_bytes);
    }
}
