/* Names the frame that explains a change. The leaf is too low, since it serves many callers, and
 * the root is too high. Between them is a run of frames that have nearly all of the rise; those of
 * them that hardly ran at other times are what was different. */
#include <math.h>

#include "query/explain/explainer.h"

#define COVERING_SHARE 0.7
#define LEAF_SHARE 0.5
#define STRAY_SHARE 0.02
#define COLLECTOR_SHARE 0.4
#define LONG_COMPILATION_USEC (30 * USEC_PER_SEC)

/* Below this part of its rate in the span, a service shows too little of its usual paths. */
#define IDLE_SHARE 0.05

/* Of a stall: how much of the function's time is one thread's, how much of that thread's time is
 * the function's, and, without wall time, how much of the span the thread must have run. */
#define ONE_THREAD_SHARE 0.8
#define STALLED_SHARE 0.9
#define RUNNING_SHARE 0.6

/* Without other evidence of a loop: so many short turns, each after a pause. */
#define LEAST_TURNS 10
#define TURN_USEC 30000
#define MAX_UNSURE_STALL_USEC MINUTE_USEC

bool thread_has_loop(const struct explainer *explainer, struct detail *detail, struct items items,
                     int32_t tid, uint32_t apart_from) {
    if (table_find(&explainer->loop_threads, &tid))
        return true;
    int64_t pause_usec = MAX(TURN_USEC, (int64_t)(3 * detail->period / NS_PER_USEC));
    int64_t last_usec = INT64_MIN / 2, turn_usec = INT64_MIN / 2;
    unsigned turns = 0;
    items_foreach(item, items) {
        if (item->tid != tid)
            continue;
        detail_walk(detail, item);
        bool counts = apart_from == NO_FUNCTION || !detail_stack_has(detail, apart_from);
        if (item->time_usec - last_usec > pause_usec)
            turns += last_usec - TAKE(turn_usec, item->time_usec) < TURN_USEC && counts;
        last_usec = item->time_usec;
        vec_foreach(function, &detail->stack)
            turns += function_awaits_work(detail, *function) ? LEAST_TURNS : 0;
        if (turns >= LEAST_TURNS)
            return true;
    }
    return false;
}

struct tally {
    double inside, outside, self;
    double depth; /* summed over `inside` */
};

struct comparison {
    struct detail *detail;
    const struct finding *finding;
    struct items items;
    struct tally *tallies, whole;
    double scale; /* from the time outside to that inside */
};

static bool is_inside(const struct finding *finding, const struct item *item) {
    return item->time_usec >= finding->since_usec && item->time_usec < finding->until_usec;
}

static bool is_in_scope(const struct comparison *comparison, const struct item *item) {
    const struct finding *finding = comparison->finding;
    return (!finding->tid || item->tid == finding->tid) &&
           (!finding->pid ||
            profile_label(comparison->detail->profile, item->label)->pid == finding->pid);
}

/* Another incident of the same service is no part of what is usual. */
static void compare(struct comparison *comparison, const struct explainer *explainer) {
    struct detail *detail = comparison->detail;
    const struct finding *finding = comparison->finding;
    AUTO(vec_free) VEC(const struct finding *) others = {};
    int64_t length_usec = detail->until_usec - detail->since_usec;
    vec_foreach(other, &explainer->candidates) {
        if (other->actor == finding->actor && !other->is_usual && other->kind != FINDING_DIP &&
            finding_usec(other) < length_usec / 4)
            vec_push(&others, other);
    }
    items_foreach(item, comparison->items) {
        bool inside = is_inside(finding, item), counts = is_in_scope(comparison, item);
        for (size_t i = 0; counts && !inside && i < others.len; i++)
            counts = !is_inside(others.items[i], item);
        if (!counts)
            continue;
        inside ^= finding->kind == FINDING_DIP; /* whose function is the one that fell */
        *(inside ? &comparison->whole.inside : &comparison->whole.outside) += item->samples;
        detail_walk(detail, item);
        for (size_t i = 0; i < detail->stack.len; i++) {
            struct tally *tally = &comparison->tallies[detail->stack.items[i]];
            *(inside ? &tally->inside : &tally->outside) += item->samples;
            tally->self += inside && i == 0 ? item->samples : 0;
            tally->depth += inside ? item->samples * (double)(detail->stack.len - i) : 0;
        }
    }
    int64_t outside_usec = detail->profile->metadata.recorded_usec - finding_usec(finding);
    comparison->scale = (double)finding_usec(finding) / (double)MAX(outside_usec, 1);
    if (finding->kind == FINDING_DIP)
        comparison->scale = 1 / comparison->scale;
}

static double rise_of(const struct comparison *comparison, uint32_t function) {
    const struct tally *tally = &comparison->tallies[function];
    return tally->inside - tally->outside * comparison->scale;
}

static int compare_depths(const void *a, const void *b, void *context) {
    const struct comparison *comparison = context;
    const struct tally *left = &comparison->tallies[*(const uint32_t *)a];
    const struct tally *right = &comparison->tallies[*(const uint32_t *)b];
    return COMPARE(left->depth / left->inside, right->depth / right->inside)
               ?: strcmp(function_name(comparison->detail, *(const uint32_t *)a),
                         function_name(comparison->detail, *(const uint32_t *)b));
}

static uint32_t traits_of(const struct comparison *comparison, uint32_t function) {
    return function_traits(comparison->detail, function);
}

typedef VEC(uint32_t) function_list;

/* Keeps those whose `traits` are as `wanted`, unless none is. */
static void prefer(const struct comparison *comparison, function_list *list, uint32_t traits,
                   uint32_t wanted) {
    size_t kept = 0;
    vec_foreach(function, list) {
        if ((traits_of(comparison, *function) & traits) == wanted)
            list->items[kept++] = *function;
    }
    list->len = kept ?: list->len;
}

static uint32_t choose(const struct comparison *comparison, uint32_t greatest) {
    AUTO(vec_free) function_list run = {};
    vec_push(&run, greatest);
    for (uint32_t id = 0; id < comparison->detail->functions.len; id++)
        if (id != greatest &&
            rise_of(comparison, id) >= COVERING_SHARE * rise_of(comparison, greatest))
            vec_push(&run, id);
    vec_sort(&run, compare_depths, (void *)comparison);
    prefer(comparison, &run, FUNCTION_IS_UNNAMED, 0);
    prefer(comparison, &run, FUNCTION_IS_OWN, FUNCTION_IS_OWN);

    double least = INFINITY;
    vec_foreach(function, &run)
        least = MIN(least, comparison->tallies[*function].outside);
    uint32_t outermost = run.items[0];
    size_t kept = 0;
    vec_foreach(function, &run) {
        if (comparison->tallies[*function].outside <= 2 * least + 2)
            run.items[kept++] = *function;
    }
    run.len = kept;
    bool branches_off = run.items[0] != outermost && comparison->whole.outside * comparison->scale >
                                                         IDLE_SHARE * comparison->whole.inside;
    prefer(comparison, &run, FUNCTION_DISPATCHES, 0);
    if (branches_off)
        return run.items[0];
    /* Nothing shows where it left the usual path, so this is the lowest that is no mere leaf. */
    for (size_t i = run.len; i-- > 0;) {
        const struct tally *tally = &comparison->tallies[run.items[i]];
        if (tally->self < LEAF_SHARE * tally->inside)
            return run.items[i];
    }
    return *vec_last(&run);
}

static uint32_t find_greatest(const struct comparison *comparison, uint32_t traits) {
    uint32_t best = NO_FUNCTION;
    for (uint32_t id = 0; id < comparison->detail->functions.len; id++)
        if (rise_of(comparison, id) > 0 && (!traits || traits_of(comparison, id) & traits) &&
            (best == NO_FUNCTION || (COMPARE(rise_of(comparison, id), rise_of(comparison, best))
                                         ?: compare_depths(&best, &id, (void *)comparison)) > 0))
            best = id;
    return best;
}

/* Who ran a function in the span. */
struct runner {
    int32_t key; /* the thread */
    uint32_t label;
    double hits, samples, returns;
};

/* Sets the process and thread, if there is one of each, and the leaf. Returns the busiest thread.
 */
static struct runner find_runners(struct explainer *explainer, const struct comparison *comparison,
                                  uint32_t function, struct finding *finding) {
    struct detail *detail = comparison->detail;
    AUTO(table_free) TABLE(struct runner) runners = {};
    AUTO_FREE double *leaves = xnew(double, detail->functions.len);
    items_foreach(item, comparison->items) {
        if (!is_inside(finding, item) || !is_in_scope(comparison, item))
            continue;
        struct runner *runner = table_put(&runners, &item->tid, NULL);
        detail_walk(detail, item);
        runner->label = item->label;
        runner->samples += item->samples;
        bool has_it = detail_stack_has(detail, function);
        runner->hits += has_it ? item->samples : 0;
        if (has_it)
            leaves[detail->stack.items[0]] += item->samples;
        vec_foreach(frame, &detail->stack)
            runner->returns += function_awaits_work(detail, *frame) ? 1 : 0;
    }
    double hits = comparison->tallies[function].inside, process_hits = 0;
    for (uint32_t id = 0; id < detail->functions.len; id++)
        if (id != function && leaves[id] > LEAF_SHARE * hits)
            finding->leaf = explainer_keep(explainer, function_name(detail, id));

    struct runner busiest = {};
    vec_foreach(runner, &runners) {
        if ((COMPARE(runner->hits, busiest.hits) ?: COMPARE(busiest.key, runner->key)) > 0)
            busiest = *runner;
    }
    const struct label *label = profile_label(detail->profile, busiest.label);
    vec_foreach(runner, &runners)
        process_hits +=
            profile_label(detail->profile, runner->label)->pid == label->pid ? runner->hits : 0;
    finding->comm = explainer_keep(explainer, profile_text(detail->profile, label->comm));
    finding->pid = process_hits >= ONE_THREAD_SHARE * hits ? label->pid : 0;
    finding->tid = busiest.hits >= ONE_THREAD_SHARE * hits ? MAX(label->tid, 0) : 0;
    return busiest;
}

/* A function that the thread is mostly in anyway is its work, of which there was more. */
static bool is_stall(struct explainer *explainer, const struct comparison *comparison,
                     uint32_t function, const struct runner *runner) {
    const struct finding *finding = comparison->finding;
    struct detail *detail = comparison->detail;
    double outside = comparison->whole.outside;
    return explainer->is_time && !explainer->resolution_usec && finding->tid && !runner->returns &&
           runner->hits >= STALLED_SHARE * runner->samples &&
           runner->hits * detail->period >= 0.8 * LEAST_NS &&
           (outside < LEAST_TURNS || comparison->tallies[function].outside < outside / 2) &&
           (finding_usec(finding) < MAX_UNSURE_STALL_USEC ||
            table_find(&explainer->loop_threads, &finding->tid)) &&
           thread_has_loop(explainer, detail, comparison->items, finding->tid, function) &&
           (table_find(&explainer->loop_threads, &finding->tid)
                ? !thread_waits_for_work(explainer, finding)
                : runner->hits * detail->period >=
                      RUNNING_SHARE * (double)usec_to_ns(finding_usec(finding)));
}

/* Other work may follow a spike and lengthen it. Where its function hardly runs at other times, the
 * span is cut to that function's. */
static void trim(const struct comparison *comparison, uint32_t function, struct finding *finding) {
    struct detail *detail = comparison->detail;
    const struct tally *tally = &comparison->tallies[function];
    if (finding->measure != MEASURE_RATE || finding->until_usec > detail->until_usec ||
        tally->outside * comparison->scale > STRAY_SHARE * tally->inside)
        return;
    int64_t since_usec = 0, until_usec = 0;
    double hits = 0, samples = 0, kept = 0;
    items_foreach(item, comparison->items) {
        if (!is_inside(finding, item) || hits >= (1 - STRAY_SHARE) * tally->inside)
            continue;
        detail_walk(detail, item);
        bool has_it = detail_stack_has(detail, function);
        hits += has_it ? item->samples : 0;
        samples += hits > STRAY_SHARE * tally->inside ? item->samples : 0;
        if (!has_it || samples == 0)
            continue;
        since_usec = since_usec ?: item->time_usec;
        until_usec = item->time_usec + detail->slot_usec;
        kept = samples;
    }
    if (!since_usec || until_usec - since_usec > finding_usec(finding) * 3 / 4)
        return;
    finding->since_usec = since_usec;
    finding->until_usec = until_usec;
    finding->level = kept * detail->period * USEC_PER_SEC / (double)finding_usec(finding);
}

void find_cause(struct explainer *explainer, struct detail *detail, struct finding *finding) {
    AUTO_FREE struct tally *tallies = xnew(struct tally, detail->functions.len);
    struct comparison comparison = {detail, finding, detail_items_of(detail, finding->actor),
                                    tallies};
    compare(&comparison, explainer);
    if (finding->kind == FINDING_EXIT) /* whatever it did last, usual or not */
        comparison.scale /= 2;
    uint32_t greatest = find_greatest(&comparison, 0);
    if (greatest == NO_FUNCTION)
        return;
    uint32_t collector = find_greatest(&comparison, FUNCTION_COLLECTS);
    uint32_t compiler = find_greatest(&comparison, FUNCTION_COMPILES);
    double most = rise_of(&comparison, greatest);
    bool collects =
        collector != NO_FUNCTION && rise_of(&comparison, collector) > COLLECTOR_SHARE * most;
    uint32_t function = collects ? collector : choose(&comparison, greatest);
    finding->sym = explainer_keep(explainer, function_name(detail, function));
    finding->dso = explainer_keep(
        explainer, profile_text(detail->profile, detail->functions.items[function].dso));
    if (finding->kind == FINDING_EXIT || finding->kind == FINDING_DIP)
        return;

    const struct tally *tally = &tallies[function];
    struct runner runner = find_runners(explainer, &comparison, function, finding);
    if (finding->measure == MEASURE_SHARE) {
        finding->level = tally->inside / comparison.whole.inside;
        finding->usual = tally->outside / MAX(comparison.whole.outside, 1);
    }
    if (finding->kind < FINDING_STALL)
        return;
    if (collects) {
        finding->kind = FINDING_PAUSE;
    } else if (compiler != NO_FUNCTION && rise_of(&comparison, compiler) > most / 2) {
        finding->kind = finding->kind == FINDING_SPIKE ? FINDING_SPIKE : FINDING_KINDS;
        finding->is_compilation = true;
        finding->is_usual |= finding_usec(finding) < LONG_COMPILATION_USEC;
    } else if (is_stall(explainer, &comparison, function, &runner)) {
        finding->kind = FINDING_STALL;
    } else if (finding->kind == FINDING_STALL) {
        /* One thread's burst of ordinary work. The search of its service's load has the last word.
         */
        finding->kind = FINDING_KINDS;
    } else if (finding->kind == FINDING_SPIKE) {
        trim(&comparison, function, finding);
    }
}
