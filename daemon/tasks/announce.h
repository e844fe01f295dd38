/* Notifies subscribers of the starts, execs and exits of recorded processes.
 *
 * An exit is told once, on netlink's notice for the last thread, since only that has the
 * status. If no notice comes, it is told without one as the process leaves the map. */
#pragma once

#include "tasks/thread_map.h"

/* After a fork or an exec of the map's has been applied. */
void announce_sideband(struct thread_map *map, const struct sideband_record *sideband);

/* After netlink's notice of any thread's exit has been applied. */
void announce_exit_notice(struct thread_map *map, const struct sideband_record *notice);

/* Before a dead thread leaves the map. */
void announce_expiry(struct thread_map *map, const struct map_thread *thread);

/* Whether the thread's exit ended a recorded process, and its notice is yet to come. */
bool announce_awaits(const struct thread_map *map, const struct map_thread *thread);
