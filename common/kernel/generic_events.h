/* The events that the kernel numbers alike on every machine: software, hardware, cache and raw. */
#pragma once

#include "kernel/sysfs.h"

struct generic_event {
    char name[48];     /* the usual spelling */
    const char *alias; /* or NULL */
    uint32_t type;
    uint64_t config;
};

/* By any of its names, in any letter case. */
bool generic_find(const char *typed, struct generic_event *ret);

/* Each in turn, the raw ones apart, with `index` from 0. False after the last. */
bool generic_at(size_t index, struct generic_event *ret);

/* One of those, by the kernel's numbers. */
bool generic_by_number(uint32_t type, uint64_t config, struct generic_event *ret);

/* Appends the names and aliases of all that generic_at() yields. */
void generic_names(struct sysfs_names *names);
