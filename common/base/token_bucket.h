/* A limit on a rate that allows bursts. All zeroes is full. */
#pragma once

#include "base/macro.h"

struct token_rate {
    int64_t burst, period_ns; /* it holds that many tokens, and gains one in each period */
};

struct token_bucket {
    int64_t full_ns; /* when it will be full again */
};

static inline bool token_bucket_take(struct token_bucket *bucket, struct token_rate rate,
                                     int64_t now_ns) {
    int64_t full_ns = MAX(bucket->full_ns, now_ns) + rate.period_ns;
    if (full_ns - now_ns > rate.burst * rate.period_ns)
        return false;
    bucket->full_ns = full_ns;
    return true;
}
