/* The kernel's sources of events, its PMUs, as /sys/bus/event_source/devices describes them. */
#pragma once

#include "kernel/events.h"
#include "kernel/generic_events.h"

struct pmu {
    const char *root;
    char *name, *dir;
    uint32_t type;
    bool is_core; /* it counts what a CPU executes; a hybrid CPU has one for each core type */
    enum event_class class;
    uint64_t cpus[CPUS_MAX / 64];
    struct sysfs_names events;
};

struct pmus {
    VEC(struct pmu) all;
    size_t core_count;
};

/* Without sysfs there are none. `root` must outlive them. */
void pmus_read(const char *root, struct pmus *pmus);
void pmus_free(struct pmus *pmus);

/* Whether `typed` is its name, or that of its family: uncore_imc or imc for uncore_imc_3. */
bool pmu_is_called(const struct pmu *pmu, const char *typed);

/* How one core type is asked for a generic event. */
struct event_variant pmu_generic_variant(const struct pmus *pmus, const struct pmu *pmu,
                                         const struct generic_event *generic);

/* The event that `terms`, the text between the slashes, stands for. It has one variant. */
int pmu_event(const struct pmus *pmus, const struct pmu *pmu, const char *terms, struct event *ret,
              struct error *err);
