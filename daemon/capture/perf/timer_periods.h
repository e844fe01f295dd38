/* Chooses the periods of the timers that sample a clock.
 *
 * A timer meets periodic work at the same phase each time if their periods are in a simple ratio,
 * and then sees all of that work or none. No single period avoids this: the one that gives F
 * samples a second is in step with whatever repeats every 1/F s, and very nearly with whole
 * seconds. So each CPU has two timers, whose rates add up to F and whose periods are far from any
 * such ratio. Every sample then stands for 1/F s. Moving one timer at random would take an
 * interrupt of its CPU each time, and would leave its samples in step between two moves. */
#pragma once

#include "capture/perf/stream_spec.h"

/* Together they fire once in `period_ns` on average. The result depends on nothing else. */
struct periods timer_periods(uint64_t period_ns);
