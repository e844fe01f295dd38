#include "base/clock.h"
#include "runtime/hotspot/jvm.h"

#define MAX_COUNTERS 4096

/* The performance counters are in the format of an hsperfdata file. */
struct counters_header {
    uint8_t unused[24];
    uint32_t first_offset, count;
};

struct counter_header {
    uint32_t size_bytes, name_offset, unused[2], value_offset;
};

static uint64_t find_counter(struct runtime_process *process, const char *wanted) {
    uint64_t at = jvm_read_static(process, JVM_COUNTERS_AT);
    struct counters_header all;
    struct counter_header one;
    char name[64];
    runtime_read(process, at, &all, sizeof(all));
    at += all.first_offset;
    for (size_t i = 0;
         i < MIN(all.count, MAX_COUNTERS) && runtime_read(process, at, &one, sizeof(one));
         i++, at += one.size_bytes)
        if (runtime_read_text(process, at + one.name_offset, name, sizeof(name)) &&
            streq(name, wanted))
            return at + one.value_offset;
    return 0;
}

/* Up to 17 the sweeper frees code, and only the count of classes tells when they are unloaded.
 * Since 21 the collector frees both, in a cycle of marking. */
static bool read_counters(struct runtime_process *process, struct jvm_reading *reading) {
    struct jvm *jvm = jvm_of(process);
    const struct jvm_history *history = &jvm->history;
    uint64_t sweeps = (uint64_t)reading->began_ns, unloaded = sweeps;
    if (history->sweeps_at ? !runtime_read(process, history->sweeps_at, &sweeps, sizeof(sweeps))
                           : !jvm_read_static(process, JVM_CODE_HEAPS_AT))
        return false;
    if (history->unloaded_at) {
        if (!runtime_read(process, history->unloaded_at, &unloaded, sizeof(unloaded)))
            return false;
    } else if (jvm->layout.version >= 21) {
        unloaded = sweeps;
    }
    reading->unloaded = unloaded;
    reading->generation = (sweeps + unloaded) << 1 | 1;
    return true;
}

static void add_reading(struct runtime_process *process) {
    struct jvm_history *history = &jvm_of(process)->history;
    struct jvm_reading reading = {monotonic_ns()};
    reading.compile_id = runtime_read_u32(process, history->compile_id_at);
    history->has_ended = !read_counters(process, &reading);
    reading.ended_ns = monotonic_ns();
    if (!history->has_ended)
        history->after = history->readings[history->count++ % JVM_KEPT_READINGS] = reading;
}

void jvm_history_start(struct runtime_process *process) {
    struct jvm_history *history = &jvm_of(process)->history;
    history->sweeps_at = runtime_symbol(process, "_ZN14NMethodSweeper11_traversalsE").address
                             ?: runtime_symbol(process, "_ZN9CodeCache9_gc_epochE").address;
    history->compile_id_at =
        runtime_symbol(process, "_ZN13CompileBroker15_compilation_idE").address;
    history->unloaded_at = find_counter(process, "java.cls.unloadedClasses");
    add_reading(process);
}

/* The first reading, at the attach, also stands for the moments before it. */
void jvm_history_select(struct runtime_process *process, int64_t sample_ns) {
    struct jvm_history *history = &jvm_of(process)->history;
    history->sample_ns = sample_ns;
    if (history->after.began_ns < sample_ns)
        add_reading(process);
    history->before = (struct jvm_reading){.unloaded = UINT64_MAX};
    for (uint64_t i = history->count; i-- && history->count - i <= JVM_KEPT_READINGS;)
        if (history->readings[i % JVM_KEPT_READINGS].ended_ns <= sample_ns || i == 0) {
            history->before = history->readings[i % JVM_KEPT_READINGS];
            return;
        }
}

void jvm_history_update(struct runtime_process *process) {
    struct jvm_history *history = &jvm_of(process)->history;
    if (history->before.generation == history->after.generation ||
        history->before.unloaded == history->after.unloaded) {
        struct jvm_reading reading = {monotonic_ns()};
        if (!read_counters(process, &reading))
            return;
        history->after.generation = reading.generation;
        history->after.unloaded = reading.unloaded;
    }
}
