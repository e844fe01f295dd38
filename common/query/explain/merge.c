/* One event is one finding. A stall is also a shift and often a spike, and whatever holds a service
 * up also leaves a dip. */
#include "query/explain/explainer.h"

#define SLACK_USEC (USEC_PER_SEC / 4)

/* What is this many times as long is another event, within which the shorter lies. */
#define LENGTH_FACTOR 4

/* What a second of each is worth beside one of a spike. Holding work up is worse than adding some.
 */
static const double weights[FINDING_KINDS] = {
    [FINDING_EXIT] = 1e15, [FINDING_STARVED] = 2, [FINDING_PAUSE] = 3,  [FINDING_REGRESSION] = 2,
    [FINDING_WAIT] = 2,    [FINDING_STALL] = 3,   [FINDING_MEMORY] = 1, [FINDING_SPIKE] = 1,
    [FINDING_SHIFT] = 1,   [FINDING_DIP] = 0.5,
};

static bool is_symptom(const struct finding *finding) {
    return finding->kind == FINDING_DIP || (finding->is_for_cpu && !finding->is_proven) ||
           (finding->is_blocked && streq(finding->leaf ?: "", "[GIL]"));
}

/* A wait for the GIL, or for a CPU that nothing explains, yields to whatever else happened then. */
static int rank_of(const struct finding *finding) {
    return finding->kind != FINDING_DIP && is_symptom(finding) ? 2 * FINDING_DIP - 1
                                                               : 2 * (int)finding->kind;
}

static int compare_ties(const struct finding *left, const struct finding *right,
                        const struct explainer *explainer) {
    return COMPARE(left->since_usec, right->since_usec)
               ?: strcmp(actor_name(explainer, left->actor), actor_name(explainer, right->actor))
               ?: strcmp(left->sym ?: "", right->sym ?: "");
}

/* A stall's edges are best known from the search of its thread. */
static int compare_kinds(const void *a, const void *b, void *explainer) {
    const struct finding *left = a, *right = b;
    return COMPARE(left->is_usual, right->is_usual)
               ?: COMPARE(left->is_usual && !left->sym, right->is_usual && !right->sym)
               ?: COMPARE(rank_of(left), rank_of(right))
               ?: COMPARE(left->measure != MEASURE_NONE, right->measure != MEASURE_NONE)
               ?: COMPARE(right->size, left->size) ?: compare_ties(left, right, explainer);
}

static double importance(const struct finding *finding) {
    return finding->size * (finding->kind != FINDING_DIP && is_symptom(finding)
                                ? weights[FINDING_DIP]
                                : weights[finding->kind]);
}

static int compare_importance(const void *a, const void *b, void *explainer) {
    const struct finding *left = a, *right = b;
    return COMPARE(left->is_usual, right->is_usual) ?: COMPARE(importance(right), importance(left))
               ?: compare_ties(left, right, explainer);
}

static bool has_same_cause(const struct finding *one, const struct finding *other) {
    return one->sym && other->sym && streq(one->sym, other->sym) &&
           (one->kind == FINDING_DIP) == (other->kind == FINDING_DIP);
}

static bool is_same_event(const struct explainer *explainer, const struct finding *kept,
                          const struct finding *other) {
    int64_t slack_usec = MAX(SLACK_USEC, explainer->step_usec);
    if (kept->actor != other->actor || kept->kind == FINDING_MEMORY ||
        other->kind == FINDING_MEMORY)
        return false;
    if (kept->is_usual) /* its other occurrences */
        return has_same_cause(kept, other) || findings_meet(kept, other, slack_usec) ||
               (!other->sym && (kept->kind == other->kind || other->kind >= FINDING_STALL));
    /* A restart leaves a dip, and then the work of starting. */
    if (kept->kind == FINDING_EXIT)
        return other->kind != FINDING_EXIT && other->kind != FINDING_REGRESSION &&
               findings_meet(kept, other, 2 * USEC_PER_SEC);
    if (!findings_meet(kept, other, slack_usec))
        return false;
    int64_t shorter_usec = MIN(finding_usec(kept), finding_usec(other));
    int64_t longer_usec = MAX(finding_usec(kept), finding_usec(other));
    /* What was held up is made up for just afterwards. */
    return has_same_cause(kept, other) ||
           longer_usec <= LENGTH_FACTOR * shorter_usec + 2 * slack_usec ||
           (is_symptom(other) && finding_usec(other) < finding_usec(kept)) ||
           (kept->kind <= FINDING_STALL && other->kind == FINDING_SPIKE &&
            finding_usec(other) < finding_usec(kept));
}

void merge_candidates(struct explainer *explainer, int64_t since_usec, int64_t until_usec) {
    struct finding *all = explainer->candidates.items;
    size_t kept = 0;
    vec_foreach(finding, &explainer->candidates) {
        if (finding->kind != FINDING_KINDS && finding->since_usec < until_usec &&
            finding->until_usec > since_usec)
            all[kept++] = *finding;
    }
    explainer->candidates.len = TAKE(kept, 0);
    vec_sort(&explainer->candidates, compare_kinds, explainer);
    vec_foreach(finding, &explainer->candidates) {
        struct finding *same = NULL;
        for (size_t i = 0; !same && i < kept; i++)
            same = is_same_event(explainer, &all[i], finding) ? &all[i] : NULL;
        if (!same) {
            all[kept++] = *finding;
            continue;
        }
        /* The search of a thread sees more of a lump's like than that of the load. */
        if (finding->is_usual && finding->kind == FINDING_STALL && !finding->is_blocked &&
            same->measure == MEASURE_RATE && same->kind >= FINDING_PAUSE &&
            same->kind != FINDING_REGRESSION && finding_usec(same) <= 2 * finding_usec(finding))
            same->is_usual = true;
        if (finding->is_usual && is_symptom(same) && !is_symptom(finding) &&
            finding->size * LENGTH_FACTOR >= importance(same))
            *same = *finding;
        /* Many short stalls of one function are parts of the shift that holds them all. */
        if (!same->is_usual && !finding->is_usual && has_same_cause(same, finding) &&
            finding->size > LENGTH_FACTOR * same->size && same->kind != FINDING_EXIT) {
            enum finding_kind kind = same->kind == FINDING_STALL ? finding->kind : same->kind;
            const char *detail = same->detail;
            *same = *finding;
            same->kind = kind;
            same->detail = detail;
        }
        if (same->kind == FINDING_STARVED && !same->sym && finding->kind >= FINDING_STALL) {
            same->sym = finding->sym;
            same->dso = finding->dso;
        }
        if (!finding->is_usual && same->kind != FINDING_EXIT)
            same->size = MAX(same->size, importance(finding) / weights[same->kind]);
    }
    explainer->candidates.len = kept;
    vec_sort(&explainer->candidates, compare_importance, explainer);
}
