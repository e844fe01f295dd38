/* Who may use the server. It listens on loopback only, where every local user can reach it and any
 * web site can have a browser try. So each path starts with a secret; the Host header must name
 * loopback, against a site that points its own name there; and an Origin must be the server's. */
#pragma once

#include <netinet/in.h>

#include "base/error.h"

#define ACCESS_SECRET_LENGTH 32

union listen_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

struct access_secret {
    char text[ACCESS_SECRET_LENGTH + 1];
};

/* PORT or HOST:PORT, where HOST is localhost or an address of loopback. The port 0 is any. */
int access_parse_address(const char *text, union listen_address *ret, struct error *err);

int access_make_secret(struct access_secret *ret, struct error *err);

/* What follows "/SECRET" in the path, which is empty or starts with a slash; or NULL. */
const char *access_strip_secret(const struct access_secret *secret, const char *path);

/* Either header may be NULL. Any port passes, since `ssh -L` may forward from another. */
bool access_allows_headers(const char *host, const char *origin);
