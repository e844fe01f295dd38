#include "protocol/answer.h"

#include "base/clock.h"
#include "export/flame/flame.h"
#include "export/formats/formats.h"
#include "export/formats/otlp_resource.h"
#include "export/snapshot/file.h"
#include "export/snapshot/import.h"
#include "protocol/replies/annotation.h"
#include "protocol/replies/breakdown.h"
#include "protocol/replies/memory.h"
#include "protocol/replies/replies.h"
#include "protocol/request.h"
#include "query/views/activities.h"

#define SNAPSHOT_DEFAULT_LIMIT 10
#define BREAKDOWN_DEFAULT_LIMIT 10
#define BREAKDOWN_DEFAULT_COLUMNS 100
#define BREAKDOWN_MAX_LIMIT 1000
#define TREE_DEFAULT_PERCENT 0.5
#define EXPLAIN_DEFAULT_USEC DAY_USEC

struct question {
    struct source *source;
    json_object *parameters;
    struct query query;
    json_object *reply;
};

static int check_packable(const struct question *question, struct error *err) {
    const struct query *query = &question->query;
    if (source_is_merged(question->source))
        return error_set(err, ERROR_INVALID, "a snapshot file holds one recording; give one -i");
    if (question->source->service)
        return error_set(err, ERROR_INVALID,
                         "a snapshot file of %.80s would hold all the rest of the session %s too; "
                         "to save that, name it, and give --service %.80s when you read the file",
                         question->source->service, question->source->session,
                         question->source->service);
    if (query_filters_from(query, 0))
        return error_set(
            err, ERROR_INVALID,
            "a snapshot file holds all of its window; give the filters when you read it");
    return 0;
}

static int answer_snapshot(struct question *question, struct error *err) {
    AUTO(output_free) struct output output = {question->query.observer};
    bool as_file = json_get_bool(question->parameters, "file", false);
    const char *code = json_get_text(question->parameters, "code", "");
    struct snapshot_contents contents = {json_get_bool(question->parameters, "titles", false),
                                         streq(code, "none")     ? SNAPSHOT_CODE_NONE
                                         : streq(code, "public") ? SNAPSHOT_CODE_PUBLIC
                                                                 : SNAPSHOT_CODE_READABLE};
    if ((contents.has_titles || code[0]) && !as_file)
        return error_parameter(err, contents.has_titles ? "titles" : "code",
                               "this applies only to a snapshot file");
    AUTO(stat_free) struct stat_table table = {};
    struct stat_options options = {.beside_samples = true,
                                   .workers = query_workers(question->query.jobs)};
    int64_t limit = SNAPSHOT_DEFAULT_LIMIT;
    question->query.needs = SUMMARY_NEEDS | (as_file && !question->source->tree ? IMPORT_NEEDS : 0);
    question->query.tasks_apart = true;
    AUTO(context_free) struct context context = {.wants_sizes = true};
    question->query.context = &context;
    int r = request_int(question->parameters, "limit", 0, INT64_MAX, &limit, err);
    if (r >= 0 && as_file)
        r = check_packable(question, err);
    if (r >= 0)
        r = stat_build(&table, question->source, &question->query, &options, err);
    if (r >= 0 && as_file)
        r = export_snapshot_file(question->source, table.profile, contents, &output, err);
    if (r < 0)
        return r;
    metadata_warn_of_other_events(&table.profile->metadata, profile_main_event(table.profile));
    reply_add_common(question->reply, table.profile);
    reply_add_summary(question->reply, table.profile, (size_t)limit);
    reply_add_totals(question->reply, &table);
    sizes_end_at_reboots(&context, &table.profile->metadata);
    reply_add_sizes(question->reply, &context, &table.profile->metadata, (size_t)limit);
    return 0;
}

static int answer_stat(struct question *question, struct error *err) {
    AUTO(stat_free) struct stat_table table = {};
    struct stat_options options = {.workers = query_workers(question->query.jobs)};
    if (source_is_merged(question->source))
        return error_set(err, ERROR_INVALID,
                         "counts are not merged across recordings; give one -i");
    int r = request_stat_options(question->parameters, &options, err);
    if (r >= 0)
        r = stat_build(&table, question->source, &question->query, &options, err);
    if (r < 0)
        return r;
    reply_add_common(question->reply, table.profile);
    reply_add_stat(question->reply, &table);
    return 0;
}

static int read_report_options(json_object *parameters, struct report_options *options,
                               struct error *err) {
    static const char *const usual[] = {"comm", "dso", "sym"};
    json_object *sort = json_get(parameters, "sort");
    size_t count = json_length(sort);
    for (size_t i = 0; i < (count ? count : ARRAY_LEN(usual)); i++) {
        int r = sort_keys_add(&options->keys,
                              count ? json_object_get_string(json_at(sort, i)) : usual[i], err);
        if (r < 0)
            return r;
    }

    json_object *least = json_get(parameters, "min_percent");
    double percent = least ? json_object_get_double(least) : TREE_DEFAULT_PERCENT;
    if (!(percent >= 0 && percent <= 100))
        return error_parameter(err, "min_percent", "min_percent must be from 0 to 100");
    const char *direction = json_get_text(parameters, "call_graph", NULL);
    options->min_share = percent / 100;
    options->tree = direction != NULL;
    options->from_leaves = direction && streq(direction, "callers");
    options->calls_dso = json_get_text(json_get(parameters, "calls_of"), "dso", NULL);
    options->calls_sym = json_get_text(json_get(parameters, "calls_of"), "sym", NULL);
    options->children = json_get_bool(parameters, "children", false);
    options->wakers = json_get_bool(parameters, "wakers", false);

    int64_t limit = 0;
    int r = request_int(parameters, "limit", 0, INT64_MAX, &limit, err);
    options->limit = (size_t)limit;
    return r;
}

static int answer_report(struct question *question, struct error *err) {
    struct report_options options = {};
    int r = read_report_options(question->parameters, &options, err);
    if (r < 0)
        return r;
    bool has_overview = json_get_bool(question->parameters, "overview", false);
    unsigned needs = sort_keys_needs(&options.keys);
    bool names_wakers = options.wakers || needs & NEED_WAKER;
    needs |= (options.children || options.tree || options.calls_sym ? NEED_CALLERS : 0) |
             (names_wakers ? WAKER_DETAIL_NEEDS : 0) | (has_overview ? ACTIVITY_NEEDS : 0);
    question->query.needs = request_needs(question->parameters, needs);
    question->query.wakers_are_optional = !names_wakers;
    question->query.filter_callers = options.children;

    AUTO(profile_freep) struct profile *profile = NULL;
    r = profile_build(question->source, &question->query, &profile, err);
    if (r < 0)
        return r;
    reply_add_common(question->reply, profile);
    reply_add_report(question->reply, profile, &options);
    reply_name_report_callers(question->reply, profile, &options, question->source,
                              &question->query);
    if (has_overview)
        reply_add_overview(question->reply, profile, options.limit);
    return 0;
}

static int answer_annotate(struct question *question, struct error *err) {
    json_object *parameters = question->parameters;
    struct function_wish wish = {json_get_text(parameters, "function", ""),
                                 json_get_text(parameters, "dso", NULL),
                                 json_get_text(parameters, "build", NULL), -1};
    if (!wish.name[0])
        return error_parameter(err, "function", "the function's name is empty");
    question->query.needs =
        request_needs(parameters, json_get_bool(parameters, "children", false) ? NEED_CALLERS : 0);
    AUTO(annotation_free) struct annotation annotation = {};
    int r = request_int(parameters, "start", 0, INT64_MAX, &wish.start, err);
    if (r >= 0)
        r = annotation_build(&annotation, question->source, &question->query, &wish, err);
    if (r < 0)
        return r;
    reply_add_common(question->reply, annotation.functions.profile);
    reply_add_annotation(question->reply, &annotation);
    return 0;
}

static int answer_flame(struct question *question, flame_writer *draw, bool has_slices,
                        struct error *err) {
    const char *title =
        json_get_text(question->parameters, "title", question->source->service ?: question->source->session ?: "Flame graph");
    AUTO(profile_freep) struct profile *profile = NULL;
    int r =
        export_flame(question->source, &question->query, title, draw, has_slices, &profile, err);
    if (r >= 0)
        reply_add_common(question->reply, profile);
    return r;
}

static int answer_stacks(struct question *question, struct error *err) {
    question->query.needs = request_needs(question->parameters, NEED_COMM | NEED_CALLERS);
    return answer_flame(question, flame_write_stacks,
                        json_get_bool(question->parameters, "slices", false), err);
}

static int refuse_label(const char *name, struct error *err) {
    AUTO(buffer_free) struct buffer known = {};
    for (size_t i = 0; sort_task_key_name(i); i++)
        buffer_printf(&known, "%s%s", i ? ", " : "", sort_task_key_name(i));
    return error_parameter(err, "labels", "there is no label \"%.64s\"; the labels are %s", name,
                           buffer_text(&known));
}

static int refuse_export_options(json_object *parameters, const struct export_format *format,
                                 struct error *err) {
    if (json_get(parameters, "attributes") && format->write != export_otlp)
        return error_parameter(err, "attributes", "this applies only to otlp");
    const char *given = json_get(parameters, "labels")                  ? "labels"
                        : !json_get_bool(parameters, "addresses", true) ? "addresses"
                        : json_get(parameters, "lines")                 ? "lines"
                                                                        : NULL;
    return given && !format->labels
               ? error_parameter(err, given, "this applies only to pprof and otlp")
               : otlp_check_attributes(json_get(parameters, "attributes"), "attributes", err);
}

static int read_export_options(struct question *question, const struct export_format *format,
                               struct export_options *options, struct error *err) {
    json_object *parameters = question->parameters, *labels = json_get(parameters, "labels");
    unsigned *needs = &question->query.needs;
    int r = refuse_export_options(parameters, format, err);
    if (r < 0 || !format->labels)
        return r;
    *options =
        (struct export_options){(labels ? 0 : format->labels) | (*needs & NEED_TITLE),
                                question->source->session, json_get(parameters, "attributes")};
    for (size_t i = 0; i < json_length(labels); i++) {
        const char *name = json_object_get_string(json_at(labels, i));
        struct sort_keys keys = {};
        if (sort_keys_add(&keys, name, NULL) < 0 || !keys.all[0]->of_task)
            return refuse_label(name, err);
        options->labels |= keys.all[0]->needs;
    }
    *needs |= options->labels;
    if (!json_get_bool(parameters, "addresses", true))
        *needs &= ~(unsigned)(NEED_ADDRESSES | NEED_SOURCE_LINES);
    if (!json_get_bool(parameters, "lines", true))
        *needs &= ~(unsigned)NEED_SOURCE_LINES;
    question->query.keeps_namesakes = true; /* by their start lines */
    return 0;
}

static int answer_export(struct question *question, struct error *err) {
    const struct export_format *format = NULL;
    int r = export_format_find(json_get_text(question->parameters, "format", ""), &format, err);
    if (r < 0)
        return r;
    unsigned *needs = &question->query.needs;
    *needs = request_needs(question->parameters, format->needs);
    if (format->draw)
        return answer_flame(question, format->draw, format->draw == flame_write_html, err);

    AUTO(profile_freep) struct profile *profile = NULL;
    AUTO(output_free) struct output output = {question->query.observer, format->is_text};
    struct export_options options = {};
    r = read_export_options(question, format, &options, err);
    if (format->write == export_jsonl && *needs & NEED_WAKER_STACKS)
        *needs |= NEED_WAKER;
    *needs =
        request_needs(question->parameters, *needs | (*needs & NEED_WAKER ? NEED_WAKER_IDS : 0));
    if (r >= 0)
        r = profile_build(question->source, &question->query, &profile, err);
    /* A push meets windows from before wall time was turned on, and must go on past them. */
    if (r == -ENOMSG && format->write == export_otlp)
        return error_set(err, ERROR_NO_DATA, "%s", err->message);
    if (r >= 0)
        r = format->write(profile, &options, &output, err);
    if (r >= 0)
        r = output_flush(&output, err);
    if (r < 0)
        return r;
    reply_add_common(question->reply, profile);
    if (format->labels)
        json_set_uint(question->reply, "stacks", profile->cells.len);
    return 0;
}

static int answer_marks(struct question *question, struct error *err) {
    /* The window of a chart may have been widened. */
    const json_object *window = json_get(question->reply, "window");
    return reply_add_marks(
        question->reply, question->source,
        MIN(question->query.since_usec, json_get_int(window, "since_usec", INT64_MAX)),
        MAX(question->query.until_usec, json_get_int(window, "until_usec", INT64_MIN)), err);
}

static void add_explanation(struct question *question, struct profile *profile,
                            const struct explanation *explanation) {
    vec_foreach(warning, &explanation->warnings)
        metadata_warn(&profile->metadata, "%s", *warning);
    reply_add_common(question->reply, profile);
    reply_add_findings(question->reply, explanation);
}

static int answer_explain(struct question *question, struct error *err) {
    struct query *query = &question->query;
    int64_t since_usec, until_usec;
    int r = source_span(question->source, &since_usec, &until_usec, err);
    bool is_stream = r == -ESPIPE;
    if (r < 0 && !is_stream)
        return r;
    if (!is_stream && query->since_usec == INT64_MIN)
        query->since_usec = MIN(until_usec, query->until_usec) - EXPLAIN_DEFAULT_USEC;
    /* With a start, samples that have no timestamps are refused. */
    query->since_usec = MAX(query->since_usec, 0);
    if (is_stream)
        explain_prepare(query);

    /* This settles what the names of services mean, and gives the window's quality. */
    AUTO(profile_freep) struct profile *profile = NULL;
    AUTO(explanation_free) struct explanation explanation = {};
    r = profile_build(question->source, query, &profile, err);
    if (r >= 0 && is_stream)
        explain_profile(&explanation, question->source, query, profile);
    else if (r >= 0)
        r = explain(&explanation, question->source, query, err);
    if (r < 0)
        return r;
    metadata_warn_of_other_events(&profile->metadata, profile_main_event(profile));
    add_explanation(question, profile, &explanation);
    return 0;
}

/* Leaves what is missing of the time, and nothing of the samples, which the sizes do not need. */
static void forget_samples(struct profile *profile, bool has_sizes) {
    profile->samples = profile->truncated_stacks = profile->unnamed_samples = 0;
    profile->metadata.events.len = 0;
    table_clear(&profile->unnamed_files);
    if (has_sizes)
        profile->metadata.unmatched.message = NULL;
}

/* A size is stored only now and then, so the time before the window is read too. */
static int answer_sizes(struct question *question, struct error *err) {
    struct source *source = question->source;
    struct query query = question->query;
    struct timeline_options options;
    if (!source->tree)
        return error_set(err, ERROR_UNSUPPORTED,
                         "the sizes of processes need one session, or its snapshot file");
    if (query.needs & NEED_WALL || query_filters_frames(&query) || query.cpus.sorted.len)
        return error_set(err, ERROR_INVALID,
                         "the sizes of processes have no wall time, functions or CPUs; "
                         "'perfctl report --memory' has the functions");
    query.needs = 0;
    query.ignores_code = true;
    AUTO(profile_freep) struct profile *profile = NULL, *wider = NULL;
    int r = request_timeline_options(question->parameters, &options, err);
    if (r >= 0)
        r = profile_build(source, &query, &profile, err);
    if (r < 0)
        return r;
    struct metadata *metadata = &profile->metadata;
    AUTO(context_free) struct context context = {.wants_sizes = true};
    r = timeline_choose_column(metadata->since_usec, metadata->until_usec,
                               metadata->resolution_usec, &options, &query.bucket_usec, err);
    query.since_usec = metadata->since_usec - SIZE_MAX_AGE_USEC;
    query.until_usec = metadata->until_usec;
    query.context = &context;
    if (r >= 0)
        r = profile_build(source, &query, &wider, err);
    AUTO(explanation_free) struct explanation explanation = {};
    if (r >= 0 && options.peaks)
        r = explain_memory(&explanation, source, &question->query, metadata, err);
    if (r < 0)
        return r;
    sizes_end_at_reboots(&context, &wider->metadata);
    if (query.bucket_usec >= HOUR_USEC || metadata->resolution_usec || context.size_step_usec)
        metadata_warn(metadata, "Totals do not tell which processes were large at the same time, "
                                "so a column's peak can be too low; ask for a shorter window.");
    forget_samples(profile, context.sizes.len);
    add_explanation(question, profile, &explanation);
    json_set_int(question->reply, "interval_ns", usec_to_ns(query.bucket_usec));
    reply_add_size_columns(question->reply, &context, metadata, query.bucket_usec);
    reply_add_sizes(question->reply, &context, metadata, SNAPSHOT_DEFAULT_LIMIT);
    return answer_marks(question, err);
}

static int answer_timeline(struct question *question, struct error *err) {
    AUTO(timeline_free) struct timeline timeline = {};
    struct timeline_options options;
    question->query.needs = request_needs(question->parameters, 0);
    if (question->query.needs & NEED_HOLDINGS)
        return answer_sizes(question, err);
    int r = request_timeline_options(question->parameters, &options, err);
    if (r >= 0 && options.counts_idle && !(question->query.needs & NEED_WALL))
        r = error_parameter(err, "idle", "this applies only to wall time");
    if (r >= 0)
        r = timeline_build(&timeline, question->source, &question->query, &options, err);
    /* It may have scanned its window in parts, the first of them for another meaning of a name. */
    if (r >= 0 && services_revisions(question->query.services)) {
        timeline_free(&timeline);
        timeline = (struct timeline){};
        r = timeline_build(&timeline, question->source, &question->query, &options, err);
    }
    if (r < 0)
        return r;
    metadata_warn_of_other_events(&timeline.profile->metadata, timeline.event);
    add_explanation(question, timeline.profile, &timeline.explanation);
    reply_add_timeline(question->reply, &timeline);
    reply_name_peak_callers(question->reply, &timeline, question->source, &question->query);
    return answer_marks(question, err);
}

static int read_breakdown_options(json_object *parameters, struct breakdown_options *options,
                                  struct error *err) {
    int64_t interval_ns = 0, columns = BREAKDOWN_DEFAULT_COLUMNS, limit = BREAKDOWN_DEFAULT_LIMIT;
    int r = request_int(parameters, "interval_ns", NS_PER_MSEC, INT64_MAX / 2, &interval_ns, err);
    if (r >= 0)
        r = request_int(parameters, "columns", 2, BREAKDOWN_MAX_COLUMNS, &columns, err);
    if (r >= 0)
        r = request_int(parameters, "limit", 1, BREAKDOWN_MAX_LIMIT, &limit, err);
    *options =
        (struct breakdown_options){BREAKDOWN_WHOLE, interval_ns / NS_PER_USEC, (size_t)columns,
                                   (size_t)limit, json_get_bool(parameters, "sizes", false)};
    for (enum breakdown_kind kind = 0; breakdown_kind_names[kind]; kind++)
        if (streq(breakdown_kind_names[kind], json_get_text(parameters, "by", "")))
            options->kind = kind;
    return r;
}

static int answer_breakdown(struct question *question, struct error *err) {
    AUTO(breakdown_free) struct breakdown breakdown = {};
    struct breakdown_options options;
    question->query.needs = request_needs(question->parameters, 0);
    int r = read_breakdown_options(question->parameters, &options, err);
    if (r >= 0)
        r = breakdown_build(&breakdown, question->source, &question->query, &options, err);
    if (r < 0)
        return r;
    if (!options.of_sizes)
        metadata_warn_of_other_events(&breakdown.profile->metadata, breakdown.event);
    reply_add_common(question->reply, breakdown.profile);
    reply_add_breakdown(question->reply, &breakdown);
    return answer_marks(question, err);
}

static const struct method {
    const char *name;
    int (*run)(struct question *question, struct error *err);
} methods[] = {
    {"Snapshot", answer_snapshot}, {"Report", answer_report},     {"Stat", answer_stat},
    {"Marks", answer_marks},       {"Timeline", answer_timeline}, {"Export", answer_export},
    {"Explain", answer_explain},   {"Annotate", answer_annotate}, {"Breakdown", answer_breakdown},
    {"Stacks", answer_stacks},
};

static const struct method *find_method(const char *name) {
    for (size_t i = 0; i < ARRAY_LEN(methods); i++)
        if (streq(methods[i].name, name))
            return &methods[i];
    return NULL;
}

int answer(struct source *source, const char *method, json_object *parameters,
           const struct observer *observer, json_object **ret_reply, struct error *err) {
    const struct method *found = find_method(method);
    if (!found)
        return error_set(err, ERROR_INVALID, "%s needs the daemon, and cannot read a file", method);
    AUTO_JSON json_object *reply = json_object_new_object();
    if (source->session)
        json_set_text(reply, "session", source->session);

    struct question question = {source, parameters, QUERY_EVERYTHING, reply};
    question.query.observer = observer;
    int r = request_query(parameters, source, &question.query, err);
    if (r >= 0)
        r = found->run(&question, err);
    if (r >= 0 && found->run != answer_marks)
        reply_add_services(reply, question.query.services);
    query_free(&question.query);
    if (r >= 0)
        *ret_reply = TAKE_PTR(reply);
    return r;
}
