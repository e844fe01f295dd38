/* Crashes, kills and restart loops. Commands fail and are killed all the time, so a death counts
 * only if it is a crash, or that of a process which had been at work. */
#include <signal.h>

#include "condition/signals.h"
#include "query/explain/explainer.h"

/* Deaths of one program that are no further apart are one event, and from so many on, a loop. */
#define LOOP_USEC (5 * MINUTE_USEC)
#define LOOP_DEATHS 3

#define LAST_USEC USEC_PER_SEC
#define EARLIER_USEC (20 * USEC_PER_SEC)

static bool is_crash(const struct death *death) {
    int number = death->signal;
    return death->is_oom_kill || number == SIGSEGV || number == SIGABRT || number == SIGBUS ||
           number == SIGILL || number == SIGFPE || number == SIGTRAP || number == SIGSYS;
}

static const char *describe(struct explainer *explainer, const struct death *death) {
    AUTO_FREE char *clause =
        death->is_oom_kill ? xstrdup("was killed for want of memory (OOM)")
        : death->signal ? xasprintf("%s SIG%s", is_crash(death) ? "crashed with" : "was killed by",
                                    signal_name(death->signal).text)
                        : xasprintf("exited with status %d", death->exit_code);
    return explainer_keep(explainer, clause);
}

/* Whether that program is most of the work of its service, and no command that the service ran. */
static bool is_main_program(struct explainer *explainer, const struct profile *totals,
                            const struct task *task) {
    const struct actor *actor = &explainer->actors.items[actor_of_task(explainer, task)];
    if (actor->is_process && explainer->by_unit)
        return false;
    AUTO_FREE int8_t *signs = xnew(int8_t, totals->labels.len);
    for (uint32_t id = 0; id < totals->labels.len; id++) {
        const struct label *label = profile_label(totals, id);
        __auto_type process = table_find(&explainer->processes, &label->pid);
        const char *program =
            process ? strings_text(&explainer->explanation->text, process->name) : "";
        if (streq(profile_text(totals, label->cgroup), task->cgroup))
            signs[id] = strncmp(program, task->comm, strlen(task->comm)) == 0 ? 1 : -1;
    }
    double balance = 0;
    vec_foreach(cell, &totals->cells)
        balance += signs[cell->key.label] * (double)cell->period;
    return balance > 0;
}

void find_deaths(struct explainer *explainer, const struct profile *totals) {
    AUTO(vec_free)
    VEC(struct {
        struct finding finding;
        bool is_grave;
        const struct task *task;
        unsigned restarts; /* how many started after another had ended */
    }) events = {};
    AUTO(table_free)
    TABLE(struct {
        const char *key; /* the program's name and cgroup */
        size_t event;
    }) latest = {};
    vec_foreach(death, &explainer->context.deaths) {
        bool had_samples = table_find(&explainer->processes, &death->task.pid);
        if (death->signal ? !is_crash(death) && !(death->signal == SIGKILL && had_samples)
                          : !had_samples)
            continue;
        AUTO_FREE char *name = xasprintf("%s\n%s", death->task.comm, death->task.cgroup);
        const char *key = explainer_keep(explainer, name);
        bool added;
        size_t *position = &table_put(&latest, &key, &added)->event;
        if (added || !events.items ||
            death->time_usec - events.items[*position].finding.until_usec > LOOP_USEC) {
            *position = events.len;
            vec_push(&events, {{FINDING_EXIT, death->time_usec,
                                .actor = actor_of_task(explainer, &death->task)},
                               .task = &death->task});
        }
        struct finding *finding = &events.items[*position].finding;
        events.items[*position].restarts +=
            finding->times && death->task.since_usec >= finding->until_usec;
        finding->until_usec = death->time_usec + 1;
        finding->times++;
        if (events.items[*position].is_grave && !is_crash(death))
            continue;
        events.items[*position].is_grave |= death->signal != 0;
        finding->pid = death->task.pid;
        finding->comm = explainer_keep(explainer, death->task.comm);
        finding->detail = describe(explainer, death);
        finding->died_usec = death->time_usec;
        finding->is_oom_kill = death->is_oom_kill;
    }
    vec_foreach(event, &events) {
        if (event->is_grave ||
            (event->restarts + 1 >= LOOP_DEATHS && is_main_program(explainer, totals, event->task)))
            vec_push(&explainer->candidates, event->finding)->size = event->finding.times;
    }
}

void find_last_work(struct explainer *explainer, struct finding *finding) {
    struct query query = explainer->query;
    query.pids = (struct number_filter){{&(int64_t){finding->pid}, 1}};
    query.since_usec = finding->died_usec - EARLIER_USEC;
    query.until_usec = finding->died_usec + 1;
    explain_prepare(&query);
    AUTO(profile_freep) struct profile *profile = explainer_ask(explainer, query);
    if (!profile || profile->metadata.resolution_usec)
        return;
    AUTO(detail_free) struct detail detail = detail_make(explainer, &query, profile);
    if (!detail.items.len)
        return;
    struct finding last = *finding;
    last.actor = vec_last(&detail.items)->actor;
    last.since_usec = finding->died_usec - LAST_USEC;
    last.until_usec = query.until_usec;
    find_cause(explainer, &detail, &last);
    finding->sym = last.sym;
    finding->dso = last.dso;
}
