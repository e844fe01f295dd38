#include "lib/ask.h"
#include "protocol/strict.h"

static int run(struct invocation *invocation, struct error *err) {
    if (invocation->operands.len == 0)
        return error_set(err, ERROR_INVALID, "call needs a method, as in: perfctl call List");
    AUTO_JSON json_object *parameters = NULL;
    if (invocation->operands.len > 1 &&
        strict_parse_object(invocation->operands.items[1], &parameters, err) < 0)
        return error_set(err, ERROR_INVALID, "the parameters must be a JSON object: %s",
                         err->message);
    return ask_method(invocation, invocation->operands.items[0], parameters, &invocation->reply,
                      err);
}

const struct command call_command = {
    .name = "call",
    .operands = "METHOD [JSON]",
    .summary = "Call any method of the daemon, and print its reply as JSON",
    .examples =
        {
            {"Describe '{\"session\":\"web\"}'", "Call a method of io.perfd."},
            {"org.varlink.service.GetInfo", "Call a method by its full name."},
        },
    .max_operands = 2,
    .run = run,
};
