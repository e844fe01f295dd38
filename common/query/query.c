#include "query/query.h"

#include <fnmatch.h>

#include "base/pool.h"
#include "kernel/cgroup_path.h"

const struct filter_name filter_names[FILTER_KINDS] = {
    [FILTER_CPUS] = {"cpus", "cpu"},
    [FILTER_PIDS] = {"pids", "pid"},
    [FILTER_TIDS] = {"tids", "tid"},
    [FILTER_COMMS] = {"comms", "comm"},
    [FILTER_EVENTS] = {"events", "event"},
    [FILTER_DSOS] = {"dsos", "dso"},
    [FILTER_SYMS] = {"syms", "sym"},
    [FILTER_UNDER] = {"under", "under"},
    [FILTER_SERVICES] = {"services", "service"},
    [FILTER_UNITS] = {"units", "unit"},
    [FILTER_CGROUPS] = {"cgroups", "cgroup"},
    [FILTER_CONTAINERS] = {"containers", "container"},
    [FILTER_PODS] = {"pods", "pod"},
    [FILTER_UIDS] = {"uids", "uid"},
};

const char *const frames_mode_names[] = {
    [FRAMES_MIXED] = "mixed", [FRAMES_ALL] = "all", [FRAMES_NATIVE] = "native", NULL};

struct number_filter *query_numbers(const struct query *query, enum filter_kind kind) {
    const struct number_filter *all[] = {
        [FILTER_CPUS] = &query->cpus,
        [FILTER_PIDS] = &query->pids,
        [FILTER_TIDS] = &query->tids,
        [FILTER_UIDS] = &query->uids,
    };
    return (struct number_filter *)all[kind];
}

struct pattern_filter *query_patterns(const struct query *query, enum filter_kind kind) {
    const struct pattern_filter *all[] = {
        [FILTER_COMMS] = &query->comms,
        [FILTER_EVENTS] = &query->events,
        [FILTER_DSOS] = &query->dsos,
        [FILTER_SYMS] = &query->syms,
        [FILTER_UNDER] = &query->under,
        [FILTER_SERVICES] = &query->service_names,
        [FILTER_UNITS] = &query->units,
        [FILTER_CGROUPS] = &query->cgroups,
        [FILTER_CONTAINERS] = &query->containers,
        [FILTER_PODS] = &query->pods,
    };
    return (struct pattern_filter *)all[kind];
}

size_t query_filter_length(const struct query *query, enum filter_kind kind) {
    return filter_takes_numbers(kind) ? query_numbers(query, kind)->sorted.len
                                      : query_patterns(query, kind)->patterns.len;
}

bool query_filters_from(const struct query *query, enum filter_kind first) {
    for (enum filter_kind kind = first; kind < FILTER_KINDS; kind++)
        if (query_filter_length(query, kind))
            return true;
    return false;
}

bool query_filters_tasks(const struct query *query) {
    for (enum filter_kind kind = FILTER_SERVICES; kind < FILTER_AFTER_TASKS; kind++)
        if (query_filter_length(query, kind))
            return true;
    return false;
}

void query_free(struct query *query) {
    services_free(TAKE_PTR(query->services));
    if (query->texts)
        strings_free(query->texts);
    free(TAKE_PTR(query->texts));
    for (enum filter_kind kind = 0; kind < FILTER_KINDS; kind++) {
        if (filter_takes_numbers(kind))
            vec_free(&query_numbers(query, kind)->sorted);
        else
            vec_free(&query_patterns(query, kind)->patterns);
    }
}

static int compare_numbers(const void *a, const void *b) {
    return COMPARE(*(const int64_t *)a, *(const int64_t *)b);
}

void number_filter_finish(struct number_filter *filter) {
    if (filter->sorted.len)
        qsort(filter->sorted.items, filter->sorted.len, sizeof(int64_t), compare_numbers);
}

bool number_filter_passes(const struct number_filter *filter, int64_t number) {
    return filter->sorted.len == 0 || bsearch(&number, filter->sorted.items, filter->sorted.len,
                                              sizeof(number), compare_numbers);
}

bool pattern_filter_passes(const struct pattern_filter *filter, const char *text) {
    vec_foreach(pattern, &filter->patterns) {
        if (streq(*pattern, text) || fnmatch(*pattern, text, 0) == 0)
            return true;
    }
    return filter->patterns.len == 0;
}

uint32_t query_edges_passed(const struct query *query, int64_t time_usec) {
    size_t low = 0, high = query->bucket_edge_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (query->bucket_edges[middle] <= time_usec)
            low = middle + 1;
        else
            high = middle;
    }
    return (uint32_t)low;
}

static bool is_in_unit(const char *pattern, const struct task *task) {
    return cgroup_path_find_unit(pattern, task->cgroup).text[0];
}

static bool is_in_cgroup(const char *pattern, const struct task *task) {
    return cgroup_path_matches(pattern, task->cgroup);
}

static bool is_in_container(const char *pattern, const struct task *task) {
    return container_match(pattern, task->cgroup, task->owner.container) == CONTAINER_MATCHES;
}

static bool is_in_pod(const char *pattern, const struct task *task) {
    return pod_matches(pattern, task->owner.pod);
}

static inline bool task_passes(const struct pattern_filter *filter, const struct task *task,
                               bool (*matches)(const char *pattern, const struct task *task)) {
    vec_foreach(pattern, &filter->patterns) {
        if (matches(*pattern, task))
            return true;
    }
    return filter->patterns.len == 0;
}

enum filter_kind query_rejects_task(const struct query *query, const struct task *task) {
    if (query->services && !services_pass(query->services, task))
        return FILTER_SERVICES;
    if (!task_passes(&query->units, task, is_in_unit))
        return FILTER_UNITS;
    if (!task_passes(&query->cgroups, task, is_in_cgroup))
        return FILTER_CGROUPS;
    if (!task_passes(&query->containers, task, is_in_container))
        return FILTER_CONTAINERS;
    if (!task_passes(&query->pods, task, is_in_pod))
        return FILTER_PODS;
    if (!number_filter_passes(&query->uids, task->owner.has_uid ? task->owner.uid : INT64_MIN))
        return FILTER_UIDS;
    if (!number_filter_passes(&query->pids, task->pid))
        return FILTER_PIDS;
    if (!number_filter_passes(&query->tids, task->tid))
        return FILTER_TIDS;
    return pattern_filter_passes(&query->comms, task->comm) ? FILTER_KINDS : FILTER_COMMS;
}

bool event_filter_passes(const struct pattern_filter *filter, const char *name) {
    AUTO_FREE char *bare = xstrdup(name);
    char *slash = strrchr(bare, '/'), *colon = strrchr(bare, ':');
    if (slash && colon && colon < slash)
        memcpy(colon, "/", 2); /* older versions of perf write cpu_atom/cycles:u/ */
    else if (slash || colon)
        *(colon ?: slash + 1) = '\0';
    return pattern_filter_passes(filter, name) || pattern_filter_passes(filter, bare);
}

unsigned query_workers(unsigned jobs) {
    unsigned cpus = MIN(pool_usable_cpus(), POOL_MAX_WORKERS);
    return jobs ? MIN(jobs, cpus) : cpus;
}
