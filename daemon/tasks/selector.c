#include "tasks/selector.h"

#include <fnmatch.h>

#include "kernel/cgroup_path.h"

#define MAX_IDS 65536
#define MAX_SELECTORS 256
#define MAX_SELECTOR_BYTES 4096

/* The kernel keeps this much of a program's name. */
#define KERNEL_COMM_LENGTH 15

struct selector_kind {
    struct selector_names names;
    const char *noun;
    bool uses_cgroups;
    /* Puts the text into its usual spelling, or says what is wrong with it. */
    const char *(*normalise)(struct selector *selector);
    bool (*matches)(const struct selector *selector, const struct traits *traits);
    struct selector_outline (*outline)(const char *text);
};

static const char *normalise_uid(struct selector *selector) {
    long long uid = strtoll(selector->text, NULL, 10);
    selector->number = (uint32_t)uid;
    return uid >= 0 && uid < UINT32_MAX ? NULL : "is not a user id";
}

static bool uid_matches(const struct selector *selector, const struct traits *traits) {
    return traits->uid == selector->number || traits->effective_uid == selector->number;
}

static bool name_matches(const char *pattern, const char *comm) {
    return streq(pattern, comm) || fnmatch(pattern, comm, 0) == 0 ||
           (strlen(comm) == KERNEL_COMM_LENGTH && after_prefix(pattern, comm));
}

static bool comm_matches(const struct selector *selector, const struct traits *traits) {
    return name_matches(selector->text, traits->comm) ||
           name_matches(selector->text, traits->process_comm);
}

static const char *normalise_cgroup(struct selector *selector) {
    char *path = cgroup_path_normalise(selector->text);
    if (!path)
        return "must not contain \"..\"";
    free(TAKE(selector->text, path));
    return NULL;
}

static bool cgroup_matches(const struct selector *selector, const struct traits *traits) {
    return cgroup_path_matches(selector->text, traits->cgroup);
}

static const char *normalise_unit(struct selector *selector) {
    if (strpbrk(selector->text, "/ ") || strlen(selector->text) >= CGROUP_NAME_BYTES)
        return "is not the name of a unit";
    if (!unit_has_suffix(selector->text))
        free(TAKE(selector->text, xasprintf("%s.service", selector->text)));
    return NULL;
}

static bool unit_matches(const struct selector *selector, const struct traits *traits) {
    return cgroup_path_match_unit(selector->text, traits->cgroup).text[0];
}

static const char *check_name(struct selector *selector) {
    return strlen(selector->text) >= CGROUP_NAME_BYTES ? "is too long" : NULL;
}

static bool container_matches(const struct selector *selector, const struct traits *traits) {
    return container_match(selector->text, traits->cgroup, traits->container) == CONTAINER_MATCHES;
}

static bool is_in_pod(const struct selector *selector, const struct traits *traits) {
    return pod_matches(selector->text, traits->pod);
}

static bool everything_matches(const struct selector *selector, const struct traits *traits) {
    return true;
}

static struct selector_outline outline_uid(const char *text) {
    return (struct selector_outline){OUTLINE_UID};
}

static size_t plain_length(const char *pattern) {
    size_t length = strcspn(pattern, "*?[\\");
    return length + !pattern[length];
}

static struct selector_outline outline_comm(const char *text) {
    return (struct selector_outline){OUTLINE_COMM, text,
                                     MIN(plain_length(text), KERNEL_COMM_LENGTH)};
}

/* Of a pattern, the name in which the first wildcard is; or if that begins with it, the one before.
 */
static struct selector_outline outline_cgroup(const char *text) {
    size_t plain = strcspn(text, "*?[");
    size_t end = plain - (text[plain] && text[plain - 1] == '/');
    const char *slash = memrchr(text, '/', end);
    if (!slash || slash + 1 == text + end)
        return (struct selector_outline){OUTLINE_ANY};
    return (struct selector_outline){OUTLINE_CGROUP, slash + 1,
                                     (size_t)(text + end - slash) - (text[end] != '\0')};
}

static struct selector_outline outline_unit(const char *text) {
    return (struct selector_outline){OUTLINE_CGROUP, text, plain_length(text)};
}

static const struct selector_kind kinds[] = {
    {{"uids", "uid", json_type_int}, "uid", false, normalise_uid, uid_matches, outline_uid},
    {{"comms", "comm", json_type_string}, "tasks named", false, NULL, comm_matches, outline_comm},
    {{"cgroups", "cgroup", json_type_string},
     "cgroup",
     true,
     normalise_cgroup,
     cgroup_matches,
     outline_cgroup},
    {{"units", "unit", json_type_string}, "unit", true, normalise_unit, unit_matches, outline_unit},
    {{"containers", "container", json_type_string},
     "container",
     true,
     check_name,
     container_matches},
    {{"pods", "pod", json_type_string}, "pod", true, check_name, is_in_pod},
    {{"all", "all", json_type_boolean}, "every task", false, NULL, everything_matches},
};

struct selector_outline selector_outline(const struct selector *selector) {
    return selector->kind->outline ? selector->kind->outline(selector->text)
                                   : (struct selector_outline){OUTLINE_ANY};
}

const struct selector_names *selector_names_at(size_t index) {
    return index < ARRAY_LEN(kinds) ? &kinds[index].names : NULL;
}

static int compare_ids(const void *a, const void *b, void *context) {
    return COMPARE(*(const int32_t *)a, *(const int32_t *)b);
}

void id_list_sort(id_list *ids) {
    vec_sort(ids, compare_ids, NULL);
    size_t kept = 0;
    vec_foreach(id, ids) {
        if (kept == 0 || *id != ids->items[kept - 1])
            ids->items[kept++] = *id;
    }
    ids->len = kept;
}

static int read_ids(json_object *parameters, const char *name, id_list *ids, struct error *err) {
    json_object *list = json_get(parameters, name);
    if (json_length(list) > MAX_IDS)
        return error_parameter(err, name, "a session can have at most %d %s", MAX_IDS, name);
    for (size_t i = 0; i < json_length(list); i++) {
        int64_t id = json_object_get_int64(json_at(list, i));
        if (id < 1 || id > INT32_MAX)
            return error_parameter(err, name, "%" PRId64 " is not the id of a task", id);
        vec_push(ids, (int32_t)id);
    }
    id_list_sort(ids);
    return 0;
}

static int add_selector(struct target *target, const struct selector_kind *kind, const char *text,
                        struct error *err) {
    if (target->selectors.len == MAX_SELECTORS)
        return error_parameter(err, kind->names.parameter,
                               "a session can have at most %d selectors", MAX_SELECTORS);
    struct selector *selector = vec_push(&target->selectors, {kind, xstrdup(text)});
    const char *fault = !text[0]                            ? "is empty"
                        : strlen(text) > MAX_SELECTOR_BYTES ? "is too long"
                        : kind->normalise                   ? kind->normalise(selector)
                                                            : NULL;
    if (fault)
        return error_parameter(err, kind->names.parameter, "\"%.100s\" %s", text, fault);
    for (const struct selector *other = target->selectors.items; other < selector; other++) {
        if (other->kind == kind && streq(other->text, selector->text)) {
            free(target->selectors.items[--target->selectors.len].text);
            break;
        }
    }
    return 0;
}

static int refuse_empty(struct error *err) {
    AUTO(buffer_free) struct buffer list = {};
    for (size_t i = 0; i < ARRAY_LEN(kinds); i++)
        buffer_printf(&list, ", %s", kinds[i].names.parameter);
    return error_parameter(err, "pids", "say what to record, with any of pids, tids%s",
                           buffer_text(&list));
}

int target_parse(json_object *parameters, struct target *target, struct error *err) {
    target->childless = !json_get_bool(parameters, "children", true);
    target->from_exec = json_get_bool(parameters, "from_exec", false);
    int r = read_ids(parameters, "pids", &target->pids, err);
    if (r >= 0)
        r = read_ids(parameters, "tids", &target->tids, err);
    for (const struct selector_kind *kind = kinds; kind < kinds + ARRAY_LEN(kinds); kind++) {
        json_object *list = json_get(parameters, kind->names.parameter);
        if (r >= 0 && json_get_bool(parameters, kind->names.parameter, false))
            r = add_selector(target, kind, kind->names.parameter, err);
        for (size_t i = 0; r >= 0 && i < json_length(list); i++)
            r = add_selector(target, kind, json_object_get_string(json_at(list, i)) ?: "", err);
    }
    if (r >= 0 && target->pids.len + target->tids.len + target->selectors.len == 0)
        return refuse_empty(err);
    return r;
}

static void describe_ids(json_object *object, const char *name, const id_list *ids) {
    json_object *list = ids->len ? json_set_array(object, name) : NULL;
    vec_foreach(id, ids)
        json_set_int(list, NULL, *id);
}

void target_describe(const struct target *target, json_object *object) {
    describe_ids(object, "pids", &target->pids);
    describe_ids(object, "tids", &target->tids);
    if (target->childless)
        json_set_bool(object, "children", false);
    if (target->from_exec)
        json_set_bool(object, "from_exec", true);
    vec_foreach(selector, &target->selectors) {
        const char *name = selector->kind->names.parameter;
        if (selector->kind->names.type == json_type_boolean)
            json_set_bool(object, name, true);
        else
            json_set(json_get(object, name) ?: json_set_array(object, name), NULL,
                     selector->kind->names.type == json_type_int
                         ? json_object_new_int64(selector->number)
                         : json_text(selector->text));
    }
}

void target_free(struct target *target) {
    vec_foreach(selector, &target->selectors)
        free(selector->text);
    vec_free(&target->selectors);
    vec_free(&target->pids);
    vec_free(&target->tids);
}

/* An ordinary user's session has only their own tasks, so they need not say whose container. */
bool target_matches(const struct target *target, const struct traits *traits) {
    vec_foreach(selector, &target->selectors) {
        if (selector->kind->matches(selector, traits) ||
            (target->restricted && selector->kind->matches == container_matches &&
             container_match(selector->text, traits->cgroup, traits->container) ==
                 CONTAINER_OF_USER))
            return true;
    }
    return false;
}

bool target_is_everything(const struct target *target) {
    vec_foreach(selector, &target->selectors) {
        if (selector->kind->matches == everything_matches)
            return !target->restricted;
    }
    return false;
}

bool target_uses_cgroups(const struct target *target) {
    vec_foreach(selector, &target->selectors) {
        if (selector->kind->uses_cgroups)
            return true;
    }
    return false;
}

bool target_uses_containers(const struct target *target) {
    vec_foreach(selector, &target->selectors) {
        if (selector->kind->matches == container_matches || selector->kind->matches == is_in_pod)
            return true;
    }
    return false;
}

const char *selector_setting(const struct selector *selector) {
    return selector->kind->names.setting;
}

void selector_append_words(const struct selector *selector, struct buffer *out) {
    buffer_put_text(out, selector->kind->noun);
    if (selector->kind->names.type != json_type_boolean)
        buffer_printf(out, " %s", selector->text);
}

const char *selector_session_name(const struct selector *selector, struct buffer *scratch) {
    const char *slash = strrchr(selector->text, '/');
    scratch->len = 0;
    if (selector->kind->names.type == json_type_int)
        buffer_printf(scratch, "%s-", selector->kind->noun);
    buffer_put_text(scratch, slash ? slash + 1 : selector->text);
    if (streq(strrchr(buffer_text(scratch), '.') ?: "", ".service"))
        scratch->len -= strlen(".service");
    return buffer_text(scratch);
}
