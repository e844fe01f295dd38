/* Makes a probe (probe_machine.h), and runs one outside the kernel. */
#pragma once

#include "base/buffer.h"
#include "runtime/probe_machine.h"

/* The places in struct pt_regs of x86-64. */
enum saved_register {
    SAVED_R15,
    SAVED_R14,
    SAVED_R13,
    SAVED_R12,
    SAVED_RBP,
    SAVED_RBX,
    SAVED_RIP = 16,
    SAVED_RSP = 19,
    SAVED_REGISTERS = 21
};

/* All zeroes is empty. One with too many operations is never run. */
struct probe_builder {
    struct probe probe;
    unsigned count;
};

/* Each returns the operation's position. */
unsigned probe_add(struct probe_builder *builder, struct probe_op op);

static inline unsigned probe_sum(struct probe_builder *builder, uint8_t to, uint8_t from,
                                 uint64_t value) {
    return probe_add(builder, (struct probe_op){PROBE_ADD, to, from, .value = value});
}

static inline unsigned probe_load(struct probe_builder *builder, uint8_t to, uint8_t from,
                                  uint64_t offset, uint16_t size_bytes) {
    return probe_add(builder, (struct probe_op){PROBE_LOAD, to, from, 0, size_bytes, 0, offset});
}

static inline unsigned probe_fetch(struct probe_builder *builder, uint8_t from, uint64_t offset,
                                   uint16_t size_bytes) {
    return probe_add(builder, (struct probe_op){PROBE_FETCH, 0, from, 0, size_bytes, 0, offset});
}

static inline unsigned probe_field(struct probe_builder *builder, uint8_t to, uint64_t offset,
                                   uint16_t size_bytes) {
    return probe_add(builder, (struct probe_op){PROBE_FIELD, to, 0, 0, size_bytes, 0, offset});
}

static inline unsigned probe_copy(struct probe_builder *builder, uint8_t from, uint64_t offset,
                                  uint8_t length, uint16_t most_bytes) {
    return probe_add(builder,
                     (struct probe_op){PROBE_COPY, 0, from, length, most_bytes, 0, offset});
}

/* A jump forwards is given its `place` later, by probe_land(). */
static inline unsigned probe_if(struct probe_builder *builder, uint8_t from, enum probe_code code,
                                uint8_t other, uint64_t value, unsigned place) {
    return probe_add(builder,
                     (struct probe_op){(uint8_t)code, 0, from, other, (uint16_t)place, 0, value});
}

static inline unsigned probe_jump(struct probe_builder *builder, unsigned place) {
    return probe_if(builder, PROBE_ZERO, PROBE_IF_EQUAL, PROBE_ZERO, 0, place);
}

/* A jump to this place ends the probe. */
#define PROBE_EXIT PROBE_MAX_OPS

/* Has the jump go to the operation that is added next. */
void probe_land(struct probe_builder *builder, unsigned jump);

/* Has the operation's result output too. */
void probe_output(struct probe_builder *builder, unsigned op);

/* Gives the probe its id. False if it has too many operations. */
bool probe_finish(struct probe_builder *builder);

struct probe_thread {
    uint64_t thread_pointer;
    const void *saved; /* SAVED_REGISTERS words */
    bool (*read)(void *context, uint64_t address, void *out, size_t size_bytes);
    void *context;
    bool has_seen_all; /* what PROBE_SEEN gives */
};

/* Appends the output. False if it was cut short at a limit. */
bool probe_run(const struct probe *probe, const struct probe_thread *thread, struct buffer *out);
