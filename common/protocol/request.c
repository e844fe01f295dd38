#include "protocol/request.h"

#include "base/clock.h"
#include "kernel/cgroup_path.h"

/* Far beyond any date, and small enough that no difference of two overflows. */
#define MAX_INSTANT_USEC (INT64_MAX / 4)
#define DEFAULT_COLUMNS 100

int request_int(json_object *parameters, const char *name, int64_t least, int64_t most,
                int64_t *ret, struct error *err) {
    if (!json_get(parameters, name))
        return 0;
    int64_t value = json_get_int(parameters, name, 0);
    if (value < least || value > most)
        return error_parameter(err, name,
                               "%s must be from %" PRId64 " to %" PRId64 ", not %" PRId64, name,
                               least, most, value);
    *ret = value;
    return 0;
}

static int read_window(json_object *parameters, struct source *source, struct query *query,
                       struct error *err) {
    int64_t last_ns = 0;
    int r = request_int(parameters, "since_usec", -MAX_INSTANT_USEC, MAX_INSTANT_USEC,
                        &query->since_usec, err);
    if (r >= 0)
        r = request_int(parameters, "until_usec", -MAX_INSTANT_USEC, MAX_INSTANT_USEC,
                        &query->until_usec, err);
    if (r >= 0)
        r = request_int(parameters, "last_ns", NS_PER_USEC, INT64_MAX, &last_ns, err);
    if (r < 0)
        return r;
    if (query->since_usec >= query->until_usec)
        return error_parameter(err, "until_usec", "the window must end after it starts");
    if (last_ns == 0)
        return 0;
    if (query->since_usec != INT64_MIN)
        return error_parameter(err, "last_ns", "give last_ns or since_usec, not both");

    int64_t start_usec, end_usec = query->until_usec;
    if (end_usec == INT64_MAX) {
        r = source_span(source, &start_usec, &end_usec, err);
        /* Once the clock has been set back, older samples can have times that are yet to come. */
        if (r >= 0 && source->present_usec && source->present_usec < end_usec)
            end_usec = query->until_usec = source->present_usec;
    }
    if (r >= 0)
        query->since_usec = end_usec - last_ns / NS_PER_USEC;
    return r;
}

static void read_numbers(json_object *list, struct number_filter *filter) {
    for (size_t i = 0; i < json_length(list); i++)
        vec_push(&filter->sorted, json_object_get_int64(json_at(list, i)));
    number_filter_finish(filter);
}

static int read_patterns(json_object *parameters, const char *name, struct pattern_filter *filter,
                         struct error *err) {
    json_object *list = json_get(parameters, name);
    if (json_length(list) > REQUEST_MAX_PATTERNS)
        return error_parameter(err, name, "%s can have at most %d items", name,
                               REQUEST_MAX_PATTERNS);
    for (size_t i = 0; i < json_length(list); i++)
        vec_push(&filter->patterns, json_object_get_string(json_at(list, i)));
    return 0;
}

static int normalise_cgroups(struct query *query, struct error *err) {
    vec_foreach(pattern, &query->cgroups.patterns) {
        AUTO_FREE char *path = cgroup_path_normalise(*pattern);
        if (!path)
            return error_parameter(err, "cgroups", "\"%.100s\" must not contain \"..\"", *pattern);
        query->texts = query->texts ?: xnew(struct strings, 1);
        *pattern = strings_keep(query->texts, path);
    }
    return 0;
}

static int prepare_services(const struct source *source, struct query *query, struct error *err) {
    __auto_type names = &query->service_names.patterns;
    if (source->service && names->len)
        return error_parameter(err, "services",
                               "%.80s is no session, so it names a service itself; "
                               "to give several, ask the session %s",
                               source->service, source->session);
    if (names->len > SERVICES_MAX_NAMES)
        return error_parameter(err, "services", "services can have at most %d items",
                               SERVICES_MAX_NAMES);
    if (source->service)
        vec_push(names, source->service);
    query->services = names->len ? services_new(names->items, names->len) : NULL;
    return 0;
}

int request_query(json_object *parameters, struct source *source, struct query *query,
                  struct error *err) {
    for (enum filter_kind kind = 0; kind < FILTER_KINDS; kind++) {
        const char *name = filter_names[kind].parameter;
        int r = 0;
        if (filter_takes_numbers(kind))
            read_numbers(json_get(parameters, name), query_numbers(query, kind));
        else
            r = read_patterns(parameters, name, query_patterns(query, kind), err);
        if (r < 0)
            return r;
    }
    query->points_to_under = true;
    for (enum frames_mode mode = 0; frames_mode_names[mode]; mode++)
        if (streq(frames_mode_names[mode], json_get_text(parameters, "frames", "")))
            query->frames = mode;

    int64_t jobs = 0;
    int r = request_int(parameters, "jobs", 0, POOL_MAX_WORKERS, &jobs, err);
    query->jobs = (unsigned)jobs;
    if (r >= 0)
        r = normalise_cgroups(query, err);
    if (r >= 0)
        r = prepare_services(source, query, err);
    if (r >= 0)
        r = read_window(parameters, source, query, err);
    source_bound_query(source, query);
    return r;
}

int request_stat_options(json_object *parameters, struct stat_options *options, struct error *err) {
    json_object *by = json_get(parameters, "by");
    for (size_t i = 0; i < json_length(by); i++) {
        unsigned keys = 0;
        int r = stat_keys_add(&keys, json_object_get_string(json_at(by, i)), err);
        if (r < 0)
            return r;
        if (i > 0 && !keys != !options->by)
            return error_parameter(err, "by", "total cannot be combined with other keys");
        options->by |= keys;
    }
    int64_t interval_ns = 0, limit = 0;
    int r = request_int(parameters, "interval_ns", NS_PER_MSEC, INT64_MAX, &interval_ns, err);
    if (r >= 0)
        r = request_int(parameters, "limit", 0, INT64_MAX, &limit, err);
    options->interval_usec = interval_ns / NS_PER_USEC;
    options->limit = (size_t)limit;
    return r;
}

int request_timeline_options(json_object *parameters, struct timeline_options *options,
                             struct error *err) {
    int64_t interval_ns = 0, columns = DEFAULT_COLUMNS, peaks = TIMELINE_DEFAULT_PEAKS;
    int r = request_int(parameters, "interval_ns", 1, INT64_MAX, &interval_ns, err);
    if (r >= 0)
        r = request_int(parameters, "columns", 2, TIMELINE_MAX_COLUMNS, &columns, err);
    if (r >= 0)
        r = request_int(parameters, "peaks", 0, TIMELINE_MAX_PEAKS, &peaks, err);
    if (r >= 0 && interval_ns % (TIMELINE_GRAIN_USEC * NS_PER_USEC))
        return error_parameter(err, "interval_ns", "a column's length is a multiple of %d ms",
                               TIMELINE_GRAIN_USEC / 1000);
    *options = (struct timeline_options){interval_ns / NS_PER_USEC, (size_t)columns, (size_t)peaks,
                                         json_get_bool(parameters, "idle", false)};
    return r;
}

unsigned request_needs(json_object *parameters, unsigned needs) {
    needs |= (json_get_bool(parameters, "inline", false) ? NEED_INLINE : 0) |
             (json_get_bool(parameters, "titles", false) ? NEED_TITLE : 0) |
             (json_get_bool(parameters, "wakers", false) ? NEED_WAKER_STACKS : 0) |
             (json_get_bool(parameters, "memory", false) ? NEED_RESIDENT | NEED_CALLERS : 0) |
             (json_get_bool(parameters, "heap", false) ? NEED_HEAP | NEED_CALLERS : 0);
    bool is_wall = needs & NEED_ANY_WAKER || json_get_bool(parameters, "wall", false);
    return needs | (is_wall ? NEED_WALL | NEED_CALLERS : 0);
}
