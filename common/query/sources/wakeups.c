#include "query/sources/wakeups.h"

#include "base/buffer.h"
#include "base/pool.h"
#include "store/levels.h"

struct gathering {
    struct tree *tree;
    const struct query *query;
    VEC(struct slice_name) slices;

    pthread_mutex_t lock; /* of all that follows */
    struct later_wakeups *later;
    struct strings task_keys, module_keys;
    struct stacks stacks;
    struct buffer key;
    struct stack_copier copier;
};

static const char *copy_text(struct gathering *gathering, const char *text) {
    return arena_copy_text(&gathering->later->catalog.text, text, strlen(text));
}

static uint32_t end_key(struct gathering *gathering, struct strings *keys) {
    return strings_intern_bytes(keys, gathering->key.data, TAKE(gathering->key.len, 0));
}

static uint32_t copy_task(struct gathering *gathering, const struct task *task) {
    struct catalog *catalog = &gathering->later->catalog;
    if (!task)
        return CATALOG_MAX_IDS;
    buffer_printf(&gathering->key, "%" PRId32 " %" PRId32 " %" PRId64 " ", task->pid, task->tid,
                  task->since_usec);
    buffer_put_string(&gathering->key, task->comm);
    buffer_put_string(&gathering->key, task->title ?: "");
    uint32_t id = end_key(gathering, &gathering->task_keys);
    if (id == catalog->tasks.len)
        vec_push(&catalog->tasks,
                 {task->pid, task->tid, task->since_usec, copy_text(gathering, task->comm), "",
                  copy_text(gathering, task->title ?: "")});
    return id;
}

static uint32_t copy_module(struct gathering *gathering, const struct module *module) {
    struct catalog *catalog = &gathering->later->catalog;
    module_put_identity(&gathering->key, module);
    uint32_t id = end_key(gathering, &gathering->module_keys);
    if (id == catalog->modules.len) {
        struct module *copy = vec_push(&catalog->modules, *module);
        copy->path = copy_text(gathering, module->path);
        copy->key = copy_text(gathering, module->key);
        copy->failure = copy_text(gathering, module->failure);
    }
    return id;
}

static uint32_t copy_node(void *context, const struct catalog *from, uint32_t parent,
                          const struct stack_node *node) {
    struct gathering *gathering = context;
    uint32_t module = node->module == UNWIND_NO_MODULE
                          ? UNWIND_NO_MODULE
                          : copy_module(gathering, &from->modules.items[node->module]);
    return stacks_child(&gathering->stacks, parent, module, node->offset);
}

static void note_break(struct later_wakeups *later, int64_t time_usec) {
    later->break_usec = MAX(later->break_usec, time_usec);
}

static void add_slice(struct gathering *gathering, const struct slice *slice) {
    const struct catalog *from = &slice->catalog;
    struct later_wakeups *later = gathering->later;
    if (!from->gap_cause || from->gap_cause[0])
        note_break(later, slice->name.start_usec);
    if (slice->damaged_blocks || !from->has_wakers)
        note_break(later, slice->end_usec);
    vec_foreach(gap, &from->gaps) {
        if (!gap->partial || streq(gap->cause, DAMAGE_GAP))
            note_break(later, gap->until_usec);
    }

    AUTO_FREE uint32_t *copies = xnew(uint32_t, from->nodes.len);
    vec_foreach(wakeup, &from->wakeups) {
        if (wakeup->began_usec >= slice->name.start_usec)
            continue;
        later->is_incomplete |= later->catalog.wakeups.len == WAKEUPS_MAX;
        if (later->is_incomplete)
            return;
        struct catalog_wakeup copy = *wakeup;
        if (waker_has_task(copy.waker.kind))
            copy.waker.task = copy_task(gathering, catalog_task(from, copy.waker.task));
        if (copy.waker.kind == WAKER_THREAD)
            copy.waker.stack =
                catalog_copy_stack(&gathering->copier, from, copies, copy.waker.stack);
        vec_push(&later->catalog.wakeups, copy);
    }
}

/* A slice that cannot be read is a break. If it is in the window, the scan says what is wrong. */
static int read_slice(void *context, unsigned worker, size_t job, struct error *err) {
    struct gathering *gathering = context;
    const struct observer *observer = gathering->query->observer;
    if (observer && observer->cancelled && atomic_load(observer->cancelled))
        return error_set(err, ERROR_CANCELLED, "the query was cancelled");
    AUTO(block_reader_free) struct block_reader reader = {};
    AUTO(slice_free) struct slice slice = {.name = gathering->slices.items[job]};
    int r = slice_open(&slice, gathering->tree, INT64_MAX - 1, INT64_MAX, &reader, NULL);
    pthread_mutex_lock(&gathering->lock);
    if (r < 0)
        note_break(gathering->later, slice.name.start_usec);
    else
        add_slice(gathering, &slice);
    pthread_mutex_unlock(&gathering->lock);
    return 0;
}

static void choose_slices(struct gathering *gathering, const struct slice_levels *levels) {
    const struct query *query = gathering->query;
    uint64_t ahead = 0, next_sequence = 0;
    vec_foreach(slice, &levels->all) {
        const struct slice_name *name = &slice->name;
        bool meets = slice_may_meet(name, query->since_usec, query->until_usec);
        if (slice->is_superseded || level_resolution_usec(name->level) || (!meets && !ahead))
            continue;
        if (ahead && name->sequence != next_sequence)
            note_break(gathering->later, name->start_usec);
        next_sequence = slice_last_sequence(name) + 1;
        ahead = meets ? WAKEUPS_SLICES_AHEAD : ahead - MIN(name->later_slices + 1, ahead);
        vec_push(&gathering->slices, *name);
    }
}

int later_wakeups_gather(struct later_wakeups *later, struct tree *tree, const struct query *query,
                         struct error *err) {
    if (TAKE(later->is_gathered, true))
        return 0;
    AUTO(vec_free) struct slice_levels levels = {};
    int r = levels_list(tree, &levels, err);
    if (r < 0)
        return r;
    struct gathering gathering = {tree, query, .lock = PTHREAD_MUTEX_INITIALIZER, .later = later};
    gathering.copier = (struct stack_copier){copy_node, &gathering};
    stacks_init(&gathering.stacks);
    choose_slices(&gathering, &levels);
    r = pool_run(query_workers(query->jobs), gathering.slices.len, read_slice, &gathering, err);
    vec_foreach(node, &gathering.stacks.nodes)
        vec_push(&later->catalog.nodes, node->key);
    catalog_sort_wakeups(&later->catalog);

    vec_free(&gathering.slices);
    strings_free(&gathering.task_keys);
    strings_free(&gathering.module_keys);
    stacks_free(&gathering.stacks);
    buffer_free(&gathering.key);
    vec_free(&gathering.copier.lineage);
    return r;
}

void later_wakeups_free(struct later_wakeups *later) {
    catalog_free(&later->catalog);
}

struct found_waker wakeups_find(const struct later_wakeups *later, const struct catalog *own,
                                const struct stored_span *span) {
    if (span->state != WALL_BLOCKED)
        return (struct found_waker){own, {WAKER_NONE}};
    const struct task *task = catalog_task(own, span->task);
    if (!span->began_usec || span->waker.kind != WAKER_UNKNOWN || !task)
        return (struct found_waker){own, span->waker};

    /* The middle is safe from the rounding of instants, which differs from slice to slice. */
    int64_t middle_usec = span->since_usec + (span->until_usec - span->since_usec) / 2;
    const struct catalog *catalogs[] = {own, &later->catalog};
    for (size_t i = 0; i < ARRAY_LEN(catalogs); i++) {
        const struct catalog_wakeup *wakeup =
            catalog_next_wakeup(catalogs[i], task->tid, middle_usec);
        if (wakeup && wakeup->began_usec <= middle_usec)
            return (struct found_waker){catalogs[i], wakeup->waker, wakeup};
        if (wakeup) /* the end of a later wait, so that of this one was lost */
            return (struct found_waker){own, {WAKER_UNKNOWN}};
    }
    bool may_be_lost = later->is_incomplete || middle_usec < later->break_usec;
    return (struct found_waker){own, {may_be_lost ? WAKER_UNKNOWN : WAKER_PENDING}};
}
