/* A regression is known by when it starts, so it may be far smaller than a shift. It has to hold in
 * every part of the time since the mark, against every part of the time before. */
#include <math.h>

#include "query/explain/explainer.h"
#include "store/marks.h"

#define BLOCKS 4
#define LEAST_RISE 0.03
#define LEAST_RATIO 1.3
#define SCORE_MARGIN 6

/* A spike or a shift that starts this soon after a mark, and has not ended, is the mark's too. */
#define SOON_USEC (5 * USEC_PER_SEC)
#define SLACK_PART 10

size_t list_deploys(struct explainer *explainer, struct deploy deploys[MAX_DEPLOYS]) {
    AUTO(catalog_free) struct catalog marks = {};
    if (explainer->source->tree)
        marks_read(explainer->source->tree, explainer->query.since_usec,
                   explainer->query.until_usec, &marks, NULL);
    size_t count = MIN(marks.marks.len, MAX_DEPLOYS);
    for (size_t i = 0; i < count; i++) {
        const struct catalog_mark *mark = vec_last(&marks.marks) - i;
        deploys[i] = (struct deploy){mark->time_usec, explainer_keep(explainer, mark->name)};
    }
    return count;
}

struct blocks {
    double of_side[2][BLOCKS];
};

static double sum_of(const struct blocks *blocks, int side) {
    double sum = 0;
    for (size_t i = 0; i < BLOCKS; i++)
        sum += blocks->of_side[side][i];
    return sum;
}

static double likelihood(double hits, double trials) {
    double share = hits / trials;
    return (hits > 0 ? hits * log(share) : 0) +
           (hits < trials ? (trials - hits) * log1p(-share) : 0);
}

/* The logarithm of the likelihood ratio that a function's share has risen, or 0. */
static double judge(const struct blocks *own, const struct blocks *whole, double *ret_rise) {
    double highest_before = 0, lowest_after = 1;
    for (size_t i = 0; i < BLOCKS; i++) {
        highest_before = MAX(highest_before, own->of_side[0][i] / MAX(whole->of_side[0][i], 1));
        lowest_after = MIN(lowest_after, own->of_side[1][i] / MAX(whole->of_side[1][i], 1));
    }
    double hits[] = {sum_of(own, 0), sum_of(own, 1)},
           trials[] = {sum_of(whole, 0), sum_of(whole, 1)};
    double before = hits[0] / trials[0], after = hits[1] / trials[1];
    *ret_rise = after - before;
    if (!(lowest_after > highest_before && *ret_rise >= LEAST_RISE &&
          after >= LEAST_RATIO * before))
        return 0;
    return likelihood(hits[0], trials[0]) + likelihood(hits[1], trials[1]) -
           likelihood(hits[0] + hits[1], trials[0] + trials[1]);
}

static void test_actor(struct explainer *explainer, struct detail *detail, struct items items,
                       const struct deploy *deploy) {
    AUTO_FREE struct blocks *of_function = xnew(struct blocks, detail->functions.len);
    struct blocks whole = {};
    int64_t edges_usec[] = {detail->since_usec, deploy->time_usec, detail->until_usec};
    items_foreach(item, items) {
        int side = item->time_usec >= deploy->time_usec;
        int64_t block = (item->time_usec - edges_usec[side]) * BLOCKS /
                        (edges_usec[side + 1] - edges_usec[side]);
        block = CLAMP(block, 0, BLOCKS - 1);
        whole.of_side[side][block] += item->samples;
        detail_walk(detail, item);
        vec_foreach(function, &detail->stack)
            of_function[*function].of_side[side][block] += item->samples;
    }
    struct finding finding = {FINDING_REGRESSION, deploy->time_usec,      detail->until_usec,
                              items.first->actor, .detail = deploy->name, .measure = MEASURE_SHARE};
    double least_score =
        log((double)(detail->functions.len * explainer->actors.len)) + SCORE_MARGIN;
    /* The names of unnamed code differ between two builds. */
    for (uint32_t id = 0; id < detail->functions.len; id++) {
        double rise, score = judge(&of_function[id], &whole, &rise);
        if (score < least_score || function_traits(detail, id) & FUNCTION_IS_UNNAMED)
            continue;
        finding.score = MAX(finding.score, sqrt(2 * score));
        finding.size = MAX(finding.size, rise * sum_of(&whole, 1) * detail->period);
    }
    if (finding.score > 0 && (!explainer->is_time || finding.size >= LEAST_NS))
        vec_push(&explainer->candidates, finding);
}

/* A mark that perfd has left names its service. Any other may be about any. */
static bool concerns(const struct explainer *explainer, const struct deploy *deploy, uint32_t id) {
    const struct actor *actor = &explainer->actors.items[id];
    const char *service = after_prefix(deploy->name, "deploy:");
    return !service || actor->is_process || after_prefix(actor_name(explainer, id), service);
}

static bool starts_with(const struct explainer *explainer, const struct finding *finding,
                        const struct deploy *deploy) {
    return finding->since_usec >= deploy->time_usec - MAX(explainer->step_usec, USEC_PER_SEC) &&
           finding->since_usec <= deploy->time_usec + SOON_USEC;
}

/* Whether a spike that is known to have ended lasts into the last part of the detail. */
static bool is_warm_up(const struct explainer *explainer, const struct detail *detail,
                       const struct deploy *deploy, uint32_t actor) {
    int64_t last_usec = detail->until_usec - (detail->until_usec - deploy->time_usec) / BLOCKS;
    vec_foreach(finding, &explainer->candidates) {
        if (finding->kind == FINDING_SPIKE && finding->actor == actor &&
            starts_with(explainer, finding, deploy) && finding->until_usec > last_usec)
            return detail->until_usec < explainer->query.until_usec && explainer->can_ask_again;
    }
    return false;
}

void find_regressions(struct explainer *explainer, struct detail *detail,
                      const struct deploy *deploy) {
    if (explainer->only_names || deploy->time_usec <= detail->since_usec ||
        deploy->time_usec >= detail->until_usec)
        return;
    int64_t end_usec = explainer->can_ask_again ? explainer->query.until_usec : detail->until_usec;
    int64_t slack_usec = (end_usec - deploy->time_usec) / SLACK_PART;
    vec_foreach(finding, &explainer->candidates) {
        if ((finding->kind == FINDING_SPIKE || finding->kind == FINDING_SHIFT) &&
            concerns(explainer, deploy, finding->actor) &&
            starts_with(explainer, finding, deploy) &&
            finding->until_usec >= end_usec - slack_usec) {
            finding->kind = FINDING_REGRESSION;
            finding->detail = deploy->name;
        }
    }
    const struct item *end = detail->items.items + detail->items.len;
    for (struct items items = {.end = detail->items.items}; items.end != end;) {
        items = items_of_actor(items.end, end);
        if (concerns(explainer, deploy, items.first->actor) &&
            !is_warm_up(explainer, detail, deploy, items.first->actor))
            test_actor(explainer, detail, items, deploy);
    }
}
