/* Pyroscope's POST /ingest. All use of libcurl is here. */
#pragma once

#include <curl/curl.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/json.h"

struct ingest {
    const json_object *settings; /* the command's */
    CURL *curl;
    char *url;              /* up to and including /ingest */
    int64_t retry_after_ns; /* as the last answer asked; else 0 */
    char failure[CURL_ERROR_SIZE];
};

/* Checks the settings, and contacts nobody. Fills one of all zeroes, to be closed in any case. */
int ingest_open(struct ingest *ingest, const json_object *settings, struct error *err);
void ingest_close(struct ingest *ingest);

/* Fails with:
 *   -EAGAIN    if the server is busy or away
 *   -EDQUOT    if the profile is more than the server's rate limit allows just now
 *   -EMSGSIZE  if it is too large
 *   -ESTALE    if it is older than the server takes
 *   -EBADMSG   if it is invalid, which may be true of all profiles or of this one alone
 *   -EPROTO    if the request is refused for another reason
 *
 * Credentials are read anew each time, so they can be replaced while it runs. */
int ingest_post(struct ingest *ingest, const char *series, int64_t since_usec, int64_t until_usec,
                const struct buffer *body, struct error *err);
