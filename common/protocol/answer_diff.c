#include "protocol/answer_diff.h"

#include "base/human.h"
#include "export/flame/differential.h"
#include "protocol/replies/diff.h"
#include "protocol/replies/replies.h"
#include "protocol/request.h"

#define DEFAULT_MIN_CHANGE 0.05
#define MAX_PERCENT 1e6

struct diff_request {
    json_object *parameters;
    const struct observer *observer;
    int64_t limit;
    double fail_above; /* a share; below zero if there is none */
    bool draws;
    json_object *found[DIFF_SIDES];           /* each has its side's services, if there are any */
    json_object *side_parameters[DIFF_SIDES]; /* which the queries borrow from */
    struct query queries[DIFF_SIDES];
};

static void diff_request_free(struct diff_request *request) {
    for (enum diff_side side = 0; side < DIFF_SIDES; side++) {
        json_object_put(request->found[side]);
        query_free(&request->queries[side]);
        json_object_put(request->side_parameters[side]);
    }
}

static int read_share(json_object *parameters, const char *name, double *ret, struct error *err) {
    json_object *given = json_get(parameters, name);
    if (!given)
        return 0;
    double percent = json_object_get_double(given);
    if (!(percent >= 0 && percent <= MAX_PERCENT))
        return error_parameter(err, name, "%s must be from 0 to %.0f", name, MAX_PERCENT);
    *ret = percent / 100;
    return 0;
}

static int read_options(struct diff_request *request, struct diff_options *options,
                        struct error *err) {
    json_object *parameters = request->parameters, *sort = json_get(parameters, "sort");
    const char *basis = json_get_text(parameters, "basis", "auto");
    options->basis = streq(basis, "auto")   ? DIFF_AUTO
                     : streq(basis, "rate") ? DIFF_RATE
                                            : DIFF_TOTAL;
    options->children = json_get_bool(parameters, "children", false);
    request->draws = json_get(parameters, "format");

    int r = json_length(sort) ? 0 : sort_keys_add(&options->keys, "sym", err);
    for (size_t i = 0; r >= 0 && i < json_length(sort); i++)
        r = sort_keys_add(&options->keys, json_object_get_string(json_at(sort, i)), err);
    if (r >= 0 && json_get_bool(parameters, "wakers", false))
        r = sort_keys_add(&options->keys, "waker", err);
    if (r >= 0)
        r = request_int(parameters, "limit", 0, INT64_MAX, &request->limit, err);
    if (r >= 0)
        r = read_share(parameters, "fail_above_percent", &request->fail_above, err);
    options->min_change =
        request->fail_above < 0 ? DEFAULT_MIN_CHANGE : MIN(request->fail_above, DEFAULT_MIN_CHANGE);
    return r < 0 ? r : read_share(parameters, "min_change_percent", &options->min_change, err);
}

/* The parameters of an ordinary query: the filters that the sides share, and one side's window. */
static json_object *side_parameters(json_object *parameters, const struct diff *diff,
                                    enum diff_side side) {
    static const char *const window_keys[] = {"since_usec", "until_usec", "last_ns"};
    json_object *own = NULL, *given = json_get(parameters, diff_side_names[side]);
    json_object_deep_copy(parameters, &own, NULL);
    for (size_t i = 0; i < ARRAY_LEN(window_keys); i++)
        json_set(own, window_keys[i], json_object_get(json_get(given, window_keys[i])));
    if (!given && side == DIFF_BEFORE) {
        const struct metadata *after = &diff->profiles[DIFF_AFTER]->metadata;
        json_set_int(own, "since_usec", 2 * after->since_usec - after->until_usec);
        json_set_int(own, "until_usec", after->since_usec);
    }
    return own;
}

static int build_side(struct diff_request *request, struct diff *diff, enum diff_side side,
                      struct source *source, struct error *err) {
    json_object *own = side_parameters(request->parameters, diff, side);
    struct query query = QUERY_EVERYTHING;
    diff->options.has_windows |=
        json_get(own, "since_usec") || json_get(own, "until_usec") || json_get(own, "last_ns");
    query.observer = request->observer;
    query.keeps_namesakes = true;
    query.filter_callers = diff->options.children;
    query.needs = sort_keys_needs(&diff->options.keys) |
                  (diff->options.children || request->draws ? NEED_CALLERS : 0) |
                  (diff->options.basis || diff->options.has_windows ? 0 : DIFF_NEEDS);
    query.needs = request_needs(own, query.needs);
    int r = request_query(own, source, &query, err);
    if (r >= 0)
        r = profile_build(source, &query, &diff->profiles[side], err);
    reply_add_services(request->found[side] = json_object_new_object(), query.services);
    request->side_parameters[side] = own;
    request->queries[side] = query;
    if (r < 0 && err->kind == ERROR_NO_DATA)
        error_set(err, err->kind, "%s: %s", diff_side_names[side], err->message);
    return r;
}

/* A side that has no event cannot be compared, and a gate must not pass on a mistyped filter. */
static int check_comparable(const struct diff_request *request, const struct diff *diff,
                            struct error *err) {
    bool is_empty = !diff->profiles[DIFF_BEFORE]->samples && !diff->profiles[DIFF_AFTER]->samples;
    for (enum diff_side side = 0; side < DIFF_SIDES; side++) {
        const struct metadata *metadata = &diff->profiles[side]->metadata;
        if (metadata->unmatched.message &&
            (metadata->events.len == 0 || (is_empty && request->fail_above >= 0)))
            return error_set(err, ERROR_NO_DATA, "%s: %s", diff_side_names[side],
                             metadata->unmatched.message);
    }
    return 0;
}

/* Windows that were asked for apart can be widened into the same minute or hour. */
static int check_apart(const struct diff_request *request, struct diff *diff, struct error *err) {
    const struct query *one = &request->queries[DIFF_BEFORE],
                       *other = &request->queries[DIFF_AFTER];
    const struct metadata *before = &diff->profiles[DIFF_BEFORE]->metadata;
    struct metadata *after = &diff->profiles[DIFF_AFTER]->metadata;
    int64_t since_usec = MAX(before->since_usec, after->since_usec);
    int64_t until_usec = MIN(before->until_usec, after->until_usec);
    if (since_usec >= until_usec || !(before->resolution_usec || after->resolution_usec) ||
        MAX(one->since_usec, other->since_usec) < MIN(one->until_usec, other->until_usec))
        return 0;
    if (2 * (until_usec - since_usec) >=
        MIN(before->until_usec - before->since_usec, after->until_usec - after->since_usec))
        return error_set(err, ERROR_NO_DATA,
                         "only totals are kept of that time, so both sides would hold %s; "
                         "give longer windows, or ones that are further apart",
                         human_span(since_usec, until_usec).text);
    metadata_warn(after, "Both sides hold %s, so changes seem smaller than they were.",
                  human_span(since_usec, until_usec).text);
    return 0;
}

int answer_diff(struct source *const sources[DIFF_SIDES], json_object *parameters,
                const struct observer *observer, json_object **ret_reply, struct error *err) {
    AUTO(diff_request_free) struct diff_request request = {parameters, observer, .fail_above = -1};
    AUTO(diff_free) struct diff diff = {};
    int r = read_options(&request, &diff.options, err);
    /* The later side first, since the earlier one's window may follow from it. */
    if (r >= 0)
        r = build_side(&request, &diff, DIFF_AFTER, sources[DIFF_AFTER], err);
    if (r >= 0)
        r = build_side(&request, &diff, DIFF_BEFORE, sources[DIFF_BEFORE], err);
    if (r >= 0)
        r = check_comparable(&request, &diff, err);
    if (r >= 0)
        r = check_apart(&request, &diff, err);
    if (r >= 0)
        r = diff_compare(&diff, err);
    if (r < 0)
        return r;

    AUTO_JSON json_object *reply = json_object_new_object();
    reply_add_diff(reply, &diff, (size_t)request.limit);
    const struct diff_row *regression =
        request.fail_above < 0 ? NULL : diff_find_regression(&diff, request.fail_above);
    if (regression)
        json_set(reply, "regression", reply_diff_row(&diff, regression));
    const char *titles[DIFF_SIDES];
    for (enum diff_side side = 0; side < DIFF_SIDES; side++) {
        reply_name_diff_callers(reply, &diff, side, sources[side], &request.queries[side]);
        titles[side] = json_get_text(json_get(parameters, diff_side_names[side]), "title",
                                     sources[side]->service ?: sources[side]->session ?: diff_side_names[side]);
        json_object *services = json_get(request.found[side], "services");
        if (services)
            json_set(json_get(reply, diff_side_names[side]), "services", json_object_get(services));
        if (sources[side]->session)
            json_set_text(json_get(reply, diff_side_names[side]), "session",
                          sources[side]->session);
    }
    flame_writer *write = streq(json_get_text(parameters, "format", ""), "stacks")
                              ? flame_write_stacks
                              : flame_write_html;
    r = request.draws ? export_flame_diff(&diff, titles, write, observer, err) : 0;
    if (r >= 0)
        *ret_reply = TAKE_PTR(reply);
    return r;
}
