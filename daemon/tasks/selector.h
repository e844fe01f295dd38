/* What a session covers. Some tasks are named by their ids; the others are found by selectors, each
 * kind of which is one row of the table in selector.c. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "base/json.h"
#include "proc/procfs.h"

/* What selectors can ask about a thread. Only the last two strings may be NULL. */
struct traits {
    uint32_t uid, effective_uid;
    const char *comm, *process_comm, *cgroup;
    const char *container, *pod; /* as their runtime names them */
};

/* What a kind of selector is called in Start and in perfd.conf. */
struct selector_names {
    const char *parameter, *setting;
    json_type type; /* of an item; a boolean stands alone, not in a list, and a number is a user */
};

/* NULL after the last kind. */
const struct selector_names *selector_names_at(size_t index);

struct selector {
    const struct selector_kind *kind;
    char *text; /* its value, in the usual spelling */
    uint32_t number;
};

typedef VEC(int32_t) id_list;

/* It does not change while its session records. */
struct target {
    id_list pids, tids; /* ascending, each once */
    bool childless;     /* the pids do not cover their descendants */
    bool from_exec;     /* nor anything before their next exec */
    VEC(struct selector) selectors;

    /* An ordinary user's: whatever the rest says, only the processes of `owner`. */
    bool restricted;
    struct proc_owner owner;
};

static inline bool target_may_see(const struct target *target, const struct proc_owner *owner) {
    return !target->restricted ||
           (owner->uid == target->owner.uid && owner->gid == target->owner.gid);
}

/* Fills a target of all zeroes from the parameters of Start. Must be freed whatever the result. */
int target_parse(json_object *parameters, struct target *target, struct error *err);

/* Adds the members that target_parse() would read back. */
void target_describe(const struct target *target, json_object *object);

void target_free(struct target *target);

void id_list_sort(id_list *ids);

bool target_matches(const struct target *target, const struct traits *traits);

/* Whether it covers the whole machine, and so also what no task does. */
bool target_is_everything(const struct target *target);

/* The kernel does not announce moves between cgroups, so such a target needs more looking after. */
bool target_uses_cgroups(const struct target *target);

/* Whether it needs the names of containers and pods. */
bool target_uses_containers(const struct target *target);

/* As much of a selector as can be tried without its patterns. It matches no fewer tasks. */
struct selector_outline {
    enum {
        OUTLINE_ANY,
        OUTLINE_UID,
        OUTLINE_COMM,
        OUTLINE_CGROUP, /* the name of the task's, or of one above that, perhaps after a "_" */
    } subject;
    const char *text; /* that the name begins with */
    size_t length;    /* which includes the NUL if that is all of it */
};

struct selector_outline selector_outline(const struct selector *selector);

/* What its kind is called in perfd.conf. */
const char *selector_setting(const struct selector *selector);

/* Appends words such as "unit nginx.service". */
void selector_append_words(const struct selector *selector, struct buffer *out);

/* What to call a session that has this selector. The text may lie in `scratch`. */
const char *selector_session_name(const struct selector *selector, struct buffer *scratch);
