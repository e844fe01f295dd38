/* The flame graph as the data that the page reads. docs/web.md has the format. */
#include "export/flame/graph.h"

/* Numbers are written five bits to a character, the lowest first, from the 64 characters that
 * start at '?'. The upper 32 of them say that more follow. None of them can end an element. */
#define DIGIT_BASE '?'
#define DIGIT_BITS 5
#define DIGIT_MORE (1U << DIGIT_BITS)
#define NODES_PER_LINE 256

static void put_number(struct buffer *out, uint64_t value) {
    for (; value >= DIGIT_MORE; value >>= DIGIT_BITS)
        buffer_put_u8(out, (uint8_t)(DIGIT_BASE + DIGIT_MORE + value % DIGIT_MORE));
    buffer_put_u8(out, (uint8_t)(DIGIT_BASE + value));
}

/* Without a '<', no name can end the element or open a comment in it. */
static void put_json(struct buffer *out, json_object *value) {
    for (const char *at = json_format(value); *at; at++) {
        if (*at == '<')
            buffer_put_text(out, "\\u003c");
        else
            buffer_put_u8(out, (uint8_t)*at);
    }
}

/* A clock's samples all have one period, which then need not be repeated. */
static uint64_t common_period(const struct flame_graph *graph) {
    const struct cell *first = graph->cells.items;
    return graph->cells.len && first->samples ? first->period / first->samples : 0;
}

static void put_about(const struct flame_graph *graph, struct output *output) {
    json_object *kinds = json_set_array(graph->about, "kinds");
    for (const struct frame_style *style = frame_styles; style < frame_styles + FRAME_KINDS;
         style++) {
        json_object *kind = json_set_object(kinds, NULL);
        json_set_text(kind, "label", style->label);
        json_set_int(kind, "hue", style->hue);
        json_set_int(kind, "saturation", style->saturation);
    }
    json_object *counts = json_set_object(graph->about, "counts");
    json_set_uint(counts, "frames", graph->frames.len);
    json_set_uint(counts, "nodes", graph->nodes.len);
    json_set_uint(counts, "cells", graph->cells.len);
    json_set_uint(graph->about, "period", common_period(graph));
    put_json(&output->pending, graph->about);
    buffer_put_u8(&output->pending, '\n');
}

static int put_texts(const struct flame_graph *graph, struct output *output, struct error *err) {
    int r = 0;
    for (uint32_t id = 0; r >= 0 && id < graph->text.all.len; id++) {
        AUTO_JSON json_object *text = json_text(strings_text(&graph->text, id));
        buffer_put_u8(&output->pending, id ? ',' : '[');
        put_json(&output->pending, text);
        buffer_put_u8(&output->pending, '\n');
        r = output_pause(output, err);
    }
    buffer_put_text(&output->pending, "]\n\n");
    return r;
}

/* Returns the first cell of the next node. */
static size_t put_node(const struct flame_graph *graph, uint32_t id, size_t first,
                       struct buffer *out) {
    const struct flame_node *node = &graph->nodes.items[id];
    const struct cell *cells = graph->cells.items;
    size_t end = first;
    while (end < graph->cells.len && cells[end].key.stack == id)
        end++;
    put_number(out, (uint64_t)(node[-1].depth + 1 - node->depth) * 2 + (end > first));
    put_number(out, node->frame);
    if (end > first)
        put_number(out, end - first);
    for (size_t i = first; i < end; i++) {
        bool is_unusual = cells[i].period != cells[i].samples * common_period(graph);
        put_number(out, cells[i].key.bucket - (i > first ? cells[i - 1].key.bucket : 0));
        put_number(out, cells[i].samples * 2 + is_unusual);
        if (is_unusual)
            put_number(out, cells[i].period);
    }
    return end;
}

static int put_numbers(const struct flame_graph *graph, struct output *output, struct error *err) {
    struct buffer *out = &output->pending;
    vec_foreach(frame, &graph->frames) {
        put_number(out, frame->key.name);
        put_number(out, frame->key.file);
        put_number(out, frame->key.kind);
    }
    int r = 0;
    size_t cell = 0;
    for (uint32_t id = 1; r >= 0 && id < graph->nodes.len; id++) {
        cell = put_node(graph, id, cell, out);
        if (id % NODES_PER_LINE == 0) {
            buffer_put_u8(out, '\n');
            r = output_pause(output, err);
        }
    }
    return r;
}

int flame_write_stacks(const struct flame_graph *graph, struct output *output, struct error *err) {
    put_about(graph, output);
    int r = put_texts(graph, output, err);
    if (r >= 0)
        r = put_numbers(graph, output, err);
    buffer_put_u8(&output->pending, '\n');
    return r;
}
