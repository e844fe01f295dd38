/* Three ways to one table: a question about the past; the same question again and again, each time
 * from where the last answer ended; and either of them on a session of its own. */
#include "query/views/stat.h"
#include "base/clock.h"
#include "base/quantity.h"
#include "lib/ask.h"
#include "lib/launch.h"
#include "protocol/request.h"
#include "show/counts.h"
#include "show/profile.h"
#include "show/quality.h"

/* How soon it is noticed that a session has ended by itself. */
#define POLL_NS (100 * NS_PER_MSEC)
/* Long enough to hold the last stored reading. */
#define RECENT_NS (5 * NS_PER_SEC)

static const struct option_row rows[] = {
    {"by", 'b', OPTION_WORDS, "KEYS", "by", "what makes a row (total)", .name_at = stat_key_name},
    {"interval", 'I', OPTION_DURATION, "DURATION", "interval_ns",
     "rows for each span of this length; live, if the session records and no window is given"},
    {"limit", 'n', OPTION_NUMBER, "N", "limit", "at most N rows in each interval (all)",
     .max = INT32_MAX},
    {"csv", 0, OPTION_FLAG, .help = "print comma-separated values, a line for each count"},
    {},
};

static const struct option_group options = {
    "Stat", rows,
    "With a COMMAND, or with -p, -t or another target but no SESSION, -i or window, stat counts in "
    "a session of its own, until the target ends, --for has passed or Ctrl-C. -e then chooses what "
    "to count."};

struct follower {
    struct invocation *invocation;
    struct launch launch; /* its session is named in `which` only if it is our own */
    int64_t interval_ns;  /* 0 to print nothing on the way */
    struct grid_run table;
    bool has_printed;
};

static void show(struct invocation *invocation, const json_object *reply) {
    struct screen *out = &invocation->out;
    if (json_get(invocation->settings, "csv")) {
        counts_print_csv(out, reply, invocation->parameters, true);
        counts_warn(&invocation->diagnostics, reply);
        return;
    }
    profile_print_heading(out, reply, json_get_text(invocation->settings, "input", NULL));
    screen_newline(out);
    counts_print(out, reply, NULL);
    screen_newline(out);
    counts_print_quality(out, reply, LABEL_COLUMNS);
}

static int print_more(struct follower *follower, json_object *reply, struct error *err) {
    struct invocation *invocation = follower->invocation;
    bool is_first = !TAKE(follower->has_printed, true);
    if (json_get(invocation->settings, "json"))
        screen_json(&invocation->out, reply);
    else if (json_get(invocation->settings, "csv"))
        counts_print_csv(&invocation->out, reply, invocation->parameters, is_first);
    else
        counts_print(&invocation->out, reply, &follower->table);
    /* That the figures are estimates, or that nothing matches, is said once. */
    if (!is_first) {
        json_object_object_del(reply, "estimated");
        if (json_get(reply, "quality"))
            json_object_object_del(json_get(reply, "quality"), "unmatched");
    }
    counts_warn(&invocation->diagnostics, reply);
    screen_flush(&invocation->diagnostics, NULL);
    return screen_flush(&invocation->out, err);
}

/* Asks about all that came after the last answer. Nothing may have. */
static int advance(struct follower *follower, bool prints, struct error *err) {
    json_object *parameters = follower->invocation->parameters;
    AUTO_JSON json_object *reply = NULL;
    int r = ask_method(follower->invocation, "Stat", parameters, &reply, err);
    if (r < 0)
        return err->kind == ERROR_NO_DATA ? 0 : r;
    json_set_int(parameters, "since_usec",
                 json_get_int(json_get(reply, "window"), "until_usec", 0));
    return prints ? print_more(follower, reply, err) : 0;
}

/* Returns 1 if the session records, and 0 if not. Its name goes into the request. */
static int describe(struct invocation *invocation, int64_t *ret_until_usec, struct error *err) {
    AUTO_JSON json_object *reply = NULL;
    int r = ask_describe(invocation, invocation->parameters, NULL, &reply, err);
    if (r < 0)
        return r;
    const json_object *session = json_get(reply, "session");
    ask_pin_session(invocation->parameters, reply);
    *ret_until_usec = json_get_int(session, "until_usec", 0);
    return streq(json_get_text(session, "state", ""), "recording");
}

static int64_t from_now_ns(int64_t span_ns) {
    int64_t now_ns = monotonic_ns();
    return span_ns && span_ns < INT64_MAX - now_ns ? now_ns + span_ns : INT64_MAX;
}

/* Until the program or the session ends, a signal comes, or `for_ns` (unless 0) has passed. The
 * last interval is left to the caller. */
static int follow(struct follower *follower, int64_t for_ns, struct error *err) {
    struct invocation *invocation = follower->invocation;
    int64_t tick_ns = from_now_ns(follower->interval_ns), end_ns = from_now_ns(for_ns), until_usec;
    /* One interval for each answer, however late that comes. */
    if (follower->interval_ns)
        json_set_int(invocation->parameters, "interval_ns", INT64_MAX);
    for (;;) {
        int64_t wake_ns = invocation->program ? INT64_MAX : from_now_ns(POLL_NS);
        wake_ns = MIN(wake_ns, MIN(tick_ns, end_ns));
        if (child_wait(&follower->launch.child, wake_ns))
            return 0;
        int64_t now_ns = monotonic_ns();
        int r = now_ns < end_ns ? describe(invocation, &until_usec, err) : 0;
        if (r <= 0)
            return r;
        if (now_ns < tick_ns)
            continue;
        r = advance(follower, true, err);
        if (r < 0)
            return r;
        tick_ns += ((now_ns - tick_ns) / follower->interval_ns + 1) * follower->interval_ns;
    }
}

static int count_own_session(struct follower *follower, int64_t for_ns, struct error *err) {
    struct invocation *invocation = follower->invocation;
    json_object *parameters = invocation->parameters;
    AUTO_JSON json_object *start = json_object_new_object();
    launch_move_member(parameters, "pids", start, "pids");
    launch_move_member(parameters, "tids", start, "tids");
    for (const struct option_row *row = rule_options.rows; row->name; row++)
        if (row->parameter)
            launch_move_member(parameters, row->parameter, start, row->parameter);
    if (invocation->program && launch_has_target(start))
        return error_set(err, ERROR_INVALID, "give either a command or another target, not both");
    if (!invocation->program && !launch_has_target(start))
        launch_move_member(parameters, "comms", start, "comms");
    json_set_array(start, "count");
    launch_move_member(parameters, "events", start, "count");
    json_set_text(start, "stacks", "none");
    json_set_bool(start, "temporary", true);
    if (for_ns)
        json_set_int(start, "for_ns", for_ns);

    struct launch *launch = &follower->launch;
    int r = launch_begin(launch, invocation, start, err);
    if (r < 0)
        return r;
    json_set_text(parameters, "session", json_get_text(launch->which, "session", ""));
    r = follow(follower, for_ns, err);
    if (r >= 0)
        r = launch_call(launch, invocation, "Stop", NULL, err);
    if (r >= 0)
        r = follower->interval_ns
                ? advance(follower, true, err)
                : ask_method(invocation, "Stat", parameters, &invocation->reply, err);
    int removed = launch_call(launch, invocation, "Remove", NULL, r < 0 ? &(struct error){} : err);
    return r < 0 ? r : removed;
}

static int follow_session(struct follower *follower, int64_t for_ns, struct error *err) {
    struct invocation *invocation = follower->invocation;
    if (invocation->operands.len)
        json_set_text(invocation->parameters, "session", invocation->operands.items[0]);
    int64_t now_usec = 0;
    int r = describe(invocation, &now_usec, err);
    if (r <= 0)
        return r < 0 ? r : ask_query(invocation, err);
    json_set_int(invocation->parameters, "since_usec", now_usec - RECENT_NS / NS_PER_USEC);
    r = advance(follower, false, err);
    if (r >= 0)
        r = follow(follower, for_ns, err);
    return r < 0 ? r : advance(follower, true, err);
}

static bool has_any(const json_object *object, const char *const *names) {
    while (*names && !json_get(object, *names))
        names++;
    return *names != NULL;
}

static int run(struct invocation *invocation, struct error *err) {
    static const char *const past[] = {"input", "last", "since", "until", "at", NULL};
    static const char *const tasks[] = {"pids", "tids", NULL};
    json_object *parameters = invocation->parameters, *settings = invocation->settings;
    const char *length = json_get_text(settings, "for", NULL);
    bool is_past = has_any(settings, past), has_source = is_past || invocation->operands.len;
    bool needs_own =
        invocation->program ||
        launch_sets_any(has_source ? &unfiltered_rule_options : &rule_options, parameters);
    bool is_own =
        needs_own ||
        (!has_source && (has_any(parameters, tasks) || (length && json_get(parameters, "comms"))));
    if (json_get(settings, "csv") && json_get(settings, "json"))
        return error_set(err, ERROR_INVALID, "give either --csv or --json, not both");
    if ((needs_own && has_source) || (!is_own && json_get(settings, "no-children"))) {
        AUTO(buffer_free) struct buffer flags = {};
        launch_append_flags(&unfiltered_rule_options, &flags);
        return error_set(err, ERROR_INVALID,
                         "a command, %s and --no-children say what a new session counts, so they "
                         "take no SESSION, -i or window other than --for",
                         buffer_text(&flags));
    }

    struct stat_options checked = {};
    int r = request_stat_options(parameters, &checked, err);
    if (r < 0)
        return r;
    if (!is_own && (is_past || !checked.interval_usec))
        return ask_query(invocation, err);
    int64_t for_ns = 0;
    if (length && duration_parse(length, &for_ns, err) < 0)
        return error_set(err, ERROR_INVALID, "--for: %s", err->message);
    if (length && !for_ns)
        return error_set(err, ERROR_INVALID, "--for: it must be more than zero");

    struct follower follower = {invocation, LAUNCH_NONE, checked.interval_usec * NS_PER_USEC};
    r = (is_own ? count_own_session : follow_session)(&follower, for_ns, err);
    launch_end(&follower.launch, invocation);
    vec_free(&follower.table.widths);
    return r;
}

const struct command stat_command = {
    .name = "stat",
    .operands = "[SESSION | -- COMMAND...]",
    .summary = "Show exact counts of events, by thread, CPU or time",
    .groups = {&options, &unfiltered_rule_options, QUERY_GROUPS},
    .examples =
        {
            {"web --by thread --last 5m", "See what each thread of a counting session did."},
            {"web --interval 1s", "Watch it second by second."},
            {"-p 1234 --for 5s", "Count a process for five seconds."},
            {"-e cycles,instructions -- make", "Count two events for a command."},
        },
    .max_operands = 1,
    .program = PROGRAM_AFTER_DASHES,
    .method = "Stat",
    .run = run,
    .show = show,
};
