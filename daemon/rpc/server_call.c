/* From a request to the method that answers it, and from its answer to a message. */
#include "rpc/server_internal.h"

#include "protocol/errors.h"

static struct buffer message_from_json(json_object *reply) {
    AUTO_JSON json_object *owned = reply;
    struct buffer message = {};
    const char *text = json_format(owned);
    /* With the NUL, so that the terminator fits without moving a large reply. */
    buffer_put_string(&message, text);
    message.len--;
    return message;
}

struct buffer message_from_reply(json_object *parameters, bool continues) {
    json_object *reply = json_object_new_object();
    json_set(reply, "parameters", parameters ?: json_object_new_object());
    if (continues)
        json_set_bool(reply, "continues", true);
    return message_from_json(reply);
}

struct buffer message_from_error(const struct error *err) {
    return message_from_json(error_to_reply(err));
}

void call_end(struct call *call, struct buffer *message) {
    struct connection *connection = call->connection;
    if (!call->oneway && message->len > 0)
        connection_send(connection, message);
    buffer_free(message);
    json_object_put(call->parameters);
    json_object_put(call->request);
    free(TAKE_PTR(connection->call));
    connection_wake(connection);
}

void call_reply(struct call *call, json_object *reply) {
    struct buffer message = message_from_reply(reply, false);
    call_end(call, &message);
}

void call_fail(struct call *call, const struct error *err) {
    struct buffer message = message_from_error(err);
    call_end(call, &message);
}

static void fail_as(struct call *call, const char *name, const char *key, const char *value,
                    const char *text) {
    struct buffer message = message_from_json(error_reply(name, key, value, text));
    call_end(call, &message);
}

const char *call_method(const struct call *call) {
    return call->method;
}

json_object *call_parameters(const struct call *call) {
    return call->parameters;
}

const struct ucred *call_peer(const struct call *call) {
    return &call->connection->peer;
}

struct principal call_principal(const struct call *call) {
    return call->connection->who;
}

/* Fails the call if there is no such interface. */
static const struct interface *find_interface(struct call *call, const char *name) {
    const struct server *server = call->connection->server;
    if (streq(name, interface_name(server->perfd)))
        return server->perfd;
    if (streq(name, interface_name(server->service)))
        return server->service;
    AUTO_FREE char *text =
        xasprintf("there is no interface \"%.100s\"; the interfaces are: %s, %s", name,
                  interface_name(server->perfd), interface_name(server->service));
    fail_as(call, ERROR_NAME_INTERFACE_NOT_FOUND, "interface", name, text);
    return NULL;
}

static void get_info(struct call *call) {
    const struct server *server = call->connection->server;
    json_object *reply = json_object_new_object();
    json_set_text(reply, "vendor", "perfd");
    json_set_text(reply, "product", "perfd");
    json_set_text(reply, "version", PERFD_VERSION);
    json_set_text(reply, "url", "man:perfd-varlink(7)");
    json_object *names = json_set_array(reply, "interfaces");
    json_set_text(names, NULL, interface_name(server->perfd));
    json_set_text(names, NULL, interface_name(server->service));
    call_reply(call, reply);
}

static void get_interface_description(struct call *call) {
    const struct interface *interface =
        find_interface(call, json_get_text(call->parameters, "interface", ""));
    if (!interface)
        return;
    json_object *reply = json_object_new_object();
    json_set_text(reply, "description", interface_definition(interface));
    call_reply(call, reply);
}

/* A mistyped "parameters" must not pass for a call without any. */
static int check_member(const char *key, json_object *value, struct error *err) {
    static const struct {
        const char *key;
        json_type type;
        const char *expected;
    } members[] = {
        {"method", json_type_string, "a string, such as \"io.perfd.List\""},
        {"parameters", json_type_object, "an object"},
        {"more", json_type_boolean, "true or false"},
        {"oneway", json_type_boolean, "true or false"},
        {"upgrade", json_type_boolean, "false"},
    };
    for (size_t i = 0; i < ARRAY_LEN(members); i++) {
        if (!streq(key, members[i].key))
            continue;
        if (value && !json_object_is_type(value, members[i].type))
            return error_parameter(err, key, "\"%s\" must be %s", key, members[i].expected);
        return 0;
    }
    if (strchr(key, '.') && json_object_is_type(value, json_type_object))
        return 0; /* a vendor's extension, under its reversed domain */
    return error_set(err, ERROR_INVALID,
                     "a call has no member \"%.100s\"; it has method, parameters, more and oneway",
                     key);
}

static int check_request(json_object *request, struct error *err) {
    json_object_object_foreach(request, key, value) {
        int r = check_member(key, value, err);
        if (r < 0)
            return r;
        if (strchr(key, '.')) /* an extension is never read, and could hold much memory */
            json_object_object_del(request, key);
    }
    const char *method = json_get_text(request, "method", NULL);
    if (!method ||
        strlen(method) != (size_t)json_object_get_string_len(json_get(request, "method")))
        return error_set(err, ERROR_INVALID,
                         "a call must name its method, as in {\"method\":\"io.perfd.List\"}");
    if (json_get_bool(request, "upgrade", false))
        return error_set(err, ERROR_UNSUPPORTED, "no method upgrades the connection");
    return 0;
}

static void route(struct call *call, const char *full_name) {
    struct server *server = call->connection->server;
    const char *dot = strrchr(full_name, '.');
    const struct interface *interface = server->perfd;
    if (dot) {
        AUTO_FREE char *name = xasprintf("%.*s", (int)(dot - full_name), full_name);
        interface = find_interface(call, name);
        if (!interface)
            return;
    }
    call->method = dot ? dot + 1 : full_name;

    struct error err;
    int r = interface_check_call(interface, call->method, call->parameters, &err);
    if (r == -ENOSYS)
        fail_as(call, ERROR_NAME_METHOD_NOT_FOUND, "method", full_name, err.message);
    else if (r < 0)
        call_fail(call, &err);
    else if (interface == server->perfd)
        server->dispatch(server->context, call);
    else if (streq(call->method, "GetInfo"))
        get_info(call);
    else
        get_interface_description(call);
}

void call_begin(struct connection *connection, json_object *request, size_t request_bytes) {
    struct call *call = connection->call = xnew(struct call, 1);
    *call = (struct call){
        .connection = connection,
        .request = request,
        .request_bytes = request_bytes,
        .parameters = json_object_get(json_get(request, "parameters")) ?: json_object_new_object(),
        .more = json_get_bool(request, "more", false),
        .oneway = json_get_bool(request, "oneway", false),
    };
    struct error err;
    if (connection_charge(connection, &err) < 0 || check_request(request, &err) < 0)
        call_fail(call, &err);
    else
        route(call, json_get_text(request, "method", ""));
}
