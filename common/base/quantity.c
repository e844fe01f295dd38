#include "base/quantity.h"

#include <ctype.h>

#include "base/clock.h"
#include "base/words.h"

struct unit {
    int64_t scale;
    const char *spellings[8];
};

static const struct unit time_units[] = {
    {1, {"ns", "nsec", "nanosecond", "nanoseconds"}},
    {NS_PER_USEC, {"us", "\u00b5s", "\u03bcs", "usec", "microsecond", "microseconds"}},
    {NS_PER_MSEC, {"ms", "msec", "msecs", "millisecond", "milliseconds"}},
    {NS_PER_SEC, {"s", "sec", "secs", "second", "seconds"}},
    {NS_PER_SEC * 60, {"m", "min", "mins", "minute", "minutes"}},
    {NS_PER_SEC * 3600, {"h", "hr", "hrs", "hour", "hours"}},
    {NS_PER_SEC * 86400, {"d", "day", "days"}},
    {NS_PER_SEC * 86400 * 7, {"w", "week", "weeks"}},
    {},
};

static const struct unit size_units[] = {
    {1, {"b", "byte", "bytes"}},
    {INT64_C(1) << 10, {"k", "kb", "ki", "kib"}},
    {INT64_C(1) << 20, {"m", "mb", "mi", "mib"}},
    {INT64_C(1) << 30, {"g", "gb", "gi", "gib"}},
    {INT64_C(1) << 40, {"t", "tb", "ti", "tib"}},
    {},
};

/* 0 if no unit comes next. */
static int64_t scan_unit(const char **at, const struct unit *units) {
    for (const struct unit *unit = units; unit->scale; unit++)
        for (const char *const *spelling = unit->spellings; *spelling; spelling++)
            if (scan_word(at, *spelling))
                return unit->scale;
    return 0;
}

/* To systemd and many others, M is a month. After hours or before seconds it cannot be. */
static bool may_be_months(const char *text) {
    struct decimal number;
    if (!scan_decimal(&text, &number) || !scan_char(&text, 'M') || isalpha((unsigned char)*text))
        return false;
    return !scan_decimal(&text, &number) || scan_unit(&text, time_units) > NS_PER_SEC;
}

int duration_parse(const char *text, int64_t *ret_ns, struct error *err) {
    const char *at = text;
    int64_t total_ns = 0;
    if (may_be_months(text))
        return error_set(err, ERROR_INVALID,
                         "in '%s', M could be minutes or months; write m for minutes, or 30d for a "
                         "month",
                         text);
    do {
        struct decimal number;
        if (!scan_decimal(&at, &number))
            return error_set(err, ERROR_INVALID,
                             "'%s' is not a duration; write it as 250ms, 90s, 5m, 1h30m or 2d",
                             text);
        if (scan_end(&at))
            return error_set(err, ERROR_INVALID,
                             "'%s' needs a unit: add s for seconds, m for minutes or h for hours",
                             text);
        int64_t scale = scan_unit(&at, time_units), part_ns;
        if (!scale)
            return error_set(err, ERROR_INVALID,
                             "'%s' has an unknown unit; use ns, us, ms, s, m, h, d or w", text);
        if (!decimal_scale(number, scale, &part_ns) ||
            __builtin_add_overflow(total_ns, part_ns, &total_ns))
            return error_set(err, ERROR_INVALID, "'%s' is too long; the limit is 292 years", text);
    } while (!scan_end(&at));
    *ret_ns = total_ns;
    return 0;
}

int size_parse(const char *text, int64_t *ret_bytes, struct error *err) {
    const char *at = text;
    struct decimal number;
    int64_t scale = 0;
    if (scan_decimal(&at, &number))
        scale = scan_end(&at) ? 1 : scan_unit(&at, size_units);
    if (!scale || !scan_end(&at) || (scale == 1 && number.billionths))
        return error_set(err, ERROR_INVALID,
                         "'%s' is not a size; write it as 4096, 64k, 10MB or 1.5GiB", text);
    if (!decimal_scale(number, scale, ret_bytes))
        return error_set(err, ERROR_INVALID, "'%s' is too large; the limit is 8 EiB", text);
    return 0;
}
