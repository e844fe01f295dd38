/* OTLP over HTTP, with gzipped protocol buffers. */
#include "export/formats/otlp_resource.h"
#include "export/formats/protobuf.h"
#include "export/gzip.h"
#include "push/push_protocol.h"

#define PROTOBUF_TYPE "application/x-protobuf"

/* A collector takes more, but often passes it on by gRPC, whose usual limit is 4 MiB. */
#define MAX_PLAIN_BYTES (3 * MIB)

// clang-format off
enum { RESPONSE_PARTIAL_SUCCESS = 1 };
enum { PARTIAL_REJECTED_PROFILES = 1, PARTIAL_MESSAGE };
enum { STATUS_MESSAGE = 2 };
// clang-format on

/* Any user can give a session any name, and so must not pass for a service. `session` may be NULL.
 */
static json_object *make_attributes(const json_object *settings, const json_object *session) {
    const json_object *labels = json_get(settings, "label");
    const char *name = json_get_text(settings, "name", NULL);
    json_object *attributes = json_object_new_array();
    int64_t uid = json_get_int(session, "uid", 0);
    if (uid != 0 && uid != geteuid() && !json_get_bool(session, "declared", false)) {
        AUTO_FREE char *own =
            xasprintf("service.name=%s@%" PRId64, json_get_text(session, "name", ""), uid);
        json_set_text(attributes, NULL, own);
    }
    for (size_t i = 0; i < json_length(labels); i++)
        json_set_text(attributes, NULL, json_object_get_string(json_at(labels, i)));
    AUTO_FREE char *service = name ? xasprintf("service.name=%s", name) : NULL;
    if (service)
        json_set_text(attributes, NULL, service);
    return attributes;
}

static int check(const json_object *settings, struct error *err) {
    AUTO_JSON json_object *attributes = make_attributes(settings, NULL);
    if (otlp_check_attributes(attributes, "", err) >= 0)
        return 0;
    return error_set(err, ERROR_INVALID, "--label: %s", err->message);
}

static void choose_format(json_object *parameters, const json_object *settings,
                          const json_object *session) {
    json_set_text(parameters, "format", "otlp");
    json_set(parameters, "attributes", make_attributes(settings, session));
}

static bool fits(const struct buffer *body) {
    return body->len <= MAX_PLAIN_BYTES;
}

static char *text_of(struct cursor bytes) {
    return xasprintf("%.*s", (int)bytes.left, bytes.left ? (const char *)bytes.at : "");
}

/* A web page that answers every request with 200 must not pass for a receiver. */
static int judge_success(struct http *http, struct upload *upload, struct error *err) {
    struct protobuf_field partial = {}, rejected = {}, message = {};
    if (http->answer.len && !after_prefix(http->content_type, PROTOBUF_TYPE)) {
        http_describe_refusal(http, "that is no answer of OTLP", err);
        return -EPROTO;
    }
    protobuf_find(cursor_over(http->answer.data, http->answer.len), RESPONSE_PARTIAL_SUCCESS,
                  &partial);
    protobuf_find(partial.bytes, PARTIAL_REJECTED_PROFILES, &rejected);
    protobuf_find(partial.bytes, PARTIAL_MESSAGE, &message);
    AUTO_FREE char *text = text_of(message.bytes);
    upload->rejected_profiles = MIN(rejected.number, UINT32_MAX);
    if (rejected.number || text[0])
        error_set(&upload->remark, ERROR_FAILED, "%s", text[0] ? text : "it gave no reason");
    return 0;
}

/* The specification wants a Status, but Pyroscope and proxies answer in plain text. The Collector
 * answers 400 to a body that is too large, and Pyroscope 500 to all that its limits refuse. */
static int judge_failure(struct http *http, struct error *err) {
    struct protobuf_field field = {};
    struct cursor answer = cursor_over(http->answer.data, http->answer.len);
    bool is_status = after_prefix(http->content_type, PROTOBUF_TYPE) &&
                     protobuf_find(answer, STATUS_MESSAGE, &field);
    AUTO_FREE char *message = text_of(is_status ? field.bytes : answer);
    http_describe_refusal(http, message, err);
    switch (http->status) {
    case 400:
    case 500:
        return strstr(message, "request body too large")
                   ? -EMSGSIZE
                   : pyroscope_judge_message(message, -EBADMSG);
    case 413:
        return -EMSGSIZE;
    case 429:
    case 502:
    case 503:
    case 504:
        return -EAGAIN;
    default:
        return -EPROTO;
    }
}

static int send_upload(struct http *http, struct upload *upload, struct error *err) {
    static const char *const headers[] = {"Content-Type: " PROTOBUF_TYPE, "Content-Encoding: gzip",
                                          NULL};
    AUTO(buffer_free) struct buffer packed = {};
    z_stream gzip;
    gzip_open(&gzip);
    gzip_put(&gzip, upload->body.data, upload->body.len, true, &packed);
    gzip_close(&gzip);
    upload->sent_bytes = packed.len;
    int r = http_post(http, "", headers, &packed, err);
    if (r < 0)
        return r;
    return http->status / 100 == 2 ? judge_success(http, upload, err) : judge_failure(http, err);
}

const struct push_protocol push_by_otlp = {
    .option = "otlp",
    .path = "/v1development/profiles",
    .takes_all_kinds = true,
    .check = check,
    .choose_format = choose_format,
    .fits = fits,
    .send = send_upload,
};
