#include "query/explain/explainer.h"

static bool is_name(const char *text) {
    return text && text[0] && text[0] != '[';
}

/* A login or a user's manager holds unrelated programs. */
bool is_service(const char *unit) {
    size_t length = unit ? strlen(unit) : 0;
    return length > strlen(".service") && streq(unit + length - strlen(".service"), ".service") &&
           !after_prefix(unit, "user@");
}

/* What all tasks have in common tells none of them apart. */
static void choose_names(struct explainer *explainer, const struct profile *profile) {
    vec_foreach(label, &profile->labels) {
        explainer->by_unit |= label->key.unit != profile->labels.items->key.unit;
        explainer->by_container |= label->key.container != profile->labels.items->key.container;
    }
}

static uint32_t name_process(struct explainer *explainer, const struct profile *profile,
                             const struct label *label) {
    const char *name = profile_text(profile, label->comm),
               *title = profile_text(profile, label->title);
    AUTO_FREE char *program = xasprintf("%.*s", (int)strcspn(title, " :"), title);
    if (label->tid != label->pid && is_name(title) && !streq(title, name) && basename(program)[0])
        name = basename(program);
    return strings_intern(&explainer->explanation->text, name);
}

/* A process goes by its first thread's name, or else by its program's or its busiest thread's. */
static void name_processes(struct explainer *explainer, const struct profile *profile) {
    AUTO_FREE uint64_t *totals = xnew(uint64_t, profile->labels.len);
    vec_foreach(cell, &profile->cells)
        totals[cell->key.label] += cell->period;
    AUTO(table_free)
    TABLE(struct {
        int32_t key;
        uint32_t label;
    }) best = {};
    for (uint32_t id = 0; id < profile->labels.len; id++) {
        const struct label *label = profile_label(profile, id);
        bool added;
        uint32_t *chosen = &table_put(&best, &label->pid, &added)->label;
        const struct label *other = profile_label(profile, added ? id : *chosen);
        if (added || (COMPARE(label->tid == label->pid, other->tid == other->pid)
                          ?: COMPARE(totals[id], totals[*chosen])
                          ?: strcmp(profile_text(profile, other->comm),
                                    profile_text(profile, label->comm))) > 0)
            *chosen = id;
    }
    vec_foreach(process, &best) {
        bool added;
        __auto_type known = table_put(&explainer->processes, &process->key, &added);
        if (added)
            known->name = name_process(explainer, profile, profile_label(profile, process->label));
    }
}

static uint32_t add_actor(struct explainer *explainer, const struct task *task, const char *unit,
                          const char *container) {
    struct strings *text = &explainer->explanation->text;
    __auto_type process = table_find(&explainer->processes, &task->pid);
    const char *comm = process && task->tid != task->pid ? strings_text(text, process->name)
                                                         : explainer_keep(explainer, task->comm);
    /* The search for a neighbour meets tasks that the filters had left out. */
    const struct actor *first = explainer->actors.len ? explainer->actors.items : NULL;
    bool by_unit = explainer->by_unit || (first && !streq(unit ?: "", first->unit ?: ""));
    bool by_container =
        explainer->by_container || (first && !streq(container ?: "", first->container ?: ""));
    const char *name = by_container && is_name(container) ? container
                       : by_unit && is_service(unit)      ? unit
                                                          : comm;
    uint32_t key = strings_intern(text, name);
    bool added;
    struct actor *actor = table_put(&explainer->actors, &key, &added);
    if (added) {
        actor->unit = is_name(unit) ? explainer_keep(explainer, unit) : NULL;
        actor->container = is_name(container) ? explainer_keep(explainer, container) : NULL;
        actor->comm = comm;
        actor->is_process = name == comm;
    }
    const char *cgroup = explainer_keep(explainer, task->cgroup);
    table_put(&actor->pids, &(int64_t){task->pid}, NULL);
    table_put(&actor->cgroups, &cgroup, NULL);
    return (uint32_t)(actor - explainer->actors.items);
}

uint32_t *actors_of_labels(struct explainer *explainer, const struct profile *profile) {
    if (profile->labels.len && !TAKE(explainer->has_actors, true))
        choose_names(explainer, profile);
    name_processes(explainer, profile);
    uint32_t *actors = xnew(uint32_t, profile->labels.len);
    for (uint32_t id = 0; id < profile->labels.len; id++) {
        const struct label *label = profile_label(profile, id);
        struct task task = {label->pid, label->tid, 0, profile_text(profile, label->comm),
                            profile_text(profile, label->cgroup)};
        actors[id] = add_actor(explainer, &task, profile_text(profile, label->unit),
                               profile_text(profile, label->container));
    }
    return actors;
}

uint32_t actor_of_task(struct explainer *explainer, const struct task *task) {
    const char *cgroup = explainer_keep(explainer, task->cgroup);
    uint32_t found = NO_ACTOR;
    vec_foreach(actor, &explainer->actors) {
        bool has_name = found == NO_ACTOR && streq(actor->comm, task->comm);
        if (actor->is_process ? has_name : table_find(&actor->cgroups, &cgroup) != NULL)
            found = (uint32_t)(actor - explainer->actors.items);
    }
    vec_foreach(actor, &explainer->actors) {
        if (found == NO_ACTOR && table_find(&actor->pids, &(int64_t){task->pid}))
            found = (uint32_t)(actor - explainer->actors.items);
    }
    return found != NO_ACTOR ? found : add_actor(explainer, task, NULL, task->owner.container);
}

void actors_free(struct explainer *explainer) {
    vec_foreach(actor, &explainer->actors) {
        table_free(&actor->pids);
        table_free(&actor->cgroups);
    }
    table_free(&explainer->actors);
    table_free(&explainer->processes);
}

struct query actor_query(const struct explainer *explainer, uint32_t actor) {
    struct query query = explainer->query;
    query.pids = (struct number_filter){};
    vec_foreach(pid, &explainer->actors.items[actor].pids)
        vec_push(&query.pids.sorted, pid->key);
    number_filter_finish(&query.pids);
    return query;
}
