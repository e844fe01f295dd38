/* Nothing is queued: the daemon's history is the queue, and the push state a position in it, which
 * moves only when the server has accepted a profile, or with a warning of what is left out. */
#include <signal.h>
#include <strings.h>

#include "base/clock.h"
#include "base/human.h"
#include "lib/ask.h"
#include "protocol/address.h"
#include "protocol/client.h"
#include "push/ingest.h"
#include "push/push.h"
#include "push/push_state.h"
#include "push/series.h"
#include "show/quality.h"

#define USUAL_INTERVAL_NS (10 * NS_PER_SEC)
#define USUAL_MAX_AGE_NS (55 * 60 * NS_PER_SEC)

/* By default Pyroscope takes 16,000 stacks and 4 MiB in a profile, but only 2 MiB in a burst. */
#define MAX_STACKS 16000
#define MAX_PLAIN_BYTES MIB
#define SHORTEST_WINDOW_USEC 10000

#define FIRST_PAUSE_NS NS_PER_SEC
#define LONGEST_PAUSE_NS (120 * NS_PER_SEC)
#define MAX_TRIES 4   /* in a row, without --follow */
#define MAX_INVALID 3 /* profiles in a row; more, and the fault is not their own */

struct pusher {
    struct invocation *invocation;
    struct ingest ingest;
    struct push_state state;
    bool follows, was_stopped, has_listed;
    int64_t interval_usec, max_age_usec;
    sigset_t stoppers;      /* blocked, so that no profile is accepted and then not noted */
    unsigned failures;      /* since the last success */
    int64_t throttled_usec; /* the length of the window that the rate limit has just turned away */
    uint64_t profiles, samples, bytes, refused_samples;
};

/* A window, and how sending it went. */
struct attempt {
    int64_t since_usec, until_usec, samples;
    int code; /* 0, or as from ingest_post() */
    struct error failure;
};

/* Windows in a row that the server has refused, and that the push state has not moved past. */
struct refusal {
    unsigned profiles;
    struct attempt all; /* with the first one's code and failure */
};

static void pusher_free(struct pusher *pusher) {
    ingest_close(&pusher->ingest);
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

/* Pyroscope keeps no addresses, and makes a series of each value of a label. */
static int fetch(struct pusher *pusher, const json_object *session, int64_t since_usec,
                 int64_t until_usec, struct buffer *body, json_object **ret_reply,
                 struct error *err) {
    AUTO_JSON json_object *parameters = json_object_new_object();
    json_set_text(parameters, "session", json_get_text(session, "name", ""));
    json_set_int(parameters, "since_usec", since_usec);
    json_set_int(parameters, "until_usec", until_usec);
    json_set_int(parameters, "jobs", 1);
    json_set_text(parameters, "format", "pprof");
    json_set_bool(parameters, "addresses", false);
    json_object *labels = json_set_array(parameters, "labels");
    if (json_get(pusher->invocation->settings, "thread-names"))
        json_set_text(labels, NULL, "comm");
    struct observer observer = {.context = body, .write = collect};
    int r = ask_observed(pusher->invocation, "Export", parameters, &observer, ret_reply, err);
    return r < 0 && (err->kind == ERROR_NO_DATA || err->kind == ERROR_NO_SUCH_SESSION) ? 0 : r;
}

/* gzip ends with the size of what it holds. */
static bool fits(const json_object *reply, const struct buffer *body) {
    uint32_t plain_bytes = 0;
    if (body->len >= sizeof(plain_bytes))
        memcpy(&plain_bytes, body->data + body->len - sizeof(plain_bytes), sizeof(plain_bytes));
    return plain_bytes <= MAX_PLAIN_BYTES && json_get_int(reply, "stacks", 0) <= MAX_STACKS;
}

/* Fails as ingest_post() does. A window without samples is not sent. */
static int send_window(struct pusher *pusher, const json_object *session, int64_t since_usec,
                       int64_t until_usec, int64_t *samples, struct error *err) {
    AUTO(buffer_free) struct buffer body = {}, series = {};
    AUTO_JSON json_object *reply = NULL;
    if (fetch(pusher, session, since_usec, until_usec, &body, &reply, err) < 0)
        return -EIO;
    *samples = json_get_int(json_get(reply, "quality"), "samples", 0);
    if (*samples == 0)
        return 0;
    if (!fits(reply, &body) && until_usec - since_usec > SHORTEST_WINDOW_USEC)
        return -EMSGSIZE;
    series_format(&series, pusher->invocation->settings, session);
    int r = ingest_post(&pusher->ingest, buffer_text(&series), since_usec, until_usec, &body, err);
    pusher->throttled_usec = r == -EDQUOT ? until_usec - since_usec : 0;
    if (r < 0)
        return r == -EDQUOT ? -EAGAIN : r;
    pusher->failures = 0;
    pusher->profiles++;
    pusher->samples += (uint64_t)*samples;
    pusher->bytes += body.len;
    return 0;
}

static void give_up(struct pusher *pusher, const json_object *session, struct refusal *refusal) {
    if (refusal->profiles == 0)
        return;
    screen_line(&pusher->invocation->diagnostics, STYLE_WARNING,
                "perfctl: warning: %s: %s, with %s, is not sent, since %s",
                json_get_text(session, "name", ""),
                human_span(refusal->all.since_usec, refusal->all.until_usec).text,
                human_counted(refusal->all.samples, "sample").text, refusal->all.failure.message);
    pusher->refused_samples += (uint64_t)refusal->all.samples;
    push_state_set(&pusher->state, session, refusal->all.until_usec);
    *refusal = (struct refusal){};
}

/* Moves the position on, if the window allows. What is too old, or too large even when it is
 * short, will never be taken. What is invalid is given up only once a later profile has been taken,
 * since a wrong label makes them all invalid, and can be mended. */
static int settle(struct pusher *pusher, const json_object *session, struct refusal *refusal,
                  const struct attempt *window, struct error *err) {
    int code = window->code;
    if (code == 0 && window->samples == 0) {
        if (refusal->profiles == 0)
            push_state_set(&pusher->state, session, window->until_usec);
        return 0;
    }
    if (code == 0 || (code != refusal->all.code && refusal->all.code != -EBADMSG))
        give_up(pusher, session, refusal);
    if (code == 0) {
        push_state_set(&pusher->state, session, window->until_usec);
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
static int64_t resume(struct pusher *pusher, const json_object *session) {
    int64_t sent_usec = push_state_get(&pusher->state, session);
    int64_t kept_usec = json_get_int(session, "since_usec", 0);
    int64_t young_usec =
        MIN(realtime_usec() - pusher->max_age_usec, json_get_int(session, "until_usec", 0));
    int64_t due_usec = sent_usec ?: kept_usec,
            since_usec = MAX(due_usec, MAX(kept_usec, young_usec));
    if (since_usec > due_usec)
        screen_line(&pusher->invocation->diagnostics, STYLE_WARNING,
                    "perfctl: warning: %s: %s is not sent, since it %s",
                    json_get_text(session, "name", ""), human_span(due_usec, since_usec).text,
                    young_usec > kept_usec ? "is older than --max-age" : "has been deleted");
    push_state_set(&pusher->state, session, since_usec);
    return since_usec;
}

/* Windows end at multiples of the interval, so that those of all hosts line up. A profile that is
 * larger than the rate limit's burst would never pass, so each try after one is half as long. */
static int send_session(struct pusher *pusher, const json_object *session, struct error *err) {
    int64_t interval_usec = pusher->interval_usec;
    int64_t length_usec = pusher->throttled_usec
                              ? MAX(pusher->throttled_usec / 2, SHORTEST_WINDOW_USEC)
                              : interval_usec;
    int64_t since_usec = resume(pusher, session), end_usec = json_get_int(session, "until_usec", 0);
    if (pusher->follows && streq(json_get_text(session, "state", ""), "recording"))
        end_usec -= end_usec % interval_usec;
    struct refusal refusal = {};
    int r = 0;
    while (r >= 0 && since_usec < end_usec && pause_for(pusher, 0) &&
           (refusal.all.code != -EBADMSG || refusal.profiles <= MAX_INVALID)) {
        int64_t boundary_usec = since_usec - since_usec % interval_usec + interval_usec;
        int64_t until_usec = MIN(MIN(since_usec + length_usec, boundary_usec), end_usec);
        struct attempt window = {.since_usec = since_usec, .until_usec = until_usec};
        window.code =
            send_window(pusher, session, since_usec, until_usec, &window.samples, &window.failure);
        if (window.code == -EMSGSIZE && until_usec - since_usec > SHORTEST_WINDOW_USEC) {
            length_usec = (until_usec - since_usec + 1) / 2;
            continue;
        }
        r = settle(pusher, session, &refusal, &window, err);
        since_usec = until_usec;
        if (since_usec == boundary_usec)
            length_usec = MIN(2 * length_usec, interval_usec);
    }
    if (refusal.all.code != -EBADMSG) {
        give_up(pusher, session, &refusal);
    } else if (r >= 0) {
        *err = refusal.all.failure;
        r = -EBADMSG;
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
    int64_t spread_ns = arc4random_uniform((uint32_t)(full_ns / 2 / NS_PER_MSEC)) * NS_PER_MSEC;
    return MAX(full_ns - spread_ns, pusher->ingest.retry_after_ns);
}

static int keep_sending(struct pusher *pusher, struct error *err) {
    struct invocation *invocation = pusher->invocation;
    int64_t offset_usec = arc4random_uniform((uint32_t)(pusher->interval_usec / 2));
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
        .state = PUSH_STATE_NONE,
        .follows = json_get(settings, "follow"),
        .interval_usec = json_get_int(settings, "interval", USUAL_INTERVAL_NS) / NS_PER_USEC,
        .max_age_usec = json_get_int(settings, "max-age", USUAL_MAX_AGE_NS) / NS_PER_USEC,
    };
    if (pusher.interval_usec < USEC_PER_SEC || pusher.interval_usec > 600 * USEC_PER_SEC ||
        pusher.max_age_usec < 2 * pusher.interval_usec)
        return error_set(err, ERROR_INVALID,
                         "--interval must be from 1s to 10m, and at most half of --max-age");
    int r = series_check(settings, err) ?: ingest_open(&pusher.ingest, settings, err);
    if (r < 0)
        return r;
    AUTO_FREE char *destination =
        xasprintf("%s %s", pusher.ingest.url, json_get_text(settings, "tenant", ""));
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
    /* To the caller a broken pipe would mean that its reader has had enough. */
    return r < 0 ? -EIO : 0;
}
