/* Work that comes every hour or every night is usual, though the window may hold it only once. So
 * the same function of the same service is looked for at that time of the hours and days before. */
#include <math.h>

#include "query/explain/explainer.h"

#define REPEATS 2
#define SLACK_USEC (2 * MINUTE_USEC)
#define LEAST_SHARE 0.4

/* How much more of the function there was around that time than on either side, and than chance
 * would give. */
static double excess_at(struct explainer *explainer, const struct finding *finding,
                        int64_t earlier_usec) {
    const struct actor *actor = &explainer->actors.items[finding->actor];
    const char *name = actor_name(explainer, finding->actor), *sym = finding->sym;
    struct query query = explainer->query;
    /* The threads of a pool differ in their numbers. */
    const char *thread = finding->comm ?: actor->comm;
    size_t stem = strcspn(thread, "0123456789");
    AUTO_FREE char *pattern = xasprintf("%.*s%s", (int)stem, thread, thread[stem] ? "*" : "");
    const char *comm = pattern;
    /* It had other ids then, and must not be taken for another program. */
    if (actor->is_process && (explainer->actors.len > 1 || query.pids.sorted.len))
        query.comms = (struct pattern_filter){{&comm, 1}};
    query.pids = query.tids = (struct number_filter){};
    if (!actor->is_process)
        *(actor->container && streq(actor->container, name) ? &query.containers : &query.units) =
            (struct pattern_filter){{&name, 1}};
    query.under = (struct pattern_filter){{&sym, 1}};
    query.frames = FRAMES_ALL;
    query.needs = finding->is_blocked ? NEED_WALL | NEED_CALLERS : 0;

    int64_t edges_usec[] = {finding->since_usec - earlier_usec - SLACK_USEC,
                            finding->until_usec - earlier_usec + SLACK_USEC};
    source_widen(explainer->source, &edges_usec[0], &edges_usec[1]);
    query.since_usec = 2 * edges_usec[0] - edges_usec[1];
    query.until_usec = 2 * edges_usec[1] - edges_usec[0];
    query.bucket_edges = edges_usec;
    query.bucket_edge_count = ARRAY_LEN(edges_usec);
    AUTO(profile_freep) struct profile *profile = explainer_ask(explainer, query);
    if (!profile)
        return 0;
    double sums[ARRAY_LEN(edges_usec) + 1] = {}, samples = 0;
    uint32_t event = finding->is_blocked ? 0 : explainer_event(explainer, profile);
    vec_foreach(cell, &profile->cells) {
        if (cell->key.event != event)
            continue;
        sums[cell->key.bucket] += (double)cell->period;
        samples += (double)cell->samples;
    }
    double beside = MAX(sums[0], sums[2]);
    double period = finding->is_blocked ? 0 : (sums[0] + sums[1] + sums[2]) / MAX(samples, 1);
    return sums[1] - beside - 2 * sqrt(2 * beside * period);
}

void find_period(struct explainer *explainer, struct finding *finding) {
    static const int64_t periods_usec[] = {HOUR_USEC, DAY_USEC};
    int64_t since_usec, until_usec;
    if (!finding->sym || source_span(explainer->source, &since_usec, &until_usec, NULL) < 0)
        return;
    for (size_t i = 0; i < ARRAY_LEN(periods_usec) && !finding->is_usual; i++) {
        int64_t period_usec = periods_usec[i];
        bool repeats = finding_usec(finding) < period_usec / 3 &&
                       finding->since_usec - REPEATS * period_usec >= since_usec;
        for (int64_t back = 1; repeats && back <= REPEATS; back++)
            repeats =
                excess_at(explainer, finding, back * period_usec) > LEAST_SHARE * finding->size;
        finding->is_usual = repeats;
        finding->period_usec = repeats ? period_usec : 0;
    }
}
