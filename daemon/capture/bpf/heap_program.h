/* The BPF program of the heap probes: its loading, its slots, its attachment and its ring. */
#pragma once

#include <linux/types.h>

#include "capture/bpf/programs/heap_abi.h"
#include "capture/bpf/uprobes.h"
#include "capture/event_source.h"
#include "heap/allocators.h"

/* The last slot is for measuring, and a probe that has the one beyond does nothing. */
#define HEAP_PROCESS_SLOTS (HEAP_SLOTS - 1)
#define HEAP_NO_SLOT HEAP_SLOTS

/* An allocation has a message with its stack, and a free has none. */
struct heap_record {
    struct record_origin origin;
    uint32_t serial; /* of its slot */
    uint64_t address, bytes;
    struct sample_message *message;
};

/* Both are called by a drain. */
struct heap_listener {
    /* Those that are to have the record. Of one that has none, nothing more is read. */
    session_mask (*sessions)(struct heap_listener *listener, const struct heap_record *record,
                             bool is_allocation);
    void (*take)(struct heap_listener *listener, session_mask sessions,
                 const struct heap_record *record);
};

struct heap_program {
    struct heap_slot *slots;
    bool has_links, avoids_uretprobes;
};

/* Loads it beside the programs of `bpf`, and measures what a probe costs. */
int heap_program_load(struct event_source *bpf, struct heap_listener *listener,
                      struct heap_program **ret, struct error *err);

/* No session may have its ring. */
void heap_program_free(struct heap_program *program);

/* With the reader's lock. Opens the ring for a session; the perf source closes it. */
int heap_program_open(struct heap_program *program, session_mask session, struct error *err);

struct stack_limits heap_stack_limits(const struct capture_request *request);

/* The rest are for any thread, and can take long. */

struct probe_target {
    int32_t pid, tid; /* a live thread, and the first if that is one */
    uint16_t slot;
};

/* Appends to `fds`, also when it fails. */
int heap_program_attach(const struct heap_program *program, struct probe_target target, int file_fd,
                        const site_list *sites, fd_list *fds);

/* Forgets the sampled blocks of a slot that has no probes any more. */
void heap_program_clear(const struct heap_program *program, uint16_t slot);
