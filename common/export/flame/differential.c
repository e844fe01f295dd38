#include "export/flame/differential.h"

/* The frames of a chain without a fork have the same samples, and so are one test. */
static double limit_of_nodes(const struct flame_graph *graph, const struct diff *diff) {
    const struct word_node *nodes = graph->tree.nodes.items;
    AUTO_FREE double(*amounts)[DIFF_SIDES] = xcalloc(graph->tree.nodes.len, sizeof(*amounts));
    vec_foreach(cell, &graph->cells)
        amounts[cell->key.stack][cell->key.bucket] +=
            (double)cell->period * diff->scales[cell->key.bucket];
    for (size_t id = graph->tree.nodes.len - 1; id > STACK_TREE_ROOT; id--)
        for (enum diff_side side = 0; side < DIFF_SIDES; side++)
            amounts[nodes[id].key.parent][side] += amounts[id][side];

    struct noise noise = diff->noise;
    for (size_t id = 0; id < graph->tree.nodes.len; id++) {
        const double *own = amounts[id], *parent = amounts[nodes[id].key.parent];
        if (id == STACK_TREE_ROOT || own[DIFF_BEFORE] < parent[DIFF_BEFORE] ||
            own[DIFF_AFTER] < parent[DIFF_AFTER])
            noise_add_test(&noise, own);
    }
    return noise_limit(&noise);
}

int export_flame_diff(const struct diff *diff, const char *const titles[DIFF_SIDES],
                      flame_writer *write, const struct observer *observer, struct error *err) {
    /* Two builds may differ in their names, so these tell frames apart only if they do rows. */
    unsigned details = 0;
    for (size_t i = 0; i < diff->options.keys.count; i++) {
        const char *key = diff->options.keys.all[i]->name;
        details |= (streq(key, "comm") || streq(key, "title") ? FLAME_THREADS : 0) |
                   (streq(key, "dso") ? FLAME_FILES : 0);
    }
    AUTO(flame_graph_free) struct flame_graph graph = flame_graph_make();
    for (enum diff_side side = 0; side < DIFF_SIDES; side++) {
        json_object *about = flame_graph_add(&graph, diff->profiles[side], diff->events[side],
                                             titles[side], details, side);
        json_set_double(about, "scale", diff->scales[side]);
        json_set_double(about, "worth", diff->noise.worth[side]);
    }
    json_object *comparison = json_set_object(graph.about, "comparison");
    json_set_text(comparison, "basis", diff->basis == DIFF_RATE ? "rate" : "total");
    json_set_double(comparison, "noise_limit", limit_of_nodes(&graph, diff));
    json_set_double(comparison, "min_change", diff->options.min_change);
    return flame_graph_send(&graph, write, observer, err);
}
