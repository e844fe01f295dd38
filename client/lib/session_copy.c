#include "lib/session_copy.h"

#include <sys/mman.h>

#include "base/file.h"
#include "base/path.h"
#include "lib/ask.h"
#include "query/source.h"

struct copy {
    int fd, write_error;
};

static int write_copy(void *context, const void *data, size_t size_bytes, bool is_text) {
    struct copy *copy = context;
    return copy->write_error = file_write_all(copy->fd, data, size_bytes);
}

/* A long window can be larger than memory. Where no directory takes it, memory has to do. */
static int open_unnamed_file(void) {
    const char *directory = NULL;
    int fd = file_open_scratch(&directory);
    return fd >= 0 ? fd : memfd_create("snapshot", MFD_CLOEXEC);
}

int session_copy_open(struct invocation *invocation, const json_object *which,
                      const struct observer *observer, struct source **ret, struct error *err) {
    static const char *const window_keys[] = {"since_usec", "until_usec", "last_ns"};
    AUTO_JSON json_object *described = NULL;
    int r = json_get(invocation->settings, "debuginfod") ? debuginfod_check(err) : 0;
    if (r >= 0)
        r = ask_describe(invocation, which, NULL, &described, err);
    if (r < 0)
        return r;
    const char *name = json_get_text(json_get(described, "session"), "name", "");
    AUTO_CLOSE int fd = open_unnamed_file();
    if (fd < 0)
        return error_errno(err, errno, "cannot hold a copy of %s", name);

    AUTO_JSON json_object *request = json_object_new_object();
    AUTO_JSON json_object *reply = NULL;
    json_set_text(request, "session", name);
    json_set_bool(request, "file", true);
    json_set_bool(request, "titles", true);
    json_set_text(request, "code", invocation->command == &annotate_command ? "readable" : "none");
    for (size_t i = 0; i < ARRAY_LEN(window_keys); i++)
        if (json_get(which, window_keys[i]))
            json_set(request, window_keys[i], json_object_get(json_get(which, window_keys[i])));
    struct copy copy = {fd};
    struct observer writer = {.context = &copy, .write = write_copy};
    r = ask_observed(invocation, "Snapshot", request, &writer, &reply, err);
    if (copy.write_error)
        return error_errno(err, copy.write_error,
                           "cannot hold a copy of %s; give a shorter window, or set TMPDIR", name);
    if (r >= 0)
        r = ask_open(invocation, path_of_fd(fd).text, observer, ret, err);
    if (r >= 0 && json_get(described, "service"))
        (*ret)->service = json_get_text(which, "session", NULL);
    return r;
}
