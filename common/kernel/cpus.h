/* Sets of CPUs, as sysfs spells them: "0-3,8". */
#pragma once

#include "base/vec.h"

#define CPUS_MAX 8192
#define CPUS_ONLINE_PATH "/sys/devices/system/cpu/online"

struct cpu_list {
    VEC(uint32_t) all; /* ascending, and perhaps with holes */
};

/* Both replace the contents of `list`. */
int cpu_list_parse(const char *text, struct cpu_list *list);
int cpu_list_read(const char *path, struct cpu_list *list);

/* Where a CPU is, each -1 if unknown. A core's number is unique only within its socket. `root`
 * stands before "/sys". */
void cpu_place_read(const char *root, uint32_t cpu, int32_t *ret_core, int32_t *ret_socket);
