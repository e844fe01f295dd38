#include "base/human.h"
#include "lib/ask.h"
#include "lib/zoom.h"
#include "show/findings.h"
#include "show/profile.h"
#include "show/quality.h"

#define DEFAULT_LIMIT 5
#define SHOWN_USUAL 3

static const struct option_row rows[] = {
    {"limit", 'n', OPTION_NUMBER, "N", NULL, "show at most N findings (5); 0 for all",
     .max = INT32_MAX},
    {},
};

static const struct option_group options = {"Explain", rows};

static int run(struct invocation *invocation, struct error *err) {
    int r = ask_query(invocation, err);
    if (r >= 0)
        zoom_complete_evidence(invocation);
    return r;
}

static void print_finding(struct invocation *invocation, size_t index, const json_object *finding) {
    struct screen *out = &invocation->out;
    AUTO_FREE char *label = xasprintf("%zu", index + 1);
    AUTO_FREE char *command = zoom_evidence(invocation, finding);
    finding_print(out, label, finding, index ? STYLE_PLAIN : STYLE_BOLD);
    /* It is never wrapped, so that it can be copied. */
    screen_pad(out, FINDING_INDENT);
    screen_line(out, STYLE_DIM, "perfctl %s", command);
    screen_newline(out);
}

static void show(struct invocation *invocation, const json_object *reply) {
    struct screen *out = &invocation->out;
    const json_object *findings = json_get(reply, "findings"), *usual = json_get(reply, "usual");
    size_t limit = (size_t)json_get_int(invocation->settings, "limit", DEFAULT_LIMIT) ?: SIZE_MAX;
    size_t count = json_length(findings);
    profile_print_heading(out, reply, json_get_text(invocation->settings, "input", NULL));
    screen_newline(out);
    for (size_t i = 0; i < MIN(count, limit); i++)
        print_finding(invocation, i, json_at(findings, i));
    if (count > limit)
        screen_field(out, "", 0, STYLE_DIM, "%s; --limit 0 shows all.",
                     human_counted((int64_t)(count - limit), "more finding").text);
    if (count == 0)
        screen_field(out, "", 0, STYLE_PLAIN, "Nothing was unusual.");
    if (count == 0 || count > limit)
        screen_newline(out);
    for (size_t i = 0; i < MIN(json_length(usual), limit == SIZE_MAX ? limit : SHOWN_USUAL); i++)
        finding_print(out, "", json_at(usual, i), STYLE_DIM);
    if (json_length(usual))
        screen_newline(out);
    quality_print(out, json_get(reply, "quality"), LABEL_COLUMNS);
}

const struct command explain_command = {
    .name = "explain",
    .operands = "[SERVICE]",
    .summary = "Say what was unusual, when, and which function caused it",
    .groups = {&options, QUERY_GROUPS},
    .examples =
        {
            {"", "Find out what happened in the last 24 hours."},
            {"redis --last 1h", "The same for one service."},
            {"web --at 03:12", "See what was different then."},
            {"-i incident.perfd --json", "Get the findings of a snapshot file."},
        },
    .max_operands = 1,
    .method = "Explain",
    .run = run,
    .show = show,
};
