/* The body of a snapshot: the busiest processes, threads and functions. */
#include "protocol/replies/replies.h"

struct task_total {
    struct exit_key key;
    const struct label *named_by;
    int64_t latest_usec; /* when the last of its labels began */
    uint64_t samples, self;
};

struct task_totals {
    TABLE(struct task_total) all;
};

/* A process goes by its main thread's name, and a thread by the last that it had. */
static bool names_better(const struct profile *profile, const struct label *label,
                         const struct label *present) {
    int order = COMPARE(label->tid == label->pid, present->tid == present->pid)
                    ?: COMPARE(label->since_usec, present->since_usec)
                           ?: strcmp(profile_text(profile, present->comm),
                                     profile_text(profile, label->comm));
    return order > 0;
}

static void add_to_task(struct task_totals *totals, const struct profile *profile,
                        const struct cell *cell, bool by_thread) {
    const struct label *label = profile_label(profile, cell->key.label);
    struct exit_key key = {label->pid, by_thread ? label->tid : 0, label->host_number};
    struct task_total *total = table_put(&totals->all, &key, NULL);
    if (!total->named_by || names_better(profile, label, total->named_by))
        total->named_by = label;
    total->latest_usec = MAX(total->latest_usec, label->since_usec);
    total->samples += cell->samples;
    total->self += cell->period;
}

static int compare_tasks(const void *a, const void *b, void *context) {
    const struct task_total *left = a, *right = b;
    return COMPARE(right->self, left->self)
               ?: COMPARE(left->key.host_number, right->key.host_number) ?: COMPARE(left->key.pid, right->key.pid) ?: COMPARE(left->key.tid, right->key.tid);
}

/* An exit from before the task began was that of an earlier owner of its id. */
static bool has_exited(const struct metadata *metadata, const struct task_total *total) {
    struct exit_key process = {total->key.pid, 0, total->key.host_number};
    const struct exit_time *own = table_find(&metadata->exits, &total->key);
    const struct exit_time *whole = table_find(&metadata->exits, &process);
    return (own && own->time_usec >= total->latest_usec) ||
           (whole && whole->time_usec >= total->latest_usec);
}

static void add_tasks(json_object *reply, const struct profile *profile, uint32_t event,
                      bool by_thread, size_t limit) {
    AUTO(table_free) struct task_totals totals = {};
    const cell_table *cells = profile->task_cells.len ? &profile->task_cells : &profile->cells;
    vec_foreach(cell, cells) {
        if (cell->key.event == event)
            add_to_task(&totals, profile, cell, by_thread);
    }
    json_set_uint(reply, by_thread ? "thread_count" : "process_count", totals.all.len);
    vec_sort(&totals.all, compare_tasks, NULL);
    totals.all.len = MIN(totals.all.len, limit);

    json_object *list = json_set_array(reply, by_thread ? "threads" : "processes");
    vec_foreach(total, &totals.all) {
        json_object *entry = json_set_object(list, NULL);
        if (profile->metadata.hosts.len)
            json_set_text(entry, "host", profile_text(profile, total->named_by->host));
        json_set_int(entry, "pid", total->key.pid);
        if (by_thread)
            json_set_int(entry, "tid", total->key.tid);
        json_set_text(entry, "comm", profile_text(profile, total->named_by->comm));
        json_set_bool(entry, "exited", has_exited(&profile->metadata, total));
        json_set_uint(entry, "samples", total->samples);
        json_set_uint(entry, "self", total->self);
    }
}

static void add_functions(json_object *list, const struct profile *profile, uint32_t event,
                          size_t limit) {
    struct sort_keys keys = {};
    sort_keys_add(&keys, "dso", NULL);
    sort_keys_add(&keys, "sym", NULL);
    AUTO(histogram_free) struct histogram histogram;
    histogram_build(&histogram, profile, &keys, true);
    AUTO(vec_free) struct ranked_rows ranked = histogram_rank(&histogram, event, false);
    ranked.all.len = MIN(ranked.all.len, limit);
    vec_foreach(row, &ranked.all)
        json_set(list, NULL, reply_row(&histogram, *row, true));
    reply_name_function_callers(list, profile, event);
}

void reply_add_summary(json_object *reply, const struct profile *profile, size_t limit) {
    uint32_t event = profile_main_event(profile);
    uint64_t kernel = 0;
    vec_foreach(cell, &profile->cells) {
        const struct code_location *location =
            profile_location(profile, profile_path(profile, cell->key.stack)->location);
        if (cell->key.event == event && location->flags & LOCATION_KERNEL)
            kernel += cell->period;
    }
    if (event < profile->metadata.events.len)
        json_set_text(reply, "event", profile->metadata.events.items[event].name);
    json_set_uint(reply, "kernel", kernel);
    limit = limit ? limit : SIZE_MAX;
    add_tasks(reply, profile, event, false, limit);
    add_tasks(reply, profile, event, true, limit);
    add_functions(json_set_array(reply, "functions"), profile, event, limit);
}
