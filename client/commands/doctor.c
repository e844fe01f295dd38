#include "cli/invocation.h"
#include "kernel/host_checks.h"
#include "lib/ask.h"

#define INDENT 23

static bool has_verdict(const json_object *check, const char *verdict) {
    return streq(json_get_text(check, "verdict", ""), verdict);
}

/* What a daemon would find if it were started just as this program was. */
static json_object *examine_self(const struct error *unreachable) {
    json_object *reply = json_object_new_object();
    json_set_text(reply, "subject", "client");
    json_object *checks = json_set_array(reply, "checks");
    host_checks_add(
        checks, "daemon", VERDICT_LIMITED,
        "perfd did not answer, so the rest is about a perfd that you would start from here",
        unreachable->message);
    host_checks_run(checks);
    return reply;
}

static int run(struct invocation *invocation, struct error *err) {
    if (ask_daemon(invocation, err) < 0)
        invocation->reply = examine_self(err);
    const json_object *checks = json_get(invocation->reply, "checks");
    for (size_t i = 0; i < json_length(checks); i++)
        if (has_verdict(json_at(checks, i), "failed"))
            invocation->program_status = EXIT_FAILED;
    return 0;
}

static void show(struct invocation *invocation, const json_object *reply) {
    struct screen *out = &invocation->out;
    const json_object *checks = json_get(reply, "checks");
    for (size_t i = 0; i < json_length(checks); i++) {
        const json_object *check = json_at(checks, i);
        const char *cure = json_get_text(check, "cure", NULL);
        AUTO_FREE char *label = xasprintf("%-8s %s", json_get_text(check, "verdict", ""),
                                          json_get_text(check, "name", ""));
        enum style style = has_verdict(check, "failed") ? STYLE_HOT
                           : cure                       ? STYLE_WARNING
                                                        : STYLE_PLAIN;
        screen_field(out, label, INDENT, style, "%s", json_get_text(check, "finding", ""));
        if (cure)
            screen_field(out, "", INDENT, STYLE_PLAIN, "Cure: %s", cure);
    }
}

const struct command doctor_command = {
    .name = "doctor",
    .summary = "Check what this host lets perfd record, and say how to cure each lack",
    .examples = {{"", "See why recording fails, or why names or events are missing."}},
    .method = "Doctor",
    .run = run,
    .show = show,
};
