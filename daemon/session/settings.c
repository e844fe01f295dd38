#include "session/settings.h"

#include <stdio.h>

#include "base/clock.h"
#include "protocol/request.h"
#include "record/recording.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-+@"

#define MAX_PIDS 65536
#define DEFAULT_HZ 99
#define MAX_HZ 25000

/* The kernel copies only as much as is in use, so a generous size costs only room in the ring. */
#define DEFAULT_STACK_BYTES 49152
#define MIN_STACK_BYTES 256
#define MAX_STACK_BYTES 65528

#define DEFAULT_KEEP_NS (NS_PER_SEC * 24 * 3600)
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

static int compare_pids(const void *a, const void *b, void *context) {
    return COMPARE(*(const int32_t *)a, *(const int32_t *)b);
}

static int read_pids(json_object *list, struct settings *settings, struct error *err) {
    if (json_length(list) == 0)
        return error_parameter(err, "pids", "say what to record: give at least one PID");
    if (json_length(list) > MAX_PIDS)
        return error_parameter(err, "pids", "a session can name at most %d PIDs", MAX_PIDS);
    for (size_t i = 0; i < json_length(list); i++) {
        int64_t pid = json_object_get_int64(json_at(list, i));
        if (pid < 1 || pid > INT32_MAX)
            return error_parameter(err, "pids", "%" PRId64 " is not a PID", pid);
        vec_push(&settings->pids, (int32_t)pid);
    }
    vec_sort(&settings->pids, compare_pids, NULL);
    size_t kept = 1;
    vec_foreach(pid, &settings->pids) {
        if (*pid != settings->pids.items[kept - 1])
            settings->pids.items[kept++] = *pid;
    }
    settings->pids.len = kept;
    return 0;
}

static int read_events(json_object *list, struct settings *settings, struct error *err) {
    if (json_length(list) > RECORDING_MAX_EVENTS)
        return error_parameter(err, "events", "a session can sample at most %d events",
                               RECORDING_MAX_EVENTS);
    for (size_t i = 0; i < json_length(list); i++)
        vec_push(&settings->events, xstrdup(json_object_get_string(json_at(list, i)) ?: ""));
    if (settings->events.len == 0)
        vec_push(&settings->events, xstrdup("cpu-clock"));
    return 0;
}

static int read_numbers(json_object *parameters, struct settings *settings, struct error *err) {
    int64_t frequency_hz = DEFAULT_HZ, stack_bytes = DEFAULT_STACK_BYTES;
    settings->keep_ns = DEFAULT_KEEP_NS;
    settings->max_size_bytes = DEFAULT_SIZE_BYTES;
    const struct {
        const char *name;
        int64_t least, most, *value;
    } numbers[] = {
        {"frequency_hz", 1, MAX_HZ, &frequency_hz},
        {"stack_size_bytes", MIN_STACK_BYTES, 64 * KIB, &stack_bytes},
        {"for_ns", NS_PER_MSEC, MAX_SPAN_NS, &settings->for_ns},
        {"keep_ns", NS_PER_SEC, MAX_SPAN_NS, &settings->keep_ns},
        {"max_size_bytes", 64 * KIB, INT64_MAX, &settings->max_size_bytes},
    };
    for (size_t i = 0; i < ARRAY_LEN(numbers); i++) {
        int r = request_int(parameters, numbers[i].name, numbers[i].least, numbers[i].most,
                            numbers[i].value, err);
        if (r < 0)
            return r;
    }
    settings->sampling.frequency_hz = (uint32_t)frequency_hz;
    settings->sampling.stack_size_bytes = (uint32_t)MIN((stack_bytes + 7) / 8 * 8, MAX_STACK_BYTES);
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
    for (enum stack_mode mode = 0; mode < ARRAY_LEN(stack_modes); mode++)
        if (streq(json_get_text(parameters, "stacks", ""), stack_modes[mode]))
            settings->sampling.stacks = mode;

    int r = read_pids(json_get(parameters, "pids"), settings, err);
    if (r >= 0)
        r = read_events(json_get(parameters, "events"), settings, err);
    return r < 0 ? r : read_numbers(parameters, settings, err);
}

void settings_describe(const struct settings *settings, json_object *object) {
    json_set_text(object, "name", settings->name);
    json_object *pids = json_set_array(object, "pids");
    vec_foreach(pid, &settings->pids)
        json_set_int(pids, NULL, *pid);
    json_object *events = json_set_array(object, "events");
    vec_foreach(event, &settings->events)
        json_set_text(events, NULL, *event);
    json_set_int(object, "frequency_hz", settings->sampling.frequency_hz);
    json_set_text(object, "stacks", stack_modes[settings->sampling.stacks]);
    json_set_int(object, "stack_size_bytes", settings->sampling.stack_size_bytes);
    if (settings->for_ns)
        json_set_int(object, "for_ns", settings->for_ns);
    json_set_int(object, "keep_ns", settings->keep_ns);
    json_set_int(object, "max_size_bytes", settings->max_size_bytes);
}

void settings_free(struct settings *settings) {
    vec_foreach(event, &settings->events)
        free(*event);
    vec_free(&settings->events);
    vec_free(&settings->pids);
}
