/* pprof's profile.proto. Fields may come in any order, so the samples are written first, each
 * location and function as it is first used, and the tables that they refer to last. */
#include <ctype.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/text.h"
#include "export/formats/formats.h"
#include "export/formats/protobuf.h"
#include "query/views/keys.h"
#include "query/views/ranks.h"

/* The numbers of the fields, message by message. */
// clang-format off
enum { PROFILE_SAMPLE_TYPE = 1, PROFILE_SAMPLE, PROFILE_MAPPING, PROFILE_LOCATION, PROFILE_FUNCTION,
       PROFILE_STRING, PROFILE_TIME = 9, PROFILE_DURATION, PROFILE_PERIOD_TYPE, PROFILE_PERIOD,
       PROFILE_DEFAULT_TYPE = 14 };
enum { TYPE_NAME = 1, TYPE_UNIT };
enum { SAMPLE_LOCATIONS = 1, SAMPLE_VALUES, SAMPLE_LABEL };
enum { LABEL_KEY = 1, LABEL_TEXT, LABEL_NUMBER, LABEL_UNIT };
enum { MAPPING_ID = 1, MAPPING_LIMIT = 3, MAPPING_FILE = 5, MAPPING_BUILD_ID, MAPPING_HAS_FUNCTIONS };
enum { LOCATION_ID = 1, LOCATION_MAPPING, LOCATION_ADDRESS, LOCATION_LINE };
enum { LINE_FUNCTION = 1, LINE_NUMBER };
enum { FUNCTION_ID = 1, FUNCTION_NAME, FUNCTION_FILE = 4, FUNCTION_START_LINE };
// clang-format on

struct file_mapping {
    struct mapping_key {
        uint32_t file, build_id;
    } key;
    bool is_wide; /* its addresses need more than 32 bits */
    uint64_t leaf_samples;
};

struct location {
    uint32_t id, mapping; /* an id of 0 has not been written */
};

struct function_key {
    uint32_t dso, sym, first_line;
};

struct ranked_cell {
    uint32_t task_group, path_rank;
    const struct cell *cell;
};

struct writer {
    const struct profile *profile;
    struct protobuf_stream stream;
    struct grouping labels;
    uint32_t *location_ranks;
    struct location *locations; /* by rank */
    uint32_t location_count;
    struct strings strings;
    TABLE(struct file_mapping) mappings;
    TABLE(struct { struct function_key key; }) functions;
    struct buffer text, entry, inner, sample, list;
};

/* pprof prints names as they are, and a protocol buffer's strings must be UTF-8. */
static uint32_t string_of(struct writer *writer, const char *text) {
    writer->text.len = 0;
    text_append_printable(&writer->text, text);
    return strings_intern(&writer->strings, buffer_text(&writer->text));
}

static void end_entry(struct writer *writer, unsigned field) {
    protobuf_put_nested(&writer->stream.message, field, &writer->entry);
}

static void put_type(struct writer *writer, unsigned field, const char *name, const char *unit) {
    protobuf_put_number(&writer->entry, TYPE_NAME, string_of(writer, name));
    protobuf_put_number(&writer->entry, TYPE_UNIT, string_of(writer, unit));
    end_entry(writer, field);
}

/* Tools know CPU time as "cpu". Pyroscope refuses a name with a dash. */
static char *type_name(const struct event_info *event, bool is_main) {
    if (is_main && streq(event->unit, "ns") && strstr(event->name, "-clock"))
        return xstrdup("cpu");
    char *name = xstrdup(event->name);
    for (char *at = name; *at; at++)
        *at = isalnum((unsigned char)*at) ? *at : '_';
    return name;
}

/* Each event has two values: its samples, and the sum of their periods. */
static void put_types(struct writer *writer) {
    const struct metadata *metadata = &writer->profile->metadata;
    struct buffer *message = &writer->stream.message;
    uint32_t main_event = profile_main_event(writer->profile);
    if (metadata->events.len == 0)
        put_type(writer, PROFILE_SAMPLE_TYPE, "samples", "count");
    vec_foreach(event, &metadata->events) {
        if (!event->selected)
            continue;
        bool is_main = event == &metadata->events.items[main_event];
        const char *unit = streq(event->unit, "ns") ? "nanoseconds" : "count";
        AUTO_FREE char *name = type_name(event, is_main), *samples = xasprintf("%s_samples", name);
        put_type(writer, PROFILE_SAMPLE_TYPE, is_main ? "samples" : samples, "count");
        put_type(writer, PROFILE_SAMPLE_TYPE, name, unit);
        if (!is_main)
            continue;
        put_type(writer, PROFILE_PERIOD_TYPE, name, unit);
        protobuf_put_number(message, PROFILE_PERIOD, event->total / MAX(event->samples, 1));
        protobuf_put_number(message, PROFILE_DEFAULT_TYPE, string_of(writer, name));
    }
    if (!metadata->no_wall_clock)
        protobuf_put_number(message, PROFILE_TIME, (uint64_t)metadata->since_usec * NS_PER_USEC);
    protobuf_put_number(message, PROFILE_DURATION, (uint64_t)metadata->recorded_usec * NS_PER_USEC);
}

/* Without a system name, pprof leaves the demangled one as it is. */
static uint32_t function_of(struct writer *writer, const struct code_location *location) {
    struct function_key key = {location->dso, location->sym, location->first_line};
    size_t before = writer->functions.len;
    uint32_t id = table_intern(&writer->functions, &key) + 1;
    if (id > before) {
        protobuf_put_number(&writer->entry, FUNCTION_ID, id);
        protobuf_put_number(&writer->entry, FUNCTION_NAME,
                            string_of(writer, profile_text(writer->profile, location->sym)));
        if (location->flags & LOCATION_LANGUAGE) {
            protobuf_put_number(&writer->entry, FUNCTION_FILE,
                                string_of(writer, profile_text(writer->profile, location->dso)));
            protobuf_put_number(&writer->entry, FUNCTION_START_LINE, location->first_line);
        }
        end_entry(writer, PROFILE_FUNCTION);
    }
    return id;
}

static const struct location *location_of(struct writer *writer, uint32_t location_id) {
    struct location *encoded = &writer->locations[writer->location_ranks[location_id]];
    if (likely(encoded->id))
        return encoded;
    const struct profile *profile = writer->profile;
    const struct code_location *location = profile_location(profile, location_id);
    struct place place = profile_place(profile, location);
    /* A language's frames have a line in place of an address, and all share one mapping. */
    bool is_language = location->flags & LOCATION_LANGUAGE;
    uint32_t line = is_language ? (uint32_t)TAKE(place.offset, 0) : 0;
    char language[32];
    snprintf(language, sizeof(language), "[%s]", language_name(location->language));
    struct mapping_key key = {
        string_of(writer, is_language ? language : profile_text(profile, location->dso))};
    key.build_id = location->place ? string_of(writer, profile_text(profile, place.build_id)) : 0;
    *encoded = (struct location){++writer->location_count, table_intern(&writer->mappings, &key)};
    writer->mappings.items[encoded->mapping].is_wide |= place.offset > UINT32_MAX;

    protobuf_put_number(&writer->inner, LINE_FUNCTION, function_of(writer, location));
    protobuf_put_number(&writer->inner, LINE_NUMBER, line);
    protobuf_put_number(&writer->entry, LOCATION_ID, encoded->id);
    protobuf_put_number(&writer->entry, LOCATION_MAPPING, encoded->mapping + 1);
    protobuf_put_number(&writer->entry, LOCATION_ADDRESS, place.offset);
    protobuf_put_nested(&writer->entry, LOCATION_LINE, &writer->inner);
    end_entry(writer, PROFILE_LOCATION);
    return encoded;
}

/* A number of 0 is a label only if it has a unit. */
static void put_labels(struct writer *writer, uint32_t task_group) {
    const struct sort_keys *keys = &writer->labels.keys;
    for (size_t i = 0; i < keys->count; i++) {
        int32_t value = grouping_value(&writer->labels, task_group, 0, i);
        uint32_t key = string_of(writer, keys->all[i]->name);
        protobuf_put_number(&writer->inner, LABEL_KEY, key);
        if (keys->all[i]->is_text) {
            protobuf_put_number(&writer->inner, LABEL_TEXT,
                                string_of(writer, profile_text(writer->profile, (uint32_t)value)));
        } else {
            protobuf_put_number(&writer->inner, LABEL_NUMBER, (uint64_t)(int64_t)value);
            protobuf_put_number(&writer->inner, LABEL_UNIT, value ? 0 : key);
        }
        protobuf_put_nested(&writer->sample, SAMPLE_LABEL, &writer->inner);
    }
}

static void put_sample(struct writer *writer, const struct ranked_cell *ranked) {
    const struct profile *profile = writer->profile;
    const struct cell *cell = ranked->cell;
    for (uint32_t id = cell->key.stack; id != PATH_ROOT; id = profile_path(profile, id)->parent) {
        const struct location *encoded = location_of(writer, profile_path(profile, id)->location);
        if (id == cell->key.stack)
            writer->mappings.items[encoded->mapping].leaf_samples += cell->samples;
        buffer_put_varint(&writer->list, encoded->id);
    }
    protobuf_put_nested(&writer->sample, SAMPLE_LOCATIONS, &writer->list);
    for (uint32_t event = 0; event < profile->metadata.events.len; event++) {
        if (profile->metadata.events.items[event].selected) {
            buffer_put_varint(&writer->list, event == cell->key.event ? cell->samples : 0);
            buffer_put_varint(&writer->list, event == cell->key.event ? cell->period : 0);
        }
    }
    protobuf_put_nested(&writer->sample, SAMPLE_VALUES, &writer->list);
    put_labels(writer, ranked->task_group);
    protobuf_put_nested(&writer->stream.message, PROFILE_SAMPLE, &writer->sample);
}

static int compare_cells(const void *a, const void *b, void *labels) {
    const struct ranked_cell *left = a, *right = b;
    return COMPARE(left->path_rank, right->path_rank)
               ?: grouping_compare(labels, left->task_group, 0, right->task_group, 0)
                      ?: COMPARE(left->cell->key.event, right->cell->key.event);
}

static int put_samples(struct writer *writer, struct error *err) {
    AUTO_FREE uint32_t *path_ranks = rank_paths(writer->profile, writer->location_ranks);
    AUTO(vec_free) VEC(struct ranked_cell) cells = {};
    vec_foreach(cell, &writer->profile->cells)
        vec_push(&cells,
                 {grouping_of_cell(&writer->labels, cell), path_ranks[cell->key.stack], cell});
    vec_sort(&cells, compare_cells, &writer->labels);
    int r = 0;
    for (size_t i = 0; r >= 0 && i < cells.len; i++) {
        put_sample(writer, &cells.items[i]);
        r = protobuf_pause(&writer->stream, err);
    }
    return r;
}

/* An address is an offset in the file, so each is mapped whole, at 0. */
static void put_mapping(struct writer *writer, const struct file_mapping *mapping) {
    protobuf_put_number(&writer->entry, MAPPING_ID,
                        (uint64_t)(mapping - writer->mappings.items) + 1);
    protobuf_put_number(&writer->entry, MAPPING_LIMIT,
                        mapping->is_wide ? UINT64_MAX : UINT64_C(1) << 32);
    protobuf_put_number(&writer->entry, MAPPING_FILE, mapping->key.file);
    protobuf_put_number(&writer->entry, MAPPING_BUILD_ID, mapping->key.build_id);
    protobuf_put_number(&writer->entry, MAPPING_HAS_FUNCTIONS, true);
    end_entry(writer, PROFILE_MAPPING);
}

/* The first stands for the main program: here, the busiest file that is no library. */
static void put_mappings(struct writer *writer) {
    const struct file_mapping *program = NULL;
    vec_foreach(mapping, &writer->mappings) {
        const char *path = strings_text(&writer->strings, mapping->key.file);
        if (path[0] == '/' && !strstr(path, ".so") &&
            (!program || mapping->leaf_samples > program->leaf_samples))
            program = mapping;
    }
    if (program)
        put_mapping(writer, program);
    vec_foreach(mapping, &writer->mappings) {
        if (mapping != program)
            put_mapping(writer, mapping);
    }
}

static int put_profile(struct writer *writer, struct error *err) {
    string_of(writer, ""); /* must be the first */
    put_types(writer);
    int r = put_samples(writer, err);
    put_mappings(writer);
    for (size_t i = 0; r >= 0 && i < writer->strings.all.len; i++) {
        const struct string *string = &writer->strings.all.items[i];
        protobuf_put_bytes(&writer->stream.message, PROFILE_STRING, string->text, string->length);
        r = protobuf_pause(&writer->stream, err);
    }
    return r < 0 ? r : protobuf_finish(&writer->stream, err);
}

int export_pprof(struct profile *profile, struct output *output, struct error *err) {
    struct sort_keys keys = sort_keys_of_tasks(
        profile->metadata.hosts.len ? profile->needs : profile->needs & ~(unsigned)NEED_HOST);
    struct writer writer = {
        .profile = profile,
        .location_ranks = rank_locations(profile),
        .locations = xnew(struct location, profile->locations.len),
    };
    grouping_init(&writer.labels, profile, &keys);
    protobuf_open(&writer.stream, output);
    int r = put_profile(&writer, err);

    protobuf_free(&writer.stream);
    grouping_free(&writer.labels);
    free(writer.location_ranks);
    free(writer.locations);
    strings_free(&writer.strings);
    table_free(&writer.mappings);
    table_free(&writer.functions);
    struct buffer *buffers[] = {&writer.text, &writer.entry, &writer.inner, &writer.sample,
                                &writer.list};
    for (size_t i = 0; i < ARRAY_LEN(buffers); i++)
        buffer_free(buffers[i]);
    return r;
}
