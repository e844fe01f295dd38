/* An event of a PMU is a list of terms. format/TERM says which bits of which config word a term
 * fills, as in "config:0-7,32-35", lowest bits first. events/NAME holds a ready list, in which
 * "term=?" leaves a value to the user; NAME.scale, .unit, .per-pkg and .snapshot say how to read
 * its counts. The ready list is applied first, so that what the user adds wins wherever it stands.
 */
#include "kernel/pmu.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>

#include "base/text.h"

#define MAX_TERMS (EVENT_NAME_BYTES / 2)
#define INTEL_SLOTS_CONFIG 0x400

struct term {
    const char *name, *value; /* the value is NULL if there is no "=" */
};

struct terms {
    struct term all[MAX_TERMS];
    size_t count;
};

static bool read_cpus(struct pmu *pmu, const char *file) {
    AUTO_FREE char *line = sysfs_line("%s/%s", pmu->dir, file);
    AUTO(vec_free) struct cpu_list list = {};
    if (!line || cpu_list_parse(line, &list) < 0)
        return false;
    memset(pmu->cpus, 0, sizeof(pmu->cpus));
    vec_foreach(cpu, &list.all) {
        pmu->cpus[*cpu / 64] |= UINT64_C(1) << *cpu % 64;
    }
    return true;
}

static void read_event_names(struct pmu *pmu) {
    AUTO(sysfs_names_free) struct sysfs_names files = {};
    sysfs_list(pmu->dir, "events", &files);
    vec_foreach(file, &files.all) {
        if (!strchr(*file, '.'))
            vec_push(&pmu->events.all, TAKE_PTR(*file));
    }
}

void pmus_read(const char *root, struct pmus *pmus) {
    AUTO_FREE char *devices = xasprintf("%s/sys/bus/event_source/devices", root);
    AUTO(sysfs_names_free) struct sysfs_names names = {};
    sysfs_list(devices, "", &names);
    vec_foreach(name, &names.all) {
        AUTO_FREE char *dir = xasprintf("%s/%s", devices, *name);
        uint64_t type = 0;
        if (sysfs_number(dir, "type", UINT32_MAX, &type) < 0)
            continue;
        struct pmu *pmu = vec_push(&pmus->all, {.root = root, .type = (uint32_t)type});
        pmu->name = TAKE_PTR(*name);
        pmu->dir = TAKE_PTR(dir);
        memset(pmu->cpus, 0xff, sizeof(pmu->cpus));
        pmu->is_core = read_cpus(pmu, "cpus") || type == PERF_TYPE_RAW;
        pmus->core_count += pmu->is_core;
        if (type == PERF_TYPE_SOFTWARE || type == PERF_TYPE_TRACEPOINT)
            pmu->class = EVENT_SOFTWARE;
        else
            pmu->class =
                !pmu->is_core && read_cpus(pmu, "cpumask") ? EVENT_PACKAGE : EVENT_HARDWARE;
        read_event_names(pmu);
    }
}

void pmus_free(struct pmus *pmus) {
    vec_foreach(pmu, &pmus->all) {
        free(pmu->name);
        free(pmu->dir);
        sysfs_names_free(&pmu->events);
    }
    vec_free(&pmus->all);
}

static bool in_family(const char *name, const char *family) {
    size_t length = strlen(family);
    if (!name || strncasecmp(name, family, length) != 0)
        return false;
    const char *rest = name + length;
    return !*rest || (*rest == '_' && rest[1] && !rest[1 + strspn(rest + 1, "0123456789")]);
}

bool pmu_is_called(const struct pmu *pmu, const char *typed) {
    return in_family(pmu->name, typed) || in_family(after_prefix(pmu->name, "uncore_"), typed);
}

/* A generic event goes to the PMU whose type is PERF_TYPE_RAW, unless its config names another.
 * Arm has no such PMU, and refuses a type in config before Linux 6.6; there the kernel finds the
 * PMU by the event's CPU. */
static bool needs_extended_type(const struct pmus *pmus) {
    vec_foreach(pmu, &pmus->all) {
        if (pmu->type == PERF_TYPE_RAW)
            return pmus->core_count > 1;
    }
    return false;
}

struct event_variant pmu_generic_variant(const struct pmus *pmus, const struct pmu *pmu,
                                         const struct generic_event *generic) {
    struct event_variant variant = {.type = generic->type, .config = generic->config};
    if (generic->type == PERF_TYPE_RAW)
        variant.type = pmu->type;
    else if (needs_extended_type(pmus))
        variant.config |= (uint64_t)pmu->type << PERF_PMU_TYPE_SHIFT;
    memcpy(variant.cpus, pmu->cpus, sizeof(variant.cpus));
    return variant;
}

/* Cuts `text` up in place. */
static void split_terms(char *text, struct terms *terms) {
    char *rest = NULL;
    for (char *value = strtok_r(text, ", ", &rest); value && terms->count < MAX_TERMS;
         value = strtok_r(NULL, ", ", &rest)) {
        const char *name = strsep(&value, "=");
        terms->all[terms->count++] = (struct term){name, value};
    }
}

static uint64_t *config_word(struct event_variant *variant, const char *name) {
    const char *const names[] = {"config", "config1", "config2"};
    uint64_t *const words[] = {&variant->config, &variant->config1, &variant->config2};
    for (size_t i = 0; i < ARRAY_LEN(names); i++)
        if (strcasecmp(name, names[i]) == 0)
            return words[i];
    return NULL;
}

/* The bits that a list such as "0-7,32" names; 0 if it is no such list. */
static uint64_t parse_bits(char *ranges) {
    uint64_t mask = 0;
    for (char *high; (high = strsep(&ranges, ","));) {
        const char *low = strsep(&high, "-");
        uint64_t first = 0, last = 0;
        if (text_to_u64(low, 10, 63, &first) < 0 ||
            text_to_u64(high ? high : low, 10, 63, &last) < 0 || last < first)
            return 0;
        mask |= (UINT64_MAX >> (63 - last)) & (UINT64_MAX << first);
    }
    return mask;
}

static int unknown_term(const struct pmu *pmu, const struct sysfs_names *formats,
                        const struct term *term, struct error *err) {
    if (!term->value) {
        int r =
            error_set(err, ERROR_INVALID, "%s has no event or term \"%s\"", pmu->name, term->name);
        sysfs_suggest(pmu->events.all.len ? &pmu->events : formats, term->name, err);
        return r;
    }
    AUTO(buffer_free) struct buffer known = {};
    vec_foreach(format, &formats->all) {
        buffer_printf(&known, "%s, ", *format);
    }
    int r = error_set(
        err, ERROR_INVALID,
        "%s has no term \"%s\" (it has %.500sconfig, config1, config2, period, freq and name)",
        pmu->name, term->name, buffer_text(&known));
    sysfs_suggest(formats, term->name, err);
    return r;
}

static int apply_term(const struct pmu *pmu, const struct sysfs_names *formats,
                      const struct term *term, struct event_variant *variant, struct error *err) {
    uint64_t *word = config_word(variant, term->name), mask = UINT64_MAX, value = 1;
    if (!word) {
        const char *name = sysfs_find(formats, term->name);
        if (!name)
            return unknown_term(pmu, formats, term, err);
        AUTO_FREE char *format = sysfs_line("%s/format/%s", pmu->dir, name);
        char *ranges = format;
        word = format ? config_word(variant, strsep(&ranges, ":")) : NULL;
        mask = parse_bits(ranges);
        if (!word || !mask)
            return error_set(err, ERROR_UNSUPPORTED,
                             "%s/format/%s names no bits of config, config1 or config2", pmu->dir,
                             name);
    }
    uint64_t max = UINT64_MAX >> (64 - __builtin_popcountll(mask));
    if (term->value &&
        text_to_u64(term->value, strncasecmp(term->value, "0x", 2) ? 10 : 16, max, &value) < 0)
        return error_set(err, ERROR_INVALID,
                         "the term %s of %s takes a number from 0 to %#" PRIx64 ", not \"%s\"",
                         term->name, pmu->name, max, term->value);
    *word &= ~mask;
    for (; mask; mask &= mask - 1, value >>= 1)
        *word |= value & 1 ? mask & -mask : 0;
    return 0;
}

static void keep_one_cpu_per_socket(const char *root, struct event_variant *variant) {
    AUTO_FREE char *path = xasprintf("%s" CPUS_ONLINE_PATH, root);
    AUTO(vec_free) struct cpu_list online = {};
    if (cpu_list_read(path, &online) < 0)
        return;
    uint64_t kept[CPUS_MAX / 64] = {};
    AUTO(vec_free) VEC(int32_t) sockets = {};
    vec_foreach(cpu, &online.all) {
        uint64_t bit = variant->cpus[*cpu / 64] & UINT64_C(1) << *cpu % 64;
        int32_t core = -1, socket = -1;
        cpu_place_read(root, *cpu, &core, &socket);
        vec_foreach(seen, &sockets) {
            bit = *seen == socket ? 0 : bit;
        }
        if (bit)
            vec_push(&sockets, socket);
        kept[*cpu / 64] |= bit;
    }
    memcpy(variant->cpus, kept, sizeof(kept));
}

static bool has_flag(const struct pmu *pmu, const char *name, const char *flag) {
    AUTO_FREE char *line = sysfs_line("%s/events/%s.%s", pmu->dir, name, flag);
    return line && !streq(line, "0");
}

static int read_meaning(const struct pmu *pmu, const char *name, struct event *event,
                        struct error *err) {
    AUTO_FREE char *unit = sysfs_line("%s/events/%s.unit", pmu->dir, name);
    if (unit && *unit)
        strncpy(event->unit, unit, sizeof(event->unit) - 1);
    AUTO_FREE char *scale = sysfs_line("%s/events/%s.scale", pmu->dir, name);
    if (scale) {
        char *end;
        event->scale = strtod(scale, &end);
        if (*end || !isnormal(event->scale) || event->scale < 0)
            return error_set(err, ERROR_UNSUPPORTED, "%s/events/%s.scale holds no positive number",
                             pmu->dir, name);
    }
    event->is_gauge = has_flag(pmu, name, "snapshot");
    if (has_flag(pmu, name, "per-pkg")) {
        event->class = EVENT_PACKAGE;
        keep_one_cpu_per_socket(pmu->root, &event->variants[0]);
    }
    return 0;
}

static bool has_term(const struct terms *terms, const char *name) {
    for (size_t i = 0; i < terms->count; i++)
        if (strcasecmp(terms->all[i].name, name) == 0)
            return true;
    return false;
}

static int apply_ready_list(const struct pmu *pmu, const struct sysfs_names *formats,
                            const char *name, const struct terms *typed, struct event *event,
                            struct error *err) {
    AUTO_FREE char *line = sysfs_line("%s/events/%s", pmu->dir, name);
    if (!line)
        return error_errno(err, errno, "cannot read %s/events/%s", pmu->dir, name);
    struct terms terms = {};
    split_terms(line, &terms);
    for (const struct term *term = terms.all; term < terms.all + terms.count; term++) {
        int r = 0;
        if (!term->value || !streq(term->value, "?"))
            r = apply_term(pmu, formats, term, &event->variants[0], err);
        else if (!has_term(typed, term->name))
            r = error_set(err, ERROR_INVALID, "%s needs a value for %s, as in %s/%s,%s=1/", name,
                          term->name, pmu->name, name, term->name);
        if (r < 0)
            return r;
    }
    return read_meaning(pmu, name, event, err);
}

/* Applies a term that stands for a whole event. Returns 1 if it is one, and respells it. */
static int apply_whole(const struct pmus *pmus, const struct pmu *pmu,
                       const struct sysfs_names *formats, const struct terms *typed,
                       struct term *term, struct generic_event *generic, struct event *event,
                       struct error *err) {
    const char *name = sysfs_find(&pmu->events, term->name);
    if (name) {
        term->name = name;
        int r = apply_ready_list(pmu, formats, name, typed, event, err);
        return r < 0 ? r : 1;
    }
    if (sysfs_find(formats, term->name) || !generic_find(term->name, generic) ||
        generic->type == PERF_TYPE_SOFTWARE || (!pmu->is_core && generic->type != PERF_TYPE_RAW))
        return 0;
    term->name = generic->name;
    event->variants[0] = pmu_generic_variant(pmus, pmu, generic);
    return 1;
}

/* Intel's PMUs that have `slots` keep the topdown metrics, which are event 0 with a umask from 0x80
 * to 0x87, in a register that is read along with it. */
static uint64_t slots_config(const struct pmu *pmu, const struct event_variant *variant) {
    bool is_metric = variant->type == pmu->type && (variant->config & 0xf8ff) == 0x8000;
    return is_metric && pmu->is_core && sysfs_find(&pmu->events, "slots") ? INTEL_SLOTS_CONFIG : 0;
}

static void put_lower(struct buffer *out, const char *text) {
    for (; *text; text++)
        buffer_put_u8(out, (uint8_t)tolower((unsigned char)*text));
}

static void spell(const struct pmu *pmu, const struct terms *terms, const struct term *whole,
                  struct buffer *out) {
    buffer_printf(out, "%s/", pmu->name);
    for (const struct term *term = terms->all; term < terms->all + terms->count; term++) {
        buffer_put_text(out, term == terms->all ? "" : ",");
        (term == whole ? buffer_put_text : put_lower)(out, term->name);
        buffer_put_text(out, term->value ? "=" : "");
        (strcasecmp(term->name, "name") == 0 ? buffer_put_text : put_lower)(out, term->value ?: "");
    }
    buffer_put_text(out, "/");
}

int pmu_event(const struct pmus *pmus, const struct pmu *pmu, const char *terms, struct event *ret,
              struct error *err) {
    AUTO_FREE char *text = xstrdup(terms);
    struct terms typed = {};
    split_terms(text, &typed);
    AUTO(sysfs_names_free) struct sysfs_names formats = {};
    sysfs_list(pmu->dir, "format", &formats);

    struct event event = {.unit = "events", .scale = 1, .class = pmu->class, .variant_count = 1};
    struct event_variant *variant = &event.variants[0];
    variant->type = pmu->type;
    memcpy(variant->cpus, pmu->cpus, sizeof(variant->cpus));

    struct generic_event generic;
    const struct term *whole = NULL;
    for (struct term *term = typed.all; term < typed.all + typed.count; term++) {
        int r =
            term->value ? 0 : apply_whole(pmus, pmu, &formats, &typed, term, &generic, &event, err);
        if (r < 0)
            return r;
        if (r > 0 && whole)
            return error_set(err, ERROR_INVALID,
                             "%s/%s/ names two events; give each its own slashes", pmu->name,
                             terms);
        whole = r > 0 ? term : whole;
    }
    const char *label = NULL;
    for (const struct term *term = typed.all; term < typed.all + typed.count; term++) {
        int r = 0;
        if (strcasecmp(term->name, "name") == 0 && term->value && *term->value)
            label = term->value;
        else if (term != whole && variant->type != pmu->type)
            r = error_set(err, ERROR_INVALID,
                          "%s/%s/: a generic event takes no terms; give its event= instead",
                          pmu->name, terms);
        else if (term != whole)
            r = apply_term(pmu, &formats, term, variant, err);
        if (r < 0)
            return r;
    }

    event.slots_config = slots_config(pmu, variant);

    AUTO(buffer_free) struct buffer name = {};
    spell(pmu, &typed, whole, &name);
    strncpy(event.name, label ? label : buffer_text(&name), sizeof(event.name) - 1);
    if (label)
        strncpy(event.terms, buffer_text(&name), sizeof(event.terms) - 1);
    *ret = event;
    return 0;
}
