/* A way to hand profiles to a server: Pyroscope's own API, or OTLP over HTTP. */
#pragma once

#include "push/http.h"

/* One window of a session, as Export gave it. */
struct upload {
    const json_object *session; /* as List describes it */
    int64_t since_usec, until_usec;
    struct buffer body;

    /* These are the results of sending it. A server may take it, and still have something to say.
     */
    size_t sent_bytes;
    uint64_t rejected_profiles;
    struct error remark;
};

struct push_protocol {
    const char *option; /* that has the server's address */
    const char *path;
    bool takes_all_kinds; /* wall time and memory too */

    /* Checks --name and --label in the command's settings. */
    int (*check)(const json_object *settings, struct error *err);

    /* Sets those parameters of Export that choose the format. */
    void (*choose_format)(json_object *parameters, const json_object *settings,
                          const json_object *session);

    /* False if servers usually refuse so large a body. */
    bool (*fits)(const struct buffer *body);

    /* Fails with:
     *   -EAGAIN    if the server is busy or away
     *   -EDQUOT    if the profile is more than the server's rate limit allows just now
     *   -EMSGSIZE  if it is too large
     *   -ESTALE    if it is older than the server takes
     *   -EBADMSG   if it is invalid, which may be true of all profiles or of this one alone
     *   -EPROTO    if the request is refused for another reason */
    int (*send)(struct http *http, struct upload *upload, struct error *err);
};

extern const struct push_protocol push_to_pyroscope, push_by_otlp;

/* Which of those failures a message of Pyroscope's means, by either protocol; or else `usual`. */
int pyroscope_judge_message(const char *message, int usual);
