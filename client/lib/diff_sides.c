#include "lib/diff_sides.h"

#include <sys/stat.h>

#include "base/clock.h"
#include "lib/ask.h"
#include "lib/session_copy.h"
#include "protocol/answer_diff.h"
#include "protocol/replies/diff.h"
#include "store/layout.h"

struct sides {
    struct invocation *invocation;
    const struct observer *observer;
    size_t count; /* of the recordings named */
    const char *names[DIFF_SIDES];
    struct source *sources[DIFF_SIDES]; /* NULL for a session; one may serve both */
    json_object *parameters[DIFF_SIDES];
};

static void sides_free(struct sides *sides) {
    if (sides->sources[DIFF_BEFORE] != sides->sources[DIFF_AFTER])
        source_free(sides->sources[DIFF_BEFORE]);
    source_free(sides->sources[DIFF_AFTER]);
}

static const char *setting(const struct sides *sides, const char *name) {
    return json_get_text(sides->invocation->settings, name, NULL);
}

static bool may_be_recording(const char *path) {
    struct stat status;
    if (stat(path, &status) < 0)
        return false;
    if (!S_ISDIR(status.st_mode))
        return !(status.st_mode & S_IXUSR) || strchr(path, '.');
    AUTO_FREE char *slices = xasprintf("%s/" SLICES_DIR, path);
    AUTO_FREE char *data = xasprintf("%s/data", path); /* of perf record --threads */
    return access(slices, F_OK) == 0 || access(data, F_OK) == 0;
}

/* A session or a service often has the name of its program or its folder, which may well lie in
 * this directory. */
static bool is_file(struct invocation *invocation, const char *operand) {
    if (strchr(operand, '/') || streq(operand, "-"))
        return true;
    if (!may_be_recording(operand))
        return false;
    AUTO_JSON json_object *which = json_object_new_object();
    AUTO_JSON json_object *reply = NULL;
    json_set_text(which, "session", operand);
    return ask_method(invocation, "Describe", which, &reply, &(struct error){}) < 0;
}

static int add_recording(struct sides *sides, const char *name, bool is_path, struct error *err) {
    size_t side = sides->count++;
    sides->names[side] = name;
    json_set_text(sides->parameters[side], is_path ? "title" : "session", name);
    return is_path ? ask_open(sides->invocation, name, sides->observer, &sides->sources[side], err)
                   : 0;
}

static int find_recordings(struct sides *sides, struct error *err) {
    struct invocation *invocation = sides->invocation;
    if (invocation->operands.len + invocation->inputs.len > DIFF_SIDES)
        return error_set(err, ERROR_INVALID, "diff compares two recordings, and not more");
    int r = 0;
    for (size_t i = 0; r >= 0 && i <= invocation->operands.len; i++) {
        vec_foreach(input, &invocation->inputs) {
            if (r >= 0 && input->operands_before == i)
                r = add_recording(sides, input->path, true, err);
        }
        const char *operand = i < invocation->operands.len ? invocation->operands.items[i] : NULL;
        if (r >= 0 && operand)
            r = add_recording(sides, operand, is_file(invocation, operand), err);
    }
    if (r >= 0 && sides->count == 1) {
        sides->sources[DIFF_AFTER] = sides->sources[DIFF_BEFORE];
        json_set_text(sides->parameters[DIFF_AFTER],
                      sides->sources[DIFF_AFTER] ? "title" : "session", sides->names[DIFF_BEFORE]);
    }
    return r;
}

static int set_window(struct sides *sides, enum diff_side side, const struct window_request *window,
                      struct error *err) {
    sides->invocation->source = sides->sources[side];
    int r = ask_window(sides->invocation, window, sides->parameters[side], err);
    sides->invocation->source = NULL;
    return r;
}

/* Sets a side's window to start at the instant that an option names. */
static int start_at(struct sides *sides, enum diff_side side, const char *option, int64_t *ret_usec,
                    struct error *err) {
    struct window_request window;
    int r =
        window_request_of_instant(option, setting(sides, option), realtime_usec(), &window, err);
    if (r >= 0)
        r = set_window(sides, side, &window, err);
    if (r >= 0)
        *ret_usec = json_get_int(sides->parameters[side], "since_usec", 0);
    return r;
}

static int set_around(struct sides *sides, struct window_text text, struct error *err) {
    if (sides->count == DIFF_SIDES)
        return error_set(err, ERROR_INVALID, "--around splits one recording, but two were named");
    if (text.last || text.since || text.until || text.at || setting(sides, "against"))
        return error_set(err, ERROR_INVALID, "--around gives both windows, and takes only --for");
    struct window_request window;
    int64_t middle_usec = 0;
    text.since = "now";
    int r = window_request_parse(&text, realtime_usec(), &window, err);
    if (r >= 0)
        r = start_at(sides, DIFF_AFTER, "around", &middle_usec, err);
    if (r < 0)
        return r;
    int64_t length_usec = window.length_ns / NS_PER_USEC;
    json_set_int(sides->parameters[DIFF_BEFORE], "until_usec", middle_usec);
    if (length_usec) {
        json_set_int(sides->parameters[DIFF_BEFORE], "since_usec", middle_usec - length_usec);
        json_set_int(sides->parameters[DIFF_AFTER], "until_usec", middle_usec + length_usec);
    }
    return 0;
}

static int set_against(struct sides *sides, struct error *err) {
    const json_object *after = sides->parameters[DIFF_AFTER];
    int64_t start_usec = json_get_int(after, "since_usec", 0), since_usec = 0;
    int64_t length_usec = json_get_int(after, "last_ns", 0) / NS_PER_USEC;
    if (start_usec && json_get(after, "until_usec"))
        length_usec = json_get_int(after, "until_usec", 0) - start_usec;
    if (json_get(sides->invocation->settings, "against-for"))
        length_usec = json_get_int(sides->invocation->settings, "against-for", 0) / NS_PER_USEC;
    int r = start_at(sides, DIFF_BEFORE, "against", &since_usec, err);
    if (r < 0 || (!length_usec && sides->count == DIFF_SIDES))
        return r;
    if (!length_usec && since_usec >= start_usec)
        return error_set(err, ERROR_INVALID,
                         "--against gives a window's start; add its length with --against-for");
    json_set_int(sides->parameters[DIFF_BEFORE], "until_usec",
                 length_usec ? since_usec + length_usec : start_usec);
    return 0;
}

static int set_windows(struct sides *sides, struct error *err) {
    struct window_text text = ask_window_text(sides->invocation);
    if (json_get(sides->invocation->settings, "against-for") && !setting(sides, "against"))
        return error_set(err, ERROR_INVALID, "--against-for needs a start: add --against TIME");
    if (setting(sides, "around"))
        return set_around(sides, text, err);
    struct window_request window;
    int r = window_request_parse(&text, realtime_usec(), &window, err);
    if (r >= 0 && sides->count < DIFF_SIDES && !window.has_since && !window.last_ns &&
        !window.length_ns)
        return error_set(err, ERROR_INVALID,
                         "say what to compare: two sessions or files, --around MARK, or a window "
                         "such as --last 10m, which is compared with the one before it");
    if (r >= 0)
        r = set_window(sides, DIFF_AFTER, &window, err);
    if (r < 0)
        return r;
    if (setting(sides, "against"))
        return set_against(sides, err);
    if (sides->count == DIFF_SIDES)
        return set_window(sides, DIFF_BEFORE, &window, err);
    json_object_object_del(sides->invocation->parameters, diff_side_names[DIFF_BEFORE]);
    return 0;
}

/* The earlier side is left out where it follows from the later one, but a copy needs its window. */
static int restore_earlier(struct sides *sides, struct error *err) {
    int64_t since_usec, until_usec;
    int r = source_span(sides->sources[DIFF_AFTER], &since_usec, &until_usec, err);
    if (r < 0)
        return r;
    json_object *earlier = sides->parameters[DIFF_BEFORE] =
        json_set_object(sides->invocation->parameters, diff_side_names[DIFF_BEFORE]);
    json_set(earlier, "session",
             json_object_get(json_get(sides->parameters[DIFF_AFTER], "session")));
    json_set_int(earlier, "since_usec", 2 * since_usec - until_usec);
    json_set_int(earlier, "until_usec", since_usec);
    return 0;
}

static int copy_session(struct sides *sides, enum diff_side side, struct error *err) {
    if (sides->sources[side])
        return 0;
    int r = json_get(sides->invocation->parameters, diff_side_names[side])
                ? 0
                : restore_earlier(sides, err);
    return r < 0 ? r
                 : session_copy_open(sides->invocation, sides->parameters[side], sides->observer,
                                     &sides->sources[side], err);
}

static int compare(struct sides *sides, struct error *err) {
    struct invocation *invocation = sides->invocation;
    const struct observer *observer = sides->observer;
    int r = set_windows(sides, err);
    if (r < 0)
        return r;
    if (!sides->sources[DIFF_BEFORE] && !sides->sources[DIFF_AFTER] &&
        !json_get(invocation->settings, "debuginfod"))
        return ask_observed(invocation, "Diff", invocation->parameters, observer,
                            &invocation->reply, err);
    r = copy_session(sides, DIFF_AFTER, err);
    if (r >= 0)
        r = copy_session(sides, DIFF_BEFORE, err);
    return r < 0 ? r
                 : answer_diff(sides->sources, invocation->parameters, observer, &invocation->reply,
                               err);
}

int sides_ask(struct invocation *invocation, const struct observer *observer, struct error *err) {
    AUTO(sides_free) struct sides sides = {invocation, observer};
    for (enum diff_side side = 0; side < DIFF_SIDES; side++)
        sides.parameters[side] = json_set_object(invocation->parameters, diff_side_names[side]);
    int r = find_recordings(&sides, err);
    if (r >= 0)
        r = compare(&sides, err);
    bool found_no_session =
        r < 0 && (err->kind == ERROR_NO_SUCH_SESSION || err->kind == ERROR_NO_DAEMON);
    for (size_t side = 0; found_no_session && side < sides.count; side++)
        if (!sides.sources[side] && strchr(sides.names[side], '.'))
            error_set(err, err->kind, "%s (there is no file %s either)", err->message,
                      sides.names[side]);
    return r;
}
