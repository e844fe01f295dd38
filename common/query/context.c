#include "query/context.h"

#include "base/clock.h"

void context_free(struct context *context) {
    vec_free(&context->readings);
    vec_free(&context->deaths);
    strings_free(&context->text);
    vec_free(&context->sizes);
    table_free(&context->processes);
    *context = (struct context){.wants_sizes = context->wants_sizes};
}

static void sum_readings(struct context *context) {
    AUTO(table_free) struct reading_sums sums = {};
    vec_foreach(reading, &context->readings)
        reading_sums_add(&sums, reading, context->step_usec);
    context->readings.len = 0;
    vec_foreach(entry, &sums.all)
        vec_push(&context->readings, entry->sum);
}

/* Only a file that perfd did not write has so many cgroups that summing cannot make room. */
static bool make_room(struct context *context) {
    if (context->readings.len < CONTEXT_MAX_READINGS)
        return true;
    while (context->readings.len > CONTEXT_MAX_READINGS / 4 * 3 &&
           context->step_usec < 86400 * USEC_PER_SEC) {
        context->step_usec = 2 * (context->step_usec ?: USEC_PER_SEC);
        sum_readings(context);
    }
    return context->readings.len < CONTEXT_MAX_READINGS;
}

void context_add_reading(struct context *context, const struct context_reading *reading) {
    if (make_room(context))
        vec_push(&context->readings, *reading)->cgroup =
            strings_keep(&context->text, reading->cgroup);
}

static void keep_texts(struct context *context, struct task *task) {
    const char **texts[] = {&task->comm, &task->cgroup, &task->title, &task->owner.container,
                            &task->owner.pod};
    for (size_t i = 0; i < ARRAY_LEN(texts); i++)
        *texts[i] = strings_keep(&context->text, *texts[i] ?: "");
}

void context_add_death(struct context *context, const struct death *death) {
    if (context->deaths.len == CONTEXT_MAX_DEATHS) {
        context->deaths.len /= 2;
        memcpy(context->deaths.items, context->deaths.items + context->deaths.len,
               context->deaths.len * sizeof(*death));
    }
    keep_texts(context, &vec_push(&context->deaths, *death)->task);
}

struct step_size {
    struct step_key {
        int64_t step, process;
    } key;
    struct process_size size;
};

static void thin_sizes(struct context *context) {
    AUTO(table_free) TABLE(struct step_size) steps = {};
    vec_foreach(size, &context->sizes) {
        struct step_key key = {size->time_usec / context->size_step_usec, size->process};
        size_add(&table_put(&steps, &key, NULL)->size, size);
    }
    context->sizes.len = 0;
    vec_foreach(step, &steps)
        vec_push(&context->sizes, step->size);
}

static bool is_kept(const struct context *context, const struct context_process *process) {
    return process->peak_bytes >= context->least_bytes;
}

static void drop_small_processes(struct context *context) {
    size_t kept = 0;
    vec_foreach(size, &context->sizes) {
        if (is_kept(context, &context->processes.items[size->process]))
            context->sizes.items[kept++] = *size;
    }
    context->sizes.len = kept;
}

static void make_room_for_sizes(struct context *context) {
    while (context->sizes.len > CONTEXT_MAX_SIZES / 4 * 3) {
        size_t processes = 0;
        vec_foreach(process, &context->processes)
            processes += is_kept(context, process);
        if (processes <= CONTEXT_MAX_SIZES / 16 && context->size_step_usec < DAY_USEC) {
            context->size_step_usec = 2 * (context->size_step_usec ?: USEC_PER_SEC);
            thin_sizes(context);
        } else {
            context->least_bytes = 2 * (context->least_bytes ?: MIB);
            drop_small_processes(context);
        }
    }
}

void context_add_size(struct context *context, const struct task *process,
                      const struct process_size *size) {
    if (context->sizes.len == CONTEXT_MAX_SIZES)
        make_room_for_sizes(context);
    struct process_key key = {process->pid, process->since_usec};
    uint64_t bytes = MIN(size_own_bytes(size), UINT64_MAX / 4); /* so that some limit is above it */
    __auto_type known = table_find(&context->processes, &key);
    if (bytes < context->least_bytes && !(known && is_kept(context, known)))
        return;
    bool added;
    known = table_put(&context->processes, &key, &added);
    known->peak_bytes = MAX(known->peak_bytes, bytes);
    if (added || !streq(known->task.cgroup, process->cgroup)) {
        known->task = *process;
        keep_texts(context, &known->task);
    }
    vec_push(&context->sizes, *size)->process = (uint32_t)(known - context->processes.items);
}

static int compare_sizes(const void *a, const void *b, void *unused) {
    const struct process_size *left = a, *right = b;
    return COMPARE(left->time_usec, right->time_usec) ?: COMPARE(left->has_ended, right->has_ended);
}

static int compare_readings(const void *a, const void *b, void *unused) {
    const struct context_reading *left = a, *right = b;
    return COMPARE(left->until_usec, right->until_usec) ?: strcmp(left->cgroup, right->cgroup);
}

static int compare_deaths(const void *a, const void *b, void *unused) {
    const struct death *left = a, *right = b;
    return COMPARE(left->time_usec, right->time_usec) ?: COMPARE(left->task.pid, right->task.pid);
}

void context_finish(struct context *context) {
    if (context->step_usec)
        sum_readings(context);
    vec_sort(&context->readings, compare_readings, NULL);
    vec_sort(&context->sizes, compare_sizes, NULL);
    vec_sort(&context->deaths, compare_deaths, NULL);
}
