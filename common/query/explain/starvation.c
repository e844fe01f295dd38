/* Who or what took the CPU from a service that wanted it. */
#include "query/explain/explainer.h"

#define LIMIT_RATIO 2
#define LEAST_THROTTLED_SHARE 0.1
#define LEAST_STOLEN_CORES 0.25
#define LEAST_PRESSURE_SHARE 0.2
#define LEAST_NEIGHBOUR_CORES 0.2
#define ENDED_SHARE 0.02
#define MAX_STEPS 100000

static bool is_within(const char *cgroup, const char *ancestor) {
    const char *rest = after_prefix(cgroup, ancestor);
    return ancestor[0] && rest && (!rest[0] || rest[0] == '/');
}

static bool has_cgroup(const struct actor *actor, const char *cgroup) {
    vec_foreach(own, &actor->cgroups) {
        if (is_within(own->key, cgroup))
            return true;
    }
    return false;
}

/* Spreads a reading evenly over its time. */
static void add_reading(struct series *series, const struct context_reading *reading,
                        uint64_t total_ns) {
    int64_t length_usec = reading->until_usec - reading->since_usec;
    size_t last = series_step_at(series, reading->until_usec - 1);
    for (size_t i = series_step_at(series, reading->since_usec); length_usec > 0 && i <= last;
         i++) {
        int64_t part_usec = MIN(series_time_usec(series, i + 1), reading->until_usec) -
                            MAX(series_time_usec(series, i), reading->since_usec);
        struct step *step = &series->steps.items[i];
        step->total +=
            (uint64_t)((double)total_ns * (double)MAX(part_usec, 0) / (double)length_usec);
        step->samples = step->total / MEASURED_PERIOD_NS;
    }
}

static uint32_t actor_in(const struct explainer *explainer, const char *cgroup) {
    uint32_t found = NO_ACTOR;
    vec_foreach(actor, &explainer->actors) {
        uint32_t id = (uint32_t)(actor - explainer->actors.items);
        const struct actor *other = found == NO_ACTOR ? NULL : &explainer->actors.items[found];
        if ((!cgroup[0] || has_cgroup(actor, cgroup)) &&
            (!other ||
             (COMPARE(actor->total, other->total)
                  ?: strcmp(actor_name(explainer, found), actor_name(explainer, id))) > 0))
            found = id;
    }
    return found;
}

/* Each is put down to the busiest service that it concerns. */
void find_limits(struct explainer *explainer, const struct metadata *metadata) {
    AUTO(table_free) TABLE(struct { const char *key; }) cgroups = {};
    vec_foreach(reading, &explainer->context.readings) {
        const char *cgroup = explainer_keep(explainer, reading->cgroup);
        if (reading->throttled_ns || reading->steal_ns)
            table_put(&cgroups, &cgroup, NULL);
    }
    int64_t step_usec = (metadata->until_usec - metadata->since_usec) / MAX_STEPS + 1;
    step_usec = round_up_usec(step_usec, explainer->resolution_usec ?: USEC_PER_SEC);
    vec_foreach(cgroup, &cgroups) {
        bool is_host = !cgroup->key[0];
        struct finding model = {FINDING_STARVED,
                                .actor = actor_in(explainer, cgroup->key),
                                .detail = is_host ? "the hypervisor ran something else (steal time)"
                                                  : THROTTLED_CLAUSE,
                                .is_for_cpu = true,
                                .is_proven = true,
                                .measure = MEASURE_WAITING};
        if (model.actor == NO_ACTOR)
            continue;
        AUTO(series_free) struct series series = series_make(metadata, step_usec);
        vec_foreach(reading, &explainer->context.readings) {
            if (streq(reading->cgroup, cgroup->key))
                add_reading(&series, reading, is_host ? reading->steal_ns : reading->throttled_ns);
        }
        double least_rate = (is_host ? LEAST_STOLEN_CORES : LEAST_THROTTLED_SHARE) * NS_PER_SEC;
        series_find(explainer, &series, (struct thresholds){LIMIT_RATIO, 2 * LEAST_NS, least_rate},
                    model);
    }
}

/* The share of the finding's time in which some task of the service's cgroups waited for a CPU. */
static double pressure_in(const struct explainer *explainer, const struct finding *finding) {
    double total_ns = 0;
    vec_foreach(reading, &explainer->context.readings) {
        int64_t part_usec = MIN(reading->until_usec, finding->until_usec) -
                            MAX(reading->since_usec, finding->since_usec);
        if (part_usec > 0 && has_cgroup(&explainer->actors.items[finding->actor], reading->cgroup))
            total_ns += (double)reading->cpu_pressure_ns * (double)part_usec /
                        (double)(reading->until_usec - reading->since_usec);
    }
    return total_ns / (double)usec_to_ns(finding_usec(finding));
}

/* How many more cores each service of the whole recording took in the span than before it. */
static double *measure_rises(struct explainer *explainer, const struct finding *finding) {
    int64_t length_usec = finding_usec(finding);
    int64_t edges_usec[] = {finding->since_usec};
    struct query query = {finding->since_usec - MAX(2 * length_usec, 5 * USEC_PER_SEC),
                          finding->until_usec,
                          .needs = ACTOR_NEEDS,
                          .ignores_code = true,
                          .threads_are_optional = true,
                          .jobs = explainer->query.jobs,
                          .observer = explainer->query.observer,
                          .bucket_edges = edges_usec,
                          .bucket_edge_count = 1};
    AUTO(profile_freep) struct profile *profile = explainer_ask(explainer, query);
    if (!profile)
        return NULL;
    AUTO_FREE uint32_t *actors = actors_of_labels(explainer, profile);
    int64_t before_usec = finding->since_usec - profile->metadata.since_usec;
    vec_foreach(gap, &profile->metadata.gaps) {
        int64_t early_usec = MAX(MIN(gap->until_usec, finding->since_usec) - gap->since_usec, 0);
        if (gap->partial || gap->host)
            continue;
        before_usec -= early_usec;
        length_usec -= gap->until_usec - gap->since_usec - early_usec;
    }
    if (before_usec <= 0 || length_usec <= 0)
        return NULL;
    double before_ns = (double)usec_to_ns(before_usec);
    double *rises = xnew(double, explainer->actors.len);
    uint32_t event = explainer_event(explainer, profile);
    vec_foreach(cell, &profile->cells) {
        if (cell->key.event == event)
            rises[actors[cell->key.label]] +=
                (double)cell->period /
                (cell->key.bucket ? (double)usec_to_ns(length_usec) : -before_ns);
    }
    return rises;
}

void find_thief(struct explainer *explainer, struct finding *finding) {
    AUTO_FREE double *rises = explainer->is_time ? measure_rises(explainer, finding) : NULL;
    if (!rises)
        return;
    uint32_t neighbour = NO_ACTOR;
    double whole = 0, own = rises[finding->actor];
    for (uint32_t id = 0; id < explainer->actors.len; id++) {
        whole += rises[id];
        if (id != finding->actor && rises[id] >= MAX(LEAST_NEIGHBOUR_CORES, own) &&
            (neighbour == NO_ACTOR || rises[id] > rises[neighbour]))
            neighbour = id;
    }
    /* A dip is for want of a CPU if the kernel says so, or if another took just what it lost. One
     * that has stopped altogether has rather been relieved by the other. */
    bool has_ended = finding->level <= ENDED_SHARE * finding->usual;
    bool lacked_cpu =
        finding->kind != FINDING_DIP ||
        (neighbour != NO_ACTOR && ((whole < rises[neighbour] / 4 && !has_ended) ||
                                   pressure_in(explainer, finding) > LEAST_PRESSURE_SHARE));
    if (!lacked_cpu || (neighbour == NO_ACTOR && own >= LEAST_NEIGHBOUR_CORES))
        return;
    finding->kind = FINDING_STARVED;
    finding->is_for_cpu = true;
    finding->detail = "what ran in its place is not in this recording";
    if (neighbour == NO_ACTOR)
        return;
    finding->is_proven = true;
    finding->neighbour = actor_name(explainer, neighbour);
    AUTO_FREE char *clause =
        xasprintf("%s took %.2g cores more than before", finding->neighbour, rises[neighbour]);
    finding->detail = explainer_keep(explainer, clause);
    vec_foreach(other, &explainer->candidates) {
        if (other->actor == neighbour && other->kind == FINDING_SPIKE &&
            findings_meet(other, finding, 0)) {
            finding->size = MAX(finding->size, other->size);
            other->kind = FINDING_KINDS;
        }
    }
}
