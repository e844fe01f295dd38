#include "symbolize/folded_frames.h"

#include "elf/folded.h"

#define UNDECIDED (-1)

struct folded_caller {
    bool is_offered;
    const char *function, *calls; /* as debug information says; NULL if it knows of no call here */
};

struct folded_group {
    uint32_t key; /* the title */
    struct folded_names names;
};

struct folded_choice {
    struct choice_key {
        uint32_t address, caller;
        int caller_name;
    } key;
    int name;
    uint32_t location;
};

static struct profile *profile_of(const struct folded_frames *frames) {
    return frames->first->profile;
}

void folded_frames_offer(struct folded_frames *frames, uint32_t address, uint64_t module,
                         uint64_t offset) {
    if (frames->callers.len == 0) {
        const struct details *first = frames->first;
        frames->calls = (struct details){first->source, first->scan, first->profile, true};
        vec_resize(&frames->callers, frames->address_count);
    }
    if (!TAKE(frames->callers.items[address].is_offered, true))
        details_offer(&frames->calls, module, offset, &frames->of_address[address]);
}

int folded_frames_ask(struct folded_frames *frames, struct error *err) {
    int r = frames->callers.len ? details_ask(&frames->calls, err) : 0;
    vec_foreach(module, &frames->calls.modules) {
        const struct debug_answer *answer = &module->said.answer;
        for (size_t i = 0; r >= 0 && i < answer->places.len; i++) {
            const struct debug_place *place = &answer->places.items[i];
            if (!place->calls || !place->frame_count)
                continue;
            struct folded_caller *caller =
                &frames->callers.items[module->addresses.items[i].location - frames->of_address];
            caller->function =
                answer->texts.items[answer->frames.items[place->first_frame].function];
            caller->calls = answer->texts.items[place->calls];
        }
    }
    return r;
}

bool folded_frames_have_lines(const struct folded_frames *frames) {
    bool any = false;
    vec_foreach(module, &frames->calls.modules)
        any |= module->said.answer.has_lines;
    return any;
}

/* The result lasts until the next call. */
static const struct folded_names *names_at(struct folded_frames *frames, uint32_t address) {
    const struct profile *profile = profile_of(frames);
    uint32_t title = profile_location(profile, frames->of_address[address])->sym;
    bool added;
    struct folded_group *group = table_put(&frames->groups, &title, &added);
    for (const char *name = NULL; added && (name = title_next_name(profile, title, name));)
        folded_names_add_shown(&group->names, name);
    return &group->names;
}

/* The caller may be folded too. The call at its address is then that of just one of its functions;
 * another decides only if all its calls into this code name the same function. */
static int choose_name(struct folded_frames *frames, const struct choice_key *key) {
    const struct folded_caller *caller = &frames->callers.items[key->caller];
    if (!caller->calls)
        return UNDECIDED;
    AUTO_FREE char *calls = xstrdup(caller->calls);
    char *rest = calls;
    int chosen = folded_names_find(names_at(frames, key->address), strsep(&rest, FOLDED_SEPARATOR));
    if (!location_is_folded(profile_of(frames), frames->of_address[key->caller]))
        return chosen;
    if (chosen == UNDECIDED || key->caller_name == UNDECIDED)
        return UNDECIDED;
    if (folded_names_find(names_at(frames, key->caller), caller->function) == key->caller_name)
        return chosen;

    chosen = UNDECIDED;
    while (rest) {
        const char *function = strsep(&rest, FOLDED_SEPARATOR);
        int name = folded_names_find(names_at(frames, key->address),
                                     strsep(&rest, FOLDED_SEPARATOR) ?: "");
        if (name == UNDECIDED ||
            folded_names_find(names_at(frames, key->caller), function) != key->caller_name)
            continue;
        if (chosen != UNDECIDED && chosen != name)
            return UNDECIDED;
        chosen = name;
    }
    return chosen;
}

/* Lines and inlined calls are those of one of the functions, and are given to no other. */
static uint32_t make_location(struct folded_frames *frames, uint32_t address, int name) {
    struct profile *profile = profile_of(frames);
    uint32_t *own = &frames->of_address[address];
    struct code_location location = *profile_location(profile, *own);
    if (name != UNDECIDED)
        location.sym = strings_intern(
            &profile->strings, strings_text(&names_at(frames, address)->shown, (uint32_t)name));
    const struct detail_variant *variant = table_find(&frames->first->variants, &own);
    if (variant && variant->sym == location.sym) {
        frames->lost_lines |= variant->lacks_line;
        return variant->location;
    }
    frames->lost_lines |= variant != NULL;
    return table_intern(&profile->locations, &location);
}

void folded_frames_name(struct folded_frames *frames, const struct stacks *stacks,
                        uint32_t *of_node) {
    size_t count = stacks->nodes.len;
    AUTO_FREE uint32_t *addresses = xmemdup(of_node, count * sizeof(*of_node));
    AUTO_FREE int *names = xnew(int, count);
    for (size_t i = STACK_FIRST; i < count; i++) {
        of_node[i] = frames->of_address[addresses[i]];
        if (!location_is_folded(profile_of(frames), of_node[i]))
            continue;
        uint32_t parent = stacks->nodes.items[i].key.parent;
        bool has_caller = parent >= STACK_FIRST, added;
        struct choice_key key = {addresses[i], has_caller ? addresses[parent] : UINT32_MAX,
                                 names[parent]};
        struct folded_choice *choice = table_put(&frames->choices, &key, &added);
        if (added) {
            choice->name = has_caller ? choose_name(frames, &key) : UNDECIDED;
            choice->location = make_location(frames, key.address, choice->name);
        }
        names[i] = choice->name;
        of_node[i] = choice->location;
    }
}

void folded_frames_free(struct folded_frames *frames) {
    details_free(&frames->calls);
    vec_free(&frames->callers);
    vec_foreach(group, &frames->groups)
        folded_names_free(&group->names);
    table_free(&frames->groups);
    table_free(&frames->choices);
}
