#include "config/settings.h"

#include <stdio.h>
#include <strings.h>

#include "base/clock.h"
#include "base/human.h"
#include "protocol/request.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-+@"

#define DEFAULT_HZ 99

#define DEFAULT_SLOWDOWN_PERCENT 10
#define MAX_SLOWDOWN_PERCENT 10000

/* The kernel copies only as much as is in use, so a generous size costs only room in the ring. */
#define MIN_STACK_BYTES 256
#define MAX_STACK_BYTES 65528

#define DEFAULT_KEEP_NS (NS_PER_SEC * 24 * 3600)
#define DEFAULT_KEEP_MINUTES_NS (30 * DEFAULT_KEEP_NS)
#define DEFAULT_SIZE_BYTES ((int64_t)GIB)
#define MAX_SPAN_NS (NS_PER_SEC * 100 * 365 * 24 * 3600)

static const char *const stack_modes[] = {
    [STACKS_DWARF] = "dwarf", [STACKS_FP] = "fp", [STACKS_NONE] = "none"};

bool session_name_is_valid(const char *name) {
    size_t length = strspn(name, NAME_CHARACTERS);
    return length > 0 && length < SESSION_NAME_BYTES && !name[length] && !strchr(".-", name[0]);
}

void session_name_from(const char *text, char name[SESSION_NAME_BYTES]) {
    size_t length = 0;
    for (; *text && length < SESSION_NAME_BYTES - 12; text++) {
        if (strchr(NAME_CHARACTERS, *text) && (length || !strchr(".-", *text)))
            name[length++] = *text;
        else if (length && name[length - 1] != '-')
            name[length++] = '-';
    }
    length -= length && name[length - 1] == '-';
    name[length] = '\0';
    if (length == 0)
        snprintf(name, SESSION_NAME_BYTES, "session");
}

void event_names_free(struct event_names *names) {
    vec_foreach(name, &names->all)
        free(*name);
    vec_free(&names->all);
}

static void read_names(json_object *list, struct event_names *names) {
    for (size_t i = 0; i < json_length(list); i++)
        vec_push(&names->all, xstrdup(json_object_get_string(json_at(list, i)) ?: ""));
}

static void describe_names(json_object *list, const struct event_names *names) {
    vec_foreach(name, &names->all)
        json_set_text(list, NULL, *name);
}

static int read_numbers(json_object *parameters, struct settings *settings, struct error *err) {
    int64_t frequency_hz = DEFAULT_HZ, stack_bytes = SAMPLING_STACK_BYTES;
    settings->keep_ns = settings->keep_samples_ns = DEFAULT_KEEP_NS;
    settings->keep_minutes_ns = DEFAULT_KEEP_MINUTES_NS;
    settings->max_size_bytes = DEFAULT_SIZE_BYTES;
    const struct {
        const char *name, *noun;
        struct human (*format)(int64_t);
        int64_t least, most, *value;
    } numbers[] = {
        {"frequency_hz", "the frequency", human_count, 1, SETTINGS_MAX_HZ, &frequency_hz},
        {"stack_size_bytes", "the stack size", human_size, MIN_STACK_BYTES, 64 * KIB, &stack_bytes},
        {"for_ns", "the length", human_duration, NS_PER_MSEC, MAX_SPAN_NS, &settings->for_ns},
        {"keep_ns", "the age at which data is deleted", human_duration, NS_PER_SEC, MAX_SPAN_NS,
         &settings->keep_ns},
        {"keep_samples_ns", "the age at which samples become totals", human_duration, NS_PER_SEC,
         MAX_SPAN_NS, &settings->keep_samples_ns},
        {"keep_minutes_ns", "the age at which minutes become hours", human_duration, NS_PER_SEC,
         MAX_SPAN_NS, &settings->keep_minutes_ns},
        {"max_size_bytes", "the size at which data is deleted", human_size, SETTINGS_MIN_SIZE_BYTES,
         INT64_MAX, &settings->max_size_bytes},
    };
    for (size_t i = 0; i < ARRAY_LEN(numbers); i++) {
        __auto_type row = &numbers[i];
        if (request_int(parameters, row->name, row->least, row->most, row->value, err) >= 0)
            continue;
        bool has_most = row->most < INT64_MAX;
        return error_parameter(err, row->name, "%s must be from %s %s%s, not %s", row->noun,
                               row->format(row->least).text, has_most ? "to " : "upwards",
                               has_most ? row->format(row->most).text : "",
                               row->format(json_get_int(parameters, row->name, 0)).text);
    }
    settings->sampling.frequency_hz = (uint32_t)frequency_hz;
    settings->sampling.stack_size_bytes = (uint32_t)MIN((stack_bytes + 7) / 8 * 8, MAX_STACK_BYTES);
    return 0;
}

static int read_slowdown(json_object *parameters, struct settings *settings, struct error *err) {
    json_object *given = json_get(parameters, "max_slowdown_percent");
    double percent = given ? json_object_get_double(given) : DEFAULT_SLOWDOWN_PERCENT;
    if (given && !settings->heap)
        return error_parameter(err, "max_slowdown_percent",
                               "a limit on the slowdown is for the probes of --heap; add that");
    if (!(percent > 0 && percent <= MAX_SLOWDOWN_PERCENT))
        return error_parameter(err, "max_slowdown_percent",
                               "the slowdown must be above 0%% and at most %d%%",
                               MAX_SLOWDOWN_PERCENT);
    settings->max_slowdown_percent = percent;
    return 0;
}

int settings_parse(json_object *parameters, struct settings *settings, struct error *err) {
    const char *name = json_get_text(parameters, "name", NULL);
    if (name && !session_name_is_valid(name))
        return error_parameter(err, "name",
                               "\"%.80s\" cannot name a session: use 1 to %d letters, digits and "
                               "_.-+@, and start with neither a dot nor a dash",
                               name, SESSION_NAME_BYTES - 1);
    snprintf(settings->name, sizeof(settings->name), "%s", name ?: "");
    while (strcasecmp(json_get_text(parameters, "stacks", "dwarf"),
                      stack_modes[settings->sampling.stacks]) != 0) {
        if (settings->sampling.stacks++ == STACKS_NONE)
            return error_parameter(err, "stacks", "stacks must be dwarf, fp or none");
    }

    read_names(json_get(parameters, "events"), &settings->events);
    read_names(json_get(parameters, "count"), &settings->counted);
    settings->counts = json_get(parameters, "count") != NULL;
    settings->off_cpu = json_get_bool(parameters, "off_cpu", false);
    settings->memory = json_get_bool(parameters, "memory", false);
    settings->heap = json_get_bool(parameters, "heap", false);
    int r = target_parse(parameters, &settings->target, err);
    if (r >= 0)
        r = read_slowdown(parameters, settings, err);
    return r < 0 ? r : read_numbers(parameters, settings, err);
}

void settings_describe(const struct settings *settings, json_object *object) {
    json_set_text(object, "name", settings->name);
    target_describe(&settings->target, object);
    describe_names(json_set_array(object, "events"), &settings->events);
    if (settings->counts)
        describe_names(json_set_array(object, "count"), &settings->counted);
    if (settings->off_cpu)
        json_set_bool(object, "off_cpu", true);
    if (settings->memory)
        json_set_bool(object, "memory", true);
    if (settings->heap) {
        json_set_bool(object, "heap", true);
        json_set_double(object, "max_slowdown_percent", settings->max_slowdown_percent);
    }
    json_set_int(object, "frequency_hz", settings->sampling.frequency_hz);
    json_set_text(object, "stacks", stack_modes[settings->sampling.stacks]);
    json_set_int(object, "stack_size_bytes", settings->sampling.stack_size_bytes);
    if (settings->for_ns)
        json_set_int(object, "for_ns", settings->for_ns);
    json_set_int(object, "keep_ns", settings->keep_ns);
    json_set_int(object, "keep_samples_ns", settings->keep_samples_ns);
    json_set_int(object, "keep_minutes_ns", settings->keep_minutes_ns);
    json_set_int(object, "max_size_bytes", settings->max_size_bytes);
}

void settings_free(struct settings *settings) {
    target_free(&settings->target);
    event_names_free(&settings->events);
    event_names_free(&settings->counted);
}
