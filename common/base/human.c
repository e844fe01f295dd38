#include "base/human.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/clock.h"

PRINTF_LIKE(1, 2) static struct human print(const char *format, ...) {
    struct human made;
    va_list args;
    va_start(args, format);
    vsnprintf(made.text, sizeof(made.text), format, args);
    va_end(args);
    return made;
}

static struct human three_digits(double value, const char *unit) {
    return print("%.*f %s", (value < 9.995) + (value < 99.95), value, unit);
}

struct human human_count(int64_t count) {
    struct human digits = print("%" PRId64, count), made = {};
    char *out = made.text;
    for (const char *at = digits.text; *at; at++) {
        *out++ = *at;
        if (*at != '-' && at[1] && strlen(at + 1) % 3 == 0)
            *out++ = ',';
    }
    return made;
}

struct human human_counted(int64_t count, const char *noun) {
    const char *ending = noun[strlen(noun) - 1] == 's' ? "es" : "s";
    return print("%s %s%s", human_count(count).text, noun, count == 1 ? "" : ending);
}

struct human human_duration(int64_t ns) {
    static const struct {
        int64_t scale_ns, below_ns;
        const char *name;
    } small[] = {
        {NS_PER_USEC, 999500, "us"},
        {NS_PER_MSEC, 999500 * NS_PER_USEC, "ms"},
        {NS_PER_SEC, 119500 * NS_PER_MSEC, "s"},
    };
    static const struct {
        int64_t minor_sec, minors_per_major, majors_below;
        char major, minor;
    } large[] = {{1, 60, 60, 'm', 's'}, {60, 60, 48, 'h', 'm'}, {3600, 24, INT64_MAX, 'd', 'h'}};

    if (ns < NS_PER_USEC)
        return print("%" PRId64 " %s", ns, ns ? "ns" : "s");
    for (size_t i = 0; i < ARRAY_LEN(small); i++)
        if (ns < small[i].below_ns)
            return three_digits((double)ns / (double)small[i].scale_ns, small[i].name);
    for (size_t i = 0;; i++) {
        int64_t minors = (ns / (large[i].minor_sec * NS_PER_SEC / 2) + 1) / 2;
        int64_t majors = minors / large[i].minors_per_major;
        if (majors < large[i].majors_below)
            return print("%" PRId64 "%c %02" PRId64 "%c", majors, large[i].major,
                         minors % large[i].minors_per_major, large[i].minor);
    }
}

struct human human_size(int64_t bytes) {
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    if (bytes < 1024)
        return print("%" PRId64 " B", bytes);
    double value = (double)bytes / 1024;
    size_t unit = 0;
    for (; value >= 1023.5 && unit + 1 < ARRAY_LEN(units); unit++)
        value /= 1024;
    return three_digits(value, units[unit]);
}

struct human human_percent(int64_t part, int64_t whole) {
    double percent = whole > 0 ? 100.0 * (double)part / (double)whole : 0;
    /* Rounding must not turn some into none. */
    return percent > 0 && percent < 0.05 ? print("<0.1%%") : print("%.1f%%", percent);
}

struct human human_amount(int64_t amount, const char *unit) {
    if (streq(unit, "bytes"))
        return human_size(amount);
    return streq(unit, "ns") ? human_duration(amount) : human_count(amount);
}

static struct human local(int64_t usec, const char *format) {
    struct human made;
    time_t sec = usec / USEC_PER_SEC;
    struct tm parts;
    tzset();
    if (!localtime_r(&sec, &parts) || !strftime(made.text, sizeof(made.text), format, &parts))
        return print("?");
    return made;
}

struct human human_instant(int64_t usec) {
    return local(usec, "%F %T");
}

struct human human_span(int64_t since_usec, int64_t until_usec) {
    bool same_day = streq(local(since_usec, "%F").text, local(until_usec, "%F").text);
    bool same_zone = streq(local(since_usec, "%Z").text, local(until_usec, "%Z").text);
    return print("%s to %s", local(since_usec, same_zone ? "%F %T" : "%F %T %Z").text,
                 local(until_usec, same_day ? "%T %Z" : "%F %T %Z").text);
}
