/* From the options that choose a span of time to the parameters of a query. */
#pragma once

#include "base/json.h"
#include "parse/instant.h"

/* As typed; NULL for an option that was not given. */
struct window_text {
    const char *last, *since, *until, *at, *length;
};

/* What was given for an instant and is not a time. `text` is borrowed, or NULL. */
struct window_mark {
    const char *option, *text;
};

struct window_request {
    bool has_since, has_until;
    struct instant since, until;
    struct window_mark since_mark, until_mark;
    int64_t last_ns, length_ns; /* 0 if not given */
};

/* Finds every mistake that can be found without knowing the recording. */
int window_request_parse(const struct window_text *text, int64_t now_usec,
                         struct window_request *ret, struct error *err);

/* The window that starts at what `option` was given, and has no end. */
int window_request_of_instant(const char *option, const char *text, int64_t now_usec,
                              struct window_request *ret, struct error *err);

/* If so, window_request_find_marks() must come before window_request_resolve(). */
bool window_request_needs_marks(const struct window_request *request);

/* `marks` is the list of the Marks method. */
int window_request_find_marks(struct window_request *request, const json_object *marks,
                              struct error *err);

/* Whether window_request_resolve() will look at `end_usec`. */
bool window_request_needs_end(const struct window_request *request);

/* Sets since_usec, until_usec and last_ns, as needed, for a recording that ends at `end_usec`. */
int window_request_resolve(const struct window_request *request, int64_t end_usec,
                           json_object *parameters, struct error *err);
