/* A made-up process of V8 13.6. Its script is interpreted, and has called run(), which Sparkplug
 * has compiled. That has called the optimized Cart.total(), and is now in tax(), which was inlined.
 */
#pragma once

#include "runtime/runtime_store.h"
#include "runtime/v8/layout.h"

#define V8_PROCESS_BASE 0x100000

struct v8_process {
    uint8_t memory[4096]; /* from V8_PROCESS_BASE */
    size_t used_bytes;
    uint64_t thread_pointer, registers[SAVED_REGISTERS];
    uint64_t total_shared, tax_name, script, optimized_code, entry_fp; /* for a test to spoil */

    struct v8_layout layout;
    struct probe_builder probe;
    struct runtime_store store;
    struct runtime_process process;
    struct buffer probed;
};

void v8_process_init(struct v8_process *self);
void v8_process_free(struct v8_process *self);

void v8_process_write(struct v8_process *self, uint64_t address, uint64_t word);

/* The instant of a sample. */
void v8_process_probe(struct v8_process *self, bool has_seen_all);

/* Decodes the last sample into "NAME:LINE ...", leaf first, with "?" for an unknown frame and "!"
 * for a note that frames are missing. To be freed. */
char *v8_process_walk(struct v8_process *self);
