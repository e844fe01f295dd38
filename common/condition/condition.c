#include "condition/condition.h"

#include <ctype.h>
#include <stdio.h>

#include "analysis/finding_kinds.h"
#include "base/buffer.h"
#include "base/clock.h"
#include "base/quantity.h"
#include "base/typed.h"
#include "base/words.h"
#include "condition/signals.h"

#define MAX_FOR_NS (NS_PER_SEC * 24 * 3600)
#define MAX_AMOUNT 1e15
#define EXAMPLES                                                                                   \
    "'cpu > 200%% for 5s', 'page-faults > 10000/s', 'memory > 2GiB', 'psi.memory > 10%%', "        \
    "'signal SEGV', "                                                                              \
    "'stall' or 'finding'"

static const struct comparison {
    const char *text;
    bool is_below, or_equal;
} comparisons[] = {
    {">=", false, true},     {"<=", true, true},     {"=>", false, true}, {"=<", true, true},
    {"\u2265", false, true}, {"\u2264", true, true}, {">", false, false}, {"<", true, false},
};

/* After explain's kinds comes one that only a trigger has. */
#define FINDING_OOM FINDING_KINDS

static const char *finding_name(unsigned kind) {
    return kind == FINDING_OOM ? "oom" : finding_kind_names[kind];
}

static uint64_t signal_bit(int number) {
    return UINT64_C(1) << (number - 1);
}

static bool scan_any(const char **at, const char *const *words) {
    for (; *words; words++)
        if (scan_word(at, *words))
            return true;
    return false;
}
#define scan_one_of(at, ...) scan_any(at, (const char *const[]){__VA_ARGS__, NULL})

static int parse_signals(const char *at, struct condition *condition, struct buffer *usual,
                         struct error *err) {
    while (scan_char(&at, '=') || scan_char(&at, ':'))
        continue;
    while (!scan_end(&at)) {
        int number;
        if (scan_word(&at, "for"))
            return error_set(err, ERROR_INVALID, "a signal takes no time; leave out 'for'");
        if (!scan_signal(&at, &number))
            return error_set(err, ERROR_INVALID,
                             "'%.40s' is not a signal; give names or numbers, as in 'signal SEGV, "
                             "ABRT', or none for any",
                             at);
        condition->signals |= signal_bit(number);
        if (!scan_char(&at, ',') && !scan_char(&at, '|'))
            scan_word(&at, "or");
    }
    buffer_put_text(usual, "signal");
    for (int number = 1, count = 0; number <= SIGNAL_MAX; number++)
        if (condition_has_signal(condition, number))
            buffer_printf(usual, "%c%s", count++ ? ',' : ' ', signal_name(number).text);
    condition->kind = CONDITION_SIGNAL;
    condition->signals = condition->signals ?: UINT64_MAX;
    return 0;
}

/* Returns its bit, or 0. */
static uint32_t scan_finding_kind(const char **at) {
    for (unsigned i = 0; i <= FINDING_OOM; i++) {
        AUTO_FREE char *plural = xasprintf("%ss", finding_name(i));
        if (scan_one_of(at, finding_name(i), plural))
            return UINT32_C(1) << i;
    }
    return 0;
}

static bool names_findings(const char *at) {
    return scan_one_of(&at, "finding", "findings") || scan_finding_kind(&at);
}

static void put_findings(uint32_t findings, const char *separator, struct buffer *out) {
    for (unsigned i = 0; i <= FINDING_OOM; i++)
        if (findings & UINT32_C(1) << i)
            buffer_printf(out, "%s%s", out->len ? separator : "", finding_name(i));
}

static int parse_findings(const char *at, struct condition *condition, struct buffer *usual,
                          struct error *err) {
    scan_one_of(&at, "finding", "findings");
    while (!scan_end(&at)) {
        if (scan_word(&at, "for"))
            return error_set(err, ERROR_INVALID, "a finding takes no time; leave out 'for'");
        uint32_t bit = scan_finding_kind(&at);
        if (!bit) {
            AUTO(buffer_free) struct buffer kinds = {};
            put_findings(UINT32_MAX, ", ", &kinds);
            return error_set(err, ERROR_INVALID,
                             "'%.40s' is no kind of finding; those are %s, and 'finding' is any",
                             at, buffer_text(&kinds));
        }
        condition->findings |= bit;
        if (!scan_char(&at, ',') && !scan_char(&at, '|'))
            scan_word(&at, "or");
    }
    put_findings(condition->findings, ",", usual);
    buffer_put_text(usual, usual->len ? "" : "finding");
    condition->kind = CONDITION_FINDING;
    return 0;
}

static void skip_joint(const char **at) {
    scan_spaces(at);
    *at += **at && strchr(".-_:/", **at);
}

static int parse_pressure(const char *at, struct condition *condition, struct buffer *usual,
                          struct error *err) {
    const char *resource = NULL;
    bool has_extent = false;
    for (skip_joint(&at); !scan_end(&at); skip_joint(&at)) {
        if (!resource && scan_word(&at, "cpu"))
            resource = "cpu";
        else if (!resource && scan_one_of(&at, "memory", "mem"))
            resource = "memory";
        else if (!resource && scan_one_of(&at, "io", "i/o"))
            resource = "io";
        else if (!has_extent && scan_word(&at, "full"))
            has_extent = condition->is_full = true;
        else if (!has_extent && scan_word(&at, "some"))
            has_extent = true;
        else
            break;
    }
    if (!resource || *at)
        return error_set(err, ERROR_INVALID,
                         "pressure is psi.cpu, psi.memory or psi.io, and then some or full");
    condition->kind = CONDITION_PRESSURE;
    snprintf(condition->subject, sizeof(condition->subject), "%s", resource);
    buffer_printf(usual, "psi.%s %s", resource, condition->is_full ? "full" : "some");
    return 0;
}

static int parse_subject(const char *text, struct condition *condition, struct buffer *usual,
                         struct error *err) {
    const char *at = text;
    if (scan_one_of(&at, "psi", "pressure"))
        return parse_pressure(at, condition, usual, err);
    if (scan_word(&at, "cpu") && scan_end(&at)) {
        condition->kind = CONDITION_CPU;
        buffer_put_text(usual, "cpu");
        return 0;
    }
    at = text;
    if (scan_one_of(&at, "memory", "mem") && scan_end(&at)) {
        condition->kind = CONDITION_MEMORY;
        buffer_put_text(usual, "memory");
        return 0;
    }
    scan_spaces(&text);
    for (at = text; (unsigned char)*at < 0x80 && isgraph((unsigned char)*at);)
        at++;
    size_t length = (size_t)(at - text);
    if (length == 0 || length >= sizeof(condition->subject) || !scan_end(&at))
        return error_set(err, ERROR_INVALID,
                         "compare cpu, memory, psi or the name of one event, as in " EXAMPLES);
    condition->kind = CONDITION_COUNTER;
    memcpy(condition->subject, text, length);
    buffer_put_text(usual, condition->subject);
    return 0;
}

/* 10000, 10,000, 0.5 or 10k. A comma before fewer digits may be a decimal one, and is left. */
static bool scan_amount(const char **at, double *ret) {
    struct decimal number;
    if (!scan_decimal(at, &number))
        return false;
    double amount = (double)number.whole + number.billionths / 1e9;
    while (amount >= 1 && !number.billionths && (**at == ',' || **at == '_') &&
           strspn(*at + 1, "0123456789") == 3) {
        ++*at;
        scan_decimal(at, &number);
        amount = amount * 1000 + (double)number.whole + number.billionths / 1e9;
    }
    *ret = amount * (scan_word(at, "k")   ? 1e3
                     : scan_word(at, "m") ? 1e6
                     : scan_word(at, "g") ? 1e9
                                          : 1);
    return true;
}

static void put_amount(struct buffer *out, double amount, const char *unit) {
    buffer_printf(out, "%.*f", amount < 1e6 ? 9 : 1, amount);
    while (out->data[out->len - 1] == '0')
        out->len--;
    out->len -= out->data[out->len - 1] == '.';
    buffer_put_text(out, unit);
}

static int parse_rate(const char **at, struct condition *condition, struct buffer *usual,
                      struct error *err) {
    bool has_per = scan_char(at, '/') || scan_word(at, "per");
    int seconds = !has_per                                ? 0
                  : scan_one_of(at, "s", "sec", "second") ? 1
                  : scan_one_of(at, "m", "min", "minute") ? 60
                                                          : 0;
    if (!seconds)
        return error_set(err, ERROR_INVALID,
                         "%s is taken for an event, whose rate is written as 10000/s; a percentage "
                         "goes with cpu, psi.cpu, psi.memory and psi.io",
                         condition->subject);
    put_amount(usual, condition->threshold, seconds == 1 ? "/s" : "/min");
    condition->threshold /= seconds;
    return 0;
}

static int parse_share(const char **at, struct condition *condition, struct buffer *usual,
                       struct error *err) {
    bool is_cpu = condition->kind == CONDITION_CPU;
    if (is_cpu && scan_one_of(at, "cores", "core", "cpus", "cpu"))
        condition->threshold *= 100;
    else if (!scan_char(at, '%') && !scan_word(at, "percent"))
        return error_set(err, ERROR_INVALID, "the number needs a unit: %s",
                         is_cpu ? "write 200% or 2 cores" : "write 10% of the time as 10%");
    if (!is_cpu && condition->threshold > 100)
        return error_set(err, ERROR_INVALID, "pressure is a share of the time, so at most 100%%");
    put_amount(usual, condition->threshold, "%");
    return 0;
}

static void put_size(struct buffer *out, int64_t bytes) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    size_t unit = 0;
    for (; bytes && bytes % 1024 == 0 && unit + 1 < ARRAY_LEN(units); unit++)
        bytes /= 1024;
    buffer_printf(out, "%" PRId64 "%s", bytes, units[unit]);
}

/* 2GiB, or a growth such as 10 MB/min. */
static int parse_size(const char **at, struct condition *condition, struct buffer *usual,
                      struct error *err) {
    static const struct {
        const char *words[4];
        int64_t seconds, growth_sec;
    } times[] = {{{"s", "sec", "second"}, 1, 10},
                 {{"min", "m", "minute"}, 60, 60},
                 {{"h", "hr", "hour"}, 3600, 3600}};
    scan_spaces(at);
    const char *start = *at, *unit = start + strspn(start, "0123456789. ");
    for (*at = unit; isalpha((unsigned char)**at);)
        ++*at;
    AUTO_FREE char *text = xasprintf("%.*s", (int)(*at - start), start);
    int64_t bytes;
    if (*at == unit || size_parse(text, &bytes, NULL) < 0)
        return error_set(err, ERROR_INVALID,
                         "memory is compared with a size such as 2GiB, or a growth such as "
                         "10MiB/min; its pressure is psi.memory");
    condition->threshold = (double)bytes;
    put_size(usual, bytes);
    if (!scan_char(at, '/') && !scan_word(at, "per"))
        return 0;
    for (size_t i = 0; i < ARRAY_LEN(times); i++) {
        if (!scan_any(at, times[i].words))
            continue;
        buffer_printf(usual, "/%s", times[i].words[0]);
        condition->threshold /= (double)times[i].seconds;
        condition->growth_ns = times[i].growth_sec * NS_PER_SEC;
        return 0;
    }
    return error_set(err, ERROR_INVALID, "a growth is written as 1MiB/s, 10MiB/min or 1GiB/h");
}

static int parse_length(const char *at, struct condition *condition, struct buffer *usual,
                        struct error *err) {
    if (scan_end(&at))
        return 0;
    if (!scan_word(&at, "for") || scan_end(&at))
        return error_set(err, ERROR_INVALID,
                         "only a length such as 'for 5s' may follow the comparison; for two "
                         "conditions, add two triggers");
    int r = duration_parse(at, &condition->for_ns, err);
    if (r < 0)
        return r;
    if (condition->for_ns > MAX_FOR_NS)
        return error_set(err, ERROR_INVALID, "a condition can be required for at most 24h");
    condition->for_ns = (condition->for_ns + NS_PER_MSEC - 1) / NS_PER_MSEC * NS_PER_MSEC;
    if (condition->for_ns == 0)
        return 0;
    int64_t minute_ns = 60 * NS_PER_SEC;
    bool in_minutes = condition->for_ns % minute_ns == 0;
    buffer_put_text(usual, " for ");
    put_amount(usual, (double)condition->for_ns / (double)(in_minutes ? minute_ns : NS_PER_SEC),
               in_minutes ? "m" : "s");
    return 0;
}

static const struct comparison *find_comparison(const char **at) {
    for (; **at; ++*at)
        for (size_t i = 0; i < ARRAY_LEN(comparisons); i++)
            if (after_prefix(*at, comparisons[i].text))
                return &comparisons[i];
    return NULL;
}

static int parse_threshold(const char *text, struct condition *condition, struct buffer *usual,
                           struct error *err) {
    const char *at = text;
    const struct comparison *comparison = find_comparison(&at);
    if (!comparison)
        return error_set(err, ERROR_INVALID,
                         "'%.80s' has no > or <, which a shell takes for its own unless they are "
                         "in quotes; a condition is like " EXAMPLES,
                         text);
    AUTO_FREE char *subject = xasprintf("%.*s", (int)(at - text), text);
    int r = parse_subject(subject, condition, usual, err);
    if (r < 0)
        return r;
    at += strlen(comparison->text);
    condition->is_below = comparison->is_below;
    condition->or_equal = comparison->or_equal || scan_char(&at, '=');
    buffer_printf(usual, " %c%s ", condition->is_below ? '<' : '>', condition->or_equal ? "=" : "");
    bool is_memory = condition->kind == CONDITION_MEMORY;
    if (!is_memory && (!scan_amount(&at, &condition->threshold) || *at == ',' ||
                       tolower((unsigned char)*at) == 'e'))
        return error_set(err, ERROR_INVALID,
                         "a number such as 200, 0.5, 10,000 or 10k must follow the comparison");
    r = (is_memory                              ? parse_size
         : condition->kind == CONDITION_COUNTER ? parse_rate
                                                : parse_share)(&at, condition, usual, err);
    if (r >= 0 && condition->threshold > MAX_AMOUNT)
        return error_set(err, ERROR_INVALID, "the number is too large; the limit is 10^15");
    return r < 0 ? r : parse_length(at, condition, usual, err);
}

int condition_parse(const char *text, struct condition *ret, struct error *err) {
    if (strlen(text) >= CONDITION_MAX_BYTES)
        return error_set(err, ERROR_INVALID, "a condition must be under %d bytes",
                         CONDITION_MAX_BYTES);
    struct condition condition = {};
    AUTO(buffer_free) struct buffer usual = {};
    AUTO_FREE char *plain = typed_plain(text);
    const char *at = typed_unquote(plain);
    /* Tracepoints have such names too, as signal:signal_deliver does. */
    bool is_signal = !strpbrk(at, "<>") &&
                     (scan_one_of(&at, "signal", "signals") || strncasecmp(at, "sig", 3) == 0);
    bool is_finding = !is_signal && !strpbrk(at, "<>") && names_findings(at);
    int r = (is_signal    ? parse_signals
             : is_finding ? parse_findings
                          : parse_threshold)(at, &condition, &usual, err);
    if (r < 0)
        return r;
    snprintf(condition.text, sizeof(condition.text), "%s", buffer_text(&usual));
    *ret = condition;
    return 0;
}

int condition_check_length(const struct condition *condition, struct error *err) {
    if (condition->for_ns == 0 || condition->for_ns >= NS_PER_SEC)
        return 0;
    return error_parameter(err, "when",
                           "rates are measured over a second, so nothing shorter can be judged; "
                           "the least is 'for 1s'");
}

bool condition_holds(const struct condition *condition, double value) {
    if (value == condition->threshold)
        return condition->or_equal;
    return condition->is_below == (value < condition->threshold);
}

bool condition_has_finding(const struct condition *condition, const char *kind, bool is_oom_kill) {
    uint32_t kinds =
        scan_finding_kind(&kind) | (is_oom_kill ? 1U << FINDING_OOM | 1U << FINDING_EXIT : 0);
    return !condition->findings || condition->findings & kinds;
}

bool condition_has_signal(const struct condition *condition, int number) {
    return number >= 1 && number <= SIGNAL_MAX && condition->signals & signal_bit(number);
}
