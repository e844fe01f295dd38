/* Sends requests to one server. All use of libcurl is here. */
#pragma once

#include <curl/curl.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/json.h"

struct http {
    const json_object *settings; /* the command's */
    const char *option;          /* the setting that holds the server's address */
    CURL *curl;
    char *url; /* with the protocol's path */
    struct buffer secret_header;
    char failure[CURL_ERROR_SIZE];

    /* Of the last answer. */
    long status;
    struct buffer answer; /* its first 64 KiB */
    const char *content_type;
    int64_t retry_after_ns; /* as it asked; else 0 */
};

/* Checks the settings, and contacts nobody. Fills one of all zeroes, to be closed in any case.
 * `path` is added to the address unless that ends in it. */
int http_open(struct http *http, const json_object *settings, const char *option, const char *path,
              struct error *err);
void http_close(struct http *http);

/* Returns 0 for an answer of any status, and -EAGAIN if trying again may get one. `headers` ends
 * with NULL. Credentials are read anew each time, so they can be replaced while it runs. */
int http_post(struct http *http, const char *query, const char *const *headers,
              const struct buffer *body, struct error *err);

/* Appends `text` as a value in a query. */
void http_escape(struct http *http, struct buffer *query, const char *text);

/* Sets `err` to the last answer's status, the server's `message`, and what to check. */
void http_describe_refusal(const struct http *http, const char *message, struct error *err);
