#include "export/problems.h"

#include "base/buffer.h"
#include "base/clock.h"
#include "base/human.h"

#define MAX_LISTED 3

void problems_free(struct problems *problems) {
    vec_foreach(line, &problems->lines)
        free(*line);
    vec_free(&problems->lines);
}

#define note(problems, ...) vec_push(&(problems)->lines, xasprintf(__VA_ARGS__))

static const struct counter {
    const char *key;
    const char *noun, *fate;
    const char *loss; /* the `what` of the losses that give its causes */
    enum {
        NO_SHARE,
        SHARE_OF_KEPT,
        SHARE_OF_ALL
    } share;
    const char *effect;
    const char *weight; /* its field of Weight */
} counters[] = {
    {"lost_samples", "sample", "lost", "samples", SHARE_OF_ALL, "totals are too low"},
    {"lost_records", "task record", "lost", "records", NO_SHARE, "some names may be wrong"},
    {"throttled", "pause", "in sampling, forced by the kernel", NULL, NO_SHARE,
     "totals are too low; record with a lower -F"},
    {"damaged_blocks", "damaged block", "skipped", NULL, NO_SHARE, "totals are too low"},
    {"unknown_records", "record", "of an unknown kind skipped"},
    {"invalid_chains", "invalid call chain", "skipped", NULL, SHARE_OF_KEPT},
    {"truncated_stacks", "stack", "truncated", "stacks", SHARE_OF_KEPT,
     "the outer callers are missing", "truncated"},
    {"undecided_samples", "sample", "with a truncated stack left out", NULL, SHARE_OF_ALL,
     "a missing caller might match the filter, so totals may be too low", "undecided"},
    {"unnamed_samples", "sample", "without a function's name", NULL, SHARE_OF_KEPT, NULL,
     "unnamed"},
};

static int compare_hosts(const void *a, const void *b, void *key) {
    const json_object *left = *(json_object *const *)a, *right = *(json_object *const *)b;
    return COMPARE(json_get_int(right, key, 0), json_get_int(left, key, 0))
               ?: strcmp(json_get_text(left, "host", ""), json_get_text(right, "host", ""));
}

/* Of merged recordings: the hosts that have most of `key`. */
static void name_hosts(struct buffer *out, const json_object *hosts, const char *key) {
    AUTO(vec_free) VEC(json_object *) concerned = {};
    for (size_t i = 0; i < json_length(hosts); i++)
        if (json_get_int(json_at(hosts, i), key, 0) > 0)
            vec_push(&concerned, json_at(hosts, i));
    vec_sort(&concerned, compare_hosts, (void *)key);
    for (size_t i = 0; i < MIN(concerned.len, MAX_LISTED); i++)
        buffer_printf(out, "%s %s (%s)", i ? "," : ". On",
                      json_get_text(concerned.items[i], "host", ""),
                      human_count(json_get_int(concerned.items[i], key, 0)).text);
    if (concerned.len > MAX_LISTED)
        buffer_printf(out, " and %s",
                      human_counted((int64_t)concerned.len - MAX_LISTED, "more host").text);
}

/* What an event measures, as in "3% of the CPU time". */
static const char *measure_of(const json_object *weights, const json_object *weight) {
    const char *event = json_get_text(weight, "event", "");
    if (json_length(weights) > 1 || !streq(json_get_text(weight, "unit", ""), "ns"))
        return event;
    return streq(event, "wall") ? "the wall time" : "the CPU time";
}

static void add_weighed_shares(struct buffer *out, const json_object *weights,
                               const struct counter *counter) {
    size_t listed = 0;
    for (size_t i = 0; i < json_length(weights); i++) {
        const json_object *weight = json_at(weights, i);
        int64_t part = json_get_int(weight, counter->weight, 0);
        int64_t whole = json_get_int(weight, "total", 0);
        if (part <= 0 ||
            (counter->share == SHARE_OF_ALL && __builtin_add_overflow(whole, part, &whole)))
            continue;
        if (listed++ == MAX_LISTED) {
            buffer_put_text(out, "; --json has the other events");
            break;
        }
        buffer_printf(out, "%s%s of %s", listed > 1 ? ", " : " (", human_percent(part, whole).text,
                      measure_of(weights, weight));
    }
    buffer_put_text(out, listed ? ")" : "");
}

static void add_share(struct buffer *out, const json_object *quality, const struct counter *counter,
                      int64_t count) {
    if (counter->weight && json_get(quality, "weights")) {
        add_weighed_shares(out, json_get(quality, "weights"), counter);
        return;
    }
    int64_t samples = json_get_int(quality, "samples", 0);
    /* What was lost has no period, and has not met the filters. */
    if (counter->share == SHARE_OF_ALL &&
        (json_get_bool(quality, "filtered", false) || json_get(quality, "borrowed_ns") ||
         __builtin_add_overflow(samples, count, &samples)))
        return;
    if (counter->share != NO_SHARE && samples >= count)
        buffer_printf(out, " (%s)", human_percent(count, samples).text);
}

static void find_counted(struct problems *problems, const json_object *quality,
                         const struct counter *counter) {
    int64_t count = json_get_int(quality, counter->key, 0), explained = 0;
    const json_object *losses = json_get(quality, "losses");
    AUTO(buffer_free) struct buffer causes = {};
    for (size_t i = 0; counter->loss && i < json_length(losses); i++) {
        const json_object *loss = json_at(losses, i);
        if (!streq(json_get_text(loss, "what", ""), counter->loss))
            continue;
        explained += json_get_int(loss, "count", 0);
        buffer_printf(&causes, "%s %s (%s)",
                      causes.len ? "," : " Cause:", json_get_text(loss, "cause", ""),
                      human_count(json_get_int(loss, "count", 0)).text);
    }
    count = MAX(count, explained);
    if (count <= 0)
        return;

    AUTO(buffer_free) struct buffer line = {};
    buffer_printf(&line, "%s %s", human_counted(count, counter->noun).text, counter->fate);
    add_share(&line, quality, counter, count);
    if (counter->effect)
        buffer_printf(&line, ": %s", counter->effect);
    name_hosts(&line, json_get(quality, "hosts"), counter->key);
    note(problems, "%s.%s%s", buffer_text(&line), buffer_text(&causes), causes.len ? "." : "");
}

/* Such as ", 3% of the CPU time", for an entry whose total is of the main event. */
static void add_main_share(struct buffer *out, const json_object *quality,
                           const json_object *entry) {
    const json_object *weights = json_get(quality, "weights");
    const json_object *first = json_length(weights) ? json_at(weights, 0) : NULL;
    int64_t total = json_get_int(entry, "total", 0);
    if (total > 0 && first)
        buffer_printf(out, ", %s of %s", human_percent(total, json_get_int(first, "total", 0)).text,
                      measure_of(weights, first));
}

static void find_missing_frames(struct problems *problems, const json_object *quality) {
    const json_object *causes = json_get(quality, "missing_frames");
    for (size_t i = 0; i < MIN(json_length(causes), MAX_LISTED); i++) {
        const json_object *cause = json_at(causes, i);
        AUTO(buffer_free) struct buffer share = {};
        add_main_share(&share, quality, cause);
        note(problems,
             streq(json_get_text(cause, "what", ""), "name")
                 ? "A %s frame has no name (%s%s): %s"
                 : "The %s frames are missing (%s%s): %s",
             json_get_text(cause, "language", ""),
             human_counted(json_get_int(cause, "samples", 0), "sample").text, buffer_text(&share),
             json_get_text(cause, "cause", ""));
    }
    if (json_length(causes) > MAX_LISTED)
        note(problems, "Frames are missing for %s; --json lists them.",
             human_counted((int64_t)json_length(causes) - MAX_LISTED, "more cause").text);
    AUTO(buffer_free) struct buffer hosts = {};
    name_hosts(&hosts, json_get(quality, "hosts"), "missing_frame_samples");
    if (hosts.len)
        note(problems, "Frames of a language are missing in %s%s.",
             human_counted(json_get_int(quality, "missing_frame_samples", 0), "sample").text,
             buffer_text(&hosts));
}

static void find_unnamed_files(struct problems *problems, const json_object *quality) {
    const json_object *files = json_get(quality, "unnamed_files");
    for (size_t i = 0; i < MIN(json_length(files), MAX_LISTED); i++) {
        const json_object *file = json_at(files, i);
        AUTO(buffer_free) struct buffer share = {};
        add_main_share(&share, quality, file);
        note(problems, "%s (%s%s): %s", json_get_text(file, "dso", ""),
             human_counted(json_get_int(file, "samples", 0), "unnamed sample").text,
             buffer_text(&share), json_get_text(file, "cause", ""));
    }
    if (json_length(files) > MAX_LISTED)
        note(problems, "Names are missing in %s; --json lists them.",
             human_counted((int64_t)json_length(files) - MAX_LISTED, "more file").text);
}

static void find_gaps(struct problems *problems, const json_object *gaps) {
    int64_t unlisted_usec = 0;
    for (size_t i = 0; i < json_length(gaps); i++) {
        const json_object *gap = json_at(gaps, i);
        int64_t since_usec = json_get_int(gap, "since_usec", 0);
        int64_t until_usec = json_get_int(gap, "until_usec", 0);
        int64_t length_ns = usec_to_ns(until_usec - since_usec);
        if (i < MAX_LISTED)
            note(problems, "A %sgap of %s%s%s, %s: %s",
                 json_get_bool(gap, "partial", false) ? "partial " : "",
                 human_duration(length_ns).text, json_get(gap, "host") ? " on " : "",
                 json_get_text(gap, "host", ""), human_span(since_usec, until_usec).text,
                 json_get_text(gap, "cause", ""));
        else
            unlisted_usec = MIN(unlisted_usec + length_ns / NS_PER_USEC, INT64_MAX / 2);
    }
    if (json_length(gaps) > MAX_LISTED)
        note(problems, "%s, of %s in all; --json lists them.",
             human_counted((int64_t)json_length(gaps) - MAX_LISTED, "more gap").text,
             human_duration(usec_to_ns(unlisted_usec)).text);
}

struct problems problems_find(const json_object *quality) {
    struct problems problems = {};
    const char *unmatched = json_get_text(json_get(quality, "unmatched"), "message", NULL);
    if (unmatched)
        note(&problems, "%s", unmatched);
    find_gaps(&problems, json_get(quality, "gaps"));
    for (size_t i = 0; i < ARRAY_LEN(counters); i++)
        find_counted(&problems, quality, &counters[i]);
    int64_t unattributed_ns = json_get_int(quality, "unattributed_ns", 0);
    if (unattributed_ns > 0)
        note(&problems, "Readings were lost for %s of CPU time: its counts are in no row.",
             human_duration(unattributed_ns).text);
    int64_t borrowed_ns = json_get_int(quality, "borrowed_ns", 0);
    if (borrowed_ns > 0)
        note(&problems,
             "Switches were too frequent to copy every stack: %s of waits are under those of "
             "similar ones. The totals are exact.",
             human_duration(borrowed_ns).text);
    find_missing_frames(&problems, quality);
    find_unnamed_files(&problems, quality);
    const json_object *warnings = json_get(quality, "warnings");
    for (size_t i = 0; i < json_length(warnings); i++)
        note(&problems, "%s", json_object_get_string(json_at(warnings, i)) ?: "");
    return problems;
}
