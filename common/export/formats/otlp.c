/* OpenTelemetry's profiles, as in opentelemetry-proto 1.11: one ProfilesData, which on the wire is
 * also an ExportProfilesServiceRequest. Each resource has one Profile for each event, and all share
 * one dictionary. A nested message begins with its length, so the whole is built in memory. */
#include <xxhash.h>

#include "base/clock.h"
#include "export/formats/dictionary.h"
#include "export/formats/otlp_resource.h"
#include "export/formats/protobuf.h"
#include "store/holdings.h"

#define PART_BYTES (256 * KIB)
#define TRACE_ID_BYTES 16
#define SPAN_ID_BYTES 8

/* The numbers of the fields, message by message. Those of Sample were others up to 1.9. */
// clang-format off
enum { DATA_RESOURCE_PROFILES = 1, DATA_DICTIONARY };
enum { RESOURCE_PROFILES_RESOURCE = 1, RESOURCE_PROFILES_SCOPE_PROFILES };
enum { SCOPE_PROFILES_SCOPE = 1, SCOPE_PROFILES_PROFILES };
enum { SCOPE_NAME = 1, SCOPE_VERSION };
enum { PROFILE_SAMPLE_TYPE = 1, PROFILE_SAMPLES, PROFILE_TIME, PROFILE_DURATION,
       PROFILE_PERIOD_TYPE, PROFILE_PERIOD, PROFILE_ID };
enum { SAMPLE_STACK = 1, SAMPLE_ATTRIBUTES, SAMPLE_VALUES = 4 };
enum { TABLE_MAPPINGS = 1, TABLE_LOCATIONS, TABLE_FUNCTIONS, TABLE_LINKS, TABLE_STRINGS,
       TABLE_ATTRIBUTES, TABLE_STACKS };
enum { MAPPING_LIMIT = 2, MAPPING_FILE = 4, MAPPING_ATTRIBUTES };
enum { LOCATION_MAPPING = 1, LOCATION_ADDRESS, LOCATION_LINES, LOCATION_ATTRIBUTES };
enum { FUNCTION_NAME = 1, FUNCTION_FILE = 3, FUNCTION_START_LINE };
enum { LINK_TRACE_ID = 1, LINK_SPAN_ID };
enum { ATTRIBUTE_KEY = 1, ATTRIBUTE_VALUE };
enum { STACK_LOCATIONS = 1 };
// clang-format on

/* The labels that a sample can have. The rest are its resource's. */
static const struct {
    unsigned need;
    const char *key;
} label_keys[] = {
    {NEED_UID, "process.user.id"},    {NEED_COMM, "thread.name"},
    {NEED_PID, "process.pid"},        {NEED_TID, "thread.id"},
    {NEED_CPU, "cpu.logical_number"}, {NEED_CGROUP, "process.linux.cgroup"},
    {NEED_TITLE, "process.title"},    {NEED_WAKER, "perfd.waker"},
};

static const char *const frame_types[LANGUAGES] = {
    [LANGUAGE_NATIVE] = "native",   [LANGUAGE_PYTHON] = "cpython", [LANGUAGE_JAVA] = "jvm",
    [LANGUAGE_JAVASCRIPT] = "v8js", [LANGUAGE_PHP] = "php",        [LANGUAGE_RUBY] = "ruby",
};

struct sample {
    struct sample_key {
        uint32_t resource, event, stack, task_group;
    } key;
    struct amount amount;
};

struct writer {
    const struct profile *profile;
    const struct export_options *options;
    struct dictionary dictionary;
    struct grouping labels;
    /* These hold encoded messages, so that equal ones get one position. */
    struct strings resources, attributes, stacks;
    TABLE(struct sample) samples;
    bool *has_one_period; /* for each event */
    struct buffer message, entry;
};

/* Empties the entry. */
static uint32_t intern_entry(struct writer *writer, struct strings *table) {
    const char *bytes = buffer_text(&writer->entry);
    return strings_intern_bytes(table, bytes, TAKE(writer->entry.len, 0));
}

/* Its value is the text, or without one the number. */
static uint32_t attribute_of(struct writer *writer, const char *key, const char *text,
                             int64_t number) {
    protobuf_put_number(&writer->entry, ATTRIBUTE_KEY, dictionary_string(&writer->dictionary, key));
    if (text)
        otlp_put_text_value(&writer->entry, ATTRIBUTE_VALUE, text);
    else
        otlp_put_number_value(&writer->entry, ATTRIBUTE_VALUE, number);
    return intern_entry(writer, &writer->attributes);
}

static void put_list_of_one(struct buffer *message, unsigned field, uint64_t value) {
    size_t list = protobuf_begin(message, field);
    buffer_put_varint(message, value);
    protobuf_end(message, list);
}

static void put_stored(struct buffer *message, unsigned field, const struct strings *table,
                       size_t position) {
    protobuf_put_bytes(message, field, table->all.items[position].text,
                       table->all.items[position].length);
}

static int compare_resources(const struct strings *resources, uint32_t one, uint32_t other) {
    const struct string *left = &resources->all.items[one], *right = &resources->all.items[other];
    return memcmp(left->text, right->text, MIN(left->length, right->length))
               ?: COMPARE(left->length, right->length);
}

static int compare_samples(const void *a, const void *b, void *context) {
    const struct writer *writer = context;
    const struct sample_key *left = a, *right = b;
    if (left->resource != right->resource)
        return compare_resources(&writer->resources, left->resource, right->resource);
    return COMPARE(left->event, right->event) ?: COMPARE(left->stack, right->stack)
               ?: grouping_compare(&writer->labels, left->task_group, 0, right->task_group, 0);
}

static void collect_samples(struct writer *writer) {
    const struct profile *profile = writer->profile;
    AUTO_FREE uint32_t *resources = xnew(uint32_t, profile->labels.len);
    for (uint32_t id = 0; id < profile->labels.len; id++) {
        otlp_put_resource(&writer->entry, profile, writer->options, profile_label(profile, id));
        resources[id] = intern_entry(writer, &writer->resources);
    }
    AUTO(vec_free)
    ordered_cells cells = dictionary_order_cells(&writer->dictionary, &writer->labels);
    vec_foreach(ordered, &cells) {
        const struct cell *cell = ordered->cell;
        size_t list = protobuf_begin(&writer->entry, STACK_LOCATIONS);
        dictionary_put_stack(&writer->dictionary, cell, &writer->entry);
        protobuf_end(&writer->entry, list);
        struct sample_key key = {resources[cell->key.label], cell->key.event,
                                 intern_entry(writer, &writer->stacks), ordered->task_group};
        amount_add(&table_put(&writer->samples, &key, NULL)->amount,
                   (struct amount){cell->samples, cell->period});
    }
    vec_sort(&writer->samples, compare_samples, writer); /* it is not looked up again */
}

static uint64_t mean_period(const struct event_info *event) {
    return event->total / MAX(event->samples, 1);
}

static void find_periods(struct writer *writer) {
    const struct event_info *events = writer->profile->metadata.events.items;
    for (size_t i = 0; i < writer->profile->metadata.events.len; i++)
        writer->has_one_period[i] = true;
    vec_foreach(sample, &writer->samples)
        writer->has_one_period[sample->key.event] &=
            sample->amount.samples * mean_period(&events[sample->key.event]) ==
            sample->amount.total;
}

/* A number that is not known is -1, and is left out. */
static void put_labels(struct writer *writer, uint32_t task_group) {
    const struct sort_keys *keys = &writer->labels.keys;
    if (keys->count == 0)
        return;
    size_t list = protobuf_begin(&writer->message, SAMPLE_ATTRIBUTES);
    for (size_t i = 0; i < keys->count; i++) {
        const struct sort_key *key = keys->all[i];
        int32_t value = grouping_value(&writer->labels, task_group, 0, i);
        const char *text = key->is_text ? profile_text(writer->profile, (uint32_t)value) : NULL;
        int64_t number = key->is_unsigned ? (int64_t)(uint32_t)value : value;
        for (size_t k = 0; k < ARRAY_LEN(label_keys); k++)
            if (label_keys[k].need == key->needs && value != -1)
                buffer_put_varint(&writer->message,
                                  attribute_of(writer, label_keys[k].key, text, number));
    }
    protobuf_end(&writer->message, list);
}

/* Memory is what was held at one instant, the window's end. */
static void put_time(struct buffer *message, const struct profile *profile) {
    const struct metadata *metadata = &profile->metadata;
    uint64_t until_ns = (uint64_t)metadata->until_usec * NS_PER_USEC;
    uint64_t since_ns =
        profile->needs & NEED_HOLDINGS ? until_ns : (uint64_t)metadata->since_usec * NS_PER_USEC;
    if (!metadata->no_wall_clock)
        protobuf_put_fixed64(message, PROFILE_TIME, since_ns);
    protobuf_put_number(message, PROFILE_DURATION, until_ns - since_ns);
}

/* The same samples get the same id, so a receiver can tell a request that was sent twice. */
static void put_profile_id(struct writer *writer, uint32_t resource, size_t start) {
    const struct string *bytes = &writer->resources.all.items[resource];
    XXH128_canonical_t id;
    XXH128_canonicalFromHash(&id, XXH3_128bits_withSeed(writer->message.data + start,
                                                        writer->message.len - start,
                                                        XXH3_64bits(bytes->text, bytes->length)));
    protobuf_put_bytes(&writer->message, PROFILE_ID, &id, sizeof(id));
}

/* Takes the samples of one resource and event, and returns their end. A profile has one value for
 * each sample. Receivers know CPU time best as a count of samples with their period. */
static const struct sample *put_profile(struct writer *writer, const struct sample *first,
                                        const struct sample *end) {
    const struct metadata *metadata = &writer->profile->metadata;
    const struct event_info *event = &metadata->events.items[first->key.event];
    struct buffer *message = &writer->message;
    /* A receiver would add up resident memory and the heap if both were "inuse_space". */
    AUTO_FREE char *name = streq(event->name, holding_event_name(HOLDING_RESIDENT))
                               ? xstrdup(event->name)
                               : value_type_name(writer->profile, event);
    const char *unit = value_type_unit(event);
    bool is_counted = streq(name, "cpu") && writer->has_one_period[first->key.event];

    size_t start = protobuf_begin(message, SCOPE_PROFILES_PROFILES);
    dictionary_put_type(&writer->dictionary, message, PROFILE_SAMPLE_TYPE,
                        is_counted ? "samples" : name, is_counted ? "count" : unit);
    const struct sample *sample = first;
    for (; sample < end && sample->key.resource == first->key.resource &&
           sample->key.event == first->key.event;
         sample++) {
        size_t inner = protobuf_begin(message, PROFILE_SAMPLES);
        protobuf_put_number(message, SAMPLE_STACK, sample->key.stack);
        put_labels(writer, sample->key.task_group);
        put_list_of_one(message, SAMPLE_VALUES,
                        is_counted ? sample->amount.samples : sample->amount.total);
        protobuf_end(message, inner);
    }
    put_time(message, writer->profile);
    dictionary_put_type(&writer->dictionary, message, PROFILE_PERIOD_TYPE, name, unit);
    protobuf_put_number(message, PROFILE_PERIOD, mean_period(event));
    put_profile_id(writer, first->key.resource, start);
    protobuf_end(message, start);
    return sample;
}

static void put_resources(struct writer *writer) {
    struct buffer *message = &writer->message;
    for (size_t at = 0; at < writer->samples.len;) {
        const struct sample *all = writer->samples.items, *end = all + writer->samples.len;
        uint32_t resource = all[at].key.resource;
        size_t start = protobuf_begin(message, DATA_RESOURCE_PROFILES);
        put_stored(message, RESOURCE_PROFILES_RESOURCE, &writer->resources, resource);
        size_t profiles = protobuf_begin(message, RESOURCE_PROFILES_SCOPE_PROFILES);
        size_t scope = protobuf_begin(message, SCOPE_PROFILES_SCOPE);
        protobuf_put_text(message, SCOPE_NAME, "perfd");
        protobuf_put_text(message, SCOPE_VERSION, PERFD_VERSION);
        protobuf_end(message, scope);
        while (at < writer->samples.len && all[at].key.resource == resource)
            at = (size_t)(put_profile(writer, &all[at], end) - all);
        protobuf_end(message, profiles);
        protobuf_end(message, start);
    }
}

static void put_mapping(struct writer *writer, const struct dictionary_mapping *mapping) {
    struct buffer *message = &writer->message;
    protobuf_put_number(message, MAPPING_LIMIT, mapping->limit);
    protobuf_put_number(message, MAPPING_FILE, mapping->key.file);
    if (mapping->build_id[0])
        put_list_of_one(
            message, MAPPING_ATTRIBUTES,
            attribute_of(writer, "process.executable.build_id.gnu", mapping->build_id, 0));
}

static void put_location(struct writer *writer, const struct dictionary_location *location) {
    const struct code_location *origin = location->origin;
    struct buffer *message = &writer->message;
    protobuf_put_number(message, LOCATION_MAPPING, location->mapping);
    protobuf_put_number(message, LOCATION_ADDRESS, location->address);
    dictionary_put_lines(&writer->dictionary, message, LOCATION_LINES, location);
    const char *type = origin->flags & LOCATION_KERNEL ? "kernel" : frame_types[origin->language];
    if (type && !(origin->flags & LOCATION_MARKER))
        put_list_of_one(message, LOCATION_ATTRIBUTES,
                        attribute_of(writer, "profile.frame.type", type, 0));
}

static void put_function(struct buffer *message, const struct dictionary_function *function) {
    protobuf_put_number(message, FUNCTION_NAME, function->name);
    protobuf_put_number(message, FUNCTION_FILE, function->file);
    protobuf_put_number(message, FUNCTION_START_LINE, function->first_line);
}

/* Every table must have its empty entry. That of a link should have ids of the right lengths. */
static void put_dictionary(struct writer *writer) {
    static const uint8_t zeroes[TRACE_ID_BYTES];
    const struct dictionary *dictionary = &writer->dictionary;
    struct buffer *message = &writer->message;
    size_t start = protobuf_begin(message, DATA_DICTIONARY), entry;
    for (size_t i = 0; i < dictionary->mappings.len; i++) {
        entry = protobuf_begin(message, TABLE_MAPPINGS);
        if (i > 0)
            put_mapping(writer, &dictionary->mappings.items[i]);
        protobuf_end(message, entry);
    }
    for (size_t i = 0; i < dictionary->locations.len; i++) {
        entry = protobuf_begin(message, TABLE_LOCATIONS);
        if (i > 0)
            put_location(writer, &dictionary->locations.items[i]);
        protobuf_end(message, entry);
    }
    for (size_t i = 0; i < dictionary->functions.len; i++) {
        entry = protobuf_begin(message, TABLE_FUNCTIONS);
        if (i > 0)
            put_function(message, &dictionary->functions.items[i].key);
        protobuf_end(message, entry);
    }
    entry = protobuf_begin(message, TABLE_LINKS);
    protobuf_put_bytes(message, LINK_TRACE_ID, zeroes, TRACE_ID_BYTES);
    protobuf_put_bytes(message, LINK_SPAN_ID, zeroes, SPAN_ID_BYTES);
    protobuf_end(message, entry);
    for (size_t i = 0; i < dictionary->strings.all.len; i++)
        put_stored(message, TABLE_STRINGS, &dictionary->strings, i);
    for (size_t i = 0; i < writer->attributes.all.len; i++)
        put_stored(message, TABLE_ATTRIBUTES, &writer->attributes, i);
    for (size_t i = 0; i < writer->stacks.all.len; i++)
        put_stored(message, TABLE_STACKS, &writer->stacks, i);
    protobuf_end(message, start);
}

static int hand_over(const struct buffer *message, struct output *output, struct error *err) {
    if (message->len > PROTOBUF_MAX_BYTES)
        return error_set(err, ERROR_LIMIT,
                         "this is over the 2 GiB that OTLP can hold; export a shorter window");
    int r = 0;
    for (size_t done = 0; r >= 0 && done < message->len; done += PART_BYTES) {
        buffer_put(&output->pending, message->data + done, MIN(message->len - done, PART_BYTES));
        r = output_pause(output, err);
    }
    return r;
}

int export_otlp(struct profile *profile, const struct export_options *options,
                struct output *output, struct error *err) {
    unsigned labels = 0;
    for (size_t i = 0; i < ARRAY_LEN(label_keys); i++)
        labels |= label_keys[i].need & options->labels;
    struct sort_keys keys = sort_keys_of_tasks(labels);
    AUTO_FREE bool *has_one_period = xnew(bool, profile->metadata.events.len);
    struct writer writer = {profile, options, .has_one_period = has_one_period};
    dictionary_init(&writer.dictionary, profile);
    grouping_init(&writer.labels, profile, &keys);
    strings_intern(&writer.attributes, "");
    strings_intern(&writer.stacks, "");

    collect_samples(&writer);
    find_periods(&writer);
    put_resources(&writer);
    put_dictionary(&writer);
    int r = hand_over(&writer.message, output, err);

    dictionary_free(&writer.dictionary);
    grouping_free(&writer.labels);
    strings_free(&writer.resources);
    strings_free(&writer.attributes);
    strings_free(&writer.stacks);
    table_free(&writer.samples);
    buffer_free(&writer.message);
    buffer_free(&writer.entry);
    return r;
}
