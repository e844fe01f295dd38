/* Nothing is queued: the daemon's history is the queue, and the push state a position in it, which
 * moves only when the server has accepted a profile, or with a warning of what is left out. */
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <strings.h>

#include "base/clock.h"
#include "base/human.h"
#include "base/random.h"
#include "lib/ask.h"
#include "protocol/address.h"
#include "protocol/client.h"
#include "push/push.h"
#include "push/push_protocol.h"
#include "push/push_state.h"
#include "show/quality.h"

#define USUAL_INTERVAL_NS (10 * NS_PER_SEC)
#define USUAL_MAX_AGE_NS (55 * 60 * NS_PER_SEC)

#define MAX_STACKS 16000 /* as Pyroscope takes by default */
#define SHORTEST_WINDOW_USEC 10000

/* A profile of memory has what was taken in the day before it, so it is costly, and sent less
 * often. */
#define LEVEL_REACH_USEC DAY_USEC
#define LEVEL_LEAST_INTERVAL_USEC (60 * USEC_PER_SEC)

#define FIRST_PAUSE_NS NS_PER_SEC
#define LONGEST_PAUSE_NS (120 * NS_PER_SEC)
#define MAX_TRIES 4   /* in a row, without --follow */
#define MAX_INVALID 3 /* profiles in a row; more, and the fault is not their own */

/* What a session may record beside its samples, and the parameter of Export that selects it. */
static const struct {
    const char *setting, *flag;
    bool is_level;
} other_kinds[] = {{"off_cpu", "wall"}, {"memory", "memory", true}, {"heap", "heap", true}};

struct pusher {
    struct invocation *invocation;
    const struct push_protocol *protocol;
    struct http http;
    struct push_state state;
    bool follows, was_stopped, has_listed;
    int64_t interval_usec, max_age_usec;
    sigset_t stoppers;      /* blocked, so that no profile is accepted and then not noted */
    unsigned failures;      /* since the last success */
    int64_t ahead_usec;     /* the latest position that was found to be in the future */
    int64_t throttled_usec; /* the length of the window that the rate limit has just turned away */
    uint64_t profiles, samples, bytes, refused_samples, rejected_profiles;
};

/* A window, and how sending it went. */
struct attempt {
    int64_t since_usec, until_usec, samples;
    int code; /* as from send_window() */
    struct error failure;
};

/* Windows in a row that the server has refused, and that the push state has not moved past. */
struct refusal {
    unsigned profiles;
    struct attempt all; /* with the first one's code and failure */
};

static void pusher_free(struct pusher *pusher) {
    http_close(&pusher->http);
    push_state_close(&pusher->state);
}

/* False once a signal has asked it to stop. */
static bool pause_for(struct pusher *pusher, int64_t length_ns) {
    struct timespec length = timespec_from_ns(length_ns);
    screen_flush(&pusher->invocation->diagnostics, NULL);
    if (!pusher->was_stopped)
        pusher->was_stopped = sigtimedwait(&pusher->stoppers, NULL, &length) > 0;
    return !pusher->was_stopped;
}

static int collect(void *body, const void *data, size_t size_bytes, bool is_text) {
    buffer_put(body, data, size_bytes);
    return 0;
}

/* Servers make a series of each value of a label, so samples have none unless that is asked for. */
static int fetch(struct pusher *pusher, const struct push_stream *stream, struct upload *upload,
                 json_object **ret_reply, struct error *err) {
    const json_object *settings = pusher->invocation->settings;
    AUTO_JSON json_object *parameters = json_object_new_object();
    json_set_text(parameters, "session", json_get_text(stream->session, "name", ""));
    json_set_int(parameters, "since_usec",
                 stream->is_level ? upload->until_usec - LEVEL_REACH_USEC : upload->since_usec);
    json_set_int(parameters, "until_usec", upload->until_usec);
    json_set_int(parameters, "jobs", 1);
    json_set_bool(parameters, "complete", true);
    json_set_bool(parameters, "lines", json_get_bool(settings, "lines", false));
    if (stream->flag)
        json_set_bool(parameters, stream->flag, true);
    pusher->protocol->choose_format(parameters, settings, stream->session);
    json_object *labels = json_set_array(parameters, "labels");
    if (json_get(settings, "thread-names"))
        json_set_text(labels, NULL, "comm");
    struct observer observer = {.context = &upload->body, .write = collect};
    int r = ask_observed(pusher->invocation, "Export", parameters, &observer, ret_reply, err);
    /* The name of a session that has just been removed is taken for a service of the host's. */
    if (r >= 0 && json_get(*ret_reply, "services"))
        json_object_put(TAKE_PTR(*ret_reply));
    return r < 0 && (err->kind == ERROR_NO_DATA || err->kind == ERROR_NO_SUCH_SESSION) ? 0 : r;
}

static void warn(struct pusher *pusher, const struct push_stream *stream, int64_t since_usec,
                 int64_t until_usec, const char *format, ...) PRINTF_LIKE(5, 6);

static void warn(struct pusher *pusher, const struct push_stream *stream, int64_t since_usec,
                 int64_t until_usec, const char *format, ...) {
    char text[2 * sizeof(((struct error *)NULL)->message)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    screen_line(&pusher->invocation->diagnostics, STYLE_WARNING, "perfctl: warning: %s%s%s: %s%s",
                json_get_text(stream->session, "name", ""), stream->flag ? " --" : "",
                stream->flag ?: "", human_span(since_usec, until_usec).text, text);
}

static bool can_be_halved(const struct push_stream *stream, int64_t length_usec) {
    return !stream->is_level && length_usec > SHORTEST_WINDOW_USEC;
}

static void upload_free(struct upload *upload) {
    buffer_free(&upload->body);
}

/* Returns 1 if it was taken, and 0 if it is empty. Fails as a protocol's send() does. */
static int send_window(struct pusher *pusher, const struct push_stream *stream,
                       struct attempt *window) {
    int64_t since_usec = window->since_usec, until_usec = window->until_usec;
    struct error *err = &window->failure;
    AUTO(upload_free) struct upload upload = {stream->session, since_usec, until_usec};
    AUTO_JSON json_object *reply = NULL;
    if (fetch(pusher, stream, &upload, &reply, err) < 0)
        return -EIO;
    /* Where only totals are kept, the answer is for a whole minute or hour. */
    const json_object *answered = stream->is_level ? NULL : json_get(reply, "window");
    upload.until_usec = window->until_usec =
        MAX(until_usec, json_get_int(answered, "until_usec", 0));
    window->samples = json_get_int(json_get(reply, "quality"), "samples", 0);
    if (json_get_int(reply, "stacks", 0) == 0)
        return 0;
    if (json_get_int(answered, "since_usec", since_usec) < since_usec) {
        warn(pusher, stream, since_usec, window->until_usec,
             " is not sent, since it is kept only in a total that begins earlier");
        return 0;
    }
    if ((!pusher->protocol->fits(&upload.body) || json_get_int(reply, "stacks", 0) > MAX_STACKS) &&
        can_be_halved(stream, until_usec - since_usec))
        return -EMSGSIZE;
    int r = pusher->protocol->send(&pusher->http, &upload, err);
    pusher->throttled_usec = r == -EDQUOT && !stream->is_level ? until_usec - since_usec : 0;
    if (r < 0)
        return r == -EDQUOT ? -EAGAIN : r;
    if (upload.rejected_profiles)
        warn(pusher, stream, since_usec, until_usec,
             " was taken but for %s, since the server says: %s",
             human_counted((int64_t)upload.rejected_profiles, "profile").text,
             upload.remark.message);
    else if (upload.remark.message[0])
        warn(pusher, stream, since_usec, until_usec, " was taken, but the server says: %s",
             upload.remark.message);
    pusher->failures = 0;
    pusher->profiles++;
    pusher->samples += (uint64_t)window->samples;
    pusher->bytes += upload.sent_bytes;
    pusher->rejected_profiles += upload.rejected_profiles;
    return 1;
}

static void give_up(struct pusher *pusher, const struct push_stream *stream,
                    struct refusal *refusal) {
    if (refusal->profiles == 0)
        return;
    warn(pusher, stream, refusal->all.since_usec, refusal->all.until_usec,
         ", with %s, is not sent, since %s", human_counted(refusal->all.samples, "sample").text,
         refusal->all.failure.message);
    pusher->refused_samples += (uint64_t)refusal->all.samples;
    push_state_set(&pusher->state, stream, refusal->all.until_usec);
    *refusal = (struct refusal){};
}

/* Moves the position on, if the window allows. What is too old, or too large even when it is
 * short, will never be taken. What is invalid is given up only once a later profile has been taken,
 * since a wrong label makes them all invalid, and can be mended. */
static int settle(struct pusher *pusher, const struct push_stream *stream, struct refusal *refusal,
                  const struct attempt *window, struct error *err) {
    int code = window->code;
    if (code == 0) {
        if (refusal->profiles == 0)
            push_state_set(&pusher->state, stream, window->until_usec);
        return 0;
    }
    if (code > 0 || (code != refusal->all.code && refusal->all.code != -EBADMSG))
        give_up(pusher, stream, refusal);
    if (code > 0) {
        push_state_set(&pusher->state, stream, window->until_usec);
        return push_state_save(&pusher->state, err);
    }
    if (code != -ESTALE && code != -EMSGSIZE && code != -EBADMSG) {
        *err = window->failure;
        return code;
    }
    if (refusal->profiles++ == 0)
        refusal->all = *window;
    else
        refusal->all.samples += window->samples;
    refusal->all.until_usec = window->until_usec;
    return 0;
}

/* Where to go on from. What is too old to be sent, or has been deleted, is given up aloud. */
static int64_t resume(struct pusher *pusher, const struct push_stream *stream) {
    int64_t sent_usec = push_state_get(&pusher->state, stream);
    int64_t kept_usec = json_get_int(stream->session, "since_usec", 0);
    int64_t young_usec =
        MIN(realtime_usec() - pusher->max_age_usec, json_get_int(stream->session, "until_usec", 0));
    int64_t due_usec = sent_usec ?: kept_usec,
            since_usec = MAX(due_usec, MAX(kept_usec, young_usec));
    if (sent_usec > MAX(realtime_usec(), pusher->ahead_usec)) {
        warn(pusher, stream, realtime_usec(), sent_usec,
             " will not be sent, since the clock was set back; delete %s to send everything again",
             pusher->state.path);
        pusher->ahead_usec = sent_usec;
    }
    if (since_usec > due_usec)
        warn(pusher, stream, due_usec, since_usec, " is not sent, since it %s",
             young_usec > kept_usec ? "is older than --max-age" : "has been deleted");
    push_state_set(&pusher->state, stream, since_usec);
    return since_usec;
}

/* Windows end at multiples of the interval, so that those of all hosts line up. A profile that is
 * larger than the rate limit's burst would never pass, so each try after one is half as long. */
static int send_stream(struct pusher *pusher, const struct push_stream *stream, struct error *err) {
    int64_t interval_usec = stream->is_level ? MAX(pusher->interval_usec, LEVEL_LEAST_INTERVAL_USEC)
                                             : pusher->interval_usec;
    int64_t length_usec = pusher->throttled_usec && !stream->is_level
                              ? MAX(pusher->throttled_usec / 2, SHORTEST_WINDOW_USEC)
                              : interval_usec;
    int64_t since_usec = resume(pusher, stream),
            end_usec = json_get_int(stream->session, "until_usec", 0);
    if (pusher->follows && streq(json_get_text(stream->session, "state", ""), "recording"))
        end_usec -= end_usec % interval_usec;
    struct refusal refusal = {};
    int r = 0;
    while (r >= 0 && since_usec < end_usec && pause_for(pusher, 0) &&
           (refusal.all.code != -EBADMSG || refusal.profiles <= MAX_INVALID)) {
        int64_t boundary_usec = since_usec - since_usec % interval_usec + interval_usec;
        int64_t until_usec = MIN(MIN(since_usec + length_usec, boundary_usec), end_usec);
        struct attempt window = {.since_usec = since_usec, .until_usec = until_usec};
        window.code = send_window(pusher, stream, &window);
        if (window.code == -EMSGSIZE && can_be_halved(stream, until_usec - since_usec)) {
            length_usec = (until_usec - since_usec + 1) / 2;
            continue;
        }
        r = settle(pusher, stream, &refusal, &window, err);
        since_usec = window.until_usec;
        if (since_usec >= boundary_usec)
            length_usec = MIN(2 * length_usec, interval_usec);
    }
    if (refusal.all.code != -EBADMSG) {
        give_up(pusher, stream, &refusal);
    } else if (r >= 0) {
        *err = refusal.all.failure;
        r = -EBADMSG;
    }
    return r;
}

/* Each kind has its own request and its own position, so that a failure repeats none of them. */
static int send_session(struct pusher *pusher, const json_object *session, struct error *err) {
    int r = send_stream(pusher, &(struct push_stream){session}, err);
    for (size_t i = 0; pusher->protocol->takes_all_kinds && i < ARRAY_LEN(other_kinds); i++) {
        struct error own = {};
        if (r == -EAGAIN || !json_get_bool(session, other_kinds[i].setting, false))
            continue;
        int sent = send_stream(
            pusher, &(struct push_stream){session, other_kinds[i].flag, other_kinds[i].is_level},
            &own);
        if (sent < 0) {
            r = sent;
            *err = own;
        }
    }
    return r;
}

/* What the whole machine does leaves it only if somebody asks for that. */
static bool is_host(const json_object *session) {
    return json_get_bool(session, "declared", false) &&
           strcasecmp(json_get_text(session, "name", ""), HOST_SESSION) == 0;
}

static bool is_chosen(const struct invocation *invocation, const json_object *session) {
    vec_foreach(name, &invocation->operands) {
        if (streq(*name, json_get_text(session, "name", "")))
            return true;
    }
    return invocation->operands.len == 0 && !is_host(session);
}

/* A session that is named must exist, unless it can be waited for. */
static int check_sessions(struct pusher *pusher, const json_object *sessions, struct error *err) {
    struct invocation *invocation = pusher->invocation;
    AUTO_JSON json_object *status = NULL;
    if (!invocation->operands.len && ask_method(invocation, "Status", NULL, &status, err) >= 0)
        quality_warn_of_hidden_sessions(&invocation->diagnostics, status, sessions);
    if (!invocation->operands.len && json_length(sessions) == 1 && is_host(json_at(sessions, 0)))
        screen_line(&invocation->diagnostics, STYLE_WARNING,
                    "perfctl: warning: there is no session but " HOST_SESSION
                    ", which is sent only if it is named");
    vec_foreach(name, &invocation->operands) {
        AUTO_JSON json_object *which = json_object_new_object();
        AUTO_JSON json_object *described = NULL;
        json_set_text(which, "session", *name);
        int r = ask_method(invocation, "Describe", which, &described, err);
        if (r < 0 && !pusher->follows)
            return r;
        if (r < 0)
            screen_line(&invocation->diagnostics, STYLE_WARNING, "perfctl: warning: %s",
                        err->message);
    }
    return 0;
}

/* A session that is refused does not hold up the others, but a busy server does. */
static int send_all(struct pusher *pusher, struct error *err) {
    struct invocation *invocation = pusher->invocation;
    AUTO_JSON json_object *listed = NULL;
    int r = ask_method(invocation, "List", NULL, &listed, err);
    const json_object *sessions = json_get(listed, "sessions");
    if (r >= 0 && !TAKE(pusher->has_listed, true))
        r = check_sessions(pusher, sessions, err);
    if (r < 0)
        return r;
    push_state_keep_only(&pusher->state, sessions);
    for (size_t i = 0; r != -EAGAIN && i < json_length(sessions); i++) {
        struct error own = {};
        const json_object *session = json_at(sessions, i);
        int sent = is_chosen(invocation, session) ? send_session(pusher, session, &own) : 0;
        if (sent < 0) {
            r = sent;
            *err = own;
        }
    }
    int saved = push_state_save(&pusher->state, r < 0 ? NULL : err);
    return r < 0 ? r : saved;
}

/* Up to half is left to chance, so that a fleet does not come back all at once. */
static int64_t back_off_ns(const struct pusher *pusher) {
    int64_t full_ns = MIN(FIRST_PAUSE_NS << MIN(pusher->failures - 1, 16), LONGEST_PAUSE_NS);
    int64_t spread_ns = random_u32() % (full_ns / 2 / NS_PER_MSEC) * NS_PER_MSEC;
    return MAX(full_ns - spread_ns, pusher->http.retry_after_ns);
}

static int keep_sending(struct pusher *pusher, struct error *err) {
    struct invocation *invocation = pusher->invocation;
    int64_t offset_usec = random_u32() % (pusher->interval_usec / 2);
    for (int64_t pause_ns = 0; pause_for(pusher, pause_ns);) {
        int r = send_all(pusher, err);
        client_free(TAKE_PTR(invocation->client)); /* the daemon may restart meanwhile */
        pusher->failures = r < 0 ? pusher->failures + 1 : 0;
        if (!pusher->follows && !pusher->was_stopped &&
            (r != -EAGAIN || pusher->failures == MAX_TRIES))
            return r;
        int64_t into_usec = (realtime_usec() - offset_usec) % pusher->interval_usec;
        pause_ns = r < 0 ? back_off_ns(pusher) : (pusher->interval_usec - into_usec) * NS_PER_USEC;
        if (r < 0)
            screen_line(&invocation->diagnostics, STYLE_WARNING,
                        "perfctl: warning: %s; trying again in %s", err->message,
                        human_duration(pause_ns).text);
    }
    return pusher->follows
               ? 0
               : error_set(err, ERROR_CANCELLED, "stopped; the next push goes on from here");
}

int push_run(struct invocation *invocation, struct error *err) {
    const json_object *settings = invocation->settings;
    AUTO(pusher_free)
    struct pusher pusher = {
        .invocation = invocation,
        .protocol = json_get(settings, "otlp") ? &push_by_otlp : &push_to_pyroscope,
        .state = PUSH_STATE_NONE,
        .follows = json_get(settings, "follow"),
        .interval_usec = json_get_int(settings, "interval", USUAL_INTERVAL_NS) / NS_PER_USEC,
        .max_age_usec = json_get_int(settings, "max-age", USUAL_MAX_AGE_NS) / NS_PER_USEC,
    };
    if (pusher.interval_usec < USEC_PER_SEC || pusher.interval_usec > 600 * USEC_PER_SEC ||
        pusher.max_age_usec < 2 * pusher.interval_usec)
        return error_set(err, ERROR_INVALID,
                         "--interval must be from 1s to 10m, and at most half of --max-age");
    if (!json_get(settings, "url") == !json_get(settings, "otlp"))
        return error_set(err, ERROR_INVALID,
                         "push needs either --otlp, as in --otlp http://localhost:4318, or for "
                         "Pyroscope's own API --url, as in --url http://localhost:4040");
    const struct push_protocol *protocol = pusher.protocol;
    int r = protocol->check(settings, err)
                ?: http_open(&pusher.http, settings, protocol->option, protocol->path, err);
    if (r < 0)
        return r;
    AUTO_FREE char *destination =
        xasprintf("%s %s", pusher.http.url, json_get_text(settings, "tenant", ""));
    r = push_state_open(&pusher.state, json_get_text(settings, "state-dir", NULL), destination,
                        err);
    if (r < 0)
        return r;

    sigaddset(&pusher.stoppers, SIGINT);
    sigaddset(&pusher.stoppers, SIGTERM);
    sigprocmask(SIG_BLOCK, &pusher.stoppers, NULL);
    r = keep_sending(&pusher, err);
    invocation->reply = json_object_new_object();
    json_set_uint(invocation->reply, "profiles", pusher.profiles);
    json_set_uint(invocation->reply, "samples", pusher.samples);
    json_set_uint(invocation->reply, "bytes", pusher.bytes);
    json_set_uint(invocation->reply, "refused_samples", pusher.refused_samples);
    json_set_uint(invocation->reply, "rejected_profiles", pusher.rejected_profiles);
    /* To the caller a broken pipe would mean that its reader has had enough. */
    return r < 0 ? -EIO : 0;
}
