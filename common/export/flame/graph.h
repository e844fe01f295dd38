/* What a flame graph draws, whether as a page or as a picture: a tree of frames, and the samples
 * that end in each. Those are kept apart by column: a slice of time, or a side of a comparison. */
#pragma once

#include "base/json.h"
#include "export/output.h"
#include "export/stack_tree.h"

enum frame_kind {
    FRAME_THREAD,
    FRAME_USER,
    FRAME_KERNEL,
    FRAME_JIT,
    FRAME_BLOCKED,
    FRAME_RUNNABLE,
    FRAME_UNKNOWN,
    FRAME_WAKER,
    FRAME_PYTHON, /* and the other languages, in their order */
    FRAME_JAVA,
    FRAME_JAVASCRIPT,
    FRAME_PHP,
    FRAME_RUBY,
    FRAME_KINDS,
};

struct frame_style {
    const char *label;
    int hue, saturation; /* as in CSS */
};

extern const struct frame_style frame_styles[FRAME_KINDS];

/* The texts are printable, and are ids in the graph's `text`. */
struct flame_frame {
    uint32_t name, file, kind;
};

struct flame_node {
    uint32_t frame, parent, depth;
};

struct flame_graph {
    json_object *about; /* the `About` of page/profile.js, less what the writers add */
    struct stack_tree tree;
    cell_table cells; /* a cell's stack is its node, and its bucket is its column */

    /* For the writers. Node 0 is the root, and each subtree follows its node. */
    struct strings text;
    TABLE(struct { struct flame_frame key; }) frames;
    VEC(struct flame_node) nodes;
};

/* What tells frames apart, beside their function's name. */
enum flame_detail {
    FLAME_THREADS = 1 << 0,
    FLAME_FILES = 1 << 1,
};

struct flame_graph flame_graph_make(void);
void flame_graph_free(struct flame_graph *graph);

/* Adds one event of a profile, whose buckets are the columns from `first_column` on. Returns the
 * entry that it gets in the `sides` of `about`. */
json_object *flame_graph_add(struct flame_graph *graph, const struct profile *profile,
                             uint32_t event, const char *title, unsigned details,
                             uint32_t first_column);

/* Gets the nodes in order, and the cells by node and column. */
typedef int flame_writer(const struct flame_graph *graph, struct output *output, struct error *err);

flame_writer flame_write_stacks, flame_write_html, flame_write_svg;

/* Writes the graph to the observer. Nothing can be added afterwards. */
int flame_graph_send(struct flame_graph *graph, flame_writer *write,
                     const struct observer *observer, struct error *err);
