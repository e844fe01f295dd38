#include "query/context.h"

#include "base/clock.h"

void context_free(struct context *context) {
    vec_free(&context->readings);
    vec_free(&context->deaths);
    strings_free(&context->text);
    *context = (struct context){};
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

void context_add_death(struct context *context, const struct death *death) {
    if (context->deaths.len == CONTEXT_MAX_DEATHS) {
        context->deaths.len /= 2;
        memcpy(context->deaths.items, context->deaths.items + context->deaths.len,
               context->deaths.len * sizeof(*death));
    }
    struct task *task = &vec_push(&context->deaths, *death)->task;
    const char **texts[] = {&task->comm, &task->cgroup, &task->title, &task->owner.container,
                            &task->owner.pod};
    for (size_t i = 0; i < ARRAY_LEN(texts); i++)
        *texts[i] = strings_keep(&context->text, *texts[i] ?: "");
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
    vec_sort(&context->deaths, compare_deaths, NULL);
}
