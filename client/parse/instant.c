/* A reading of a clock is held as "civil" microseconds: the instant it would be if the zone were
 * UTC. Days are then all of one length, and the zone comes in at a single place, occurrences().
 * mktime() would not do there, since it picks an answer for skipped and repeated times silently. */
#include "parse/instant.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/quantity.h"
#include "base/words.h"

#define SEC_PER_DAY INT64_C(86400)
#define USEC_PER_DAY (SEC_PER_DAY * USEC_PER_SEC)

/* Later instants would not fit in 64 bits of nanoseconds. */
#define LATEST_USEC (INT64_C(9214646400) * USEC_PER_SEC)

static int offset_at(const struct instant *clock, int64_t usec) {
    time_t sec = usec / USEC_PER_SEC;
    struct tm local;
    if (clock->has_offset)
        return clock->offset_sec;
    return localtime_r(&sec, &local) ? (int)local.tm_gmtoff : 0;
}

static int64_t civil_midnight(const struct instant *clock, int64_t usec) {
    int64_t civil = usec + offset_at(clock, usec) * USEC_PER_SEC;
    return civil - (civil % USEC_PER_DAY + USEC_PER_DAY) % USEC_PER_DAY;
}

/* The instants at which clocks showed `civil`, earliest first: none, one or two. */
static int occurrences(const struct instant *clock, int64_t civil, int64_t ret_usec[2]) {
    int count = 0;
    for (int side = -1; side <= 1; side += 2) {
        int offset_sec = offset_at(clock, civil + side * USEC_PER_DAY);
        int64_t usec = civil - offset_sec * USEC_PER_SEC;
        if (offset_at(clock, usec) == offset_sec && (count == 0 || usec != ret_usec[0]))
            ret_usec[count++] = usec;
    }
    return count;
}

struct stamp {
    char text[48];
};

static struct stamp stamp(int64_t usec, struct tm *(*split)(const time_t *, struct tm *),
                          const char *format) {
    struct stamp made = {};
    time_t sec = usec / USEC_PER_SEC;
    struct tm parts;
    if (!split(&sec, &parts) || !strftime(made.text, sizeof(made.text), format, &parts))
        return (struct stamp){"?"};
    return made;
}

static int refuse_skipped(int64_t civil, struct error *err) {
    return error_set(err, ERROR_INVALID,
                     "%s does not exist in this time zone, because the clocks went forward; give "
                     "another time, or add an offset from UTC",
                     stamp(civil, gmtime_r, "%F %T").text);
}

/* Looks for the occurrence nearest to `limit_usec`: backwards if `step` is -1, forwards if 1. */
static int search(const struct instant *bare, int64_t limit_usec, int step, int64_t *ret_usec,
                  struct error *err) {
    limit_usec = CLAMP(limit_usec, 0, LATEST_USEC);
    int64_t limit_civil = limit_usec + offset_at(bare, limit_usec) * USEC_PER_SEC;
    for (int64_t civil = civil_midnight(bare, limit_usec) + bare->usec;;
         civil += step * USEC_PER_DAY) {
        int64_t found[2];
        int count = occurrences(bare, civil, found);
        if (count == 0 && (civil > limit_civil) == (step > 0))
            return refuse_skipped(civil, err);
        for (int i = 0; i < count; i++) {
            int64_t usec = found[step > 0 ? i : count - 1 - i];
            if ((usec > limit_usec) == (step > 0)) {
                *ret_usec = usec;
                return 0;
            }
        }
    }
}

int instant_latest(const struct instant *bare, int64_t limit_usec, int64_t *ret_usec,
                   struct error *err) {
    return search(bare, limit_usec, -1, ret_usec, err);
}

int instant_next(const struct instant *bare, int64_t limit_usec, int64_t *ret_usec,
                 struct error *err) {
    return search(bare, limit_usec, 1, ret_usec, err);
}

static bool scan_date(const char **at, struct tm *ret) {
    const char *next = *at;
    int year, month, day;
    if (!scan_digits(&next, 4, 4, &year))
        return false;
    char separator = *next == '/' ? '/' : '-';
    if (!scan_char(&next, separator) || !scan_digits(&next, 1, 2, &month) ||
        !scan_char(&next, separator) || !scan_digits(&next, 1, 2, &day))
        return false;
    *ret = (struct tm){.tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day};
    *at = next;
    return true;
}

static bool scan_day_name(const char **at, int *ret_days_on) {
    static const char *const names[] = {"yesterday", "today", "tomorrow"};
    for (int i = 0; i < (int)ARRAY_LEN(names); i++)
        if (scan_word(at, names[i])) {
            *ret_days_on = i - 1;
            return true;
        }
    return false;
}

static bool scan_clock(const char **at, int64_t *ret_usec) {
    int hour, minute = 0, second = 0;
    uint32_t billionths = 0;
    scan_spaces(at);
    if (!scan_digits(at, 1, 2, &hour))
        return false;
    bool has_minute = scan_char(at, ':');
    if (has_minute && !scan_digits(at, 2, 2, &minute))
        return false;
    if (scan_char(at, ':')) {
        if (!scan_digits(at, 2, 2, &second))
            return false;
        if ((scan_char(at, '.') || scan_char(at, ',')) && !scan_fraction(at, &billionths))
            return false;
    }
    bool is_pm = scan_word(at, "pm") || scan_word(at, "p.m.");
    if (is_pm || scan_word(at, "am") || scan_word(at, "a.m.")) {
        if (hour < 1 || hour > 12)
            return false;
        hour = hour % 12 + (is_pm ? 12 : 0);
    } else if (!has_minute) {
        return false;
    }
    /* RFC 3339 allows a leap second. */
    if (hour > 23 || minute > 59 || second > 60)
        return false;
    *ret_usec = ((hour * 60 + minute) * 60 + second) * USEC_PER_SEC + billionths / NS_PER_USEC;
    return true;
}

/* True also if there is none. */
static bool scan_offset(const char **at, struct instant *clock) {
    clock->has_offset = scan_word(at, "z") || scan_word(at, "utc") || scan_word(at, "gmt");
    bool is_west = scan_char(at, '-');
    if (!is_west && !scan_char(at, '+'))
        return true;
    int hours, minutes = 0;
    if (!scan_digits(at, 1, 2, &hours))
        return false;
    bool has_colon = scan_char(at, ':');
    if (!scan_digits(at, 2, 2, &minutes) && has_colon)
        return false;
    clock->has_offset = true;
    clock->offset_sec = (hours * 60 + minutes) * (is_west ? -60 : 60);
    return hours < 24 && minutes < 60;
}

static int refuse(const char *text, struct error *err) {
    return error_set(err, ERROR_INVALID,
                     "'%s' is not a time; write it as 03:12, 03:12:30.5, '2026-03-01 03:12', "
                     "2026-03-01T03:12:00Z, 'yesterday 23:50', '10m ago' or @1772334720",
                     text);
}

static int parse_calendar(const char *text, int64_t now_usec, struct instant *ret,
                          struct error *err) {
    const char *at = text;
    struct instant clock = {};
    struct tm date = {};
    int days_on = 0;
    scan_spaces(&at);
    bool has_date = scan_date(&at, &date);
    clock.is_bare = !has_date && !scan_day_name(&at, &days_on);
    if (clock.is_bare || !scan_end(&at)) {
        if (!clock.is_bare && !scan_word(&at, "t"))
            scan_word(&at, "at");
        if (!scan_clock(&at, &clock.usec) || !scan_offset(&at, &clock))
            return refuse(text, err);
    }
    if (clock.is_bare && scan_day_name(&at, &days_on))
        clock.is_bare = false;
    if (!scan_end(&at))
        return refuse(text, err);
    if (clock.is_bare) {
        *ret = clock;
        return 0;
    }

    int64_t civil = clock.usec;
    if (has_date) {
        struct tm normalised = date;
        civil += timegm(&normalised) * USEC_PER_SEC;
        if (normalised.tm_mon != date.tm_mon || normalised.tm_mday != date.tm_mday)
            return error_set(err, ERROR_INVALID,
                             "'%s' is not in the calendar; the order is year, month, day", text);
    } else {
        civil += civil_midnight(&clock, now_usec) + days_on * USEC_PER_DAY;
    }
    int64_t found[2];
    int count = occurrences(&clock, civil, found);
    if (count == 0)
        return refuse_skipped(civil, err);
    if (count == 2)
        return error_set(err, ERROR_INVALID,
                         "'%s' happened twice, because the clocks went back; write %s for the "
                         "first or %s for the second",
                         text, stamp(found[0], localtime_r, "%FT%T%z").text,
                         stamp(found[1], localtime_r, "%FT%T%z").text);
    *ret = (struct instant){.usec = found[0]};
    return 0;
}

static int parse_epoch(const char *text, const char *at, int64_t *ret_usec, struct error *err) {
    struct decimal seconds;
    if (!scan_decimal(&at, &seconds) || !scan_end(&at))
        return refuse(text, err);
    if (!decimal_scale(seconds, USEC_PER_SEC, ret_usec) || *ret_usec > LATEST_USEC)
        return error_set(err, ERROR_INVALID,
                         "'%s' is too far ahead; @ takes seconds since 1970, not milliseconds",
                         text);
    return 0;
}

/* The duration in `10m ago`, `-10m` or `now-10m`, to be freed; NULL if `text` is none of these. */
static char *find_age(const char *text) {
    const char *at = text;
    scan_word(&at, "now");
    if (scan_char(&at, '-'))
        return xstrdup(at);
    const char *ago = strcasestr(text, "ago");
    at = ago;
    if (ago && scan_word(&at, "ago") && scan_end(&at))
        return xasprintf("%.*s", (int)(ago - text) - (ago > text && ago[-1] == ' '), text);
    return NULL;
}

int instant_parse(const char *text, int64_t now_usec, struct instant *ret, struct error *err) {
    struct instant parsed = {.usec = now_usec};
    AUTO_FREE char *age = find_age(text);
    const char *at = text;
    int r = 0;
    tzset();
    if (age) {
        int64_t age_ns = 0;
        r = duration_parse(age, &age_ns, err);
        parsed.usec -= age_ns / NS_PER_USEC;
    } else if (scan_char(&at, '@')) {
        r = parse_epoch(text, at, &parsed.usec, err);
    } else if (!scan_word(&at, "now") || !scan_end(&at)) {
        r = parse_calendar(text, now_usec, &parsed, err);
    }
    if (r < 0)
        return r;
    if (parsed.usec < 0 || parsed.usec > LATEST_USEC)
        return error_set(err, ERROR_INVALID, "'%s' is outside the years 1970 to 2261", text);
    *ret = parsed;
    return 0;
}
