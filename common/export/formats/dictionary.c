#include "export/formats/dictionary.h"

#include <ctype.h>
#include <stdio.h>

#include "base/text.h"
#include "export/formats/protobuf.h"
#include "query/views/ranks.h"

// clang-format off
enum { TYPE_NAME = 1, TYPE_UNIT };
enum { LINE_FUNCTION = 1, LINE_NUMBER };
// clang-format on

void dictionary_init(struct dictionary *dictionary, const struct profile *profile) {
    *dictionary = (struct dictionary){
        .profile = profile,
        .location_ranks = rank_locations(profile),
        .location_of_rank = xnew(uint32_t, profile->locations.len),
    };
    strings_intern(&dictionary->strings, "");
    /* No frame may share these, not even one without any name. */
    table_put(&dictionary->mappings, (&(struct mapping_key){UINT32_MAX}), NULL);
    table_put(&dictionary->functions, (&(struct dictionary_function){UINT32_MAX}), NULL);
    vec_resize(&dictionary->locations, 1);
}

void dictionary_free(struct dictionary *dictionary) {
    strings_free(&dictionary->strings);
    table_free(&dictionary->mappings);
    table_free(&dictionary->functions);
    vec_free(&dictionary->locations);
    vec_free(&dictionary->lines);
    free(dictionary->location_ranks);
    free(dictionary->location_of_rank);
    buffer_free(&dictionary->scratch);
}

uint32_t dictionary_string(struct dictionary *dictionary, const char *text) {
    dictionary->scratch.len = 0;
    text_append_printable(&dictionary->scratch, text);
    return strings_intern(&dictionary->strings, buffer_text(&dictionary->scratch));
}

static uint32_t copy_string(struct dictionary *dictionary, uint32_t id) {
    return dictionary_string(dictionary, profile_text(dictionary->profile, id));
}

static void add_line(struct dictionary *dictionary, uint32_t sym, uint32_t file, uint32_t line,
                     uint32_t first_line) {
    struct dictionary_function function = {copy_string(dictionary, sym), file, first_line};
    vec_push(&dictionary->lines, {table_intern(&dictionary->functions, &function), line});
}

/* A language's frames have a line in place of an address, and all share one mapping. */
static struct mapping_key add_language_lines(struct dictionary *dictionary,
                                             const struct code_location *location, uint32_t line) {
    char name[32];
    snprintf(name, sizeof(name), "[%s]", language_name(location->language));
    add_line(dictionary, location->sym, copy_string(dictionary, location->dso), line,
             location->first_line);
    return (struct mapping_key){dictionary_string(dictionary, name)};
}

static struct mapping_key add_native_lines(struct dictionary *dictionary,
                                           const struct code_location *location,
                                           const struct place *place) {
    const struct profile *profile = dictionary->profile;
    const struct source_line *line = profile_source_line(profile, place->source_line);
    if (!line)
        add_line(dictionary, location->sym, 0, 0, 0);
    for (; line; line = profile_source_line(profile, line->inlined_at))
        add_line(dictionary, line->sym, copy_string(dictionary, line->file), line->line,
                 line->first_line);
    bool has_build_id = location->place && profile_text(profile, place->build_id)[0];
    return (struct mapping_key){copy_string(dictionary, location->dso),
                                has_build_id ? place->build_id + 1 : 0};
}

static uint32_t add_location(struct dictionary *dictionary, const struct code_location *origin) {
    struct place place = profile_place(dictionary->profile, origin);
    bool is_language = origin->flags & LOCATION_LANGUAGE;
    struct dictionary_location location = {origin, is_language ? 0 : place.offset,
                                           .first_line = (uint32_t)dictionary->lines.len};
    struct mapping_key key = is_language
                                 ? add_language_lines(dictionary, origin, (uint32_t)place.offset)
                                 : add_native_lines(dictionary, origin, &place);
    location.line_count = (uint32_t)dictionary->lines.len - location.first_line;
    location.mapping = table_intern(&dictionary->mappings, &key);

    struct dictionary_mapping *mapping = &dictionary->mappings.items[location.mapping];
    mapping->limit =
        MAX(mapping->limit, location.address > UINT32_MAX ? UINT64_MAX : UINT64_C(1) << 32);
    mapping->build_id = key.build_id ? profile_text(dictionary->profile, key.build_id - 1) : "";
    mapping->has_lines |= place.source_line != 0;
    vec_push(&dictionary->locations, location);
    return (uint32_t)dictionary->locations.len - 1;
}

void dictionary_put_stack(struct dictionary *dictionary, const struct cell *cell,
                          struct buffer *out) {
    const struct profile *profile = dictionary->profile;
    for (uint32_t id = cell->key.stack; id != PATH_ROOT; id = profile_path(profile, id)->parent) {
        uint32_t location = profile_path(profile, id)->location;
        uint32_t *position = &dictionary->location_of_rank[dictionary->location_ranks[location]];
        if (unlikely(*position == 0))
            *position = add_location(dictionary, profile_location(profile, location));
        if (id == cell->key.stack)
            dictionary->mappings.items[dictionary->locations.items[*position].mapping]
                .leaf_samples += cell->samples;
        buffer_put_varint(out, *position);
    }
}

void dictionary_put_type(struct dictionary *dictionary, struct buffer *message, unsigned field,
                         const char *name, const char *unit) {
    size_t start = protobuf_begin(message, field);
    protobuf_put_number(message, TYPE_NAME, dictionary_string(dictionary, name));
    protobuf_put_number(message, TYPE_UNIT, dictionary_string(dictionary, unit));
    protobuf_end(message, start);
}

void dictionary_put_lines(const struct dictionary *dictionary, struct buffer *message,
                          unsigned field, const struct dictionary_location *location) {
    for (uint32_t i = 0; i < location->line_count; i++) {
        const struct dictionary_line *line = &dictionary->lines.items[location->first_line + i];
        size_t start = protobuf_begin(message, field);
        protobuf_put_number(message, LINE_FUNCTION, line->function);
        protobuf_put_number(message, LINE_NUMBER, line->line);
        protobuf_end(message, start);
    }
}

static int compare_cells(const void *a, const void *b, void *labels) {
    const struct ordered_cell *left = a, *right = b;
    return COMPARE(left->path_rank, right->path_rank)
               ?: grouping_compare(labels, left->task_group, 0, right->task_group, 0)
                      ?: COMPARE(left->cell->key.event, right->cell->key.event);
}

ordered_cells dictionary_order_cells(const struct dictionary *dictionary, struct grouping *labels) {
    AUTO_FREE uint32_t *path_ranks = rank_paths(dictionary->profile, dictionary->location_ranks);
    ordered_cells cells = {};
    vec_foreach(cell, &dictionary->profile->cells)
        vec_push(&cells, {cell, path_ranks[cell->key.stack], grouping_of_cell(labels, cell)});
    vec_sort(&cells, compare_cells, labels);
    return cells;
}

/* Tools know CPU time as "cpu", and held memory as "inuse_space". Pyroscope refuses a name with a
 * dash. */
char *value_type_name(const struct profile *profile, const struct event_info *event) {
    bool is_main = event == &profile->metadata.events.items[profile_main_event(profile)];
    if (is_main && streq(event->unit, "ns") && strstr(event->name, "-clock"))
        return xstrdup("cpu");
    if (is_main && streq(event->unit, "bytes"))
        return xstrdup("inuse_space");
    char *name = xstrdup(event->name);
    for (char *at = name; *at; at++)
        *at = isalnum((unsigned char)*at) ? *at : '_';
    return name;
}

const char *value_type_unit(const struct event_info *event) {
    return streq(event->unit, "ns")      ? "nanoseconds"
           : streq(event->unit, "bytes") ? "bytes"
                                         : "count";
}
