#include "query/scan.h"

#include "base/clock.h"

#define PROGRESS_INTERVAL_NS (100 * NS_PER_MSEC)

void scan_init(struct scan *scan, const struct query *query, unsigned workers,
               struct facts *facts) {
    *scan = (struct scan){
        .query = query,
        .workers = workers,
        .tallies = aligned_alloc(_Alignof(struct tally), workers * sizeof(struct tally)),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .facts = facts,
        .reported_ns = monotonic_ns(),
    };
    if (!scan->tallies)
        abort();
    for (struct tally *tally = scan->tallies; tally < scan->tallies + workers; tally++) {
        *tally = (struct tally){};
        stacks_init(&tally->stacks);
    }
}

void scan_free(struct scan *scan) {
    for (struct tally *tally = scan->tallies; tally < scan->tallies + scan->workers; tally++) {
        strings_free(&tally->strings);
        table_free(&tally->labels);
        stacks_free(&tally->stacks);
        table_free(&tally->cells);
        table_free(&tally->task_cells);
        misses_free(&tally->misses);
    }
    free(scan->tallies);
}

int scan_advance(struct scan *scan, uint64_t done, struct error *err) {
    const struct observer *observer = scan->query->observer;
    int r = scan->spool ? spool_check(scan->spool, err) : 0;
    if (r < 0 || !observer)
        return r;
    if (observer->cancelled && atomic_load(observer->cancelled))
        return error_set(err, ERROR_CANCELLED, "the query was cancelled");
    if (!observer->progress || done == 0)
        return 0;

    pthread_mutex_lock(&scan->lock);
    scan->done += done;
    int64_t now_ns = monotonic_ns();
    if (now_ns - scan->reported_ns >= PROGRESS_INTERVAL_NS) {
        scan->reported_ns = now_ns;
        observer->progress(observer->context, scan->done, scan->total);
    }
    pthread_mutex_unlock(&scan->lock);
    return 0;
}

int scan_charge(struct scan *scan, struct tally *tally, struct error *err) {
    size_t limit_bytes = scan->query->observer ? scan->query->observer->memory_bytes : 0;
    size_t bytes = table_memory_bytes(&tally->labels) + table_memory_bytes(&tally->stacks.nodes) +
                   table_memory_bytes(&tally->cells) + table_memory_bytes(&tally->task_cells) +
                   table_memory_bytes(&tally->misses.values);
    if (bytes == tally->charged_bytes)
        return 0;
    scan->charged_bytes += bytes - TAKE(tally->charged_bytes, bytes);
    if (limit_bytes && scan->charged_bytes > limit_bytes)
        return error_set(err, ERROR_LIMIT,
                         "the query needs more than the %zu MiB that query-memory in perfd.conf "
                         "allows; ask for a shorter window, fewer keys or fewer --jobs",
                         limit_bytes / MIB);
    return 0;
}

uint32_t tally_label(struct tally *tally, const struct query *query, const struct task *task) {
    if (!misses_try_task(&tally->misses, query, task))
        return TALLY_FILTERED;
    unsigned needs = query->needs;
    struct label label = {
        .pid = needs & NEED_PID ? task->pid : 0,
        .tid = needs & NEED_TID ? task->tid : 0,
        .since_usec = needs & NEED_LIFE ? task->since_usec : 0,
    };
    label.comm = strings_intern(&tally->strings, needs & NEED_COMM ? task->comm : "");
    const char *cgroup = task->cgroup[0] ? task->cgroup : "[unknown]";
    label.cgroup = strings_intern(&tally->strings, needs & NEED_CGROUP ? cgroup : "");
    return table_intern(&tally->labels, &label);
}
