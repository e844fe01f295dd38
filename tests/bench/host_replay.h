/* Plays the kernel of a large, busy host: it writes a corpus's samples into the daemon's rings in
 * real time, and tells of forks, execs and exits there and as netlink would.
 *
 * Each sample goes to a thread chosen at random, which is the worst for the daemon's caches. The
 * rings are filled once, and only the ids and the time are written on each lap, since copying the
 * stacks would take more of this machine than the daemon does. */
#pragma once

#include "capture/netlink_source.h"
#include "capture/perf/perf_source.h"
#include "host_corpus.h"

#define HOST_CPUS 256
#define HOST_THREADS 20000
#define HOST_PROCESSES 2000
#define HOST_FORKS_PER_SEC 500

struct replay;

struct replay *replay_new(const struct corpus *corpus);

/* For capture_options. */
struct event_source *const *replay_sources(struct replay *replay);

/* Once a session of this process has started: writes every ring once, so that it is in memory. */
void replay_fill_rings(struct replay *replay);

/* Starts so many more of the host's processes, as children of this one. */
void replay_add_processes(struct replay *replay, size_t count);

/* Returns the number of samples, those that found their ring full included. */
uint64_t replay_run(struct replay *replay, uint32_t frequency_hz, int64_t for_ns);

/* The CPU time for copying one second of records out of the rings, at 1 Hz. */
double replay_copy_ns(const struct replay *replay);
