#include "quota/query_process.h"

#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

#include "query/sources/stored.h"
#include "quota/query_channel.h"

#define MEASURE_INTERVAL_MS 5

/* Output that goes into one reply is copied this often on its way: as it is, as a JSON string, as
 * JSON text and as a message. */
#define GATHERED_COPIES 4

struct query_process {
    struct query_processes *all;
    const struct query_request *request;
    const struct observer *observer;
    pid_t pid;
    int socket_fd, statm_fd;
    size_t held_bytes; /* by the daemon, on the query's behalf */

    /* Under the lock of `all`. */
    int64_t bytes;
    bool is_refused; /* it has been killed, for the reason in `refusal` */
    struct error refusal;
};

static void set_bytes(json_object *object, const char *key, const char *text) {
    if (text)
        json_set(object, key, json_object_new_string(text));
}

/* Has the child inherit the session's directory. */
static json_object *pass_source(const struct source *source, posix_spawn_file_actions_t *actions) {
    struct stored_options options = stored_source_options(source);
    int fd = tree_directory_fd(source->tree);
    posix_spawn_file_actions_adddup2(actions, fd, fd);
    json_object *described = json_object_new_object();
    json_set_int(described, "fd", fd);
    set_bytes(described, "session", options.session);
    set_bytes(described, "service", source->service);
    set_bytes(described, "warning", options.warning);
    json_set_int(described, "until_usec", options.until_usec);
    json_set_int(described, "known_end_usec", options.known_end_usec);
    json_set_int(described, "lost_since_usec", options.lost_since_usec);
    set_bytes(described, "tail_cause", options.tail_cause);
    set_bytes(described, "scratch_dir", source->scratch_dir);
    return described;
}

/* The child inherits the blocked signals of this thread, so only SIGKILL ends it. */
static int spawn(struct query_process *process) {
    const struct query_request *request = process->request;
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    process->socket_fd = ends[0];
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
    AUTO_JSON json_object *message = json_object_new_object();
    json_set_text(message, "method", request->method);
    json_set(message, "parameters", json_object_get(request->parameters));
    json_set_bool(message, "is_ordinary", request->who.is_ordinary);
    json_set_int(message, "uid", request->who.uid);
    json_set_bool(message, "debuginfod", request->limits.debuginfod);
    json_set_int(message, "user_bytes", request->limits.user_bytes);
    json_set(message, "source", pass_source(request->source, &actions));
    if (request->earlier)
        json_set(message, "earlier", pass_source(request->earlier, &actions));

    char program[] = "perfd", flag[] = QUERY_PROCESS_FLAG, *argv[] = {program, flag, NULL};
    int r = posix_spawn(&process->pid, "/proc/self/exe", &actions, NULL, argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    if (r)
        return -r;
    AUTO_FREE char *path = xasprintf("/proc/%d/statm", process->pid);
    process->statm_fd = open(path, O_RDONLY | O_CLOEXEC);
    if (process->statm_fd < 0)
        return -errno;
    const char *text = json_format(message);
    return query_channel_send(process->socket_fd, QUERY_REQUEST, text, strlen(text));
}

/* Mapped files are left out, as the kernel can drop their pages at any time. */
static int64_t anonymous_bytes(int statm_fd) {
    char text[256] = "", *at = text;
    int64_t pages[3] = {}; /* all, the resident ones, and those of them that belong to files */
    if (pread(statm_fd, text, sizeof(text) - 1, 0) < 0)
        return 0;
    for (size_t i = 0; i < ARRAY_LEN(pages); i++)
        pages[i] = strtoll(at, &at, 10);
    return (pages[1] - pages[2]) * sysconf(_SC_PAGESIZE);
}

/* An administrator's queries count one by one, so that none costs a trigger its snapshot. */
static struct quota_usage usage_of(const struct query_process *process) {
    struct quota_usage usage = {process->request->who};
    vec_foreach(other, &process->all->running) {
        if (!(*other)->is_refused && (usage.who.is_ordinary || *other == process))
            quota_usage_add(&usage, (*other)->request->who, (*other)->bytes);
    }
    return usage;
}

/* Of the queries that are over a limit, kills the largest of the user who holds the most. A small
 * query therefore never fails for another's size. */
static void enforce(const struct query_processes *all) {
    struct query_process *worst = NULL;
    int64_t worst_own_bytes = 0;
    vec_foreach(entry, &all->running) {
        struct query_process *process = *entry;
        struct quota_usage usage = usage_of(process);
        if (process->is_refused || quota_check(&process->request->limits, QUOTA_QUERY_BYTES, &usage,
                                               0, &process->refusal) >= 0)
            continue;
        if (!worst ||
            (COMPARE(usage.own, worst_own_bytes) ?: COMPARE(process->bytes, worst->bytes)) > 0) {
            worst = process;
            worst_own_bytes = usage.own;
        }
    }
    if (worst) {
        worst->is_refused = true;
        kill(worst->pid, SIGKILL);
    }
}

static bool may_go_on(struct query_process *process) {
    int64_t bytes = anonymous_bytes(process->statm_fd) + (int64_t)process->held_bytes;
    pthread_mutex_lock(&process->all->lock);
    if (TAKE(process->bytes, bytes) < bytes)
        enforce(process->all);
    bool is_refused = process->is_refused;
    pthread_mutex_unlock(&process->all->lock);
    return !is_refused && !(process->observer->cancelled && *process->observer->cancelled);
}

static int receive(struct query_process *process, void *data, size_t size_bytes) {
    for (size_t done = 0; done < size_bytes;) {
        poll(&(struct pollfd){process->socket_fd, POLLIN}, 1, MEASURE_INTERVAL_MS);
        if (!may_go_on(process))
            return -ECANCELED;
        ssize_t got =
            recv(process->socket_fd, (char *)data + done, size_bytes - done, MSG_DONTWAIT);
        if (got == 0 || (got < 0 && errno != EAGAIN))
            return -EPIPE;
        done += (size_t)MAX(got, 0);
    }
    return 0;
}

/* Passes the child's messages to the observer, up to the last, which it leaves in `body`. Returns
 * the kind of that one. */
static int relay(struct query_process *process, struct buffer *body) {
    const struct observer *observer = process->observer;
    size_t gathered_bytes = 0;
    for (;;) {
        struct query_header header = {};
        int r = receive(process, &header, sizeof(header));
        if (r < 0)
            return r;
        bool is_output = header.kind == QUERY_TEXT || header.kind == QUERY_DATA;
        gathered_bytes += is_output && observer->gathers ? header.size_bytes : 0;
        process->held_bytes = header.size_bytes + GATHERED_COPIES * gathered_bytes;
        body->len = 0;
        r = receive(process, buffer_room(body, header.size_bytes + 1), header.size_bytes);
        body->len = header.size_bytes;
        if (r < 0 || header.kind == QUERY_REPLY || header.kind == QUERY_ERROR)
            return r < 0 ? r : (int)header.kind;

        if (is_output) {
            r = observer->write(observer->context, body->data, body->len,
                                header.kind == QUERY_TEXT);
            if (r < 0)
                return r;
            send(process->socket_fd, "", 1, MSG_NOSIGNAL);
        } else if (observer->progress) {
            const uint64_t *progress = (const uint64_t *)body->data;
            observer->progress(observer->context, progress[0], progress[1]);
        }
    }
}

/* The child is reaped only once it is off the list, so no other thread kills a reused PID. */
static int supervise(struct query_process *process, struct buffer *body) {
    struct query_processes *all = process->all;
    pthread_mutex_lock(&all->lock);
    vec_push(&all->running, process);
    pthread_mutex_unlock(&all->lock);
    int r = relay(process, body);
    pthread_mutex_lock(&all->lock);
    vec_remove(&all->running, process);
    if (all->running.len == 0)
        vec_free(&all->running);
    pthread_mutex_unlock(&all->lock);
    return r;
}

int query_process_run(struct query_processes *all, const struct query_request *request,
                      const struct observer *observer, json_object **ret_reply, struct error *err) {
    struct query_process process = {all, request, observer, .socket_fd = -1, .statm_fd = -1};
    AUTO(buffer_free) struct buffer body = {};
    int started = spawn(&process), status = 0;
    int r = started < 0 ? started : supervise(&process, &body);
    if (process.pid > 0) {
        kill(process.pid, SIGKILL);
        waitpid(process.pid, &status, 0);
    }
    closep(&process.socket_fd);
    closep(&process.statm_fd);

    if (r == QUERY_REPLY) {
        *ret_reply = json_object_new_object();
        json_object_set_serializer(*ret_reply, json_object_userdata_to_json_string,
                                   buffer_text(&body), json_object_free_userdata);
        body = (struct buffer){};
        return 0;
    }
    if (started < 0)
        return error_errno(err, started, "cannot start a process for the query");
    if (process.is_refused || r == QUERY_ERROR) {
        *err = process.is_refused ? process.refusal : *(const struct error *)body.data;
        return -EINVAL;
    }
    if (r == -ECANCELED)
        return error_set(err, ERROR_CANCELLED, "the query was cancelled");
    if (r == -EPIPE)
        return error_set(err, ERROR_FAILED, "the query's process ended without an answer: %s",
                         WIFSIGNALED(status) ? sigdescr_np(WTERMSIG(status)) : "it exited");
    return error_errno(err, r, "cannot write the export");
}
