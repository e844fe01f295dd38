#include "store/levels.h"

static bool includes(const struct listed_slice *wider, const struct listed_slice *slice) {
    /* The time guards a slice that somebody has copied in, with a number that was in use. */
    return wider && slice_last_sequence(&slice->name) <= slice_last_sequence(&wider->name) &&
           (slice->name.level || (slice->name.start_usec >= wider->name.start_usec &&
                                  slice->name.start_usec <= slice_until_usec(&wider->name)));
}

/* Finer slices are deleted from the oldest on. If somebody else has deleted a later one, those
 * before it are of no more use than if they had gone too. */
static int64_t finer_from_usec(const struct slice_levels *levels, size_t position) {
    const struct listed_slice *all = levels->all.items, *hours = &all[position];
    uint64_t next = hours->name.sequence;
    int64_t from_usec = INT64_MIN;
    for (size_t i = position + 1; i < levels->all.len; i++) {
        if (all[i].name.sequence > slice_last_sequence(&hours->name))
            break;
        if (all[i].roll_up != position)
            continue;
        if (all[i].name.sequence != next)
            from_usec = all[i].name.start_usec;
        next = slice_last_sequence(&all[i].name) + 1;
    }
    return next > slice_last_sequence(&hours->name) ? from_usec : slice_until_usec(&hours->name);
}

void levels_relate(struct slice_levels *levels) {
    const struct listed_slice *hours = NULL, *compacted = NULL;
    vec_foreach(slice, &levels->all) {
        enum slice_level level = slice->name.level;
        *slice = (struct listed_slice){slice->name, slice->size_bytes,
                                       includes(level == LEVEL_HOURS ? hours : compacted, slice),
                                       NO_ROLL_UP, INT64_MIN};
        if (slice->is_superseded)
            continue;
        if (level != LEVEL_HOURS && includes(hours, slice))
            slice->roll_up = (size_t)(hours - levels->all.items);
        if (level == LEVEL_MINUTES)
            slice->coarse_until_usec = slice_until_usec(&slice->name);
        if (level != LEVEL_RECORDED)
            *(level == LEVEL_HOURS ? &hours : &compacted) = slice;
    }
    vec_foreach(slice, &levels->all) {
        if (slice->name.level == LEVEL_HOURS && !slice->is_superseded)
            slice->coarse_until_usec = finer_from_usec(levels, (size_t)(slice - levels->all.items));
    }
}

int64_t levels_start_usec(const struct slice_levels *levels) {
    int64_t start_usec = INT64_MAX;
    vec_foreach(slice, &levels->all)
        start_usec = slice->is_superseded ? start_usec : MIN(start_usec, slice->name.start_usec);
    return start_usec;
}

int levels_list(struct tree *tree, struct slice_levels *ret, struct error *err) {
    AUTO(vec_free) struct slice_names names = {};
    int r = slice_list(tree, &names, err);
    if (r < 0)
        return r;
    *ret = (struct slice_levels){};
    vec_foreach(name, &names.all)
        vec_push(&ret->all, {*name});
    levels_relate(ret);
    return 0;
}
