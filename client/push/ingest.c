#include "push/ingest.h"

#include <ctype.h>

#include "base/clock.h"
#include "base/file.h"

#define INGEST_PATH "/ingest"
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

static int parse_url(const char *text, char **ret, struct error *err) {
    AUTO(curl_url_cleanupp) CURLU *url = curl_url();
    AUTO(curl_freep) char *whole = NULL;
    if (curl_url_set(url, CURLUPART_URL, text, 0) != CURLUE_OK ||
        curl_url_get(url, CURLUPART_URL, &whole, 0) != CURLUE_OK ||
        (!after_prefix(whole, "http://") && !after_prefix(whole, "https://")) ||
        has_part(url, CURLUPART_QUERY) || has_part(url, CURLUPART_FRAGMENT))
        return error_set(err, ERROR_INVALID,
                         "--url must be the server's, as in https://host:4040, with no query");
    if (has_part(url, CURLUPART_USER))
        return error_set(err, ERROR_INVALID,
                         "every user can read a password in --url; give --basic-auth-file");
    size_t length = strlen(whole);
    while (whole[length - 1] == '/')
        whole[--length] = '\0';
    *ret = xasprintf("%s%s", whole, streq(strrchr(whole, '/'), INGEST_PATH) ? "" : INGEST_PATH);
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

static int load_credentials(struct ingest *ingest, struct error *err) {
    AUTO(buffer_free) struct buffer login = {}, token = {};
    int r = read_secret(ingest->settings, "basic-auth-file", &login, err)
                ?: read_secret(ingest->settings, "bearer-token-file", &token, err);
    if (r < 0)
        return r;
    if (login.len && !strchr(buffer_text(&login), ':'))
        return error_set(err, ERROR_FAILED, "--basic-auth-file: the line must be USER:PASSWORD");
    if (login.len)
        curl_easy_setopt(ingest->curl, CURLOPT_USERPWD, buffer_text(&login));
    if (token.len) {
        curl_easy_setopt(ingest->curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
        curl_easy_setopt(ingest->curl, CURLOPT_XOAUTH2_BEARER, buffer_text(&token));
    }
    return 0;
}

static size_t keep_answer(char *data, size_t size, size_t count, void *context) {
    struct buffer *answer = context;
    buffer_put(answer, data, MIN(size * count, ANSWER_KEPT_BYTES - answer->len));
    return size * count;
}

/* libcurl verifies certificates and host names, and follows no redirection, unless told to. */
int ingest_open(struct ingest *ingest, const json_object *settings, struct error *err) {
    const char *url = json_get_text(settings, "url", NULL),
               *ca = json_get_text(settings, "ca-file", NULL);
    const char *tenant = json_get_text(settings, "tenant", NULL);
    if (!url)
        return error_set(err, ERROR_INVALID, "push needs --url, as in --url http://localhost:4040");
    if (json_get(settings, "basic-auth-file") && json_get(settings, "bearer-token-file"))
        return error_set(err, ERROR_INVALID,
                         "give --basic-auth-file or --bearer-token-file, not both");
    if (tenant && !is_one_line(tenant, strlen(tenant)))
        return error_set(err, ERROR_INVALID, "--tenant must be one line of text");
    if (ca && access(ca, R_OK) < 0)
        return error_errno(err, errno, "--ca-file: cannot read %s", ca);
    ingest->settings = settings;
    CURL *curl = ingest->curl = curl_easy_init();
    if (!curl)
        return error_set(err, ERROR_FAILED, "libcurl cannot be started");
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "perfctl/" PERFD_VERSION);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, REQUEST_SECONDS);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, ingest->failure);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, keep_answer);
    if (ca) {
        curl_easy_setopt(curl, CURLOPT_CAINFO, ca);
        curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    }
    return parse_url(url, &ingest->url, err) ?: load_credentials(ingest, err);
}

void ingest_close(struct ingest *ingest) {
    curl_easy_cleanup(ingest->curl);
    free(ingest->url);
}

static struct curl_slist *make_headers(const json_object *settings) {
    const char *tenant = json_get_text(settings, "tenant", NULL);
    AUTO_FREE char *scope = tenant ? xasprintf("X-Scope-OrgID: %s", tenant) : NULL;
    struct curl_slist *headers = curl_slist_append(NULL, "Content-Type: application/octet-stream");
    return scope ? curl_slist_append(headers, scope) : headers;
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

/* Pyroscope answers 422 to whatever goes wrong once it has read the body, its own outages included,
 * so only the message tells. What does not blame the profile is waited out, which loses nothing. */
static int judge_message(const char *message) {
    if (is_too_large(message))
        return -EMSGSIZE;
    if (strstr(message, "is outside of ingestion window"))
        return is_too_old(message) ? -ESTALE : -EAGAIN;
    if (strstr(message, "push rate limit"))
        return -EDQUOT;
    return strstr(message, "invalid_argument") ? -EBADMSG : -EAGAIN;
}

static int judge_answer(struct ingest *ingest, struct buffer *answer, struct error *err) {
    long status = 0;
    curl_off_t wait_seconds = 0;
    curl_easy_getinfo(ingest->curl, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_getinfo(ingest->curl, CURLINFO_RETRY_AFTER, &wait_seconds);
    if (status / 100 == 2)
        return 0;
    ingest->retry_after_ns = CLAMP(wait_seconds, 0, RETRY_AFTER_MAX_SECONDS) * NS_PER_SEC;
    while (answer->len && isspace(answer->data[answer->len - 1]))
        answer->len--;
    AUTO_JSON json_object *described = json_tokener_parse(buffer_text(answer));
    const char *message = json_get_text(described, "message", buffer_text(answer));
    const char *advice = status == 401 || status == 403 ? "; check the credentials and --tenant"
                         : status == 404 || status / 100 == 3 ? "; check --url"
                                                              : "";
    /* The cause follows the labels, which may be many. */
    size_t length = strlen(message), left_out = length - MIN(length, ANSWER_SHOWN_BYTES);
    error_set(err, ERROR_FAILED, "%s answered %ld%s%s%s%s", ingest->url, status, length ? ": " : "",
              left_out ? "..." : "", message + left_out, advice);
    if (status == 422)
        return judge_message(message);
    if (status == 413)
        return -EMSGSIZE;
    return status == 408 || status == 429 || status >= 500 ? -EAGAIN : -EPROTO;
}

int ingest_post(struct ingest *ingest, const char *series, int64_t since_usec, int64_t until_usec,
                const struct buffer *body, struct error *err) {
    CURL *curl = ingest->curl;
    ingest->retry_after_ns = 0;
    int r = load_credentials(ingest, err);
    if (r < 0)
        return r;
    AUTO(curl_freep) char *name = curl_easy_escape(curl, series, 0);
    AUTO_FREE char *url = xasprintf(
        "%s?name=%s&from=%" PRId64 "&until=%" PRId64 "&format=pprof&spyName=perfd", ingest->url,
        name, since_usec / USEC_PER_SEC, (until_usec - 1) / USEC_PER_SEC + 1);
    AUTO(curl_slist_free_allp) struct curl_slist *headers = make_headers(ingest->settings);
    AUTO(buffer_free) struct buffer answer = {};
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body->data);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)body->len);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &answer);
    CURLcode code = curl_easy_perform(curl);
    if (code == CURLE_OK)
        return judge_answer(ingest, &answer, err);
    bool is_untrusted = code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE;
    error_set(err, ERROR_FAILED, "cannot send to %s: %s%s", ingest->url,
              ingest->failure[0] ? ingest->failure : curl_easy_strerror(code),
              is_untrusted ? "; --ca-file names the certificates to trust" : "");
    return is_untrusted ? -EPROTO : -EAGAIN;
}
