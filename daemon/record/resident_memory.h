/* Follows the pages that stand for a process's resident memory. Nothing tells when one is unmapped
 * or given back, so they are looked up in /proc/PID/pagemap: within a second of their fault, then
 * ever more rarely, and all at once when the process has shrunk or a query comes.
 *
 * That waits for the process's lock, so jobs of the I/O pool do it. All else is on the sample
 * processor's thread. */
#pragma once

#include "io/io_pool.h"
#include "record/holdings.h"

/* Set the first four members; without a pool nothing is looked up. */
struct resident_memory {
    struct recording *const *recordings; /* by slot */
    struct io_pool *pool;
    void (*on_done)(void *context); /* from any thread, for a check that a query waits for */
    void *context;

    VEC(struct page_check *) checks;
};

/* The two steps of a sample of a fault: as it comes, and once it is unwound. */
void resident_take(struct recording *recording, const struct sample_message *sample);
void resident_trace(struct recording *recording, const struct modules *modules,
                    const struct sample_message *sample, const struct traced_stack *stack);

void resident_move(struct recording *recording, const struct holding_message *move,
                   int64_t time_ns);
void resident_note_size(struct recording *recording, const struct size_message *size);

/* Takes the results of the checks that had ended by then, and starts those that are due. */
void resident_tick(struct resident_memory *memory, session_mask sessions, int64_t time_ns);

/* Whether a query up to `time_ns` should wait for a check. All messages up to `present_ns` have
 * been taken. */
bool resident_awaits(struct resident_memory *memory, session_mask sessions, int64_t time_ns,
                     int64_t present_ns);

/* Abandons the checks of sessions that stop. With the last, it frees all. */
void resident_leave(struct resident_memory *memory, session_mask sessions);
