/* Where each thread's stack ends.
 *
 * The kernel copies a stack for as far as memory can be read, which for a thread is often ten times
 * what is in use, and passing that on would be most of the daemon's work. So the recorder notes
 * where it found the return into a thread's outermost function. The reader leaves out what lies
 * beyond that place, if it still holds that return address. */
#pragma once

#include <stdatomic.h>

#include "kernel/record.h"

#define ROOT_SLOTS 65536

/* One thread may note while another trims. A mixture of two notes is checked like any other. */
struct stack_bounds {
    struct root {
        _Atomic uint64_t address, word;
    } by_tid[ROOT_SLOTS];
};

#define stack_bounds_root(bounds, tid) (&(bounds)->by_tid[(uint32_t)(tid) % ROOT_SLOTS])

/* `address` is that which the unwinder gave for the sample, and may be 0 for none. */
void stack_bounds_note(struct stack_bounds *bounds, const struct sample *sample,
                       uint64_t register_mask, uint64_t address);

/* How many bytes of a sample's stack are worth keeping. */
uint64_t stack_bounds_trim(const struct stack_bounds *bounds, const struct sample *sample,
                           uint64_t register_mask);
