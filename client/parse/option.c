#include "parse/option.h"

#include <ctype.h>
#include <pwd.h>

#include "base/quantity.h"
#include "base/suggest.h"
#include "base/text.h"
#include "base/typed.h"
#include "base/words.h"

typedef int (*value_fn)(const struct option_row *row, const char *text, json_object *values,
                        struct error *err);

static int add_flag(const struct option_row *row, const char *text, json_object *values,
                    struct error *err) {
    json_set_bool(values, NULL, true);
    return 0;
}

static int add_text(const struct option_row *row, const char *text, json_object *values,
                    struct error *err) {
    /* A setting may be a path, whose bytes must stay as they are. */
    json_set(values, NULL, row->parameter ? json_text(text) : json_object_new_string(text));
    return 0;
}

static int add_word(const struct option_row *row, const char *text, json_object *values,
                    struct error *err) {
    AUTO_FREE char *plain = typed_plain(text);
    char *word = typed_unquote(plain);
    for (char *at = word; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    AUTO(buffer_free) struct buffer known = {};
    struct suggestion suggestion = {.typed = word};
    bool is_known = !row->choices;
    for (const char *const *choice = row->choices; !is_known && *choice; choice++) {
        is_known = streq(word, *choice);
        buffer_printf(&known, "%s%s", known.len ? ", " : "", *choice);
        suggestion_offer(&suggestion, *choice);
    }
    if (is_known)
        return add_text(row, word, values, err);
    error_set(err, ERROR_INVALID, "'%s' is not one of %s", word, buffer_text(&known));
    suggestion_append(&suggestion, "", err);
    return -EINVAL;
}

static bool scan_number(const char **at, const struct option_row *row, int64_t *ret) {
    struct decimal number;
    return scan_decimal(at, &number) && !number.billionths && decimal_scale(number, 1, ret) &&
           *ret >= row->min && *ret <= row->max;
}

static int add_numbers(const struct option_row *row, const char *text, json_object *values,
                       struct error *err) {
    const char *at = text;
    int64_t first = 0;
    bool is_valid = scan_number(&at, row, &first);
    int64_t last = first;
    if (is_valid && row->type == OPTION_RANGES && scan_char(&at, '-'))
        is_valid = scan_number(&at, row, &last);
    if (!is_valid || !scan_end(&at) || last < first)
        return error_set(
            err, ERROR_INVALID, "'%s' is not a whole number from %" PRId64 " to %" PRId64 "%s",
            text, row->min, row->max, row->type == OPTION_RANGES ? ", or a span such as 0-3" : "");
    for (int64_t step = 0; step <= MIN(last - first, OPTION_MAX_ITEMS); step++)
        json_set_int(values, NULL, first + step);
    return 0;
}

static int add_user(const struct option_row *row, const char *text, json_object *values,
                    struct error *err) {
    if (strspn(text, "0123456789") == strlen(text))
        return add_numbers(row, text, values, err);
    const struct passwd *user = getpwnam(text);
    if (!user)
        return error_set(err, ERROR_INVALID, "there is no user '%s'", text);
    json_set_int(values, NULL, user->pw_uid);
    return 0;
}

static int add_quantity(const struct option_row *row, const char *text, json_object *values,
                        struct error *err) {
    int64_t value;
    int r = (row->type == OPTION_SIZE ? size_parse : duration_parse)(text, &value, err);
    if (r < 0)
        return r;
    if (value == 0 && !row->may_be_zero)
        return error_set(err, ERROR_INVALID, "it must be more than zero");
    json_set_int(values, NULL, value);
    return 0;
}

static int add_percent(const struct option_row *row, const char *text, json_object *values,
                       struct error *err) {
    const char *at = text;
    struct decimal number = {};
    bool is_number = scan_decimal(&at, &number);
    double percent = (double)number.whole + number.billionths / 1e9;
    scan_char(&at, '%');
    double most = row->max ? (double)row->max : 100;
    if (!is_number || !scan_end(&at) || percent > most)
        return error_set(err, ERROR_INVALID, "'%s' is not a percentage from 0 to %.0f", text, most);
    json_set_double(values, NULL, percent);
    return 0;
}

static const struct {
    value_fn add;
    enum list_style list; /* 0 if it is none */
} types[] = {
    [OPTION_FLAG] = {add_flag},
    [OPTION_TEXT] = {add_text},
    [OPTION_INPUT] = {add_text},
    [OPTION_WORD] = {add_word},
    [OPTION_NUMBER] = {add_numbers},
    [OPTION_DURATION] = {add_quantity},
    [OPTION_SIZE] = {add_quantity},
    [OPTION_PERCENT] = {add_percent},
    [OPTION_TEXTS] = {add_text, LIST_OF_NAMES},
    [OPTION_EVENTS] = {add_text, LIST_OF_EVENTS},
    [OPTION_USERS] = {add_user, LIST_OF_WORDS},
    [OPTION_WORDS] = {add_word, LIST_OF_WORDS},
    [OPTION_NUMBERS] = {add_numbers, LIST_OF_WORDS},
    [OPTION_RANGES] = {add_numbers, LIST_OF_WORDS},
};

static int add_items(const struct option_row *row, const char *text, json_object *values,
                     struct error *err) {
    AUTO(typed_list_free) struct typed_list items = {};
    if (typed_list_parse(text, types[row->type].list, &items, err) < 0)
        return -EINVAL;
    vec_foreach(item, &items.all) {
        int r = types[row->type].add(row, *item, values, err);
        if (r < 0)
            return r;
        if (json_length(values) > OPTION_MAX_ITEMS)
            return error_set(err, ERROR_INVALID, "a list has at most %d items", OPTION_MAX_ITEMS);
    }
    return items.all.len || text == row->implied
               ? 0
               : error_set(err, ERROR_INVALID, "the list is empty");
}

int option_store(const struct option_row *row, const char *text, json_object *object,
                 struct error *err) {
    const char *key = row->parameter ?: row->name;
    if (types[row->type].list)
        return add_items(row, text, json_get(object, key) ?: json_set_array(object, key), err);
    if (row->type != OPTION_FLAG && !*text)
        return error_set(err, ERROR_INVALID, "the value is empty");
    AUTO_JSON json_object *values = json_object_new_array();
    int r = types[row->type].add(row, text, values, err);
    if (r >= 0)
        json_set(object, key, json_object_get(json_at(values, 0)));
    if (r >= 0 && row->type == OPTION_INPUT)
        json_set(json_get(object, "inputs") ?: json_set_array(object, "inputs"), NULL,
                 json_object_get(json_at(values, 0)));
    return r;
}
