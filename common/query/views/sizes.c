#include "query/views/sizes.h"

#include "base/clock.h"
#include "store/slice.h"

void process_lives_free(struct process_lives *lives) {
    vec_foreach(life, &lives->all)
        vec_free(&life->sizes);
    vec_free(&lives->all);
}

static const struct task *task_of(const struct context *context, const struct process_size *size) {
    return &context->processes.items[size->process].task;
}

static int compare_lives(const void *a, const void *b, void *context) {
    const struct process_life *left = a, *right = b;
    return COMPARE(right->peak_bytes, left->peak_bytes)
               ?: COMPARE(left->task->pid, right->task->pid)
               ?: COMPARE(left->task->since_usec, right->task->since_usec);
}

struct process_lives process_lives_find(const struct context *context, int64_t since_usec,
                                        int64_t until_usec) {
    struct process_lives lives = {};
    AUTO(table_free)
    TABLE(struct {
        int32_t key;
        size_t life;
    }) alive = {};
    vec_foreach(size, &context->sizes) {
        if (size->time_usec >= until_usec)
            break;
        bool added;
        __auto_type entry = table_put(&alive, &task_of(context, size)->pid, &added);
        if (added || !lives.all.items) {
            entry->life = lives.all.len;
            vec_push(&lives.all, {});
        }
        struct process_life *life = &lives.all.items[entry->life];
        bool is_earlier = size->time_usec < since_usec;
        life->task = task_of(context, size);
        life->sizes.len = is_earlier ? 0 : life->sizes.len;
        life->peak_bytes =
            is_earlier ? size_resident_bytes(size) : MAX(life->peak_bytes, size->peak_bytes);
        if (!is_earlier || !size->has_ended)
            vec_push(&life->sizes, size);
        if (size->has_ended)
            table_remove(&alive, entry);
    }
    size_t kept = 0;
    vec_foreach(life, &lives.all) {
        if (life->sizes.len)
            lives.all.items[kept++] = *life;
        else
            vec_free(&life->sizes);
    }
    lives.all.len = kept;
    vec_sort(&lives.all, compare_lives, NULL);
    return lives;
}

struct present_size {
    int32_t key; /* the PID */
    const struct process_size *size;
};

/* The processes that live at some instant, and their sum. */
struct summing {
    const struct context *context;
    TABLE(struct present_size) present;
    struct process_size sum;
    size_t next, oldest; /* among the context's sizes */
};

static void add_to_sum(struct process_size *sum, const struct process_size *size, int sign) {
    sum->anonymous_bytes += (uint64_t)sign * size->anonymous_bytes;
    sum->file_bytes += (uint64_t)sign * size->file_bytes;
    sum->swapped_bytes += (uint64_t)sign * size->swapped_bytes;
}

static void drop(struct summing *summing, struct present_size *entry) {
    add_to_sum(&summing->sum, entry->size, -1);
    table_remove(&summing->present, entry);
}

/* Returns the largest resident sum on the way. */
static uint64_t advance(struct summing *summing, int64_t until_usec) {
    const struct context *context = summing->context;
    uint64_t peak_bytes = size_resident_bytes(&summing->sum);
    for (; summing->next < context->sizes.len; summing->next++) {
        const struct process_size *size = &context->sizes.items[summing->next];
        if (size->time_usec >= until_usec)
            break;
        const int32_t *pid = &task_of(context, size)->pid;
        struct present_size *earlier = table_find(&summing->present, pid);
        if (earlier)
            drop(summing, earlier);
        peak_bytes = MAX(peak_bytes, size_resident_bytes(&summing->sum) + size->peak_bytes);
        if (size->has_ended)
            continue;
        table_put(&summing->present, pid, NULL)->size = size;
        add_to_sum(&summing->sum, size, 1);
    }
    return peak_bytes;
}

/* A process that exits while nothing is recorded is never heard of again. */
static void expire(struct summing *summing, int64_t before_usec) {
    const struct context *context = summing->context;
    for (; summing->oldest < summing->next; summing->oldest++) {
        const struct process_size *size = &context->sizes.items[summing->oldest];
        if (size->time_usec >= before_usec)
            break;
        struct present_size *entry = table_find(&summing->present, &task_of(context, size)->pid);
        if (entry && entry->size == size)
            drop(summing, entry);
    }
}

struct size_columns size_columns_make(const struct context *context,
                                      const struct metadata *metadata, int64_t column_usec) {
    struct size_columns columns = {};
    struct summing summing = {context};
    int64_t max_age_usec =
        SIZE_MAX_AGE_USEC + MAX(metadata->resolution_usec, context->size_step_usec);
    const struct gap *gaps = metadata->gaps.items;
    size_t gap = 0;
    advance(&summing, metadata->since_usec);
    for (int64_t since_usec = metadata->since_usec, until_usec; since_usec < metadata->until_usec;
         since_usec = until_usec) {
        until_usec =
            MIN(round_down_usec(since_usec, column_usec) + column_usec, metadata->until_usec);
        expire(&summing, since_usec - max_age_usec);
        uint64_t peak_bytes = advance(&summing, until_usec);
        /* After a long gap it is not known which processes are left. */
        for (; gap < metadata->gaps.len && gaps[gap].since_usec < until_usec; gap++)
            if (!gaps[gap].partial && gaps[gap].until_usec - gaps[gap].since_usec > MINUTE_USEC)
                expire(&summing, gaps[gap].since_usec + 1);
        struct size_column *column =
            vec_push(&columns.all, {since_usec, until_usec, summing.present.len, summing.sum});
        column->sum.peak_bytes = peak_bytes;
    }
    table_free(&summing.present);
    return columns;
}

void sizes_end_at_reboots(struct context *context, const struct metadata *metadata) {
    vec_foreach(gap, &metadata->gaps) {
        if (!streq(gap->cause, REBOOT_GAP) || gap->until_usec == metadata->until_usec)
            continue;
        AUTO(table_free)
        TABLE(struct {
            int32_t key;
            struct process_size size;
        }) last = {};
        vec_foreach(size, &context->sizes) {
            if (size->time_usec < gap->until_usec)
                table_put(&last, &task_of(context, size)->pid, NULL)->size = *size;
        }
        vec_foreach(entry, &last) {
            entry->size.time_usec = MAX(entry->size.time_usec, gap->since_usec);
            if (!TAKE(entry->size.has_ended, true))
                vec_push(&context->sizes, entry->size);
        }
        context_finish(context);
    }
}
