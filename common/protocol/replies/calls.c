/* One function's direct callers and callees. */
#include "base/text.h"
#include "protocol/replies/replies.h"

struct neighbour {
    uint32_t key;                 /* the location */
    const struct cell *last_cell; /* so that recursion counts once for a sample */
    uint64_t samples, self, children;
};

struct neighbours {
    TABLE(struct neighbour) all;
};

struct calls {
    const struct profile *profile;
    bool *is_subject; /* by location */
    struct neighbour itself;
    struct neighbours callers, callees;
};

/* A client knows a name only as replies spell it. */
static bool is_spelt(const char *name, const char *spelling) {
    if (text_is_utf8(name))
        return streq(name, spelling);
    AUTO(buffer_free) struct buffer spelt = {};
    text_append_utf8(&spelt, name);
    return streq(buffer_text(&spelt), spelling);
}

static void credit(struct neighbour *neighbour, const struct cell *cell, bool is_leaf) {
    neighbour->samples += is_leaf ? cell->samples : 0;
    neighbour->self += is_leaf ? cell->period : 0;
    neighbour->children += TAKE(neighbour->last_cell, cell) != cell ? cell->period : 0;
}

static void add_cell(struct calls *calls, const struct cell *cell) {
    uint32_t own = profile_strip_waker(calls->profile, cell->key.stack);
    const struct path *leaf = profile_path(calls->profile, own), *inner = NULL;
    for (uint32_t id = own; id != PATH_ROOT; id = inner->parent) {
        const struct path *path = profile_path(calls->profile, id);
        if (inner && calls->is_subject[inner->location])
            credit(table_put(&calls->callers.all, &path->location, NULL), cell, inner == leaf);
        if (inner && calls->is_subject[path->location])
            credit(table_put(&calls->callees.all, &inner->location, NULL), cell, inner == leaf);
        if (calls->is_subject[path->location])
            credit(&calls->itself, cell, path == leaf);
        inner = path;
    }
}

static int compare_neighbours(const void *a, const void *b, void *profile) {
    const struct neighbour *left = a, *right = b;
    return COMPARE(right->children, left->children)
               ?: profile_compare_locations(profile, left->key, right->key);
}

static void set_row(json_object *row, const char *dso, const char *sym,
                    const struct neighbour *sums) {
    json_set_text(row, "dso", dso);
    json_set_text(row, "sym", sym);
    json_set_uint(row, "samples", sums->samples);
    json_set_uint(row, "self", sums->self);
    json_set_uint(row, "children", sums->children);
}

static void add_rows(json_object *list, const struct profile *profile,
                     struct neighbours *neighbours) {
    vec_sort(&neighbours->all, compare_neighbours, (void *)profile);
    vec_foreach(neighbour, &neighbours->all) {
        const struct code_location *location = profile_location(profile, neighbour->key);
        set_row(json_set_object(list, NULL), profile_text(profile, location->dso),
                profile_text(profile, location->sym), neighbour);
    }
    table_free(neighbours);
}

void reply_add_calls(json_object *entry, const struct profile *profile, uint32_t event,
                     const char *dso, const char *sym) {
    AUTO_FREE bool *is_subject = xnew(bool, profile->locations.len);
    vec_foreach(location, &profile->locations)
        is_subject[location - profile->locations.items] =
            is_spelt(profile_text(profile, location->key.sym), sym) &&
            is_spelt(profile_text(profile, location->key.dso), dso);
    struct calls calls = {profile, is_subject};
    vec_foreach(cell, &profile->cells) {
        if (cell->key.event == event)
            add_cell(&calls, cell);
    }
    json_object *object = json_set_object(entry, "calls");
    set_row(json_set_object(object, "function"), dso, sym, &calls.itself);
    add_rows(json_set_array(object, "callers"), profile, &calls.callers);
    add_rows(json_set_array(object, "callees"), profile, &calls.callees);
}
