/* Quantities in the units that people read. The text is returned by value, so that several can be
 * arguments of one printf(); `.text` of a call lasts until the end of that statement. */
#pragma once

#include "base/macro.h"

struct human {
    char text[96];
};

struct human human_count(int64_t count);                         /* 1,234,567 */
struct human human_duration(int64_t ns);                         /* 250 ms, 9.87 s, 1h 30m */
struct human human_size(int64_t bytes);                          /* 1.50 MiB */
struct human human_percent(int64_t part, int64_t whole);         /* 12.3% */
struct human human_instant(int64_t usec);                        /* 2026-03-01 03:12:00, local */
struct human human_span(int64_t since_usec, int64_t until_usec); /* with the zone's name */

/* "1 thread", "2 threads", "3 processes". */
struct human human_counted(int64_t count, const char *noun);

/* A sum of sample periods, for an event whose unit is "ns", "bytes" or "events". */
struct human human_amount(int64_t amount, const char *unit);
