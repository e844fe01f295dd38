/* Runs numbered jobs on several threads, which pull the next number from one shared counter. */
#pragma once

#include <pthread.h>

#include "base/error.h"

#define POOL_MAX_WORKERS 1024

/* `worker` is below the pool's worker count, and no two running jobs have the same one. */
typedef int (*pool_job_fn)(void *context, unsigned worker, size_t job, struct error *err);

/* How many CPUs this process may run on. */
unsigned pool_usable_cpus(void);

/* Jobs start in order. The calling thread is worker 0, so there are at most `workers` threads in
 * all. After a job fails no other starts, and the result is that job's code and error. */
int pool_run(unsigned workers, size_t jobs, pool_job_fn run, void *context, struct error *err);

/* Starts a named thread with the asynchronous signals blocked, which leaves them to the main one.
 */
int thread_start(pthread_t *ret_thread, const char *name, void *(*run)(void *), void *argument);

/* The same, with a stack of that size; 0 stands for the default. */
int thread_start_sized(pthread_t *ret_thread, const char *name, size_t stack_bytes,
                       void *(*run)(void *), void *argument);

#define LOW_PRIORITY_NICE 10

/* Gives the calling thread a low priority for good. The threads and programs that it starts inherit
 * that. On an overloaded host it may then not run for many seconds, so it must take no more locks
 * that recording needs, and must not belong to a pool that has other work. */
void thread_lower_priority(void);
