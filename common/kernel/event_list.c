#include "kernel/event_list.h"

#include <fnmatch.h>

#include "kernel/pmu.h"
#include "kernel/tracepoints.h"

struct event_list {
    const char *root;
    const char *glob; /* NULL for everything */
    int (*probe)(const struct event *event);
    json_object *events, *subsystems, *notes;
};

static bool matches(const struct event_list *event_list, const char *text) {
    return !event_list->glob || fnmatch(event_list->glob, text, FNM_CASEFOLD) == 0;
}

static json_object *add_entry(struct event_list *event_list, const char *name, const char *kind,
                              const struct event *event) {
    json_object *entry = json_set_object(event_list->events, NULL);
    json_set_text(entry, "name", name);
    json_set_text(entry, "kind", kind);
    json_set_array(entry, "aliases");
    json_set_text(entry, "unit", event->unit);
    json_set_double(entry, "scale", event->scale);
    json_set_bool(entry, "per_package", event->class == EVENT_PACKAGE);
    json_set_bool(entry, "gauge", event->is_gauge);
    return entry;
}

/* NULL if the machine lacks it. Any other refusal leaves that open, so the event is listed. */
static json_object *add_probed(struct event_list *event_list, const char *kind,
                               const struct event *event) {
    int r = event_list->probe(event);
    if (r == -EOPNOTSUPP)
        return NULL;
    json_object *entry = add_entry(event_list, event->name, kind, event);
    if (r < 0) {
        struct error err;
        error_errno(&err, r, "perfd cannot open it");
        json_set_text(entry, "problem", err.message);
    }
    return entry;
}

static void event_list_generic(struct event_list *event_list) {
    static const char *const kinds[] = {
        [PERF_TYPE_HARDWARE] = "hardware",
        [PERF_TYPE_SOFTWARE] = "software",
        [PERF_TYPE_HW_CACHE] = "cache",
    };
    size_t hardware_wanted = 0, hardware_found = 0;
    struct generic_event generic;
    for (size_t i = 0; generic_at(i, &generic); i++) {
        const char *kind = kinds[generic.type];
        if (!matches(event_list, generic.name) && !matches(event_list, kind) &&
            !(generic.alias && matches(event_list, generic.alias)))
            continue;
        AUTO(vec_free) struct events parsed = {};
        json_object *entry = NULL;
        if (events_parse(event_list->root, generic.name, &parsed, NULL) == 0)
            entry = add_probed(event_list, kind, parsed.all.items);
        if (entry && generic.alias)
            json_set_text(json_get(entry, "aliases"), NULL, generic.alias);
        hardware_wanted += generic.type != PERF_TYPE_SOFTWARE;
        hardware_found += generic.type != PERF_TYPE_SOFTWARE && entry;
    }
    if (hardware_wanted && !hardware_found)
        json_set_text(event_list->notes, NULL,
                      event_list->glob
                          ? "this machine has none of the hardware events that match"
                          : "this machine has no hardware events; a virtual machine has "
                            "them only if its host passes the PMU through");
}

static void event_list_pmu(struct event_list *event_list, const struct pmus *pmus,
                           const struct pmu *pmu) {
    vec_foreach(bare, &pmu->events.all) {
        AUTO_FREE char *name = xasprintf("%s/%s/", pmu->name, *bare);
        if (!matches(event_list, name) && !matches(event_list, *bare) &&
            !matches(event_list, "pmu"))
            continue;
        struct event event = {.unit = "events", .scale = 1, .class = pmu->class};
        struct error err;
        if (pmu_event(pmus, pmu, *bare, &event, &err) < 0)
            json_set_text(add_entry(event_list, name, "pmu", &event), "problem", err.message);
        else
            add_probed(event_list, "pmu", &event);
    }
}

/* They are not probed: closing one waits for the whole kernel, which takes milliseconds. */
static void event_list_subsystem(struct event_list *event_list,
                                 const struct tracepoints *tracepoints, const char *subsystem) {
    static const struct event plain = {.unit = "events", .scale = 1};
    AUTO(sysfs_names_free) struct sysfs_names names = {};
    tracepoints_match(tracepoints, subsystem, "*", &names);
    if (event_list->glob) {
        vec_foreach(name, &names.all)
            if (matches(event_list, *name) || matches(event_list, "tracepoint"))
                add_entry(event_list, *name, "tracepoint", &plain);
    } else if (names.all.len) {
        json_object *entry = json_set_object(event_list->subsystems, NULL);
        json_set_text(entry, "name", subsystem);
        json_set_uint(entry, "tracepoints", names.all.len);
    }
}

void event_list_events(const char *root, const char *pattern,
                       int (*probe)(const struct event *event), json_object *reply) {
    AUTO_FREE char *glob = NULL;
    if (pattern)
        glob = xasprintf(strpbrk(pattern, "*?[") ? "%s" : "*%s*", pattern);
    struct event_list event_list = {.root = root, .glob = glob, .probe = probe};
    event_list.events = json_set_array(reply, "events");
    event_list.subsystems = json_set_array(reply, "subsystems");
    event_list.notes = json_set_array(reply, "notes");
    event_list_generic(&event_list);

    AUTO(pmus_free) struct pmus pmus = {};
    pmus_read(root, &pmus);
    vec_foreach(pmu, &pmus.all)
        event_list_pmu(&event_list, &pmus, pmu);

    AUTO(tracepoints_free) struct tracepoints tracepoints = {};
    struct error err;
    if (tracepoints_open(root, &tracepoints, &err) < 0)
        json_set_text(event_list.notes, NULL, err.message);
    vec_foreach(subsystem, &tracepoints.subsystems.all)
        event_list_subsystem(&event_list, &tracepoints, *subsystem);
}
