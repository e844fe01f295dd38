#include "trigger/memory_level.h"

/* In bytes a second. Until the whole time has passed, nothing counts as grown in the rest of it. */
static double growth_of(struct memory_level *level, int64_t growth_ns, int64_t grown_bytes,
                        int64_t time_ns) {
    __auto_type points = level->points;
    if (!points->time_ns || time_ns - points->time_ns >= growth_ns / MEMORY_LEVEL_POINTS) {
        memmove(points + 1, points, MEMORY_LEVEL_POINTS * sizeof(*points));
        points->time_ns = time_ns;
        points->grown_bytes = grown_bytes;
    }
    size_t oldest = 0;
    while (oldest < MEMORY_LEVEL_POINTS && points[oldest + 1].time_ns &&
           time_ns - points[oldest].time_ns < growth_ns)
        oldest++;
    return (double)(grown_bytes - points[oldest].grown_bytes) * NS_PER_SEC /
           (double)MAX(time_ns - points[oldest].time_ns, growth_ns);
}

void memory_level_read(struct memory_level *level, const struct condition *condition,
                       struct session_memory memory, struct metric_reading *reading) {
    if (level->last.series != reading->series)
        *level = (struct memory_level){{reading->series, reading->time_ns}};
    double value = condition->growth_ns ? growth_of(level, condition->growth_ns, memory.grown_bytes,
                                                    reading->time_ns)
                                        : (double)memory.bytes;
    reading->total =
        level->last.total + value * (double)(reading->time_ns - level->last.time_ns) / NS_PER_SEC;
    level->last = *reading;
}
