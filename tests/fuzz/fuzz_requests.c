/* What comes in on the socket: framing, the interface's check, and the parameters of each method.
 * The input is the size of a read and the stream. Queries are put to the session in the working
 * directory, and nothing is started. */
#include <fcntl.h>

#include "config/trigger_settings.h"
#include "protocol/answer.h"
#include "protocol/errors.h"
#include "protocol/frame.h"
#include "protocol/strict.h"
#include "query/sources/stored.h"
#include "questions.h"

#define MESSAGE_MAX_BYTES 2048
#define MAX_CALLS 8

/* A restarted daemon reads back what it described. */
static void read_settings(json_object *parameters) {
    AUTO(settings_free) struct settings settings = {}, again = {};
    if (settings_parse(parameters, &settings, NULL) < 0)
        return;
    if (!settings.name[0])
        session_name_from(json_format(parameters), settings.name);
    AUTO_JSON json_object *first = json_object_new_object(), *second = json_object_new_object();
    struct error err;
    settings_describe(&settings, first);
    require(settings_parse(first, &again, &err) >= 0, "%s", err.message);
    settings_describe(&again, second);
    require(json_object_equal(first, second), "%s", json_format(first));
}

static void read_trigger(json_object *parameters) {
    struct trigger_settings settings;
    struct error err;
    if (trigger_settings_parse(parameters, &settings, &err) < 0)
        return;
    snprintf(settings.name, sizeof(settings.name), "hot");
    snprintf(settings.session, sizeof(settings.session), "web");
    AUTO_JSON json_object *described = json_object_new_object();
    trigger_settings_describe(&settings, described);
    require(trigger_settings_parse(described, &settings, &err) >= 0, "%s", err.message);
}

static void query(const char *method, json_object *parameters) {
    AUTO(source_freep) struct source *source = NULL;
    struct tree *tree = tree_from_directory(open("session", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (stored_open(tree, &(struct stored_options){}, &source, NULL) >= 0)
        put_call(source, method, parameters, NULL);
}

/* An error quotes the request, and must be JSON whatever that held. */
static void refuse(const struct error *err) {
    AUTO_JSON json_object *reply = error_to_reply(err), *parsed = NULL;
    require(strict_parse_object(json_format(reply), &parsed, NULL) >= 0, "%s", json_format(reply));
}

static void call(json_object *message) {
    const char *method = json_get_text(message, "method", "");
    json_object *parameters = json_get(message, "parameters");
    struct error err;
    if (!json_object_is_type(parameters, json_type_object))
        return;
    if (interface_check_call(perfd_interface(), method, parameters, &err) < 0)
        refuse(&err);
    else if (streq(method, "Start"))
        read_settings(parameters);
    else if (streq(method, "Trigger"))
        read_trigger(parameters);
    else
        query(method, parameters);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes) {
    struct cursor input = cursor_over(data, size_bytes);
    size_t read_bytes = 1 + cursor_u8(&input), calls = 0;
    AUTO(framer_free) struct framer framer = {.max_bytes = MESSAGE_MAX_BYTES};
    while (input.left) {
        struct cursor part = cursor_split(&input, MIN(input.left, read_bytes));
        framer_feed(&framer, part.at, part.left);
        framer.ended = !input.left;
        for (int r = 1; r != 0;) {
            AUTO_JSON json_object *message = NULL;
            struct error err;
            r = framer_next(&framer, &message, &err);
            if (r < 0)
                refuse(&err);
            else if (r > 0 && calls++ < MAX_CALLS)
                call(message);
        }
    }
    return 0;
}
