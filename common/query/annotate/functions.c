#include "query/annotate/functions.h"

#define KINDS_OF_CODE (LOCATION_KERNEL | LOCATION_JIT | LOCATION_LANGUAGE)
#define NO_CODE                                                                                    \
    (LOCATION_MARKER | LOCATION_RUNNABLE | LOCATION_BLOCKED | LOCATION_CAUSE | LOCATION_WAKER |    \
     LOCATION_NOTE)

uint64_t location_position(const struct profile *profile, const struct code_location *location) {
    struct place place = profile_place(profile, location);
    return location->flags & LOCATION_KERNEL ? place.into : place.offset;
}

/* Without a build id, the key of its table tells a file from the one that replaced it. */
static uint32_t build_of(struct source *source, struct profile *profile, struct place place) {
    if (profile_text(profile, place.build_id)[0] || !source->ops->load ||
        place.module == UNWIND_NO_MODULE)
        return place.build_id;
    struct code code;
    source->ops->load(source, place.module, &code);
    if (code.module.kind != MODULE_FILE || !code.module.key[0])
        return place.build_id;
    AUTO_FREE char *text =
        xasprintf("%08" PRIx32, hash_bytes(code.module.key, strcspn(code.module.key, ".")));
    return strings_intern(&profile->strings, text);
}

static uint32_t add_function(struct sampled_functions *functions, struct source *source,
                             uint32_t id) {
    struct profile *profile = functions->profile;
    const struct code_location *location = profile_location(profile, id);
    if (!location->place || location->flags & NO_CODE)
        return NO_FUNCTION;
    struct place place = profile_place(profile, location);
    struct sampled_function_key key = {
        .dso = location->dso, .sym = location->sym, .flags = location->flags & KINDS_OF_CODE};
    key.start = key.flags ? location->first_line : place.offset - place.into;
    key.build =
        key.flags ? strings_intern(&profile->strings, "") : build_of(source, profile, place);
    struct sampled_function *function = table_put(&functions->all, &key, NULL);
    function->location = id;
    return (uint32_t)(function - functions->all.items);
}

/* `last_cell` is the number, from 1, of the last cell that was added. */
static void add_cell(struct shares *shares, size_t *last_cell, const struct profile *profile,
                     const struct cell *cell, bool is_own) {
    size_t number = (size_t)(cell - profile->cells.items) + 1;
    if (TAKE(*last_cell, number) == number)
        return;
    shares->samples += is_own ? cell->samples : 0;
    shares->self += is_own ? cell->period : 0;
    shares->children += cell->period;
}

static void count_functions(struct sampled_functions *functions) {
    const struct profile *profile = functions->profile;
    AUTO_FREE size_t *last_cells = xnew(size_t, functions->all.len);
    vec_foreach(cell, &profile->cells) {
        uint32_t leaf = profile_state(profile, cell->key.stack).code;
        for (uint32_t path = leaf; path != PATH_ROOT && cell->key.event == functions->event;
             path = profile_path(profile, path)->parent) {
            uint32_t id = functions->of_location.items[profile_path(profile, path)->location];
            if (id != NO_FUNCTION)
                add_cell(&functions->all.items[id].shares, &last_cells[id], profile, cell,
                         path == leaf);
            if (!(profile->needs & (NEED_CALLERS | NEED_INLINE)))
                break;
        }
    }
}

int sampled_functions_build(struct source *source, const struct query *query,
                            struct sampled_functions *ret, struct error *err) {
    int r = profile_build(source, query, &ret->profile, err);
    if (r < 0)
        return r;
    ret->event = profile_main_event(ret->profile);
    for (uint32_t id = 0; id < ret->profile->locations.len; id++)
        vec_push(&ret->of_location, add_function(ret, source, id));
    count_functions(ret);
    return 0;
}

void sampled_functions_free(struct sampled_functions *functions) {
    profile_freep(&functions->profile);
    table_free(&functions->all);
    vec_free(&functions->of_location);
}

bool sampled_functions_share_code(const struct sampled_functions *one, uint32_t id,
                                  const struct sampled_functions *other, uint32_t other_id) {
    const struct sampled_function_key *a = &one->all.items[id].key,
                                      *b = &other->all.items[other_id].key;
    return a->start == b->start && !a->flags && !b->flags &&
           streq(sampled_functions_text(one, a->dso), sampled_functions_text(other, b->dso)) &&
           streq(sampled_functions_text(one, a->build), sampled_functions_text(other, b->build));
}

void sampled_functions_count(const struct sampled_functions *functions, uint32_t id,
                             const struct position_sums *sums) {
    const struct profile *profile = functions->profile;
    AUTO_FREE size_t *last_cells = xnew(size_t, sums->count);
    AUTO(vec_free) sum_indices indices = {};
    vec_foreach(cell, &profile->cells) {
        uint32_t leaf = profile_state(profile, cell->key.stack).code;
        for (uint32_t path = leaf; path != PATH_ROOT && cell->key.event == functions->event;
             path = profile_path(profile, path)->parent) {
            uint32_t location = profile_path(profile, path)->location;
            size_t own = indices.len = 0;
            if (functions->of_location.items[location] == id)
                sums->find(sums->context,
                           location_position(profile, profile_location(profile, location)),
                           &indices, &own);
            for (size_t i = 0; i < indices.len; i++)
                add_cell(&sums->shares[indices.items[i]], &last_cells[indices.items[i]], profile,
                         cell, path == leaf && i < own);
            if (!(profile->needs & NEED_CALLERS))
                break;
        }
    }
}
