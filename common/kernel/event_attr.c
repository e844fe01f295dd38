/* From a parsed event to what the kernel is asked, and whether it agrees. */
#include "kernel/events.h"
#include "kernel/features.h"

static bool counts_on(const struct event_variant *variant, uint32_t cpu) {
    return cpu < CPUS_MAX && (variant->cpus[cpu / 64] >> cpu % 64 & 1);
}

bool event_configure(const struct event *event, uint32_t cpu, struct perf_event_attr *attr) {
    for (size_t i = 0; i < event->variant_count; i++) {
        const struct event_variant *variant = &event->variants[i];
        if (!counts_on(variant, cpu))
            continue;
        attr->type = (uint32_t)variant->type;
        attr->config = variant->config;
        attr->config1 = variant->config1;
        attr->config2 = variant->config2;
        attr->exclude_user = event->exclude_user;
        attr->exclude_kernel = event->exclude_kernel;
        attr->exclude_hv = event->exclude_user || event->exclude_kernel;
        return true;
    }
    return false;
}

bool event_same(const struct event *a, const struct event *b) {
    return a->exclude_user == b->exclude_user && a->exclude_kernel == b->exclude_kernel &&
           a->variant_count == b->variant_count &&
           memcmp(a->variants, b->variants, a->variant_count * sizeof(*a->variants)) == 0;
}

static uint64_t cpu_word(const struct event *event, size_t word) {
    uint64_t cpus = 0;
    for (size_t i = 0; i < event->variant_count; i++)
        cpus |= event->variants[i].cpus[word];
    return cpus;
}

bool event_same_cpus(const struct event *a, const struct event *b) {
    for (size_t word = 0; word < CPUS_MAX / 64; word++)
        if (cpu_word(a, word) != cpu_word(b, word))
            return false;
    return true;
}

struct event event_slots(const struct event *metric) {
    struct event slots = {.name = "slots",
                          .unit = "events",
                          .scale = 1,
                          .class = metric->class,
                          .group = metric->group,
                          .exclude_user = metric->exclude_user,
                          .exclude_kernel = metric->exclude_kernel,
                          .variant_count = 1,
                          .variants = {metric->variants[0]}};
    slots.variants[0].config = metric->slots_config;
    return slots;
}

static int probe_on(const struct event *group, size_t count, uint32_t cpu) {
    AUTO(vec_free) VEC(int) fds = {};
    int r = 0;
    for (size_t i = 0; r >= 0 && i < count; i++) {
        struct perf_event_attr attr = {.size = sizeof(attr), .disabled = i == 0};
        r = event_configure(&group[i], cpu, &attr)
                ? kernel_open_event(&attr, -1, (int)cpu, i ? fds.items[0] : -1)
                : -ENODEV;
        vec_push(&fds, r);
    }
    vec_foreach(fd, &fds)
        closep(fd);
    /* Drivers differ in how they say that they have no such event. */
    bool lacking = r == -ENOENT || r == -EINVAL || r == -ENODEV || r == -ENXIO || r == -ENOSPC;
    return lacking ? -EOPNOTSUPP : MIN(r, 0);
}

/* Every core type must agree, or a count would silently leave out some of a thread's time. */
int events_probe(const struct event *group, size_t count) {
    const struct event *last = &group[count - 1];
    AUTO(vec_free) struct cpu_list online = {};
    int r = cpu_list_read(CPUS_ONLINE_PATH, &online);
    bool tried = false;
    for (size_t i = 0; i < last->variant_count && r >= 0; i++) {
        vec_foreach(cpu, &online.all) {
            if (counts_on(&last->variants[i], *cpu)) {
                r = probe_on(group, count, *cpu);
                tried = true;
                break;
            }
        }
    }
    return r < 0 || tried ? r : -EOPNOTSUPP;
}

int event_probe(const struct event *event) {
    if (event->slots_config)
        return events_probe((struct event[]){event_slots(event), *event}, 2);
    return events_probe(event, 1);
}
