/* The parts of what `top` shows, as lines of text: for a terminal's screen and for a pipe alike. */
#pragma once

#include "show/screen.h"
#include "top/state.h"

/* Three lines: the source and the window, the use of CPU, and what the table holds. */
void page_print_heading(struct screen *screen, const struct top *top);

/* A line of titles, then one for each of `count` entries; nothing if there are none. */
void page_print_table(struct screen *screen, const struct top *top, size_t first, size_t count);

/* One line: what is wrong with the answer, or missing from it. Returns false if nothing is. */
bool page_print_problem(struct screen *screen, const struct top *top);

void page_print_help(struct screen *screen);
