#include <fnmatch.h>

#include "analysis/wait_words.h"
#include "base/radix_sort.h"
#include "query/explain/explainer.h"

/* Beyond this many functions, the paths that have been walked are forgotten. */
#define MAX_WALKED (16 * MIB)

/* What runs while a collector holds the other threads, or runs in their place. */
static const char *const collectors[] = {
    /* CPython */
    "gc_collect*",
    "_PyGC_Collect*",
    "PyGC_Collect",
    "_Py_RunGC",
    /* HotSpot */
    "VM_*Collect*::doit*",
    "VM_*GC*::doit*",
    "G1FullGC*",
    "G1FullCollector::*",
    "G1EvacuateRegions*",
    "ScavengeRootsTask::*",
    "MarkFromRootsTask::*",
    "PSParallelCompact::*",
    "GenMarkSweep::*",
    "SerialFullGC::*",
    "DefNewGeneration::collect*",
    /* V8, PHP and Ruby */
    "v8::internal::Heap::CollectGarbage*",
    "v8::internal::Heap::PerformGarbageCollection*",
    "zend_gc_collect_cycles",
    "garbage_collect*",
    "gc_start",
    NULL,
};

/* A compiler of a runtime works beside the program, which does not wait for it. */
static const char *const compilers[] = {"CompileBroker::*", "v8::internal::*Compil*Task::Run*",
                                        NULL};

/* These pass work on, and say nothing of what it is. */
static const char *const dispatchers[] = {"*_phase", "*_phases", "*[dD]ispatch*", NULL};

static bool is_among(const char *name, const char *const *patterns) {
    while (*patterns && fnmatch(*patterns, name, 0) != 0)
        patterns++;
    return *patterns;
}

static bool is_poll(const char *call) {
    return streq(call, "poll") || streq(call, "select");
}

static uint32_t traits_of(const struct profile *profile, const struct code_location *location) {
    const char *name = profile_text(profile, location->sym);
    unsigned of_name;
    uint32_t traits = location_is_own_code(profile, location, &of_name) ? FUNCTION_IS_OWN : 0;
    const char *call = location->flags & LOCATION_KERNEL ? kernel_call_name(name) : NULL;
    if (of_name & NAME_LISTENS || (call && name_traits(call) & NAME_LISTENS) ||
        is_poll(call ?: name))
        traits |= FUNCTION_AWAITS_WORK;
    traits |= of_name & (NAME_DISPATCHES | NAME_SEEKS_WORK) ? FUNCTION_DISPATCHES : 0;
    traits |= location->flags & LOCATION_UNNAMED ? FUNCTION_IS_UNNAMED : 0;
    traits |= is_among(name, dispatchers) ? FUNCTION_DISPATCHES : 0;
    if (!(location->flags & LOCATION_LANGUAGE))
        traits |= (is_among(name, collectors) ? FUNCTION_COLLECTS : 0) |
                  (is_among(name, compilers) ? FUNCTION_COMPILES : 0);
    return traits;
}

uint32_t function_traits(struct detail *detail, uint32_t function) {
    struct function *own = &detail->functions.items[function];
    if (!(own->traits & FUNCTION_IS_JUDGED))
        own->traits = FUNCTION_IS_JUDGED |
                      traits_of(detail->profile, profile_location(detail->profile, own->location));
    return own->traits;
}

bool function_awaits_work(struct detail *detail, uint32_t function) {
    struct function *own = &detail->functions.items[function];
    if (!own->traits) {
        const char *name = function_name(detail, function);
        if (name_may_listen(name) || is_poll(kernel_call_name(name) ?: name))
            function_traits(detail, function);
        else
            own->traits = FUNCTION_NEVER_AWAITS;
    }
    return own->traits & FUNCTION_AWAITS_WORK;
}

/* Functions go by their names alone, which outlast a deploy to another path. */
static void list_functions(struct detail *detail) {
    const struct profile *profile = detail->profile;
    detail->of_location = xnew(uint32_t, profile->locations.len);
    for (uint32_t id = 0; id < profile->locations.len; id++) {
        const struct code_location *location = profile_location(profile, id);
        detail->of_location[id] = NO_FUNCTION;
        if (location->flags & (LOCATION_MARKER | LOCATION_NOTE) ||
            (location->flags & LOCATION_JIT && location->flags & LOCATION_UNNAMED &&
             profile->metadata.languages))
            continue;
        bool added;
        struct function *function = table_put(&detail->functions, &location->sym, &added);
        if (added ||
            strcmp(profile_text(profile, location->dso), profile_text(profile, function->dso)) > 0)
            *function = (struct function){location->sym, location->dso, id};
        detail->of_location[id] = (uint32_t)(function - detail->functions.items);
    }
    detail->stamps = xnew(uint32_t, detail->functions.len);
    detail->of_path = xnew(uint32_t, profile->paths.len);
}

static uint64_t time_of(const void *item) {
    return (uint64_t)((const struct item *)item)->time_usec ^ UINT64_C(1) << 63;
}

static uint64_t actor_of(const void *item) {
    return ((const struct item *)item)->actor;
}

struct detail detail_make(struct explainer *explainer, const struct query *query,
                          const struct profile *profile) {
    struct detail detail = {profile, profile->metadata.since_usec, profile->metadata.until_usec,
                            query->bucket_usec};
    AUTO_FREE uint32_t *actors = actors_of_labels(explainer, profile);
    uint32_t event = explainer_event(explainer, profile);
    if (event == UINT32_MAX)
        return detail;
    const struct event_info *info = &profile->metadata.events.items[event];
    detail.period = (double)MAX(info->total, 1) / (double)MAX(info->samples, 1);
    vec_reserve(&detail.items, profile->cells.len);
    vec_foreach(cell, &profile->cells) {
        /* Samples count by their periods, so that the mean weight is 1. */
        if (cell->key.event == event)
            vec_push(&detail.items, {bucket_time_usec(query, profile, cell->key.bucket),
                                     actors[cell->key.label], cell->key.label, cell->key.stack,
                                     profile_label(profile, cell->key.label)->tid,
                                     (double)cell->period / detail.period});
    }
    vec_radix_sort(&detail.items, time_of);
    vec_radix_sort(&detail.items, actor_of);
    list_functions(&detail);
    return detail;
}

void detail_free(struct detail *detail) {
    vec_free(&detail->items);
    table_free(&detail->functions);
    free(detail->of_location);
    free(detail->stamps);
    vec_free(&detail->walked);
    free(detail->of_path);
}

struct items detail_items_of(const struct detail *detail, uint32_t actor) {
    struct items items = {};
    vec_foreach(item, &detail->items) {
        if (item->actor == actor)
            items = (struct items){items.first ?: item, item + 1};
    }
    return items;
}

uint32_t detail_walk_path(struct detail *detail, uint32_t path) {
    if (detail->walked.len > MAX_WALKED) {
        detail->walked.len = 0;
        memset(detail->of_path, 0, detail->profile->paths.len * sizeof(*detail->of_path));
    }
    vec_push(&detail->walked, 0);
    uint32_t first = (uint32_t)detail->walked.len;
    detail->stamp++;
    for (uint32_t id = path; id != PATH_ROOT; id = profile_path(detail->profile, id)->parent) {
        uint32_t function = detail->of_location[profile_path(detail->profile, id)->location];
        if (function != NO_FUNCTION &&
            TAKE(detail->stamps[function], detail->stamp) != detail->stamp)
            vec_push(&detail->walked, function);
    }
    detail->walked.items[first - 1] = (uint32_t)detail->walked.len - first;
    return detail->of_path[path] = first;
}
