#include "protocol/client.h"

#include <grp.h>
#include <poll.h>
#include <signal.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "protocol/data.h"
#include "protocol/errors.h"
#include "protocol/frame.h"

struct client {
    int fd;
    struct framer framer;
};

static int explain_denial(const char *path, struct error *err) {
    struct stat status;
    struct group entry, *group = NULL;
    char scratch[16 * KIB];
    if (stat(path, &status) == 0 && status.st_gid != 0)
        getgrgid_r(status.st_gid, &entry, scratch, sizeof(scratch), &group);
    if (!group)
        return error_set(err, ERROR_DENIED, "no permission to use %s: run this with sudo", path);
    return error_set(err, ERROR_DENIED,
                     "no permission to use %s: run this with sudo, or join the group %s and log in "
                     "again",
                     path, group->gr_name);
}

static int explain_refusal(const char *path, int code, struct error *err) {
    if (code == EACCES || code == EPERM)
        return explain_denial(path, err);
    if (code != ENOENT && code != ENOTDIR && code != ECONNREFUSED)
        return error_errno(err, code, "cannot connect to %s", path);
    struct stat status;
    const char *cause = stat(path, &status) < 0    ? "does not exist"
                        : S_ISSOCK(status.st_mode) ? "has nothing listening on it"
                                                   : "is not a socket";
    return error_set(err, ERROR_NO_DAEMON,
                     "no daemon: %s %s. Start perfd (sudo systemctl start perfd), or name its "
                     "socket with --socket or PERFD_SOCKET",
                     path, cause);
}

int client_connect(const char *path, struct client **ret, struct error *err) {
    struct sockaddr_un address;
    int r = address_from_path(path, &address, err);
    if (r < 0)
        return r;
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return error_errno(err, errno, "cannot make a socket");
    if (connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
        return explain_refusal(path, errno, err);
    struct client *client = xnew(struct client, 1);
    *client = (struct client){.fd = TAKE_FD(fd), .framer.max_bytes = CLIENT_MAX_REPLY_BYTES};
    *ret = client;
    return 0;
}

void client_free(struct client *client) {
    if (!client)
        return;
    close(client->fd);
    framer_free(&client->framer);
    free(client);
}

int client_send(struct client *client, const char *method, json_object *parameters, bool more,
                struct error *err) {
    AUTO_FREE char *name = xasprintf("%s%s", strchr(method, '.') ? "" : "io.perfd.", method);
    AUTO_JSON json_object *request = json_object_new_object();
    json_set_text(request, "method", name);
    if (parameters)
        json_set(request, "parameters", json_object_get(parameters));
    if (more)
        json_set_bool(request, "more", true);

    const char *text = json_format(request);
    for (size_t size_bytes = strlen(text) + 1, done = 0; done < size_bytes;) {
        ssize_t sent = send(client->fd, text + done, size_bytes - done, MSG_NOSIGNAL);
        if (sent >= 0)
            done += (size_t)sent;
        else if (errno == EPIPE || errno == ECONNRESET)
            break; /* a daemon that turns a client away leaves the reason to be read */
        else if (errno != EINTR)
            return error_errno(err, errno, "cannot send to the daemon");
    }
    return 0;
}

/* Signals are let in only by ppoll(), so none is lost between the look at the flag and the wait.
 * Another thread may set the flag too, and is noticed a little later. */
static void wait_for_input(int fd, const atomic_bool *cancelled) {
    static const struct timespec patience = {.tv_nsec = 50 * NS_PER_MSEC};
    sigset_t all, saved;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &saved);
    if (!cancelled || !*cancelled)
        ppoll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, cancelled ? &patience : NULL,
              &saved);
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
}

int client_receive(struct client *client, const atomic_bool *cancelled, json_object **ret_message,
                   struct error *err) {
    while (!cancelled || !*cancelled) {
        struct error cause;
        int r = framer_next(&client->framer, ret_message, &cause);
        if (r > 0)
            return 0;
        if (r < 0)
            return error_set(err, ERROR_FAILED, "cannot read the daemon's reply: %s",
                             cause.message);
        char bytes[64 * KIB];
        ssize_t got = recv(client->fd, bytes, sizeof(bytes), MSG_DONTWAIT);
        if (got > 0)
            framer_feed(&client->framer, bytes, (size_t)got);
        else if (got == 0 || errno == ECONNRESET)
            return error_set(err, ERROR_NO_DAEMON,
                             "the daemon closed the connection before its answer was whole; its "
                             "log says why (journalctl -u perfd)");
        else if (errno == EAGAIN)
            wait_for_input(client->fd, cancelled);
        else
            return error_errno(err, errno, "cannot read from the daemon");
    }
    return error_set(err, ERROR_CANCELLED, "interrupted");
}

static int tell_observer(const struct observer *observer, const json_object *parameters,
                         struct error *err) {
    const json_object *progress = json_get(parameters, "progress");
    if (progress && observer->progress)
        observer->progress(observer->context, (uint64_t)json_get_int(progress, "done", 0),
                           (uint64_t)json_get_int(progress, "total", 0));

    AUTO(buffer_free) struct buffer data = {};
    bool is_text = false;
    int r = data_get(parameters, &data, &is_text);
    if (r < 0)
        return error_set(err, ERROR_FAILED, "the daemon sent data that is not valid base64");
    if (data.len == 0 || !observer->write)
        return 0;
    r = observer->write(observer->context, data.data, data.len, is_text);
    return r < 0 ? error_errno(err, r, "cannot write the output") : 0;
}

int client_call(struct client *client, const char *method, json_object *parameters,
                const struct observer *observer, json_object **ret_reply, struct error *err) {
    bool more = observer && (observer->progress || observer->write);
    int r = client_send(client, method, parameters, more, err);
    while (r >= 0) {
        AUTO_JSON json_object *message = NULL;
        r = client_receive(client, observer ? observer->cancelled : NULL, &message, err);
        if (r >= 0)
            r = error_from_reply(message, err);
        json_object *reply = json_get(message, "parameters");
        if (r >= 0 && more)
            r = tell_observer(observer, reply, err);
        if (r >= 0 && !json_get_bool(message, "continues", false)) {
            *ret_reply = json_object_get(reply) ?: json_object_new_object();
            return 0;
        }
    }
    return r;
}
