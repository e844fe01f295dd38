#include "protocol/replies/breakdown.h"

#include "base/clock.h"
#include "protocol/replies/replies.h"

static void add_columns(json_object *entry, const struct breakdown *breakdown,
                        const struct breakdown_part *part) {
    const struct breakdown_column *end = part->columns + breakdown->series.steps.len;
    json_set_uint(entry, "total", part->total);
    json_object *totals = json_set_array(entry, "totals");
    for (const struct breakdown_column *column = part->columns; column < end; column++)
        json_set_uint(totals, NULL, column->total);
    if (!(breakdown->profile->needs & NEED_WALL))
        return;
    json_object *runnable = json_set_array(entry, "runnable");
    json_object *blocked = json_set_array(entry, "blocked"), *idle = json_set_array(entry, "idle");
    for (const struct breakdown_column *column = part->columns; column < end; column++) {
        json_set_uint(runnable, NULL, column->runnable);
        json_set_uint(blocked, NULL, column->blocked);
        json_set_uint(idle, NULL, column->idle);
    }
}

static bool continues(const struct breakdown_wait *wait, const struct breakdown_wait *next) {
    struct breakdown_wait_key expected = wait->key;
    expected.column++;
    return memcmp(&expected, &next->key, sizeof(expected)) == 0;
}

static void add_waits(json_object *list, const struct breakdown *breakdown, uint32_t part) {
    const struct breakdown_wait *waits = breakdown->waits.items;
    for (size_t i = 0; i < breakdown->waits.len; i++) {
        const struct breakdown_wait_key *key = &waits[i].key;
        if (key->part != part)
            continue;
        uint64_t total = waits[i].total;
        while (i + 1 < breakdown->waits.len && continues(&waits[i], &waits[i + 1]))
            total += waits[++i].total;
        json_object *entry = json_set_object(list, NULL);
        json_set_uint(entry, "first_column", key->column);
        json_set_uint(entry, "columns", waits[i].key.column - key->column + 1);
        json_set_uint(entry, "total", total);
        reply_set_unless_empty(entry, "call", wait_sites_text(&breakdown->sites, key->call));
        reply_set_unless_empty(entry, "caller", wait_sites_text(&breakdown->sites, key->caller));
        json_set_text(entry, "waker", profile_text(breakdown->profile, key->waker.name));
        json_set_text(entry, "waker_kind", waker_kind_word(key->waker.kind));
        if (key->waker.kind == WAKER_THREAD)
            json_set_int(entry, "waker_tid", key->waker.tid);
    }
}

static int compare_pids(const void *a, const void *b) {
    return COMPARE(json_object_get_int(*(json_object *const *)a),
                   json_object_get_int(*(json_object *const *)b));
}

static void add_part(json_object *entry, const struct breakdown *breakdown, uint32_t id) {
    const struct breakdown_part *part = &breakdown->parts.items[id];
    const char *name = wait_sites_text(&breakdown->sites, part->key.name);
    json_set_text(entry, "name", name);
    reply_set_unless_empty(entry, "dso", wait_sites_text(&breakdown->sites, part->key.dso));
    if (part->key.owner)
        json_set_text(entry, part->key.owner == PART_OF_UNIT ? "unit" : "container", name);
    if (part->key.pid)
        json_set_int(entry, "pid", part->key.pid);
    if (part->key.tid)
        json_set_int(entry, "tid", part->key.tid);
    if (part->pids.len && part->pids.len <= BREAKDOWN_MAX_PIDS) {
        json_object *pids = json_set_array(entry, "pids");
        vec_foreach(pid, &part->pids)
            json_set_int(pids, NULL, pid->key);
        json_object_array_sort(pids, compare_pids);
    }
    add_columns(entry, breakdown, part);
    if (breakdown->profile->needs & NEED_WAKER)
        add_waits(json_set_array(entry, "waits"), breakdown, id);
}

void reply_add_breakdown(json_object *reply, const struct breakdown *breakdown) {
    const struct metadata *metadata = &breakdown->profile->metadata;
    if (breakdown->event < metadata->events.len) {
        json_set_text(reply, "event", metadata->events.items[breakdown->event].name);
        json_set_text(reply, "unit", metadata->events.items[breakdown->event].unit);
    }
    json_set_int(reply, "origin_usec", breakdown->series.origin_usec);
    json_set_int(reply, "interval_ns", usec_to_ns(breakdown->series.step_usec));
    json_set_bool(reply, "has_wall_time", metadata->has_wall_time);
    add_columns(json_set_object(reply, "whole"), breakdown, &breakdown->whole);
    json_set_uint(reply, "part_count", breakdown->parts.len);
    json_object *parts = json_set_array(reply, "parts");
    vec_foreach(id, &breakdown->largest)
        add_part(json_set_object(parts, NULL), breakdown, *id);
}
