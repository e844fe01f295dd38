#include "query/misses.h"

#include "kernel/cgroup_path.h"

void misses_free(struct misses *misses) {
    strings_free(&misses->text);
    table_free(&misses->values);
    *misses = (struct misses){};
}

bool misses_reach(struct misses *misses, enum filter_kind kind) {
    if (misses->any && kind <= misses->reached)
        return kind == misses->reached;
    misses_free(misses);
    *misses = (struct misses){.any = true, .reached = kind};
    return true;
}

void misses_add_cpu(struct misses *misses, uint32_t cpu) {
    int64_t key = cpu;
    if (misses_reach(misses, FILTER_CPUS))
        table_put(&misses->values, &key, NULL);
}

void misses_add_text(struct misses *misses, enum filter_kind kind, const char *text,
                     uint64_t samples) {
    if (!misses_reach(misses, kind))
        return;
    int64_t key = strings_intern(&misses->text, text);
    table_put(&misses->values, &key, NULL)->samples += samples;
}

static void add_id(struct misses *misses, int64_t id, const char *comm, bool is_leader) {
    bool added;
    struct miss *miss = table_put(&misses->values, &id, &added);
    if (added || (COMPARE(is_leader, miss->is_leader)
                      ?: strcmp(strings_text(&misses->text, miss->comm), comm)) > 0)
        *miss = (struct miss){id, strings_intern(&misses->text, comm), is_leader};
}

static void add_thread(struct misses *misses, int32_t tid, int32_t pid) {
    if (tid && (!misses->thread ||
                (COMPARE(tid, misses->thread) ?: COMPARE(pid, misses->thread_pid)) < 0)) {
        misses->thread = tid;
        misses->thread_pid = pid;
    }
}

static void add_name(struct misses *misses, enum filter_kind kind, enum filter_kind of_name,
                     const char *name) {
    if ((kind == of_name || (kind == FILTER_SERVICES && of_name != FILTER_CGROUPS)) && name &&
        name[0])
        misses_add_text(misses, kind, name, 0);
}

/* Adds the names by which that filter would have passed the task. */
static void add_names(struct misses *misses, enum filter_kind kind, const struct task *task) {
    if (kind == FILTER_SERVICES || kind == FILTER_UNITS)
        add_name(misses, kind, FILTER_UNITS, cgroup_path_unit(task->cgroup).text);
    if (kind == FILTER_SERVICES || kind == FILTER_CONTAINERS)
        add_name(misses, kind, FILTER_CONTAINERS,
                 container_shown_name(task->cgroup, task->owner.container).text);
    add_name(misses, kind, FILTER_CGROUPS, task->cgroup);
    add_name(misses, kind, FILTER_PODS, task->owner.pod);
    add_name(misses, kind, FILTER_COMMS, task->comm);
}

bool misses_try_task(struct misses *misses, const struct query *query, const struct task *task) {
    enum filter_kind kind = query_rejects_task(query, task);
    if (kind == FILTER_KINDS) {
        misses_reach(misses, FILTER_AFTER_TASKS);
        return true;
    }
    if (!misses_reach(misses, kind))
        return false;
    misses->has_cgroups |= task->cgroup[0] != '\0';
    if (!filter_takes_numbers(kind))
        add_names(misses, kind, task);
    else if (kind == FILTER_UIDS && task->owner.has_uid)
        add_id(misses, task->owner.uid, task->comm, task->tid == task->pid);
    else if (kind != FILTER_UIDS)
        add_id(misses, kind == FILTER_PIDS ? task->pid : task->tid, task->comm,
               task->tid == task->pid);
    if (misses->reached == FILTER_PIDS && number_filter_passes(&query->pids, task->tid))
        add_thread(misses, task->tid, task->pid);
    return false;
}

void misses_merge(struct misses *sum, const struct misses *part) {
    if (!part->any || !misses_reach(sum, part->reached))
        return;
    sum->has_cgroups |= part->has_cgroups;
    sum->has_unnamed_code |= part->has_unnamed_code;
    add_thread(sum, part->thread, part->thread_pid);
    vec_foreach(miss, &part->values) {
        if (part->reached == FILTER_CPUS)
            misses_add_cpu(sum, (uint32_t)miss->key);
        else if (filter_takes_numbers(part->reached))
            add_id(sum, miss->key, strings_text(&part->text, miss->comm), miss->is_leader);
        else
            misses_add_text(sum, part->reached, strings_text(&part->text, (uint32_t)miss->key),
                            miss->samples);
    }
}
