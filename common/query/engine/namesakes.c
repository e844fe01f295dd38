#include "query/engine/namesakes.h"

/* The functions that have one name in one file. Sides are the profiles. */
struct group {
    struct group_key {
        uint32_t file, name;
    } key;
    uint32_t of_side[2], shared; /* how many first lines there are */
};

struct first_line {
    struct line_key {
        uint32_t group, line;
    } key;
    unsigned sides; /* a bit for each that has it */
};

struct line_counts {
    struct strings text;
    TABLE(struct group) groups;
    TABLE(struct first_line) lines;
};

static uint32_t group_of(struct line_counts *counts, const struct profile *profile,
                         const struct code_location *location) {
    struct group_key key = {strings_intern(&counts->text, profile_text(profile, location->dso))};
    key.name = strings_intern(&counts->text, profile_text(profile, location->sym));
    return table_intern(&counts->groups, &key);
}

static void count_lines(struct line_counts *counts, const struct profile *profile, unsigned side) {
    vec_foreach(location, &profile->locations) {
        if (!location->key.first_line)
            continue;
        struct line_key key = {group_of(counts, profile, &location->key), location->key.first_line};
        unsigned *sides = &table_put(&counts->lines, &key, NULL)->sides;
        if (*sides & 1U << side)
            continue;
        counts->groups.items[key.group].of_side[side]++;
        counts->groups.items[key.group].shared += *sides != 0;
        *sides |= 1U << side;
    }
}

void namesakes_rename(struct profile *const *profiles, size_t count) {
    struct line_counts counts = {};
    for (unsigned side = 0; side < count; side++)
        count_lines(&counts, profiles[side], side);

    /* Lines have moved if each side has one that the other lacks. */
    AUTO_FREE bool *has_moved = xnew(bool, counts.text.all.len + 1);
    vec_foreach(group, &counts.groups)
        has_moved[group->key.file] |= group->shared < MIN(group->of_side[0], group->of_side[1]);

    for (unsigned side = 0; side < count && counts.lines.len > counts.groups.len; side++) {
        struct profile *profile = profiles[side];
        vec_foreach(location, &profile->locations) {
            if (!location->key.first_line)
                continue;
            uint32_t id = group_of(&counts, profile, &location->key);
            const struct group *group = &counts.groups.items[id];
            if (MAX(group->of_side[0], group->of_side[1]) < 2 || has_moved[group->key.file])
                continue;
            AUTO_FREE char *title = namesake_title(profile, &location->key);
            location->key.sym = strings_intern(&profile->strings, title);
        }
    }
    strings_free(&counts.text);
    table_free(&counts.groups);
    table_free(&counts.lines);
}
