/* Call trees. Stacks are deep and mostly unbranched, so only a fork indents: a node's only child
 * stands directly below it. */
#include "base/human.h"
#include "show/profile.h"

struct shape {
    bool has_later_sibling, is_only_child;
};

static size_t node_depth(const json_object *tree, size_t index, size_t deepest) {
    return MIN((size_t)json_get_int(json_at(tree, index), "depth", 0), deepest);
}

static struct shape *find_shapes(const json_object *tree) {
    struct shape *shapes = xnew(struct shape, json_length(tree));
    AUTO(vec_free) VEC(size_t) path = {};
    for (size_t i = 0; i < json_length(tree); i++) {
        size_t depth = node_depth(tree, i, path.len);
        shapes[i].is_only_child = depth == path.len;
        if (depth < path.len)
            shapes[path.items[depth]] = (struct shape){.has_later_sibling = true};
        path.len = depth;
        vec_push(&path, i);
    }
    return shapes;
}

static void add_label(struct grid *grid, const json_object *node) {
    AUTO(buffer_free) struct buffer label = {};
    const struct sort_key *key;
    for (size_t i = 0; (key = sort_key_at(i)); i++) {
        const char *text = json_object_get_string(json_get(node, key->name));
        if (!text || key->is_path)
            continue;
        buffer_put_text(&label, label.len ? ", " : "");
        if (!key->is_text)
            buffer_printf(&label, "%s ", key->name);
        buffer_put_text(&label, text);
    }
    bool is_root = json_get_int(node, "depth", 0) == 0;
    grid_add(grid, is_root ? STYLE_BOLD : STYLE_PLAIN, buffer_text(&label));
}

void profile_print_tree(struct screen *screen, const json_object *event, bool of_callers) {
    const json_object *tree = json_get(event, "tree");
    int64_t total = json_get_int(event, "total", 0);
    AUTO_FREE struct shape *shapes = find_shapes(tree);
    AUTO(vec_free) VEC(size_t) lead_bytes = {}; /* what each open node hands to its children */
    AUTO(buffer_free) struct buffer lead = {};
    AUTO(grid_free) struct grid grid = {};
    grid_number_column(&grid, "Children");
    grid_number_column(&grid, "Self");
    grid_text_column(&grid, "File", shorten_end);
    grid_text_column(&grid,
                     of_callers ? "Function, then its callers" : "Function, then its callees",
                     shorten_symbol);

    for (size_t i = 0; i < json_length(tree); i++) {
        const json_object *node = json_at(tree, i);
        int64_t self = json_get_int(node, "self", 0);
        profile_add_share(&grid, json_get_int(node, "children", 0), total);
        grid_add(&grid, STYLE_PLAIN, self ? human_percent(self, total).text : "");
        grid_add(&grid, STYLE_DIM, profile_file_name(screen, json_get_text(node, "dso", "")));
        add_label(&grid, node);

        lead_bytes.len = node_depth(tree, i, lead_bytes.len);
        bool is_root = lead_bytes.len == 0, forks = !is_root && !shapes[i].is_only_child;
        size_t inherited = is_root ? 0 : *vec_last(&lead_bytes);
        lead.len = inherited;
        if (forks)
            buffer_put_text(&lead, shapes[i].has_later_sibling ? "|-" : "`-");
        grid_lead(&grid, buffer_text(&lead));
        lead.len = inherited;
        if (forks || is_root)
            buffer_put_text(&lead, forks && shapes[i].has_later_sibling ? "| " : "  ");
        vec_push(&lead_bytes, lead.len);
    }
    grid_print(&grid, screen);
}
