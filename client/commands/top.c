/* One Report after another, each about the last few seconds or about the span that keys chose. */
#include "base/clock.h"
#include "lib/ask.h"
#include "lib/launch.h"
#include "parse/window.h"
#include "top/fetch.h"
#include "top/page.h"
#include "top/terminal.h"

#define LIVE_LENGTH_USEC (5 * USEC_PER_SEC)
#define PLAIN_ROWS 20
#define SHORTEST_INTERVAL_NS (100 * NS_PER_MSEC)
#define LONGEST_INTERVAL_NS (86400 * NS_PER_SEC)
/* Of a session of its own, which a killed perfctl leaves behind. */
#define OWN_KEEP_NS (3600 * NS_PER_SEC)
/* How soon an answer is noticed, and a signal; and when waiting is worth a word. */
#define ANSWER_POLL_MSEC 15
#define IDLE_POLL_MSEC 100
#define SLOW_NS (500 * NS_PER_MSEC)

static const struct option_row rows[] = {
    {"threads", 0, OPTION_FLAG, .help = "start with the threads, not the functions"},
    HOLDING_OPTION_ROWS,
    {"sort", 's', OPTION_WORD, "ORDER", .help = "by self (the default), children or name",
     .choices = order_names},
    {"interval", 'I', OPTION_DURATION, "DURATION", .help = "the time between refreshes (1s)"},
    {"limit", 'n', OPTION_NUMBER, "N", .help = "off a terminal: at most N rows (20); 0 gives all",
     .max = INT32_MAX},
    {"refreshes", 0, OPTION_NUMBER, "N", .help = "print N plain refreshes, and exit", .min = 1,
     .max = INT32_MAX},
    {},
};

static const struct option_group options = {
    "Top", rows,
    "Press ? for the keys. A live session shows its last 5 s, or what --last says. With -p or -t "
    "but no SESSION, -i or window other than --last, top records in a session of its own."};

struct watch {
    struct invocation *invocation;
    struct top top;
    struct fetch fetch;
    struct launch launch;
    int64_t interval_ns;
};

static bool is_signalled(int64_t deadline_ns) {
    return child_wait(&CHILD_NONE, deadline_ns);
}

static bool follows(const struct top *top) {
    return top->extent.is_live && !top->end_usec;
}

static int run_on_terminal(struct watch *watch, struct terminal *terminal, struct error *err) {
    struct top *top = &watch->top;
    struct fetch *fetch = &watch->fetch;
    int64_t asked_ns = monotonic_ns();
    for (bool is_stale = true, was_slow = false; !is_signalled(0);) {
        bool is_slow = fetch->question && monotonic_ns() - asked_ns >= SLOW_NS;
        if (is_stale || is_slow != was_slow)
            terminal_draw(terminal, top, is_slow);
        was_slow = is_slow;

        int key = terminal_read_key(terminal, fetch->question ? ANSWER_POLL_MSEC : IDLE_POLL_MSEC);
        is_stale = key != TERMINAL_NO_KEY;
        enum outcome outcome = key > TERMINAL_GONE ? top_press(top, key) : OUTCOME_REDRAW;
        if (outcome == OUTCOME_QUIT || key == TERMINAL_GONE)
            break;
        if (outcome == OUTCOME_ASK)
            fetch_cancel(fetch);
        if (fetch->question && fetch->is_done) {
            fetch_finish(fetch, top);
            is_stale = true;
        }
        bool is_due = !fetch->question && monotonic_ns() - asked_ns >= watch->interval_ns &&
                      (follows(top) || top->problem.kind == ERROR_NO_DAEMON);
        if (outcome == OUTCOME_ASK || is_due) {
            asked_ns = monotonic_ns();
            int r = fetch_start(fetch, watch->invocation, top, err);
            if (r < 0)
                return r;
        }
    }
    return 0;
}

static int print_plain(struct watch *watch, bool is_first, struct error *err) {
    struct invocation *invocation = watch->invocation;
    struct screen *out = &invocation->out;
    if (json_get(invocation->settings, "json")) {
        if (watch->top.reply)
            screen_json(out, watch->top.reply);
        return screen_flush(out, err);
    }
    size_t limit = (size_t)json_get_int(invocation->settings, "limit", PLAIN_ROWS);
    if (!is_first)
        screen_newline(out);
    page_print_heading(out, &watch->top);
    page_print_table(out, &watch->top, 0, limit ?: SIZE_MAX);
    page_print_problem(out, &watch->top);
    return screen_flush(out, err);
}

/* Returns 1 with a new answer, and 0 if a signal came first. */
static int refresh_at(struct watch *watch, int64_t time_ns, struct error *err) {
    if (is_signalled(time_ns))
        return 0;
    int r = fetch_start(&watch->fetch, watch->invocation, &watch->top, err);
    while (r >= 0 && !watch->fetch.is_done)
        if (is_signalled(monotonic_ns() + ANSWER_POLL_MSEC * NS_PER_MSEC))
            return 0;
    if (r >= 0 && (r = fetch_finish(&watch->fetch, &watch->top)) < 0)
        *err = watch->top.problem;
    return r < 0 ? r : 1;
}

static int run_plain(struct watch *watch, struct error *err) {
    int64_t count = json_get_int(watch->invocation->settings, "refreshes", INT64_MAX);
    int64_t tick_ns = monotonic_ns();
    for (int64_t i = 0; i < count && (i == 0 || follows(&watch->top)); i++) {
        /* A session of its own has nothing to show at first. */
        if (i > 0 || watch->launch.which) {
            tick_ns = MAX(tick_ns + watch->interval_ns, monotonic_ns());
            int r = refresh_at(watch, tick_ns, err);
            if (r <= 0)
                return r;
        }
        int r = print_plain(watch, i == 0, err);
        if (r < 0)
            return r;
    }
    return 0;
}

/* The first question is left to the loop, since a signal during ask_query() would end perfctl
 * before the session is removed. */
static int start_own_session(struct watch *watch, struct error *err) {
    static const char *const moved[] = {"pids", "tids", "events"};
    static const char *const copied[] = {"memory", "heap"};
    struct invocation *invocation = watch->invocation;
    struct window_text text = {.last = json_get_text(invocation->settings, "last", NULL),
                               .length = json_get_text(invocation->settings, "for", NULL)};
    struct window_request window;
    int r = window_request_parse(&text, realtime_usec(), &window, err);
    if (r < 0)
        return r;
    AUTO_JSON json_object *start = json_object_new_object();
    for (size_t i = 0; i < ARRAY_LEN(moved); i++)
        launch_move_member(invocation->parameters, moved[i], start, moved[i]);
    for (size_t i = 0; i < ARRAY_LEN(copied); i++)
        if (json_get(invocation->parameters, copied[i]))
            json_set_bool(start, copied[i], true);
    json_set_int(start, "keep_ns", OWN_KEEP_NS);
    json_set_bool(start, "temporary", true);
    r = launch_begin(&watch->launch, invocation, start, err);
    if (r < 0)
        return r;
    struct top *top = &watch->top;
    top->source_name = json_get_text(watch->launch.which, "session", "");
    top->length_usec = window.last_ns / NS_PER_USEC ?: LIVE_LENGTH_USEC;
    json_set_text(top->parameters, "session", top->source_name);
    return fetch_extent(invocation, top->parameters, &top->extent, err);
}

/* The first question is asked as any other command's, with its progress and its errors. */
static int ask_first(struct watch *watch, bool is_past, struct error *err) {
    struct invocation *invocation = watch->invocation;
    struct top *top = &watch->top;
    const char *input = json_get_text(invocation->settings, "input", NULL);
    if (invocation->operands.len)
        json_set_text(invocation->parameters, "session", invocation->operands.items[0]);
    int r = input ? 0 : fetch_extent(invocation, invocation->parameters, &top->extent, err);
    if (r < 0)
        return r;
    top->source_name = input ?: json_get_text(invocation->parameters, "session", "");
    if (!input && invocation->operands.len && json_get(invocation->parameters, "services"))
        top->source_name = invocation->operands.items[0];
    top->length_usec = top->extent.is_live && !is_past ? LIVE_LENGTH_USEC : 0;

    AUTO_JSON json_object *question = top_question(top);
    invocation->parameters = question;
    r = ask_query(invocation, err);
    invocation->parameters = top->parameters;
    top_take_reply(top, TAKE_PTR(invocation->reply));
    if (r < 0 && !(err->kind == ERROR_NO_DATA && top->length_usec))
        return r;

    const json_object *window = json_get(top->reply, "window");
    top->length_usec = json_get_int(question, "last_ns", 0) / NS_PER_USEC;
    if (is_past) {
        top->end_usec = json_get_int(window, "until_usec", 0);
        top->length_usec = top->end_usec - json_get_int(window, "since_usec", 0);
    }
    return invocation->source ? fetch_extent(invocation, NULL, &top->extent, err) : 0;
}

static int watch_recording(struct watch *watch, struct error *err) {
    struct invocation *invocation = watch->invocation;
    sigset_t saved;
    child_defer_signals(&saved);
    bool is_plain =
        json_get(invocation->settings, "json") || json_get(invocation->settings, "refreshes");
    struct terminal *terminal = is_plain ? NULL : terminal_open(&invocation->out);
    int r = terminal ? run_on_terminal(watch, terminal, err) : run_plain(watch, err);
    terminal_closep(&terminal);
    fetch_cancel(&watch->fetch);
    child_restore_signals(&saved);
    return r;
}

static int run(struct invocation *invocation, struct error *err) {
    const json_object *settings = invocation->settings, *parameters = invocation->parameters;
    struct watch watch = {invocation, .top.parameters = invocation->parameters,
                          .launch = LAUNCH_NONE,
                          .interval_ns = json_get_int(settings, "interval", NS_PER_SEC)};
    if (watch.interval_ns < SHORTEST_INTERVAL_NS || watch.interval_ns > LONGEST_INTERVAL_NS)
        return error_set(err, ERROR_INVALID, "--interval: it must be from 100ms to 1d");
    vec_push(&watch.top.views, {json_get(settings, "threads") ? VIEW_THREADS : VIEW_FUNCTIONS});
    for (enum order order = 0; order < ORDERS; order++)
        if (streq(json_get_text(settings, "sort", ""), order_names[order]))
            watch.top.order = order;

    bool is_past =
        json_get(settings, "since") || json_get(settings, "until") || json_get(settings, "at");
    bool is_own = !is_past && !json_get(settings, "input") && !invocation->operands.len &&
                  (json_get(parameters, "pids") || json_get(parameters, "tids"));
    int r = is_own ? start_own_session(&watch, err) : ask_first(&watch, is_past, err);
    if (r >= 0)
        r = watch_recording(&watch, err);
    struct error failure;
    if (watch.launch.which && launch_call(&watch.launch, invocation, "Remove", NULL, &failure) < 0)
        screen_line(&invocation->diagnostics, STYLE_WARNING,
                    "perfctl: warning: the session %s was not removed: %s",
                    json_get_text(watch.launch.which, "session", ""), failure.message);
    launch_end(&watch.launch, invocation);
    top_free(&watch.top);
    return r;
}

const struct command top_command = {
    .name = "top",
    .operands = "[SESSION]",
    .summary = "Watch the busiest functions and threads, live or in the past",
    .groups = {&options, QUERY_GROUPS},
    .examples =
        {
            {"web", "Watch the session web."},
            {"-p 1234", "Watch a process, and keep nothing."},
            {"web --at 03:12 --for 10s", "Start at 03:12, and step through time from there."},
            {"web --threads --refreshes 3", "Print the busiest threads three times."},
        },
    .max_operands = 1,
    .method = "Report",
    .run = run,
};
