#include "push/push_state.h"

#include <sys/file.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "base/file.h"

#define LEDGER_MAX_BYTES (16 * MIB)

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

int ledger_open(struct ledger *ledger, const char *directory, const char *destination,
                struct error *err) {
    AUTO_FREE char *folder = directory ? xstrdup(directory) : usual_directory();
    if (!folder)
        return error_set(err, ERROR_INVALID, "HOME is not set; give --state-dir");
    ledger->name =
        xasprintf("push-%016" PRIx64, (uint64_t)XXH3_64bits(destination, strlen(destination)));
    ledger->path = xasprintf("%s/%s", folder, ledger->name);
    ledger->dir_fd = make_directories(folder);
    if (ledger->dir_fd < 0)
        return error_errno(err, ledger->dir_fd, "cannot use the directory %s", folder);

    AUTO_FREE char *lock = xasprintf("%s.lock", ledger->path);
    ledger->lock_fd = open(lock, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (ledger->lock_fd < 0 || flock(ledger->lock_fd, LOCK_EX | LOCK_NB) < 0)
        return errno == EWOULDBLOCK
                   ? error_set(err, ERROR_FAILED,
                               "another push to this server is running, and holds %s", lock)
                   : error_errno(err, errno, "cannot lock %s", lock);

    AUTO(buffer_free) struct buffer text = {};
    int r = file_read(ledger->dir_fd, ledger->name, LEDGER_MAX_BYTES, &text);
    if (r < 0 && r != -ENOENT)
        return error_errno(err, r, "cannot read %s", ledger->path);
    ledger->sessions = json_tokener_parse(r < 0 ? "{}" : buffer_text(&text));
    if (!json_object_is_type(ledger->sessions, json_type_object))
        return error_set(err, ERROR_FAILED, "%s is damaged; delete it to send everything again",
                         ledger->path);
    return 0;
}

void ledger_close(struct ledger *ledger) {
    closep(&ledger->dir_fd);
    closep(&ledger->lock_fd);
    free(ledger->name);
    free(ledger->path);
    json_object_put(ledger->sessions);
}

static char *key_of(const json_object *session) {
    return xasprintf("%s@%" PRId64, json_get_text(session, "name", ""),
                     json_get_int(session, "started_usec", 0));
}

int64_t ledger_get(const struct ledger *ledger, const json_object *session) {
    AUTO_FREE char *key = key_of(session);
    return json_get_int(ledger->sessions, key, 0);
}

void ledger_set(struct ledger *ledger, const json_object *session, int64_t sent_usec) {
    AUTO_FREE char *key = key_of(session);
    ledger->is_changed |= json_get_int(ledger->sessions, key, 0) != sent_usec;
    json_set_int(ledger->sessions, key, sent_usec);
}

void ledger_keep_only(struct ledger *ledger, const json_object *sessions) {
    json_object *kept = json_object_new_object();
    for (size_t i = 0; i < json_length(sessions); i++) {
        AUTO_FREE char *key = key_of(json_at(sessions, i));
        json_set_int(kept, key, json_get_int(ledger->sessions, key, 0));
    }
    json_object_put(TAKE(ledger->sessions, kept));
}

int ledger_save(struct ledger *ledger, struct error *err) {
    if (!ledger->is_changed)
        return 0;
    const char *text = json_format(ledger->sessions);
    int r = file_replace(ledger->dir_fd, ledger->name, text, strlen(text));
    ledger->is_changed = r < 0;
    return r < 0 ? error_errno(err, r, "cannot write %s", ledger->path) : 0;
}
