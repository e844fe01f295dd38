/* An aligned table. Add the columns, then the cells row by row. All zeroes is an empty one. On a
 * terminal that is too narrow, the widest of the columns that can be shortened give way. */
#pragma once

#include "base/arena.h"
#include "show/screen.h"
#include "show/shorten.h"

struct grid_column {
    const char *title;
    bool is_number;     /* aligned to the right */
    shorten_fn shorten; /* NULL if its cells are always shown whole */
    size_t width;
};

struct grid_cell {
    const char *lead, *text;
    enum style style;
};

struct grid {
    VEC(struct grid_column) columns;
    VEC(struct grid_cell) cells;
    /* Unless this is 0, a table that is still too wide is printed in panels, one below the other,
     * each of which starts with this many of the first columns. */
    size_t key_columns;
    struct arena arena;
    struct buffer scratch;
};

void grid_number_column(struct grid *grid, const char *title);
void grid_text_column(struct grid *grid, const char *title, shorten_fn shorten);

/* The text is copied, and may be untrusted. */
void grid_add(struct grid *grid, enum style style, const char *text);
void grid_add_int(struct grid *grid, int64_t value);

/* Puts before the last cell's text something that shortening leaves alone: a tree's branches. */
void grid_lead(struct grid *grid, const char *lead);

void grid_print(struct grid *grid, struct screen *screen);

/* A table that is printed in parts. All zeroes is one that has not begun. */
struct grid_run {
    VEC(size_t) widths;
};

/* Keeps to the columns of the parts before, and repeats the titles only if they have had to move.
 * Without a `run`, the grid stands alone. */
void grid_print_more(struct grid *grid, struct screen *screen, struct grid_run *run);

void grid_free(struct grid *grid);
