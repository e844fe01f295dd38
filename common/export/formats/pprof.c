/* pprof's profile.proto, gzipped. Fields may come in any order, so the samples are written first,
 * and the tables that they refer to last. An id is a position in the dictionary. */
#include "base/clock.h"
#include "export/formats/dictionary.h"
#include "export/formats/formats.h"
#include "export/formats/protobuf.h"
#include "export/gzip.h"

#define PART_BYTES (64 * KIB)

/* The numbers of the fields, message by message. */
// clang-format off
enum { PROFILE_SAMPLE_TYPE = 1, PROFILE_SAMPLE, PROFILE_MAPPING, PROFILE_LOCATION, PROFILE_FUNCTION,
       PROFILE_STRING, PROFILE_TIME = 9, PROFILE_DURATION, PROFILE_PERIOD_TYPE, PROFILE_PERIOD,
       PROFILE_DEFAULT_TYPE = 14 };
enum { SAMPLE_LOCATIONS = 1, SAMPLE_VALUES, SAMPLE_LABEL };
enum { LABEL_KEY = 1, LABEL_TEXT, LABEL_NUMBER, LABEL_UNIT };
enum { MAPPING_ID = 1, MAPPING_LIMIT = 3, MAPPING_FILE = 5, MAPPING_BUILD_ID, MAPPING_HAS_FUNCTIONS,
       MAPPING_HAS_FILES, MAPPING_HAS_LINES, MAPPING_HAS_INLINED_CALLS };
enum { LOCATION_ID = 1, LOCATION_MAPPING, LOCATION_ADDRESS, LOCATION_LINE };
enum { FUNCTION_ID = 1, FUNCTION_NAME, FUNCTION_FILE = 4, FUNCTION_START_LINE };
// clang-format on

struct writer {
    const struct profile *profile;
    struct dictionary dictionary;
    struct grouping labels;
    struct output *output;
    z_stream gzip;
    struct buffer message; /* the Profile, as far as it has not been compressed */
};

static int compress_message(struct writer *writer, bool is_last, struct error *err) {
    if (!is_last && writer->message.len < PART_BYTES)
        return 0;
    gzip_put(&writer->gzip, writer->message.data, TAKE(writer->message.len, 0), is_last,
             &writer->output->pending);
    return output_pause(writer->output, err);
}

/* Each event has two values: its samples, and the sum of their periods. */
static void put_types(struct writer *writer) {
    const struct metadata *metadata = &writer->profile->metadata;
    struct dictionary *dictionary = &writer->dictionary;
    struct buffer *message = &writer->message;
    uint32_t main_event = profile_main_event(writer->profile);
    if (metadata->events.len == 0)
        dictionary_put_type(dictionary, message, PROFILE_SAMPLE_TYPE, "samples", "count");
    vec_foreach(event, &metadata->events) {
        if (!event->selected)
            continue;
        bool is_main = event == &metadata->events.items[main_event];
        const char *unit = value_type_unit(event);
        AUTO_FREE char *name = value_type_name(writer->profile, event);
        AUTO_FREE char *samples = xasprintf("%s_samples", name);
        dictionary_put_type(dictionary, message, PROFILE_SAMPLE_TYPE, is_main ? "samples" : samples,
                            "count");
        dictionary_put_type(dictionary, message, PROFILE_SAMPLE_TYPE, name, unit);
        if (!is_main)
            continue;
        dictionary_put_type(dictionary, message, PROFILE_PERIOD_TYPE, name, unit);
        protobuf_put_number(message, PROFILE_PERIOD, event->total / MAX(event->samples, 1));
        protobuf_put_number(message, PROFILE_DEFAULT_TYPE, dictionary_string(dictionary, name));
    }
    if (!metadata->no_wall_clock)
        protobuf_put_number(message, PROFILE_TIME, (uint64_t)metadata->since_usec * NS_PER_USEC);
    protobuf_put_number(message, PROFILE_DURATION, (uint64_t)metadata->recorded_usec * NS_PER_USEC);
}

/* A number of 0 is a label only if it has a unit. */
static void put_labels(struct writer *writer, uint32_t task_group) {
    const struct sort_keys *keys = &writer->labels.keys;
    struct buffer *message = &writer->message;
    for (size_t i = 0; i < keys->count; i++) {
        int32_t value = grouping_value(&writer->labels, task_group, 0, i);
        uint32_t key = dictionary_string(&writer->dictionary, keys->all[i]->name);
        size_t label = protobuf_begin(message, SAMPLE_LABEL);
        protobuf_put_number(message, LABEL_KEY, key);
        if (keys->all[i]->is_text) {
            const char *text = profile_text(writer->profile, (uint32_t)value);
            protobuf_put_number(message, LABEL_TEXT, dictionary_string(&writer->dictionary, text));
        } else {
            bool is_unsigned = keys->all[i]->is_unsigned && value != -1;
            protobuf_put_number(message, LABEL_NUMBER,
                                is_unsigned ? (uint32_t)value : (uint64_t)(int64_t)value);
            protobuf_put_number(message, LABEL_UNIT, value ? 0 : key);
        }
        protobuf_end(message, label);
    }
}

static void put_sample(struct writer *writer, const struct ordered_cell *ordered) {
    const struct metadata *metadata = &writer->profile->metadata;
    const struct cell *cell = ordered->cell;
    struct buffer *message = &writer->message;
    size_t sample = protobuf_begin(message, PROFILE_SAMPLE);
    size_t list = protobuf_begin(message, SAMPLE_LOCATIONS);
    dictionary_put_stack(&writer->dictionary, cell, message);
    protobuf_end(message, list);
    list = protobuf_begin(message, SAMPLE_VALUES);
    for (uint32_t event = 0; event < metadata->events.len; event++) {
        if (metadata->events.items[event].selected) {
            buffer_put_varint(message, event == cell->key.event ? cell->samples : 0);
            buffer_put_varint(message, event == cell->key.event ? cell->period : 0);
        }
    }
    protobuf_end(message, list);
    put_labels(writer, ordered->task_group);
    protobuf_end(message, sample);
}

static void put_mapping(struct writer *writer, size_t id) {
    const struct dictionary_mapping *mapping = &writer->dictionary.mappings.items[id];
    struct buffer *message = &writer->message;
    size_t start = protobuf_begin(message, PROFILE_MAPPING);
    protobuf_put_number(message, MAPPING_ID, id);
    protobuf_put_number(message, MAPPING_LIMIT, mapping->limit);
    protobuf_put_number(message, MAPPING_FILE, mapping->key.file);
    protobuf_put_number(message, MAPPING_BUILD_ID,
                        dictionary_string(&writer->dictionary, mapping->build_id));
    protobuf_put_number(message, MAPPING_HAS_FUNCTIONS, true);
    protobuf_put_number(message, MAPPING_HAS_FILES, mapping->has_lines);
    protobuf_put_number(message, MAPPING_HAS_LINES, mapping->has_lines);
    protobuf_put_number(message, MAPPING_HAS_INLINED_CALLS, mapping->has_lines);
    protobuf_end(message, start);
}

/* The first stands for the main program: here, the busiest file that is no library. */
static void put_mappings(struct writer *writer) {
    const struct dictionary_mapping *all = writer->dictionary.mappings.items;
    size_t count = writer->dictionary.mappings.len, program = 0;
    for (size_t id = 1; id < count; id++) {
        const char *path = strings_text(&writer->dictionary.strings, all[id].key.file);
        if (path[0] == '/' && !strstr(path, ".so") &&
            (!program || all[id].leaf_samples > all[program].leaf_samples))
            program = id;
    }
    if (program)
        put_mapping(writer, program);
    for (size_t id = 1; id < count; id++)
        if (id != program)
            put_mapping(writer, id);
}

static void put_location(struct writer *writer, size_t id) {
    const struct dictionary_location *location = &writer->dictionary.locations.items[id];
    struct buffer *message = &writer->message;
    size_t start = protobuf_begin(message, PROFILE_LOCATION);
    protobuf_put_number(message, LOCATION_ID, id);
    protobuf_put_number(message, LOCATION_MAPPING, location->mapping);
    protobuf_put_number(message, LOCATION_ADDRESS, location->address);
    dictionary_put_lines(&writer->dictionary, message, LOCATION_LINE, location);
    protobuf_end(message, start);
}

/* Without a system name, pprof leaves the demangled one as it is. */
static void put_function(struct writer *writer, size_t id) {
    const struct dictionary_function *function = &writer->dictionary.functions.items[id].key;
    struct buffer *message = &writer->message;
    size_t start = protobuf_begin(message, PROFILE_FUNCTION);
    protobuf_put_number(message, FUNCTION_ID, id);
    protobuf_put_number(message, FUNCTION_NAME, function->name);
    protobuf_put_number(message, FUNCTION_FILE, function->file);
    protobuf_put_number(message, FUNCTION_START_LINE, function->first_line);
    protobuf_end(message, start);
}

static int put_profile(struct writer *writer, struct error *err) {
    const struct dictionary *dictionary = &writer->dictionary;
    AUTO(vec_free) ordered_cells cells = dictionary_order_cells(dictionary, &writer->labels);
    int r = 0;
    put_types(writer);
    for (size_t i = 0; r >= 0 && i < cells.len; i++) {
        put_sample(writer, &cells.items[i]);
        r = compress_message(writer, false, err);
    }
    put_mappings(writer);
    for (size_t id = 1; r >= 0 && id < dictionary->locations.len; id++) {
        put_location(writer, id);
        r = compress_message(writer, false, err);
    }
    for (size_t id = 1; r >= 0 && id < dictionary->functions.len; id++) {
        put_function(writer, id);
        r = compress_message(writer, false, err);
    }
    for (size_t id = 0; r >= 0 && id < dictionary->strings.all.len; id++) {
        protobuf_put_text(&writer->message, PROFILE_STRING,
                          strings_text(&dictionary->strings, (uint32_t)id));
        r = compress_message(writer, false, err);
    }
    return r < 0 ? r : compress_message(writer, true, err);
}

int export_pprof(struct profile *profile, const struct export_options *options,
                 struct output *output, struct error *err) {
    struct sort_keys keys = sort_keys_of_tasks(
        profile->metadata.hosts.len ? options->labels : options->labels & ~(unsigned)NEED_HOST);
    struct writer writer = {.profile = profile, .output = output};
    dictionary_init(&writer.dictionary, profile);
    grouping_init(&writer.labels, profile, &keys);
    gzip_open(&writer.gzip);
    int r = put_profile(&writer, err);
    gzip_close(&writer.gzip);
    grouping_free(&writer.labels);
    dictionary_free(&writer.dictionary);
    buffer_free(&writer.message);
    return r;
}
