#include "protocol/strict.h"

#include <limits.h>

#include "base/text.h"

DEFINE_AUTO(json_tokener *, json_tokener_free)

int strict_parse_object(const char *text, json_object **ret, struct error *err) {
    if (text[strspn(text, " \t\r\n")] != '{')
        return error_set(err, ERROR_INVALID, "expected a JSON object, which starts with {");
    if (!text_is_utf8(text))
        return error_set(err, ERROR_INVALID, "invalid JSON: the text is not UTF-8");
    size_t length = strlen(text);
    if (length >= INT_MAX)
        return error_set(err, ERROR_LIMIT, "the JSON is over the limit of 2 GiB");

    AUTO(json_tokener_freep) json_tokener *tokener = json_tokener_new_ex(STRICT_MAX_DEPTH);
    json_tokener_set_flags(tokener, JSON_TOKENER_STRICT);
    json_object *object = json_tokener_parse_ex(tokener, text, (int)length + 1);
    enum json_tokener_error code = json_tokener_get_error(tokener);
    if (code == json_tokener_error_depth)
        return error_set(err, ERROR_LIMIT, "the JSON nests deeper than the limit of %d levels",
                         STRICT_MAX_DEPTH);
    if (!object)
        return error_set(err, ERROR_INVALID, "invalid JSON at byte %zu: %s",
                         json_tokener_get_parse_end(tokener) + 1, json_tokener_error_desc(code));
    *ret = object;
    return 0;
}
