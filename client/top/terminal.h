/* `top` on a whole screen: the only use of ncurses. */
#pragma once

#include "show/screen.h"
#include "top/state.h"

struct terminal;

/* NULL if input or output is not a terminal, or if its cursor cannot be moved. */
struct terminal *terminal_open(const struct screen *out);

/* Leaves the terminal as it was found. */
void terminal_close(struct terminal *terminal);
DEFINE_AUTO(struct terminal *, terminal_close)

/* Scrolls the view to its selected row. */
void terminal_draw(struct terminal *terminal, struct top *top, bool is_waiting);

#define TERMINAL_NO_KEY INT32_MIN
#define TERMINAL_RESIZED (INT32_MIN + 1)
#define TERMINAL_GONE (INT32_MIN + 2)

/* A key as top_press() takes it, or one of the three above. */
int terminal_read_key(struct terminal *terminal, int timeout_msec);
