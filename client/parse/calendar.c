/* Each kind of part has a function that reads it if it comes next and has not been read yet. */
#include "parse/calendar.h"

#include <ctype.h>

#include "base/clock.h"
#include "base/words.h"

static const char *const months[] = {"january",   "february", "march",    "april",
                                     "may",       "june",     "july",     "august",
                                     "september", "october",  "november", "december"};
static const char *const weekdays[] = {"sunday",   "monday", "tuesday", "wednesday",
                                       "thursday", "friday", "saturday"};

/* The number, from 1, of the name that comes next in full or in three letters; or 0. */
static int scan_name(const char **at, const char *const *names, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const char brief[] = {names[i][0], names[i][1], names[i][2], '\0'};
        if (scan_word(at, names[i]) || scan_word(at, brief))
            return (int)i + 1;
    }
    return 0;
}

/* A whole number of that many digits. */
static bool scan_number(const char **at, int fewest, int most, int *ret) {
    scan_spaces(at);
    return scan_digits(at, fewest, most, ret) && !isdigit((unsigned char)**at);
}

static bool has_day(const struct calendar *parts) {
    return parts->month || parts->has_day_name;
}

static bool scan_weekday(const char **at, struct calendar *parts) {
    return !parts->weekday && (parts->weekday = scan_name(at, weekdays, ARRAY_LEN(weekdays)));
}

static bool scan_day_name(const char **at, struct calendar *parts) {
    static const char *const names[] = {"yesterday", "today", "tomorrow"};
    for (int i = 0; !has_day(parts) && i < (int)ARRAY_LEN(names); i++)
        if (scan_word(at, names[i])) {
            parts->days_on = i - 1;
            parts->has_day_name = true;
            return true;
        }
    return false;
}

/* 2026-03-01 or 2026/03/01. */
static bool scan_year_first(const char **at, struct calendar *parts) {
    if (has_day(parts) || !scan_number(at, 4, 4, &parts->year) || !parts->year)
        return false;
    char separator = **at == '/' ? '/' : '-';
    return scan_char(at, separator) && scan_number(at, 1, 2, &parts->month) && parts->month &&
           scan_char(at, separator) && scan_number(at, 1, 2, &parts->day);
}

/* Mar 1, whose year may come later. */
static bool scan_month_first(const char **at, struct calendar *parts) {
    return !has_day(parts) && (parts->month = scan_name(at, months, ARRAY_LEN(months))) &&
           scan_number(at, 1, 2, &parts->day) && **at != ':';
}

/* 1 Mar, likewise; or the 01/Mar/2026: of a web server's access log. */
static bool scan_day_first(const char **at, struct calendar *parts) {
    if (has_day(parts) || !scan_number(at, 1, 2, &parts->day))
        return false;
    char separator = **at;
    bool is_joined = scan_char(at, '/') || scan_char(at, '-');
    parts->month = scan_name(at, months, ARRAY_LEN(months));
    if (!parts->month || !is_joined)
        return parts->month;
    if (!scan_char(at, separator) || !scan_number(at, 4, 4, &parts->year))
        return false;
    scan_char(at, ':');
    return parts->year;
}

struct numeric_date {
    int first, second, year;
    bool has_dots;
};

static bool scan_numeric_date(const char **at, struct numeric_date *ret) {
    if (!scan_number(at, 1, 2, &ret->first))
        return false;
    char separator = **at;
    ret->has_dots = separator == '.';
    return separator && strchr("/.-", separator) && scan_char(at, separator) &&
           scan_number(at, 1, 2, &ret->second) && scan_char(at, separator) &&
           scan_number(at, 2, 4, &ret->year) && ret->first && ret->second;
}

/* 31/12/2026 or 12/31/2026, where only one order gives a date; with dots, the day is first. */
static bool scan_year_last(const char **at, struct calendar *parts) {
    struct numeric_date date = {};
    if (has_day(parts) || !scan_numeric_date(at, &date) || date.year < 1000)
        return false;
    bool is_day_first = date.has_dots || date.first > 12 || date.first == date.second;
    parts->year = date.year;
    parts->month = is_day_first ? date.second : date.first;
    parts->day = is_day_first ? date.first : date.second;
    return is_day_first || date.second > 12;
}

static bool scan_year(const char **at, struct calendar *parts) {
    return parts->month && !parts->year && scan_number(at, 4, 4, &parts->year) && parts->year;
}

static bool scan_clock(const char **at, struct calendar *parts) {
    int hour, minute = 0, second = 0;
    uint32_t billionths = 0;
    bool follows_t = scan_word(at, "t"); /* ISO 8601, in which the hour may stand alone */
    scan_spaces(at);
    if (parts->has_clock || !scan_digits(at, 1, 2, &hour))
        return false;
    bool has_minute = scan_char(at, ':');
    if (has_minute && !scan_digits(at, 2, 2, &minute))
        return false;
    if (scan_char(at, ':')) {
        if (!scan_digits(at, 2, 2, &second))
            return false;
        if ((**at == '.' || **at == ',') && isdigit((unsigned char)(*at)[1])) {
            ++*at;
            scan_fraction(at, &billionths);
        }
    }
    bool is_pm = scan_word(at, "pm") || scan_word(at, "p.m.");
    if (is_pm || scan_word(at, "am") || scan_word(at, "a.m.")) {
        if (hour < 1 || hour > 12)
            return false;
        hour = hour % 12 + (is_pm ? 12 : 0);
    } else if (!has_minute && !follows_t) {
        return false;
    }
    /* RFC 3339 allows a leap second. */
    if (hour > 23 || minute > 59 || second > 60)
        return false;
    parts->has_clock = true;
    parts->clock_usec =
        ((hour * 60 + minute) * 60 + second) * USEC_PER_SEC + billionths / NS_PER_USEC;
    return true;
}

/* Z, UTC, +01, +0100, +01:00 or GMT+1. */
static bool scan_offset(const char **at, struct calendar *parts) {
    if (!parts->has_clock || parts->has_offset || parts->zone[0])
        return false;
    parts->has_offset = true;
    bool is_utc = scan_word(at, "z") || scan_word(at, "utc") || scan_word(at, "gmt");
    bool is_west = scan_char(at, '-');
    if (!is_west && !scan_char(at, '+'))
        return is_utc;
    int hours, minutes = 0;
    if (!scan_digits(at, 1, 2, &hours))
        return false;
    bool has_colon = **at == ':';
    *at += has_colon;
    if ((has_colon || isdigit((unsigned char)**at)) && !scan_digits(at, 2, 2, &minutes))
        return false;
    parts->offset_sec = (hours * 60 + minutes) * (is_west ? -60 : 60);
    return hours < 24 && minutes < 60;
}

/* After an offset, as Go prints times, a name adds nothing. */
static bool scan_zone(const char **at, struct calendar *parts) {
    size_t length = 0;
    while (isalpha((unsigned char)(*at)[length]))
        length++;
    if (!parts->has_clock || parts->zone[0] || length == 0 || length >= sizeof(parts->zone))
        return false;
    memcpy(parts->zone, *at, length);
    *at += length;
    return zone_is_known(parts->zone) || (parts->has_offset && streq(parts->zone, "UTC"));
}

static bool scan_filler(const char **at, struct calendar *parts) {
    return scan_char(at, ',') || (!parts->has_clock && scan_word(at, "at"));
}

static bool scan_part(const char **at, struct calendar *parts) {
    static bool (*const readers[])(const char **, struct calendar *) = {
        scan_weekday,   scan_day_name,  scan_year_first, scan_month_first,
        scan_day_first, scan_year_last, scan_year,       scan_clock,
        scan_offset,    scan_zone,      scan_filler,
    };
    for (size_t i = 0; i < ARRAY_LEN(readers); i++) {
        const char *next = *at;
        struct calendar tried = *parts;
        if (readers[i](&next, &tried)) {
            *at = next;
            *parts = tried;
            return true;
        }
    }
    return false;
}

int calendar_refuse(const char *text, struct error *err) {
    return error_set(err, ERROR_INVALID,
                     "'%s' is not a time; write it as 03:12, 03:12:30.5, '2026-03-01 03:12', "
                     "2026-03-01T03:12:00Z, 'yesterday 23:50', '10m ago' or @1772334720, or as "
                     "date, syslog, journalctl or nginx print it",
                     text);
}

static int refuse_rest(const char *text, const char *rest, const struct calendar *parts,
                       struct error *err) {
    const char *at = rest;
    struct numeric_date date = {};
    if (has_day(parts) || !scan_numeric_date(&at, &date))
        return parts->has_clock && isalpha((unsigned char)*rest)
                   ? error_set(err, ERROR_INVALID,
                               "in '%.200s', '%.*s' is neither a zone nor part of a date; give "
                               "just the time, with an offset such as +0100 if it is not local",
                               text, (int)MIN(strcspn(rest, " "), 80), rest)
                   : calendar_refuse(text, err);
    if (date.year < 1000)
        return error_set(err, ERROR_INVALID,
                         "in '%s', any of the numbers could be the year; write the date as "
                         "2026-03-01",
                         text);
    return error_set(err, ERROR_INVALID,
                     "in '%s', the day or the month could come first; write %d-%02d-%02d or "
                     "%d-%02d-%02d",
                     text, date.year, date.second, date.first, date.year, date.first, date.second);
}

int calendar_parse(const char *text, struct calendar *ret, struct error *err) {
    struct calendar parts = {};
    for (const char *at = text; !scan_end(&at);)
        if (!scan_part(&at, &parts))
            return refuse_rest(text, at, &parts, err);
    if (parts.weekday && parts.has_clock && !parts.month)
        return error_set(err, ERROR_INVALID, "'%s' does not say which week; add the date", text);
    if ((!has_day(&parts) && !parts.has_clock) || (parts.weekday && !parts.month))
        return calendar_refuse(text, err);
    *ret = parts;
    return 0;
}
