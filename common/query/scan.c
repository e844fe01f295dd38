#include "query/scan.h"

#include "base/clock.h"
#include "kernel/cgroup_path.h"
#include "query/markers.h"

#define PROGRESS_INTERVAL_NS (100 * NS_PER_MSEC)

void scan_init(struct scan *scan, const struct query *query, unsigned workers,
               struct metadata *metadata) {
    *scan = (struct scan){
        .query = query,
        .workers = workers,
        .histograms = aligned_alloc(_Alignof(struct worker_histogram),
                                    workers * sizeof(struct worker_histogram)),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .metadata = metadata,
        .reported_ns = monotonic_ns(),
    };
    if (!scan->histograms)
        abort();
    for (struct worker_histogram *histogram = scan->histograms;
         histogram < scan->histograms + workers; histogram++) {
        *histogram = (struct worker_histogram){};
        stacks_init(&histogram->stacks);
    }
}

void scan_free(struct scan *scan) {
    for (struct worker_histogram *histogram = scan->histograms;
         histogram < scan->histograms + scan->workers; histogram++) {
        strings_free(&histogram->strings);
        table_free(&histogram->labels);
        stacks_free(&histogram->stacks);
        table_free(&histogram->cells);
        table_free(&histogram->task_cells);
        misses_free(&histogram->misses);
    }
    free(scan->histograms);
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

static uint32_t intern_owner(struct strings *strings, const struct task *task, const char *name) {
    return strings_intern(strings, name[0] ? name : task->cgroup[0] ? "[none]" : "[unknown]");
}

static void label_owner(struct label *label, struct strings *strings, unsigned needs,
                        const struct task *task) {
    if (needs & NEED_UNIT)
        label->unit = intern_owner(strings, task, cgroup_path_unit(task->cgroup).text);
    if (needs & NEED_CONTAINER)
        label->container = intern_owner(
            strings, task, container_shown_name(task->cgroup, task->owner.container).text);
    if (needs & NEED_POD)
        label->pod = intern_owner(strings, task, task->owner.pod ?: "");
    if (needs & NEED_UID)
        label->uid = task->owner.has_uid ? task->owner.uid : UINT32_MAX;
}

uint32_t worker_histogram_label(struct worker_histogram *histogram, const struct query *query,
                                const struct task *task) {
    if (!misses_try_task(&histogram->misses, query, task))
        return LABEL_FILTERED;
    unsigned needs = query->needs;
    struct label label = {
        .pid = needs & NEED_PID ? task->pid : 0,
        .tid = needs & NEED_TID ? task->tid : 0,
        .since_usec = needs & NEED_LIFE ? task->since_usec : 0,
    };
    label.comm = strings_intern(&histogram->strings, needs & NEED_COMM ? task->comm : "");
    const char *cgroup = task->cgroup[0] ? task->cgroup : "[unknown]";
    label.cgroup = strings_intern(&histogram->strings, needs & NEED_CGROUP ? cgroup : "");
    label.waker.name = label.waker.comm = label.waker.title = label.title =
        strings_intern(&histogram->strings, "");
    label.unit = label.container = label.pod = label.title;
    if (needs & NEED_OWNER)
        label_owner(&label, &histogram->strings, needs, task);
    if (needs & NEED_TITLE)
        label.title = strings_intern(&histogram->strings,
                                     task->title && task->title[0] ? task->title : NO_TITLE);
    return table_intern(&histogram->labels, &label);
}

uint32_t worker_histogram_label_waker(struct worker_histogram *histogram, const struct query *query,
                                      uint32_t id, enum waker_kind kind, const struct task *task) {
    struct label label = histogram->labels.items[id].key;
    struct label_waker *waker = &label.waker;
    waker->kind = kind;
    waker->name = strings_intern(&histogram->strings, task ? task->comm : waker_kind_name(kind));
    if (task)
        waker->comm = waker->name;
    if (task && query->needs & NEED_WAKER_IDS) {
        waker->pid = task->pid;
        waker->tid = kind == WAKER_THREAD ? task->tid : 0;
        AUTO_FREE char *name =
            waker->tid && waker->tid != waker->pid
                ? xasprintf("%s %" PRId32 "/%" PRId32, task->comm, waker->pid, waker->tid)
                : xasprintf("%s %" PRId32, task->comm, waker->pid);
        waker->name = strings_intern(&histogram->strings, name);
    }
    if (task && task->title && query->needs & NEED_WAKER_TITLE)
        waker->title = strings_intern(&histogram->strings, task->title);
    return table_intern(&histogram->labels, &label);
}
