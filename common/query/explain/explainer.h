/* What the detectors share. For this folder only.
 *
 * Each detector adds candidates, also of what is usual and of what another has found too. merge.c
 * then leaves one finding for each event. */
#pragma once

#include "analysis/recurrence.h"
#include "base/buffer.h"
#include "base/clock.h"
#include "query/context.h"
#include "query/explain/explain.h"
#include "query/views/series.h"
#include "query/views/wait_sites.h"

#define ACTOR_NEEDS (NEED_PID | NEED_TID | NEED_COMM | NEED_UNIT | NEED_CONTAINER | NEED_CGROUP)
#define NO_ACTOR UINT32_MAX
#define NO_FUNCTION UINT32_MAX

/* The least time that anything must take to be worth telling. */
#define LEAST_NS (100.0 * NS_PER_MSEC)

/* Waits and throttling are measured, and not sampled. For the search, they vary as samples with
 * this period would. */
#define MEASURED_PERIOD_NS (10 * NS_PER_MSEC)

/* A service: a container, a unit, or else the processes of one name. */
struct actor {
    uint32_t key; /* its name, in the explanation's text */
    const char *unit, *container, *comm;
    bool is_process;
    uint64_t total; /* of the event, once its load has been searched */
    TABLE(struct { int64_t key; }) pids;
    TABLE(struct { const char *key; }) cgroups;
};

struct explainer {
    struct explanation *explanation;
    struct source *source;
    struct query query; /* the caller's, with the window that is looked at */
    bool can_ask_again;
    bool only_names; /* the detail ends with a candidate, and says nothing of later times */
    int64_t resolution_usec, step_usec; /* the second is that of the search of each load */
    const char *event;
    bool is_time; /* the event is CPU time */
    struct error *err;
    int result; /* of the first query that failed for good */

    bool has_actors, by_unit, by_container;
    TABLE(struct actor) actors;
    TABLE(struct {
        int32_t key; /* the PID */
        uint32_t name;
    }) processes;
    TABLE(struct { int32_t key; }) loop_threads; /* that wall time shows to wait for work */
    unsigned held_events;
    struct context context;
    VEC(struct finding) candidates;
};

static inline const char *explainer_keep(struct explainer *explainer, const char *text) {
    return strings_keep(&explainer->explanation->text, text);
}

/* explain.c. NULL if nothing was recorded, if it is too much to count, or on a failure. */
struct profile *explainer_ask(struct explainer *explainer, struct query query);
void explainer_warn(struct explainer *explainer, const char *format, ...) PRINTF_LIKE(2, 3);

/* The position of the explainer's event in a profile, or UINT32_MAX. */
uint32_t explainer_event(const struct explainer *explainer, const struct profile *profile);

/* actors.c. Returns the actor of each label of a profile with ACTOR_NEEDS, to be freed. */
uint32_t *actors_of_labels(struct explainer *explainer, const struct profile *profile);
uint32_t actor_of_task(struct explainer *explainer, const struct task *task);
bool is_service(const char *unit);
void actors_free(struct explainer *explainer);

static inline const char *actor_name(const struct explainer *explainer, uint32_t actor) {
    return strings_text(&explainer->explanation->text, explainer->actors.items[actor].key);
}

/* The explainer's query for one actor's processes. The caller frees its `pids`. */
struct query actor_query(const struct explainer *explainer, uint32_t actor);

/* load.c. Adds `model` as a candidate for each span that stands out by that ratio, with abrupt
 * edges, and by at least `least_size` in all and `least_rate` for each second. */
struct thresholds {
    double ratio, least_size, least_rate;
};
void series_find(struct explainer *explainer, const struct series *series,
                 struct thresholds thresholds, struct finding model);

/* Spikes and dips of each actor, from a profile with ACTOR_NEEDS and buckets. */
void find_load_changes(struct explainer *explainer, const struct query *query,
                       const struct profile *profile, int64_t step_usec);

/* detail.c: the samples of some time, with their threads and callers. */
enum function_trait {
    FUNCTION_IS_OWN = 1 << 0,
    FUNCTION_DISPATCHES = 1 << 1,
    FUNCTION_AWAITS_WORK = 1 << 2,
    FUNCTION_COLLECTS = 1 << 3,
    FUNCTION_IS_UNNAMED = 1 << 4,
    FUNCTION_COMPILES = 1 << 5,
    FUNCTION_IS_JUDGED = 1 << 6,
    FUNCTION_NEVER_AWAITS = 1 << 7, /* which is quicker to tell than the rest */
};

struct function {
    uint32_t key; /* its name, in the profile */
    uint32_t dso, location;
    uint32_t traits; /* as far as function_traits() and function_awaits_work() have found them */
};

struct item {
    int64_t time_usec;
    uint32_t actor, label, path;
    int32_t tid;
    double samples;
};

/* Some items that follow each other, in the order of their time. */
struct items {
    const struct item *first, *end;
};

#define items_foreach(item, items)                                                                 \
    for (const struct item *(item) = (items).first; (item) < (items).end; (item)++)

struct detail {
    const struct profile *profile;
    int64_t since_usec, until_usec, slot_usec;
    double period;          /* of an average sample */
    VEC(struct item) items; /* by actor, and then by time */
    TABLE(struct function) functions;
    uint32_t *of_location; /* NO_FUNCTION for a marker */
    uint32_t *stamps, stamp;
    /* The paths that have been walked: for each the number of its functions, and then those. */
    VEC(uint32_t) walked;
    uint32_t *of_path; /* where its functions start in that, or 0 */
    struct {
        const uint32_t *items;
        size_t len;
    } stack;
};

struct detail detail_make(struct explainer *explainer, const struct query *query,
                          const struct profile *profile);
void detail_free(struct detail *detail);
struct items detail_items_of(const struct detail *detail, uint32_t actor);

uint32_t detail_walk_path(struct detail *detail, uint32_t path);

/* Leaves the distinct functions of an item in `detail->stack`, from the leaf on. */
static inline void detail_walk(struct detail *detail, const struct item *item) {
    uint32_t first = detail->of_path[item->path] ?: detail_walk_path(detail, item->path);
    detail->stack.items = &detail->walked.items[first];
    detail->stack.len = detail->stack.items[-1];
}

static inline bool detail_stack_has(const struct detail *detail, uint32_t function) {
    bool has_it = false;
    for (size_t i = 0; i < detail->stack.len; i++)
        has_it |= detail->stack.items[i] == function;
    return has_it;
}

/* Judging a name takes microseconds, and few of a large program's names ever matter. */
uint32_t function_traits(struct detail *detail, uint32_t function);
bool function_awaits_work(struct detail *detail, uint32_t function);

static inline const char *function_name(const struct detail *detail, uint32_t function) {
    return profile_text(detail->profile, detail->functions.items[function].key);
}

/* The items from `first` on that have its actor, up to `end`. */
static inline struct items items_of_actor(const struct item *first, const struct item *end) {
    struct items items = {first, first};
    while (items.end < end && items.end->actor == first->actor)
        items.end++;
    return items;
}

/* bursts.c: spans in which one function has far more than its share, of an actor or of a thread. */
void find_bursts(struct explainer *explainer, struct detail *detail);

/* cause.c. Whether a thread keeps coming back for work. Only its own among `items` count, and turns
 * in `apart_from`, which may be NO_FUNCTION, do not: a busy machine cuts any work into turns. */
bool thread_has_loop(const struct explainer *explainer, struct detail *detail, struct items items,
                     int32_t tid, uint32_t apart_from);

/* Names the function of a candidate, and settles whether it is a stall or a pause. */
void find_cause(struct explainer *explainer, struct detail *detail, struct finding *finding);

/* deploys.c: functions that cost more since a mark. The first gives the latest marks. */
#define MAX_DEPLOYS 4
struct deploy {
    int64_t time_usec;
    const char *name;
};
size_t list_deploys(struct explainer *explainer, struct deploy deploys[MAX_DEPLOYS]);
void find_regressions(struct explainer *explainer, struct detail *detail,
                      const struct deploy *deploy);

/* waits.c: from wall time. */
void find_waits(struct explainer *explainer);
bool thread_waits_for_work(struct explainer *explainer, const struct finding *finding);
void refine_wait(struct explainer *explainer, struct finding *finding);

#define THROTTLED_CLAUSE "its cgroup had used up its CPU limit"

/* starvation.c. The second says what took the CPU from a candidate that lacked it, if anything. */
void find_limits(struct explainer *explainer, const struct metadata *metadata);
void find_thief(struct explainer *explainer, struct finding *finding);

/* deaths.c. The second names what the process did last. */
void find_deaths(struct explainer *explainer, const struct profile *totals);
void find_last_work(struct explainer *explainer, struct finding *finding);

/* memory.c: processes that grow. The second says how one had grown before its OOM kill. */
void find_growth(struct explainer *explainer, int64_t since_usec, int64_t until_usec);
void find_fatal_growth(struct explainer *explainer, struct finding *finding);
void describe_memory(struct buffer *out, const struct finding *finding);

/* periods.c: marks a finding as usual if the hours or the days before had the same. */
void find_period(struct explainer *explainer, struct finding *finding);

/* merge.c: leaves one candidate for each event in the window, the most important first. */
void merge_candidates(struct explainer *explainer, int64_t since_usec, int64_t until_usec);

static inline bool findings_meet(const struct finding *one, const struct finding *other,
                                 int64_t slack_usec) {
    return one->since_usec < other->until_usec + slack_usec &&
           other->since_usec < one->until_usec + slack_usec;
}

static inline int64_t finding_usec(const struct finding *finding) {
    return MAX(finding->until_usec - finding->since_usec, 1);
}

/* sentences.c: fills in the names, the summary and the evidence. */
void describe_finding(struct explainer *explainer, struct finding *finding);
