#include "push/http.h"

#include <ctype.h>

#include "base/clock.h"
#include "base/file.h"

#define CONNECT_SECONDS 10L
#define REQUEST_SECONDS 30L
#define SECRET_MAX_BYTES (16 * KIB)
#define ANSWER_KEPT_BYTES (64 * KIB)
#define ANSWER_SHOWN_BYTES 400
#define RETRY_AFTER_MAX_SECONDS 600

DEFINE_AUTO(CURLU *, curl_url_cleanup)
DEFINE_AUTO(char *, curl_free)
DEFINE_AUTO(struct curl_slist *, curl_slist_free_all)

static bool has_part(CURLU *url, CURLUPart part) {
    AUTO(curl_freep) char *text = NULL;
    return curl_url_get(url, part, &text, 0) == CURLUE_OK;
}

static int parse_url(struct http *http, const char *path, struct error *err) {
    AUTO(curl_url_cleanupp) CURLU *url = curl_url();
    AUTO(curl_freep) char *whole = NULL;
    const char *text = json_get_text(http->settings, http->option, "");
    if (curl_url_set(url, CURLUPART_URL, text, 0) != CURLUE_OK ||
        curl_url_get(url, CURLUPART_URL, &whole, 0) != CURLUE_OK ||
        (!after_prefix(whole, "http://") && !after_prefix(whole, "https://")) ||
        has_part(url, CURLUPART_QUERY) || has_part(url, CURLUPART_FRAGMENT))
        return error_set(err, ERROR_INVALID,
                         "--%s must be the server's, as in https://host:port, with no query",
                         http->option);
    if (has_part(url, CURLUPART_USER))
        return error_set(err, ERROR_INVALID,
                         "every user can read a password in --%s; give --basic-auth-file",
                         http->option);
    size_t length = strlen(whole);
    while (whole[length - 1] == '/')
        whole[--length] = '\0';
    bool has_path = length > strlen(path) && streq(whole + length - strlen(path), path);
    http->url = xasprintf("%s%s", whole, has_path ? "" : path);
    return 0;
}

static bool is_one_line(const char *text, size_t length) {
    for (size_t i = 0; i < length; i++)
        if (iscntrl((unsigned char)text[i]))
            return false;
    return length > 0;
}

/* Leaves `secret` empty if the option was not given. */
static int read_secret(const json_object *settings, const char *option, struct buffer *secret,
                       struct error *err) {
    const char *path = json_get_text(settings, option, NULL);
    int r = path ? file_read(AT_FDCWD, path, SECRET_MAX_BYTES, secret) : 0;
    if (r < 0)
        return error_errno(err, r, "--%s: cannot read %s", option, path);
    while (secret->len && isspace(secret->data[secret->len - 1]))
        secret->len--;
    if (path && !is_one_line(buffer_text(secret), secret->len))
        return error_set(err, ERROR_FAILED, "--%s: %s must hold one line", option, path);
    return 0;
}

static int load_credentials(struct http *http, struct error *err) {
    AUTO(buffer_free) struct buffer login = {}, token = {};
    struct buffer *header = &http->secret_header;
    header->len = 0;
    int r = read_secret(http->settings, "basic-auth-file", &login, err)
                ?: read_secret(http->settings, "bearer-token-file", &token, err)
                       ?: read_secret(http->settings, "header-file", header, err);
    if (r < 0)
        return r;
    if (login.len && !strchr(buffer_text(&login), ':'))
        return error_set(err, ERROR_FAILED, "--basic-auth-file: the line must be USER:PASSWORD");
    if (header->len && !strchr(buffer_text(header), ':'))
        return error_set(err, ERROR_FAILED, "--header-file: the line must be NAME: VALUE");
    if (login.len)
        curl_easy_setopt(http->curl, CURLOPT_USERPWD, buffer_text(&login));
    if (token.len) {
        curl_easy_setopt(http->curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
        curl_easy_setopt(http->curl, CURLOPT_XOAUTH2_BEARER, buffer_text(&token));
    }
    return 0;
}

static size_t keep_answer(char *data, size_t size, size_t count, void *context) {
    struct buffer *answer = context;
    buffer_put(answer, data, MIN(size * count, ANSWER_KEPT_BYTES - answer->len));
    return size * count;
}

/* libcurl verifies certificates and host names, and follows no redirection, unless told to. */
int http_open(struct http *http, const json_object *settings, const char *option, const char *path,
              struct error *err) {
    const char *ca = json_get_text(settings, "ca-file", NULL);
    const char *tenant = json_get_text(settings, "tenant", NULL);
    if (json_get(settings, "basic-auth-file") && json_get(settings, "bearer-token-file"))
        return error_set(err, ERROR_INVALID,
                         "give --basic-auth-file or --bearer-token-file, not both");
    if (tenant && !is_one_line(tenant, strlen(tenant)))
        return error_set(err, ERROR_INVALID, "--tenant must be one line of text");
    if (ca && access(ca, R_OK) < 0)
        return error_errno(err, errno, "--ca-file: cannot read %s", ca);
    http->settings = settings;
    http->option = option;
    CURL *curl = http->curl = curl_easy_init();
    if (!curl)
        return error_set(err, ERROR_FAILED, "libcurl cannot be started");
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "perfctl/" PERFD_VERSION);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, REQUEST_SECONDS);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, http->failure);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, keep_answer);
    if (ca) {
        curl_easy_setopt(curl, CURLOPT_CAINFO, ca);
        curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    }
    return parse_url(http, path, err) ?: load_credentials(http, err);
}

void http_close(struct http *http) {
    curl_easy_cleanup(http->curl);
    free(http->url);
    buffer_free(&http->answer);
    buffer_free(&http->secret_header);
}

void http_escape(struct http *http, struct buffer *query, const char *text) {
    AUTO(curl_freep) char *escaped = curl_easy_escape(http->curl, text, 0);
    buffer_put_text(query, escaped);
}

static struct curl_slist *make_headers(struct http *http, const char *const *given) {
    const char *tenant = json_get_text(http->settings, "tenant", NULL);
    AUTO_FREE char *scope = tenant ? xasprintf("X-Scope-OrgID: %s", tenant) : NULL;
    struct curl_slist *headers = scope ? curl_slist_append(NULL, scope) : NULL;
    if (http->secret_header.len)
        headers = curl_slist_append(headers, buffer_text(&http->secret_header));
    for (; *given; given++)
        headers = curl_slist_append(headers, *given);
    return headers;
}

static void note_answer(struct http *http) {
    curl_off_t wait_seconds = 0;
    char *type = NULL;
    curl_easy_getinfo(http->curl, CURLINFO_RESPONSE_CODE, &http->status);
    curl_easy_getinfo(http->curl, CURLINFO_CONTENT_TYPE, &type);
    curl_easy_getinfo(http->curl, CURLINFO_RETRY_AFTER, &wait_seconds);
    http->content_type = type ?: "";
    if (http->status / 100 != 2)
        http->retry_after_ns = CLAMP(wait_seconds, 0, RETRY_AFTER_MAX_SECONDS) * NS_PER_SEC;
}

int http_post(struct http *http, const char *query, const char *const *headers,
              const struct buffer *body, struct error *err) {
    CURL *curl = http->curl;
    http->retry_after_ns = 0;
    http->answer.len = 0;
    int r = load_credentials(http, err);
    if (r < 0)
        return r;
    AUTO_FREE char *url = xasprintf("%s%s", http->url, query);
    AUTO(curl_slist_free_allp) struct curl_slist *list = make_headers(http, headers);
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, list);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body->data);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)body->len);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &http->answer);
    CURLcode code = curl_easy_perform(curl);
    if (code == CURLE_OK) {
        note_answer(http);
        return 0;
    }
    bool is_untrusted = code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE;
    error_set(err, ERROR_FAILED, "cannot send to %s: %s%s", http->url,
              http->failure[0] ? http->failure : curl_easy_strerror(code),
              is_untrusted ? "; --ca-file names the certificates to trust" : "");
    return is_untrusted ? -EPROTO : -EAGAIN;
}

void http_describe_refusal(const struct http *http, const char *message, struct error *err) {
    long status = http->status;
    bool is_misdirected = status == 404 || status < 400;
    const char *advice = status == 401 || status == 403 ? "; check the credentials and --tenant"
                         : is_misdirected               ? "; check --"
                                                        : "";
    size_t length = strlen(message);
    while (length && isspace((unsigned char)message[length - 1]))
        length--;
    /* The cause follows the labels, which may be many. */
    size_t left_out = length - MIN(length, ANSWER_SHOWN_BYTES);
    error_set(err, ERROR_FAILED, "%s answered %ld%s%s%.*s%s%s", http->url, status,
              length ? ": " : "", left_out ? "..." : "", (int)(length - left_out),
              message + left_out, advice, is_misdirected ? http->option : "");
}
