#include "capture/bpf/bpf_source.h"

/* The last is for the sessions whose selectors do not fit. */
#define SELECTOR_RULES (MAX_RULES - 1)

static void add_rule(struct bpf_source *bpf, struct rule rule, session_mask session) {
    size_t index = 0;
    while (index < SELECTOR_RULES && bpf->of_rule[index])
        index++;
    if (index == SELECTOR_RULES) {
        bpf->unruled |= session;
        return;
    }
    bpf->of_rule[index] = session;
    bpf->settings->rules[index] = rule;
}

/* A longer name is matched by its beginning. */
static struct rule with_name(struct rule rule, const char *prefix,
                             struct selector_outline outline) {
    size_t at = strlen(prefix), length = MIN(outline.length, sizeof(rule.text) - 1 - at);
    memcpy(mempcpy(rule.text, prefix, at), outline.text, length);
    memset(rule.mask, 0xff, at + length);
    return rule;
}

static void add_selector(struct bpf_source *bpf, const struct target *target,
                         const struct selector *selector, session_mask session) {
    struct selector_outline outline = selector_outline(selector);
    struct rule rule = {.kind = RULE_ANY, .uid = target->restricted ? target->owner.uid : ANY_UID};
    if (outline.subject == OUTLINE_UID && !target->restricted)
        rule.uid = selector->number;
    if (outline.subject == OUTLINE_ANY || outline.subject == OUTLINE_UID) {
        add_rule(bpf, rule, session);
        return;
    }
    rule.kind = outline.subject == OUTLINE_COMM ? RULE_COMM : RULE_CGROUP;
    add_rule(bpf, with_name(rule, "", outline), session);
    if (outline.subject == OUTLINE_CGROUP)
        add_rule(bpf, with_name(rule, "_", outline), session);
}

/* A rule is in force from when it has its lanes. */
static void update_rules(struct bpf_source *bpf) {
    const struct source_context *context = bpf->source.context;
    struct program_settings *settings = bpf->settings;
    bpf->of_rule[SELECTOR_RULES] = bpf->unruled;
    settings->rules[SELECTOR_RULES].uid = ANY_UID;
    session_mask selecting = 0;
    uint32_t count = 0;
    for (uint32_t i = 0; i < MAX_RULES; i++) {
        __atomic_store_n(&settings->rules[i].lanes, lanes_of(bpf->of_rule[i]), __ATOMIC_RELEASE);
        selecting |= bpf->of_rule[i];
        count = bpf->of_rule[i] ? i + 1 : count;
    }
    settings->rule_count = count;
    settings->selecting = lanes_of(selecting);
    settings->restricted = (lane_mask)~lanes_of(context->open & ~context->tasks->map.restricted);
    settings->childless = (lane_mask)~lanes_of(context->open & ~context->tasks->childless);
}

void members_open(struct bpf_source *bpf, const struct target *target, session_mask session) {
    vec_foreach(selector, &target->selectors)
        add_selector(bpf, target, selector, session);
    update_rules(bpf);
}

/* Reading first spares the cache lines that every CPU's switches read. */
static void copy_member(struct bpf_source *bpf, int32_t tid, const struct map_thread *thread) {
    const struct source_context *context = bpf->source.context;
    session_mask sessions =
        thread ? thread_map_process(&context->tasks->map, thread->pid)->sessions | thread->listed
               : 0;
    if ((uint32_t)tid >= MEMBER_PAGES * MEMBERS_PER_PAGE)
        return;
    lane_mask lanes = lanes_of(sessions & context->open) | (bpf->members[tid] & bpf->enlisted);
    if (bpf->members[tid] != lanes)
        bpf->members[tid] = lanes;
}

/* A dead thread's id may be another's by now, whose fork has yet to be read. */
static void copy_all(struct bpf_source *bpf) {
    vec_foreach(thread, &bpf->source.context->tasks->map.threads) {
        if (!thread->dead)
            copy_member(bpf, thread->key, thread);
    }
}

/* The task table still has the threads that are leaving. */
void members_close(struct bpf_source *bpf, session_mask sessions) {
    for (size_t i = 0; i < MAX_RULES; i++)
        bpf->of_rule[i] &= ~sessions;
    bpf->unruled &= ~sessions;
    update_rules(bpf);
    copy_all(bpf);
}

/* The kernel has given a child its parent's entry. That is wrong if the parent had none yet, or if
 * it is in a session by its tid alone. */
bool members_update(struct bpf_source *bpf) {
    struct thread_map *map = &bpf->source.context->tasks->map;
    vec_foreach(tid, &map->forked)
        copy_member(bpf, *tid, thread_map_thread(map, *tid));
    map->forked.len = 0;
    if (map->has_changed)
        copy_all(bpf);
    return TAKE(map->has_changed, false);
}
