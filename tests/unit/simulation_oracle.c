/* The rule: in the answer about any window, every instant has exactly its true samples or lies in a
 * reported gap. And so that no answer can pass by claiming less, gaps and missing samples must lie
 * where a fault explains them. */
#include <stdio.h>

#include "base/json.h"
#include "protocol/answer.h"
#include "query/sources/stored.h"
#include "simulation.h"

/* How long before a fault its harm may begin: samples are flushed within a second, and time without
 * any within five. Each has a tick added. */
#define UNFLUSHED_SAMPLES_USEC (5 * USEC_PER_SEC / 4)
#define UNFLUSHED_TIME_USEC (11 * USEC_PER_SEC / 2)

#define WINDOWS 3

struct judge {
    const struct truth *truth;
    struct sim_disk *disk;
    char *wrong; /* the first thing that is */

    /* About the present window. */
    struct stretch asked, answered;
    stretch_list gaps;
    bool *is_listed; /* for each true sample */
    uint64_t listed, missing;
};

#define require(judge, condition, ...)                                                             \
    ((condition) || (judge)->wrong ? (void)0 : (void)((judge)->wrong = xasprintf(__VA_ARGS__)))

static bool is_within(struct stretch stretch, int64_t usec) {
    return usec >= stretch.since_usec && usec < stretch.until_usec;
}

/* The first instant from `usec` on that none of the stretches has, if each began earlier. */
static int64_t first_outside(const stretch_list *list, int64_t usec, int64_t earlier_usec) {
    for (int64_t before_usec = INT64_MIN; TAKE(before_usec, usec) != usec;) {
        vec_foreach(stretch, list) {
            if (usec >= stretch->since_usec - earlier_usec)
                usec = MAX(usec, stretch->until_usec);
        }
    }
    return usec;
}

static bool is_among(const stretch_list *list, int64_t usec, int64_t earlier_usec) {
    return first_outside(list, usec, earlier_usec) != usec;
}

static struct stretch stretch_of(json_object *object) {
    return (struct stretch){json_get_int(object, "since_usec", 0),
                            json_get_int(object, "until_usec", 0)};
}

static int collect(void *context, const void *data, size_t size_bytes, bool is_text) {
    buffer_put(context, data, size_bytes);
    return 0;
}

/* NULL if it is refused because nothing of the window was recorded. */
static json_object *ask(struct judge *judge, const char *method, const char *parameters,
                        struct buffer *output) {
    AUTO_JSON json_object *call = json_tokener_parse(parameters);
    json_set_int(call, "jobs", 1);
    if (judge->asked.since_usec) {
        json_set_int(call, "since_usec", judge->asked.since_usec);
        json_set_int(call, "until_usec", judge->asked.until_usec);
    }
    struct stored_options options = {"simulated", .until_usec = judge->truth->present_usec};
    AUTO(source_freep) struct source *source = NULL;
    json_object *reply = NULL;
    struct error err;
    int r = stored_open(&judge->disk->tree, &options, &source, &err);
    if (r >= 0)
        r = answer(source, method, call, &(struct observer){.context = output, .write = collect},
                   &reply, &err);
    require(judge, r >= 0 || err.kind == ERROR_NO_DATA, "%s failed: %s", method, err.message);
    return reply;
}

static void check_gaps(struct judge *judge, json_object *quality) {
    json_object *gaps = json_get(quality, "gaps");
    for (size_t i = 0; i < json_length(gaps); i++) {
        json_object *gap = json_at(gaps, i);
        struct stretch stretch = *vec_push(&judge->gaps, stretch_of(gap));
        int64_t usec =
            first_outside(&judge->truth->faults, stretch.since_usec, UNFLUSHED_TIME_USEC);
        require(judge, usec >= stretch.until_usec, "no fault explains %" PRId64 " in the gap %s",
                usec, json_format(gap));
        require(judge, json_get_text(gap, "cause", "")[0], "%s has no cause", json_format(gap));
    }
}

/* -1 if it is not there. Moves on to what follows it. */
static int64_t next_number(const char **line, const char *lead) {
    const char *found = strstr(*line, lead);
    char *end;
    if (!found)
        return -1;
    int64_t number = strtoll(found + strlen(lead), &end, 10);
    *line = end;
    return number;
}

/* Damage can take a sample's task or stack, but then it is in a gap and has no other instead. */
static void check_sample(struct judge *judge, const char *line) {
    const char *rest = line;
    int64_t usec = next_number(&rest, "\"time_usec\":"), pid = next_number(&rest, "\"pid\":");
    int64_t cpu = next_number(&rest, "\"cpu\":");
    size_t index = (size_t)next_number(&rest, "\"period\":") - 1;
    require(judge, index < judge->truth->samples.len, "invented: %s", line);
    if (judge->wrong)
        return;
    const struct true_sample *sample = &judge->truth->samples.items[index];
    require(judge, !TAKE(judge->is_listed[index], true), "duplicated: %s", line);
    require(judge, usec == sample->time_usec && cpu == sample->cpu,
            "moved from %" PRId64 " on CPU %u: %s", sample->time_usec, sample->cpu, line);
    require(judge, is_within(judge->asked, usec) && is_within(judge->answered, usec),
            "outside the window: %s", line);
    judge->listed++;

    bool is_whole = pid >= SIM_FIRST_PID;
    require(judge, !is_whole || pid == SIM_FIRST_PID + sample->process, "wrong task: %s", line);
    for (unsigned depth = 0; depth < SIM_DEPTH; depth++) {
        int64_t function = next_number(&rest, "\"sym\":\"f");
        is_whole &= function == true_function(index, depth);
        while (function >= 0 && depth < SIM_DEPTH && function != true_function(index, depth))
            depth++;
        require(judge, depth < SIM_DEPTH, "wrong stack: %s", line);
    }
    require(judge,
            is_whole || is_among(&judge->gaps, usec, 0) ||
                is_among(&judge->truth->repeated, usec, 0),
            "incomplete, and in no gap: %s", line);
}

/* An answer claims nothing outside its own window. Nor can it show a gap in time that it has from
 * the clock's other pass. */
static void check_missing(struct judge *judge) {
    const struct truth *truth = judge->truth;
    for (size_t i = 0; i < truth->samples.len; i++) {
        int64_t usec = truth->samples.items[i].time_usec;
        if (judge->is_listed[i] || !is_within(judge->asked, usec))
            continue;
        judge->missing++;
        require(judge,
                is_among(&judge->gaps, usec, 0) || !is_within(judge->answered, usec) ||
                    is_among(&truth->repeated, usec, 0),
                "sample %zu of %" PRId64 " is missing, and in no gap", i + 1, usec);
        require(judge, is_among(&truth->faults, usec, UNFLUSHED_SAMPLES_USEC),
                "sample %zu of %" PRId64 " is missing, and no fault explains it", i + 1, usec);
    }
}

static void check_timeline(struct judge *judge, json_object *listing) {
    AUTO_JSON json_object *timeline = ask(judge, "Timeline", "{'columns':12,'peaks':0}", NULL);
    json_object *columns = json_get(timeline, "columns");
    int64_t all_samples = 0;
    for (size_t i = 0; i < json_length(columns); i++) {
        json_object *column = json_at(columns, i);
        struct stretch stretch = stretch_of(column);
        int64_t samples = 0, total = 0;
        for (size_t index = 0; index < judge->truth->samples.len; index++) {
            if (judge->is_listed[index] &&
                is_within(stretch, judge->truth->samples.items[index].time_usec)) {
                samples++;
                total += (int64_t)index + 1;
            }
        }
        all_samples += samples;
        require(judge,
                json_get_int(column, "samples", -1) == samples &&
                    json_get_int(column, "total", -1) == total,
                "%" PRId64 " samples belong in the column %s", samples, json_format(column));
    }
    require(judge, all_samples == (int64_t)judge->listed,
            "the timeline has %" PRId64 " of %" PRIu64 " samples", all_samples, judge->listed);
    require(judge,
            json_object_equal(json_get(json_get(timeline, "quality"), "gaps"),
                              json_get(json_get(listing, "quality"), "gaps")),
            "the timeline has other gaps: %s", json_format(json_get(timeline, "quality")));
}

static void check_lost_count(struct judge *judge, json_object *quality) {
    const struct truth *truth = judge->truth;
    uint64_t lost = (uint64_t)json_get_int(quality, "lost_samples", -1);
    require(judge,
            (lost >= judge->missing || truth->has_uncounted_losses) &&
                (lost <= judge->missing || truth->has_unsure_writes),
            "%" PRIu64 " samples are missing, and %" PRIu64 " are reported lost", judge->missing,
            lost);
}

static void add_findings(const struct judge *judge, json_object *quality,
                         struct findings *findings) {
    json_object *gaps = json_get(quality, "gaps");
    findings->samples += judge->listed;
    findings->missing_samples += judge->missing;
    findings->damaged_blocks += (uint64_t)json_get_int(quality, "damaged_blocks", 0);
    findings->gaps += json_length(gaps);
    for (size_t i = 0; i < json_length(gaps); i++)
        strings_intern(&findings->causes, json_get_text(json_at(gaps, i), "cause", ""));
}

/* With `findings`, the window is the whole session. */
static void check_window(struct judge *judge, struct findings *findings) {
    AUTO(buffer_free) struct buffer lines = {};
    AUTO_JSON json_object *listing = ask(judge, "Export", "{'format':'jsonl'}", &lines);
    json_object *quality = json_get(listing, "quality");
    judge->answered = stretch_of(json_get(listing, "window"));
    judge->gaps.len = judge->listed = judge->missing = 0;
    memset(judge->is_listed, 0, judge->truth->samples.len);

    require(judge,
            listing || findings ||
                first_outside(&judge->truth->faults, judge->asked.since_usec,
                              UNFLUSHED_TIME_USEC) >= judge->asked.until_usec,
            "the window is refused, and no fault explains it");
    check_gaps(judge, quality);
    for (char *rest = buffer_text(&lines); rest && *rest;)
        check_sample(judge, strsep(&rest, "\n"));
    check_missing(judge);
    /* Samples whose event is lost are another event's, and a timeline shows one. */
    if (json_length(json_get(listing, "events")) == 1)
        check_timeline(judge, listing);
    if (findings && listing) {
        check_lost_count(judge, quality);
        add_findings(judge, quality, findings);
    }
    if (judge->wrong)
        free(TAKE(judge->wrong,
                  xasprintf("%s\nasked about %" PRId64 " to %" PRId64 "; window %s, gaps %s",
                            judge->wrong, judge->asked.since_usec, judge->asked.until_usec,
                            json_format(json_get(listing, "window")),
                            json_format(json_get(quality, "gaps")))));
}

/* A query opens only the slices that its window meets, so the edges of slices and of faults are
 * where it can go wrong. */
static int64_t telling_instant(const struct judge *judge, struct stretch whole, uint64_t *random) {
    const stretch_list *faults = &judge->truth->faults;
    int64_t usec = random_in(random, whole.since_usec, whole.until_usec);
    if (judge->disk->files.len && one_in(random, 2))
        usec = judge->disk->files.items[random_in(random, 0, (int64_t)judge->disk->files.len)]
                   .name.start_usec;
    else if (faults->len && one_in(random, 2))
        usec = faults->items[random_in(random, 0, (int64_t)faults->len)].since_usec;
    return usec + (one_in(random, 4) ? 0 : random_in(random, -2 * USEC_PER_SEC, 2 * USEC_PER_SEC));
}

char *oracle_summary(const struct truth *truth, struct sim_disk *disk) {
    struct judge judge = {truth, disk};
    AUTO_JSON json_object *reply = ask(&judge, "Report", "{'sort':['pid','sym']}", NULL);
    json_object *quality = json_get(reply, "quality");
    struct buffer text = {};
    /* Where the clock was set back, which pass a gap is put down to depends on the slices. */
    bool has_two_passes = false;
    vec_foreach(stretch, &truth->repeated)
        has_two_passes |= stretch->since_usec < stretch->until_usec;
    json_object *events = json_get(reply, "events");
    for (const char *const *unit = (const char *[]){"ns", "events", NULL}; *unit; unit++) {
        for (size_t i = 0; i < json_length(events); i++) {
            json_object *event = json_at(events, i);
            if (json_get_int(event, "samples", 0) && streq(json_get_text(event, "unit", ""), *unit))
                buffer_put_text(&text, json_format(event));
        }
    }
    buffer_printf(&text, "%s %s %s", judge.wrong ?: "", json_format(json_get(quality, "losses")),
                  has_two_passes ? "" : json_format(json_get(quality, "gaps")));
    free(judge.wrong);
    return buffer_text(&text);
}

char *oracle_judge(const struct truth *truth, struct sim_disk *disk, uint64_t *random,
                   struct findings *findings) {
    struct judge judge = {truth, disk, .asked = {0, INT64_MAX},
                          .is_listed = xnew(bool, truth->samples.len + 1)};
    struct findings unwanted = {};
    check_window(&judge, findings ?: &unwanted);
    strings_free(&unwanted.causes);
    struct stretch whole = judge.answered;
    for (int i = 0; i < WINDOWS && !judge.wrong && whole.since_usec < whole.until_usec; i++) {
        int64_t usec = telling_instant(&judge, whole, random);
        int64_t length_usec = random_in(random, 1, 20 * USEC_PER_SEC);
        usec -= one_in(random, 2) ? length_usec : 0;
        judge.asked = (struct stretch){MAX(usec, whole.since_usec),
                                       MIN(usec + length_usec, whole.until_usec)};
        if (judge.asked.since_usec < judge.asked.until_usec)
            check_window(&judge, NULL);
    }
    vec_free(&judge.gaps);
    free(judge.is_listed);
    return judge.wrong;
}
