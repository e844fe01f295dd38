/* A machine with several types of core has a PMU for each, and perf records one event on each of
 * them: cpu_core/cycles/ and cpu_atom/cycles/. Each holds only the time spent on its own cores, so
 * a query shows them as one event, "cycles", unless its filter asks for them by their own names. */
#pragma once

#include "query/scan.h"

/* After a scan: merges the events in its metadata and its histograms. See
 * `metadata.recorded_events`. */
void core_events_merge(struct scan *scan);
