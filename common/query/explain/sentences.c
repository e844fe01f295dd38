#include "base/buffer.h"
#include "base/human.h"
#include "query/explain/explainer.h"

/* Of a service that is neither a unit nor a container, in a command. */
#define MAX_LISTED_PIDS 16

static void put_amount(struct buffer *out, const struct explainer *explainer,
                       const struct finding *finding, double amount) {
    if (finding->measure == MEASURE_SHARE)
        buffer_printf(out, "%.0f%%", amount * 100);
    else if (finding->measure == MEASURE_WAITING || explainer->is_time)
        buffer_printf(out, "%.*f", amount < 9.95 * NS_PER_SEC ? 2 : 0, amount / NS_PER_SEC);
    else
        buffer_put_text(out, human_count((int64_t)MIN(amount, 0x1p62)).text);
}

/* As in "0.93 cores, against 0.20 usually". */
static void put_levels(struct buffer *out, const struct explainer *explainer,
                       const struct finding *finding) {
    put_amount(out, explainer, finding, finding->level);
    if (finding->measure == MEASURE_WAITING)
        buffer_put_text(out, " s of waiting each second");
    else if (finding->measure == MEASURE_SHARE)
        buffer_printf(out, " of its %s", explainer->is_time ? "CPU time" : explainer->event);
    else if (explainer->is_time)
        buffer_put_text(out, " cores");
    else
        buffer_printf(out, " %s a second", explainer->event);
    buffer_put_text(out, ", against ");
    put_amount(out, explainer, finding, finding->usual);
    buffer_put_text(out, finding->kind == FINDING_REGRESSION ? " before" : " usually");
}

static void put_function(struct buffer *out, const char *lead, const struct finding *finding) {
    if (finding->sym)
        buffer_printf(out, "%s%s", lead, finding->sym);
    if (finding->sym && finding->leaf && finding->kind != FINDING_PAUSE)
        buffer_printf(out, finding->is_blocked ? " (%s)" : " (mostly in %s)", finding->leaf);
}

static void put_process(struct buffer *out, const struct finding *finding) {
    if (!streq(finding->service, finding->comm))
        buffer_printf(out, ": %s", finding->comm);
    buffer_printf(out, " (PID %" PRId32 ")", finding->pid);
    if (finding->detail)
        buffer_printf(out, " %s", finding->detail);
    if (finding->times > 1)
        buffer_printf(out, ", and ended %u times in %s", finding->times,
                      human_duration(usec_to_ns(finding_usec(finding))).text);
    if (finding->kind == FINDING_MEMORY)
        describe_memory(out, finding);
    else
        put_function(out, "; it last ran in ", finding);
}

static void put_event(struct buffer *out, const struct explainer *explainer,
                      const struct finding *finding) {
    static const char *const verbs[FINDING_KINDS] = {
        [FINDING_STARVED] = "was short of CPU for",
        [FINDING_PAUSE] = "was held by its garbage collector for",
        [FINDING_WAIT] = "waited for",
        [FINDING_STALL] = "stalled for",
        [FINDING_SPIKE] = "spiked for",
        [FINDING_SHIFT] = "did other work for",
        [FINDING_DIP] = "dipped for",
    };
    if (finding->kind == FINDING_REGRESSION)
        buffer_printf(out, " has cost more since the mark %s", finding->detail);
    else if (finding->kind == FINDING_WAIT && finding->is_for_cpu)
        buffer_printf(out, " waited in the run queue for %s",
                      human_duration(usec_to_ns(finding_usec(finding))).text);
    else
        buffer_printf(out, " %s %s", verbs[finding->kind],
                      human_duration(usec_to_ns(finding_usec(finding))).text);
    put_function(out,
                 finding->kind == FINDING_STARVED ? " while it ran "
                 : finding->kind == FINDING_DIP   ? ", with less of "
                                                  : " in ",
                 finding);
    if (finding->threads > 1)
        buffer_printf(out, ", in %u threads", finding->threads);
    buffer_put_text(out, ": ");
    if (finding->kind == FINDING_STALL)
        buffer_printf(out, "thread %" PRId32 " was %s and did not return to its loop", finding->tid,
                      finding->is_blocked ? "blocked" : "running");
    else if (finding->measure == MEASURE_NONE)
        buffer_printf(out, "thread %" PRId32 " ran nothing else", finding->tid);
    else
        put_levels(out, explainer, finding);
    if (finding->detail && finding->kind != FINDING_REGRESSION)
        buffer_printf(out, "; %s", finding->detail);
}

static void add_option(struct explainer *explainer, struct finding *finding, const char *option,
                       const char *value) {
    vec_push(&finding->evidence, option);
    vec_push(&finding->evidence, explainer_keep(explainer, value));
}

static void add_scope(struct explainer *explainer, struct finding *finding) {
    const struct actor *actor = &explainer->actors.items[finding->actor];
    AUTO(buffer_free) struct buffer ids = {};
    bool is_one = finding->kind == FINDING_STALL || finding->kind <= FINDING_MEMORY;
    if (is_one) {
        buffer_printf(&ids, "%" PRId32, finding->tid ?: finding->pid);
        add_option(explainer, finding, finding->tid ? "--tid" : "--pid", buffer_text(&ids));
    } else if (!actor->is_process) {
        add_option(explainer, finding,
                   finding->service == actor->container ? "--container" : "--unit",
                   finding->service);
    } else if (actor->pids.len > MAX_LISTED_PIDS) {
        add_option(explainer, finding, "--service", finding->service);
    } else {
        AUTO(vec_free) VEC(int64_t) pids = {};
        vec_foreach(pid, &actor->pids)
            vec_push(&pids, pid->key);
        vec_sort(&pids, vec_compare_i64, NULL);
        vec_foreach(pid, &pids)
            buffer_printf(&ids, "%s%" PRId64, ids.len ? "," : "", *pid);
        add_option(explainer, finding, "--pid", buffer_text(&ids));
    }
}

/* Those of the query that the scope has not replaced, and that the command can take. */
static void add_filters(struct explainer *explainer, struct finding *finding) {
    const struct query *query = &explainer->query;
    for (enum filter_kind kind = 0; kind < FILTER_KINDS; kind++) {
        AUTO_FREE char *option = xasprintf("--%s", filter_names[kind].option);
        AUTO(buffer_free) struct buffer list = {};
        bool is_wanted = kind != FILTER_SERVICES && (kind != FILTER_EVENTS || !finding->is_blocked);
        vec_foreach(word, &finding->evidence)
            is_wanted &= !streq(*word, option);
        for (size_t i = 0; is_wanted && i < query_filter_length(query, kind); i++) {
            buffer_put_text(&list, i ? "," : "");
            if (filter_takes_numbers(kind))
                buffer_printf(&list, "%" PRId64, query_numbers(query, kind)->sorted.items[i]);
            else
                buffer_put_text(&list, query_patterns(query, kind)->patterns.items[i]);
        }
        if (list.len)
            add_option(explainer, finding, explainer_keep(explainer, option), buffer_text(&list));
    }
}

static void add_evidence(struct explainer *explainer, struct finding *finding) {
    bool is_memory = finding->kind == FINDING_MEMORY;
    bool is_chart = finding->kind == FINDING_DIP || (is_memory && !finding->holdings) ||
                    (finding->is_for_cpu && !finding->neighbour && !finding->is_blocked);
    int64_t margin_usec = is_chart ? 2 * finding_usec(finding) : 0;
    int64_t since_usec = finding->since_usec - margin_usec,
            until_usec = finding->until_usec + margin_usec;
    if (finding->kind == FINDING_EXIT) {
        since_usec = finding->died_usec - 2 * USEC_PER_SEC;
        until_usec = finding->died_usec + 1;
    }
    /* The exit releases all, so the window ends just before it. */
    if (is_memory) {
        since_usec = finding->grown_usec ?: finding->since_usec - MINUTE_USEC;
        until_usec =
            finding->is_oom_kill ? round_down_usec(finding->died_usec, 1000) : finding->until_usec;
    }
    vec_push(&finding->evidence, is_chart                              ? "timeline"
                                 : finding->kind == FINDING_REGRESSION ? "diff"
                                                                       : "report");
    since_usec = round_down_usec(MAX(since_usec, 0), 1000);
    AUTO_FREE char *at = xasprintf("@%" PRId64 ".%03" PRId64, since_usec / USEC_PER_SEC,
                                   since_usec % USEC_PER_SEC / 1000);
    int64_t msec = (until_usec - since_usec - 1) / 1000 + 1;
    AUTO_FREE char *length =
        msec % 1000 ? xasprintf("%" PRId64 "ms", msec) : xasprintf("%" PRId64 "s", msec / 1000);
    add_option(explainer, finding, "--at", at);
    add_option(explainer, finding, "--for", length);
    if (finding->neighbour) {
        add_option(explainer, finding, "--sort",
                   explainer->by_unit || is_service(finding->neighbour) ? "unit,comm" : "comm,pid");
        return;
    }
    add_scope(explainer, finding);
    if (is_memory)
        vec_push(&finding->evidence, finding->holdings == NEED_HEAP ? "--heap" : "--memory");
    else
        add_filters(explainer, finding);
    if (finding->is_blocked)
        vec_push(&finding->evidence, "--wall");
    else if (is_memory && !is_chart)
        vec_push(&finding->evidence, "-g");
    else if (!is_chart && !explainer->query.syms.patterns.len &&
             !explainer->query.dsos.patterns.len)
        vec_push(&finding->evidence, "--children");
    if (finding->kind == FINDING_PAUSE)
        add_option(explainer, finding, "--frames", "all");
}

void describe_finding(struct explainer *explainer, struct finding *finding) {
    const struct actor *actor = &explainer->actors.items[finding->actor];
    finding->service = actor_name(explainer, finding->actor);
    finding->unit = actor->unit;
    finding->container = actor->container;
    finding->comm = finding->comm ?: actor->comm;
    if (!finding->pid && actor->pids.len == 1)
        finding->pid = (int32_t)actor->pids.items->key;

    AUTO(buffer_free) struct buffer text = {};
    buffer_printf(&text, "At %s, %s", human_instant(finding->since_usec).text, finding->service);
    if (finding->is_oom_kill)
        finding->kind = FINDING_MEMORY;
    if (finding->kind <= FINDING_MEMORY)
        put_process(&text, finding);
    else
        put_event(&text, explainer, finding);
    buffer_put_text(&text, ".");
    if (finding->is_usual && finding->is_compilation)
        buffer_put_text(&text, " This is usual: its runtime compiles code now and then.");
    else if (finding->is_usual)
        buffer_printf(&text, " This is usual: it %s.",
                      finding->period_usec == DAY_USEC ? "happens every day at that time"
                      : finding->period_usec           ? "happens every hour"
                                                       : "keeps happening");
    finding->summary = explainer_keep(explainer, buffer_text(&text));
    add_evidence(explainer, finding);
}
