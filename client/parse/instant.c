/* A reading of a clock is held as "civil" microseconds: the instant it would be if the zone were
 * UTC. Days are then all of one length, and the zone comes in at a single place, occurrences().
 * mktime() would not do there, since it picks an answer for skipped and repeated times silently. */
#include "parse/instant.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/quantity.h"
#include "base/typed.h"
#include "base/words.h"
#include "parse/calendar.h"

#define SEC_PER_DAY INT64_C(86400)
#define USEC_PER_DAY (SEC_PER_DAY * USEC_PER_SEC)

#define THURSDAY 5 /* as 1970-01-01 was, counted from Sunday */
#define A_LEAP_YEAR 2000

/* From 2001 on. A shorter number is more likely a mistake, or a mark's name. */
#define EPOCH_DIGITS 10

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

/* Midnight of that date; false if there is none such. */
static bool civil_date(int year, const struct instant *instant, int64_t *ret_civil) {
    struct tm date = {
        .tm_year = year - 1900, .tm_mon = instant->month - 1, .tm_mday = instant->day};
    *ret_civil = timegm(&date) * USEC_PER_SEC;
    return date.tm_mon == instant->month - 1 && date.tm_mday == instant->day;
}

/* Makes a point in time of the clock time on the day that begins at `midnight`. */
static int place_on_day(struct instant *instant, int64_t midnight, struct error *err) {
    int64_t weekday = (midnight / USEC_PER_DAY % 7 + 7 + THURSDAY - 1) % 7 + 1;
    if (instant->weekday && instant->weekday != weekday)
        return error_set(err, ERROR_INVALID, "%s; correct the date or the day of the week",
                         stamp(midnight, gmtime_r, "%F is a %A").text);
    int64_t civil = midnight + instant->usec, found[2];
    int count = occurrences(instant, civil, found);
    if (count == 0)
        return refuse_skipped(civil, err);
    if (count == 2)
        return error_set(err, ERROR_INVALID,
                         "%s happened twice, because the clocks went back; write %s for the "
                         "first or %s for the second",
                         stamp(civil, gmtime_r, "%F %T").text,
                         stamp(found[0], localtime_r, "%FT%T%z").text,
                         stamp(found[1], localtime_r, "%FT%T%z").text);
    *instant = (struct instant){.usec = found[0]};
    return 0;
}

int instant_find_year(struct instant *instant, int64_t end_usec, struct error *err) {
    if (!instant->month)
        return 0;
    int64_t limit_usec = CLAMP(end_usec, 0, LATEST_USEC) + 30 * USEC_PER_DAY, midnight;
    time_t limit_sec = limit_usec / USEC_PER_SEC;
    struct tm limit = {};
    gmtime_r(&limit_sec, &limit);
    int year = limit.tm_year + 1900;
    while (!civil_date(year, instant, &midnight) || midnight > limit_usec)
        year--; /* the date is in a leap year's calendar, so this ends */
    return place_on_day(instant, midnight, err);
}

static int parse_calendar(const char *text, int64_t now_usec, struct instant *ret,
                          struct error *err) {
    struct calendar parts = {};
    if (calendar_parse(text, &parts, err) < 0)
        return -EINVAL;
    struct instant instant = {
        .is_bare = !parts.month && !parts.has_day_name,
        .month = parts.month,
        .day = parts.day,
        .weekday = parts.weekday,
        .usec = parts.clock_usec,
        .has_offset = parts.has_offset || parts.zone[0],
        .offset_sec = parts.offset_sec,
    };
    int64_t midnight = 0;
    if (parts.month && !civil_date(parts.year ?: A_LEAP_YEAR, &instant, &midnight))
        return error_set(err, ERROR_INVALID, "'%s' is not in the calendar%s", text,
                         parts.month > 12 ? "; the order is year, month, day" : "");
    /* Without a year, the local zone may have had that name in either season. */
    if (parts.zone[0] && !parts.has_offset &&
        zone_offset(parts.zone, (parts.year ? midnight + instant.usec : now_usec) / USEC_PER_SEC,
                    (parts.year ? 1 : 120) * SEC_PER_DAY, &instant.offset_sec, err) < 0)
        return -EINVAL;
    if (parts.has_day_name)
        midnight = civil_midnight(&instant, now_usec) + parts.days_on * USEC_PER_DAY;
    if ((parts.year || parts.has_day_name) && place_on_day(&instant, midnight, err) < 0)
        return -EINVAL;
    *ret = instant;
    return 0;
}

static int parse_epoch(const char *text, const char *at, int64_t *ret_usec, struct error *err) {
    struct decimal seconds;
    if (!scan_decimal(&at, &seconds) || !scan_end(&at))
        return calendar_refuse(text, err);
    if (!decimal_scale(seconds, USEC_PER_SEC, ret_usec) || *ret_usec > LATEST_USEC)
        return error_set(err, ERROR_INVALID,
                         "'%s' is too far ahead; give seconds since 1970, not milliseconds", text);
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

/* The kernel's and journalctl's `[ 1234.567890]`, which may have `< 0.000123 >` in it too. */
static bool scan_uptime(const char *at, int64_t *ret_usec) {
    struct decimal seconds, delta;
    if (!scan_char(&at, '[') || !strchr(at, '.') || !scan_decimal(&at, &seconds) ||
        seconds.whole >= 1000000000)
        return false;
    if (scan_char(&at, '<') && scan_decimal(&at, &delta)) {
        scan_char(&at, '*');
        scan_char(&at, '>');
    }
    return scan_char(&at, ']') && scan_end(&at) && decimal_scale(seconds, USEC_PER_SEC, ret_usec);
}

static int place_in_boot(const char *text, int64_t uptime_usec, int64_t *ret_usec,
                         struct error *err) {
    if (uptime_usec > monotonic_ns() / NS_PER_USEC)
        return error_set(err, ERROR_INVALID,
                         "'%s' counts seconds from another boot, since this machine has been up "
                         "for less; print the log with journalctl -o short-iso",
                         text);
    *ret_usec = clock_offset_ns(CLOCK_REALTIME) / NS_PER_USEC + uptime_usec;
    return 0;
}

/* Takes off what logs put around a time: brackets, and syslog's `<34>` or `<34>1 `. */
static char *unwrap(char *text) {
    const char *at = text;
    int priority;
    if (scan_char(&at, '<') && scan_digits(&at, 1, 3, &priority) && scan_char(&at, '>'))
        text += (after_prefix(at, "1 ") ?: at) - text;
    text += text[0] == '[';
    char *last = strrchr(text, ']');
    if (last && !last[1])
        *last = '\0';
    return typed_trim(text);
}

int instant_parse(const char *typed, int64_t now_usec, struct instant *ret, struct error *err) {
    struct instant parsed = {.usec = now_usec};
    AUTO_FREE char *plain = typed_plain(typed);
    char *text = typed_unquote(plain);
    int64_t uptime_usec = 0;
    bool is_uptime = scan_uptime(text, &uptime_usec);
    text = is_uptime ? text : unwrap(text);
    AUTO_FREE char *age = find_age(text);
    const char *at = text;
    int r = 0;
    tzset();
    if (is_uptime) {
        r = place_in_boot(text, uptime_usec, &parsed.usec, err);
    } else if (age) {
        int64_t age_ns = 0;
        r = duration_parse(age, &age_ns, err);
        parsed.usec -= age_ns / NS_PER_USEC;
    } else if (scan_char(&at, '@') || strspn(at, "0123456789") >= EPOCH_DIGITS) {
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
