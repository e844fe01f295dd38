#include "base/clock.h"
#include "base/human.h"
#include "lib/ask.h"

#define INDENT 10

static const char *explain_watcher(const char *watcher) {
    static const char *const meanings[][2] = {
        {"connector", "follows tasks by the kernel's notices (connector)"},
        {"rescan", "follows tasks by scanning /proc, without the kernel's notices (rescan)"},
    };
    for (size_t i = 0; i < ARRAY_LEN(meanings); i++)
        if (streq(watcher, meanings[i][0]))
            return meanings[i][1];
    return watcher;
}

static struct human counted(const json_object *reply, const char *key, const char *noun) {
    return human_counted(json_get_int(reply, key, 0), noun);
}

static struct human size(const json_object *reply, const char *key) {
    return human_size(json_get_int(reply, key, 0));
}

static void show(struct invocation *invocation, const json_object *reply) {
    struct screen *out = &invocation->out;
    int64_t up_ns = (realtime_usec() - json_get_int(reply, "started_usec", 0)) * NS_PER_USEC;
    int64_t cpu_ns = json_get_int(reply, "cpu_ns", 0);
    bool has_lost =
        json_get_int(reply, "lost_samples", 0) || json_get_int(reply, "lost_records", 0);
    screen_field(out, "Daemon", INDENT, STYLE_PLAIN, "perfd %s, PID %" PRId64 ", up %s",
                 json_get_text(reply, "version", ""), json_get_int(reply, "pid", 0),
                 human_duration(up_ns).text);
    screen_field(out, "Cost", INDENT, STYLE_PLAIN, "%s of CPU (%s of a core), %s resident, %s",
                 human_duration(cpu_ns).text, human_percent(cpu_ns, up_ns).text,
                 size(reply, "resident_bytes").text,
                 counted(reply, "descriptors", "descriptor").text);
    screen_field(out, "Sessions", INDENT, STYLE_PLAIN,
                 "%" PRId64 " recording of %" PRId64 ", with %s",
                 json_get_int(reply, "recording", 0), json_get_int(reply, "sessions", 0),
                 counted(reply, "threads", "live thread").text);
    screen_field(out, "Disk", INDENT, STYLE_PLAIN, "%s in %s", size(reply, "disk_bytes").text,
                 json_get_text(reply, "state_dir", ""));
    if (json_get(reply, "source"))
        screen_field(out, "Source", INDENT, STYLE_PLAIN, "%s, since %s",
                     streq(json_get_text(reply, "source", ""), "bpf") ? "BPF" : "perf events alone",
                     json_get_text(reply, "source_reason", ""));
    screen_field(out, "Capture", INDENT, STYLE_PLAIN, "%s on %s, %s in all",
                 counted(reply, "rings", "ring").text, counted(reply, "cpus", "CPU").text,
                 size(reply, "ring_bytes").text);
    screen_field(out, "Samples", INDENT, has_lost ? STYLE_WARNING : STYLE_PLAIN,
                 "%s recorded; %s and %s lost", human_count(json_get_int(reply, "samples", 0)).text,
                 counted(reply, "lost_samples", "sample").text,
                 counted(reply, "lost_records", "task record").text);
    screen_field(out, "Watcher", INDENT, STYLE_PLAIN, "%s; %s",
                 explain_watcher(json_get_text(reply, "watcher", "")),
                 counted(reply, "rescans", "rescan").text);
    screen_field(out, "Clients", INDENT, STYLE_PLAIN, "%s; queries running: %" PRId64,
                 counted(reply, "connections", "connection").text,
                 json_get_int(reply, "queries", 0));
    const json_object *warnings = json_get(reply, "warnings");
    for (size_t i = 0; i < json_length(warnings); i++)
        screen_field(out, "Warning", INDENT, STYLE_WARNING, "%s",
                     json_object_get_string(json_at(warnings, i)) ?: "");
}

const struct command status_command = {
    .name = "status",
    .summary = "Show the daemon's health and cost",
    .examples = {{"", "See whether samples are being lost, and what recording costs."}},
    .method = "Status",
    .run = ask_daemon,
    .show = show,
};
