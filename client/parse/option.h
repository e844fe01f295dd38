/* An option is one row, which drives parsing, the JSON member that it sets, and --help. */
#pragma once

#include "base/error.h"
#include "base/json.h"

enum option_type {
    OPTION_FLAG,
    OPTION_TEXT,
    OPTION_INPUT,    /* a text; each that is given is also listed in "inputs" */
    OPTION_WORD,     /* trimmed and in lower case; one of `choices`, if there are any */
    OPTION_NUMBER,   /* from `min` to `max` */
    OPTION_DURATION, /* nanoseconds, above zero */
    OPTION_SIZE,     /* bytes, above zero */
    OPTION_PERCENT,  /* up to `max`, or else 100 */
    /* Lists are separated by commas, and grow when the option is repeated. */
    OPTION_TEXTS,
    OPTION_EVENTS, /* a comma between slashes belongs to the item */
    OPTION_USERS,  /* numbers or names, as numbers */
    OPTION_WORDS,
    OPTION_NUMBERS, /* also separated by spaces */
    OPTION_RANGES,  /* numbers, and spans such as 0-3 */
};

struct option_row {
    const char *name;
    char letter;
    enum option_type type;
    const char *value_name;
    /* The request's parameter. Without one, the value is a setting of the client, under `name`. */
    const char *parameter;
    const char *help;
    const char *const *choices; /* ends with NULL */
    const char *implied;        /* the value if it is left out; "" makes an empty list */
    int64_t min, max;
    /* The values that the query knows, for --help and completion. NULL after the last. */
    const char *(*name_at)(size_t index);
    bool may_be_zero; /* of a duration or a size */
};

struct option_group {
    const char *title;
    const struct option_row *rows; /* ends with a row of zeroes */
    const char *note;
};

#define OPTION_MAX_ITEMS 65536

/* Parses `text` and sets or extends the row's member of `object`. */
int option_store(const struct option_row *row, const char *text, json_object *object,
                 struct error *err);
