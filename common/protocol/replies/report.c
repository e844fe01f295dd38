#include "protocol/replies/replies.h"

static void add_keys(json_object *object, const struct grouping *grouping, uint32_t task_group,
                     uint32_t location_group, bool of_task, bool of_location) {
    for (size_t i = 0; i < grouping->keys.count; i++) {
        const struct sort_key *key = grouping->keys.all[i];
        if (!(key->of_location ? of_location : of_task))
            continue;
        int32_t value = grouping_value(grouping, task_group, location_group, i);
        if (key->is_text)
            json_set_text(object, key->name, profile_text(grouping->profile, (uint32_t)value));
        else
            json_set_int(object, key->name,
                         key->is_unsigned && value != -1 ? (int64_t)(uint32_t)value : value);
    }
}

json_object *reply_row(const struct histogram *histogram, const struct row *row, bool children) {
    json_object *object = json_object_new_object();
    add_keys(object, &histogram->grouping, row->key.task_group, row->key.location_group, true,
             true);
    json_set_uint(object, "samples", row->samples);
    json_set_uint(object, "self", row->self);
    if (children)
        json_set_uint(object, "children", row->children);
    size_t id = (size_t)(row - histogram->rows.items), count;
    if (id < histogram->times.len)
        reply_add_wall_times(object, &histogram->times.items[id]);
    const struct waker_sum *waker = waker_sums_of(&histogram->wakers, (uint32_t)id, &count);
    if (waker)
        reply_add_waker(object, &histogram->sites, waker);
    return object;
}

static void add_rows(json_object *entry, const struct histogram *histogram, uint32_t event,
                     const struct report_options *options) {
    const struct metadata *metadata = &histogram->grouping.profile->metadata;
    AUTO(vec_free) VEC(uint32_t) group = {};
    for (uint32_t i = event; i < metadata->events.len; i++)
        if (metadata->events.items[i].selected && metadata->events.items[i].leader == event)
            vec_push(&group, i);
    if (group.len < 2)
        group.len = 0;
    json_object *names = group.len ? json_set_array(entry, "group") : NULL;
    vec_foreach(member, &group)
        json_set_text(names, NULL, metadata->events.items[*member].name);

    AUTO(vec_free) struct ranked_rows ranked = histogram_rank(histogram, event, options->children);
    json_set_uint(entry, "row_count", ranked.all.len);
    if (options->limit)
        ranked.all.len = MIN(ranked.all.len, options->limit);
    json_object *rows = json_set_array(entry, "rows");
    vec_foreach(row, &ranked.all) {
        json_object *object = json_set(rows, NULL, reply_row(histogram, *row, options->children));
        json_object *values = group.len ? json_set_array(object, "group_self") : NULL;
        vec_foreach(member, &group) {
            struct row_key key = {*member, (*row)->key.task_group, (*row)->key.location_group};
            const struct row *beside = table_find(&histogram->rows, &key);
            json_set_uint(values, NULL, beside ? beside->self : 0);
        }
    }
}

static void add_tree(json_object *list, const struct profile *profile, uint32_t event,
                     const struct report_options *options) {
    AUTO(call_tree_free) struct call_tree tree;
    call_tree_build(&tree, profile, &options->keys, event, options->from_leaves, options->wakers,
                    options->min_share);
    uint32_t top = tree.grouping.has_task_keys ? 0 : 1;
    vec_foreach(node, &tree.nodes) {
        if (node->depth < top)
            continue;
        json_object *object = json_set_object(list, NULL);
        json_set_uint(object, "depth", node->depth - top);
        add_keys(object, &tree.grouping, node->key.group, node->key.group, node->depth == 0,
                 node->depth > 0);
        json_set_uint(object, "samples", node->samples);
        json_set_uint(object, "self", node->self);
        json_set_uint(object, "children", node->children);
    }
}

void reply_add_report(json_object *reply, const struct profile *profile,
                      const struct report_options *options) {
    struct sort_keys keys = options->keys;
    if (options->wakers)
        sort_keys_add(&keys, "waker", NULL);
    AUTO(histogram_free) struct histogram histogram;
    histogram_build(&histogram, profile, &keys, options->children);
    for (uint32_t event = 0; event < profile->metadata.events.len; event++) {
        json_object *entry = reply_event(reply, profile, event);
        if (entry)
            add_rows(entry, &histogram, event, options);
        if (entry && options->calls_sym)
            reply_add_calls(entry, profile, event, options->calls_dso, options->calls_sym);
        if (entry && options->tree)
            add_tree(json_set_array(entry, "tree"), profile, event, options);
    }
}
