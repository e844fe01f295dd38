/* Checks that there is something to show, listens, and says where. */
#include <arpa/inet.h>
#include <pwd.h>
#include <stdio.h>

#include "lib/source_text.h"
#include "web/calls.h"
#include "web/server.h"
#include "web/web.h"

#define LISTEN_BACKLOG 64

static int check_source(const struct invocation *invocation, struct error *err) {
    const json_object *settings = invocation->settings, *inputs = json_get(settings, "inputs");
    if (inputs && invocation->operands.len)
        return error_set(err, ERROR_INVALID, "give either a service ('%s') or -i, not both",
                         invocation->operands.items[0]);
    if (!inputs && (json_get(settings, "symfs") || json_get(settings, "kallsyms") ||
                    json_get(settings, "debuginfod")))
        return error_set(err, ERROR_INVALID,
                         "here --symfs, --kallsyms and --debuginfod apply only with -i FILE");
    for (size_t i = 0; i < json_length(inputs); i++)
        if (streq(json_object_get_string(json_at(inputs, i)), "-"))
            return error_set(
                err, ERROR_INVALID,
                "standard input can be read only once; save it, and give -i that file");
    AUTO_JSON json_object *about = NULL;
    int r = source_text_check(settings, err);
    return r < 0 ? r : call_about(invocation, &about, err);
}

/* Returns the socket, and sets the address's port. */
static int listen_at(union listen_address *address, const char *text, struct error *err) {
    socklen_t size = address->any.sa_family == AF_INET ? sizeof(address->v4) : sizeof(address->v6);
    AUTO_CLOSE int fd =
        socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, &address->any, size) < 0 || listen(fd, LISTEN_BACKLOG) < 0 ||
        getsockname(fd, &address->any, &size) < 0)
        return error_errno(err, errno, "cannot listen on %s", text);
    return TAKE_FD(fd);
}

/* SSH_CONNECTION has the client's address and port, and then this machine's. NULL without it. */
static char *make_ssh_line(const char *host, unsigned port) {
    char server[INET6_ADDRSTRLEN + 32], server_port[8];
    if (sscanf(getenv("SSH_CONNECTION") ?: "", "%*s %*s %77s %7s", server, server_port) != 2)
        return NULL;
    const struct passwd *own = getpwuid(getuid());
    const char *user = getenv("SUDO_USER") ?: own ? own->pw_name : "";
    bool is_usual = streq(server_port, "22");
    /* The printed address is to work on the other machine too. */
    const char *local = streq(host, "127.0.0.1") ? "" : host;
    return xasprintf("ssh -N -L %s%s%u:%s:%u %s%s%s%s%s%s", local, *local ? ":" : "", port, host,
                     port, is_usual ? "" : "-p ", is_usual ? "" : server_port, is_usual ? "" : " ",
                     user, *user ? "@" : "", server);
}

static int announce(struct invocation *invocation, const union listen_address *address,
                    const struct access_secret *secret, struct error *err) {
    char host[INET_ADDRSTRLEN] = "[::1]";
    bool is_v4 = address->any.sa_family == AF_INET;
    if (is_v4)
        inet_ntop(AF_INET, &address->v4.sin_addr, host, sizeof(host));
    unsigned port = ntohs(is_v4 ? address->v4.sin_port : address->v6.sin6_port);
    AUTO_FREE char *url = xasprintf("http://%s:%u/%s/", host, port, secret->text);
    AUTO_FREE char *ssh = make_ssh_line(host, port);
    struct screen *out = &invocation->out;
    if (json_get(invocation->settings, "json")) {
        AUTO_JSON json_object *reply = json_object_new_object();
        json_set_text(reply, "address", url);
        if (ssh)
            json_set_text(reply, "ssh", ssh);
        screen_json(out, reply);
        return screen_flush(out, err);
    }
    screen_line(out, STYLE_BOLD, "%s", url);
    if (ssh) {
        screen_line(out, STYLE_PLAIN,
                    "To open it on the machine that you came from, first run this there:");
        screen_line(out, STYLE_PLAIN, "  %s", ssh);
    }
    screen_line(out, STYLE_DIM, "Whoever has the address can read what you can. Ctrl-C ends this.");
    return screen_flush(out, err);
}

int web_run(struct invocation *invocation, struct error *err) {
    const char *text = json_get_text(invocation->settings, "listen", "127.0.0.1:0");
    union listen_address address;
    struct access_secret secret;
    int r = access_parse_address(text, &address, err);
    if (r >= 0)
        r = check_source(invocation, err);
    if (r >= 0)
        r = access_make_secret(&secret, err);
    if (r < 0)
        return r;
    AUTO_CLOSE int fd = listen_at(&address, text, err);
    if (fd < 0)
        return fd;

    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    r = announce(invocation, &address, &secret, err);
    return r < 0 ? r : server_run(invocation, TAKE_FD(fd), &secret, &signals, err);
}
