#include "base/file.h"
#include "lib/ask.h"
#include "lib/destination.h"
#include "show/prometheus.h"
#include "show/quality.h"

static const struct option_row rows[] = {
    {"output", 'o', OPTION_TEXT, "FILE",
     .help = "replace FILE in one step, as node_exporter's textfile collector needs"},
    {},
};

static const struct option_group options = {"Metrics", rows};

static int gather(struct invocation *invocation, json_object *reply, struct error *err) {
    AUTO_JSON json_object *status = NULL;
    AUTO_JSON json_object *listed = NULL;
    int r = ask_method(invocation, "Status", NULL, &status, err);
    if (r >= 0)
        r = ask_method(invocation, "List", NULL, &listed, err);
    if (r < 0)
        return r;
    json_set(reply, "status", TAKE_PTR(status));
    json_set(reply, "sessions", json_object_get(json_get(listed, "sessions")));
    return 0;
}

static int write_text(const char *path, const json_object *reply, struct error *err) {
    AUTO(buffer_free) struct buffer text = {};
    AUTO(destination_close) struct destination destination = DESTINATION_NONE;
    prometheus_format(&text, json_get(reply, "status"), json_get(reply, "sessions"));
    int r = destination_open(path, &destination, err);
    if (r < 0)
        return r;
    r = file_write_all(destination.fd, text.data, text.len);
    return r < 0 ? error_errno(err, r, "cannot write %s", destination.name)
                 : destination_commit(&destination, err);
}

/* Without the daemon the text is written all the same, or an old file would pass for the present.
 */
static int run(struct invocation *invocation, struct error *err) {
    const char *path = json_get_text(invocation->settings, "output", "-");
    invocation->reply = json_object_new_object();
    int asked = gather(invocation, invocation->reply, err);
    if (json_get(invocation->settings, "json") && streq(path, "-"))
        return asked;
    return write_text(path, invocation->reply, err) ?: asked;
}

static void show(struct invocation *invocation, const json_object *reply) {
    quality_warn_of_hidden_sessions(&invocation->diagnostics, json_get(reply, "status"),
                                    json_get(reply, "sessions"));
}

const struct command metrics_command = {
    .name = "metrics",
    .summary = "Print the sessions' totals and the daemon's cost for Prometheus",
    .groups = {&options},
    .examples =
        {
            {"", "See CPU time, counters and losses for each session."},
            {"-o /var/lib/prometheus/node-exporter/perfd.prom", "Hand them to node_exporter."},
        },
    .run = run,
    .show = show,
};
