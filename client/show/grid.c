#include "show/grid.h"

#include <stdio.h>

#include "base/text.h"

#define GAP_COLUMNS 2
#define NARROWEST_COLUMNS 8

/* Into a file or a pipe nothing is cut, but one long name must not widen every row. */
#define WIDEST_PADDING_COLUMNS 100

static const char *keep(struct grid *grid, const char *text) {
    grid->scratch.len = 0;
    text_append_printable(&grid->scratch, text);
    const char *start = buffer_text(&grid->scratch);
    return arena_copy_text(&grid->arena, start, grid->scratch.len);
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

/* Returns the width that is left. */
static size_t narrow(struct grid *grid, size_t total, size_t columns) {
    for (; total > columns; total--) {
        struct grid_column *widest = grid->columns.items;
        vec_foreach(column, &grid->columns)
            if (claim(column) > claim(widest))
                widest = column;
        if (!claim(widest))
            break;
        widest->width--;
    }
    return total;
}

static void print_cell(struct screen *screen, const struct grid_column *column,
                       const struct grid_cell *cell, bool may_shorten) {
    AUTO(buffer_free) struct buffer shortened = {};
    const char *lead = cell->lead, *text = cell->text;
    size_t lead_width = screen_width(lead);
    if (may_shorten && column->shorten) {
        size_t name_width = MIN(screen_width(cell->text), column->width / 2);
        if (lead_width > column->width - name_width) {
            lead += screen_fitting_bytes(lead, lead_width - (column->width - name_width));
            lead_width = screen_width(lead);
        }
        buffer_put_text(&shortened, text);
        column->shorten(&shortened, column->width - MIN(lead_width, column->width));
        text = buffer_text(&shortened);
    }
    size_t width = lead_width + screen_width(text);
    size_t padding = column->width - MIN(width, column->width);
    screen_pad(screen, column->is_number ? padding : 0);
    screen_put(screen, STYLE_DIM, lead);
    screen_put(screen, cell->style, text);
    screen_pad(screen, (column->is_number ? 0 : padding) + GAP_COLUMNS);
}

/* Returns whether the columns are where they were. */
static bool keep_widths(struct grid *grid, struct grid_run *run, size_t most_columns) {
    bool is_same = run->widths.len == grid->columns.len;
    size_t total = 0;
    vec_resize(&run->widths, grid->columns.len);
    for (size_t i = 0; i < grid->columns.len; i++)
        total += MAX(grid->columns.items[i].width, run->widths.items[i]) + (i ? GAP_COLUMNS : 0);
    bool starts_afresh = total > most_columns;
    for (size_t i = 0; i < grid->columns.len; i++) {
        size_t *own = &grid->columns.items[i].width, *before = &run->widths.items[i];
        /* With room to spare, since figures vary in length from one part to the next. */
        if (*own > *before || starts_afresh) {
            size_t spare = total + GAP_COLUMNS <= most_columns ? GAP_COLUMNS : 0;
            is_same = false;
            *before = *own + spare;
            total += spare;
        }
        *own = *before;
    }
    return is_same;
}

/* The key columns, and those from `first` up to `end`. */
static void print_rows(const struct grid *grid, struct screen *screen, size_t first, size_t end,
                       bool has_titles) {
    bool may_shorten = screen->columns && !screen->has_full_names;
    for (size_t row = !has_titles; row * grid->columns.len <= grid->cells.len; row++) {
        for (size_t i = 0; i < end; i++) {
            const struct grid_column *column = &grid->columns.items[i];
            struct grid_cell title = {"", column->title, STYLE_BOLD};
            if (i < grid->key_columns || i >= first)
                print_cell(screen, column,
                           row ? &grid->cells.items[(row - 1) * grid->columns.len + i] : &title,
                           may_shorten);
        }
        screen_newline(screen);
    }
}

static void print_panels(const struct grid *grid, struct screen *screen) {
    size_t keys_width = 0;
    for (size_t i = 0; i < grid->key_columns; i++)
        keys_width += grid->columns.items[i].width + GAP_COLUMNS;
    for (size_t first = grid->key_columns, end; first < grid->columns.len; first = end) {
        size_t width = keys_width + grid->columns.items[first].width;
        for (end = first + 1; end < grid->columns.len; end++) {
            width += GAP_COLUMNS + grid->columns.items[end].width;
            if (width > screen->columns)
                break;
        }
        if (first > grid->key_columns)
            screen_newline(screen);
        print_rows(grid, screen, first, end, true);
    }
}

void grid_print(struct grid *grid, struct screen *screen) {
    grid_print_more(grid, screen, NULL);
}

void grid_print_more(struct grid *grid, struct screen *screen, struct grid_run *run) {
    if (grid->columns.len == 0)
        return;
    bool may_shorten = screen->columns && !screen->has_full_names;
    size_t total = measure(grid, may_shorten ? screen->columns : WIDEST_PADDING_COLUMNS);
    bool fits = !may_shorten || narrow(grid, total, screen->columns) <= screen->columns;
    if (fits || !grid->key_columns || grid->key_columns >= grid->columns.len) {
        print_rows(grid, screen, 0, grid->columns.len,
                   !run || !keep_widths(grid, run, may_shorten ? screen->columns : SIZE_MAX));
        return;
    }
    if (run) {
        run->widths.len = 0;
        screen_newline(screen);
    }
    print_panels(grid, screen);
}

void grid_free(struct grid *grid) {
    vec_free(&grid->columns);
    vec_free(&grid->cells);
    arena_free(&grid->arena);
    buffer_free(&grid->scratch);
}
