/* Gives threads an event of their own for the stacks of their waits, while others' switches use up
 * the CPUs' budget. Such an event costs a descriptor and a ring, so there are few, and they go
 * round.
 */
#pragma once

#include "capture/merge.h"

/* After a run of the merge: opens and closes those events, and paces all that take wait stacks. */
void thread_events_review(struct merge *merge, int64_t time_ns);
