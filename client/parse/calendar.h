/* The parts of a written date and time, in the orders in which programs print them. Nothing here
 * knows what they come to. */
#pragma once

#include "base/error.h"
#include "parse/zone.h"

struct calendar {
    int year, month, day; /* each counted from 1; 0 if it was not given */
    int weekday;          /* likewise, from Sunday */
    bool has_day_name;    /* yesterday, today or tomorrow */
    int days_on;
    bool has_clock;
    int64_t clock_usec; /* since midnight */
    bool has_offset;
    int offset_sec; /* east of UTC */
    char zone[ZONE_NAME_BYTES];
};

/* The result has a day, a clock time or both. A month always comes with its day. */
int calendar_parse(const char *text, struct calendar *ret, struct error *err);

/* Says that `text` is not a time, and what is. */
int calendar_refuse(const char *text, struct error *err);
