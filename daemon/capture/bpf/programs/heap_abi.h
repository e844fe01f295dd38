/* What the program of the heap probes and the daemon exchange, besides the records of abi.h. */
#pragma once

#include "abi.h"
#include "heap/calls.h"

#define HEAP_SLOTS 512
#define HEAP_MAX_BLOCKS 262144

/* The program can be preempted, so several tasks may be writing a record on one CPU. */
#define HEAP_SCRATCHES 3

/* The interval between samples is a power of two, in bytes. It doubles with each so many blocks
 * that a process holds, and with each so many samples since the daemon last looked. */
#define HEAP_LEAST_SHIFT 14
#define HEAP_MOST_SHIFT 31
#define HEAP_BLOCKS_PER_DOUBLING 4096
#define HEAP_SAMPLES_PER_DOUBLING 1024

/* Each probe's own. */
union heap_cookie {
    __u64 word;
    struct {
        __u16 slot;
        __u16 call;    /* an enum allocator_call */
        __u32 cost_ns; /* of its traps */
    };
};

/* One for each process that has probes. */
struct heap_slot {
    /* The daemon's. */
    __s32 pid; /* 0 while the probes are to do nothing */
    __u32 serial;
    __u32 shift;
    __u32 is_full; /* its user's processes hold all the blocks that they may */
    struct stack_limits stack;
    __u64 samples_seen;

    /* The program's. */
    __u64 calls, probe_ns;
    __u64 queued_ns; /* that the threads which allocate have waited for a CPU */
    __u64 samples, blocks;
    __u64 skipped; /* samples for which there was no room */
} __attribute__((aligned(64)));

/* A sampled allocation that has not been freed. */
struct heap_block {
    __u64 address, slot;
};
