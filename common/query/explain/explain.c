/* The load of each service is searched over all of the time, which takes only totals. Functions and
 * threads need every sample with its callers, so in a long window they are searched only around the
 * largest changes of load, around marks, and in the latest part. */
#include <stdarg.h>
#include <stdio.h>

#include "base/human.h"
#include "query/explain/explainer.h"
#include "query/services.h"

/* The least time that is looked at before a window, and the most after it. */
#define CONTEXT_USEC (10 * MINUTE_USEC)

/* The steps of the search of load are short while there are no more than this. */
#define SHORT_STEP_USEC 100000
#define MAX_SHORT_STEPS 6000
#define MAX_STEPS 200000

/* How many samples are read with their callers: for a window as a whole, and else for each part. */
#define MAX_WHOLE_SAMPLES 1000000
#define MAX_LATEST_SAMPLES 200000
#define MAX_AROUND_SAMPLES 50000

/* How many candidates get queries of their own. */
#define MAX_EXAMINED 10

struct window {
    int64_t since_usec, until_usec;
};

void explanation_free(struct explanation *explanation) {
    vec_foreach(finding, &explanation->findings)
        vec_free(&finding->evidence);
    vec_free(&explanation->findings);
    vec_free(&explanation->warnings);
    strings_free(&explanation->text);
}

struct profile *explainer_ask(struct explainer *explainer, struct query query) {
    struct profile *profile = NULL;
    struct error err = {};
    if (explainer->result < 0 || !explainer->can_ask_again)
        return NULL;
    int r = profile_build(explainer->source, &query, &profile, &err);
    if (r < 0 && err.kind == ERROR_LIMIT)
        explainer_warn(explainer, "Some of the search was left out: %s.", err.message);
    if (r < 0 && err.kind == ERROR_CANCELLED) {
        explainer->result = r;
        *explainer->err = err;
    }
    return profile;
}

void explainer_warn(struct explainer *explainer, const char *format, ...) {
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    vec_push(&explainer->explanation->warnings, explainer_keep(explainer, text));
}

uint32_t explainer_event(const struct explainer *explainer, const struct profile *profile) {
    vec_foreach(event, &profile->metadata.events) {
        if (event->selected && streq(event->name, explainer->event))
            return (uint32_t)(event - profile->metadata.events.items);
    }
    return UINT32_MAX;
}

static void choose_event(struct explainer *explainer, const struct profile *profile) {
    struct event_info event = {"", ""};
    if (profile->metadata.events.len)
        event = profile->metadata.events.items[profile_main_event(profile)];
    explainer->event = explainer_keep(explainer, event.name);
    explainer->explanation->unit = explainer_keep(explainer, event.unit);
    explainer->is_time = streq(event.unit, "ns");
}

static void choose_step(struct explainer *explainer, int64_t length_usec) {
    int64_t unit_usec =
        length_usec <= (int64_t)MAX_SHORT_STEPS * SHORT_STEP_USEC ? SHORT_STEP_USEC : USEC_PER_SEC;
    explainer->step_usec =
        round_up_usec(length_usec / MAX_STEPS + 1, explainer->resolution_usec ?: unit_usec);
}

void explain_prepare(struct query *query) {
    query->needs |= ACTOR_NEEDS | NEED_CALLERS;
    query->callers_are_optional = true;
    query->bucket_usec = EXPLAIN_GRAIN_USEC;
    query->bucket_origin_usec = 0;
    /* A collector is the runtime's own code. */
    if (query->frames == FRAMES_MIXED && !query_filters_frames(query))
        query->frames = FRAMES_ALL;
}

static bool wants_cause(const struct finding *finding) {
    return !finding->sym && !finding->is_blocked && !finding->is_for_cpu &&
           finding->kind > FINDING_STARVED && finding->kind < FINDING_KINDS;
}

/* Names those of the candidates whose time and service the detail has. */
static void examine(struct explainer *explainer, const struct query *query,
                    const struct profile *profile, bool has_all_actors) {
    AUTO(detail_free) struct detail detail = detail_make(explainer, query, profile);
    struct deploy deploys[MAX_DEPLOYS];
    if (has_all_actors)
        find_bursts(explainer, &detail);
    for (size_t i = list_deploys(explainer, deploys); i-- > 0;)
        find_regressions(explainer, &detail, &deploys[i]);
    /* Each takes a pass over its service's samples. */
    AUTO_FREE struct {
        unsigned of_kind[2];
    } *named = xcalloc(explainer->actors.len, sizeof(*named));
    vec_foreach(finding, &explainer->candidates) {
        if (wants_cause(finding) && finding->since_usec < detail.until_usec &&
            finding->until_usec > detail.since_usec &&
            named[finding->actor].of_kind[finding->is_usual]++ <
                (finding->is_usual ? 1 : 4) * MAX_EXAMINED)
            find_cause(explainer, &detail, finding);
    }
}

static void examine_between(struct explainer *explainer, struct query query, int64_t since_usec,
                            int64_t until_usec, bool has_all_actors) {
    query.since_usec = MAX(since_usec, query.since_usec);
    query.until_usec = MIN(until_usec, query.until_usec);
    explain_prepare(&query);
    query.bucket_usec = explainer->resolution_usec ?: query.bucket_usec;
    AUTO(profile_freep) struct profile *profile = explainer_ask(explainer, query);
    if (profile)
        examine(explainer, &query, profile, has_all_actors);
}

/* The start of a span, and as much before it, as far as the samples allow. */
static void examine_around(struct explainer *explainer, uint32_t actor, int64_t since_usec,
                           int64_t length_usec, double samples_per_usec) {
    int64_t most_usec = (int64_t)MIN(MAX_AROUND_SAMPLES / samples_per_usec, (double)DAY_USEC);
    most_usec = MAX(most_usec, MAX(2 * explainer->resolution_usec, 4 * explainer->step_usec));
    length_usec = MIN(length_usec, most_usec / 2);
    struct query query = actor == NO_ACTOR ? explainer->query : actor_query(explainer, actor);
    examine_between(explainer, query,
                    since_usec - MIN(most_usec - length_usec, 4 * length_usec + MINUTE_USEC),
                    since_usec + length_usec, false);
    if (actor != NO_ACTOR)
        vec_free(&query.pids.sorted);
}

static void examine_parts(struct explainer *explainer, const struct profile *totals,
                          struct window window) {
    const struct metadata *metadata = &totals->metadata;
    double samples_per_usec = (double)totals->samples / (double)MAX(metadata->recorded_usec, 1);
    int64_t until_usec = MIN(window.until_usec, metadata->until_usec);
    int64_t since_usec = until_usec - (int64_t)(MAX_LATEST_SAMPLES / samples_per_usec);
    merge_candidates(explainer, window.since_usec, window.until_usec);
    if (!explainer->resolution_usec)
        examine_between(explainer, explainer->query, since_usec, until_usec, true);
    if (!explainer->resolution_usec && since_usec > window.since_usec)
        explainer_warn(
            explainer,
            "The window is long, so shifts, and stalls and pauses that add no load, were "
            "looked for only from %s on. Name a service or a shorter window for the rest.",
            human_instant(since_usec).text);

    const struct event_info *event = &metadata->events.items[explainer_event(explainer, totals)];
    explainer->only_names = true;
    for (size_t i = 0, examined = 0; i < explainer->candidates.len && examined < MAX_EXAMINED;
         i++) {
        struct finding finding = explainer->candidates.items[i];
        double share = (double)explainer->actors.items[finding.actor].total / (double)event->total;
        if (!wants_cause(&finding))
            continue;
        examine_around(explainer, finding.actor, finding.since_usec, finding_usec(&finding),
                       samples_per_usec * share);
        examined++;
    }
    explainer->only_names = false;
    struct deploy deploys[MAX_DEPLOYS];
    for (size_t i = list_deploys(explainer, deploys); i-- > 0;)
        examine_around(explainer, NO_ACTOR, deploys[i].time_usec, HOUR_USEC, samples_per_usec);
}

/* Each of the first candidates gets the queries that settle its kind and its cause. */
static void follow_up(struct explainer *explainer) {
    for (size_t i = 0; i < MIN(explainer->candidates.len, MAX_EXAMINED); i++) {
        struct finding *finding = &explainer->candidates.items[i];
        if (finding->kind == FINDING_KINDS || finding->kind == FINDING_MEMORY || finding->is_usual)
            continue;
        if (finding->is_blocked)
            refine_wait(explainer, finding);
        if (finding->is_oom_kill)
            find_fatal_growth(explainer, finding);
        if (finding->holdings)
            continue;
        if (finding->kind == FINDING_EXIT)
            find_last_work(explainer, finding);
        else if (finding->kind == FINDING_DIP || (finding->is_for_cpu && !finding->is_proven))
            find_thief(explainer, finding);
        else if (finding->kind != FINDING_REGRESSION && explainer->source->tree)
            find_period(explainer, finding);
    }
}

static void finish(struct explainer *explainer, struct window window) {
    merge_candidates(explainer, window.since_usec, window.until_usec);
    follow_up(explainer);
    merge_candidates(explainer, window.since_usec, window.until_usec);
    vec_foreach(finding, &explainer->candidates) {
        /* A thread's burst is a stall only if its cause has been examined. */
        if (finding->kind == FINDING_STALL && !finding->is_blocked && !finding->sym)
            continue;
        /* One whose threads were not counted is not known to be a stall. */
        if (finding->kind == FINDING_STALL && !finding->tid)
            finding->kind = FINDING_WAIT;
        describe_finding(explainer, vec_push(&explainer->explanation->findings, *finding));
    }
}

static void explainer_free(struct explainer *explainer) {
    actors_free(explainer);
    services_free(explainer->query.services);
    table_free(&explainer->loop_threads);
    context_free(&explainer->context);
    vec_free(&explainer->candidates);
}

/* The query's filters and nothing else. The queries that follow are too many to tell progress. */
static struct query plain_query(const struct query *query, const struct observer *quiet) {
    struct query plain = *query;
    plain.observer = quiet;
    plain.services = services_settled(query->services);
    plain.needs = 0;
    plain.points_to_under = false;
    plain.bucket_usec = plain.bucket_origin_usec = 0;
    plain.bucket_edges = NULL;
    if (query->needs & NEED_WALL)
        plain.events = (struct pattern_filter){};
    return plain;
}

void explain_profile(struct explanation *explanation, struct source *source,
                     const struct query *query, const struct profile *profile) {
    AUTO(explainer_free)
    struct explainer explainer = {explanation, source, plain_query(query, NULL)};
    choose_event(&explainer, profile);
    choose_step(&explainer, profile->metadata.until_usec - profile->metadata.since_usec);
    find_load_changes(&explainer, query, profile, explainer.step_usec);
    examine(&explainer, query, profile, true);
    finish(&explainer, (struct window){INT64_MIN, INT64_MAX});
}

/* Adds the time around the window, unless only coarser totals are kept of that. */
static void choose_range(struct explainer *explainer, struct window window, struct window span) {
    struct query *query = &explainer->query;
    explainer->resolution_usec =
        source_widen(explainer->source, &window.since_usec, &window.until_usec);
    window.since_usec = MAX(window.since_usec, span.since_usec);
    window.until_usec = MIN(window.until_usec, span.until_usec);
    int64_t context_usec = MAX(CONTEXT_USEC, 10 * explainer->resolution_usec);
    query->since_usec = MAX(window.since_usec - context_usec, span.since_usec);
    query->until_usec = MIN(window.until_usec + context_usec, span.until_usec);
    if (source_widen(explainer->source, &query->since_usec, &query->until_usec) >
        explainer->resolution_usec)
        query->since_usec = window.since_usec;
    choose_step(explainer, query->until_usec - query->since_usec);
}

static void search_memory(struct explainer *explainer, const struct profile *totals,
                          struct window window) {
    free(actors_of_labels(explainer, totals));
    find_deaths(explainer, totals);
    vec_foreach(finding, &explainer->candidates)
        finding->kind = finding->is_oom_kill ? finding->kind : FINDING_KINDS;
    find_growth(explainer, window.since_usec, window.until_usec);
    finish(explainer, window);
}

static int search(struct explanation *explanation, struct source *source, const struct query *query,
                  bool only_memory, struct error *err) {
    struct observer quiet = {.cancelled = query->observer ? query->observer->cancelled : NULL};
    AUTO(explainer_free)
    struct explainer explainer = {explanation, source, plain_query(query, &quiet), true,
                                  .err = err};
    struct window window = {query->since_usec, query->until_usec}, span;
    int r = source_span(source, &span.since_usec, &span.until_usec, err);
    if (r < 0 || MAX(window.since_usec, span.since_usec) >= MIN(window.until_usec, span.until_usec))
        return r;
    choose_range(&explainer, window, span);

    struct query of_load = explainer.query;
    of_load.needs = ACTOR_NEEDS | NEED_TITLE; /* for the names of programs */
    of_load.threads_are_optional = true;
    of_load.ignores_code = !query_filters_frames(query);
    of_load.bucket_usec = explainer.step_usec;
    explainer.context.wants_sizes = !query_filters_frames(query);
    of_load.context = source_is_merged(source) ? NULL : &explainer.context;
    AUTO(profile_freep) struct profile *totals = explainer_ask(&explainer, of_load);
    if (!totals)
        return explainer.result;
    if (explanation->on_load)
        explanation->on_load(explanation, &of_load, totals);
    choose_event(&explainer, totals);
    explainer.held_events = totals->metadata.held_events;
    if (only_memory) {
        search_memory(&explainer, totals, window);
        return explainer.result;
    }
    if (explainer.resolution_usec)
        explainer_warn(&explainer, "Only totals are kept of some of this time, so stalls and "
                                   "whatever else is short may be missing; ask about a later "
                                   "window for those.");
    find_load_changes(&explainer, &of_load, totals, explainer.step_usec);
    if (totals->metadata.has_wall_time || source_is_merged(source))
        find_waits(&explainer);
    find_limits(&explainer, &totals->metadata);
    find_deaths(&explainer, totals);
    find_growth(&explainer, window.since_usec, window.until_usec);
    table_free(&totals->cells);
    if (totals->samples > MAX_WHOLE_SAMPLES)
        examine_parts(&explainer, totals, window);
    else if (totals->samples)
        examine_between(&explainer, explainer.query, INT64_MIN, INT64_MAX, true);
    finish(&explainer, window);
    return explainer.result;
}

int explain(struct explanation *explanation, struct source *source, const struct query *query,
            struct error *err) {
    return search(explanation, source, query, false, err);
}

int explain_memory(struct explanation *explanation, struct source *source,
                   const struct query *query, const struct metadata *metadata, struct error *err) {
    struct query within = *query;
    within.since_usec = metadata->since_usec;
    within.until_usec = metadata->until_usec;
    return search(explanation, source, &within, true, err);
}
