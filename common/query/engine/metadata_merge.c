/* What several recordings cover and miss together. Time counts as recorded if any of them has it,
 * and whatever one is missing is told with its host. */
#include "base/buffer.h"
#include "query/engine/profile_merge.h"
#include "query/engine/unmatched.h"

#define MAX_NAMES_LISTED 3

void fleet_warn(struct fleet *fleet, const char *name, const char *text) {
    struct facts *facts = &fleet->profile->facts;
    uint32_t key = strings_intern(&facts->text, text);
    struct fleet_warning *warning = table_put(&fleet->warnings, &key, NULL);
    const char *kept = strings_keep(&facts->text, name);
    if (warning->names.len == 0 || *vec_last(&warning->names) != kept)
        vec_push(&warning->names, kept);
}

/* A recording may have two events of one name, which stay apart. */
static void add_events(struct facts *whole, const struct facts *part, uint16_t *ret_events) {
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
            id = facts_add_event(whole, event->name, event->unit);
        ret_events[i] = (uint16_t)id;
        struct event_info *sum = &whole->events.items[id];
        if (id >= known && event->leader < i)
            sum->leader = ret_events[event->leader];
        sum->selected = event->selected;
        sum->samples += event->samples;
        sum->total += event->total;
        sum->truncated_total += event->truncated_total;
        sum->unnamed_total += event->unnamed_total;
        left_out_add(&sum->left_out, &event->left_out);
    }
}

static void add_times(struct fleet *fleet, const struct facts *part, const char *host,
                      const char *session) {
    struct facts *whole = &fleet->profile->facts;
    struct recorded_span span = {part->since_usec, part->until_usec, host,
                                 strings_keep(&whole->text, session), !part->no_wall_clock};
    vec_push(&fleet->windows, span);
    vec_foreach(gap, &part->gaps) {
        vec_push(&whole->gaps,
                 {gap->since_usec, gap->until_usec, strings_keep(&whole->text, gap->cause), host});
        vec_push(&fleet->recorded, span)->until_usec = gap->since_usec;
        span.since_usec = MAX(span.since_usec, gap->until_usec);
    }
    vec_push(&fleet->recorded, span);
}

uint32_t fleet_add_facts(struct fleet *fleet, const struct profile *part, const char *name,
                         const char *session, uint16_t *ret_events) {
    struct facts *whole = &fleet->profile->facts;
    const struct facts *own = &part->facts;
    uint32_t number = strings_intern(&fleet->host_names, own->host ?: name);
    if (number == whole->hosts.len)
        vec_push(&whole->hosts, {strings_keep(&whole->text, own->host ?: name)});
    struct host_quality *host = &whole->hosts.items[number];
    host->inputs++;
    host->samples += part->samples;
    host->truncated_stacks += part->truncated_stacks;
    host->unnamed_samples += part->unnamed_samples;
    host->damaged_blocks += own->damaged_blocks;
    whole->damaged_blocks += own->damaged_blocks;
    whole->borrowed_ns += own->borrowed_ns;
    vec_foreach(loss, &own->losses) {
        host->lost[loss->key.kind] += loss->count;
        facts_add_loss(whole, loss->key.kind, loss->count,
                       strings_text(&own->text, loss->key.cause));
    }
    vec_foreach(exit, &own->exits) {
        struct exit_key key = {exit->key.pid, exit->key.tid, number};
        struct exit_time *latest = table_put(&whole->exits, &key, NULL);
        latest->time_usec = MAX(latest->time_usec, exit->time_usec);
    }
    vec_foreach(warning, &own->warnings)
        fleet_warn(fleet, host->name, *warning);
    if (own->vacant_target && !part->misses.any) {
        AUTO_FREE char *text = unmatched_describe_target(own->vacant_target);
        fleet_warn(fleet, host->name, text);
        fleet->vacant_parts++;
    }
    add_events(whole, own, ret_events);
    add_times(fleet, own, host->name, session);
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

static void find_overlaps(struct fleet *fleet) {
    vec_sort(&fleet->windows, compare_origins, NULL);
    for (size_t i = 1; i < fleet->windows.len; i++) {
        const struct recorded_span *window = &fleet->windows.items[i], *before = window - 1;
        if (window->host == before->host && window->session == before->session &&
            window->has_wall_clock && window->since_usec < before->until_usec)
            fleet_warn(fleet, window->host,
                       "its inputs overlap in time, so samples may count twice");
    }
}

/* Where some inputs have a wall clock, the instants of the others say nothing. */
static void find_window(struct fleet *fleet) {
    struct facts *facts = &fleet->profile->facts;
    facts->no_wall_clock = true;
    vec_foreach(window, &fleet->windows)
        facts->no_wall_clock &= !window->has_wall_clock;
    facts->since_usec = INT64_MAX;
    facts->until_usec = INT64_MIN;
    vec_sort(&fleet->windows, compare_starts, NULL);
    vec_foreach(window, &fleet->windows) {
        if (!window->has_wall_clock)
            fleet_warn(fleet, window->host,
                       "it has no wall clock, so its times do not line up with the others'");
        if (window->has_wall_clock == facts->no_wall_clock)
            continue;
        if (facts->since_usec < window->since_usec && facts->until_usec < window->since_usec)
            vec_push(&facts->gaps,
                     {facts->until_usec, window->since_usec, "no input covers this time"});
        facts->since_usec = MIN(facts->since_usec, window->since_usec);
        facts->until_usec = MAX(facts->until_usec, window->until_usec);
    }
}

static int64_t recorded_usec(struct fleet *fleet) {
    const struct facts *facts = &fleet->profile->facts;
    int64_t sum_usec = 0, counted_usec = facts->since_usec;
    vec_sort(&fleet->recorded, compare_starts, NULL);
    vec_foreach(span, &fleet->recorded) {
        int64_t since_usec = MAX(span->since_usec, counted_usec);
        if (span->until_usec > since_usec && span->has_wall_clock != facts->no_wall_clock) {
            sum_usec += span->until_usec - since_usec;
            counted_usec = span->until_usec;
        }
    }
    return sum_usec;
}

static void tell_warnings(struct fleet *fleet) {
    struct facts *facts = &fleet->profile->facts;
    vec_foreach(warning, &fleet->warnings) {
        AUTO(buffer_free) struct buffer names = {};
        for (size_t i = 0; i < MIN(warning->names.len, MAX_NAMES_LISTED); i++)
            buffer_printf(&names, "%s%s", i ? ", " : "", warning->names.items[i]);
        if (warning->names.len > MAX_NAMES_LISTED)
            buffer_printf(&names, " and %zu more", warning->names.len - MAX_NAMES_LISTED);
        facts_warn(facts, "%s: %s", buffer_text(&names), strings_text(&facts->text, warning->key));
    }
}

struct profile *fleet_finish(struct fleet *fleet) {
    if (fleet->vacant_parts == fleet->windows.len)
        fleet->profile->facts.vacant_target = "";
    find_overlaps(fleet);
    find_window(fleet);
    tell_warnings(fleet);
    facts_finish(&fleet->profile->facts);
    fleet->profile->facts.recorded_usec = recorded_usec(fleet);
    return TAKE_PTR(fleet->profile);
}
