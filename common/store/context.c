#include "store/context.h"

void reading_add(struct context_reading *sum, const struct context_reading *reading) {
    if (reading->memory_bytes && (reading->until_usec >= sum->until_usec || !sum->memory_bytes)) {
        sum->memory_bytes = reading->memory_bytes;
        sum->memory_limit_bytes = reading->memory_limit_bytes;
    }
    sum->since_usec = MIN(sum->since_usec, reading->since_usec);
    sum->until_usec = MAX(sum->until_usec, reading->until_usec);
    sum->throttled_ns += reading->throttled_ns;
    sum->steal_ns += reading->steal_ns;
    sum->cpu_pressure_ns += reading->cpu_pressure_ns;
    sum->io_pressure_ns += reading->io_pressure_ns;
    sum->memory_pressure_ns += reading->memory_pressure_ns;
    sum->oom_kills += reading->oom_kills;
}

void reading_sums_add(struct reading_sums *sums, const struct context_reading *reading,
                      int64_t step_usec) {
    bool added;
    struct reading_key key = {reading_last_usec(reading) / step_usec, reading->cgroup};
    struct context_reading *sum = &table_put(&sums->all, &key, &added)->sum;
    if (added)
        *sum = *reading;
    else
        reading_add(sum, reading);
}

void size_add(struct process_size *sum, const struct process_size *size) {
    uint64_t peak_bytes = MAX(sum->peak_bytes, size->peak_bytes);
    if (size->time_usec >= sum->time_usec)
        *sum = *size;
    sum->peak_bytes = peak_bytes;
}
