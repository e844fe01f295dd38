#include "web/calls.h"

#include "cli/invocation.h"
#include "lib/ask.h"
#include "lib/source_text.h"
#include "protocol/answer.h"
#include "protocol/answer_diff.h"
#include "protocol/client.h"
#include "protocol/errors.h"
#include "protocol/strict.h"
#include "query/input.h"

bool call_is_allowed(const char *method) {
    static const char *const methods[] = {"About",   "Annotate", "Breakdown", "Diff",
                                          "Explain", "List",     "Stacks"};
    for (size_t i = 0; i < ARRAY_LEN(methods); i++)
        if (streq(methods[i], method))
            return true;
    return false;
}

/* A source and a connection serve one query at a time, so each call has its own. */
static void close_own(struct invocation *own) {
    client_free(own->client);
    source_free(own->source);
}

static int open_inputs(struct invocation *own, const struct observer *observer, struct error *err) {
    bool has_several = json_length(json_get(own->settings, "inputs")) > 1;
    return ask_open(own, has_several ? NULL : json_get_text(own->settings, "input", ""), observer,
                    &own->source, err);
}

static int describe_files(struct invocation *own, json_object *reply, struct error *err) {
    int64_t since_usec, until_usec;
    int r = open_inputs(own, NULL, err);
    if (r >= 0)
        r = source_span(own->source, &since_usec, &until_usec, err);
    if (r == -ESPIPE)
        return error_set(err, ERROR_INVALID,
                         "a stream can be read only once; save it, and give -i that file");
    if (r < 0)
        return r;
    const json_object *inputs = json_get(own->settings, "inputs");
    json_object *files = json_set_array(reply, "files");
    for (size_t i = 0; i < json_length(inputs); i++)
        json_set_text(files, NULL, json_object_get_string(json_at(inputs, i)));
    json_set_int(reply, "since_usec", since_usec);
    json_set_int(reply, "until_usec", until_usec);
    return 0;
}

/* Without a name, it is no fault that the daemon has no session yet, or several. */
static int describe_session(struct invocation *own, const char *name, json_object *reply,
                            struct error *err) {
    AUTO_JSON json_object *described = NULL;
    if (name)
        json_set_text(own->parameters, "session", name);
    int r = ask_describe(own, own->parameters, NULL, &described, err);
    if (r < 0)
        return name || (err->kind != ERROR_NO_SUCH_SESSION && err->kind != ERROR_INVALID) ? r : 0;
    ask_pin_session(reply, described);
    return 0;
}

int call_about(const struct invocation *shared, json_object **ret_reply, struct error *err) {
    AUTO_JSON json_object *parameters = json_object_new_object();
    AUTO_JSON json_object *reply = json_object_new_object();
    struct command command = {.method = "Marks"};
    AUTO(close_own)
    struct invocation own = {&command, .parameters = parameters, .settings = shared->settings};
    int r = json_get(shared->settings, "input")
                ? describe_files(&own, reply, err)
                : describe_session(&own, shared->operands.len ? shared->operands.items[0] : NULL,
                                   reply, err);
    if (r >= 0)
        *ret_reply = TAKE_PTR(reply);
    return r;
}

struct collector {
    struct buffer data;
    bool is_full;
};

static int collect(void *context, const void *data, size_t size_bytes, bool is_text) {
    struct collector *collector = context;
    collector->is_full = collector->data.len + size_bytes > CALL_MAX_DATA_BYTES;
    if (collector->is_full)
        return -EFBIG;
    buffer_put(&collector->data, data, size_bytes);
    return 0;
}

static int forward(const struct invocation *shared, const char *method, json_object *parameters,
                   const struct observer *observer, json_object **ret_reply, struct error *err) {
    struct command command = {.method = method};
    AUTO(close_own)
    struct invocation own = {&command, .parameters = parameters, .settings = shared->settings};
    if (json_get(shared->parameters, "jobs") && !streq(method, "List"))
        json_set_int(parameters, "jobs", json_get_int(shared->parameters, "jobs", 0));
    if (!json_get(shared->settings, "input"))
        return ask_observed(&own, method, parameters, observer, ret_reply, err);
    int r = open_inputs(&own, observer, err);
    if (r < 0)
        return r;
    return streq(method, "Diff") ? answer_diff((struct source *[]){own.source, own.source},
                                               parameters, observer, ret_reply, err)
                                 : answer(own.source, method, parameters, observer, ret_reply, err);
}

void call_answer(const struct invocation *shared, const char *method, struct buffer *request,
                 const atomic_bool *cancelled, struct buffer *out) {
    struct collector collector = {};
    struct observer observer = {&collector, cancelled, .gathers = true};
    if (streq(method, "Stacks") || streq(method, "Diff"))
        observer.write = collect;
    struct error err = {};
    json_object *reply = NULL;
    AUTO_JSON json_object *parameters = NULL;
    int r = strict_parse_object(request->len ? buffer_text(request) : "{}", &parameters, &err);
    if (r >= 0)
        r = streq(method, "About") ? call_about(shared, &reply, &err)
                                   : forward(shared, method, parameters, &observer, &reply, &err);
    if (r >= 0 && streq(method, "Annotate"))
        source_text_add(reply, shared->settings);
    if (collector.is_full)
        error_set(&err, ERROR_LIMIT,
                  "the stacks take over %zu MiB; choose a shorter span, or add a filter",
                  CALL_MAX_DATA_BYTES / MIB);

    AUTO_JSON json_object *message = r < 0 ? error_to_reply(&err) : json_object_new_object();
    if (r >= 0) {
        /* The last part may have come with the answer, and has been collected like the others. */
        json_object_object_del(reply, "data");
        json_set(message, "parameters", reply);
    }
    buffer_printf(out, "%s\n", json_format(message));
    if (r >= 0)
        buffer_put(out, collector.data.data, collector.data.len);
    buffer_free(&collector.data);
}
