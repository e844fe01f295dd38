/* Clocks and units of time. Instants and spans are signed nanoseconds unless a name says usec. */
#pragma once

#include <time.h>

#include "base/macro.h"

#define NS_PER_USEC INT64_C(1000)
#define NS_PER_MSEC INT64_C(1000000)
#define NS_PER_SEC INT64_C(1000000000)
#define USEC_PER_SEC INT64_C(1000000)
#define MINUTE_USEC (60 * USEC_PER_SEC)
#define HOUR_USEC (60 * MINUTE_USEC)
#define DAY_USEC (24 * HOUR_USEC)

static inline int64_t round_down_usec(int64_t time_usec, int64_t step_usec) {
    return time_usec - (time_usec % step_usec + step_usec) % step_usec;
}

static inline int64_t round_up_usec(int64_t time_usec, int64_t step_usec) {
    return round_down_usec(time_usec + step_usec - 1, step_usec);
}

/* A length of over 292 years, which a window may have, stops there. */
static inline int64_t usec_to_ns(int64_t length_usec) {
    return CLAMP(length_usec, -INT64_MAX / NS_PER_USEC, INT64_MAX / NS_PER_USEC) * NS_PER_USEC;
}

static inline int64_t clock_ns(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * NS_PER_SEC + now.tv_nsec;
}

static inline int64_t monotonic_ns(void) {
    return clock_ns(CLOCK_MONOTONIC);
}

static inline int64_t realtime_usec(void) {
    return clock_ns(CLOCK_REALTIME) / NS_PER_USEC;
}

/* `clock` less CLOCK_MONOTONIC. The tightest of a few readings is kept, since being preempted
 * between two of them would look like a step of the clock. */
static inline int64_t clock_offset_ns(clockid_t clock) {
    int64_t offset = 0, tightest = INT64_MAX;
    for (int i = 0; i < 3; i++) {
        int64_t before = monotonic_ns(), other = clock_ns(clock), spread = monotonic_ns() - before;
        if (spread < tightest) {
            tightest = spread;
            offset = other - before - spread / 2;
        }
    }
    return offset;
}

static inline struct timespec timespec_from_ns(int64_t ns) {
    return (struct timespec){.tv_sec = ns / NS_PER_SEC, .tv_nsec = ns % NS_PER_SEC};
}
