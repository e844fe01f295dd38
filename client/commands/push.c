#include "push/push.h"
#include "base/human.h"

static const struct option_row rows[] = {
    {"otlp", 0, OPTION_TEXT, "URL",
     .help = "a receiver of OTLP over HTTP, as in https://host:4318"},
    {"url", 0, OPTION_TEXT, "URL", .help = "or else Pyroscope's own API, as in https://host:4040"},
    {"follow", 0, OPTION_FLAG, .help = "keep sending as time passes, and outlast failures"},
    {"interval", 0, OPTION_DURATION, "DURATION", .help = "the length of one profile (10s)"},
    {"max-age", 0, OPTION_DURATION, "DURATION",
     .help = "send nothing older (55m; Pyroscope refuses what is over 1h old)"},
    {"name", 0, OPTION_TEXT, "NAME",
     .help = "the service's name (each session's; with --otlp, its unit's)"},
    {"label", 0, OPTION_TEXTS, "KEY=VALUE", .help = "more labels, beside host, session and unit"},
    {"thread-names", 0, OPTION_FLAG, .help = "label samples with comm; each name makes a series"},
    {"lines", 0, OPTION_FLAG, .help = "read debug files for lines and inlined calls, each time"},
    {"tenant", 0, OPTION_TEXT, "ID", .help = "sent as X-Scope-OrgID"},
    {"basic-auth-file", 0, OPTION_TEXT, "FILE", .help = "holds USER:PASSWORD"},
    {"bearer-token-file", 0, OPTION_TEXT, "FILE", .help = "holds a token"},
    {"header-file", 0, OPTION_TEXT, "FILE", .help = "holds one NAME: VALUE, such as an API key"},
    {"ca-file", 0, OPTION_TEXT, "FILE", .help = "trust these certificates, and not the system's"},
    {"state-dir", 0, OPTION_TEXT, "DIR",
     .help = "where to remember how far it got (~/.local/state/perfd)"},
    {},
};

static const struct option_group options = {
    "Push", rows, "Without a SESSION, it sends all that you can see, except host."};

static void show(struct invocation *invocation, const json_object *reply) {
    screen_line(&invocation->out, STYLE_PLAIN, "Sent %s with %s, %s in all.",
                human_counted(json_get_int(reply, "profiles", 0), "profile").text,
                human_counted(json_get_int(reply, "samples", 0), "sample").text,
                human_size(json_get_int(reply, "bytes", 0)).text);
    int64_t refused = json_get_int(reply, "refused_samples", 0);
    if (refused)
        screen_line(&invocation->out, STYLE_WARNING, "Left out %s that the server refused.",
                    human_counted(refused, "sample").text);
    int64_t rejected = json_get_int(reply, "rejected_profiles", 0);
    if (rejected)
        screen_line(&invocation->out, STYLE_WARNING, "The server rejected %s in what it took.",
                    human_counted(rejected, "profile").text);
}

const struct command push_command = {
    .name = "push",
    .operands = "[SESSION]...",
    .summary = "Send profiles to an OpenTelemetry Collector or to Pyroscope",
    .groups = {&options},
    .examples =
        {
            {"--otlp http://localhost:4318", "Send what has not been sent yet."},
            {"web --follow --url https://example.org --basic-auth-file login",
             "Keep sending the session web to Pyroscope."},
        },
    .max_operands = SIZE_MAX,
    .run = push_run,
    .show = show,
};
