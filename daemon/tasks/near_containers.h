/* Tells whoever named a container or a pod that is not there which ones they may have meant. */
#pragma once

#include "containers/container_cache.h"
#include "tasks/selector.h"

/* A sentence for the first few such selectors of the target, to be freed; NULL if there is none. An
 * ordinary user is told only of their own containers. */
char *near_containers_describe(struct container_cache *cache, const struct target *target);
