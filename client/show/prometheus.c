#include "show/prometheus.h"

#include "base/clock.h"
#include "base/text.h"

/* A session that has stopped stays for this long, so that its last figures are scraped. */
#define LINGER_USEC (900 * USEC_PER_SEC)

enum scope {
    OF_DAEMON,
    OF_SESSION,
    OF_TOTALS,
    OF_CLOCK, /* the session's first event that samples time */
    OF_EVENTS,
    OF_COUNTERS
};

/* One whose name ends in _total is a counter, and the others are gauges. */
static const struct family {
    const char *name;
    enum scope scope;
    const char *field;
    double divisor; /* 0 for a whole number */
    const char *help;
} families[] = {
    {"start_time_seconds", OF_DAEMON, "started_usec", 1e6, "When the daemon started."},
    {"cpu_seconds_total", OF_DAEMON, "cpu_ns", 1e9, "CPU time that the daemon has used."},
    {"resident_memory_bytes", OF_DAEMON, "resident_bytes", 0, "The daemon's resident memory."},
    {"ring_bytes", OF_DAEMON, "ring_bytes", 0, "Memory locked for the kernel's rings."},
    {"open_fds", OF_DAEMON, "descriptors", 0, "The daemon's open descriptors."},
    {"disk_bytes", OF_DAEMON, "disk_bytes", 0, "Size of all recordings."},
    {"disk_writable", OF_DAEMON, "disk_writable", 0, "0 while the disk is gone, full or hung."},
    {"disk_stall_seconds", OF_DAEMON, "disk_stall_ns", 1e9,
     "How long the present write has taken."},
    {"unwritten_bytes", OF_DAEMON, "unwritten_bytes", 0, "What waits in memory for the disk."},
    {"sessions", OF_DAEMON, "sessions", 0, "Sessions, stopped ones included."},
    {"recording_sessions", OF_DAEMON, "recording", 0, "Sessions that are recording."},
    {"lost_samples_total", OF_DAEMON, "lost_samples", 0, "Samples lost in all sessions."},
    {"lost_records_total", OF_DAEMON, "lost_records", 0, "Task records lost in all sessions."},
    {"rescans_total", OF_DAEMON, "rescans", 0, "Scans of /proc to repair the thread map."},
    {"session_processes", OF_SESSION, "processes", 0, "Live processes."},
    {"session_threads", OF_SESSION, "threads", 0, "Live threads."},
    {"session_disk_bytes", OF_SESSION, "size_bytes", 0, "Size of the recording."},
    {"session_oldest_time_seconds", OF_SESSION, "since_usec", 1e6, "Start of what is kept."},
    {"session_cpu_seconds_total", OF_CLOCK, "total", 1e9, "CPU time, as sampled."},
    {"session_samples_total", OF_EVENTS, "samples", 0, "Samples taken."},
    {"session_sampled_events_total", OF_EVENTS, "total", 0, "Sum of the samples' periods."},
    {"session_counted_events_total", OF_COUNTERS, "value", 1,
     "Exact counts; clocks in nanoseconds."},
    {"session_lost_samples_total", OF_TOTALS, "lost_samples", 0, "Samples lost."},
    {"session_lost_records_total", OF_TOTALS, "lost_records", 0, "Task records lost."},
};

struct sessions {
    VEC(const json_object *) all;
};

static void put_heading(struct buffer *out, const char *name, const char *help) {
    buffer_printf(out, "# HELP perfd_%s %s\n# TYPE perfd_%s %s\n", name, help, name,
                  streq(strrchr(name, '_') ?: "", "_total") ? "counter" : "gauge");
}

static void put_label(struct buffer *out, const char *lead, const json_object *named) {
    AUTO(buffer_free) struct buffer text = {};
    text_append_printable(&text, json_get_text(named, "name", ""));
    buffer_printf(out, "%s=\"", lead);
    for (const char *at = buffer_text(&text); *at; at++)
        buffer_printf(out, "%s%c", *at == '"' || *at == '\\' ? "\\" : "", *at);
    buffer_put_u8(out, '"');
}

/* `session` and `event` may be NULL. */
static void put_series(struct buffer *out, const struct family *family, const json_object *session,
                       const json_object *event, const json_object *holder) {
    json_object *value = json_get(holder, family->field);
    if (!value)
        return;
    buffer_printf(out, "perfd_%s", family->name);
    if (session)
        put_label(out, "{session", session);
    if (event)
        put_label(out, ",event", event);
    buffer_put_text(out, session ? "} " : " ");
    if (family->divisor > 0)
        buffer_printf(out, "%.16g\n", json_object_get_double(value) / family->divisor);
    else
        buffer_printf(out, "%" PRIu64 "\n", json_object_get_uint64(value));
}

/* A repeated series would make Prometheus refuse them all. */
static bool is_repeated(const json_object *events, size_t index) {
    const char *name = json_get_text(json_at(events, index), "name", "");
    for (size_t i = 0; i < index; i++)
        if (streq(json_get_text(json_at(events, i), "name", ""), name))
            return true;
    return false;
}

static void put_session(struct buffer *out, const struct family *family,
                        const json_object *session) {
    const json_object *totals = json_get(session, "totals");
    if (family->scope == OF_SESSION || family->scope == OF_TOTALS)
        return put_series(out, family, session, NULL,
                          family->scope == OF_TOTALS ? totals : session);
    const json_object *events =
        json_get(totals, family->scope == OF_COUNTERS ? "counters" : "events");
    for (size_t i = 0; i < json_length(events); i++) {
        const json_object *event = json_at(events, i);
        if (family->scope == OF_CLOCK && streq(json_get_text(event, "unit", ""), "ns"))
            return put_series(out, family, session, NULL, event);
        if (family->scope != OF_CLOCK && !is_repeated(events, i))
            put_series(out, family, session, event, event);
    }
}

static bool is_recording(const json_object *session) {
    return streq(json_get_text(session, "state", ""), "recording");
}

/* Those that record, and then the newest of those that have just stopped. */
static struct sessions choose_sessions(const json_object *listed) {
    struct sessions chosen = {};
    int64_t recent_usec = realtime_usec() - LINGER_USEC;
    for (int live = 1; live >= 0; live--) {
        for (size_t i = json_length(listed); i-- && chosen.all.len < PROMETHEUS_MAX_SESSIONS;) {
            const json_object *session = json_at(listed, i);
            if (is_recording(session) == live &&
                json_get_int(session, "until_usec", 0) > recent_usec)
                vec_push(&chosen.all, session);
        }
    }
    return chosen;
}

void prometheus_format(struct buffer *out, const json_object *status, const json_object *sessions) {
    put_heading(out, "up", "Whether the daemon answered.");
    buffer_printf(out, "perfd_up %d\n", status != NULL);
    if (!status)
        return;
    AUTO(vec_free) struct sessions chosen = choose_sessions(sessions);
    for (const struct family *family = families; family < families + ARRAY_LEN(families);
         family++) {
        put_heading(out, family->name, family->help);
        if (family->scope == OF_DAEMON)
            put_series(out, family, NULL, NULL, status);
        else
            vec_foreach(session, &chosen.all)
                put_session(out, family, *session);
    }
    put_heading(out, "session_recording", "Whether the session is recording.");
    vec_foreach(session, &chosen.all) {
        put_label(out, "perfd_session_recording{session", *session);
        buffer_printf(out, "} %d\n", is_recording(*session));
    }
}
