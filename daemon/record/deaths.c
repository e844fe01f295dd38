#include "record/deaths.h"

#include <signal.h>
#include <sys/wait.h>

#include "base/clock.h"

#define LONG_LIFE_NS (10 * NS_PER_SEC)

/* A victim may take this long to die, if it is in an uninterruptible sleep. */
#define OOM_DELAY_NS (10 * NS_PER_SEC)
#define MAX_OOM_READINGS 4096

/* Scripts and builds fail, and end each other in these ways, all the time. */
static bool is_slight(const struct death_message *death) {
    int number = WIFSIGNALED(death->status) ? WTERMSIG(death->status) : 0;
    return death->lived_ns < LONG_LIFE_NS && (!number || number == SIGPIPE || number == SIGTERM ||
                                              number == SIGINT || number == SIGHUP);
}

/* Each name has a limit of its own, so that one program cannot use up the session's. */
bool death_limits_admit(struct death_limits *limits, const struct death_message *death,
                        int64_t time_ns) {
    static const struct token_rate of_name = {20, 30 * NS_PER_SEC}, slight = {100, 10 * NS_PER_SEC},
                                   grave = {200, 5 * NS_PER_SEC};
    bool is_grave = !is_slight(death);
    uint64_t name =
        hash_mix(hash_bytes(death->cgroup, strlen(death->cgroup)),
                 (uint64_t)hash_bytes(death->thread.comm, strlen(death->thread.comm)) << 32);
    size_t bucket = name % (DEATH_NAME_BUCKETS / 2) * 2 + is_grave;
    return token_bucket_take(&limits->of_name[bucket], of_name, time_ns) &&
           token_bucket_take(is_grave ? &limits->grave : &limits->slight, is_grave ? grave : slight,
                             time_ns);
}

void oom_readings_add(struct oom_readings *readings, const struct oom_reading *reading) {
    size_t old = 0;
    while (old < readings->all.len &&
           (readings->all.items[old].until_ns < reading->until_ns - 2 * OOM_DELAY_NS ||
            readings->all.len - old >= MAX_OOM_READINGS))
        free((char *)readings->all.items[old++].cgroup);
    readings->all.len -= old;
    if (old)
        memmove(readings->all.items, readings->all.items + old,
                readings->all.len * sizeof(*reading));
    vec_push(&readings->all, *reading)->cgroup = xstrdup(reading->cgroup);
}

void oom_readings_free(struct oom_readings *readings) {
    vec_foreach(reading, &readings->all)
        free((char *)reading->cgroup);
    vec_free(&readings->all);
}

static bool includes(const struct oom_reading *reading, const char *cgroup) {
    const char *rest = after_prefix(cgroup, reading->cgroup);
    return rest && (!rest[0] || rest[0] == '/' || streq(reading->cgroup, "/"));
}

static bool may_explain(const struct oom_reading *reading, const char *cgroup, int64_t time_ns) {
    return reading->kills && reading->since_ns <= time_ns &&
           reading->until_ns >= time_ns - OOM_DELAY_NS && includes(reading, cgroup);
}

bool oom_readings_claim(struct oom_readings *readings, const char *cgroup, int64_t time_ns) {
    /* Of the cgroups above it, a longer path is a nearer one. */
    size_t nearest = 0;
    vec_foreach(reading, &readings->all) {
        if (reading->counted_ns <= time_ns && reading->until_ns >= time_ns &&
            includes(reading, cgroup))
            nearest = MAX(nearest, strlen(reading->cgroup));
    }
    bool has_risen = false;
    vec_foreach(reading, &readings->all)
        has_risen |= may_explain(reading, cgroup, time_ns) && strlen(reading->cgroup) >= nearest;
    if (!has_risen)
        return false;

    /* The kill is in the count of each cgroup above it, once. */
    AUTO(table_free) TABLE(struct { size_t key; }) claimed = {};
    vec_foreach(reading, &readings->all) {
        bool is_first = false;
        if (may_explain(reading, cgroup, time_ns))
            table_put(&claimed, &(size_t){strlen(reading->cgroup)}, &is_first);
        reading->kills -= is_first;
    }
    return true;
}
