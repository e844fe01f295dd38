/* json-c checks the structure, but even its strict mode lets through NaN, 'quotes', 1. and raw
 * control characters, and cuts a key short at \u0000. So the tokens are checked here first. */
#include "protocol/strict.h"

#include <limits.h>

#include "base/text.h"

#define SPACE " \t\r\n"

DEFINE_AUTO(json_tokener *, json_tokener_free)

/* Each of these steps over one token. It returns what is wrong with it, or NULL. */

static const char *skip_string(const char **at) {
    bool has_nul = false;
    for ((*at)++; **at != '"'; (*at)++) {
        if (**at == '\\' && (*at)[1]) {
            has_nul |= after_prefix(*at, "\\u0000") != NULL;
            (*at)++;
        }
        if (**at == '\0')
            return "a string has no closing quote";
        if ((unsigned char)**at < ' ')
            return "a control character in a string must be escaped";
    }
    (*at)++;
    return has_nul && (*at)[strspn(*at, SPACE)] == ':' ? "a key holds a NUL" : NULL;
}

static bool skip_digits(const char **at) {
    const char *start = *at;
    while (**at >= '0' && **at <= '9')
        (*at)++;
    return *at > start;
}

static const char *skip_number(const char **at) {
    *at += **at == '-';
    const char *first = *at;
    bool valid = skip_digits(at);
    if (*first == '0' && *at > first + 1)
        return "a number starts with a needless 0";
    if (valid && **at == '.') {
        (*at)++;
        valid = skip_digits(at);
    }
    if (valid && (**at == 'e' || **at == 'E')) {
        *at += (*at)[1] == '+' || (*at)[1] == '-' ? 2 : 1;
        valid = skip_digits(at);
    }
    return valid && **at != '-' ? NULL : "a number lacks a digit";
}

static const char *skip_word(const char **at) {
    static const char *const words[] = {"true", "false", "null"};
    for (size_t i = 0; i < ARRAY_LEN(words); i++) {
        const char *rest = after_prefix(*at, words[i]);
        if (rest) {
            *at = rest;
            return NULL;
        }
    }
    return "expected a value: text goes in double quotes, and true, false and null in lower case";
}

static const char *skip_tokens(const char **at) {
    const char *mistake = NULL;
    while (**at && !mistake) {
        if (**at == '"')
            mistake = skip_string(at);
        else if (**at == '-' || (**at >= '0' && **at <= '9'))
            mistake = skip_number(at);
        else if (strchr("{}[]:," SPACE, **at))
            (*at)++;
        else
            mistake = skip_word(at);
    }
    return mistake;
}

static int fail_at(struct error *err, size_t offset, const char *mistake) {
    return error_set(err, ERROR_INVALID, "invalid JSON at byte %zu: %s", offset + 1, mistake);
}

int strict_parse_object(const char *text, json_object **ret, struct error *err) {
    if (text[strspn(text, SPACE)] != '{')
        return error_set(err, ERROR_INVALID, "expected a JSON object, which starts with {");
    if (!text_is_utf8(text))
        return error_set(err, ERROR_INVALID, "invalid JSON: the text is not UTF-8");
    const char *end = text, *mistake = skip_tokens(&end);
    size_t length = (size_t)(end - text);
    if (mistake)
        return fail_at(err, length, mistake);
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
        return fail_at(err, json_tokener_get_parse_end(tokener), json_tokener_error_desc(code));
    *ret = object;
    return 0;
}
