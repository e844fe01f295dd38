/* A recording names its events in up to four places, depending on its form and on the version of
 * perf, and a stream sends those in any order. So names are chosen when all has been read. */
#include "base/buffer.h"
#include "base/text.h"
#include "kernel/generic_events.h"
#include "perfdata/header.h"

#define TRACING_MAGIC "\027\010Dtracing"
#define EVENT_TYPE_NAME_BYTES 64
#define FORMAT_HEAD_BYTES 512 /* the name and the id are its first two lines */

bool data_is_core_pmu(const char *name) {
    return after_prefix(name, "cpu_") || after_prefix(name, "armv") || after_prefix(name, "apple_");
}

static void name_tracepoint(struct data_header *header, uint64_t id, const char *name) {
    if (name[0])
        table_put(&header->tracepoints, &id, NULL)->name = strings_keep(&header->text, name);
}

void data_read_event_types(struct data_header *header, struct cursor *cursor) {
    while (cursor->left > 8) {
        uint64_t id = cursor_u64(cursor);
        char name[EVENT_TYPE_NAME_BYTES + 1] = {};
        cursor_read(cursor, name, MIN(cursor->left, EVENT_TYPE_NAME_BYTES));
        name_tracepoint(header, id, name);
    }
}

static void read_formats(struct data_header *header, struct cursor *cursor, const char *system) {
    for (uint32_t left = cursor_u32(cursor); left && !cursor->failed; left--) {
        struct cursor format = cursor_split(cursor, cursor_u64(cursor));
        char head[FORMAT_HEAD_BYTES + 1] = {}, *rest = head;
        cursor_read(&format, head, MIN(format.left, FORMAT_HEAD_BYTES));
        const char *name = after_prefix(strsep(&rest, "\n"), "name: ");
        const char *digits = after_prefix(strsep(&rest, "\n") ?: "", "ID: ");
        uint64_t id;
        if (!name || !digits || text_to_u64(digits, 10, UINT64_MAX, &id) < 0)
            continue;
        AUTO_FREE char *whole = xasprintf("%.256s:%s", system, name);
        name_tracepoint(header, id, whole);
    }
}

/* The layout is that of trace-cmd.dat(5), version 6, without the recorded events. */
void data_read_tracing(struct data_header *header, struct cursor *cursor) {
    struct cursor own = *cursor; /* it may have been cut on purpose, which is no failure */
    const void *magic = cursor_take(&own, strlen(TRACING_MAGIC));
    if (!magic || memcmp(magic, TRACING_MAGIC, strlen(TRACING_MAGIC)) != 0)
        return;
    cursor_string(&own);      /* the version */
    cursor_take(&own, 2 + 4); /* the byte order, the size of a long and that of a page */
    for (int i = 0; i < 2; i++) {
        cursor_string(&own); /* header_page, then header_event */
        cursor_take(&own, cursor_u64(&own));
    }
    read_formats(header, &own, "ftrace");
    for (uint32_t left = cursor_u32(&own); left && !own.failed; left--)
        read_formats(header, &own, cursor_string(&own));
}

/* For an event whose name was not recorded. A generic event that named its PMU is given it. */
static void describe(const struct data_header *header, const struct data_event *event,
                     struct buffer *out) {
    const struct perf_event_attr *attr = &event->attr;
    const struct data_pmu *pmu = table_find(&header->pmus, &event->pmu);
    uint64_t config = attr->config;
    __auto_type tracepoint = table_find(&header->tracepoints, &config);
    if (attr->type == PERF_TYPE_TRACEPOINT && tracepoint)
        return buffer_put_text(out, tracepoint->name);

    bool names_pmu = attr->type != event->pmu && config >> PERF_PMU_TYPE_SHIFT;
    const char *separator = ":";
    struct generic_event generic;
    if (generic_by_number(attr->type, names_pmu ? config & PERF_HW_EVENT_MASK : config, &generic)) {
        if (names_pmu && pmu)
            buffer_printf(out, "%s/%s/", pmu->name, generic.name);
        else if (names_pmu)
            buffer_printf(out, "cpu_type%" PRIu32 "/%s/", event->pmu, generic.name);
        else
            buffer_put_text(out, generic.name);
        separator = names_pmu ? "" : ":";
    } else if (pmu && attr->type >= PERF_TYPE_MAX) {
        buffer_printf(out, "%s/config=%#" PRIx64 "/", pmu->name, config);
        separator = "";
    } else if (attr->type == PERF_TYPE_RAW) {
        buffer_printf(out, "raw %#" PRIx64, config);
    } else {
        buffer_printf(out, "type %" PRIu32 " config %#" PRIx64, attr->type, config);
    }

    bool partial = attr->exclude_user || attr->exclude_kernel || attr->exclude_hv;
    if (partial || attr->precise_ip)
        buffer_printf(out, "%s%s%s%s%.*s", separator, partial && !attr->exclude_kernel ? "k" : "",
                      partial && !attr->exclude_user ? "u" : "",
                      partial && !attr->exclude_hv ? "h" : "", (int)attr->precise_ip, "ppp");
}

static const char *name_of(struct data_header *header, size_t index) {
    const struct data_event *event = &header->events.items[index];
    if (event->name)
        return event->name;
    if (index < header->descriptions.len && header->descriptions.items[index].name)
        return header->descriptions.items[index].name;
    AUTO(buffer_free) struct buffer name = {};
    describe(header, event, &name);
    return strings_keep(&header->text, buffer_text(&name));
}

/* Makes PMU/TERMS/MODIFIERS of TERMS:MODIFIERS, or of the same under another PMU's name. */
static const char *qualify(struct data_header *header, const char *pmu, const char *name) {
    const char *slash = strchr(name, '/'), *last = strrchr(name, '/');
    int length = (int)strcspn(name, ":/");
    AUTO(buffer_free) struct buffer whole = {};
    if (slash == last)
        buffer_printf(&whole, "%s/%.*s/%s", pmu, length, name, name + length + !!name[length]);
    else if (data_is_core_pmu(name))
        buffer_printf(&whole, "%s%s", pmu, slash);
    else
        buffer_printf(&whole, "%s/%.*s,%s", pmu, length, name, slash + 1);
    return strings_keep(&header->text, buffer_text(&whole));
}

static const char *core_pmu_of(const struct data_header *header, const struct data_event *event) {
    const struct data_pmu *pmu = table_find(&header->pmus, &event->pmu);
    return pmu && data_is_core_pmu(pmu->name) ? pmu->name : NULL;
}

/* Some versions of perf give an event the same name on each type of core. */
static void tell_cores_apart(struct data_header *header, const char **names) {
    struct use {
        const char *key; /* a name, in the header's text */
        const char *pmu;
        bool shared;
    };
    AUTO(table_free) TABLE(struct use) uses = {};
    for (size_t i = 0; i < header->events.len; i++) {
        const char *pmu = core_pmu_of(header, &header->events.items[i]);
        struct use *use = table_put(&uses, &names[i], NULL);
        use->shared |= pmu && use->pmu && pmu != use->pmu;
        use->pmu = pmu ?: use->pmu;
    }
    for (size_t i = 0; i < header->events.len; i++) {
        const char *pmu = core_pmu_of(header, &header->events.items[i]);
        if (pmu && table_put(&uses, &names[i], NULL)->shared)
            names[i] = qualify(header, pmu, names[i]);
    }
}

const char **data_event_names(struct data_header *header) {
    const char **names = xnew(const char *, header->events.len);
    for (size_t i = 0; i < header->events.len; i++)
        names[i] = name_of(header, i);
    tell_cores_apart(header, names);
    return names;
}
