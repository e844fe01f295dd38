#include "query/engine/unmatched.h"

#include "base/buffer.h"
#include "base/human.h"
#include "base/json.h"
#include "base/suggest.h"
#include "kernel/cgroup_path.h"
#include "query/counting.h"
#include "store/layout.h"

#define MAX_CANDIDATES 20
#define MAX_CANDIDATES_IN_WORDS 5
#define MAX_ITEMS_IN_WORDS 4 /* of a filter; and only these are looked for among near names */
#define MAX_NAME_BYTES 100
#define MAX_SESSION_FILE_BYTES MIB
#define FAR SIZE_MAX

struct candidate {
    const struct miss *miss;
    const char *text; /* NULL for a number */
    size_t distance;
};

struct candidates {
    VEC(struct candidate) all;
};

static void append_items(struct buffer *out, const struct query *query, enum filter_kind kind) {
    size_t count = query_filter_length(query, kind);
    for (size_t i = 0; i < MIN(count, MAX_ITEMS_IN_WORDS); i++) {
        buffer_put_text(out, i ? "," : "");
        if (filter_takes_numbers(kind))
            buffer_printf(out, "%" PRId64, query_numbers(query, kind)->sorted.items[i]);
        else
            buffer_printf(out, "%.*s", MAX_NAME_BYTES,
                          query_patterns(query, kind)->patterns.items[i]);
    }
    buffer_put_text(out, count > MAX_ITEMS_IN_WORDS ? ",..." : "");
}

/* A name that holds what was typed, as Cart::total holds total, is as near as one with a typo. */
static size_t distance_of(const char *pattern, const char *name) {
    AUTO_FREE char *typed = xstrdup(pattern + strspn(pattern, "*"));
    typed[strcspn(typed, "*")] = '\0';
    struct suggestion suggestion = {typed};
    suggestion_offer(&suggestion, name);
    if (strlen(typed) >= 3 && strcasestr(name, typed))
        return strcasecmp(name, typed) != 0;
    return suggestion.best ? suggestion.distance : FAR;
}

/* People leave out a directory, a pod's namespace, a unit's suffix and a container's user. */
static size_t distance_in_filter(enum filter_kind kind, const char *pattern, const char *name) {
    if (kind == FILTER_DSOS)
        return distance_of(basename(pattern), basename(name));
    if (kind > FILTER_PODS)
        return distance_of(pattern, name);
    AUTO_FREE char *stem = xstrdup(basename(name));
    if (unit_has_suffix(stem) && !unit_has_suffix(pattern))
        *strrchr(stem, '.') = '\0';
    if (!strchr(pattern, '@'))
        stem[strcspn(stem, "@")] = '\0';
    return distance_of(basename(pattern), stem);
}

static int compare_candidates(const void *a, const void *b, void *context) {
    const struct candidate *left = a, *right = b;
    int order = COMPARE(left->distance, right->distance)
                    ?: COMPARE(right->miss->samples, left->miss->samples);
    if (order)
        return order;
    return left->text ? strcmp(left->text, right->text)
                      : COMPARE(left->miss->key, right->miss->key);
}

/* The nearest first, and then those with most samples. */
static struct candidates rank(const struct misses *misses, const struct query *query) {
    enum filter_kind kind = misses->reached;
    struct candidates candidates = {};
    vec_foreach(miss, &misses->values) {
        if (kind == FILTER_CPUS && miss->key == UINT32_MAX)
            continue;
        struct candidate *candidate = vec_push(&candidates.all, {miss, NULL, FAR});
        if (filter_takes_numbers(kind))
            continue;
        const char *text = candidate->text = strings_text(&misses->text, (uint32_t)miss->key);
        for (size_t i = 0; i < MIN(query_filter_length(query, kind), MAX_ITEMS_IN_WORDS); i++) {
            const char *pattern = query_patterns(query, kind)->patterns.items[i];
            size_t distance = distance_in_filter(kind, pattern, text);
            candidate->distance = MIN(candidate->distance, distance);
        }
    }
    vec_sort(&candidates.all, compare_candidates, NULL);
    return candidates;
}

static void append_candidates(struct buffer *out, const struct misses *misses,
                              const struct candidates *candidates) {
    const struct candidate *all = candidates->all.items;
    bool are_near = all[0].distance != FAR;
    size_t count = 0;
    while (count < MIN(candidates->all.len, MAX_CANDIDATES_IN_WORDS) &&
           (all[count].distance != FAR) == are_near)
        count++;
    buffer_put_text(out, are_near ? " Did you mean " : " These would match: ");
    for (size_t i = 0; i < count; i++) {
        buffer_put_text(out, i == 0 ? "" : are_near && i + 1 == count ? " or " : ", ");
        if (all[i].text)
            buffer_printf(out, "%.*s", MAX_NAME_BYTES, all[i].text);
        else
            buffer_printf(out, "%" PRId64, all[i].miss->key);
        if (!all[i].text && misses->reached != FILTER_CPUS)
            buffer_printf(out, " (%s)", strings_text(&misses->text, all[i].miss->comm));
    }
    if (!are_near && candidates->all.len > count)
        buffer_printf(out, " and %s more",
                      human_count((int64_t)(candidates->all.len - count)).text);
    buffer_put_text(out, are_near ? "?" : ".");
}

static bool has_callees(const struct metadata *metadata) {
    vec_foreach(event, &metadata->events) {
        if (event->left_out.in_callees.samples)
            return true;
    }
    return false;
}

static void blame_filter(struct profile *profile, const struct query *query, const char *noun,
                         struct buffer *out) {
    const struct misses *misses = &profile->misses;
    struct metadata *metadata = &profile->metadata;
    enum filter_kind kind = misses->reached;
    metadata->unmatched.what = "filter";
    metadata->unmatched.parameter = filter_names[kind].parameter;
    buffer_printf(out, "No %s", noun);
    const char *joint = " with";
    for (enum filter_kind earlier = 0; earlier < kind; earlier++)
        if (query_filter_length(query, earlier)) {
            buffer_printf(out, "%s --%s ", TAKE(joint, ""), filter_names[earlier].option);
            append_items(out, query, earlier);
        }
    if (kind == FILTER_SERVICES)
        buffer_put_text(out, " in this window is of a unit, container, pod or process called ");
    else
        buffer_printf(out, " in this window matches --%s ", filter_names[kind].option);
    append_items(out, query, kind);
    buffer_put_u8(out, '.');

    AUTO(vec_free) struct candidates candidates = rank(misses, query);
    for (size_t i = 0; i < MIN(candidates.all.len, MAX_CANDIDATES); i++) {
        const struct candidate *candidate = &candidates.all.items[i];
        AUTO_FREE char *number = xasprintf("%" PRId64, candidate->miss->key);
        vec_push(&metadata->unmatched.candidates,
                 strings_keep(&metadata->text, candidate->text ?: number));
    }
    bool is_caller = kind == FILTER_SYMS && has_callees(metadata);
    if (is_caller)
        buffer_put_text(out, " It was seen only as a caller.");
    else if (misses->thread)
        buffer_printf(out, " %d is a thread of process %d; use --tid for a thread.", misses->thread,
                      misses->thread_pid);
    else if (candidates.all.len)
        append_candidates(out, misses, &candidates);
    else if (kind == FILTER_CPUS)
        buffer_put_text(out, " The samples do not say which CPU they are from; perf record stores "
                             "that with --sample-cpu.");
    else if (kind == FILTER_UIDS)
        buffer_put_text(out, " The recording does not say who ran its tasks; perf.data and the "
                             "sessions of perfd's earlier releases do not.");
    else if (kind <= FILTER_PODS && misses->has_cgroups)
        buffer_printf(out, " None of them is known to be in any %s.", filter_names[kind].option);
    if (kind >= FILTER_SERVICES && kind <= FILTER_PODS && !misses->has_cgroups)
        buffer_put_text(out, " The recording has no cgroups; perf record stores them with "
                             "--all-cgroups.");
    if (misses->has_unnamed_code && !is_caller)
        buffer_put_text(out, " Some of the code has no names; a report without the filter says "
                             "why.");
    if (metadata->languages && kind >= FILTER_DSOS && query->frames != FRAMES_ALL && !is_caller)
        buffer_printf(out, " The frames of a %s are left out; --frames all has them.",
                      query->frames == FRAMES_MIXED ? "language's runtime" : "language");
}

static void append_span(struct buffer *out, int64_t since_usec, int64_t until_usec,
                        bool no_wall_clock) {
    buffer_printf(out, "recording runs from %s%s", human_span(since_usec, until_usec).text,
                  no_wall_clock ? ", by a clock that is not the time of day" : "");
}

int unmatched_refuse_window(struct source *source, const char *cause, bool no_wall_clock,
                            struct error *err) {
    AUTO(buffer_free) struct buffer text = {};
    buffer_printf(&text, "nothing was recorded in that window%s%s", cause ? ": " : "", cause ?: "");
    int64_t since_usec, until_usec;
    if (source_span(source, &since_usec, &until_usec, NULL) >= 0 && since_usec < until_usec) {
        buffer_put_text(&text, "; the ");
        append_span(&text, since_usec, until_usec, no_wall_clock);
    }
    return error_set(err, ERROR_NO_DATA, "%s", buffer_text(&text));
}

const char *unmatched_read_target(struct tree *tree, struct metadata *metadata) {
    struct tree_file file = {};
    if (tree->ops->open(tree, SESSION_FILE, &file) < 0)
        return "";
    AUTO(buffer_free) struct buffer text = {};
    buffer_put(&text, file.bytes.at, MIN(file.bytes.left, MAX_SESSION_FILE_BYTES));
    tree_file_release(&file);
    AUTO_JSON json_object *session = json_tokener_parse(buffer_text(&text));
    return strings_keep(&metadata->text, json_get_text(session, "target", ""));
}

char *unmatched_describe_target(const char *target) {
    return xasprintf("No task matched the session's target in this window%s%s.",
                     target[0] ? ": " : "", target);
}

/* For a window in which there was nothing for the filters to reject. A whole session without a
 * sample needs no excuse, since it had tasks and they were idle; and a gap speaks for itself. */
static void blame_window(struct metadata *metadata, struct source *source, struct buffer *out) {
    int64_t since_usec = 0, until_usec = 0;
    bool is_part = source_span(source, &since_usec, &until_usec, NULL) >= 0 &&
                   (since_usec < metadata->since_usec || until_usec > metadata->until_usec);
    if ((!is_part && source->tree) || metadata->gaps.len)
        return;
    metadata->unmatched.what = "window";
    buffer_put_text(out, is_part ? "This window was recorded, but no sample lies in it. The "
                                 : "No input has a sample");
    if (is_part)
        append_span(out, since_usec, until_usec, metadata->no_wall_clock);
    buffer_put_u8(out, '.');
}

static void explain_emptiness(struct profile *profile, struct source *source,
                              const struct query *query) {
    struct metadata *metadata = &profile->metadata;
    const struct misses *misses = &profile->misses;
    /* Counts are exact, so for a task that the filters pass, zero is an answer. */
    bool is_counted =
        query->counting && query->counting->counters.len && !query->counting->keeps_samples;
    AUTO(buffer_free) struct buffer text = {};
    if (misses->any) {
        if (query_filter_length(query, misses->reached))
            blame_filter(profile, query, is_counted ? "count" : "sample", &text);
    } else if (metadata->vacant_target) {
        AUTO_FREE char *sentence = unmatched_describe_target(metadata->vacant_target);
        metadata->unmatched.what = "target";
        buffer_put_text(&text, sentence);
    } else if (!is_counted) {
        blame_window(metadata, source, &text);
    }
    if (text.len)
        metadata->unmatched.message = strings_keep(&metadata->text, buffer_text(&text));
}

static void point_to_under(struct profile *profile, const struct query *query) {
    struct metadata *metadata = &profile->metadata;
    const struct event_info *event = &metadata->events.items[profile_main_event(profile)];
    struct amount more = event->left_out.in_callees;
    if (more.total <= event->total)
        return;
    amount_add(&more, (struct amount){event->samples, event->total});
    AUTO(buffer_free) struct buffer names = {};
    append_items(&names, query, FILTER_SYMS);
    const char *quote = strpbrk(buffer_text(&names), " *?[]()<>&$;|") ? "'" : "";
    bool is_time = streq(event->unit, "ns");
    metadata_warn(
        metadata,
        "--sym keeps only what ran in the function itself: %s of its %s%s%s. Use --under %s%s%s "
        "to include what it calls.",
        human_amount((int64_t)MIN(event->total, INT64_MAX), event->unit).text,
        human_amount((int64_t)MIN(more.total, INT64_MAX), event->unit).text, is_time ? "" : " ",
        is_time ? "" : event->name, quote, buffer_text(&names), quote);
}

static void warn_of_other_threads(struct metadata *metadata, const struct services *services) {
    vec_foreach(service, &services->all) {
        if (service->kind == SERVICE_PROCESS && service->lacks_titles)
            metadata_warn(metadata,
                          "if %.*s has threads of other names, they are left out where no title "
                          "was stored; --pid has all of a process",
                          MAX_NAME_BYTES, service->name);
    }
}

void unmatched_explain(struct profile *profile, struct source *source, const struct query *query) {
    if (query->services)
        warn_of_other_threads(&profile->metadata, query->services);
    if (profile->samples == 0)
        explain_emptiness(profile, source, query);
    if (query->points_to_under && query->syms.patterns.len && profile->metadata.events.len)
        point_to_under(profile, query);
}
