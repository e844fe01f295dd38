#include "lib/ask.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/suggest.h"
#include "lib/destination.h"
#include "lib/progress.h"
#include "lib/running.h"
#include "lib/session_copy.h"
#include "parse/window.h"
#include "protocol/address.h"
#include "protocol/answer.h"
#include "protocol/client.h"
#include "protocol/data.h"
#include "protocol/errors.h"
#include "protocol/interface.h"
#include "query/sources/merged.h"
#include "show/services.h"

#define MAX_COLLECTED_BYTES (256 * MIB)
#define MAX_SELECTORS_ADVISED 4 /* of each kind */

static int ask_connect(struct invocation *invocation, struct error *err) {
    if (invocation->client)
        return 0;
    const char *inherited = getenv("PERFD_SOCKET");
    const char *path = json_get_text(invocation->settings, "socket",
                                     inherited && *inherited ? inherited : DEFAULT_SOCKET_PATH);
    return client_connect(path, &invocation->client, err);
}

static void suggest_session(struct invocation *invocation, const char *name, struct error *err) {
    AUTO_JSON json_object *reply = NULL;
    struct error ignored;
    if (client_call(invocation->client, "List", NULL, NULL, &reply, &ignored) < 0)
        return;
    const json_object *sessions = json_get(reply, "sessions");
    struct suggestion suggestion = {.typed = name};
    for (size_t i = 0; i < json_length(sessions); i++)
        suggestion_offer(&suggestion, json_get_text(json_at(sessions, i), "name", ""));
    suggestion_append(&suggestion, "", err);
}

/* The names come from /proc here and not from the daemon, so that nobody is told of a process that
 * they cannot see. */
void ask_near_targets(const json_object *session, json_object *names, struct buffer *sentence) {
    static const char *const kinds[] = {"comms", "units", "cgroups"};
    for (size_t kind = 0; kind < ARRAY_LEN(kinds); kind++) {
        const json_object *selectors = json_get(session, kinds[kind]);
        for (size_t i = 0; i < MIN(json_length(selectors), MAX_SELECTORS_ADVISED); i++)
            running_add_near_names("/proc", json_object_get_string(json_at(selectors, i)) ?: "",
                                   streq(kinds[kind], "cgroups"), names);
    }
    for (size_t i = 0; i < json_length(names); i++)
        buffer_printf(sentence, "%s%s%s", i ? ", " : "The nearest names running now: ",
                      json_object_get_string(json_at(names, i)),
                      i + 1 == json_length(names) ? "." : "");
}

/* If a session's target matched no task, adds the near names among what is running. */
static void suggest_targets(struct invocation *invocation, json_object *reply) {
    json_object *unmatched = json_get(json_get(reply, "quality") ?: reply, "unmatched");
    if (!streq(json_get_text(unmatched, "what", ""), "target"))
        return;
    AUTO_JSON json_object *which = json_object_new_object();
    AUTO_JSON json_object *described = NULL;
    json_set(which, "session", json_object_get(json_get(reply, "session")));
    client_call(invocation->client, "Describe", which, NULL, &described, &(struct error){});
    AUTO(buffer_free) struct buffer near = {};
    ask_near_targets(json_get(described, "session"), json_set_array(unmatched, "candidates"),
                     &near);
    AUTO_FREE char *message = xasprintf("%s%s%s", json_get_text(unmatched, "message", ""),
                                        near.len ? " " : "", buffer_text(&near));
    json_set_text(unmatched, "message", message);
}

int ask_observed(struct invocation *invocation, const char *method, json_object *parameters,
                 const struct observer *observer, json_object **ret_reply, struct error *err) {
    int r = ask_connect(invocation, err);
    if (r < 0)
        return r;
    r = client_call(invocation->client, method, parameters, observer, ret_reply, err);
    const char *name = json_get_text(parameters, "session", NULL);
    if (r < 0 && err->kind == ERROR_NO_SUCH_SESSION && name)
        suggest_session(invocation, name, err);
    if (r >= 0 && ret_reply && streq(method, invocation->command->method ?: "")) {
        suggest_targets(invocation, *ret_reply);
        suggest_targets(invocation, json_get(*ret_reply, "before"));
        suggest_targets(invocation, json_get(*ret_reply, "after"));
    }
    return r;
}

int ask_method(struct invocation *invocation, const char *method, json_object *parameters,
               json_object **ret_reply, struct error *err) {
    return ask_observed(invocation, method, parameters, NULL, ret_reply, err);
}

int ask_daemon(struct invocation *invocation, struct error *err) {
    return ask_method(invocation, invocation->command->method, invocation->parameters,
                      &invocation->reply, err);
}

int ask_describe(struct invocation *invocation, const json_object *parameters,
                 const struct observer *observer, json_object **ret_reply, struct error *err) {
    const char *name = json_get_text(parameters, "session", NULL);
    AUTO_JSON json_object *which = json_object_new_object();
    json_set(which, "session", json_object_get(json_get(parameters, "session")));
    int r = ask_observed(invocation, "Describe", which, observer, ret_reply, err);
    if (r >= 0 || err->kind != ERROR_NO_SUCH_SESSION || !name || json_get(parameters, "services"))
        return r;
    json_set_text(which, "session", HOST_SESSION);
    AUTO_JSON json_object *described = NULL;
    if (client_call(invocation->client, "Describe", which, observer, &described,
                    &(struct error){}) < 0)
        return r;
    const json_object *host = json_get(described, "session");
    int64_t owner = json_get_int(host, "uid", -1);
    if (!json_get_bool(host, "declared", false) && owner != 0 && owner != geteuid())
        return r;
    json_set_text(described, "service", name);
    *ret_reply = TAKE_PTR(described);
    return 0;
}

void ask_pin_session(json_object *parameters, const json_object *described) {
    json_set_text(parameters, "session", json_get_text(json_get(described, "session"), "name", ""));
    if (json_get(described, "service"))
        json_set_text(json_set_array(parameters, "services"), NULL,
                      json_get_text(described, "service", ""));
}

static void name_session(struct invocation *invocation, json_object *parameters) {
    if (invocation->operands.len)
        json_set_text(parameters, "session", invocation->operands.items[0]);
}

int ask_session(struct invocation *invocation, struct error *err) {
    name_session(invocation, invocation->parameters);
    return ask_daemon(invocation, err);
}

int ask_stream(struct invocation *invocation,
               int (*take)(struct invocation *invocation, json_object *reply, struct error *err),
               struct error *err) {
    name_session(invocation, invocation->parameters);
    int r = ask_connect(invocation, err);
    if (r >= 0)
        r = client_send(invocation->client, invocation->command->method, invocation->parameters,
                        true, err);
    while (r == 0) {
        AUTO_JSON json_object *message = NULL;
        r = client_receive(invocation->client, NULL, &message, err);
        if (r < 0 && err->kind == ERROR_NO_DAEMON)
            return error_set(err, ERROR_NO_DAEMON, "the daemon has stopped");
        if (r >= 0)
            r = error_from_reply(message, err);
        if (r >= 0)
            r = take(invocation, json_get(message, "parameters"), err);
    }
    if (r < 0 && err->kind == ERROR_NO_SUCH_SESSION && invocation->operands.len)
        suggest_session(invocation, invocation->operands.items[0], err);
    return r;
}

static int find_end(struct source *source, int64_t *ret_usec, struct error *err) {
    int64_t since_usec;
    int r = source_span(source, &since_usec, ret_usec, err);
    if (r == -ESPIPE)
        return error_set(
            err, ERROR_INVALID,
            "a stream's end is not known beforehand, so a time needs its day and year, "
            "as in '2026-03-01 03:12' or 'today 03:12'");
    return r;
}

/* Asks the open file, or else the session of `parameters`. That is named in them afterwards, since
 * the default session may be another by the time of the query. */
static int look_up(struct invocation *invocation, const char *method, json_object *parameters,
                   json_object **ret_reply, struct error *err) {
    AUTO_JSON json_object *which = json_object_new_object();
    if (invocation->source)
        return answer(invocation->source, method, which, NULL, ret_reply, err);
    json_set(which, "session", json_object_get(json_get(parameters, "session")));
    int r = streq(method, "Describe") ? ask_describe(invocation, which, NULL, ret_reply, err)
                                      : ask_method(invocation, method, which, ret_reply, err);
    if (r >= 0 && !json_get(which, "session"))
        json_set_text(parameters, "session",
                      json_get_text(json_get(*ret_reply, "session"), "name",
                                    json_get_text(*ret_reply, "session", "")));
    return r;
}

int ask_window(struct invocation *invocation, const struct window_request *request,
               json_object *parameters, struct error *err) {
    struct window_request window = *request;
    int64_t end_usec = 0;
    int r = 0;
    if (window_request_needs_marks(&window)) {
        AUTO_JSON json_object *listed = NULL;
        r = look_up(invocation, "Marks", parameters, &listed, err);
        if (r >= 0)
            r = window_request_find_marks(&window, json_get(listed, "marks"), err);
        if (r < 0 && json_get_bool(listed, "marks_damaged", false))
            error_set(err, ERROR_FAILED, "the recording's file of marks is damaged; give a time");
    }
    if (r >= 0 && window_request_needs_end(&window) && invocation->source) {
        r = find_end(invocation->source, &end_usec, err);
    } else if (r >= 0 && window_request_needs_end(&window)) {
        AUTO_JSON json_object *described = NULL;
        r = look_up(invocation, "Describe", parameters, &described, err);
        end_usec = json_get_int(json_get(described, "session"), "until_usec", 0);
    }
    return r < 0 ? r : window_request_resolve(&window, end_usec, parameters, err);
}

int ask_instant(struct invocation *invocation, json_object *parameters, const char *option,
                const char *text, int64_t *ret_usec, struct error *err) {
    struct window_request window;
    int r = window_request_of_instant(option, text, realtime_usec(), &window, err);
    if (r >= 0)
        r = ask_window(invocation, &window, parameters, err);
    if (r >= 0)
        *ret_usec = json_get_int(parameters, "since_usec", 0);
    json_object_object_del(parameters, "since_usec");
    return r;
}

static int query_session(struct invocation *invocation, const struct window_request *window,
                         const struct observer *observer, struct error *err) {
    json_object *parameters = invocation->parameters;
    if (!json_get(parameters, "session")) /* it may have been pinned */
        name_session(invocation, parameters);
    int r = ask_window(invocation, window, parameters, err);
    /* The daemon cannot reach a server, so the answer is then made here, from a copy. */
    if (r >= 0 && json_get(invocation->settings, "debuginfod"))
        r = session_copy_open(invocation, parameters, observer, &invocation->source, err);
    if (r >= 0)
        r = invocation->source ? answer(invocation->source, invocation->command->method, parameters,
                                        observer, &invocation->reply, err)
                               : ask_observed(invocation, invocation->command->method, parameters,
                                              observer, &invocation->reply, err);
    bool failed_to_find =
        r < 0 && (err->kind == ERROR_NO_SUCH_SESSION || err->kind == ERROR_NO_DAEMON);
    if (failed_to_find && invocation->operands.len &&
        access(invocation->operands.items[0], R_OK) == 0)
        error_set(err, err->kind, "%s (to read the file of that name, put -i before it)",
                  err->message);
    return r;
}

static int check_parameters(struct invocation *invocation, struct error *err) {
    AUTO(interface_freep) struct interface *interface = NULL;
    int r = interface_parse(embedded_io_perfd_varlink, &interface, err);
    if (r < 0)
        return r;
    return interface_check_call(interface, invocation->command->method, invocation->parameters,
                                err);
}

int ask_open(struct invocation *invocation, const char *path, const struct observer *observer,
             struct source **ret, struct error *err) {
    struct input_options options = {
        .symfs = json_get_text(invocation->settings, "symfs", NULL),
        .kallsyms = json_get_text(invocation->settings, "kallsyms", NULL),
        .debuginfod = json_get(invocation->settings, "debuginfod"),
        .jobs = (unsigned)json_get_int(invocation->parameters, "jobs", 0),
        .observer = observer,
    };
    int r = check_parameters(invocation, err);
    if (r < 0 || path)
        return r < 0 ? r : input_open(path, &options, ret, err);
    const json_object *inputs = json_get(invocation->settings, "inputs");
    AUTO(vec_free) VEC(const char *) paths = {};
    for (size_t i = 0; i < json_length(inputs); i++)
        vec_push(&paths, json_object_get_string(json_at(inputs, i)));
    return merged_open(paths.items, paths.len, &options, ret, err);
}

static int query_file(struct invocation *invocation, const char *path,
                      const struct window_request *window, const struct observer *observer,
                      struct error *err) {
    bool has_several = json_length(json_get(invocation->settings, "inputs")) > 1;
    int r = ask_open(invocation, has_several ? NULL : path, observer, &invocation->source, err);
    if (r >= 0)
        r = ask_window(invocation, window, invocation->parameters, err);
    if (r < 0)
        return r;
    return answer(invocation->source, invocation->command->method, invocation->parameters, observer,
                  &invocation->reply, err);
}

struct window_text ask_window_text(const struct invocation *invocation) {
    const json_object *settings = invocation->settings;
    return (struct window_text){
        .last = json_get_text(settings, "last", NULL),
        .since = json_get_text(settings, "since", NULL),
        .until = json_get_text(settings, "until", NULL),
        .at = json_get_text(settings, "at", NULL),
        .length = json_get_text(settings, "for", NULL),
    };
}

static int check_query(const struct invocation *invocation, struct window_request *ret_window,
                       struct error *err) {
    const json_object *settings = invocation->settings;
    bool has_input = json_get(settings, "input");
    if (has_input && invocation->operands.len)
        return error_set(err, ERROR_INVALID, "give either a session ('%s') or -i, not both",
                         invocation->operands.items[0]);
    if (!has_input && (json_get(settings, "symfs") || json_get(settings, "kallsyms")))
        return error_set(err, ERROR_INVALID, "--symfs and --kallsyms apply only with -i FILE");
    struct window_text text = ask_window_text(invocation);
    return window_request_parse(&text, realtime_usec(), ret_window, err);
}

/* The observer's context, used by one of the query's threads at a time. */
struct listener {
    struct monitor *monitor;
    struct destination destination;
    bool shares_terminal; /* the output may end up where the bar is */
    struct buffer collected;
    bool is_binary;
    int write_error;
};

static void listener_free(struct listener *listener) {
    destination_close(&listener->destination);
    monitor_stopp(&listener->monitor);
    buffer_free(&listener->collected);
}

static void hear_progress(void *context, uint64_t done, uint64_t total) {
    struct listener *listener = context;
    monitor_progress(listener->monitor, done, total);
}

static int write_data(void *context, const void *data, size_t size_bytes, bool is_text) {
    struct listener *listener = context;
    if (listener->shares_terminal)
        monitor_hide(listener->monitor);
    listener->write_error = file_write_all(listener->destination.fd, data, size_bytes);
    return listener->write_error;
}

static int collect_data(void *context, const void *data, size_t size_bytes, bool is_text) {
    struct listener *listener = context;
    if (listener->collected.len + size_bytes > MAX_COLLECTED_BYTES)
        return listener->write_error = -EFBIG;
    buffer_put(&listener->collected, data, size_bytes);
    listener->is_binary |= !is_text;
    return 0;
}

static int open_destination(struct listener *listener, const char *path, struct error *err) {
    int r = destination_open(path, &listener->destination, err);
    if (r < 0)
        return r;
    if (listener->destination.temporary_path)
        monitor_guard(listener->monitor, listener->destination.temporary_path);
    int fd = listener->destination.fd;
    listener->shares_terminal = isatty(fd) || lseek(fd, 0, SEEK_CUR) < 0;
    return 0;
}

static int query(struct invocation *invocation, struct listener *listener, const char *path,
                 struct error *err) {
    struct observer observer = {
        .context = listener, .progress = hear_progress, .write = path ? write_data : collect_data};
    struct window_request window;
    int r = invocation->command->ask ? 0 : check_query(invocation, &window, err);
    if (r >= 0)
        r = monitor_start(&listener->monitor, err);
    if (r >= 0 && path)
        r = open_destination(listener, path, err);
    if (r >= 0 && path && invocation->writes_binary && isatty(listener->destination.fd))
        r = error_set(err, ERROR_INVALID,
                      "this format is binary, and is not written to a terminal; give -o FILE");
    if (r < 0)
        return r;
    if (invocation->command->ask)
        return invocation->command->ask(invocation, &observer, err);
    const char *input = json_get_text(invocation->settings, "input", NULL);
    if (input)
        return query_file(invocation, input, &window, &observer, err);
    return query_session(invocation, &window, &observer, err);
}

int ask_query(struct invocation *invocation, struct error *err) {
    AUTO(listener_free) struct listener listener = {.destination = DESTINATION_NONE};
    return query(invocation, &listener, NULL, err);
}

int ask_export(struct invocation *invocation, const char *path, struct error *err) {
    AUTO(listener_free) struct listener listener = {.destination = DESTINATION_NONE};
    int r = query(invocation, &listener, path, err);
    if (listener.write_error && path)
        return error_errno(err, listener.write_error, "cannot write %s", listener.destination.name);
    if (listener.write_error)
        return error_set(err, ERROR_LIMIT,
                         "the data is over %zu MiB, too much for JSON; add -o FILE",
                         MAX_COLLECTED_BYTES / MIB);
    if (r < 0)
        return r;
    AUTO_FREE char *services = services_describe(invocation->reply);
    if (services && path && !json_get(invocation->settings, "json"))
        screen_line(&invocation->diagnostics, STYLE_PLAIN, "Taking %s.", services);
    /* The last part may have come with the answer, and has been dealt with like the others. */
    json_object_object_del(invocation->reply, "data");
    json_object_object_del(invocation->reply, "data_base64");
    if (!path)
        data_set(invocation->reply, buffer_text(&listener.collected), listener.collected.len,
                 !listener.is_binary);
    return destination_commit(&listener.destination, err);
}
