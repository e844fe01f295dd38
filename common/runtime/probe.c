#include <string.h>

#include "base/cursor.h"

struct probe_thread;
static void read_or_clear(const struct probe_thread *thread, void *out, size_t size_bytes,
                          uint64_t address);
static bool has_seen_all(const struct probe_thread *thread);
static uint64_t saved_register(const struct probe_thread *thread, uint64_t place);

#define PROBE_OUTPUT_ROOM 0
#define PROBE_READ read_or_clear
#define PROBE_WAS_SEEN(thread, key) has_seen_all(thread)
#define PROBE_SAVED_REGISTER saved_register
#define PROBE_BOUNDED(variable)

#include <xxhash.h>

#include "runtime/probe.h"

static void read_or_clear(const struct probe_thread *thread, void *out, size_t size_bytes,
                          uint64_t address) {
    if (size_bytes && !thread->read(thread->context, address, out, size_bytes))
        memset(out, 0, size_bytes);
}

static bool has_seen_all(const struct probe_thread *thread) {
    return thread->has_seen_all;
}

static uint64_t saved_register(const struct probe_thread *thread, uint64_t place) {
    return place < SAVED_REGISTERS ? load_u64(thread->saved, place) : 0;
}

unsigned probe_add(struct probe_builder *builder, struct probe_op op) {
    if (builder->count < PROBE_MAX_OPS)
        builder->probe.ops[builder->count] = op;
    return builder->count++;
}

void probe_land(struct probe_builder *builder, unsigned jump) {
    if (jump < PROBE_MAX_OPS)
        builder->probe.ops[jump].size = (uint16_t)builder->count;
}

void probe_output(struct probe_builder *builder, unsigned op) {
    if (op < PROBE_MAX_OPS)
        builder->probe.ops[op].outputs = true;
}

bool probe_finish(struct probe_builder *builder) {
    struct probe *probe = &builder->probe;
    bool fits = builder->count <= PROBE_MAX_OPS;
    probe->id = fits && builder->count ? XXH3_64bits(probe->ops, sizeof(probe->ops)) | 1 : 0;
    return fits;
}

bool probe_run(const struct probe *probe, const struct probe_thread *thread, struct buffer *out) {
    struct probe_machine machine = {.registers[PROBE_THREAD_POINTER] = thread->thread_pointer};
    size_t end = out->len + (size_t)PROBE_MAX_OUTPUT_BYTES;
    for (size_t step = 0; step < PROBE_MAX_STEPS && out->len <= end; step++) {
        if (!probe_step(probe, &machine, buffer_room(out, PROBE_COPY_BYTES + 8), (void *)thread))
            return true;
        out->len += machine.output_bytes;
        machine.output_bytes = 0;
    }
    return false;
}
