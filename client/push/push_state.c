#include "push/push_state.h"

#include <sys/file.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "base/file.h"
#include "base/intern.h"

#define PUSH_STATE_MAX_BYTES (16 * MIB)

static char *usual_directory(void) {
    const char *service = getenv("STATE_DIRECTORY"), *state = getenv("XDG_STATE_HOME");
    const char *home = getenv("HOME");
    if (service && service[0])
        return xstrdup(service);
    if (state && state[0])
        return xasprintf("%s/perfd", state);
    return home && home[0] ? xasprintf("%s/.local/state/perfd", home) : NULL;
}

/* A parent that cannot be made shows when the directory itself cannot. */
static int make_directories(char *path) {
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    return file_make_dir(AT_FDCWD, path);
}

int push_state_open(struct push_state *state, const char *directory, const char *destination,
                    struct error *err) {
    AUTO_FREE char *folder = directory ? xstrdup(directory) : usual_directory();
    if (!folder)
        return error_set(err, ERROR_INVALID, "HOME is not set; give --state-dir");
    state->name =
        xasprintf("push-%016" PRIx64, (uint64_t)XXH3_64bits(destination, strlen(destination)));
    state->path = xasprintf("%s/%s", folder, state->name);
    state->dir_fd = make_directories(folder);
    if (state->dir_fd < 0)
        return error_errno(err, state->dir_fd, "cannot use the directory %s", folder);

    AUTO_FREE char *lock = xasprintf("%s.lock", state->path);
    state->lock_fd = open(lock, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (state->lock_fd < 0 || flock(state->lock_fd, LOCK_EX | LOCK_NB) < 0)
        return errno == EWOULDBLOCK
                   ? error_set(err, ERROR_FAILED,
                               "another push to this server is running, and holds %s", lock)
                   : error_errno(err, errno, "cannot lock %s", lock);

    AUTO(buffer_free) struct buffer text = {};
    int r = file_read(state->dir_fd, state->name, PUSH_STATE_MAX_BYTES, &text);
    if (r < 0 && r != -ENOENT)
        return error_errno(err, r, "cannot read %s", state->path);
    state->sessions = json_tokener_parse(r < 0 ? "{}" : buffer_text(&text));
    if (!json_object_is_type(state->sessions, json_type_object))
        return error_set(err, ERROR_FAILED, "%s is damaged; delete it to send everything again",
                         state->path);
    return 0;
}

void push_state_close(struct push_state *state) {
    closep(&state->dir_fd);
    closep(&state->lock_fd);
    free(state->name);
    free(state->path);
    json_object_put(state->sessions);
}

/* NAME@STARTED, or NAME@STARTED/FLAG. No session's name has a slash. */
static char *key_of(const struct push_stream *stream) {
    return xasprintf("%s@%" PRId64 "%s%s", json_get_text(stream->session, "name", ""),
                     json_get_int(stream->session, "started_usec", 0), stream->flag ? "/" : "",
                     stream->flag ?: "");
}

int64_t push_state_get(const struct push_state *state, const struct push_stream *stream) {
    AUTO_FREE char *key = key_of(stream);
    return json_get_int(state->sessions, key, 0);
}

void push_state_set(struct push_state *state, const struct push_stream *stream, int64_t sent_usec) {
    AUTO_FREE char *key = key_of(stream);
    state->is_changed |= json_get_int(state->sessions, key, 0) != sent_usec;
    json_set_int(state->sessions, key, sent_usec);
}

void push_state_keep_only(struct push_state *state, const json_object *sessions) {
    AUTO(strings_free) struct strings present = {};
    for (size_t i = 0; i < json_length(sessions); i++) {
        AUTO_FREE char *key = key_of(&(struct push_stream){json_at(sessions, i)});
        strings_intern(&present, key);
    }
    json_object *kept = json_object_new_object();
    json_object_object_foreach(state->sessions, key, sent) {
        if (strings_find_bytes(&present, key, strcspn(key, "/")) != UINT32_MAX)
            json_set_int(kept, key, json_object_get_int64(sent));
    }
    json_object_put(TAKE(state->sessions, kept));
}

int push_state_save(struct push_state *state, struct error *err) {
    if (!state->is_changed)
        return 0;
    const char *text = json_format(state->sessions);
    int r = file_replace(state->dir_fd, state->name, text, strlen(text));
    state->is_changed = r < 0;
    return r < 0 ? error_errno(err, r, "cannot write %s", state->path) : 0;
}
