/* A map never says that code has gone, and has no times but those at which it was seen to change.
 *
 * Within one edition of the file, the last line that was surely there names an address. A line that
 * may or may not have been written yet must agree with it. With neither, the first line to come is
 * taken, as writers buffer. Where the next lines for an address came together and disagree, their
 * writer saves them up, and the code may be any of them. A file that is rewritten whole describes
 * the past as much as the future, so between two editions both are asked, and must agree where both
 * answer.
 *
 * A line says nothing of a time from which it is parted by a replacement of the code. */
#include "runtime/jit_names.h"

/* Stands for the name of an address that may have had either of two. */
static const char in_doubt[] = "";

/* The lines for an address that were the first to be read. */
struct first_lines {
    const char *name;
    int64_t until_ns;
};

struct search {
    const struct jit_names *names;
    uint64_t address;
    int64_t time_ns;
    uint32_t edition;
    const struct jit_entry *sure;
    const char *unsure;
    struct first_lines coming, next_edition;
    int64_t placed_ns, replaced_ns; /* the code was surely the same between these */
};

static int compare_entries(const void *a, const void *b, void *context) {
    return COMPARE(((const struct jit_entry *)a)->start, ((const struct jit_entry *)b)->start);
}

static uint64_t find_reach(struct jit_entry *entries, size_t count) {
    if (count == 0)
        return 0;
    struct jit_entry *middle = &entries[count / 2];
    uint64_t left = find_reach(entries, count / 2), right = find_reach(middle + 1, (count - 1) / 2);
    return middle->reach = MAX(middle->end, MAX(left, right));
}

static void add_lines(struct jit_names *names, struct jit_record *record) {
    bool replaced = record->type == JIT_REPLACED;
    if (record->type == JIT_REWRITTEN || (names->editions.len == 0 && !replaced))
        vec_push(&names->editions, record->until_ns);
    uint32_t part = (uint32_t)names->parts.len;
    vec_push(&names->parts,
             {record->since_ns, record->until_ns, (uint32_t)names->editions.len - 1, replaced});
    for (struct jit_line line; jit_line_take(&record->body, &line);)
        vec_push(&names->entries, {line.start, line.start + line.size_bytes, 0, line.name, part,
                                   (uint32_t)names->entries.len});
}

void jit_names_read(struct jit_names *names, struct cursor log) {
    *names = (struct jit_names){.problem = "", .parent_key = ""};
    for (struct jit_record record; jit_record_take(&log, &record);) {
        if (record.type == JIT_APPENDED || record.type == JIT_REWRITTEN ||
            record.type == JIT_REPLACED) {
            add_lines(names, &record);
        } else if (record.type == JIT_PROBLEM) {
            names->problem = cursor_string(&record.body);
        } else if (record.type == JIT_PARENT) {
            names->parent_key = cursor_string(&record.body);
            names->forked_ns = record.until_ns;
        }
    }
    vec_sort(&names->entries, compare_entries, NULL);
    find_reach(names->entries.items, names->entries.len);
}

void jit_names_free(struct jit_names *names) {
    vec_free(&names->entries);
    vec_free(&names->parts);
    vec_free(&names->editions);
}

/* The one name that both allow. NULL allows any. */
static const char *agree(const char *a, const char *b) {
    return !a || !b ? a ?: b : streq(a, b) ? a : in_doubt;
}

static void keep_first(struct first_lines *first, const char *name, int64_t until_ns) {
    if (!first->name || until_ns < first->until_ns)
        *first = (struct first_lines){name, until_ns};
    else if (until_ns == first->until_ns)
        first->name = agree(first->name, name);
}

static void consider(struct search *search, const struct jit_entry *entry) {
    const struct jit_part *part = &search->names->parts.items[entry->part];
    if (part->replaced) {
        if (part->since_ns <= search->time_ns)
            search->placed_ns = MAX(search->placed_ns, part->until_ns);
        if (part->until_ns > search->time_ns)
            search->replaced_ns = MIN(search->replaced_ns, part->since_ns);
    } else if (part->edition != search->edition) {
        if (part->edition == search->edition + 1)
            keep_first(&search->next_edition, entry->name, part->until_ns);
    } else if (part->until_ns <= search->time_ns) {
        if (!search->sure || entry->order > search->sure->order)
            search->sure = entry;
    } else {
        keep_first(&search->coming, entry->name, part->until_ns);
        if (part->since_ns <= search->time_ns)
            search->unsure = agree(search->unsure, entry->name);
    }
}

static void visit(struct search *search, const struct jit_entry *entries, size_t count) {
    if (count == 0 || entries[count / 2].reach <= search->address)
        return;
    const struct jit_entry *middle = &entries[count / 2];
    visit(search, entries, count / 2);
    if (middle->start > search->address)
        return;
    if (middle->end > search->address)
        consider(search, middle);
    visit(search, middle + 1, (count - 1) / 2);
}

/* What a parent wrote after the fork says nothing of its child, so `inherited` leaves that out. */
static const char *find(const struct jit_names *names, uint64_t address, int64_t time_ns,
                        bool inherited) {
    size_t begun = 0;
    for (size_t end = names->editions.len; begun < end;) {
        size_t middle = begun + (end - begun) / 2;
        if (names->editions.items[middle] <= time_ns)
            begun = middle + 1;
        else
            end = middle;
    }
    struct search search = {names,
                            address,
                            time_ns,
                            begun ? (uint32_t)begun - 1 : 0,
                            .placed_ns = INT64_MIN,
                            .replaced_ns = INT64_MAX};
    visit(&search, names->entries.items, names->entries.len);
    if (search.sure && names->parts.items[search.sure->part].until_ns < search.placed_ns)
        search.sure = NULL;
    if (search.coming.until_ns > search.replaced_ns)
        search.coming.name = search.unsure = NULL;
    if (search.next_edition.until_ns > search.replaced_ns)
        search.next_edition.name = NULL;
    if (search.coming.name == in_doubt)
        return in_doubt;

    const char *found = agree(search.sure ? search.sure->name : NULL, search.unsure);
    const char *parents =
        !search.sure && names->parent ? find(names->parent, address, names->forked_ns, true) : NULL;
    /* A child that has written nothing yet may be saving its lines up. */
    if (parents)
        return agree(parents, begun ? found : agree(found, search.coming.name));
    if (!found && !inherited)
        found = search.coming.name ?: search.next_edition.name;
    return found && begun ? agree(found, search.next_edition.name) : found;
}

const char *jit_names_find(const struct jit_names *names, uint64_t address, int64_t time_ns) {
    const char *name = find(names, address, time_ns, false);
    return name == in_doubt ? NULL : name;
}
