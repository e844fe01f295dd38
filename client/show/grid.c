#include "show/grid.h"

#include <stdio.h>

#include "base/text.h"

#define GAP_COLUMNS 2
#define NARROWEST_COLUMNS 8

/* Into a file or a pipe nothing is cut, but one long name must not widen every row. */
#define WIDEST_PADDING_COLUMNS 100

static const char *keep(struct grid *grid, const char *text) {
    AUTO(buffer_free) struct buffer printable = {};
    text_append_printable(&printable, text);
    const char *start = buffer_text(&printable);
    return arena_copy_text(&grid->arena, start, printable.len);
}

void grid_number_column(struct grid *grid, const char *title) {
    vec_push(&grid->columns, (struct grid_column){.title = keep(grid, title), .is_number = true});
}

void grid_text_column(struct grid *grid, const char *title, shorten_fn shorten) {
    vec_push(&grid->columns, (struct grid_column){.title = keep(grid, title), .shorten = shorten});
}

void grid_add(struct grid *grid, enum style style, const char *text) {
    vec_push(&grid->cells, (struct grid_cell){"", keep(grid, text), style});
}

void grid_add_int(struct grid *grid, int64_t value) {
    char text[24];
    snprintf(text, sizeof(text), "%" PRId64, value);
    grid_add(grid, STYLE_PLAIN, text);
}

void grid_lead(struct grid *grid, const char *lead) {
    vec_last(&grid->cells)->lead = keep(grid, lead);
}

/* Returns the width of a whole row. */
static size_t measure(struct grid *grid, size_t widest) {
    size_t total = 0;
    for (size_t i = 0; i < grid->columns.len; i++) {
        struct grid_column *column = &grid->columns.items[i];
        column->width = screen_width(column->title);
        for (size_t at = i; at < grid->cells.len; at += grid->columns.len) {
            const struct grid_cell *cell = &grid->cells.items[at];
            size_t width = screen_width(cell->lead) + screen_width(cell->text);
            column->width = MAX(column->width, MIN(width, widest));
        }
        total += column->width + (i ? GAP_COLUMNS : 0);
    }
    return total;
}

/* A function's name is what the reader came for, so it gets twice the room of other text. */
static size_t claim(const struct grid_column *column) {
    if (!column->shorten || column->width <= NARROWEST_COLUMNS)
        return 0;
    return column->shorten == shorten_symbol ? column->width / 2 : column->width;
}

static void narrow(struct grid *grid, size_t total, size_t columns) {
    for (; total > columns; total--) {
        struct grid_column *widest = grid->columns.items;
        vec_foreach(column, &grid->columns)
            if (claim(column) > claim(widest))
                widest = column;
        if (!claim(widest))
            return;
        widest->width--;
    }
}

static void print_cell(struct screen *screen, const struct grid_column *column,
                       const struct grid_cell *cell, bool may_shorten) {
    AUTO(buffer_free) struct buffer text = {};
    buffer_put_text(&text, cell->text);
    const char *lead = cell->lead;
    size_t lead_width = screen_width(lead);
    if (may_shorten && column->shorten) {
        size_t name_width = MIN(screen_width(cell->text), column->width / 2);
        if (lead_width > column->width - name_width) {
            lead += screen_fitting_bytes(lead, lead_width - (column->width - name_width));
            lead_width = screen_width(lead);
        }
        column->shorten(&text, column->width - MIN(lead_width, column->width));
    }
    size_t width = lead_width + screen_width(buffer_text(&text));
    size_t padding = column->width - MIN(width, column->width);
    screen_pad(screen, column->is_number ? padding : 0);
    if (*lead)
        screen_print(screen, STYLE_DIM, "%s", lead);
    screen_print(screen, cell->style, "%s", buffer_text(&text));
    screen_pad(screen, (column->is_number ? 0 : padding) + GAP_COLUMNS);
}

/* Returns whether the columns are where they were. */
static bool keep_widths(struct grid *grid, struct grid_run *run) {
    bool is_same = run->widths.len == grid->columns.len;
    vec_resize(&run->widths, grid->columns.len);
    for (size_t i = 0; i < grid->columns.len; i++) {
        size_t *own = &grid->columns.items[i].width, *before = &run->widths.items[i];
        /* With room to spare, since figures vary in length from one part to the next. */
        if (*own > *before) {
            is_same = false;
            *before = *own + GAP_COLUMNS;
        }
        *own = *before;
    }
    return is_same;
}

void grid_print(struct grid *grid, struct screen *screen) {
    grid_print_more(grid, screen, NULL);
}

void grid_print_more(struct grid *grid, struct screen *screen, struct grid_run *run) {
    bool may_shorten = screen->columns && !screen->has_full_names;
    size_t total = measure(grid, may_shorten ? screen->columns : WIDEST_PADDING_COLUMNS);
    if (may_shorten)
        narrow(grid, total, screen->columns);

    if (!run || !keep_widths(grid, run)) {
        vec_foreach(column, &grid->columns)
            print_cell(screen, column, &(struct grid_cell){"", column->title, STYLE_BOLD},
                       may_shorten);
        screen_newline(screen);
    }
    for (size_t at = 0; at < grid->cells.len;) {
        vec_foreach(column, &grid->columns)
            print_cell(screen, column, &grid->cells.items[at++], may_shorten);
        screen_newline(screen);
    }
}

void grid_free(struct grid *grid) {
    vec_free(&grid->columns);
    vec_free(&grid->cells);
    arena_free(&grid->arena);
}
