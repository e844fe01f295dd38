/* The keys that a report can be sorted by. Each is one row of the table in keys.c. */
#pragma once

#include "query/profile.h"

#define SORT_MAX_KEYS 16

/* A key belongs to a sample's task or to a frame, and has one of the two functions. */
struct sort_key {
    const char *name, *alias;
    const char *title; /* of its column */
    unsigned needs;
    bool is_text; /* its value is the id of a string, and not a number */
    int32_t (*of_task)(const struct label *label, uint16_t cpu);
    int32_t (*of_location)(const struct profile *profile, const struct code_location *location);
    bool is_path, is_symbol; /* which a screen shortens in ways of their own */
    bool is_unsigned;        /* all its values but -1 are */
    const char *other_alias; /* may be NULL */
};

struct sort_keys {
    const struct sort_key *all[SORT_MAX_KEYS];
    size_t count;
};

/* Each gives NULL after the last. The third has only the keys of a task. */
const struct sort_key *sort_key_at(size_t index);
const char *sort_key_name(size_t index);
const char *sort_task_key_name(size_t index);

/* Adds a key by its name or alias, in any letter case. A repeated key is ignored. */
int sort_keys_add(struct sort_keys *keys, const char *name, struct error *err);

unsigned sort_keys_needs(const struct sort_keys *keys);

/* The keys of a task that a query with these needs can tell. */
struct sort_keys sort_keys_of_tasks(unsigned needs);

/* A value for each key. Those that do not apply are 0. */
struct key_values {
    int32_t of[SORT_MAX_KEYS];
};

/* Numbers the distinct values of a set of keys: of its task keys, and apart from them, of its frame
 * keys. A row is then told by two small ids, however many keys there are. */
struct grouping {
    const struct profile *profile;
    struct sort_keys keys;
    bool has_task_keys, has_location_keys;
    TABLE(struct { struct key_values key; }) groups;
    TABLE(struct {
        uint64_t key;
        uint32_t group;
    }) of_task;
    uint32_t *of_location;
};

void grouping_init(struct grouping *grouping, const struct profile *profile,
                   const struct sort_keys *keys);
void grouping_free(struct grouping *grouping);

uint32_t grouping_of_cell(struct grouping *grouping, const struct cell *cell);

int32_t grouping_value(const struct grouping *grouping, uint32_t task_group,
                       uint32_t location_group, size_t key);

/* Orders two pairs of groups by their values, key by key. */
int grouping_compare(const struct grouping *grouping, uint32_t left_task, uint32_t left_location,
                     uint32_t right_task, uint32_t right_location);
