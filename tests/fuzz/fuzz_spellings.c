/* What people type. The input is a letter that says what the rest is meant to be, and the text.
 * Events are those of the sysfs under the working directory. */
#include <math.h>

#include "base/clock.h"
#include "base/quantity.h"
#include "bundle.h"
#include "condition/condition.h"
#include "config/config.h"
#include "kernel/events.h"
#include "parse/window.h"
#include "store/marks.h"

/* The morning after the clocks went forward in most of Europe. */
#define NOW_USEC (INT64_C(1774771200) * USEC_PER_SEC)

static int read_duration(const char *text, struct error *err) {
    int64_t ns = 0;
    int r = duration_parse(text, &ns, err);
    require(ns >= 0, "%s", text);
    return r;
}

static int read_size(const char *text, struct error *err) {
    int64_t bytes = 0;
    int r = size_parse(text, &bytes, err);
    require(bytes >= 0, "%s", text);
    return r;
}

/* A line for each option; an empty one is an option not given. */
static int read_window(const char *text, struct error *err) {
    AUTO_FREE char *lines = xstrdup(text);
    char *rest = lines;
    struct window_text typed;
    const char **options[] = {&typed.since, &typed.until, &typed.at, &typed.length, &typed.last};
    for (size_t i = 0; i < ARRAY_LEN(options); i++) {
        const char *line = strsep(&rest, "\n");
        *options[i] = line && line[0] ? line : NULL;
    }
    AUTO_JSON json_object *parameters = json_object_new_object();
    AUTO_JSON json_object *marks =
        json_tokener_parse("[{'name':'deploy','time_usec':1},{'name':'Deploy','time_usec':2}]");
    struct window_request request;
    int r = window_request_parse(&typed, NOW_USEC, &request, err);
    if (r >= 0 && window_request_needs_marks(&request))
        r = window_request_find_marks(&request, marks, err);
    return r < 0 ? r : window_request_resolve(&request, NOW_USEC, parameters, err);
}

static int read_mark(const char *text, struct error *err) {
    AUTO_FREE char *name = NULL;
    return mark_name_parse(text, &name, err);
}

/* A session keeps an event by its usual spelling, which must mean the same after a restart. */
static int read_events(const char *text, struct error *err) {
    AUTO(vec_free) struct events events = {};
    int r = events_parse(".", text, &events, err);
    if (r < 0)
        return r;
    vec_foreach(event, &events.all) {
        AUTO(vec_free) struct events again = {};
        struct error why;
        require(events_parse(".", event_spelling(event), &again, &why) >= 0, "%s", why.message);
        require(event_same(event, again.all.items) && streq(event->name, again.all.items->name),
                "%s", event->name);
    }
    return 0;
}

/* So does a trigger its condition. */
static int read_condition(const char *text, struct error *err) {
    struct condition first, again;
    struct error why;
    int r = condition_parse(text, &first, err);
    if (r < 0)
        return r;
    require(condition_parse(first.text, &again, &why) >= 0, "%s: %s", first.text, why.message);
    require(streq(first.text, again.text) && streq(first.subject, again.subject) &&
                first.kind == again.kind && first.signals == again.signals &&
                first.for_ns == again.for_ns &&
                fabs(first.threshold - again.threshold) <= first.threshold * 1e-6,
            "\"%s\" becomes \"%s\" and then \"%s\"", text, first.text, again.text);
    return 0;
}

static int read_config(const char *text, struct error *err) {
    AUTO_CLOSE int fd = file_of(cursor_over(text, strlen(text)));
    AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", fd);
    AUTO(config_free) struct config config;
    config_init(&config);
    return config_read(&config, path, err);
}

static const struct {
    char letter;
    int (*read)(const char *text, struct error *err);
} readers[] = {
    {'d', read_duration}, {'s', read_size},   {'w', read_window},    {'m', read_mark},
    {'e', read_events},   {'c', read_config}, {'t', read_condition},
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes) {
    AUTO_FREE char *text = text_of(cursor_over(data, size_bytes));
    for (size_t i = 0; i < ARRAY_LEN(readers); i++) {
        struct error err = {};
        if (text[0] == readers[i].letter && readers[i].read(text + 1, &err) < 0)
            require(err.message[0], "\"%s\" is refused without a reason", text);
    }
    return 0;
}
