#include "rpc/server_socket.h"

#include <fcntl.h>
#include <libgen.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>

#include "base/cleanup.h"
#include "base/memory.h"
#include "protocol/address.h"

#define SOCKET_MODE 0660
#define SOCKET_TYPE (SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC)

static int find_activated(void) {
    int end = SD_LISTEN_FDS_START + sd_listen_fds(false);
    for (int fd = SD_LISTEN_FDS_START; fd < end; fd++)
        if (sd_is_socket_unix(fd, SOCK_STREAM, true, NULL, 0) > 0)
            return fd;
    return -1;
}

/* Removes a socket that nobody listens on, and nothing else. */
static int clear_path(const struct sockaddr_un *address, struct error *err) {
    const char *path = address->sun_path;
    struct stat status;
    if (lstat(path, &status) < 0)
        return 0;
    if (!S_ISSOCK(status.st_mode))
        return error_set(err, ERROR_FAILED,
                         "%s exists and is not a socket: move it, or choose another --socket",
                         path);
    AUTO_CLOSE int probe = socket(AF_UNIX, SOCKET_TYPE, 0);
    if (probe < 0)
        return error_errno(err, errno, "cannot make a socket");
    if (connect(probe, (const struct sockaddr *)address, sizeof(*address)) == 0 || errno == EAGAIN)
        return error_set(err, ERROR_FAILED,
                         "another daemon is already listening on %s: stop it, or choose another "
                         "--socket",
                         path);
    if (errno != ECONNREFUSED)
        return error_errno(err, errno, "cannot tell whether %s is in use", path);
    if (unlink(path) < 0 && errno != ENOENT)
        return error_errno(err, errno, "cannot remove the dead socket %s", path);
    return 0;
}

static int bind_path(const char *path, struct server_socket *ret, struct error *err) {
    struct sockaddr_un address;
    int r = address_from_path(path, &address, err);
    if (r >= 0)
        r = clear_path(&address, err);
    if (r < 0)
        return r;
    AUTO_FREE char *copy = xstrdup(path);
    const char *directory = dirname(copy);
    if (access(directory, F_OK) < 0 && mkdir(directory, 0755) < 0 && errno != EEXIST)
        return error_errno(err, errno, "cannot create the socket's directory %s", directory);

    AUTO_CLOSE int fd = socket(AF_UNIX, SOCKET_TYPE, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
        return error_errno(err, errno, "cannot create the socket %s", path);
    /* Nobody can connect before listen(), so the mode that the umask gave lets nobody in. */
    struct stat status;
    if (chmod(path, SOCKET_MODE) < 0 || lstat(path, &status) < 0 || listen(fd, SOMAXCONN) < 0) {
        r = error_errno(err, errno, "cannot listen on %s", address.sun_path);
        unlink(path);
        return r;
    }
    *ret = (struct server_socket){
        .fd = TAKE_FD(fd), .path = xstrdup(path), .device = status.st_dev, .inode = status.st_ino};
    return 0;
}

int server_socket_open(const char *path, struct server_socket *ret, struct error *err) {
    int fd = find_activated();
    if (fd < 0)
        return bind_path(path, ret, err);
    if (fcntl(fd, F_SETFL, O_NONBLOCK) < 0)
        return error_errno(err, errno, "cannot use the socket that systemd passed");
    *ret = (struct server_socket){.fd = fd};
    return 0;
}

void server_socket_close(struct server_socket *listener) {
    struct stat status;
    if (listener->path && lstat(listener->path, &status) == 0 &&
        status.st_dev == listener->device && status.st_ino == listener->inode)
        unlink(listener->path);
    free(TAKE_PTR(listener->path));
    close(TAKE_FD(listener->fd));
}
