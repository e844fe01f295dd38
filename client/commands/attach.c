#include "base/clock.h"
#include "base/human.h"
#include "base/typed.h"
#include "lib/ask.h"
#include "lib/launch.h"
#include "lib/running.h"
#include "show/profile.h"
#include "show/quality.h"
#include "show/session.h"

static int add_operand(struct invocation *invocation, const char *operand, struct error *err) {
    static const struct option_row pids = {
        .type = OPTION_NUMBERS, .parameter = "pids", .min = 1, .max = INT32_MAX};
    json_object *parameters = invocation->parameters;
    AUTO(typed_list_free) struct typed_list words = {};
    if (typed_list_parse(operand, LIST_OF_NAMES, &words, err) < 0)
        return -EINVAL;
    if (words.all.len == 0)
        return error_set(err, ERROR_INVALID, "an operand is empty; give a process or a unit");
    vec_foreach(word, &words.all) {
        bool is_numbers = strspn(*word, "0123456789 ") == strlen(*word);
        AUTO_FREE char *choice = NULL;
        int r = is_numbers ? option_store(&pids, *word, parameters, err)
                           : running_add_target("/proc", *word, parameters, &choice, err);
        if (r < 0)
            return r;
        if (choice)
            screen_line(&invocation->diagnostics, STYLE_PLAIN, "%s", choice);
    }
    return 0;
}

static int run(struct invocation *invocation, struct error *err) {
    json_object *count = json_get(invocation->parameters, "count");
    const char *hint =
        count && json_length(count) == 0 ? " (for events, write --count=EVENTS)" : "";
    vec_foreach(operand, &invocation->operands)
        if (add_operand(invocation, *operand, err) < 0)
            return error_set(err, err->kind, "%s%s", err->message, hint);
    screen_flush(&invocation->diagnostics, NULL);
    if (!launch_has_target(invocation->parameters)) {
        AUTO(buffer_free) struct buffer flags = {};
        launch_append_flags(&target_options, &flags);
        launch_append_flags(&rule_options, &flags);
        return error_set(err, ERROR_INVALID,
                         "attach needs a PID or a name, as in 'perfctl attach nginx', or one of %s",
                         buffer_text(&flags));
    }
    launch_apply_settings(invocation, invocation->parameters);
    return ask_daemon(invocation, err);
}

/* The measurement is good to a tenth of a microsecond at best. */
#define LEAST_COST_NS 100

static void print_cost(struct screen *out, const json_object *cost) {
    if (!cost)
        return;
    int64_t member_ns = MAX(json_get_int(cost, "member_ns", 0), LEAST_COST_NS);
    int64_t other_ns = MAX(json_get_int(cost, "other_ns", 0), LEAST_COST_NS);
    int64_t rate = json_get_int(cost, "rate", 0);
    screen_field(
        out, "Cost", LABEL_COLUMNS, STYLE_PLAIN,
        "about %.1f us for each context switch of these threads and %.1f us for any other, "
        "as just measured; at this host's %s a second, up to %s of one CPU",
        (double)member_ns / NS_PER_USEC, (double)other_ns / NS_PER_USEC, human_count(rate).text,
        human_percent(member_ns * rate, NS_PER_SEC).text);
}

/* A greater one is the difference of two nearly equal times. */
#define MOST_TOLD_PERCENT 500

static void print_heap_cost(struct screen *out, const json_object *cost,
                            const json_object *session) {
    int64_t probed = json_get_int(cost, "probed_processes", 0);
    int64_t read = json_get_int(cost, "go_processes", 0);
    double percent = json_object_get_double(json_get(cost, "slowdown_percent"));
    if (probed)
        screen_field(out, "Heap", LABEL_COLUMNS, STYLE_PLAIN,
                     "%s a second, as just measured; the probes slow %s by %s %.*f%%, and come off "
                     "above %g%%",
                     human_counted(json_get_int(cost, "rate", 0), "allocator call").text,
                     probed == 1 ? "the process" : "the busiest process",
                     percent < MOST_TOLD_PERCENT ? "about" : "over", percent < 10,
                     MIN(percent, MOST_TOLD_PERCENT),
                     json_object_get_double(json_get(session, "max_slowdown_percent")));
    if (read)
        screen_field(out, probed ? "" : "Heap", LABEL_COLUMNS, STYLE_PLAIN,
                     "Go's own profile of %s, read from outside with no slowdown",
                     human_counted(read, "process").text);
}

static void print_vacancy(struct screen *out, const json_object *session) {
    screen_field(out, "Covers", LABEL_COLUMNS, STYLE_PLAIN,
                 "%s: nothing matches yet; whatever does will be recorded",
                 json_get_text(session, "target", ""));
    AUTO_JSON json_object *names = json_object_new_array();
    AUTO(buffer_free) struct buffer near = {};
    ask_near_targets(session, names, &near);
    if (near.len)
        screen_field(out, "", LABEL_COLUMNS, STYLE_WARNING, "%s", buffer_text(&near));
}

static void show(struct invocation *invocation, const json_object *reply) {
    static const struct {
        const char *command, *options, *purpose;
        const char *setting; /* that the session must have, or NULL */
    } steps[] = {
        {"snapshot", "", "what it has done so far"},
        {"report", " -g", "where the time went, by caller"},
        {"report", " --wall", "where threads waited", "off_cpu"},
        {"report", " --memory", "who took the memory that is still held", "memory"},
        {"report", " --heap", "who allocated and did not free", "heap"},
        {"stat", "", "what was counted", "count"},
        {"stop", "", "end the recording, and keep the data"},
    };
    struct screen *out = &invocation->out;
    const json_object *session = json_get(reply, "session");
    AUTO_FREE char *name = session_quoted_name(session);
    AUTO_FREE char *settings = session_settings(session);
    screen_field(out, "Session", LABEL_COLUMNS, STYLE_PLAIN, "%s (%s)", name,
                 json_get_text(session, "state", ""));
    size_t width = 0;
    for (size_t i = 0; i < ARRAY_LEN(steps); i++)
        if (!steps[i].setting || json_get(session, steps[i].setting))
            width = MAX(width, strlen(steps[i].command) + strlen(steps[i].options));
    if (json_get_int(session, "threads", 0) == 0 &&
        streq(json_get_text(session, "state", ""), "recording"))
        print_vacancy(out, session);
    else
        screen_field(out, "Covers", LABEL_COLUMNS, STYLE_PLAIN, "%s: now %s, %s",
                     json_get_text(session, "target", ""),
                     human_counted(json_get_int(session, "processes", 0), "process").text,
                     human_counted(json_get_int(session, "threads", 0), "thread").text);
    screen_field(out, "Records", LABEL_COLUMNS, STYLE_PLAIN, "%s", settings);
    print_cost(out, json_get(reply, "switch_cost"));
    print_heap_cost(out, json_get(reply, "heap_cost"), session);
    for (size_t i = 0; i < ARRAY_LEN(steps); i++) {
        if (steps[i].setting && !json_get(session, steps[i].setting))
            continue;
        screen_print(out, STYLE_BOLD, "%-*s", LABEL_COLUMNS, i ? "" : "Next");
        screen_print(out, STYLE_PLAIN, "perfctl %s %s%s", steps[i].command, name, steps[i].options);
        screen_pad(out, width - strlen(steps[i].command) - strlen(steps[i].options));
        screen_line(out, STYLE_DIM, "  # %s", steps[i].purpose);
    }
    warnings_print(&invocation->diagnostics, json_get(reply, "warnings"));
}

const struct command attach_command = {
    .name = "attach",
    .alias = "start",
    .operands = "[PID | NAME]...",
    .summary = "Start recording processes, with their descendants now and later",
    .groups = {&target_options, &rule_options, &start_options},
    .examples =
        {
            {"1234", "Record a process until it ends or is stopped."},
            {"nginx --name web --keep 24h",
             "Keep the last day of that unit, or else of processes of that name."},
            {"1234,5678 -F 999 --for 30s", "Take a short, close look at two processes."},
            {"--unit nginx --count", "Follow a service across restarts, with exact counts."},
        },
    .max_operands = SIZE_MAX,
    .method = "Start",
    .run = run,
    .show = show,
};
