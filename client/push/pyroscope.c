/* Pyroscope's POST /ingest, with a body of pprof. */
#include "base/clock.h"
#include "push/push_protocol.h"
#include "push/series.h"

/* By default Pyroscope takes 4 MiB in a profile, but only 2 MiB in a burst. */
#define MAX_PLAIN_BYTES MIB

/* Pyroscope keeps no addresses, but lines are found by them. */
static void choose_format(json_object *parameters, const json_object *settings,
                          const json_object *session) {
    json_set_text(parameters, "format", "pprof");
    json_set_bool(parameters, "addresses", json_get_bool(settings, "lines", false));
}

/* gzip ends with the size of what it holds. */
static bool fits(const struct buffer *body) {
    uint32_t plain_bytes = 0;
    if (body->len >= sizeof(plain_bytes))
        memcpy(&plain_bytes, body->data + body->len - sizeof(plain_bytes), sizeof(plain_bytes));
    return plain_bytes <= MAX_PLAIN_BYTES;
}

/* Pyroscope prints its times in UTC, so they compare as text. A profile from the future, by its
 * clock, will be taken later. */
static bool is_too_old(const char *message) {
    static const char own_lead[] = "profile timestamp: ", oldest_lead[] = "window starts at ";
    const char *own = strstr(message, own_lead), *oldest = strstr(message, oldest_lead);
    return own && oldest &&
           strncmp(own + strlen(own_lead), oldest + strlen(oldest_lead),
                   strlen("2000-01-01 00:00:00")) <= 0;
}

static bool is_too_large(const char *message) {
    static const char *const phrases[] = {"exceeds the size limit",
                                          "exceeds the samples count limit",
                                          "exceeds maximum allowed size", "larger than max"};
    for (size_t i = 0; i < ARRAY_LEN(phrases); i++)
        if (strstr(message, phrases[i]))
            return true;
    return false;
}

int pyroscope_judge_message(const char *message, int usual) {
    if (is_too_large(message))
        return -EMSGSIZE;
    if (strstr(message, "is outside of ingestion window"))
        return is_too_old(message) ? -ESTALE : -EAGAIN;
    if (strstr(message, "push rate limit"))
        return -EDQUOT;
    return strstr(message, "invalid_argument") ? -EBADMSG : usual;
}

/* Pyroscope answers 422 to whatever goes wrong once it has read the body, its own outages included,
 * so only the message tells. What does not blame the profile is waited out, which loses nothing. */
static int judge_answer(struct http *http, struct error *err) {
    long status = http->status;
    if (status / 100 == 2)
        return 0;
    AUTO_JSON json_object *described = json_tokener_parse(buffer_text(&http->answer));
    const char *message = json_get_text(described, "message", buffer_text(&http->answer));
    http_describe_refusal(http, message, err);
    if (status == 422)
        return pyroscope_judge_message(message, -EAGAIN);
    if (status == 413)
        return -EMSGSIZE;
    return status == 408 || status == 429 || status >= 500 ? -EAGAIN : -EPROTO;
}

static int send_upload(struct http *http, struct upload *upload, struct error *err) {
    static const char *const headers[] = {"Content-Type: application/octet-stream", NULL};
    AUTO(buffer_free) struct buffer series = {}, query = {};
    series_format(&series, http->settings, upload->session);
    buffer_put_text(&query, "?name=");
    http_escape(http, &query, buffer_text(&series));
    buffer_printf(&query, "&from=%" PRId64 "&until=%" PRId64 "&format=pprof&spyName=perfd",
                  upload->since_usec / USEC_PER_SEC, (upload->until_usec - 1) / USEC_PER_SEC + 1);
    upload->sent_bytes = upload->body.len;
    return http_post(http, buffer_text(&query), headers, &upload->body, err)
               ?: judge_answer(http, err);
}

const struct push_protocol push_to_pyroscope = {
    .option = "url",
    .path = "/ingest",
    .check = series_check,
    .choose_format = choose_format,
    .fits = fits,
    .send = send_upload,
};
