/* Which deaths a session stores, and which of them the OOM killer caused. It reads no clock or
 * file.
 *
 * The kernel says only how many processes it has killed for lack of memory, in each cgroup and on
 * the host. So a SIGKILL is taken for one if the nearest such count has just risen, and no other
 * death has claimed that rise. */
#pragma once

#include "base/token_bucket.h"
#include "record/record_queue.h"

#define DEATH_NAME_BUCKETS 256

/* All zeroes is ready for use. */
struct death_limits {
    struct token_bucket grave, slight, of_name[DEATH_NAME_BUCKETS];
};

bool death_limits_admit(struct death_limits *limits, const struct death_message *death,
                        int64_t time_ns);

struct oom_reading {
    const char *cgroup; /* "" for the host */
    int64_t counted_ns; /* since when this count has been followed */
    int64_t since_ns, until_ns;
    uint64_t kills; /* between those */
};

/* All zeroes is empty. */
struct oom_readings {
    VEC(struct oom_reading) all;
};

/* Copies it, and drops those that are too old to explain a death. */
void oom_readings_add(struct oom_readings *readings, const struct oom_reading *reading);
void oom_readings_free(struct oom_readings *readings);

/* Whether a SIGKILL at that time was the OOM killer's. */
bool oom_readings_claim(struct oom_readings *readings, const char *cgroup, int64_t time_ns);
