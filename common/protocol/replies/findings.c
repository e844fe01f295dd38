#include "base/clock.h"
#include "protocol/replies/replies.h"

static void set_known_int(json_object *entry, const char *key, int64_t value) {
    if (value)
        json_set_int(entry, key, value);
}

static void add_finding(json_object *entry, const struct finding *finding) {
    static const char *const measures[] = {[MEASURE_RATE] = "rate",
                                           [MEASURE_SHARE] = "share",
                                           [MEASURE_WAITING] = "waiting",
                                           [MEASURE_BYTES] = "bytes"};
    json_set_text(entry, "kind", finding_kind_names[finding->kind]);
    json_set_int(entry, "since_usec", finding->since_usec);
    json_set_int(entry, "until_usec", finding->until_usec);
    json_set_text(entry, "service", finding->service);
    set_known_int(entry, "pid", finding->pid);
    set_known_int(entry, "tid", finding->tid);
    reply_set_unless_empty(entry, "comm", finding->comm ?: "");
    reply_set_unless_empty(entry, "unit", finding->unit ?: "");
    reply_set_unless_empty(entry, "container", finding->container ?: "");
    reply_set_unless_empty(entry, "dso", finding->dso ?: "");
    reply_set_unless_empty(entry, "sym", finding->sym ?: "");
    reply_set_unless_empty(entry, "neighbour", finding->neighbour ?: "");
    if (finding->measure != MEASURE_NONE) {
        json_set_text(entry, "measure", measures[finding->measure]);
        json_set_double(entry, "level", finding->level);
        json_set_double(entry, "usual_level", finding->usual);
    }
    set_known_int(entry, "period_ns", usec_to_ns(finding->period_usec));
    if (finding->is_oom_kill)
        json_set_bool(entry, "oom_kill", true);
    set_known_int(entry, "limit_bytes", (int64_t)finding->limit_bytes);
    set_known_int(entry, "time_left_ns", usec_to_ns(finding->left_usec));
    json_set_text(entry, "summary", finding->summary);
    json_object *evidence = json_set_array(entry, "evidence");
    vec_foreach(word, &finding->evidence)
        json_set_text(evidence, NULL, *word);
}

void reply_add_findings(json_object *reply, const struct explanation *explanation) {
    json_object *unusual = json_set_array(reply, "findings");
    json_object *usual = json_set_array(reply, "usual");
    vec_foreach(finding, &explanation->findings)
        add_finding(json_set_object(finding->is_usual ? usual : unusual, NULL), finding);
}
