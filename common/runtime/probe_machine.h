/* A probe copies a runtime's frames out of a thread at the instant of a sample. It is a short list
 * of operations, which a runtime's decoder makes for one process from its offsets and addresses.
 *
 * A BPF program runs it, and so does the daemon for a thread that is asleep; both compile this
 * file. Whatever the operations are, they can only read that process's memory, a bounded number of
 * times. What they copy means nothing until the decoder has it. A read that fails gives zeroes. */
#pragma once

#define PROBE_MAX_OPS 192
#define PROBE_MAX_STEPS 32768
#define PROBE_MAX_OUTPUT_BYTES (192 * 1024)
#define PROBE_WINDOW_BYTES 256
#define PROBE_COPY_BYTES 2048

/* The first is 0 unless it is written to, and the second starts as the thread pointer. */
enum {
    PROBE_ZERO,
    PROBE_THREAD_POINTER,
    PROBE_FIRST_FREE,
    PROBE_REGISTERS = 16
};

/* `to`, `from` and `other` name registers. */
enum probe_code {
    PROBE_END,
    PROBE_ADD,      /* to = from + value */
    PROBE_ADD_MANY, /* to = from + other * value */
    PROBE_AND,      /* to = from & value */
    PROBE_SHIFT,    /* to = from >> value */
    PROBE_SAVED,    /* to = the thread's own register, by its place `value` in struct pt_regs */
    PROBE_LOAD,     /* to = the `size` bytes at from + value */
    PROBE_FETCH,    /* the window = the `size` bytes at from + value */
    PROBE_FIELD,    /* to = the `size` bytes at `value` in the window */
    /* Outputs the `size` bytes at from + value, or as many as `other` says if that is fewer and is
     * not PROBE_ZERO; and then whatever fills up the last word. */
    PROBE_COPY,
    /* to = whether this process has lately been asked about the pair from and other. So a probe can
     * copy a name only the first time, and have it even if the code is freed at once. It errs both
     * ways, if rarely. */
    PROBE_SEEN,
    /* Go on at the operation `size` if `from` compares so with other + value, without sign. */
    PROBE_IF_EQUAL,
    PROBE_IF_UNEQUAL,
    PROBE_IF_BELOW,
};

struct probe_op {
    unsigned char code, to, from, other;
    unsigned short size;
    unsigned short outputs; /* its result is output too, as a word */
    unsigned long long value;
};

struct probe {
    unsigned long long id; /* a hash of the rest; 0 if there is no probe */
    struct probe_op ops[PROBE_MAX_OPS];
};

/* All zeroes to begin with, but for the thread pointer. */
struct probe_machine {
    unsigned long long registers[PROBE_REGISTERS];
    unsigned long long next, output_bytes;
    unsigned char window[PROBE_WINDOW_BYTES + 8];
};

/* The includer who wants probe_step() defines these. The output must have room for
 * PROBE_OUTPUT_ROOM + PROBE_COPY_BYTES + 8, and is emptied before it is longer than the first.
 *
 *   PROBE_READ(context, out, size_bytes, address)
 *   PROBE_WAS_SEEN(context, key)
 *   PROBE_SAVED_REGISTER(context, place)
 *   PROBE_BOUNDED(variable)   before a bound is checked that the BPF verifier must follow */
#ifdef PROBE_READ

static inline __attribute__((always_inline)) unsigned long long
probe_low_bytes(unsigned long long word, unsigned size_bytes) {
    return word & ~0ULL >> (64 - 8 * size_bytes) % 64;
}

/* Returns 0 once the probe has ended. */
static inline __attribute__((always_inline)) int probe_step(const struct probe *probe,
                                                            struct probe_machine *machine,
                                                            unsigned char *output, void *context) {
    unsigned long long next = machine->next++, used_bytes = machine->output_bytes, result = 0;
    PROBE_BOUNDED(next);
    PROBE_BOUNDED(used_bytes);
    if (next >= PROBE_MAX_OPS || used_bytes > PROBE_OUTPUT_ROOM)
        return 0;
    const struct probe_op *op = &probe->ops[next];
    unsigned long long from = machine->registers[op->from % PROBE_REGISTERS];
    unsigned long long other = machine->registers[op->other % PROBE_REGISTERS];
    unsigned long long value = op->value, size_bytes = op->size;
    switch (op->code) {
    case PROBE_ADD:
        result = from + value;
        break;
    case PROBE_ADD_MANY:
        result = from + other * value;
        break;
    case PROBE_AND:
        result = from & value;
        break;
    case PROBE_SHIFT:
        result = from >> value % 64;
        break;
    case PROBE_SAVED:
        result = PROBE_SAVED_REGISTER(context, value);
        break;
    case PROBE_LOAD:
        PROBE_READ(context, &result, (size_bytes - 1) % sizeof(result) + 1, from + value);
        break;
    case PROBE_FETCH:
        PROBE_READ(context, machine->window, (size_bytes - 1) % PROBE_WINDOW_BYTES + 1,
                   from + value);
        return 1;
    case PROBE_FIELD:
        __builtin_memcpy(&result, machine->window + value % PROBE_WINDOW_BYTES, sizeof(result));
        result = probe_low_bytes(result, op->size);
        break;
    case PROBE_COPY:
        size_bytes = op->other != PROBE_ZERO && other < size_bytes ? other : size_bytes;
        PROBE_BOUNDED(size_bytes);
        if (size_bytes > PROBE_COPY_BYTES)
            return 0;
        PROBE_READ(context, output + used_bytes, size_bytes, from + value);
        /* What was left in the last word may be another process's. */
        __builtin_memcpy(output + used_bytes + size_bytes, &result, sizeof(result));
        machine->output_bytes = used_bytes + (size_bytes + 7) / 8 * 8;
        return 1;
    case PROBE_SEEN:
        result = PROBE_WAS_SEEN(context, from * 0x9e3779b97f4a7c15 + other);
        break;
    case PROBE_IF_EQUAL:
    case PROBE_IF_UNEQUAL:
    case PROBE_IF_BELOW:
        if (op->code == PROBE_IF_BELOW ? from < other + value
                                       : (from == other + value) == (op->code == PROBE_IF_EQUAL))
            machine->next = size_bytes;
        return 1;
    default:
        return 0;
    }
    machine->registers[op->to % PROBE_REGISTERS] = result;
    if (op->outputs) {
        __builtin_memcpy(output + used_bytes, &result, sizeof(result));
        machine->output_bytes = used_bytes + sizeof(result);
    }
    return 1;
}

#endif
