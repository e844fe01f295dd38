/* The grammar of a list, in which spaces may stand around any punctuation:
 *
 *   list  = item {"," item}
 *   item  = event | "{" event {"," event} "}" [":" modifiers]
 *   event = named [":" modifiers] | (named | pmu) "/" terms "/" [modifiers]
 *   named = name | subsystem ":" name
 *
 * A bare name is looked for among the generic events, and then among those of every PMU. */
#include "kernel/events.h"

#include <ctype.h>
#include <stdio.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/text.h"
#include "kernel/pmu.h"
#include "kernel/tracepoints.h"

#define SPACES " \t\r\n"
#define PUNCTUATION ",{}/:="

enum {
    IN_USER = 1,
    IN_KERNEL = 2
};

struct parser {
    const char *root, *at;
    struct pmus pmus;
    struct tracepoints tracepoints;
    struct events *events;
    struct error *err;
};

static int add(struct parser *parser, const struct event *event) {
    if (parser->events->all.len >= EVENTS_MAX)
        return error_set(parser->err, ERROR_LIMIT, "a list may stand for %d events at most",
                         EVENTS_MAX);
    vec_push(&parser->events->all, *event);
    return 0;
}

static struct event on_every_cpu(const char *name, uint32_t type, uint64_t config) {
    struct event event = {.unit = "events", .scale = 1, .variant_count = 1};
    snprintf(event.name, sizeof(event.name), "%s", name);
    event.variants[0] = (struct event_variant){.type = type, .config = config};
    memset(event.variants[0].cpus, 0xff, sizeof(event.variants[0].cpus));
    return event;
}

static int check_core_types(const struct parser *parser) {
    if (parser->pmus.core_count <= EVENT_MAX_VARIANTS)
        return 0;
    return error_set(
        parser->err, ERROR_LIMIT,
        "this machine has over %d types of core; name the PMU of each, as in PMU/cycles/",
        EVENT_MAX_VARIANTS);
}

static int add_generic(struct parser *parser, const struct generic_event *generic) {
    struct event event = on_every_cpu(generic->name, generic->type, generic->config);
    if (generic->type == PERF_TYPE_SOFTWARE) {
        event.is_clock = generic->config == PERF_COUNT_SW_CPU_CLOCK ||
                         generic->config == PERF_COUNT_SW_TASK_CLOCK;
        strncpy(event.unit, event.is_clock ? "ns" : "events", sizeof(event.unit) - 1);
        return add(parser, &event);
    }
    int r = check_core_types(parser);
    if (r < 0)
        return r;
    event.class = EVENT_HARDWARE;
    if (parser->pmus.core_count > 1) {
        event.variant_count = 0;
        vec_foreach(pmu, &parser->pmus.all) {
            if (pmu->is_core)
                event.variants[event.variant_count++] =
                    pmu_generic_variant(&parser->pmus, pmu, generic);
        }
    }
    return add(parser, &event);
}

static int add_of_pmu(struct parser *parser, const struct pmu *pmu, const char *terms) {
    struct event event;
    int r = pmu_event(&parser->pmus, pmu, terms, &event, parser->err);
    return r < 0 ? r : add(parser, &event);
}

static int unknown_name(struct parser *parser, const char *typed) {
    AUTO(sysfs_names_free) struct sysfs_names known = {};
    generic_names(&known);
    vec_foreach(pmu, &parser->pmus.all) {
        vec_foreach(name, &pmu->events.all) {
            vec_push(&known.all, xstrdup(*name));
        }
    }
    /* A tracepoint without its subsystem. */
    AUTO(sysfs_names_free) struct sysfs_names traced = {};
    if (tracepoints_open(parser->root, &parser->tracepoints, NULL) == 0)
        tracepoints_match(&parser->tracepoints, "*", typed, &traced);
    if (traced.all.len)
        return error_set(parser->err, ERROR_INVALID, "there is no event \"%s\"; did you mean '%s'?",
                         typed, traced.all.items[0]);
    int r = error_set(parser->err, ERROR_INVALID,
                      "there is no event \"%s\" ('perfctl events' lists them)", typed);
    sysfs_suggest(&known, typed, parser->err);
    return r;
}

/* It keeps its bare name only if that tells the whole story: when one PMU has it that is not one
 * core type of several, or when every core type has it with the same meaning. */
static int add_bare(struct parser *parser, const char *typed) {
    size_t first = parser->events->all.len, cores = 0;
    const char *name = NULL;
    vec_foreach(pmu, &parser->pmus.all) {
        const char *found = sysfs_find(&pmu->events, typed);
        int r = found ? add_of_pmu(parser, pmu, found) : 0;
        if (r < 0)
            return r;
        name = found ? found : name;
        cores += found && pmu->is_core;
    }
    if (!name)
        return unknown_name(parser, typed);

    struct event *event = &parser->events->all.items[first];
    size_t count = parser->events->all.len - first;
    bool whole = cores ? count == cores && cores == parser->pmus.core_count : count == 1;
    for (size_t i = 1; i < count; i++)
        whole &= event[i].scale == event->scale && streq(event[i].unit, event->unit) &&
                 !event[i].slots_config && !event->slots_config;
    if (!whole || count > EVENT_MAX_VARIANTS)
        return 0;
    for (size_t i = 1; i < count; i++)
        event->variants[event->variant_count++] = event[i].variants[0];
    strncpy(event->name, name, sizeof(event->name) - 1);
    parser->events->all.len = first + 1;
    return 0;
}

static int add_of_family(struct parser *parser, const char *typed, const char *terms) {
    if (!terms[strspn(terms, ",")])
        return error_set(parser->err, ERROR_INVALID,
                         "%s// needs an event or terms between its slashes", typed);
    size_t first = parser->events->all.len;
    AUTO(sysfs_names_free) struct sysfs_names known = {};
    vec_foreach(pmu, &parser->pmus.all) {
        int r = pmu_is_called(pmu, typed) ? add_of_pmu(parser, pmu, terms) : 0;
        if (r < 0)
            return r;
        vec_push(&known.all, xstrdup(pmu->name));
    }
    if (parser->events->all.len > first)
        return 0;
    struct generic_event generic;
    if (generic_find(typed, &generic))
        return error_set(parser->err, ERROR_INVALID,
                         "%s takes no terms but period= or freq=, as in %s/period=1000/",
                         generic.name, generic.name);
    int r = error_set(parser->err, ERROR_INVALID,
                      "this machine has no PMU \"%s\" ('perfctl events' lists what it has)", typed);
    sysfs_suggest(&known, typed, parser->err);
    return r;
}

static int unknown_tracepoint(struct parser *parser, const char *subsystem, const char *name) {
    AUTO_FREE char *typed = xasprintf("%s:%s", subsystem, name);
    AUTO(sysfs_names_free) struct sysfs_names known = {};
    tracepoints_match(&parser->tracepoints, subsystem, "*", &known);
    if (!known.all.len)
        tracepoints_match(&parser->tracepoints, "*", "*", &known);
    int r = error_set(parser->err, ERROR_INVALID, "there is no tracepoint \"%s\"", typed);
    sysfs_suggest(&known, typed, parser->err);
    return r;
}

static int add_tracepoints(struct parser *parser, const char *subsystem, const char *name) {
    int r = tracepoints_open(parser->root, &parser->tracepoints, parser->err);
    if (r < 0)
        return r;
    AUTO(sysfs_names_free) struct sysfs_names found = {};
    tracepoints_match(&parser->tracepoints, subsystem, name, &found);
    if (!found.all.len)
        return unknown_tracepoint(parser, subsystem, name);
    for (size_t i = 0; i < found.all.len && r >= 0; i++) {
        struct event event = on_every_cpu(found.all.items[i], PERF_TYPE_TRACEPOINT, 0);
        r = tracepoint_id(&parser->tracepoints, found.all.items[i], &event.variants[0].config,
                          parser->err);
        if (r >= 0)
            r = add(parser, &event);
    }
    return r;
}

static int parse_modifiers(struct parser *parser, const char *text, size_t length,
                           unsigned *modes) {
    if (!length || strspn(text, "ukUK") < length)
        return error_set(
            parser->err, ERROR_INVALID,
            "\"%.*s\" is no modifier; there are u, for user mode, and k, for the kernel",
            (int)MIN(length, 64), text);
    for (size_t i = 0; i < length; i++)
        *modes |= tolower((unsigned char)text[i]) == 'u' ? IN_USER : IN_KERNEL;
    return 0;
}

static void spell_mode(char text[EVENT_NAME_BYTES], char mode) {
    size_t length = strlen(text);
    if (length)
        snprintf(text + length, EVENT_NAME_BYTES - length, "%s%c",
                 text[length - 1] == '/' ? "" : ":", mode);
}

static void apply_modes(struct event *event, unsigned modes) {
    event->exclude_user = modes == IN_KERNEL;
    event->exclude_kernel = modes == IN_USER;
    if (event->exclude_user || event->exclude_kernel) {
        spell_mode(event->name, modes == IN_USER ? 'u' : 'k');
        spell_mode(event->terms, modes == IN_USER ? 'u' : 'k');
    }
}

/* Adds what `text` names, cutting it up, and points to its modifiers if it has any. */
static int add_named(struct parser *parser, char *text, const char **ret_modifiers) {
    const char *name = strsep(&text, ":");
    struct generic_event generic;
    bool is_generic = generic_find(name, &generic);
    /* No tracepoint has a name as short as a modifier's; a subsystem may look like a raw event. */
    if (text && strlen(text) > 2 && (!is_generic || generic.type == PERF_TYPE_RAW)) {
        const char *tracepoint = strsep(&text, ":");
        *ret_modifiers = text;
        return add_tracepoints(parser, name, tracepoint);
    }
    if (text && strchr(text, '*') && !is_generic)
        return add_tracepoints(parser, name, text);
    *ret_modifiers = text;
    return is_generic ? add_generic(parser, &generic) : add_bare(parser, name);
}

/* How often an event is sampled, if its terms say so. */
struct rate {
    const char *term; /* "period", "freq" or NULL */
    uint64_t value;
};

/* Takes the term that gives a rate, and copies the others to `rest`. */
static int take_rate(struct parser *parser, char *terms, struct rate *rate, struct buffer *rest) {
    for (const char *term; (term = strsep(&terms, ","));) {
        bool is_period = strncasecmp(term, "period=", strlen("period=")) == 0;
        if (!is_period && strncasecmp(term, "freq=", strlen("freq=")) != 0) {
            buffer_printf(rest, "%s%s", rest->len ? "," : "", term);
            continue;
        }
        if (rate->term)
            return error_set(parser->err, ERROR_INVALID, "give an event one period= or one freq=");
        rate->term = is_period ? "period" : "freq";
        uint64_t max = is_period ? EVENT_MAX_PERIOD : EVENT_MAX_FREQUENCY_HZ;
        if (text_to_u64(strchr(term, '=') + 1, 10, max, &rate->value) < 0 || !rate->value)
            return error_set(parser->err, ERROR_INVALID,
                             "%s= takes a number from 1 to %" PRIu64 ", not \"%s\"", rate->term,
                             max, strchr(term, '=') + 1);
    }
    return 0;
}

static int apply_rate(struct parser *parser, const struct rate *rate, struct event *event) {
    if (streq(rate->term, "freq"))
        event->frequency_hz = (uint32_t)rate->value;
    else
        event->period = rate->value;
    if (event->is_clock && event->period && event->period < NS_PER_SEC / EVENT_MAX_FREQUENCY_HZ)
        return error_set(parser->err, ERROR_INVALID,
                         "the period of %s is in nanoseconds, and must be %" PRId64 " or more",
                         event->name, NS_PER_SEC / EVENT_MAX_FREQUENCY_HZ);
    char *spelling = event->terms[0] ? event->terms : event->name;
    size_t length = strlen(spelling);
    bool has_terms = spelling[length - 1] == '/';
    length -= has_terms;
    snprintf(spelling + length, EVENT_NAME_BYTES - length, "%c%s=%" PRIu64 "/",
             has_terms ? ',' : '/', rate->term, rate->value);
    return 0;
}

/* As add_named(), for a text with slashes. What stands before them is a PMU, unless they hold
 * nothing but a rate. */
static int add_with_terms(struct parser *parser, char *text, const char **ret_modifiers) {
    char *head = strsep(&text, "/"), *terms = strsep(&text, "/");
    if (!text)
        return error_set(parser->err, ERROR_INVALID, "\"%s/%s\" lacks its closing slash", head,
                         terms);
    size_t first = parser->events->all.len;
    struct rate rate = {};
    AUTO(buffer_free) struct buffer rest = {};
    int r = take_rate(parser, terms, &rate, &rest);
    if (r >= 0)
        r = rate.term && !rest.len ? add_named(parser, head, ret_modifiers)
                                   : add_of_family(parser, head, buffer_text(&rest));
    for (size_t i = first; r >= 0 && rate.term && i < parser->events->all.len; i++)
        r = apply_rate(parser, &rate, &parser->events->all.items[i]);
    if (*text)
        *ret_modifiers = text + (*text == ':');
    return r;
}

/* Up to the first comma or brace that is not between slashes. */
static size_t event_length(const char *text) {
    size_t length = 0;
    for (bool inside = false; text[length] && (inside || !strchr(",{}", text[length])); length++)
        inside ^= text[length] == '/';
    return length;
}

static int refuse_length(struct parser *parser, const char *text) {
    return error_set(parser->err, ERROR_LIMIT, "the event \"%.40s...\" is longer than %d bytes",
                     text, EVENT_MAX_TYPED_BYTES);
}

static int parse_event(struct parser *parser, unsigned group, unsigned modes) {
    size_t length = event_length(parser->at), first = parser->events->all.len;
    if (!length)
        return error_set(parser->err, ERROR_INVALID, "%s",
                         *parser->at == '{' ? "a group of events cannot hold another group"
                                            : "the name of an event is missing from the list");
    if (length > EVENT_MAX_TYPED_BYTES)
        return refuse_length(parser, parser->at);
    AUTO_FREE char *text = xasprintf("%.*s", (int)length, parser->at);
    parser->at += length;
    if (strchr(text, ' '))
        return error_set(parser->err, ERROR_INVALID,
                         "\"%s\" has a space in it; put commas between events", text);
    const char *modifiers = NULL;
    int r = (strchr(text, '/') ? add_with_terms : add_named)(parser, text, &modifiers);
    if (r >= 0 && modifiers)
        r = parse_modifiers(parser, modifiers, strlen(modifiers), &modes);
    for (size_t i = first; i < parser->events->all.len && r >= 0; i++) {
        struct event *event = &parser->events->all.items[i];
        event->group = group;
        apply_modes(event, modes);
        if (strlen(event_spelling(event)) > EVENT_MAX_TYPED_BYTES)
            r = refuse_length(parser, event_spelling(event));
    }
    return r;
}

static int parse_group(struct parser *parser, unsigned group) {
    const char *close = strchr(parser->at, '}');
    if (!close)
        return error_set(parser->err, ERROR_INVALID, "a group of events lacks its closing brace");
    unsigned modes = 0;
    const char *end = close + 1;
    int r = 0;
    if (*end == ':') {
        end += strcspn(end, ",");
        r = parse_modifiers(parser, close + 2, (size_t)(end - close - 2), &modes);
    }
    for (char before = '{'; r >= 0 && *parser->at == before; before = ',') {
        parser->at++;
        r = parse_event(parser, group, modes);
    }
    if (parser->at == close)
        parser->at = end;
    return r;
}

static int parse_list(struct parser *parser) {
    unsigned group = 0;
    vec_foreach(event, &parser->events->all) {
        group = MAX(group, event->group);
    }
    for (;; parser->at++) {
        int r = *parser->at == '{' ? parse_group(parser, ++group) : parse_event(parser, 0, 0);
        if (r < 0 || !*parser->at)
            return r;
        if (*parser->at != ',')
            return error_set(parser->err, ERROR_INVALID,
                             "the list of events needs a comma, or its end, at \"%.40s\"",
                             parser->at);
    }
}

/* Drops the spaces that mean nothing, and makes each other run of them one. */
static void put_tidy(struct buffer *out, const char *text) {
    for (char last = ','; *text;) {
        size_t spaces = strspn(text, SPACES);
        text += spaces;
        if (spaces && !strchr(PUNCTUATION, last) && !strchr(PUNCTUATION, *text))
            buffer_put_u8(out, ' ');
        if (*text)
            buffer_put_u8(out, (uint8_t)(last = *text++));
    }
}

int events_parse(const char *root, const char *text, struct events *events, struct error *err) {
    AUTO(buffer_free) struct buffer tidy = {};
    put_tidy(&tidy, text);
    struct parser parser = {.root = root, .at = buffer_text(&tidy), .events = events, .err = err};
    pmus_read(root, &parser.pmus);
    size_t length = events->all.len;
    int r = parse_list(&parser);
    if (r < 0)
        events->all.len = length;
    pmus_free(&parser.pmus);
    tracepoints_free(&parser.tracepoints);
    return r;
}
