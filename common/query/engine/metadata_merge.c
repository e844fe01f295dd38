/* What several recordings cover and miss together. Time counts as recorded if any of them has it,
 * and whatever one is missing is told with its host. */
#include "base/buffer.h"
#include "query/engine/profile_merge.h"
#include "query/engine/unmatched.h"

#define MAX_NAMES_LISTED 3

void profile_merge_warn(struct profile_merge *profile_merge, const char *name, const char *text) {
    struct metadata *metadata = &profile_merge->profile->metadata;
    uint32_t key = strings_intern(&metadata->text, text);
    struct profile_merge_warning *warning = table_put(&profile_merge->warnings, &key, NULL);
    const char *kept = strings_keep(&metadata->text, name);
    if (warning->names.len == 0 || *vec_last(&warning->names) != kept)
        vec_push(&warning->names, kept);
}

/* A recording may have two events of one name, which stay apart. */
static void add_events(struct metadata *whole, const struct metadata *part, uint16_t *ret_events) {
    size_t known = whole->events.len;
    AUTO_FREE bool *taken = xnew(bool, known);
    for (size_t i = 0; i < part->events.len; i++) {
        const struct event_info *event = &part->events.items[i];
        uint32_t id = 0;
        while (id < known && (taken[id] || !streq(whole->events.items[id].name, event->name)))
            id++;
        if (id < known)
            taken[id] = true;
        else
            id = metadata_add_event(whole, event->name, event->unit);
        ret_events[i] = (uint16_t)id;
        struct event_info *sum = &whole->events.items[id];
        if (id >= known && event->leader < i)
            sum->leader = ret_events[event->leader];
        sum->selected = event->selected;
        sum->may_skip_callers |= event->may_skip_callers;
        sum->samples += event->samples;
        sum->total += event->total;
        sum->truncated_total += event->truncated_total;
        sum->unnamed_total += event->unnamed_total;
        left_out_add(&sum->left_out, &event->left_out);
    }
}

static void add_times(struct profile_merge *profile_merge, const struct metadata *part,
                      const char *host, const char *session) {
    struct metadata *whole = &profile_merge->profile->metadata;
    struct recorded_span span = {part->since_usec, part->until_usec, host,
                                 strings_keep(&whole->text, session), !part->no_wall_clock};
    vec_push(&profile_merge->windows, span);
    vec_foreach(gap, &part->gaps) {
        vec_push(&whole->gaps, {gap->since_usec, gap->until_usec,
                                strings_keep(&whole->text, gap->cause), host, gap->partial});
        if (gap->partial)
            continue;
        vec_push(&profile_merge->recorded, span)->until_usec = gap->since_usec;
        span.since_usec = MAX(span.since_usec, gap->until_usec);
    }
    vec_push(&profile_merge->recorded, span);
}

uint32_t profile_merge_add_metadata(struct profile_merge *profile_merge, const struct profile *part,
                                    const char *name, const char *session, uint16_t *ret_events) {
    struct metadata *whole = &profile_merge->profile->metadata;
    const struct metadata *own = &part->metadata;
    uint32_t number = strings_intern(&profile_merge->host_names, own->host ?: name);
    if (number == whole->hosts.len)
        vec_push(&whole->hosts, {strings_keep(&whole->text, own->host ?: name)});
    struct host_quality *host = &whole->hosts.items[number];
    host->inputs++;
    host->samples += part->samples;
    host->truncated_stacks += part->truncated_stacks;
    host->unnamed_samples += part->unnamed_samples;
    host->missing_frame_samples += part->missing_frame_samples;
    host->damaged_blocks += own->damaged_blocks;
    whole->damaged_blocks += own->damaged_blocks;
    whole->borrowed_ns += own->borrowed_ns;
    whole->resolution_usec = MAX(whole->resolution_usec, own->resolution_usec);
    whole->lacks_wakers |= own->lacks_wakers;
    vec_foreach(loss, &own->losses) {
        host->lost[loss->key.kind] += loss->count;
        metadata_add_loss(whole, loss->key.kind, loss->count,
                          strings_text(&own->text, loss->key.cause));
    }
    vec_foreach(exit, &own->exits) {
        struct exit_key key = {exit->key.pid, exit->key.tid, number};
        struct exit_time *latest = table_put(&whole->exits, &key, NULL);
        latest->time_usec = MAX(latest->time_usec, exit->time_usec);
    }
    vec_foreach(warning, &own->warnings)
        profile_merge_warn(profile_merge, host->name, *warning);
    if (own->vacant_target && !part->misses.any) {
        AUTO_FREE char *text = unmatched_describe_target(own->vacant_target);
        profile_merge_warn(profile_merge, host->name, text);
        profile_merge->vacant_parts++;
    }
    add_events(whole, own, ret_events);
    add_times(profile_merge, own, host->name, session);
    return number;
}

static int compare_starts(const void *a, const void *b, void *context) {
    const struct recorded_span *left = a, *right = b;
    return COMPARE(left->since_usec, right->since_usec);
}

static int compare_origins(const void *a, const void *b, void *context) {
    const struct recorded_span *left = a, *right = b;
    return strcmp(left->host, right->host) ?: strcmp(left->session, right->session) ?: compare_starts(a, b, NULL);
}

static void find_overlaps(struct profile_merge *profile_merge) {
    vec_sort(&profile_merge->windows, compare_origins, NULL);
    for (size_t i = 1; i < profile_merge->windows.len; i++) {
        const struct recorded_span *window = &profile_merge->windows.items[i], *before = window - 1;
        if (window->host == before->host && window->session == before->session &&
            window->has_wall_clock && window->since_usec < before->until_usec)
            profile_merge_warn(profile_merge, window->host,
                               "its inputs overlap in time, so samples may count twice");
    }
}

/* Where some inputs have a wall clock, the instants of the others say nothing. */
static void find_window(struct profile_merge *profile_merge) {
    struct metadata *metadata = &profile_merge->profile->metadata;
    metadata->no_wall_clock = true;
    vec_foreach(window, &profile_merge->windows)
        metadata->no_wall_clock &= !window->has_wall_clock;
    metadata->since_usec = INT64_MAX;
    metadata->until_usec = INT64_MIN;
    vec_sort(&profile_merge->windows, compare_starts, NULL);
    vec_foreach(window, &profile_merge->windows) {
        if (!window->has_wall_clock)
            profile_merge_warn(
                profile_merge, window->host,
                "it has no wall clock, so its times do not line up with the others'");
        if (window->has_wall_clock == metadata->no_wall_clock)
            continue;
        if (metadata->since_usec < window->since_usec && metadata->until_usec < window->since_usec)
            vec_push(&metadata->gaps,
                     {metadata->until_usec, window->since_usec, "no input covers this time"});
        metadata->since_usec = MIN(metadata->since_usec, window->since_usec);
        metadata->until_usec = MAX(metadata->until_usec, window->until_usec);
    }
}

static int64_t recorded_usec(struct profile_merge *profile_merge) {
    const struct metadata *metadata = &profile_merge->profile->metadata;
    int64_t sum_usec = 0, counted_usec = metadata->since_usec;
    vec_sort(&profile_merge->recorded, compare_starts, NULL);
    vec_foreach(span, &profile_merge->recorded) {
        int64_t since_usec = MAX(span->since_usec, counted_usec);
        if (span->until_usec > since_usec && span->has_wall_clock != metadata->no_wall_clock) {
            sum_usec += span->until_usec - since_usec;
            counted_usec = span->until_usec;
        }
    }
    return sum_usec;
}

static void tell_warnings(struct profile_merge *profile_merge) {
    struct metadata *metadata = &profile_merge->profile->metadata;
    vec_foreach(warning, &profile_merge->warnings) {
        AUTO(buffer_free) struct buffer names = {};
        for (size_t i = 0; i < MIN(warning->names.len, MAX_NAMES_LISTED); i++)
            buffer_printf(&names, "%s%s", i ? ", " : "", warning->names.items[i]);
        if (warning->names.len > MAX_NAMES_LISTED)
            buffer_printf(&names, " and %zu more", warning->names.len - MAX_NAMES_LISTED);
        metadata_warn(metadata, "%s: %s", buffer_text(&names),
                      strings_text(&metadata->text, warning->key));
    }
}

struct profile *profile_merge_finish(struct profile_merge *profile_merge) {
    if (profile_merge->vacant_parts == profile_merge->windows.len)
        profile_merge->profile->metadata.vacant_target = "";
    find_overlaps(profile_merge);
    find_window(profile_merge);
    tell_warnings(profile_merge);
    metadata_finish(&profile_merge->profile->metadata);
    profile_merge->profile->metadata.recorded_usec = recorded_usec(profile_merge);
    return TAKE_PTR(profile_merge->profile);
}
