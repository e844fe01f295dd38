/* For jitter and the names of temporary files. glibc has arc4random() only since 2.36. */
#pragma once

#include <sys/random.h>

#include "base/clock.h"

static inline uint32_t random_u32(void) {
    uint32_t value;
    return getrandom(&value, sizeof(value), GRND_NONBLOCK) == sizeof(value)
               ? value
               : (uint32_t)monotonic_ns();
}
