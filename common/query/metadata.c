#include "query/metadata.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/human.h"

void facts_free(struct facts *facts) {
    strings_free(&facts->text);
    vec_free(&facts->hosts);
    vec_free(&facts->events);
    vec_free(&facts->recorded_events);
    table_free(&facts->losses);
    vec_free(&facts->timed_losses);
    vec_free(&facts->gaps);
    vec_free(&facts->warnings);
    table_free(&facts->exits);
    vec_free(&facts->unmatched.candidates);
}

static const char *keep_if_known(struct facts *facts, const char *text) {
    return text && text[0] ? strings_keep(&facts->text, text) : NULL;
}

void facts_set_machine(struct facts *facts, const char *host, const char *kernel,
                       const char *machine) {
    facts->host = keep_if_known(facts, host);
    facts->kernel = keep_if_known(facts, kernel);
    facts->machine = keep_if_known(facts, machine);
}

uint32_t facts_add_event(struct facts *facts, const char *name, const char *unit) {
    uint32_t id = (uint32_t)facts->events.len;
    vec_push(&facts->events, {.name = strings_keep(&facts->text, name),
                              .unit = strings_keep(&facts->text, unit),
                              .leader = id});
    return id;
}

void facts_add_loss(struct facts *facts, enum loss_kind kind, uint64_t count, const char *cause) {
    if (count == 0)
        return;
    struct loss_total total = {.key = {kind, strings_intern(&facts->text, cause)}};
    table_put(&facts->losses, &total.key, NULL)->count += count;
}

void facts_add_timed_loss(struct facts *facts, int64_t time_usec, enum loss_kind kind,
                          uint64_t count, const char *cause) {
    facts_add_loss(facts, kind, count, cause);
    vec_push(&facts->timed_losses,
             {time_usec, {{kind, strings_intern(&facts->text, cause)}, count}});
}

void facts_add_exit(struct facts *facts, int32_t pid, int32_t tid, int64_t time_usec) {
    struct exit_key key = {pid, tid};
    struct exit_time *exit = table_put(&facts->exits, &key, NULL);
    exit->time_usec = MAX(exit->time_usec, time_usec);
}

void facts_add_gap(struct facts *facts, int64_t since_usec, int64_t until_usec, const char *cause) {
    struct gap gap = {MAX(since_usec, facts->since_usec), MIN(until_usec, facts->until_usec)};
    if (gap.since_usec < gap.until_usec)
        vec_push(&facts->gaps, gap)->cause = strings_keep(&facts->text, cause);
}

void facts_warn(struct facts *facts, const char *format, ...) {
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);

    const char *kept = strings_keep(&facts->text, text);
    vec_foreach(warning, &facts->warnings) {
        if (*warning == kept)
            return;
    }
    vec_push(&facts->warnings, kept);
}

void facts_warn_of_other_events(struct facts *facts, uint32_t shown) {
    const struct event_info *first = NULL;
    uint64_t events = 0, samples = 0;
    vec_foreach(event, &facts->events) {
        if (event->samples && event != &facts->events.items[shown]) {
            first = first ?: event;
            events++;
            samples += event->samples;
        }
    }
    if (first)
        facts_warn(facts, "this shows one event, %s, and leaves out %s of %s; choose with --event",
                   facts->events.items[shown].name, human_counted((int64_t)samples, "sample").text,
                   events > 1 ? human_counted((int64_t)events, "other event").text : first->name);
}

static int compare_gaps(const void *a, const void *b, void *context) {
    const struct gap *left = a, *right = b;
    return COMPARE(left->since_usec, right->since_usec) ?: strcmp(left->cause, right->cause);
}

void facts_finish(struct facts *facts) {
    vec_sort(&facts->gaps, compare_gaps, NULL);
    facts->recorded_usec = MAX(facts->until_usec - facts->since_usec, 0);
    int64_t counted_usec = facts->since_usec;
    vec_foreach(gap, &facts->gaps) {
        if (gap->until_usec > counted_usec)
            facts->recorded_usec -= gap->until_usec - MAX(gap->since_usec, counted_usec);
        counted_usec = MAX(counted_usec, gap->until_usec);
    }
}

uint64_t facts_lost(const struct facts *facts, enum loss_kind kind) {
    uint64_t count = 0;
    vec_foreach(loss, &facts->losses) {
        if (loss->key.kind == kind)
            count += loss->count;
    }
    return count;
}
