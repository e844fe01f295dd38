#include "web/access.h"

#include <arpa/inet.h>
#include <strings.h>
#include <sys/random.h>

#include "base/text.h"

static bool parse_loopback(const char *host, uint16_t port, union listen_address *ret) {
    size_t length = strlen(host);
    if (host[0] == '[' && host[length - 1] == ']') {
        AUTO_FREE char *inner = xasprintf("%.*s", (int)length - 2, host + 1);
        ret->v6 = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = htons(port)};
        return inet_pton(AF_INET6, inner, &ret->v6.sin6_addr) == 1 &&
               IN6_IS_ADDR_LOOPBACK(&ret->v6.sin6_addr);
    }
    ret->v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(port)};
    return inet_pton(AF_INET, strcasecmp(host, "localhost") == 0 ? "127.0.0.1" : host,
                     &ret->v4.sin_addr) == 1 &&
           ntohl(ret->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

/* The colon before a port, or NULL. */
static const char *find_port(const char *text) {
    const char *colon = strrchr(text, ':');
    return colon && !strchr(colon, ']') ? colon : NULL;
}

int access_parse_address(const char *text, union listen_address *ret, struct error *err) {
    const char *colon = find_port(text);
    uint64_t port;
    if (text_to_u64(colon ? colon + 1 : text, 10, UINT16_MAX, &port) < 0)
        return error_set(err, ERROR_INVALID,
                         "--listen takes a port, or an address such as 127.0.0.1:8080, not '%.80s'",
                         text);
    AUTO_FREE char *host = colon && colon > text ? xasprintf("%.*s", (int)(colon - text), text)
                                                 : xasprintf("localhost");
    union listen_address address = {};
    if (!parse_loopback(host, (uint16_t)port, &address))
        return error_set(err, ERROR_INVALID,
                         "--listen: '%.80s' is not on loopback, as 127.0.0.1 and [::1] are; to "
                         "reach the page from another machine, forward its port with ssh -L",
                         host);
    *ret = address;
    return 0;
}

int access_make_secret(struct access_secret *ret, struct error *err) {
    uint8_t bytes[ACCESS_SECRET_LENGTH / 2];
    if (getrandom(bytes, sizeof(bytes), 0) != sizeof(bytes))
        return error_errno(err, errno, "cannot make a secret");
    AUTO(buffer_free) struct buffer hex = {};
    text_append_hex(&hex, bytes, sizeof(bytes));
    memcpy(ret->text, buffer_text(&hex), sizeof(ret->text));
    return 0;
}

/* The time that it takes does not tell how much of a guess was right. */
const char *access_strip_secret(const struct access_secret *secret, const char *path) {
    if (path[0] != '/' || strcspn(path + 1, "/") != ACCESS_SECRET_LENGTH)
        return NULL;
    volatile unsigned difference = 0;
    for (size_t i = 0; i < ACCESS_SECRET_LENGTH; i++)
        difference |= (unsigned)(path[1 + i] ^ secret->text[i]);
    return difference ? NULL : path + 1 + ACCESS_SECRET_LENGTH;
}

bool access_allows_headers(const char *host, const char *origin) {
    if (!host)
        return false;
    const char *colon = find_port(host);
    uint64_t port;
    if (colon && text_to_u64(colon + 1, 10, UINT16_MAX, &port) < 0)
        return false;
    AUTO_FREE char *name =
        xasprintf("%.*s", (int)(colon ? (size_t)(colon - host) : strlen(host)), host);
    const char *origin_host = origin ? after_prefix(origin, "http://") : host;
    return parse_loopback(name, 0, &(union listen_address){}) && origin_host &&
           strcasecmp(origin_host, host) == 0;
}
