#include "query/metadata.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/human.h"

void metadata_free(struct metadata *metadata) {
    strings_free(&metadata->text);
    vec_free(&metadata->hosts);
    vec_free(&metadata->events);
    vec_free(&metadata->recorded_events);
    table_free(&metadata->losses);
    vec_free(&metadata->timed_losses);
    vec_free(&metadata->gaps);
    vec_free(&metadata->warnings);
    table_free(&metadata->exits);
    vec_free(&metadata->unmatched.candidates);
}

static const char *keep_if_known(struct metadata *metadata, const char *text) {
    return text && text[0] ? strings_keep(&metadata->text, text) : NULL;
}

void metadata_set_machine(struct metadata *metadata, const char *host, const char *kernel,
                          const char *machine) {
    metadata->host = keep_if_known(metadata, host);
    metadata->kernel = keep_if_known(metadata, kernel);
    metadata->machine = keep_if_known(metadata, machine);
}

uint32_t metadata_add_event(struct metadata *metadata, const char *name, const char *unit) {
    uint32_t id = (uint32_t)metadata->events.len;
    vec_push(&metadata->events, {.name = strings_keep(&metadata->text, name),
                                 .unit = strings_keep(&metadata->text, unit),
                                 .leader = id});
    return id;
}

void metadata_add_loss(struct metadata *metadata, enum loss_kind kind, uint64_t count,
                       const char *cause) {
    if (count == 0)
        return;
    struct loss_total total = {.key = {kind, strings_intern(&metadata->text, cause)}};
    table_put(&metadata->losses, &total.key, NULL)->count += count;
}

void metadata_add_timed_loss(struct metadata *metadata, int64_t time_usec, enum loss_kind kind,
                             uint64_t count, const char *cause) {
    metadata_add_loss(metadata, kind, count, cause);
    vec_push(&metadata->timed_losses,
             {time_usec, {{kind, strings_intern(&metadata->text, cause)}, count}});
}

void metadata_add_exit(struct metadata *metadata, int32_t pid, int32_t tid, int64_t time_usec) {
    struct exit_key key = {pid, tid};
    struct exit_time *exit = table_put(&metadata->exits, &key, NULL);
    exit->time_usec = MAX(exit->time_usec, time_usec);
}

static void add_gap(struct metadata *metadata, int64_t since_usec, int64_t until_usec, bool partial,
                    const char *cause) {
    struct gap gap = {MAX(since_usec, metadata->since_usec), MIN(until_usec, metadata->until_usec),
                      .partial = partial};
    if (gap.since_usec < gap.until_usec)
        vec_push(&metadata->gaps, gap)->cause = strings_keep(&metadata->text, cause);
}

void metadata_add_gap(struct metadata *metadata, int64_t since_usec, int64_t until_usec,
                      const char *cause) {
    add_gap(metadata, since_usec, until_usec, false, cause);
}

void metadata_add_partial_gap(struct metadata *metadata, int64_t since_usec, int64_t until_usec,
                              const char *cause) {
    add_gap(metadata, since_usec, until_usec, true, cause);
}

void metadata_warn(struct metadata *metadata, const char *format, ...) {
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);

    const char *kept = strings_keep(&metadata->text, text);
    vec_foreach(warning, &metadata->warnings) {
        if (*warning == kept)
            return;
    }
    vec_push(&metadata->warnings, kept);
}

void metadata_warn_of_other_events(struct metadata *metadata, uint32_t shown) {
    const struct event_info *first = NULL;
    uint64_t events = 0, samples = 0;
    vec_foreach(event, &metadata->events) {
        if (event->samples && event != &metadata->events.items[shown]) {
            first = first ?: event;
            events++;
            samples += event->samples;
        }
    }
    if (first)
        metadata_warn(
            metadata, "this shows one event, %s, and leaves out %s of %s; choose with --event",
            metadata->events.items[shown].name, human_counted((int64_t)samples, "sample").text,
            events > 1 ? human_counted((int64_t)events, "other event").text : first->name);
}

static int compare_gaps(const void *a, const void *b, void *context) {
    const struct gap *left = a, *right = b;
    return COMPARE(left->since_usec, right->since_usec) ?: strcmp(left->cause, right->cause);
}

typedef VEC(struct gap) gap_list;

/* Of the sorted gaps of one kind, joins those of one cause that touch. Where causes differ, the
 * earlier gap keeps the time that they share. */
static void join_gaps(const struct metadata *metadata, bool partial, gap_list *joined) {
    vec_foreach(gap, &metadata->gaps) {
        struct gap *last = joined->len ? vec_last(joined) : NULL;
        if (gap->partial != partial || (last && gap->until_usec <= last->until_usec))
            continue;
        if (last && gap->since_usec <= last->until_usec && streq(gap->cause, last->cause)) {
            last->until_usec = gap->until_usec;
            continue;
        }
        int64_t since_usec = last ? MAX(gap->since_usec, last->until_usec) : gap->since_usec;
        vec_push(joined, *gap)->since_usec = since_usec;
    }
}

void metadata_finish(struct metadata *metadata) {
    AUTO(vec_free) gap_list total = {};
    AUTO(vec_free) gap_list partial = {};
    vec_sort(&metadata->gaps, compare_gaps, NULL);
    if (metadata->hosts.len)
        return;
    join_gaps(metadata, false, &total);
    join_gaps(metadata, true, &partial);

    metadata->gaps.len = 0;
    metadata->recorded_usec = MAX(metadata->until_usec - metadata->since_usec, 0);
    vec_foreach(gap, &total) {
        vec_push(&metadata->gaps, *gap);
        metadata->recorded_usec -= gap->until_usec - gap->since_usec;
    }
    /* A partial gap keeps only the time that is in no total one. */
    size_t next = 0;
    vec_foreach(gap, &partial) {
        while (gap->since_usec < gap->until_usec) {
            while (next < total.len && total.items[next].until_usec <= gap->since_usec)
                next++;
            struct gap hole =
                next < total.len ? total.items[next] : (struct gap){INT64_MAX, INT64_MAX};
            if (gap->since_usec < hole.since_usec)
                vec_push(&metadata->gaps, *gap)->until_usec = MIN(gap->until_usec, hole.since_usec);
            gap->since_usec = hole.until_usec;
        }
    }
    vec_sort(&metadata->gaps, compare_gaps, NULL);
}

uint64_t metadata_lost(const struct metadata *metadata, enum loss_kind kind) {
    uint64_t count = 0;
    vec_foreach(loss, &metadata->losses) {
        if (loss->key.kind == kind)
            count += loss->count;
    }
    return count;
}
