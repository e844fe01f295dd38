#include "asking.h"

#include <stdio.h>

#include "protocol/answer.h"
#include "protocol/interface.h"

json_object *ask_tree(struct tree *tree, const char *method, const char *parameters,
                      const struct observer *observer, struct error *err) {
    AUTO(source_freep) struct source *source = synthetic_source(tree);
    AUTO(interface_freep) struct interface *interface = NULL;
    AUTO_JSON json_object *call = json_tokener_parse(parameters);
    assert_non_null(call);
    if (interface_parse(embedded_io_perfd_varlink, &interface, err) < 0 ||
        interface_check_call(interface, method, call, err) < 0)
        fail_msg("%s", err->message);
    json_object *reply = NULL;
    if (answer(source, method, call, observer, &reply, err) >= 0 &&
        interface_check_reply(interface, method, reply, err) < 0)
        fail_msg("%s", err->message);
    return reply;
}

json_object *ask(const struct synthetic *store, const char *method, const char *format, ...) {
    char parameters[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(parameters, sizeof(parameters), format, arguments);
    va_end(arguments);
    struct error err;
    json_object *reply = ask_tree(synthetic_tree(store), method, parameters, NULL, &err);
    if (!reply)
        fail_msg("%s", err.message);
    return reply;
}

int collect_export(void *context, const void *data, size_t size_bytes, bool is_text) {
    assert_true(!is_text || ((const char *)data)[size_bytes - 1] == '\n');
    buffer_put(context, data, size_bytes);
    return 0;
}

char *ask_folded(const struct synthetic *store) {
    struct buffer text = {};
    struct observer observer = {.context = &text, .write = collect_export};
    struct error err;
    AUTO_JSON json_object *reply =
        ask_tree(synthetic_tree(store), "Export", "{'format':'folded'}", &observer, &err);
    assert_non_null(reply);
    return buffer_text(&text);
}
