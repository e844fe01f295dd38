/* A timeline's columns as bars, over an axis with clock times, marks and gaps. */
#pragma once

#include "base/human.h"
#include "show/screen.h"

/* Only the latest marks get a letter. */
#define CHART_LETTERED_MARKS 12

/* How many columns fit side by side. A reply with more is drawn in bands. */
size_t chart_columns(const struct screen *screen);

/* `reply` is that of Timeline. Peaks are numbered from 1. */
void chart_print(struct screen *screen, const json_object *reply);

/* The letter of one of `count` marks, or 0. */
char chart_mark_letter(size_t index, size_t count);

/* An amount a second: cores for the unit "ns", and otherwise a short count such as 1.20G. */
struct human chart_rate(double per_second, const char *unit);
