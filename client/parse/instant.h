/* Points in time as people type them. A time without an offset is in the local time zone. */
#pragma once

#include "base/error.h"

struct instant {
    /* A clock time without a day. It becomes a point in time through instant_latest(). */
    bool is_bare;
    /* A date without a year, which instant_find_year() adds. As in struct calendar; otherwise 0. */
    int month, day, weekday;
    int64_t usec; /* since the epoch; for those two kinds, since midnight */
    bool has_offset;
    int offset_sec; /* east of UTC */
};

/* `03:12`, `3:12:30.5 pm`, `2026-03-01 03:12`, RFC 3339, `@1772334720.5`, `10m ago`, `now`,
 * `yesterday 23:50`, and what date, syslog, journalctl and nginx print. A local time that a change
 * of the clocks skipped or repeated is refused. */
int instant_parse(const char *typed, int64_t now_usec, struct instant *ret, struct error *err);

/* Gives a date that lacks one the latest year that puts it before a recording's end, or up to 30
 * days after it. Any other instant stays as it is. */
int instant_find_year(struct instant *instant, int64_t end_usec, struct error *err);

/* The last time that clocks showed `bare` at or before `limit_usec`, and the first time after it.
 * They fail rather than pass over a day on which the clocks skipped that time. */
int instant_latest(const struct instant *bare, int64_t limit_usec, int64_t *ret_usec,
                   struct error *err);
int instant_next(const struct instant *bare, int64_t limit_usec, int64_t *ret_usec,
                 struct error *err);
