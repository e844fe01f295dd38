/* What a session was asked to record: the parameters of Start, checked and with their defaults. */
#pragma once

#include "base/json.h"
#include "base/vec.h"
#include "capture/sampling.h"
#include "pubsub/pubsub.h"
#include "tasks/selector.h"

#define SETTINGS_MAX_HZ 25000
#define SETTINGS_MIN_SIZE_BYTES (64 * (int64_t)KIB)

struct event_names {
    VEC(char *) all;
};

void event_names_free(struct event_names *names);

struct settings {
    char name[SESSION_NAME_BYTES]; /* empty if none was given */
    struct target target;
    struct event_names events;
    bool counts;
    struct event_names counted; /* none stands for the usual ones */
    struct sampling sampling;
    bool off_cpu, memory, heap;
    double max_slowdown_percent; /* with `heap` */
    int64_t for_ns;              /* 0 for no end */
    int64_t keep_ns, keep_samples_ns, keep_minutes_ns, max_size_bytes;

    /* What recording takes from its user's budget. Set when an ordinary user's is admitted. */
    int64_t ring_bytes, sampling_hz;
};

/* Fills settings of all zeroes, which must be freed whatever the result. */
int settings_parse(json_object *parameters, struct settings *settings, struct error *err);

/* Adds the members that settings_parse() would read back, and that a Session has too. */
void settings_describe(const struct settings *settings, json_object *object);

void settings_free(struct settings *settings);

bool session_name_is_valid(const char *name);

/* A valid name that resembles `text`, with room left for a number. */
void session_name_from(const char *text, char name[SESSION_NAME_BYTES]);
