#include "query/sources/perf_history.h"

#include "maps/moved_code.h"

void perf_history_free(struct perf_history *history) {
    task_history_free(&history->task_history);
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
                      const struct sideband_record *sideband, bool listed) {
    const struct sideband_map *map = &sideband->map;
    if (map->mode > PERF_RECORD_MISC_USER)
        return; /* a guest's */
    struct mapping mapping = {map->start, end_of(map->start, map->length), map->offset};
    bool in_kernel = map->mode == PERF_RECORD_MISC_KERNEL;
    struct mapping_source source = {sideband->text,
                                    module_kind_of_path(sideband->text) == MODULE_ANONYMOUS,
                                    .writable = map->writable, .listed = listed};
    if (source.anonymous)
        mapping.offset = mapping.start; /* a JIT map goes by address */
    if (in_kernel) {
        mapping.offset = mapping.start; /* kernel symbols go by address */
        /* perf writes zeroes if the kernel hides its addresses. */
        if (mapping.end == 0 && after_prefix(sideband->text, KERNEL_PATH))
            mapping.end = UINT64_MAX;
    }
    if (mapping.start == mapping.end)
        return;
    mapping.module = perf_modules_add(modules, sideband);
    if (in_kernel) {
        task_history_map(&history->task_history, TASK_HISTORY_KERNEL, sideband->time_ns, &mapping);
    } else {
        task_history_map_code(&history->task_history, sideband->pid, sideband->time_ns, mapping,
                              &source);
        perf_jit_note_file(modules, sideband->pid, sideband->text);
    }
}

static void apply_symbol(struct perf_history *history, struct perf_modules *modules,
                         const struct sideband_record *sideband) {
    struct mapping mapping = {sideband->symbol.start,
                              end_of(sideband->symbol.start, sideband->symbol.length)};
    if (mapping.start == mapping.end)
        return;
    if (sideband->symbol.removed) {
        task_history_unmap(&history->task_history, TASK_HISTORY_KERNEL, sideband->time_ns,
                           mapping.start, mapping.end);
    } else {
        mapping.module = perf_modules_add(modules, sideband);
        task_history_map(&history->task_history, TASK_HISTORY_KERNEL, sideband->time_ns, &mapping);
    }
}

static void apply(struct perf_history *history, struct perf_modules *modules,
                  struct sideband_record *sideband) {
    enum sideband_kind kind = sideband->kind;
    if (kind == SIDEBAND_EXIT || kind == SIDEBAND_LOST || kind == SIDEBAND_LOST_SAMPLES ||
        kind == SIDEBAND_THROTTLE) {
        vec_push(&history->incidents, {kind, sideband->pid, sideband->tid, sideband->time_ns,
                                       kind == SIDEBAND_THROTTLE ? 1 : sideband->lost});
        return;
    }
    /* What perf read from /proc at its start has no time. */
    bool listed = sideband->time_ns == 0 && !modules->data->header.changes_untimed;
    /* The timeline cannot go back, so a record that comes too late takes effect from now. */
    history->latest_ns = sideband->time_ns = MAX(sideband->time_ns, history->latest_ns);
    if (kind == SIDEBAND_MAP) {
        apply_map(history, modules, sideband, listed);
    } else if (kind == SIDEBAND_KERNEL_SYMBOL) {
        apply_symbol(history, modules, sideband);
    } else if (kind == SIDEBAND_CGROUP) {
        uint32_t path = strings_intern(&history->text, sideband->text);
        table_put(&history->cgroups, &sideband->cgroup_id, NULL)->path =
            strings_text(&history->text, path);
    } else {
        if (kind == SIDEBAND_EXEC && !table_find(&history->first_execs, &sideband->pid))
            table_put(&history->first_execs, &sideband->pid, NULL)->time_ns = sideband->time_ns;
        task_history_apply(&history->task_history, sideband);
        perf_jit_apply(modules, &history->task_history, sideband);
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
    AUTO(vec_free) VEC(struct place) due = {};
    vec_foreach(sideband, &index->sidebands) {
        if (sideband->time_ns <= until_ns)
            vec_push(&due, {sideband->time_ns, (size_t)(sideband - index->sidebands.items)});
    }
    vec_sort(&due, compare_places, NULL);
    vec_foreach(place, &due) {
        struct sideband_record sideband = index->sidebands.items[place->index];
        apply(history, modules, &sideband);
    }

    size_t kept = 0;
    vec_foreach(sideband, &index->sidebands) {
        if (sideband->time_ns > until_ns)
            index->sidebands.items[kept++] = *sideband;
    }
    index->sidebands.len = kept;
    if (kept == 0)
        vec_free(&index->sidebands);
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

void perf_history_add_metadata(const struct perf_history *history, const struct data_header *header,
                               const struct query *query, struct metadata *metadata) {
    static const char ring_full[] = "perf record's buffer was full; give it a larger one with -m";
    uint64_t announced = 0, in_all = 0;
    vec_foreach(incident, &history->incidents) {
        bool timed = incident->time_ns && !header->changes_untimed;
        int64_t time_usec =
            timed ? perf_time_usec(header, incident->time_ns) : metadata->until_usec - 1;
        /* Since 6.1 perf ends with the kernel's own totals, which include what was announced. */
        if (incident->kind == SIDEBAND_LOST_SAMPLES && incident->time_ns == 0) {
            in_all += incident->count;
            continue;
        }
        announced += incident->kind == SIDEBAND_LOST ? incident->count : 0;
        if (!query_in_window(query, time_usec))
            continue;
        if (incident->kind == SIDEBAND_LOST)
            metadata_add_timed_loss(metadata, time_usec, LOSS_SAMPLES, incident->count, ring_full);
        else if (incident->kind == SIDEBAND_LOST_SAMPLES)
            metadata_add_timed_loss(metadata, time_usec, LOSS_SAMPLES, incident->count,
                                    "the processor dropped them");
        else if (incident->kind == SIDEBAND_THROTTLE)
            metadata_add_timed_loss(metadata, time_usec, LOSS_THROTTLED, incident->count, "");
        else if (query->needs & NEED_LIFE)
            metadata_add_exit(metadata, incident->pid, incident->tid, time_usec);
    }
    if (in_all > announced)
        metadata_add_loss(metadata, LOSS_SAMPLES, in_all - announced, ring_full);
}
