/* What a word such as `nginx` means as a target, judged by what is running now. */
#pragma once

#include "base/error.h"
#include "base/json.h"

/* Adds the word to Start's parameters: as a systemd unit if one of that name has a process, or else
 * as a process name. `*ret_choice`, to be freed, is a sentence that says which. If it is neither,
 * the error lists the nearest names. `proc` is "/proc" but in tests. */
int running_add_target(const char *proc, const char *word, json_object *parameters,
                       char **ret_choice, struct error *err);

/* Appends to `list` the few running processes and units, or else cgroups, nearest to `word`. */
void running_add_near_names(const char *proc, const char *word, bool is_cgroup, json_object *list);

/* Appends to `list` the systemd services that have a process, without their suffix. */
void running_add_services(const char *proc, json_object *list);
