/* The listening socket and its name in the file system. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

struct server_socket {
    int fd;     /* does not block */
    char *path; /* NULL if the socket is systemd's */
    dev_t device;
    ino_t inode;
};

int server_socket_open(const char *path, struct server_socket *ret, struct error *err);

/* Removes the name too, unless something else has taken it since. */
void server_socket_close(struct server_socket *listener);
