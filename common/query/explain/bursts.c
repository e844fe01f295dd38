/* For each function, a cumulative sum of the log-likelihood ratio that its share of the samples has
 * risen to some level, against its share overall (Page's test). The sum starts again when it falls
 * to zero, so each of its excursions is a span, of whatever length.
 *
 * For a service the trials are its samples, so a change of load moves nothing. For one thread they
 * are the ticks of the clock, so that a thread which is mostly asleep has a usual state too. */
#include <math.h>

#include "base/radix_sort.h"
#include "query/explain/explainer.h"

/* How far from its overall share towards all of the samples a function is supposed to have got. */
#define LEVELS_TRIED 3
static const double rises[LEVELS_TRIED] = {0.2, 0.55, 0.95};

/* Chance lifts a sum above x at most once in e^x trials. Beyond the logarithm of all trials of all
 * functions, this leaves one false finding in 150 answers. */
#define SCORE_MARGIN 5
#define LEAST_KEPT_SCORE 6
#define MAX_SHARE 0.6
#define USUAL_DEPTH 30 /* a sum can start only at a sample that has its function */

/* A shift must also be large enough to matter. */
#define LEAST_RISE 0.2
#define LEAST_RATIO 2.5
#define LEAST_SHIFT_NS (2 * LEAST_NS)
#define USUAL_BLOCKS 5

#define MAX_VERIFIED 16
#define MAX_USUAL_STALLS 256

struct sum {
    double score, best, hit, miss; /* the last two are what one trial adds */
    int64_t since_usec, best_usec;
};

/* Upper bounds of a function's sums, which cost a tenth as much as those. They take each sample as
 * a step of its own. The levels are padded to the width of a vector instruction. */
#define LANES 4
#define BOUND_SLACK 0.99
struct bounds {
    float score[LANES], best[LANES], hit[LANES];
    double position; /* the trials up to its last hit */
};

/* Only for a function whose bounds reach the least score. */
struct tracker {
    double slot_hits;
    double position; /* the trials up to its last hit */
    bool is_tracked;
    uint8_t strong_levels; /* a bit for each that has an excursion which chance does not explain */
    struct sum sums[LEVELS_TRIED];
};

struct excursion {
    uint32_t function, level;
    struct occurrence occurrence;
};

struct search {
    struct explainer *explainer;
    struct detail *detail;
    struct items items;
    bool is_thread;
    double trials, least_score;
    /* Of each function; all zeroes between searches. */
    double *hits;
    struct bounds *bounds;
    struct tracker *trackers;
    VEC(uint32_t) met, tracked, in_slot;
    VEC(struct excursion) excursions;
};

static double ticks_in(const struct detail *detail, int64_t length_usec) {
    return (double)length_usec * NS_PER_USEC / detail->period;
}

static uint32_t first_level(const struct search *search) {
    return search->is_thread ? LEVELS_TRIED - 1 : 0;
}

static double odds_of_hit(double share, uint32_t level) {
    return (share + (1 - share) * rises[level]) / share;
}

/* The items that have one time. The order within a slot is not known. */
struct slot {
    struct items items;
    double trials, position; /* the second counts all trials up to its end */
};

/* Starts from all zeroes. */
static bool next_slot(const struct search *search, struct slot *slot) {
    const struct item *first = slot->items.end ?: search->items.first, *end = first;
    if (first == search->items.end)
        return false;
    int64_t last_usec = slot->items.end ? first[-1].time_usec : search->detail->since_usec;
    // NOLINTNEXTLINE(*NullDereference): there are items
    for (slot->trials = 0; end < search->items.end && end->time_usec == first->time_usec; end++)
        slot->trials += end->samples;
    slot->items = (struct items){first, end};
    slot->position += slot->trials;
    /* The timer is unsteady, and slots are coarse, so a tick that seems to be missing is not. */
    if (search->is_thread)
        slot->position +=
            MAX(ticks_in(search->detail, first->time_usec - last_usec) - slot->trials - 1.5, 0);
    return true;
}

static void count_hits(struct search *search) {
    struct detail *detail = search->detail;
    double *hits = search->hits;
    search->trials = 0;
    items_foreach(item, search->items) {
        double samples = item->samples;
        search->trials += samples;
        detail_walk(detail, item);
        vec_reserve(&search->met, search->met.len + detail->stack.len + 1);
        uint32_t *met = search->met.items + search->met.len;
        const uint32_t *stack = detail->stack.items, *end = stack + detail->stack.len;
        for (; stack < end && samples > 0; stack++) {
            uint32_t function = *met = *stack; // NOLINT(*NullDereference): room was reserved
            met += !(hits[function] > 0);      /* a branch would often be mispredicted */
            hits[function] += samples;
        }
        search->met.len = (size_t)(met - search->met.items);
    }
    if (search->is_thread)
        search->trials =
            MAX(search->trials, ticks_in(detail, detail->profile->metadata.recorded_usec));
}

static void find_bounds(struct search *search) {
    struct bounds *all = search->bounds;
    float miss[LANES] = {};
    for (uint32_t i = 0; i < LEVELS_TRIED; i++)
        miss[i] = (float)log(1 - rises[i]);
    vec_foreach(function, &search->met) {
        double share = search->hits[*function] / search->trials;
        for (uint32_t i = first_level(search); i < LEVELS_TRIED && share < MAX_SHARE; i++)
            all[*function].hit[i] = logf((float)odds_of_hit(share, i));
    }
    for (struct slot slot = {}; next_slot(search, &slot);) {
        double position = slot.position - slot.trials;
        items_foreach(item, slot.items) {
            double end = position + item->samples;
            float samples = (float)item->samples;
            detail_walk(search->detail, item);
            const uint32_t *stack = search->detail->stack.items;
            for (size_t depth = search->detail->stack.len; depth--;) {
                struct bounds *bounds = &all[stack[depth]];
                float missed = (float)(position - TAKE(bounds->position, end));
                for (size_t i = 0; i < LANES; i++) {
                    float left = bounds->score[i] + missed * miss[i];
                    bounds->score[i] = (left > 0 ? left : 0) + samples * bounds->hit[i];
                    bounds->best[i] = MAX(bounds->best[i], bounds->score[i]);
                }
            }
            position = end;
        }
    }
}

static void choose_tracked(struct search *search) {
    vec_foreach(function, &search->met) {
        struct bounds bounds = TAKE(search->bounds[*function], (struct bounds){});
        double hits = TAKE(search->hits[*function], 0), share = hits / search->trials;
        float best = 0;
        for (size_t i = 0; i < LANES; i++)
            best = MAX(best, bounds.best[i]);
        if (best < search->least_score * BOUND_SLACK || -log(share) * hits <= search->least_score)
            continue;
        struct tracker *tracker = &search->trackers[*function];
        tracker->is_tracked = true;
        for (uint32_t i = 0; i < LEVELS_TRIED; i++)
            tracker->sums[i] =
                (struct sum){.hit = log(odds_of_hit(share, i)), .miss = log(1 - rises[i])};
        vec_push(&search->tracked, *function);
    }
    search->met.len = 0;
}

static void end_excursion(struct search *search, uint32_t function, uint32_t level) {
    struct sum *sum = &search->trackers[function].sums[level];
    if (sum->best >= LEAST_KEPT_SCORE)
        vec_push(&search->excursions,
                 {function, level, {sum->since_usec, sum->best_usec, sum->best}});
    if (sum->best >= search->least_score)
        search->trackers[function].strong_levels |= 1U << level;
    sum->score = sum->best = 0;
}

static void add_slot(struct search *search, const struct slot *slot) {
    int64_t time_usec = slot->items.first->time_usec;
    vec_foreach(function, &search->in_slot) {
        struct tracker *tracker = &search->trackers[*function];
        double hits = TAKE(tracker->slot_hits, 0);
        double missed = slot->position - slot->trials - TAKE(tracker->position, slot->position);
        for (uint32_t i = first_level(search); i < LEVELS_TRIED; i++) {
            struct sum *sum = &tracker->sums[i];
            sum->score += MAX(missed, 0) * sum->miss;
            if (sum->score <= MAX(sum->best - 2 * search->least_score, 0)) {
                end_excursion(search, *function, i);
                sum->since_usec = time_usec;
            }
            sum->score += hits * sum->hit + (slot->trials - hits) * sum->miss;
            if (sum->score > sum->best) {
                sum->best = sum->score;
                sum->best_usec = time_usec + search->detail->slot_usec;
            }
        }
    }
    search->in_slot.len = 0;
}

static void sum_up(struct search *search) {
    for (struct slot slot = {}; next_slot(search, &slot);) {
        items_foreach(item, slot.items) {
            detail_walk(search->detail, item);
            vec_foreach(function, &search->detail->stack) {
                struct tracker *tracker = &search->trackers[*function];
                if (!tracker->is_tracked)
                    continue;
                if (tracker->slot_hits == 0)
                    vec_push(&search->in_slot, *function);
                tracker->slot_hits += item->samples;
            }
        }
        add_slot(search, &slot);
    }
    vec_foreach(function, &search->tracked) {
        for (uint32_t i = 0; i < LEVELS_TRIED; i++)
            end_excursion(search, *function, i);
    }
}

/* A weak excursion only serves to tell whether a strong one of its function is usual. */
static void drop_lone_excursions(struct search *search) {
    size_t kept = 0;
    vec_foreach(excursion, &search->excursions) {
        if (search->trackers[excursion->function].strong_levels & 1U << excursion->level)
            search->excursions.items[kept++] = *excursion;
    }
    search->excursions.len = kept;
}

static int compare_by_function(const void *a, const void *b, void *context) {
    const struct excursion *left = a, *right = b;
    return COMPARE(left->function, right->function) ?: COMPARE(left->level, right->level);
}

static int compare_by_score(const void *a, const void *b, void *detail) {
    const struct excursion *left = a, *right = b;
    return COMPARE(right->occurrence.size, left->occurrence.size)
               ?: COMPARE(left->occurrence.since_usec, right->occurrence.since_usec)
               ?: strcmp(function_name(detail, left->function), function_name(detail, right->function))
               ?: COMPARE(left->level, right->level);
}

static void judge_recurrence(struct search *search) {
    struct excursion *all = search->excursions.items;
    AUTO(vec_free) struct occurrences occurrences = {};
    vec_sort(&search->excursions, compare_by_function, NULL);
    for (size_t first = 0, end = 0; first < search->excursions.len; first = end) {
        for (occurrences.all.len = 0;
             end < search->excursions.len && compare_by_function(&all[first], &all[end], NULL) == 0;
             end++)
            vec_push(&occurrences.all, all[end].occurrence);
        recurrence_judge(&occurrences, search->detail->until_usec - search->detail->since_usec);
        for (size_t i = first; i < end; i++)
            all[i].occurrence = occurrences.all.items[i - first];
    }
    vec_sort(&search->excursions, compare_by_score, search->detail);
}

struct part {
    double hits, samples;
};

static int compare_shares(const void *a, const void *b, void *context) {
    return COMPARE(*(const double *)b, *(const double *)a);
}

/* What is usual is the second highest of some blocks of the time before, so that the return to
 * normal after an incident is no shift. */
static bool verify_shift(struct search *search, uint32_t function, struct finding *finding) {
    struct detail *detail = search->detail;
    struct part inside = {}, before[USUAL_BLOCKS] = {};
    int64_t lead_usec = finding->since_usec - detail->since_usec;
    double earlier_samples = 0;
    items_foreach(item, search->items) {
        if (item->time_usec >= finding->until_usec)
            break;
        int64_t into_usec = MAX(item->time_usec - detail->since_usec, 0);
        struct part *part = item->time_usec >= finding->since_usec
                                ? &inside
                                : &before[into_usec * USUAL_BLOCKS / MAX(lead_usec, into_usec + 1)];
        detail_walk(detail, item);
        part->samples += item->samples;
        part->hits += detail_stack_has(detail, function) ? item->samples : 0;
        earlier_samples += part == &inside ? 0 : item->samples;
    }
    double shares[USUAL_BLOCKS];
    for (size_t i = 0; i < USUAL_BLOCKS; i++)
        shares[i] = before[i].hits / MAX(before[i].samples, 1);
    qsort_r(shares, USUAL_BLOCKS, sizeof(*shares), compare_shares, NULL);
    finding->usual = shares[1];
    finding->level = inside.hits / MAX(inside.samples, 1);
    finding->size = (finding->level - finding->usual) * inside.samples * detail->period;
    return earlier_samples >= search->least_score &&
           finding->level >= finding->usual + LEAST_RISE &&
           finding->level >= LEAST_RATIO * finding->usual &&
           (!search->explainer->is_time || finding->size >= LEAST_SHIFT_NS);
}

static void add_candidates(struct search *search) {
    AUTO(vec_free) VEC(struct finding) seen = {};
    size_t verified[2] = {};
    vec_foreach(excursion, &search->excursions) {
        const struct occurrence *span = &excursion->occurrence;
        struct finding finding = {search->is_thread ? FINDING_STALL : FINDING_SHIFT,
                                  span->since_usec,
                                  span->until_usec,
                                  search->items.first->actor,
                                  .tid = search->is_thread ? search->items.first->tid : 0,
                                  .measure = search->is_thread ? MEASURE_NONE : MEASURE_SHARE,
                                  .size = (double)usec_to_ns(span->until_usec - span->since_usec),
                                  .score = sqrt(2 * span->size),
                                  .is_usual = span->is_usual,
                                  .period_usec = span->period_usec};
        /* A function's callers and callees have the same excursion. */
        bool is_new = span->size >= search->least_score && verified[0] < MAX_VERIFIED;
        for (size_t i = 0; is_new && i < seen.len; i++)
            is_new = !findings_meet(&seen.items[i], &finding, 0);
        if (!is_new)
            continue;
        if (span->is_usual &&
            verified[1]++ >= (search->is_thread ? MAX_USUAL_STALLS : MAX_VERIFIED)) {
            vec_push(&seen, finding);
            continue;
        }
        verified[0] += !span->is_usual;
        if (search->is_thread ? finding.size < LEAST_NS
                              : !verify_shift(search, excursion->function, &finding))
            continue;
        vec_push(&seen, finding);
        vec_push(&search->explainer->candidates, finding);
    }
    search->excursions.len = 0;
}

static void search_items(struct search *search, struct items items, bool is_thread) {
    search->items = items;
    search->is_thread = is_thread;
    count_hits(search);
    find_bounds(search);
    choose_tracked(search);
    if (!search->tracked.len)
        return;
    sum_up(search);
    drop_lone_excursions(search);
    vec_foreach(function, &search->tracked)
        search->trackers[*function] = (struct tracker){};
    search->tracked.len = 0;
    judge_recurrence(search);
    add_candidates(search);
}

static uint64_t thread_of(const void *item) {
    return (uint32_t)((const struct item *)item)->tid;
}

static void search_threads(struct search *search, struct items items) {
    AUTO(vec_free) VEC(struct item) sorted = {};
    items_foreach(item, items) vec_push(&sorted, *item);
    vec_radix_sort(&sorted, thread_of);
    for (size_t first = 0, end = 0; first < sorted.len; first = end) {
        while (end < sorted.len && sorted.items[end].tid == sorted.items[first].tid)
            end++;
        struct items own = {sorted.items + first, sorted.items + end};
        if (end - first > 2 && own.first->tid > 0 &&
            thread_has_loop(search->explainer, search->detail, own, own.first->tid, NO_FUNCTION))
            search_items(search, own, true);
    }
}

void find_bursts(struct explainer *explainer, struct detail *detail) {
    if (!detail->items.len)
        return;
    double tests = 1;
    vec_foreach(item, &detail->items)
        tests += item->samples * (double)(MIN(detail->functions.len, USUAL_DEPTH) * LEVELS_TRIED);
    AUTO_FREE double *hits = xnew(double, detail->functions.len);
    AUTO_FREE struct bounds *bounds = xnew(struct bounds, detail->functions.len);
    AUTO_FREE struct tracker *trackers = xnew(struct tracker, detail->functions.len);
    struct search search = {
        explainer,    detail,           .least_score = log(tests) + SCORE_MARGIN,
        .hits = hits, .bounds = bounds, .trackers = trackers};
    const struct item *end = detail->items.items + detail->items.len;
    for (struct items items = {.end = detail->items.items}; items.end != end;) {
        items = items_of_actor(items.end, end);
        search_items(&search, items, false);
        if (explainer->is_time && !explainer->resolution_usec)
            search_threads(&search, items);
    }
    vec_free(&search.met);
    vec_free(&search.tracked);
    vec_free(&search.in_slot);
    vec_free(&search.excursions);
}
