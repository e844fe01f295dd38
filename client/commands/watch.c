#include "base/human.h"
#include "lib/ask.h"

static const char *const topics[] = {"session", "process", "loss", "trigger", NULL};

static const struct option_row rows[] = {
    {"topic", 0, OPTION_WORDS, "TOPICS", "topics",
     "only these of session, process, loss and trigger", .choices = topics},
    {"limit", 'n', OPTION_NUMBER, "N", .help = "exit after N events; 0, the default, never does",
     .max = INT64_MAX},
    {},
};

static const struct option_group options = {
    "Watch", rows,
    "Without a SESSION it covers all that you can see, now and later, but of host only the "
    "triggers. If the output is read too "
    "slowly, a line says how many events were missed at that point."};

static const char *text_of(const json_object *object, const char *key) {
    return json_get_text(object, key, "");
}

static void print_reason(struct screen *out, const json_object *object) {
    if (json_get(object, "reason"))
        screen_print(out, STYLE_PLAIN, ": %s", text_of(object, "reason"));
}

static void print_session(struct screen *out, const json_object *event) {
    const char *state = text_of(event, "state");
    screen_print(out, streq(state, "failed") ? STYLE_HOT : STYLE_BOLD, "%s", state);
    print_reason(out, event);
}

static void print_process(struct screen *out, const json_object *event) {
    screen_print(out, STYLE_PLAIN, "%" PRId64 " (%s)", json_get_int(event, "pid", 0),
                 text_of(event, "comm"));
    if (json_get(event, "parent_pid"))
        screen_print(out, STYLE_PLAIN, ", child of %" PRId64, json_get_int(event, "parent_pid", 0));
    if (json_get(event, "exit_status"))
        screen_print(out, STYLE_PLAIN, ", status %" PRId64, json_get_int(event, "exit_status", 0));
    if (json_get(event, "signal"))
        screen_print(out, STYLE_WARNING, ", killed by signal %s", text_of(event, "signal"));
}

static void print_loss(struct screen *out, const json_object *event) {
    const json_object *loss = json_get(event, "loss");
    screen_print(out, STYLE_WARNING, "%s %s: %s", human_count(json_get_int(loss, "count", 0)).text,
                 text_of(loss, "what"), text_of(loss, "cause"));
}

static void print_firing(struct screen *out, const json_object *event) {
    const json_object *snapshot = json_get(event, "snapshot");
    screen_print(out, STYLE_HOT, "%s (%s): %s", text_of(snapshot, "trigger"),
                 text_of(snapshot, "when"), text_of(snapshot, "cause"));
}

static void print_snapshot(struct screen *out, const json_object *event) {
    const json_object *snapshot = json_get(event, "snapshot");
    bool is_kept = streq(text_of(snapshot, "state"), "kept");
    screen_print(out, is_kept ? STYLE_GOOD : STYLE_HOT, "%" PRId64 " of %s %s",
                 json_get_int(snapshot, "id", 0), text_of(snapshot, "trigger"),
                 is_kept ? "is kept" : "failed");
    if (is_kept)
        screen_print(out, STYLE_PLAIN, " (%s)",
                     human_size(json_get_int(snapshot, "size_bytes", 0)).text);
    print_reason(out, snapshot);
}

static void print_missed(struct screen *out, const json_object *event) {
    screen_print(out, STYLE_WARNING, "%s, which came faster than this output was read",
                 human_counted(json_get_int(event, "count", 0), "event").text);
}

static const struct {
    const char *kind;
    void (*print)(struct screen *out, const json_object *event);
} printers[] = {
    {"session", print_session}, {"start", print_process},     {"exec", print_process},
    {"exit", print_process},    {"loss", print_loss},         {"firing", print_firing},
    {"missed", print_missed},   {"snapshot", print_snapshot},
};

static void print_event(struct screen *out, const json_object *event) {
    const char *kind = text_of(event, "kind");
    screen_print(out, STYLE_DIM, "%s  ", human_instant(json_get_int(event, "time_usec", 0)).text);
    screen_print(out, STYLE_PLAIN, "%s  %-8s  ", json_get_text(event, "session", "-"), kind);
    for (size_t i = 0; i < ARRAY_LEN(printers); i++)
        if (streq(kind, printers[i].kind))
            printers[i].print(out, event);
    screen_newline(out);
}

/* Returns 1 after the last that was asked for. */
static int take_event(struct invocation *invocation, json_object *event, struct error *err) {
    bool is_greeting = streq(text_of(event, "kind"), "watching");
    if (json_get(invocation->settings, "json")) {
        screen_json(&invocation->out, event);
    } else if (is_greeting) {
        screen_line(&invocation->diagnostics, STYLE_DIM, "Watching %s. Ctrl-C ends it.",
                    json_get_text(event, "session", "all sessions"));
        screen_flush(&invocation->diagnostics, NULL);
    } else {
        print_event(&invocation->out, event);
    }
    int r = screen_flush(&invocation->out, err);
    int64_t left = json_get_int(invocation->settings, "limit", 0);
    if (r < 0 || is_greeting || left == 0)
        return r;
    json_set_int(invocation->settings, "limit", left - 1);
    return left == 1;
}

static int run(struct invocation *invocation, struct error *err) {
    return ask_stream(invocation, take_event, err);
}

const struct command watch_command = {
    .name = "watch",
    .operands = "[SESSION]",
    .summary = "Print session changes, process starts and exits, losses and firings",
    .groups = {&options},
    .examples =
        {
            {"web", "Follow what happens in the session web."},
            {"--topic trigger,loss --json", "Get a line of JSON for each, for a script."},
            {"web --topic trigger -n 1", "Wait until a trigger fires."},
        },
    .max_operands = 1,
    .method = "Watch",
    .run = run,
};
