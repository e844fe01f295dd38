/* The flame graph as a still picture. It has no script and no style sheet, so that trackers and
 * image tools take it, and its font is fixed in width, so that labels can be cut to fit. */
#include "base/human.h"
#include "export/flame/graph.h"

#define WIDTH 1200
#define MARGIN 12
#define INNER_WIDTH (WIDTH - 2 * MARGIN)
#define ROW_HEIGHT 18
#define COLUMN_WIDTH 6.7 /* of a character */
#define NARROWEST 0.25   /* of the boxes that are drawn */

struct box {
    uint64_t total;
    double x, next_x; /* where it starts, and where its next child will */
};

/* All text enters the document here, whoever made it. It must be printable, and then holds nothing
 * else that XML forbids but U+FFFE and U+FFFF. */
static void put_element(struct buffer *out, const char *tag, const char *attributes,
                        const char *text) {
    buffer_printf(out, "<%s%s>", tag, attributes);
    for (const char *at = text; *at; at++) {
        if (strchr("<>&\"'", *at)) {
            buffer_printf(out, "&#%d;", *at);
        } else if (after_prefix(at, "\xef\xbf\xbe") || after_prefix(at, "\xef\xbf\xbf")) {
            buffer_put_text(out, "\xef\xbf\xbd");
            at += 2;
        } else {
            buffer_put_u8(out, (uint8_t)*at);
        }
    }
    buffer_printf(out, "</%s>", tag);
}

/* In bytes. A character of three bytes or more may be a wide one. */
static size_t fitting_length(const char *text, size_t columns) {
    const uint8_t *at = (const uint8_t *)text;
    for (size_t used = 0; *at; at++) {
        used += (*at < 0x80 || *at >= 0xc0) + (*at >= 0xe0);
        if (used > columns)
            break;
    }
    return (size_t)((const char *)at - text);
}

static void put_text(struct buffer *out, double x, unsigned row, double width,
                     const char *attributes, const char *text) {
    size_t columns = (size_t)MAX(width / COLUMN_WIDTH, 0);
    if (columns < 3)
        return;
    size_t length = fitting_length(text, columns);
    bool is_cut = text[length] != '\0';
    AUTO_FREE char *all =
        xasprintf(" x=\"%.1f\" y=\"%u\"%s", x, MARGIN + row * ROW_HEIGHT + 13, attributes);
    AUTO_FREE char *shown =
        xasprintf("%.*s%s", (int)(is_cut ? fitting_length(text, columns - 1) : length), text,
                  is_cut ? "…" : "");
    put_element(out, "text", all, shown);
}

/* A line on quality ends in its cause or its cure, so it is wrapped. Returns the next free row. */
static unsigned put_problem(struct buffer *out, unsigned row, const char *text) {
    while (*text) {
        size_t length = fitting_length(text, (size_t)(INNER_WIDTH / COLUMN_WIDTH));
        const char *space = text[length] ? memrchr(text, ' ', length) : NULL;
        length = space ? (size_t)(space - text) + 1 : length;
        AUTO_FREE char *line = xasprintf("%.*s", (int)length, text);
        put_text(out, MARGIN, row++, INNER_WIDTH, " fill=\"#9a5b00\"", line);
        text += length;
    }
    return row;
}

static void put_rect(struct buffer *out, double x, unsigned row, double width,
                     const struct flame_frame *frame, uint32_t shade) {
    const struct frame_style *style = &frame_styles[frame->kind];
    buffer_printf(out,
                  "<rect x=\"%.2f\" y=\"%u\" width=\"%.2f\" height=\"%d\" rx=\"2\" "
                  "fill=\"hsl(%d,%d%%,%u%%)\"/>",
                  x, MARGIN + row * ROW_HEIGHT, width - MIN(width / 4, 1), ROW_HEIGHT - 1,
                  style->hue + (int)(shade % 17) - 8, style->saturation, 70 + shade / 17 % 9);
}

/* Returns the number of rows that it takes. */
static unsigned put_heading(const struct flame_graph *graph, struct buffer *out) {
    const json_object *side = json_at(json_get(graph->about, "sides"), 0);
    const json_object *window = json_get(side, "window"), *problems = json_get(side, "problems");
    const char *unit = json_get_text(graph->about, "unit", "");
    AUTO_FREE char *summary =
        xasprintf("%s: %s%s in %s; %s recorded, %s", json_get_text(graph->about, "event", ""),
                  human_amount(json_get_int(side, "total", 0), unit).text,
                  streq(unit, "events") ? " events" : "",
                  human_counted(json_get_int(side, "samples", 0), "sample").text,
                  human_duration(json_get_int(side, "recorded_ns", 0)).text,
                  json_get_bool(window, "wall_clock", true)
                      ? human_span(json_get_int(window, "since_usec", 0),
                                   json_get_int(window, "until_usec", 0))
                            .text
                      : "at an unknown time");

    unsigned row = 0;
    put_text(out, MARGIN, row++, INNER_WIDTH / 2.0, " font-size=\"15\" font-weight=\"bold\"",
             json_get_text(side, "title", ""));
    put_text(out, MARGIN, row++, INNER_WIDTH, " fill=\"#59636e\"", summary);
    for (size_t i = 0; i < json_length(problems); i++)
        row = put_problem(out, row, json_object_get_string(json_at(problems, i)));
    buffer_put_u8(out, '\n');
    return row + 1;
}

static void put_legend(const struct flame_graph *graph, unsigned row, struct buffer *out) {
    bool is_used[FRAME_KINDS] = {};
    vec_foreach(frame, &graph->frames)
        is_used[frame->key.kind] = true;
    double x = MARGIN;
    for (uint32_t kind = 0; kind < FRAME_KINDS; kind++) {
        if (!is_used[kind])
            continue;
        put_rect(out, x, row, ROW_HEIGHT, &(struct flame_frame){.kind = kind}, 8);
        put_text(out, x + ROW_HEIGHT + 4, row, INNER_WIDTH, "", frame_styles[kind].label);
        x += 2 * ROW_HEIGHT + 4 + COLUMN_WIDTH * (double)strlen(frame_styles[kind].label);
    }
}

static double box_width(const struct box *boxes, size_t id) {
    if (id == 0)
        return INNER_WIDTH;
    return boxes[0].total ? INNER_WIDTH * (double)boxes[id].total / (double)boxes[0].total : 0;
}

static void put_box(const struct flame_graph *graph, const struct box *boxes, size_t id,
                    unsigned top_row, struct buffer *out) {
    const struct flame_node *node = &graph->nodes.items[id];
    const struct flame_frame *frame = &graph->frames.items[node->frame].key;
    const char *name = strings_text(&graph->text, frame->name);
    int64_t total = (int64_t)boxes[id].total;
    AUTO_FREE char *title = xasprintf(
        "%s (%s, %s)", name, human_amount(total, json_get_text(graph->about, "unit", "")).text,
        total ? human_percent(total, (int64_t)boxes[0].total).text : "no samples");
    buffer_put_text(out, "<g>");
    put_element(out, "title", "", title);
    put_rect(out, boxes[id].x, top_row + node->depth, box_width(boxes, id), frame,
             hash_bytes(name, strlen(name)));
    put_text(out, boxes[id].x + 4, top_row + node->depth, box_width(boxes, id) - 7, "", name);
    buffer_put_text(out, "</g>\n");
}

/* Returns the depth of the deepest box that is drawn. */
static uint32_t lay_out(const struct flame_graph *graph, struct box *boxes) {
    const struct flame_node *nodes = graph->nodes.items;
    vec_foreach(cell, &graph->cells)
        boxes[cell->key.stack].total += cell->period;
    for (size_t id = graph->nodes.len - 1; id > 0; id--)
        boxes[nodes[id].parent].total += boxes[id].total;
    uint32_t depth = 0;
    boxes[0].x = boxes[0].next_x = MARGIN;
    for (size_t id = 1; id < graph->nodes.len; id++) {
        boxes[id].x = boxes[id].next_x = boxes[nodes[id].parent].next_x;
        boxes[nodes[id].parent].next_x += box_width(boxes, id);
        if (box_width(boxes, id) >= NARROWEST)
            depth = MAX(depth, nodes[id].depth);
    }
    return depth;
}

int flame_write_svg(const struct flame_graph *graph, struct output *output, struct error *err) {
    AUTO_FREE struct box *boxes = xnew(struct box, graph->nodes.len);
    AUTO(buffer_free) struct buffer heading = {};
    struct buffer *out = &output->pending;
    unsigned top_row = put_heading(graph, &heading);
    unsigned legend_row = top_row + lay_out(graph, boxes) + 2;
    unsigned height = (legend_row + 1) * ROW_HEIGHT + 2 * MARGIN;
    buffer_printf(out,
                  "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
                  "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%u\" "
                  "viewBox=\"0 0 %d %u\" font-size=\"11\" fill=\"#1c2128\" "
                  "font-family=\"Menlo, Consolas, DejaVu Sans Mono, monospace\">\n"
                  "<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n%s",
                  WIDTH, height, WIDTH, height, buffer_text(&heading));
    for (size_t id = 0; id < graph->nodes.len; id++) {
        if (box_width(boxes, id) < NARROWEST)
            continue;
        put_box(graph, boxes, id, top_row, out);
        int r = output_pause(output, err);
        if (r < 0)
            return r;
    }
    put_legend(graph, legend_row, out);
    buffer_put_text(out, "\n</svg>\n");
    return 0;
}
