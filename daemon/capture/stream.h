/* The old names, until session/access.c asks perf_source_ring_bytes() instead. */
#pragma once

#include "capture/perf/perf_source.h"

#define count_group_spec(group) stream_counts_spec(&(group)->events)
#define sampling_spec stream_sampling_spec
#define sampling_wait_spec stream_waits_spec
#define stream_new(spec) stream_new(&(struct perf_source){}, spec)
