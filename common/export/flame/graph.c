#include "export/flame/graph.h"

#include "base/radix_sort.h"
#include "base/text.h"
#include "export/problems.h"
#include "protocol/replies/replies.h"

const struct frame_style frame_styles[FRAME_KINDS] = {
    [FRAME_THREAD] = {"Thread", 222, 16},
    [FRAME_USER] = {"User", 30, 88},
    [FRAME_KERNEL] = {"Kernel", 208, 72},
    [FRAME_JIT] = {"JIT", 135, 46},
    [FRAME_BLOCKED] = {"Blocked", 268, 58},
    [FRAME_RUNNABLE] = {"Runnable", 338, 78},
    [FRAME_UNKNOWN] = {"Unknown", 40, 7},
    [FRAME_WAKER] = {"Waker", 178, 52},
    [FRAME_PYTHON] = {"Python", 92, 52},
    [FRAME_JAVA] = {"Java", 2, 66},
    [FRAME_JAVASCRIPT] = {"JavaScript", 56, 78},
    [FRAME_PHP] = {"PHP", 238, 56},
    [FRAME_RUBY] = {"Ruby", 304, 52},
};

_Static_assert(FRAME_KINDS - FRAME_PYTHON == LANGUAGES - LANGUAGE_PYTHON, "each has a colour");

struct flame_graph flame_graph_make(void) {
    struct flame_graph graph = {.about = json_object_new_object()};
    json_set_array(graph.about, "sides");
    return graph;
}

void flame_graph_free(struct flame_graph *graph) {
    json_object_put(graph->about);
    stack_tree_free(&graph->tree);
    table_free(&graph->cells);
    strings_free(&graph->text);
    table_free(&graph->frames);
    vec_free(&graph->nodes);
}

static enum frame_kind kind_of(const struct profile *profile,
                               const struct code_location *location) {
    const char *name = profile_text(profile, location->sym);
    if (location->flags & LOCATION_CAUSE)
        return streq(name, marker_name(MARKER_DISK)) ? FRAME_BLOCKED : FRAME_RUNNABLE;
    if (location->flags & (LOCATION_BLOCKED | LOCATION_RUNNABLE))
        return location->flags & LOCATION_BLOCKED ? FRAME_BLOCKED : FRAME_RUNNABLE;
    if (location->flags & LOCATION_WAKER)
        return FRAME_WAKER;
    if (location->language)
        return FRAME_PYTHON + location->language - LANGUAGE_PYTHON;
    if (location->flags & LOCATION_MARKER || streq(name, "[unknown]"))
        return FRAME_UNKNOWN;
    if (location->flags & LOCATION_KERNEL)
        return FRAME_KERNEL;
    return location->flags & LOCATION_JIT ? FRAME_JIT : FRAME_USER;
}

/* A word is the name, a tab, the kind as one character and the file. Printable text has no tab. */
static uint32_t intern_word(struct flame_graph *graph, const char *name, enum frame_kind kind,
                            const char *file) {
    AUTO(buffer_free) struct buffer word = {};
    text_append_printable(&word, name);
    buffer_printf(&word, "\t%c", '0' + kind);
    text_append_printable(&word, file);
    return strings_intern(&graph->tree.words, buffer_text(&word));
}

static uint32_t intern_frame(struct flame_graph *graph, const char *word) {
    const char *tab = strchr(word, '\t');
    struct flame_frame frame = {.kind = (uint32_t)(tab[1] - '0')};
    frame.name = strings_intern_bytes(&graph->text, word, (size_t)(tab - word));
    frame.file = strings_intern(&graph->text, tab + 2);
    return table_intern(&graph->frames, &frame);
}

static void set_printable(json_object *parent, const char *key, const char *text) {
    AUTO(buffer_free) struct buffer printable = {};
    text_append_printable(&printable, text);
    json_set_text(parent, key, buffer_text(&printable));
}

static json_object *describe(struct flame_graph *graph, const struct profile *profile,
                             uint32_t event, const char *title) {
    struct event_info info = {.name = "", .unit = "ns"};
    if (event < profile->metadata.events.len)
        info = profile->metadata.events.items[event];
    set_printable(graph->about, "event", info.name);
    json_set_text(graph->about, "unit", info.unit);

    json_object *side = json_set_object(json_get(graph->about, "sides"), NULL);
    set_printable(side, "title", title);
    json_set_uint(side, "samples", info.samples);
    json_set_uint(side, "total", info.total);
    reply_add_common(side, profile);
    AUTO(problems_free) struct problems problems = problems_find(json_get(side, "quality"));
    json_object *lines = json_set_array(side, "problems");
    vec_foreach(line, &problems.lines)
        set_printable(lines, NULL, *line);
    return side;
}

json_object *flame_graph_add(struct flame_graph *graph, const struct profile *profile,
                             uint32_t event, const char *title, unsigned details,
                             uint32_t first_column) {
    AUTO_FREE uint32_t *of_location = xnew(uint32_t, profile->locations.len);
    for (uint32_t id = 0; id < profile->locations.len; id++) {
        const struct code_location *location = profile_location(profile, id);
        bool has_file = details & FLAME_FILES && !(location->flags & LOCATION_MARKER);
        of_location[id] =
            intern_word(graph, profile_text(profile, location->sym), kind_of(profile, location),
                        has_file ? profile_text(profile, location->dso) : "");
    }
    AUTO_FREE uint32_t *of_label = xnew(uint32_t, profile->labels.len);
    for (uint32_t id = 0; id < profile->labels.len; id++)
        of_label[id] = intern_word(
            graph, profile_text(profile, profile_task_name(profile, profile_label(profile, id))),
            FRAME_THREAD, "");

    AUTO_FREE uint32_t *of_cell = stack_tree_add(&graph->tree, profile, event, of_location,
                                                 details & FLAME_THREADS ? of_label : NULL);
    struct cell_queue queue = {&graph->cells};
    vec_foreach(cell, &profile->cells) {
        struct cell_key key = {.stack = of_cell[cell - profile->cells.items],
                               .bucket = first_column + cell->key.bucket};
        if (cell->key.event == event)
            cell_queue_add(&queue, key, cell->samples, cell->period);
    }
    cell_queue_flush(&queue);
    return describe(graph, profile, event, title);
}

static uint64_t place_of(const void *cell) {
    const struct cell_key *key = &((const struct cell *)cell)->key;
    return (uint64_t)key->stack << 32 | key->bucket;
}

static void put_in_order(struct flame_graph *graph) {
    hash_index_free(&graph->tree.nodes.index);
    hash_index_free(&graph->cells.index);
    stack_tree_link(&graph->tree);
    const struct word_node *nodes = graph->tree.nodes.items;
    AUTO_FREE uint32_t *position = xnew(uint32_t, graph->tree.nodes.len);
    AUTO_FREE uint32_t *frame_of_word = xnew(uint32_t, graph->tree.words.all.len);
    vec_push(&graph->nodes, {intern_frame(graph, "all\t0")});

    for (uint32_t id = nodes[STACK_TREE_ROOT].first_child; id;) {
        uint32_t word = nodes[id].key.word, parent = position[nodes[id].key.parent];
        if (!frame_of_word[word])
            frame_of_word[word] = intern_frame(graph, strings_text(&graph->tree.words, word));
        position[id] = (uint32_t)graph->nodes.len;
        vec_push(&graph->nodes,
                 {frame_of_word[word], parent, graph->nodes.items[parent].depth + 1});
        uint32_t next = nodes[id].first_child;
        for (; id && !next; id = nodes[id].key.parent)
            next = nodes[id].next_sibling;
        id = next;
    }
    vec_foreach(cell, &graph->cells)
        cell->key.stack = position[cell->key.stack];
    vec_radix_sort(&graph->cells, place_of);
}

int flame_graph_send(struct flame_graph *graph, flame_writer *write,
                     const struct observer *observer, struct error *err) {
    AUTO(output_free) struct output output = {observer, .is_text = true};
    put_in_order(graph);
    int r = write(graph, &output, err);
    return r < 0 ? r : output_flush(&output, err);
}
