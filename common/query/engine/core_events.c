/* Only names are looked at, so snapshot files of such recordings are merged in the same way. */
#include "query/engine/core_events.h"

#include "base/buffer.h"
#include "perfdata/header.h"

#define MODIFIERS "ukhIGHpPSDWebRX"
#define NO_FAMILY UINT32_MAX

/* One event, as recorded on each type of core. */
struct family {
    const char *name;
    uint32_t members;
    uint32_t id; /* in the merged list, plus one */
};

struct families {
    struct strings text;
    VEC(struct family) all;
    /* An event may be recorded twice. A PMU's nth of one kind then belongs to the nth family. */
    TABLE(struct {
        struct kind_on_pmu {
            uint32_t kind;
            uint32_t pmu;
        } key;
        uint32_t count;
    })
    met;
    TABLE(struct {
        struct nth_of_kind {
            uint32_t kind;
            uint32_t nth;
        } key;
    })
    ids;
};

/* These say how an event is sampled, and not what it counts. */
static bool is_sampling_term(const char *term) {
    static const char *const terms[] = {
        "period=", "freq=", "call-graph=", "stack-size=", "max-stack=", "branch_type=", "time=",
    };
    for (size_t i = 0; i < ARRAY_LEN(terms); i++)
        if (after_prefix(term, terms[i]))
            return true;
    return false;
}

/* Splits PMU/TERMS/MODIFIERS, or PMU/TERMS:MODIFIERS/ as older versions of perf write it. `name` is
 * left with the PMU. False if it is no event of a core's PMU. */
static bool split_name(char *name, struct buffer *terms, struct buffer *modifiers) {
    char *first = strchr(name, '/'), *last = strrchr(name, '/');
    if (first == last)
        return false;
    *first++ = *last++ = '\0';
    char *inner = strrchr(first, ':');
    if (inner && inner[1 + strspn(inner + 1, MODIFIERS)] == '\0') {
        *inner++ = '\0';
        buffer_put_text(modifiers, inner);
    }
    buffer_put_text(modifiers, last + (*last == ':'));
    for (char *term; (term = strsep(&first, ","));)
        if (!is_sampling_term(term))
            buffer_printf(terms, "%s%s", terms->len ? "," : "", term);
    return terms->len && data_is_core_pmu(name);
}

static uint32_t join_family(struct families *families, const char *event_name) {
    AUTO_FREE char *pmu = xstrdup(event_name);
    AUTO(buffer_free) struct buffer name = {}, modifiers = {}, kind = {};
    if (!split_name(pmu, &name, &modifiers))
        return NO_FAMILY;
    /* The types of core may differ in how precisely they can sample. */
    buffer_printf(&kind, "%s/", buffer_text(&name));
    for (const char *letter = MODIFIERS; *letter; letter++)
        if (*letter != 'p' && *letter != 'P' && strchr(buffer_text(&modifiers), *letter))
            buffer_put_u8(&kind, (uint8_t)*letter);
    if (modifiers.len)
        buffer_printf(&name, ":%s", buffer_text(&modifiers));

    struct kind_on_pmu own = {strings_intern(&families->text, buffer_text(&kind)),
                              strings_intern(&families->text, pmu)};
    struct nth_of_kind nth = {own.kind, table_put(&families->met, &own, NULL)->count++};
    uint32_t id = table_intern(&families->ids, &nth);
    if (id == families->all.len)
        vec_push(&families->all, {strings_keep(&families->text, buffer_text(&name))});
    families->all.items[id].members++;
    return id;
}

static bool is_merged(const struct family *family, const struct query *query) {
    return family->members > 1 && event_filter_passes(&query->events, family->name) &&
           event_filter_passes(&query->counters, family->name);
}

/* A merged event takes the place of its first part. */
static void list_merged(struct metadata *metadata, const struct query *query,
                        struct families *families, const uint32_t *family_ids) {
    vec_foreach(event, &metadata->events)
        vec_push(&metadata->recorded_events, *event);
    metadata->events.len = 0;
    struct event_info *recorded = metadata->recorded_events.items;
    for (size_t i = 0; i < metadata->recorded_events.len; i++) {
        struct family alone = {recorded[i].name}, *family = &alone;
        if (family_ids[i] != NO_FAMILY && is_merged(&families->all.items[family_ids[i]], query))
            family = &families->all.items[family_ids[i]];
        if (!family->id) {
            family->id = metadata_add_event(metadata, family->name, recorded[i].unit) + 1;
            if (recorded[i].leader < i)
                vec_last(&metadata->events)->leader =
                    metadata->events.items[recorded[recorded[i].leader].shown_as].leader;
        }
        recorded[i].shown_as = family->id - 1;
        metadata->events.items[family->id - 1].lacks_stacks |= recorded[i].lacks_stacks;
        metadata->events.items[family->id - 1].may_skip_callers |= recorded[i].may_skip_callers;
    }
}

static void renumber(cell_table *cells, const struct metadata *metadata) {
    cell_table merged = {};
    struct cell_queue queue = {&merged};
    vec_foreach(cell, cells) {
        struct cell_key key = cell->key;
        key.event = metadata_shown_event(metadata, key.event);
        cell_queue_add(&queue, key, cell->samples, cell->period);
    }
    cell_queue_flush(&queue);
    table_free(cells);
    *cells = merged;
}

void core_events_merge(struct scan *scan) {
    struct metadata *metadata = scan->metadata;
    struct families families = {};
    AUTO_FREE uint32_t *family_ids = xnew(uint32_t, metadata->events.len);
    for (size_t i = 0; i < metadata->events.len; i++)
        family_ids[i] = join_family(&families, metadata->events.items[i].name);
    bool any = false;
    vec_foreach(family, &families.all)
        any |= is_merged(family, scan->query);
    if (any)
        list_merged(metadata, scan->query, &families, family_ids);
    for (unsigned i = 0; any && i < scan->workers; i++) {
        renumber(&scan->histograms[i].cells, metadata);
        renumber(&scan->histograms[i].task_cells, metadata);
    }
    strings_free(&families.text);
    vec_free(&families.all);
    table_free(&families.met);
    table_free(&families.ids);
}
