#include "query/sources/perf_history.h"

#include "maps/moved_code.h"

void perf_history_free(struct perf_history *history) {
    timeline_free(&history->timeline);
    vec_free(&history->incidents);
    strings_free(&history->text);
    table_free(&history->cgroups);
    table_free(&history->first_execs);
}

/* Old versions of perf let the last mapping run past the end of the address space. */
static uint64_t end_of(uint64_t start, uint64_t length) {
    return start + MIN(length, UINT64_MAX - start);
}

static void apply_map(struct perf_history *history, struct perf_modules *modules,
                      const struct change *change, bool listed) {
    const struct change_map *map = &change->map;
    if (map->mode > PERF_RECORD_MISC_USER)
        return; /* a guest's */
    struct mapping mapping = {map->start, end_of(map->start, map->length), map->offset};
    bool in_kernel = map->mode == PERF_RECORD_MISC_KERNEL;
    struct mapping_source source = {change->text,
                                    module_kind_of_path(change->text) == MODULE_ANONYMOUS,
                                    .writable = map->writable, .listed = listed};
    if (source.anonymous)
        mapping.offset = mapping.start; /* a JIT map goes by address */
    if (in_kernel) {
        mapping.offset = mapping.start; /* kernel symbols go by address */
        /* perf writes zeroes if the kernel hides its addresses. */
        if (mapping.end == 0 && after_prefix(change->text, KERNEL_PATH))
            mapping.end = UINT64_MAX;
    }
    if (mapping.start == mapping.end)
        return;
    mapping.module = perf_modules_add(modules, change);
    if (in_kernel) {
        timeline_map(&history->timeline, TIMELINE_KERNEL, change->time_ns, &mapping);
    } else {
        timeline_map_code(&history->timeline, change->pid, change->time_ns, mapping, &source);
        perf_jit_note_file(modules, change->pid, change->text);
    }
}

static void apply_symbol(struct perf_history *history, struct perf_modules *modules,
                         const struct change *change) {
    struct mapping mapping = {change->symbol.start,
                              end_of(change->symbol.start, change->symbol.length)};
    if (mapping.start == mapping.end)
        return;
    if (change->symbol.removed) {
        timeline_unmap(&history->timeline, TIMELINE_KERNEL, change->time_ns, mapping.start,
                       mapping.end);
    } else {
        mapping.module = perf_modules_add(modules, change);
        timeline_map(&history->timeline, TIMELINE_KERNEL, change->time_ns, &mapping);
    }
}

static void apply(struct perf_history *history, struct perf_modules *modules,
                  struct change *change) {
    enum change_kind kind = change->kind;
    if (kind == CHANGE_EXIT || kind == CHANGE_LOST || kind == CHANGE_LOST_SAMPLES ||
        kind == CHANGE_THROTTLE) {
        vec_push(&history->incidents, {kind, change->pid, change->tid, change->time_ns,
                                       kind == CHANGE_THROTTLE ? 1 : change->lost});
        return;
    }
    /* What perf read from /proc at its start has no time. */
    bool listed = change->time_ns == 0 && !modules->data->header.changes_untimed;
    /* The timeline cannot go back, so a record that comes too late takes effect from now. */
    history->latest_ns = change->time_ns = MAX(change->time_ns, history->latest_ns);
    if (kind == CHANGE_MAP) {
        apply_map(history, modules, change, listed);
    } else if (kind == CHANGE_KERNEL_SYMBOL) {
        apply_symbol(history, modules, change);
    } else if (kind == CHANGE_CGROUP) {
        uint32_t path = strings_intern(&history->text, change->text);
        table_put(&history->cgroups, &change->cgroup_id, NULL)->path =
            strings_text(&history->text, path);
    } else {
        if (kind == CHANGE_EXEC && !table_find(&history->first_execs, &change->pid))
            table_put(&history->first_execs, &change->pid, NULL)->time_ns = change->time_ns;
        timeline_apply(&history->timeline, change);
        perf_jit_apply(modules, &history->timeline, change);
    }
}

struct place {
    int64_t time_ns;
    size_t index;
};

static int compare_places(const void *a, const void *b, void *context) {
    const struct place *left = a, *right = b;
    return COMPARE(left->time_ns, right->time_ns) ?: COMPARE(left->index, right->index);
}

void perf_history_advance(struct perf_history *history, struct data_index *index,
                          struct perf_modules *modules, int64_t until_ns) {
    history->timeline.keeps_history = true;
    AUTO(vec_free) VEC(struct place) due = {};
    vec_foreach(change, &index->changes) {
        if (change->time_ns <= until_ns)
            vec_push(&due, {change->time_ns, (size_t)(change - index->changes.items)});
    }
    vec_sort(&due, compare_places, NULL);
    vec_foreach(place, &due) {
        struct change change = index->changes.items[place->index];
        apply(history, modules, &change);
    }

    size_t kept = 0;
    vec_foreach(change, &index->changes) {
        if (change->time_ns > until_ns)
            index->changes.items[kept++] = *change;
    }
    index->changes.len = kept;
    if (kept == 0)
        vec_free(&index->changes);
}

enum task_nature perf_history_nature(const struct perf_history *history,
                                     const struct task_view *view, int32_t pid, int64_t time_ns) {
    const char *comm = view->thread ? view->thread->comm : "";
    /* The workers of io_uring and vhost are threads of a process, but never leave the kernel. */
    if (pid == 0 || after_prefix(comm, "iou-wrk-") || after_prefix(comm, "iou-sqp-") ||
        after_prefix(comm, "vhost-"))
        return TASK_KERNEL;
    /* Early in an exec a process has no mappings, and at the end of its exit it has no pid. */
    __auto_type exec = table_find(&history->first_execs, &pid);
    if (pid == RECORD_NO_TASK || (view->process && view->process->space) ||
        (exec && exec->time_ns <= time_ns))
        return TASK_USER;
    return comm[0] ? TASK_KERNEL : TASK_UNKNOWN;
}

void perf_history_add_facts(const struct perf_history *history, const struct data_header *header,
                            const struct query *query, struct facts *facts) {
    static const char ring_full[] = "perf record's buffer was full; give it a larger one with -m";
    uint64_t announced = 0, in_all = 0;
    vec_foreach(incident, &history->incidents) {
        bool timed = incident->time_ns && !header->changes_untimed;
        int64_t time_usec =
            timed ? perf_time_usec(header, incident->time_ns) : facts->until_usec - 1;
        /* Since 6.1 perf ends with the kernel's own totals, which include what was announced. */
        if (incident->kind == CHANGE_LOST_SAMPLES && incident->time_ns == 0) {
            in_all += incident->count;
            continue;
        }
        announced += incident->kind == CHANGE_LOST ? incident->count : 0;
        if (!query_in_window(query, time_usec))
            continue;
        if (incident->kind == CHANGE_LOST)
            facts_add_timed_loss(facts, time_usec, LOSS_SAMPLES, incident->count, ring_full);
        else if (incident->kind == CHANGE_LOST_SAMPLES)
            facts_add_timed_loss(facts, time_usec, LOSS_SAMPLES, incident->count,
                                 "the processor dropped them");
        else if (incident->kind == CHANGE_THROTTLE)
            facts_add_timed_loss(facts, time_usec, LOSS_THROTTLED, incident->count, "");
        else if (query->needs & NEED_LIFE)
            facts_add_exit(facts, incident->pid, incident->tid, time_usec);
    }
    if (in_all > announced)
        facts_add_loss(facts, LOSS_SAMPLES, in_all - announced, ring_full);
}
