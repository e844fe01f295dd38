#include "parse/mark.h"

#include "base/clock.h"
#include "base/suggest.h"
#include "base/words.h"
#include "parse/instant.h"
#include "store/marks.h"

#define LISTED_NAMES 5

/* Returns the name, to be freed, and how many marks to go back; or NULL. */
static char *split(const char *text, int *ret_back) {
    const char *at = strchrnul(text, '~');
    AUTO_FREE char *head = xasprintf("%.*s", (int)(at - text), text);
    char *name = NULL;
    *ret_back = 0;
    if (!scan_char(&at, '~') || (scan_digits(&at, 1, 9, ret_back) && scan_end(&at)))
        mark_name_parse(head, &name, NULL);
    return name;
}

bool mark_may_be(const char *text) {
    int back;
    AUTO_FREE char *name = split(text, &back);
    return name != NULL;
}

static int refuse(const json_object *marks, const char *name, struct error *err) {
    struct suggestion suggestion = {.typed = name};
    AUTO(buffer_free) struct buffer latest = {};
    for (size_t listed = 0; listed < json_length(marks); listed++) {
        const char *known =
            json_get_text(json_at(marks, json_length(marks) - 1 - listed), "name", "");
        suggestion_offer(&suggestion, known);
        if (listed < LISTED_NAMES)
            buffer_printf(&latest, "%s'%s'", listed ? ", " : "", known);
    }
    if (suggestion.best) {
        error_set(err, ERROR_INVALID, "there is no mark '%s'", name);
        suggestion_append(&suggestion, "", err);
        return -EINVAL;
    }
    struct instant instant;
    if (instant_parse(name, realtime_usec(), &instant, err) >= 0)
        error_set(err, ERROR_INVALID, "'%s' is a time", name);
    if (!latest.len)
        return error_set(err, ERROR_INVALID, "%s. The recording has no marks", err->message);
    return error_set(err, ERROR_INVALID, "%s. Nor is it a mark; the latest are %s", err->message,
                     buffer_text(&latest));
}

int mark_find(const json_object *marks, const char *text, int64_t *ret_usec, struct error *err) {
    int back, seen = 0;
    AUTO_FREE char *name = split(text, &back);
    for (size_t i = json_length(marks); name && i-- > 0;) {
        const json_object *mark = json_at(marks, i);
        if (strcasecmp(json_get_text(mark, "name", ""), name) == 0 && seen++ == back) {
            *ret_usec = json_get_int(mark, "time_usec", 0);
            return 0;
        }
    }
    if (seen == 1)
        return error_set(err, ERROR_INVALID, "there is only one mark '%s'", name);
    if (seen)
        return error_set(err, ERROR_INVALID, "the earliest mark '%s' is '%s~%d'", name, name,
                         seen - 1);
    return refuse(marks, name ?: text, err);
}
