#include "protocol/strict.h"

#include <ctype.h>
#include <limits.h>

#include "base/text.h"

DEFINE_AUTO(json_tokener *, json_tokener_free)

/* In its strict mode json-c 0.18 takes every byte above 127 for a control character, so runs of
 * those are fed to it without that mode. *end is where it stopped. */
static json_object *parse(json_tokener *tokener, const char *text, size_t length, size_t *end) {
    json_object *object = NULL;
    *end = 0;
    do {
        const char *run = text + *end;
        bool is_ascii = isascii(*run);
        size_t size = 1;
        while (*end + size <= length && isascii(run[size]) == is_ascii)
            size++;
        json_tokener_set_flags(tokener, is_ascii ? JSON_TOKENER_STRICT : 0);
        object = json_tokener_parse_ex(tokener, run, (int)size);
        *end += json_tokener_get_parse_end(tokener);
    } while (json_tokener_get_error(tokener) == json_tokener_continue && *end <= length);
    return object;
}

int strict_parse_object(const char *text, json_object **ret, struct error *err) {
    if (text[strspn(text, " \t\r\n")] != '{')
        return error_set(err, ERROR_INVALID, "expected a JSON object, which starts with {");
    if (!text_is_utf8(text))
        return error_set(err, ERROR_INVALID, "invalid JSON: the text is not UTF-8");
    size_t length = strlen(text);
    if (length >= INT_MAX)
        return error_set(err, ERROR_LIMIT, "the JSON is over the limit of 2 GiB");

    AUTO(json_tokener_freep) json_tokener *tokener = json_tokener_new_ex(STRICT_MAX_DEPTH);
    size_t end;
    json_object *object = parse(tokener, text, length, &end);
    enum json_tokener_error code = json_tokener_get_error(tokener);
    if (object && end < length) {
        json_object_put(TAKE_PTR(object));
        code = json_tokener_error_parse_unexpected;
    }
    if (code == json_tokener_error_depth)
        return error_set(err, ERROR_LIMIT, "the JSON nests deeper than the limit of %d levels",
                         STRICT_MAX_DEPTH);
    if (!object)
        return error_set(err, ERROR_INVALID, "invalid JSON at byte %zu: %s", end + 1,
                         json_tokener_error_desc(code));
    *ret = object;
    return 0;
}
