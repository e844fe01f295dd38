#include "runtime/eviction.h"

#include <sys/uio.h>

#include "base/clock.h"
#include "runtime/jit_log.h"

#define BATCH 256

/* Comparing is put off for this many times the CPU time that it took, and at least the second. */
#define REST_FACTOR 250
#define MIN_REST_NS (100 * NS_PER_MSEC)

void probes_add(struct probes *probes, uint64_t start, uint64_t end) {
    /* Methods begin alike, so the middle tells them apart best. */
    uint64_t address = (start + (end - start) / 2) / PROBE_BYTES * PROBE_BYTES;
    bool added = false;
    struct probe *probe = probes->all.len < MAX_PROBES ? table_put(&probes->all, &address, &added)
                                                       : table_find(&probes->all, &address);
    if (probe) {
        probe->start = added ? start : MIN(probe->start, start);
        probe->end = MAX(probe->end, end);
    }
}

/* A live method has its calls patched, which changes only a few bytes. Zeroes were no code. */
static bool is_other_code(const uint8_t *before, const uint8_t *after) {
    static const uint8_t zeroes[PROBE_BYTES];
    size_t changed = 0;
    if (memcmp(before, after, PROBE_BYTES) == 0 || memcmp(before, zeroes, PROBE_BYTES) == 0)
        return false;
    for (size_t i = 0; i < PROBE_BYTES; i++)
        changed += before[i] != after[i];
    return changed > PROBE_BYTES / 2;
}

int64_t probes_compare(struct probes *probes, int32_t pid, struct buffer *lines) {
    int64_t now_ns = monotonic_ns(), since_ns = now_ns, cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    bool due = now_ns >= probes->due_ns;
    for (size_t next = due ? 0 : probes->read; next < probes->all.len;) {
        uint8_t bytes[BATCH][PROBE_BYTES];
        struct iovec places[BATCH];
        struct probe *batch = &probes->all.items[next];
        size_t count = MIN(probes->all.len - next, BATCH);
        for (size_t i = 0; i < count; i++)
            places[i] = (struct iovec){(void *)batch[i].key, PROBE_BYTES}; // NOLINT(*-int-to-ptr)
        ssize_t size_bytes =
            process_vm_readv(pid, &(struct iovec){bytes, sizeof(bytes)}, 1, places, count, 0);
        if (size_bytes < 0 && errno != EFAULT)
            break;
        size_t got = (size_t)MAX(size_bytes, 0) / PROBE_BYTES;
        for (struct probe *probe = batch; probe < batch + got; probe++) {
            if (is_other_code(probe->bytes, bytes[probe - batch])) {
                jit_line_put(lines,
                             &(struct jit_line){probe->start, probe->end - probe->start, "-"});
                since_ns = MIN(since_ns, probe->read_ns);
                probe->start = probe->key;
                probe->end = probe->key + PROBE_BYTES;
            }
            memcpy(probe->bytes, bytes[probe - batch], PROBE_BYTES);
            probe->read_ns = now_ns;
        }
        next += MIN(got + 1, count); /* past one that is not mapped */
    }
    probes->read = probes->all.len;
    if (due)
        probes->due_ns =
            now_ns + MAX(MIN_REST_NS, REST_FACTOR * (clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns));
    return since_ns;
}
