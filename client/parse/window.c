#include "parse/window.h"

#include "base/clock.h"
#include "base/human.h"
#include "base/quantity.h"
#include "parse/mark.h"

/* Of --at alone: the minute that a time such as 03:12 names. */
#define AT_LENGTH_NS (60 * NS_PER_SEC)

#define HALF_DAY_USEC (USEC_PER_SEC * 12 * 3600)

static int blame(const char *option, struct error *err) {
    return error_set(err, ERROR_INVALID, "--%s: %s", option, err->message);
}

static int parse_length(const char *option, const char *text, int64_t *ret_ns, struct error *err) {
    if (!text)
        return 0;
    if (duration_parse(text, ret_ns, err) < 0)
        return blame(option, err);
    if (*ret_ns < NS_PER_USEC)
        return error_set(err, ERROR_INVALID, "--%s: a window is at least 1us long", option);
    return 0;
}

static int parse_instant(struct window_mark given, int64_t now_usec, struct instant *ret,
                         struct window_mark *ret_mark, struct error *err) {
    if (!given.text || instant_parse(given.text, now_usec, ret, err) >= 0)
        return 0;
    if (!mark_may_be(given.text))
        return blame(given.option, err);
    *ret_mark = given;
    return 0;
}

static int check_combination(const struct window_text *text, struct error *err) {
    bool has_start = text->since || text->at;
    const struct {
        bool is_wrong;
        const char *message;
    } rules[] = {
        {text->last && (has_start || text->until || text->length),
         "--last counts back from the recording's end, so it takes no --since, --until, --at or "
         "--for; for a span that ends earlier, use --until TIME --for DURATION"},
        {text->since && text->at, "--at and --since both give the window's start; use one"},
        {text->length && has_start && text->until,
         "--for and --until both give the window's end; use one"},
        {text->length && !has_start && !text->until,
         "--for gives the window's length; add its start, as in --at 03:12, or use --last"},
    };
    for (size_t i = 0; i < ARRAY_LEN(rules); i++)
        if (rules[i].is_wrong)
            return error_set(err, ERROR_INVALID, "%s", rules[i].message);
    return 0;
}

int window_request_parse(const struct window_text *text, int64_t now_usec,
                         struct window_request *ret, struct error *err) {
    const char *start = text->at ? text->at : text->since;
    struct window_request request = {.has_since = start != NULL, .has_until = text->until != NULL};
    if (parse_instant((struct window_mark){text->at ? "at" : "since", start}, now_usec,
                      &request.since, &request.since_mark, err) < 0 ||
        parse_instant((struct window_mark){"until", text->until}, now_usec, &request.until,
                      &request.until_mark, err) < 0 ||
        parse_length("last", text->last, &request.last_ns, err) < 0 ||
        parse_length("for", text->length, &request.length_ns, err) < 0 ||
        check_combination(text, err) < 0)
        return -EINVAL;
    if (text->at && !text->length && !text->until)
        request.length_ns = AT_LENGTH_NS;
    *ret = request;
    return 0;
}

int window_request_of_instant(const char *option, const char *text, int64_t now_usec,
                              struct window_request *ret, struct error *err) {
    *ret = (struct window_request){.has_since = true};
    return parse_instant((struct window_mark){option, text}, now_usec, &ret->since,
                         &ret->since_mark, err);
}

bool window_request_needs_marks(const struct window_request *request) {
    return request->since_mark.text || request->until_mark.text;
}

static int find_mark(const struct window_mark *mark, const json_object *marks, struct instant *ret,
                     struct error *err) {
    if (mark->text && mark_find(marks, mark->text, &ret->usec, err) < 0)
        return blame(mark->option, err);
    return 0;
}

int window_request_find_marks(struct window_request *request, const json_object *marks,
                              struct error *err) {
    int r = find_mark(&request->since_mark, marks, &request->since, err);
    return r < 0 ? r : find_mark(&request->until_mark, marks, &request->until, err);
}

bool window_request_needs_end(const struct window_request *request) {
    return request->since.is_bare || request->until.is_bare || request->since.month ||
           request->until.month;
}

/* Taken one by one, bare times can put the end before the start: at 03:15, the latest 03:20 was
 * yesterday's. Then the bare one moves to the near side of the other. */
static int put_in_order(const struct window_request *request, int64_t *since_usec,
                        int64_t *until_usec, struct error *err) {
    int64_t since = *since_usec, until = *until_usec;
    int r = 0;
    if (request->until.is_bare)
        r = instant_next(&request->until, since, &until, err);
    else if (request->since.is_bare)
        r = instant_latest(&request->since, until - 1, &since, err);
    if (r < 0)
        return r;

    /* Most of a day, unless the clock times are in order, is more likely two times swapped. */
    bool clocks_ascend = request->since.is_bare && request->until.is_bare &&
                         request->since.usec < request->until.usec;
    if (until <= since || (until - since > HALF_DAY_USEC && !clocks_ascend))
        return error_set(err, ERROR_INVALID, "the window's end, %s, is not after its start, %s",
                         human_instant(*until_usec).text, human_instant(*since_usec).text);
    *since_usec = since;
    *until_usec = until;
    return 0;
}

static int set_window(const struct window_request *request, int64_t end_usec,
                      json_object *parameters, struct error *err) {
    int64_t since_usec = request->since.usec, until_usec = request->until.usec;
    int r = 0;
    if (request->since.is_bare)
        r = instant_latest(&request->since, end_usec, &since_usec, err);
    if (r >= 0 && request->until.is_bare)
        r = instant_latest(&request->until, end_usec, &until_usec, err);
    if (r >= 0 && request->has_since && request->has_until && until_usec <= since_usec)
        r = put_in_order(request, &since_usec, &until_usec, err);
    if (r < 0)
        return r;

    int64_t length_usec = request->length_ns / NS_PER_USEC;
    if (request->has_since || length_usec)
        json_set_int(parameters, "since_usec",
                     request->has_since ? since_usec : MAX(until_usec - length_usec, 0));
    if (request->has_until || length_usec)
        json_set_int(parameters, "until_usec",
                     request->has_until ? until_usec : since_usec + length_usec);
    if (request->last_ns)
        json_set_int(parameters, "last_ns", request->last_ns);
    return 0;
}

int window_request_resolve(const struct window_request *request, int64_t end_usec,
                           json_object *parameters, struct error *err) {
    struct window_request dated = *request;
    int r = instant_find_year(&dated.since, end_usec, err);
    if (r >= 0)
        r = instant_find_year(&dated.until, end_usec, err);
    return r < 0 ? r : set_window(&dated, end_usec, parameters, err);
}
