/* What a trigger waits for, as people type it: in any case, with or without spaces.
 *
 *     cpu > 200% for 5s      page-faults >= 10k/s      psi.io full > 20% for 1m      signal SEGV
 *     finding                stall, exit               memory > 2GiB                  oom */
#pragma once

#include "base/error.h"

#define CONDITION_MAX_BYTES 400
#define CONDITION_SUBJECT_BYTES 201

enum condition_kind {
    CONDITION_CPU,
    CONDITION_COUNTER,
    CONDITION_PRESSURE,
    CONDITION_SIGNAL,
    CONDITION_FINDING,
    CONDITION_MEMORY,
};

/* A plain value. */
struct condition {
    enum condition_kind kind;
    char subject[CONDITION_SUBJECT_BYTES]; /* the event; or for pressure, cpu, memory or io */
    bool is_full;                          /* pressure that stalls all tasks, not just some */
    bool is_below, or_equal;
    double threshold;  /* percent, or for a counter, events a second; or bytes, or bytes a second */
    int64_t growth_ns; /* of memory: the time that its growth is taken over; 0 for its size */
    int64_t for_ns;
    uint64_t signals;  /* bit 0 is signal 1 */
    uint32_t findings; /* a bit for each kind; 0 for any */

    char text[CONDITION_MAX_BYTES]; /* in the usual spelling, which parses to the same */
};

int condition_parse(const char *text, struct condition *ret, struct error *err);

/* Refuses a length too short to be measured. This is for new triggers: a stored one stays armed. */
int condition_check_length(const struct condition *condition, struct error *err);

/* `value` is in the threshold's unit. */
bool condition_holds(const struct condition *condition, double value);

bool condition_has_signal(const struct condition *condition, int number);

/* `kind` is as the interface spells it. */
bool condition_has_finding(const struct condition *condition, const char *kind, bool is_oom_kill);
