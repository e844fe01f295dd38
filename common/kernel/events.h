/* Events by name, as perf spells them. What a host offers is read from sysfs and tracefs. */
#pragma once

#include <linux/perf_event.h>

#include "base/error.h"
#include "kernel/cpus.h"

#define EVENT_NAME_BYTES 256
#define EVENT_MAX_VARIANTS 4
#define EVENT_MAX_TYPED_BYTES 200 /* of one event in a list, as typed and as spelled */
#define EVENTS_MAX 1024
#define EVENT_MAX_PERIOD (UINT64_C(1) << 40)
#define EVENT_MAX_FREQUENCY_HZ 100000

enum event_class {
    EVENT_SOFTWARE, /* always counting: software events and tracepoints */
    EVENT_HARDWARE, /* of a CPU, and perhaps taking turns with others */
    EVENT_PACKAGE,  /* of a package or the machine, so of no thread; counted on a few CPUs only */
};

/* How to ask for an event on some of the CPUs. A hybrid CPU has a variant for each core type. */
struct event_variant {
    uint64_t type, config, config1, config2;
    uint64_t cpus[CPUS_MAX / 64]; /* a bitmap */
};

/* A plain value, whose unused bytes are zero. */
struct event {
    char name[EVENT_NAME_BYTES];  /* in its usual spelling, with its modifiers */
    char terms[EVENT_NAME_BYTES]; /* likewise, if a "name=" term has taken the name; else empty */
    char unit[32];                /* "ns", "events", or what sysfs says, such as "Joules" */
    double scale;                 /* of a count, to get that unit */
    enum event_class class;
    unsigned group; /* events that were in the same braces have the same, counted from 1; else 0 */
    bool is_clock;  /* cpu-clock or task-clock */
    bool is_gauge;  /* a level, not a running total */
    bool exclude_user, exclude_kernel;
    uint64_t period;       /* from a "period=" term: sample every so many; else 0 */
    uint32_t frequency_hz; /* from a "freq=" term, in place of the session's; else 0 */
    uint64_t slots_config; /* of a topdown metric: that of `slots`, which must lead its group */
    size_t variant_count;
    struct event_variant variants[EVENT_MAX_VARIANTS];
};

struct events {
    VEC(struct event) all;
};

/* Appends the events of a list such as "cycles:u,{faults,sched:sched_switch},cpu/event=0x3c/".
 * A glob of tracepoints, or a family of PMUs, yields an event for each member.
 * `root` stands before "/sys": it is "" but in tests. The error blames no parameter. */
int events_parse(const char *root, const char *text, struct events *events, struct error *err);

/* What events_parse() reads as this event again. */
static inline const char *event_spelling(const struct event *event) {
    return event->terms[0] ? event->terms : event->name;
}

/* Sets the members of `attr` that say which event it is. False if `cpu` does not count it. */
bool event_configure(const struct event *event, uint32_t cpu, struct perf_event_attr *attr);

/* Whether exactly the same CPUs count both. */
bool event_same_cpus(const struct event *a, const struct event *b);

/* The event that must lead the group of a topdown metric. */
struct event event_slots(const struct event *metric);

/* Opens and closes a group, whose leader comes first, on one CPU of each type that counts its last
 * member. Returns as event_probe() does. */
int events_probe(const struct event *group, size_t count);

/* Whether the kernel is asked the same for both, whatever they are called. */
bool event_same(const struct event *a, const struct event *b);

/* Opens and closes it once, for counting. Returns 0; -EOPNOTSUPP if this machine lacks it; or
 * another errno, such as -EACCES. */
int event_probe(const struct event *event);
