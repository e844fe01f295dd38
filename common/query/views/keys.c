#include "query/views/keys.h"

#include <strings.h>

#include "base/buffer.h"

static int32_t comm_of(const struct label *label, uint16_t cpu) {
    return (int32_t)label->comm;
}

static int32_t cgroup_of(const struct label *label, uint16_t cpu) {
    return (int32_t)label->cgroup;
}

static int32_t unit_of(const struct label *label, uint16_t cpu) {
    return (int32_t)label->unit;
}

static int32_t container_of_label(const struct label *label, uint16_t cpu) {
    return (int32_t)label->container;
}

static int32_t pod_of(const struct label *label, uint16_t cpu) {
    return (int32_t)label->pod;
}

static int32_t uid_of(const struct label *label, uint16_t cpu) {
    return (int32_t)label->uid;
}

static int32_t title_of(const struct label *label, uint16_t cpu) {
    return (int32_t)label->title;
}

static int32_t waker_of(const struct label *label, uint16_t cpu) {
    return (int32_t)label->waker.name;
}

static int32_t host_of(const struct label *label, uint16_t cpu) {
    return (int32_t)label->host;
}

static int32_t pid_of(const struct label *label, uint16_t cpu) {
    return label->pid;
}

static int32_t tid_of(const struct label *label, uint16_t cpu) {
    return label->tid;
}

static int32_t cpu_of(const struct label *label, uint16_t cpu) {
    return cpu == CELL_NO_CPU ? -1 : cpu;
}

static int32_t dso_of(const struct profile *profile, const struct code_location *location) {
    return (int32_t)location->dso;
}

static int32_t sym_of(const struct profile *profile, const struct code_location *location) {
    return (int32_t)location->sym;
}

static int32_t srcline_of(const struct profile *profile, const struct code_location *location) {
    return (int32_t)(location->srcline ? location->srcline - 1 : location->sym);
}

static int32_t language_of(const struct profile *profile, const struct code_location *location) {
    return (int32_t)
        profile->language_names[location->flags & LOCATION_KERNEL ? LANGUAGES : location->language];
}

static const struct sort_key sort_keys[] = {
    {"host", "hostname", "Host", NEED_HOST, true, .of_task = host_of},
    {"unit", "service", "Unit", NEED_UNIT, true, .of_task = unit_of},
    {"pod", "pod", "Pod", NEED_POD, true, .of_task = pod_of},
    {"container", "container", "Container", NEED_CONTAINER, true, .of_task = container_of_label},
    {"uid", "user", "UID", NEED_UID, false, .of_task = uid_of, .is_unsigned = true},
    {"comm", "command", "Command", NEED_COMM, true, .of_task = comm_of},
    {"pid", "process", "PID", NEED_PID, false, .of_task = pid_of},
    {"tid", "thread", "TID", NEED_TID, false, .of_task = tid_of},
    {"cpu", "cpu", "CPU", NEED_CPU, false, .of_task = cpu_of},
    {"cgroup", "cgroup", "Cgroup", NEED_CGROUP, true, .of_task = cgroup_of},
    {"title", "cmdline", "Title", NEED_TITLE, true, .of_task = title_of},
    {"waker", "wakers", "Woken by", NEED_WAKER, true, .of_task = waker_of},
    {"language", "lang", "Language", 0, true, .of_location = language_of},
    {"dso", "file", "File", 0, true, .of_location = dso_of, .is_path = true},
    {"sym", "symbol", "Function", 0, true, .of_location = sym_of, .is_symbol = true,
     .other_alias = "function"},
    {"srcline", "line", "Line", NEED_LINES, true, .of_location = srcline_of, .is_path = true},
};

_Static_assert(ARRAY_LEN(sort_keys) <= SORT_MAX_KEYS, "a report may use every key at once");

const struct sort_key *sort_key_at(size_t index) {
    return index < ARRAY_LEN(sort_keys) ? &sort_keys[index] : NULL;
}

const char *sort_task_key_name(size_t index) {
    struct sort_keys keys = sort_keys_of_tasks(~0U);
    return index < keys.count ? keys.all[index]->name : NULL;
}

const char *sort_key_name(size_t index) {
    return index < ARRAY_LEN(sort_keys) ? sort_keys[index].name : NULL;
}

int sort_keys_add(struct sort_keys *keys, const char *name, struct error *err) {
    AUTO(buffer_free) struct buffer known = {};
    for (const struct sort_key *key = sort_keys; key < sort_keys + ARRAY_LEN(sort_keys); key++) {
        buffer_printf(&known, "%s%s", known.len ? ", " : "", key->name);
        if (strcasecmp(name, key->name) != 0 && strcasecmp(name, key->alias) != 0 &&
            strcasecmp(name, key->other_alias ?: key->name) != 0)
            continue;
        for (size_t i = 0; i < keys->count; i++)
            if (keys->all[i] == key)
                return 0;
        keys->all[keys->count++] = key;
        return 0;
    }
    return error_parameter(err, "sort", "cannot sort by \"%.64s\"; the keys are %s", name,
                           buffer_text(&known));
}

unsigned sort_keys_needs(const struct sort_keys *keys) {
    unsigned needs = 0;
    for (size_t i = 0; i < keys->count; i++)
        needs |= keys->all[i]->needs;
    return needs;
}

struct sort_keys sort_keys_of_tasks(unsigned needs) {
    struct sort_keys keys = {};
    for (const struct sort_key *key = sort_keys; key < sort_keys + ARRAY_LEN(sort_keys); key++)
        if (key->of_task && key->needs & needs)
            keys.all[keys.count++] = key;
    return keys;
}

void grouping_init(struct grouping *grouping, const struct profile *profile,
                   const struct sort_keys *keys) {
    *grouping = (struct grouping){
        .profile = profile, .keys = *keys, .of_location = xnew(uint32_t, profile->locations.len)};
    for (size_t i = 0; i < keys->count; i++)
        *(keys->all[i]->of_location ? &grouping->has_location_keys : &grouping->has_task_keys) =
            true;
    for (uint32_t location = 0; location < profile->locations.len; location++) {
        struct key_values values = {};
        for (size_t i = 0; i < keys->count; i++)
            if (keys->all[i]->of_location)
                values.of[i] =
                    keys->all[i]->of_location(profile, profile_location(profile, location));
        grouping->of_location[location] = table_intern(&grouping->groups, &values);
    }
}

void grouping_free(struct grouping *grouping) {
    table_free(&grouping->groups);
    table_free(&grouping->of_task);
    free(grouping->of_location);
}

uint32_t grouping_of_cell(struct grouping *grouping, const struct cell *cell) {
    uint64_t task = (uint64_t)cell->key.label << 16 | cell->key.cpu;
    bool added;
    __auto_type entry = table_put(&grouping->of_task, &task, &added);
    if (added) {
        const struct label *label = profile_label(grouping->profile, cell->key.label);
        struct key_values values = {};
        for (size_t i = 0; i < grouping->keys.count; i++)
            if (grouping->keys.all[i]->of_task)
                values.of[i] = grouping->keys.all[i]->of_task(label, cell->key.cpu);
        entry->group = table_intern(&grouping->groups, &values);
    }
    return entry->group;
}

int32_t grouping_value(const struct grouping *grouping, uint32_t task_group,
                       uint32_t location_group, size_t key) {
    return grouping->groups
        .items[grouping->keys.all[key]->of_location ? location_group : task_group]
        .key.of[key];
}

int grouping_compare(const struct grouping *grouping, uint32_t left_task, uint32_t left_location,
                     uint32_t right_task, uint32_t right_location) {
    for (size_t i = 0; i < grouping->keys.count; i++) {
        int32_t left = grouping_value(grouping, left_task, left_location, i);
        int32_t right = grouping_value(grouping, right_task, right_location, i);
        if (left != right)
            return grouping->keys.all[i]->is_text
                       ? strcmp(profile_text(grouping->profile, (uint32_t)left),
                                profile_text(grouping->profile, (uint32_t)right))
                       : COMPARE(left, right);
    }
    return 0;
}
