#include "query/query.h"

#include <fnmatch.h>

#include "base/pool.h"

void query_free(struct query *query) {
    vec_free(&query->pids.sorted);
    vec_free(&query->tids.sorted);
    vec_free(&query->cpus.sorted);
    vec_free(&query->comms.patterns);
    vec_free(&query->dsos.patterns);
    vec_free(&query->syms.patterns);
    vec_free(&query->events.patterns);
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

bool query_wants_task(const struct query *query, const struct task *task) {
    return number_filter_passes(&query->pids, task->pid) &&
           number_filter_passes(&query->tids, task->tid) &&
           pattern_filter_passes(&query->comms, task->comm);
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
