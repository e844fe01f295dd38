#include "trigger/findings.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/table.h"

/* Findings' times are those of the steps that a window is divided into. */
#define SLACK_USEC (2 * USEC_PER_SEC)

void findings_free(struct findings *findings) {
    vec_free(&findings->seen);
}

static uint32_t hash_of(const json_object *finding, const char *key) {
    const char *text = json_get_text(finding, key, "");
    return hash_bytes(text, strlen(text));
}

static bool is_same(const struct seen_finding *a, const struct seen_finding *b) {
    return a->service == b->service && (llabs(a->since_usec - b->since_usec) <= SLACK_USEC ||
                                        (a->kind == b->kind && a->since_usec <= b->until_usec &&
                                         b->since_usec <= a->until_usec));
}

/* It is cut between characters. */
static void set_summary(struct seen_finding *finding, const char *text) {
    size_t length = strnlen(text, sizeof(finding->summary));
    bool is_cut = length == sizeof(finding->summary);
    if (is_cut)
        length -= sizeof("...");
    while (length && (text[length] & 0xc0) == 0x80)
        length--;
    snprintf(finding->summary, sizeof(finding->summary), "%.*s%s", (int)length, text,
             is_cut ? "..." : "");
}

static void take_one(struct findings *findings, const json_object *finding) {
    struct seen_finding found = {
        .service = hash_of(finding, json_get(finding, "service") ? "service" : "comm"),
        .kind = hash_of(finding, "kind") + json_get_bool(finding, "oom_kill", false),
        .since_usec = MAX(json_get_int(finding, "since_usec", 0), findings->armed_usec),
        .until_usec = json_get_int(finding, "until_usec", 0),
        .is_new = true,
    };
    if (found.until_usec < findings->armed_usec)
        return;
    vec_foreach(seen, &findings->seen) {
        if (is_same(seen, &found)) {
            seen->until_usec = MAX(seen->until_usec, found.until_usec);
            return;
        }
    }
    set_summary(&found, json_get_text(finding, "summary", ""));
    if (findings->seen.len < FINDINGS_MAX_SEEN)
        vec_push(&findings->seen, found);
}

void findings_take(struct findings *findings, const struct condition *condition,
                   const json_object *list, int64_t since_usec) {
    size_t kept = 0;
    vec_foreach(seen, &findings->seen) {
        if (seen->is_new || seen->until_usec >= since_usec - MINUTE_USEC)
            findings->seen.items[kept++] = *seen;
    }
    findings->seen.len = kept;
    for (size_t i = 0; i < json_length(list); i++)
        if (condition_has_finding(condition, json_get_text(json_at(list, i), "kind", ""),
                                  json_get_bool(json_at(list, i), "oom_kill", false)))
            take_one(findings, json_at(list, i));
}

struct seen_finding *findings_next(const struct findings *findings) {
    struct seen_finding *first = NULL;
    vec_foreach(seen, &findings->seen) {
        if (seen->is_new && (!first || seen->since_usec < first->since_usec))
            first = seen;
    }
    return first;
}
