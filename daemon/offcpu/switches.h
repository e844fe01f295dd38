/* Follows threads' states by the kernel's record of every context switch. This serves where BPF
 * cannot be had.
 *
 * While switches are lost, any waiting thread may have run unseen. So each thread's switches are
 * counted, and after a loss its wait keeps its stack if the kernel's own count is still the same.
 */
#pragma once

#include "offcpu/wall_time.h"

/* Takes records in order of time. */
void switches_take(struct wall *wall, const struct sideband_record *sideband, uint32_t cpu);

/* Switches of that CPU are missing. */
void switches_lost(struct wall *wall, uint32_t cpu, int64_t time_ns);

/* For wall_time.c: a thread has been added, an interval has ended, and a sample has shown one. */
void switches_begin(struct wall *wall, struct wall_thread *thread, const struct map_thread *known,
                    int64_t time_ns);
void switches_review(struct wall *wall, struct wall_thread *thread, int64_t time_ns);
void switches_see_running(struct wall *wall, struct wall_thread *thread, int64_t time_ns);

/* Whether the thread is still in the wait that the request was made for. */
bool switches_confirm(struct wall *wall, struct wall_thread *thread,
                      const struct stack_request *request, const struct thread_reading *reading,
                      int64_t time_ns);
