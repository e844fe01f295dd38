/* Each place where a service waits for anything but work is a series, and so is its wait for a CPU.
 * They are searched in coarse steps, since idle threads have time in every step, and each finding
 * is then read again for its edges and its wakers. */
#include "query/explain/explainer.h"
#include "query/views/wakers.h"

#define MAX_STEPS 600
#define LEAST_STEP_USEC 100000
#define FINE_STEPS 100
#define MAX_SERIES 64

#define LEAST_RUNNING_SHARE 0.02
#define LEAST_RUNNABLE_NS 1e9 /* any burst of work leaves some */
#define WAIT_RATIO 2
#define LEAST_THREADS 0.3 /* that wait at a time, beyond the usual */

struct wait_series {
    struct wait_key {
        uint32_t actor;
        enum wall_state state;
        enum wait_cause cause;
        struct site_name name;
    } key;
    bool is_lock;
    uint32_t first_cell; /* plus one; each links to the next */
    uint64_t total_ns;
};

static struct query wall_query(struct query query, int64_t step_usec) {
    query.needs = ACTOR_NEEDS | NEED_WALL | NEED_CALLERS;
    query.events = (struct pattern_filter){};
    query.keeps_outside_stacks = query.wakers_are_optional = true;
    query.bucket_usec = step_usec;
    return query;
}

static int compare_series(const void *a, const void *b, void *sites) {
    const struct wait_series *left = a, *right = b;
    return COMPARE(right->total_ns, left->total_ns)
               ?: site_names_compare(sites, &left->key.name, &right->key.name);
}

static const char *text_or_null(struct explainer *explainer, const struct wait_sites *sites,
                                uint32_t id) {
    return id ? explainer_keep(explainer, wait_sites_text(sites, id)) : NULL;
}

static struct finding model_of(struct explainer *explainer, const struct wait_sites *sites,
                               const struct wait_series *series) {
    const struct wait_key *key = &series->key;
    bool is_throttled = key->cause == WAIT_THROTTLED;
    /* A stall until its threads have been counted. */
    bool may_be_stall = key->state == WALL_BLOCKED && !series->is_lock && key->cause == WAIT_PLAIN;
    return (struct finding){
        is_throttled   ? FINDING_STARVED
        : may_be_stall ? FINDING_STALL
                       : FINDING_WAIT,
        .actor = key->actor,
        .sym = text_or_null(explainer, sites, key->name.callers[0] ?: key->name.call),
        .dso = text_or_null(explainer, sites, key->name.dso),
        .leaf = key->name.callers[0] ? text_or_null(explainer, sites, key->name.call) : NULL,
        .detail = is_throttled ? THROTTLED_CLAUSE : NULL,
        .is_blocked = true,
        .is_for_cpu = key->state == WALL_RUNNABLE,
        .is_proven = is_throttled,
        .measure = MEASURE_WAITING,
    };
}

struct thread_times {
    int32_t key;
    uint64_t running_ns, all_ns;
};

struct tabulation {
    const struct profile *profile;
    struct wait_sites sites;
    TABLE(struct thread_times) threads;
    TABLE(struct wait_series) all;
    uint32_t *next_cells;
};

static void tabulation_free(struct tabulation *table) {
    wait_sites_free(&table->sites);
    table_free(&table->threads);
    table_free(&table->all);
    free(table->next_cells);
}

static void time_threads(struct explainer *explainer, struct tabulation *table) {
    vec_foreach(cell, &table->profile->cells) {
        struct stack_state state = profile_state(table->profile, cell->key.stack);
        int32_t tid = profile_label(table->profile, cell->key.label)->tid;
        struct thread_times *times = table_put(&table->threads, &tid, NULL);
        times->all_ns += cell->period;
        times->running_ns += state.state == WALL_RUNNING ? cell->period : 0;
        if (wait_is_idle(&table->sites, state))
            table_put(&explainer->loop_threads, &tid, NULL);
    }
}

/* A thread that neither waits for work nor does any keeps house, and holds nobody up by sleeping.
 */
static bool only_sleeps(const struct explainer *explainer, const struct tabulation *table,
                        int32_t tid) {
    const struct thread_times *times = table_find(&table->threads, &tid);
    return (double)times->running_ns < LEAST_RUNNING_SHARE * (double)times->all_ns &&
           !table_find(&explainer->loop_threads, &tid);
}

static void place_cell(const struct explainer *explainer, struct tabulation *table, uint32_t id,
                       uint32_t actor) {
    const struct cell *cell = &table->profile->cells.items[id];
    struct stack_state state = profile_state(table->profile, cell->key.stack);
    if (state.state == WALL_RUNNING || wait_is_idle(&table->sites, state))
        return;
    bool is_blocked = state.state == WALL_BLOCKED;
    struct wait_site site =
        is_blocked ? wait_sites_find(&table->sites, state.code) : (struct wait_site){};
    bool is_plain = is_blocked && !site.is_lock && state.cause == WAIT_PLAIN;
    /* Without a whole stack it may as well be a wait for work. */
    if (site.lacks_callers || (is_plain && !site.name.callers[0]) ||
        (is_plain &&
         only_sleeps(explainer, table, profile_label(table->profile, cell->key.label)->tid)))
        return;
    /* Work that paces itself, as a checkpoint does, is not held up. */
    if (is_plain && strcasestr(wait_sites_text(&table->sites, site.name.callers[0]), "delay"))
        return;
    struct wait_key key = {actor, state.state, state.cause, site.name};
    struct wait_series *series = table_put(&table->all, &key, NULL);
    series->is_lock |= site.is_lock;
    series->total_ns += cell->period;
    table->next_cells[id] = TAKE(series->first_cell, id + 1);
}

void find_waits(struct explainer *explainer) {
    const struct query *asked = &explainer->query;
    int64_t step_usec = MAX((asked->until_usec - asked->since_usec) / MAX_STEPS, 1);
    struct query query =
        wall_query(*asked, round_up_usec(step_usec, explainer->resolution_usec ?: LEAST_STEP_USEC));
    AUTO(profile_freep) struct profile *profile = explainer_ask(explainer, query);
    if (!profile)
        return;
    AUTO_FREE uint32_t *actors = actors_of_labels(explainer, profile);
    AUTO(tabulation_free)
    struct tabulation table = {profile, wait_sites_make(profile),
                               .next_cells = xnew(uint32_t, profile->cells.len)};
    time_threads(explainer, &table);
    for (uint32_t id = 0; id < profile->cells.len; id++)
        place_cell(explainer, &table, id, actors[profile->cells.items[id].key.label]);
    vec_sort(&table.all, compare_series, &table.sites);

    AUTO(series_free) struct series series = series_make(&profile->metadata, query.bucket_usec);
    size_t most = MIN(table.all.len, MAX_SERIES * explainer->actors.len);
    for (const struct wait_series *one = table.all.items;
         most-- > 0 && (double)one->total_ns >= LEAST_NS; one++) {
        series_clear(&series);
        for (uint32_t id = one->first_cell; id; id = table.next_cells[id - 1]) {
            const struct cell *cell = &profile->cells.items[id - 1];
            series_add(&series, bucket_time_usec(&query, profile, cell->key.bucket), 0,
                       cell->period);
        }
        vec_foreach(step, &series.steps)
            step->samples = step->total / MEASURED_PERIOD_NS;
        bool is_for_cpu = one->key.state == WALL_RUNNABLE && one->key.cause != WAIT_THROTTLED;
        series_find(explainer, &series,
                    (struct thresholds){WAIT_RATIO, is_for_cpu ? LEAST_RUNNABLE_NS : LEAST_NS,
                                        LEAST_THREADS * NS_PER_SEC},
                    model_of(explainer, &table.sites, one));
    }
}

/* Whether it does in the middle half of a finding, whose edges are not exact. */
bool thread_waits_for_work(struct explainer *explainer, const struct finding *finding) {
    struct query query = wall_query(explainer->query, 0);
    query.tids = (struct number_filter){{&(int64_t){finding->tid}, 1}};
    query.since_usec = finding->since_usec + finding_usec(finding) / 4;
    query.until_usec = finding->until_usec - finding_usec(finding) / 4;
    AUTO(profile_freep) struct profile *profile = explainer_ask(explainer, query);
    if (!profile)
        return true;
    AUTO(wait_sites_free) struct wait_sites sites = wait_sites_make(profile);
    vec_foreach(cell, &profile->cells) {
        if (wait_is_idle(&sites, profile_state(profile, cell->key.stack)))
            return true;
    }
    return false;
}

static bool is_its_wait(const struct finding *finding, struct wait_sites *sites,
                        struct stack_state state) {
    if (state.state != (finding->is_for_cpu ? WALL_RUNNABLE : WALL_BLOCKED))
        return false;
    struct site_name name =
        finding->is_for_cpu ? (struct site_name){} : wait_sites_find(sites, state.code).name;
    return !finding->sym ||
           (!wait_is_idle(sites, state) &&
            streq(wait_sites_text(sites, name.callers[0] ?: name.call), finding->sym));
}

/* Moves the edges to the first and the last step that has much of the rise. */
static void set_edges(struct finding *finding, const struct series *series) {
    double usual_ns = finding->usual * (double)series->step_usec / USEC_PER_SEC;
    double highest_ns = 0;
    vec_foreach(step, &series->steps)
        highest_ns = MAX(highest_ns, (double)step->total);
    double least_ns =
        usual_ns + MIN(highest_ns - usual_ns, (double)usec_to_ns(series->step_usec)) / 2;
    size_t first = 0, end = series->steps.len;
    while (first < end && (double)series->steps.items[first].total < least_ns)
        first++;
    while (first < end && (double)series->steps.items[end - 1].total < least_ns)
        end--;
    if (first == end)
        return;
    finding->since_usec = series_time_usec(series, first);
    finding->until_usec = series_time_usec(series, end);
    finding->level = (double)steps_sum(series->steps.items, first, end).total * USEC_PER_SEC /
                     (double)finding_usec(finding);
}

static const char *describe_waker(struct explainer *explainer, const struct wait_sites *sites,
                                  const struct waker_sums *sums) {
    size_t count;
    const struct waker_sum *sum = waker_sums_of(sums, 0, &count);
    /* A timer ends some of any long wait, and says less than whoever ended the rest. */
    if (count > 1 && sum->key.waker.kind == WAKER_TIMER && sum[1].time_ns > sum->time_ns / 10)
        sum++;
    if (!sum || sum->key.waker.kind == WAKER_UNKNOWN)
        return NULL;
    if (sum->key.waker.kind == WAKER_PENDING)
        return "it has not ended";
    const char *caller = wait_sites_text(sites, sum->key.site.callers[0]);
    AUTO_FREE char *clause =
        xasprintf("it was ended by %s%s%s", profile_text(sites->profile, sum->key.waker.name),
                  caller[0] ? " in " : "", caller);
    return explainer_keep(explainer, clause);
}

void refine_wait(struct explainer *explainer, struct finding *finding) {
    int64_t margin_usec = MIN(finding_usec(finding) / 2, USEC_PER_SEC);
    struct query query = actor_query(explainer, finding->actor);
    query.since_usec = MAX(finding->since_usec - margin_usec, query.since_usec);
    query.until_usec = MIN(finding->until_usec + margin_usec, query.until_usec);
    query = wall_query(query, round_up_usec((query.until_usec - query.since_usec) / FINE_STEPS + 1,
                                            explainer->resolution_usec ?: EXPLAIN_GRAIN_USEC));
    query.needs |= finding->is_for_cpu ? 0 : WAKER_DETAIL_NEEDS;
    AUTO(profile_freep) struct profile *profile = explainer_ask(explainer, query);
    vec_free(&query.pids.sorted);
    if (!profile)
        return;

    AUTO(wait_sites_free) struct wait_sites sites = wait_sites_make(profile);
    AUTO(series_free) struct series series = series_make(&profile->metadata, query.bucket_usec);
    AUTO(table_free) struct waker_sums wakers = {};
    AUTO(table_free)
    TABLE(struct {
        int32_t key;
        uint32_t label;
        uint64_t total_ns;
    }) threads = {};
    uint64_t total_ns = 0;
    vec_foreach(cell, &profile->cells) {
        if (!is_its_wait(finding, &sites, profile_state(profile, cell->key.stack)))
            continue;
        series_add(&series, bucket_time_usec(&query, profile, cell->key.bucket), 0, cell->period);
        __auto_type thread =
            table_put(&threads, &profile_label(profile, cell->key.label)->tid, NULL);
        thread->label = cell->key.label;
        thread->total_ns += cell->period;
        total_ns += cell->period;
        if (!finding->is_for_cpu)
            waker_sums_add(&wakers, &sites, 0, cell);
    }
    set_edges(finding, &series);
    vec_foreach(thread, &threads) {
        const struct label *label = profile_label(profile, thread->label);
        finding->threads += thread->total_ns * threads.len >= total_ns / 4;
        if (thread->total_ns * 10 < total_ns * 9)
            continue;
        finding->pid = label->pid;
        finding->tid = MAX(label->tid, 0);
        finding->comm = explainer_keep(explainer, profile_text(profile, label->comm));
    }
    finding->threads = finding->tid ? 1 : finding->threads;
    if (finding->kind == FINDING_STALL && !table_find(&explainer->loop_threads, &finding->tid))
        finding->kind = FINDING_WAIT;
    waker_sums_finish(&wakers, &sites);
    finding->detail = finding->detail ?: describe_waker(explainer, &sites, &wakers);
}
