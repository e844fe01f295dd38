#include "query/services.h"

#include <fnmatch.h>
#include <stdio.h>

#include "kernel/cgroup_path.h"

/* The kernel keeps this much of a program's name. */
#define KERNEL_COMM_LENGTH 15

struct services *services_new(const char *const *names, size_t count) {
    struct services *services = xnew(struct services, 1);
    pthread_mutex_init(&services->lock, NULL);
    for (size_t i = 0; i < count; i++)
        vec_push(&services->all, {names[i], SERVICE_KINDS});
    return services;
}

struct services *services_settled(const struct services *services) {
    if (!services)
        return NULL;
    struct services *copy = services_new(NULL, 0);
    copy->is_settled = true;
    vec_foreach(service, &services->all)
        vec_push(&copy->all, {service->name, service->kind});
    return copy;
}

void services_free(struct services *services) {
    if (!services)
        return;
    vec_foreach(service, &services->all)
        strings_free(&service->matches);
    vec_free(&services->all);
    free(services);
}

static struct cgroup_name copy_name(const char *text, size_t length) {
    struct cgroup_name name;
    snprintf(name.text, sizeof(name.text), "%.*s", (int)MIN(length, sizeof(name.text) - 1), text);
    return name;
}

/* Threads often have names of their own, so the program in their process's title counts too. */
static bool match_process(const char *name, const struct task *task, struct cgroup_name *ret) {
    if (streq(name, task->comm) || fnmatch(name, task->comm, 0) == 0 ||
        (strlen(task->comm) == KERNEL_COMM_LENGTH && after_prefix(name, task->comm))) {
        *ret = copy_name(task->comm, SIZE_MAX);
        return true;
    }
    if (!task->title || !task->title[0])
        return false;
    struct cgroup_name program = copy_name(task->title, strcspn(task->title, " :"));
    *ret = copy_name(basename(program.text), SIZE_MAX);
    return fnmatch(name, ret->text, 0) == 0;
}

/* The first kind by which the task has the name. */
static enum service_kind match(const char *name, const struct task *task, struct cgroup_name *ret) {
    *ret = cgroup_path_find_unit(name, task->cgroup);
    if (ret->text[0])
        return SERVICE_UNIT;
    enum container_match container = container_match(name, task->cgroup, task->owner.container);
    if (container != CONTAINER_MATCHES && pod_matches(name, task->owner.pod)) {
        *ret = copy_name(task->owner.pod, SIZE_MAX);
        return SERVICE_POD;
    }
    if (container == CONTAINER_OTHER)
        return match_process(name, task, ret) ? SERVICE_PROCESS : SERVICE_KINDS;
    *ret = container_shown_name(task->cgroup, task->owner.container);
    return container == CONTAINER_MATCHES ? SERVICE_CONTAINER : SERVICE_USER_CONTAINER;
}

bool services_pass(struct services *services, const struct task *task) {
    bool passes = false;
    vec_foreach(service, &services->all) {
        struct cgroup_name whole;
        enum service_kind kind = match(service->name, task, &whole);
        if (kind == SERVICE_KINDS)
            continue;
        pthread_mutex_lock(&services->lock);
        if (kind < service->kind && !services->is_settled) {
            services->revisions += service->kind != SERVICE_KINDS;
            service->kind = kind;
            strings_free(&service->matches);
            service->matches = (struct strings){};
        }
        passes |= kind == service->kind;
        service->lacks_titles |= !task->title || !task->title[0];
        if (kind == service->kind && service->matches.all.len < SERVICE_MAX_MATCHES)
            strings_intern(&service->matches, whole.text);
        pthread_mutex_unlock(&services->lock);
    }
    return passes;
}

const char *service_kind_name(enum service_kind kind) {
    static const char *const names[SERVICE_KINDS] = {
        [SERVICE_UNIT] = "unit",       [SERVICE_CONTAINER] = "container",
        [SERVICE_POD] = "pod",         [SERVICE_USER_CONTAINER] = "container",
        [SERVICE_PROCESS] = "process",
    };
    return names[kind];
}
