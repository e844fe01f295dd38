/* Where the socket is, and the one session that clients know by name. */
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include "base/error.h"

#define DEFAULT_SOCKET_PATH "/run/perfd/perfd.sock"

/* The standing session that the package declares, of the whole machine. */
#define HOST_SESSION "host"

static inline int address_from_path(const char *path, struct sockaddr_un *ret, struct error *err) {
    size_t length = strlen(path);
    if (length == 0)
        return error_set(err, ERROR_INVALID, "the socket's path is empty");
    if (length >= sizeof(ret->sun_path))
        return error_set(err, ERROR_INVALID,
                         "the socket's path is too long: it has %zu bytes, and the kernel allows "
                         "%zu; use a shorter one than %s",
                         length, sizeof(ret->sun_path) - 1, path);
    *ret = (struct sockaddr_un){.sun_family = AF_UNIX};
    memcpy(ret->sun_path, path, length + 1);
    return 0;
}

/* The session that answers for a name that is no session's, by taking that for a service. */
#define HOST_SESSION "host"
